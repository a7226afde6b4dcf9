"""Read a data set: check every row of its inputs, and store suites and programs under their tasks.

All of this happens before any work starts, so that a bad row never stops a run half way.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from keyvet._core import bigint_json
from keyvet._core.errors import InputError
from keyvet._core.tasks import FileCases, Id, Program, Suite, Task
from keyvet._datasets.drafts import TaskDraft, draft_task
from keyvet._datasets.files.documents import open_input
from keyvet._datasets.files.rows import BadRow, Document, FileType, InputRow, Rows, Source, path_of
from keyvet._datasets.files.shards import shards_of
from keyvet._datasets.files.spill import SpillFile
from keyvet._datasets.ids import TaskIds, stated_id
from keyvet._datasets.layouts.languages import UNSTATED, judge_in, language_of_program
from keyvet._datasets.layouts.programs import OwnPrograms
from keyvet._datasets.layouts.public import PACKAGE, recognise
from keyvet._datasets.layouts.suites import StoredSuite, is_about_code, refuse_generated_test, stored_suite
from keyvet._datasets.packages.folder import digest_of_listing, packages_in
from keyvet._datasets.packages.reading import read_package
from keyvet._datasets.packages.test_data import tests_listed_in
from keyvet._datasets.program_files import holds_source_files, rows_of_source_files
from keyvet._datasets.reading_options import ReadOptions
from keyvet._datasets.renaming import Renaming
from keyvet._datasets.rows import fields
from keyvet._datasets.rows.view import RowView
from keyvet._datasets.tasks import UNNAMED, ProgramRecord, RecordKind, RowIndex, TaskEntry, Tasks


class _ForOtherRow(Exception):
    """A suite or a program belongs to a row that is not about code."""


class SuiteOrigin(NamedTuple):
    """Where a suite came from: its row, that row's piece of the input, and its place in the row."""

    row: RowView
    piece: int
    stored: StoredSuite


@dataclass
class Dataset:
    """The checked inputs of a run. Its rows wait on disk, until it is closed or dropped."""

    # The input that holds the suites, and whether that is the tasks' own.
    source: Source
    has_own_suites: bool
    tasks: Tasks
    # Where each suite came from, by its position.
    origins: SpillFile[SuiteOrigin]
    # The rows of the tasks that have no suite, by their position, if the suites are the tasks' own.
    bare_tasks: SpillFile[SuiteOrigin]
    # The pieces of `source` that were skipped as bad rows.
    bad_pieces: list[int]
    # How many of the tasks' rows are not about code.
    other_rows: int
    layouts: list[str]
    notes: list[str]
    skipped: list[str]
    skipped_programs: Counter[str]
    # A digest of each input's rows, by kind. It is the same whether they came from a file or from Python.
    digests: dict[str, str]

    @property
    def has_packages(self) -> bool:
        return PACKAGE.name in self.layouts

    def close(self) -> None:
        self.tasks.close()
        self.origins.close()
        self.bare_tasks.close()
        self.source.pieces.close()


def read_dataset(
    tasks: Rows,
    suites: Rows | None,
    programs: Rows | None,
    options: ReadOptions | None = None,
    *,
    rollouts: Rows | None = None,
    for_grading: bool = False,
    needs_suites: bool = True,
    on_task: Callable[[int], object] | None = None,
) -> Dataset:
    """Read and check the inputs of a command. Without `suites`, each task's own row holds its suite.

    A data set `for_grading` needs programs, and those that are given replace the rows' own instead of joining them.
    Grading writes no input back and certifies nothing, so it gets no pieces, origins or digests.
    `on_task` is told how many tasks there are so far, as each is read.
    """
    reader = _DatasetReader(
        options or ReadOptions(),
        takes_own_suites=suites is None,
        takes_own_programs=programs is None or not for_grading,
        keeps_originals=not for_grading,
    )
    reader.on_task = on_task
    source = tasks_source = reader.read_tasks(tasks)
    if suites is not None:
        source = reader.read(suites, "suites", reader.add_suite)
    if programs is not None:
        reader.read_programs(programs, "programs", reader.add_program)
    if rollouts is not None:
        reader.read(rollouts, "rollouts", reader.add_rollout)
    reader.renaming.check_all_were_found()
    dataset = reader.dataset(source)
    entries = dataset.tasks.entries.values()
    if not entries:
        raise InputError(
            f"{tasks_source.name}: none of its {dataset.other_rows:,} rows has tests of code for its key; "
            "if they are in another field, name it with --field test=NAME"
        )
    if needs_suites and not any(entry.suites for entry in entries):
        raise InputError(
            f"{source.name}: no task has a 'test' field or an 'input_output'; give the suites with --suites, "
            "or name their column with --field test=NAME"
        )
    if for_grading and not any(entry.programs for entry in entries):
        raise InputError(
            f"{tasks_source.name}: no task brings programs of its own that can be run here; give --programs"
        )
    return dataset


