"""What a failed assertion expected and got, and the edit that would make it expect that."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from keyvet._cases.claims import Claim, Style
from keyvet._cases.plan import Plan
from keyvet._cases.rows import Row
from keyvet._cases.source import Edit
from keyvet._cases.steps import Step
from keyvet._cases.syntax import NOT_LITERAL, called, dotted, literal, walk
from keyvet._guest.project.watching import site_of
from keyvet._judge.rewriting import new_value, turned_round
from keyvet._judge.targets import own_literal
from keyvet._judge.values import agree
from keyvet._judge.wording import shorten
from keyvet._read.python import parse
from keyvet._run.project.reports import Failure, TestRun, Value

_ORDERING = ("list", "tuple", "str", "repr", "next")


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
        case = self._case_of(failure)
        claim = self._claim_of(case, failure) if case else None
        raised = shorten(f"raised {failure.error}: {failure.text}".removesuffix(": "))
        if not failure.is_check or failure.through_module:
            return Sides(self._expectation(case, claim, test, failure), raised)
        if claim and claim.actual and (actual := failure.values.get(site_of(claim.actual))):
            return Sides(self._expectation(case, claim, test, failure), f"gives {shorten(actual.text)}", actual)
        operands = [node for node in (operands_of(case) if case else ()) if literal(node) is NOT_LITERAL]
        seen = [(self._quoted(node), value) for node in operands if (value := failure.values.get(site_of(node)))]
        did = ", and ".join(dict.fromkeys(f"gives {shorten(value.text)} for {source}" for source, value in seen))
        returned = f"returned {shorten(failure.returned.text)}" if failure.returned else ""
        is_telling = failure.text and not (case and case.awaits_error and failure.error == "Failed" and returned)
        said = shorten(" ".join(failure.text.split())) if is_telling else ""
        return Sides(
            self._expectation(case, None, test, failure),
            did or ", and ".join(filter(None, (returned, said))) or "fails it",
        )

    def rewrite(self, test: TestRun, failure: Failure, actuals: Sequence[Value | None]) -> list[Edit]:
        """`actuals` are what each reference gave. There is no edit unless a literal of this case alone can take it."""
        case = self._cases.get(failure.statement or "")
        claim = self._claim_of(case, failure) if case else None
        if not case or not claim or not failure.is_check or not test.entered or None in actuals:
            return []
        if claim.style in (Style.TRUE, Style.FALSE):
            return [turned_round(self._plan, claim)] if not self.rows_of(case, test, failure) else []
        values = [value_in(actual) for actual in actuals]
        is_order = (
            called(claim.actual) in _ORDERING and failure.returned and isinstance(value_in(failure.returned), set)
        )
        is_own_check = isinstance(values[0], bool) and failure.returned != actuals[0] and called(claim.actual)
        if any(value is NOT_LITERAL for value in values) or not claim.shows_result or is_order or is_own_check:
            return []
        rows: list[Row | None] = [*self.rows_of(case, test, failure)] or [None]
        targets = [own_literal(self._plan, case, claim.expected, row) if claim.expected else claim.node for row in rows]
        return [edit for target in targets if target for edit in new_value(self._plan, claim, target, values, 0.0)]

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

    def _case_of(self, failure: Failure) -> Step | None:
        around = (c for c in self._plan.cases if c.node.lineno <= failure.line <= (c.node.end_lineno or 0))
        return self._cases.get(failure.statement or "") or next(around, None)

    def _claim_of(self, case: Step, failure: Failure) -> Claim | None:
        """Of several joined by `and`, the last that was worked out."""
        claims = case.check.claims if case.check else []
        begun = [claim for claim in claims if any(site_of(node) in failure.values for node in _sides_of(claim))]
        claim = begun[-1] if begun else next(iter(claims), None)
        return claim if claim and claim.actual else None

    def _expectation(self, case: Step | None, claim: Claim | None, test: TestRun, failure: Failure) -> str | None:
        if case and case.check and case.check.raises:
            return f"it to raise {' or '.join(case.check.raises)}"
        if claim and claim.expected:
            known = {**failure.variables, **test.parameters}
            value = failure.values.get(site_of(claim.expected)) or known.get(dotted(claim.expected))
            return "about " * (claim.style is Style.CLOSE) + (
                shorten(value.text) if value else self._quoted(claim.expected)
            )
        if claim:
            return "None" if claim.style is Style.IDENTICAL else f"something {claim.style.name.lower()}"
        if case and isinstance(case.node, ast.Assert | ast.Expr):
            return self._quoted(case.node.test if isinstance(case.node, ast.Assert) else case.node)
        return None if failure.is_check else "no exception"

    def _quoted(self, node: ast.expr | ast.stmt) -> str:
        return shorten(re.sub(r"\s*[\r\n]\s*", " ", self._plan.source.of(node)))


def operands_of(case: Step) -> Iterator[ast.expr]:
    claims = case.check.claims if case.check else []
    for claim in claims:
        yield from _sides_of(claim)
    if not claims and isinstance(case.node, ast.Expr) and isinstance(case.node.value, ast.Call):
        yield from (node for node in case.node.value.args if not isinstance(node, ast.Starred))


def value_in(value: Value | None) -> object:
    tree = parse(value.text) if value and value.is_literal else None
    return literal(tree.body[0].value) if tree and tree.body and isinstance(tree.body[0], ast.Expr) else NOT_LITERAL


def are_alike(values: Iterable[Value | None]) -> bool:
    first, *others = values
    return all(
        other == first or (value_in(first) is not NOT_LITERAL and agree(value_in(first), value_in(other), 0.0))
        for other in others
    )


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
