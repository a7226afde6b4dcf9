"""`keyvet score`: the requirements that each attempt meets, beside its all-or-nothing verdict."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import asdict

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.tasks import Row, Task
from keyvet._datasets.dataset import Dataset
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._datasets.rows.dates import moment_of
from keyvet._grading.batch import batches_in, count_batches
from keyvet._ladders.ladder import Ladder, LadderIdentity, check_output_folder, with_private
from keyvet._ladders.oracle import run_trial
from keyvet._ladders.runner import LadderRunner
from keyvet._ladders.toml_file import load_ladder
from keyvet._reporting.folder import OutputFolder, Spool, check_folder
from keyvet._reporting.manifest import OBSERVATIONS
from keyvet._reporting.options import Options, Out
from keyvet._reporting.run_context import open_run
from keyvet._reporting.summary import Result
from keyvet._reporting.templates import REPORT
from keyvet._scoring.attempts import read_attempts
from keyvet._scoring.by_case import ScoreBatch, ScoredBatch, score_batch
from keyvet._scoring.by_rung import RungScorer
from keyvet._scoring.grade_folder import GradeFolder
from keyvet._scoring.report import render_score_report
from keyvet._scoring.results import ScoreResults
from keyvet._scoring.rows import REQUIREMENTS, SCORES, Requirement, encode_row

OUTPUTS = (SCORES, REQUIREMENTS, REPORT)


def score(
    source: Ladder | str | os.PathLike[str],
    *,
    attempts: Rows | None = None,
    tasks: Rows | None = None,
    suites: Rows | None = None,
    programs: Rows | None = None,
    out: Out,
    isolation: str = "auto",
    jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    toolchains: Out | None = None,
    headers: Out | None = None,
    python: Out | None = None,
) -> Result:
    """Count the requirements that each attempt meets.

    If `source` is a ladder, the requirements are its rungs, and every one is run on each of the `attempts`. A ladder
    has one job unless more are asked for, since its functions are then called from several threads.

    If `source` is the folder of a `grade` run, the requirements are the cases of its suites. `tasks`, `suites` and
    `programs` stand in for that run's inputs, if they have moved or were not files. Give it the same `toolchains`,
    `headers` and `python` as that run.
    """
    options = Options(
        isolation=isolation, jobs=jobs, progress=progress, toolchains=toolchains, headers=headers, python=python
    )
    out = Path(out)
    graded_inputs = {"tasks": tasks, "suites": suites, "programs": programs}
    check_folder(out, "score")
    if not isinstance(source, Ladder):
        if os.path.isdir(source):
            if attempts is not None:
                raise InputError(f"{os.fspath(source)} is a folder, but --attempts goes with a ladder's TOML file")
            return _score_by_case(GradeFolder(Path(source)), graded_inputs, out, options)
        source = load_ladder(source)
    for kind, rows in graded_inputs.items():
        if rows is not None:
            raise InputError(f"--{kind} goes with the folder of `keyvet grade`; a ladder takes --attempts")
    if python is not None:
        raise InputError("--python goes with the folder of `keyvet grade`; a ladder runs with keyvet's own")
    if attempts is None:
        raise InputError("a ladder needs --attempts: a folder of them, or rows that list them")
    return _score_by_rung(source, attempts, out, options)


def _score_by_rung(ladder: Ladder, source: Rows, out: Path, options: Options) -> Result:
    check_output_folder(ladder, out)
    attempts = read_attempts(source, out)
    path = path_of(source)
    inputs = [path] if path else []
    ladder = with_private(ladder, out, *inputs)
    report_progress = options.progress or (lambda done, total: None)
    results = ScoreResults(over_tasks=False)
    results.add_requirements(0, [Requirement(name=rung.name, needs=list(rung.needs)) for rung in ladder.rungs])
    with ExitStack() as stack:

        def open_runner() -> LadderRunner:
            candidates = [attempt.candidate for attempt in attempts]
            return stack.enter_context(closing(LadderRunner(ladder, options.isolation, candidates)))

        report_progress(0, len(attempts))
        runner = open_runner()
        trial = run_trial(runner)
        folder = stack.enter_context(OutputFolder(out, "score", OUTPUTS, inputs))
        cache = stack.enter_context(Cache(out / OBSERVATIONS))
        scorer = RungScorer(runner, trial, cache, open_runner)
        rows = folder.spool()
        # With several jobs, this must close before the runners do, so it is not on the stack with them.
        with closing(scorer.score(attempts, options.jobs or 1)) as scores:
            for done, (position, attempt_score) in enumerate(scores, 1):
                rows.add(position, encode_row(attempt_score))
                results.add_score(attempt_score)
                report_progress(done, len(attempts))
        summary = _publish(folder, rows, results, runner.isolation, trial.ladder)
        return Result(out, summary, scorer.processes)


def _score_by_case(graded: GradeFolder, given: Mapping[str, Rows | None], out: Path, options: Options) -> Result:
    if graded.interpreter and options.python is None:
        raise InputError(f"that run of `keyvet grade` was given --python {graded.interpreter}; give the same again")
    # The isolation is never taken from the folder, or a folder could ask for its code to run unconfined.
    options = dataclasses.replace(options, limits=graded.limits, **asdict(graded.options))
    with open_run("score", graded.find_inputs(given), out, OUTPUTS, options, score_batch) as context:
        dataset = context.dataset
        graded_tasks = sum(1 for entry in dataset.tasks.entries.values() if entry.suites and entry.programs)
        results = ScoreResults(over_tasks=graded_tasks > 1)
        rows = context.folder.spool()

        def collect(position: int, batch: ScoreBatch, scored: ScoredBatch) -> None:
            results.left_out += len(batch.verdicts) - len(scored.scores)
            for requirements in scored.requirements:
                results.add_requirements(position, requirements)
            for attempt_score in scored.scores:
                results.add_score(attempt_score)
            rows.add(position, b"".join(map(encode_row, scored.scores)))

        context.each(score_batch, _batches_with_verdicts(dataset, graded), count_batches(dataset), collect)
        summary = _publish(context.folder, rows, results, context.isolation, None)
        return Result(out, summary, context.processes)


def _batches_with_verdicts(dataset: Dataset, graded: GradeFolder) -> Iterator[ScoreBatch]:
    for batch in batches_in(dataset, graded.options.shared_process):
        _check_dates(batch.task)
        yield ScoreBatch(batch, graded.take_verdicts(batch))
    graded.check_all_verdicts_taken()


def _check_dates(task: Task) -> None:
    for program in task.programs:
        if not program.date:
            continue
        try:
            moment_of(program.date)
        except ValueError as error:
            where = f"program {program.program_id!r:.60} of task {task.task_id!r:.60}"
            raise InputError(f"{where}: its date {error}; or grade with --field date= to leave it unread") from None


def _publish(
    folder: OutputFolder, scores: Spool, results: ScoreResults, isolation: str, ladder: LadderIdentity | None
) -> Row:
    """Write every output file, and give the summary as plain data."""
    summary = results.summarise(isolation, ladder)
    drafts = folder.draft({SCORES: scores, REQUIREMENTS: map(encode_row, results.requirement_rows())})
    plain_summary = summary.as_dict()
    folder.publish({REPORT: render_score_report(summary, drafts)}, plain_summary)
    return plain_summary
