"""Check every row of the inputs, and gather suites and programs under their tasks, before any work starts."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from keyvet._errors import InputError
from keyvet._read import fields
from keyvet._read.drafts import Draft, draft_task
from keyvet._read.files import jsontext
from keyvet._read.files.documents import open_document
from keyvet._read.files.rows import BadRow, Document, FileType, Line, Rows
from keyvet._read.layouts import APPS, recognise
from keyvet._read.pairs import ARGUMENTS
from keyvet._read.records import Id, Label, Program, Suite, Task
from keyvet._read.renaming import Renaming
from keyvet._read.stored import Stored, stored_suite
from keyvet._read.view import View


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
    # The input that holds the suites, and whether that is the tasks' own.
    document: Document
    has_own_suites: bool
    tasks: list[Task] = field(default_factory=list)
    # By each suite's position.
    origins: list[Origin] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    skipped_programs: Counter[str] = field(default_factory=Counter)
    # Of each input's rows, by kind. It is the same whether they came from a file or from Python.
    digests: dict[str, str] = field(default_factory=dict)


def read_dataset(
    tasks: Rows,
    suites: Rows | None,
    programs: Rows | None,
    skip_bad_rows: bool = False,
    renamed: Mapping[str, str] | None = None,
    *,
    for_grading: bool = False,
    needs_suites: bool = True,
) -> Dataset:
    """Grading needs programs, and those that are given take the place of the rows' own instead of joining them."""
    reader = _Reader(skip_bad_rows, Renaming(renamed or {}), own_suites=suites is None)
    document = tasks_document = reader.read(tasks, "tasks", reader.add_task)
    if suites is not None:
        document = reader.read(suites, "suites", reader.add_suite)
    reader.settle_tasks(with_own_programs=programs is None or not for_grading)
    if programs is not None:
        reader.read(programs, "programs", reader.add_program)
    reader.renaming.check_all_were_found()
    dataset = reader.dataset(document)
    if needs_suites and not dataset.origins:
        raise InputError(
            f"{document.name}: no task has a 'test' field or an 'input_output'; give the suites with --suites, "
            "or name their column with --field test=NAME"
        )
    if for_grading and not any(task.programs for task in dataset.tasks):
        raise InputError(f"{tasks_document.name}: no task brings Python 3 programs of its own; give --programs")
    return dataset


def read_new_pool(
    inputs: tuple[Rows, Rows, Rows | None, Rows], reading: Reading, pool_reading: Reading
) -> tuple[Dataset, dict[str, list[Program]]]:
    """From tasks, written suites, the original programs and new ones: a data set of the new, and the others by task.

    The new programs may call their fields as the original ones did.
    """
    tasks, suites, programs, pool = inputs
    reader = _Reader(reading.skip_bad_rows, Renaming(reading.fields), own_suites=False)
    reader.read(tasks, "tasks", reader.add_task)
    reader.renaming = Renaming({})
    document = reader.read(suites, "suites", reader.add_suite)
    reader.settle_tasks(with_own_programs=True)
    reader.renaming = Renaming(reading.fields)
    if programs is not None:
        reader.read(programs, "programs", reader.add_program)
    digests = reader.dataset(document).digests
    earlier = reader.start_programs_afresh(pool_reading.skip_bad_rows)
    reader.renaming = Renaming(pool_reading.fields or reading.fields)
    reader.read(pool, "programs", reader.add_program)
    if pool_reading.fields:
        reader.renaming.check_all_were_found()
    dataset = reader.dataset(document)
    dataset.digests = digests
    return dataset, earlier


