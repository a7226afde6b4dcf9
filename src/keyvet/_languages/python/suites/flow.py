"""Which of a suite's names the program can influence.

This is a taint analysis over names. Each statement gives links from the names that it reads to those that it writes,
and a call links its arguments to the parameters of the suite's own function. Three sets come of that:

- `derived` is all that the links reach from the program's own names: its results, and whatever is worked out from them.
- `passed` is the variables that are handed to the program, which it may change in place.
- `connected` is all that shares a statement with one of those, however remotely, and so might be an alias of one.

They rank the two sides of a comparison, of which the more influenced is the result and the other the expected value. A
case that is in none of them cannot tell one program from another. Scopes and the order of statements are ignored, which
errs towards saying that the program has an influence.
"""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.binding import Binding, is_assertion
from keyvet._languages.python.suites.tables import unpack
from keyvet._languages.python.suites.vacuity import swallows_assertions
from keyvet._languages.python.syntax import (
    binds,
    blocks,
    bound_by,
    called_name,
    class_attributes,
    dotted_name,
    header,
    is_literal,
    last_part,
    names_in,
    parametrization,
    walk,
)

# Fixtures that hold what the program printed.
_CAPTURE_FIXTURES = ("capsys", "capfd", "capsysbinary", "capfdbinary")
# Builtins that give a plain view of their argument.
_VIEWS = frozenset(
    {"abs", "dict", "float", "frozenset", "int", "len", "list", "max", "min", "next", "repr", "round", "set", "sorted"}
    | {"str", "sum", "tuple"}
)
# What a test can ask of a plain value, and so may not be the program's to define.
_PLAIN_MEMBERS = frozenset(name for kind in (str, list, dict, set, int, float, Exception) for name in dir(kind))

# The names that something is worked out from, and the names that then hold it.
_Link = tuple[set[str], set[str]]


class Influence(IntEnum):
    """How directly the program can influence an expression, by the closest set that one of its names is in."""

    NONE = 0
    CONNECTED = 1
    PASSED = 2
    DERIVED = 3


