"""Run scenarios on the code and on a mutant, and report the observations that differ.

A scenario is a new body for a real test, which then runs with that test's fixtures and decorators. The host has put
each of its steps in a `with` statement that reports to a `_Recorder` (see `new_cases/scenarios.py`).
"""

from __future__ import annotations

import builtins
import inspect
import os
import random
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

from ..clock import move_clock
from ..forks import Channel, Event
from ..job import Job
from ..mutation.edits import MutantEdit
from ..mutation.loop import Launcher, MutantLoop
from ..mutation.suite_check import MAX_SLOWDOWN, SPARE_WALL_SECONDS, PassingTest
from ..overrides import SourceOverrides, compile_quietly
from ..tracing import FunctionTracer, WatchedFunction
from ..values import literal_of
from .differences import Narrowed, is_short, narrow
from .evaluation import is_raised_by_project
from .observing import Observer

if TYPE_CHECKING:
    from ..session import PytestSession

# What a scenario calls its recorder, and what an observation calls the value of a step that is an expression.
RECORDER = "_keyvet_recorder_"
VALUE = "_keyvet_value_"
# In place of an expression, for how a step ended. Its text is RETURNS, or RAISES and then an exception.
ENDING = "<ending>"
RETURNS = "returns"
RAISES = "raises "
# In place of a step, for the results of the mutated function itself.
INSIDE = -1
CAPTURE = "capsys"
PRINTED = f"{CAPTURE}.readouterr()"
MAX_DIFFERENCES = 25
MAX_MESSAGE = 200
# Scenarios run so many at a time, so that the search can stop at the first that show a difference.
BATCH = 12
# How often the code must give the same, if it draws random numbers.
RANDOM_REPEATS = 12
# Observing a test may take this long.
OBSERVING_SECONDS = 1.5
_WRITING = os.O_WRONLY | os.O_RDWR
_FILE_EVENTS = ("os.remove", "os.rmdir", "os.rename", "os.mkdir", "os.chmod", "os.truncate", "shutil.rmtree")
_OUTWARD_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.kill", "socket.connect", "webbrowser.open")


class Scenario(NamedTuple):
    """The `source` of a function that is to run in place of a `test`, which is a `PassingTest`.

    One that `is_varied` has made-up arguments. One that `is_exact` observes only the value of its last step.
    """

    test: Any
    source: str
    is_varied: bool
    is_exact: bool


def replay_tests(job: Job, overrides: SourceOverrides, host: Channel) -> None:
    if job.details["seconds_ahead"]:
        move_clock(job.details["seconds_ahead"])
    MutantLoop(job, overrides, host, _ReplayCheck(job)).run()


