"""A session: one Python program, loaded in a sandboxed process and ready to have its functions called.

In general a program gets a fresh process for each suite, and each request is sent when the suite makes it. Most
programs are *stateless*, which means that their text shows that no call can affect a later one. That allows three
savings, none of which changes an outcome.

- The outcome of each call is cached, and one process serves every suite. It is started only if the cache misses.
- Requests that are likely to come next are sent ahead, many to a message. They are *pending* until their replies are
  read. If the suite turns out not to need them, the replies are drained, or the process is closed if one is slow.
- A *traceless* program, which cannot change anything outside itself, leaves its process as a spare for the next one.
  If a program crashes in a reused process, or needs to keep objects there, it is asked again in a fresh one.
"""

import math
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, filterfalse

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core.cache import Cache
from keyvet._core.errors import SandboxError
from keyvet._core.limits import in_bytes, scaled
from keyvet._core.observations import ANSWERS, Outcome, OutcomeKind, decode_outcome, encode_outcome
from keyvet._core.run_options import FIRST, Variant
from keyvet._guest.values.conversation import without_graph
from keyvet._guest.wire import WATCH_SECONDS
from keyvet._languages.caching import bucket_for
from keyvet._languages.python.libraries import install_stamps
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.runner.encoding import LARGE, is_live, is_untagged
from keyvet._languages.python.runner.messages import (
    calls_message,
    first_batch,
    import_budget,
    needs_extras,
    program_job,
    seconds_to_wait,
)
from keyvet._languages.python.runner.responders import Responder
from keyvet._sandbox.child import Child, ChildStopped, TimeBudget
from keyvet._sandbox.sandbox import Sandbox

LOAD = b"load"
# Larger replies are passed on but not kept, so that the host's memory and the cache stay small.
MAX_KEPT_BYTES, SMALL_BYTES = 1 << 20, 1 << 10
# All that is kept of one program. Past it, replies are still given, and only the suite's run is stored.
MAX_KEPT_TOTAL_BYTES = 16 << 20
# How often replies that are not needed are looked for. They then get about the time that a new process would cost.
DRAIN_CHECK_SECONDS = 0.002
_CACHEABLE_REQUESTS = (b"ask\ncall\n", b"ask\nlookup\n")
_NEWLINE = ord("\n")
_GARBLED = Outcome(OutcomeKind.CRASHED, b"broke its channel")
_KINDS = {kind.encode(): kind for kind in OutcomeKind}


class SessionConfig(Struct, frozen=True, cache_hash=True):
    """What a session runs, and under which conditions. Equal configurations share a session."""

    source: str
    entry_point: str | None
    variant: Variant = FIRST
    scale: int = 1
    # Whether the suite may look at what the program prints.
    captures_output: bool = False
    # Whether each call must really be made: the suite times it, or shares files with it.
    needs_real_calls: bool = False
    # The libraries whose values the suite may hand it, which it then has to import.
    suite_packages: tuple[str, ...] = ()


def parse_reply(reply: bytes) -> Outcome:
    """The outcome that a program's reply reports. A reply that is malformed counts as a crash."""
    fields = reply.split(b"\n", 3)
    kind = _KINDS.get(fields[0])
    if kind not in ANSWERS:
        if kind in (OutcomeKind.MEMORY, OutcomeKind.OVERSIZED):
            return Outcome(kind)
        return _GARBLED
    try:
        seconds = float(fields[1])
        is_whole = 0 <= seconds < math.inf and _NEWLINE in fields[3]
    except (ValueError, IndexError):
        return _GARBLED
    if not is_whole:
        return _GARBLED
    return Outcome(kind, fields[2], seconds, fields[3])


def stands_alone(request: bytes) -> bool:
    """Whether a request refers to nothing from an earlier one, so that a stateless program's answer can be kept."""
    return request.startswith(_CACHEABLE_REQUESTS) and not is_live(request) and without_graph(request) is request


