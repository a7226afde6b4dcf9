"""A summary as GitHub's Markdown, for a comment on a pull request or for a job's summary.

Users' text always goes into a code span or a fenced block. A backslash would not do, since GitHub looks for mentions,
references to issues and emoji after it has parsed the Markdown, and passes over only code.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from keyvet._project.output import words
from keyvet._project.output.survivors import by_line, group_survivors
from keyvet._project.summary import FailureMode, FindingRow, MissedMutantRow, ProjectSummary, WrongProgramRow
from keyvet._reporting.text import spaced

# GitHub refuses a comment of more than 65,536 characters, and a step's summary of more than 1 MiB. With two long
# sections and nine short ones, their headings and the totals, the whole stays under both.
LONG_SECTION_BYTES = 12_000
SHORT_SECTION_BYTES = 3_800
MAX_CATCHES = 5
MAX_BLOCK_LINES = 24

# A word or a number that means nothing to Markdown or to GitHub.
_PLAIN_WORD = re.compile(r"\(?([A-Za-z]+(['-][A-Za-z]+)*|\d[\d,.\N{EN DASH}]*%?)\)?[,.;:]?", re.ASCII)
_LIST_MARKER = re.compile(r"\d+[.)]")


def markdown_summary(summary: ProjectSummary) -> str:
    """The whole summary. A section that is too long ends with a count of what it leaves out."""
    survivors = group_survivors(summary.mutants.missed)
    missed = by_line([*survivors.with_call, *survivors.not_searched])
    unjudged = [f"- {_place(test.file, test.line, test.test)}: {_prose(test.why)}" for test in summary.unjudged]
    unreached = [f"- {_code(file)}: {words.unreached_text(rows)}" for file, rows in survivors.unreached.items()]
    parts = [
        f"## keyvet: {words.verdict(summary).lower()}",
        _fitted([f"- {_prose(check)}" for check in summary.failed_checks]),
        _prose(words.headline(summary)),
        "\n".join(f"- {_prose(line)}" for line in words.totals(summary)),
        _section("Findings", _fitted(list(map(_finding, summary.findings)), LONG_SECTION_BYTES)),
        _section("Warnings", _fitted(list(map(_warning, summary.warnings)))),
        _section("Not judged", _fitted(unjudged), words.unjudged_remedies(summary, _code)),
        _section("Wrong programs", _fitted(list(map(_wrong_program, summary.wrong)))),
        _change(summary),
        _section("Missed mutants", _fitted(list(map(_mutants, missed)), LONG_SECTION_BYTES)),
        _folded(words.MAYBE_EQUIVALENT, _fitted(list(map(_mutants, by_line(survivors.maybe_equivalent))))),
        _section("Unreached lines", _fitted(unreached)),
        _files(summary),
        _section("Take note", _fitted([f"- {_prose(caution)}" for caution in words.cautions(summary)])),
    ]
    return _paragraphs(parts) + "\n"


def _finding(finding: FindingRow) -> str:
    parts = [f"**{_prose(finding.message)}** at {_place(finding.file, finding.line, finding.test)}"]
    parts.append(_fenced("text", list(words.evidence(finding))))
    if finding.needs_trust:
        parts.append(_prose(words.WITH_TRUST))
    parts.append(_fenced("diff", words.excerpt(words.diff_lines(finding.diff))))
    return _paragraphs(parts) + "\n"


def _warning(warning: FindingRow) -> str:
    text = "; ".join([warning.message, *words.evidence(warning)])
    return f"- {_place(warning.file, warning.line, warning.test)}: {_prose(text)}"


def _wrong_program(program: WrongProgramRow) -> str:
    lines = [f"- {_code(program.name)} {words.wrong_program_result(program)}"]
    catches = words.proofs_first(program)
    for catch in catches[:MAX_CATCHES]:
        lines.append(f"  - {_code(catch.test)} {_failure(catch.how, catch.why)}")
    if len(catches) > MAX_CATCHES:
        lines.append(f"  - and {len(catches) - MAX_CATCHES:,} more")
    return "\n".join(lines)


def _failure(how: FailureMode | None, why: str | None) -> str:
    if how is None:
        return ""
    return words.failure(how, _code(why or ""))


def _change(summary: ProjectSummary) -> str:
    if summary.change is None:
        return ""
    rows = []
    for test in summary.change.tests:
        outcomes = [_prose(spaced(word)) for word in (test.state, test.before, test.after)]
        rows.append([_code(test.test), *outcomes, _failure(test.how, test.why)])
    table = _table(("Test", "State", "Before", "After", "How it failed before"), rows)
    return _section("Before and after", _prose(words.change_text(summary.change)), table or f"{words.NO_CHANGED_TEST}.")


def _mutants(mutants: list[MissedMutantRow]) -> str:
    first = mutants[0]
    parts = [
        f"{_place(first.file, first.line)}: {words.missed_text(mutants)}",
        _fenced("diff", words.mutant_diff(mutants)),
        _fenced("text", list(words.call_evidence(first))),
    ]
    return _paragraphs(parts) + "\n"


def _files(summary: ProjectSummary) -> str:
    if len(summary.mutants.files) < 2:
        return ""
    rows = [[_code(row.file), *words.file_figures(row)] for row in words.worst_first(summary.mutants.files)]
    return _folded("Mutants by file", _table(words.FILE_COLUMNS, rows))


def _section(title: str, body: str, ending: str = "") -> str:
    if not body:
        return ""
    return _paragraphs([f"### {title}", body, ending])


def _folded(title: str, body: str) -> str:
    if not body:
        return ""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part)


def _fitted(items: Sequence[str], room: int = SHORT_SECTION_BYTES) -> str:
    """As many whole items as fit in `room` bytes, one under the other."""
    shown = []
    for item in items:
        room -= len(item.encode()) + 1
        if room < 0:
            break
        shown.append(item)
    text = "\n".join(shown).rstrip("\n")
    if len(shown) == len(items):
        return text
    return _paragraphs([text, f"And {len(items) - len(shown):,} more, which `report.html` lists."])


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    lines = []
    for cells in (columns, ["---"] * len(columns), *rows):
        # A bar ends a cell even inside a code span.
        escaped = [cell.replace("|", "\\|") for cell in cells]
        lines.append(f"| {' | '.join(escaped)} |")
    return _fitted(lines)


def _place(file: str, line: int, test: str | None = None) -> str:
    place = _code(f"{file}:{line}")
    if test:
        place += f" in {_code(words.short_name(test))}"
    return place


def _prose(text: str) -> str:
    """A sentence that may hold users' text. Whatever is not a plain word goes into a code span."""
    pieces = []
    for is_plain, run in groupby(words.clipped(text).strip().split(" "), _is_plain):
        piece = " ".join(run)
        if not is_plain:
            code = piece.rstrip(",.;")
            piece = _code(code) + piece[len(code) :]
        pieces.append(piece)
    if _LIST_MARKER.fullmatch(pieces[0].partition(" ")[0]):
        return _code(text)
    return " ".join(pieces)


def _is_plain(word: str) -> bool:
    return _PLAIN_WORD.fullmatch(word) is not None


def _code(text: str) -> str:
    line = words.clipped(text)
    if not line:
        return ""
    ticks = "`" * (_most_backticks(line) + 1)
    if line[0] in "` " or line[-1] in "` ":
        line = f" {line} "  # Markdown takes one space off each end
    return f"{ticks}{line}{ticks}"


def _fenced(language: str, lines: Sequence[str]) -> str:
    if not lines:
        return ""
    body = "\n".join(words.excerpt(lines, MAX_BLOCK_LINES))
    fence = "`" * max(3, _most_backticks(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
