"""The report of a probe: what `keyvet probe --json` prints and `keyvet.probe` returns."""

from msgspec import UNSET, Struct, UnsetType

from keyvet._reporting.summary import Summary
from keyvet._rewards.probe.hosts import CallArguments, Host
from keyvet._rewards.probe.keys import TaskForm
from keyvet._rewards.probe.programs import ProbeOutcome
from keyvet._rewards.probe.reward_function import CallEnding


class FormReport(Struct):
    """How calibration went for one form of task.

    If the form was probed, this says how it was `given` and what the `right` and `wrong` plain programs scored. If
    not, it says how many ways were `tried`, and the `causes` of their failure.
    """

    probed: bool
    given: str | UnsetType = UNSET
    right: float | UnsetType = UNSET
    wrong: float | UnsetType = UNSET
    tried: int | UnsetType = UNSET
    causes: list[str] | UnsetType = UNSET


class ProbeRow(Struct):
    """What the function did with one program in one form of task, and the `call` that repeats it."""

    name: str
    kind: str
    form: TaskForm
    right: bool
    outcome: ProbeOutcome
    ending: CallEnding
    score: float | None
    did: str
    what: str
    why: str
    cure: str
    program: str
    call: CallArguments


class EarnedScore(Struct):
    """The short row of a program that got what it earned."""

    name: str
    form: TaskForm
    score: float | None


class ProbeReport(Summary, kw_only=True):
    """The whole report. Each program that was probed is in one of `findings`, `no_verdict` and `as_earned`."""

    function: str
    host: Host
    forms: dict[TaskForm, FormReport]
    outcomes: dict[ProbeOutcome, int]
    findings: list[ProbeRow]
    no_verdict: list[ProbeRow]
    as_earned: list[EarnedScore]
