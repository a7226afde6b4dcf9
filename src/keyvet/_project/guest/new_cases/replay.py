"""Run scenarios on the code and on a mutant, to find the observations that differ, or to confirm one.

A mutant's details have the indexes of its `scenarios` among the job's, the function to `watch`, if any, the `lines` of
it that a scenario must reach, and the `names` that its statement reads. If no test runs that statement, the `lines` are
all the function's, and the mutant is only run on a scenario that runs one of the lines that it `needs`.
"""

from __future__ import annotations

import builtins
import inspect
import resource
from functools import partial
from time import monotonic
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..clock import move_clock
from ..forks import Channel, Event
from ..job import Job
from ..mutation.edits import MutantEdit
from ..mutation.loop import Launcher, MutantLoop
from ..mutation.suite_check import MAX_SLOWDOWN, SPARE_WALL_SECONDS, PassingTest
from ..overrides import SourceOverrides, compile_quietly
from ..values import value_of
from .differences import Narrowed, differences_between
from .steps import ENDING, INSIDE, RECORDER, RETURNS, UNMASKED, VALUE, GuestScenario, SideEffectGuard, StepRecorder
from .watching import WatchedFunction, WatchedStatement

if TYPE_CHECKING:
    from ..session import PytestSession

# Scenarios run some at a time, so that the search can stop once they show a difference or the time is spent.
FIRST_BATCH = 4
MAX_BATCH = 24
# Time in which a test only waits counts too, but for less, so that a busy machine seldom changes the results.
WALL_WEIGHT = 0.25
# How often the code must give the same, if it draws random numbers.
RANDOM_REPEATS = 10
# Observing a test may take this long.
OBSERVING_SECONDS = 1.5


def replay_tests(job: Job, overrides: SourceOverrides, host: Channel) -> None:
    if job.details["seconds_ahead"]:
        move_clock(job.details["seconds_ahead"])
    runner = _ScenarioRunner(job)
    MutantLoop(job, overrides, host, _Confirmation(runner) if job.details["is_exact"] else _Comparison(runner)).run()


