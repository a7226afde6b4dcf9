"""`keyvet.Grader`: rewards for batches of raw replies, from workers that stay warm."""

import asyncio
import dataclasses
import json
import math
import operator
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Self

import msgspec

from keyvet._core import jsontext
from keyvet._core.errors import InputError
from keyvet._datasets.files.rows import BadRow, Rows
from keyvet._datasets.keys import id_in_row, read_keys
from keyvet._datasets.layouts.renaming import Renaming
from keyvet._execution.verdicts import Reason, Verdict
from keyvet._execution.workers.processes import WorkerConfig, cores
from keyvet._reporting.run_context import Options
from keyvet._rewards.marking import BAD_TASK, Grade, Replies, SerializedTask, no_verdict
from keyvet._rewards.messages import text_of
from keyvet._rewards.pool import FORKS, Pool
from keyvet._sandbox.isolation import Isolation
from keyvet._sandbox.sandbox import choose_layers

GivenTask = str | int | Mapping[str, Any]
Reply = str | Iterable[Mapping[str, Any]]

# Replies to one task share work, but all that follow an endless loop wait for it.
MAX_REPLIES_AT_ONCE = 8
# Far more than a model writes at once. Picking a program out of text is not sandboxed, so its cost must be bounded.
MAX_REPLY_CHARACTERS = 1 << 20
_TOO_LONG = Grade(0.0, Verdict.FAIL.value, Reason.OVERSIZED.value, "the reply has over a million characters")

# What is sent to be graded, with the place of each of its replies' copies in the caller's batch.
_Pending = list[tuple[Future[list[Grade]], list[list[int]]]]


