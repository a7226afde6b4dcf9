"""What a failed assertion expected and got."""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from keyvet._languages.python.parsing import parse
from keyvet._languages.python.repair.values import agree
from keyvet._languages.python.runner.wording import shorten
from keyvet._languages.python.suites.claims import Claim, Style
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.rows import Row
from keyvet._languages.python.suites.steps import Step
from keyvet._languages.python.syntax import NOT_LITERAL, argument, called, dotted, is_literal, last_part, literal, walk
from keyvet._project.guest.values import literal_of
from keyvet._project.guest.watching import RAISED, site_of
from keyvet._project.reports import Failure, TestRun, Value

# Of two long values, this much is shown of what they have in common before they differ.
MAX_IN_COMMON = 40
_MATCHING = ("assertRaisesRegex", "assertWarnsRegex")


class Sides(NamedTuple):
    """`actual` is the value that the assertion saw, if it names one."""

    expected: str | None
    did: str
    actual: Value | None = None


class Explainer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        watched = (
            case for case in plan.cases if isinstance(case.node, ast.Assert | ast.Expr) and not case.awaits_error
        )
        self._cases = {site_of(case.node): case for case in watched if not any(map(_may_catch, case.ancestors()))}

    def sites(self) -> dict[str, list[str]]:
        """What a watched run is to look at."""
        values = (node for case in self._cases.values() for node in operands_of(case))
        return {"statements": [*self._cases], "values": [site_of(node) for node in values if hasattr(node, "lineno")]}

    def sides(self, test: TestRun, failure: Failure) -> Sides:
        case, claim = self.claim_at(failure)
        expected = self._expectation(case, claim, test, failure)
        if not failure.is_check or failure.through_module:
            return Sides(expected and shorten(expected), _raised(f"{failure.error}: {failure.text}"))
        if claim and claim.actual and (actual := failure.values.get(site_of(claim.actual))):
            expected, got = _from_the_difference(expected or "", actual.text)
            return Sides(expected, f"gives {got}", actual)
        expected = self._expectation(case, None, test, failure)
        return Sides(expected and shorten(expected), self._did(case, failure))

    def claim_at(self, failure: Failure) -> tuple[Step | None, Claim | None]:
        """Of several claims joined by `and`, the last that was worked out; and only one that names a result."""
        around = (c for c in self._plan.cases if c.node.lineno <= failure.line <= (c.node.end_lineno or 0))
        case = self._cases.get(failure.statement or "") or next(around, None)
        claims = _claims_of(case) if case else []
        begun = [claim for claim in claims if any(site_of(node) in failure.values for node in _sides_of(claim))]
        claim = begun[-1] if begun else next(iter(claims), None)
        return case, claim if claim and claim.actual else None

    def rows_of(self, step: Step, test: TestRun, failure: Failure | None = None) -> list[Row]:
        """The row of a table that a turn had, by its values. There are several only if they are the same."""
        known = {**(failure.variables if failure else {}), **test.parameters}
        readers = {step, *step.ancestors()}
        fits: dict[int, list[Row]] = {}
        for row in (row for row in self._plan.rows.values() if not row.is_relay):
            cells = [cell for reader in readers & row.values.keys() for cell in row.values[reader].items()]
            if cells:
                fits.setdefault(sum(_likeness(node, known.get(name)) for name, node in cells), []).append(row)
        best = fits[max(fits)] if fits else []
        spelt = {tuple(map(ast.dump, _cells(row))) for row in best}
        return best if len(spelt) == 1 and max(fits) >= 0 else []

    def _did(self, case: Step | None, failure: Failure) -> str:
        if case and case.awaits_error and RAISED in failure.values:
            return _raised(failure.values[RAISED].text)
        if case and case.awaits_error and failure.returned:
            return f"returned {shorten(failure.returned.text)}"
        operands = [node for node in (operands_of(case) if case else ()) if not is_literal(node)]
        seen = [(self._quoted(node), value) for node in operands if (value := failure.values.get(site_of(node)))]
        told = [f"{shorten(value.text)} for {source}" for source, value in seen if not value.text.startswith("<class")]
        if told:
            return f"gives {', and '.join(dict.fromkeys(told))}"
        return shorten(f"fails it: {' '.join(failure.text.split())}".removesuffix(": "))

    def _expectation(self, case: Step | None, claim: Claim | None, test: TestRun, failure: Failure) -> str | None:
        if case and case.check and case.check.raises:
            pattern = _pattern_in(case.node)
            return f"it to raise {' or '.join(case.check.raises)}" + (
                f" with {self._quoted(pattern)}" if pattern else ""
            )
        if claim and claim.expected:
            known = {**failure.variables, **test.parameters}
            value = failure.values.get(site_of(claim.expected)) or known.get(dotted(claim.expected))
            text = value.text if value else literal_of(literal(claim.expected)) or self._quoted(claim.expected)
            if last_part(called(claim.method)) == "assertCountEqual":
                return f"{text} in any order"
            return "about " * (claim.style is Style.CLOSE) + text
        if claim:
            return "None" if claim.style is Style.IDENTICAL else f"something {claim.style.name.lower()}"
        if case and isinstance(case.node, ast.Assert | ast.Expr):
            return self._quoted(case.node.test if isinstance(case.node, ast.Assert) else case.node)
        return None if failure.is_check else "no exception"

    def _quoted(self, node: ast.expr | ast.stmt) -> str:
        return shorten(re.sub(r"\s*[\r\n]\s*", " ", self._plan.source.of(node)))


