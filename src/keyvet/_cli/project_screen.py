"""The screen of `audit` and `harden` for a project's tests, and what they print for GitHub Actions."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keyvet import Result
from keyvet._cli.exits import print_error
from keyvet._cli.screen import Screen, rate_text
from keyvet._project.command import AUDIT_COMMAND
from keyvet._project.findings import FindingKind, Remedy
from keyvet._project.output import words
from keyvet._project.output.annotations import annotations
from keyvet._project.output.files import MARKDOWN, MUTATION_REPORT, OUTPUTS
from keyvet._project.output.markdown import markdown_summary
from keyvet._project.output.survivors import by_line, group_survivors
from keyvet._project.summary import (
    ChangeSummary,
    FileMutants,
    FindingRow,
    MissedMutantRow,
    ProjectSummary,
    UnjudgedRow,
    WrongProgramRow,
)
from keyvet._reporting.diffs import CHANGES
from keyvet._reporting.manifest import SUMMARY
from keyvet._reporting.templates import REPORT
from keyvet._reporting.text import count, plain_text, spaced, without_commands

MAX_FINDINGS = 50
MAX_MUTANTS = 30
MAX_CHANGED_TESTS = 30
MAX_FILES = 10
# More warnings than this are grouped by kind.
MAX_SINGLE_WARNINGS = 10
# How many tests are named under one kind of warning, or under one wrong program.
MAX_NAMED_TESTS = 5

_DIFF_STYLES = {"+": "green", "-": "red"}
_FILES = {
    REPORT: "the report, with each mutant in its source",
    MARKDOWN: "a summary for a pull request",
    MUTATION_REPORT: "the mutants, in Stryker's format",
    CHANGES: "the changes that --write makes",
    SUMMARY: "the summary that --json prints",
}


class _ProjectScreen(Screen):
    """A screen on which no line can pass for a command to GitHub Actions.

    Its tables are padded by hand, since a cell that Rich wrapped could start a new line with anything.
    """

    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*(without_commands(str(text)) for text in objects), **options)

    def say(self, text: str, style: str | None = None) -> None:
        """Print one line that may hold users' text."""
        self.print(plain_text(text), style=style)

    def diff(self, lines: Sequence[str], indent: str = "    ") -> None:
        for line in lines:
            self.say(indent + line, _DIFF_STYLES.get(line[:1]))

    def rest(self, total: int, shown: int, indent: str = "") -> None:
        """Say how many items of a list were left out, if any were."""
        if total > shown:
            self.print(f"{indent}And {total - shown:,} more, which --json lists.")


def show(result: Result) -> None:
    screen = _ProjectScreen()
    summary = ProjectSummary.from_dict(result.summary)
    _show_findings(screen, summary.findings)
    _show_warnings(screen, summary.warnings)
    _show_unjudged(screen, summary)
    _show_wrong_programs(screen, summary.wrong)
    if summary.change:
        _show_change(screen, summary.change)
    _show_survivors(screen, summary.mutants.missed)
    _show_new_cases(screen, summary)
    _show_mutants_by_file(screen, summary.mutants.files)
    _show_totals(screen, summary)
    screen.finish(_next_step(summary), words.cautions(summary), _written_files(result.out))


def show_for_github(result: Result) -> None:
    """Print the annotations, and add the Markdown to the job's summary if there is one."""
    summary = ProjectSummary.from_dict(result.summary)
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or ".")
    # Not through Rich, which could style a line. The screen's stream escapes what its encoding lacks.
    stream = Screen().file
    for command in annotations(summary, workspace):
        print(command, file=stream, flush=True)
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        with open(path, "a", encoding="utf-8") as job_summary:
            job_summary.write(f"\n{markdown_summary(summary)}")
    except OSError as error:  # the work is done, and the exit status must still say how it went
        print_error(f"cannot add to the job's summary, {plain_text(path)}: {error.strerror}")


def _show_findings(screen: _ProjectScreen, all_findings: list[FindingRow]) -> None:
    findings = [finding for finding in all_findings if finding.kind is not FindingKind.MISSING_CASE]
    trust_label = words.WITH_TRUST
    for finding in findings[:MAX_FINDINGS]:
        screen.say(f"{finding.file}:{finding.line}: {finding.message}{_test_label(finding.test)}", "bold")
        for line in words.evidence(finding):
            screen.say(f"    {line}")
        if finding.needs_trust:
            screen.say(f"    {trust_label}", "dim")
            trust_label = "With --trust-reference:"
        screen.diff(words.excerpt(words.diff_lines(finding.diff)))
        screen.print()
    if len(findings) > MAX_FINDINGS:
        screen.rest(len(findings), MAX_FINDINGS)
        screen.print()


