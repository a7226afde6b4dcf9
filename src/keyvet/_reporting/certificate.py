"""The certificate: what went into a run, what came out, and how far that can be trusted.

`audit` and `harden` put one in their summary. It holds all that `verify` needs to find the inputs, to tell whether any
file has changed, and to make the same run again.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

from keyvet._core.decisions import PersonsDecision
from keyvet._core.errors import InputError, reading
from keyvet._core.rates import SuiteRates
from keyvet._core.tasks import PYTHON_NAME, Id, Row
from keyvet._core.versioned_records import convert_record
from keyvet._core.versions import versions
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._datasets.files.shards import shards_of
from keyvet._datasets.packages.folder import digest_of_listing
from keyvet._reporting.assessment import ReviewBounds
from keyvet._reporting.manifest import RESULT_FOLDERS, SUMMARY, digest_of_file
from keyvet._reporting.rows import PANELS, SUITES, PanelRow, SuiteRow, read_rows
from keyvet._sandbox.interpreter import Interpreter

FORMAT_VERSION = 1
# Raised whenever hardening would make other suites from the same inputs, so that `verify` does not call that drift.
SEARCH_VERSION = 2
# For each command that is certified, the treatment whose suites it writes.
WRITTEN_TREATMENT = {"audit": "panel", "harden": "hardened"}


class RecordedInput(Struct, frozen=True):
    """An input's digests, and where it was. `path` starts from the output folder.

    Only `rows_sha256` is known of an input that was not a regular file or a folder. A folder's two digests are one.
    Of files that were listed one by one, `path` is a folder that holds them all, and `names` their paths from it.
    """

    rows_sha256: str
    sha256: str | None = None
    path: str | None = None
    given_as: str | None = None
    names: list[str] | UnsetType = UNSET


class CertifiedSuite(Struct, frozen=True):
    """The status of a written suite, and the digest of its text."""

    suite_id: Id
    status: str
    sha256: str


class CertifiedTask(Struct):
    """The part that each program of a task played, and the suites that were written for it."""

    task_id: Id
    panel: list[Id] = []
    build: list[Id] = []
    held_out: list[Id] = []
    copies: list[Id] = []
    suites: list[CertifiedSuite] = []


class RecordedOptions(Struct, frozen=True):
    """The options that can change a result, besides the limits."""

    shared_process: bool
    skip_bad_rows: bool
    fields: dict[str, str]
    # A run that records none used only Python.
    languages: list[str] = field(default_factory=lambda: [PYTHON_NAME])


class Certificate(Struct, frozen=True, kw_only=True):
    """A run's assessment, how it ran, and the digests of its inputs, its files and its suites."""

    format_version: int = FORMAT_VERSION
    command: str
    review_depth: str
    why: str
    bounds: ReviewBounds
    figures: SuiteRates
    versions: dict[str, str]
    # Only if `--python` named the interpreter: the version of all that was installed in it.
    libraries: dict[str, str] | UnsetType = UNSET
    isolation: str
    limits: dict[str, float]
    options: RecordedOptions
    settings: dict[str, Any]
    inputs: dict[str, RecordedInput]
    files: dict[str, str]
    tasks: list[CertifiedTask]
    # The flags that named files of the user's own. Their values are not kept, since they open paths to the sandbox.
    needs: list[str] = []
    search_version: int = 1
    # Execution did not establish these.
    decided_by_a_person: list[PersonsDecision] = []


class StoredCertificate(Certificate, frozen=True, kw_only=True):
    """A certificate as it is read from a folder. Its figures may be anything, since an edit to them is only drift."""

    bounds: Row  # type: ignore[assignment]
    figures: Row  # type: ignore[assignment]


def versions_with(python: Interpreter) -> dict[str, str]:
    """The versions that a certificate records. `python` is the programs', which may not be that of keyvet itself."""
    if not python.is_named:
        return versions()
    return versions() | {"python": python.release, "keyvet_python": versions()["python"]}


def libraries_of(python: Interpreter) -> dict[str, str] | UnsetType:
    return python.libraries() if python.is_named else UNSET


def certified_tasks(files: Mapping[str, Path]) -> list[CertifiedTask]:
    """The tasks of a certificate, from the files that the run wrote."""
    tasks = {}
    for row in read_rows(files[PANELS], PanelRow):
        tasks[str(row.task_id)] = CertifiedTask(row.task_id, row.panel, row.build, row.held_out, row.copies)
    for suite in read_rows(files[SUITES], SuiteRow):
        tasks[str(suite.task_id)].suites.append(certified_suite(suite))
    return list(tasks.values())


