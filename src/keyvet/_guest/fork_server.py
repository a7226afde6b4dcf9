"""The fork server: it forks a locked-down child when the host asks, watches it, and reports how it ended.

A fork takes about a tenth of the time of starting Python. So the server does once all that it can for its children,
and they inherit the result. It never holds a program, a suite or the user's environment. A child gets its job over a
channel of its own, after it has locked itself down.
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
from importlib.machinery import ModuleSpec
from itertools import count
from typing import Any, NamedTuple, NoReturn

from keyvet._guest.lockdown import scratch, seccomp
from keyvet._guest.program import coverage_run, functions, loading, script
from keyvet._guest.suite import child as suite_child
from keyvet._guest.wire import (
    CHILD_REPORT,
    CONTROL_REQUEST,
    MAX_OPEN_FILES,
    OWN_FOLDER,
    RELEASE,
    START,
    STOP,
    WATCH_SECONDS,
    Wire,
    frame,
)

if sys.platform == "linux":
    from keyvet._guest.lockdown import file_changes, kernel
    from keyvet._guest.lockdown.file_tree import FileTree, prepare_server

    # The filter that notifies the server of a child's changes to files, and the one that follows it.
    _Filters = tuple[bytes, kernel.Confinement]

# What a child runs, by the first word that the host sends it.
ROLES = {
    b"program": functions.serve,
    b"script": script.serve,
    b"suite": suite_child.serve,
    b"coverage": coverage_run.serve,
}
# The descriptor of a child's channel to the host.
CHANNEL = 3
READY = frame(b"ready")
# Room for any thread pool, and too few to use up the machine's process ids.
MAX_THREADS = 256
# Warming up costs as much as it saves this many children, and a small run has fewer.
WARM_UP_AFTER = 12
# What libraries read to size their pools of threads, and to find the shared objects that are loaded.
MACHINE_FILES, OWN_MAPS = ("/proc/cpuinfo", "/proc/meminfo"), "maps"
# The entry in a child's own folder of /proc through which it opens /dev/stdin and /dev/stdout.
OWN_DESCRIPTORS = "fd"
NO_RENAMES = "this kernel's Landlock, which is ABI 1, cannot rename a file into another folder by itself"
# What short programs import most, loaded once so that no child pays for it.
PRELOADED = ("bisect", "collections", "copy", "functools", "heapq", "itertools", "math", "re", "string", "typing")


class ScratchFolder(NamedTuple):
    """A scratch folder, with the Landlock ruleset or the file tree that confines a child to it."""

    path: str
    ruleset: int | None = None
    tree: "FileTree | None" = None


class BorrowedModules:
    """An import finder for the modules that another Python takes from keyvet's, by the file or folder of each."""

    def __init__(self, places: dict[str, str]) -> None:
        self._places = places

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        place = self._places.get(name)
        if place is None:
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, os.path.join(place, "__init__.py") if os.path.isdir(place) else place)


class ForkedChild:
    """The server's record of one child. With `shares_folder`, its folder belongs to another child."""

    def __init__(self, folder: ScratchFolder, shares_folder: bool) -> None:
        self.folder = folder
        self.shares_folder = shares_folder
        self.pid = 0
        self.exit_code: int | None = None
        self.over_quota = False
        # The descriptor on which its seccomp filter asks the server to change a file.
        self.listener: int | None = None


