"""One run's use of a proposer: it keeps to a budget, records every exchange, and never pays for a reply twice.

A request that the folder's record already answers is served from there. It still counts against the budget, so a run
that is resumed stops where an unbroken one would have.
"""

import dataclasses
import json
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType

from keyvet._core.errors import InputError, ProposerError
from keyvet._core.tasks import Row
from keyvet._models.proposers.call_pool import CallPool
from keyvet._models.proposers.protocol import (
    Proposer,
    Reply,
    Request,
    SettingError,
    check_number,
    identity_of,
)
from keyvet._models.proposers.recording import (
    Exchange,
    append_exchange,
    read_answered,
    repair_last_line,
    request_id,
    sort_replies,
)
from keyvet._models.proposers.secrets import without_secrets

# For a proposer that does not count its tokens.
CHARACTERS_PER_TOKEN = 4
# Held to read or add to a record. Several sessions may share one, as the arms of a study do.
_RECORD_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most that a whole run may spend on a proposer, however often it is resumed.

    A call that has begun may take the run a little over.
    """

    calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                check_number(f"the budget of {name}", value, whole=name != "seconds")


class Shortage(StrEnum):
    """What has run out: a part of the budget, or the proposer's own supply of replies."""

    CALLS = "calls"
    TOKENS = "tokens"
    SECONDS = "seconds"
    PROPOSALS = "proposals"


class Exhausted(Exception):
    """A request cannot be answered, because something has run out."""

    def __init__(self, shortage: Shortage) -> None:
        self.shortage = shortage


class _Unanswered(Struct, frozen=True):
    """A call that was made and got no reply, because the proposer or the time had run out."""

    shortage: Shortage
    seconds: float = 0.0


class Spending(Struct, frozen=True, kw_only=True):
    """What a run has spent, as its summary gives it. `new_calls` are those that the record did not answer."""

    calls: int
    tokens: int
    seconds: float
    tokens_are_estimated: bool
    budget: Budget
    new_calls: int | UnsetType = UNSET


class BudgetMeter:
    """What has been used of a budget. Several sessions may share one."""

    def __init__(self, budget: Budget) -> None:
        self.calls = 0
        self.tokens = 0
        self.seconds = 0.0
        self.is_estimate = False
        self._budget = budget
        self._lock = threading.Lock()

    @property
    def depends_on_replies(self) -> bool:
        """Whether the budget limits something that is known only when a call has ended."""
        return bool(self._budget.tokens or self._budget.seconds)

    def begin_call(self, request: Request) -> Request:
        """Count a call if the budget allows it, and return the request with the tokens and seconds that are left."""
        with self._lock:
            left = {name: limit - getattr(self, name) for name, limit in vars(self._budget).items() if limit}
            for name, amount in left.items():
                if amount <= 0:
                    raise Exhausted(Shortage(name))
            self.calls += 1
        return dataclasses.replace(request, max_tokens=left.get("tokens"), seconds=left.get("seconds"))

    def add(self, *, calls: int = 0, tokens: int = 0, seconds: float = 0.0) -> None:
        with self._lock:
            self.calls += calls
            self.tokens += tokens
            self.seconds += seconds

    def spending(self, new_calls: int | UnsetType = UNSET) -> Spending:
        return Spending(
            calls=self.calls,
            tokens=self.tokens,
            seconds=round(self.seconds, 3),
            tokens_are_estimated=self.is_estimate,
            budget=self._budget,
            new_calls=new_calls,
        )

    def figures(self) -> Row:
        figures: Row = msgspec.to_builtins(self.spending())
        return figures


