"""Measure a folder's frozen suites on a new pool of programs.

A program can measure a suite only if it has a label and had no part in making the suite. So copies of the programs
that did are left out, and programs that differ only in names or layout count once.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from keyvet._audit.split import fingerprint_of, group_by_fingerprint
from keyvet._audit.vetting import Status
from keyvet._core.rates import Rate, Share, SuiteRates, over_tasks
from keyvet._core.tasks import UNKNOWN_AUTHOR, Id, Label, Program, Row, Task
from keyvet._datasets.renaming import Renaming
from keyvet._execution.verdicts import Verdict
from keyvet._grading.batch import GradeBatch, GradeBatchResult, VerdictRow, grade_batch, split_by_programs
from keyvet._reporting.certificate import Certificate, CertifiedTask
from keyvet._reporting.rows import SUITES, SuiteRow, convert_row, rows_in
from keyvet._reporting.run_context import RunContext


class LeftOut(StrEnum):
    """Why a program of the new pool measures nothing. It gets the first of these that fits."""

    NO_SUITE = "no_suite"
    UNLABELLED = "unlabelled"
    COPY_OF_A_MAKER = "copy_of_a_maker"
    LABELLED_BOTH_WAYS = "labelled_both_ways"
    REPEATED = "repeated"


class PoolFigures(Struct):
    """What the summary says of a new pool. `rejected` lists the verdicts that failed a correct program."""

    correct: int
    wrong: int
    left_out: dict[str, int]
    pairs_without_verdict: int
    by_program_author: dict[str, SuiteRates]
    by_suite_author: dict[str, SuiteRates]
    rejected: list[VerdictRow]


class _GradedPair(NamedTuple):
    """A suite and a program that had a verdict."""

    task: str
    suite_author: str | None
    program: Program
    failed: bool


def frozen_suites(folder: Path, certificate: Certificate) -> Iterator[Row]:
    """The suites that the certificate's own rates are for, without the columns that were only carried along."""
    renaming = Renaming(certificate.options.fields)
    for row in rows_in(folder / SUITES):
        suite = convert_row(row, SuiteRow)
        if Status(suite.status).is_usable:
            field = next(name for name in ("test", "input_output", "test_files") if getattr(suite, name))
            body = {field: getattr(suite, field)}
            author = renaming.view("suites", row, is_all_text=False).get("author")
            yield {"task_id": suite.task_id, "suite_id": suite.suite_id, **body, "author": author}


def measure_pool(context: RunContext, certificate: Certificate, is_new: bool) -> tuple[SuiteRates, PoolFigures]:
    """Grade the new programs, or else the held-out ones, and give the overall rates and the other figures.

    The context's tasks hold the frozen suites and the original programs, and have any new ones beside them.
    """
    batches, left_out = _make_batches(context, certificate, is_new)
    pairs: list[_GradedPair] = []
    rejected_by_batch: defaultdict[int, list[VerdictRow]] = defaultdict(list)

    def take(position: int, batch: GradeBatch, result: GradeBatchResult) -> None:
        task = batch.task
        for (program, suite), row in zip(product(task.programs, task.suites), result.rows(), strict=True):
            if row.verdict is not Verdict.NONE:
                pairs.append(_GradedPair(str(task.task_id), suite.author, program, row.verdict is Verdict.FAIL))
            if row.verdict is Verdict.FAIL and program.label is Label.CORRECT:
                rejected_by_batch[position].append(row)

    context.each(grade_batch, batches, len(batches), take)
    labels = Counter(program.label for batch in batches for program in batch.task.programs)
    all_pairs = sum(len(batch.task.programs) * len(batch.task.suites) for batch in batches)
    figures = PoolFigures(
        correct=labels[Label.CORRECT],
        wrong=labels[Label.WRONG],
        left_out={why.value: left_out[why] for why in LeftOut},
        pairs_without_verdict=all_pairs - len(pairs),
        by_program_author=_rates_by_author(pairs, lambda pair: pair.program.author),
        by_suite_author=_rates_by_author(pairs, lambda pair: pair.suite_author),
        rejected=[row for position in sorted(rejected_by_batch) for row in rejected_by_batch[position]],
    )
    return _rates(pairs), figures


