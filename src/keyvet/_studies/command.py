"""`keyvet study`: a preregistered experiment on an author."""

import os
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Protocol

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Row
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._models.proposers.protocol import Proposer
from keyvet._models.proposers.recording import EXCHANGES
from keyvet._reporting.folder import OBSERVATIONS, Folder
from keyvet._reporting.html import REPORT
from keyvet._reporting.run_context import Out, Result
from keyvet._sandbox.sandbox import Sandbox, layers_named
from keyvet._studies import freezing, pins
from keyvet._studies.authoring import AuthoringKind
from keyvet._studies.design import AnyStudy, Authoring, Feedback, Files, read_study
from keyvet._studies.feedback import FeedbackKind
from keyvet._studies.imports import IMPORTED, lines_to_import, rows_of
from keyvet._studies.questions import Ask
from keyvet._studies.replies import Replies, has_replies
from keyvet._studies.sets import SetsKind
from keyvet._studies.tables import Table, as_page, as_text
from keyvet._version import __version__

FORMAT_VERSION = 1
TEXT = "report.txt"


class Action(StrEnum):
    FREEZE = "freeze"
    RUN = "run"
    IMPORT = "import"
    REPORT = "report"


class _Kind(Protocol):
    """A kind of study is a procedure that is the same whether its replies are fresh or kept."""

    def check(self, sandbox: Sandbox, store: Cache) -> None: ...

    def play(self, ask: Ask, sandbox: Sandbox, store: Cache) -> Row: ...

    def tables(self, figures: Row) -> Iterator[Table]: ...


def study(
    action: str,
    file: str | os.PathLike[str],
    *,
    out: Out,
    author: Proposer | None = None,
    endpoint: str | None = None,
    replies: Rows | None = None,
    cases: Rows | None = None,
    isolation: str = "auto",
    progress: Callable[[int], object] | None = None,
) -> Result:
    """`action` is "freeze", then "run" or "import", then "report". The last three all write the report.

    To run, `author` or `endpoint` may stand in for the study's own. `replies` are what is imported.
    `cases` are new ones to give a review depth. `progress` is called with how many questions have been asked.
    """
    if action not in list(Action):
        raise InputError(f"the action must be one of {', '.join(Action)}, not {action!r}")
    if (replies is not None) != (action == Action.IMPORT) or ((author or endpoint) and action != Action.RUN):
        raise InputError("`replies` go with import, which needs them; an author or an endpoint goes only with run")
    design, files = read_study(Path(file))
    kind, layers = _kind_of(design, files, cases), layers_named(isolation)
    if action != Action.FREEZE:
        frozen = freezing.check_frozen(Path(out), files)
    inputs = [*(files.folder / name for name in files.digests), *filter(None, map(path_of, (replies, cases)))]
    with (
        Folder(Path(out), "study", [freezing.FROZEN, EXCHANGES, IMPORTED, TEXT, REPORT], inputs) as folder,
        Cache(folder.path / OBSERVATIONS) as store,
        Sandbox(layers, Limits()) as sandbox,
    ):
        if action == Action.FREEZE:
            kind.check(sandbox, store)
            frozen = freezing.freeze(folder, files, has_replies(folder.path))
            return Result(folder.path, _heading(design, frozen, layers.isolation), sandbox.children_started)
        if replies is not None:
            _import(folder, lines_to_import(design, replies))
        elif action == Action.RUN and (folder.path / IMPORTED).exists():
            raise InputError(f"{folder.path} holds imported replies; fresh ones need another --out")
        author_of = partial(pins.Pinned, design.author, folder=files.folder, given=author, endpoint=endpoint)
        kept = Replies(design, folder.path, author_of if action == Action.RUN else None, progress or (lambda _: None))
        figures = kind.play(kept.ask, sandbox, store)
        summary = _heading(design, frozen, layers.isolation) | kept.figures() | figures
        tables = list(kind.tables(figures))
        folder.publish(
            {TEXT: [as_text(summary, tables).encode()], REPORT: [as_page(summary, tables).encode()]}, summary
        )
        return Result(folder.path, summary, sandbox.children_started)


def _kind_of(design: AnyStudy, files: Files, cases: Rows | None) -> _Kind:
    for script in pins.scripts_of(design.author, files.folder):
        files.path(script)
    if isinstance(design, Authoring):
        if cases is None or design.records:
            return AuthoringKind(design, files, None if cases is None else [row for _, row in rows_of(cases, "cases")])
        if (path := path_of(cases)) is None:
            raise InputError("this study's cases are Python tests, so new ones must be the path of a file of those")
        return AuthoringKind(design, files, Files(Path()).text(str(path)))
    if cases is not None:
        raise InputError("only a study of authoring gives new cases a review depth")
    return FeedbackKind(design, files) if isinstance(design, Feedback) else SetsKind(design, files)


def _import(folder: Folder, lines: Iterable[bytes]) -> None:
    data, path = b"".join(lines), folder.path / IMPORTED
    if has_replies(folder.path) and not (path.exists() and path.read_bytes() == data):
        raise InputError(f"{folder.path} already holds other replies; freeze the study in another --out")
    folder.replace({IMPORTED: [data]})


def _heading(design: AnyStudy, frozen: freezing.Frozen, isolation: str) -> Row:
    facts = {
        "name": design.name,
        "kind": type(design).__name__.lower(),
        "model": design.author.model,
        "runs": design.runs,
    }
    return {
        "format_version": FORMAT_VERSION,
        "command": "study",
        "keyvet": __version__,
        "isolation": str(isolation),
        "study": facts | {"sha256": frozen.sha256, "files": frozen.files, "frozen": frozen.time},
    }
