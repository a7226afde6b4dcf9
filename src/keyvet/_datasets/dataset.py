"""Check every row of the inputs, and file suites and programs under their tasks, before any work starts."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from keyvet._core import jsontext
from keyvet._core.errors import InputError
from keyvet._core.tasks import Id, Program, Suite
from keyvet._datasets.drafts import Draft, draft_task
from keyvet._datasets.files.documents import open_document
from keyvet._datasets.files.rows import BadRow, Document, FileType, Line, Rows
from keyvet._datasets.files.stash import SpillFile
from keyvet._datasets.layouts import fields
from keyvet._datasets.layouts.layouts import APPS, recognise
from keyvet._datasets.layouts.pairs import ARGUMENTS
from keyvet._datasets.layouts.renaming import Renaming
from keyvet._datasets.layouts.stored import Stored, stored_suite
from keyvet._datasets.layouts.view import View
from keyvet._datasets.roster import RowIndex
from keyvet._datasets.tasks import UNNAMED, Entry, Filed, Tasks


class Origin(NamedTuple):
    """Where a suite came from: its row, that row's piece of the document, and its place in the row."""

    row: View
    piece: int
    stored: Stored


class Reading(NamedTuple):
    skip_bad_rows: bool
    fields: Mapping[str, str]


@dataclass
class Dataset:
    """Its rows wait on disk, until it is closed or dropped."""

    # The input that holds the suites, and whether that is the tasks' own.
    document: Document
    has_own_suites: bool
    tasks: Tasks
    # By each suite's position.
    origins: SpillFile[Origin]
    layouts: list[str]
    notes: list[str]
    skipped: list[str]
    skipped_programs: Counter[str]
    # Of each input's rows, by kind. It is the same whether they came from a file or from Python.
    digests: dict[str, str]

    def close(self) -> None:
        self.tasks.close()
        self.origins.close()
        self.document.pieces.close()


def read_dataset(
    tasks: Rows,
    suites: Rows | None,
    programs: Rows | None,
    skip_bad_rows: bool = False,
    renamed: Mapping[str, str] | None = None,
    *,
    rollouts: Rows | None = None,
    for_grading: bool = False,
    needs_suites: bool = True,
) -> Dataset:
    """Grading needs programs, and those that are given take the place of the rows' own instead of joining them.

    It writes no input back and certifies nothing, so it gets no pieces, origins or digests.
    """
    own = _Own(suites=suites is None, programs=programs is None or not for_grading)
    reader = _Reader(skip_bad_rows, Renaming(renamed or {}), own, keeps_record=not for_grading)
    document = tasks_document = reader.read(tasks, "tasks", reader.add_task)
    if suites is not None:
        document = reader.read(suites, "suites", reader.add_suite)
    if programs is not None:
        reader.read(programs, "programs", reader.add_program)
    if rollouts is not None:
        reader.read(rollouts, "rollouts", reader.add_rollout)
    reader.renaming.check_all_were_found()
    dataset = reader.dataset(document)
    entries = dataset.tasks.entries.values()
    if needs_suites and not any(entry.suites for entry in entries):
        raise InputError(
            f"{document.name}: no task has a 'test' field or an 'input_output'; give the suites with --suites, "
            "or name their column with --field test=NAME"
        )
    if for_grading and not any(entry.programs for entry in entries):
        raise InputError(f"{tasks_document.name}: no task brings Python 3 programs of its own; give --programs")
    return dataset


def read_drafts(tasks: Rows, suites: Rows | None, skip_bad_rows: bool, renamed: Mapping[str, str]) -> Iterator[Draft]:
    """Each task with its suites, settled, for programs that are yet to come."""
    reader = _Reader(skip_bad_rows, Renaming(renamed), _Own(suites is None, programs=False), keeps_record=False)
    document = reader.read(tasks, "tasks", reader.add_task)
    if suites is not None:
        document = reader.read(suites, "suites", reader.add_suite)
    with closing(reader.dataset(document)) as dataset:
        yield from dataset.tasks.drafts()


