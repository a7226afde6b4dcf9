"""Check every row of the inputs, and gather suites and programs under their tasks, before any work starts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from keyvet._errors import InputError
from keyvet._read import fields
from keyvet._read.assembly import complete, infer_entry_point
from keyvet._read.records import Id, Label, Program, Row, Suite, Task
from keyvet._read.rows import BadRow, Rows, name_of, read_lines

CANONICAL_ID = "canonical_solution"


@dataclass
class Dataset:
    tasks: list[Task] = field(default_factory=list)
    # By each suite's position, so that fields which keyvet does not know are written back.
    suite_rows: list[Row] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def read_dataset(tasks: Rows, suites: Rows | None, programs: Rows | None, skip_bad_rows: bool) -> Dataset:
    reader = _Reader(skip_bad_rows, own_tests=suites is None)
    reader.read(tasks, "tasks", reader.add_task)
    if suites is not None:
        reader.read(suites, "suites", reader.add_suite)
    elif not reader.dataset.suite_rows:
        raise InputError(f"{name_of(tasks, 'tasks')}: no task has a 'test' field; give the suites with --suites")
    reader.finish_tasks()
    if programs is not None:
        reader.read(programs, "programs", reader.add_program)
    reader.name_the_unnamed()
    return reader.dataset


class _Reader:
    def __init__(self, skip_bad_rows: bool, own_tests: bool) -> None:
        self.dataset = Dataset()
        self._skip_bad_rows = skip_bad_rows
        self._own_tests = own_tests
        self._tasks: dict[str, Task] = {}
        self._places: dict[tuple[str, str, str], str] = {}

    def read(self, rows: Rows, kind: str, add: Callable[[Row, str], None]) -> None:
        good, problems = 0, []
        for place, content in read_lines(rows, kind):
            try:
                if isinstance(content, BadRow):
                    raise content
                add(content, place)
                good += 1
            except BadRow as problem:
                if not self._skip_bad_rows:
                    raise InputError(f"{place}: {problem}") from None
                problems.append(f"{place}: {problem}")
        if not good:
            why = f"every row is bad, starting with {problems[0]}" if problems else "it has no rows"
            raise InputError(f"{name_of(rows, kind)}: {why}")
        self.dataset.skipped += problems

    def add_task(self, row: Row, place: str) -> None:
        canonical = fields.text(row, "canonical_solution") or ""
        task = Task(
            task_id=fields.task_id(row),
            prompt=fields.text(row, "prompt") or "",
            entry_point=fields.entry_point(row),
            canonical=Program(CANONICAL_ID, canonical, label=Label.CORRECT) if canonical.strip() else None,
            contract=fields.contract(row),
            atol=fields.atol(row),
        )
        test = fields.text(row, "test") if self._own_tests else None
        self._claim("task_id", task, task.task_id, place)
        self._tasks[str(task.task_id)] = task
        if test is not None:
            self.add_suite({"task_id": task.task_id, "test": test}, place)

    def add_suite(self, row: Row, place: str) -> None:
        task, test, suite_id = self._task_of(row), fields.text(row, "test"), fields.identifier(row, "suite_id")
        if test is None:
            raise fields.missing(row, "test")
        suite = Suite(_or_unnamed(suite_id), test, fields.text(row, "author"), len(self.dataset.suite_rows))
        self._claim("suite_id", task, suite_id, place)
        task.suites.append(suite)
        self.dataset.suite_rows.append(row)

    def add_program(self, row: Row, place: str) -> None:
        task, program_id = self._task_of(row), fields.identifier(row, "program_id")
        source = fields.text(row, "solution")
        if source is None:
            completion = fields.text(row, "completion")
            if completion is None:
                raise fields.missing(row, "solution", "completion")
            source = complete(task.prompt, completion, task.entry_point)
        program = Program(_or_unnamed(program_id), source, fields.text(row, "author"), fields.label(row))
        self._claim("program_id", task, program_id, place)
        task.programs.append(program)

    def finish_tasks(self) -> None:
        for key, task in self._tasks.items():
            canonical = task.canonical
            entry_point = task.entry_point or infer_entry_point(
                task.prompt, canonical.source if canonical else "", [suite.test for suite in task.suites]
            )
            if canonical:
                canonical = replace(canonical, source=complete(task.prompt, canonical.source, entry_point))
            self._tasks[key] = replace(task, entry_point=entry_point, canonical=canonical)
        self.dataset.tasks = list(self._tasks.values())

    def name_the_unnamed(self) -> None:
        for task in self.dataset.tasks:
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

    def _task_of(self, row: Row) -> Task:
        task_id = fields.task_id(row)
        if str(task_id) not in self._tasks:
            raise fields.wrong("task_id", f"is {task_id!r:.100}, and no task has that id")
        return self._tasks[str(task_id)]

    def _claim(self, kind: str, task: Task, name: Id | None, place: str) -> None:
        if name is not None:
            key = (kind, str(task.task_id), str(name))
            if key in self._places:
                raise fields.wrong(kind, f"is a duplicate: {name!r:.100} is also at {self._places[key]}")
            self._places[key] = place


def _or_unnamed(name: Id | None) -> Id:
    return "" if name is None else name