def certified_suite(row: SuiteRow) -> CertifiedSuite:
    text = row.text(ensure_ascii=True)
    return CertifiedSuite(row.suite_id, row.status, hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest())


def digests_of_outputs(files: Mapping[str, Path]) -> dict[str, str]:
    """The digest of each output, by its name. A folder has only one, since it may hold thousands of files."""
    digests = {name: digest_of_file(path) for name, path in sorted(files.items())}
    for folder in RESULT_FOLDERS:
        inside = [(name, digests.pop(name)) for name in list(digests) if name.startswith(f"{folder}/")]
        if inside:
            digests[folder] = digest_of_listing(inside)
    return digests


def digest_of_output(folder: Path, name: str) -> str | None:
    """The digest that `digests_of_outputs` gave one output, from what is now in the folder. None if that is missing."""
    path = folder / name
    files = [each for each in path.rglob("*") if each.is_file()] if name in RESULT_FOLDERS else [path]
    if not (files and files[0].is_file()):
        return None
    return digests_of_outputs({file.relative_to(folder).as_posix(): file for file in files})[name]


def describe_input(rows: Rows | None, rows_sha256: str, folder: Path) -> RecordedInput:
    """Record two ways to find a file again, since the folder may move with its inputs or without them."""
    given = path_of(rows)
    if given is None and (listed := shards_of(rows)):
        if not all(path.is_file() for path in listed.paths):
            return RecordedInput(rows_sha256)
        return replace(describe_input(listed.folder, rows_sha256, folder), names=listed.names)
    # /dev/stdin can stand for a regular file, but not for the same one next time.
    if (
        given is None
        or not (given.is_file() or given.is_dir())
        or given.is_relative_to("/dev/fd")
        or given == Path("/dev/stdin")
    ):
        return RecordedInput(rows_sha256)
    # The name itself is not resolved, since a link into a cache of data outlives its target.
    path = os.path.relpath(given.resolve() if given.is_dir() else given.parent.resolve() / given.name, folder.resolve())
    given_as = str(given) if path.startswith(f"{os.pardir}/") else None
    return RecordedInput(rows_sha256, rows_sha256 if given.is_dir() else digest_of_file(given), path, given_as)


def find_input(folder: Path, kind: str, recorded: RecordedInput, flag: str) -> Rows:
    """Find an input beside the folder, or else where it was given. Of two files, prefer the unchanged one."""
    if recorded.path is None:
        raise InputError(f"{folder}: its {kind} came from no file; give the same rows again with {flag}")
    places = [folder / recorded.path]
    if recorded.given_as:
        places.append(Path(recorded.given_as))
    for place in places if recorded.names else ():
        listed = [place / name for name in recorded.names or ()]
        if all(map(Path.is_file, listed)):
            return listed
    files = [place for place in places if (place.is_file() or place.is_dir()) and not recorded.names]
    if not files:
        tried = " or ".join(map(str, places))
        raise InputError(f"{folder}: its {kind} are not at {tried}; say where they are with {flag}")
    with reading():
        return next((file for file in files if file.is_dir() or digest_of_file(file) == recorded.sha256), files[0])


def read_certified(folder: Path) -> tuple[Row, StoredCertificate]:
    """A folder's summary, and the certificate in it. The summary may be any release's, so it stays plain data."""
    path = folder / SUMMARY
    try:
        with reading(path, "give the --out folder of a run"):
            summary = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not JSON: {error}") from None
    if not isinstance(summary, dict) or not isinstance(summary.get("certificate"), dict):
        raise InputError(f"{path}: holds no certificate; only {' and '.join(WRITTEN_TREATMENT)} write one")
    where = f"the certificate in {path}"
    certificate = convert_record(summary["certificate"], StoredCertificate, FORMAT_VERSION, where)
    if certificate.command not in WRITTEN_TREATMENT:
        raise damaged(folder, f"{certificate.command!r:.60} is no command that writes one")
    if "tasks" not in certificate.inputs or SUITES not in certificate.files:
        raise damaged(folder, f"it lacks the digest of the tasks or of {SUITES}")
    for name in certificate.files:
        if "/" in name:
            raise damaged(folder, f"{name!r:.60} is not a file of this folder")
    # Until this was a setting, a reference was always trusted.
    certificate.settings.setdefault("trust_reference", True)
    return summary, certificate


def damaged(folder: Path, why: object) -> InputError:
    return InputError(f"{folder / SUMMARY}: the certificate is damaged: {why}")
