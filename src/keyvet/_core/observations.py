"""What running yields. Verdicts, diagnoses and rates are functions of these records alone."""

from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct, msgpack


class OutcomeKind(StrEnum):
    """How a program met one question."""

    RETURNED = "returned"
    RAISED = "raised"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    OVERSIZED = "oversized"
    QUOTA = "quota"
    CRASHED = "crashed"
    SYNTAX_ERROR = "syntax_error"


# For code that runs at each call: in Python 3.11 a member takes several times as long to reach through its class.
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
    kind: OutcomeKind
    # An encoded value or exception; for the other kinds, a few words.
    value: bytes = b""
    seconds: float = 0.0
    # The rest of the reply, which only a suite needs. None where the reply cannot be given again.
    rest: bytes | None = None

    @property
    def is_fatal(self) -> bool:
        return self.kind not in ANSWERS


encode_outcome = msgpack.Encoder().encode
decode_outcome = msgpack.Decoder(Outcome).decode


class Call(Struct, frozen=True, array_like=True):
    request: bytes
    outcome: Outcome


class Reading(Struct, frozen=True, array_like=True):
    """One claim of a case, with its two sides encoded where it has them."""

    holds: bool
    actual: bytes | None = None
    expected: bytes | None = None


class StepRun(Struct, array_like=True):
    step: int
    ending: Ending
    # How many times the step had run before.
    turn: int = 0
    row: int | None = None
    error: str = ""
    calls: list[Call] = []
    readings: list[Reading] = []


class Run(Struct, array_like=True):
    """A suite run on a program. When it stops at the first failure, `steps` holds only that one."""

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
    readings: list[Reading] = field(default_factory=list)
    row: int | None = None
    # Its place in the run.
    order: int = 0

    @property
    def passed(self) -> bool:
        return self.ending is Ending.PASSED


def has_failed(step: StepRun) -> bool:
    return step.ending is not Ending.PASSED and step.ending is not Ending.UNWOUND


def printable(text: object) -> str:
    return str(text).encode("utf-8", "backslashreplace").decode()
