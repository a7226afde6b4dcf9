"""Where no new value mends a test, mark it as expected to fail. Nothing is deleted."""

import re
from collections.abc import Sequence
from pathlib import Path

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.source import settled
from keyvet._languages.python.syntax import walk
from keyvet._project.diagnosis import Opinion
from keyvet._project.explaining import Explainer
from keyvet._project.findings import HEADLINES, Finding, Kind, Remedy
from keyvet._project.in_project import functions_in
from keyvet._project.marking import mark_function, mark_row, mark_turn
from keyvet._project.reports import Ended

MAX_CHARACTERS_OF_A_SIDE = 120
_SANDBOX_FOLDER = re.compile(r"/[^\s'\"]*/keyvet-\w+/")


def edits_of(findings: Sequence[Finding]) -> list[Edit]:
    return settled(dict.fromkeys(edit for finding in findings for edit in finding.edits))


class Marker:
    """`first` is the module as the project has it, and `root` the project's folder."""

    def __init__(self, plan: Plan, explainer: Explainer, first: Opinion, root: Path) -> None:
        self._plan = plan
        self._explainer = explainer
        self._first = first
        self._root = root
        self._functions = functions_in(plan)
        set_ups = (node for node in walk(plan.tree) if isinstance(node, Function) and "setUp" in node.name)
        self._set_up_lines = {line for node in set_ups for line in range(node.lineno, (node.end_lineno or 0) + 1)}

    def mark_what_is_left(self, findings: Sequence[Finding]) -> None:
        """`findings` are those of one test function. The whole is marked only if every turn of it fails."""
        plan, first, function = self._plan, self._first, self._functions.get(findings[0].function)
        left = {f.test: f for f in reversed(findings) if f.remedy is not Remedy.REWRITE and f.is_editable}
        if function is None or not left:
            return
        for finding in findings:
            if finding.remedy is Remedy.MARK:
                finding.withdraw()
        turns = [run for run in first.plain[0].tests.values() if run.line == findings[0].function]
        watched = first.watched.tests if first.watched else {}
        turns = [watched.get(run.id, run) for run in turns if run.outcome is not Ended.SKIPPED]

        def are_all_faulty(tests: list[str]) -> bool:
            return all(test in left for test in tests) and len({left[test].is_trusted for test in tests}) == 1

        def may_pass(tests: list[str]) -> bool:
            return any(left[test].kind in (Kind.FLAKY, Kind.DISPUTED) for test in tests)

        if are_all_faulty(every := [run.id for run in turns]) and every:
            # `expectedFailure` does not cover `setUp`, so that takes the mark of a test that may pass.
            is_lenient = may_pass(every) or any(left[test].line in self._set_up_lines for test in every)
            how = {"is_unittest": any(run.is_unittest for run in turns), "may_pass": is_lenient}
            _give(left[every[0]], mark_function(plan, function.node, self._reason(left[every[0]]), **how))
            return
        rows = {run.id: self._explainer.rows_of(function, run) for run in turns}
        for turn in (turn for turn in turns if turn.id in left):
            own, reason = rows[turn.id], self._reason(left[turn.id])
            sharers = [test for test in rows if rows[test] == own]
            is_whole_row = own and are_all_faulty(sharers)
            marks = [mark_row(plan, row, reason, may_pass=may_pass(sharers)) for row in own] if is_whole_row else []
            if not (marks and all(marks)):
                _give(left[turn.id], mark_turn(plan, function.node, turn.parameters, reason))
            elif sharers[0] == turn.id:
                _give(left[turn.id], [edit for edits in marks for edit in edits])

    def _reason(self, finding: Finding) -> str:
        """It goes into the repository, so it names no folder of this machine."""
        named = len(set(finding.got.values())) > 1
        got = dict.fromkeys(f"{name if named else 'the code'} {did}" for name, did in finding.got.items())
        sides = [*([f"the test expects {finding.expected}"] if finding.expected else []), *got]
        if finding.kind in (Kind.FLAKY, Kind.BROKEN):
            sides = [f"{HEADLINES[finding.kind]}: {finding.why}"]
        sides = [_SANDBOX_FOLDER.sub(".../", side.replace(f"{self._root}/", "")) for side in sides]
        most = MAX_CHARACTERS_OF_A_SIDE
        return "; ".join(side if len(side) <= most else f"{side[: most - 3]}..." for side in sides)


def _give(finding: Finding, edits: list[Edit]) -> None:
    if edits:
        finding.remedy, finding.edits = Remedy.MARK, edits
