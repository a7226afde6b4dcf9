"""Try the tests on the versions that the user knows to be wrong."""

from collections.abc import Mapping, Sequence

from keyvet._project.change.trial import OtherResult
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.running.reports import TestOutcome, TestRun
from keyvet._project.summary import CatchRow, FailureMode, WrongProgramRow


def wrong_program_row(name: str, tests: Sequence[TestRun], results: Mapping[str, OtherResult]) -> WrongProgramRow:
    """Which of today's passing tests fail on a wrong program. The proofs come first."""
    passing = ((test.id, results[test.id]) for test in tests if test.outcome is TestOutcome.PASSED)
    catches = [CatchRow(test, result.how, result.why or "") for test, result in passing if result.how]
    catches.sort(key=lambda catch: not catch.how.is_proof)
    return WrongProgramRow(name, any(catch.how.is_proof for catch in catches), catches)


def finding_for(row: WrongProgramRow, code: str) -> ProjectFinding:
    """The finding for a wrong program that is not caught. `code` names what the tests pass."""
    why = f"{row.name} fails no test that {code} passes"
    if row.caught_by:
        modes = {catch.how for catch in row.caught_by}
        causes = {FailureMode.IMPORT: "a name that it lacks", FailureMode.SIGNATURE: "a signature that has changed"}
        cause = " or ".join(text for mode, text in causes.items() if mode in modes)
        why = f"{row.name} fails tests only on {cause}, which proves nothing about what it does wrong"
    return ProjectFinding(FindingKind.PASSES_WRONG, 1, why=why)
