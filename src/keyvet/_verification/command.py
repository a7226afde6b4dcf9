"""`keyvet verify`: check a folder against its certificate, and run it all again or measure it on new programs."""

import dataclasses
import inspect
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict, replace

from keyvet._api import audit, harden
from keyvet._core.errors import InputError
from keyvet._core.folder_names import PACKAGES
from keyvet._core.limits import Limits
from keyvet._core.rates import SuiteRates
from keyvet._core.tasks import Row
from keyvet._datasets.dataset import read_new_pool
from keyvet._datasets.files.rows import Rows
from keyvet._datasets.reading_options import ReadOptions
from keyvet._hardening.command import RepeatOptions
from keyvet._reporting.assessment import Assessment, ReviewBounds, ThresholdResult, Thresholds, assess
from keyvet._reporting.certificate import (
    SEARCH_VERSION,
    Certificate,
    damaged,
    describe_input,
    find_input,
    read_certified,
)
from keyvet._reporting.options import OWN_FILE_OPTIONS, Options, Out
from keyvet._reporting.rows import SUITES, HardenedSuite, read_rows
from keyvet._reporting.run_context import open_run_on, read_options
from keyvet._reporting.summary import Result, Summary
from keyvet._sandbox.interpreter import Interpreter, interpreter_for, using
from keyvet._verification import drift
from keyvet._verification.drift import Drift
from keyvet._verification.new_pool import PoolFigures, frozen_suites, measure_pool

# For each kind of input, the flag that says where it has moved to.
FLAGS = {
    "tasks": "--tasks",
    "suites": "--suites",
    "programs": "--original-programs",
    "rollouts": "--rollouts",
    "inputs": "--inputs",
    "decisions": "--decisions",
}
# The commands that write a certificate. Reading one has checked that it names one of these.
_CERTIFYING: dict[str, Callable[..., Result]] = {"audit": audit, "harden": harden}
_EARLIER_SEARCH = (
    "an earlier release's search made its suites, so that was not repeated, and the written suites were measured again"
    " on the held-out programs"
)


class VerifySummary(Summary, kw_only=True):
    """The summary of `keyvet verify`. The isolation and the assessment are None if nothing could be measured."""

    keyvet: str | UnsetType = UNSET
    verified_command: str
    isolation: str | None = None
    drift: list[Drift]
    # How this machine differs from the certificate's.
    notes: list[str]
    skipped_rows: list[str] = field(default_factory=list)
    review_depth: str | None = None
    why: str | None = None
    bounds: ReviewBounds | None = None
    figures: SuiteRates | None = None
    thresholds: list[ThresholdResult] = field(default_factory=list)
    pool: PoolFigures | None = None


class _StoredThreshold(Struct):
    """A threshold that the certified run was given."""

    name: str
    limit: float


class _SecondRun(Struct):
    """What came of making the run again, or of measuring its suites on new programs."""

    assessment: Assessment
    isolation: str
    drift: list[Drift]
    processes: int
    skipped_rows: list[str] = []
    pool: PoolFigures | None = None
    notes: list[str] = []


def verify(
    folder: Out,
    *,
    programs: Rows | None = None,
    tasks: Rows | None = None,
    suites: Rows | None = None,
    original_programs: Rows | None = None,
    rollouts: Rows | None = None,
    inputs: Rows | None = None,
    decisions: Rows | None = None,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
) -> Result:
    """Check the digests in `folder` and run it all again; or, given `programs`, measure its suites on those.

    `tasks`, `suites`, `original_programs`, `rollouts`, `inputs` and `decisions` stand in for those that moved, or were
    not files.
    The limits and `shared_process` are the certificate's; `fields` and `skip_bad_rows` apply to `programs` alone.
    The folder is never changed. `summary["drift"]` lists what differs, and is empty if nothing does.
    """
    folder = Path(folder)
    options = options or Options()
    thresholds = Thresholds(max_false_rejection, min_catch)
    stored_summary, certificate = read_certified(folder)
    for name in OWN_FILE_OPTIONS:
        if name in certificate.needs and not getattr(options, name):
            raise InputError(f"{folder}: its run was given --{name}; give the same again")
    # Never the one that the folder names, since asking a Python about itself runs it outside the sandbox.
    python = interpreter_for(options.python)
    moved = {
        "tasks": tasks,
        "suites": suites,
        "programs": original_programs,
        "rollouts": rollouts,
        "inputs": inputs,
        "decisions": decisions,
    }
    sources = _find_inputs(folder, certificate, moved, runs_again=programs is None)
    # Isolation is never the certificate's, or a folder could ask for its code to run unconfined.
    recorded = dataclasses.replace(options, limits=_limits(folder, certificate), **asdict(certificate.options))
    changes = list(drift.in_folder(folder, certificate))
    # Otherwise the rates would not be the frozen suites'.
    has_its_suites = all(change.name != SUITES for change in changes)
    if _has_hardened_packages(certificate):
        has_its_suites = has_its_suites and all(change.name != PACKAGES for change in changes)
    second = None
    with tempfile.TemporaryDirectory(prefix="keyvet-verify-") as scratch, using(python):
        try:
            if programs is None and not (has_its_suites and _has_earlier_search(certificate)):
                second = _run_again(folder, stored_summary, certificate, sources, recorded, Path(scratch))
            elif has_its_suites:
                pool = None if programs is None else (programs, read_options(options))
                second = _run_on_pool(folder, certificate, sources, pool, recorded, Path(scratch))
        except InputError as error:
            unusable = list(drift.in_unusable_inputs(certificate, sources, error))
            if not unusable:
                raise
            changes += unusable
    summary = _summarise(certificate, changes, second, thresholds, python)
    return Result(folder, summary.as_dict(), second.processes if second else 0)


