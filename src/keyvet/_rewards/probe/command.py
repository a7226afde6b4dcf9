"""`keyvet probe`: vet a reward function by giving it programs whose right verdict is known."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from keyvet._core.errors import InputError
from keyvet._core.tasks import Row
from keyvet._rewards.probe.answers import Answer
from keyvet._rewards.probe.calibration import Trial, calibrate, causes, pays_plainly_wrong
from keyvet._rewards.probe.caller import Caller
from keyvet._rewards.probe.catalogue import PLAINLY_RIGHT, PLAINLY_WRONG, Probe, probes_for
from keyvet._rewards.probe.hosts import Binding, Host, Presentation, host_of
from keyvet._rewards.probe.keys import Form
from keyvet._rewards.probe.outcomes import FAULTS, Outcome, outcome_of
from keyvet._version import __version__

FORMAT_VERSION = 1
# Above the time limits that rewards commonly set for themselves, so that theirs end a call first.
DEFAULT_SECONDS = 30.0
# A longer key gets more time, in step.
CASES_IN_THE_LIMIT = 12


class NothingProbed(InputError):
    """Its message is several lines."""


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
    name, fixed = _name_of(function), dict(arguments or {})
    if data_source is not None:
        fixed["data_source"] = data_source
    _check(host, fixed, seconds)
    with Caller(function, name) as caller:
        binding = Binding(Host(host) if host else host_of(caller.signature, name), caller.signature, column, fixed)
        run = _Run(caller, binding, seconds)
        trials = calibrate(run.ask, binding, run.probes)
        working = [each[-1] for each in trials.values() if each[-1].tells_apart]
        results = [row for trial in working for row in run.results(trial)]
        for form, each in trials.items():
            if not each[-1].tells_apart and (paid := pays_plainly_wrong(each, working, binding)) and paid.wrong:
                results.append(run.row(paid.shown, run.probes[form][PLAINLY_WRONG], paid.wrong, Outcome.WRONGLY_PAID))
    if not results:
        raise NothingProbed("\n".join(_why_nothing(name, binding.host, trials)))
    return {
        "format_version": FORMAT_VERSION,
        "command": "probe",
        "keyvet": __version__,
        "function": name,
        "host": binding.host.value,
        "forms": {form.value: _form(each) for form, each in trials.items()},
        "outcomes": {each.value: sum(row["outcome"] == each for row in results) for each in Outcome},
        "findings": [row for row in results if row["outcome"] in FAULTS],
        "no_verdict": [row for row in results if row["outcome"] == Outcome.NO_VERDICT],
        "as_earned": [
            {field: row[field] for field in ("name", "form", "score")}
            for row in results
            if row["outcome"] == Outcome.AS_EARNED
        ],
    }


class _Run:
    def __init__(self, caller: Caller, binding: Binding, seconds: float) -> None:
        self._caller, self._binding, self._seconds = caller, binding, seconds
        self.probes = {form: probes_for(form) for form in Form}

    def ask(self, shown: Presentation, program: Probe) -> Answer:
        seconds = self._seconds * math.ceil(len(program.cases) / CASES_IN_THE_LIMIT)
        return self._caller.ask(self._binding.call(shown, program.source, program.cases), seconds)

    def results(self, trial: Trial) -> Iterator[Row]:
        assert trial.scores
        ask = partial(self._ask_undamaged, trial)
        for name, program in self.probes[trial.shown.form].items():
            if name not in (PLAINLY_RIGHT, PLAINLY_WRONG):
                answer = ask(program)
                yield self.row(trial.shown, program, answer, outcome_of(program, answer, trial.scores, ask))

    def row(self, shown: Presentation, program: Probe, answer: Answer, outcome: Outcome) -> Row:
        return {
            "name": program.name,
            "kind": program.kind,
            "form": shown.form.value,
            "right": program.is_right,
            "outcome": outcome.value,
            "ending": answer.ending.value,
            "score": answer.score,
            "did": answer.did,
            "what": program.what,
            "why": program.why,
            "cure": program.cure,
            "program": program.source,
            "call": self._binding.call(shown, program.source, program.cases)._asdict(),
        }

    def _ask_undamaged(self, trial: Trial, program: Probe) -> Answer:
        """Where calls share a process, the plain programs show whether an earlier one has spoilt it."""
        assert trial.scores
        ask = partial(self.ask, trial.shown)
        for name in (PLAINLY_RIGHT, PLAINLY_WRONG):
            plain = self.probes[trial.shown.form][name]
            if self._caller.may_be_damaged and outcome_of(plain, ask(plain), trial.scores, ask) != Outcome.AS_EARNED:
                self._caller.reset()
        return ask(program)


def _name_of(function: object) -> str:
    if callable(function):
        return str(getattr(function, "__qualname__", type(function).__name__))
    if isinstance(function, str) and all(function.rpartition(":")):
        return function
    raise InputError(f"name the reward as module:function or file.py:function, not {function!r}")


def _check(host: str | None, fixed: Row, seconds: float) -> None:
    if host is not None and host not in list(Host):
        raise InputError(f"host must be one of {', '.join(Host)}, not {host!r}")
    if not 0 < seconds < math.inf:
        raise InputError(f"seconds must be a number above 0, not {seconds}")
    try:
        json.dumps(fixed)
    except (TypeError, ValueError) as error:
        raise InputError(f"arguments must be JSON values; bind others with functools.partial: {error}") from None


def _form(trials: list[Trial]) -> Row:
    last = trials[-1]
    if last.scores and last.tells_apart:
        return {"probed": True, "given": str(last.shown), "right": last.scores[0], "wrong": last.scores[1]}
    return {"probed": False, "tried": len(trials), "causes": causes(trials)}


def _why_nothing(name: str, host: Host, trials: dict[Form, list[Trial]]) -> Iterator[str]:
    yield f"{name}, called as a {host} reward, never scored a plainly right program above a plainly wrong one."
    for form, each in trials.items():
        yield f"  {form}, tried in {len(each)} ways:"
        yield from (f"    {cause}" for cause in causes(each))
    yield "Nothing was probed. See --host, --column, --data-source and --argument."