def read_drafts(tasks: Rows, suites: Rows | None, options: ReadOptions) -> Iterator[TaskDraft]:
    """Read each task with its suites, for programs that are yet to come."""
    reader = _DatasetReader(
        options,
        takes_own_suites=suites is None,
        takes_own_programs=False,
        keeps_originals=False,
    )
    reader.takes_other_rows = True
    source = reader.read_tasks(tasks)
    if suites is not None:
        source = reader.read(suites, "suites", reader.add_suite)
    with closing(reader.dataset(source)) as dataset:
        yield from dataset.tasks.drafts()


def read_new_pool(
    inputs: tuple[Rows, Rows, Rows | None], reading: ReadOptions, pool: tuple[Rows, ReadOptions] | None
) -> Dataset:
    """Read the tasks, written suites and programs of an earlier run, and any pool of new programs to try on them.

    `Tasks.with_new_programs` gives the new programs. They may call their fields as the original ones did, and only
    their bad rows are listed.
    """
    tasks, suites, programs = inputs
    reader = _DatasetReader(reading, takes_own_suites=False, takes_own_programs=True, keeps_originals=True)
    reader.read_tasks(tasks)
    reader.renaming = Renaming({})  # keyvet wrote the suites, under its own names
    source = reader.read(suites, "suites", reader.add_suite)
    reader.renaming = Renaming(reading.fields)
    if programs is not None:
        reader.read_programs(programs, "programs", reader.add_program)
    dataset = reader.dataset(source)
    if pool is None:
        return dataset
    rows, pool_reading = pool
    reader.skip_bad_rows = pool_reading.skip_bad_rows
    reader.renaming = Renaming(pool_reading.fields or reading.fields)
    dataset.skipped.clear()
    reader.read_programs(rows, "programs", partial(reader.add_program, kind=RecordKind.NEW_PROGRAM))
    if pool_reading.fields:
        reader.renaming.check_all_were_found()
    return dataset


