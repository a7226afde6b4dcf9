"""A summary as GitHub Actions workflow commands, which mark lines in a pull request's diff.

The runner reads everything that a step prints. It takes a line for a command if the line starts with `::` after any
white space, or holds `##[` anywhere. So users' text is escaped inside a command, and `without_commands` is for all
other output.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from keyvet._project.output import words
from keyvet._project.output.survivors import by_line, group_survivors
from keyvet._project.summary import FindingRow, MissedMutantRow, ProjectSummary
from keyvet._reporting.text import count, plain_text, without_commands

# The runner keeps this many errors from a step, and as many warnings. It only logs the rest.
MAX_PER_LEVEL = 10
# The runner cuts a message at 4,096 UTF-16 units, and a character can take two.
MAX_MESSAGE = 2000

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


@dataclass(frozen=True)
class _Annotation:
    """What is said about one line of a file."""

    file: str
    line: int
    title: str
    details: list[str]


def annotations(summary: ProjectSummary, workspace: Path) -> Iterator[str]:
    """The commands, one line each and without its line end. A last notice counts those that GitHub would drop."""
    errors = list(_errors(summary))
    warnings = list(_warnings(summary))
    left_out = []
    for level, found in (("error", errors), ("warning", warnings)):
        for annotation in found[:MAX_PER_LEVEL]:
            yield _located_command(level, annotation, workspace)
        if len(found) > MAX_PER_LEVEL:
            left_out.append(count(len(found) - MAX_PER_LEVEL, f"more {level}"))
    if summary.failed_checks and not errors:
        yield _command("error", {"title": f"keyvet: {words.verdict(summary).lower()}"}, summary.failed_checks)
    if left_out:
        text = f"GitHub has no room for {' and '.join(left_out)}. See the job's summary, or report.html."
        yield _command("notice", {"title": "keyvet"}, [text])


def _errors(summary: ProjectSummary) -> Iterator[_Annotation]:
    yield from map(_of_finding, summary.findings)
    for test in summary.unjudged:
        details = [test.test, test.why, words.unjudged_remedies(summary)]
        yield _Annotation(test.file, test.line, "the test fails, and was not judged", details)


def _warnings(summary: ProjectSummary) -> Iterator[_Annotation]:
    """The best evidence comes first, since GitHub shows so few."""
    survivors = group_survivors(summary.mutants.missed)
    yield from map(_of_mutants, by_line(survivors.with_call))
    yield from map(_of_finding, summary.warnings)
    yield from map(_of_mutants, by_line(survivors.not_searched))
    for file, mutants in survivors.unreached.items():
        line = words.unreached_lines(mutants)[0]
        yield _Annotation(file, line, "no passing test runs this line", [words.unreached_text(mutants)])
    for mutants in by_line(survivors.maybe_equivalent):
        annotation = _of_mutants(mutants)
        annotation.details.append(f"{words.MAYBE_EQUIVALENT}.")
        yield annotation


def _of_finding(finding: FindingRow) -> _Annotation:
    details = list(words.evidence(finding))
    if finding.test:
        details.insert(0, finding.test)
    if finding.needs_trust:
        details.append(words.WITH_TRUST)
    details += words.excerpt(words.diff_lines(finding.diff))
    return _Annotation(finding.file, finding.line, finding.message, details)


def _of_mutants(mutants: list[MissedMutantRow]) -> _Annotation:
    first = mutants[0]
    details = [*words.mutant_diff(mutants), *words.call_evidence(first)]
    return _Annotation(first.file, first.line, words.missed_text(mutants), details)


def _located_command(level: str, annotation: _Annotation, workspace: Path) -> str:
    properties = {}
    file = _in_workspace(annotation.file, workspace)
    if file is not None:
        properties = {"file": file, "line": str(max(annotation.line, 1))}
    properties["title"] = f"keyvet: {annotation.title}"
    # The log shows only the message, so the message gives the place too.
    first_line = f"{file or annotation.file}:{annotation.line}: {annotation.title}"
    return _command(level, properties, [first_line, *annotation.details])


def _in_workspace(file: str, workspace: Path) -> str | None:
    """A file's path from the workspace, or None if the file is outside it."""
    try:
        return Path(os.path.realpath(file)).relative_to(os.path.realpath(workspace)).as_posix()
    except ValueError:
        return None


def _command(level: str, properties: dict[str, str], lines: list[str]) -> str:
    # The runner writes the message into the log, where its lines stand apart again.
    message = without_commands("\n".join(map(words.clipped, lines)))
    if len(message) > MAX_MESSAGE:
        message = f"{message[:MAX_MESSAGE]}..."
    pairs = [f"{name}={plain_text(value).translate(_PROPERTY_ESCAPES)}" for name, value in properties.items()]
    return f"::{level} {','.join(pairs)}::{message.translate(_MESSAGE_ESCAPES)}"
