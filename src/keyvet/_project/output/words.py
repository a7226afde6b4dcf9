"""The wording that a project's screen, page, Markdown and annotations share.

Most of these strings hold users' text as it came, and each format must escape them in its own way. Only `clipped`,
`excerpt` and the functions that give the lines of a diff return text that is already printable.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict

from keyvet._core.rates import Rate, percent
from keyvet._project.diagnosis.diagnoser import NOT_INDEPENDENT
from keyvet._project.findings import FindingKind
from keyvet._project.output.survivors import HUNK
from keyvet._project.summary import (
    CatchRow,
    ChangeSummary,
    FailureMode,
    FileMutants,
    FindingRow,
    MissedMutantRow,
    ProjectMutants,
    ProjectSummary,
    WrongProgramRow,
)
from keyvet._reporting.text import count, interval, plain_text, spaced
from keyvet._sandbox.isolation import Isolation

MAX_COLUMNS = 240
MAX_DIFF_LINES = 12
MAX_LINE_NUMBERS = 30
SHORT_COMMIT = 10

MAYBE_EQUIVALENT = "No call was found that tells these mutants from the code, so they may be equivalent to it"
NO_CHANGED_TEST = "No test is new or changed, and none ends otherwise than it did"
WITH_TRUST = "With --trust-reference, which takes the code to be right:"
FILE_COLUMNS = ("File", "Caught", "Missed", "Unreached", "Share caught")
# By `MutantRow.status`, from the one that most needs a reader's attention to the one that least does.
MUTANT_STATUSES = {
    "missed": "missed",
    "unreached": "not reached",
    "caught_by_new": "caught only by a new case",
    "undecided": "undecided",
    "accepted": "accepted in the baseline",
    "timeout": "caught by a time limit",
    "caught": "caught",
}

_FAILURES = {
    FailureMode.ASSERTION: "fails an assertion",
    FailureMode.ERROR: "raises an error",
    FailureMode.STOPPED: "crashes or does not end",
    FailureMode.IMPORT: "fails only for want of a name",
    FailureMode.SIGNATURE: "fails only for want of a parameter",
}


def verdict(summary: ProjectSummary) -> str:
    """The result in a few words. It never says that a check passed, since none may have been asked for."""
    if summary.failed_checks:
        return "The check failed"
    if summary.findings or summary.unjudged:
        return "Some tests need attention"
    if summary.mutants.missed:
        return "The tests miss some mutants"
    if summary.warnings:
        return "Some tests have warnings"
    if not summary.tests.passed:
        return "No test passed"
    return "No fault was found in the tests"


def headline(summary: ProjectSummary) -> str:
    """What was found and where, such as `3 findings and 2 warnings in 41 files of tests`."""
    text = count(len(summary.findings), "finding") if summary.findings else "No finding"
    if summary.warnings:
        text += f" and {count(len(summary.warnings), 'warning')}"
    if summary.file:
        text += f" in {summary.file}"
    elif summary.change and not summary.files:
        text += " in the change"
    else:
        text += f" in {count(len(summary.files), 'file')} of tests"
    if summary.references:
        text += f", against {' and '.join(summary.references)}"
    return text


def _rate_with_interval(rate: Rate) -> str:
    return f"{percent(rate.with_interval()[0])} ({interval(rate)})"


def totals(summary: ProjectSummary, rate_text: Callable[[Rate], str] = _rate_with_interval) -> Iterator[str]:
    """The lines that go under the headline."""
    yield f"Tests: {_tests_text(summary)}"
    if summary.change or summary.fail_to_pass or summary.pass_to_pass:
        counts = f"{len(summary.fail_to_pass):,} FAIL_TO_PASS, {len(summary.pass_to_pass):,} PASS_TO_PASS"
        yield f"Before and after: {counts}"
    if summary.mutants.tried or summary.mutants.accepted:
        yield f"Mutants: {_mutants_text(summary.mutants, rate_text)}"
    yield f"Run with {summary.python}; isolation {summary.isolation}"


def _tests_text(summary: ProjectSummary) -> str:
    counts = {name: number for name, number in asdict(summary.tests).items() if number and name != "total"}
    largest_first = sorted(counts, key=lambda name: -counts[name])
    text = ", ".join(f"{counts[name]:,} {spaced(name)}" for name in largest_first) or "none"
    if summary.unjudged:
        text += f"; {len(summary.unjudged):,} not judged"
    return text


def _mutants_text(mutants: ProjectMutants, rate_text: Callable[[Rate], str]) -> str:
    caught = mutants.caught
    parts = []
    if caught.n:
        parts.append(f"{caught.k:,} of {caught.n:,} caught, {rate_text(caught)}")
    elif mutants.tried:
        parts.append("none could be judged, since the tests do not pass steadily")
    if mutants.caught_by_new_cases:
        parts.append(f"the new cases catch {mutants.caught_by_new_cases:,} more")
    not_tried = mutants.possible - mutants.tried
    if not_tried > 0:
        parts.append(f"{not_tried:,} more were not tried")
    if caught.n and mutants.undecided:
        parts.append(f"{mutants.undecided:,} undecided")
    if mutants.accepted:
        parts.append(f"{mutants.accepted:,} accepted in the baseline")
    return "; ".join(parts)


def cautions(summary: ProjectSummary) -> Iterator[str]:
    """The sentences that apply to the whole run."""
    for note in dict.fromkeys(summary.notes):
        yield f"{note}."
    if has_disagreement(summary):
        yield "Where test and code disagree, either may be wrong, so --write leaves the test alone."
    if any(finding.why == NOT_INDEPENDENT for finding in (*summary.findings, *summary.warnings)):
        yield "For some tests the references share their history or their code, so they count as one."


def has_disagreement(summary: ProjectSummary) -> bool:
    return any(finding.kind is FindingKind.DISAGREEMENT for finding in summary.findings)


def evidence(finding: FindingRow) -> Iterator[str]:
    """The lines that go under a finding's headline."""
    if finding.why and finding.why != NOT_INDEPENDENT:  # that one is said once, with the cautions
        yield from finding.why.split("\n")
    if finding.call:
        yield f"on {finding.call}"
    if finding.expected:
        yield f"the test expects {finding.expected}"
    if len({result.did for result in finding.got}) == 1:
        yield f"the code {finding.got[0].did}"
    else:
        yield from (f"{result.reference} {result.did}" for result in finding.got)


