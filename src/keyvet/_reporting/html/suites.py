"""What the page shows of each written suite: an entry in the list, and the detail that it opens to."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from keyvet._core import jsontext
from keyvet._core.diagnoses import Action, counts_of
from keyvet._core.tasks import UNKNOWN_AUTHOR, Row
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.renaming import Renaming
from keyvet._datasets.rows import fields
from keyvet._reporting.certificate import AUDITED, PANELS, SUITES, rows_in
from keyvet._reporting.html.words import k_of_n
from keyvet._reporting.text import spaced

# One stdin pair can be megabytes, which nobody reads in a browser.
MAX_CHARACTERS = 40_000
LONGEST_LINE = 2000


def suites_in(summary: Row, files: Mapping[str, Path]) -> Iterator[tuple[Row, Row]]:
    notes = {str(task["task_id"]): task.get("notes", []) for task in _rows(files.get(PANELS))}
    renaming = Renaming(summary["certificate"]["options"]["fields"])
    for name in (SUITES, AUDITED):
        # By file and not by field: a hardened suite that is audited again carries its old fields along.
        is_hardened = summary["command"] == "harden" and name == SUITES
        for row in _rows(files.get(name)):
            detail = _detail(row, notes.get(str(row["task_id"]), []))
            detail |= _hardened(row) if is_hardened else _audited(row)
            author = None if is_hardened else _author(row, renaming)
            yield _entry(row, detail) | {"hardened": is_hardened, "author": author}, detail


def _rows(path: Path | None) -> Iterator[Row]:
    return rows_in(path) if path else iter(())


def _author(row: Row, renaming: Renaming) -> str:
    """A written row keeps the user's own names for its columns."""
    try:
        return fields.author(renaming.view("suites", row, is_all_text=False)) or UNKNOWN_AUTHOR
    except BadRow:  # one of the row's new fields has taken the column's name
        return UNKNOWN_AUTHOR


def _entry(row: Row, detail: Row) -> Row:
    return {
        "suite": str(row["suite_id"]),
        "task": str(row["task_id"]),
        "status": row["status"],
        **counts_of(row["cases"]),
        "changed": bool(detail["diff"]),
        "questions": len(detail["questions"]),
        "survivors": len(detail["survivors"]),
    }


def _detail(row: Row, notes: list[str]) -> Row:
    pairs = row.get("input_output")
    written = row.get("test") or (pairs if isinstance(pairs, str) or not pairs else jsontext.dumps(pairs)) or ""
    return {
        "why": row["why"],
        "notes": notes,
        "panel": [str(member) for member in row["panel"]],
        "written": _cut(str(written)),
        "cases": [_case(case) for case in row["cases"]],
        "rates": [
            [
                spaced(treatment),
                *(k_of_n(rates[name]) if name in rates else "" for name in ("false_rejection", "catch")),
            ]
            for treatment, rates in row["measured"].items()
        ],
    }


def _audited(row: Row) -> Row:
    parts = (case | part for case in row["cases"] for part in case.get("rows", [{}]))
    return {
        "diff": _cut(row["diff"]),
        "unstated": row["unstated_names"],
        "questions": [_case(part | {"rows": []}) for part in parts if part["action"] == Action.SET_ASIDE],
        "survivors": [],
    }


def _hardened(row: Row) -> Row:
    return {
        "diff": "",
        "unstated": [],
        "questions": [_evidence(dispute) for dispute in row["disputed"]],
        "survivors": [
            {name: each[name] for name in ("kind", "side", "input", "expected", "got")}
            | {"program": str(each["program_id"]), "diff": _cut(each["diff"] or "")}
            for each in row["survivors"]
        ],
    }


def _case(case: Row) -> Row:
    names = ("line", "source", "diagnosis", "action", "why", "stale", "origin", "exposes")
    rows = {"rows": [_case(row) for row in case["rows"]]} if case.get("rows") else {}
    return {name: case[name] for name in names if name in case} | _evidence(case["evidence"]) | rows


def _evidence(evidence: Row) -> Row:
    """Programs that did the same are named together, which is both shorter and easier to read."""
    programs: dict[str, list[str]] = {}
    for member in evidence["panel"]:
        programs.setdefault(member["did"], []).append(str(member["program_id"]))
    return {"input": evidence["input"], "expected": evidence.get("expected"), "did": list(programs.items())}


def _cut(text: str) -> str:
    lines = (line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}…" for line in text.split("\n"))
    text = "\n".join(lines)
    if len(text) <= MAX_CHARACTERS:
        return text
    return text[:MAX_CHARACTERS].rpartition("\n")[0] + "\n… cut here; the output folder has the rest"
