"""The warm parent of commands: it runs one at a time, locked down, and watches all that the command starts.

A sanitizer cannot live under a limit on address space, and a compiler needs processes, so those limits are watched.
"""

import gc
import json
import math
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from keyvet._guest import group, modes, scratch, seccomp
from keyvet._guest.control import WATCH_SECONDS
from keyvet._guest.wire import READ_BYTES, Wire

if sys.platform == "linux":
    from keyvet._guest import kernel

MAX_THREADS, MAX_OPEN_FILES = 256, 1024
# A longer wait than was asked for means that this process was held up, which is not the command's doing.
LONGEST_CHARGE_SECONDS = 4 * WATCH_SECONDS

Job = dict[str, Any]


class Run:
    """`job` is what `Commands.run` sends."""

    def __init__(self, job: Job, program: bytes | None, control: int) -> None:
        self._job = job
        self._program = program
        self._control = control
        self._listener = -1
        self._output: dict[int, bytearray] = {}

    def finish(self) -> tuple[Job, list[bytearray]]:
        with ExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            pipes = [os.pipe(), os.pipe()]
            self._output = {reader: bytearray() for reader, _ in pipes}
            if (pid := os.fork()) == 0:
                self._become_command(theirs, [writer for _, writer in pipes])
            theirs.close()
            for reader, writer in pipes:
                os.close(writer)
                stack.callback(os.close, reader)
            try:
                trouble = self._await_start(ours, stack)
                stopped = None if trouble else self._watch(pid, stack)
            finally:
                exit_code, seconds = group.end(pid)
            for reader in self._output:
                os.set_blocking(reader, False)
                with suppress(BlockingIOError):
                    while self._take(reader):
                        pass
        stopped = stopped or self._limit_passed(group.Usage([0], 0, seconds, 0))
        stopped = stopped or {-signal.SIGXCPU: "timeout", -signal.SIGXFSZ: "quota"}.get(exit_code)
        report = {"exit_code": exit_code, "stopped": stopped, "seconds": seconds, **trouble}
        return report, [kept[: self._job["output_bytes"]] for kept in self._output.values()]

    def _await_start(self, channel: socket.socket, stack: ExitStack) -> Job:
        """The channel closes as the command starts, so nothing that comes over it is the command's word."""
        said = b""
        while True:
            chunk, attached, _, _ = socket.recv_fds(channel, READ_BYTES, 1)
            for self._listener in attached:
                stack.callback(os.close, self._listener)
            if not chunk:
                trouble: Job = json.loads(said.strip() or b"{}")
                return trouble
            said += chunk

    def _watch(self, pid: int, stack: ExitStack) -> str | None:
        """Until the command ends. Gives the limit that it passed, if that comes first."""
        events = select.poll()
        for descriptor in (self._control, *self._output, *([self._listener] if self._listener >= 0 else [])):
            events.register(descriptor, select.POLLIN)
        with suppress(AttributeError, OSError):  # without it, the end is noticed at the next watch
            stack.callback(os.close, ending := os.pidfd_open(pid))
            events.register(ending, select.POLLIN)
        waited = watched = 0.0
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            started = time.monotonic()
            for descriptor, event in events.poll(WATCH_SECONDS * 1000):
                if descriptor == self._control:
                    raise EOFError  # the host says nothing during a run, so it has gone
                if descriptor == self._listener and event & select.POLLIN:
                    modes.answer(descriptor, self._job["writable"])
                elif descriptor not in self._output or not self._take(descriptor):
                    events.unregister(descriptor)
            if self._has_said_too_much():
                return "oversized"
            waited += min(time.monotonic() - started, LONGEST_CHARGE_SECONDS)
            if waited > self._job["wall_seconds"]:
                return "timeout"
            if waited - watched >= WATCH_SECONDS:
                watched = waited
                if limit := self._limit_passed(group.usage_of(pid)):
                    return limit
        return None

    def _take(self, reader: int) -> bool:
        chunk = os.read(reader, READ_BYTES)
        self._output[reader] += chunk
        return bool(chunk) and not self._has_said_too_much()

    def _has_said_too_much(self) -> bool:
        return any(len(kept) > self._job["output_bytes"] for kept in self._output.values())

    def _limit_passed(self, usage: group.Usage) -> str | None:
        job = self._job
        room = job["scratch_bytes"] - sum(map(scratch.unlinked_bytes, usage.pids))
        limits = {
            "oversized": self._has_said_too_much(),
            "timeout": usage.cpu_seconds > job["cpu_seconds"],
            "memory": usage.memory_bytes > job["memory_bytes"],
            "quota": usage.threads > MAX_THREADS or not scratch.fits(job["writable"], room, job["scratch_entries"]),
        }
        return next((name for name, is_passed in limits.items() if is_passed), None)

    def _become_command(self, channel: socket.socket, writers: list[int]) -> NoReturn:
        job, stage = self._job, "refused"
        try:
            os.setsid()
            for number, descriptor in enumerate([os.open(job["stdin"], os.O_RDONLY), *writers]):
                os.dup2(descriptor, number)
            os.chdir(job["writable"][0])
            self._set_limits()
            if sys.platform == "linux":
                kernel.die_with_parent()
                kernel.fix_addresses()
            if self._program:
                ruleset = kernel.make_ruleset(job["readable"], *job["writable"], besides=kernel.EXECUTE)
                socket.send_fds(channel, [b" "], [kernel.confine_command(ruleset, self._program)])
            stage = "not_started"
            os.execvpe(job["command"][0], job["command"], job["environment"])
        except Exception as error:
            channel.sendall(json.dumps({stage: getattr(error, "strerror", None) or str(error)}).encode())
        finally:
            os._exit(1)

    def _set_limits(self) -> None:
        for limit, value in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_CPU, math.ceil(self._job["cpu_seconds"]) + 1),  # for where there is no /proc to watch
            (resource.RLIMIT_FSIZE, self._job["scratch_bytes"] + 1),
            (resource.RLIMIT_NOFILE, MAX_OPEN_FILES),
        ):
            hard = resource.getrlimit(limit)[1]
            resource.setrlimit(limit, (value if hard < 0 else min(value, hard),) * 2)
        # Ignored signals, Python's own among them, would be inherited.
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _prepare(settings: Job) -> bytes | None:
    """Gives the seccomp filter, if commands are to be locked down."""
    # The first process of a namespace can be sent only the signals that it handles.
    for number in (signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    if sys.platform == "linux":
        kernel.adopt_orphans()
    if not settings["locked"]:
        return None
    kernel.give_up_privileges()
    may_signal = os.getpid() == 1 or kernel.landlock_abi() >= kernel.FIRST_ABI_WITH_SCOPES
    return seccomp.assemble(os.uname().machine, seccomp.command_rules(may_signal))


def main() -> None:
    wire = Wire(os.dup(0))
    settings = json.loads(wire.receive())
    try:
        program = _prepare(settings)
        gc.enable()
        wire.send(b"ready")
        while True:
            report, output = Run(json.loads(wire.receive()), program, wire.descriptor).finish()
            for message in (json.dumps(report).encode(), *output):
                wire.send(bytes(message))
    except EOFError:
        pass
    except OSError as error:
        print(error.strerror or error, file=sys.stderr)
    finally:
        with suppress(OSError):  # under bubblewrap the folder itself is a mount, and stays
            scratch.remove(settings["root"])
