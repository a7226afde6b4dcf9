"""Read tasks and replies in the shapes that trainers give them: ids or rows, text or chat messages, lists or arrays.

This runs in the trainer's own process, so it parses no code. A task is only checked and serialised, for a worker.
"""

import dataclasses
import json
import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from keyvet._core import bigint_json
from keyvet._core.errors import InputError
from keyvet._datasets.files.rows import BadRow, Rows
from keyvet._datasets.keys import id_in_row, read_keys
from keyvet._datasets.layouts.public import FIELDS
from keyvet._datasets.renaming import Renaming
from keyvet._datasets.rows.messages import text_of
from keyvet._datasets.rows.view import fold_name
from keyvet._reporting.options import Options
from keyvet._reporting.run_context import read_options
from keyvet._rewards.grades import BAD_TASK, Grade, SerializedTask, no_verdict

GivenTask = str | int | Mapping[str, Any]
Reply = str | Iterable[Mapping[str, Any]]

_FOLDED_FIELDS = frozenset(map(fold_name, FIELDS))


class TaskResolver:
    """Finds the task that a caller means. If it was given `tasks` it uses only those; otherwise each comes as a row."""

    def __init__(self, tasks: Rows | None, suites: Rows | None, options: Options) -> None:
        if tasks is None and suites is not None:
            raise InputError("`suites` need their `tasks`")
        reading = read_options(options)
        for name in reading.wanted:
            missing = reading.languages.get(name).why_unavailable()
            if missing:
                raise InputError(f"replies in {name} cannot be graded: {missing}")
        # A task that comes as a row is read in a worker, where a bad one is never skipped.
        self._reading = msgspec.json.encode(dataclasses.replace(reading, skip_bad_rows=False)).decode()
        self._renaming = Renaming(options.fields)
        self._by_id: dict[str, SerializedTask] = {}
        if tasks is not None:
            for key in read_keys(tasks, suites, reading):
                self._by_id[str(key.task.task_id)] = SerializedTask(json.dumps(msgspec.to_builtins(key)))

    def resolve(self, tasks: object, count: int) -> list[SerializedTask | Grade]:
        """Gives the task of each of `count` replies. In place of a task that cannot be used, a grade says why."""
        if isinstance(tasks, str | Mapping) or not isinstance(tasks, Iterable):
            return [self._resolve_one(tasks)] * count
        given = list(tasks)
        if len(given) != count:
            raise InputError(f"there are {len(given)} tasks for {count} replies; give one for each, or one for all")
        # The replies of a group often come with the very same row, which need be serialised only once.
        distinct = {id(task): task for task in given}
        resolved = {identity: self._resolve_one(task) for identity, task in distinct.items()}
        return [resolved[id(task)] for task in given]

    def _resolve_one(self, task: Any) -> SerializedTask | Grade:
        try:
            if self._by_id:
                return self._look_up(task)
            return self._serialize(task)
        except (InputError, BadRow, RecursionError) as error:
            return no_verdict(BAD_TASK, str(error))

    def _look_up(self, task: Any) -> SerializedTask:
        task_id: Any = id_in_row(task, self._renaming) if isinstance(task, Mapping) else task
        with suppress(TypeError):
            task_id = operator.index(task_id)  # numpy's and torch's integers
        with suppress(KeyError, ValueError):  # the second is for an integer that is too long to be an id
            return self._by_id[str(task_id)]
        raise InputError(f"it is {_quoted(task_id)}, and no task has that id")

    def _serialize(self, task: Any) -> SerializedTask:
        if not isinstance(task, Mapping):
            raise InputError(f"it is {_quoted(task)}, but keyvet was given no tasks to look in; pass the task's row")
        row = {str(name): value for name, value in task.items() if self._renaming.is_field(name)}
        view = self._renaming.view("tasks", row, is_all_text=False)
        prompt_column = view.column("prompt")
        if prompt_column in row:
            prompt = text_of(row[prompt_column], "user")
            if prompt is not None:
                row[prompt_column] = prompt
        members = []
        for name, value in row.items():
            # A column that only some layout reads, such as `metadata`, may hold anything in another.
            is_surely_read = fold_name(name) in _FOLDED_FIELDS or name in view.chosen.values()
            text = bigint_json.dumps(value, True, _json_form if is_surely_read else _json_form_or_null)
            members.append(f"{json.dumps(name)}: {text}")
        return SerializedTask(f"{{{', '.join(members)}}}", self._reading)


def reply_texts(replies: Iterable[Reply]) -> list[str]:
    if isinstance(replies, str | bytes | Mapping) or not isinstance(replies, Iterable):
        raise InputError(f"replies must be a list, even of one, not {type(replies).__name__}")
    texts = []
    for number, reply in enumerate(replies, 1):
        text = text_of(reply, "assistant")
        if text is None:
            found = "a list of other things" if isinstance(reply, list) else _quoted(reply)
            raise InputError(
                f"reply {number} must be text, or a list of messages with 'role' and 'content', not {found}"
            )
        texts.append(text)
    return texts


def _quoted(value: object) -> str:
    try:
        return f"{value!r:.100}"
    except ValueError:
        return "a value with a very long integer"


def _json_form(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"it holds a {type(value).__name__}, which JSON has no form for")


def _json_form_or_null(value: Any) -> Any:
    with suppress(InputError):
        return _json_form(value)
    return None
