"""The results of mutation testing, and the parts of the summary that tell them."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from keyvet._core.rates import within_suite
from keyvet._project.guest.mutation.suite_check import CAUGHT, MISSED, TIMED_OUT
from keyvet._project.mutation.baseline import Baseline
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.mutation.reuse import UNDECIDED, MutantResult
from keyvet._project.mutation.runner import UNREACHED
from keyvet._project.summary import (
    DistinguishingCall,
    FileMutants,
    MissedMutantRow,
    MutantRow,
    ProjectMutants,
    changed_lines,
)

# The status of a mutant that only a new case catches, and of a survivor that the baseline lists.
CAUGHT_BY_NEW = "caught_by_new"
ACCEPTED = "accepted"


@dataclass
class MutationResults:
    """The result of each mutant that was tried, out of the `possible` ones.

    `calls` has each survivor for which a call was looked for, with the call if there is one.
    """

    possible: list[Mutant] = field(default_factory=list)
    results: dict[Mutant, MutantResult] = field(default_factory=dict)
    calls: dict[Mutant, DistinguishingCall | None] = field(default_factory=dict)

    def survivors(self) -> list[Mutant]:
        return [mutant for mutant, result in self.results.items() if result.status in (MISSED, UNREACHED)]

    def accept(self, baseline: Baseline) -> None:
        for mutant in self.survivors():
            if mutant.id in baseline.entries:
                self.results[mutant] = MutantResult(ACCEPTED)

    def update(self, baseline: Baseline, root: Path, whole_files: Collection[Path]) -> None:
        """Make a baseline accept the survivors. Every mutant of the `whole_files` is among the possible ones."""
        names = {os.path.relpath(path, root) for path in whole_files}
        possible = {mutant.id for mutant in self.possible}
        gone = {mutant.id for mutant, result in self.results.items() if result.status in (CAUGHT, TIMED_OUT)}
        for key, entry in baseline.entries.items():
            file = str(entry.get("file"))
            if key not in possible and (file in names or not (root / file).exists()):
                gone.add(key)
        survivors = {
            mutant.id: {"file": os.path.relpath(mutant.file.path, root), "diff": _diff_of(mutant).splitlines()}
            for mutant in self.survivors()
        }
        baseline.update(survivors, gone)

    def summary(self) -> ProjectMutants:
        by_file: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for mutant, result in self.results.items():
            by_file[mutant.file.name][CAUGHT if result.status == TIMED_OUT else result.status] += 1
        counts = sum(by_file.values(), Counter[str]())
        return ProjectMutants(
            possible=len(self.possible),
            tried=len(self.results),
            undecided=counts[UNDECIDED],
            caught=within_suite(counts[CAUGHT], counts.total() - counts[UNDECIDED] - counts[ACCEPTED]),
            caught_by_new_cases=counts[CAUGHT_BY_NEW],
            missed=[self._missed_row(mutant) for mutant in self.survivors()],
            accepted=counts[ACCEPTED],
            files=[
                FileMutants(name, each[CAUGHT], each[MISSED] + each[CAUGHT_BY_NEW], each[UNREACHED])
                for name, each in by_file.items()
            ],
        )

    def rows(self) -> list[MutantRow]:
        return [
            MutantRow(
                id=mutant.id,
                file=mutant.file.name,
                start=_position(mutant, mutant.shown.start),
                end=_position(mutant, mutant.shown.end),
                change=mutant.shown.reason,
                replacement=mutant.shown.new,
                status=result.status,
                caught_by=result.test,
            )
            for mutant, result in self.results.items()
        ]

    def _missed_row(self, mutant: Mutant) -> MissedMutantRow:
        return MissedMutantRow(
            file=mutant.file.name,
            line=mutant.line,
            change=mutant.shown.reason,
            diff=_diff_of(mutant),
            is_reached=self.results[mutant].status != UNREACHED,
            id=mutant.id,
            was_searched=mutant in self.calls,
            call=self.calls.get(mutant),
        )


def _diff_of(mutant: Mutant) -> str:
    return "".join(changed_lines(mutant.file.source, mutant.shown))


def _position(mutant: Mutant, offset: int) -> tuple[int, int]:
    source = mutant.file.source
    line = source.line_of(offset)
    return line, offset - source.line_start(line) + 1