def trimmed(outcome: Outcome, max_bytes: int = MAX_KEPT_BYTES) -> Outcome:
    """The outcome as it is recorded: without what only a suite's process needs, and without a very large value."""
    value = outcome.value
    if len(value) <= max_bytes:
        return Outcome(outcome.kind, value, outcome.seconds, is_huge=outcome.is_huge)
    return Outcome(outcome.kind, LARGE, outcome.seconds, is_huge=len(value) > MAX_KEPT_BYTES and is_untagged(value))


class PythonSession(Responder):
    """The responder for a real Python program."""

    def __init__(self, sandbox: Sandbox, cache: Cache, config: SessionConfig) -> None:
        self.config = config
        self.analysis = analysis_of(config.source)
        if config.needs_real_calls:
            self.analysis = replace(self.analysis, stateless=False, traceless=False)
        self._sandbox = sandbox
        self._limits = scaled(sandbox.limits, config.scale)
        self.bucket = bucket_for(
            cache,
            sandbox,
            config.source,
            config.entry_point,
            config.variant,
            config.scale,
            install_stamps(self.analysis.packages),
            config.captures_output,
        )
        # Whether `observe` gives a value in full even if it is too large to cache.
        self.needs_whole_values = False
        self._kept_bytes = 0
        self._outcomes: dict[bytes, Outcome] = {}
        self._can_reuse = self.analysis.traceless and not (config.captures_output or config.suite_packages)
        # What the sandbox keeps the spare processes under.
        self._spare_key = "program", config.variant.hash_seed
        # The suite's child, if the program is to share its folder.
        self.share_folder_with: Child | None = None
        self._packages = tuple(dict.fromkeys((*self.analysis.packages, *config.suite_packages)))
        self._child: Child | None = None
        self._is_reused = False
        self._holds_objects = False
        # Requests sent ahead of need, whose replies are still to be read.
        self._pending: deque[bytes] = deque()
        self._expected: Iterable[bytes] = ()
        self._cpu_seconds, self._wall_seconds = seconds_to_wait(config.source, self._limits)
        # One for each request that is being answered; a callback may make another.
        self._budgets: list[TimeBudget] = []

    def expect(self, requests: Iterable[bytes]) -> None:
        """Name requests that are likely to come first, so that they may be sent with the program itself."""
        self._expected = requests if self.analysis.stateless else ()

    def begin(self) -> Outcome:
        if self.analysis.syntax_error:
            return Outcome(OutcomeKind.SYNTAX_ERROR, self.analysis.syntax_error.encode(errors="replace"))
        if not self.analysis.stateless or (self._child and self._child.is_lost):
            self.close()
        if not self.analysis.stateless:
            return self._load()
        return self._cached(LOAD) or self._store(LOAD, self._load())

    def end(self) -> Outcome | None:
        try:
            if self._child and not (self.analysis.contained or self._child.is_lost):
                self._child.check_quota()
        except ChildStopped as stopped:
            return stopped.outcome
        finally:
            if self._holds_objects or self._budgets or not self.analysis.stateless:
                self.close()
        return None

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        if self.analysis.stateless:
            known = self._cached(request)
            if known and not (self.needs_whole_values and known.value == LARGE):
                return known
            outcome = self._fetch(request, likely_next)
            if self.needs_whole_values:
                return outcome
            # What is kept of it, so that this run and one from the cache go the same way.
            return self._outcomes.get(request, outcome)
        reply = self.ask(request)
        if isinstance(reply, Outcome):
            return reply
        return self._close_with(_GARBLED)  # it made a callback, but was given none

    def knows(self, request: bytes) -> bool:
        return self.analysis.stateless and self._cached(request) is not None

    def call_batch(self, first_request: bytes, message: bytes) -> tuple[float, list[bytes]]:
        """Send a message of `BatchedCalls`. Gives the time taken, and the values of as many calls as were made.

        The values are not cached. There are none if the first request is cached already, or if anything goes wrong, and
        `observe` can then say what did.
        """
        if self._cached(first_request) or self._prepare_child(None):
            return 0.0, []
        self._live_child().send(message)
        with suppress(ChildStopped, ValueError):
            seconds, *values = self._live_child().receive(self._call_budget()).split(b"\n")
            if 0 <= float(seconds) < math.inf:
                return float(seconds), values
        self.close()
        return 0.0, []

    def ask(self, request: bytes) -> Outcome | bytes:
        if self.analysis.stateless and stands_alone(request) and not self._holds_objects:
            known = self._cached(request)
            if known and (known.is_fatal or known.rest is not None):
                return known
            return self._fetch_in_full(request)
        if self._is_reused:
            self._give_up_reuse()
        failure = self._prepare_child(None)
        if failure:
            return failure
        self._holds_objects = True
        self._budgets.append(self._call_budget())
        return self.resume(request)

    def resume(self, message: bytes) -> Outcome | bytes:
        if not (self._child and self._budgets):
            return _GARBLED
        self._child.send(message)
        try:
            reply = self._child.receive(self._budgets[-1])
        except ChildStopped as stopped:
            return self._close_with(stopped.outcome)
        if reply.startswith(b"ask\n"):
            return reply
        self._budgets.pop()
        outcome = parse_reply(reply)
        if outcome.is_fatal:
            self.close()
        return outcome

    def _job(self) -> bytes:
        config = self.config
        return program_job(
            "program",
            config.source,
            self._limits,
            config.variant,
            entry_point=config.entry_point,
            packages=self._packages,
            stateless=self.analysis.stateless,
            output_bytes=in_bytes(self._limits.output_mb) if config.captures_output else 0,
        )

    def release(self) -> None:
        """Close the session, but leave its process to the next program if this one can have left no trace in it."""
        if self._can_reuse and self._child:
            with suppress(SandboxError):  # its fork server has gone, which the next to need one will find
                self._drain(None)
            if self._child and not (self._holds_objects or self._budgets or self._child.is_lost):
                self._sandbox.keep(self._spare_key, self._child)
                self._child = None
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None
        self._holds_objects = False
        self._is_reused = False
        self._pending.clear()
        self._budgets.clear()

    def _load(self) -> Outcome:
        """Load the program in a spare or a new process, and give the outcome of doing so."""
        hash_seed = self.config.variant.hash_seed
        child = self._sandbox.take_kept(self._spare_key) if self._can_reuse else None
        self._is_reused = child is not None
        if child is None:
            with_extras = bool(self.share_folder_with) or needs_extras(self.config.source)
            child = self._sandbox.start_child(
                hash_seed,
                share_folder_with=self.share_folder_with,
                with_extras=with_extras,
                packages=(*self._packages, *self.analysis.imports),
            )
        self._child = child
        self._pending += first_batch(filterfalse(self._cached, self._expected))
        self._expected = ()
        messages = [self._job()]
        if self._pending:
            messages.append(calls_message(self._pending))
        child.send(*messages)
        try:
            if self._packages:
                child.receive(import_budget())
            outcome = parse_reply(child.receive(self._call_budget()))
        except ChildStopped as stopped:
            outcome = stopped.outcome
        if outcome.is_fatal and self._is_reused:
            self._give_up_reuse()
            return self._load()
        if outcome.kind is not OutcomeKind.RETURNED:
            self.close()
        return outcome

    def _fetch(self, request: bytes, likely_next: Iterable[bytes]) -> Outcome:
        """Make a call that is not cached, sending others ahead with it. The outcome may lack its `rest`."""
        if not (self._pending and self._pending[0] == request):
            failure = self._prepare_child(request)
            if failure:
                return failure
            if not self._pending:
                self._pending += first_batch(chain([request], filterfalse(self._cached, likely_next)))
                self._live_child().send(calls_message(self._pending))
        outcome = self._next_outcome(self._call_budget())
        if _is_unusual(outcome):
            return self._handle_unusual(request, outcome) or self._fetch(request, ())
        self._store_pending_reply(outcome)
        return outcome

    def _fetch_in_full(self, request: bytes) -> Outcome:
        """Make a call that is not cached, with the whole reply that a suite's process needs."""
        failure = self._prepare_child(None)
        if failure:
            return failure
        self._live_child().send(request)
        outcome = self._next_outcome(self._call_budget())
        if _is_unusual(outcome):
            return self._handle_unusual(request, outcome) or self._fetch_in_full(request)
        return self._store(request, outcome)

    def _store_pending_reply(self, outcome: Outcome) -> None:
        """Cache the reply to the oldest pending request. It may be brief, so its `rest` is of no use to a suite."""
        self._store(self._pending.popleft(), trimmed(outcome))

    def _handle_unusual(self, request: bytes, unusual: Outcome) -> Outcome | None:
        """Deal with a reply that is fatal or refers to objects. Gives None if the request must be made again."""
        # Only a fresh process can show that a crash is the program's own, or keep its objects for a suite.
        if self._is_reused and unusual.kind is not OutcomeKind.TIMEOUT:
            self._give_up_reuse()
            return None
        self._store(request, trimmed(unusual))
        if unusual.is_fatal:
            return self._close_with(unusual)
        self._holds_objects = True
        if self._pending:
            self._pending.popleft()
        return unusual

    def _prepare_child(self, wanted: bytes | None) -> Outcome | None:
        """Have a child whose next reply is the wanted one, or that owes none. Gives its failure to load, if any."""
        self._drain(wanted)
        while not self._child:
            loaded = self._load()
            if loaded.kind is not OutcomeKind.RETURNED:
                return loaded
            self._drain(wanted)
        return None

    def _drain(self, wanted: bytes | None) -> None:
        """Read the replies that come before the wanted one. They are not needed, so a slow one is not waited for."""
        budget = TimeBudget(0.0, WATCH_SECONDS, DRAIN_CHECK_SECONDS)
        while self._pending and self._pending[0] != wanted:
            outcome = self._next_outcome(budget)
            if outcome.is_fatal:
                self.close()
            else:
                self._holds_objects |= _is_unusual(outcome)
                self._store_pending_reply(outcome)

    def _give_up_reuse(self) -> None:
        self.close()
        self._can_reuse = False

    def _cached(self, request: bytes) -> Outcome | None:
        known = self._outcomes.get(request)
        if known is None and not self.bucket.is_new:
            stored = self.bucket.get(request)
            if stored:
                known = self._outcomes[request] = decode_outcome(stored)
        return known

    def _store(self, request: bytes, outcome: Outcome) -> Outcome:
        """Cache an outcome, without its value if there is no room for that. Gives the outcome unchanged."""
        size = len(outcome.value) + len(outcome.rest or b"")
        has_room = False
        if size <= MAX_KEPT_BYTES:
            self._kept_bytes += size
            has_room = self._kept_bytes <= MAX_KEPT_TOTAL_BYTES or size <= SMALL_BYTES
        kept = outcome if has_room else trimmed(outcome, 0)
        self._outcomes[request] = kept
        self.bucket.put(request, encode_outcome(kept))
        return outcome

    def _call_budget(self) -> TimeBudget:
        return TimeBudget(self._cpu_seconds, self._wall_seconds)

    def _next_outcome(self, budget: TimeBudget) -> Outcome:
        try:
            return parse_reply(self._live_child().receive(budget))
        except ChildStopped as stopped:
            return stopped.outcome

    def _live_child(self) -> Child:
        assert self._child is not None
        return self._child

    def _close_with(self, outcome: Outcome) -> Outcome:
        self.close()
        return outcome


def _is_unusual(outcome: Outcome) -> bool:
    """Whether the process is at an end, or holds objects that the reply refers to."""
    return outcome.kind not in ANSWERS or is_live(outcome.value + (outcome.rest or b""))
