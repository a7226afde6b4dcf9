"""The records of what happened when code ran. Verdicts, diagnoses and rates are computed from these alone.

A `Run` of a suite holds a `StepRun` for each step that was executed. That holds the step's `Call`s to the program, each
with its `Outcome`, and a `ClaimResult` for each thing that the step asserted. The cache stores these structs by
position, so a field may be renamed but never moved.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct, msgpack


class OutcomeKind(StrEnum):
    """What became of one request to a program."""

    RETURNED = "returned"
    RAISED = "raised"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    OVERSIZED = "oversized"
    QUOTA = "quota"
    CRASHED = "crashed"
    SYNTAX_ERROR = "syntax_error"


# These start the value of an outcome: a compiler's SYNTAX_ERROR, and loading a program that this machine cannot run.
DOES_NOT_BUILD, CANNOT_BE_RUN = "does not build: ", "cannot be run: "
# Aliases for code that runs at each call. Python 3.11 takes several times as long to look a member up on its enum.
RETURNED, TIMEOUT = OutcomeKind.RETURNED, OutcomeKind.TIMEOUT
# The kinds after which a program can be asked more.
ANSWERS = (OutcomeKind.RETURNED, OutcomeKind.RAISED)


class Ending(StrEnum):
    """How a step, or a whole run of a suite, ended."""

    PASSED = "passed"
    FAILED = "failed"  # a check of the suite's
    RAISED = "raised"  # by the program
    MISSING_NAME = "missing_name"
    ERRORED = "errored"  # in the suite's own code
    STOPPED = "stopped"  # the program died, or ran out of something
    UNWOUND = "unwound"  # by a failure that an inner step has reported
    HUNG = "hung"  # the suite's process ran out of time
    DIED = "died"  # the suite's process ended or broke its channel
    NOT_LOADED = "not_loaded"
    SKIPPED = "skipped"  # every test was, by the suite's own choice
    UNSUPPORTED = "unsupported"


class Outcome(Struct, frozen=True, array_like=True):
    """What a program did with one request, and the CPU seconds that it took."""

    kind: OutcomeKind
    # An encoded value or exception; for the other kinds, a few words.
    value: bytes = b""
    seconds: float = 0.0
    # What only a suite's process needs: changes to shared objects, and printed text.
    # None where the reply cannot be given again.
    rest: bytes | None = None
    # The value was too large to keep, and was only a number, a text, or lists of those.
    is_huge: bool = False

    @property
    def is_fatal(self) -> bool:
        """Whether the program's process can take no more requests."""
        return self.kind not in ANSWERS


encode_outcome = msgpack.Encoder().encode
decode_outcome = msgpack.Decoder(Outcome).decode


class Call(Struct, frozen=True, array_like=True):
    """One request to a program, with its outcome."""

    request: bytes
    outcome: Outcome


class ClaimResult(Struct, frozen=True, array_like=True):
    """Whether one claim of a case held, with its two sides encoded where it has them."""

    holds: bool
    actual: bytes | None = None
    expected: bytes | None = None


class StepRun(Struct, array_like=True):
    """One execution of one step of a suite. `step` and `row` are their numbers in the plan."""

    step: int
    ending: Ending
    # How many times the step had run before.
    turn: int = 0
    row: int | None = None
    error: str = ""
    calls: list[Call] = []
    claim_results: list[ClaimResult] = []


class Run(Struct, array_like=True):
    """One run of a suite on a program. If it stops at the first failure, `steps` holds only that one."""

    ending: Ending
    steps: list[StepRun] = []
    error: str = ""
    # Why the program did not load, or what stopped it.
    fault: Outcome | None = None
    cases_run: int = 0
    reached_program: bool = False
    shared_process: bool = False
    timed_out: bool = False
    slowest_call: float = 0.0
    all_calls: float = 0.0
    # In a shared process: what the sandbox denied to a test that then failed.
    denied: str = ""


@dataclass(slots=True)
class CaseResult:
    """What one turn of a case saw in a run, together with the steps that set it up."""

    ending: Ending
    error: str = ""
    calls: list[Call] = field(default_factory=list)
    claim_results: list[ClaimResult] = field(default_factory=list)
    row: int | None = None
    # Its place in the run.
    order: int = 0

    @property
    def passed(self) -> bool:
        return self.ending is Ending.PASSED


def has_failed(step: StepRun) -> bool:
    """Whether the step failed in itself, and did not just pass on the failure of an inner step."""
    return step.ending is not Ending.PASSED and step.ending is not Ending.UNWOUND


def printable(text: object) -> str:
    """The text with any lone surrogates escaped, so that it can be printed and stored."""
    return str(text).encode("utf-8", "backslashreplace").decode()
