"""Name what differs between a certificate and its folder, its inputs or a second run."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from keyvet._core.errors import InputError
from keyvet._core.tasks import Id, Row
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._reporting.certificate import (
    SPLIT,
    SUITES,
    Certificate,
    CertifiedTask,
    Input,
    WrittenSuite,
    rows_in,
    written_suite,
)
from keyvet._reporting.manifest import digest_of_file

# Intervals can differ in their last digits between builds of SciPy.
FIGURE_TOLERANCE = 1e-9
# These say where a run was made, or are compared in a way of their own.
_NOT_FIGURES = {
    "": {"keyvet", "python", "isolation", "data"},
    "certificate.": {"versions", "isolation", "inputs", "files", "tasks"},
}

Suites = dict[tuple[str, str], WrittenSuite]


def in_folder(folder: Path, certificate: Certificate) -> Iterator[Row]:
    for name, digest in certificate.files.items():
        if not (folder / name).is_file():
            yield _drift("file", name, "is missing")
        elif digest_of_file(folder / name) != digest:
            yield _drift("file", name, "was changed")
            if name == SUITES:
                # What no longer reads as suites has been named as a file.
                with suppress(ValueError, KeyError, TypeError, RecursionError):
                    found = _by_name((row["task_id"], written_suite(row)) for row in rows_in(folder / name))
                    yield from _in_suites(_suites_of(certificate.tasks), found, f"in {SUITES}")


def in_inputs(certificate: Certificate, inputs: Mapping[str, Input]) -> Iterator[Row]:
    for kind, now in inputs.items():
        before = certificate.inputs[kind]
        if before.rows_sha256 != now.rows_sha256:
            yield _drift("input", kind, "its rows were changed")
        elif before.sha256 and now.sha256 and before.sha256 != now.sha256:
            yield _drift("input", kind, "its bytes were changed, though its rows are the same")


def in_unusable_inputs(certificate: Certificate, inputs: Mapping[str, Rows], error: InputError) -> Iterator[Row]:
    """The files whose change may be why nothing could be run."""
    for kind, rows in inputs.items():
        path, digest = path_of(rows), certificate.inputs[kind].sha256
        if digest and path and path.is_file() and digest_of_file(path) != digest:
            yield _drift("input", kind, f"was changed, and nothing could be run: {error}")


def in_second_run(summary: Row, certificate: Certificate, second: Row) -> Iterator[Row]:
    """Evidence is not compared: what a flaky program returned is seldom the same twice."""
    again = msgspec.convert(second["certificate"], Certificate)
    yield from in_inputs(certificate, again.inputs)
    yield from _in_suites(_suites_of(certificate.tasks), _suites_of(again.tasks), "when run again")
    tasks = {str(task.task_id): task for task in again.tasks}
    for task in certificate.tasks:
        now = tasks.get(str(task.task_id), task)
        if parts := [part for part in SPLIT if getattr(task, part) != getattr(now, part)]:
            yield _drift("split", f"task {task.task_id}", f"has other programs in {', '.join(parts)}")
    for name, was, found in _unequal(_counting_skips(summary), _counting_skips(second), ""):
        yield _drift("figure", name, f"was {was!s:.100}, and is now {found!s:.100}")


def surroundings(certificate: Certificate, versions: Mapping[str, str], isolation: str) -> list[str]:
    """How this machine differs from the certificate's. That is no drift, but it may explain some."""
    before, now = certificate.versions | {"isolation": certificate.isolation}, {**versions, "isolation": isolation}
    return [
        f"{name} was {before[name]}, and is now {now[name]}" for name in now if before.get(name, now[name]) != now[name]
    ]


def _in_suites(before: Suites, now: Suites, where: str) -> Iterator[Row]:
    for key in {**before, **now}:
        name = f"task {key[0]}, suite {key[1]}"
        if key not in before or key not in now:
            yield _drift("suite", name, f"is {'missing' if key in before else 'new'} {where}")
        elif before[key].sha256 != now[key].sha256:
            yield _drift("suite", name, f"has another text {where}")
        elif before[key].status != now[key].status:
            yield _drift("suite", name, f"was {before[key].status}, and is {now[key].status} {where}")


def _unequal(before: Row, now: Row, prefix: str) -> Iterator[tuple[str, object, object]]:
    """Only what was recorded is compared, so a later keyvet may add figures. A rate is named once, as k of n."""
    for key, was in before.items():
        found = now.get(key)
        if key in _NOT_FIGURES.get(prefix, ()) or (key.endswith("seconds") and not prefix.endswith("limits.")):
            continue
        if isinstance(was, dict) and isinstance(found, dict):
            if _k_of_n(was) != _k_of_n(found):
                yield prefix + key, _k_of_n(was), _k_of_n(found)
            else:
                yield from _unequal(was, found, f"{prefix}{key}.")
        elif isinstance(was, list) and isinstance(found, list) and len(was) == len(found):
            yield from _unequal(_numbered(was), _numbered(found), f"{prefix}{key}.")
        elif isinstance(was, float) and isinstance(found, float):
            if not math.isclose(was, found, abs_tol=FIGURE_TOLERANCE):
                yield prefix + key, was, found
        elif was != found:
            yield prefix + key, was, found


def _numbered(items: list[object]) -> Row:
    return {str(at): item for at, item in enumerate(items)}


def _k_of_n(rate: Row) -> str | None:
    return f"{rate['k']} of {rate['n']}" if {"k", "n", "rate"} <= rate.keys() else None


def _counting_skips(summary: Row) -> Row:
    """A skipped row's message names its file, which may have moved."""
    skipped = summary.get("skipped_rows")
    return summary | {"skipped_rows": len(skipped) if isinstance(skipped, list) else skipped}


def _suites_of(tasks: list[CertifiedTask]) -> Suites:
    return _by_name((task.task_id, suite) for task in tasks for suite in task.suites)


def _by_name(suites: Iterable[tuple[Id, WrittenSuite]]) -> Suites:
    return {(str(task_id), str(suite.suite_id)): suite for task_id, suite in suites}


def _drift(kind: str, name: str, detail: str) -> Row:
    return {"kind": kind, "name": name, "detail": detail}