class ForkServerLoop:
    """The server's children, their scratch folders, and the loop that handles the host's requests."""

    def __init__(self, control: socket.socket, settings: dict[str, Any]) -> None:
        self._control = control
        self._settings = settings
        self._confinement: kernel.Confinement | None = None
        self._home = ""
        self._wire = Wire(CHANNEL)
        self._events = select.poll()
        self._children: dict[int, ForkedChild] = {}
        self._free_folders: list[ScratchFolder] = []
        self._folder_names = map(str, count())
        self._makes_renames = False
        if settings["locked"]:
            self._confinement = kernel.Confinement(seccomp.assemble(os.uname().machine))
        if settings["file_trees"]:
            prepare_server(settings["user_namespace"])
        elif settings["locked"]:
            kernel.give_up_privileges()
            self._makes_renames = kernel.landlock_abi() < kernel.FIRST_ABI_WITH_MOVES
        self._free_folders.append(self._new_folder())

    def serve(self) -> None:
        """Handle requests, and check the children's quotas between them, until the host hangs up."""
        self._events.register(self._control, select.POLLIN)
        next_watch = 0.0
        while True:
            timeout = WATCH_SECONDS * 1000 if self._children else None
            for descriptor, event in self._events.poll(timeout):
                if descriptor != self._control.fileno():
                    self._change_file(descriptor, event)
                    continue
                request, attached, _, _ = socket.recv_fds(self._control, CONTROL_REQUEST.size, 2)
                if not request:
                    return
                self._handle(request, attached)
                break  # the other events may be of a child that has now gone
            if time.monotonic() >= next_watch:
                for child in self._children.values():
                    self._enforce_quota(child)
                next_watch = time.monotonic() + WATCH_SECONDS

    def stop_all(self) -> None:
        for child in self._children.values():
            self._stop(child)

    def _handle(self, request: bytes, attached: list[int]) -> None:
        action, token, beside, with_extras = CONTROL_REQUEST.unpack(request)
        if action == START:
            if token == WARM_UP_AFTER:
                functions.warm_up()
            if beside == OWN_FOLDER:
                child = ForkedChild(self._take_folder(), shares_folder=False)
            else:
                child = ForkedChild(self._children[beside].folder, shares_folder=True)
            self._start(child, attached, with_extras)
            self._children[token] = child
            return
        child = self._children[token]
        if action == RELEASE:
            self._release(self._children.pop(token))
            return
        self._enforce_quota(child)
        seconds = _cpu_seconds(child.pid)
        if action == STOP:
            self._stop(child)
        self._control.sendall(CHILD_REPORT.pack(seconds, child.over_quota, child.exit_code or 0))

    def _take_folder(self) -> ScratchFolder:
        if self._free_folders:
            return self._free_folders.pop()
        return self._new_folder()

    def _new_folder(self) -> ScratchFolder:
        path = os.path.join(self._settings["root"], next(self._folder_names))
        os.mkdir(path, 0o700)
        if not self._confinement:
            return ScratchFolder(path)
        if self._settings["file_trees"]:
            readable = [*self._settings["readable"], *MACHINE_FILES]
            name, root = os.path.basename(path), self._settings["root"]
            return ScratchFolder(path, tree=FileTree(name, readable, [path], root, (OWN_DESCRIPTORS, OWN_MAPS)))
        return ScratchFolder(path, kernel.make_ruleset(self._settings["readable"], path))

    def _release(self, child: ForkedChild) -> None:
        """Stop a child. If its folder is its own, also stop all who share that, and empty it for reuse."""
        self._stop(child)
        if not child.shares_folder:
            for other in self._children.values():
                if other.folder is child.folder:
                    self._stop(other)
            scratch.empty(child.folder.path)
            if child.folder.tree:  # only there could the child set the mode of the folder itself
                os.chmod(child.folder.path, 0o700)
            self._free_folders.append(child.folder)

    def _start(self, child: ForkedChild, attached: list[int], with_extras: bool) -> None:
        """Fork a child. `attached` has its channel, and for a script its standard output."""
        if child.folder.path != self._home:
            os.chdir(child.folder.path)
            os.environ["HOME"] = os.environ["TMPDIR"] = self._home = child.folder.path
        ours = theirs = notifying = None
        confinement = self._confinement
        if child.folder.tree:
            if with_extras:
                confinement = _filters_for_file_changes(with_extras, makes_renames=False)[1]
        elif confinement and (with_extras or self._makes_renames):
            ours, theirs = socket.socketpair()  # for the child to send its listener back
            notifying = theirs, _filters_for_file_changes(with_extras, self._makes_renames)
        child.pid = os.fork()
        if child.pid == 0:
            self._become_child(child.folder, attached, with_extras, confinement, notifying)
        for descriptor in attached:
            os.close(descriptor)
        if ours and theirs:
            theirs.close()
            with ours:
                _, listeners, _, _ = socket.recv_fds(ours, 1, 1)
            if listeners:
                child.listener = listeners[0]
                self._events.register(child.listener, select.POLLIN)

    def _change_file(self, listener: int, event: int) -> None:
        child = next(child for child in self._children.values() if child.listener == listener)
        if event & select.POLLIN:
            file_changes.handle_notification(listener, [os.path.realpath(child.folder.path)])
        else:
            self._close_listener(child)

    def _close_listener(self, child: ForkedChild) -> None:
        if child.listener is not None:
            self._events.unregister(child.listener)
            os.close(child.listener)
            child.listener = None

    def _enforce_quota(self, child: ForkedChild) -> None:
        if child.exit_code is not None:
            return
        is_overfull = scratch.is_overfull(child.folder.path, child.pid, self._settings["scratch_bytes"])
        if is_overfull or _thread_count(child.pid) > MAX_THREADS:
            child.over_quota = True
            self._stop(child)

    def _stop(self, child: ForkedChild) -> None:
        if child.exit_code is None:
            os.kill(child.pid, signal.SIGKILL)
            if not self._confinement:  # only then could it start processes of its own
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
            child.exit_code = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
            self._close_listener(child)

    def _become_child(
        self,
        folder: ScratchFolder,
        attached: list[int],
        with_extras: bool,
        confinement: "kernel.Confinement | None",
        notifying: "tuple[socket.socket, _Filters] | None",
    ) -> NoReturn:
        """In the new process: lock down, tell the host so, and run the role that it sends."""
        try:
            failure = None
            if notifying:
                try:
                    confinement = _notify_server(*notifying)
                except OSError as error:
                    # Changes of mode are then refused, as for any other child. But no right program may fail a rename.
                    if self._makes_renames:
                        failure = OSError(error.errno, f"{NO_RENAMES}, and {error.strerror}")
            os.dup2(1, 2)
            for number, descriptor in zip((CHANNEL, 1), attached, strict=False):
                os.dup2(descriptor, number)
            try:
                if failure:
                    raise failure
                self._lock_down(folder, with_extras, confinement)
            except OSError as error:
                self._wire.send(b"refused", (error.strerror or str(error)).encode())
                raise
            # Said before any untrusted code is read, so it cannot be forged.
            os.write(CHANNEL, READY)
            role, _, job = self._wire.receive().partition(b"\n")
            ROLES[role](self._wire, job)
        finally:
            os._exit(1)

    def _lock_down(self, folder: ScratchFolder, with_extras: bool, confinement: "kernel.Confinement | None") -> None:
        if folder.tree:
            folder.tree.enter(folder.path, (OWN_DESCRIPTORS, OWN_MAPS) if with_extras else (OWN_DESCRIPTORS,))
        elif folder.ruleset is None:
            os.setsid()
        elif with_extras:  # only the child itself can name its own entry in /proc
            readable = [*self._settings["readable"], *MACHINE_FILES, f"/proc/self/{OWN_MAPS}"]
            kernel.restrict(kernel.make_ruleset(readable, folder.path))
        else:
            kernel.restrict(folder.ruleset)
        if sys.platform == "linux":
            kernel.die_with_parent()
        os.closerange(CHANNEL + 1, MAX_OPEN_FILES)
        if confinement:
            confinement.apply()


