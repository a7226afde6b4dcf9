"""A program that can be asked questions: in a fresh process for each suite, or, if it is stateless, in one for all."""

import math
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, filterfalse

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core.cache import Cache
from keyvet._core.errors import SandboxError
from keyvet._core.limits import IMPORT_SECONDS, in_bytes, scaled
from keyvet._core.observations import ANSWERS, Outcome, OutcomeKind, decode_outcome, encode_outcome
from keyvet._core.run_options import FIRST, Variant
from keyvet._guest.values.conversation import without_graph
from keyvet._guest.wire import WATCH_SECONDS
from keyvet._languages.caching import bucket_for
from keyvet._languages.python.libraries import installed
from keyvet._languages.python.programs.purity import traits_of
from keyvet._languages.python.runner import calls
from keyvet._languages.python.runner.encoding import LARGE, is_live
from keyvet._languages.python.runner.jobs import needs_extras, program_job, seconds_to_wait
from keyvet._languages.python.runner.players import Responder
from keyvet._sandbox.child import Allowance, Child, Ended
from keyvet._sandbox.sandbox import Sandbox

LOAD = b"load"
# Larger replies are passed on but not kept, so that the host's memory and the store stay small.
MAX_KEPT_BYTES, SMALL_BYTES = 1 << 20, 1 << 10
# All that is kept of one program. Past it, replies are still given, and only the suite's run is stored.
MAX_KEPT_IN_ALL = 16 << 20
# How often replies that are not needed are looked for. They then get about the time that a new process would cost.
QUICK_LOOK_SECONDS = 0.002
_REPEATABLE = (b"ask\ncall\n", b"ask\nlookup\n")
_NEWLINE = ord("\n")
_GARBLED = Outcome(OutcomeKind.CRASHED, b"broke its channel")
_KINDS = {kind.encode(): kind for kind in OutcomeKind}


class Setup(Struct, frozen=True, cache_hash=True):
    source: str
    entry_point: str | None
    variant: Variant = FIRST
    scale: int = 1
    listened_to: bool = False
    # Whether each call must really be made: the suite times it, or shares files with it.
    is_watched: bool = False
    # The libraries whose values the suite may hand it, which it then has to import.
    suite_packages: tuple[str, ...] = ()


def parse_reply(reply: bytes) -> Outcome:
    fields = reply.split(b"\n", 3)
    kind = _KINDS.get(fields[0])
    if kind not in ANSWERS:
        return Outcome(kind) if kind in (OutcomeKind.MEMORY, OutcomeKind.OVERSIZED) else _GARBLED
    try:
        seconds = float(fields[1])
        is_whole = 0 <= seconds < math.inf and _NEWLINE in fields[3]
    except (ValueError, IndexError):
        return _GARBLED
    return Outcome(kind, fields[2], seconds, fields[3]) if is_whole else _GARBLED


def for_the_record(outcome: Outcome, most_bytes: int = MAX_KEPT_BYTES) -> Outcome:
    """Without what only a suite needs, and without a very large value."""
    value = outcome.value if len(outcome.value) <= most_bytes else LARGE
    return Outcome(outcome.kind, value, outcome.seconds)


