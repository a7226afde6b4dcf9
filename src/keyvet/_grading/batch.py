"""A worker's part of grading: some programs of one task, on each of its suites."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keyvet._core import bigint_json
from keyvet._core.cache import Cache
from keyvet._core.plans import Plan
from keyvet._core.tasks import Code, Id, Label, Program, Row, Task
from keyvet._datasets.dataset import Dataset
from keyvet._datasets.drafts import reference_among
from keyvet._datasets.layouts.public import PACKAGE
from keyvet._datasets.tasks import TaskEntry
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Reason, Verdict, failing_case, ruling_on, ruling_without_running
from keyvet._languages.registry import Languages
from keyvet._reporting.rows import convert_row, json_lines
from keyvet._sandbox.sandbox import Sandbox

# Small enough that one task with many programs keeps every core busy.
PROGRAMS_IN_A_BATCH = 64
# A program that must be compiled takes far longer, and so does any on a package's large tests.
PROGRAMS_IN_A_COMPILED_BATCH, PROGRAMS_IN_A_PACKAGE_BATCH = 4, 1


class GradeBatch(Struct):
    """A task with some of its programs. `reference` is the program that time limits grow from."""

    task: Task
    reference: Code | None
    shared_process: bool
    # The program that an empty reply makes. Only a task's first batch has it, and checks the task's key.
    empty_reply: Code | None = None
    # Its place among the batches, in the order of the input.
    position: int = 0
    # Whether the package's accepted programs are graded in this run too, so that timing them costs nothing more.
    settles_limits: bool = False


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
    # For a contest: why programs could not be run, and each labelled program with whether its verdicts fit its label.
    not_run: dict[str, int] = {}
    fits_label: list[tuple[Id, bool]] = []

    def rows(self) -> list[VerdictRow]:
        """The rows, by program and then by suite."""
        return [convert_row(bigint_json.loads(line), VerdictRow) for line in self.lines.split("\n")[:-1]]


def batches_in(dataset: Dataset, shared_process: bool, share_a_cache: bool = True) -> Iterator[GradeBatch]:
    """The batches in the order of the input. Unless their workers `share_a_cache`, each must build and time anew."""
    positions = itertools.count()
    for draft in dataset.tasks.drafts():
        task = draft.task
        if not task.suites:
            continue
        reference = _reference_of(task)
        graded = {program.code for program in task.programs} if task.package else set()
        times_all = bool(task.timed) and graded.issuperset(task.timed)
        size = _batch_size(dataset.tasks.entry_of(task), share_a_cache)
        for number, part in enumerate(split_by_programs(task, size)):
            batch = GradeBatch(part, reference, shared_process, position=next(positions))
            batch.settles_limits = times_all and any(program.code not in task.timed for program in part.programs)
            if number == 0:
                batch.empty_reply = draft.completed(Program("", "")).code
            yield batch


def accepted_first(dataset: Dataset, shared_process: bool, share_a_cache: bool) -> Iterator[GradeBatch]:
    """The batches, with those last that need the times of a package's accepted programs. Those are then stored."""
    for settles_limits in (False, True) if dataset.has_packages else (False,):
        for batch in batches_in(dataset, shared_process, share_a_cache):
            if batch.settles_limits is settles_limits:
                yield batch


def _reference_of(task: Task) -> Code | None:
    if task.package:
        languages = Languages.including(task.toolchains)
        return next((code for code in task.timed if not languages.get(code.language).why_unavailable()), None)
    reference = task.canonical or reference_among(task.programs)
    return reference.code if reference else None


def split_by_programs(task: Task, size: int = PROGRAMS_IN_A_BATCH) -> Iterator[Task]:
    """Copies of a task, each with as many of its programs as fit in a batch."""
    for start in range(0, len(task.programs), size):
        yield replace(task, programs=task.programs[start : start + size])


def count_batches(dataset: Dataset, share_a_cache: bool = True) -> int:
    entries = dataset.tasks.entries.values()
    return sum(math.ceil(entry.programs / _batch_size(entry, share_a_cache)) for entry in entries if entry.suites)


def _batch_size(entry: TaskEntry, share_a_cache: bool) -> int:
    if share_a_cache and entry.layout is PACKAGE:
        return PROGRAMS_IN_A_PACKAGE_BATCH
    if share_a_cache and entry.has_other_languages:
        return PROGRAMS_IN_A_COMPILED_BATCH
    return PROGRAMS_IN_A_BATCH


def grade_batch(batch: GradeBatch, sandbox: Sandbox, cache: Cache) -> GradeBatchResult:
    # Each stage is done for the whole batch. Taking turns with the sandbox leaves the processor's caches cold.
    task = batch.task
    with Executor(sandbox, cache, task, batch.reference, leaves_spares=True) as executor:
        plans = [executor.plan(suite) for suite in task.suites]
        runnable = [plan for plan in dict.fromkeys(plans) if not ruling_without_running(plan)]
        if batch.settles_limits:
            for plan in runnable:
                executor.settle_time_limits(plan)
        runs = executor.grade_all([program.code for program in task.programs], runnable, batch.shared_process)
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
    result = GradeBatchResult(
        lines=b"".join(map(_json_line, rows)).decode(),
        verdicts=Counter(row.verdict for row in rows),
        reasons=Counter(row.reason for row in rows if row.reason),
        shared_process=sum(row.shared_process for row in rows),
        key=key,
    )
    if task.is_contest:
        result.not_run = Counter(row.detail or "" for row in rows if row.reason is Reason.UNSUPPORTED)
    if task.package:
        result.fits_label = list(_fits_to_labels(task.programs, rows))
    return result


def _json_line(row: VerdictRow) -> bytes:
    """The row as `json_lines` writes it. msgspec writes the same far faster, if there is only ASCII and no float."""
    try:
        line = msgspec.json.format(msgspec.json.encode(row), indent=0)
    except ValueError:  # a lone surrogate
        return json_lines([row])
    return line + b"\n" if line.isascii() else json_lines([row])


def _fits_to_labels(programs: list[Program], rows: list[VerdictRow]) -> Iterator[tuple[Id, bool]]:
    for program in programs:
        verdicts = {row.verdict for row in rows if row.program_id == program.program_id} - {Verdict.NONE}
        if program.label and verdicts:
            yield program.program_id, (Verdict.FAIL in verdicts) == (program.label is Label.WRONG)


def _check_key(executor: Executor, plans: list[Plan], empty_reply: Code, may_share: bool) -> KeyCheck:
    standings = []
    reference_fails = False
    for plan in plans:
        if reference_fails and not executor.needs_reference(plan):  # its run could show nothing more
            continue
        standings.append(executor.assess(plan))
        run = standings[-1].run
        reference_fails |= run is not None and ruling_on(plan, run).verdict is Verdict.FAIL
    on_empty_reply = set()
    for plan in plans:
        on_empty_reply.add(ruling_on(plan, executor.grade(empty_reply, plan, may_share)).verdict)
        if Verdict.FAIL in on_empty_reply:
            break
    return KeyCheck(
        reference_fails=reference_fails,
        needs_shared_process=any(standing.needs_shared for standing in standings),
        empty_reply_passes=Verdict.PASS in on_empty_reply and Verdict.FAIL not in on_empty_reply,
        missing_libraries=sorted({name for standing in standings for name in standing.missing_libraries}),
    )
