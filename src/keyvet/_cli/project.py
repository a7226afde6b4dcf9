"""The flags and the screen of `audit` and `harden`, for a file of tests in a project."""

import functools
import inspect
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from keyvet import InputError, Result
from keyvet._cli.screens import _console, _count, _counts, _rate
from keyvet._core.tasks import Row
from keyvet._project.command import DEFAULT_MAX_MUTANTS
from keyvet._project.findings import Kind, Remedy
from keyvet._reporting.text import plain_text

_PANEL = "For a .py file of tests"
Subjects = Annotated[
    list[Path],
    typer.Argument(
        metavar="TASKS | TESTS.py...",
        help="Tasks, as JSON Lines, JSON, CSV or Parquet; or files of tests in your project.",
        show_default=False,
    ),
]
Out = Annotated[
    Path | None, typer.Option(help="The folder for results. A data set needs it, and a run into the same one resumes.")
]
Check = Annotated[bool, typer.Option("--check", help="Exit 1 if there is any finding.", rich_help_panel=_PANEL)]
_FLAGS: dict[str, tuple[str, Any, object, str]] = {
    "references": (
        "--reference",
        list[str] | None,
        None,
        "The module under test, or another that is right: a file, or REVISION:path in git. Repeatable. "
        "By default, the module that the file is named after.",
    ),
    "wrong": ("--wrong", list[str] | None, None, "A version that the tests should fail. Repeatable."),
    "python": ("--python", str | None, None, "The project's interpreter; by default the active environment's."),
    "write": ("--write", bool, False, "Apply the diff. No test is ever deleted."),
    "max_mutants": ("--max-mutants", int, DEFAULT_MAX_MUTANTS, "The most mutants to try; 0 for none."),
}
MAX_FINDINGS, MAX_MUTANTS, MAX_DIFF_LINES, MAX_COLUMNS = 50, 30, 12, 240


