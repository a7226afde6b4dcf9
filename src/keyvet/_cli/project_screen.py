"""The screen of `audit` and `harden`, for a project's tests."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import asdict

from keyvet import Result
from keyvet._cli.screen import Screen, counts_text, rate_text
from keyvet._project.command import AUDIT_COMMAND
from keyvet._project.diagnosis.diagnoser import NOT_INDEPENDENT
from keyvet._project.findings import FindingKind, Remedy
from keyvet._project.summary import FindingRow, MissedMutantRow, ProjectMutants, ProjectSummary, UnjudgedRow
from keyvet._reporting.text import count, plain_text

MAX_FINDINGS = 50
MAX_MUTANTS = 30
MAX_DIFF_LINES = 12
MAX_COLUMNS = 240
_DIFF_STYLES = {"+": "green", "-": "red"}


def show(result: Result) -> None:
    screen = Screen()
    summary = ProjectSummary.from_dict(result.summary)
    _show_findings(screen, summary.findings)
    _show_unjudged(screen, summary.unjudged)
    _show_missed_mutants(screen, summary.mutants.missed)
    _show_new_cases(screen, summary)
    _show_totals(screen, summary)
    screen.finish(_next_step(summary), _cautions(summary))


def _show_findings(screen: Screen, all_findings: list[FindingRow]) -> None:
    findings = [finding for finding in all_findings if finding.kind is not FindingKind.MISSING_CASE]
    trust_label = "With --trust-reference, which takes the code to be right:"
    for finding in findings[:MAX_FINDINGS]:
        headline = f"{finding.file}:{finding.line}: {finding.message}"
        if finding.test:
            headline += f"  [{_short_name(finding.test)}]"
        screen.heading(plain_text(headline))
        for line in _evidence(finding):
            screen.print(f"    {plain_text(line)}")
        if finding.needs_trust:
            screen.print(f"    {trust_label}", style="dim")
            trust_label = "With --trust-reference:"
        _show_excerpt(screen, _lines_of(finding.diff))
        screen.print()
    if len(findings) > MAX_FINDINGS:
        screen.print(f"And {len(findings) - MAX_FINDINGS:,} more, which --json lists.\n")


def _evidence(finding: FindingRow) -> Iterator[str]:
    if finding.why and finding.why != NOT_INDEPENDENT:  # that one is said once, with the cautions
        yield finding.why
    if finding.call:
        yield f"on {finding.call}"
    if finding.expected:
        yield f"the test expects {finding.expected}"
    if len({result.did for result in finding.got}) == 1:
        yield f"the code {finding.got[0].did}"
    else:
        yield from (f"{result.reference} {result.did}" for result in finding.got)


def _show_unjudged(screen: Screen, unjudged: list[UnjudgedRow]) -> None:
    """Give each reason once, with the tests that it applies to."""
    by_reason: dict[str, list[UnjudgedRow]] = {}
    for test in unjudged[:MAX_FINDINGS]:
        by_reason.setdefault(test.why, []).append(test)
    for why, tests in by_reason.items():
        screen.print(plain_text(f"Not judged: {why}"), style="yellow")
        for test in tests:
            screen.print(plain_text(f"    {test.file}:{test.line}  [{_short_name(test.test)}]"))
    if unjudged:
        screen.print()


def _show_missed_mutants(screen: Screen, missed: list[MissedMutantRow]) -> None:
    reached = [mutant for mutant in missed if mutant.is_reached]
    for (file, line), mutants in groupby(reached[:MAX_MUTANTS], lambda mutant: (mutant.file, mutant.line)):
        diffs = [_lines_of(mutant.diff) for mutant in mutants]
        screen.heading(plain_text(f"{file}:{line}: the tests miss {count(len(diffs), 'mutant')}"))
        # Mutants in a row that replace the same text show it only once.
        last_removed = None
        for diff in diffs:
            removed = [text for text in diff if text.startswith("-")]
            _show_excerpt(screen, diff[len(removed) :] if removed == last_removed else diff)
            last_removed = removed
    if len(reached) > MAX_MUTANTS:
        screen.print(f"And {count(len(reached) - MAX_MUTANTS, 'more missed mutant')}, which --json lists.")
    unreached = [mutant for mutant in missed if not mutant.is_reached]
    if unreached:
        screen.heading(plain_text(_unreached_text(unreached)))
    if missed:
        screen.print()


def _unreached_text(mutants: list[MissedMutantRow]) -> str:
    lines = list(dict.fromkeys(str(mutant.line) for mutant in mutants))
    if len(lines) > MAX_MUTANTS:
        lines[MAX_MUTANTS:] = ["..."]
    noun = "lines" if len(lines) > 1 else "line"
    place = f"{mutants[0].file}:{lines[0]}"
    return f"{place}: no passing test runs {noun} {', '.join(lines)}, with {count(len(mutants), 'mutant')}"


def _show_new_cases(screen: Screen, summary: ProjectSummary) -> None:
    cases = [finding for finding in summary.findings if finding.kind is FindingKind.MISSING_CASE]
    if not cases:
        return
    for case in cases:
        screen.print(plain_text(f"{case.file}:{case.line}: {case.message}; {case.why}  [{case.test}]"))
    screen.print()
    for line in _lines_of(summary.diff):
        screen.print(line, style=_DIFF_STYLES.get(line[:1]))
    screen.print()


def _show_excerpt(screen: Screen, diff: list[str]) -> None:
    """Show the start of a diff, indented and with long lines cut."""
    for line in diff[:MAX_DIFF_LINES]:
        if len(line) > MAX_COLUMNS:
            line = f"{line[:MAX_COLUMNS]}..."
        screen.print(f"    {line}", style=_DIFF_STYLES.get(line[:1]))
    if len(diff) > MAX_DIFF_LINES:
        screen.print("    ...")


def _lines_of(diff: str) -> list[str]:
    """The lines of a diff, made safe to print."""
    return [plain_text(line.removesuffix("\r").expandtabs(4)) for line in diff.split("\n")[:-1]]


def _short_name(test_id: str) -> str:
    """A test's id without its file."""
    return (test_id.partition("::")[2] or test_id)[:MAX_COLUMNS]


