"""The audit's file and figures on rollouts."""

from collections.abc import Iterable

from keyvet._audit.groups import Lessons, Marks, groups_of
from keyvet._core.jsontext import json_line
from keyvet._core.tasks import Id, Rollout, Row, Task
from keyvet._reporting.run_context import RunContext

GROUPS = "groups.jsonl"


class RolloutResults:
    """Holds a task's rollouts only until all its suites have marked them."""

    def __init__(self, frame: RunContext) -> None:
        self._tasks = frame.dataset.tasks
        self._spool = frame.folder.spool()
        self._lessons = Lessons()
        # By task: its rollouts, and by each suite's position its id and marks.
        self._open: dict[str, tuple[list[Rollout], dict[int, tuple[Id, Marks]]]] = {}

    def expect(self, task: Task, rollouts: list[Rollout]) -> None:
        if rollouts:
            self._open[str(task.task_id)] = rollouts, {}
            self._close_if_done(task)

    def take(self, task: Task, marks: list[Marks]) -> None:
        """`task` has the suites of one batch."""
        if marks:
            _, marked = self._open[str(task.task_id)]
            marked |= {suite.position: (suite.suite_id, each) for suite, each in zip(task.suites, marks, strict=True)}
            self._close_if_done(task)

    def files(self) -> dict[str, Iterable[bytes]]:
        return {GROUPS: self._spool}

    def figures(self) -> Row:
        return self._lessons.figures()

    def _close_if_done(self, task: Task) -> None:
        key, entry = str(task.task_id), self._tasks.entry_of(task)
        rollouts, marked = self._open[key]
        if len(marked) == entry.suites:
            groups = groups_of(task.task_id, rollouts, [marked[position] for position in sorted(marked)])
            self._lessons.add(groups)
            self._spool.add(entry.position, b"".join(map(json_line, groups)))
            del self._open[key]
