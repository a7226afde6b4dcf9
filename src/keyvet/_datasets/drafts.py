"""Make a task out of its row, in two steps.

The row alone gives a draft. The rest must wait until the task's suites are known, which may be in another file: they
can decide the entry point, and the entry point decides how a completion is made into a whole program.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from keyvet._core.tasks import Id, Label, Program, Task
from keyvet._datasets.layouts.programs import OwnPrograms, own_programs
from keyvet._datasets.layouts.public import Layout
from keyvet._datasets.layouts.rules import rules_of
from keyvet._datasets.rows import fields
from keyvet._datasets.rows.view import RowView
from keyvet._languages.python.replies.assembly import (
    infer_entry_point,
    with_other_tested_functions,
    with_quoted_helpers,
)
from keyvet._languages.python.suites.entry import most_missed, most_tested
from keyvet._languages.python.suites.preloaded import with_preloaded
from keyvet._languages.registry import DEFAULT_LANGUAGE

CANONICAL_ID = "canonical_solution"


@dataclass
class TaskDraft:
    """A task, with what is needed to finish it and to make its programs whole."""

    task: Task
    layout: Layout
    # What a completion continues: the starter code, or else the prompt.
    stub: str
    # The functions that the row says are tested.
    tested_names: list[str]
    own: OwnPrograms

    def finish(self) -> None:
        """Settle the entry point and make the reference whole, now that the task has its suites."""
        task = self.task
        entry_point = self._find_entry_point()
        self.task = replace(task, entry_point=entry_point)
        if task.canonical:
            self.task = replace(self.task, canonical=self.completed(task.canonical))
        for at, suite in enumerate(task.suites):
            if suite.pairs and suite.pairs.fn_name == "":
                task.suites[at] = replace(suite, pairs=replace(suite.pairs, fn_name=entry_point))

    def own_programs(self) -> list[Program]:
        return [*map(self.as_judged, self.own.whole), *map(self.completed, self.own.replies)]

    def completed(self, program: Program) -> Program:
        """The whole program, from one that may be only a body, or a model's reply."""
        reply = program.source
        entry_point = self.task.entry_point
        is_script = not entry_point and any(suite.pairs for suite in self.task.suites)
        source = DEFAULT_LANGUAGE.extract(reply, self.stub, entry_point, is_script)
        if entry_point:
            tests = [suite.test for suite in self.task.suites]
            source = with_other_tested_functions(source, reply, tests)
            source = with_quoted_helpers(source, self.stub, entry_point, tests)
        return self.as_judged(replace(program, source=source))

    def as_judged(self, program: Program) -> Program:
        """A whole program, with any imports that the data set's own judge would give it."""
        if self.layout.preloads_imports and self.task.entry_point:
            return replace(program, source=with_preloaded(program.source))
        return program

    def _find_entry_point(self) -> str | None:
        """The function under test, from the surest source that names one. A task with only stdin pairs has none."""
        task = self.task
        pairs = [suite.pairs for suite in task.suites if suite.pairs]
        tests = [suite.test for suite in task.suites if suite.test.strip()]
        if not tests and all(each.fn_name is None for each in pairs) and any(each.inputs for each in pairs):
            return None
        for stated in (task.entry_point, *(each.fn_name for each in pairs)):
            if stated:
                return stated
        reference = task.canonical or self.first_correct_program()
        source = reference.source if reference else ""
        name = infer_entry_point(self.stub, "", []) or most_tested(source, tests, self.tested_names)
        if not name and self.tested_names:
            name = self.tested_names[0]
        if not name and (tests or task.canonical):
            name = infer_entry_point(self.stub, source, tests)
        if not name and self.layout.tests_name_entry_point:
            name = most_missed(tests)
        return name

    def first_correct_program(self) -> Program | None:
        return next((program for program in self.own.whole if program.label is Label.CORRECT), None)


def draft_task(row: RowView, layout: Layout, task_id: Id) -> TaskDraft:
    prompt = fields.text(row, "prompt") or ""
    canonical = fields.text(row, "canonical_solution") or ""
    starter = fields.text(row, "starter_code") or ""
    stub = prompt
    if starter.strip():
        stub = starter
        prompt = "\n\n".join(filter(None, (prompt, starter)))
    task = Task(
        task_id=task_id,
        prompt=prompt,
        entry_point=fields.entry_point(row),
        canonical=Program(CANONICAL_ID, canonical, label=Label.CORRECT) if canonical.strip() else None,
        contract=fields.contract(row),
        atol=fields.atol(row),
        checker=fields.program(row, "checker"),
        validator=fields.program(row, "validator"),
    )
    task = replace(task, rules=rules_of(row, layout, task))
    return TaskDraft(task, layout, stub, _tested_names(row, layout), own_programs(row, layout))


def _tested_names(row: RowView, layout: Layout) -> list[str]:
    if not layout.reads(row, "test_info"):
        return []
    names = [info.get("function_name") for info in fields.items(row, "test_info") if isinstance(info, dict)]
    return [str(name) for name in names if fields.is_name(name)]
