"""A worker's part of grading: some programs of one task, on each of its suites."""

import math
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core import bigint_json
from keyvet._core.cache import Cache
from keyvet._core.plans import Plan
from keyvet._core.tasks import Id, Label, Program, Row, Task
from keyvet._datasets.dataset import Dataset
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Reason, Verdict, failing_case, ruling_on, ruling_without_running
from keyvet._reporting.rows import convert_row, json_lines
from keyvet._sandbox.sandbox import Sandbox

# Small enough that one task with many programs keeps every core busy.
PROGRAMS_IN_A_BATCH = 64


class GradeBatch(Struct):
    """A task with some of its programs. `reference` is the source of the program that time limits grow from."""

    task: Task
    reference: str | None
    shared_process: bool
    # The program that an empty reply makes. Only a task's first batch has it, and checks the task's key.
    empty_reply: str | None = None


class VerdictRow(Struct):
    """A row of verdicts.jsonl. `case` describes the first case that the program failed."""

    task_id: Id
    suite_id: Id
    program_id: Id
    verdict: Verdict
    reason: Reason | None
    detail: str | None
    case: Row | None = None
    shared_process: bool = False


class KeyCheck(Struct):
    """What a task's suites do with its reference, and with an empty reply."""

    reference_fails: bool
    needs_shared_process: bool
    empty_reply_passes: bool
    missing_libraries: list[str]


class GradeBatchResult(Struct):
    """What a worker sends back: its rows and their counts.

    The rows come as the lines of verdicts.jsonl, so that the main process has no work to do for each of them.
    """

    lines: str
    verdicts: dict[Verdict, int]
    reasons: dict[Reason, int]
    shared_process: int
    key: KeyCheck | None

    def rows(self) -> list[VerdictRow]:
        """The rows, by program and then by suite."""
        return [convert_row(bigint_json.loads(line), VerdictRow) for line in self.lines.split("\n")[:-1]]


def batches_in(dataset: Dataset, shared_process: bool) -> Iterator[GradeBatch]:
    for draft in dataset.tasks.drafts():
        task = draft.task
        if not task.suites:
            continue
        correct = (program for program in task.programs if program.label is Label.CORRECT)
        reference = task.canonical or next(correct, None)
        for number, part in enumerate(split_by_programs(task)):
            batch = GradeBatch(part, reference.source if reference else None, shared_process)
            if number == 0:
                batch.empty_reply = draft.completed(Program("", "")).source
            yield batch


def split_by_programs(task: Task) -> Iterator[Task]:
    """Copies of a task, each with as many of its programs as fit in a batch."""
    for start in range(0, len(task.programs), PROGRAMS_IN_A_BATCH):
        yield replace(task, programs=task.programs[start : start + PROGRAMS_IN_A_BATCH])


def count_batches(dataset: Dataset) -> int:
    entries = dataset.tasks.entries.values()
    return sum(math.ceil(entry.programs / PROGRAMS_IN_A_BATCH) for entry in entries if entry.suites)


def grade_batch(batch: GradeBatch, sandbox: Sandbox, cache: Cache) -> GradeBatchResult:
    # Each stage is done for the whole batch. Taking turns with the sandbox leaves the processor's caches cold.
    task = batch.task
    with Executor(sandbox, cache, task, batch.reference) as executor:
        plans = [executor.plan(suite) for suite in task.suites]
        runnable = [plan for plan in dict.fromkeys(plans) if not ruling_without_running(plan)]
        runs = executor.grade_all([program.source for program in task.programs], runnable, batch.shared_process)
        key = None
        if batch.empty_reply is not None:
            key = _check_key(executor, runnable, batch.empty_reply, batch.shared_process)
    rows = []
    for program, run_by_plan in zip(task.programs, runs, strict=True):
        for suite, plan in zip(task.suites, plans, strict=True):
            run = run_by_plan.get(plan)
            row = VerdictRow(task.task_id, suite.suite_id, program.program_id, *ruling_on(plan, run))
            if run:
                row.case = failing_case(plan, run)
                row.shared_process = run.shared_process
            rows.append(row)
    return GradeBatchResult(
        lines=json_lines(rows).decode(),
        verdicts=Counter(row.verdict for row in rows),
        reasons=Counter(row.reason for row in rows if row.reason),
        shared_process=sum(row.shared_process for row in rows),
        key=key,
    )


def _check_key(executor: Executor, plans: list[Plan], empty_reply: str, may_share: bool) -> KeyCheck:
    standings = [executor.assess(plan) for plan in plans]
    on_empty_reply = set()
    for plan in plans:
        on_empty_reply.add(ruling_on(plan, executor.grade(empty_reply, plan, may_share)).verdict)
        if Verdict.FAIL in on_empty_reply:
            break
    reference_runs = zip(plans, (standing.run for standing in standings), strict=True)
    return KeyCheck(
        reference_fails=any(run and ruling_on(plan, run).verdict is Verdict.FAIL for plan, run in reference_runs),
        needs_shared_process=any(standing.needs_shared for standing in standings),
        empty_reply_passes=Verdict.PASS in on_empty_reply and Verdict.FAIL not in on_empty_reply,
        missing_libraries=sorted({name for standing in standings for name in standing.missing_libraries}),
    )
