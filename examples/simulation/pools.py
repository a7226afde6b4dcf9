"""Audit a key, then find what it pays each held-out program, before and after."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keyvet

Row = dict[str, Any]
Verdicts = dict[tuple[str, str], dict[str, str]]

KEYS = ("original", "vetted")
USABLE = ("vetted", "provisional")
# Marks a program that had no id, so that it keeps one name in the audit and in both gradings.
MADE_ID = "simulation:{}"


class Pool(NamedTuple):
    """One suite, and the programs that a policy chooses among."""

    task: str
    correct: list[bool]
    paid: dict[str, list[bool]]


def read(path: Path) -> list[Row]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
            rows = [json.loads(line) for line in lines if line.strip()]
    except (OSError, EOFError, ValueError) as error:
        raise keyvet.InputError(f"cannot read {path} as JSON Lines: {error}") from None
    if not all(isinstance(row, dict) and "task_id" in row for row in rows):
        raise keyvet.InputError(f"each row of {path} must be an object with a task_id")
    return rows


def pools_of(
    tasks: list[Row], suites: list[Row] | None, programs: list[Row], out: Path, options: keyvet.Options
) -> tuple[list[Pool], dict[str, int]]:
    """The pools, and how many suites were left out for each cause."""
    programs = [{"program_id": MADE_ID.format(at)} | row for at, row in enumerate(programs)]
    audit = keyvet.audit(tasks, suites=suites, programs=programs, out=out / "audit", options=options).out
    held_out = {(str(row["task_id"]), str(each)) for row in read(audit / "panels.jsonl") for each in row["held_out"]}
    # Only these had no part in the repair, so only these may judge it.
    programs = [row for row in programs if _named(row, "program_id") in held_out]
    if not programs:
        raise keyvet.InputError("no program is held out; each task needs labelled programs beyond its panel of 3")
    labels: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for row in programs:
        labels[str(row["task_id"])][str(row["program_id"])] = row["label"] == "correct"

    vetted, verdicts = read(audit / "suites.jsonl"), {}
    for key, rows in zip(KEYS, (suites, vetted), strict=True):
        graded = keyvet.grade(tasks, suites=rows, programs=programs, out=out / key, options=options)
        verdicts[key] = _verdicts(graded.out)

    pools, left_out = [], defaultdict[str, int](int)
    for suite in vetted:
        task, _ = name = _named(suite, "suite_id")
        ruled = {key: [verdicts[key][name].get(each, "none") for each in labels[task]] for key in KEYS}
        if cause := next(_causes(suite, labels[task], ruled), None):
            left_out[cause] += 1
        else:
            paid = {key: [verdict == "pass" for verdict in ruled[key]] for key in KEYS}
            pools.append(Pool(task, list(labels[task].values()), paid))
    return pools, dict(left_out)


def _causes(suite: Row, labels: dict[str, bool], ruled: dict[str, list[str]]) -> Iterator[str]:
    if len(set(labels.values())) < 2:
        yield "its task lacks a correct or a wrong held-out program"
    if suite["status"] not in USABLE:
        yield "the audit could not vet it"
    if any("none" in each for each in ruled.values()):
        yield "a program got no verdict"


def _verdicts(folder: Path) -> Verdicts:
    verdicts: Verdicts = defaultdict(dict)
    for row in read(folder / "verdicts.jsonl"):
        verdicts[_named(row, "suite_id")][str(row["program_id"])] = row["verdict"]
    return verdicts


def _named(row: Row, field: str) -> tuple[str, str]:
    return str(row["task_id"]), str(row[field])
