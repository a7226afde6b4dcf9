"""Replies that were recorded elsewhere. Nothing shows that the study was fixed before them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._core.jsontext import json_line
from keyvet._core.tasks import Row
from keyvet._datasets.files.documents import open_document
from keyvet._datasets.files.rows import BadRow, Rows
from keyvet._models.proposers.protocol import Reply
from keyvet._reporting.certificate import rows_in
from keyvet._studies import pins
from keyvet._studies.design import AnyStudy, Authoring
from keyvet._studies.questions import Answer, Question, said
from keyvet._studies.refusals import departure, unasked_reasoning

FORMAT_VERSION = 1
IMPORTED = "imported.jsonl"
TEXT_FIELDS = ("reply", "completion", "test")
# An arm's name, or None for the rows that serve every arm; and a topic.
Pool = tuple[str | None, str]


class Imported(Struct, frozen=True, kw_only=True):
    """With no `arm`, it serves every arm."""

    format_version: int = FORMAT_VERSION
    arm: str | None = None
    topic: str = ""
    reply: str
    refused: str | None = None
    model: str | None = None
    messages: list[dict[str, Any]] | None = None


def rows_of(rows: Rows, name: str, columns: Collection[str] = ()) -> Iterator[tuple[str, Row]]:
    """Each with its place. `columns` are those by which a table's header is found."""
    with open_document(rows, name, columns.__contains__) as (document, lines):
        document.is_kept = False
        for line in lines:
            if isinstance(line.content, BadRow):
                raise InputError(f"{line.place}: {line.content}")
            yield line.place, line.content


def lines_to_import(study: AnyStudy, replies: Rows) -> list[bytes]:
    rows = []
    for place, row in rows_of(replies, "replies", (*TEXT_FIELDS, *Imported.__struct_fields__, "task_id")):
        try:
            rows.append(_imported(study, row))
        except (BadRow, msgspec.ValidationError) as problem:
            raise InputError(f"{place}: {problem}") from None
    if not rows:
        raise InputError("there are no replies to import")
    most = max(Counter(row.arm for row in rows).values())
    if isinstance(study, Authoring) and most > study.runs:
        raise InputError(f"an arm has {most} replies, but the study has {study.runs} runs; none may be left out")
    return [json_line(msgspec.to_builtins(row)) for row in rows]


def _imported(study: AnyStudy, row: Row) -> Imported:
    if not (fields := [name for name in TEXT_FIELDS if name in row]):
        raise BadRow(f"it needs its text in one of {', '.join(TEXT_FIELDS)}")
    given = {name: value for name, value in row.items() if value is not False and value not in (None, "")}
    if "arm" in given and all(arm.name != given["arm"] for arm in study.arms):
        raise BadRow(f"the study has no arm {given['arm']!r:.60}")
    topic = given.get("topic", row.get("task_id")) if not isinstance(study, Authoring) else ""
    if topic is None:
        raise BadRow("it needs a 'task_id' or a 'topic', to say what it answers")
    reply = next((row[name] for name in fields if row[name] is not None), "")
    messages = given.get("messages", list(said(given["prompt"])) if "prompt" in given else None)
    if isinstance(messages, list) and messages[-1:] == [{"role": "assistant", "content": reply}]:
        messages = messages[:-1]  # a log often ends with the reply itself
    known = {"arm": given.get("arm"), "model": given.get("model", given.get("author")), "messages": messages}
    return msgspec.convert(known | {"topic": str(topic), "reply": reply, "refused": _reason(row)}, Imported)


def _reason(row: Row) -> object:
    """A table has its truth values as text."""
    word = str(row.get("refused")).strip().lower()
    if word in ("", "none", "null", "false", "no", "0"):
        return None
    return "where it was recorded" if word in ("true", "yes", "1") else row["refused"]


class Imports:
    """A topic's rows answer its questions in order. Only a fresh question can have been answered elsewhere."""

    def __init__(self, study: AnyStudy, path: Path) -> None:
        self._study = study
        self._rows: defaultdict[Pool, list[Imported]] = defaultdict(list)
        self._used: Counter[Pool] = Counter()
        for row in _stored(path):
            self._rows[row.arm, row.topic].append(row)

    def place_of(self, question: Question) -> tuple[Pool, int]:
        own = question.arm.name, question.topic
        return own if own in self._rows else (None, question.topic), question.number

    def answer(self, question: Question) -> Answer | None:
        pool, number = self.place_of(question)
        rows = self._rows.get(pool, [])
        if len(question.messages) > 1 or number >= len(rows):
            return None
        self._used[pool] = max(self._used[pool], number + 1)
        if refused := self._why_refused(question, rows[number]):
            return Answer(refused=refused)
        reply = Reply(rows[number].reply)
        return Answer(reply.text, reply.ending)

    def unused(self) -> int:
        return sum(len(rows) - self._used[pool] for pool, rows in self._rows.items())

    def _why_refused(self, question: Question, row: Imported) -> str | None:
        if row.refused:
            return row.refused
        if row.model and not pins.is_model(self._study.author, row.model):
            return pins.MODEL
        if row.messages and (why := departure(question, row.messages)):
            return why
        return unasked_reasoning(question.arm, row.reply)


def _stored(path: Path) -> Iterator[Imported]:
    try:
        for row in rows_in(path):
            if (imported := msgspec.convert(row, Imported)).format_version > FORMAT_VERSION:
                raise InputError(f"{path}: written by a newer keyvet; upgrade")
            yield imported
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: it is damaged: {error}") from None
