"""Each mutated file with its text and its mutants, for the two reports that show source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from keyvet._languages.python.parsing import split_lines
from keyvet._project.output import words
from keyvet._project.summary import MutantRow, ProjectSummary


@dataclass
class MutatedFile:
    """A source file. Its `lines` keep their ends, and its `mutants` are in the order of the text.

    `calls` has the lines of `words.call_evidence` for each survivor, by its id.
    """

    name: str
    lines: list[str]
    mutants: list[MutantRow] = field(default_factory=list)
    calls: dict[str, list[str]] = field(default_factory=dict)

    def line(self, number: int) -> str:
        """A line, counted from 1. Past the end it is empty, since an undone hunk can add lines there."""
        if 1 <= number <= len(self.lines):
            return self.lines[number - 1]
        return ""

    def diff_of(self, mutant: MutantRow) -> list[str]:
        """The `-` and `+` lines of a mutant, whose `end` is the first place after the text that it replaces."""
        (first, start), (last, end) = mutant.start, mutant.end
        old = self.lines[first - 1 : last]
        new = split_lines(self.line(first)[: start - 1] + mutant.replacement + self.line(last)[end - 1 :])
        if end == 1 and old[-1:] == new[-1:]:  # it replaces whole lines, and the next one stays as it is
            old, new = old[:-1], new[:-1]
        signed = [f"-{line}" for line in old] + [f"+{line}" for line in new]
        return [line.rstrip("\r\n").expandtabs(4) for line in signed]


def mutated_files(
    summary: ProjectSummary, mutants: Sequence[MutantRow], sources: Mapping[str, str]
) -> list[MutatedFile]:
    """The files that have a mutant, in the order of their names."""
    files: dict[str, MutatedFile] = {}
    for mutant in sorted(mutants, key=lambda mutant: (mutant.file, mutant.start)):
        if mutant.file not in files:
            files[mutant.file] = MutatedFile(mutant.file, split_lines(sources[mutant.file]))
        files[mutant.file].mutants.append(mutant)
    for survivor in summary.mutants.missed:
        if survivor.file in files:
            files[survivor.file].calls[survivor.id] = list(words.call_evidence(survivor))
    return list(files.values())
