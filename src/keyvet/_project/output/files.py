"""The reports that go into a project's output folder."""

from collections.abc import Iterable, Mapping, Sequence

from keyvet._project.output.markdown import markdown_summary
from keyvet._project.output.mutated_files import mutated_files
from keyvet._project.output.page import render_report
from keyvet._project.output.stryker import stryker_report
from keyvet._project.summary import MutantRow, ProjectSummary
from keyvet._reporting.templates import REPORT

MARKDOWN = "summary.md"
MUTATION_REPORT = "mutation-report.json"
OUTPUTS = (REPORT, MARKDOWN, MUTATION_REPORT)


def output_files(
    summary: ProjectSummary, mutants: Sequence[MutantRow], sources: Mapping[str, str]
) -> dict[str, Iterable[bytes]]:
    """The content of each of `OUTPUTS`, to be read once. `sources` has the text of every `MutantRow.file`."""
    files = mutated_files(summary, mutants, sources)
    return {
        REPORT: render_report(summary, files),
        MARKDOWN: [markdown_summary(summary).encode()],
        MUTATION_REPORT: stryker_report(files),
    }
