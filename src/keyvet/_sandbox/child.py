"""The host's end of one locked-down child. Whatever the child does, the host neither blocks nor overfills."""

import os
import select
import signal
import time
from collections.abc import Callable

from msgspec import Struct

from keyvet._core.errors import SandboxError
from keyvet._core.limits import Limits, in_bytes
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._guest.wire import INSPECT, READ_BYTES, STOP, WATCH_SECONDS, announced_size, frame, take_frame
from keyvet._sandbox.fork_server import ANSWER_SECONDS, ForkServer, Report

# A longer wait than was asked for means that the host itself was held up, which is not the child's doing.
LONGEST_CHARGE_SECONDS = 4 * WATCH_SECONDS
# The host's watch is a backstop. Letting this many looks pass lets a child's own timer, which is exact, go off first.
GRACE_LOOKS = 2
# What a person or the system ends a process with.
KILLING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Allowance(Struct, gc=False):
    """The time that a child may take while the host waits for it."""

    cpu_seconds: float
    wall_seconds: float
    seconds_between_looks: float = WATCH_SECONDS
    waited: float = 0.0
    inspected: float = 0.0
    cpu_before: float | None = None


class Ended(Exception):
    """The child is gone, through its own doing."""

    def __init__(self, kind: OutcomeKind, words: str = "", exited: Report | None = None) -> None:
        self.exited = exited
        self.outcome = Outcome(kind, words.encode())


class Killed(Exception):
    """The child was killed, perhaps from outside. Nothing is to be concluded until it has run again."""


class Child:
    """One locked-down process. `will_run_again` says whether its work would be done again if it were killed.

    It has its own scratch folder, unless it is started `beside` another child. One `with_extras` can also set the
    modes and times of files there, and read a few facts about itself in /proc.
    A script has a pipe for its standard output.
    """

    def __init__(
        self,
        worker: ForkServer,
        limits: Limits,
        will_run_again: Callable[[], bool],
        beside: "Child | None" = None,
        with_extras: bool = False,
        is_script: bool = False,
    ) -> None:
        self.worker = worker
        self._will_run_again = will_run_again
        self._was_killed = False
        # A reply may hold its value twice, and two streams of output.
        self._most_bytes = 2 * in_bytes(limits.result_mb) + 2 * in_bytes(limits.output_mb) + READ_BYTES
        self._token: int
        self._output: int | None
        self._output, writer = os.pipe() if is_script else (None, None)
        self._printed = bytearray()
        try:
            self._token, self._socket = worker.start_child(beside._token if beside else None, with_extras, writer)
        except BaseException:
            self._close_output()
            raise
        finally:
            if writer is not None:
                os.close(writer)
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._is_ready = False

    @property
    def is_lost(self) -> bool:
        return self._was_killed or self.worker.is_lost

    def send(self, *bodies: bytes) -> None:
        self._outgoing += b"".join(map(frame, bodies))
        self._flush()

    def receive(self, allowance: Allowance) -> bytes:
        if not self._is_ready:
            self._await_lockdown()
        return self._next(allowance)

    def read_to_end(self, allowance: Allowance, most_bytes: int) -> tuple[bytes, bytes, Report]:
        """All that a script prints until it exits, and any message that it left on its channel."""
        assert self._output is not None
        os.set_blocking(self._output, False)
        self._poll.register(self._output, select.POLLIN)
        try:
            while max(len(self._printed), len(self._incoming) - READ_BYTES) <= most_bytes:
                self._wait(allowance)
        except Ended as ended:
            if ended.exited is None:
                raise
            while len(self._printed) <= most_bytes and self._read_output():
                pass
            if len(self._printed) <= most_bytes:
                return bytes(self._printed), take_frame(self._incoming) or b"", ended.exited
        raise Ended(OutcomeKind.OVERSIZED)

    def check_quota(self) -> None:
        if self.worker.report(INSPECT, self._token).over_quota:
            raise self._ended()

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._socket.close()
            self._close_output()
            self.worker.release(self._token)

    def _close_output(self) -> None:
        if self._output is not None:
            os.close(self._output)
            self._output = None

    def _read_output(self) -> bool:
        """Gives whether there was anything to read."""
        try:
            chunk = b"" if self._output is None else os.read(self._output, READ_BYTES)
        except BlockingIOError:
            return False
        if not chunk and self._output is not None:
            self._poll.unregister(self._output)
            self._close_output()
        self._printed += chunk
        return bool(chunk)

    def _await_lockdown(self) -> None:
        try:
            word, _, why = self._next(Allowance(ANSWER_SECONDS, ANSWER_SECONDS)).partition(b"\n")
        except Ended as ended:
            word, why = b"", b"a child ended before it was locked down: " + ended.outcome.value
        if word != b"ready":
            raise SandboxError(why.decode(errors="replace"))
        self._is_ready = True

    def _next(self, allowance: Allowance) -> bytes:
        while (body := take_frame(self._incoming)) is None:
            if announced_size(self._incoming) > self._most_bytes:
                raise Ended(OutcomeKind.OVERSIZED)
            self._wait(allowance)
        return body

    def _wait(self, allowance: Allowance) -> None:
        started = time.monotonic()
        for descriptor, _ in self._poll.poll(allowance.seconds_between_looks * 1000):
            if descriptor == self._output:
                self._read_output()
            else:
                self._exchange()
        allowance.waited += min(time.monotonic() - started, LONGEST_CHARGE_SECONDS)
        if allowance.waited - allowance.inspected >= allowance.seconds_between_looks:
            self._inspect(allowance)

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
            raise self._ended()
        self._incoming += chunk

    def _flush(self) -> None:
        try:
            del self._outgoing[: self._socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outgoing.clear()  # the next read says why
        self._poll.modify(self._socket, select.POLLIN | (select.POLLOUT if self._outgoing else 0))

    def _inspect(self, allowance: Allowance) -> None:
        allowance.inspected = allowance.waited
        used = self.worker.report(INSPECT, self._token).cpu_seconds
        if allowance.cpu_before is None:
            allowance.cpu_before = used
        is_over = used - allowance.cpu_before > allowance.cpu_seconds + GRACE_LOOKS * allowance.seconds_between_looks
        if is_over or allowance.waited > allowance.wall_seconds:
            raise Ended(OutcomeKind.TIMEOUT, "" if is_over else "ran out of wall time")

    def _ended(self) -> Ended:
        report = self.worker.report(STOP, self._token)
        if report.over_quota:
            return Ended(OutcomeKind.QUOTA)
        if report.exit_code == -signal.SIGPROF:
            return Ended(OutcomeKind.TIMEOUT)
        if report.exit_code >= 0:
            return Ended(OutcomeKind.CRASHED, f"exited with status {report.exit_code}", report)
        if -report.exit_code in KILLING_SIGNALS and self._will_run_again():
            self._was_killed = True
            raise Killed
        if report.exit_code == -signal.SIGKILL:
            return Ended(OutcomeKind.CRASHED, "was killed, or closed its channel")
        return Ended(OutcomeKind.CRASHED, f"died of signal {-report.exit_code} ({signal.strsignal(-report.exit_code)})")
