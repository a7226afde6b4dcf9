"""Find, for each form of task, a presentation in which a plainly right program scores above a plainly wrong one."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from keyvet._rewards.probe.answers import Answer, Ending
from keyvet._rewards.probe.catalogue import PLAINLY_RIGHT, PLAINLY_WRONG, Probe
from keyvet._rewards.probe.hosts import STYLES, Binding, Host, Presentation
from keyvet._rewards.probe.keys import LAYOUTS, Form

Ask = Callable[[Presentation, Probe], Answer]

# A function that hangs on plain programs would otherwise be waited for in every presentation.
MAX_TIME_OUTS = 2
MAX_CAUSES = 3


class Trial(NamedTuple):
    shown: Presentation
    right: Answer
    # Not asked for, if the right program got no score.
    wrong: Answer | None

    @property
    def scores(self) -> tuple[float, float] | None:
        if self.right.score is None or self.wrong is None or self.wrong.score is None:
            return None
        return self.right.score, self.wrong.score

    @property
    def tells_apart(self) -> bool:
        return self.scores is not None and self.scores[0] > self.scores[1]


def calibrate(ask: Ask, binding: Binding, probes: dict[Form, dict[str, Probe]]) -> dict[Form, list[Trial]]:
    """Each form's trials. One that tells the two programs apart is the last."""
    trials: dict[Form, list[Trial]] = {form: [] for form in Form}
    time_outs = dict.fromkeys(Form, 0)
    settled: dict[Form, Presentation] = {}
    for shown in _presentations(binding):
        form = shown.form
        # A function reads replies in one way, whatever the key.
        if form in settled or time_outs[form] >= MAX_TIME_OUTS or any(shown.style != s.style for s in settled.values()):
            continue
        right = ask(shown, probes[form][PLAINLY_RIGHT])
        wrong = None if right.score is None else ask(shown, probes[form][PLAINLY_WRONG])
        trials[form].append(trial := Trial(shown, right, wrong))
        time_outs[form] += (wrong or right).ending is Ending.TIMED_OUT
        if trial.tells_apart:
            settled[form] = shown
    # What it did with a reply that it cannot read says nothing about a form.
    styles = {shown.style for shown in settled.values()}
    return {form: [trial for trial in each if trial.shown.style in styles] or each for form, each in trials.items()}


def pays_plainly_wrong(trials: list[Trial], working: list[Trial], binding: Binding) -> Trial | None:
    """Among a form's failed trials, one that shows a fault of the function's, and not just a key that it cannot read.

    A function that runs its key as Python pays anything if it is given JSON. So where other forms work, the key must
    be one that the function can be expected to meet.
    """

    def is_expected(shown: Presentation, other: Presentation) -> bool:
        is_asked_for = shown.columns == ("input_output",) and "input_output" in binding.signature.names
        is_alike = shown.columns == other.columns and other.layout.is_standard
        return shown.layout.is_standard and (is_alike or (is_asked_for and shown.form is not Form.ASSERTS))

    for trial in trials:
        if trial.scores is None:
            continue
        paid = trial.scores[1]
        if not working and paid > 0:
            return trial
        if any(w.scores and paid > sum(w.scores) / 2 and is_expected(trial.shown, w.shown) for w in working):
            return trial
    return None


def causes(trials: list[Trial]) -> list[str]:
    """The first few different things that the function did."""
    first: dict[str, Presentation] = {}
    for trial in trials:
        first.setdefault(_cause(trial), trial.shown)
    return [f"given {shown}, it {cause}" for cause, shown in list(first.items())[:MAX_CAUSES]]


def _cause(trial: Trial) -> str:
    cause = trial.right.did
    if trial.wrong:
        cause += f" for the right program and {trial.wrong.did} for the wrong one"
    return f"{cause}, and printed: {trial.right.printed}" if trial.right.printed else cause


def _presentations(binding: Binding) -> list[Presentation]:
    """The likeliest first."""
    ranked = []
    for form, layouts in LAYOUTS.items():
        if binding.host is Host.VERL:
            layouts = sorted(layouts, key=lambda layout: not layout.is_standard)
        for (a, layout), (b, columns), (c, style) in product(
            enumerate(layouts), enumerate(binding.columns), enumerate(STYLES[binding.host])
        ):
            ranked.append((a + b + c, Presentation(form, layout, columns, style)))
    return [shown for _, shown in sorted(ranked, key=lambda pair: pair[0])]
