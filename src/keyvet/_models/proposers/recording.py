"""Exchanges with a proposer, one on each line of a file, and the proposer that gives them again."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._models.proposers.protocol import Reply, Request

FORMAT_VERSION = 1
EXCHANGES = "exchanges.jsonl"


class Exchange(Struct, frozen=True, kw_only=True):
    """It has a `reply`, or else the `error` that came in its place."""

    format_version: int = FORMAT_VERSION
    proposer: dict[str, Any]
    key: str
    messages: list[dict[str, str]]
    reply: Reply | None = None
    error: str | None = None
    seconds: float
    time: str


def question_id(key: str, messages: Sequence[Mapping[str, str]]) -> str:
    """Only the opening messages count. Feedback may quote addresses and times, which differ from run to run."""
    opening = takewhile(lambda message: message["role"] != "assistant", messages)
    return hashlib.sha256(json.dumps([key, *((m["role"], m["content"]) for m in opening)]).encode()).hexdigest()


def exchanges_in(path: Path) -> Iterator[Exchange]:
    try:
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield from [_exchange(line)] if line.strip() else ()
                except (ValueError, TypeError, msgspec.ValidationError, InputError) as error:
                    if line.endswith(b"\n"):  # else a run was killed while it wrote this
                        raise InputError(f"{path}:{number}: not an exchange that keyvet can read: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _exchange(line: bytes) -> Exchange:
    row = json.loads(line)
    if isinstance(row, dict) and row.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError(f"it was written by a newer keyvet (format {row['format_version']})")
    return msgspec.convert(row, Exchange)


def append(path: Path, exchange: Exchange) -> None:
    """A reply has been paid for, so it is on disk before it is used."""
    with path.open("ab") as file:
        file.write(json.dumps(msgspec.to_builtins(exchange)).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def mend_last_line(path: Path) -> None:
    """So that what is appended starts a line."""
    with path.open("r+b") as file:
        last = b""
        for last in file:  # noqa: B007
            pass
        if last and not last.endswith(b"\n"):
            try:
                _exchange(last)
                file.write(b"\n")
            except (ValueError, TypeError, msgspec.ValidationError, InputError):
                file.truncate(file.tell() - len(last))


class Recording:
    """Gives the replies in an `exchanges.jsonl`, or in the folder of a run, and calls nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path) / EXCHANGES if Path(path).is_dir() else Path(path)
        answered = [each for each in exchanges_in(self._path) if each.reply]
        if not answered:
            raise InputError(f"{self._path}: it holds no reply")
        # A file that several runs added to is replayed as the last of them.
        self.identity: dict[str, Any] = answered[-1].proposer
        answered = [each for each in answered if each.proposer == self.identity]
        self._replies = {question_id(each.key, each.messages): each.reply for each in answered}
        self._keys = {each.key for each in answered}

    def propose(self, request: Request) -> Reply | None:
        reply = self._replies.get(question_id(request.key, request.messages))
        if reply is None and request.key in self._keys:
            raise InputError(f"{self._path}: its reply for {request.key!r} was to another prompt")
        return reply
