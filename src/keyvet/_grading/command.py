"""`keyvet grade`: the verdict of every program on every suite, as written."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import astuple, replace

from keyvet._core.cache import Cache
from keyvet._core.jsontext import json_line
from keyvet._core.observations import Run
from keyvet._core.plans import Plan
from keyvet._core.rates import Share, over_tasks, pass_at
from keyvet._core.tasks import Id, Label, Program, Row, Task
from keyvet._datasets.dataset import Dataset
from keyvet._datasets.files.rows import Rows
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Reason, Verdict, failing_case, ruling_on, ruling_without_running
from keyvet._reporting.run_context import Options, Out, Result, open_run
from keyvet._sandbox.sandbox import Sandbox

VERDICTS = "verdicts.jsonl"
# Small enough that one task with many programs keeps every core busy.
PROGRAMS_IN_A_BATCH = 64
PASS_AT = (1, 5, 10, 100)


class GradeBatch(Struct):
    task: Task
    reference: str | None
    shared_process: bool
    # The program that an empty reply makes. Only a task's first batch has it, and checks the task's key.
    empty_reply: str | None = None


class KeyCheck(Struct):
    """What a task's suites do with its reference, and with an empty reply."""

    reference_fails: bool
    needs_shared_process: bool
    empty_reply_passes: bool
    missing_libraries: list[str]


class Graded(Struct):
    lines: str
    verdicts: dict[Verdict, int]
    reasons: dict[Reason, int]
    shared: int
    key: KeyCheck | None


def grade(
    tasks: Rows, *, programs: Rows | None = None, suites: Rows | None = None, out: Out, options: Options | None = None
) -> Result:
    """Run every program on every suite of its task, and write `verdicts.jsonl` and `summary.json` in `out`.

    Each input is the path of a data file, or an iterable of dicts. Without `suites`, each task's own test is
    used, and the summary has pass@k. Without `programs`, those that the tasks' rows bring are graded.
    """
    options = options or Options()
    with open_run("grade", (tasks, suites, programs), out, [VERDICTS], options) as frame:
        entries = frame.dataset.tasks.entries.values()
        spool, reasons, shared = frame.folder.spool(), Counter[Reason](), 0
        by_task: defaultdict[str, Counter[Verdict]] = defaultdict(Counter)
        keys: dict[int, tuple[Id, KeyCheck]] = {}

        def take(position: int, batch: GradeBatch, graded: Graded) -> None:
            nonlocal shared
            spool.add(position, graded.lines.encode())
            by_task[str(batch.task.task_id)].update(graded.verdicts)
            reasons.update(graded.reasons)
            shared += graded.shared
            if graded.key and any(astuple(graded.key)):
                keys[position] = batch.task.task_id, graded.key

        frame.each(grade_batch, batches_in(frame.dataset, options.shared_process), count_batches(frame.dataset), take)
        counts = [by_task[task] for task in sorted(by_task)]
        figures = {
            "verdicts": {verdict.value: sum(task[verdict] for task in counts) for verdict in Verdict},
            "reasons": {reason.value: reasons[reason] for reason in Reason if reasons[reason]},
            "shared_process": shared,
            **_key_faults([keys[position] for position in sorted(keys)]),
            "tasks_without_programs": sum(not entry.programs for entry in entries),
            "programs_without_suites": sum(entry.programs for entry in entries if not entry.suites),
            "pass_at_k": _pass_at_k(counts) if suites is None else None,
            **frame.origin(),
        }
        return frame.finish("grade", {VERDICTS: spool}, figures)