class _ReplayCheck:
    """The `MutantCheck` that replays scenarios.

    A mutant's details have the indexes of its `scenarios` among the job's, the function to `watch`, if any, and
    the `lines` of it that a scenario must reach.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._scenarios = [Scenario(PassingTest(*test), *rest) for test, *rest in job.details["scenarios"]]
        self._on_code: dict[tuple[object, ...], Event | None] = {}

    def check(self, mutant: MutantEdit, launcher: Launcher) -> Event | None:
        wanted: list[int] = mutant.details["scenarios"]
        runs = []
        for start in range(0, len(wanted), BATCH):
            runs += self._compare(mutant, launcher, wanted[start : start + BATCH])
            if any(each["step"] != INSIDE for run in runs for each in run["differences"]):
                break
        return {"runs": runs}

    def _compare(self, mutant: MutantEdit, launcher: Launcher, indexes: list[int]) -> list[Event]:
        """The host's `ReplayRun` for each scenario that is sound on the code."""
        first = self._run_on_code(mutant, launcher, indexes, 0)
        first = {index: trace for index, trace in first.items() if _steps_reaching(mutant, trace)}
        mutated = self._run(mutant, mutant, launcher, list(first))
        differing = [index for index in mutated if mutated[index]["seen"] != first[index]["seen"]]
        again = self._run_on_code(mutant, launcher, differing, 1)
        drawing = [index for index in again if self._scenarios[index].is_exact and again[index]["draws"]]
        for repeat in range(2, RANDOM_REPEATS):
            others = self._run_on_code(mutant, launcher, drawing, repeat)
            for index in drawing:
                if others.get(index, {}).get("seen") != first[index]["seen"]:
                    again.pop(index, None)
        differences = {
            index: list(_differences(first[index], trace, mutated[index], self._scenarios[index].is_exact))
            for index, trace in again.items()
        }
        return [
            {
                "scenario": index,
                "reaching": _steps_reaching(mutant, trace),
                "parameters": trace["parameters"],
                "flags": trace["flags"],
                "errors": trace["errors"],
                "differences": differences.get(index, []),
            }
            for index, trace in first.items()
        ]

    def _run_on_code(self, mutant: MutantEdit, launcher: Launcher, indexes: list[int], turn: int) -> dict[int, Event]:
        """The traces of the scenarios that are sound. They are kept for the other mutants of the function."""
        keys = {index: (launcher, turn, index, *(mutant.details["watch"] or ())) for index in indexes}
        missing = [index for index in indexes if keys[index] not in self._on_code]
        traces = self._run(mutant, None, launcher, missing)
        for index in missing:
            is_sound = index in traces and (traces[index]["is_sound"] or not self._scenarios[index].is_varied)
            self._on_code[keys[index]] = traces[index] if is_sound else None
        known = ((index, self._on_code[keys[index]]) for index in indexes)
        return {index: trace for index, trace in known if trace}

    def _run(
        self, mutant: MutantEdit, applied: MutantEdit | None, launcher: Launcher, indexes: list[int]
    ) -> dict[int, Event]:
        """Run scenarios in a fork. One that stops it has no trace, and the rest go on in another."""
        traces: dict[int, Event] = {}
        while indexes:
            files = {self._scenarios[index].test.file for index in indexes}
            events = launcher.run(applied, files, partial(self._replay, mutant.details["watch"], indexes))
            traces.update({event["scenario"]: event for event in events if event["event"] == "trace"})
            started = [event["started"] for event in events if "started" in event]
            indexes = indexes[indexes.index(started[-1]) + 1 :] if started else []
        return traces

    def _replay(self, watch: list[Any] | None, indexes: list[int], session: PytestSession, channel: Channel) -> None:
        chosen = [
            (index, item) for index in indexes for _, item in session.items_for([self._scenarios[index].test.id])[:1]
        ]
        guard = _SideEffectGuard()
        for position, (index, item) in enumerate(chosen):
            scenario = self._scenarios[index]
            test = scenario.test
            cpu_limit = MAX_SLOWDOWN * test.cpu_seconds + OBSERVING_SECONDS
            channel.allow(cpu_limit, cpu_limit + MAX_SLOWDOWN * test.wall_seconds + SPARE_WALL_SECONDS, started=index)
            function = inspect.unwrap(getattr(item, "function", print))
            code = _code_in_place_of(function, scenario.source)
            if code is None:
                continue
            recorder = _Recorder(self._job, item, scenario, WatchedFunction(*watch) if watch else None, guard)
            setattr(builtins, RECORDER, recorder)
            session.on_owner_change = recorder.on_owner_change
            original, function.__code__ = function.__code__, code
            # A class stands for a further test of its own, so that what it sets up for them all is kept.
            following = chosen[position + 1 :]
            session.run(item, following[0][1].parent if following else item.session)
            function.__code__ = original
            channel.send({"event": "trace", "scenario": index, **recorder.trace()})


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


def _differences(code: Event, again: Event, mutant: Event, is_exact: bool) -> Iterator[Event]:
    """The host's `Difference` for each observation that the mutant changes, or does not get to since it raises."""
    repeated, mutated = (
        {(step, expression): text for step, expression, text in trace["seen"]} for trace in (again, mutant)
    )
    reported: set[object] = set()
    raising: dict[int, str] = {}
    for step, expression, text in code["seen"]:
        key = step, expression
        other = mutated.get(key, text)
        if (
            key not in mutated
            and raising
            and is_short(text)
            and (step in raising or (is_exact and expression == VALUE))
        ):
            [other] = raising.values()
        if key not in repeated or other == text:
            continue
        if expression == ENDING and raising:  # the same exception, on its way out of a block
            continue
        if expression == ENDING and text == RETURNS:
            raising[step] = other
        if is_exact or expression == ENDING or step == INSIDE or key not in mutated:
            found = Narrowed(expression, text, other) if repeated[key] == text else None
        else:
            found = narrow(expression, text, repeated[key], other)
        if found and found not in reported and (len(reported) < MAX_DIFFERENCES or expression == ENDING):
            reported.add(found)
            yield {"step": step, **found._asdict()}


class _SideEffectGuard:
    """Notices what a made-up call must not do, since a new case will run outside the sandbox."""

    def __init__(self) -> None:
        self.is_tripped = False
        self._allowed = (tempfile.gettempdir() + os.sep, os.devnull)
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: Any) -> None:
        if event in _OUTWARD_EVENTS:
            self.is_tripped = True
        elif event in _FILE_EVENTS or (event == "open" and (arguments[2] or 0) & _WRITING):
            # `rmtree` names each file relative to its folder's descriptor.
            is_relative = event in ("os.remove", "os.rmdir") and arguments[-1] not in (None, -1)
            if not isinstance(arguments[0], int) and not is_relative:
                self.is_tripped |= not os.path.abspath(os.fsdecode(arguments[0])).startswith(self._allowed)