class ProposerSession:
    """A proposer with its budget and its record, which is the file at `path`.

    It may be asked from several threads. The caller must hold the lock on the folder that `path` is in.
    """

    def __init__(self, proposer: Proposer, path: Path, meter: BudgetMeter) -> None:
        self.identity = recorded_identity(proposer)
        self.new_calls = 0
        self._proposer = proposer
        self._path = path
        self._meter = meter
        self._recorded: dict[str, Exchange] = {}
        with _RECORD_LOCK:
            if path.exists():
                for exchange in read_answered(path):
                    if exchange.proposer == self.identity:
                        self._recorded[request_id(exchange.key, exchange.messages)] = exchange
                repair_last_line(path)

    def ask(self, request: Request) -> tuple[Reply, Exchange]:
        """Get a reply, from the record if it has one. Raises `Exhausted` if the budget or proposer has run out."""
        request = self._meter.begin_call(_without_secrets(request))
        answer = self._recorded.get(request_id(request.key, request.messages)) or self._fetch(request)
        reply = self._charge(answer)
        if isinstance(reply, Shortage):
            raise Exhausted(reply)
        assert isinstance(answer, Exchange)
        return reply, answer

    def ask_all(
        self, requests: Sequence[Request], concurrency: int, progress: Callable[[int, int], object]
    ) -> list[Reply | Shortage]:
        """Ask many requests, `concurrency` at a time, and return each one's reply or else what had run out.

        Which are asked, and with what left of the budget, does not depend on the order in which the calls end. The
        budget is read and charged only in this thread. If it limits tokens or seconds, calls are charged in the order
        of their requests, so that each request is held to what was spent `concurrency` places before it.
        """
        answers: dict[int, Reply | Shortage] = {}
        waiting = []
        for index, request in enumerate(map(_without_secrets, requests)):
            recorded = self._recorded.get(request_id(request.key, request.messages))
            if recorded is None:
                waiting.append((index, request))
            else:  # it is paid for, so the budget counts it but never withholds it
                self._meter.add(calls=1)
                answers[index] = self._charge(recorded)
        progress(len(answers), len(requests))

        def keep(index: int, answer: Exchange | _Unanswered) -> None:
            answers[index] = self._charge(answer)
            progress(len(answers), len(requests))

        with CallPool(concurrency, in_order=self._meter.depends_on_replies) as pool:
            for index, request in waiting:
                try:
                    pool.start(partial(self._fetch, self._begin_call(request, pool)), partial(keep, index))
                except Exhausted as spent:
                    answers[index] = spent.shortage
                    progress(len(answers), len(requests))
        self._sort_record(requests)
        return [answers[index] for index in range(len(requests))]

    def _begin_call(self, request: Request, pool: CallPool) -> Request:
        pool.make_room()
        try:
            return self._meter.begin_call(request)
        except Exhausted:
            # A call that is under way may find that the proposer has no reply for it, and then it does not count.
            pool.finish()
            return self._meter.begin_call(request)

    def _sort_record(self, requests: Sequence[Request]) -> None:
        ranks = {request.key: index for index, request in enumerate(requests)}
        sort_replies(self._path, lambda each: ranks.get(each.key) if each.proposer == self.identity else None)

    def _charge(self, answer: Exchange | _Unanswered) -> Reply | Shortage:
        """Take what a call cost from the budget, and return its reply or else what had run out."""
        if isinstance(answer, _Unanswered):
            if answer.shortage is Shortage.PROPOSALS:
                self._meter.add(calls=-1)
            self._meter.add(seconds=answer.seconds)
            return answer.shortage
        reply = answer.reply
        assert reply
        self._meter.add(tokens=tokens_in(answer), seconds=answer.seconds)
        if not reply.prompt_tokens or reply.reply_tokens is None:
            self._meter.is_estimate = True
        return reply

    def _fetch(self, request: Request) -> Exchange | _Unanswered:
        """Call the proposer, and record what came of it. This leaves the budget alone."""
        started = time.monotonic()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        reply = None
        error: ProposerError | None = None
        try:
            reply = self._call(request)
            if reply is None:
                return _Unanswered(Shortage.PROPOSALS)
        except SettingError as problem:
            error = SettingError(without_secrets(str(problem)))
        except ProposerError as problem:
            error = ProposerError(without_secrets(str(problem)))
        exchange = Exchange(
            proposer=self.identity,
            key=request.key,
            messages=[dict(message) for message in request.messages],
            reply=reply,
            error=None if error is None else str(error),
            seconds=round(time.monotonic() - started, 3),
            time=now,
        )
        with _RECORD_LOCK:
            append_exchange(self._path, exchange)
            self.new_calls += 1
        if error is None:
            return exchange
        was_cut_short_by_budget = request.seconds is not None and time.monotonic() - started >= request.seconds
        if was_cut_short_by_budget:
            return _Unanswered(Shortage.SECONDS, exchange.seconds)
        raise error

    def _call(self, request: Request) -> Reply | None:
        reply = self._proposer.propose(request)
        if reply is None:
            return None
        if isinstance(reply, str):
            reply = Reply(reply)
        if not isinstance(reply, Reply):
            raise InputError(f"a proposer must give text, a Reply or None, not {type(reply).__name__}")
        return dataclasses.replace(reply, text=without_secrets(reply.text))


def tokens_in(exchange: Exchange) -> int:
    """The tokens of a prompt and its reply, estimated from their lengths where the proposer gave no count."""
    reply = exchange.reply or Reply("")
    prompt_length = sum(len(message["content"]) for message in exchange.messages)
    # A count of 0 is taken for none, or a loop of such replies would never spend its budget.
    prompt_tokens = reply.prompt_tokens or math.ceil(prompt_length / CHARACTERS_PER_TOKEN)
    reply_tokens = reply.reply_tokens or math.ceil(len(reply.text) / CHARACTERS_PER_TOKEN)
    return prompt_tokens + reply_tokens


def recorded_identity(proposer: Proposer) -> Row:
    """A proposer's identity as a record holds it, with no secret in it."""
    identity: Row = json.loads(without_secrets(json.dumps(identity_of(proposer))))
    return identity


def _without_secrets(request: Request) -> Request:
    messages = tuple({"role": each["role"], "content": without_secrets(each["content"])} for each in request.messages)
    return dataclasses.replace(request, messages=messages)
