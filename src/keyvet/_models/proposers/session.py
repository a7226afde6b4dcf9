"""One run's use of a proposer: within a budget, recorded, and never asking what is in the record already."""

import dataclasses
import json
import math
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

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
from keyvet._models.proposers.recording import Exchange, append, exchanges_in, mend_last_line, question_id
from keyvet._models.proposers.secrets import without_secrets

# For a proposer that does not count its tokens.
CHARACTERS_IN_A_TOKEN = 4


@dataclass(frozen=True, kw_only=True)
class Budget:
    """For a whole run, however often it is resumed. A call that has begun may take it a little over."""

    calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                check_number(f"the budget of {name}", value, whole=name != "seconds")


class Shortage(StrEnum):
    CALLS = "calls"
    TOKENS = "tokens"
    SECONDS = "seconds"
    PROPOSALS = "proposals"


class Spent(Exception):
    def __init__(self, shortage: Shortage) -> None:
        self.shortage = shortage


class Meter:
    """What has been used of a budget. Several sessions may share one."""

    def __init__(self, budget: Budget) -> None:
        self.calls = self.tokens = 0
        self.seconds = 0.0
        self.is_estimate = False
        self._budget = budget
        self._lock = threading.Lock()

    def begin_call(self, request: Request) -> Request:
        """Gives the request with what is left."""
        with self._lock:
            left = {name: most - getattr(self, name) for name, most in vars(self._budget).items() if most}
            if short := next((name for name, amount in left.items() if amount <= 0), None):
                raise Spent(Shortage(short))
            self.calls += 1
        return dataclasses.replace(request, max_tokens=left.get("tokens"), seconds=left.get("seconds"))

    def add(self, *, calls: int = 0, tokens: int = 0, seconds: float = 0.0) -> None:
        with self._lock:
            self.calls, self.tokens, self.seconds = self.calls + calls, self.tokens + tokens, self.seconds + seconds

    def figures(self) -> Row:
        used = {"calls": self.calls, "tokens": self.tokens, "seconds": round(self.seconds, 3)}
        return used | {"tokens_are_estimated": self.is_estimate, "budget": vars(self._budget)}


def tokens_in(exchange: Exchange) -> int:
    """A count of 0 is taken for none, or a loop of such replies would never spend its budget."""
    reply = exchange.reply or Reply("")
    asked = sum(len(message["content"]) for message in exchange.messages)
    counts = ((reply.prompt_tokens, asked), (reply.reply_tokens, len(reply.text)))
    return sum(count or math.ceil(size / CHARACTERS_IN_A_TOKEN) for count, size in counts)


def recorded_identity(proposer: Proposer) -> Row:
    identity: Row = json.loads(without_secrets(json.dumps(identity_of(proposer))))
    return identity


def _without_secrets(request: Request) -> list[dict[str, str]]:
    return [{"role": each["role"], "content": without_secrets(each["content"])} for each in request.messages]


class Session:
    """It may be asked from several threads. The caller must hold the folder that `path` is in."""

    def __init__(self, proposer: Proposer, path: Path, meter: Meter) -> None:
        self.identity = recorded_identity(proposer)
        self.new_calls = 0
        self._proposer = proposer
        self._path = path
        self._meter = meter
        self._lock = threading.Lock()
        earlier = [each for each in exchanges_in(path) if each.reply] if path.exists() else []
        self._kept = {question_id(each.key, each.messages): each for each in earlier if each.proposer == self.identity}
        if path.exists():
            mend_last_line(path)

    def ask(self, request: Request) -> tuple[Reply, Exchange]:
        """Raises `Spent` when the budget is, or when the proposer has no more."""
        messages = _without_secrets(request)
        request = self._meter.begin_call(dataclasses.replace(request, messages=tuple(messages)))
        exchange = self._kept.get(question_id(request.key, messages)) or self._call(request, messages)
        return self._charged(exchange), exchange

    def recall(self, request: Request) -> Reply | None:
        """The recorded reply, if there is one. It is paid for, so the budget counts it but never withholds it."""
        if (exchange := self._kept.get(question_id(request.key, _without_secrets(request)))) is None:
            return None
        self._meter.add(calls=1)
        return self._charged(exchange)

    def _charged(self, exchange: Exchange) -> Reply:
        assert exchange.reply
        self._meter.add(tokens=tokens_in(exchange), seconds=exchange.seconds)
        self._meter.is_estimate |= not exchange.reply.prompt_tokens or exchange.reply.reply_tokens is None
        return exchange.reply

    def _call(self, request: Request, messages: list[dict[str, str]]) -> Exchange:
        started, now = time.monotonic(), datetime.now(UTC).isoformat(timespec="seconds")
        reply, error, kind = None, None, ProposerError
        try:
            reply = self._reply(request)
        except ProposerError as problem:
            error, kind = without_secrets(str(problem)), SettingError if isinstance(problem, SettingError) else kind
        seconds = round(time.monotonic() - started, 3)
        exchange = Exchange(
            proposer=self.identity,
            key=request.key,
            messages=messages,
            reply=reply,
            error=error,
            seconds=seconds,
            time=now,
        )
        with self._lock:
            append(self._path, exchange)
            self.new_calls += 1
        if error is None:
            return exchange
        if (
            request.seconds is not None and time.monotonic() - started >= request.seconds
        ):  # it was the budget that cut it short
            self._meter.add(seconds=seconds)
            raise Spent(Shortage.SECONDS)
        raise kind(error)

    def _reply(self, request: Request) -> Reply:
        given = self._proposer.propose(request)
        if given is None:
            self._meter.add(calls=-1)
            raise Spent(Shortage.PROPOSALS)
        if not isinstance(given, Reply | str):
            raise InputError(f"a proposer must give text, a Reply or None, not {type(given).__name__}")
        reply = Reply(given) if isinstance(given, str) else given
        return dataclasses.replace(reply, text=without_secrets(reply.text))
