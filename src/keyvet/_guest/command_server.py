"""The command server: it runs one command at a time, locked down, and watches all that the command starts.

A sanitizer cannot live under a limit on address space, and a compiler needs processes. So the server does not leave
those limits to the kernel. It measures the command's process group as it runs, and kills the group if it passes one.

A job may name a file for standard output. That is for graded programs, whose output may be large. The program still
prints to a pipe, which the server copies to the file, since to open a file again as /dev/stdout would erase it. Such a
job's standard error has no limit, and only its two ends are kept.
"""

import fcntl
import gc
import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from typing import BinaryIO, NamedTuple

from keyvet._guest.command_start import Job, Walls, start, tree_for
from keyvet._guest.lockdown import scratch, seccomp
from keyvet._guest.wire import MAXRSS_BYTES, READ_BYTES, WATCH_SECONDS, Wire

if sys.platform == "linux":
    from keyvet._guest.lockdown import file_changes, file_tree, kernel

MAX_THREADS = 256
# A longer wait than was asked for means that this process was held up, which is not the command's doing.
MAX_CHARGED_WAIT_SECONDS = 4 * WATCH_SECONDS
# The pipe to a file. At this size, those of 200 workers fit in what Linux allows to all the pipes of one user.
PIPE_BYTES = 256 << 10
# The time for which a little output is left to gather. To wake the server at each line would slow a program down.
GATHER_SECONDS = 0.001

# The limits that the kernel enforces, by the exit code that they give.
_LIMITS_BY_EXIT_CODE = {-signal.SIGXCPU: "timeout", -signal.SIGXFSZ: "quota"}


class GroupUsage(NamedTuple):
    """What the processes of a group are using."""

    pids: list[int]
    threads: int
    cpu_seconds: float
    memory_bytes: int


class Filters(NamedTuple):
    """The seccomp filters for a command that may start processes, and for one that may not.

    `tree_folder` is the server's own folder if each command is to get a file tree, and None if it gets Landlock.
    """

    command: bytes
    single_process: bytes
    tree_folder: str | None


