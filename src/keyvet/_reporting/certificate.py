"""The certificate: what went into a run, what came out, and how far that can be trusted."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core import jsontext
from keyvet._core.errors import InputError
from keyvet._core.tasks import Id, Row
from keyvet._core.versioned import convert_record
from keyvet._core.versions import versions
from keyvet._reporting.depth import review
from keyvet._reporting.manifest import SUMMARY, digest_of_file

FORMAT_VERSION = 1
SUITES, PANELS, AUDITED = "suites.jsonl", "panels.jsonl", "audited.jsonl"
# For each command that is certified, the treatment whose suites it writes.
WRITTEN_TREATMENT = {"audit": "panel", "harden": "hardened"}
SPLIT = ("panel", "build", "held_out", "copies")


class Input(Struct, frozen=True):
    """`path` starts from the output folder. Only `rows_sha256` is known of what was not a regular file."""

    rows_sha256: str
    sha256: str | None = None
    path: str | None = None
    given_as: str | None = None


class WrittenSuite(Struct, frozen=True):
    suite_id: Id
    status: str
    sha256: str


class CertifiedTask(Struct):
    task_id: Id
    panel: list[Id] = []
    build: list[Id] = []
    held_out: list[Id] = []
    copies: list[Id] = []
    suites: list[WrittenSuite] = []


class RecordedOptions(Struct, frozen=True):
    """The options that can change a result, besides the limits."""

    shared_process: bool
    skip_bad_rows: bool
    fields: dict[str, str]


class Certificate(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    command: str
    review_depth: str
    why: str
    bounds: dict[str, Any]
    figures: dict[str, Any]
    versions: dict[str, str]
    isolation: str
    limits: dict[str, float]
    options: RecordedOptions
    settings: dict[str, Any]
    inputs: dict[str, Input]
    files: dict[str, str]
    tasks: list[CertifiedTask]


def certify(summary: Row, options: RecordedOptions, inputs: dict[str, Input], files: Mapping[str, Path]) -> Row:
    """`files` are the run's outputs, by the names that they are about to take."""
    treatment, measured = WRITTEN_TREATMENT[summary["command"]], summary["measured"]
    figures, catch_on = measured["overall"][treatment], "programs"
    on_mutants = (measured.get("mutants") or {}).get(treatment)
    if not figures["catch"]["n"] and on_mutants and on_mutants["catch"]["n"]:
        figures, catch_on = figures | {"catch": on_mutants["catch"]}, "mutants"
    certificate = Certificate(
        **{name: summary[name] for name in ("command", "isolation", "limits")},
        **review(figures, catch_on),
        figures=figures,
        versions=versions(),
        options=options,
        settings=summary.get("settings", {}),
        inputs=inputs,
        files={name: digest_of_file(path) for name, path in sorted(files.items())},
        tasks=_tasks(files),
    )
    row: Row = msgspec.to_builtins(certificate)
    return row


def describe_input(given: Path | None, rows_sha256: str, folder: Path) -> Input:
    """Two ways to find a file again: the folder may move with its inputs, or without them."""
    # /dev/stdin can stand for a regular file, but not for the same one next time.
    if given is None or not given.is_file() or given.is_relative_to("/dev/fd") or given == Path("/dev/stdin"):
        return Input(rows_sha256)
    # The name itself is not resolved, since a link into a cache of data outlives its target.
    path = os.path.relpath(given.parent.resolve() / given.name, folder.resolve())
    return Input(rows_sha256, digest_of_file(given), path, str(given) if path.startswith(f"{os.pardir}/") else None)


def find_input(folder: Path, kind: str, recorded: Input, flag: str) -> Path:
    """Beside the folder, or else where it was given. Of two, the one that is unchanged."""
    if recorded.path is None:
        raise InputError(f"{folder}: its {kind} came from no file; give the same rows again with {flag}")
    places = [folder / recorded.path, *([Path(recorded.given_as)] if recorded.given_as else [])]
    if not (files := [place for place in places if place.is_file()]):
        tried = " or ".join(map(str, places))
        raise InputError(f"{folder}: its {kind} are not at {tried}; say where they are with {flag}")
    try:
        return next((file for file in files if digest_of_file(file) == recorded.sha256), files[0])
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None


def written_suite(row: Row) -> WrittenSuite:
    suite = row.get("test") or row.get("input_output") or ""
    text = suite if isinstance(suite, str) else jsontext.dumps(suite, ensure_ascii=True)
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return WrittenSuite(row["suite_id"], row["status"], digest)


def rows_in(path: Path) -> Iterator[Row]:
    with path.open("rb") as lines:
        yield from (jsontext.loads(line.decode()) for line in lines if line.strip())


def read_certified(folder: Path) -> tuple[Row, Certificate]:
    """A folder's summary, and the certificate in it."""
    path = folder / SUMMARY
    try:
        summary = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; give the --out folder of a run") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not JSON: {error}") from None
    if not isinstance(summary, dict) or not isinstance(stored := summary.get("certificate"), dict):
        raise InputError(f"{path}: holds no certificate; only {' and '.join(WRITTEN_TREATMENT)} write one")
    certificate = convert_record(stored, Certificate, FORMAT_VERSION, f"the certificate in {path}")
    if certificate.command not in WRITTEN_TREATMENT:
        raise damaged(folder, f"{certificate.command!r:.60} is no command that writes one")
    if "tasks" not in certificate.inputs or SUITES not in certificate.files:
        raise damaged(folder, f"it lacks the digest of the tasks or of {SUITES}")
    if strays := [name for name in certificate.files if "/" in name]:
        raise damaged(folder, f"{strays[0]!r:.60} is not a file of this folder")
    # Until this was a setting, a reference was always trusted.
    certificate.settings.setdefault("trust_reference", True)
    return summary, certificate


def damaged(folder: Path, why: object) -> InputError:
    return InputError(f"{folder / SUMMARY}: the certificate is damaged: {why}")


def _tasks(files: Mapping[str, Path]) -> list[CertifiedTask]:
    tasks = {
        str(row["task_id"]): CertifiedTask(row["task_id"], **{part: row[part] for part in SPLIT if part in row})
        for row in (rows_in(files[PANELS]) if PANELS in files else ())
    }
    for row in rows_in(files[SUITES]):
        task = tasks.setdefault(str(row["task_id"]), CertifiedTask(row["task_id"], row["panel"]))
        task.suites.append(written_suite(row))
    return list(tasks.values())
