"""The text files that a person reads: the bounds that were read, the survivors and the findings on labels."""

from itertools import islice
from pathlib import Path

from keyvet._reporting.rows import AuditedSuite, HardenedSuite, read_rows
from keyvet._reporting.text import count, plain_text, spaced

SURVIVORS = "survivors.diff"
BOUNDS = "bounds.txt"
MAX_NAMED_PROGRAMS = 5
_RULE_SOURCES = {
    "validator": "from the validator",
    "statement": "from the statement",
    "tests": "assumed from the tests",
}


def search_notes(suite: HardenedSuite) -> list[str]:
    """What the search did for a task that reads standard input, and the rules that its inputs keep to."""
    search = suite.search
    if search is None:
        return [f"no new case: {suite.why}"]
    added = f"{count(search.added, 'new case')}, of which {search.large:,} large, in {search.added_bytes:,} bytes"
    notes = [added if search.added else f"no new case: {search.why_none}"]
    if search.ran_out:
        notes.append("the time for the search ran out, so --max-seconds may give more")
    if suite.time_limit:
        notes.append(f"the time limit is {suite.time_limit:g} s")
    if search.layout:
        checked = (
            "its validator accepts each new input"
            if search.has_validator
            else "it has no validator that a person wrote, so check these"
        )
        notes += [checked, f"layout: {search.layout}"]
    for source, heading in _RULE_SOURCES.items():
        rules = [each.rule for each in search.rules if each.source == source]
        notes += [f"{heading}: {'; '.join(rules)}"] if rules else []
    if not search.has_validator:
        notes += [f"not understood, so few cases are added, if any: {sentence}" for sentence in search.unread]
    return notes


def bounds_text(suite: HardenedSuite) -> str:
    """A task's paragraph of bounds.txt."""
    first, *others = search_notes(suite)
    lines = [f"task {suite.task_id}: {first}", *(f"  {note}" for note in others)]
    return "\n".join(map(plain_text, lines)) + "\n\n"


def survivors_text(suite: HardenedSuite) -> str:
    """Each survivor's diff, under a comment. The tools that read diffs pass over the text between them."""
    pieces = []
    for survivor in suite.survivors:
        comments = [f"task {suite.task_id}: the wrong {survivor.kind} {survivor.program_id} passes"]
        if survivor.input is not None:
            comments.append(f"{survivor.input} should give {survivor.expected}; got: {survivor.got}")
        pieces += [f"# {plain_text(comment)}\n" for comment in comments]
        pieces.append(f"{survivor.diff}\n")
    return "".join(pieces)


def label_findings(suite: AuditedSuite) -> list[str]:
    """Where a contest's tests disagree with its validators and its labels, in sentences."""
    if suite.labels is None:
        return []
    findings = [f"{test.test} is invalid: {test.why}" for test in suite.labels.invalid_tests]
    by_failure: dict[str, list[str]] = {}
    for program in suite.labels.correct_that_fail:
        how = ": ".join(filter(None, (spaced(program.reason or ""), program.detail)))
        by_failure.setdefault(f"{program.test or 'every test'} ({how})", []).append(str(program.program_id))
    for failure, names in by_failure.items():
        who = ", ".join(names[:MAX_NAMED_PROGRAMS])
        if len(names) > MAX_NAMED_PROGRAMS:
            who += f" and {len(names) - MAX_NAMED_PROGRAMS:,} more"
        claim = "is labelled correct, but fails" if len(names) == 1 else "are labelled correct, but fail"
        findings.append(f"{who} {claim} {failure}")
    for program in suite.labels.wrong_that_pass:
        findings.append(f"{program.program_id} is labelled wrong, but passes every test {program.detail or ''}".strip())
    return findings


def label_findings_in(suites_file: Path, limit: int) -> tuple[list[str], int]:
    """The first of those in a run, each with its task, and how many more there are."""
    suites = read_rows(suites_file, AuditedSuite)
    findings = (f"{suite.task_id}: {finding}" for suite in suites for finding in label_findings(suite))
    return list(islice(findings, limit)), sum(1 for _ in findings)
