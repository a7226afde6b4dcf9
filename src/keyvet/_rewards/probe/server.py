"""Call the user's function away from keyvet's own process, so that nothing it does can end or stall the probe.

`RewardCaller` starts a server process, which imports the function once. The server makes each call in a new fork of
itself, so that a program which damages its process cannot spoil the next call. There are two exceptions:

- A call that leaves threads running has warmed up workers, so its fork is kept for the calls that follow.
- A server that has threads or a process pool cannot be forked safely, so it makes the calls itself.

In both cases the caller is told that the process may be damaged, and can ask for a new one.

The server first sends the function's signature, or the error that loading it raised. It then sends two messages for
each request: whether it will fork, which tells the caller how long to wait, and then the result.
"""

import atexit
import gc
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._execution.workers.child import (
    ChildLost,
    ChildProcess,
    ChildTimedOut,
    empty_stdin,
    flush_streams,
    last_log_line,
    receive,
    send,
)
from keyvet._rewards.probe.hosts import CallArguments, RewardSignature
from keyvet._rewards.probe.reward_function import (
    MAX_QUOTED_CHARACTERS,
    CallEnding,
    CallResult,
    RewardFunction,
    call_function,
    describe_error,
    load_function,
    signature_of,
)

# Enough for torch and its friends on a cold disk.
IMPORT_SECONDS = 300
# Time for a process that has responded to clean up after itself.
EXIT_SECONDS = 2
# Time for a thread that a probe program left behind to end, so that it cannot print into the next call.
THREAD_SECONDS = 0.2
# A file's time comes from a coarse clock, which may be this far behind.
CLOCK_LAG_SECONDS = 0.05


class _CallRequest(Struct):
    """A call for the server to make, with its time limit."""

    call: CallArguments
    seconds: float
    needs_new_process: bool


class _ForkResponse(Struct):
    """What a fork tells the server after a call. `imported` has the file of each module that the call imported."""

    result: CallResult
    imported: dict[str, str]
    has_threads: bool


class RewardCaller:
    """The parent's end of the server. It starts another server whenever the last has died or been stopped.

    `function` is a callable, or the text that names one. `name` is what errors call it.
    """

    signature: RewardSignature

    def __init__(self, function: RewardFunction | str, name: str) -> None:
        # Whether the process that made the last call will make the next.
        self.may_be_damaged = False
        self._function = function
        self._name = name
        self._server: ChildProcess | None = None
        self._server_forks = False
        self._needs_new_process = False

    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile("a+b", buffering=0)
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._log.close()

    def call(self, call: CallArguments, seconds: float) -> CallResult:
        server = self._server or self._start()
        self._log.truncate(0)
        server.send(_CallRequest(call, seconds, self._needs_new_process))
        self._needs_new_process = False
        limit: float = IMPORT_SECONDS
        result: CallResult
        try:
            self._server_forks = server.receive(bool, limit)
            # The server times a fork itself, and may then have to wait for its end.
            limit = seconds + 3 * EXIT_SECONDS if self._server_forks else seconds
            result, self.may_be_damaged = server.receive(tuple[CallResult, bool], limit)
        except (ChildLost, ChildTimedOut) as error:
            result = _unanswered(server, error, limit)
            self._stop(grace_seconds=0)
        return result._replace(printed=self._last_printed())

    def use_new_process(self) -> None:
        """Has the next call made by a process that has made no other."""
        self._needs_new_process = True
        self.may_be_damaged = False
        if not self._server_forks:
            self._stop()

    def _start(self) -> ChildProcess:
        if isinstance(self._function, str):
            self._server = ChildProcess.spawn(serve_named, stdout=self._log, stderr=self._log)
            self._server.send(self._function)
        else:
            self._server = ChildProcess.fork(partial(_serve_given, self._function, self._log.fileno()))
        try:
            signature_or_error = self._server.receive(RewardSignature | str, IMPORT_SECONDS)
        except (ChildLost, ChildTimedOut) as error:
            result = _unanswered(self._server, error, IMPORT_SECONDS)
            signature_or_error = f"importing it {result.did}. {self._last_printed()}".strip()
        if isinstance(signature_or_error, str):
            raise InputError(f"cannot load {self._name} from {Path.cwd()}: {signature_or_error}")
        self.signature = signature_or_error
        return self._server

    def _stop(self, grace_seconds: float = 2 * EXIT_SECONDS) -> None:
        if self._server:
            self._server.close(grace_seconds)
        self._server = None
        self.may_be_damaged = False

    def _last_printed(self) -> str:
        return last_log_line(self._log, MAX_QUOTED_CHARACTERS)


