"""Yield, false rejection and catch for each treatment of the suites, on held-out programs."""

from collections import Counter, defaultdict
from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct

from keyvet._audit.split import PANEL_SIZE
from keyvet._core.rates import Share, over_tasks, within_suite
from keyvet._core.tasks import UNKNOWN_AUTHOR, Label, Row
from keyvet._execution.verdicts import Verdict

RATES = {Label.CORRECT: "false_rejection", Label.WRONG: "catch"}


class Treatment(StrEnum):
    AS_WRITTEN = "as_written"
    GATED = "gated"
    ONE_REFERENCE = "one_reference"
    PANEL = "panel"


class HeldOut(Struct, frozen=True, array_like=True):
    label: Label
    author: str | None


# The verdict on each held-out program, in order; None if the treatment does not keep the suite.
Verdicts = list[Verdict] | None


class Trial(Struct):
    """One suite under every treatment."""

    author: str | None
    as_written: Verdicts
    passes_gate: bool
    # Repaired by a panel of one, of two and so on, up to the panel that its task has. The last is what is written.
    repaired: list[Verdicts]
    panel_size: int

    def under(self, treatment: Treatment) -> Verdicts:
        if treatment in (Treatment.AS_WRITTEN, Treatment.GATED):
            return self.as_written if treatment is Treatment.AS_WRITTEN or self.passes_gate else None
        return self.repaired[0 if treatment is Treatment.ONE_REFERENCE else -1] if self.repaired else None


def rates_of_suite(verdicts: Verdicts, held_out: list[HeldOut]) -> Row:
    rates = {}
    for label, name in RATES.items():
        given = [
            v for v, p in zip(verdicts or (), held_out, strict=False) if p.label is label and v is not Verdict.NONE
        ]
        rates[name] = within_suite(given.count(Verdict.FAIL), len(given))
    return rates


def pooled(suites: list[Verdicts]) -> Verdicts:
    """The verdicts of all the suites taken as one."""
    order = (Verdict.FAIL, Verdict.PASS, Verdict.NONE)
    kept = [verdicts for verdicts in suites if verdicts is not None]
    return [min(verdicts, key=order.index) for verdicts in zip(*kept, strict=True)] if kept else None


def gain_of(baseline: float | None, one_reference: float | None, panel: float | None) -> Row:
    """From three rates of catch: what one reference seems to gain, what the panel leaves of it, and the share gone."""
    apparent, audited = (
        None if rate is None or baseline is None else rate - baseline for rate in (one_reference, panel)
    )
    gone = 1 - audited / apparent if audited is not None and apparent is not None and apparent > 0 else None
    return {"baseline": baseline, "apparent": apparent, "audited": audited, "gone": gone}


class _Cell:
    """One task's counts behind one rate."""

    __slots__ = ("_hits", "_programs", "_trials")

    def __init__(self) -> None:
        self._hits = self._trials = self._programs = 0

    def add(self, hit: bool, program: int | None = None) -> None:
        self._hits += hit
        self._trials += 1
        self._programs |= 0 if program is None else 1 << program

    def share(self) -> Share:
        return Share(self._hits, self._trials, self._programs.bit_count() or self._trials)


class Measurement:
    """A task counts once it is closed. All that is then left of it is how many tasks have the same counts."""

    def __init__(self) -> None:
        self._open: defaultdict[str, defaultdict[tuple[str, ...], _Cell]] = defaultdict(lambda: defaultdict(_Cell))
        self._shares: defaultdict[tuple[str, ...], Counter[Share]] = defaultdict(Counter)

    def close(self, task: str) -> None:
        for path, cell in self._open.pop(task, {}).items():
            self._shares[path][cell.share()] += 1

    def add(self, task: str, trial: Trial, held_out: list[HeldOut]) -> None:
        kept_by_all = all(trial.under(treatment) is not None for treatment in Treatment)
        groups = [("by_suite_author", trial.author or UNKNOWN_AUTHOR), *[("kept_by_all",)] * kept_by_all]
        for treatment in Treatment:
            verdicts = trial.under(treatment)
            self.add_treatment(task, treatment, verdicts, held_out)
            self._count(task, [(*group, treatment) for group in groups], verdicts, held_out)
        for size, verdicts in enumerate(trial.repaired[: trial.panel_size], 1):
            self._count(task, [("by_panel_size", str(size))], verdicts, held_out)

    def add_treatment(self, task: str, treatment: str, verdicts: Verdicts, held_out: list[HeldOut]) -> None:
        self._count(task, [("overall", treatment)], verdicts, held_out)
        for at, (verdict, program) in enumerate(zip(verdicts or (), held_out, strict=False)):
            if verdict is not Verdict.NONE:
                path = ("by_program_author", program.author or UNKNOWN_AUTHOR, treatment, RATES[program.label])
                self._open[task][path].add(verdict is Verdict.FAIL, at)

    def figures(self) -> Row:
        every = list(Treatment)
        return {
            "overall": self.overall(every),
            "kept_by_all": self._treatments(every, "kept_by_all"),
            "by_panel_size": {str(size): self._rates("by_panel_size", str(size)) for size in range(1, PANEL_SIZE + 1)},
            **{group: self.by_author(every, group) for group in ("by_suite_author", "by_program_author")},
        }

    def overall(self, treatments: Collection[str]) -> Row:
        return self._treatments(treatments, "overall")

    def by_author(self, treatments: Collection[str], group: str) -> Row:
        authors = sorted({path[1] for path in self._shares if path[0] == group})
        return {author: self._treatments(treatments, group, author) for author in authors}

    def _count(self, task: str, paths: list[tuple[str, ...]], verdicts: Verdicts, held_out: list[HeldOut]) -> None:
        for path in paths:
            self._open[task][(*path, "yield")].add(verdicts is not None)
            for at, (verdict, program) in enumerate(zip(verdicts or (), held_out, strict=False)):
                if verdict is not Verdict.NONE:
                    self._open[task][(*path, RATES[program.label])].add(verdict is Verdict.FAIL, at)

    def _treatments(self, treatments: Collection[str], *group: str) -> Row:
        return {str(treatment): self._rates(*group, treatment) for treatment in treatments}

    def _rates(self, *path: str) -> Row:
        # Yield is a share of suites, which a program's author does not have.
        names = [*["yield"] * (path[0] != "by_program_author"), *RATES.values()]
        return {name: over_tasks(self._shares.get((*path, name), Counter()).elements()) for name in names}