class _Reader:
    def __init__(self, skip_bad_rows: bool, renaming: Renaming, own_suites: bool) -> None:
        self.renaming = renaming
        self._skip_bad_rows = skip_bad_rows
        self._own_suites = own_suites
        self._drafts: dict[str, Draft] = {}
        self._places: dict[tuple[str, str, str], str] = {}
        self._origins: list[Origin] = []
        self._skipped: list[str] = []
        self._skipped_programs: Counter[str] = Counter()
        self._digests: dict[str, str] = {}
        # What the tasks call their ids; suites and programs may do the same.
        self._id_columns: dict[str, None] = {}

    def read(self, rows: Rows, kind: str, add: Callable[[View, Line, int], None]) -> Document:
        document, lines = open_document(rows, kind, self.renaming.is_field)
        good, problems, digest = 0, [], hashlib.sha256()
        for number, line in enumerate(lines):
            digest.update(jsontext.dumps([line.key, line.content], ensure_ascii=True, default=str).encode())
            try:
                if isinstance(line.content, BadRow):
                    raise line.content
                add(self.renaming.view(kind, line.content, document.file_type is FileType.CSV), line, number)
                good += 1
            except BadRow as problem:
                if not self._skip_bad_rows:
                    raise InputError(f"{line.place}: {problem}") from None
                problems.append(f"{line.place}: {problem}")
        if not good:
            why = f"every row is bad, starting with {problems[0]}" if problems else "it has no rows"
            raise InputError(f"{document.name}: {why}")
        self._skipped += problems
        self._digests[kind] = digest.hexdigest()
        return document

    def add_task(self, row: View, line: Line, number: int) -> None:
        layout = recognise(row)
        # TACO has no ids, and is cited by position.
        is_unnamed = layout is APPS and not row.column("task_id") and line.key is None
        draft = draft_task(row, layout, number if is_unnamed else _task_id(row, line))
        task = draft.task
        stored = stored_suite(row, layout) if self._own_suites else None
        _check_calls(row, stored, draft)
        self._claim(row, "task_id", task, task.task_id, line)
        self._drafts[str(task.task_id)] = draft
        self._id_columns[row.name("task_id")] = None
        if stored:
            self._attach(task, Origin(row, line.piece, stored), None, None)
            task.notes.extend(filter(None, [layout.caveat]))

    def add_suite(self, row: View, line: Line, _number: int) -> None:
        layout = recognise(row, tuple(self._id_columns))
        draft, stored = self._draft_of(row, line), stored_suite(row, layout)
        if stored is None:
            raise row.missing("test", "input_output")
        _check_calls(row, stored, draft)
        suite_id, author = fields.identifier(row, "suite_id"), fields.author(row)
        self._claim(row, "suite_id", draft.task, suite_id, line)
        self._attach(draft.task, Origin(row, line.piece, stored), suite_id, author)

    def add_program(self, row: View, line: Line, _number: int) -> None:
        recognise(row, tuple(self._id_columns))
        draft, program_id = self._draft_of(row, line), fields.identifier(row, "program_id")
        solution = None if "completion" in row.chosen and "solution" not in row.chosen else fields.text(row, "solution")
        completion = None if solution else fields.text(row, "completion")
        if solution is None and completion is None:
            raise row.missing("solution", "completion")
        program = Program(_or_unnamed(program_id), solution or completion or "", fields.author(row), fields.label(row))
        self._claim(row, "program_id", draft.task, program_id, line)
        is_whole = solution is not None and not completion
        draft.task.programs.append(draft.as_judged(program) if is_whole else draft.completed(program))

    def settle_tasks(self, with_own_programs: bool) -> None:
        for key, draft in self._drafts.items():
            draft.settle()
            if with_own_programs:
                draft.task.programs.extend(draft.own_programs())
                self._places |= {("program_id", key, str(p.program_id)): "the task's row" for p in draft.task.programs}
                self._skipped_programs += draft.own.skipped
            elif not draft.task.canonical:
                # Ungraded, but time limits are still scaled from a reference.
                trusted = (draft.as_judged(p) for p in draft.own.whole if p.label is Label.CORRECT)
                draft.task = replace(draft.task, canonical=next(trusted, None))

    def dataset(self, document: Document) -> Dataset:
        tasks = [draft.task for draft in self._drafts.values()]
        for task in tasks:
            self._name_the_unnamed(task)
        layouts = list(dict.fromkeys(draft.layout.name for draft in self._drafts.values()))
        skipped = self._skipped, self._skipped_programs
        return Dataset(document, self._own_suites, tasks, self._origins, layouts, *skipped, dict(self._digests))

    def start_programs_afresh(self, skip_bad_rows: bool) -> dict[str, list[Program]]:
        """Gives the programs so far, by task, and frees their ids."""
        earlier = {key: draft.task.programs for key, draft in self._drafts.items()}
        for draft in self._drafts.values():
            draft.task = replace(draft.task, programs=[])
        self._places, self._skipped, self._skip_bad_rows = {}, [], skip_bad_rows
        return earlier

    def _attach(self, task: Task, origin: Origin, suite_id: Id | None, author: str | None) -> None:
        stored = origin.stored
        task.suites.append(Suite(_or_unnamed(suite_id), stored.test, author, len(self._origins), stored.pairs))
        self._origins.append(origin)

    def _name_the_unnamed(self, task: Task) -> None:
        for at, suite in enumerate(task.suites):
            if suite.suite_id == "":
                task.suites[at] = replace(suite, suite_id=self._fresh_id("suite_id", task, at))
        for at, program in enumerate(task.programs):
            if program.program_id == "":
                task.programs[at] = replace(program, program_id=self._fresh_id("program_id", task, at))

    def _fresh_id(self, kind: str, task: Task, number: int) -> str:
        name = f"{task.task_id}:{kind.removesuffix('_id')}:{number}"
        while (kind, str(task.task_id), name) in self._places:
            name += "+"
        return name

    def _draft_of(self, row: View, line: Line) -> Draft:
        task_id = _task_id(row, line)
        if str(task_id) not in self._drafts:
            raise row.wrong("task_id", f"is {task_id!r:.100}, and no task has that id")
        return self._drafts[str(task_id)]

    def _claim(self, row: View, kind: str, task: Task, name: Id | None, line: Line) -> None:
        if name is not None:
            key = (kind, str(task.task_id), str(name))
            if key in self._places:
                hint = "" if kind == "task_id" else f"; to number the rows instead, give --field {kind}="
                raise row.wrong(kind, f"is a duplicate: {name!r:.100} is also at {self._places[key]}{hint}")
            self._places[key] = line.place


def _task_id(row: View, line: Line) -> Id:
    for source in (row, View({"task_id": line.key}, {})):
        if (task_id := fields.identifier(source, "task_id")) is not None:
            return task_id
    raise row.missing("task_id") if row.get("task_id") is None else row.wrong("task_id", "is empty")


def _check_calls(row: View, stored: Stored | None, draft: Draft) -> None:
    if stored and stored.shelves is ARGUMENTS and not draft.task.entry_point:
        raise row.wrong("base_input", "holds arguments, but the task has no 'entry_point' to call with them")


def _or_unnamed(name: Id | None) -> Id:
    return "" if name is None else name
