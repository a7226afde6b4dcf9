"""The editor of a Python suite, which changes as little of its text as it can."""

from collections.abc import Mapping

from keyvet._core.diagnoses import Finding
from keyvet._core.edits import Edit, apply, without_overlaps
from keyvet._core.plans import Removed, Step
from keyvet._core.tasks import Program, Row
from keyvet._languages.python.repair import exact_floats, removal, rewriting, stale_text
from keyvet._languages.python.suites.plan import PythonPlan

# The reason for emptying a suite that has no case left.
UNUSABLE = "unusable"


class PythonEditor:
    """The `SuiteEditor` for Python source. The span of an edit is a range of characters in the suite's text."""

    def __init__(self, plan: PythonPlan) -> None:
        self._plan = plan

    def new_values(self, turns: Mapping[Step, list[Finding]], atol: float) -> dict[Finding, list[Edit]]:
        edits: dict[Finding, list[Edit]] = {}
        for of_one_case in turns.values():
            edits |= rewriting.new_value_edits(self._plan, of_one_case, atol)
        return edits

    def tolerances(
        self, turns: list[Finding], rewritten: list[Edit], panel: list[Program], atol: float
    ) -> dict[Finding, list[Edit]]:
        return exact_floats.tolerance_edits(self._plan, turns, rewritten, panel, atol)

    def with_leftovers(self, removed: Removed) -> Removed:
        return removal.with_leftovers(self._plan, removed)

    def all_edits(self, removed: Removed, values: list[Edit]) -> list[Edit]:
        plan = self._plan
        if all(case.is_gone(removed) for case in plan.cases):
            if not plan.text:
                return []
            return [Edit(0, len(plan.text), "", UNUSABLE)]
        removals = [*removal.salvage_edits(plan), *removal.removal_edits(plan, removed)]
        return without_overlaps([*removals, *values, *rewriting.helper_edits(plan, values)])

    def edited(self, edits: list[Edit]) -> str:
        return apply(self._plan.text, edits)

    def as_row(self, edits: list[Edit], is_proven: bool) -> Row:
        source = self._plan.source
        listed = [
            {
                "line": source.line_of(edit.start),
                "start": edit.start,
                "end": edit.end,
                "old": source.text[edit.start : edit.end],
                "new": edit.new,
                "reason": edit.reason,
            }
            for edit in edits
        ]
        return {"test": self.edited(edits), "edits": listed}

    def stale_texts(self, finding: Finding, edits: list[Edit]) -> list[str]:
        return stale_text.stale_texts(self._plan, finding, edits)