class WatchedCommand:
    """One run of a command. `filters` is None if the command is not to be locked down."""

    def __init__(self, job: Job, filters: Filters | None, control: int) -> None:
        self._job = job
        self._filter = None
        if filters:
            self._filter = filters.single_process if job["single_process"] else filters.command
        self._tree_folder = filters.tree_folder if filters else None
        self._control = control
        self._listener = -1
        self._output: dict[int, bytearray] = {}
        # The pipe that is copied to the job's file, that file, and the size of the latest copy.
        self._copied_pipe = -1
        self._file: BinaryIO | None = None
        self._copied_bytes = 0

    def run(self) -> tuple[Job, list[bytearray]]:
        """Run the command to its end. Gives the report, and its standard output and standard error."""
        with ExitStack() as stack:
            walls = Walls(self._filter, None) if self._filter else None
            if walls and self._tree_folder:
                tree = tree_for(self._job, self._tree_folder)
                stack.callback(tree.remove)
                stack.callback(_restore_modes, self._job)
                walls = walls._replace(tree=tree)
            with ExitStack() as writing_ends:
                pid, ours = start(self._job, walls, self._open_output(stack, writing_ends))
            started = time.monotonic()
            stack.enter_context(ours)
            stopped = None
            try:
                failure = self._await_start(ours, stack)
                if not failure:
                    stopped = self._watch(pid, stack)
            finally:
                wall_seconds = time.monotonic() - started
                exit_code, seconds, peak_bytes = _kill_group(pid)
            for reader in self._output:
                os.set_blocking(reader, False)
                with suppress(BlockingIOError):
                    while self._read_output(reader):
                        pass
        if not stopped:  # it may have passed a limit since it was last measured
            final_usage = GroupUsage(pids=[], threads=0, cpu_seconds=seconds, memory_bytes=peak_bytes)
            stopped = self._limit_passed(final_usage) or _LIMITS_BY_EXIT_CODE.get(exit_code)
        report = {
            "exit_code": exit_code,
            "stopped": stopped,
            "seconds": seconds,
            "wall_seconds": wall_seconds,
            **failure,
        }
        return report, [kept[: self._job["output_bytes"]] for kept in self._output.values()]

    def _open_output(self, stack: ExitStack, writing_ends: ExitStack) -> list[int]:
        """Give the descriptors that become the command's standard output and standard error."""
        readers, writers = map(list, zip(os.pipe(), os.pipe(), strict=True))
        for reader, writer in zip(readers, writers, strict=True):
            self._output[reader] = bytearray()
            stack.callback(os.close, reader)
            writing_ends.callback(os.close, writer)
        if self._job["stdout"]:
            self._file = stack.enter_context(open(self._job["stdout"], "ab"))  # noqa: SIM115
            self._copied_pipe = readers[0]
            with suppress(AttributeError, OSError):  # the usual size is only slower
                fcntl.fcntl(readers[0], fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            # With no filter to keep the pipe blocking, a right Node.js program could lose the end of its output.
            if self._job["single_process"] and not self._filter:
                writers[0] = self._file.fileno()
        return writers

    def _await_start(self, channel: socket.socket, stack: ExitStack) -> Job:
        """Wait until the command has started. Gives why it could not, or an empty dict.

        The channel closes as the command starts, so nothing that comes over it can be the command's own.
        """
        received = b""
        while True:
            chunk, attached, _, _ = socket.recv_fds(channel, READ_BYTES, 1)
            if attached:
                self._listener = attached[0]
                stack.callback(os.close, self._listener)
            if not chunk:
                failure: Job = json.loads(received.strip() or b"{}")
                return failure
            received += chunk

    def _watch(self, pid: int, stack: ExitStack) -> str | None:
        """Watch the command until it ends. Gives the limit that it passed, if that comes first."""
        events = select.poll()
        for descriptor in (self._control, *self._output):
            events.register(descriptor, select.POLLIN)
        if self._listener >= 0:
            events.register(self._listener, select.POLLIN)
        with suppress(AttributeError, OSError):  # without it, the end is noticed at the next watch
            process = os.pidfd_open(pid)
            stack.callback(os.close, process)
            events.register(process, select.POLLIN)
        waited = last_measured = 0.0
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            started = time.monotonic()
            for descriptor, event in self._next_events(events):
                if descriptor == self._control:
                    raise EOFError  # the host says nothing during a run, so it has gone
                if descriptor == self._listener and event & select.POLLIN:
                    file_changes.handle_notification(descriptor, self._job["writable"])
                elif descriptor not in self._output or not self._read_output(descriptor):
                    events.unregister(descriptor)
            if self._is_output_too_long():
                return "oversized"
            # A pipe that had filled up means that the command was waiting for this process.
            longest = GATHER_SECONDS if self._copied_bytes >= PIPE_BYTES // 2 else MAX_CHARGED_WAIT_SECONDS
            waited += min(time.monotonic() - started, longest)
            overtime = waited - self._job["wall_seconds"]
            if overtime > 0 and overtime > min(_seconds_without_a_cpu(pid), self._job["excused_seconds"]):
                return "timeout"
            if waited - last_measured >= WATCH_SECONDS:
                last_measured = waited
                is_alone = bool(self._filter and self._job["single_process"])
                limit = self._limit_passed(_group_usage(pid, is_alone))
                if limit:
                    return limit
        return None

    def _next_events(self, events: "select.poll") -> list[tuple[int, int]]:
        """Wait for something to do. Just after a small copy to the file, more output is not yet a reason to wake."""
        should_gather = 0 < self._copied_bytes < PIPE_BYTES // 8
        self._copied_bytes = 0
        if not should_gather:
            return events.poll(WATCH_SECONDS * 1000)
        events.modify(self._copied_pipe, 0)
        found = events.poll(GATHER_SECONDS * 1000)
        events.modify(self._copied_pipe, select.POLLIN)
        return found

    def _read_output(self, reader: int) -> bool:
        """Read a chunk from one of the command's pipes. Gives whether to go on reading that pipe."""
        if self._file and reader == self._copied_pipe:
            chunk = os.read(reader, PIPE_BYTES)
            self._copied_bytes = self._file.write(chunk)
            self._file.flush()
        else:
            chunk = os.read(reader, READ_BYTES)
            kept = self._output[reader]
            kept += chunk
            if self._file:
                each_end = self._job["kept_error_bytes"]
                del kept[each_end:-each_end]
        return bool(chunk) and not self._is_output_too_long()

    def _is_output_too_long(self) -> bool:
        if self._job["stdout"]:
            return bool(os.path.getsize(self._job["stdout"]) > self._job["output_bytes"])
        return any(len(kept) > self._job["output_bytes"] for kept in self._output.values())

    def _limit_passed(self, usage: GroupUsage) -> str | None:
        job = self._job
        if self._is_output_too_long():
            return "oversized"
        if usage.cpu_seconds > job["cpu_seconds"]:
            return "timeout"
        if usage.memory_bytes > job["memory_bytes"]:
            return "memory"
        room = job["scratch_bytes"] - sum(map(scratch.unlinked_bytes, usage.pids))
        if usage.threads > MAX_THREADS or not scratch.fits(job["writable"], room, job["scratch_entries"]):
            return "quota"
        return None


def _restore_modes(job: Job) -> None:
    """Let the host read and clear what a command has written. In a file tree, the command could set any mode."""
    for folder in job["writable"]:
        os.chmod(folder, 0o700)
    scratch.make_removable(job["writable"])


def _group_usage(group: int, is_alone: bool) -> GroupUsage:
    """Measure a process group, or its leader if that `is_alone`. Nothing is seen where there is no /proc."""
    pids = []
    threads = ticks = pages = 0
    entries = [str(group)]
    if not is_alone and os.path.isdir("/proc"):
        entries = os.listdir("/proc")
    for pid in filter(str.isdigit, entries):
        with suppress(OSError, IndexError):
            fields = _status_of(pid)
            if int(fields[2]) == group:
                ticks += sum(map(int, fields[11:15]))
                threads += int(fields[17])
                thread, resident = _live_thread(pid, int(fields[21]))
                pids.append(int(thread))
                pages += resident
    return GroupUsage(pids, threads, ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE"))


def _seconds_without_a_cpu(group: int) -> float:
    """The longest that one thread of a process group has waited for a CPU, which is the doing of a busy machine."""
    nanoseconds = 0
    for pid in _group_usage(group, is_alone=False).pids:
        with suppress(OSError):  # it has just ended, or the kernel does not count this
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/schedstat", "rb") as file:
                    nanoseconds = max(nanoseconds, int(file.read().split()[1]))
    return nanoseconds / 1e9


def _status_of(pid: str) -> list[bytes]:
    """The fields of a process's or a thread's `stat` from the third, as proc(5) counts them."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def _live_thread(pid: str, pages: int) -> tuple[str, int]:
    """A thread that shows the process's memory and open files, and its resident pages, given those of the first.

    The first thread shows neither once it has ended, though the others may run on.
    """
    if not pages:
        for thread in _threads_of(pid):
            with suppress(OSError, IndexError):
                pages = int(_status_of(thread)[21])
            if pages:
                return thread, pages
    return pid, pages


def _threads_of(pid: str) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(f"/proc/{pid}/task")
    # gVisor stops listing them once the first has ended. In the server's own namespace, their ids follow that one's.
    found = []
    for thread in range(int(pid) + 1, int(pid) + MAX_THREADS):
        with suppress(OSError), open(f"/proc/{thread}/status", "rb") as file:
            if f"\nTgid:\t{pid}\n".encode() in file.read():
                found.append(str(thread))
    return found


def _kill_group(group: int) -> tuple[int, float, int]:
    """Kill a process group and wait for it. Gives its leader's exit code and peak memory, and the CPU time of all."""
    for kill in (os.kill, os.killpg):  # the leader may not have made its group yet
        with suppress(ProcessLookupError, PermissionError):
            kill(group, signal.SIGKILL)
    _, status, used = os.wait4(group, 0)
    seconds = used.ru_utime + used.ru_stime
    peak_bytes = used.ru_maxrss * MAXRSS_BYTES
    with suppress(ChildProcessError):
        while True:
            used = os.wait4(-group, 0)[2]
            seconds += used.ru_utime + used.ru_stime
    return os.waitstatus_to_exitcode(status), seconds, peak_bytes


def _prepare(settings: Job) -> Filters | None:
    """Set the server up. Gives the seccomp filters, if commands are to be locked down."""
    # The first process of a namespace can be sent only the signals that it handles.
    for number in (signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if sys.platform == "linux":
        kernel.adopt_orphans()
    if not settings["locked"]:
        return None
    if settings["file_trees"]:
        file_tree.prepare_server(settings["user_namespace"])
        file_rules = dict.fromkeys(seccomp.MODE_CHANGES.values(), seccomp.ALLOW)
    else:
        kernel.give_up_privileges()
        calls = seccomp.MODE_CHANGES
        if kernel.landlock_abi() < kernel.FIRST_ABI_WITH_MOVES:
            calls = calls | seccomp.RENAMES | seccomp.LINKS
        file_rules = dict.fromkeys(calls.values(), seccomp.NOTIFY_SERVER)
    may_signal = os.getpid() == 1 or kernel.landlock_abi() >= kernel.FIRST_ABI_WITH_SCOPES
    machine = os.uname().machine
    return Filters(
        seccomp.assemble(machine, seccomp.command_rules(may_signal, file_rules)),
        seccomp.assemble(machine, seccomp.single_process_rules(file_rules)),
        settings["root"] if settings["file_trees"] else None,
    )


def main() -> None:
    """Run the server on the channel that is this process's standard input."""
    wire = Wire(os.dup(0))
    settings = json.loads(wire.receive())
    try:
        filters = _prepare(settings)
        gc.enable()
        wire.send(b"ready")
        while True:
            report, output = WatchedCommand(json.loads(wire.receive()), filters, wire.descriptor).run()
            for message in (json.dumps(report).encode(), *output):
                wire.send(bytes(message))
    except EOFError:
        pass
    except OSError as error:
        print(error.strerror or error, file=sys.stderr)
    finally:
        with suppress(OSError):  # under bubblewrap the folder itself is a mount, and stays
            scratch.remove(settings["root"])
    sys.stderr.flush()
    os._exit(0)  # the host waits for this, and taking the interpreter apart would only delay it
