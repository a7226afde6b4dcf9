"""`keyvet study`: a preregistered experiment on an author."""

import os
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Row
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._models.proposers.protocol import Proposer, check_number
from keyvet._models.proposers.recording import EXCHANGES
from keyvet._reporting.folder import OutputFolder
from keyvet._reporting.manifest import OBSERVATIONS
from keyvet._reporting.options import Out
from keyvet._reporting.summary import Result
from keyvet._reporting.templates import REPORT
from keyvet._sandbox.sandbox import Sandbox, layers_named
from keyvet._studies.authoring.procedure import AuthoringProcedure
from keyvet._studies.calls import AuthorCalls
from keyvet._studies.design import AnyDesign, AuthoringDesign, FeedbackDesign, read_design
from keyvet._studies.feedback.procedure import FeedbackProcedure
from keyvet._studies.freezing import FROZEN, FrozenStudy, PinnedFiles, check_frozen, freeze
from keyvet._studies.imported import IMPORTED, convert_replies, read_rows
from keyvet._studies.pins import PinnedAuthor, scripts_of
from keyvet._studies.protocol import Procedure
from keyvet._studies.replies import StudyReplies, has_replies
from keyvet._studies.report import TEXT_REPORT, FrozenSummary, StudyFacts, StudySummary, render_html, render_text
from keyvet._studies.sets.procedure import SetsProcedure


class StudyAction(StrEnum):
    """The four things that can be done with a study."""

    FREEZE = "freeze"
    RUN = "run"
    IMPORT = "import"
    REPORT = "report"


def study(
    action: str,
    file: str | os.PathLike[str],
    *,
    out: Out,
    author: Proposer | None = None,
    endpoint: str | None = None,
    replies: Rows | None = None,
    cases: Rows | None = None,
    concurrency: int = 1,
    isolation: str = "auto",
    progress: Callable[[int], object] | None = None,
) -> Result:
    """Take one step of the study that a TOML file describes.

    `action` is "freeze", then "run" or "import", then "report". The last three all write the report.
    To run, `author` or `endpoint` may stand in for the study's own, and `concurrency` calls are made at once.
    `replies` are what is imported. `cases` are new ones to give a review depth. `progress` is called with how many
    requests have been answered.
    """
    if action not in list(StudyAction):
        raise InputError(f"the action must be one of {', '.join(StudyAction)}, not {action!r}")
    are_replies_misplaced = (replies is not None) != (action == StudyAction.IMPORT)
    is_author_misplaced = (author or endpoint) and action != StudyAction.RUN
    if are_replies_misplaced or is_author_misplaced:
        raise InputError("`replies` go with import, which needs them; an author or an endpoint goes only with run")
    check_number("concurrency", concurrency, whole=True)
    design, files = read_design(Path(file))
    for script in scripts_of(design.author, files.folder):
        files.path(script)  # which pins it
    procedure = _make_procedure(design, files, cases)
    layers = layers_named(isolation)
    if action != StudyAction.FREEZE:
        frozen = check_frozen(Path(out), files)

    inputs = [files.folder / name for name in files.digests]
    inputs += filter(None, (path_of(replies), path_of(cases)))
    with (
        OutputFolder(Path(out), "study", [FROZEN, EXCHANGES, IMPORTED, TEXT_REPORT, REPORT], inputs) as folder,
        Cache(folder.path / OBSERVATIONS) as cache,
        Sandbox(layers, Limits()) as sandbox,
    ):
        if action == StudyAction.FREEZE:
            procedure.check(sandbox, cache)
            frozen = freeze(folder, files, has_replies(folder.path))
            head = FrozenSummary(command="study", isolation=str(layers.isolation), study=_facts(design, frozen))
            return Result(folder.path, head.as_dict(), sandbox.children_started)

        if replies is not None:
            _store_imported(folder, convert_replies(design, replies))
        source = StudyReplies(design, folder.path, progress)
        if action == StudyAction.RUN:
            if source.are_imported:
                raise InputError(f"{folder.path} holds imported replies; fresh ones need another --out")
            make_author = partial(PinnedAuthor, design.author, folder=files.folder, stand_in=author, endpoint=endpoint)
            calls = AuthorCalls(source, make_author, concurrency)
            calls.make_all(lambda ask: procedure.make_requests(ask, sandbox, cache))
        figures = procedure.run(source.ask, sandbox, cache)
        if action == StudyAction.RUN:
            source.sort_record()

        counts = source.counts()
        summary = StudySummary(
            command="study",
            isolation=str(layers.isolation),
            study=_facts(design, frozen),
            preregistered=not source.are_imported,
            complete=not counts.missing,
            replies=counts,
        )
        tables = list(procedure.tables(figures))
        whole = summary.as_dict() | msgspec.to_builtins(figures)
        folder.publish({TEXT_REPORT: render_text(summary, tables), REPORT: render_html(summary, tables)}, whole)
        return Result(folder.path, whole, sandbox.children_started)


def _make_procedure(design: AnyDesign, files: PinnedFiles, cases: Rows | None) -> Procedure[Any]:
    """Set up the study's kind, which reads and so pins the files that it names."""
    if isinstance(design, AuthoringDesign):
        return AuthoringProcedure(design, files, _read_new_cases(design, cases))
    if cases is not None:
        raise InputError("only a study of authoring gives new cases a review depth")
    if isinstance(design, FeedbackDesign):
        return FeedbackProcedure(design, files)
    return SetsProcedure(design, files)


def _read_new_cases(design: AuthoringDesign, cases: Rows | None) -> str | list[Row] | None:
    if cases is None:
        return None
    if design.records:
        return [row for _, row in read_rows(cases, "cases")]
    path = path_of(cases)
    if path is None:
        raise InputError("this study's cases are Python tests, so new ones must be the path of a file of those")
    # Not through the study's own files, since new cases are no part of what is frozen.
    return PinnedFiles(Path()).text(str(path))


def _store_imported(folder: OutputFolder, data: bytes) -> None:
    path = folder.path / IMPORTED
    is_same_import = path.exists() and path.read_bytes() == data
    if has_replies(folder.path) and not is_same_import:
        raise InputError(f"{folder.path} already holds other replies; freeze the study in another --out")
    folder.replace({IMPORTED: [data]})


def _facts(design: AnyDesign, frozen: FrozenStudy) -> StudyFacts:
    return StudyFacts(
        name=design.name,
        kind=design.kind,
        model=design.author.model,
        runs=design.runs,
        sha256=frozen.sha256,
        files=frozen.files,
        frozen=frozen.time,
    )