def _unanswered(child: ChildProcess, error: ChildLost | ChildTimedOut, seconds: float) -> CallResult:
    """Gives the result of a call whose process sent none."""
    if isinstance(error, ChildTimedOut):
        return CallResult(CallEnding.TIMED_OUT, f"gave no answer in {seconds:g} seconds")
    if not child.wait(EXIT_SECONDS):
        did = "lost its channel to keyvet"
    elif child.status is None:
        did = "ended its process"
    elif child.status < 0:
        did = f"died of signal {-child.status}"
    else:
        did = f"ended its process with status {child.status}"
    return CallResult(CallEnding.DIED, did)


def serve_named(channel: Connection) -> None:
    """The main function of a server in a new interpreter. The first message names the function."""
    _serve(partial(load_function, receive(channel, str)), channel)


def _serve_given(function: RewardFunction, log: int, channel: Connection) -> None:
    """The main function of a server in a fork of the caller, whose streams and signal handlers it must not keep."""
    empty_stdin()
    os.dup2(log, 1)
    os.dup2(log, 2)
    sys.stdin = os.fdopen(0, "r", closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", closefd=False)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    _serve(lambda: function, channel)


def _serve(load: Callable[[], RewardFunction], channel: Connection) -> None:
    try:
        function = load()
        send(channel, signature_of(function))
    except BaseException as error:
        send(channel, describe_error(error))
        return
    started = time.time()
    can_fork = _can_fork()
    with suppress(EOFError), closing(_ForkedCalls(function, channel)) as forks:
        while True:
            request = receive(channel, _CallRequest)
            if request.needs_new_process or not can_fork:
                forks.close()
            send(channel, can_fork)
            if not can_fork:
                send(channel, (_call_here(function, request.call), True))
                continue
            response = forks.call(request.call, request.seconds)
            send(channel, (response.result, response.has_threads))
            if _import_here(response.imported, started):
                can_fork = _can_fork()


class _ForkedCalls:
    """Makes each call in a new fork of the server, unless the last call left threads running in its own."""

    def __init__(self, function: RewardFunction, caller: Connection) -> None:
        self._function = function
        self._caller = caller
        self._fork: ChildProcess | None = None

    def call(self, call: CallArguments, seconds: float) -> _ForkResponse:
        if self._fork is None:
            self._fork = ChildProcess.fork(self._serve_in_fork)
        self._fork.send(call)
        try:
            response: _ForkResponse = self._fork.receive(_ForkResponse, seconds, unless=self._caller)
        except (ChildLost, ChildTimedOut) as error:
            result = _unanswered(self._fork, error, seconds)
            self.close(grace_seconds=0)
            return _ForkResponse(result, imported={}, has_threads=False)
        if not response.has_threads:
            self.close()
        return response

    def close(self, grace_seconds: float = EXIT_SECONDS) -> None:
        if self._fork:
            self._fork.close(grace_seconds)
        self._fork = None

    def _serve_in_fork(self, channel: Connection) -> None:
        self._caller.close()
        atexit._clear()  # what the import set up is still needed
        with suppress(EOFError):
            while True:
                call = receive(channel, CallArguments)
                modules_before = set(sys.modules)
                result = _call_here(self._function, call)
                send(channel, _ForkResponse(result, _imported_since(modules_before), threading.active_count() > 1))
        atexit._run_exitfuncs()


def _call_here(function: RewardFunction, call: CallArguments) -> CallResult:
    threads_before = threading.enumerate()
    result = call_function(function, call)
    deadline = time.monotonic() + THREAD_SECONDS
    while set(threading.enumerate()).difference(threads_before) and time.monotonic() < deadline:
        time.sleep(0.005)
    flush_streams()
    return result


def _imported_since(modules_before: set[str]) -> dict[str, str]:
    """Gives the file of each module that is new."""
    files = {}
    for name, module in sys.modules.copy().items():
        if name not in modules_before:
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str):
                files[name] = str(file)
    return files


def _import_here(files: dict[str, str], started: float) -> bool:
    """Imports the modules that a call imported, so that later forks need not. Says whether any was new.

    A function may import a slow module only when it is called. A file that a call wrote is left alone.
    """
    before = len(sys.modules)
    for name, file in files.items():
        with suppress(Exception):
            if os.stat(file).st_mtime < started - CLOCK_LAG_SECONDS:
                import_module(name)
    return len(sys.modules) > before


def _can_fork() -> bool:
    """Whether this process can be forked safely.

    A fork has none of its parent's threads, and one that is killed may keep a lock of a process pool for ever.
    """
    if threading.active_count() > 1:
        return False
    locks = sys.modules.get("multiprocessing.synchronize")
    return not (locks and any(issubclass(type(each), locks.SemLock) for each in gc.get_objects()))
