"""Run candidate cases on a reference, and find those on which a mutant differs from it.

A new case will run outside the sandbox, on made-up arguments. So a candidate is unfit if it touches a file, a process
or the network, if it reads the clock or draws a random number, or if it is slow. Its result must have a literal, either
as it is or through a *view*: `list`, `str` or `asyncio.run`.
"""

from __future__ import annotations

import builtins
import importlib
import inspect
import re
import signal
import sys
import traceback
from collections.abc import Iterator, MappingView
from functools import partial
from itertools import islice
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from ..forks import BACKSTOP_SECONDS, Channel, Event, limit_memory, run_in_fork
from ..job import Job
from ..mutation.edits import MutantEdit
from ..mutation.loop import Launcher
from ..mutation.swapping import modules_from
from ..overrides import compile_quietly
from ..running.failures import is_deliberate
from ..tracing import LineTracer
from ..values import is_close, literal_of, value_of

if TYPE_CHECKING:
    from ..session import PytestSession

# What a candidate calls the module.
MODULE = "_keyvet_module_"
# The file name of a candidate's own lines.
FILE = "<candidate>"
# A new case must be quick. Built-in code cannot be interrupted, so its process is ended a little later.
CANDIDATE_SECONDS = 0.05
HARD_CPU_SECONDS = 0.5
HARD_WALL_SECONDS = 2.0
# A mutant is left once this many candidates have been unfit on it, or have differed.
MAX_STOPS = 5
MAX_DIFFERENCES = 12
# How often a reference's process may be stopped by a candidate, and started again.
MAX_RESTARTS = 25
MAX_ITEMS = 50
MAX_RESULT_CHARACTERS = 160
# The starts of the names of the audit events for files, processes and the network.
_SIDE_EFFECT_EVENTS = (
    "open",
    "os.",
    "shutil.",
    "subprocess.",
    "socket.",
    "sqlite3.",
    "tempfile.",
    "glob.",
    "ctypes.",
    "webbrowser.",
)
# Built-in code whose result may be another one tomorrow, or on another machine.
_NONDETERMINISTIC_MODULES = ("time", "posix", "_random", "_locale", "pwd")
_NONDETERMINISTIC_NAMES = (
    "now",
    "today",
    "utcnow",
    "fromtimestamp",
    "timestamp",
    "astimezone",
    "random",
    "getrandbits",
    "id",
    "hash",
)
# A result that shows these would pin an address, or the `repr` of a class.
_INTERNALS = re.compile(r" at 0x|<class '")
# The view of a coroutine.
AWAITED = "asyncio.run"
_UNFIT: Event = {"unfit": True}


class _UnfitCandidate(BaseException):
    """Stops a candidate that cannot become a case. It is not an Exception, so that the module seldom catches it."""


def module_of(job: Job, path: str) -> ModuleType:
    """The module of one of the job's `modules`, which has their names by their paths."""
    return next(iter(modules_from(path)), None) or importlib.import_module(job.details["modules"][path])


