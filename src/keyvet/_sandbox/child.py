"""The host's end of one locked-down child process.

Whatever the child does, the host neither blocks nor fills its memory. It reads and writes without blocking, refuses a
message that is too large, and asks the fork server at intervals how much CPU time the child has used. A child that ends
or passes a limit raises `ChildStopped`, which is the program's fault. A failure of the sandbox raises `SandboxError`,
which never is.
"""

import marshal
import os
import re
import select
import signal
import time
from collections.abc import Callable

from msgspec import Struct

from keyvet._core.errors import SandboxError
from keyvet._core.limits import Limits, in_bytes
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._guest.wire import ENDED, INSPECT, READ_BYTES, STOP, WATCH_SECONDS, announced_size, frame, take_frame
from keyvet._sandbox.fork_server import ANSWER_SECONDS, ChildReport, ForkServer

# A longer wait than was asked for means that the host itself was held up, which is not the child's doing.
MAX_CHARGED_SECONDS = 4 * WATCH_SECONDS
# The host's watch is a backstop. Letting this many checks pass lets a child's own timer, which is exact, go off first.
GRACE_CHECKS = 2
# What a person or the system ends a process with.
KILLING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_ENDED = re.compile(ENDED + rb"\n(\d{1,9}\.\d+)")


class TimeBudget(Struct, gc=False):
    """The time that a child may take while the host waits for it, and how much of that has passed."""

    cpu_seconds: float
    wall_seconds: float
    check_interval: float = WATCH_SECONDS
    waited: float = 0.0
    # The value of `waited` at the latest check, and the child's CPU time at the first.
    checked_at: float = 0.0
    cpu_before: float | None = None


class ChildStopped(Exception):
    """The child has ended or passed a limit, through its own doing. `exit_report` is set if it simply exited."""

    def __init__(self, kind: OutcomeKind, detail: str = "", exit_report: ChildReport | None = None) -> None:
        self.exit_report = exit_report
        self.outcome = Outcome(kind, detail.encode())


class ChildKilled(Exception):
    """The child was killed, perhaps from outside. Nothing is to be concluded until it has run again."""


