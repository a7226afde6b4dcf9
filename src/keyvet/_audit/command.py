"""`keyvet audit`: diagnose and repair suites, and measure the result on programs that had no part in it."""

import math
from collections.abc import Iterator

from msgspec import UNSET
from msgspec.structs import replace

from keyvet._audit.batch import AuditBatch, AuditBatchResult, audit_batch
from keyvet._audit.measurement import Treatment
from keyvet._audit.panel import Trust
from keyvet._audit.results import AuditResults
from keyvet._audit.rollouts import GROUPS, RolloutResults
from keyvet._core.tasks import Program, Task
from keyvet._datasets.files.rows import Rows
from keyvet._datasets.tasks import TaskEntry
from keyvet._grading.batch import accepted_first, count_batches, grade_batch
from keyvet._reporting.assessment import Thresholds, assess
from keyvet._reporting.certified_summaries import AuditSettings, AuditSummary
from keyvet._reporting.diffs import CHANGES
from keyvet._reporting.html.page import prepare_report
from keyvet._reporting.options import Options, Out
from keyvet._reporting.questions import QUESTION_ROWS, QUESTIONS
from keyvet._reporting.rows import PANELS, SUITES
from keyvet._reporting.run_context import RunContext, open_run
from keyvet._reporting.summary import Result

# Small enough that one task with many suites keeps every core busy.
SUITES_IN_A_BATCH = 40


def audit_dataset(
    inputs: tuple[Rows, Rows | None, Rows | None],
    rollouts: Rows | None,
    decisions: Rows | None,
    out: Out,
    options: Options,
    thresholds: Thresholds,
    settings: AuditSettings,
) -> Result:
    """Audit a data set. `inputs` are its tasks, suites and programs."""
    consensus = settings.consensus
    outputs = [SUITES, PANELS, CHANGES, QUESTIONS, QUESTION_ROWS]
    if rollouts is not None:
        outputs.append(GROUPS)
    with open_run("audit", inputs, out, outputs, options, audit_batch, rollouts=rollouts, repairs=True) as context:
        context.read_decisions(decisions, outputs)
        results = AuditResults(context, settings.leave_out)
        rollout_results = RolloutResults(context)
        trust = Trust(settings.trust_reference, context.dataset.has_own_suites)

        def batches() -> Iterator[AuditBatch]:
            for task, sampled in context.dataset.tasks.with_rollouts():
                task = context.decisions.applied_to(task)
                rollout_results.expect(task, sampled)
                programs = [rollout.program for rollout in sampled]
                yield from _batches_of(task, programs, options.shared_process, consensus, trust)

        def take(_position: int, batch: AuditBatch, result: AuditBatchResult) -> None:
            results.add(batch.task, result)
            rollout_results.add(batch.task, result.on_rollouts)

        total = sum(_count_batches(entry, consensus) for entry in context.dataset.tasks.entries.values())
        graded = _grade_packages_first(context, options, total)
        context.each(audit_batch, batches(), graded + total, take, graded, prepare_report)
        return _finish(context, results, None if rollouts is None else rollout_results, settings, thresholds)


def _grade_packages_first(context: RunContext, options: Options, batches_after: int) -> int:
    """Run the submissions of packages on every core, and give the number of batches that took.

    One worker audits a whole package, and most of its time would go to these same runs. It now finds them stored.
    """
    dataset = context.dataset
    has_only_labelled = not any(entry.unlabelled for entry in dataset.tasks.entries.values())
    if not (dataset.has_packages and has_only_labelled) or options.ray or options.jobs == 1:
        return 0
    count = count_batches(dataset)
    context.each(grade_batch, accepted_first(dataset, False, True), count + batches_after, lambda *_: None)
    return count


def _batches_of(
    task: Task, rollouts: list[Program], shared_process: bool, consensus: bool, trust: Trust
) -> Iterator[AuditBatch]:
    if not task.suites:
        return
    if consensus and any(not program.label for program in task.programs):
        yield AuditBatch(task, shared_process, True, trust, rollouts)  # every suite has a say in a consensus
        return
    for start in range(0, len(task.suites), SUITES_IN_A_BATCH):
        part = replace(task, suites=task.suites[start : start + SUITES_IN_A_BATCH])
        yield AuditBatch(part, shared_process, False, trust, rollouts)


def _count_batches(entry: TaskEntry, consensus: bool) -> int:
    if consensus and entry.unlabelled:
        return min(entry.suites, 1)
    return math.ceil(entry.suites / SUITES_IN_A_BATCH)


def _finish(
    context: RunContext,
    results: AuditResults,
    rollouts: RolloutResults | None,
    settings: AuditSettings,
    thresholds: Thresholds,
) -> Result:
    files = results.files()
    if rollouts:
        files[GROUPS] = rollouts.groups
    drafts = context.folder.draft(files)
    measured = results.measurement.audit_rates()
    written = measured.overall[Treatment.PANEL]
    summary = AuditSummary(
        **context.summary_head("audit", results.notes),
        questions=len(results.questions),
        statuses=results.statuses,
        gate=results.gate,
        diagnoses=results.diagnoses,
        actions=results.actions,
        data=results.data_name,
        left_out=results.copy.left_out,
        changed_suites=results.changed_suites,
        cases_with_stale_text=results.cases_with_stale_text,
        suites_with_unstated_names=results.suites_with_unstated_names,
        shared_process=results.shared_process,
        split=results.split,
        tasks_with_notes=results.tasks_with_notes,
        measured=measured,
        settings=settings,
        thresholds=thresholds.check(written),
        rollouts=rollouts.figures() if rollouts else UNSET,
        labels=results.labels,
        certificate=context.certify("audit", assess(written), settings, drafts),
    )
    return context.finish_with_report(summary, drafts)
