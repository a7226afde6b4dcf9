"""Record the steps of one scenario as it runs: how each ends, and what can be observed after it.

A scenario is a new body for a real test, which then runs with that test's fixtures and decorators. The host has put
each of its steps in a `with` statement that reports to a `StepRecorder` (see `new_cases/scenarios.py`).
"""

from __future__ import annotations

import os
import random
import sys
import tempfile
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Iterator, NamedTuple

from ..forks import Event
from ..job import Job
from ..values import literal_of
from .evaluation import is_raised_by_project
from .observing import Observer
from .watching import FunctionTracer, WatchedFunction, WatchedStatement

# What a scenario calls its recorder, and what an observation calls the value of a step that is an expression.
RECORDER = "_keyvet_recorder_"
VALUE = "_keyvet_value_"
# In place of an expression, for how a step ended. Its text is RETURNS, or RAISES and then an exception.
ENDING = "<ending>"
RETURNS = "returns"
RAISES = "raises "
# In place of an expression, for the last value if it is a text. A fragment may hide in the part that a mask covers.
UNMASKED = "<unmasked>"
# In place of a step, for the results of the mutated function itself.
INSIDE = -1
# pytest's fixtures for what the code prints, warns of and logs, each with the expression that reads it.
CAPTURES = {
    "capsys": "capsys.readouterr()",
    "recwarn": "[str(each.message) for each in recwarn]",
    "caplog": "caplog.messages",
}
MAX_MESSAGE = 200
_WRITING = os.O_WRONLY | os.O_RDWR
_FILE_EVENTS = ("os.remove", "os.rmdir", "os.rename", "os.mkdir", "os.chmod", "os.truncate", "shutil.rmtree")
_OUTWARD_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.kill", "socket.connect", "webbrowser.open")


class GuestScenario(NamedTuple):
    """The `source` of a function that is to run in place of a `test`, which is a `PassingTest`.

    `called` are the names of what it calls. One that `is_varied` has made-up arguments.
    """

    test: Any
    source: str
    called: list[str]
    is_varied: bool


class SideEffectGuard:
    """Notices what a made-up call must not do, since a new case will run outside the sandbox."""

    def __init__(self) -> None:
        self.is_tripped = False
        self._allowed = (tempfile.gettempdir() + os.sep, os.devnull)
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: Any) -> None:
        if event in _OUTWARD_EVENTS:
            self.is_tripped = True
        elif event == "sqlite3.connect":
            name = os.fsdecode(arguments[0])
            if name and "memory" not in name:
                self._on_writing(name[len("file:") :] if name.startswith("file:") else name)
        elif event in _FILE_EVENTS or (event == "open" and (arguments[2] or 0) & _WRITING):
            # `rmtree` names each file relative to its folder's descriptor.
            is_relative = event in ("os.remove", "os.rmdir") and arguments[-1] not in (None, -1)
            if not isinstance(arguments[0], int) and not is_relative:
                self._on_writing(os.fsdecode(arguments[0]))

    def _on_writing(self, path: str) -> None:
        self.is_tripped |= not os.path.abspath(path).startswith(self._allowed)


