"""`keyvet grade`: run the batches, and write the verdicts and the summary."""

from collections import Counter, defaultdict

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import astuple

from keyvet._core.rates import Rate, Share, import_libraries, over_tasks, pass_at
from keyvet._core.tasks import Id
from keyvet._datasets.files.rows import Rows
from keyvet._execution.verdicts import Reason, Verdict
from keyvet._grading.batch import GradeBatch, GradeBatchResult, KeyCheck, accepted_first, count_batches, grade_batch
from keyvet._reporting.certificate import RecordedOptions
from keyvet._reporting.options import Options, Out
from keyvet._reporting.run_context import RunContext, open_run
from keyvet._reporting.summary import DatasetSummary, Result

VERDICTS = "verdicts.jsonl"
PASS_AT = (1, 5, 10, 100)


class GradedInput(Struct):
    """Where an input was, and its digest. All three are None for rows that came from no file."""

    sha256: str | None
    path: str | None
    given_as: str | None
    names: list[str] | UnsetType = UNSET


class LabelAgreement(Struct):
    """How many submissions got the verdict that their label expects, and each task and id that did not."""

    agree: int
    differ: list[list[Id]]


class GradeSummary(DatasetSummary, kw_only=True):
    """The summary of `keyvet grade`. `inputs` and `options` are what `score` needs to read the same rows again."""

    verdicts: dict[str, int]
    reasons: dict[str, int]
    shared_process: int
    tasks_whose_reference_fails: list[Id]
    tasks_passed_by_an_empty_reply: list[Id]
    tasks_needing_shared_process: list[Id]
    # The tasks that need each library.
    missing_libraries: dict[str, list[Id]]
    tasks_without_programs: int
    programs_without_suites: int
    # Only given when each task is graded on its own test, and its programs are no labelled submissions.
    pass_at_k: dict[str, Rate] | None
    inputs: dict[str, GradedInput]
    options: RecordedOptions
    # For contests: how many pairs of a program and a suite could not be run, by the reason.
    not_run: dict[str, int] | UnsetType = UNSET
    labels: LabelAgreement | UnsetType = UNSET


def grade(
    tasks: Rows, *, programs: Rows | None = None, suites: Rows | None = None, out: Out, options: Options | None = None
) -> Result:
    """Run every program on every suite of its task, and write `verdicts.jsonl` and `summary.json` in `out`.

    Each input is the path of a data file or of a folder of them, a list of such paths, or an iterable of dicts. `tasks`
    may also be a problem package, or a folder of them.
    Without `suites`, each task's own test is used, and the summary has pass@k. Without `programs`, those that
    the tasks bring are graded.
    """
    options = options or Options()
    with open_run("grade", (tasks, suites, programs), out, [VERDICTS], options, grade_batch) as context:
        results = GradeResults(context)
        share_a_cache = options.ray is None
        batches = accepted_first(context.dataset, options.shared_process, share_a_cache)
        total = count_batches(context.dataset, share_a_cache)
        has_pass_at_k = suites is None and not context.dataset.has_packages
        context.each(grade_batch, batches, total, results.add, prepare=import_libraries if has_pass_at_k else None)
        return context.finish(results.summary(with_pass_at_k=suites is None), {VERDICTS: results.lines})


class GradeResults:
    """Collects the batches' results, in whatever order they come, into files that do not depend on it."""

    def __init__(self, context: RunContext) -> None:
        self.lines = context.folder.spool()
        self._context = context
        self._verdicts_by_task: defaultdict[str, Counter[Verdict]] = defaultdict(Counter)
        self._reasons: Counter[Reason] = Counter()
        self._shared_process = 0
        self._not_run: Counter[str] = Counter()
        self._fitting_labels = 0
        self._unfitting_labels: list[tuple[int, int, Id, Id]] = []
        # The checks that found something, by the position of their batch.
        self._key_checks: dict[int, tuple[Id, KeyCheck]] = {}

    def add(self, _position: int, batch: GradeBatch, result: GradeBatchResult) -> None:
        self.lines.add(batch.position, result.lines.encode())
        self._verdicts_by_task[str(batch.task.task_id)].update(result.verdicts)
        self._reasons.update(result.reasons)
        self._shared_process += result.shared_process
        self._not_run.update(result.not_run)
        for number, (program_id, fits) in enumerate(result.fits_label):
            self._fitting_labels += fits
            if not fits:
                self._unfitting_labels.append((batch.position, number, batch.task.task_id, program_id))
        if result.key and any(astuple(result.key)):
            self._key_checks[batch.position] = batch.task.task_id, result.key

    def summary(self, with_pass_at_k: bool) -> GradeSummary:
        context = self._context
        entries = context.dataset.tasks.entries.values()
        by_task = [self._verdicts_by_task[task] for task in sorted(self._verdicts_by_task)]
        checks = [self._key_checks[position] for position in sorted(self._key_checks)]
        tasks_by_library = defaultdict(list)
        for task, check in checks:
            for library in check.missing_libraries:
                tasks_by_library[library].append(task)
        differ = [[task, program] for _, _, task, program in sorted(self._unfitting_labels)]
        has_labels = bool(self._fitting_labels or differ)
        return GradeSummary(
            **context.summary_head("grade"),
            verdicts={verdict.value: sum(counts[verdict] for counts in by_task) for verdict in Verdict},
            reasons={reason.value: self._reasons[reason] for reason in Reason if self._reasons[reason]},
            shared_process=self._shared_process,
            tasks_whose_reference_fails=[task for task, check in checks if check.reference_fails],
            tasks_passed_by_an_empty_reply=[task for task, check in checks if check.empty_reply_passes],
            tasks_needing_shared_process=[task for task, check in checks if check.needs_shared_process],
            missing_libraries=dict(sorted(tasks_by_library.items())),
            tasks_without_programs=sum(not entry.programs for entry in entries),
            programs_without_suites=sum(entry.programs for entry in entries if not entry.suites),
            pass_at_k=_pass_at_k(by_task) if with_pass_at_k and not has_labels else None,
            inputs={
                kind: GradedInput(each.sha256, each.path, each.given_as, each.names)
                for kind, each in context.inputs.items()
            },
            options=context.recorded_options,
            not_run=dict(sorted(self._not_run.items())) or UNSET,
            labels=LabelAgreement(self._fitting_labels, differ) if has_labels else UNSET,
        )


def _pass_at_k(by_task: list[Counter[Verdict]]) -> dict[str, Rate]:
    """pass@1, and pass@k for each k that every graded task has samples enough for. Only verdicts count as samples."""
    tasks = []
    for counts in by_task:
        samples = counts[Verdict.PASS] + counts[Verdict.FAIL]
        if samples:
            tasks.append((counts[Verdict.PASS], samples))
    fewest_samples = min((samples for _, samples in tasks), default=1)
    rates = {}
    for k in PASS_AT:
        if k <= fewest_samples:
            rates[str(k)] = over_tasks(Share(pass_at(k, passed, samples), 1, 1) for passed, samples in tasks)
    return rates
