"""The mutants as JSON in Stryker's mutation testing report schema, which other viewers and dashboards read."""

import json
from collections.abc import Iterator, Sequence

from keyvet._project.output import words
from keyvet._project.output.mutated_files import MutatedFile
from keyvet._project.summary import MutantRow
from keyvet._version import __version__

SCHEMA_VERSION = "2"
# The schema requires these percentages, by which a viewer colours a score. They fail no check.
THRESHOLDS = {"high": 80, "low": 60}

_STATUSES = {
    "caught": "Killed",
    # The summary's rate does not count what only a new case catches, and the two must agree.
    "caught_by_new": "Survived",
    "timeout": "Timeout",
    "missed": "Survived",
    "unreached": "NoCoverage",
    "accepted": "Ignored",
    # The schema has no word for this. Viewers leave a `RuntimeError` out of the score, as the summary does.
    "undecided": "RuntimeError",
}


def stryker_report(files: Sequence[MutatedFile]) -> Iterator[bytes]:
    results = {}
    for file in files:
        mutants = [_mutant(file, mutant) for mutant in file.mutants]
        results[file.name] = {"language": "python", "source": "".join(file.lines), "mutants": mutants}
    report = {
        "schemaVersion": SCHEMA_VERSION,
        "thresholds": THRESHOLDS,
        "framework": {"name": "keyvet", "version": __version__},
        "files": results,
        "testFiles": _test_files(files),
    }
    # msgspec refuses the lone surrogates of a file name that is not UTF-8, which `json` escapes.
    yield json.dumps(report).encode() + b"\n"


def _mutant(file: MutatedFile, mutant: MutantRow) -> dict[str, object]:
    result: dict[str, object] = {
        "id": mutant.id,
        "mutatorName": mutant.change,
        "replacement": mutant.replacement,
        "location": {"start": _position(file, *mutant.start), "end": _position(file, *mutant.end)},
        "status": _STATUSES[mutant.status],
        "statusReason": "\n".join([words.MUTANT_STATUSES[mutant.status], *file.calls.get(mutant.id, [])]),
    }
    if test := _killer(mutant):
        result["killedBy"] = [test]
    return result


def _killer(mutant: MutantRow) -> str | None:
    if mutant.status in ("caught", "timeout"):
        return mutant.caught_by
    return None


def _position(file: MutatedFile, line: int, column: int) -> dict[str, int]:
    """A place as the viewers count it. They are in JavaScript, where a character such as an emoji takes two columns."""
    wide = sum(ord(character) > 0xFFFF for character in file.line(line)[: column - 1])
    return {"line": line, "column": column + wide}


def _test_files(files: Sequence[MutatedFile]) -> dict[str, dict[str, list[dict[str, str]]]]:
    """The tests that `killedBy` names, by their files."""
    killers = {_killer(mutant) for file in files for mutant in file.mutants}
    test_files: dict[str, dict[str, list[dict[str, str]]]] = {}
    for test in sorted(filter(None, killers)):
        entry = test_files.setdefault(test.partition("::")[0], {"tests": []})
        entry["tests"].append({"id": test, "name": words.short_name(test)})
    return test_files