class PythonSession(Responder):
    """`spares` holds, by hash seed, processes that traceless programs of the same task have finished with."""

    def __init__(self, sandbox: Sandbox, cache: Cache, setup: Setup, spares: dict[int, Child]) -> None:
        self.setup = setup
        self.traits = traits_of(setup.source)
        if setup.is_watched:
            self.traits = replace(self.traits, stateless=False, traceless=False)
        self._sandbox = sandbox
        self._limits = scaled(sandbox.limits, setup.scale)
        self.bucket = bucket_for(
            cache,
            sandbox,
            setup.source,
            setup.entry_point,
            setup.variant,
            setup.scale,
            installed(self.traits.packages),
            setup.listened_to,
        )
        self.needs_whole_values = False
        self._kept_bytes = 0
        self._known: dict[bytes, Outcome] = {}
        self._spares = spares if self.traits.traceless and not (setup.listened_to or setup.suite_packages) else None
        # The suite's child, if the program is to share its folder.
        self.beside: Child | None = None
        self._packages = tuple(dict.fromkeys((*self.traits.packages, *setup.suite_packages)))
        self._child: Child | None = None
        self._is_second_hand = False
        self._holds_objects = False
        # Questions sent ahead of need, whose replies are still to be read.
        self._ahead: deque[bytes] = deque()
        self._expected: Iterable[bytes] = ()
        self._cpu_seconds, self._wall_seconds = seconds_to_wait(setup.source, self._limits)
        # One for each question that is being answered; a callback may ask another.
        self._allowances: list[Allowance] = []

    def expect(self, questions: Iterable[bytes]) -> None:
        """These are likely to be asked, so they may go with the program itself."""
        self._expected = questions if self.traits.stateless else ()

    def begin(self) -> Outcome:
        """Get ready for a suite. Gives the outcome of loading the program."""
        if self.traits.syntax_error:
            return Outcome(OutcomeKind.SYNTAX_ERROR, self.traits.syntax_error.encode(errors="replace"))
        if not self.traits.stateless or (self._child and self._child.is_lost):
            self.close()
        if not self.traits.stateless:
            return self._load()
        return self._recall(LOAD) or self._remember(LOAD, self._load())

    def end(self) -> Outcome | None:
        """The suite is over. Gives a fault that shows only now."""
        try:
            if self._child and not (self.traits.contained or self._child.is_lost):
                self._child.check_quota()
        except Ended as ended:
            return ended.outcome
        finally:
            if self._holds_objects or self._allowances or not self.traits.stateless:
                self.close()
        return None

    def observe(self, question: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        """Ask a question of plain values, for the host's own use."""
        if self.traits.stateless:
            known = self._recall(question)
            if known and not (self.needs_whole_values and known.value == LARGE):
                return known
            outcome = self._fetch(question, filterfalse(self._recall, likely_next))
            # What is kept of it, so that this run and one from the store go the same way.
            return outcome if self.needs_whole_values else self._known.get(question, outcome)
        reply = self.ask(question)
        return reply if isinstance(reply, Outcome) else self._stop(_GARBLED)

    def sweep(self, first_question: bytes, message: bytes) -> tuple[float, list[bytes]]:
        """The time that a stateless program takes on some calls, and the first few values. They are not stored.

        There are none if the first is stored already, or if anything goes wrong: `observe` can then say what.
        """
        if self._recall(first_question) or self._be_ready(None):
            return 0.0, []
        self._live_child().send(message)
        with suppress(Ended, ValueError):
            seconds, *values = self._live_child().receive(self.allowance()).split(b"\n")
            if 0 <= float(seconds) < math.inf:
                return float(seconds), values
        self.close()
        return 0.0, []

    def ask(self, question: bytes) -> Outcome | bytes:
        """Pass on a suite's question. Gives the outcome, or the program's own question to a callback."""
        is_repeatable = (
            question.startswith(_REPEATABLE) and not is_live(question) and without_graph(question) is question
        )
        if self.traits.stateless and is_repeatable and not self._holds_objects:
            known = self._recall(question)
            return known if known and (known.is_fatal or known.rest is not None) else self._fetch_in_full(question)
        if self._is_second_hand:
            self._insist_on_own_process()
        if failure := self._be_ready(None):
            return failure
        self._holds_objects = True
        self._allowances.append(self.allowance())
        return self.resume(question)

    def resume(self, message: bytes) -> Outcome | bytes:
        if not (self._child and self._allowances):
            return _GARBLED
        self._child.send(message)
        try:
            reply = self._child.receive(self._allowances[-1])
        except Ended as ended:
            return self._stop(ended.outcome)
        if reply.startswith(b"ask\n"):
            return reply
        self._allowances.pop()
        outcome = parse_reply(reply)
        return self._stop(outcome) if outcome.is_fatal else outcome

    def _job(self) -> bytes:
        setup = self.setup
        return program_job(
            "program",
            setup.source,
            self._limits,
            setup.variant,
            entry_point=setup.entry_point,
            packages=self._packages,
            stateless=self.traits.stateless,
            output_bytes=in_bytes(self._limits.output_mb) if setup.listened_to else 0,
        )

    def retire(self) -> None:
        """Leave the process to the next program, if this one can have left no trace in it."""
        if (spares := self._spares) is not None and self.setup.variant.hash_seed not in spares:
            with suppress(SandboxError):  # its worker has gone, which the next to need one will find
                self._catch_up(None)
            if self._child and not (self._holds_objects or self._child.is_lost):
                spares[self.setup.variant.hash_seed], self._child = self._child, None
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._holds_objects, self._is_second_hand = None, False, False
        self._ahead.clear()
        self._allowances.clear()

    def _load(self) -> Outcome:
        setup, packages = self.setup, self._packages
        spare = self._spares.pop(setup.variant.hash_seed, None) if self._spares else None
        with_extras = bool(self.beside) or needs_extras(setup.source)
        child = self._child = spare or self._sandbox.child(
            setup.variant.hash_seed, beside=self.beside, with_extras=with_extras
        )
        self._is_second_hand = spare is not None
        self._ahead += calls.one_load(filterfalse(self._recall, self._expected))
        self._expected = ()
        child.send(self._job(), *([calls.pack(self._ahead)] if self._ahead else ()))
        try:
            if packages:
                child.receive(Allowance(IMPORT_SECONDS, IMPORT_SECONDS * 4))
            outcome = parse_reply(child.receive(self.allowance()))
        except Ended as ended:
            outcome = ended.outcome
        if outcome.is_fatal and self._is_second_hand:
            self._insist_on_own_process()
            return self._load()
        return outcome if outcome.kind is OutcomeKind.RETURNED else self._stop(outcome)

    def _fetch(self, question: bytes, likely_next: Iterable[bytes]) -> Outcome:
        """The value of a call, without the rest of a reply."""
        if not (self._ahead and self._ahead[0] == question):
            if failure := self._be_ready(question):
                return failure
            if not self._ahead:
                self._ahead += calls.one_load(chain([question], likely_next))
                self._live_child().send(calls.pack(self._ahead))
        outcome = self._next_outcome(self.allowance())
        if _is_unusual(outcome):
            return self._settle(question, outcome) or self._fetch(question, ())
        self._take(outcome)
        return outcome

    def _fetch_in_full(self, question: bytes) -> Outcome:
        if failure := self._be_ready(None):
            return failure
        self._live_child().send(question)
        outcome = self._next_outcome(self.allowance())
        if _is_unusual(outcome):
            return self._settle(question, outcome) or self._fetch_in_full(question)
        return self._remember(question, outcome)

    def _take(self, outcome: Outcome) -> None:
        """The reply to the oldest call that was sent ahead. It may be brief, so its rest is of no use to a suite."""
        self._remember(self._ahead.popleft(), for_the_record(outcome))

    def _settle(self, question: bytes, unusual: Outcome) -> Outcome | None:
        """None if the question must be asked again."""
        # Only a fresh process can show that a crash is the program's own, or keep its objects for a suite.
        if self._is_second_hand and unusual.kind is not OutcomeKind.TIMEOUT:
            self._insist_on_own_process()
            return None
        self._remember(question, for_the_record(unusual))
        if unusual.is_fatal:
            return self._stop(unusual)
        self._holds_objects = True
        if self._ahead:
            self._ahead.popleft()
        return unusual

    def _be_ready(self, wanted: bytes | None) -> Outcome | None:
        """Have a child whose next reply is the wanted one, or that owes none. Gives its failure to load, if any."""
        self._catch_up(wanted)
        while not self._child:
            if (loaded := self._load()).kind is not OutcomeKind.RETURNED:
                return loaded
            self._catch_up(wanted)
        return None

    def _catch_up(self, wanted: bytes | None) -> None:
        """Read the replies that come before the wanted one. They are not needed, so a slow one is not waited for."""
        allowance = Allowance(0.0, WATCH_SECONDS, QUICK_LOOK_SECONDS)
        while self._ahead and self._ahead[0] != wanted:
            if (outcome := self._next_outcome(allowance)).is_fatal:
                self.close()
            else:
                self._holds_objects |= _is_unusual(outcome)
                self._take(outcome)

    def _insist_on_own_process(self) -> None:
        self.close()
        self._spares = None

    def _recall(self, question: bytes) -> Outcome | None:
        known = self._known.get(question)
        if known is None and not self.bucket.is_new and (stored := self.bucket.get(question)):
            known = self._known[question] = decode_outcome(stored)
        return known

    def _remember(self, question: bytes, outcome: Outcome) -> Outcome:
        size = len(outcome.value) + len(outcome.rest or b"")
        self._kept_bytes += size if size <= MAX_KEPT_BYTES else 0
        has_room = size <= (MAX_KEPT_BYTES if self._kept_bytes <= MAX_KEPT_IN_ALL else SMALL_BYTES)
        kept = outcome if has_room else for_the_record(outcome, 0)
        self._known[question] = kept
        self.bucket.put(question, encode_outcome(kept))
        return outcome

    def allowance(self) -> Allowance:
        return Allowance(self._cpu_seconds, self._wall_seconds)

    def _next_outcome(self, allowance: Allowance) -> Outcome:
        try:
            return parse_reply(self._live_child().receive(allowance))
        except Ended as ended:
            return ended.outcome

    def _live_child(self) -> Child:
        assert self._child is not None
        return self._child

    def _stop(self, outcome: Outcome) -> Outcome:
        self.close()
        return outcome


def _is_unusual(outcome: Outcome) -> bool:
    """The process is at an end, or holds objects that the reply refers to."""
    return outcome.kind not in ANSWERS or is_live(outcome.value + (outcome.rest or b""))