class Flow:
    """The flow of values between a suite and the program."""

    def __init__(self, live: list[ast.AST], binding: Binding, other_program_names: set[str]) -> None:
        self._live = live
        self._shown: dict[tuple[str, frozenset[str]], bool] = {}
        self._statements = [node for node in live if isinstance(node, ast.stmt)]
        self._calls = [node for node in live if isinstance(node, ast.Call)]
        self._own_functions = {node.name: node for node in live if isinstance(node, Function)}
        callees = set(map(called_name, self._calls))
        imported = {name for node in live if isinstance(node, ast.alias) for name in bound_by(node)}

        self.program_names = binding.names | other_program_names
        self.variables = {name for node in live for name in bound_by(node)} - (imported - self.program_names)
        self.parameters = {node.arg for node in live if isinstance(node, ast.arg)}
        # Names that are certainly functions: the suite's own, and the program's that it calls.
        self.functions = self._own_functions.keys() | (self.program_names & callees) | {binding.entry_point or ""}
        self._objects = _ProgramObjects(self._statements, binding, self.program_names)

        origins = self.program_names | self._output_parameters(callees)
        if binding.stand_ins:
            origins.add("self")
        self.derived = _reachable(origins, list(self._links(binding.drivers)))
        # Names that only ever hold what a call to the program returned.
        self.results = self._find_results()
        self.passed = self._find_passed()
        groups = self._groups(binding.drivers)
        self.connected = _reachable(self.derived | self.passed, [(group, group) for group in groups])

    def is_derived(self, *nodes: ast.AST) -> bool:
        """Whether any of the nodes reads the program, or something that is worked out from it."""
        return not self.derived.isdisjoint(names_in(*nodes))

    def influence_on(self, node: ast.AST) -> Influence:
        if self.starts_with_program_call(node):
            return Influence.DERIVED
        names = names_in(node)
        if not names.isdisjoint(self.derived):
            return Influence.DERIVED
        if not names.isdisjoint(self.passed):
            return Influence.PASSED
        if not names.isdisjoint(self.connected):
            return Influence.CONNECTED
        return Influence.NONE

    def starts_with_program_call(self, node: ast.AST) -> bool:
        """Whether it is like `f(x)` or `assert f(x) == y`, as nearly every case is. That can be seen with no walk."""
        if type(node) is ast.Assert:
            node = node.test
        if type(node) is ast.Compare:
            node = node.left
        return type(node) is ast.Call and type(node.func) is ast.Name and node.func.id in self.program_names

    def is_program_call(self, node: ast.AST | None) -> bool:
        return called_name(node).partition(".")[0] in self.program_names

    def is_program_result(self, node: ast.AST | None) -> bool:
        """Whether it calls the program, by any name, or uses a member that the program defines on its own object."""
        if isinstance(node, ast.Call):
            return self.is_program_call(node) or self._is_alias(node.func) or self._objects.is_member(node.func)
        return self._objects.is_member(node)

    def shows_result(self, node: ast.AST, seen: frozenset[str] = frozenset()) -> bool:
        """Whether this is what the program gave, or a plain view of it, and not the test's own reckoning about it."""
        match node:
            case ast.Call() if self.is_program_result(node):
                return True
            case ast.Call(func=ast.Name(id=name), args=[inner, *_]):
                return name in _VIEWS and self.shows_result(inner, seen)
            case ast.Call(func=ast.Attribute(value=inner)) | ast.Attribute(value=inner) | ast.Subscript(value=inner):
                return self.shows_result(inner, seen)
            case ast.List(elts=[_, *_] as items) | ast.Tuple(elts=[_, *_] as items):
                return all(self.shows_result(item, seen) for item in items)
            case ast.ListComp(elt=inner, generators=loops):
                return not any(loop.ifs for loop in loops) and self.shows_result(inner, seen)
            case ast.Name(id=name) if name in seen:
                return True
            case ast.Name(id=name) if self.influence_on(node) >= Influence.PASSED:
                if (name, seen) not in self._shown:
                    sources = self._derived_values.get(name, ())
                    shown = all(value is not None and self.shows_result(value, seen | {name}) for value in sources)
                    self._shown[name, seen] = shown
                return self._shown[name, seen]
        return False

    def is_fixed(self, node: ast.expr) -> bool:
        """Whether it is an attribute of the test's own object that is only ever given literals."""
        name = dotted_name(node)
        if not name.startswith("self."):
            return False
        spellings = (name, name.removeprefix("self."))
        settings = (statement for statement in self._statements if isinstance(statement, ast.Assign))
        values = [setting.value for setting in settings if dotted_name(setting.targets[0]) in spellings]
        return bool(values) and all(map(is_literal, values))

    def is_only_asserted(self, name: str) -> bool:
        """Whether the variable is read once for each time that it is set, not counting assertions' messages."""
        return self._reads_less_writes[name] == 0

    def members(self, live: list[ast.AST]) -> set[str]:
        """The attributes and keyword parameters that the suite expects of the program."""
        found: set[str] = set()
        for node in live:
            if isinstance(node, ast.Call):
                if node.keywords and self.is_program_result(node):
                    found.update(keyword.arg for keyword in node.keywords if keyword.arg)
            elif isinstance(node, ast.Attribute) and self._objects.is_member(node):
                found.add(node.attr)
        return found

    @cached_property
    def asserting(self) -> set[str]:
        """The suite's functions that hold an assertion."""
        return {name for name, function in self._own_functions.items() if any(map(is_assertion, walk(function)))}

    @cached_property
    def swallowed(self) -> set[ast.AST]:
        """The functions that are called only where a failed assertion is caught and forgotten."""
        guarded: set[ast.AST] = set()
        for statement in filter(swallows_assertions, self._statements):
            for inner in next(blocks(statement)):
                guarded.update(walk(inner))
        called_inside = {called_name(call) for call in self._calls if call in guarded}
        called_outside = {called_name(call) for call in self._calls if call not in guarded}
        return {function for name, function in self._own_functions.items() if name in called_inside - called_outside}

    @cached_property
    def _reads_less_writes(self) -> Counter[str]:
        messages = [each.msg for each in self._statements if isinstance(each, ast.Assert) and each.msg]
        in_messages = {node for message in messages for node in walk(message)}
        names = [node for node in self._live if isinstance(node, ast.Name) and node not in in_messages]
        balance = Counter(node.id for node in names if isinstance(node.ctx, ast.Load))
        balance.subtract(node.id for node in names if isinstance(node.ctx, ast.Store))
        return balance

    def _is_alias(self, function: ast.expr) -> bool:
        """Whether a called name holds something of the program's, as `g` does after `g = f`."""
        name = function.id if isinstance(function, ast.Name) else ""
        is_helper = name in self._own_functions and name not in self.parameters
        return name in self.derived and not is_helper and not hasattr(builtins, name)

    @cached_property
    def _derived_values(self) -> dict[str, list[ast.expr | None]]:
        """What each variable is given that comes from the program. None is a change that is built up step by step."""
        given: list[tuple[set[str], ast.expr | None]] = []
        for statement in self._statements:
            match statement:
                case ast.Assign(targets=targets, value=value):
                    given.append((_written(*targets), value))
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    given.append((_written(target), value))
                case ast.AugAssign(target=target):
                    given.append((_written(target), None))
        given += [({parameter}, value) for call in self._calls for parameter, value in self._arguments_of(call)]
        values: dict[str, list[ast.expr | None]] = {}
        for names, source in given:
            if source is None or self.is_derived(source):
                for name in names:
                    values.setdefault(name, []).append(source)
        return values

    def _arguments_of(self, call: ast.Call) -> list[tuple[str, ast.expr]]:
        """What a call gives to each parameter of one of the suite's own functions or methods."""
        function = self._own_functions.get(called_name(call).removeprefix("self."))
        if function is None:
            return []
        names = [parameter.arg for parameter in function.args.args if parameter.arg != "self"]
        by_keyword = [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg in names]
        return [*zip(names, call.args, strict=False), *by_keyword]

    def _output_parameters(self, callees: set[str]) -> set[str]:
        """The parameters through which a test can see what the program printed."""
        return {
            name
            for name in self.parameters
            if name in _CAPTURE_FIXTURES or name.endswith(("stdout", "stderr")) or f"{name}.getvalue" in callees
        }

    def _find_results(self) -> set[str]:
        results: set[str] = set()
        others: set[str] = set()
        for statement in self._statements:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                names = binds(statement)
                if not self.is_program_result(statement.value):
                    others |= names
                elif len(names) == 1:
                    results |= names
        return results - others

    def _find_passed(self) -> set[str]:
        names: set[str] = set()
        for call in self._calls:
            if self.is_derived(call.func):
                names |= names_in(*call.args, *call.keywords)
        return names & self.variables

    def _links(self, drivers: list[Function]) -> Iterator[_Link]:
        for statement in self._statements:
            yield from self._links_of(statement, drivers)
        for call in self._calls:
            table = parametrization(call)
            if table:
                yield from _links_by_column(*table)
            for parameter, value in self._arguments_of(call):
                yield names_in(value), {parameter}
        if "self" in self.parameters:
            yield {"cls"} | names_in(*class_attributes(self._statements).values()), {"self"}

    def _links_of(self, statement: ast.stmt, drivers: list[Function]) -> Iterator[_Link]:
        match statement:
            case ast.Assign(targets=targets, value=value):
                yield names_in(value), _written(*targets)
            case ast.AugAssign(target=target, value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                yield names_in(value), _written(target)
            case ast.For(target=target, iter=source):
                yield from _links_by_column(target, source)
            case ast.With(items=items):
                redirected = (item.context_expr for item in items if "redirect_" in called_name(item.context_expr))
                written = names_in(*redirected, *(item.optional_vars for item in items))
                yield names_in(statement), written & self.variables
            case ast.Try(body=body, handlers=handlers):
                written = {handler.name for handler in handlers if handler.name}
                for handler in handlers:
                    written.update(*map(binds, handler.body))
                yield names_in(*body), written
            case ast.FunctionDef() | ast.AsyncFunctionDef() if statement not in drivers:
                parameters = {parameter.arg for parameter in statement.args.args}
                yield names_in(statement) - parameters, {statement.name}
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=holder))) as call):
                yield names_in(*call.args), {holder} & (self.variables - {"self"})

    def _groups(self, drivers: list[Function]) -> Iterator[set[str]]:
        """The names that each statement connects. A block that the program cannot steer connects only its header's."""
        known = self.variables | self.derived
        for statement in self._statements:
            if isinstance(statement, ast.Assert) or statement in drivers:
                continue
            if isinstance(statement, ast.For | ast.If | ast.While) and not self.is_derived(*header(statement)):
                yield known & names_in(*header(statement))
            else:
                yield known & {name for node in walk(statement) for name in (*bound_by(node), getattr(node, "id", ""))}


