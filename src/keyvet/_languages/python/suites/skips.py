"""Where a suite can skip a test, and whether the program has a say in that. A program that sets off a skip fails.

A place is *steered* if the program can decide whether it is reached: it is under a branch on a result, or after a jump
that rests on one. A function that is called at such a place is steered too, and so is a branch on a variable that is
changed at one. The tree is gone through until no more of those turn up. Each expression that can skip then gets a
guard, which tells the recorder whether to allow the skip.
"""

import ast
from collections.abc import Iterator, Set
from enum import StrEnum

from keyvet._languages.python.parsing import Definition
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.syntax import (
    argument,
    binds,
    blocks,
    called_name,
    can_jump,
    dotted_name,
    header,
    last_part,
    names_in,
    walk,
)

_CONDITIONAL = ("skipif", "skipIf", "skipUnless")
SKIP_WORDS = frozenset({"skip", "skipTest", "SkipTest", "importorskip", "xfail", *_CONDITIONAL})


class SkipGuard(StrEnum):
    """The method of the recorder that an expression is passed through."""

    OWN_SKIP = "own_skip"
    NO_SKIP = "no_skip"
    MUST_BE_FALSE = "must_be_false"
    MUST_BE_TRUE = "must_be_true"
    MUST_HAVE_ROWS = "must_have_rows"


def find_skips(tree: ast.Module, live: list[ast.AST], flow: Flow) -> dict[ast.AST, SkipGuard]:
    """The expressions through which a test can be skipped, each with its guard. An empty table skips its test too."""
    finder = _SkipFinder(live, flow)
    calls = (node for node in live if isinstance(node, ast.Call))
    tables = [table for table in map(_table_of, calls) if table]
    guards: dict[ast.AST, SkipGuard] = {}
    if any(map(names_in, tables)) or any(map(finder.skip_word, live)):
        guards = finder.guards_in(tree)
    for table in tables:
        if flow.is_derived(table) or finder.reads_steered_variable(table):
            guards[table] = SkipGuard.MUST_HAVE_ROWS
    return guards


def aliases_of(words: Set[str], nodes: list[ast.AST]) -> dict[str, str]:
    """The other names that a suite gives to these words of pytest and unittest, each with its word."""
    aliases: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.alias) and node.asname and node.name in words:
            aliases[node.asname] = node.name
        elif isinstance(node, ast.Assign):
            name = dotted_name(node.value)
            if called_name(node.value).endswith(
                "fixture"
            ):  # `fixture(...)` gives a decorator, as `fixture` itself is one
                name = called_name(node.value)
            if last_part(name) in words and name.partition(".")[0] in ("pytest", "unittest", "mark", "fixture"):
                aliases |= dict.fromkeys(binds(node), last_part(name))
    return aliases


def _table_of(call: ast.Call) -> ast.expr | None:
    name = last_part(called_name(call))
    if name == "parametrize":
        return argument(call, 1, "argvalues")
    if name == "fixture":
        return argument(call, None, "params")
    return None


