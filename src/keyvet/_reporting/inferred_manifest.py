"""Work out the manifest of an output folder that has none, because it is older than manifests or lost it in a copy."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._reporting.manifest import OBSERVATIONS, SUMMARY, Manifest

DEMO_INPUTS = {kind: f"inputs/{kind}.jsonl" for kind in ("tasks", "suites", "programs")}
# What each command writes, besides its summary and the files that a certificate lists.
_RESULTS = {
    "grade": ("verdicts.jsonl",),
    "audit": ("report.html",),
    "demo": ("report.html",),
    "harden": ("report.html",),
    "audit tests": ("changes.diff", "report.html", "summary.md", "mutation-report.json"),
    "harden tests": ("changes.diff", "report.html", "summary.md", "mutation-report.json"),
    "score": ("scores.jsonl", "requirements.jsonl", "report.html"),
    "propose": ("suites.jsonl", "programs.jsonl", "tasks.jsonl", "samples.jsonl"),
    "loop": ("attempts.jsonl",),
    "study": ("report.txt", "report.html"),
}
# What it writes as it goes.
_WRITTEN_EARLY = {
    "demo": (*DEMO_INPUTS.values(), "inputs/ferry/**/*"),
    "loop": ("run.json", "accepted/**/*"),
    "study": ("frozen.json", "imported.jsonl"),
}


class _Certificate(Struct):
    """As much of a certificate as is needed here."""

    files: dict[str, str] = {}


class _Summary(Struct):
    """The fields that show a summary to be keyvet's."""

    format_version: int
    command: str
    keyvet: str
    certificate: _Certificate = msgspec.field(default_factory=_Certificate)


def infer_manifest(folder: Path, wanted: str) -> Manifest | None:
    """The manifest that the folder's files imply, or None if nothing shows that keyvet wrote here.

    A cache alone holds no result, so a folder with nothing else goes to the `wanted` command.
    """
    has_cache = (folder / OBSERVATIONS).exists()
    if has_cache and not _is_cache(folder / OBSERVATIONS):
        return None
    summary = _summary_in(folder)
    command = summary.command if summary else _unfinished_command(folder)
    if command in (None, "audit") and (summary or has_cache) and (folder / DEMO_INPUTS["tasks"]).is_file():
        command = "demo"
    if command is None:
        return Manifest(command=wanted) if has_cache else None
    patterns = list(_WRITTEN_EARLY.get(command, ()))
    if summary:
        patterns += [SUMMARY, *_RESULTS.get(command, ())]
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    files: dict[str, list[str]] = {path.relative_to(folder).as_posix(): [] for path in paths}
    if summary:
        files |= {name: [digest] for name, digest in summary.certificate.files.items()}
    return Manifest(command=command, files=files)


def _summary_in(folder: Path) -> _Summary | None:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(_object_in(folder / SUMMARY), _Summary)
    return None


def _unfinished_command(folder: Path) -> str | None:
    if {"format_version", "ladder", "prompt"} <= _object_in(folder / "run.json").keys():
        return "loop"
    if {"format_version", "sha256", "files"} <= _object_in(folder / "frozen.json").keys():
        return "study"
    if (folder / "exchanges.jsonl").is_file() and (folder / OBSERVATIONS).is_file():
        return "propose"
    return None


def _object_in(path: Path) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if path.is_file():
            found = json.loads(path.read_bytes())
            if isinstance(found, dict):
                return found
    return {}


def _is_cache(path: Path) -> bool:
    if not path.is_file():
        return False
    # Opened as immutable, since even a reader would otherwise make files beside it.
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as cache:
        tables = {name for (name,) in cache.execute("SELECT tbl_name FROM sqlite_master")}
        return tables <= {"conditions", "observations", "texts"}
    return False
