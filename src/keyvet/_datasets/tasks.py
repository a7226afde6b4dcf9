"""The tasks of a data set. Each is put together, with its suites and programs, only when it is asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from msgspec.structs import replace

from keyvet._core.tasks import Id, Label, Program, Rollout, Task
from keyvet._datasets.drafts import Draft
from keyvet._datasets.layouts.layouts import Layout
from keyvet._datasets.roster import RowIndex

# The id of a row that has none, until its task is put together.
UNNAMED = ""


class Filed(StrEnum):
    """The kinds of record in the roster."""

    TASK = "task"
    SUITE = "suite"
    PROGRAM = "program"
    ROLLOUT = "rollout"
    NEW_PROGRAM = "new program"


@dataclass(slots=True)
class Entry:
    """All that stays in memory of a task."""

    position: int
    layout: Layout
    place: str
    has_entry_point: bool
    suites: int = 0
    programs: int = 0
    unlabelled: int = 0


class Tasks:
    """`entries` are by the text of each task's id, in the order of the input."""

    def __init__(self, roster: RowIndex, entries: dict[str, Entry], with_own_programs: bool) -> None:
        self.entries = entries
        self._roster = roster
        self._with_own_programs = with_own_programs

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Task]:
        return (draft.task for draft in self.drafts())

    def drafts(self) -> Iterator[Draft]:
        return map(self._draft, self.entries.values())

    def entry_of(self, task: Task) -> Entry:
        return self.entries[str(task.task_id)]

    def with_rollouts(self) -> Iterator[tuple[Task, list[Rollout]]]:
        for entry in self.entries.values():
            draft, filed = self._draft(entry), self._roster.records(entry.position, Filed.ROLLOUT)
            programs = _named(draft.task, Filed.ROLLOUT, [_made_whole(draft, *record) for record, _ in filed])
            yield draft.task, [Rollout(program, group) for program, (_, group) in zip(programs, filed, strict=True)]

    def with_new_programs(self) -> Iterator[tuple[Task, list[Program]]]:
        for entry in self.entries.values():
            draft = self._draft(entry)
            yield draft.task, _named(draft.task, Filed.PROGRAM, self._programs(entry, draft, Filed.NEW_PROGRAM))

    def close(self) -> None:
        self._roster.close()

    def _draft(self, entry: Entry) -> Draft:
        [(task, *rest)] = self._roster.records(entry.position, Filed.TASK)
        suites = self._roster.records(entry.position, Filed.SUITE)
        ids = _ids(task, Filed.SUITE, [suite.suite_id for suite in suites])
        suites = [replace(suite, suite_id=name) for suite, name in zip(suites, ids, strict=True)]
        draft = Draft(replace(task, suites=suites), entry.layout, *rest)
        draft.settle()
        own = draft.own_programs() if self._with_own_programs else []
        if not self._with_own_programs and not draft.task.canonical:
            # Ungraded, but time limits are still scaled from a reference.
            trusted = (draft.as_judged(p) for p in draft.own.whole if p.label is Label.CORRECT)
            draft.task = replace(draft.task, canonical=next(trusted, None))
        programs = _named(task, Filed.PROGRAM, [*own, *self._programs(entry, draft, Filed.PROGRAM)])
        draft.task = replace(draft.task, programs=programs)
        return draft

    def _programs(self, entry: Entry, draft: Draft, kind: Filed) -> list[Program]:
        return [_made_whole(draft, *record) for record in self._roster.records(entry.position, kind)]


def _made_whole(draft: Draft, program: Program, is_whole: bool) -> Program:
    return draft.as_judged(program) if is_whole else draft.completed(program)


def _named(task: Task, kind: Filed, programs: list[Program]) -> list[Program]:
    ids = _ids(task, kind, [program.program_id for program in programs])
    return [replace(program, program_id=name) for program, name in zip(programs, ids, strict=True)]


def _ids(task: Task, kind: Filed, given: list[Id]) -> list[Id]:
    taken = set(map(str, given))

    def fresh(number: int) -> str:
        name = f"{task.task_id}:{kind}:{number}"
        while name in taken:
            name += "+"
        return name

    return [fresh(at) if name == UNNAMED else name for at, name in enumerate(given)]