def _notify_server(to_server: socket.socket, filters: "_Filters") -> "kernel.Confinement":
    """In a child: apply the first filter, and send the server its listener. Gives the filter to apply later."""
    with to_server:
        socket.send_fds(to_server, [b" "], [kernel.install_notifying_filter(filters[0])])
    return filters[1]


@cache
def _filters_for_file_changes(with_extras: bool, makes_renames: bool) -> "_Filters":
    calls = (seccomp.FILE_CHANGES if with_extras else {}) | (seccomp.RENAMES if makes_renames else {})
    notifying, allowing = seccomp.assemble_for_file_changes(os.uname().machine, calls)
    return notifying, kernel.Confinement(allowing)


def _cpu_seconds(pid: int) -> float:
    """All threads' CPU time, from the clock that clock_getcpuclockid would give. 0 where there is none."""
    if sys.platform == "linux":
        with suppress(OSError):
            return time.clock_gettime((~pid << 3) | 2)
    return 0.0


def _thread_count(pid: int) -> int:
    try:
        return os.stat(f"/proc/{pid}/task").st_nlink - 2
    except OSError:
        return 1


def _prepare(settings: dict[str, Any]) -> None:
    """Do once, in the server, everything that each child would otherwise do for itself."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    sys.path[:] = settings["import_path"]
    if settings["borrowed"]:
        sys.meta_path.insert(0, BorrowedModules(settings["borrowed"]))
    sys.argv[:] = ["solution.py"]
    site.setquit()
    warnings.simplefilter("ignore")
    for name in PRELOADED:
        importlib.import_module(name)
    if settings["frameworks"]:
        from keyvet._guest.suite import frameworks

        frameworks.import_frameworks()
    loading.cap_thread_stacks(settings["memory_bytes"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (settings["scratch_bytes"],) * 2)
    resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES,) * 2)
    if sys.platform == "linux":  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_AS, (settings["memory_bytes"],) * 2)
    # Under the limits, as in a child. If one fails, so does this server, and the host then uses one without them.
    for name in settings["libraries"]:
        importlib.import_module(name)
    # An ignored signal is inherited from whoever started keyvet, and Python makes an exception of SIGINT.
    for number in (signal.SIGPROF, signal.SIGCHLD, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    gc.freeze()  # so that a child's collector does not copy the server's pages
    gc.enable()


def main() -> None:
    """Run the server on the channel that is this process's standard input."""
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    wire = Wire(control.fileno())
    settings = json.loads(wire.receive())
    server = None
    try:
        _prepare(settings)
        server = ForkServerLoop(control, settings)
        wire.send(b"ready")
        server.serve()
    except OSError as error:
        print(error.strerror or error, file=sys.stderr)
    finally:
        if server:
            server.stop_all()
        with suppress(OSError):  # under bubblewrap it is a mount, and goes with the namespace
            scratch.remove(settings["root"])
    sys.stderr.flush()
    os._exit(0)  # taking the interpreter apart is a tenth of a small run