def is_raised_by_project(error: Exception, job: Job) -> bool:
    """Whether the project's source raised it on purpose. What a library raises is no promise of the project's."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return job.is_source(frame.f_code.co_filename) and is_deliberate(error)


def evaluate_candidates(job: Job, host: Channel) -> None:
    """Send the host the outcome of each of the job's candidates. One that stops its process is unfit.

    A candidate is the path of its module, and its lines.
    """

    def act(channel: Channel, session: PytestSession) -> None:
        channel.allow(0, BACKSTOP_SECONDS)
        done: list[Event] = []
        for _ in range(MAX_RESTARTS):
            work = partial(_evaluate_on_reference, job, job.details["candidates"][len(done) :])
            if not run_in_fork(work, lambda event: done.extend(event.get("outcomes", ()))):
                break
            done.append(_UNFIT)
        channel.send({"event": "outcomes", "outcomes": done})

    def work(channel: Channel) -> None:
        from ..session import PytestSession

        PytestSession(job, channel, partial(act, channel)).start()

    run_in_fork(work, host.send)


def _evaluate_on_reference(job: Job, candidates: list[tuple[str, list[str]]], channel: Channel) -> None:
    evaluator = _CandidateEvaluator(job)
    limit_memory()
    for path, candidate in candidates:
        channel.allow(*job.collection_limits)
        evaluator.use(path)
        channel.allow(HARD_CPU_SECONDS, HARD_WALL_SECONDS)
        tracer = LineTracer(path)
        tracer.start()
        outcome = evaluator.outcome(candidate, is_reference=True)
        tracer.stop()
        # A result that depends on the calls before it, as a counter's does, would differ on any mutant.
        if outcome is not _UNFIT and evaluator.outcome(candidate, is_reference=True) != outcome:
            outcome = _UNFIT
        channel.send({"event": "candidate", "outcomes": [{**outcome, "lines": tracer.take_lines()}]})


class CandidateCheck:
    """The `MutantCheck` that finds the candidates on which a mutant differs.

    The job's `candidates` are by their module's path. They go simplest first, each with its outcome on the code.
    """

    def __init__(self, job: Job) -> None:
        self._job = job

    def check(self, mutant: MutantEdit, launcher: Launcher) -> Event | None:
        # After a fresh import, the mutant may have changed what any candidate sees.
        lines = set(mutant.lines) if launcher.is_live else None
        events = launcher.run(mutant, self._job.files, lambda _, channel: self._compare(mutant.path, lines, channel))
        return {"differs": [(event["index"], event["outcome"]) for event in events if event["event"] == "differs"]}

    def _compare(self, path: str, lines: set[int] | None, channel: Channel) -> None:
        """Run the candidates that reach one of the `lines`, or with None all of them, and report those that differ."""
        evaluator = _CandidateEvaluator(self._job)
        if not evaluator.use(path):
            return
        differences = stops = 0
        for index, (candidate, expected) in enumerate(self._job.details["candidates"][path]):
            if lines is not None and lines.isdisjoint(expected["lines"]):
                continue
            channel.allow(HARD_CPU_SECONDS, HARD_WALL_SECONDS)
            outcome = evaluator.outcome(candidate, is_reference=False, view=expected["view"])
            if outcome is _UNFIT:
                stops += 1
            elif _differs(outcome, expected):
                channel.send({"event": "differs", "index": index, "outcome": outcome})
                differences += 1
            if differences >= MAX_DIFFERENCES or stops >= MAX_STOPS:
                return


class _CandidateEvaluator:
    """Runs candidates in this process, and watches for what would make them unfit."""

    def __init__(self, job: Job) -> None:
        self._module: ModuleType = builtins
        self._path = ""
        self._job = job
        self._is_evaluating = self._is_unfit = False
        sys.addaudithook(self._on_event)
        signal.signal(signal.SIGVTALRM, self._reject)

    def use(self, path: str) -> bool:
        """Take the module that the next candidates call, and say whether it could be imported."""
        if path != self._path:
            self._path = path
            try:
                self._module = module_of(self._job, path)
            except Exception:
                self._module = builtins
        return self._module is not builtins

    def outcome(self, candidate: list[str], is_reference: bool, view: str | None = None) -> Event:
        """Run a candidate's lines, and give the result of the last as the host's `CallOutcome`.

        With no `view`, one is chosen. An exception from a reference counts only if the project raised it on purpose.
        """
        names: dict[str, Any] = {MODULE: self._module}
        setup = compile_quietly("\n".join(candidate[:-1]), FILE)
        last = compile(candidate[-1], FILE, "eval")
        is_set_up = self._is_unfit = False
        self._is_evaluating = True
        try:
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, CANDIDATE_SECONDS)
                sys.setprofile(self._on_builtin if is_reference else None)
                exec(setup, names)
                is_set_up = True
                value = eval(last, names)
                if view is None:
                    view = _view_of(value, self._module)
                outcome: Event = {"view": view, "text": _literal_through(value, view)}
            finally:
                sys.setprofile(None)
                self._is_evaluating = False
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except (_UnfitCandidate, MemoryError, RecursionError):
            return _UNFIT
        except BaseException as error:
            is_intended = is_set_up and isinstance(error, Exception) and is_raised_by_project(error, self._job)
            outcome = {"view": view or "", "raises": None}
            if is_intended:
                outcome["raises"] = self._name_of(type(error))
            if not is_reference:
                outcome["raises"] = self._name_of(type(error)) or type(error).__name__
        is_fit = outcome.get("raises") or outcome.get("text")
        if self._is_unfit or (is_reference and not is_fit):
            return _UNFIT
        return outcome

    def _name_of(self, kind: type) -> str | None:
        """The name of an exception's nearest class that the tests can name, if that is narrower than Exception."""
        if not issubclass(kind, Exception):
            return None
        for base in kind.__mro__[: kind.__mro__.index(Exception)]:
            is_public = vars(self._module).get(base.__name__) is base and not base.__name__.startswith("_")
            if is_public or vars(builtins).get(base.__name__) is base:
                return base.__name__
        return None

    def _reject(self, *_: object) -> None:
        if self._is_evaluating:
            self._is_unfit = True
            raise _UnfitCandidate

    def _on_event(self, event: str, _arguments: object) -> None:
        if self._is_evaluating and event.startswith(_SIDE_EFFECT_EVENTS):
            if _is_importing(sys._getframe()):
                self._is_unfit = True  # it is slow only this once, but cutting it short would break the next candidate
            else:
                self._reject()

    def _on_builtin(self, _frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and self._is_evaluating:
            owner = getattr(function, "__module__", None)
            self._is_unfit |= function.__name__ in _NONDETERMINISTIC_NAMES or (
                owner in _NONDETERMINISTIC_MODULES and function.__name__ != "fspath"
            )


def _is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_filename != FILE:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def _view_of(value: Any, module: ModuleType) -> str:
    """The function through which a value gets a literal. It is empty if none is needed, or none would help."""
    if literal_of(value) or type(value) in (float, complex):
        return ""
    if inspect.iscoroutine(value):
        return AWAITED
    if isinstance(value, (Iterator, MappingView)):
        return "list"
    kinds = type(value).__mro__[:-1]
    if any("__str__" in vars(kind) and kind.__module__ == module.__name__ for kind in kinds):
        return "str"
    return ""


def _literal_through(value: Any, view: str) -> str | None:
    """The literal of a value seen through a view, if it is short and shows nothing internal."""
    if view == "list":
        value = list(islice(value, MAX_ITEMS + 1))
        if len(value) > MAX_ITEMS:
            return None
    elif view == "str":
        value = str(value)
    elif view == AWAITED:
        value = _result_of(value)
    text = literal_of(value)
    if not text or len(text) > MAX_RESULT_CHARACTERS or _INTERNALS.search(text):
        return None
    return text


def _result_of(coroutine: Any) -> Any:
    """The result of a coroutine that has nothing to wait for, and so needs no event loop with its sockets and clock."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise _UnfitCandidate


def _differs(outcome: Event, expected: Event) -> bool:
    if expected["raises"]:
        return bool(outcome.get("raises") != expected["raises"])
    if "raises" in outcome or outcome["text"] is None:
        return True
    if outcome["text"] == expected["text"]:
        return False
    return not is_close(value_of(outcome["text"]), value_of(expected["text"]))