def _make_batches(
    context: RunContext, certificate: Certificate, is_new: bool
) -> tuple[list[GradeBatch], Counter[LeftOut]]:
    """The batches of the programs that can measure, and how many were left out for each reason."""
    splits = {str(task.task_id): task for task in certificate.tasks}
    by_consensus = bool(certificate.settings.get("consensus"))
    batches = []
    left_out: Counter[LeftOut] = Counter()
    for task, new_programs in context.dataset.tasks.with_new_programs():
        if is_new and not new_programs:
            continue
        if not task.suites:
            left_out[LeftOut.NO_SUITE] += len(new_programs)
            continue
        split = splits.get(str(task.task_id), CertifiedTask(task.task_id))
        originals = [program for program in (task.canonical, *task.programs) if program]
        heard_attempts = by_consensus or (len(split.panel) == 1 and not certificate.settings["trust_reference"])
        makers = _fingerprints_of_makers(task, originals, split.held_out, heard_attempts)
        programs = [program for program in originals if program.program_id in split.held_out]
        if is_new:
            programs = _programs_that_measure(task, new_programs, makers, left_out)
        # Time limits grow from the same program as they did before.
        reference = next((program.code for program in originals if program.program_id in split.panel[:1]), None)
        for part in split_by_programs(replace(task, programs=programs)):
            batches.append(GradeBatch(part, reference, certificate.options.shared_process))
    return batches, left_out


def _fingerprints_of_makers(task: Task, originals: list[Program], held_out: list[Id], heard_attempts: bool) -> set[str]:
    """The fingerprints of the programs that may have had a part in the suites.

    Unlabelled programs count only if the audit heard attempts.
    """
    of_labelled = set()
    of_held_out = set()
    of_attempts = set()
    for program in originals:
        if not (program.label or heard_attempts):
            continue
        fingerprint = fingerprint_of(program, task)
        if program.label:
            of_labelled.add(fingerprint)
        else:
            of_attempts.add(fingerprint)
        if program.program_id in held_out:
            of_held_out.add(fingerprint)
    return (of_labelled - of_held_out) | of_attempts


def _programs_that_measure(
    task: Task, programs: list[Program], makers: set[str], left_out: Counter[LeftOut]
) -> list[Program]:
    """Choose the programs that can measure a task's suites, and count the others in `left_out`."""
    labelled = [program for program in programs if program.label]
    left_out[LeftOut.UNLABELLED] += len(programs) - len(labelled)
    chosen = []
    for fingerprint, copies in group_by_fingerprint(labelled, task).items():
        if fingerprint in makers:
            left_out[LeftOut.COPY_OF_A_MAKER] += len(copies)
        elif len({program.label for program in copies}) > 1:
            left_out[LeftOut.LABELLED_BOTH_WAYS] += len(copies)
        else:
            chosen.append(copies[0])
            left_out[LeftOut.REPEATED] += len(copies) - 1
    return chosen


def _rates_by_author(pairs: list[_GradedPair], author_of: Callable[[_GradedPair], str | None]) -> dict[str, SuiteRates]:
    by_author = defaultdict(list)
    for pair in pairs:
        by_author[author_of(pair) or UNKNOWN_AUTHOR].append(pair)
    return {author: _rates(by_author[author]) for author in sorted(by_author)}


def _rates(pairs: list[_GradedPair]) -> SuiteRates:
    return SuiteRates(false_rejection=_share_failed(pairs, Label.CORRECT), catch=_share_failed(pairs, Label.WRONG))


def _share_failed(pairs: list[_GradedPair], label: Label) -> Rate:
    by_task = defaultdict(list)
    for pair in pairs:
        if pair.program.label is label:
            by_task[pair.task].append(pair)
    shares = []
    for of_task in by_task.values():
        programs = {pair.program.program_id for pair in of_task}
        shares.append(Share(sum(pair.failed for pair in of_task), len(of_task), len(programs)))
    return over_tasks(shares)