class _Recorder:
    """What one scenario reports to. A step that is an expression leaves its `value` here."""

    def __init__(
        self, job: Job, item: Any, scenario: Scenario, watch: WatchedFunction | None, guard: _SideEffectGuard
    ) -> None:
        self.value: Any = None
        self._job = job
        self._item = item
        self._scenario = scenario
        self._guard = guard
        self._observer = Observer(job)
        self._tracer = FunctionTracer(watch, self._observer.text_of, job.is_source)
        self._has_entered = watch is None
        self._is_sound = True
        self._draws = False
        self._seen: list[tuple[int, str, str]] = []
        self._lines: list[tuple[int, list[int]]] = []
        self._errors: dict[str, str] = {}
        self._parameters: dict[str, str | None] = {}
        self._capture: Any = None
        self._frame: FrameType

    def on_owner_change(self, owner: str) -> None:
        """Trace the test's own set-up, as part of its first step. A shared fixture would take too long."""
        if owner == self._item.nodeid:
            self._tracer.start()
        else:
            self._tracer.stop()

    def begin(self) -> Any:
        """Start to record, and give pytest's `capsys` if the test can have it."""
        self._frame = self._tracer.caller = sys._getframe(1)
        arguments = self._frame.f_locals
        for name, value in getattr(getattr(self._item, "callspec", None), "params", {}).items():
            if name in arguments and arguments[name] is value:
                self._parameters[name] = literal_of(value, exact=True)
        if not any(name.startswith("capfd") for name in self._item.fixturenames):
            with suppress(Exception):
                self._capture = self._item._request.getfixturevalue(CAPTURE)
        self._guard.is_tripped = False
        return self._capture

    @contextmanager
    def step(self, number: int, subjects: list[str], is_last: bool) -> Iterator[None]:
        """Record how a step ends, and then its value and those of the `subjects`, which are expressions."""
        self.value = self
        state = random.getstate()
        self._tracer.start()
        try:
            yield
        except BaseException as error:
            self._end(number, self._describe(error), state)
            raise
        self._end(number, RETURNS, state)
        value, self.value = self.value, self
        if self._scenario.is_exact:
            if is_last and value is not self:
                self._seen.append((number, VALUE, self._observer.text_of(value)))
        elif self._has_entered:
            self._observe(number, value, subjects, is_last)
        self._tracer.start()  # for the end of a block that holds this step

    def trace(self) -> Event:
        self._tracer.stop()
        inside = [(INSIDE, call, result) for call, result in self._tracer.results.items()]
        return {
            "seen": [*self._seen, *inside],
            "lines": self._lines,
            "flags": self._tracer.flags,
            "errors": self._errors,
            "parameters": self._parameters,
            "draws": self._draws,
            "is_sound": self._is_sound and not self._observer.saw_a_crash,
        }

    def _end(self, number: int, ending: str, random_state: object) -> None:
        self._tracer.stop()
        self._draws |= random.getstate() != random_state
        self._is_sound &= not self._guard.is_tripped
        lines = self._tracer.take_lines()
        self._has_entered |= bool(lines)
        self._lines.append((number, lines))
        self._seen.append((number, ENDING, ending))

    def _describe(self, error: BaseException) -> str:
        kind = type(error)
        # pytest's own outcomes, as when a varied call no longer raises, are no Exceptions.
        if isinstance(error, Exception):
            self._is_sound &= is_raised_by_project(error, self._job)
        self._errors[kind.__name__] = kind.__module__
        message = ""
        with suppress(Exception):
            message = self._observer.masked(str(error))[:MAX_MESSAGE]
        return f"{RAISES}{kind.__name__}({message!r})"

    def _observe(self, number: int, value: Any, subjects: list[str], is_last: bool) -> None:
        names = dict(self._frame.f_locals)
        found = {} if value is self else self._observer.observe(VALUE, value, is_fresh=True)
        if is_last:
            subjects = [*subjects, *names]
            if self._capture:
                found.update(self._observer.observe(PRINTED, self._capture.readouterr()))
        for subject in dict.fromkeys(subjects):
            with suppress(Exception):
                found.update(self._observer.observe(subject, eval(subject, self._frame.f_globals, names)))
        self._seen += ((number, expression, text) for expression, text in found.items())