def _show_totals(screen: Screen, summary: ProjectSummary) -> None:
    found = count(len(summary.findings), "finding") if summary.findings else "No finding"
    screen.heading(plain_text(f"{found} in {summary.file}, against {' and '.join(summary.references)}"))
    tests = counts_text(
        {name.replace("_", " "): number for name, number in asdict(summary.tests).items() if name != "total"}
    )
    if summary.unjudged:
        tests += f"; {len(summary.unjudged):,} not judged"
    screen.print(f"Tests: {tests}")
    if summary.mutants.tried:
        screen.print(f"Mutants: {_mutants_text(summary.mutants)}")
    screen.print(plain_text(f"Run with {summary.python}; isolation {summary.isolation}"))
    if summary.written:
        screen.print(plain_text(f"Wrote {count(_trusted_changes(summary), 'change')} to {summary.file}."))


def _mutants_text(mutants: ProjectMutants) -> str:
    caught = mutants.caught
    if not caught.n:
        return "none could be judged, since the tests do not pass steadily"
    parts = [f"{caught.k:,} of {caught.n:,} caught, {rate_text(caught)}"]
    if mutants.caught_by_new_cases:
        parts.append(f"the new cases catch {mutants.caught_by_new_cases:,} more")
    if mutants.tried < mutants.possible:
        parts.append(f"{mutants.possible - mutants.tried:,} more were not tried")
    if mutants.undecided:
        parts.append(f"{mutants.undecided:,} undecided")
    return "; ".join(parts)


def _cautions(summary: ProjectSummary) -> Iterator[str]:
    for note in summary.notes:
        yield f"{note}."
    if _has_disagreement(summary):
        yield "Where test and code disagree, either may be wrong, so --write leaves the test alone."
    if any(finding.why == NOT_INDEPENDENT for finding in summary.findings):
        yield "For some tests the references share their history or their code, so they count as one."


def _next_step(summary: ProjectSummary) -> str:
    """The most useful thing to do now."""
    changes = _trusted_changes(summary)
    if changes and not summary.written:
        return f"run again with --write to make {count(changes, 'change')}."
    if _has_disagreement(summary):
        return "mend the test or the code where they disagree. A second, independent --reference can say which."
    if summary.written:
        return f"read the changes to {summary.file} before you commit them."
    if summary.findings:
        return "mend the findings above by hand."
    if summary.unjudged:
        return "run the tests that were not judged with pytest."
    if summary.mutants.missed and summary.command == AUDIT_COMMAND:
        return "run keyvet harden on this file, to look for cases that catch the missed mutants."
    if summary.mutants.missed:
        return "write a test for each missed mutant that changes what the code does."
    return "nothing in this file needs a change."


def _trusted_changes(summary: ProjectSummary) -> int:
    """How many changes `--write` makes."""
    return sum(finding.remedy is not Remedy.NONE and not finding.needs_trust for finding in summary.findings)


def _has_disagreement(summary: ProjectSummary) -> bool:
    return any(finding.kind is FindingKind.DISAGREEMENT for finding in summary.findings)
