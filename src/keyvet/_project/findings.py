"""The findings about a project's tests: their kinds, their remedies and the edits that they carry."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from keyvet._core.diagnoses import Diagnosis
from keyvet._core.edits import Edit, without_overlaps


class FindingKind(StrEnum):
    """What a finding says: one of the diagnoses that a data set's cases get, or a kind that only a project has."""

    BROKEN = Diagnosis.BROKEN.value
    VACUOUS = Diagnosis.VACUOUS.value
    INVALID_INPUT = Diagnosis.INVALID_INPUT.value
    FLAKY = Diagnosis.FLAKY.value
    DISPUTED = Diagnosis.DISPUTED.value
    WRONG_VALUE = Diagnosis.WRONG_VALUE.value
    INVENTED = Diagnosis.INVENTED.value
    DISAGREEMENT = "disagreement"
    PASSES_WRONG = "passes_wrong"
    MISSING_CASE = "missing_case"
    NEVER_CALLS = "never_calls"
    NEVER_CHECKS = "never_checks"
    SHADOWED = "shadowed"
    WEAK = "weak"
    ORDER_DEPENDENT = "order_dependent"
    DATE_DEPENDENT = "date_dependent"
    PASSES_BEFORE = "passes_before"
    NEEDS_NEW_INTERFACE = "needs_new_interface"
    UNPROVED = "unproved"
    DELETED = "deleted"
    SKIPPED = "skipped"
    LOOSENED = "loosened"


class Remedy(StrEnum):
    """What `--write` would do about a finding."""

    NONE = "none"
    REWRITE = "rewrite"
    MARK = "mark"
    ADD = "add"


HEADLINES = {
    FindingKind.DISAGREEMENT: "test and code disagree",
    FindingKind.BROKEN: "the test is broken",
    FindingKind.VACUOUS: "this cannot fail",
    FindingKind.INVALID_INPUT: "the code gives no value for this input",
    FindingKind.FLAKY: "the test is flaky",
    FindingKind.DISPUTED: "the references differ",
    FindingKind.WRONG_VALUE: "the expected value is wrong",
    FindingKind.INVENTED: "the test demands what the code does not do",
    FindingKind.PASSES_WRONG: "a wrong program passes",
    FindingKind.MISSING_CASE: "a case is missing",
    FindingKind.NEVER_CALLS: "the test never reaches the project's code",
    FindingKind.NEVER_CHECKS: "this assertion never runs",
    FindingKind.SHADOWED: "a later test of the same name hides this one",
    FindingKind.WEAK: "the test proves little",
    FindingKind.ORDER_DEPENDENT: "the test depends on the order of the tests",
    FindingKind.DATE_DEPENDENT: "the test depends on today's date",
    FindingKind.PASSES_BEFORE: "the test also passes without the change",
    FindingKind.NEEDS_NEW_INTERFACE: "the old code fails the test only for want of a name or a parameter",
    FindingKind.UNPROVED: "the tests do not prove this change",
    FindingKind.DELETED: "the change deletes this test",
    FindingKind.SKIPPED: "the change skips this test",
    FindingKind.LOOSENED: "the change loosens this test",
}


@dataclass(eq=False)
class ProjectFinding:
    """One thing that is wrong with a file of tests, with the edits that would remedy it.

    `got` says what each reference did, by its name. `--write` applies the `edits` only if the finding `is_trusted`.
    """

    kind: FindingKind
    line: int
    test: str | None = None
    why: str = ""
    call: str | None = None
    expected: str | None = None
    got: dict[str, str] = field(default_factory=dict)
    remedy: Remedy = Remedy.NONE
    edits: list[Edit] = field(default_factory=list)
    is_trusted: bool = False
    # False where the test would not be to blame even if the references were trusted.
    is_editable: bool = True
    # The first line of its test's function.
    function: int = 0
    # A warning does not fail `--check`.
    is_warning: bool = False

    @property
    def shown_kind(self) -> FindingKind:
        """The kind that is reported. Without trust, nothing says whether the test or the code is wrong."""
        blames_the_test = self.kind in (FindingKind.WRONG_VALUE, FindingKind.INVENTED, FindingKind.INVALID_INPUT)
        if blames_the_test and not self.is_trusted:
            return FindingKind.DISAGREEMENT
        return self.kind

    def withdraw(self) -> None:
        """Take back the remedy, and keep the finding."""
        self.remedy = Remedy.NONE
        self.edits = []


def edits_of(findings: Sequence[ProjectFinding]) -> list[Edit]:
    """The edits of all the findings, in order and without repeats."""
    return without_overlaps(dict.fromkeys(edit for finding in findings for edit in finding.edits))
