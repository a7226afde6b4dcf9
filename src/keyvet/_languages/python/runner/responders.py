"""Responders, which answer the requests of a suite: a real program, a wrapper round one, or a stand-in for one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import without_graph

_EXCEPTION_BASES = {"tuple": [{"tuple": ["builtins", "Exception"]}]}
# The answer to a request that is not put to the program: a bare `Exception`.
REFUSAL = Outcome(OutcomeKind.RAISED, codec.dump(["Exception", "", False, _EXCEPTION_BASES, None, None]), rest=b"\n")
_OVER_A_LIMIT = (OutcomeKind.TIMEOUT, OutcomeKind.MEMORY, OutcomeKind.OVERSIZED, OutcomeKind.QUOTA)


class Responder(ABC):
    """Answers the requests of one suite after another, each between `begin` and `end`.

    A table is judged in the host, which needs only `observe`. A suite's own process goes through `ask` and `resume`,
    because it may pass objects and callbacks.
    """

    @abstractmethod
    def begin(self) -> Outcome:
        """Get ready for a suite. Gives the outcome of loading the program."""

    @abstractmethod
    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        """Answer a request of plain values, for the host's own use. Those that are `likely_next` may be sent ahead."""

    def knows(self, request: bytes) -> bool:
        """Whether it can `observe` this request without running anything."""
        return False

    def ask(self, request: bytes) -> Outcome | bytes:
        """Answer a request from a suite's process. Gives the outcome, or the program's own request to a callback."""
        return REFUSAL

    def resume(self, message: bytes) -> Outcome | bytes:
        """Carry on, with the suite's answer to the program's request."""
        return REFUSAL

    def end(self) -> Outcome | None:
        """The suite is over. Gives a fault that shows only now."""
        return None


class ResponderWrapper(Responder):
    """Passes on to another responder whatever a subclass does not change."""

    def __init__(self, responder: Responder) -> None:
        self._responder = responder

    def begin(self) -> Outcome:
        return self._responder.begin()

    def resume(self, message: bytes) -> Outcome | bytes:
        return self._responder.resume(message)

    def end(self) -> Outcome | None:
        return self._responder.end()


class FilteredResponder(ResponderWrapper):
    """Keeps from a program the inputs that the task rules out, and answers them with an exception."""

    def __init__(self, responder: Responder, refuses: Callable[[bytes], bool]) -> None:
        super().__init__(responder)
        self._refuses = refuses

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        if self._refuses(request):
            return REFUSAL
        return self._responder.observe(request)

    def ask(self, request: bytes) -> Outcome | bytes:
        if self._refuses(without_graph(request)):
            return REFUSAL
        return self._responder.ask(request)


class DecidedResponder(ResponderWrapper):
    """Answers in a trusted program's place, for each request that a person has decided on the results of."""

    def __init__(self, responder: Responder, results_for: Callable[[bytes, bytes], list[bytes]]) -> None:
        super().__init__(responder)
        self._results_for = results_for
        self._before = b""

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._decided(request) or self._responder.observe(request)

    def ask(self, request: bytes) -> Outcome | bytes:
        decided = self._decided(request) if without_graph(request) is request else None
        self._before = request
        return decided or self._responder.ask(request)

    def _decided(self, request: bytes) -> Outcome | None:
        results = self._results_for(request, self._before)
        return Outcome(OutcomeKind.RETURNED, results[0], rest=b"\n") if results else None


class StopLimitedResponder(ResponderWrapper):
    """Stops asking a program once it has gone over its limits `max_stops` times, and repeats the last outcome."""

    def __init__(self, responder: Responder, max_stops: int) -> None:
        super().__init__(responder)
        self._max_stops = max_stops
        self._stops: list[Outcome] = []

    def begin(self) -> Outcome:
        self._stops.clear()
        return self._responder.begin()

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._final_stop() or self._count_if_stopped(self._responder.observe(request, likely_next))

    def ask(self, request: bytes) -> Outcome | bytes:
        reply = self._final_stop() or self._responder.ask(request)
        if isinstance(reply, Outcome):
            self._count_if_stopped(reply)
        return reply

    def _final_stop(self) -> Outcome | None:
        if len(self._stops) < self._max_stops:
            return None
        return self._stops[-1]

    def _count_if_stopped(self, outcome: Outcome) -> Outcome:
        if outcome.kind in _OVER_A_LIMIT and len(self._stops) < self._max_stops:
            self._stops.append(outcome)
        return outcome


class LazyResponder(ResponderWrapper):
    """Loads a program only when it is first asked, so that it cannot touch a shared folder before then."""

    def __init__(self, responder: Responder) -> None:
        super().__init__(responder)
        self.loaded: Outcome | None = None

    def begin(self) -> Outcome:
        self.loaded = None
        return Outcome(OutcomeKind.RETURNED)

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._failure_to_load() or self._responder.observe(request, likely_next)

    def ask(self, request: bytes) -> Outcome | bytes:
        return self._failure_to_load() or self._responder.ask(request)

    def _failure_to_load(self) -> Outcome | None:
        if self.loaded is None:
            self.loaded = self._responder.begin()
        if self.loaded.kind is OutcomeKind.RETURNED:
            return None
        # Never the exception itself, which the suite might be expecting of the call.
        return Outcome(OutcomeKind.CRASHED, b"did not load")


class ConstantResponder(Responder):
    """A program in which every function returns one value. It needs no process."""

    def __init__(self, value: bytes) -> None:
        self._outcome = Outcome(OutcomeKind.RETURNED, value, rest=b"\n")

    def begin(self) -> Outcome:
        return self._outcome

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._outcome

    def ask(self, request: bytes) -> Outcome | bytes:
        _, operation, target, _ = request.split(b"\n", 3)
        if operation == b"lookup":
            return Outcome(OutcomeKind.RETURNED, codec.dump({"function": target.decode(errors="replace")}), rest=b"\n")
        if operation in (b"call", b"wait"):
            return self._outcome
        return REFUSAL
