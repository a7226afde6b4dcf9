"""Choose the programs of a new pool that can measure frozen suites, and turn their verdicts into rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from keyvet._audit.measure import RATES
from keyvet._audit.split import grouped_by_shape
from keyvet._core.rates import Share, over_tasks
from keyvet._core.tasks import UNKNOWN_AUTHOR, Id, Program, Row, Task
from keyvet._languages.registry import DEFAULT_LANGUAGE


class LeftOut(StrEnum):
    """In order: a program gets the first that fits."""

    NO_SUITE = "no_suite"
    UNLABELLED = "unlabelled"
    HELPED = "copy_of_a_maker"
    CONTRADICTED = "labelled_both_ways"
    REPEATED = "repeated"


class Judged(NamedTuple):
    """A pair that had a verdict."""

    task: str
    suite_author: str | None
    program: Program
    failed: bool


def shapes_of_makers(task: Task, earlier: list[Program], held_out: list[Id], hears_attempts: bool) -> set[str]:
    """Of the programs that may have had a part in the suites. Unlabelled ones count only if attempts were heard."""
    used = [program for program in (task.canonical, *earlier) if program and (program.label or hears_attempts)]
    shapes = [(program, DEFAULT_LANGUAGE.fingerprint(program.source, task.entry_point)) for program in used]
    measured = {shape for program, shape in shapes if program.program_id in held_out}
    return {shape for program, shape in shapes if not program.label or shape not in measured}


def fit_to_measure(task: Task, makers: set[str]) -> tuple[list[Program], Counter[LeftOut]]:
    if not task.suites:
        return [], Counter({LeftOut.NO_SUITE: len(task.programs)})
    left_out = Counter(LeftOut.UNLABELLED for program in task.programs if not program.label)
    labelled = (program for program in task.programs if program.label)
    by_shape = grouped_by_shape(labelled, task.entry_point, DEFAULT_LANGUAGE)
    fit = []
    for shape, alike in by_shape.items():
        if shape in makers:
            left_out[LeftOut.HELPED] += len(alike)
        elif len({program.label for program in alike}) > 1:
            left_out[LeftOut.CONTRADICTED] += len(alike)
        else:
            fit.append(alike[0])
            left_out[LeftOut.REPEATED] += len(alike) - 1
    return fit, left_out


def rates_of_pool(pairs: list[Judged]) -> Row:
    def by_author(authors: Iterable[str | None]) -> Row:
        groups: defaultdict[str, list[Judged]] = defaultdict(list)
        for author, pair in zip(authors, pairs, strict=True):
            groups[author or UNKNOWN_AUTHOR].append(pair)
        return {author: _rates(groups[author]) for author in sorted(groups)}

    return {
        "overall": _rates(pairs),
        "by_suite_author": by_author(pair.suite_author for pair in pairs),
        "by_program_author": by_author(pair.program.author for pair in pairs),
    }


def _rates(pairs: list[Judged]) -> Row:
    return {name: _rate(pair for pair in pairs if pair.program.label is label) for label, name in RATES.items()}


def _rate(pairs: Iterable[Judged]) -> Row:
    by_task: defaultdict[str, list[Judged]] = defaultdict(list)
    for pair in pairs:
        by_task[pair.task].append(pair)
    return over_tasks(
        Share(sum(pair.failed for pair in each), len(each), len({pair.program.program_id for pair in each}))
        for each in by_task.values()
    )
