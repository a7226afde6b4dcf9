"""A project's report.html: one page that needs no script and no network.

Long lists and all source are folded in `details` elements. A browser lays those out only when they are opened, which
keeps the page quick with thousands of mutants and lines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from keyvet._project.output import words
from keyvet._project.output.mutated_files import MutatedFile
from keyvet._project.output.survivors import by_line, group_survivors
from keyvet._project.summary import MutantRow, ProjectSummary
from keyvet._reporting.templates import read_asset, render_page

# The rest of a list is folded.
MAX_UNFOLDED = 15
MAX_DIFF_LINES = 60
MAX_COLUMNS = 2000


@dataclass(frozen=True)
class _Listing:
    """A file's source as the page shows it. `marked` has the mutants by line, the worst of each line first."""

    anchor: str
    file: MutatedFile
    lines: list[str]
    marked: dict[int, list[MutantRow]]

    def lines_with(self, status: str) -> list[int]:
        return [line for line, mutants in self.marked.items() if any(mutant.status == status for mutant in mutants)]


def render_report(summary: ProjectSummary, files: Sequence[MutatedFile]) -> Iterator[bytes]:
    """The page, in pieces."""
    shared_style = read_asset("keyvet._reporting.html", "templates/page.css")
    return render_page(
        __package__,
        "report.html",
        summary=summary,
        words=words,
        by_line=by_line,
        survivors=group_survivors(summary.mutants.missed),
        listings={file.name: _listing(f"file-{number}", file) for number, file in enumerate(files, 1)},
        tone=_tone(summary),
        max_unfolded=MAX_UNFOLDED,
        max_diff_lines=MAX_DIFF_LINES,
        max_columns=MAX_COLUMNS,
        style=shared_style + read_asset(__package__, "templates/report.css"),
    )


def _tone(summary: ProjectSummary) -> str:
    """The class that colours the verdict."""
    if summary.failed_checks or summary.findings:
        return "bad"
    if summary.unjudged or summary.warnings or summary.mutants.missed or not summary.tests.passed:
        return "caution"
    return "good"


def _listing(anchor: str, file: MutatedFile) -> _Listing:
    statuses = list(words.MUTANT_STATUSES)
    marked: dict[int, list[MutantRow]] = {}
    for mutant in sorted(file.mutants, key=lambda mutant: (mutant.start[0], statuses.index(mutant.status))):
        marked.setdefault(mutant.start[0], []).append(mutant)
    last = max(len(file.lines), *marked)
    lines = [file.line(number).rstrip("\r\n").expandtabs(4) for number in range(1, last + 1)]
    return _Listing(anchor, file, lines, marked)
