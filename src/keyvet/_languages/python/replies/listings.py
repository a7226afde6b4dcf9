"""Treat the blocks of one reply as parts of a program: drop its examples, and find what one block needs from others."""

import ast
import builtins
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from keyvet._languages.python.replies.lines import shifted
from keyvet._languages.python.replies.statements import Statement, is_stub, leaves_function, split_statements
from keyvet._languages.replies.blocks import CodeBlock

_BUILTINS = frozenset(vars(builtins))
# A statement with one of these reads, prints or tests, and so is likely to be an example of use.
DEMO_WORDS = frozenset({"print", "input", "stdin", "argv", "exit", "unittest", "doctest", "pytest", "__name__"})


@dataclass(frozen=True, slots=True)
class Listing:
    """A block of code, split into statements."""

    block: CodeBlock
    statements: list[Statement]

    @property
    def parses(self) -> bool:
        return all(statement.node for statement in self.statements)

    @property
    def is_intact(self) -> bool:
        """Whether it is as the model meant it: it parses, or its fences show that it was not cut off."""
        return self.parses or self.block.declared


def listing_of(block: CodeBlock) -> Listing:
    return Listing(block, split_statements(shifted(block.code)))


def without_demos(listing: Listing, subjects: frozenset[str]) -> Listing:
    """Drop what only tries out `subjects`, and junk that they do not depend on. Nothing is cut out of a statement."""
    statements = listing.statements
    *earlier, last = statements
    if not (last.node or listing.block.declared) and any(s.node and s.binds & last.binds for s in earlier):
        statements = earlier  # cut off while repeating itself
    needed = reachable(statements, subjects)
    defined_at = max((at for at, s in enumerate(statements) if s.binds & subjects), default=-1)
    demo_names = set(subjects | DEMO_WORDS)
    kept = []
    for at, statement in enumerate(statements):
        if statement.touches & needed or (at == defined_at + 1 and leaves_function(statement)):
            kept.append(statement)
            continue
        if statement.node is None:
            may_be_lent = defined_at < 0 and statement.is_definition
            is_demo = not may_be_lent and (at > defined_at or not listing.block.declared)
        else:
            is_demo = _is_idle(statement.node) or not demo_names.isdisjoint(statement.words)
        if is_demo:
            demo_names |= statement.binds
        if not is_demo or (statement.node and not statement.runs):
            kept.append(statement)
    return Listing(listing.block, kept)


def _is_idle(node: ast.stmt) -> bool:
    """Whether it does nothing useful: an assertion, a pasted result, or the first letters of a cut-off statement."""
    if isinstance(node, ast.Expr):
        return not any(isinstance(part, ast.Call) for part in ast.walk(node))
    return isinstance(node, ast.Assert) or (isinstance(node, ast.AnnAssign) and not node.value)


def reachable(statements: Iterable[Statement], names: frozenset[str]) -> set[str]:
    """These names, and all that the statements which make them use in turn."""
    makers = defaultdict(list)
    for statement in statements:
        for name in statement.touches:
            makers[name].append(statement)
    found = set(names)
    pending = list(names)
    seen: set[Statement] = set()
    while pending:
        for statement in makers[pending.pop()]:
            if statement not in seen:
                seen.add(statement)
                pending += statement.uses - found
                found |= statement.uses
    return found


class ListingIndex:
    """The statements of a reply's listings by the names that they make, so that one listing can borrow what it lacks.

    Listings are known by their positions. `places` has the position of each statement: its listing's, and its own.
    """

    def __init__(self, listings: list[Listing]) -> None:
        self.listings = listings
        self._binders: dict[str, list[int]] = defaultdict(list)
        self._makers: dict[tuple[int, str], list[Statement]] = defaultdict(list)
        self.places: dict[Statement, tuple[int, int]] = {}
        for at, listing in enumerate(listings):
            for row, statement in enumerate(listing.statements):
                self.places[statement] = at, row
                # A definition that is cut off is lent too: the program that needs it is cut off.
                if (statement.node or statement.binds) and not (is_stub(statement.node) or leaves_function(statement)):
                    for name in statement.touches:
                        self._makers[at, name].append(statement)
                    for name in statement.binds:
                        self._binders[name].append(at)

    def borrowed_by(self, main: int) -> list[Statement]:
        """The statements of other listings that the `main` one needs, directly or not, in the order of the reply."""
        found: set[Statement] = set()
        pending = [(main, name) for statement in self.listings[main].statements for name in statement.uses]
        asked = set[tuple[int, str]]()
        while pending:
            user, name = pending.pop()
            lender = self._lender(name, user, main)
            if lender is None and name not in _BUILTINS and name != "*":
                pending.append((user, "*"))  # it may come from a star import
            if lender is None or lender == main or (lender, name) in asked:
                continue
            asked.add((lender, name))
            for statement in self._makers[lender, name]:
                if statement not in found:
                    found.add(statement)
                    pending += [(lender, used) for used in statement.uses]
        return sorted(found, key=self.places.__getitem__)

    def _lender(self, name: str, user: int, main: int) -> int | None:
        """The listing to take a name from.

        It is the main one or the name's `user` itself, else the nearest before the main one, else the first after it.
        """
        binders = self._binders.get(name, [])
        for own in (main, user):
            at = bisect_left(binders, own)
            if at < len(binders) and binders[at] == own:
                return own
        before = bisect_left(binders, main)
        if before:
            return binders[before - 1]
        if binders and name not in _BUILTINS:
            return binders[0]
        return None
