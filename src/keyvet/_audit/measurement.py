"""Yield, false rejection and catch for each treatment of the suites, on held-out programs.

A trial is one suite's verdict on one held-out program. The trials of one task are not independent, so each task is
first reduced to its own counts, and the intervals are resampled over tasks.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial

from msgspec import Struct

from keyvet._audit.split import PANEL_SIZE
from keyvet._core.process import cores
from keyvet._core.rates import Rate, Share, SuiteRates, import_libraries, over_tasks, within_suite
from keyvet._core.tasks import UNKNOWN_AUTHOR, Label
from keyvet._execution.verdicts import Verdict
from keyvet._reporting.certified_summaries import AuditRates, RatesByTreatment

# A suite's verdict on each held-out program, in order. It is None if the treatment does not keep the suite.
Verdicts = list[Verdict] | None
# Where a rate goes in the summary, such as ("by_suite_author", "model-a", "panel").
_Path = tuple[str, ...]

_OVERALL = "overall"
_KEPT_BY_ALL = "kept_by_all"
_BY_PANEL_SIZE = "by_panel_size"
_BY_SUITE_AUTHOR = "by_suite_author"
_BY_PROGRAM_AUTHOR = "by_program_author"
# The last item of a path: this for the share of suites that are kept, or else the label of the programs.
_YIELD = "yield"


class Treatment(StrEnum):
    """A way to prepare a suite before it is used. The suites that the audit writes are those of the last member."""

    AS_WRITTEN = "as_written"
    # Kept only if the first trusted program passes it.
    GATED = "gated"
    ONE_REFERENCE = "one_reference"
    PANEL = "panel"


class HeldOutProgram(Struct, frozen=True, array_like=True):
    """What measuring needs to know of a held-out program."""

    label: Label
    author: str | None


class SuiteVerdicts(Struct):
    """One suite's verdicts under every treatment."""

    author: str | None
    as_written: Verdicts
    passes_gate: bool
    # Repaired by a panel of one, of two and so on, up to the panel that its task has. The last is what is written.
    repaired: list[Verdicts]
    panel_size: int

    def under(self, treatment: Treatment) -> Verdicts:
        if treatment is Treatment.AS_WRITTEN:
            return self.as_written
        if treatment is Treatment.GATED:
            return self.as_written if self.passes_gate else None
        if not self.repaired:
            return None
        if treatment is Treatment.ONE_REFERENCE:
            return self.repaired[0]
        return self.repaired[-1]


def rates_of_suite(verdicts: Verdicts, held_out: list[HeldOutProgram]) -> SuiteRates:
    def share_failed(label: Label) -> Rate:
        trials = zip(verdicts or (), held_out, strict=False)
        given = Counter(verdict for verdict, program in trials if program.label is label)
        return within_suite(given[Verdict.FAIL], given[Verdict.FAIL] + given[Verdict.PASS])

    return SuiteRates(false_rejection=share_failed(Label.CORRECT), catch=share_failed(Label.WRONG))


class _TaskCounts:
    """One task's counts behind one rate. `programs` has a bit for each distinct program that had a trial."""

    __slots__ = ("hits", "programs", "trials")

    def __init__(self) -> None:
        self.hits = self.trials = self.programs = 0

    def share(self) -> Share:
        return Share(self.hits, self.trials, self.programs.bit_count() or self.trials)


class _Trials:
    """A suite's verdicts under one treatment. `judged` and `failed` have a bit for each such held-out program."""

    def __init__(self, verdicts: Verdicts) -> None:
        self.is_kept = verdicts is not None
        self.judged = self.failed = 0
        for index, verdict in enumerate(verdicts or ()):
            if verdict is not Verdict.NONE:
                self.judged |= 1 << index
            if verdict is Verdict.FAIL:
                self.failed |= 1 << index


class _Programs:
    """The held-out programs with each label, and with each author and label, as a bit for each program."""

    def __init__(self, held_out: list[HeldOutProgram]) -> None:
        self.by_label: defaultdict[Label, int] = defaultdict(int)
        self.by_author: defaultdict[tuple[str, Label], int] = defaultdict(int)
        for index, program in enumerate(held_out):
            self.by_label[program.label] |= 1 << index
            self.by_author[program.author or UNKNOWN_AUTHOR, program.label] |= 1 << index


