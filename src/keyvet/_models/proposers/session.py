"""One run's use of a proposer: it keeps to a budget, records every exchange, and never pays for a reply twice.

A request that the folder's record already answers is served from there. It still counts against the budget, so a run
that is resumed stops where an unbroken one would have.
"""

import dataclasses
import json
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType

from keyvet._core.errors import InputError
from keyvet._core.tasks import Row
from keyvet._models.proposers.protocol import (
    Proposer,
    ProposerError,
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
)
from keyvet._models.proposers.secrets import without_secrets

# For a proposer that does not count its tokens.
CHARACTERS_PER_TOKEN = 4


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
        self._lock = threading.Lock()
        self._recorded: dict[str, Exchange] = {}
        if path.exists():
            for exchange in read_answered(path):
                if exchange.proposer == self.identity:
                    self._recorded[request_id(exchange.key, exchange.messages)] = exchange
            repair_last_line(path)

    def ask(self, request: Request) -> tuple[Reply, Exchange]:
        """Get a reply, from the record if it has one. Raises `Exhausted` if the budget or proposer has run out."""
        messages = _messages_without_secrets(request)
        request = self._meter.begin_call(dataclasses.replace(request, messages=tuple(messages)))
        exchange = self._recorded.get(request_id(request.key, messages))
        if exchange is None:
            exchange = self._call_and_record(request, messages)
        return self._charge(exchange), exchange

    def recall(self, request: Request) -> Reply | None:
        """Get the recorded reply, if there is one. It is paid for, so the budget counts it but never withholds it."""
        exchange = self._recorded.get(request_id(request.key, _messages_without_secrets(request)))
        if exchange is None:
            return None
        self._meter.add(calls=1)
        return self._charge(exchange)

    def _charge(self, exchange: Exchange) -> Reply:
        reply = exchange.reply
        assert reply
        self._meter.add(tokens=tokens_in(exchange), seconds=exchange.seconds)
        if not reply.prompt_tokens or reply.reply_tokens is None:
            self._meter.is_estimate = True
        return reply

    def _call_and_record(self, request: Request, messages: list[dict[str, str]]) -> Exchange:
        started = time.monotonic()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        reply = None
        error: ProposerError | None = None
        try:
            reply = self._call(request)
        except SettingError as problem:
            error = SettingError(without_secrets(str(problem)))
        except ProposerError as problem:
            error = ProposerError(without_secrets(str(problem)))
        exchange = Exchange(
            proposer=self.identity,
            key=request.key,
            messages=messages,
            reply=reply,
            error=None if error is None else str(error),
            seconds=round(time.monotonic() - started, 3),
            time=now,
        )
        with self._lock:
            append_exchange(self._path, exchange)
            self.new_calls += 1
        if error is None:
            return exchange
        was_cut_short_by_budget = request.seconds is not None and time.monotonic() - started >= request.seconds
        if was_cut_short_by_budget:
            self._meter.add(seconds=exchange.seconds)
            raise Exhausted(Shortage.SECONDS)
        raise error

    def _call(self, request: Request) -> Reply:
        reply = self._proposer.propose(request)
        if reply is None:
            self._meter.add(calls=-1)
            raise Exhausted(Shortage.PROPOSALS)
        if isinstance(reply, str):
            reply = Reply(reply)
        if not isinstance(reply, Reply):
            raise InputError(f"a proposer must give text, a Reply or None, not {type(reply).__name__}")
        return dataclasses.replace(reply, text=without_secrets(reply.text))


def ask_all(
    session: ProposerSession, requests: Sequence[Request], concurrency: int, progress: Callable[[int, int], object]
) -> list[Reply | Shortage]:
    """Ask many requests, `concurrency` at a time, and return each one's reply or else what had run out.

    After an error nothing new is asked, but the replies under way are awaited, so that they are recorded.
    """
    answers: dict[int, Reply | Shortage] = {}
    waiting: deque[int] = deque()
    for index, request in enumerate(requests):
        recorded = session.recall(request)
        if recorded is None:
            waiting.append(index)
        else:
            answers[index] = recorded

    results: queue.SimpleQueue[tuple[int, Reply | Shortage | BaseException]] = queue.SimpleQueue()

    def ask(index: int) -> None:
        try:
            reply, _ = session.ask(requests[index])
            results.put((index, reply))
        except Exhausted as spent:
            results.put((index, spent.shortage))
        except BaseException as error:
            results.put((index, error))

    failure: BaseException | None = None
    under_way = 0
    while True:
        progress(len(answers), len(requests))
        while waiting and not failure and under_way < concurrency:
            under_way += 1
            if concurrency == 1:  # a proposer of the user's may be tied to its thread
                ask(waiting.popleft())
            else:  # not a pool, which at exit would make Ctrl-C wait for every reply
                threading.Thread(target=ask, args=[waiting.popleft()], daemon=True).start()
        if not under_way:
            break
        index, result = results.get()
        under_way -= 1
        if isinstance(result, BaseException):
            failure = failure or result
        else:
            answers[index] = result
    if failure:
        raise failure
    return [answers[index] for index in range(len(requests))]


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


def _messages_without_secrets(request: Request) -> list[dict[str, str]]:
    return [{"role": each["role"], "content": without_secrets(each["content"])} for each in request.messages]