def read_new_pool(inputs: tuple[Rows, Rows, Rows | None, Rows], reading: Reading, pool_reading: Reading) -> Dataset:
    """From tasks, written suites, the original programs and new ones, which `Tasks.with_new_programs` gives.

    The new programs may call their fields as the original ones did. Only their bad rows are listed.
    """
    tasks, suites, programs, pool = inputs
    reader = _Reader(
        reading.skip_bad_rows, Renaming(reading.fields), _Own(suites=False, programs=True), keeps_record=True
    )
    reader.read(tasks, "tasks", reader.add_task)
    reader.renaming = Renaming({})
    document = reader.read(suites, "suites", reader.add_suite)
    reader.renaming = Renaming(reading.fields)
    if programs is not None:
        reader.read(programs, "programs", reader.add_program)
    dataset = reader.dataset(document)
    reader.skip_bad_rows, reader.renaming = pool_reading.skip_bad_rows, Renaming(pool_reading.fields or reading.fields)
    dataset.skipped.clear()
    reader.read(pool, "programs", partial(reader.add_program, kind=Filed.NEW_PROGRAM))
    if pool_reading.fields:
        reader.renaming.check_all_were_found()
    return dataset


class _Own(NamedTuple):
    """What is taken from the tasks' own rows."""

    suites: bool
    programs: bool


