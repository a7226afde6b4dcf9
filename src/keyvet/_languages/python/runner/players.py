"""What a suite can be run on: a real program, or something that answers requests in its place."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import without_graph

_LINEAGE = {"tuple": [{"tuple": ["builtins", "Exception"]}]}
REFUSAL = Outcome(OutcomeKind.RAISED, codec.dump(["Exception", "", False, _LINEAGE, None, None]), rest=b"\n")
_OVER_A_LIMIT = (OutcomeKind.TIMEOUT, OutcomeKind.MEMORY, OutcomeKind.OVERSIZED, OutcomeKind.QUOTA)


class Responder(ABC):
    """Answers the requests of one suite after another. A table only observes; a suite's own process also asks."""

    @abstractmethod
    def begin(self) -> Outcome:
        """Get ready for a suite. Gives the outcome of loading the program."""

    @abstractmethod
    def observe(self, question: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        """Answer a request of plain values, for the host's own use. Those that are `likely_next` may be sent ahead."""

    def ask(self, question: bytes) -> Outcome | bytes:
        """Answer a request from a suite's process. Gives the outcome, or the program's own request to a callback."""
        return REFUSAL

    def resume(self, message: bytes) -> Outcome | bytes:
        """Carry on, with the suite's answer to the program's request."""
        return REFUSAL

    def end(self) -> Outcome | None:
        """The suite is over. Gives a fault that shows only now."""
        return None


class _Wrapper(Responder):
    """Passes on to another responder whatever a subclass does not change."""

    def __init__(self, player: Responder) -> None:
        self._player = player

    def begin(self) -> Outcome:
        return self._player.begin()

    def resume(self, message: bytes) -> Outcome | bytes:
        return self._player.resume(message)

    def end(self) -> Outcome | None:
        return self._player.end()


class Screened(_Wrapper):
    """A responder that is spared the inputs which the task rules out."""

    def __init__(self, player: Responder, refuses: Callable[[bytes], bool]) -> None:
        super().__init__(player)
        self._refuses = refuses

    def observe(self, question: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return REFUSAL if self._refuses(question) else self._player.observe(question)

    def ask(self, question: bytes) -> Outcome | bytes:
        return REFUSAL if self._refuses(without_graph(question)) else self._player.ask(question)


class Rationed(_Wrapper):
    """A responder that is asked no more once it has gone over its limits so many times."""

    def __init__(self, player: Responder, most_stops: int) -> None:
        super().__init__(player)
        self._most_stops = most_stops
        self._stops: list[Outcome] = []

    def begin(self) -> Outcome:
        self._stops.clear()
        return self._player.begin()

    def observe(self, question: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._last_stop() or self._noted(self._player.observe(question, likely_next))

    def ask(self, question: bytes) -> Outcome | bytes:
        reply = self._last_stop() or self._player.ask(question)
        return self._noted(reply) if isinstance(reply, Outcome) else reply

    def _last_stop(self) -> Outcome | None:
        return self._stops[-1] if len(self._stops) >= self._most_stops else None

    def _noted(self, outcome: Outcome) -> Outcome:
        if outcome.kind in _OVER_A_LIMIT and len(self._stops) < self._most_stops:
            self._stops.append(outcome)
        return outcome


class Deferred(_Wrapper):
    """A responder that is loaded only when it is first asked, so that it cannot touch a shared folder before then."""

    def __init__(self, player: Responder) -> None:
        super().__init__(player)
        self.loaded: Outcome | None = None

    def begin(self) -> Outcome:
        self.loaded = None
        return Outcome(OutcomeKind.RETURNED)

    def observe(self, question: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._failure_to_load() or self._player.observe(question, likely_next)

    def ask(self, question: bytes) -> Outcome | bytes:
        return self._failure_to_load() or self._player.ask(question)

    def _failure_to_load(self) -> Outcome | None:
        self.loaded = self.loaded or self._player.begin()
        # Never the exception itself, which the suite might be expecting of the call.
        return None if self.loaded.kind is OutcomeKind.RETURNED else Outcome(OutcomeKind.CRASHED, b"did not load")


class Constant(Responder):
    """A program in which every function returns one value. It needs no process."""

    def __init__(self, value: bytes) -> None:
        self._outcome = Outcome(OutcomeKind.RETURNED, value, rest=b"\n")

    def begin(self) -> Outcome:
        return self._outcome

    def observe(self, question: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        return self._outcome

    def ask(self, question: bytes) -> Outcome | bytes:
        _, operation, target, _ = question.split(b"\n", 3)
        if operation == b"lookup":
            return Outcome(OutcomeKind.RETURNED, codec.dump({"function": target.decode(errors="replace")}), rest=b"\n")
        return self._outcome if operation in (b"call", b"wait") else REFUSAL
