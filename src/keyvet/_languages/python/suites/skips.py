"""Where a suite can skip a test, and whether the program has a say in that. A program that sets off a skip fails."""

import ast
from collections.abc import Iterator, Set
from enum import StrEnum

from keyvet._languages.python.parsing import Definition
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.syntax import (
    argument,
    binds,
    blocks,
    called,
    dotted,
    header,
    jumps,
    last_part,
    names_in,
    walk,
)

_CONDITIONAL = ("skipif", "skipIf", "skipUnless")
SKIP_WORDS = frozenset({"skip", "skipTest", "SkipTest", "importorskip", "xfail", *_CONDITIONAL})


class Guard(StrEnum):
    """The method of the recorder that an expression is passed through."""

    OWN_SKIP = "own_skip"
    NO_SKIP = "no_skip"
    MUST_BE_FALSE = "must_be_false"
    MUST_BE_TRUE = "must_be_true"
    MUST_HAVE_ROWS = "must_have_rows"


def find_skips(tree: ast.Module, live: list[ast.AST], flow: Flow) -> dict[ast.AST, Guard]:
    finder = _Finder(live, flow)
    tables = [table for node in live if isinstance(node, ast.Call) and (table := _table_of(node))]
    guards: dict[ast.AST, Guard] = {}
    if any(map(names_in, tables)) or any(map(finder.skip_word, live)):
        guards = finder.guards_in(tree)
    return guards | {table: Guard.MUST_HAVE_ROWS for table in tables if flow.gives(table) or finder.is_chosen(table)}


def aliases_of(words: Set[str], nodes: list[ast.AST]) -> dict[str, str]:
    """The other names that a suite gives to these words of pytest and unittest, each with its word."""
    aliases: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.alias) and node.asname and node.name in words:
            aliases[node.asname] = node.name
        elif isinstance(node, ast.Assign):
            # `fixture(...)` gives a decorator, as `fixture` itself is one.
            name = called(node.value) if called(node.value).endswith("fixture") else dotted(node.value)
            if last_part(name) in words and name.partition(".")[0] in ("pytest", "unittest", "mark", "fixture"):
                aliases |= dict.fromkeys(binds(node), last_part(name))
    return aliases


def _table_of(call: ast.Call) -> ast.expr | None:
    name = last_part(called(call))
    if name == "parametrize":
        return argument(call, 1, "argvalues")
    return argument(call, None, "params") if name == "fixture" else None


class _Finder:
    def __init__(self, live: list[ast.AST], flow: Flow) -> None:
        self._flow = flow
        self._aliases = aliases_of(SKIP_WORDS, live)
        self._calls = [node for node in live if isinstance(node, ast.Call) and flow.gives(node.func)]
        self._settings = [node for node in live if isinstance(node, ast.Assign)]
        self._functions = [node for node in live if isinstance(node, Definition)]
        # The functions that are called where the program decides what runs. A helper among them is steered too.
        self._steered: set[str] = set()
        # The variables that are changed there, each with the first line of its function, or 0.
        self._chosen: set[tuple[int, str]] = set()

    def guards_in(self, tree: ast.Module) -> dict[ast.AST, Guard]:
        while True:
            known = len(self._steered) + len(self._chosen)
            guards = dict(self._in_block(tree.body, is_steered=False))
            if len(self._steered) + len(self._chosen) == known:
                return guards

    def skip_word(self, node: ast.AST) -> str:
        """The name of a function, a mark or an exception that skips. The suite's or the program's own `skip` is not."""
        name = dotted(node)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and name in self._aliases:
            return self._aliases[name]
        if last_part(name) not in SKIP_WORDS and name != "pytest.exit":
            return ""
        is_own = name.partition(".")[0] in self._flow.program_names | self._flow.variables
        return "" if is_own and name != "self.skipTest" else last_part(name)

    def is_chosen(self, node: ast.AST) -> bool:
        """Whether it reads a variable whose value rests on a branch or a loop that the program decided."""
        names = names_in(node) if self._chosen else set()
        scopes = (0, self._start_of_function(node)) if names else ()
        return any((scope, name) in self._chosen for scope in scopes for name in names)

    def _note_changes(self, statement: ast.stmt, is_steered: bool) -> None:
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr) and (is_steered or self.is_chosen(statement)):
            holder, dot, _ = called(statement).partition(".")
            changed = (binds(statement) | {holder if dot else ""}) & self._flow.variables
            self._chosen.update((self._start_of_function(statement), name) for name in changed - {"self", "cls"})

    def _start_of_function(self, node: ast.AST) -> int:
        line = getattr(node, "lineno", 0)
        return max(
            (each.lineno for each in self._functions if each.lineno <= line <= (each.end_lineno or 0)), default=0
        )

    def _in_block(self, block: list[ast.stmt], is_steered: bool) -> Iterator[tuple[ast.AST, Guard]]:
        """`is_steered` says that the program can decide whether the block is reached."""
        for statement in block:
            self._note_changes(statement, is_steered)
            for part in header(statement):
                yield from self._in_expression(part, is_steered)
            steers = self._steers(statement)
            for inner in blocks(statement):
                is_tried = isinstance(statement, ast.Try) and inner in (statement.body, statement.finalbody)
                yield from self._in_block(inner, is_steered or (steers and not is_tried))
            is_steered |= jumps(statement) and self._depends(statement)

    def _in_expression(self, node: ast.AST, is_steered: bool) -> Iterator[tuple[ast.AST, Guard]]:
        if isinstance(node, ast.Call) and (name := self.skip_word(node.func)):
            condition = argument(node, 0, "condition")
            if condition and (name in _CONDITIONAL or "mark.xfail" in called(node)):
                if is_steered or self._depends(condition):
                    yield condition, Guard.MUST_BE_TRUE if name == "skipUnless" else Guard.MUST_BE_FALSE
                return
            if name == "importorskip":  # it skips only if the machine lacks the module
                yield node.func, Guard.OWN_SKIP
                return
        if self.skip_word(node):
            yield node, Guard.NO_SKIP if is_steered else Guard.OWN_SKIP
            return
        if is_steered and isinstance(node, ast.Call):
            self._steered.add(last_part(called(node)))
        for child in ast.iter_child_nodes(node):
            is_chosen = isinstance(node, ast.IfExp | ast.BoolOp) and self._depends(node)
            yield from self._in_expression(child, is_steered or is_chosen)

    def _steers(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Try):
            imported = set().union(*map(binds, statement.body))
            return any(map(self._depends, statement.body)) or not imported.isdisjoint(self._flow.program_names)
        if isinstance(statement, Definition):
            return statement.name in self._steered
        is_choice = isinstance(statement, ast.If | ast.While | ast.For | ast.Match)
        return is_choice and any(map(self._depends, header(statement)))

    def _depends(self, node: ast.AST) -> bool:
        """Whether it reads what the program gave, or a value that the program has just been handed."""
        names = names_in(node)
        attributes = {inner.attr for inner in walk(node) if isinstance(inner, ast.Attribute)}
        if not self._flow.derived.isdisjoint(names - {"self", "cls"}) or self.is_chosen(node):
            return True
        if any(last_part(dotted(s.targets[0])) in attributes and self._flow.gives(s.value) for s in self._settings):
            return True
        start, line = self._start_of_function(node), getattr(node, "lineno", 0)
        handed = names_in(*(given for call in self._calls if start <= call.lineno < line for given in call.args))
        return not (handed & self._flow.variables).isdisjoint(names - {"self", "cls"})
