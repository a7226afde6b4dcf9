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
from functools import cache
from itertools import count
from typing import Any, NamedTuple, NoReturn

from keyvet._guest import allowances, modes, program, scratch, script, seccomp, suite, survey
from keyvet._guest.control import MAX_OPEN_FILES, OWN_FOLDER, RELEASE, REPORT, REQUEST, START, STOP, WATCH_SECONDS
from keyvet._guest.wire import Wire, frame

if sys.platform == "linux":
    from keyvet._guest import kernel

    _Filters = tuple[bytes, kernel.Locks]

CHANNEL = 3
READY = frame(b"ready")
# Room for any thread pool, and too few to use up the machine's process ids.
MAX_THREADS = 256
# A rehearsal costs as much as it saves this many children, and a small run has fewer.
REHEARSE_AFTER = 12
# What libraries read to size their pools of threads, and to find the shared objects that are loaded.
OWN_FACTS = ("/proc/self/maps", "/proc/cpuinfo", "/proc/meminfo")
# What short programs import most, loaded once so that no child pays for it.
PRELOADED = ("bisect", "collections", "copy", "functools", "heapq", "itertools", "math", "re", "string", "typing")


class Folder(NamedTuple):
    """A scratch folder, with the Landlock ruleset that confines a child to it."""

    path: str
    ruleset: int | None


class Slot:
    """A child. Its folder is its own, unless it has joined the child that owns it."""

    def __init__(self, folder: Folder, has_joined: bool) -> None:
        self.folder = folder
        self.has_joined = has_joined
        self.pid = 0
        self.exit_code: int | None = None
        self.over_quota = False
        self.listener: int | None = None


