"""Run work in a fork, where it may crash or never end, and pass its events to the parent."""

from __future__ import annotations

import os
import resource
import select
import signal
import sys
import traceback
from contextlib import suppress
from json import dumps, loads
from os import write
from typing import Any, Callable, Dict

# The limit on a fork that only waits for forks of its own, each of which has a limit.
BACKSTOP_SECONDS = 3600.0
# A mutant may grow without end, and would take the others with it if the whole sandbox ran out.
SPARE_BYTES = 1 << 30
Event = Dict[str, Any]
TIMEOUT = "timeout"
CRASHED = "crashed"
# How long a fork has to say how long it will need.
FIRST_WAIT_SECONDS = 60.0


class Resumed(BaseException):
    """Raised in a fork, to leave its work and go on with what its parent was doing."""


class Channel:
    """The pipe on which a process sends events, as JSON lines, to its parent or to the host."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def send(self, event: Event) -> None:
        data = dumps(event).encode() + b"\n"
        while data:
            data = data[write(self._descriptor, data) :]

    def take_over(self, other: Channel) -> None:
        """Make whatever is sent on `other` go to this channel."""
        os.dup2(self._descriptor, other._descriptor, inheritable=False)

    def allow(self, cpu_seconds: float, wall_seconds: float, **about: object) -> None:
        """Set the limits on what this process does next. With no CPU seconds, only the wall clock limits it."""
        self.send({"event": "next", "wait": wall_seconds, **about})
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def run_in_fork(work: Callable[[Channel], object], listen: Callable[[Event], object]) -> str | None:
    """Run `work` in a fork, and call `listen` on each event. Gives TIMEOUT or CRASHED if it was stopped, or None."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(reader)
        _run_child(work, Channel(writer))
    os.close(writer)
    try:
        ending = _listen(reader, listen)
    finally:
        os.close(reader)
    if ending == TIMEOUT:
        os.kill(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF:
        return TIMEOUT
    return ending


def collect_events(work: Callable[[Channel], object]) -> list[Event]:
    """Run `work` in a fork, and give the events that it sent before it ended or was stopped."""
    events: list[Event] = []
    run_in_fork(work, events.append)
    return events


def _run_child(work: Callable[[Channel], object], channel: Channel) -> None:
    leave = os._exit  # taken now, since a test may mock it
    own = os.getpid()
    try:
        work(channel)
        if os.getpid() == own:  # a test may have forked
            channel.send({"event": "done"})
    except Resumed:
        raise
    except BaseException:
        with suppress(BaseException):
            channel.send({"event": "fault", "text": traceback.format_exc()})
    leave(0)


def _listen(reader: int, listen: Callable[[Event], object]) -> str | None:
    wait = FIRST_WAIT_SECONDS
    unread = b""
    while select.select([reader], [], [], wait)[0]:
        chunk = os.read(reader, 1 << 16)
        if not chunk:
            return CRASHED
        *lines, unread = (unread + chunk).split(b"\n")
        for event in map(loads, lines):
            if event["event"] == "done":
                return None
            if event["event"] == "fault":
                raise RuntimeError(event["text"])
            wait = event.get("wait", wait)
            listen(event)
    return TIMEOUT


def finish(channel: Channel) -> None:
    """End a fork from deep inside pytest, which would go on to write reports and caches."""
    channel.send({"event": "done"})
    os._exit(0)


def limit_memory() -> None:
    """Let this process grow by only SPARE_BYTES from now on."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError), open("/proc/self/statm", "rb") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