def _show_warnings(screen: _ProjectScreen, warnings: list[FindingRow]) -> None:
    if len(warnings) > MAX_SINGLE_WARNINGS:
        _show_warnings_by_kind(screen, warnings)
    else:
        for warning in warnings:
            place = f"{warning.file}:{warning.line}"
            screen.say(f"{place}: warning: {warning.message}{_test_label(warning.test)}", "yellow")
            if reasons := "; ".join(words.evidence(warning)):
                screen.say(f"    {words.clipped(reasons)}")
    if warnings:
        screen.print()


def _show_warnings_by_kind(screen: _ProjectScreen, warnings: list[FindingRow]) -> None:
    by_kind: dict[FindingKind, list[FindingRow]] = {}
    for warning in warnings:
        by_kind.setdefault(warning.kind, []).append(warning)
    for group in by_kind.values():
        screen.say(f"{count(len(group), 'warning')}: {group[0].message}", "yellow")
        for warning in group[:MAX_NAMED_TESTS]:
            reasons = words.clipped("; ".join(words.evidence(warning)))
            screen.say(f"    {warning.file}:{warning.line}{_test_label(warning.test)}  {reasons}".rstrip())
        screen.rest(len(group), MAX_NAMED_TESTS, "    ")


def _show_unjudged(screen: _ProjectScreen, summary: ProjectSummary) -> None:
    """Give each reason once, with the tests that it applies to."""
    unjudged = summary.unjudged
    by_reason: dict[str, list[UnjudgedRow]] = {}
    for test in unjudged[:MAX_FINDINGS]:
        by_reason.setdefault(test.why, []).append(test)
    for why, tests in by_reason.items():
        screen.say(f"Not judged: {why}", "yellow")
        for test in tests:
            screen.say(f"    {test.file}:{test.line}{_test_label(test.test)}")
    if unjudged:
        screen.rest(len(unjudged), MAX_FINDINGS)
        screen.print(f"{words.unjudged_remedies(summary)}\n")


def _show_wrong_programs(screen: _ProjectScreen, programs: list[WrongProgramRow]) -> None:
    for program in programs:
        screen.say(f"The wrong program {program.name} {words.wrong_program_result(program)}", "bold")
        for catch in words.proofs_first(program)[:MAX_NAMED_TESTS]:
            screen.say(f"    {words.clipped(catch.test)} {words.clipped(words.failure(catch.how, catch.why))}")
        screen.rest(len(program.caught_by), MAX_NAMED_TESTS, "    ")
    if programs:
        screen.print()


def _show_change(screen: _ProjectScreen, change: ChangeSummary) -> None:
    screen.say(words.change_text(change), "bold")
    if not change.tests:
        screen.print(f"    {words.NO_CHANGED_TEST}.\n")
        return

    def columns(before: str, after: str, state: str) -> str:
        return f"    {spaced(before):<12}{spaced(after):<12}{state:<11}"

    screen.say(columns("Before", "After", "State") + "Test", "dim")
    last_failure = None
    for test in change.tests[:MAX_CHANGED_TESTS]:
        screen.say(columns(test.before, test.after, test.state) + words.clipped(test.test))
        failure = words.failure(test.how, test.why) if test.how else None
        if failure:
            said = "fails in the same way" if failure == last_failure else words.clipped(failure)
            screen.say(f"        before, it {said}", "dim")
        last_failure = failure
    screen.rest(len(change.tests), MAX_CHANGED_TESTS, "    ")
    screen.print()


def _show_survivors(screen: _ProjectScreen, missed: list[MissedMutantRow]) -> None:
    survivors = group_survivors(missed)
    _show_mutants(screen, [*survivors.with_call, *survivors.not_searched])
    if survivors.maybe_equivalent:
        screen.say(f"{words.MAYBE_EQUIVALENT}:", "yellow")
        _show_mutants(screen, survivors.maybe_equivalent)
    for file, mutants in list(survivors.unreached.items())[:MAX_FILES]:
        screen.say(f"{file}:{words.unreached_lines(mutants)[0]}: {words.unreached_text(mutants)}", "bold")
    if len(survivors.unreached) > MAX_FILES:
        more = count(len(survivors.unreached) - MAX_FILES, "more file")
        screen.print(f"And lines in {more}, which --json lists.")
    if survivors.unreached:
        screen.print()