class _Comparison:
    """The `MutantCheck` that looks for differences, for as many `seconds` as the mutant's details say."""

    def __init__(self, runner: _ScenarioRunner) -> None:
        self._runner = runner
        self._on_code: dict[tuple[object, ...], Event | None] = {}

    def check(self, mutant: MutantEdit, launcher: Launcher) -> Event | None:
        wanted: list[int] = mutant.details["scenarios"]
        cpu, wall = _cpu_seconds(), monotonic()
        runs: list[Event] = []
        tried, seconds = 0, 0.0
        size = max(FIRST_BATCH, min(MAX_BATCH, len(wanted) // 3)) if launcher.is_live else MAX_BATCH
        while size > 0 and tried < len(wanted):
            runs += self._compare(mutant, launcher, wanted[tried : tried + size])
            tried = min(len(wanted), tried + size)
            seconds = max(_cpu_seconds() - cpu, WALL_WEIGHT * (monotonic() - wall))
            if any(each["step"] != INSIDE for run in runs for each in run["differences"]):
                break
            size = min(MAX_BATCH, int(tried * (mutant.details["seconds"] / seconds - 1)))
        return {"runs": runs, "tried": tried, "seconds": seconds}

    def _compare(self, mutant: MutantEdit, launcher: Launcher, indexes: list[int]) -> list[Event]:
        """The host's `ReplayRun` for each scenario that reaches the mutant."""
        first = self._run_on_code(mutant, launcher, indexes, 0)
        first = {index: trace for index, trace in first.items() if _steps_reaching(mutant, trace)}
        needs = set(mutant.details["needs"])
        near = [index for index in first if not needs or any(line in needs for line, _ in first[index]["counts"])]
        mutated = self._runner.run(mutant, True, launcher, near)
        differing = [index for index in mutated if _may_differ(first[index], mutated[index])]
        again = self._run_on_code(mutant, launcher, differing, 1)
        runs = []
        for index, trace in first.items():
            other = mutated.get(index, trace)
            runs.append(
                {
                    **{key: trace[key] for key in ("parameters", "callees", "errors")},
                    "scenario": index,
                    "ran": [step for step, _ in trace["lines"]],
                    "reaching": _steps_reaching(mutant, trace),
                    "lines": [line for line, _ in trace["counts"]],
                    "values": other["values"],
                    "is_sound": trace["sound"] is None,
                    "is_infected": _course_of(mutant, trace) != _course_of(mutant, other),
                    "differences": list(differences_between(trace, again[index], other)) if index in again else [],
                }
            )
        return runs

    def _run_on_code(self, mutant: MutantEdit, launcher: Launcher, indexes: list[int], turn: int) -> dict[int, Event]:
        """The traces with only their sound observations. They are kept for the other mutants of the function."""
        keys = {index: (launcher, turn, index, *(mutant.details["watch"] or ())) for index in indexes}
        missing = [index for index in indexes if keys[index] not in self._on_code]
        traces = self._runner.run(mutant, False, launcher, missing)
        for index in missing:
            self._on_code[keys[index]] = traces.get(index)
        known = ((index, self._on_code[keys[index]]) for index in indexes)
        return {index: {**trace, "seen": trace["seen"][: trace["sound"]]} for index, trace in known if trace}


class _Confirmation:
    """The `MutantCheck` that finds the first of a mutant's `claims` that holds. Each is a `Narrowed` for a scenario.

    Every run has a fork of its own, so that a claim cannot rest on what another scenario left behind.
    """

    def __init__(self, runner: _ScenarioRunner) -> None:
        self._runner = runner

    def check(self, mutant: MutantEdit, launcher: Launcher) -> Event | None:
        for place, (index, claim) in enumerate(zip(mutant.details["scenarios"], mutant.details["claims"])):
            if self._holds(mutant, launcher, index, Narrowed(*claim)):
                return {"confirmed": place}
        return {}

    def _holds(self, mutant: MutantEdit, launcher: Launcher, index: int, claim: Narrowed) -> bool:
        def run(is_mutated: bool) -> Event | None:
            return self._runner.run(mutant, is_mutated, launcher, [index]).get(index)

        def holds_on_code(trace: Event | None) -> bool:
            is_sound = trace is not None and trace["sound"] is None
            return is_sound and _shows(trace, claim, claim.code, claim.mutant)

        trace = run(False)
        if not trace or not holds_on_code(trace) or not _shows(run(True), claim, claim.mutant, claim.code):
            return False
        return not trace["draws"] or all(holds_on_code(run(False)) for _ in range(RANDOM_REPEATS))


class _ScenarioRunner:
    """Runs the job's scenarios in forks, and gives their traces."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._scenarios = [GuestScenario(PassingTest(*test), *rest) for test, *rest in job.details["scenarios"]]

    def run(self, mutant: MutantEdit, is_mutated: bool, launcher: Launcher, indexes: list[int]) -> dict[int, Event]:
        """A scenario that stops its fork has no trace, and the rest go on in another."""
        traces: dict[int, Event] = {}
        while indexes:
            files = {self._scenarios[index].test.file for index in indexes}
            events = launcher.run(mutant if is_mutated else None, files, partial(self._replay, mutant, indexes))
            traces.update({event["scenario"]: event for event in events if event["event"] == "trace"})
            started = [event["started"] for event in events if "started" in event]
            indexes = indexes[indexes.index(started[-1]) + 1 :] if started else []
        return traces

    def _replay(self, mutant: MutantEdit, indexes: list[int], session: PytestSession, channel: Channel) -> None:
        chosen = [
            (index, item) for index in indexes for _, item in session.items_for([self._scenarios[index].test.id])[:1]
        ]
        guard = SideEffectGuard()
        watch = WatchedFunction(*mutant.details["watch"]) if mutant.details["watch"] else None
        statement = WatchedStatement(set(mutant.details["lines"]), mutant.details["names"])
        for position, (index, item) in enumerate(chosen):
            scenario = self._scenarios[index]
            test = scenario.test
            cpu_limit = MAX_SLOWDOWN * test.cpu_seconds + OBSERVING_SECONDS
            channel.allow(cpu_limit, cpu_limit + MAX_SLOWDOWN * test.wall_seconds + SPARE_WALL_SECONDS, started=index)
            function = inspect.unwrap(getattr(item, "function", print))
            code = _code_in_place_of(function, scenario.source)
            if code is None:
                continue
            recorder = StepRecorder(self._job, item, scenario, guard, watch, statement)
            setattr(builtins, RECORDER, recorder)
            session.on_owner_change = recorder.on_owner_change
            original, function.__code__ = function.__code__, code
            # A class stands for a further test of its own, so that what it sets up for them all is kept.
            following = chosen[position + 1 :]
            session.run(item, following[0][1].parent if following else item.session)
            function.__code__ = original
            channel.send({"event": "trace", "scenario": index, **recorder.trace()})


def _cpu_seconds() -> float:
    """The time that this process and its ended forks have used."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in usages)


def _code_in_place_of(function: Any, source: str) -> CodeType | None:
    """The code of a scenario, or None if the function is not the one that it was made from."""
    old = getattr(function, "__code__", None)
    if old is None:
        return None
    try:
        module = compile_quietly(source, old.co_filename)
    except SyntaxError:
        return None
    [new] = [each for each in module.co_consts if isinstance(each, CodeType)]
    is_alike = (new.co_name, new.co_argcount, new.co_freevars) == (old.co_name, old.co_argcount, old.co_freevars)
    return new if is_alike else None


def _steps_reaching(mutant: MutantEdit, trace: Event) -> list[int]:
    is_known = mutant.details["watch"] is not None
    return [
        step for step, lines in trace["lines"] if not is_known or not set(lines).isdisjoint(mutant.details["lines"])
    ]


def _may_differ(code: Event, mutant: Event) -> bool:
    return bool(mutant["seen"][: code["sound"]] != code["seen"])


def _course_of(mutant: MutantEdit, trace: Event) -> list[Any]:
    """How often the watched function ran each line. The mutant may have laid its own statement out on other lines."""
    return [pair for pair in trace["counts"] if pair[0] not in mutant.lines]


def _shows(trace: Event | None, claim: Narrowed, own: str, other: str) -> bool:
    """Whether a trace has a claim's `own` side, which is that of the code or of the mutant, and not the `other`."""
    if not trace or not trace["seen"]:
        return False
    texts = {expression: text for _, expression, text in trace["seen"]}
    endings = (text for _, expression, text in trace["seen"] if expression == ENDING and text != RETURNS)
    if claim.expression == ENDING:
        # A block of the test may expect an earlier exception, so it is the last step to start that counts.
        last = max(step for step, _, _ in trace["seen"])
        texts[ENDING] = next(
            (text for step, expression, text in trace["seen"] if (step, expression) == (last, ENDING)), ""
        )
    elif claim.expression == VALUE and VALUE not in texts:
        texts[VALUE] = [RETURNS, *endings][-1]
    text = texts.get(claim.expression, "")
    if not claim.is_fragment:
        return bool(text == own or (own.startswith("<") and text not in ("", other)))
    if UNMASKED not in texts:
        return False
    whole = value_of(texts[UNMASKED])
    try:
        return (not own or value_of(own) in whole) and (not other or value_of(other) not in whole)
    except TypeError:
        return False