def failure(how: FailureMode, why: str | None) -> str:
    """How a test fails on other code, in words that follow the test's name."""
    text = _FAILURES[how]
    if not how.is_proof:
        text += ", which proves nothing"
    if why:
        text += f": {why}"
    return text


def unjudged_remedies(summary: ProjectSummary, flag: Callable[[str], str] = str) -> str:
    """What to do about tests that were not judged. `flag` marks up each flag."""
    passing = f"pass a variable with {flag('--env NAME')}"
    leaving = f"leave a test out with {flag('--pytest-arg=--deselect=ID')}"
    if summary.isolation == Isolation.NONE:
        return f"You can {passing}, or {leaving}."
    return f"You can {passing}, {leaving}, or run without the sandbox with {flag('--isolation none')}."


def wrong_program_result(program: WrongProgramRow) -> str:
    """Whether the tests catch a wrong program, in words that follow its name."""
    if program.is_caught:
        proofs = sum(catch.how.is_proof for catch in program.caught_by)
        return f"is caught by {count(proofs, 'test')}"
    if program.caught_by:
        return "is not caught: no failure on it proves anything"
    return "is not caught: no test fails on it"


def proofs_first(program: WrongProgramRow) -> list[CatchRow]:
    """The tests that fail on a wrong program, so ordered that a list that is cut short keeps the proofs."""
    return sorted(program.caught_by, key=lambda catch: not catch.how.is_proof)


