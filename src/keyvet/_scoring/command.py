"""`keyvet score`: requirements met beside the all-or-nothing verdict, so that partial progress shows."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.jsontext import json_line
from keyvet._core.tasks import Row
from keyvet._datasets.dataset import Dataset
from keyvet._datasets.dates import moment_of
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._grading.command import batches_in, count_batches
from keyvet._ladders.climber import Climber
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.own_folder import check_apart_from
from keyvet._ladders.toml_file import load_ladder
from keyvet._ladders.trial import try_on_known
from keyvet._reporting.folder import OBSERVATIONS, Folder, Spool, check_folder
from keyvet._reporting.html import REPORT
from keyvet._reporting.run_context import Options, Out, Result, open_frame
from keyvet._scoring.attempts import read_attempts
from keyvet._scoring.cards import REQUIREMENTS, SCORES
from keyvet._scoring.cases import ScoreBatch, Scored, score_batch
from keyvet._scoring.climbs import Climbs
from keyvet._scoring.graded import GradeRun
from keyvet._scoring.page import render_page
from keyvet._scoring.tally import Tally
from keyvet._version import __version__

FORMAT_VERSION = 1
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
) -> Result:
    """Run every rung of a ladder on each of the `attempts`; or take the folder of a `grade` run, case by case.

    `tasks`, `suites` and `programs` stand in for that run's inputs, if they have moved or were not files. A ladder has
    one job unless more are asked for, since its functions are then called from several threads.
    """
    options, out = Options(isolation=isolation, jobs=jobs, progress=progress), Path(out)
    graded = {"tasks": tasks, "suites": suites, "programs": programs}
    check_folder(out, "score")
    if not isinstance(source, Ladder) and os.path.isdir(source):
        if attempts is not None:
            raise InputError(f"{os.fspath(source)} is a folder, but --attempts goes with a ladder's TOML file")
        return _score_cases(GradeRun(Path(source)), graded, out, options)
    ladder = source if isinstance(source, Ladder) else load_ladder(source)
    if stray := next((kind for kind, rows in graded.items() if rows is not None), None):
        raise InputError(f"--{stray} goes with the folder of `keyvet grade`; a ladder takes --attempts")
    if attempts is None:
        raise InputError("a ladder needs --attempts: a folder of them, or rows that list them")
    return _score_rungs(ladder, attempts, out, options)


def _score_rungs(ladder: Ladder, attempts: Rows, out: Path, options: Options) -> Result:
    check_apart_from(ladder, out)
    entrants, inputs = read_attempts(attempts, out), [*filter(None, [path_of(attempts)])]
    ladder = dataclasses.replace(ladder, private=[*ladder.private, out, *inputs])
    report, tally = options.progress or (lambda done, total: None), Tally(over_tasks=False)
    tally.list_requirements(None, 0, [{"name": rung.name, "needs": [*rung.needs]} for rung in ladder.rungs])
    with ExitStack() as stack:

        def hire() -> Climber:
            others = (entrant.candidate for entrant in entrants)
            return stack.enter_context(closing(Climber(ladder, options.isolation, others)))

        report(0, len(entrants))
        trial = try_on_known(first := hire())
        folder = stack.enter_context(Folder(out, "score", OUTPUTS, inputs))
        climbs = Climbs(first, trial, stack.enter_context(Cache(out / OBSERVATIONS)), hire)
        spool, cards = folder.spool(), stack.enter_context(closing(climbs.cards(entrants, options.jobs or 1)))
        for done, (position, card) in enumerate(cards, 1):
            spool.add(position, json_line(card))
            tally.add(None, card)
            report(done, len(entrants))
        about = {"ladder": {"name": ladder.name, "owner": ladder.owner, "sha256": trial.digest}, "left_out": 0}
        summary = _publish(folder, spool, tally, {"isolation": first.isolation} | about)
        return Result(out, summary, sum(climber.processes for climber in climbs.climbers))


def _score_cases(run: GradeRun, given: Mapping[str, Rows | None], out: Path, options: Options) -> Result:
    # Isolation is never the folder's, or it could ask for its code to run unconfined.
    options = dataclasses.replace(options, limits=run.limits, **msgspec.structs.asdict(run.options))
    with open_frame("score", run.inputs(given), out, OUTPUTS, options) as frame:
        entries, spool, left_out = frame.dataset.tasks.entries.values(), frame.folder.spool(), 0
        tally = Tally(over_tasks=sum(bool(entry.suites and entry.programs) for entry in entries) > 1)

        def take(position: int, batch: ScoreBatch, scored: Scored) -> None:
            nonlocal left_out
            task = batch.graded.task
            left_out += len(batch.verdicts) - len(scored.cards)
            for suite, cases in zip(task.suites, scored.requirements, strict=True):
                pair = {"task_id": task.task_id, "suite_id": suite.suite_id}
                tally.list_requirements((task.task_id, suite.suite_id), position, [pair | case for case in cases])
            for card in scored.cards:
                tally.add((card["task_id"], card["suite_id"]), card)
            spool.add(position, b"".join(map(json_line, scored.cards)))

        frame.each(score_batch, _batches(frame.dataset, run), count_batches(frame.dataset), take)
        about = {"isolation": frame.isolation, "ladder": None, "left_out": left_out}
        return Result(out, _publish(frame.folder, spool, tally, about), frame.processes)


def _batches(dataset: Dataset, run: GradeRun) -> Iterator[ScoreBatch]:
    for batch in batches_in(dataset, run.options.shared_process):
        for program in (program for program in batch.task.programs if program.date):
            try:
                moment_of(program.date or "")
            except ValueError as error:
                where = f"program {program.program_id!r:.60} of task {batch.task.task_id!r:.60}"
                raise InputError(f"{where}: its date {error}; or grade with --field date= to leave it unread") from None
        yield ScoreBatch(batch, run.verdicts_of(batch))
    run.check_none_is_left()


def _publish(folder: Folder, scores: Spool, tally: Tally, about: Row) -> Row:
    summary = {"format_version": FORMAT_VERSION, "command": "score", "keyvet": __version__} | about | tally.figures()
    drafts = folder.draft({SCORES: scores, REQUIREMENTS: map(json_line, tally.requirements())})
    folder.publish({REPORT: render_page(summary, drafts)}, summary)
    return summary
