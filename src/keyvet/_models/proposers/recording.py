"""The record of a run's exchanges with a proposer, one on each line of a file, and the proposer that replays it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError, KeyvetError, reading
from keyvet._core.versioned_records import decode_record
from keyvet._models.proposers.protocol import Reply, Request

FORMAT_VERSION = 1
EXCHANGES = "exchanges.jsonl"


class Exchange(Struct, frozen=True, kw_only=True):
    """One request to a proposer, with its `reply` or else the `error` that came in its place."""

    format_version: int = FORMAT_VERSION
    proposer: dict[str, Any]
    key: str
    messages: list[dict[str, str]]
    reply: Reply | None = None
    error: str | None = None
    seconds: float
    time: str


class Recording:
    """A proposer that gives the replies in an `exchanges.jsonl`, or in the folder of a run, and calls nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path) / EXCHANGES if Path(path).is_dir() else Path(path)
        answered = list(read_answered(self._path))
        if not answered:
            raise InputError(f"{self._path}: it holds no reply")
        # A file that several runs added to is replayed as the last of them.
        self.identity: dict[str, Any] = answered[-1].proposer
        answered = [each for each in answered if each.proposer == self.identity]
        self._replies = {request_id(each.key, each.messages): each.reply for each in answered}
        self._keys = {each.key for each in answered}

    def propose(self, request: Request) -> Reply | None:
        reply = self._replies.get(request_id(request.key, request.messages))
        if reply is None and request.key in self._keys:
            raise InputError(f"{self._path}: its reply for {request.key!r} was to another prompt")
        return reply


def request_id(key: str, messages: Sequence[Mapping[str, str]]) -> str:
    """The digest by which a request's reply is found in a record.

    Only the opening messages count, since feedback may quote addresses and times that differ from run to run.
    """
    opening = takewhile(lambda message: message["role"] != "assistant", messages)
    turns = [(message["role"], message["content"]) for message in opening]
    return hashlib.sha256(json.dumps([key, *turns]).encode()).hexdigest()


def read_answered(path: Path) -> Iterator[Exchange]:
    """The exchanges of a record that have a reply."""
    return (exchange for _, exchange in _read_lines(path) if exchange and exchange.reply)


def append_exchange(path: Path, exchange: Exchange) -> None:
    """Add an exchange to a record. Its reply has been paid for, so it is on disk before this returns."""
    with path.open("ab") as file:
        file.write(json.dumps(msgspec.to_builtins(exchange)).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def sort_replies(path: Path, rank: Callable[[Exchange], int | None]) -> None:
    """Put a record's replies in the order of their ranks, so that it does not show in which order they came.

    An error, or a reply with no rank, keeps its line. Replies of one rank keep their order.
    """
    starts = []
    ranks = {}
    for index, (start, exchange) in enumerate(_read_lines(path)):
        starts.append(start)
        if exchange and exchange.reply and (position := rank(exchange)) is not None:
            ranks[index] = position
    sources = dict(zip(ranks, sorted(ranks, key=ranks.__getitem__), strict=True))
    if all(index == source for index, source in sources.items()):
        return
    # The replies have been paid for, so the record is replaced only by a whole copy that is on disk.
    draft = path.with_name(f".{path.name}.partial")
    try:
        repair_last_line(path)
        with path.open("rb") as old, draft.open("wb") as new:
            for index in range(len(starts)):
                old.seek(starts[sources.get(index, index)])
                new.write(old.readline())
            new.flush()
            os.fsync(new.fileno())
        shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise KeyvetError(f"{path}: cannot be written: {error.strerror}") from None


def repair_last_line(path: Path) -> None:
    """End a record's last line, or remove it if it is torn, so that what is appended starts a line."""
    with path.open("r+b") as file:
        last = b""
        for line in file:
            last = line
        if not last or last.endswith(b"\n"):
            return
        if _is_torn(last):
            file.truncate(file.tell() - len(last))
        else:
            file.write(b"\n")


def _read_lines(path: Path) -> Iterator[tuple[int, Exchange | None]]:
    """The offset of each line of a record, with its exchange unless the line is blank or torn."""
    with reading(path), path.open("rb") as lines:
        start = 0
        for number, line in enumerate(lines, 1):
            is_exchange = line.strip() and not _is_torn(line)
            yield start, _decode(line, f"{path}:{number}") if is_exchange else None
            start += len(line)


def _is_torn(line: bytes) -> bool:
    """Whether a line is only the start of an exchange, as when a run was killed while it wrote."""
    if line.endswith(b"\n"):
        return False
    try:
        _decode(line, "the last line")
    except InputError:
        return True
    return False


def _decode(line: bytes, place: str) -> Exchange:
    return decode_record(line, Exchange, FORMAT_VERSION, place, "each line must be an exchange that keyvet recorded")