class Grader:
    """Grades replies for a training loop. It may be used from any thread, from asyncio and after a fork, and pickled.

    Given `tasks` and `suites`, as `keyvet.grade` takes them, it uses only those. Otherwise each task comes as a row.
    The reward is 1 or 0; with `share`, it is the share of cases passed.
    """

    def __init__(
        self,
        tasks: Rows | None = None,
        *,
        suites: Rows | None = None,
        share: bool = False,
        options: Options | None = None,
    ) -> None:
        options = options or Options()
        self._options = dataclasses.replace(options, fields=dict(options.fields), progress=None)  # so that it pickles
        if self._options.ray is not None:
            raise InputError("a Grader works on its own machine, and takes no `ray`; make one in each Ray worker")
        if tasks is None and suites is not None:
            raise InputError("`suites` need their `tasks`")
        self._share = bool(share)
        self._renaming = Renaming(self._options.fields)
        self._briefs = {} if tasks is None else self._read(tasks, suites)
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pool"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def grade(self, tasks: GivenTask | Iterable[GivenTask], replies: Iterable[Reply]) -> list[Grade]:
        """One grade for each reply, in order. A task is an id or a row; give one for each reply, or one for all."""
        with self._submitted(tasks, replies) as (grades, pending):
            for future, places in pending:
                self._enter(grades, places, future.result())
        return [grades[at] for at in range(len(grades))]

    async def grade_async(self, tasks: GivenTask | Iterable[GivenTask], replies: Iterable[Reply]) -> list[Grade]:
        """As `grade`, without blocking the event loop."""
        with self._submitted(tasks, replies) as (grades, pending):
            for future, places in pending:
                self._enter(grades, places, await asyncio.wrap_future(future))
        return [grades[at] for at in range(len(grades))]

    def close(self) -> None:
        """End the workers. That also happens when the grader is dropped, or its process ends."""
        self._pool.close()

    def _read(self, tasks: Rows, suites: Rows | None) -> dict[str, SerializedTask]:
        keys = read_keys(tasks, suites, self._options.skip_bad_rows, self._options.fields)
        return {str(key.task.task_id): SerializedTask(json.dumps(msgspec.to_builtins(key))) for key in keys}

    def _open(self) -> None:
        options = self._options
        with FORKS.lock:
            layers = choose_layers(Isolation(options.isolation), options.limits)
        self._jobs = options.jobs or cores()
        self._pool = Pool(WorkerConfig(layers, options.limits, store=""), self._jobs)
        weakref.finalize(self, self._pool.stop)

    @contextmanager
    def _submitted(self, tasks: object, replies: Iterable[Reply]) -> Iterator[tuple[dict[int, Grade], _Pending]]:
        """Gives the grades that need no run, by place, and the rest to wait for."""
        grades: dict[int, Grade] = {}
        places: dict[SerializedTask, dict[str, list[int]]] = {}
        texts = _texts(replies)
        for at, (brief, text) in enumerate(zip(self._briefed(tasks, len(texts)), texts, strict=True)):
            if isinstance(brief, Grade):
                self._enter(grades, [[at]], [brief])
            elif len(text) > MAX_REPLY_CHARACTERS:
                grades[at] = _TOO_LONG
            else:
                places.setdefault(brief, {}).setdefault(text, []).append(at)
        size = min(math.ceil(sum(map(len, places.values())) / (2 * self._jobs)), MAX_REPLIES_AT_ONCE)
        pending: _Pending = []
        try:
            for brief, by_text in places.items():
                distinct = list(by_text)
                for part in (distinct[at : at + size] for at in range(0, len(distinct), size)):
                    batch = Replies(brief, part, self._share, bool(self._options.shared_process))
                    pending.append((self._pool.submit(batch), [by_text[text] for text in part]))
            yield grades, pending
        finally:
            for future, _ in pending:
                self._pool.abandon(future)

    def _enter(self, grades: dict[int, Grade], places: list[list[int]], given: list[Grade]) -> None:
        for copies, grade in zip(places, given, strict=True):
            if grade.reason == BAD_TASK and not self._options.skip_bad_rows:
                raise InputError(f"the task of reply {copies[0] + 1}: {grade.detail}")
            grades.update(dict.fromkeys(copies, grade))

    def _briefed(self, tasks: object, count: int) -> list[SerializedTask | Grade]:
        if isinstance(tasks, str | Mapping) or not isinstance(tasks, Iterable):
            return [self._brief(tasks)] * count
        if len(given := list(tasks)) != count:
            raise InputError(f"there are {len(given)} tasks for {count} replies; give one for each, or one for all")
        briefs = {key: self._brief(task) for key, task in {id(task): task for task in given}.items()}
        return [briefs[id(task)] for task in given]

    def _brief(self, task: Any) -> SerializedTask | Grade:
        try:
            if self._briefs:
                return self._named(id_in_row(task, self._renaming) if isinstance(task, Mapping) else task)
            if not isinstance(task, Mapping):
                raise InputError(f"it is {task!r:.100}, but this Grader was given no tasks; pass the task's row")
            row = {str(name): value for name, value in task.items() if self._renaming.is_field(name)}
            if prompt := self._renaming.view("tasks", row, is_all_text=False).column("prompt"):
                said = text_of(row[prompt], "user")
                row[prompt] = row[prompt] if said is None else said
            return SerializedTask(jsontext.dumps(row, True, _plain), tuple(self._options.fields.items()))
        except (InputError, BadRow, RecursionError) as error:
            return no_verdict(BAD_TASK, str(error))

    def _named(self, task_id: Any) -> SerializedTask:
        with suppress(TypeError):
            task_id = operator.index(task_id)  # numpy's and torch's integers
        if str(task_id) not in self._briefs:
            raise InputError(f"it is {task_id!r:.100}, and no task has that id")
        return self._briefs[str(task_id)]


def _texts(replies: Iterable[Reply]) -> list[str]:
    if isinstance(replies, str | bytes | Mapping) or not isinstance(replies, Iterable):
        raise InputError(f"replies must be a list, even of one, not {type(replies).__name__}")
    texts = []
    for number, reply in enumerate(replies, 1):
        if (text := text_of(reply, "assistant")) is None:
            raise InputError(f"reply {number} must be text or a list of messages, not {type(reply).__name__}")
        texts.append(text)
    return texts


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"it holds a {type(value).__name__}, which JSON has no form for")
