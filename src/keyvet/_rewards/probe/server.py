"""The process that holds the user's function. It imports it once, and makes the calls in forks of itself."""

import atexit
import gc
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from keyvet._rewards.probe.answers import Answer, Ending, answer_of, described
from keyvet._rewards.probe.loading import Reward, load, outline
from keyvet._rewards.probe.process import PARTING_SECONDS, Process, Silence, flush, send

# Time for a thread that a probe program left behind to end, so that it cannot print into the next call.
THREAD_SECONDS = 0.2


def serve_named(name: str) -> None:
    _serve(lambda: load(name), Connection(os.dup(0)))


def serve_given(function: Reward, output: int, channel: Connection) -> None:
    """In a fork of the caller, whose streams and signal handlers are no part of the function."""
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdin, sys.stdout, sys.stderr = (os.fdopen(number, mode, closefd=False) for number, mode in enumerate("rww"))
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    _serve(lambda: function, channel)


def unanswered(silence: Silence) -> Answer:
    return Answer(Ending.TIMED_OUT if silence.timed_out else Ending.DIED, str(silence))


def _serve(find: Callable[[], Reward], channel: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        function = find()
        send(channel, {"signature": outline(function)})
    except BaseException as error:
        send(channel, {"error": described(error)})
        return
    started, can_fork, forks = time.time(), _can_fork(), _Forks(function, channel)
    with suppress(EOFError, ConnectionError), closing(forks):
        while True:
            call, seconds, afresh = json.loads(channel.recv_bytes())
            if afresh or not can_fork:
                forks.close()
            send(channel, can_fork)
            if not can_fork:
                send(channel, (_answer(function, call), True))
                continue
            answer, imported = forks.ask(call, seconds)
            send(channel, (answer, forks.is_kept))
            if _import_too(imported, started):
                can_fork = _can_fork()


class _Forks:
    """A fork for each call, unless a call leaves threads running: it has warmed up workers, and its fork is kept."""

    def __init__(self, function: Reward, caller: Connection) -> None:
        self._function, self._caller = function, caller
        self._fork: Process | None = None

    @property
    def is_kept(self) -> bool:
        return self._fork is not None

    def ask(self, call: Any, seconds: float) -> tuple[Answer, dict[str, str]]:
        """The answer, and the file of each module that the call imported."""
        self._fork = self._fork or Process.forked(self._life)
        send(self._fork.channel, call)
        try:
            answer, imported, has_threads = self._fork.receive(seconds, unless=self._caller)
        except Silence as silence:
            self.close(patience=0)
            return unanswered(silence), {}
        if not has_threads:
            self.close()
        return Answer(*answer), imported

    def close(self, patience: float = PARTING_SECONDS) -> None:
        fork, self._fork = self._fork, None
        if fork:
            fork.close(patience)

    def _life(self, channel: Connection) -> None:
        self._caller.close()
        atexit._clear()  # what the import set up is still needed
        with suppress(EOFError, ConnectionError):
            while True:
                call, known = json.loads(channel.recv_bytes()), set(sys.modules)
                answer = _answer(self._function, call)
                new = {name: module for name, module in sys.modules.copy().items() if name not in known}
                files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in new.items()}
                imported = {name: file for name, file in files.items() if isinstance(file, str)}
                send(channel, (answer, imported, threading.active_count() > 1))
        atexit._run_exitfuncs()


def _answer(function: Reward, call: Any) -> Answer:
    before = threading.enumerate()
    answer = answer_of(function, *call)
    deadline = time.monotonic() + THREAD_SECONDS
    while set(threading.enumerate()).difference(before) and time.monotonic() < deadline:
        time.sleep(0.005)
    flush()
    return answer


def _import_too(files: dict[str, str], started: float) -> bool:
    """A function may import a slow module only when it is called. A file that a call wrote is left alone."""
    before = len(sys.modules)
    for name, file in files.items():
        with suppress(Exception):
            # A file's time comes from a coarse clock, which may be a little behind.
            if os.stat(file).st_mtime < started - 0.05:
                import_module(name)
    return len(sys.modules) > before


def _can_fork() -> bool:
    """A fork has none of its parent's threads, and one that is killed may keep a lock of a process pool for ever."""
    if threading.active_count() > 1:
        return False
    locks = sys.modules.get("multiprocessing.synchronize")
    return not (locks and any(issubclass(type(each), locks.SemLock) for each in gc.get_objects()))
