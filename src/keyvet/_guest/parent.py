"""The warm parent: forks a locked-down child on request, watches it, and reports how it ended.

It never holds a program, a suite or the user's environment. Children get those over their own channel.
"""

import gc
import importlib
import json
import os
import resource
import select
import signal
import site
import socket
import sys
import time
import warnings
from contextlib import suppress
from typing import Any, NoReturn

from keyvet._guest import program, scratch, script, suite, survey
from keyvet._guest.control import RELEASE, REPORT, REQUEST, START, STOP, WATCH_SECONDS
from keyvet._guest.wire import Wire, frame

if sys.platform == "linux":
    from keyvet._guest import kernel

CHANNEL = 3
ATTACHMENT_BYTES = socket.CMSG_LEN(4)  # one descriptor
READY = frame(b"ready")
# Room for any thread pool, and too few to use up the machine's process ids.
MOST_THREADS = 256
MOST_OPEN_FILES = 128
# A rehearsal costs as much as it saves this many children, and a small run has fewer.
REHEARSE_AFTER = 12
# What short programs import most, loaded once so that no child pays for it.
PRELOADED = ("bisect", "collections", "copy", "functools", "heapq", "itertools", "math", "re", "string", "typing")


class Slot:
    """A scratch folder with its Landlock ruleset, used by one child at a time."""

    def __init__(self, folder: str, ruleset: int | None) -> None:
        self.folder = folder
        self.ruleset = ruleset
        self.pid = 0
        self.exit_code: int | None = None
        self.over_quota = False


class Parent:
    def __init__(self, control: socket.socket, settings: dict[str, Any]) -> None:
        self._control = control
        self._settings = settings
        self._locks: kernel.Locks | None = None
        self._home = ""
        self._wire = Wire(CHANNEL)
        self._busy: dict[int, Slot] = {}
        self._free: list[Slot] = []
        if settings["locked"]:
            self._locks = kernel.Locks(os.uname().machine)
            kernel.give_up_privileges()
        self._free.append(self._new_slot())

    def serve(self) -> None:
        requests = select.poll()
        requests.register(self._control, select.POLLIN)
        next_watch = 0.0
        while True:
            if requests.poll(WATCH_SECONDS * 1000 if self._busy else None):
                request, attached, _, _ = self._control.recvmsg(REQUEST.size, ATTACHMENT_BYTES)
                if not request:
                    return
                self._handle(request, attached[0][2] if attached else b"")
            if time.monotonic() >= next_watch:
                for slot in self._busy.values():
                    self._watch(slot)
                next_watch = time.monotonic() + WATCH_SECONDS

    def stop_all(self) -> None:
        for slot in self._busy.values():
            self._stop(slot)

    def _handle(self, request: bytes, descriptor: bytes) -> None:
        action, token = REQUEST.unpack(request)
        if action == START:
            if token == REHEARSE_AFTER:
                program.rehearse()
            self._busy[token] = self._start(int.from_bytes(descriptor, sys.byteorder))
            return
        slot = self._busy[token]
        if action == RELEASE:
            self._stop(slot)
            scratch.empty(slot.folder)
            self._free.append(self._busy.pop(token))
            return
        self._watch(slot)
        seconds = _cpu_seconds(slot.pid)
        if action == STOP:
            self._stop(slot)
        self._control.sendall(REPORT.pack(seconds, slot.over_quota, slot.exit_code or 0))

    def _new_slot(self) -> Slot:
        folder = os.path.join(self._settings["root"], str(len(self._busy) + len(self._free)))
        os.mkdir(folder, 0o700)
        return Slot(folder, kernel.make_ruleset(self._settings["readable"], folder) if self._locks else None)

    def _start(self, channel: int) -> Slot:
        slot = self._free.pop() if self._free else self._new_slot()
        slot.exit_code, slot.over_quota = None, False
        if slot.folder != self._home:
            os.chdir(slot.folder)
            os.environ["HOME"] = os.environ["TMPDIR"] = self._home = slot.folder
        slot.pid = os.fork()
        if slot.pid == 0:
            self._become_child(slot, channel)
        os.close(channel)
        return slot

    def _watch(self, slot: Slot) -> None:
        if slot.exit_code is None and (
            scratch.is_overfull(slot.folder, slot.pid, self._settings["scratch_bytes"])
            or _threads(slot.pid) > MOST_THREADS
        ):
            slot.over_quota = True
            self._stop(slot)

    def _stop(self, slot: Slot) -> None:
        if slot.exit_code is None:
            os.kill(slot.pid, signal.SIGKILL)
            if not self._locks:  # only then could it start processes of its own
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(slot.pid, signal.SIGKILL)
            slot.exit_code = os.waitstatus_to_exitcode(os.waitpid(slot.pid, 0)[1])

    def _become_child(self, slot: Slot, channel: int) -> NoReturn:
        try:
            os.dup2(1, 2)
            os.dup2(channel, CHANNEL)
            try:
                self._lock_down(slot)
            except OSError as error:
                self._wire.send(b"refused", str(error).encode())
                raise
            # Said before any untrusted code is read, so it cannot be forged.
            os.write(CHANNEL, READY)
            role, _, job = self._wire.receive().partition(b"\n")
            ROLES[role](self._wire, job)
        finally:
            os._exit(1)

    def _lock_down(self, slot: Slot) -> None:
        if sys.platform == "linux":
            kernel.die_with_parent()
        if self._locks and slot.ruleset is not None:
            os.dup2(slot.ruleset, CHANNEL + 1)
            os.closerange(CHANNEL + 2, MOST_OPEN_FILES)
            self._locks.close(CHANNEL + 1)
            os.close(CHANNEL + 1)
        else:
            os.closerange(CHANNEL + 1, MOST_OPEN_FILES)
            os.setsid()


