"""`keyvet harden`: write one strong suite for each task, and measure it on programs that had no part in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from keyvet._audit.panel import Trust
from keyvet._core.tasks import Task
from keyvet._datasets.files.rows import Rows
from keyvet._hardening.batch import harden_batch
from keyvet._hardening.messages import HardenBatch
from keyvet._hardening.results import HardenResults
from keyvet._hardening.supplied import Supplied, read_supplied
from keyvet._reporting.assessment import Thresholds
from keyvet._reporting.certified_summaries import HardenSettings
from keyvet._reporting.html.page import prepare_report
from keyvet._reporting.options import Options, Out
from keyvet._reporting.questions import QUESTION_ROWS, QUESTIONS
from keyvet._reporting.rows import AUDITED, MUTANTS, PANELS, SUITES
from keyvet._reporting.run_context import RunContext, open_run
from keyvet._reporting.summary import Result
from keyvet._reporting.text_files import BOUNDS, SURVIVORS

OUTPUTS = (SUITES, AUDITED, PANELS, QUESTIONS, QUESTION_ROWS, MUTANTS, SURVIVORS, BOUNDS)


@dataclass(frozen=True, kw_only=True)
class RepeatOptions(Options):
    """The options for making a hardening again, with the timings of its searches by task."""

    timings: Mapping[str, dict[str, float]] = field(default_factory=dict, hash=False)


def harden_dataset(
    inputs: tuple[Rows, Rows | None, Rows | None],
    supplied_rows: Rows | None,
    decisions: Rows | None,
    out: Out,
    options: Options,
    thresholds: Thresholds,
    settings: HardenSettings,
) -> Result:
    """Harden a data set. `inputs` are its tasks, suites and programs, and `supplied_rows` hold more inputs to try."""
    with open_run("harden", inputs, out, OUTPUTS, options, harden_batch, repairs=True, needs_suites=False) as context:
        supplied = _load_supplied_inputs(context, supplied_rows, options.skip_bad_rows)
        context.read_decisions(decisions, OUTPUTS)
        trust = Trust(settings.trust_reference, context.dataset.has_own_suites)
        timings = options.timings if isinstance(options, RepeatOptions) else {}

        def batch_for(task: Task) -> HardenBatch:
            key = str(task.task_id)
            own = supplied.get(key, Supplied())
            return HardenBatch(
                context.decisions.applied_to(task), options.shared_process, settings, trust, own, timings.get(key)
            )

        batches = map(batch_for, context.dataset.tasks)
        results = HardenResults(context, settings.leave_out)
        context.each(harden_batch, batches, len(context.dataset.tasks), results.add, prepare=prepare_report)
        drafts = context.folder.draft(results.files())
        return context.finish_with_report(results.summary(settings, thresholds, drafts), drafts)


def _load_supplied_inputs(context: RunContext, rows: Rows | None, skip_bad_rows: bool) -> Mapping[str, Supplied]:
    """Read the supplied inputs, by task, and record them for the certificate."""
    if rows is None:
        return {}
    supplied = read_supplied(rows, context.dataset, skip_bad_rows)
    context.add_input("inputs", rows, supplied.rows_sha256, OUTPUTS)
    return supplied.by_task
