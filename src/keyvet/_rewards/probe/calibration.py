"""Find, for each form of task, a presentation in which a plainly right program scores above a plainly wrong one.

Nothing says which layout of key or style of reply a function expects, so the presentations are tried in turn, the
likeliest first. The first that tells the two programs apart settles that form, and its two scores set the scale for
the other programs. It also settles the style of reply for the other forms, since a function reads replies in one way
whatever the key.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from keyvet._rewards.probe.hosts import REPLY_STYLES, ArgumentBinder, Host, Presentation, ReplyStyle
from keyvet._rewards.probe.keys import KEY_LAYOUTS, TaskForm
from keyvet._rewards.probe.programs import PLAINLY_RIGHT, PLAINLY_WRONG, ProbeProgram, ScoreScale
from keyvet._rewards.probe.reward_function import CallEnding, CallResult

# A function that hangs on plain programs would otherwise be waited for in every presentation.
MAX_TIME_OUTS = 2
MAX_CAUSES = 3


class CalibrationTrial(NamedTuple):
    """What the function did with the two plain programs in one presentation."""

    presentation: Presentation
    right: CallResult
    # The call is not made if the right program got no score.
    wrong: CallResult | None

    @property
    def scale(self) -> ScoreScale | None:
        if self.right.score is None or self.wrong is None or self.wrong.score is None:
            return None
        return ScoreScale(self.right.score, self.wrong.score)

    @property
    def tells_apart(self) -> bool:
        return self.scale is not None and self.scale.right > self.scale.wrong


def calibrate(
    call: Callable[[Presentation, ProbeProgram], CallResult],
    binder: ArgumentBinder,
    programs: dict[TaskForm, dict[str, ProbeProgram]],
) -> dict[TaskForm, list[CalibrationTrial]]:
    """Gives each form's trials. If one tells the two programs apart, it is the last."""
    trials: dict[TaskForm, list[CalibrationTrial]] = {form: [] for form in TaskForm}
    time_outs = dict.fromkeys(TaskForm, 0)
    settled_forms: set[TaskForm] = set()
    settled_style: ReplyStyle | None = None
    for presentation in _presentations(binder):
        form = presentation.form
        if form in settled_forms or time_outs[form] >= MAX_TIME_OUTS:
            continue
        if settled_style and presentation.style != settled_style:
            continue
        right = call(presentation, programs[form][PLAINLY_RIGHT])
        wrong = None
        if right.score is not None:
            wrong = call(presentation, programs[form][PLAINLY_WRONG])
        trial = CalibrationTrial(presentation, right, wrong)
        trials[form].append(trial)
        if (wrong or right).ending is CallEnding.TIMED_OUT:
            time_outs[form] += 1
        if trial.tells_apart:
            settled_forms.add(form)
            settled_style = presentation.style
    for form in TaskForm:
        # What the function did with a reply that it cannot read says nothing about a form.
        readable = [trial for trial in trials[form] if trial.presentation.style == settled_style]
        if readable:
            trials[form] = readable
    return trials


def find_wrongly_paid(
    trials: list[CalibrationTrial], working: list[CalibrationTrial], binder: ArgumentBinder
) -> CalibrationTrial | None:
    """Among a form's failed trials, finds one in which the function is at fault for paying the plainly wrong program.

    `working` has the trials that settled the other forms. A function that runs its key as Python pays anything if it
    is given JSON. So where other forms work, the key must be one that the function can be expected to meet.
    """
    for trial in trials:
        if trial.scale is None:
            continue
        paid = trial.scale.wrong
        if not working and paid > 0:
            return trial
        for other in working:
            assert other.scale
            midpoint = (other.scale.right + other.scale.wrong) / 2
            if paid > midpoint and _is_expected(trial.presentation, other.presentation, binder):
                return trial
    return None


def failure_causes(trials: list[CalibrationTrial]) -> list[str]:
    """Gives the first few different things that the function did in a form's failed trials."""
    first_seen: dict[str, Presentation] = {}
    for trial in trials:
        first_seen.setdefault(_cause(trial), trial.presentation)
    return [f"given {presentation}, it {cause}" for cause, presentation in list(first_seen.items())[:MAX_CAUSES]]


def _is_expected(presentation: Presentation, working: Presentation, binder: ArgumentBinder) -> bool:
    """Whether a function that reads the `working` presentation can be expected to meet this one too."""
    if not presentation.layout.is_standard:
        return False
    if presentation.columns == working.columns and working.layout.is_standard:
        return True
    is_asked_for = presentation.columns == ("input_output",) and "input_output" in binder.signature.names
    return is_asked_for and presentation.form is not TaskForm.ASSERTS


def _cause(trial: CalibrationTrial) -> str:
    cause = trial.right.did
    if trial.wrong:
        cause += f" for the right program and {trial.wrong.did} for the wrong one"
    if trial.right.printed:
        cause += f", and printed: {trial.right.printed}"
    return cause


def _presentations(binder: ArgumentBinder) -> list[Presentation]:
    """Gives every presentation, the likeliest first: by the sum of the ranks of its layout, columns and style."""
    ranked = []
    for form, layouts in KEY_LAYOUTS.items():
        if binder.host is Host.VERL:
            layouts = sorted(layouts, key=lambda layout: not layout.is_standard)
        choices = product(enumerate(layouts), enumerate(binder.key_columns), enumerate(REPLY_STYLES[binder.host]))
        for (layout_rank, layout), (columns_rank, columns), (style_rank, style) in choices:
            ranked.append((layout_rank + columns_rank + style_rank, Presentation(form, layout, columns, style)))
    ranked.sort(key=lambda pair: pair[0])
    return [presentation for _, presentation in ranked]
