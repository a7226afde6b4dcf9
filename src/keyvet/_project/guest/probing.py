"""Run would-be cases on the module, and find those on which a mutant differs."""

from __future__ import annotations

import builtins
import importlib
import inspect
import math
import re
import signal
import sys
import traceback
from collections.abc import Iterator, MappingView
from functools import partial
from itertools import islice
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, Callable

from .failures import is_on_purpose
from .forks import Channel, Event, forked
from .hunting import PATIENCE_SECONDS, Act, Mutant, limit_memory
from .job import Job
from .standins import compiled
from .swapping import modules_from
from .tracing import Lines
from .values import literal_of, value_of

if TYPE_CHECKING:
    from .session import Session

# What a probe calls the module, and the file name of its own lines.
MODULE, FILE = "_keyvet_module_", "<probe>"
# A new case must be quick. Built-in code cannot be interrupted, so its process is ended a little later.
PROBE_SECONDS, HARD_CPU_SECONDS, HARD_WALL_SECONDS = 0.05, 0.5, 2.0
MAX_STOPS, MAX_DIFFERENCES, MAX_ITEMS, MAX_RESULT_CHARACTERS = 5, 12, 50, 160
# The cases will be run outside the sandbox, on made-up arguments. So none may touch a file, a process or the network.
_OUTSIDE = (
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
# Nor may its result be another one tomorrow, or on another machine.
_FICKLE_MODULES = ("time", "posix", "_random", "_locale", "pwd")
_FICKLE_NAMES = (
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
# A result that shows these would pin an address, or the name of a private class.
_INSIDES = re.compile(r" at 0x|<class '[\w.]*\._")
# The view of a coroutine.
AWAITED = "asyncio.run"
_UNFIT: Event = {"unfit": True}


class _Unfit(BaseException):
    """Not an Exception, so that the module seldom catches it."""


def module_of(job: Job) -> ModuleType:
    return next(iter(modules_from(job.module)), None) or importlib.import_module(job.module_names[0])


def probe_all(job: Job, host: Channel) -> None:
    def act(channel: Channel, session: Session) -> None:
        channel.allow(0, PATIENCE_SECONDS)
        done: list[Event] = []
        for _ in range(MAX_STOPS * MAX_STOPS):
            work = partial(_observe, job, job.details["probes"][len(done) :])
            if not forked(work, lambda event: done.extend(event.get("outcomes", ()))):
                break
            done.append(_UNFIT)
        channel.send({"event": "outcomes", "outcomes": done})

    def work(channel: Channel) -> None:
        from .session import Session

        Session(job, channel, partial(act, channel)).start()

    forked(work, host.send)


def _observe(job: Job, probes: list[list[str]], channel: Channel) -> None:
    prober, lines = _Prober(job), Lines(job.module)
    limit_memory()
    for probe in probes:
        channel.allow(HARD_CPU_SECONDS, HARD_WALL_SECONDS)
        lines.seen = set()
        lines.start()
        outcome = prober.outcome(probe, is_reference=True)
        lines.stop()
        channel.send({"event": "probe", "outcomes": [{**outcome, "lines": sorted(lines.seen)}]})


class TellingApart:
    """A trial. `probes` go simplest first, each with the outcome that the references agree on."""

    needs_sharing = False

    def __init__(self, job: Job) -> None:
        self.when_unchanged: Event = {"differs": []}
        self._job = job

    def prepare(self, session: Session) -> bool:
        return True

    def when_warm(self, session: Session, mutant: Mutant, become: Callable[[], None]) -> Event:
        def work(channel: Channel) -> None:
            become()
            self._compare(set(mutant.lines or ()), channel)

        return self._differences(work)

    def when_cold(self, mutant: Mutant, start: Callable[[Channel, Act], None]) -> Event:
        return self._differences(lambda channel: start(channel, lambda session: self._compare(None, channel)))

    def _differences(self, work: Callable[[Channel], None]) -> Event:
        events: list[Event] = []
        forked(work, events.append)
        return {"differs": [event["at"] for event in events if event["event"] == "differs"]}

    def _compare(self, lines: set[int] | None, channel: Channel) -> None:
        prober, found, stops = _Prober(self._job), 0, 0
        for at, (probe, expected) in enumerate(self._job.details["probes"]):
            if lines is None or not lines.isdisjoint(expected["lines"]):
                channel.allow(HARD_CPU_SECONDS, HARD_WALL_SECONDS)
                outcome = prober.outcome(probe, is_reference=False, view=expected["view"])
                stops += outcome is _UNFIT
                if outcome is not _UNFIT and _differs(outcome, expected):
                    channel.send({"event": "differs", "at": at})
                    found += 1
                if found >= MAX_DIFFERENCES or stops >= MAX_STOPS:
                    return


class _Prober:
    def __init__(self, job: Job) -> None:
        self._module = module_of(job)
        self._files = job.module, job.root
        self._is_probing = self._is_spoilt = False
        sys.addaudithook(self._on_event)
        signal.signal(signal.SIGVTALRM, self._spoil)

    def outcome(self, probe: list[str], is_reference: bool, view: str | None = None) -> Event:
        """A value is seen as it is, or through a `view`. A reference's exception must be meant."""
        names: dict[str, Any] = {MODULE: self._module}
        setup, last = compiled("\n".join(probe[:-1]), FILE), compile(probe[-1], FILE, "eval")
        is_set_up, self._is_spoilt, self._is_probing = False, False, True
        try:
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, PROBE_SECONDS)
                sys.setprofile(self._on_builtin if is_reference else None)
                exec(setup, names)
                is_set_up = True
                value = eval(last, names)
                view = _view_of(value, self._module) if view is None else view
                outcome: Event = {"view": view, "text": _seen(value, view)}
            finally:
                sys.setprofile(None)
                self._is_probing = False
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except (_Unfit, MemoryError, RecursionError):
            return _UNFIT
        except BaseException as error:
            is_meant = is_set_up and isinstance(error, Exception) and self._is_the_projects(error)
            outcome = {
                "view": view or "",
                "raises": self._name_of(type(error)) if is_meant or not is_reference else None,
            }
        is_fit = outcome.get("raises") or outcome.get("text")
        return _UNFIT if self._is_spoilt or (is_reference and not is_fit) else outcome

    def _is_the_projects(self, error: Exception) -> bool:
        """What a library raises on an odd argument is no promise of the project's, and may change with the library."""
        (module, root), (frame, _) = self._files, [*traceback.walk_tb(error.__traceback__)][-1]
        file = frame.f_code.co_filename
        return is_on_purpose(error) and (file == module or (file.startswith(root) and "site-packages" not in file))

    def _name_of(self, kind: type) -> str | None:
        """Of the nearest class that the tests can name."""
        for base in kind.__mro__[: kind.__mro__.index(Exception)] if issubclass(kind, Exception) else ():
            is_public = vars(self._module).get(base.__name__) is base and not base.__name__.startswith("_")
            if is_public or vars(builtins).get(base.__name__) is base:
                return base.__name__
        return None

    def _spoil(self, *_: object) -> None:
        if self._is_probing:
            self._is_spoilt = True
            raise _Unfit

    def _on_event(self, event: str, _arguments: object) -> None:
        if self._is_probing and event.startswith(_OUTSIDE):
            if _is_importing(sys._getframe()):
                self._is_spoilt = True  # it is slow only this once, but cutting it short would break the next probe
            else:
                self._spoil()

    def _on_builtin(self, _frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and self._is_probing:
            owner = getattr(function, "__module__", None)
            self._is_spoilt |= function.__name__ in _FICKLE_NAMES or (
                owner in _FICKLE_MODULES and function.__name__ != "fspath"
            )


def _is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_filename != FILE:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def _view_of(value: Any, module: ModuleType) -> str:
    if literal_of(value) or type(value) in (float, complex):
        return ""
    if inspect.iscoroutine(value) or isinstance(value, (Iterator, MappingView)):
        return AWAITED if inspect.iscoroutine(value) else "list"
    kinds = type(value).__mro__[:-1]
    if any("__str__" in vars(kind) and kind.__module__ == module.__name__ for kind in kinds):
        return "str"
    return "repr" if any("__repr__" in vars(kind) for kind in kinds) else ""


def _seen(value: Any, view: str) -> str | None:
    if view == "list" and len(value := list(islice(value, MAX_ITEMS + 1))) > MAX_ITEMS:
        return None
    views: dict[str, Callable[[Any], Any]] = {"repr": repr, "str": str, AWAITED: _result_of}
    text = literal_of(views[view](value) if view in views else value)
    return text if text and len(text) <= MAX_RESULT_CHARACTERS and not _INSIDES.search(text) else None


def _result_of(coroutine: Any) -> Any:
    """Of one that has nothing to wait for, and so needs no loop with its sockets and its clock."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise _Unfit


def _differs(outcome: Event, expected: Event) -> bool:
    if expected["raises"] or "raises" in outcome:
        return bool(outcome.get("raises") != expected["raises"] or not expected["raises"])
    if outcome["text"] == expected["text"] or outcome["text"] is None:
        return outcome["text"] is None
    return not _is_close(value_of(outcome["text"]), value_of(expected["text"]))


def _is_close(one: Any, other: Any) -> bool:
    """Looser than the case that will be written, so that only a real difference counts."""
    if isinstance(other, float) and isinstance(one, (int, float)):
        return abs(one) < 1e300 and math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)
    if type(one) is type(other) and isinstance(one, (list, tuple)) and len(one) == len(other):
        return all(map(_is_close, one, other))
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return all(_is_close(one[key], other[key]) for key in one)
    return bool(one == other)