def operands_of(case: Step) -> Iterator[ast.expr]:
    claims = _claims_of(case)
    for claim in claims:
        yield from _sides_of(claim)
    if not claims and isinstance(case.node, ast.Expr) and isinstance(case.node.value, ast.Call):
        yield from (node for node in case.node.value.args if not isinstance(node, ast.Starred))


def is_spelt_object(node: ast.expr) -> bool:
    """As `Point(1, 2)` and `Colour.RED` are, going by their capitals."""
    if isinstance(node, ast.Call):
        given = (*node.args, *(word.value for word in node.keywords))
        return last_part(called(node))[:1].isupper() and all(is_literal(n) or is_spelt_object(n) for n in given)
    return isinstance(node, ast.Attribute) and node.attr.isupper() and last_part(dotted(node.value))[:1].isupper()


def value_in(value: Value | None) -> object:
    tree = parse(value.text) if value and value.is_literal else None
    return literal(tree.body[0].value) if tree and tree.body and isinstance(tree.body[0], ast.Expr) else NOT_LITERAL


def are_alike(values: Iterable[Value | None]) -> bool:
    first, *others = values
    return all(
        other == first or (value_in(first) is not NOT_LITERAL and agree(value_in(first), value_in(other), 0.0))
        for other in others
    )


def _claims_of(case: Step) -> list[Claim]:
    """Where both sides come from the project, one that only spells out an object is what is expected."""
    claims = case.check.claims if case.check else []
    match case.node:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]) as node) | ast.Expr(
            ast.Call(ast.Attribute(attr="assertEqual" | "assertIs"), [left, right, *_]) as node
        ) if not any(claim.actual for claim in claims) and is_spelt_object(left) != is_spelt_object(right):
            actual, expected = (right, left) if is_spelt_object(left) else (left, right)
            return [Claim(node, Style.EQUAL, actual, expected, shows_result=False)]
    return claims


def _raised(error: str) -> str:
    return shorten(f"raised {error}".removesuffix(": "))


def _pattern_in(statement: ast.stmt) -> ast.expr | None:
    """What the message of an expected exception must match."""
    call = statement.items[0].context_expr if isinstance(statement, ast.With) else getattr(statement, "value", None)
    return argument(call, 1 if last_part(called(call)) in _MATCHING else None, "match") if call else None


def _from_the_difference(expected: str, got: str) -> tuple[str, str]:
    """Long values that are cut at their ends could look the same."""
    skipped = len([*takewhile(bool, map(str.__eq__, expected, got))]) - MAX_IN_COMMON
    if skipped > MAX_IN_COMMON:
        expected, got = f"...{expected[skipped:]}", f"...{got[skipped:]}"
    return shorten(expected), shorten(got)


def _sides_of(claim: Claim) -> list[ast.expr]:
    if claim.actual:
        return [node for node in (claim.actual, claim.expected) if node]
    inner = claim.node.operand if isinstance(claim.node, ast.UnaryOp) else claim.node
    parts = [inner.left, *inner.comparators] if isinstance(inner, ast.Compare) else [inner]
    parts = inner.args[:1] if isinstance(inner, ast.Call) and called(inner) == "isinstance" else parts
    return [part for part in parts if hasattr(part, "lineno") and not isinstance(part, ast.Starred)]


def _may_catch(step: Step) -> bool:
    """A failure inside may be what the test wants."""
    contexts = [item.context_expr for item in getattr(step.node, "items", ())]
    return isinstance(step.node, ast.Try) or any("suppress" in called(node) for c in contexts for node in walk(c))


def _cells(row: Row) -> Iterator[ast.expr]:
    return (node for values in row.values.values() for node in values.values())


def _likeness(node: ast.expr, value: Value | None) -> int:
    """A list in a row may have been changed by the call, so only a difference of another kind rules the row out."""
    written, seen = literal(node), value_in(value)
    if written is NOT_LITERAL or value is None:
        return 0
    if type(written) is type(seen) and written == seen:
        return 1
    return 0 if isinstance(written, list | dict | set) else -1000
