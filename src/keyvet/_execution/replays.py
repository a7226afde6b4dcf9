"""Spares a suite its process when a program answers just as an earlier one did.

A contained suite sees nothing but the program's answers. So if a stateless program gives the answers of an earlier run
to that run's requests, the suite would do the same again. The requests are put in order, and only up to the first
answer that differs, so the program is asked nothing that the suite would not have asked.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from keyvet._core.observations import Call, Ending, Outcome, Run
from keyvet._core.run_options import RunOptions
from keyvet._languages.python.runner.encoding import is_live
from keyvet._languages.python.runner.responders import Responder, ResponderWrapper
from keyvet._languages.python.runner.session import stands_alone

# The programs of a task behave in few ways. These bound what is kept for one suite.
MAX_RECORDS, MAX_RECORD_BYTES = 8, 1 << 14
# The endings that no limit had a part in.
_REPEATABLE = (Ending.PASSED, Ending.FAILED, Ending.RAISED, Ending.ERRORED, Ending.MISSING_NAME)


class _Record(NamedTuple):
    calls: list[Call]
    run: Run


class _RecordingResponder(ResponderWrapper):
    """Notes each request and its answer. `calls` is None once any is too large, or refers to an object."""

    def __init__(self, responder: Responder) -> None:
        super().__init__(responder)
        self.calls: list[Call] | None = []
        self._room = MAX_RECORD_BYTES

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._responder.observe(request, likely_next)

    def ask(self, request: bytes) -> Outcome | bytes:
        reply = self._responder.ask(request)
        if self.calls is None:
            return reply
        if isinstance(reply, Outcome) and not reply.is_fatal:
            exchange = request + reply.value + (reply.rest or b"")
            self._room -= len(exchange)
            if self._room >= 0 and stands_alone(request) and not is_live(exchange):
                self.calls.append(Call(request, reply))
                return reply
        self.calls = None
        return reply


class Replays:
    """The latest distinct runs of one contained suite, all made with these options."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._records: deque[_Record] = deque(maxlen=MAX_RECORDS)

    def run(self, program: Responder, relay: Callable[[Responder], Run]) -> Run:
        """The suite's run on a loaded, stateless program. `relay` makes a real one, if no earlier one stands for it."""
        for record in self._records:
            run = self._replay(record, program)
            if run:
                self._records.remove(record)
                self._records.appendleft(record)
                return run
        recording = _RecordingResponder(program)
        run = relay(recording)
        if recording.calls is not None and run.ending in _REPEATABLE and not run.timed_out:
            self._records.appendleft(_Record(recording.calls, replace(run)))
        return run

    def _replay(self, record: _Record, program: Responder) -> Run | None:
        run = replace(record.run, slowest_call=0.0, all_calls=0.0)
        for call in record.calls:
            reply = program.ask(call.request)
            if not isinstance(reply, Outcome) or is_live(reply.value + (reply.rest or b"")):
                program.end()  # which drops the process that holds those objects
                return None
            reply = self._options.charge(run, reply)
            if (reply.kind, reply.value, reply.rest) != (call.outcome.kind, call.outcome.value, call.outcome.rest):
                return None
        return run