class StepRecorder:
    """What one scenario reports to. A step that is an expression leaves its `value` here.

    If the job `is_exact`, only the value of the last step is observed. A varied scenario stops being *sound* at a step
    that crashes or has a side effect. What was observed before that step still counts.
    """

    def __init__(
        self,
        job: Job,
        item: Any,
        scenario: GuestScenario,
        guard: SideEffectGuard,
        watch: WatchedFunction | None,
        statement: WatchedStatement,
    ) -> None:
        self.value: Any = None
        self._job = job
        self._item = item
        self._scenario = scenario
        self._guard = guard
        self._observer = Observer(job)
        self._tracer = FunctionTracer(watch, statement, scenario.called, self._observer.text_of, job.is_source)
        self._is_exact: bool = job.details["is_exact"]
        self._has_entered = watch is None
        self._draws = False
        self._seen: list[tuple[int, str, str]] = []
        self._sound_observations: int | None = None
        self._lines: list[tuple[int, list[int]]] = []
        self._errors: dict[str, str] = {}
        self._library_errors: list[str] = []
        self._parameters: dict[str, str | int | None] = {}
        self._captures: dict[str, Any] = {}
        self._frame: FrameType

    def on_owner_change(self, owner: str) -> None:
        """Trace the test's own set-up, as part of its first step. A shared fixture would take too long."""
        if owner == self._item.nodeid:
            self._tracer.start()
        else:
            self._tracer.stop()

    def begin(self) -> None:
        self._tracer.stop()
        self._frame = sys._getframe(1)
        arguments = self._frame.f_locals
        for name, value in getattr(getattr(self._item, "callspec", None), "params", {}).items():
            if name in arguments and arguments[name] is value:
                self._parameters[name] = literal_of(value, exact=True) or _row_of(self._item, name, value)
        for name in () if self._is_exact else CAPTURES:
            self.capture(name)
        self._guard.is_tripped = False

    def capture(self, name: str) -> Any:
        """One of the `CAPTURES`, if the test can have it. pytest allows a test only one fixture for its output."""
        others = (each for each in self._item.fixturenames if each != name)
        if name != "capsys" or not any(each.startswith(("capfd", "capsys")) for each in others):
            with suppress(Exception):
                self._captures[name] = self._item._request.getfixturevalue(name)
        return self._captures.get(name)

    @contextmanager
    def step(self, number: int, subjects: list[str], is_last: bool) -> Iterator[None]:
        """Record how a step ends, and then its value and those of the `subjects`, which are expressions."""
        self.value = self
        state = random.getstate()
        self._tracer.start()
        try:
            yield
        except BaseException as error:
            self._tracer.stop()
            self._end(number, self._describe(error), state)
            raise
        self._tracer.stop()
        before = len(self._seen)
        self._end(number, RETURNS, state)
        value, self.value = self.value, self
        if self._is_exact:
            if is_last and value is not self:
                self._seen.append((number, VALUE, self._observer.text_of(value)))
                if isinstance(value, (str, bytes)):
                    self._seen.append(
                        (number, UNMASKED, repr(bytes(value) if isinstance(value, bytes) else str.__str__(value)))
                    )
        elif self._has_entered:
            self._observe(number, value, subjects, is_last)
            if self._observer.saw_a_crash or self._guard.is_tripped:
                self._become_unsound(before)
        self._tracer.start()  # for the end of a block that holds this step

    def trace(self) -> Event:
        """All that was recorded. Only the first `sound` observations count on the code, unless that is None."""
        tracer = self._tracer
        tracer.stop()
        return {
            "seen": [*self._seen, *((INSIDE, call, result) for call, result in tracer.results.items())],
            "sound": self._sound_observations,
            "lines": self._lines,
            "counts": sorted(tracer.counts.items()),
            "values": list(tracer.values),
            "callees": tracer.callees,
            "errors": self._errors,
            "library_errors": self._library_errors,
            "parameters": self._parameters,
            "draws": self._draws or tracer.draws,
        }

    def _become_unsound(self, observations: int) -> None:
        if self._scenario.is_varied and self._sound_observations is None:
            self._sound_observations = observations

    def _end(self, number: int, ending: str, random_state: object) -> None:
        self._draws |= random.getstate() != random_state
        if self._guard.is_tripped:
            self._become_unsound(len(self._seen))
        lines = self._tracer.take_lines()
        self._has_entered |= bool(lines)
        self._lines.append((number, lines))
        self._seen.append((number, ENDING, ending))

    def _describe(self, error: BaseException) -> str:
        kind = type(error)
        self._errors[kind.__name__] = kind.__module__
        message = ""
        with suppress(Exception):
            message = self._observer.masked(str(error))[:MAX_MESSAGE]
        text = f"{RAISES}{kind.__name__}({message!r})"
        # pytest's own outcomes, as when a varied call no longer raises, are no Exceptions.
        if isinstance(error, Exception) and self._scenario.is_varied and not is_raised_by_project(error, self._job):
            # A library's own class of exception is a refusal, and a built-in one is a crash.
            if kind.__module__ == "builtins":
                self._become_unsound(len(self._seen))
            self._library_errors.append(text)
        return text

    def _observe(self, number: int, value: Any, subjects: list[str], is_last: bool) -> None:
        names = dict(self._frame.f_locals)
        values = {}
        for subject in (*subjects, *(names if is_last else ())):
            with suppress(Exception):
                values[subject] = eval(subject, self._frame.f_globals, names)
        found = {}
        if value is not self:
            objects = (name for name in subjects if name in names and not literal_of(names[name]))
            found = {f"{VALUE} is {name}": str(value is names[name]) for name in objects}
            values[VALUE] = value
        if is_last:
            values.update({**self._captured(), "os.environ": dict(os.environ)})
        # A reader might change its object, which matters least once the scenario is over.
        found.update(self._observer.observe(values, VALUE, self._job.details["readers"] if is_last else ()))
        self._seen += ((number, expression, text) for expression, text in found.items())

    def _captured(self) -> dict[str, Any]:
        captures = dict(self._captures)
        # When that warning comes depends on the garbage collector.
        if any(each.category is ResourceWarning for each in captures.get("recwarn", ())):
            del captures["recwarn"]
        return {CAPTURES[name]: eval(CAPTURES[name], dict(captures)) for name in captures}


def _row_of(item: Any, name: str, value: object) -> int | None:
    """The index of the row that has a parameter's value, in the mark that names the parameter."""
    with suppress(Exception):
        for names, rows, *_ in (mark.args for mark in item.iter_markers("parametrize")):
            columns = [each.strip() for each in names.split(",")] if isinstance(names, str) else list(names)
            for index, row in enumerate(rows if name in columns else ()):
                if row is value or (isinstance(row, (list, tuple)) and row[columns.index(name)] is value):
                    return index
    return None