def _summarise(
    certificate: Certificate,
    changes: list[Drift],
    second: _SecondRun | None,
    thresholds: Thresholds,
    python: Interpreter,
) -> VerifySummary:
    isolation = second.isolation if second else certificate.isolation
    notes = drift.machine_notes(certificate, python, isolation)
    summary = VerifySummary(command="verify", verified_command=certificate.command, drift=changes, notes=notes)
    if second is None:
        return summary
    return replace(
        summary,
        isolation=isolation,
        drift=changes + second.drift,
        notes=notes + second.notes,
        skipped_rows=second.skipped_rows,
        **asdict(second.assessment),
        thresholds=thresholds.check(second.assessment.figures),
        pool=second.pool,
    )


def _run_again(
    folder: Path, summary: Row, certificate: Certificate, inputs: dict[str, Rows], options: Options, out: Path
) -> _SecondRun:
    """Make the certified run again in `out`, with the same settings, and compare the two."""
    command = _CERTIFYING[certificate.command]
    try:
        thresholds = msgspec.convert(summary.get("thresholds", []), list[_StoredThreshold])
    except msgspec.ValidationError as error:
        raise damaged(folder, f"thresholds: {error}") from None
    settings = certificate.settings | {threshold.name: threshold.limit for threshold in thresholds}
    parameters = inspect.signature(command).parameters.keys()
    unknown_names = {
        "setting": settings.keys() - (parameters - {*FLAGS, "out", "options"}),
        "input": certificate.inputs.keys() - (parameters & FLAGS.keys()),
    }
    for kind, names in unknown_names.items():
        if names:
            lack = f"this keyvet's {certificate.command} has no {kind} {min(names)!r}"
            raise InputError(f"{folder}: {lack}; upgrade keyvet")
    if certificate.command == "harden":
        given = {each.name: getattr(options, each.name) for each in dataclasses.fields(options)}
        options = RepeatOptions(**given, timings=_timings(folder))
    result = command(**inputs, out=out, options=options, **settings)
    again = msgspec.convert(result.summary["certificate"], Certificate)
    return _SecondRun(
        Assessment(again.review_depth, again.why, again.bounds, again.figures),
        again.isolation,
        list(drift.in_second_run(summary, certificate, result, again)),
        result.processes,
    )


def _hardened_suites(folder: Path) -> Iterator[HardenedSuite]:
    """The rows of a hardening, as far as they can be read. A file that is damaged has been named as drift."""
    with suppress(OSError, ValueError, TypeError, RecursionError, msgspec.ValidationError):
        yield from read_rows(folder / SUITES, HardenedSuite)


def _timings(folder: Path) -> dict[str, dict[str, float]]:
    return {str(row.task_id): row.search.timings for row in _hardened_suites(folder) if row.search}


def _has_earlier_search(certificate: Certificate) -> bool:
    return certificate.command == "harden" and certificate.search_version < SEARCH_VERSION


def _has_hardened_packages(certificate: Certificate) -> bool:
    return certificate.command == "harden" and PACKAGES in certificate.files


def _run_on_pool(
    folder: Path,
    certificate: Certificate,
    inputs: dict[str, Rows],
    pool: tuple[Rows, ReadOptions] | None,
    options: Options,
    out: Path,
) -> _SecondRun:
    """Measure the folder's suites on a `pool`: new programs, and the options with which to read them.

    With no pool they are measured on the run's own held-out programs, and must give the certificate's figures.
    """
    suites = list(frozen_suites(folder, certificate))
    if not suites:
        raise InputError(f"{folder / SUITES}: every suite is unproven or unusable, so there is nothing to measure")
    # New tests and time limits are only in the written packages, which hold all of the original ones too.
    tasks = folder / PACKAGES if _has_hardened_packages(certificate) else inputs["tasks"]
    dataset = read_new_pool((tasks, suites, inputs.get("programs")), read_options(options), pool)
    read = {kind: rows for kind, rows in inputs.items() if kind in dataset.digests}
    inputs_now = {kind: describe_input(rows, dataset.digests[kind], folder) for kind, rows in read.items()}
    inputs_now.pop("suites", None)  # since those that were read are the written ones
    with open_run_on("verify", dataset, {}, out, [], options) as context:
        rates, figures = measure_pool(context, certificate, is_new=pool is not None)
        changes = list(drift.in_inputs(certificate, inputs_now))
        second = _SecondRun(assess(rates), context.isolation, changes, context.processes)
    if pool:
        return replace(second, skipped_rows=dataset.skipped, pool=figures)
    changes += drift.in_assessment(certificate, second.assessment)
    return replace(second, notes=[_EARLIER_SEARCH])


def _limits(folder: Path, certificate: Certificate) -> Limits:
    try:
        return Limits(**certificate.limits)
    except (TypeError, InputError) as error:
        raise damaged(folder, error) from None


def _find_inputs(
    folder: Path, certificate: Certificate, moved: Mapping[str, Rows | None], runs_again: bool
) -> dict[str, Rows]:
    """The certified run's inputs, by kind. A new pool needs only its tasks and its programs."""
    inputs: dict[str, Rows] = {}
    for kind, rows in moved.items():
        if kind not in certificate.inputs:
            if rows is not None:
                raise InputError(f"{FLAGS[kind]}: the run in {folder} was given no such input")
        elif runs_again or kind == "programs" or (kind == "tasks" and not _has_hardened_packages(certificate)):
            if rows is None:
                rows = find_input(folder, kind, certificate.inputs[kind], FLAGS[kind])
            inputs[kind] = rows
    return inputs
