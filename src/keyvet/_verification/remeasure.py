"""Measure a folder's frozen suites on a new pool of programs."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from keyvet._audit.vetting import Status
from keyvet._core import jsontext
from keyvet._core.tasks import Label, Row
from keyvet._datasets.renaming import Renaming
from keyvet._execution.verdicts import Verdict
from keyvet._grading.command import PROGRAMS_IN_A_BATCH, GradeBatch, Graded, grade_batch
from keyvet._reporting.certificate import SUITES, Certificate, CertifiedTask, rows_in
from keyvet._reporting.depth import review
from keyvet._reporting.run_context import RunContext
from keyvet._verification.pool import Judged, LeftOut, fit_to_measure, rates_of_pool, shapes_of_makers


def frozen_suites(folder: Path, certificate: Certificate) -> Iterator[Row]:
    """The suites that the certificate's own rates are for, without the columns that were only carried along."""
    renaming = Renaming(certificate.options.fields)
    for row in rows_in(folder / SUITES):
        if Status(row["status"]).is_usable:
            suite = "test" if row.get("test") else "input_output"
            author = renaming.view("suites", row, is_all_text=False).get("author")
            yield {name: row[name] for name in ("task_id", "suite_id", suite)} | {"author": author}


def measure_pool(frame: RunContext, certificate: Certificate) -> Row:
    """The frame's tasks hold the frozen suites and the original programs, and have the new ones beside them."""
    batches, left_out = _batches(frame, certificate)
    pairs: list[Judged] = []
    rejected: dict[int, list[Row]] = {}

    def take(position: int, batch: GradeBatch, graded: Graded) -> None:
        task = batch.task
        rows = map(jsontext.loads, graded.lines.split("\n")[:-1])
        for (program, suite), row in zip(((p, s) for p in task.programs for s in task.suites), rows, strict=True):
            if row["verdict"] != Verdict.NONE:
                pairs.append(Judged(str(task.task_id), suite.author, program, row["verdict"] == Verdict.FAIL))
            if row["verdict"] == Verdict.FAIL and program.label is Label.CORRECT:
                rejected.setdefault(position, []).append(row)

    frame.each(grade_batch, batches, len(batches), take)
    labels = Counter(program.label for batch in batches for program in batch.task.programs)
    measured = rates_of_pool(pairs)
    return {
        **review(measured["overall"]),
        "figures": measured["overall"],
        "pool": {
            **{label.value: labels[label] for label in Label},
            "left_out": {why.value: left_out[why] for why in LeftOut},
            "pairs_without_verdict": sum(len(b.task.programs) * len(b.task.suites) for b in batches) - len(pairs),
            **{group: measured[group] for group in ("by_program_author", "by_suite_author")},
            "rejected": [row for position in sorted(rejected) for row in rejected[position]],
        },
    }


def _batches(frame: RunContext, certificate: Certificate) -> tuple[list[GradeBatch], Counter[LeftOut]]:
    splits = {str(task.task_id): task for task in certificate.tasks}
    by_consensus = bool(certificate.settings.get("consensus"))
    batches, left_out = [], Counter[LeftOut]()
    for before, pool in (each for each in frame.dataset.tasks.with_new_programs() if each[1]):
        task, originals = replace(before, programs=pool), before.programs
        split = splits.get(str(task.task_id), CertifiedTask(task.task_id))
        hears_attempts = by_consensus or (len(split.panel) == 1 and not certificate.settings["trust_reference"])
        programs, why_not = fit_to_measure(task, shapes_of_makers(task, originals, split.held_out, hears_attempts))
        left_out += why_not
        # Time limits grow from the same program as they did before.
        reference = next(
            (p.source for p in (task.canonical, *originals) if p and p.program_id in split.panel[:1]), None
        )
        for at in range(0, len(programs), PROGRAMS_IN_A_BATCH):
            part = replace(task, programs=programs[at : at + PROGRAMS_IN_A_BATCH])
            batches.append(GradeBatch(part, reference, certificate.options.shared_process))
    return batches, left_out
