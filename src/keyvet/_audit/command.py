"""`keyvet audit`: diagnose and repair suites, and measure the result on programs that had no part in it."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from keyvet._audit.batch import AuditBatch, Audited, audit_batch
from keyvet._audit.measure import Treatment
from keyvet._audit.panel import Trust
from keyvet._audit.results import CHANGES, QUESTIONS, AuditResults
from keyvet._audit.rollout_results import GROUPS, RolloutResults
from keyvet._core.tasks import Program, Task
from keyvet._datasets.files.rows import Rows
from keyvet._datasets.tasks import TaskEntry
from keyvet._reporting.certificate import PANELS, SUITES
from keyvet._reporting.run_context import Options, Out, Result, open_run
from keyvet._reporting.thresholds import Thresholds

# Small enough that one task with many suites keeps every core busy.
SUITES_IN_A_BATCH = 40


def audit_dataset(
    inputs: tuple[Rows, Rows | None, Rows | None],
    rollouts: Rows | None,
    out: Out,
    options: Options,
    thresholds: Thresholds,
    consensus: bool,
    trust_reference: bool,
) -> Result:
    """Audit a data set. `inputs` are its tasks, suites and programs."""
    outputs = [SUITES, PANELS, CHANGES, QUESTIONS, *[GROUPS] * (rollouts is not None)]
    with open_run("audit", inputs, out, outputs, options, rollouts=rollouts, repairs=True) as frame:
        ledger, teaching = AuditResults(frame), RolloutResults(frame)
        trust = Trust(trust_reference, frame.dataset.has_own_suites)

        def batches() -> Iterator[AuditBatch]:
            for task, sampled in frame.dataset.tasks.with_rollouts():
                teaching.expect(task, sampled)
                yield from _batches(task, [each.program for each in sampled], options.shared_process, consensus, trust)

        def take(_position: int, batch: AuditBatch, audited: Audited) -> None:
            ledger.take(batch.task, audited)
            teaching.take(batch.task, audited.marks)

        total = sum(_batches_in(entry, consensus) for entry in frame.dataset.tasks.entries.values())
        frame.each(audit_batch, batches(), total, take)
        figures = ledger.figures()
        figures["settings"] = {"consensus": consensus, "trust_reference": trust.trust_reference}
        figures["thresholds"] = thresholds.tested_on(figures["measured"]["overall"][Treatment.PANEL])
        if rollouts is None:
            return frame.finish("audit", ledger.files(), figures)
        return frame.finish("audit", ledger.files() | teaching.files(), figures | {"rollouts": teaching.figures()})


def _batches(
    task: Task, rollouts: list[Program], shared_process: bool, consensus: bool, trust: Trust
) -> list[AuditBatch]:
    if consensus and any(not program.label for program in task.programs):  # every suite has a say in it
        return [AuditBatch(task, shared_process, True, trust, rollouts)] if task.suites else []
    parts = (task.suites[at : at + SUITES_IN_A_BATCH] for at in range(0, len(task.suites), SUITES_IN_A_BATCH))
    return [AuditBatch(replace(task, suites=suites), shared_process, False, trust, rollouts) for suites in parts]


def _batches_in(entry: TaskEntry, consensus: bool) -> int:
    return min(entry.suites, 1) if consensus and entry.unlabelled else math.ceil(entry.suites / SUITES_IN_A_BATCH)
