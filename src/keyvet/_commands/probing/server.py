"""The process that holds the user's function. It imports it once, and makes each call in a fork of itself."""

import atexit
import gc
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from keyvet._commands.probing.answers import Answer, Ending, answer_of, described
from keyvet._commands.probing.loading import Reward, load, outline
from keyvet._commands.probing.process import PARTING_SECONDS, Process, Silence, flush, send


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
    started, can_fork = time.time(), _can_fork()
    with suppress(EOFError, ConnectionError):
        while True:
            arguments, keywords, seconds = json.loads(channel.recv_bytes())
            send(channel, can_fork)
            if not can_fork:
                answer = answer_of(function, arguments, keywords)
                flush()
                send(channel, answer)
                continue
            answer, imported = _in_a_fork(function, arguments, keywords, seconds, channel)
            send(channel, answer)
            if _import_too(imported, started):
                can_fork = _can_fork()


def _in_a_fork(
    function: Reward, arguments: list[Any], keywords: dict[str, Any], seconds: float, caller: Connection
) -> tuple[Answer, dict[str, str]]:
    """The answer, and the file of each module that the call imported."""

    def life(channel: Connection) -> None:
        caller.close()
        atexit._clear()  # what the import set up is still needed
        known = set(sys.modules)
        answer = answer_of(function, arguments, keywords)
        flush()
        new = {name: module for name, module in sys.modules.copy().items() if name not in known}
        files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in new.items()}
        send(channel, (answer, {name: file for name, file in files.items() if isinstance(file, str)}))
        atexit._run_exitfuncs()

    fork = Process.forked(life)
    try:
        answer, imported = fork.receive(seconds, unless=caller)
        fork.ends_within(PARTING_SECONDS)
    except Silence as silence:
        return unanswered(silence), {}
    finally:
        fork.close(patience=0)
    return Answer(*answer), imported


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