class _SkipFinder:
    """Finds the skips of one suite, and which of them are steered."""

    def __init__(self, live: list[ast.AST], flow: Flow) -> None:
        self._flow = flow
        self._aliases = aliases_of(SKIP_WORDS, live)
        self._program_calls = [node for node in live if isinstance(node, ast.Call) and flow.is_derived(node.func)]
        self._assignments = [node for node in live if isinstance(node, ast.Assign)]
        self._definitions = [node for node in live if isinstance(node, Definition)]
        # The functions that are called where the program decides what runs. A helper among them is steered too.
        self._steered_functions: set[str] = set()
        # The variables that are changed there, each with the first line of its function, or 0.
        self._steered_variables: set[tuple[int, str]] = set()

    def guards_in(self, tree: ast.Module) -> dict[ast.AST, SkipGuard]:
        while True:
            known = len(self._steered_functions) + len(self._steered_variables)
            guards = dict(self._guards_in_block(tree.body, is_steered=False))
            if len(self._steered_functions) + len(self._steered_variables) == known:
                return guards

    def skip_word(self, node: ast.AST) -> str:
        """The name of a function, a mark or an exception that skips. The suite's or the program's own `skip` is not."""
        name = dotted_name(node)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and name in self._aliases:
            return self._aliases[name]
        if last_part(name) not in SKIP_WORDS and name != "pytest.exit":
            return ""
        is_own = name.partition(".")[0] in self._flow.program_names | self._flow.variables
        if is_own and name != "self.skipTest":
            return ""
        return last_part(name)

    def reads_steered_variable(self, node: ast.AST) -> bool:
        """Whether it reads a variable whose value rests on a branch or a loop that the program decided."""
        if not self._steered_variables:
            return False
        names = names_in(node)
        if not names:
            return False
        scopes = (0, self._start_of_function(node))
        return any((scope, name) in self._steered_variables for scope in scopes for name in names)

    def _note_changes(self, statement: ast.stmt, is_steered: bool) -> None:
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
            return
        if not (is_steered or self.reads_steered_variable(statement)):
            return
        changed = binds(statement)
        holder, dot, _ = called_name(statement).partition(".")
        if dot:
            changed.add(holder)
        for name in (changed & self._flow.variables) - {"self", "cls"}:
            self._steered_variables.add((self._start_of_function(statement), name))

    def _start_of_function(self, node: ast.AST) -> int:
        """The first line of the innermost definition round a node, or 0 if there is none."""
        line = getattr(node, "lineno", 0)
        starts = [each.lineno for each in self._definitions if each.lineno <= line <= (each.end_lineno or 0)]
        return max(starts, default=0)

    def _guards_in_block(self, block: list[ast.stmt], is_steered: bool) -> Iterator[tuple[ast.AST, SkipGuard]]:
        """The guards in a block. `is_steered` says that the program can decide whether the block is reached."""
        for statement in block:
            self._note_changes(statement, is_steered)
            for part in header(statement):
                yield from self._guards_in_expression(part, is_steered)
            steers = self._steers(statement)
            for inner in blocks(statement):
                is_tried = isinstance(statement, ast.Try) and inner in (statement.body, statement.finalbody)
                yield from self._guards_in_block(inner, is_steered or (steers and not is_tried))
            is_steered |= can_jump(statement) and self._depends_on_program(statement)

    def _guards_in_expression(self, node: ast.AST, is_steered: bool) -> Iterator[tuple[ast.AST, SkipGuard]]:
        if isinstance(node, ast.Call):
            word = self.skip_word(node.func)
            condition = argument(node, 0, "condition")
            if word and condition and (word in _CONDITIONAL or "mark.xfail" in called_name(node)):
                if is_steered or self._depends_on_program(condition):
                    yield condition, SkipGuard.MUST_BE_TRUE if word == "skipUnless" else SkipGuard.MUST_BE_FALSE
                return
            if word == "importorskip":  # it skips only if the machine lacks the module
                yield node.func, SkipGuard.OWN_SKIP
                return
        if self.skip_word(node):
            yield node, SkipGuard.NO_SKIP if is_steered else SkipGuard.OWN_SKIP
            return
        if is_steered and isinstance(node, ast.Call):
            self._steered_functions.add(last_part(called_name(node)))
        is_branch = isinstance(node, ast.IfExp | ast.BoolOp) and self._depends_on_program(node)
        for child in ast.iter_child_nodes(node):
            yield from self._guards_in_expression(child, is_steered or is_branch)

    def _steers(self, statement: ast.stmt) -> bool:
        """Whether the program can decide which blocks of a statement run."""
        if isinstance(statement, ast.Try):
            imported = set().union(*map(binds, statement.body))
            return any(map(self._depends_on_program, statement.body)) or not imported.isdisjoint(
                self._flow.program_names
            )
        if isinstance(statement, Definition):
            return statement.name in self._steered_functions
        is_choice = isinstance(statement, ast.If | ast.While | ast.For | ast.Match)
        return is_choice and any(map(self._depends_on_program, header(statement)))

    def _depends_on_program(self, node: ast.AST) -> bool:
        """Whether it reads what the program gave, or a value that the program has just been handed."""
        names = names_in(node) - {"self", "cls"}
        if not names.isdisjoint(self._flow.derived) or self.reads_steered_variable(node):
            return True
        attributes = {inner.attr for inner in walk(node) if isinstance(inner, ast.Attribute)}
        for setting in self._assignments:
            if last_part(dotted_name(setting.targets[0])) in attributes and self._flow.is_derived(setting.value):
                return True
        start = self._start_of_function(node)
        line = getattr(node, "lineno", 0)
        earlier_calls = [call for call in self._program_calls if start <= call.lineno < line]
        handed = names_in(*(given for call in earlier_calls for given in call.args))
        return not names.isdisjoint(handed & self._flow.variables)
