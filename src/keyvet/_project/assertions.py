"""Explain a failed assertion: what it expected, what it got, and which row of a table it was on.

The plan says what each assertion claims. A watched run (see `guest/running/watching.py`) gives the values that it saw,
each under its site, which is the type and position of a node in the source.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from keyvet._core.plans import ClaimStyle
from keyvet._languages.python.parsing import parse_expression
from keyvet._languages.python.runner.display import shorten
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import (
    NOT_LITERAL,
    argument,
    called_name,
    dotted_name,
    is_literal,
    last_part,
    literal,
    walk,
)
from keyvet._languages.python.values import agree
from keyvet._project.guest.running.watching import RAISED, site_of
from keyvet._project.guest.values import literal_of
from keyvet._project.plan import last_line_of
from keyvet._project.running.reports import Failure, ShownValue, TestRun

# How much of the common prefix of two long values is shown before their first difference.
MAX_IN_COMMON = 40
# How an expectation starts if it is of an exception.
EXPECTS_ERROR = "it to raise"
_REGEX_ASSERTIONS = ("assertRaisesRegex", "assertWarnsRegex")


class Explanation(NamedTuple):
    """What a test expected and what the code did, in words. `actual` is the value that the assertion saw, if any."""

    expected: str | None
    did: str
    actual: ShownValue | None = None


class AssertionExplainer:
    """Explains the failures of one file of tests."""

    def __init__(self, plan: PythonPlan) -> None:
        self._plan = plan
        self._cases = {site_of(case.node): case for case in plan.cases if _can_be_watched(case)}

    def sites(self) -> dict[str, list[str]]:
        """The statements and expressions that a watched run should record."""
        values = (node for case in self._cases.values() for node in operands_of(case))
        return {"statements": [*self._cases], "values": [site_of(node) for node in values if hasattr(node, "lineno")]}

    def explain(self, test: TestRun, failure: Failure) -> Explanation:
        case, claim = self.claim_at(failure)
        expected = self._expectation(case, claim, test, failure)
        if not failure.is_check or failure.through_source:
            return Explanation(expected and shorten(expected), _describe_error(f"{failure.error}: {failure.text}"))
        if claim and claim.actual and site_of(claim.actual) in failure.values:
            actual = failure.values[site_of(claim.actual)]
            expected, got = _shorten_at_difference(expected or "", actual.text)
            return Explanation(expected, f"gives {got}", actual)
        expected = self._expectation(case, None, test, failure)
        return Explanation(expected and shorten(expected), self._describe_result(case, failure))

    def claim_at(self, failure: Failure) -> tuple[PythonStep | None, PythonClaim | None]:
        """The case that failed, and its claim if that names a result.

        Of several claims joined by `and`, it is the last one that was evaluated.
        """
        around = (case for case in self._plan.cases if case.node.lineno <= failure.line <= last_line_of(case.node))
        case = self._cases.get(failure.statement or "") or next(around, None)
        if case is None:
            return None, None
        claims = _claims_of(case)
        failed = next(iter(claims), None)
        for claim in claims:
            if any(site_of(node) in failure.values for node in _sides_of(claim)):
                failed = claim
        if failed and failed.actual:
            return case, failed
        return case, None

    def rows_of(self, step: PythonStep, test: TestRun, failure: Failure | None = None) -> list[PythonRow]:
        """The row of a table that a run had, judged by its values. There are several only if they are identical."""
        known = dict(test.parameters)
        if failure:
            known = failure.variables | known
        readers = {step, *step.ancestors()}
        by_score: dict[int, list[PythonRow]] = {}
        for row in self._plan.rows.values():
            if row.is_relay:
                continue
            cells = [cell for reader in readers & row.values.keys() for cell in row.values[reader].items()]
            if cells:
                score = sum(_match_score(node, known.get(name)) for name, node in cells)
                by_score.setdefault(score, []).append(row)
        if not by_score or max(by_score) < 0:
            return []
        best = by_score[max(by_score)]
        distinct = {tuple(map(ast.dump, _cells(row))) for row in best}
        return best if len(distinct) == 1 else []

    def _describe_result(self, case: PythonStep | None, failure: Failure) -> str:
        """What the code did, where the assertion names no single result."""
        if case and case.awaits_error:
            if RAISED in failure.values:
                return _describe_error(failure.values[RAISED].text)
            if failure.returned:
                return f"returned {shorten(failure.returned.text)}"
        seen = []
        for node in operands_of(case) if case else ():
            if is_literal(node):
                continue
            value = failure.values.get(site_of(node))
            if value and not value.text.startswith("<class"):
                seen.append(f"{shorten(value.text)} for {self._quoted(node)}")
        if seen:
            return f"gives {', and '.join(dict.fromkeys(seen))}"
        return shorten(f"fails it: {' '.join(failure.text.split())}".removesuffix(": "))

    def _expectation(
        self, case: PythonStep | None, claim: PythonClaim | None, test: TestRun, failure: Failure
    ) -> str | None:
        """The words that follow "the test expects"."""
        if case and case.check and case.check.raises:
            text = f"{EXPECTS_ERROR} {' or '.join(case.check.raises)}"
            pattern = _pattern_in(case.node)
            if pattern:
                text += f" with {self._quoted(pattern)}"
            return text
        if claim:
            return self._claimed_value(claim, test, failure)
        if case and isinstance(case.node, ast.Assert):
            return self._quoted(case.node.test)
        if case and isinstance(case.node, ast.Expr):
            return self._quoted(case.node)
        return None if failure.is_check else "no exception"

    def _claimed_value(self, claim: PythonClaim, test: TestRun, failure: Failure) -> str:
        if not claim.expected:
            if claim.style is ClaimStyle.IDENTICAL:
                return "None"
            return f"something {claim.style.name.lower()}"
        known = failure.variables | test.parameters
        value = failure.values.get(site_of(claim.expected)) or known.get(dotted_name(claim.expected))
        written = literal_of(literal(claim.expected)) or self._quoted(claim.expected)
        text = value.text if value else written
        if last_part(called_name(claim.method)) == "assertCountEqual":
            return f"{text} in any order"
        if claim.style is ClaimStyle.CLOSE:
            return f"about {text}"
        return text

    def _quoted(self, node: ast.expr | ast.stmt) -> str:
        return shorten(re.sub(r"\s*[\r\n]\s*", " ", self._plan.source.of(node)))


def operands_of(case: PythonStep) -> Iterator[ast.expr]:
    """The expressions that a case compares, or the arguments of a check that keyvet does not know."""
    claims = _claims_of(case)
    for claim in claims:
        yield from _sides_of(claim)
    if not claims and isinstance(case.node, ast.Expr) and isinstance(case.node.value, ast.Call):
        yield from (node for node in case.node.value.args if not isinstance(node, ast.Starred))


def is_object_literal(node: ast.expr) -> bool:
    """Whether a node spells out an object, as `Point(1, 2)` and `Colour.RED` do. It goes by their capitals."""
    if isinstance(node, ast.Call):
        given = (*node.args, *(word.value for word in node.keywords))
        return last_part(called_name(node))[:1].isupper() and all(is_literal(n) or is_object_literal(n) for n in given)
    return isinstance(node, ast.Attribute) and node.attr.isupper() and last_part(dotted_name(node.value))[:1].isupper()


def parse_value(value: ShownValue | None) -> object:
    """The value that a run showed, or NOT_LITERAL if it has no literal."""
    if value is None or not value.is_literal:
        return NOT_LITERAL
    return parse_literal(value.text)


def parse_literal(text: str) -> object:
    """The value of a literal, or NOT_LITERAL."""
    node = parse_expression(text)
    return NOT_LITERAL if node is None else literal(node)


def are_alike(values: Iterable[ShownValue | None]) -> bool:
    """Whether the values are shown alike, or are literals that agree."""
    first, *others = values
    return all(
        other == first or (parse_value(first) is not NOT_LITERAL and agree(parse_value(first), parse_value(other), 0.0))
        for other in others
    )


def _claims_of(case: PythonStep) -> list[PythonClaim]:
    """The claims of a case.

    The plan cannot tell which side is expected if both come from the project. Then it is the one that spells out an
    object.
    """
    claims = case.check.claims if case.check else []
    match case.node:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]) as node) | ast.Expr(
            ast.Call(ast.Attribute(attr="assertEqual" | "assertIs"), [left, right, *_]) as node
        ) if not any(claim.actual for claim in claims) and is_object_literal(left) != is_object_literal(right):
            actual, expected = (right, left) if is_object_literal(left) else (left, right)
            return [PythonClaim(node, ClaimStyle.EQUAL, actual, expected, shows_result=False)]
    return claims


def _describe_error(error: str) -> str:
    return shorten(f"raised {error}".removesuffix(": "))


def _pattern_in(statement: ast.stmt) -> ast.expr | None:
    """The pattern that the message of an expected exception must match."""
    call = getattr(statement, "value", None)
    if isinstance(statement, ast.With):
        call = statement.items[0].context_expr
    if not call:
        return None
    position = 1 if last_part(called_name(call)) in _REGEX_ASSERTIONS else None
    return argument(call, position, "match")


def _shorten_at_difference(expected: str, got: str) -> tuple[str, str]:
    """Shorten two values round the place where they differ. If only their ends were cut, they could look the same."""
    skipped = len([*takewhile(bool, map(str.__eq__, expected, got))]) - MAX_IN_COMMON
    if skipped > MAX_IN_COMMON:
        expected, got = f"...{expected[skipped:]}", f"...{got[skipped:]}"
    return shorten(expected), shorten(got)


def _sides_of(claim: PythonClaim) -> list[ast.expr]:
    if claim.actual:
        return [node for node in (claim.actual, claim.expected) if node]
    inner = claim.node
    if isinstance(inner, ast.UnaryOp):
        inner = inner.operand
    if isinstance(inner, ast.Compare):
        parts = [inner.left, *inner.comparators]
    elif isinstance(inner, ast.Call) and called_name(inner) == "isinstance":
        parts = inner.args[:1]
    else:
        parts = [inner]
    return [part for part in parts if hasattr(part, "lineno") and not isinstance(part, ast.Starred)]


def _can_be_watched(case: PythonStep) -> bool:
    is_assertion = isinstance(case.node, ast.Assert | ast.Expr) and not case.awaits_error
    return is_assertion and not any(map(_may_catch, case.ancestors()))


def _may_catch(step: PythonStep) -> bool:
    """Whether a block catches exceptions, so that a failure inside it may be what the test wants."""
    contexts = [item.context_expr for item in getattr(step.node, "items", ())]
    return isinstance(step.node, ast.Try) or any("suppress" in called_name(node) for c in contexts for node in walk(c))


def _cells(row: PythonRow) -> Iterator[ast.expr]:
    return (node for values in row.values.values() for node in values.values())


def _match_score(node: ast.expr, value: ShownValue | None) -> int:
    """How well a cell of a row matches the value that a run had. A mismatch outweighs any number of matches.

    The call may have changed a list, a dict or a set, so a difference in one of those does not rule the row out.
    """
    written, seen = literal(node), parse_value(value)
    if written is NOT_LITERAL or value is None:
        return 0
    if type(written) is type(seen) and written == seen:
        return 1
    if isinstance(written, list | dict | set):
        return 0
    return -1000
