"""Do a piece of work in a fork, which may crash or never end."""

from __future__ import annotations

import os
import select
import signal
import traceback
from contextlib import suppress
from json import dumps, loads
from os import write
from typing import Any, Callable, Dict

Event = Dict[str, Any]
TIMEOUT, CRASHED = "timeout", "crashed"
# For a fork to say how long it will need.
FIRST_WAIT_SECONDS = 60.0


class Resumed(BaseException):
    """Raised in a fork, to leave its work and go on with what its parent was doing."""


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def send(self, event: Event) -> None:
        data = dumps(event).encode() + b"\n"
        while data:
            data = data[write(self._descriptor, data) :]

    def take_over(self, other: Channel) -> None:
        os.dup2(self._descriptor, other._descriptor, inheritable=False)

    def allow(self, cpu_seconds: float, wall_seconds: float, **about: object) -> None:
        """Limits on what this process does next. With no CPU seconds, it only waits for forks of its own."""
        self.send({"event": "next", "wait": wall_seconds, **about})
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def forked(work: Callable[[Channel], object], listen: Callable[[Event], object]) -> str | None:
    """Gives what stopped the work, if anything did."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.close(reader)
        _work(work, Channel(writer))
    os.close(writer)
    try:
        ending = _listen(reader, listen)
    finally:
        os.close(reader)
    if ending == TIMEOUT:
        os.kill(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    return TIMEOUT if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF else ending


def _work(work: Callable[[Channel], object], channel: Channel) -> None:
    leave, own = os._exit, os.getpid()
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
    wait, unread = FIRST_WAIT_SECONDS, b""
    while select.select([reader], [], [], wait)[0]:
        if not (chunk := os.read(reader, 1 << 16)):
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