class _Reader:
    def __init__(self, skip_bad_rows: bool, renaming: Renaming, own: _Own, keeps_record: bool) -> None:
        self.renaming = renaming
        self.skip_bad_rows = skip_bad_rows
        self._own = own
        self._keeps_record = keeps_record
        self._roster = RowIndex()
        self._entries: dict[str, Entry] = {}
        self._origins: SpillFile[Origin] = SpillFile()
        self._suites = 0
        self._notes: set[str] = set()
        self._skipped: list[str] = []
        self._skipped_programs: Counter[str] = Counter()
        self._digests: dict[str, str] = {}
        # What the tasks call their ids; suites and programs may do the same.
        self._id_columns: dict[str, None] = {}

    def read(self, rows: Rows, kind: str, add: Callable[[View, Line, int], None]) -> Document:
        holds_suites = kind == ("tasks" if self._own.suites else "suites")
        good, problems, digest = 0, [], hashlib.sha256()
        with open_document(rows, kind, self.renaming.is_field) as (document, lines):
            document.is_kept = holds_suites and self._keeps_record
            for number, line in enumerate(lines):
                if self._keeps_record:
                    digest.update(jsontext.dumps([line.key, line.content], ensure_ascii=True, default=str).encode())
                try:
                    if isinstance(line.content, BadRow):
                        raise line.content
                    add(self.renaming.view(kind, line.content, document.file_type is FileType.CSV), line, number)
                    good += 1
                except BadRow as problem:
                    if not self.skip_bad_rows:
                        raise InputError(f"{line.place}: {problem}") from None
                    problems.append(f"{line.place}: {problem}")
        if not good:
            why = f"every row is bad, starting with {problems[0]}" if problems else "it has no rows"
            raise InputError(f"{document.name}: {why}")
        self._skipped += problems
        if self._keeps_record:
            self._digests[kind] = digest.hexdigest()
        return document

    def add_task(self, row: View, line: Line, number: int) -> None:
        layout = recognise(row)
        # TACO has no ids, and is cited by position.
        is_unnamed = layout is APPS and not row.column("task_id") and line.key is None
        draft = draft_task(row, layout, number if is_unnamed else _task_id(row, line))
        task, own = draft.task, draft.own
        entry = Entry(len(self._entries), layout, line.place, bool(task.entry_point))
        stored = stored_suite(row, layout) if self._own.suites else None
        _check_calls(row, stored, entry)
        if (first := self._entries.setdefault(str(task.task_id), entry)) is not entry:
            raise _duplicate(row, "task_id", task.task_id, first.place)
        self._id_columns[row.name("task_id")] = None
        if stored:
            self._attach(entry, Origin(row, line.piece, stored), line, None, None)
            task.notes.extend(filter(None, [layout.caveat]))
        if task.has_model_written_rule:
            task.notes.append("a contract that a model wrote decides which inputs are valid, and may be wrong")
        self._notes.update(task.notes)
        self._roster.file(entry.position, Filed.TASK, None, "", (task, draft.stub, draft.named, own))
        if self._own.programs:
            self._skipped_programs += own.skipped
            for program in (*own.whole, *own.replies):
                self._roster.file(entry.position, Filed.PROGRAM, str(program.program_id), "the task's row", None)
                _count(entry, program)

    def add_suite(self, row: View, line: Line, _number: int) -> None:
        layout = recognise(row, tuple(self._id_columns))
        entry, stored = self._entry_of(row, line), stored_suite(row, layout)
        if stored is None:
            raise row.missing("test", "input_output")
        _check_calls(row, stored, entry)
        self._attach(
            entry, Origin(row, line.piece, stored), line, fields.identifier(row, "suite_id"), fields.author(row)
        )

    def add_program(self, row: View, line: Line, _number: int, kind: Filed = Filed.PROGRAM) -> None:
        entry, program, is_whole = self._program_in(row, line)
        if taken := self._roster.file(entry.position, kind, _name(program.program_id), line.place, (program, is_whole)):
            raise _duplicate(row, "program_id", program.program_id, taken)
        if kind is Filed.PROGRAM:
            _count(entry, program)

    def add_rollout(self, row: View, line: Line, _number: int) -> None:
        """A trainer often numbers each group's samples from 0, so an id need only be unique within its group."""
        entry, program, is_whole = self._program_in(row, line)
        group = fields.identifier(row, "group_id")
        name = _name(program.program_id) and repr((group if group is None else str(group), str(program.program_id)))
        if taken := self._roster.file(entry.position, Filed.ROLLOUT, name, line.place, ((program, is_whole), group)):
            raise _duplicate(row, "program_id", program.program_id, taken)

    def dataset(self, document: Document) -> Dataset:
        tasks = Tasks(self._roster, self._entries, self._own.programs)
        layouts = list(dict.fromkeys(entry.layout.name for entry in self._entries.values()))
        found = layouts, sorted(self._notes), self._skipped, self._skipped_programs, dict(self._digests)
        return Dataset(document, self._own.suites, tasks, self._origins, *found)

    def _program_in(self, row: View, line: Line) -> tuple[Entry, Program, bool]:
        """Also says whether the program is whole already."""
        recognise(row, tuple(self._id_columns))
        entry, program_id = self._entry_of(row, line), fields.identifier(row, "program_id")
        solution = None if "completion" in row.chosen and "solution" not in row.chosen else fields.text(row, "solution")
        completion = None if solution else fields.text(row, "completion")
        if solution is None and completion is None:
            raise row.missing("solution", "completion")
        source = solution or completion or ""
        program = Program(_or_unnamed(program_id), source, fields.author(row), fields.label(row), fields.date(row))
        return entry, program, solution is not None and not completion

    def _attach(self, entry: Entry, origin: Origin, line: Line, suite_id: Id | None, author: str | None) -> None:
        suite = Suite(_or_unnamed(suite_id), origin.stored.test, author, self._suites, origin.stored.pairs)
        if taken := self._roster.file(entry.position, Filed.SUITE, _name(suite.suite_id), line.place, suite):
            raise _duplicate(origin.row, "suite_id", suite.suite_id, taken)
        entry.suites += 1
        self._suites += 1
        if self._keeps_record:
            self._origins.add(origin)

    def _entry_of(self, row: View, line: Line) -> Entry:
        task_id = _task_id(row, line)
        if str(task_id) not in self._entries:
            raise row.wrong("task_id", f"is {task_id!r:.100}, and no task has that id")
        return self._entries[str(task_id)]


def _task_id(row: View, line: Line) -> Id:
    if (task_id := fields.identifier(row, "task_id")) is None:
        task_id = fields.identifier(View({"task_id": line.key}, {}), "task_id")
    if task_id is None:
        raise row.missing("task_id") if row.get("task_id") is None else row.wrong("task_id", "is empty")
    return task_id


def _check_calls(row: View, stored: Stored | None, entry: Entry) -> None:
    if stored and stored.shelves is ARGUMENTS and not entry.has_entry_point:
        raise row.wrong("base_input", "holds arguments, but the task has no 'entry_point' to call with them")


def _count(entry: Entry, program: Program) -> None:
    entry.programs += 1
    entry.unlabelled += not program.label


def _duplicate(row: View, field: str, name: Id, first_place: str) -> BadRow:
    hint = "" if field == "task_id" else f"; to number the rows instead, give --field {field}="
    return row.wrong(field, f"is a duplicate: {name!r:.100} is also at {first_place}{hint}")


def _or_unnamed(name: Id | None) -> Id:
    return UNNAMED if name is None else name


def _name(name: Id) -> str | None:
    return None if name == UNNAMED else str(name)
