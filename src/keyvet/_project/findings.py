"""What is reported of a project's tests."""

from dataclasses import dataclass, field
from enum import StrEnum

from keyvet._core.edits import Edit
from keyvet._core.tasks import Row


class Kind(StrEnum):
    """Those that are also diagnoses of a data set's cases mean the same."""

    DISAGREEMENT = "disagreement"
    BROKEN = "broken"
    VACUOUS = "vacuous"
    INVALID_INPUT = "invalid_input"
    FLAKY = "flaky"
    DISPUTED = "disputed"
    WRONG_VALUE = "wrong_value"
    INVENTED = "invented"
    PASSES_WRONG = "passes_wrong"
    MISSING_CASE = "missing_case"


class Remedy(StrEnum):
    NONE = "none"
    REWRITE = "rewrite"
    MARK = "mark"
    ADD = "add"


HEADLINES = {
    Kind.DISAGREEMENT: "test and code disagree",
    Kind.BROKEN: "the test is broken",
    Kind.VACUOUS: "this cannot fail",
    Kind.INVALID_INPUT: "the code gives no value for this input",
    Kind.FLAKY: "the test is flaky",
    Kind.DISPUTED: "the references differ",
    Kind.WRONG_VALUE: "the expected value is wrong",
    Kind.INVENTED: "the test demands what the code does not do",
    Kind.PASSES_WRONG: "a wrong program passes",
    Kind.MISSING_CASE: "a case is missing",
}


@dataclass(eq=False)
class Finding:
    """`got` is by reference. `edits` make the `remedy`, which `--write` applies only if it `is_trusted`."""

    kind: Kind
    line: int
    test: str | None = None
    why: str = ""
    call: str | None = None
    expected: str | None = None
    got: dict[str, str] = field(default_factory=dict)
    remedy: Remedy = Remedy.NONE
    edits: list[Edit] = field(default_factory=list)
    is_trusted: bool = False
    # Not so where trust would not make the test the one to blame.
    is_editable: bool = True
    # The first line of its test's function.
    function: int = 0

    @property
    def shown_kind(self) -> Kind:
        """With only the code's own word, nothing says which of the two is wrong."""
        blames_the_test = self.kind in (Kind.WRONG_VALUE, Kind.INVENTED, Kind.INVALID_INPUT)
        return Kind.DISAGREEMENT if blames_the_test and not self.is_trusted else self.kind

    def withdraw(self) -> None:
        self.remedy, self.edits = Remedy.NONE, []

    def facts(self) -> Row:
        return {
            "line": self.line,
            "test": self.test,
            "kind": self.shown_kind.value,
            "message": HEADLINES[self.shown_kind],
            "why": self.why or None,
            "call": self.call,
            "expected": self.expected,
            "got": [{"reference": name, "did": did} for name, did in self.got.items()],
            "remedy": self.remedy.value,
            "needs_trust": bool(self.edits) and not self.is_trusted,
        }