class _ProgramObjects:
    """Tells which attributes a suite expects of the program's modules, and of objects of the program's classes."""

    def __init__(self, statements: list[ast.stmt], binding: Binding, program_names: set[str]) -> None:
        self._statements = statements
        self._program_names = program_names
        self._entry_point = binding.entry_point
        self._modules = binding.module_aliases

    def is_member(self, node: ast.AST | None) -> bool:
        if not isinstance(node, ast.Attribute):
            return False
        if dotted_name(node.value) in self._modules or node.attr == self._entry_point:
            return not node.attr.startswith("__")
        return node.attr not in _PLAIN_MEMBERS and self._is_instance(node.value, frozenset())

    def _is_instance(self, node: ast.AST | None, seen: frozenset[str]) -> bool:
        callee = called_name(node)
        if callee:
            return callee.partition(".")[0] in self._program_names and last_part(callee)[0].isupper()
        name = dotted_name(node)
        if name in seen:
            return False
        return any(self._is_instance(value, seen | {name}) for value in self._values.get(name, ()))

    @cached_property
    def _values(self) -> dict[str, list[ast.expr | None]]:
        """What each variable, attribute and fixture is given."""
        attributes = class_attributes(self._statements)
        values: dict[str, list[ast.expr | None]] = {f"self.{name}": [value] for name, value in attributes.items()}
        for statement in self._statements:
            if isinstance(statement, ast.Assign):
                name = re.sub(r"^cls\.", "self.", dotted_name(statement.targets[0]))
                if name:
                    values.setdefault(name, []).append(statement.value)
            elif isinstance(statement, Function) and statement.decorator_list:
                returned = [node.value for node in walk(statement) if isinstance(node, ast.Return | ast.Yield)]
                values.setdefault(statement.name, []).extend(returned)
        return values


def _links_by_column(target: ast.expr, table: ast.expr) -> Iterator[_Link]:
    """The links of a loop over a table. A column that calls the program does not taint the column beside it."""
    names = names_in(target)
    rows = table.elts if isinstance(table, ast.List | ast.Tuple) else [ast.Starred(table)]
    for row in rows:
        cells = dict(unpack(target, row))
        for name, cell in cells.items():
            yield names_in(cell), {name}
        yield names_in(row), names - cells.keys()


def _written(*targets: ast.expr) -> set[str]:
    """The variables that an assignment changes: `table` for `table[key] = ...`, and not `key`."""
    names: set[str] = set()
    for target in targets:
        while isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
            target = target.value
        if isinstance(target, ast.Tuple | ast.List):
            names |= _written(*target.elts)
        else:
            names |= names_in(target)
    return names


def _reachable(start: set[str], links: list[_Link]) -> set[str]:
    leads_to: dict[str, list[set[str]]] = {}
    for sources, targets in links:
        for name in sources:
            leads_to.setdefault(name, []).append(targets)
    reached = set(start)
    pending = list(start)
    while pending:
        for targets in leads_to.get(pending.pop(), ()):
            pending += targets - reached
            reached |= targets
    return reached