def _show_mutants(screen: _ProjectScreen, mutants: list[MissedMutantRow]) -> None:
    for group in by_line(mutants[:MAX_MUTANTS]):
        first = group[0]
        screen.say(f"{first.file}:{first.line}: {words.missed_text(group)}", "bold")
        screen.diff(words.mutant_diff(group))
        for line in words.call_evidence(first):
            screen.say(f"    {words.clipped(line)}")
    if len(mutants) > MAX_MUTANTS:
        screen.print(f"And {count(len(mutants) - MAX_MUTANTS, 'more missed mutant')}, which --json lists.")
    if mutants:
        screen.print()


def _show_new_cases(screen: _ProjectScreen, summary: ProjectSummary) -> None:
    cases = [finding for finding in summary.findings if finding.kind is FindingKind.MISSING_CASE]
    if not cases:
        return
    for case in cases:
        screen.say(f"{case.file}:{case.line}: {case.message}; {case.why}  [{case.test}]")
    screen.print()
    screen.diff(words.diff_lines(summary.diff), indent="")
    screen.print()


def _show_mutants_by_file(screen: _ProjectScreen, files: list[FileMutants]) -> None:
    if len(files) < 2:
        return
    name_column, *columns = words.FILE_COLUMNS
    screen.heading("Mutants by file")
    screen.say(f"    {'  '.join(columns)}  {name_column}", "dim")
    for row in words.worst_first(files)[:MAX_FILES]:
        cells = [figure.rjust(len(column)) for figure, column in zip(words.file_figures(row), columns, strict=True)]
        screen.say(f"    {'  '.join(cells)}  {row.file}")
    screen.rest(len(files), MAX_FILES, "    ")
    screen.print()


def _test_label(test_id: str | None) -> str:
    if not test_id:
        return ""
    return f"  [{words.short_name(test_id)}]"


def _show_totals(screen: _ProjectScreen, summary: ProjectSummary) -> None:
    screen.say(words.headline(summary), "bold")
    for line in words.totals(summary, rate_text):
        screen.say(line)
    if summary.written:
        screen.say(f"Wrote {count(len(_trusted_changes(summary)), 'change')} to {_changed_files(summary)}.")
    for check in summary.failed_checks:
        screen.say(f"{words.verdict(summary)}: {check}", "bold red")


def _written_files(out: Path) -> dict[object, str]:
    """What each file in the output folder holds. Without `--out` there are no reports, and nothing is listed."""
    if not all((out / name).is_file() for name in OUTPUTS):
        return {}
    return {out / name: holds for name, holds in _FILES.items() if (out / name).is_file()}


def _next_step(summary: ProjectSummary) -> str:
    """The most useful thing to do now."""
    changes = _trusted_changes(summary)
    if changes and not summary.written:
        return f"run again with --write to make {count(len(changes), 'change')}."
    if words.has_disagreement(summary):
        return "mend the test or the code where they disagree. A second, independent --reference can say which."
    if summary.written:
        return f"read the changes to {_changed_files(summary)} before you commit them."
    if summary.findings:
        return "mend the findings above by hand."
    if summary.unjudged:
        return "run the tests that were not judged with pytest, to see whether they fail there too."
    if summary.mutants.missed:
        return _next_step_for_survivors(summary)
    if summary.failed_checks:
        return "mend what failed the check."
    if summary.warnings:
        return "read the warnings above."
    if summary.file:
        return "nothing in this file needs a change."
    return "nothing in these tests needs a change."


def _next_step_for_survivors(summary: ProjectSummary) -> str:
    missed = summary.mutants.missed
    if any(mutant.call for mutant in missed):
        return "write a test for each call above that tells a mutant from the code."
    if summary.command == AUDIT_COMMAND and not all(mutant.was_searched for mutant in missed):
        harden = "keyvet harden on this file" if summary.file else "keyvet harden"
        if summary.change:
            harden += f" --since {summary.change.since}"
        return f"run {harden}, to look for cases that catch the missed mutants."
    if not any(mutant.is_reached for mutant in missed):
        return "write tests that run the lines that no test reaches."
    return "write a test for each missed mutant that changes what the code does."


def _trusted_changes(summary: ProjectSummary) -> list[FindingRow]:
    """The findings and warnings whose remedy `--write` applies."""
    rows = [*summary.findings, *summary.warnings]
    return [row for row in rows if row.remedy is not Remedy.NONE and not row.needs_trust]


def _changed_files(summary: ProjectSummary) -> str:
    """The name of the file that `--write` changes, or their number if there are several."""
    files = {row.file for row in _trusted_changes(summary)}
    if len(files) == 1:
        return files.pop()
    return summary.file or count(len(files), "file")