def grade_batch(batch: GradeBatch, sandbox: Sandbox, cache: Cache) -> Graded:
    # Each stage is done for the whole batch. Taking turns with the sandbox leaves the processor's caches cold.
    task = batch.task
    with Executor(sandbox, cache, task, batch.reference) as executor:
        plans = [executor.plan(suite) for suite in task.suites]
        runnable = [plan for plan in dict.fromkeys(plans) if not ruling_without_running(plan)]
        runs = executor.grade_all([program.source for program in task.programs], runnable, batch.shared_process)
        key = (
            None
            if batch.empty_reply is None
            else _check_key(executor, runnable, batch.empty_reply, batch.shared_process)
        )
    rows: list[Row] = [
        {"task_id": task.task_id, "suite_id": suite.suite_id, "program_id": program.program_id}
        | _verdict(plan, by_plan.get(plan))
        for program, by_plan in zip(task.programs, runs, strict=True)
        for suite, plan in zip(task.suites, plans, strict=True)
    ]
    return Graded(
        lines=b"".join(map(json_line, rows)).decode(),
        verdicts=Counter(row["verdict"] for row in rows),
        reasons=Counter(row["reason"] for row in rows if row["reason"]),
        shared=sum(row["shared_process"] for row in rows),
        key=key,
    )


def _check_key(executor: Executor, plans: list[Plan], empty_reply: str, may_share: bool) -> KeyCheck:
    standings = [executor.standing(plan) for plan in plans]
    verdicts = set()
    for plan in plans:
        verdicts.add(ruling_on(plan, executor.grade(empty_reply, plan, may_share)).verdict)
        if Verdict.FAIL in verdicts:
            break
    runs = zip(plans, (standing.run for standing in standings), strict=True)
    return KeyCheck(
        reference_fails=any(run and ruling_on(plan, run).verdict is Verdict.FAIL for plan, run in runs),
        needs_shared_process=any(standing.needs_shared for standing in standings),
        empty_reply_passes=Verdict.PASS in verdicts and Verdict.FAIL not in verdicts,
        missing_libraries=sorted({name for standing in standings for name in standing.missing_libraries}),
    )


def _key_faults(keys: list[tuple[Id, KeyCheck]]) -> Row:
    libraries = sorted({name for _, key in keys for name in key.missing_libraries})
    return {
        "tasks_whose_reference_fails": [task for task, key in keys if key.reference_fails],
        "tasks_passed_by_an_empty_reply": [task for task, key in keys if key.empty_reply_passes],
        "tasks_needing_shared_process": [task for task, key in keys if key.needs_shared_process],
        "missing_libraries": {
            name: [task for task, key in keys if name in key.missing_libraries] for name in libraries
        },
    }


def _verdict(plan: Plan, run: Run | None) -> Row:
    verdict, reason, detail = ruling_on(plan, run)
    case, shared = (failing_case(plan, run), run.shared_process) if run else (None, False)
    return {"verdict": verdict, "reason": reason, "detail": detail, "case": case, "shared_process": shared}


def batches_in(dataset: Dataset, shared_process: bool) -> Iterator[GradeBatch]:
    for draft in (draft for draft in dataset.tasks.drafts() if draft.task.suites):
        task = draft.task
        reference = task.canonical or next((p for p in task.programs if p.label is Label.CORRECT), None)
        for at in range(0, len(task.programs), PROGRAMS_IN_A_BATCH):
            empty_reply = None if at else draft.completed(Program("", "")).source
            part = replace(task, programs=task.programs[at : at + PROGRAMS_IN_A_BATCH])
            yield GradeBatch(part, reference.source if reference else None, shared_process, empty_reply)


def count_batches(dataset: Dataset) -> int:
    return sum(math.ceil(each.programs / PROGRAMS_IN_A_BATCH) for each in dataset.tasks.entries.values() if each.suites)


def _pass_at_k(counts: list[Counter[Verdict]]) -> Row:
    """For each k that every graded task has samples enough for. A sample with no verdict is not counted."""
    tasks = [(task[Verdict.PASS], n) for task in counts if (n := task[Verdict.PASS] + task[Verdict.FAIL])]
    fewest = min((samples for _, samples in tasks), default=math.inf)
    return {
        str(k): over_tasks(Share(pass_at(k, passed, samples), 1, 1) for passed, samples in tasks)
        for k in PASS_AT
        if k == 1 or (tasks and k <= fewest)
    }