class Child:
    """One locked-down process, and the channel to it.

    It has its own scratch folder, unless it is to share another child's. One `with_extras` can also set the modes and
    times of files there, and read a few facts about itself in /proc. A script has a pipe for its standard output.
    `will_run_again` says whether its work would be done again if it were killed.
    """

    def __init__(
        self,
        server: ForkServer,
        limits: Limits,
        will_run_again: Callable[[], bool],
        share_folder_with: "Child | None" = None,
        with_extras: bool = False,
        is_script: bool = False,
    ) -> None:
        self.server = server
        self._will_run_again = will_run_again
        self._was_killed = False
        # A reply may hold its value twice, and two streams of output.
        self._max_message_bytes = 2 * in_bytes(limits.result_mb) + 2 * in_bytes(limits.output_mb) + READ_BYTES
        self._token: int
        self._printed = bytearray()
        self._output: int | None = None
        writer = None
        if is_script:
            self._output, writer = os.pipe()
        other_token = share_folder_with._token if share_folder_with else None
        try:
            self._token, self._socket = server.start_child(other_token, with_extras, writer)
        except BaseException:
            self._close_output()
            raise
        finally:
            if writer is not None:
                os.close(writer)
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._is_ready = False
        # Whether it is a script that has ended and can take another input, and the CPU time of its earlier inputs.
        self.is_waiting = False
        self._seconds_before = 0.0

    @property
    def is_lost(self) -> bool:
        """Whether it was killed from outside, or its fork server has gone."""
        return self._was_killed or self.server.is_lost

    def send(self, *bodies: bytes) -> None:
        """Send messages. What the channel has no room for goes out during the next wait."""
        self._outgoing += b"".join(map(frame, bodies))
        self._flush()

    def receive(self, budget: TimeBudget) -> bytes:
        """Wait for the next message."""
        if not self._is_ready:
            self._await_lockdown()
        return self._next_message(budget)

    def read_to_end(self, budget: TimeBudget, max_bytes: int, repeats: bool) -> tuple[bytes, bytes, ChildReport]:
        """Wait for a script to exit, or if it `repeats` to say that it has ended.

        Gives all that it printed, any message that it left, and its report with the time of this input alone.
        """
        assert self._output is not None
        os.set_blocking(self._output, False)
        self._poll.register(self._output, select.POLLIN)
        self.is_waiting = False
        message = report = ended = None
        try:
            while not report and max(len(self._printed), len(self._incoming) - READ_BYTES) <= max_bytes:
                self._wait(budget)
                message = message or take_frame(self._incoming)
                if repeats and message and (ended := _ENDED.fullmatch(message)):
                    report = ChildReport(float(ended[1]), over_quota=False, exit_code=0)
        except ChildStopped as stopped:
            if stopped.exit_report is None:
                raise
            report = stopped.exit_report
        while report and len(self._printed) <= max_bytes and self._read_output():
            pass
        if not report or len(self._printed) > max_bytes:
            raise ChildStopped(OutcomeKind.OVERSIZED)
        printed, self._printed = bytes(self._printed), bytearray()
        self.is_waiting = bool(ended) and self._output is not None
        seconds, self._seconds_before = max(report.cpu_seconds - self._seconds_before, 0.0), report.cpu_seconds
        report = report._replace(cpu_seconds=seconds)
        return printed, message or take_frame(self._incoming) or b"", report

    def check_quota(self) -> None:
        """Raise `ChildStopped` if the child has used too much scratch space or too many threads."""
        if self.server.report(INSPECT, self._token).over_quota:
            raise self._stop()

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._socket.close()
            self._close_output()
            self.server.release(self._token)

    def _close_output(self) -> None:
        if self._output is not None:
            os.close(self._output)
            self._output = None

    def _read_output(self) -> bool:
        """Read some of what a script has printed. Gives whether there was anything."""
        if self._output is None:
            return False
        try:
            chunk = os.read(self._output, READ_BYTES)
        except BlockingIOError:
            return False
        if not chunk:
            self._poll.unregister(self._output)
            self._close_output()
        self._printed += chunk
        return bool(chunk)

    def _await_lockdown(self) -> None:
        try:
            word, _, why = self._next_message(TimeBudget(ANSWER_SECONDS, ANSWER_SECONDS)).partition(b"\n")
        except ChildStopped as stopped:
            word = b""
            why = b"a child ended before it was locked down: " + stopped.outcome.value
        if word != b"ready":
            raise SandboxError(why.decode(errors="replace"))
        self._is_ready = True

    def _next_message(self, budget: TimeBudget) -> bytes:
        while (body := take_frame(self._incoming)) is None:
            if announced_size(self._incoming) > self._max_message_bytes:
                raise ChildStopped(OutcomeKind.OVERSIZED)
            self._wait(budget)
        return body

    def _wait(self, budget: TimeBudget) -> None:
        """Move what data can be moved within one interval, and charge the wait to the budget."""
        started = time.monotonic()
        for descriptor, _ in self._poll.poll(budget.check_interval * 1000):
            if descriptor == self._output:
                self._read_output()
            else:
                self._exchange()
        budget.waited += min(time.monotonic() - started, MAX_CHARGED_SECONDS)
        if budget.waited - budget.checked_at >= budget.check_interval:
            self._check_time(budget)

    def _exchange(self) -> None:
        if self._outgoing:
            self._flush()
        try:
            chunk = self._socket.recv(READ_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            chunk = b""
        if not chunk:
            raise self._stop()
        self._incoming += chunk

    def _flush(self) -> None:
        try:
            del self._outgoing[: self._socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outgoing.clear()  # the next read says why
        events = select.POLLIN
        if self._outgoing:
            events |= select.POLLOUT
        self._poll.modify(self._socket, events)

    def _check_time(self, budget: TimeBudget) -> None:
        budget.checked_at = budget.waited
        used = self.server.report(INSPECT, self._token).cpu_seconds
        if budget.cpu_before is None:
            budget.cpu_before = used
        if used - budget.cpu_before > budget.cpu_seconds + GRACE_CHECKS * budget.check_interval:
            raise ChildStopped(OutcomeKind.TIMEOUT)
        if budget.waited > budget.wall_seconds:
            raise ChildStopped(OutcomeKind.TIMEOUT, "ran out of wall time")

    def _stop(self) -> ChildStopped:
        """Stop the child, and give the exception that says what became of it."""
        report = self.server.report(STOP, self._token)
        if report.over_quota:
            return ChildStopped(OutcomeKind.QUOTA)
        if report.exit_code == -signal.SIGPROF:
            return ChildStopped(OutcomeKind.TIMEOUT)
        if report.exit_code >= 0:
            return ChildStopped(OutcomeKind.CRASHED, f"exited with status {report.exit_code}", report)
        if -report.exit_code in KILLING_SIGNALS and self._will_run_again():
            self._was_killed = True
            raise ChildKilled
        if report.exit_code == -signal.SIGKILL:
            return ChildStopped(OutcomeKind.CRASHED, "was killed, or closed its channel")
        return ChildStopped(
            OutcomeKind.CRASHED, f"died of signal {-report.exit_code} ({signal.strsignal(-report.exit_code)})"
        )


def job_message(role: str, cpu_seconds: float, result_bytes: int, **details: object) -> bytes:
    """The first message to a child, which says what program to run and within which limits.

    With no `details`, the job is to load nothing, which shows that a locked-down child can work at all.
    """
    job = {
        "code": "",
        "entry_point": None,
        "cpu_seconds": cpu_seconds,
        "result_bytes": result_bytes,
        "output_bytes": 0,
        "packages": (),
        "random_seed": None,
        "seconds_ahead": 0,
        "uses_pools": False,
        "stateless": False,
    }
    # marshal is only ever read by the sandbox, never from it.
    return f"{role}\n".encode() + marshal.dumps(job | details)


def has_loaded(reply: bytes) -> bool:
    return reply.startswith(b"returned")