ROLES = {b"program": program.serve, b"script": script.serve, b"suite": suite.serve, b"survey": survey.serve}


def _cpu_seconds(pid: int) -> float:
    """All threads' CPU time, from the clock that clock_getcpuclockid would give. 0 where there is none."""
    try:
        return time.clock_gettime((~pid << 3) | 2) if sys.platform == "linux" else 0.0
    except OSError:
        return 0.0


def _threads(pid: int) -> int:
    try:
        return os.stat(f"/proc/{pid}/task").st_nlink - 2
    except OSError:
        return 1


def _prepare(settings: dict[str, Any]) -> None:
    """Everything that each child would otherwise do for itself."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    sys.path[:] = settings["import_path"]
    sys.argv[:] = ["solution.py"]
    site.setquit()
    warnings.simplefilter("ignore")
    for name in PRELOADED:
        importlib.import_module(name)
    if settings["frameworks"]:
        importlib.import_module("keyvet._guest.frameworks").import_frameworks()
    for limit, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_FSIZE, settings["scratch_bytes"]),
        (resource.RLIMIT_NOFILE, MOST_OPEN_FILES),
    ):
        resource.setrlimit(limit, (value, value))
    if sys.platform == "linux":  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_AS, (settings["memory_bytes"],) * 2)
    for number in (signal.SIGPROF, signal.SIGCHLD):  # an ignored signal is inherited from whoever started keyvet
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    gc.freeze()  # so that a child's collector does not copy the parent's pages
    gc.enable()


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    wire = Wire(control.fileno())
    settings = json.loads(wire.receive())
    parent = None
    try:
        _prepare(settings)
        parent = Parent(control, settings)
        wire.send(b"ready")
        parent.serve()
    except OSError as error:
        print(error.strerror or error, file=sys.stderr)
    finally:
        if parent:
            parent.stop_all()
        with suppress(OSError):  # under bubblewrap it is a mount, and goes with the namespace
            scratch.remove(settings["root"])
    sys.stderr.flush()
    os._exit(0)  # taking the interpreter apart is a tenth of a small run
