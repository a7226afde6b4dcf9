"""A task as its row gives it, and what can be settled only once its suites are known."""

from dataclasses import dataclass

from msgspec.structs import replace

from keyvet._core.tasks import Id, Label, Program, Task
from keyvet._datasets.layouts import fields
from keyvet._datasets.layouts.layouts import ACECODE, APPS, KODCODE, MBPP, Layout
from keyvet._datasets.layouts.row_rules import rules_of
from keyvet._datasets.layouts.view import View
from keyvet._datasets.own_programs import OwnPrograms, own_programs
from keyvet._languages.python.replies.assembly import complete, infer_entry_point
from keyvet._languages.python.replies.lacking import with_other_tested, with_quoted
from keyvet._languages.python.suites.entry import most_missed, most_tested
from keyvet._languages.python.suites.preloaded import with_preloaded

CANONICAL_ID = "canonical_solution"


@dataclass
class Draft:
    """`stub` is what a completion continues. `named` are the functions that the row says are tested."""

    task: Task
    layout: Layout
    stub: str
    named: list[str]
    own: OwnPrograms

    def settle(self) -> None:
        task, entry_point = self.task, self._entry_point()
        self.task = replace(task, entry_point=entry_point)
        if task.canonical:
            self.task = replace(self.task, canonical=self.completed(task.canonical))
        for at, suite in enumerate(task.suites):
            if suite.pairs and suite.pairs.fn_name == "":
                task.suites[at] = replace(suite, pairs=replace(suite.pairs, fn_name=entry_point))

    def own_programs(self) -> list[Program]:
        return [*map(self.as_judged, self.own.whole), *map(self.completed, self.own.replies)]

    def completed(self, program: Program) -> Program:
        reply, entry_point = program.source, self.task.entry_point
        is_script = not entry_point and any(suite.pairs for suite in self.task.suites)
        source = complete(self.stub, reply, entry_point, is_script)
        if entry_point:
            tests = [suite.test for suite in self.task.suites]
            source = with_quoted(with_other_tested(source, reply, tests), self.stub, entry_point, tests)
        return self.as_judged(replace(program, source=source))

    def as_judged(self, program: Program) -> Program:
        if self.layout is APPS and self.task.entry_point:
            return replace(program, source=with_preloaded(program.source))
        return program

    def _entry_point(self) -> str | None:
        task = self.task
        pairs = [suite.pairs for suite in task.suites if suite.pairs]
        tests = [suite.test for suite in task.suites if suite.test.strip()]
        if not tests and all(each.fn_name is None for each in pairs) and any(each.inputs for each in pairs):
            return None
        if name := task.entry_point or next((each.fn_name for each in pairs if each.fn_name), None):
            return name
        reference = task.canonical or next((p for p in self.own.whole if p.label is Label.CORRECT), None)
        source = reference.source if reference else ""
        return (
            infer_entry_point(self.stub, "", [])
            or most_tested(source, tests, self.named)
            or next(iter(self.named), None)
            or (infer_entry_point(self.stub, source, tests) if tests or task.canonical else None)
            or (most_missed(tests) if self.layout in (ACECODE, MBPP, APPS) else None)
        )


def draft_task(row: View, layout: Layout, task_id: Id) -> Draft:
    prompt, canonical = fields.text(row, "prompt") or "", fields.text(row, "canonical_solution") or ""
    starter = fields.text(row, "starter_code") or ""
    task = Task(
        task_id=task_id,
        prompt="\n\n".join(filter(None, (prompt, starter))) if starter.strip() else prompt,
        entry_point=fields.entry_point(row),
        canonical=Program(CANONICAL_ID, canonical, label=Label.CORRECT) if canonical.strip() else None,
        contract=fields.contract(row),
        atol=fields.atol(row),
        checker=fields.program(row, "checker"),
        validator=fields.program(row, "validator"),
    )
    task = replace(task, rules=rules_of(row, layout, task))
    infos = fields.items(row, "test_info") if layout is KODCODE or "test_info" in row.chosen else []
    names = [info.get("function_name") for info in infos if isinstance(info, dict)]
    named = [str(name) for name in names if fields.is_name(name)]
    return Draft(task, layout, starter if starter.strip() else prompt, named, own_programs(row, layout))