class Parent:
    def __init__(self, control: socket.socket, settings: dict[str, Any]) -> None:
        self._control = control
        self._settings = settings
        self._locks: kernel.Locks | None = None
        self._home = ""
        self._wire = Wire(CHANNEL)
        self._events = select.poll()
        self._busy: dict[int, Slot] = {}
        self._free: list[Folder] = []
        self._folder_names = map(str, count())
        if settings["locked"]:
            self._locks = kernel.Locks(seccomp.assemble(os.uname().machine))
            kernel.give_up_privileges()
        self._free.append(self._new_folder())

    def serve(self) -> None:
        self._events.register(self._control, select.POLLIN)
        next_watch = 0.0
        while True:
            for descriptor, event in self._events.poll(WATCH_SECONDS * 1000 if self._busy else None):
                if descriptor != self._control.fileno():
                    self._change_file(descriptor, event)
                    continue
                request, attached, _, _ = socket.recv_fds(self._control, REQUEST.size, 2)
                if not request:
                    return
                self._handle(request, attached)
                break  # the other events may be of a child that has now gone
            if time.monotonic() >= next_watch:
                for slot in self._busy.values():
                    self._watch(slot)
                next_watch = time.monotonic() + WATCH_SECONDS

    def stop_all(self) -> None:
        for slot in self._busy.values():
            self._stop(slot)

    def _handle(self, request: bytes, attached: list[int]) -> None:
        action, token, beside, with_extras = REQUEST.unpack(request)
        if action == START:
            if token == REHEARSE_AFTER:
                program.rehearse()
            if beside == OWN_FOLDER:
                slot = Slot(self._free.pop() if self._free else self._new_folder(), has_joined=False)
            else:
                slot = Slot(self._busy[beside].folder, has_joined=True)
            self._start(slot, attached, with_extras)
            self._busy[token] = slot
            return
        slot = self._busy[token]
        if action == RELEASE:
            self._release(self._busy.pop(token))
            return
        self._watch(slot)
        seconds = _cpu_seconds(slot.pid)
        if action == STOP:
            self._stop(slot)
        self._control.sendall(REPORT.pack(seconds, slot.over_quota, slot.exit_code or 0))

    def _new_folder(self) -> Folder:
        path = os.path.join(self._settings["root"], next(self._folder_names))
        os.mkdir(path, 0o700)
        return Folder(path, kernel.make_ruleset(self._settings["readable"], path) if self._locks else None)

    def _release(self, slot: Slot) -> None:
        self._stop(slot)
        if not slot.has_joined:
            for other in self._busy.values():
                if other.folder is slot.folder:
                    self._stop(other)
            scratch.empty(slot.folder.path)
            self._free.append(slot.folder)

    def _start(self, slot: Slot, attached: list[int], with_extras: bool) -> None:
        """`attached` has the child's channel, and for a script its standard output."""
        if slot.folder.path != self._home:
            os.chdir(slot.folder.path)
            os.environ["HOME"] = os.environ["TMPDIR"] = self._home = slot.folder.path
        ours, theirs = socket.socketpair() if with_extras and self._locks else (None, None)
        filters = _filters_for_file_changes() if theirs else None
        slot.pid = os.fork()
        if slot.pid == 0:
            self._become_child(slot, attached, theirs, filters)
        for descriptor in attached:
            os.close(descriptor)
        if ours and theirs:
            theirs.close()
            with ours:
                for slot.listener in socket.recv_fds(ours, 1, 1)[1]:
                    self._events.register(slot.listener, select.POLLIN)

    def _change_file(self, listener: int, event: int) -> None:
        slot = next(slot for slot in self._busy.values() if slot.listener == listener)
        if event & select.POLLIN:
            modes.answer(listener, [os.path.realpath(slot.folder.path)])
        else:
            self._close_listener(slot)

    def _close_listener(self, slot: Slot) -> None:
        if slot.listener is not None:
            self._events.unregister(slot.listener)
            os.close(slot.listener)
            slot.listener = None

    def _watch(self, slot: Slot) -> None:
        if slot.exit_code is None and (
            scratch.is_overfull(slot.folder.path, slot.pid, self._settings["scratch_bytes"])
            or _threads(slot.pid) > MAX_THREADS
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
            self._close_listener(slot)

    def _become_child(
        self, slot: Slot, attached: list[int], to_parent: socket.socket | None, filters: "_Filters | None"
    ) -> NoReturn:
        try:
            locks, folder = self._locks, slot.folder
            if to_parent and filters:
                # Only the child itself can name its own entry in /proc.
                folder = Folder(
                    folder.path, kernel.make_ruleset([*self._settings["readable"], *OWN_FACTS], folder.path)
                )
                # Where the host has no listener to give, such calls are refused as they are for any other child.
                with suppress(OSError):
                    socket.send_fds(to_parent, [b" "], [kernel.listen_with(filters[0])])
                    locks = filters[1]
                to_parent.close()
            os.dup2(1, 2)
            for number, descriptor in zip((CHANNEL, 1), attached, strict=False):
                os.dup2(descriptor, number)
            try:
                self._lock_down(folder, locks)
            except OSError as error:
                self._wire.send(b"refused", str(error).encode())
                raise
            # Said before any untrusted code is read, so it cannot be forged.
            os.write(CHANNEL, READY)
            role, _, job = self._wire.receive().partition(b"\n")
            ROLES[role](self._wire, job)
        finally:
            os._exit(1)

    def _lock_down(self, folder: Folder, locks: "kernel.Locks | None") -> None:
        if sys.platform == "linux":
            kernel.die_with_parent()
        if locks and folder.ruleset is not None:
            os.dup2(folder.ruleset, CHANNEL + 1)
            os.closerange(CHANNEL + 2, MAX_OPEN_FILES)
            locks.close(CHANNEL + 1)
            os.close(CHANNEL + 1)
        else:
            os.closerange(CHANNEL + 1, MAX_OPEN_FILES)
            os.setsid()


@cache
def _filters_for_file_changes() -> "_Filters":
    asking, allowing = seccomp.assemble_for_file_changes(os.uname().machine)
    return asking, kernel.Locks(allowing)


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
    allowances.cap_thread_stacks(settings["memory_bytes"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (settings["scratch_bytes"],) * 2)
    resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES,) * 2)
    if sys.platform == "linux":  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_AS, (settings["memory_bytes"],) * 2)
    # An ignored signal is inherited from whoever started keyvet, and Python makes an exception of SIGINT.
    for number in (signal.SIGPROF, signal.SIGCHLD, signal.SIGINT):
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
