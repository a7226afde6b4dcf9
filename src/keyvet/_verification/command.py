"""`keyvet verify`: check a folder against its certificate, and run it all again or measure it on new programs."""

import dataclasses
import inspect
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from keyvet._api import audit, harden
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Row
from keyvet._core.versions import versions
from keyvet._datasets.dataset import ReadOptions, read_new_pool
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._reporting.certificate import SUITES, Certificate, damaged, describe_input, find_input, read_certified
from keyvet._reporting.run_context import Options, Out, Result, open_run_on
from keyvet._reporting.thresholds import Thresholds
from keyvet._verification import drift
from keyvet._verification.remeasure import frozen_suites, measure_pool

FORMAT_VERSION = 1
FLAGS = {
    "tasks": "--tasks",
    "suites": "--suites",
    "programs": "--original-programs",
    "rollouts": "--rollouts",
    "inputs": "--inputs",
}
# The commands that write a certificate. Reading one has checked that it names one of these.
_CERTIFYING: dict[str, Callable[..., Result]] = {"audit": audit, "harden": harden}
_ASSESSMENT = ("review_depth", "why", "bounds", "figures")


class _Tested(msgspec.Struct):
    name: str
    limit: float


def verify(
    folder: Out,
    *,
    programs: Rows | None = None,
    tasks: Rows | None = None,
    suites: Rows | None = None,
    original_programs: Rows | None = None,
    rollouts: Rows | None = None,
    inputs: Rows | None = None,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
) -> Result:
    """Check the digests in `folder` and run it all again; or, given `programs`, measure its suites on those.

    `tasks`, `suites`, `original_programs`, `rollouts` and `inputs` stand in for those that moved, or were not files.
    The limits and `shared_process` are the certificate's; `fields` and `skip_bad_rows` apply to `programs` alone.
    The folder is never changed. `summary["drift"]` lists what differs, and is empty if nothing does.
    """
    folder, options = Path(folder), options or Options()
    thresholds = Thresholds(max_false_rejection, min_catch)
    summary, certificate = read_certified(folder)
    moved = {"tasks": tasks, "suites": suites, "programs": original_programs, "rollouts": rollouts, "inputs": inputs}
    sources = _find_inputs(folder, certificate, moved, runs_again=programs is None)
    # Isolation is never the certificate's, or a folder could ask for its code to run unconfined.
    recorded = dataclasses.replace(
        options, limits=_limits(folder, certificate), **msgspec.structs.asdict(certificate.options)
    )
    changed = list(drift.in_folder(folder, certificate))
    found: Row = {}
    processes = 0
    with tempfile.TemporaryDirectory(prefix="keyvet-verify-") as scratch:
        try:
            if programs is None:
                found, processes = _run_again(folder, summary, certificate, sources, recorded, Path(scratch))
            elif all(each["name"] != SUITES for each in changed):  # or the rates would not be the frozen suites'
                pool = programs, ReadOptions(options.skip_bad_rows, options.fields)
                found, processes = _on_new_pool(folder, certificate, sources, pool, recorded, Path(scratch))
        except InputError as error:
            if not (unreadable := list(drift.in_unusable_inputs(certificate, sources, error))):
                raise
            changed += unreadable
    isolation = found.get("isolation")
    report = {
        "format_version": FORMAT_VERSION,
        "command": "verify",
        "verified_command": certificate.command,
        "isolation": isolation,
        "drift": [*changed, *found.get("drift", [])],
        "notes": drift.surroundings(certificate, versions(), isolation or certificate.isolation),
        "skipped_rows": found.get("skipped_rows", []),
        **{name: found.get(name) for name in _ASSESSMENT},
        "thresholds": thresholds.tested_on(found["figures"]) if found else [],
        "pool": found.get("pool"),
    }
    return Result(folder, report, processes)


def _run_again(
    folder: Path, summary: Row, certificate: Certificate, inputs: dict[str, Rows], options: Options, out: Path
) -> tuple[Row, int]:
    command = _CERTIFYING[certificate.command]
    try:
        tested = msgspec.convert(summary.get("thresholds", []), list[_Tested])
    except msgspec.ValidationError as error:
        raise damaged(folder, f"thresholds: {error}") from None
    settings = certificate.settings | {threshold.name: threshold.limit for threshold in tested}
    parameters = inspect.signature(command).parameters.keys()
    if unknown := sorted(settings.keys() - (parameters - {*FLAGS, "out", "options"})):
        raise InputError(f"{folder}: this keyvet's {certificate.command} has no setting {unknown[0]!r}; upgrade keyvet")
    if unknown := sorted(certificate.inputs.keys() - (parameters & FLAGS.keys())):
        raise InputError(f"{folder}: this keyvet's {certificate.command} has no input {unknown[0]!r}; upgrade keyvet")
    again = command(**inputs, out=out, options=options, **settings)
    second = again.summary["certificate"]
    found = {name: second[name] for name in (*_ASSESSMENT, "isolation")}
    return found | {"drift": list(drift.in_second_run(summary, certificate, again.summary))}, again.processes


def _on_new_pool(
    folder: Path,
    certificate: Certificate,
    inputs: dict[str, Rows],
    pool: tuple[Rows, ReadOptions],
    options: Options,
    out: Path,
) -> tuple[Row, int]:
    programs, reading = pool
    if not (suites := list(frozen_suites(folder, certificate))):
        raise InputError(f"{folder / SUITES}: every suite is unproven or unusable, so there is nothing to measure")
    sources = inputs["tasks"], suites, inputs.get("programs"), programs
    dataset = read_new_pool(sources, ReadOptions(options.skip_bad_rows, options.fields), reading)
    read = {kind: describe_input(path_of(rows), dataset.digests[kind], folder) for kind, rows in inputs.items()}
    with open_run_on("verify", dataset, {}, out, [], options) as frame:
        found = measure_pool(frame, certificate)
        how = {"isolation": frame.isolation, "skipped_rows": dataset.skipped}
        return found | how | {"drift": list(drift.in_inputs(certificate, read))}, frame.processes


def _limits(folder: Path, certificate: Certificate) -> Limits:
    try:
        return Limits(**certificate.limits)
    except (TypeError, InputError) as error:
        raise damaged(folder, error) from None


def _find_inputs(
    folder: Path, certificate: Certificate, moved: Mapping[str, Rows | None], runs_again: bool
) -> dict[str, Rows]:
    inputs: dict[str, Rows] = {}
    for kind, rows in moved.items():
        if kind not in certificate.inputs:
            if rows is not None:
                raise InputError(f"{FLAGS[kind]}: the run in {folder} was given no such input")
        elif runs_again or kind in ("tasks", "programs"):
            inputs[kind] = find_input(folder, kind, certificate.inputs[kind], FLAGS[kind]) if rows is None else rows
    return inputs
