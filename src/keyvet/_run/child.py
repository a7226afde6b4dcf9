"""The host's end of one locked-down child. Whatever the child does, the host neither blocks nor overfills."""

import select
import signal
import time

from msgspec import Struct

from keyvet._errors import SandboxError
from keyvet._guest.control import INSPECT, STOP, WATCH_SECONDS
from keyvet._guest.wire import READ_BYTES, announced_size, frame, take_frame
from keyvet._run.limits import Limits, in_bytes
from keyvet._run.observations import Kind, Outcome
from keyvet._run.worker import ANSWER_SECONDS, Report, Worker

# A longer wait than was asked for means that the host itself was held up, which is not the child's doing.
LONGEST_CHARGE_SECONDS = 4 * WATCH_SECONDS
# The host's watch is a backstop. Letting this many looks pass lets a child's own timer, which is exact, go off first.
GRACE_LOOKS = 2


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

    def __init__(self, kind: Kind, words: str = "", exited: Report | None = None) -> None:
        self.exited = exited
        self.outcome = Outcome(kind, words.encode())


class Child:
    def __init__(self, worker: Worker, limits: Limits) -> None:
        self._worker = worker
        # A reply may hold its value twice, and two streams of output.
        self._most_bytes = 2 * in_bytes(limits.result_mb) + 2 * in_bytes(limits.output_mb) + READ_BYTES
        self._token, self._socket = worker.start_child()
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._is_ready = False

    def send(self, *bodies: bytes) -> None:
        self._outgoing += b"".join(map(frame, bodies))
        self._flush()

    def receive(self, allowance: Allowance) -> bytes:
        if not self._is_ready:
            self._await_lockdown()
        return self._next(allowance)

    def read_to_end(self, allowance: Allowance, most_bytes: int) -> tuple[bytes, Report]:
        """All that the child writes until it exits, for one whose channel is its standard output."""
        try:
            while len(self._incoming) <= most_bytes:
                self._wait(allowance)
        except Ended as ended:
            if ended.exited is None:
                raise
            return bytes(self._incoming), ended.exited
        raise Ended(Kind.OVERSIZED)

    def check_quota(self) -> None:
        if self._worker.report(INSPECT, self._token).over_quota:
            raise self._ended()

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._socket.close()
            self._worker.release(self._token)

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
                raise Ended(Kind.OVERSIZED)
            self._wait(allowance)
        return body

    def _wait(self, allowance: Allowance) -> None:
        started = time.monotonic()
        if self._poll.poll(allowance.seconds_between_looks * 1000):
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
        used = self._worker.report(INSPECT, self._token).cpu_seconds
        if allowance.cpu_before is None:
            allowance.cpu_before = used
        is_over = used - allowance.cpu_before > allowance.cpu_seconds + GRACE_LOOKS * allowance.seconds_between_looks
        if is_over or allowance.waited > allowance.wall_seconds:
            raise Ended(Kind.TIMEOUT, "" if is_over else "ran out of wall time")

    def _ended(self) -> Ended:
        report = self._worker.report(STOP, self._token)
        if report.over_quota:
            return Ended(Kind.QUOTA)
        if report.exit_code == -signal.SIGPROF:
            return Ended(Kind.TIMEOUT)
        if report.exit_code >= 0:
            return Ended(Kind.CRASHED, f"exited with status {report.exit_code}", report)
        if report.exit_code == -signal.SIGKILL:
            return Ended(Kind.CRASHED, "was killed, or closed its channel")
        return Ended(Kind.CRASHED, f"died of signal {-report.exit_code} ({signal.strsignal(-report.exit_code)})")