class _DatasetReader:
    """Builds a Dataset from one input after another. The tasks come first.

    It may take suites and programs from the tasks' own rows. If it `keeps_originals`, it keeps what is needed to write
    the suites' input back and to certify the inputs: their pieces, origins and digests.
    """

    def __init__(
        self, options: ReadOptions, *, takes_own_suites: bool, takes_own_programs: bool, keeps_originals: bool
    ) -> None:
        self.renaming = Renaming(options.fields)
        self.skip_bad_rows = options.skip_bad_rows
        # Whether a row that is not about code is a task with no suite, as it must be where any row may be asked for.
        self.takes_other_rows = False
        self.on_task: Callable[[int], object] | None = None
        self._options = options
        # The folder of the tasks' file, if they have one.
        self._beside: Path | None = None
        self._takes_own_suites = takes_own_suites
        self._takes_own_programs = takes_own_programs
        self._keeps_originals = keeps_originals
        self._index = RowIndex()
        self._entries: dict[str, TaskEntry] = {}
        self._origins: SpillFile[SuiteOrigin] = SpillFile()
        self._bare_tasks: SpillFile[SuiteOrigin] = SpillFile()
        self._bad_pieces: list[int] = []
        self._other_ids: set[str] = set()
        self._other_rows = 0
        self._ids = TaskIds(options.skip_bad_rows)
        self._suite_count = 0
        self._notes: set[str] = set()
        self._skipped: list[str] = []
        self._skipped_programs: Counter[str] = Counter()
        self._digests: dict[str, str] = {}
        # What the tasks call their ids; suites and programs may do the same.
        self._id_columns: dict[str, None] = {}

    def read_tasks(self, tasks: Rows) -> Source:
        packages = packages_in(tasks)
        path = path_of(tasks)
        if packages is None:
            shards = shards_of(tasks)
            self._beside = shards.folder if shards else path and path.parent
            return self.read(tasks, "tasks", self.add_task)
        digests = []
        for package in packages:
            try:
                digests.append(self._add_package(package))
            except BadRow as problem:
                if not self.skip_bad_rows:
                    raise InputError(f"{package}: {problem}") from None
                self._skipped.append(f"{package}: {problem}")
        if not digests:
            raise InputError(f"{path}: every package is bad, starting with {self._skipped[0]}")
        self._digests["tasks"] = digest_of_listing(digests)
        source = Source(str(path))
        source.documents.append(Document(source, source.name, FileType.GIVEN, ".jsonl"))
        return source

    def read_programs(self, rows: Rows, kind: str, add: Callable[[RowView, InputRow, int], None]) -> None:
        path = path_of(rows)
        if path and holds_source_files(path, self._options.languages):
            rows = rows_of_source_files(path, self._entries, self._options.languages)
        self.read(rows, kind, add)

    def read(self, rows: Rows, kind: str, add: Callable[[RowView, InputRow, int], None]) -> Source:
        """Read one input, and hand each row to `add`, which raises BadRow for one that it cannot use."""
        kind_with_suites = "tasks" if self._takes_own_suites else "suites"
        has_good_row = False
        problems = []
        digest = hashlib.sha256()
        is_kept = kind == kind_with_suites and self._keeps_originals
        with open_input(rows, kind, self.renaming.is_field, is_kept) as (source, lines):
            for number, line in enumerate(lines):
                if self._keeps_originals:
                    digest.update(bigint_json.dumps([line.key, line.content], ensure_ascii=True, default=str).encode())
                try:
                    if isinstance(line.content, BadRow):
                        raise line.content
                    add(self.renaming.view(kind, line.content, line.is_all_text), line, number)
                    has_good_row = True
                except _ForOtherRow:
                    has_good_row = True
                    if kind != "suites":
                        self._skipped_programs["not about code"] += 1
                except BadRow as problem:
                    if not self.skip_bad_rows:
                        raise InputError(f"{line.place}: {problem}") from None
                    problems.append(f"{line.place}: {problem}")
                    if is_kept:
                        self._bad_pieces.append(line.piece)
        if not has_good_row:
            if problems:
                raise InputError(f"{source.name}: every row is bad, starting with {problems[0]}")
            raise InputError(f"{source.name}: it has no rows")
        self._skipped += problems
        if self._keeps_originals:
            self._digests[kind] = digest.hexdigest()
        return source

    def add_task(self, row: RowView, line: InputRow, number: int) -> None:
        refuse_generated_test(row)
        layout = recognise(row)
        task_id = self._ids.of(row, layout, line, number)
        if is_about_code(row, layout):
            draft = draft_task(row, layout, task_id, self._options, self._beside)
        elif self.takes_other_rows:
            draft = TaskDraft(Task(task_id), layout, "", [], OwnPrograms())
        else:
            self._other_ids.add(str(task_id))
            self._other_rows += 1
            return
        task = draft.task
        entry = TaskEntry(len(self._entries), layout, line.place, bool(task.entry_point))
        stored = stored_suite(row, layout) if self._takes_own_suites else None
        _check_calls(row, stored, entry)
        first = self._entries.setdefault(str(task.task_id), entry)
        if first is not entry:
            raise _duplicate_error(row, "task_id", task.task_id, first.place)
        self._id_columns[row.name("task_id")] = None

        if stored:
            self._store_suite(entry, SuiteOrigin(row, line.piece, stored), line, None, None)
            if layout.caveat:
                task.notes.append(layout.caveat)
        elif self._takes_own_suites and self._keeps_originals:
            self._bare_tasks.put(entry.position, SuiteOrigin(row, line.piece, StoredSuite()))
        if task.has_model_written_rule:
            task.notes.append("a contract that a model wrote decides which inputs are valid, and may be wrong")
        self._add_draft(entry, draft)

    def _add_package(self, path: Path) -> tuple[str, str]:
        """Add a package as a task, and give its name and its digest."""
        options = self._options
        package = read_package(path, options.languages, options.headers)
        task = replace(package.task, languages=options.wanted)
        own = OwnPrograms(notes=set(package.notes))
        for program in package.programs:
            if options.wants(program.language):
                own.whole.append(program)
            else:
                own.skipped[options.languages.title(program.language)] += 1
        entry = self._entries[str(task.task_id)] = TaskEntry(len(self._entries), PACKAGE, str(path), False)
        if self._takes_own_suites:
            suite = Suite(UNNAMED, "", None, self._suite_count, files=package.tests)
            self._index.add(entry.position, RecordKind.SUITE, None, str(path), suite)
            entry.suites += 1
            self._suite_count += 1
        else:
            self._index.add(entry.position, RecordKind.PACKAGE_TESTS, None, "", package.tests)
        self._add_draft(entry, TaskDraft(task, PACKAGE, "", [], own))
        return str(task.task_id), package.digest

    def _add_draft(self, entry: TaskEntry, draft: TaskDraft) -> None:
        if self.on_task:
            self.on_task(len(self._entries))
        task = draft.task
        self._notes.update(task.notes)
        self._index.add(entry.position, RecordKind.TASK, None, "", (task, draft.stub, draft.tested_names, draft.own))
        if self._takes_own_programs:
            self._skipped_programs += draft.own.skipped
            self._notes.update(draft.own.notes)
            for program in (*draft.own.whole, *draft.own.replies):
                self._index.add(entry.position, RecordKind.PROGRAM, str(program.program_id), "the task's row", None)
                entry.count_program(program)

    def add_suite(self, row: RowView, line: InputRow, _number: int) -> None:
        refuse_generated_test(row)
        layout = recognise(row, tuple(self._id_columns))
        entry = self._entry_of(row, line)
        stored = stored_suite(row, layout)
        if row.get("test_files") is not None:
            own_tests: list[FileCases] = self._index.records(entry.position, RecordKind.PACKAGE_TESTS)
            if not own_tests:
                raise row.wrong("test_files", "lists the tests of a problem package, but its task is no package")
            stored = StoredSuite(files=tests_listed_in(row, own_tests[0]))
        if stored is None:
            raise row.missing("test", "input_output")
        _check_calls(row, stored, entry)
        origin = SuiteOrigin(row, line.piece, stored)
        judges = {name: judge_in(row, layout, name, self._options, None).source for name in layout.wrappers}
        self._store_suite(entry, origin, line, fields.identifier(row, "suite_id"), fields.author(row))
        if any(judges.values()):
            entry.has_judges_apart = True
            self._index.add(entry.position, RecordKind.JUDGES, None, "", judges)

    def add_program(self, row: RowView, line: InputRow, _number: int, kind: RecordKind = RecordKind.PROGRAM) -> None:
        entry, record = self._read_program(row, line)
        if self._is_unwanted(record.program):
            return
        program_id = record.program.program_id
        taken_at = self._index.add(entry.position, kind, _index_name(program_id), line.place, record)
        if taken_at:
            raise _duplicate_error(row, "program_id", program_id, taken_at)
        if kind is RecordKind.PROGRAM:
            entry.count_program(record.program)

    def add_rollout(self, row: RowView, line: InputRow, _number: int) -> None:
        entry, record = self._read_program(row, line)
        if self._is_unwanted(record.program):
            return
        program_id = record.program.program_id
        group = fields.identifier(row, "group_id")
        name = _index_name(program_id)
        if name:
            # A trainer often numbers each group's samples from 0, so an id need only be unique within its group.
            name = repr((None if group is None else str(group), name))
        taken_at = self._index.add(entry.position, RecordKind.ROLLOUT, name, line.place, record._replace(group=group))
        if taken_at:
            raise _duplicate_error(row, "program_id", program_id, taken_at)

    def dataset(self, source: Source) -> Dataset:
        """All that has been read. `source` is the input that holds the suites."""
        return Dataset(
            source=source,
            has_own_suites=self._takes_own_suites,
            tasks=Tasks(self._index, self._entries, self._takes_own_programs),
            origins=self._origins,
            bare_tasks=self._bare_tasks,
            bad_pieces=self._bad_pieces,
            other_rows=self._other_rows,
            layouts=list(dict.fromkeys(entry.layout.name for entry in self._entries.values())),
            notes=sorted(self._notes),
            skipped=self._skipped,
            skipped_programs=self._skipped_programs,
            digests=dict(self._digests),
        )

    def _is_unwanted(self, program: Program) -> bool:
        """Whether --language leaves a program out. One that it does is counted."""
        if program.language == UNSTATED or self._options.wants(program.language):
            return False
        self._skipped_programs[self._options.languages.title(program.language)] += 1
        return True

    def _read_program(self, row: RowView, line: InputRow) -> tuple[TaskEntry, ProgramRecord]:
        recognise(row, tuple(self._id_columns))
        entry = self._entry_of(row, line)
        program_id = fields.identifier(row, "program_id")
        solution = completion = None
        if "solution" in row.chosen or "completion" not in row.chosen:
            solution = fields.text(row, "solution")
        if not solution:
            completion = fields.text(row, "completion")
        if solution is None and completion is None:
            raise row.missing("solution", "completion")
        source = solution or completion or ""
        language = language_of_program(row, program_id, self._options.languages)
        described = fields.author(row), fields.label(row), fields.date(row)
        program = Program(_or_unnamed(program_id), source, *described, language)
        return entry, ProgramRecord(program, is_whole=solution is not None and not completion)

    def _store_suite(
        self, entry: TaskEntry, origin: SuiteOrigin, line: InputRow, suite_id: Id | None, author: str | None
    ) -> None:
        stored = origin.stored
        suite = Suite(_or_unnamed(suite_id), stored.test, author, self._suite_count, stored.pairs, stored.files)
        taken_at = self._index.add(entry.position, RecordKind.SUITE, _index_name(suite.suite_id), line.place, suite)
        if taken_at:
            raise _duplicate_error(origin.row, "suite_id", suite.suite_id, taken_at)
        entry.suites += 1
        self._suite_count += 1
        if self._keeps_originals:
            self._origins.add(origin)

    def _entry_of(self, row: RowView, line: InputRow) -> TaskEntry:
        task_id = stated_id(row, line)
        if str(task_id) not in self._entries:
            if str(task_id) in self._other_ids:
                raise _ForOtherRow
            problem = f"is {task_id!r:.100}, and no task has that id"
            if self._ids.first_numbered:
                problem += "; the tasks are numbered from 0, unless you name their ids with --field task_id=NAME"
            raise row.wrong("task_id", problem)
        return self._entries[str(task_id)]


def _check_calls(row: RowView, stored: StoredSuite | None, entry: TaskEntry) -> None:
    if stored and stored.form and stored.form.has_only_arguments and not entry.has_entry_point:
        raise row.wrong("base_input", "holds arguments, but the task has no 'entry_point' to call with them")


def _duplicate_error(row: RowView, field: str, name: Id, first_place: str) -> BadRow:
    problem = f"is a duplicate: {name!r:.100} is also at {first_place}"
    if field != "task_id":
        problem += f"; to number the rows instead, give --field {field}="
    return row.wrong(field, problem)


def _or_unnamed(name: Id | None) -> Id:
    return UNNAMED if name is None else name


def _index_name(name: Id) -> str | None:
    return None if name == UNNAMED else str(name)
