"""A child process that is spoken to in JSON, and that may die or hang at any time."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

# A dead child's own children may hold its channel open, so its end is also looked for this often.
GLANCE_SECONDS = 0.05
# Time for a child that has answered to clean up after itself.
PARTING_SECONDS = 2


class Silence(Exception):
    """No answer came. The text says why."""

    def __init__(self, why: str, *, timed_out: bool = False) -> None:
        super().__init__(why)
        self.timed_out = timed_out


def send(channel: Connection, message: object) -> None:
    with suppress(ConnectionError):  # whoever waits for an answer finds out
        channel.send_bytes(json.dumps(message).encode())


class Process:
    """It leads a session of its own, so whatever it starts is ended with it."""

    def __init__(self, pid: int, channel: Connection) -> None:
        self.channel, self._pid = channel, pid
        self._ending: str | None = None

    @classmethod
    def forked(cls, life: Callable[[Connection], None]) -> "Process":
        ours, theirs = Pipe()
        flush()
        if not (pid := os.fork()):
            try:
                os.setsid()
                ours.close()
                life(theirs)
            finally:
                os._exit(0)
        theirs.close()
        return cls(pid, ours)

    @classmethod
    def spawned(cls, script: str, output: int) -> "Process":
        """A new interpreter, whose channel is its standard input."""
        ours, theirs = Pipe()
        with theirs:
            copies = [(os.POSIX_SPAWN_DUP2, *pair) for pair in ((theirs.fileno(), 0), (output, 1), (output, 2))]
            command = [sys.executable, "-P", "-c", script]
            return cls(os.posix_spawn(sys.executable, command, os.environ, file_actions=copies, setsid=True), ours)

    def receive(self, seconds: float, unless: Connection | None = None) -> Any:
        """Raises EOFError if `unless` stirs first."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            has_ended = self.ends_within(0)
            ready = wait([self.channel, *filter(None, [unless])], 0 if has_ended else GLANCE_SECONDS)
            if unless in ready:
                raise EOFError
            if ready:
                with suppress(EOFError, OSError):
                    return json.loads(self.channel.recv_bytes())
            if has_ended or ready:
                self.ends_within(PARTING_SECONDS)
                raise Silence(self._ending or "lost its channel to keyvet")
        raise Silence(f"gave no answer in {seconds:g} seconds", timed_out=True)

    def close(self, patience: float = PARTING_SECONDS) -> None:
        self.channel.close()
        try:
            self.ends_within(patience)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
            self.ends_within(PARTING_SECONDS)

    def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._ending is None:
            try:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:  # SIGCHLD is ignored, so the status is lost
                self._ending = "ended its process"
                break
            if pid:
                code = os.waitstatus_to_exitcode(status)
                self._ending = f"ended its process with status {code}" if code >= 0 else f"died of signal {-code}"
            elif time.monotonic() >= deadline:
                return False
            else:
                time.sleep(0.001)
        return True


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # a reward may have closed or replaced it
            stream.flush()