def change_text(change: ChangeSummary) -> str:
    """What was compared, such as `Since main (at 1a2b3c4d5e): 2 source files changed`."""
    sources = count(len(change.sources), "source file")
    return f"Since {change.since} (at {change.base[:SHORT_COMMIT]}): {sources} changed"


def missed_text(mutants: Sequence[MissedMutantRow]) -> str:
    """The headline of one group of `survivors.by_line`."""
    if mutants[0].change == HUNK:
        return "the tests still pass with this hunk of the change undone"
    return f"the tests miss {count(len(mutants), 'mutant')}"


def call_evidence(mutant: MissedMutantRow) -> Iterator[str]:
    """The call that tells a mutant from the code, and what each did. There are no lines if no call is known."""
    if mutant.call is None:
        return
    first, *rest = mutant.call.call.rstrip("\n").split("\n")
    yield f"on {first}"
    yield from (f"   {line}" for line in rest)
    yield f"the code {mutant.call.code}"
    if mutant.change == HUNK:
        yield f"with the hunk undone it {mutant.call.mutant}"
    else:
        yield f"the mutant {mutant.call.mutant}"
    if mutant.call.test:
        yield f"{mutant.call.test} makes this call, and passes either way"


def unreached_lines(mutants: Sequence[MissedMutantRow]) -> list[int]:
    return sorted({mutant.line for mutant in mutants})


def unreached_text(mutants: Sequence[MissedMutantRow]) -> str:
    """The lines of one file that no test runs."""
    lines = [str(line) for line in unreached_lines(mutants)]
    if len(lines) > MAX_LINE_NUMBERS:
        lines[MAX_LINE_NUMBERS:] = ["..."]
    noun = "lines" if len(lines) > 1 else "line"
    return f"no passing test runs {noun} {', '.join(lines)}, with {count(len(mutants), 'mutant')}"


def worst_first(files: Sequence[FileMutants]) -> list[FileMutants]:
    """The files in the order of every table by file, so that a table that is cut short keeps those that matter."""
    return sorted(files, key=lambda row: (-(row.missed + row.unreached), row.file))


def file_figures(row: FileMutants) -> tuple[str, str, str, str]:
    """The cells that follow a file's name, under `FILE_COLUMNS`."""
    judged = row.caught + row.missed + row.unreached
    share = percent(row.caught / judged) if judged else "-"
    return f"{row.caught:,}", f"{row.missed:,}", f"{row.unreached:,}", share


def short_name(test_id: str) -> str:
    """A test's id without its file."""
    return (test_id.partition("::")[2] or test_id)[:MAX_COLUMNS]


def clipped(text: str, columns: int = MAX_COLUMNS) -> str:
    """One printable line, cut short if it is long."""
    line = plain_text(text[: columns + 1])
    if len(line) > columns:
        return f"{line[:columns]}..."
    return line


def diff_lines(diff: str) -> list[str]:
    """The lines of a diff, made printable."""
    if not diff:
        return []
    return [plain_text(line.removesuffix("\r").expandtabs(4)) for line in diff.removesuffix("\n").split("\n")]


def excerpt(lines: Sequence[str], limit: int = MAX_DIFF_LINES) -> list[str]:
    """The first of some lines, printable and with long ones cut."""
    shown = [clipped(line) for line in lines[:limit]]
    if len(lines) > limit:
        shown.append("...")
    return shown


def mutant_diff(mutants: Sequence[MissedMutantRow], limit: int = MAX_DIFF_LINES) -> list[str]:
    """An excerpt of each mutant's diff. Mutants in a row that replace the same text show that text only once."""
    shown = []
    last_removed = None
    for mutant in mutants:
        diff = diff_lines(mutant.diff)
        removed = [line for line in diff if line.startswith("-")]
        # A mutant that only removes text would otherwise show nothing at all.
        if removed == last_removed and len(removed) < len(diff):
            diff = diff[len(removed) :]
        shown += excerpt(diff, limit)
        last_removed = removed
    return shown