class Measurement:
    """Collects verdicts a suite at a time, and gives the rates over all tasks.

    A task counts once it is closed. All that is then kept of it is how many tasks have the same counts, so memory does
    not grow with the data set.
    """

    def __init__(self) -> None:
        self._open: defaultdict[str, defaultdict[_Path, _TaskCounts]] = defaultdict(lambda: defaultdict(_TaskCounts))
        self._shares: defaultdict[_Path, Counter[Share]] = defaultdict(Counter)

    def add(self, task: str, suite: SuiteVerdicts, held_out: list[HeldOutProgram]) -> None:
        """Count one suite under each of the audit's treatments."""
        programs = _Programs(held_out)
        by_treatment = {treatment: _Trials(suite.under(treatment)) for treatment in Treatment}
        groups: list[_Path] = [(_BY_SUITE_AUTHOR, suite.author or UNKNOWN_AUTHOR)]
        if all(trials.is_kept for trials in by_treatment.values()):
            groups.append((_KEPT_BY_ALL,))
        for treatment, trials in by_treatment.items():
            self._count_treatment(task, treatment, trials, programs)
            for group in groups:
                self._count(task, (*group, treatment), trials, programs)
        for size, verdicts in enumerate(suite.repaired[: suite.panel_size], 1):
            self._count(task, (_BY_PANEL_SIZE, str(size)), _Trials(verdicts), programs)

    def add_treatment(self, task: str, treatment: str, verdicts: Verdicts, held_out: list[HeldOutProgram]) -> None:
        """Count one suite under one treatment: overall, and by the author of each program."""
        self._count_treatment(task, treatment, _Trials(verdicts), _Programs(held_out))

    def close(self, task: str) -> None:
        for path, counts in self._open.pop(task, {}).items():
            self._shares[path][counts.share()] += 1

    def audit_rates(self) -> AuditRates:
        treatments = list(Treatment)
        sizes = map(str, range(1, PANEL_SIZE + 1))
        return AuditRates(
            overall=self.overall(treatments),
            kept_by_all=self._by_treatment(treatments, _KEPT_BY_ALL),
            by_panel_size={size: self._rates(_BY_PANEL_SIZE, size) for size in sizes},
            by_suite_author=self.by_suite_author(treatments),
            by_program_author=self.by_program_author(treatments),
        )

    def overall(self, treatments: Collection[str]) -> RatesByTreatment:
        return self._by_treatment(treatments, _OVERALL)

    def by_suite_author(self, treatments: Collection[str]) -> dict[str, RatesByTreatment]:
        return self._by_author(treatments, _BY_SUITE_AUTHOR)

    def by_program_author(self, treatments: Collection[str]) -> dict[str, RatesByTreatment]:
        return self._by_author(treatments, _BY_PROGRAM_AUTHOR)

    def _count_treatment(self, task: str, treatment: str, trials: _Trials, programs: _Programs) -> None:
        self._count(task, (_OVERALL, treatment), trials, programs)
        for (author, label), bits in programs.by_author.items():
            self._count_programs(task, (_BY_PROGRAM_AUTHOR, author, treatment, label), trials, bits)

    def _count(self, task: str, path: _Path, trials: _Trials, programs: _Programs) -> None:
        kept = self._open[task][(*path, _YIELD)]
        kept.hits += trials.is_kept
        kept.trials += 1
        for label, bits in programs.by_label.items():
            self._count_programs(task, (*path, label), trials, bits)

    def _count_programs(self, task: str, path: _Path, trials: _Trials, bits: int) -> None:
        judged = trials.judged & bits
        if judged:
            counts = self._open[task][path]
            counts.hits += (trials.failed & bits).bit_count()
            counts.trials += judged.bit_count()
            counts.programs |= judged

    def _by_author(self, treatments: Collection[str], group: str) -> dict[str, RatesByTreatment]:
        authors = sorted({path[1] for path in self._shares if path[0] == group})
        return {author: self._by_treatment(treatments, group, author) for author in authors}

    def _by_treatment(self, treatments: Collection[str], *group: str) -> RatesByTreatment:
        if self._shares:
            import_libraries()  # first, since threads that import at the same time can find a module half made
        with ThreadPoolExecutor(cores()) as threads:  # most of the time is numpy's, which lets other threads run
            rates = threads.map(partial(self._rates, *group), treatments)
            return dict(zip(map(str, treatments), rates, strict=True))

    def _rates(self, *path: str) -> SuiteRates:
        # Yield is a share of suites, which a program's author does not have.
        kept = None if path[0] == _BY_PROGRAM_AUTHOR else self._rate(*path, _YIELD)
        return SuiteRates(
            kept=kept, false_rejection=self._rate(*path, Label.CORRECT), catch=self._rate(*path, Label.WRONG)
        )

    def _rate(self, *path: str) -> Rate:
        return over_tasks(self._shares.get(path, Counter()).elements())