def with_project_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those flags, and hand them to it as one `in_project` argument."""

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        project = {name: value for name in _FLAGS if (value := given.pop(name)) is not None}
        command(**given, in_project=project)

    parameters = [
        parameter for name, parameter in inspect.signature(command).parameters.items() if name != "in_project"
    ]
    for name, (flag, kind, default, text) in _FLAGS.items():
        annotation = Annotated[kind, typer.Option(flag, help=text, rich_help_panel=_PANEL)]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return wrapper


def checked(subjects: list[Path], out: Path | None, check: bool, as_json: bool) -> list[Path]:
    if data := next((subject for subject in subjects if subject.suffix != ".py"), None):
        if len(subjects) > 1 or data.is_dir():
            raise InputError(f"{data}: give one file of tasks, or .py files of tests")
        if check:
            raise InputError(
                "--check goes with a .py file of tests; a data set has --max-false-rejection and --min-catch"
            )
    if len(subjects) > 1 and (out or as_json):
        raise InputError("--out and --json take one file of tests at a time")
    return subjects


def show(result: Result) -> None:
    console, summary = _console(), result.summary
    findings = [each for each in summary["findings"] if each["kind"] != Kind.MISSING_CASE]
    for finding in findings[:MAX_FINDINGS]:
        _finding(console, finding)
    if more := len(findings[MAX_FINDINGS:]):
        console.print(f"And {more:,} more, which --json lists.\n")
    for each in summary["unjudged"][:MAX_FINDINGS]:
        console.print(
            plain_text(f"{each['file']}:{each['line']}: not judged: {each['why']}  [{_name(each)}]"), style="yellow"
        )
    _mutants(console, summary["mutants"]["missed"])
    _new_cases(console, summary)
    for note in summary["notes"]:
        console.print(f"Note: {plain_text(note)}.", style="yellow")
    for at, line in enumerate(_closing(summary)):
        console.print(plain_text(line), style=None if at else "bold")


def _finding(console: Console, finding: Row) -> None:
    test = f"  [{_name(finding)}]" if finding["test"] else ""
    console.print(plain_text(f"{finding['file']}:{finding['line']}: {finding['message']}{test}"), style="bold")
    got = {each["reference"]: each["did"] for each in finding["got"]}
    got = {"the code": next(iter(got.values()))} if len(set(got.values())) == 1 else got
    lines = [finding["why"], finding["call"] and f"on {finding['call']}"]
    lines += [
        finding["expected"] and f"the test expects {finding['expected']}",
        *(f"{name} {did}" for name, did in got.items()),
    ]
    for line in filter(None, lines):
        console.print(f"    {plain_text(line)}")
    if finding["needs_trust"]:
        console.print("    With --trust-reference, which takes the code to be right:", style="dim")
    _diff(console, finding["diff"].split("\n")[:-1], MAX_DIFF_LINES)
    console.print()


def _name(row: Row) -> str:
    return str(row["test"].partition("::")[2] or row["test"])[:MAX_COLUMNS]


def _diff(console: Console, lines: list[str], most: int | None = None, margin: str = "    ") -> None:
    for line in lines[:most]:
        text = plain_text(line.removesuffix("\r").expandtabs(4))
        shown = text if most is None or len(text) <= MAX_COLUMNS else f"{text[:MAX_COLUMNS]}..."
        console.print(margin + shown, style={"+": "green", "-": "red"}.get(line[:1]))
    if most and len(lines) > most:
        console.print(f"{margin}...")


def _mutants(console: Console, missed: list[Row]) -> None:
    """The mutants of one line share its text."""
    reached = [each for each in missed if each["is_reached"]]
    for (file, line), alike in groupby(reached[:MAX_MUTANTS], lambda each: (each["file"], each["line"])):
        diffs = [each["diff"].split("\n")[:-1] for each in alike]
        console.print(plain_text(f"{file}:{line}: the tests miss {_count(len(diffs), 'mutant')}"), style="bold")
        for at, diff in enumerate(diffs):
            before = [each for each in diffs[at - 1] if each[0] == "-"] if at else None
            is_same = before == [each for each in diff if each[0] == "-"]
            _diff(console, diff[len(before or ()) :] if is_same else diff, MAX_DIFF_LINES)
    if more := len(reached[MAX_MUTANTS:]):
        console.print(f"And {_count(more, 'more missed mutant')}, which --json lists.")
    if unreached := [each for each in missed if not each["is_reached"]]:
        lines = list(dict.fromkeys(str(each["line"]) for each in unreached))
        where = f"line{'s' * (len(lines) > 1)} {', '.join(lines[:MAX_MUTANTS])}{', ...' * (len(lines) > MAX_MUTANTS)}"
        place = f"{unreached[0]['file']}:{lines[0]}"
        console.print(
            plain_text(f"{place}: no passing test runs {where}, with {_count(len(unreached), 'mutant')}"), style="bold"
        )
    if missed:
        console.print()


def _new_cases(console: Console, summary: Row) -> None:
    if cases := [each for each in summary["findings"] if each["kind"] == Kind.MISSING_CASE]:
        for each in cases:
            console.print(
                plain_text(f"{each['file']}:{each['line']}: {each['message']}; {each['why']}  [{each['test']}]")
            )
        console.print()
        _diff(console, summary["diff"].split("\n")[:-1], margin="")
        console.print()


def _closing(summary: Row) -> Iterator[str]:
    tests, mutants, findings = summary["tests"], summary["mutants"], summary["findings"]
    counts = _counts({name.replace("_", " "): count for name, count in tests.items() if name != "total"})
    found = _count(len(findings), "finding") if findings else "No finding"
    yield f"{found} in {summary['file']}, against {' and '.join(summary['references'])}"
    yield f"Tests: {counts}" + f"; {len(summary['unjudged']):,} not judged" * bool(summary["unjudged"])
    if (caught := mutants["caught"])["n"]:
        more = (
            [f"the new cases catch {mutants['caught_by_new_cases']:,} more"] if mutants["caught_by_new_cases"] else []
        )
        more += [f"{mutants['possible'] - mutants['tried']:,} more were not tried"] * (
            mutants["tried"] < mutants["possible"]
        )
        more += [f"{mutants['undecided']:,} undecided"] * bool(mutants["undecided"])
        yield "; ".join([f"Mutants: {caught['k']:,} of {caught['n']:,} caught, {_rate(caught)}", *more])
    elif mutants["tried"]:
        yield "Mutants: none could be judged, since the tests do not pass steadily"
    yield f"Run with {summary['python']}; isolation {summary['isolation']}"
    ready = sum(each["remedy"] != Remedy.NONE and not each["needs_trust"] for each in findings)
    if summary["written"]:
        yield f"Wrote {_count(ready, 'change')} to {summary['file']}."
    elif ready:
        yield f"--write would make {_count(ready, 'change')}."
    if any(each["kind"] == Kind.DISAGREEMENT for each in findings):
        yield "Where test and code disagree, either may be wrong, so --write leaves the test alone."
        yield "A second --reference, written independently, can settle it."
