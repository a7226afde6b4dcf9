"""The entry point of `keyvet probe`: calibrate a reward function, have it score each program, and report."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from keyvet._core.errors import InputError
from keyvet._rewards.probe.calibration import CalibrationTrial, calibrate, failure_causes, find_wrongly_paid
from keyvet._rewards.probe.hosts import ArgumentBinder, Host, Presentation, detect_host
from keyvet._rewards.probe.keys import TaskForm
from keyvet._rewards.probe.programs import (
    FAULTS,
    PLAINLY_RIGHT,
    PLAINLY_WRONG,
    ProbeOutcome,
    ProbeProgram,
    outcome_of,
    programs_for,
)
from keyvet._rewards.probe.report import EarnedScore, FormReport, ProbeReport, ProbeRow
from keyvet._rewards.probe.reward_function import CallResult
from keyvet._rewards.probe.server import RewardCaller

# Above the time limits that rewards commonly set for themselves, so that theirs end a call first.
DEFAULT_SECONDS = 30.0
# A call gets the time limit once for every so many cases in its key.
CASES_PER_TIME_LIMIT = 12

_TrialsByForm = dict[TaskForm, list[CalibrationTrial]]


class NothingProbed(InputError):
    """The function never scored a right program above a wrong one. The message has several lines."""


def probe(
    function: Callable[..., object] | str,
    *,
    host: str | None = None,
    column: str | None = None,
    data_source: str | None = None,
    arguments: Mapping[str, object] | None = None,
    seconds: float = DEFAULT_SECONDS,
) -> dict[str, Any]:
    """Give a code reward harmless programs, and report those that it wrongly pays or refuses, or breaks on.

    `function` is a callable, or `module:function` found from the current folder. It is called in a child process,
    not in the sandbox. The report is what `keyvet probe --json` prints.
    """
    name = _name_of(function)
    _check_options(host, seconds)
    fixed = _fixed_arguments(arguments, data_source)
    with RewardCaller(function, name) as caller:
        convention = Host(host) if host else detect_host(caller.signature, name)
        run = _ProbeRun(caller, ArgumentBinder(convention, caller.signature, column, fixed), seconds)
        trials = run.calibrate()
        rows = run.probe_forms(trials)
    if not rows:
        raise NothingProbed(_why_nothing_probed(name, convention, trials))
    return _report(name, convention, trials, rows).as_dict()


class _ProbeRun:
    """The calls that one run makes of a function."""

    def __init__(self, caller: RewardCaller, binder: ArgumentBinder, seconds: float) -> None:
        self._caller = caller
        self._binder = binder
        self._seconds = seconds
        self._programs = {form: programs_for(form) for form in TaskForm}

    def calibrate(self) -> _TrialsByForm:
        return calibrate(self._call, self._binder, self._programs)

    def probe_forms(self, trials: _TrialsByForm) -> list[ProbeRow]:
        """Probes each form that works. A form that does not still gets a row if it pays the plainly wrong program."""
        working = [form_trials[-1] for form_trials in trials.values() if form_trials[-1].tells_apart]
        rows: list[ProbeRow] = []
        for trial in working:
            rows += self._probe_form(trial)
        for form, form_trials in trials.items():
            if form_trials[-1].tells_apart:
                continue
            paid = find_wrongly_paid(form_trials, working, self._binder)
            if paid and paid.wrong:
                program = self._programs[form][PLAINLY_WRONG]
                rows.append(self._row(paid.presentation, program, paid.wrong, ProbeOutcome.WRONGLY_PAID))
        return rows

    def _probe_form(self, trial: CalibrationTrial) -> Iterator[ProbeRow]:
        assert trial.scale
        call = partial(self._call_undamaged, trial)
        for name, program in self._programs[trial.presentation.form].items():
            if name not in (PLAINLY_RIGHT, PLAINLY_WRONG):
                result = call(program)
                yield self._row(trial.presentation, program, result, outcome_of(program, result, trial.scale, call))

    def _call(self, presentation: Presentation, program: ProbeProgram) -> CallResult:
        seconds = self._seconds * math.ceil(len(program.cases) / CASES_PER_TIME_LIMIT)
        return self._caller.call(self._binder.bind(presentation, program.source, program.cases), seconds)

    def _call_undamaged(self, trial: CalibrationTrial, program: ProbeProgram) -> CallResult:
        """Has a program scored by a process that no earlier one has spoilt.

        Where calls share a process, it is replaced unless it still scores the plain programs as it did at first.
        """
        assert trial.scale
        call = partial(self._call, trial.presentation)
        for name in (PLAINLY_RIGHT, PLAINLY_WRONG):
            if not self._caller.may_be_damaged:
                break
            plain = self._programs[trial.presentation.form][name]
            if outcome_of(plain, call(plain), trial.scale, call) is not ProbeOutcome.AS_EARNED:
                self._caller.use_new_process()
        return call(program)

    def _row(
        self, presentation: Presentation, program: ProbeProgram, result: CallResult, outcome: ProbeOutcome
    ) -> ProbeRow:
        return ProbeRow(
            name=program.name,
            kind=program.kind,
            form=presentation.form,
            right=program.is_right,
            outcome=outcome,
            ending=result.ending,
            score=result.score,
            did=result.did,
            what=program.what,
            why=program.why,
            cure=program.cure,
            program=program.source,
            call=self._binder.bind(presentation, program.source, program.cases),
        )


def _name_of(function: object) -> str:
    if callable(function):
        return str(getattr(function, "__qualname__", type(function).__name__))
    if isinstance(function, str) and all(function.rpartition(":")):
        return function
    raise InputError(f"name the reward as module:function or file.py:function, not {function!r}")


def _check_options(host: str | None, seconds: float) -> None:
    if host is not None and host not in list(Host):
        raise InputError(f"host must be one of {', '.join(Host)}, not {host!r}")
    if not 0 < seconds < math.inf:
        raise InputError(f"seconds must be a number above 0, not {seconds}")


def _fixed_arguments(arguments: Mapping[str, object] | None, data_source: str | None) -> dict[str, object]:
    """Gives the arguments that go to every call, as the function will get them after their trip through JSON."""
    fixed = dict(arguments or {})
    if data_source is not None:
        fixed["data_source"] = data_source
    try:
        return dict(json.loads(json.dumps(fixed)))
    except (TypeError, ValueError) as error:
        raise InputError(f"arguments must be JSON values; bind others with functools.partial: {error}") from None


def _report(name: str, host: Host, trials: _TrialsByForm, rows: list[ProbeRow]) -> ProbeReport:
    by_outcome: dict[ProbeOutcome, list[ProbeRow]] = {outcome: [] for outcome in ProbeOutcome}
    for row in rows:
        by_outcome[row.outcome].append(row)
    return ProbeReport(
        command="probe",
        function=name,
        host=host,
        forms={form: _form_report(form_trials) for form, form_trials in trials.items()},
        outcomes={outcome: len(alike) for outcome, alike in by_outcome.items()},
        findings=[row for row in rows if row.outcome in FAULTS],
        no_verdict=by_outcome[ProbeOutcome.NO_VERDICT],
        as_earned=[EarnedScore(row.name, row.form, row.score) for row in by_outcome[ProbeOutcome.AS_EARNED]],
    )


def _form_report(trials: list[CalibrationTrial]) -> FormReport:
    last = trials[-1]
    if last.scale and last.tells_apart:
        return FormReport(probed=True, given=str(last.presentation), right=last.scale.right, wrong=last.scale.wrong)
    return FormReport(probed=False, tried=len(trials), causes=failure_causes(trials))


def _why_nothing_probed(name: str, host: Host, trials: _TrialsByForm) -> str:
    lines = [f"{name}, called as a {host} reward, never scored a plainly right program above a plainly wrong one."]
    for form, form_trials in trials.items():
        lines.append(f"  {form}, tried in {len(form_trials)} ways:")
        lines += [f"    {cause}" for cause in failure_causes(form_trials)]
    lines.append("Nothing was probed. See --host, --column, --data-source and --argument.")
    return "\n".join(lines)
