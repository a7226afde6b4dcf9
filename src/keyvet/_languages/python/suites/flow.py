"""Which of a suite's names the program can influence. Scopes and order are ignored, which errs towards "it can"."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.suites.objects import Objects
from keyvet._languages.python.suites.tables import unpack
from keyvet._languages.python.suites.vacuity import swallows_assertions
from keyvet._languages.python.syntax import (
    binds,
    blocks,
    bound_by,
    called,
    class_attributes,
    dotted,
    header,
    is_literal,
    names_in,
    parametrization,
    walk,
)

# Fixtures that hold what the program printed.
CAPTURES = ("capsys", "capfd", "capsysbinary", "capfdbinary")
VIEWS = frozenset(
    {"abs", "dict", "float", "frozenset", "int", "len", "list", "max", "min", "next", "repr", "round", "set", "sorted"}
    | {"str", "sum", "tuple"}
)


class Flow:
    def __init__(self, live: list[ast.AST], binding: Binding, other_program_names: set[str]) -> None:
        program_names, drivers, entry_names = (
            binding.names | other_program_names,
            binding.drivers,
            {binding.entry_point or ""},
        )
        self.program_names = program_names
        imported = {name for node in live if isinstance(node, ast.alias) for name in bound_by(node)}
        self.variables = {name for node in live for name in bound_by(node)} - (imported - program_names)
        self._live = live
        self._statements = [node for node in live if isinstance(node, ast.stmt)]
        self.objects = Objects(self._statements, binding, program_names)
        self._functions = {node.name: node for node in live if isinstance(node, Function)}
        # Names that are certainly functions: the suite's own, and the program's that it calls.
        calls = {called(node) for node in live if isinstance(node, ast.Call)}
        self.functions = self._functions.keys() | (program_names & calls) | entry_names
        self._calls = [node for node in live if isinstance(node, ast.Call)]
        # Names that hold, or are worked out from, something the program gave.
        self.parameters = {node.arg for node in live if isinstance(node, ast.arg)}
        listeners = {name for name in self.parameters if name in CAPTURES or name.endswith(("stdout", "stderr"))}
        listeners |= self.parameters & {name.removesuffix(".getvalue") for name in calls if name.endswith(".getvalue")}
        holders = {"self"} if binding.stand_ins else set()
        self.derived = _closure(program_names | listeners | holders, list(self._derivations(drivers)))
        # Names that only ever hold what a call to it returned.
        assigned = [
            (binds(s), self.is_answer(s.value)) for s in self._statements if isinstance(s, ast.Assign | ast.AnnAssign)
        ]
        self.results = {name for names, direct in assigned if direct for name in names if len(names) == 1}
        self.results -= {name for names, direct in assigned if not direct for name in names}
        # Names that are handed to it, and so may be changed in place.
        self.passed = self.variables & set(
            chain.from_iterable(names_in(*call.args, *call.keywords) for call in self._calls if self.gives(call.func))
        )
        # Names that share a statement with any of those, however remotely.
        self.connected = _closure(self.derived | self.passed, [(group, group) for group in self._groups(drivers)])

    @cached_property
    def asserting(self) -> set[str]:
        """The suite's functions that hold an assertion."""
        return {name for name, function in self._functions.items() if any(map(_is_assertion, walk(function)))}

    @cached_property
    def swallowed(self) -> set[ast.AST]:
        """The functions that are called only where a failed assertion is caught and forgotten."""
        inside = {n for s in self._statements if swallows_assertions(s) for part in next(blocks(s)) for n in walk(part)}
        caught, free = ({called(call) for call in self._calls if (call in inside) is side} for side in (True, False))
        return {function for name, function in self._functions.items() if name in caught - free}

    def shows_result(self, node: ast.AST, seen: frozenset[str] = frozenset()) -> bool:
        """Whether this is what the program gave, or a plain view of it, and not the test's own reckoning about it."""
        match node:
            case ast.Call() if self.is_answer(node):
                return True
            case ast.Call(func=ast.Name(id=name), args=[inner, *_]):
                return name in VIEWS and self.shows_result(inner, seen)
            case ast.Call(func=ast.Attribute(value=inner)) | ast.Attribute(value=inner) | ast.Subscript(value=inner):
                return self.shows_result(inner, seen)
            case ast.List(elts=[_, *_] as items) | ast.Tuple(elts=[_, *_] as items):
                return all(self.shows_result(item, seen) for item in items)
            case ast.ListComp(elt=inner, generators=loops):
                return not any(loop.ifs for loop in loops) and self.shows_result(inner, seen)
            case ast.Name(id=name) if name not in seen and self.closeness(node) >= 2:
                sources = [value for value in self._values_of(name) if value is None or self.gives(value)]
                return all(value is not None and self.shows_result(value, seen | {name}) for value in sources)
        return isinstance(node, ast.Name) and node.id in seen

    def _values_of(self, name: str) -> Iterator[ast.expr | None]:
        """What a variable is given. None stands for a change that is built up step by step."""
        for statement in self._statements:
            match statement:
                case ast.Assign(targets=targets, value=value) if any(name in _written(target) for target in targets):
                    yield value
                case ast.AnnAssign(target=target, value=ast.expr() as value) if name in _written(target):
                    yield value
                case ast.AugAssign(target=target) if name in _written(target):
                    yield None
        for call in self._calls:
            yield from (given for parameter, given in self._handed_over(call) if parameter == name)

    def _handed_over(self, call: ast.Call) -> list[tuple[str, ast.expr]]:
        """What a call gives to each parameter of one of the suite's own functions or methods."""
        function = self._functions.get(called(call).removeprefix("self."))
        names = [parameter.arg for parameter in function.args.args if parameter.arg != "self"] if function else []
        return [*zip(names, call.args, strict=False), *((k.arg, k.value) for k in call.keywords if k.arg in names)]

    def is_program_call(self, node: ast.AST | None) -> bool:
        return called(node).partition(".")[0] in self.program_names

    def is_answer(self, node: ast.AST | None) -> bool:
        """A call of the program, by any name, or a method or attribute that it must define on an object of its own."""
        if isinstance(node, ast.Call) and (self.is_program_call(node) or self._is_alias(node.func)):
            return True
        return self.objects.is_member(node.func if isinstance(node, ast.Call) else node)

    def is_fixed(self, node: ast.expr) -> bool:
        """An attribute of the test's own object that is only ever given literals."""
        name = dotted(node).removeprefix("self.")
        given = [
            statement.value
            for statement in self._statements
            if isinstance(statement, ast.Assign) and dotted(statement.targets[0]) in (name, f"self.{name}")
        ]
        return dotted(node).startswith("self.") and bool(given) and all(map(is_literal, given))

    def is_only_asserted(self, name: str) -> bool:
        """Whether the variable is read once for each time that it is set."""
        return self._balance[name] == 0

    @cached_property
    def _balance(self) -> Counter[str]:
        shown = {n for s in self._statements if isinstance(s, ast.Assert) and s.msg for n in walk(s.msg)}
        names = [node for node in self._live if isinstance(node, ast.Name) and node not in shown]
        balance = Counter(node.id for node in names if isinstance(node.ctx, ast.Load))
        balance.subtract(node.id for node in names if isinstance(node.ctx, ast.Store))
        return balance

    def members(self, live: list[ast.AST]) -> set[str]:
        calls = (node for node in live if isinstance(node, ast.Call) and node.keywords and self.is_answer(node))
        keywords = {keyword.arg for call in calls for keyword in call.keywords if keyword.arg}
        return keywords | {
            node.attr for node in live if isinstance(node, ast.Attribute) and self.objects.is_member(node)
        }

    def _is_alias(self, function: ast.expr) -> bool:
        name = function.id if isinstance(function, ast.Name) else ""
        is_helper = name in self._functions and name not in self.parameters
        return name in self.derived and not is_helper and not hasattr(builtins, name)

    def gives(self, *nodes: ast.AST) -> bool:
        return not self.derived.isdisjoint(names_in(*nodes))

    def closeness(self, node: ast.AST) -> int:
        """From 3, for the program's own result, down to 0, for something that it cannot touch."""
        names = names_in(node)
        tiers = ((3, self.derived), (2, self.passed), (1, self.connected))
        return next((rank for rank, tier in tiers if not tier.isdisjoint(names)), 0)

    def _derivations(self, drivers: list[Function]) -> Iterator[tuple[set[str], set[str]]]:
        """Pairs of the names that something is worked out from, and the names that then hold it."""
        for statement in self._statements:
            match statement:
                case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                    yield names_in(value), set().union(*map(_written, targets))
                case ast.For(target=target, iter=source):
                    yield from _by_column(target, source)
                case ast.With(items=items):
                    redirected = (item.context_expr for item in items if "redirect_" in called(item.context_expr))
                    written = names_in(*redirected, *(item.optional_vars for item in items))
                    yield names_in(statement), written & self.variables
                case ast.Try(handlers=handlers):
                    yield names_in(*statement.body), set().union(*(binds(s) for h in handlers for s in h.body))
                    yield names_in(*statement.body), {handler.name for handler in handlers if handler.name}
                case ast.FunctionDef() | ast.AsyncFunctionDef() if statement not in drivers:
                    yield names_in(statement) - {a.arg for a in statement.args.args}, {statement.name}
                case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=holder))) as call):
                    yield names_in(*call.args), {holder} & (self.variables - {"self"})
        for call in self._calls:
            if table := parametrization(call):
                yield from _by_column(*table)
            yield from ((names_in(given), {parameter}) for parameter, given in self._handed_over(call))
        if "self" in self.parameters:
            yield {"cls"} | names_in(*class_attributes(self._statements).values()), {"self"}

    def _groups(self, drivers: list[Function]) -> Iterator[set[str]]:
        known = self.variables | self.derived
        for statement in self._statements:
            if isinstance(statement, ast.Assert) or statement in drivers:
                continue
            if any(True for _ in blocks(statement)) and not self._steers(statement):
                yield known & (names_in(*header(statement)))
            else:
                yield known & {name for node in walk(statement) for name in (*bound_by(node), getattr(node, "id", ""))}

    def _steers(self, statement: ast.stmt) -> bool:
        """Whether the program may decide which parts of this compound statement run."""
        return not isinstance(statement, ast.For | ast.If | ast.While) or self.gives(*header(statement))


def _by_column(target: ast.expr, table: ast.expr) -> Iterator[tuple[set[str], set[str]]]:
    names = names_in(target)
    for row in table.elts if isinstance(table, ast.List | ast.Tuple) else [ast.Starred(table)]:
        cells = dict(unpack(target, row))
        yield from ((names_in(cell), {name}) for name, cell in cells.items())
        yield names_in(row), names - cells.keys()


def _is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or ".assert" in called(node)


def _written(target: ast.expr) -> set[str]:
    """The variable that an assignment changes: `table` for `table[key] = ...`, and not `key`."""
    while isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
        target = target.value
    if isinstance(target, ast.Tuple | ast.List):
        return set().union(*map(_written, target.elts))
    return names_in(target)


def _closure(start: set[str], links: list[tuple[set[str], set[str]]]) -> set[str]:
    leads_to: dict[str, list[set[str]]] = {}
    for sources, targets in links:
        for name in sources:
            leads_to.setdefault(name, []).append(targets)
    reached, pending = set(start), list(start)
    while pending:
        for targets in leads_to.get(pending.pop(), ()):
            pending += targets - reached
            reached |= targets
    return reached
