"""How a suite reaches the program, and which of its statements must not run for that to work."""

import ast
import site
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import PathFinder

from keyvet._guest.program.loading import MODULE_NAME
from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import (
    binds,
    blocks,
    called,
    dotted,
    is_literal,
    is_main_guard,
    last_part,
    names_in,
    walk,
)

_RUNNERS = ("unittest.main", "pytest.main", "doctest.testmod")
_IMPORTERS = ("import_module", "importorskip", "__import__")
_OWN_CHECKS = (ast.Assert, ast.Raise, ast.ClassDef)
_CANDIDATE_NAMES = ("candidate", "func", "fn", "function", "solution")


@dataclass
class Binding:
    entry_point: str | None
    # The project's own pytest runs the suite as it stands, with no report of each step.
    is_in_project: bool = False
    # Copies of the function under test, and helpers that only they use.
    pasted: list[ast.stmt] = field(default_factory=list)
    # What must stand in the place of a copy that is a method of the tests' own class.
    stand_ins: dict[ast.stmt, str] = field(default_factory=dict)
    # Those, and whatever else is never run.
    skipped: set[ast.stmt] = field(default_factory=set)
    # Module names that stand for the program.
    modules: set[str] = field(default_factory=set)
    # The `from` imports among them, and the names that stand for the program or a part of it.
    imports: set[ast.ImportFrom] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    # The names among those that stand for the whole program, as in `from src import solution`.
    module_aliases: set[str] = field(default_factory=set)
    # `check` and test functions; and those of them that no statement names in a call.
    drivers: list[Function] = field(default_factory=list)
    uncalled: list[Function] = field(default_factory=list)
    fixtures: set[str] = field(default_factory=set)
    # Test functions that were named as the entry point is, and have been given another name.
    namesakes: set[Function] = field(default_factory=set)
    # The expressions through which a test can be skipped, each with the recorder's method that watches it.
    guards: dict[ast.AST, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.names.update([self.entry_point] if self.entry_point else [])

    def takes_candidate(self, function: Function) -> bool:
        """Whether its one parameter is the function under test, and not a fixture."""
        required = required_parameters(function)
        if len(required) != 1 or function.args.posonlyargs or function.decorator_list or required[0] in self.fixtures:
            return False
        is_check = function.name == "check" or function in self.namesakes
        return is_check or required[0] in (*_CANDIDATE_NAMES, self.entry_point)


def bind(tree: ast.Module, entry_point: str | None, asked_for: frozenset[str]) -> Binding:
    """`asked_for` has the other functions and classes that the task wants the program to define."""
    binding = Binding(entry_point)
    _rename_namesakes(tree, binding)
    _find_pasted(tree.body, entry_point, binding)
    others = (s for s in tree.body if isinstance(s, Definition) and s.name in asked_for and s not in binding.pasted)
    binding.pasted += [copy for copy in others if _is_copy_of_other(copy, tree)]
    _find_their_helpers(tree, binding)
    binding.skipped.update(binding.pasted)
    _skip_runners(tree, binding)
    live = live_nodes(tree, binding)
    _note_imports(live, asked_for, binding)
    used = set(map(called, live))
    binding.fixtures = {node.name for node in live if isinstance(node, Function) and node.decorator_list}
    for function in {each.name: each for each in _outer_functions(tree.body, binding)}.values():
        if _is_driver(function, used, binding):
            binding.drivers.append(function)
            binding.names.update([function.args.args[0].arg] if binding.takes_candidate(function) else [])
            binding.uncalled += [function] if function.name not in used else []
    return binding


def _outer_functions(block: list[ast.stmt], binding: Binding) -> Iterator[Function]:
    """The module's own functions, including those that it defines under an `if` or a `try`."""
    for statement in block:
        if statement in binding.skipped:
            continue
        if isinstance(statement, Function):
            yield statement
        elif isinstance(statement, ast.If | ast.Try):
            for inner in blocks(statement):
                yield from _outer_functions(inner, binding)


def live_nodes(tree: ast.Module, binding: Binding) -> list[ast.AST]:
    dead = {node for statement in binding.skipped for node in walk(statement)}
    return [node for node in walk(tree) if node not in dead]


def required_parameters(function: Function) -> list[str]:
    names = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
    return names[: len(names) - len(function.args.defaults)]


def _is_driver(function: Function, used: set[str], binding: Binding) -> bool:
    if function.name == "check":
        return not required_parameters(function) or (
            binding.takes_candidate(function) and _calls_parameter(function, used)
        )
    if not function.name.startswith("test"):
        return function.name.startswith("check") and required_parameters(function) == ["candidate"]
    return function.name not in used or not required_parameters(function) or binding.takes_candidate(function)


def _calls_parameter(function: Function, used: set[str]) -> bool:
    """A `check(result)` that the suite calls with values is a helper, not a driver."""
    parameter = function.args.args[0].arg
    return function.name not in used or parameter in _CANDIDATE_NAMES or parameter in map(called, walk(function))


def _rename_namesakes(tree: ast.Module, binding: Binding) -> None:
    """A test named as the entry point is would hide it. The name is changed in the tree alone, never in the text."""
    name = binding.entry_point or ""
    if not (name.startswith(("check", "test")) or name in _CANDIDATE_NAMES):
        return
    for function in tree.body:
        if not (isinstance(function, Function) and function.name == name and _only_asserts(function)):
            continue
        if _tests_its_namesake(function):
            function.name = f"test_{name}_"
            binding.namesakes.add(function)
            callees = list(_callees_of_test(tree, function, name))
        elif not _other_names(tree, name).isdisjoint(map(called, walk(function))):
            function.name = f"_{name}_"  # a helper, which reaches the program by another name
            callees = [node for node in walk(tree) if isinstance(node, ast.Name) and node.id == name]
        else:
            continue
        for callee in callees:
            callee.id = function.name


def _callees_of_test(tree: ast.Module, test: Function, name: str) -> Iterator[ast.Name]:
    """Where `name` calls the test: with the entry point itself, or in a statement of its own outside any function."""
    for statement in tree.body:
        for node in walk(statement):
            match node:
                case ast.Call(ast.Name() as callee, [ast.Name(id=given) | ast.Attribute(attr=given)]):
                    if callee.id == given == name:
                        yield callee
                case ast.Expr(ast.Call(ast.Name() as callee, [] | [ast.Name()] as arguments)) if callee.id == name:
                    if len(arguments) == len(required_parameters(test)) and not isinstance(statement, Definition):
                        yield callee


def _other_names(tree: ast.Module, name: str) -> set[str]:
    """Those by which the suite's imports reach the entry point, as `solution.check` does."""
    aliases = [node for node in walk(tree) if isinstance(node, ast.alias)]
    through_modules = {f"{alias.asname or alias.name}.{name}" for alias in aliases}
    return through_modules | {alias.asname for alias in aliases if alias.name == name and alias.asname}


def _only_asserts(function: Function) -> bool:
    """A copy of the program may assert too, but it gives a result."""
    asserts = any(isinstance(n, ast.Assert | ast.Raise) or last_part(called(n)) == "raises" for n in walk(function))
    returns = any(isinstance(s, ast.Return) and s.value and not is_literal(s.value) for s in function.body)
    return asserts and not returns


def _tests_its_namesake(function: Function) -> bool:
    calls, required = {last_part(called(node)) for node in walk(function)}, required_parameters(function)
    if len(required) == 1 and (required[0] in calls or required[0] == "candidate"):
        return True
    is_marked = any("pytest" in names_in(mark) for mark in function.decorator_list)
    return (is_marked or not required) and (function.name in calls or function.name.startswith("test"))


def _find_pasted(block: list[ast.stmt], entry_point: str | None, binding: Binding) -> None:
    for statement in block:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                marks = (last_part(called(mark) or dotted(mark)) for mark in statement.decorator_list)
                is_copy = name == entry_point and "fixture" not in marks
            case ast.Assign(targets=[ast.Name(id=name)], value=value) | ast.AnnAssign(ast.Name(id=name), value=value):
                own = {other.name for other in block if isinstance(other, Function)} if name == entry_point else ()
                is_copy = name == entry_point and (isinstance(value, ast.Lambda) or dotted(value) in own)
            case ast.ImportFrom(module=str(module), names=[ast.alias(name=name, asname=None)], level=0):
                is_copy = name == entry_point and module in sys.stdlib_module_names and module != "code"
            case _:
                is_copy = False
        if is_copy:
            binding.pasted.append(statement)
        elif isinstance(statement, ast.ClassDef):
            if statement.name == "Solution" and any(entry_point in binds(member) for member in statement.body):
                binding.pasted.append(statement)
            elif any(name.startswith("test") for member in statement.body for name in binds(member)):
                copies = [member for member in statement.body if _is_copy_as_method(member, entry_point)]
                binding.pasted += copies
                binding.stand_ins |= dict.fromkeys(copies, f"{entry_point} = staticmethod({entry_point})")
        else:
            for inner in blocks(statement):
                _find_pasted(inner, entry_point, binding)


def _is_copy_of_other(definition: Definition, tree: ast.Module) -> bool:
    """Not so for a fixture, nor for a class with no behaviour, such as a tree node, that only builds the inputs."""
    if not isinstance(definition, ast.ClassDef):
        return not definition.decorator_list
    methods = [member.name for member in definition.body if isinstance(member, Function)]
    if methods != ["__init__"] or definition.bases or definition.decorator_list:
        return True
    checks = (node for node in walk(tree) if isinstance(node, ast.Assert) or ".assert" in called(node))
    return any("isinstance" in ast.dump(check).lower() and definition.name in names_in(check) for check in checks)


def _is_copy_as_method(member: ast.stmt, entry_point: str | None) -> bool:
    """Not so for a test, a fixture, or a method that passes the call on to the program."""
    if not isinstance(member, Function) or member.name != entry_point or member.name.startswith("test"):
        return False
    calls = {ast.unparse(node.func) for node in walk(member) if isinstance(node, ast.Call)} - {f"self.{entry_point}"}
    is_plain = all(dotted(mark) in ("staticmethod", "classmethod") for mark in member.decorator_list)
    return is_plain and entry_point not in {*map(last_part, calls), *names_in(member)}


def _find_their_helpers(tree: ast.Module, binding: Binding) -> None:
    """Left in, they would replace the program's own helpers wherever both share a namespace."""
    for copy in binding.pasted:
        wanted = names_in(copy)
        for helper in tree.body:
            if isinstance(helper, Function) and helper.name in wanted and helper not in binding.pasted:
                others = (s for s in tree.body if s is not helper and s not in binding.pasted)
                if helper.name not in names_in(*others):
                    binding.pasted.append(helper)


def _skip_runners(tree: ast.Module, binding: Binding) -> None:
    """keyvet runs the tests itself. A main guard runs only if it is how the suite reaches its assertions."""
    own = {s.name for s in tree.body if isinstance(s, Function) and s not in binding.skipped}
    for node in walk(tree):
        if isinstance(node, ast.Expr | ast.Raise) and any(called(inner) in _RUNNERS for inner in walk(node)):
            binding.skipped.add(node)
    for guard in filter(is_main_guard, tree.body):
        if own.isdisjoint(names_in(guard)) and not any(isinstance(n, _OWN_CHECKS) for n in walk(guard)):
            binding.skipped.add(guard)


def _note_imports(live: list[ast.AST], asked_for: frozenset[str], binding: Binding) -> None:
    entry_point = binding.entry_point
    holders = {dotted(n.value) for n in live if isinstance(n, ast.Attribute) and n.attr in (entry_point, "Solution")}
    for node in live:
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    local = alias.asname or alias.name
                    gives_entry = entry_point is None or local in holders
                    if alias.name == MODULE_NAME or (gives_entry and not _is_installed(alias.name)):
                        binding.modules.add(alias.name)
                        binding.names.add(local.partition(".")[0])
                        binding.module_aliases.add(local)
            case ast.Assign(targets=[ast.Name(id=local)], value=ast.Call(args=[ast.Constant(value=str(name))]) as call):
                is_program = name == MODULE_NAME or (local in holders and name.isidentifier())
                if last_part(called(call)) in _IMPORTERS and is_program and not _is_installed(name):
                    binding.modules.add(name)
                    binding.names.add(local)
                    binding.module_aliases.add(local)
    imports = [node for node in live if isinstance(node, ast.ImportFrom)]
    # The second round takes the other names of a module that the first found to be the program.
    for node in imports * 2:
        _note_from_import(node, holders, asked_for, binding)


def _note_from_import(node: ast.ImportFrom, holders: set[str], asked_for: frozenset[str], binding: Binding) -> None:
    entry_point, module = binding.entry_point, node.module or MODULE_NAME
    taken = {alias.name for alias in node.names}
    is_absent = node.level > 0 or not _is_installed(module)
    is_unaliased = any(alias.name == entry_point and not alias.asname for alias in node.names)
    wholes = {
        alias.asname or alias.name
        for alias in (node.names if is_absent and node.module != MODULE_NAME else ())
        if alias.name == MODULE_NAME != entry_point
        or ((alias.asname or alias.name) in holders and alias.name.islower())
    }
    if (
        last_part(module) == MODULE_NAME
        or wholes
        or (is_absent and (entry_point is None or module in binding.modules))
        or (is_absent and not taken.isdisjoint({entry_point, "*", "Solution", *asked_for}))
        or (is_unaliased and len(taken) == 1)
    ):
        binding.modules.update([MODULE_NAME, *([module] if is_absent else [])])
        binding.imports.add(node)
        binding.names.update(binds(node) - {"*"})
        binding.module_aliases |= wholes


@lru_cache(maxsize=256)
def _is_installed(module: str) -> bool:
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return top not in ("code", "test")  # to a model, these are names for a file of its own
    return PathFinder.find_spec(top, [*site.getsitepackages(), site.getusersitepackages()]) is not None
