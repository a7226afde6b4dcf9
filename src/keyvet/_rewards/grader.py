"""`keyvet.Grader`: rewards for batches of raw replies, from workers that stay warm.

A call's replies are grouped by task, and equal replies to one task are graded once. The groups are cut into small
batches, which go to a pool of workers. A fault of keyvet's or of the machine is tried again, and if it lasts, that
reply gets no verdict. It never gets a zero, and it never stops the training run.
"""

import asyncio
import dataclasses
import logging
import math
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from keyvet._core.errors import InputError, KeyvetError
from keyvet._core.process import cores
from keyvet._datasets.files.rows import Rows
from keyvet._execution.verdicts import Reason, Verdict
from keyvet._execution.workers.pool import FAULTS, FORK_GUARD, JobStopped, RunBatch, WorkerPool, run_with_retries
from keyvet._execution.workers.worker import WorkerConfig
from keyvet._reporting.options import Options
from keyvet._rewards.grades import BAD_TASK, FAULT, Grade, ReplyBatch, SerializedTask, grade_replies, no_verdict
from keyvet._rewards.inputs import GivenTask, Reply, TaskResolver, reply_texts
from keyvet._sandbox.interpreter import interpreter_for, using
from keyvet._sandbox.isolation import Isolation
from keyvet._sandbox.sandbox import choose_layers

# Replies to one task share work, but all that follow an endless loop wait for it.
MAX_REPLIES_AT_ONCE = 8
# Far more than a model writes at once. Picking a program out of text is not sandboxed, so its cost must be bounded.
MAX_REPLY_CHARACTERS = 1 << 20
# A larger task is first named by its digest, in case the worker still has it.
MAX_RESENT_CHARACTERS = 1 << 17
_TOO_LONG = Grade(0.0, Verdict.FAIL.value, Reason.OVERSIZED.value, "the reply has over a million characters")

# For each task and each distinct reply to it, the positions that the reply has in the caller's list.
_Groups = dict[SerializedTask, dict[str, list[int]]]


class _PendingBatch(NamedTuple):
    """A batch that is with the workers, and the positions that each of its replies has in the caller's list."""

    future: Future[list[Grade]]
    positions: list[list[int]]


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
        self._share = bool(share)
        with FORK_GUARD.lock:  # this starts a process
            python = interpreter_for(options.python)
        with using(python):
            self._tasks = TaskResolver(tasks, suites, self._options)
        self._open_pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pool"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open_pool()

    def grade(self, tasks: GivenTask | Iterable[GivenTask], replies: Iterable[Reply]) -> list[Grade]:
        """One grade for each reply, in order. A task is an id or a row; give one for each reply, or one for all."""
        grades, groups = self._group(tasks, replies)
        with self._submit(groups, self._share) as pending:
            for future, positions in pending:
                self._record(grades, positions, future.result())
        return [grades[position] for position in range(len(grades))]

    async def grade_async(self, tasks: GivenTask | Iterable[GivenTask], replies: Iterable[Reply]) -> list[Grade]:
        """As `grade`, without blocking the event loop."""
        return await self._grade_async(tasks, replies, self._share, may_be_large=True)

    def close(self) -> None:
        """End the workers. That also happens when the grader is dropped, or its process ends."""
        self._pool.close()

    async def _grade_async(
        self, tasks: object, replies: Iterable[Reply], share: bool, may_be_large: bool
    ) -> list[Grade]:
        if may_be_large:  # serialising its rows would hold up the event loop
            grades, groups = await asyncio.to_thread(self._group, tasks, replies)
        else:
            grades, groups = self._group(tasks, replies)
        with self._submit(groups, share) as pending:
            for future, positions in pending:
                self._record(grades, positions, await asyncio.wrap_future(future))
        return [grades[position] for position in range(len(grades))]

    def _open_pool(self) -> None:
        options = self._options
        with FORK_GUARD.lock:  # this starts a process
            layers = choose_layers(Isolation(options.isolation), options.limits, interpreter_for(options.python))
        config = WorkerConfig(layers, options.limits, cache_path="")
        self._pool = WorkerPool(config, options.jobs or cores())
        weakref.finalize(self, self._pool.stop)

    def _group(self, tasks: object, replies: Iterable[Reply]) -> tuple[dict[int, Grade], _Groups]:
        """Gives the grades that need no run, by position, and the other replies in groups."""
        grades: dict[int, Grade] = {}
        groups: _Groups = {}
        texts = reply_texts(replies)
        for position, (task, text) in enumerate(zip(self._tasks.resolve(tasks, len(texts)), texts, strict=True)):
            if isinstance(task, Grade):
                self._record(grades, [[position]], [task])
            elif len(text) > MAX_REPLY_CHARACTERS:
                grades[position] = _TOO_LONG
            else:
                groups.setdefault(task, {}).setdefault(text, []).append(position)
        return grades, groups

    @contextmanager
    def _submit(self, groups: _Groups, share: bool) -> Iterator[list[_PendingBatch]]:
        """Gives the replies to the workers. Whatever is not done when the block ends is abandoned."""
        distinct_replies = sum(map(len, groups.values()))
        # Two batches for each worker, so that they all finish at about the same time. Other callers' batches count.
        batches = max(2 * self._pool.size - self._pool.waiting, 1)
        size = min(math.ceil(distinct_replies / batches), MAX_REPLIES_AT_ONCE)
        pending = []
        try:
            for task, positions in groups.items():
                texts = list(positions)
                for start in range(0, len(texts), size):
                    part = texts[start : start + size]
                    batch = ReplyBatch(task, part, share, bool(self._options.shared_process))
                    future = self._pool.submit(grade_replies, partial(_grade_with_retries, batch))
                    pending.append(_PendingBatch(future, [positions[text] for text in part]))
            yield pending
        except JobStopped:
            raise KeyvetError("the grader is closed") from None
        finally:
            for future, _ in pending:
                self._pool.abandon(future)

    def _record(self, grades: dict[int, Grade], positions: list[list[int]], new_grades: list[Grade]) -> None:
        """Puts each new grade at all the positions of its reply. Raises for a bad task, unless those are skipped."""
        for copies, grade in zip(positions, new_grades, strict=True):
            if grade.reason == BAD_TASK and not self._options.skip_bad_rows:
                raise InputError(f"the task of reply {copies[0] + 1}: {grade.detail}")
            grades.update(dict.fromkeys(copies, grade))


def _grade_with_retries(batch: ReplyBatch, run: RunBatch[ReplyBatch, list[Grade]]) -> list[Grade]:
    if isinstance(batch.task, SerializedTask) and len(batch.task.text) > MAX_RESENT_CHARACTERS:
        with suppress(*FAULTS):
            if grades := run(replace(batch, task=batch.task.digest))[0]:
                return grades
    if len(batch.replies) > 1:
        with suppress(*FAULTS):
            return run(batch)[0]
        # One by one, so that a fault which one of them brings on costs only that one.
        return [_grade_with_retries(replace(batch, replies=[reply]), run)[0] for reply in batch.replies]
    try:
        return run_with_retries(batch, run)
    except FAULTS as fault:
        logging.getLogger("keyvet").warning("a reply got no verdict: %s", fault)
        return [no_verdict(FAULT, str(fault))]
