"""Inputs from outside the search, such as a model's. They are trusted no more than the search's own."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from keyvet._core import jsontext
from keyvet._core.errors import InputError
from keyvet._core.tasks import Program, Suite, Task
from keyvet._datasets.dataset import Dataset
from keyvet._datasets.files.documents import open_document
from keyvet._datasets.files.rows import BadRow, FileType, InputRow, Rows
from keyvet._datasets.layouts.public import recognise
from keyvet._datasets.layouts.suites import stored_suite
from keyvet._datasets.renaming import Renaming
from keyvet._datasets.rows import fields
from keyvet._datasets.rows.view import RowView
from keyvet._generation.inputs import Arguments, Input, Origin, StandardInput, Values
from keyvet._languages.python.prompt import signature
from keyvet._languages.python.replies.calls import calls_in, positional_arguments, survives_json
from keyvet._languages.python.runner import requests

# What can become of one, in order. Those that are `chosen` are also `agreed`.
FATES = ("given", "unfit", "untried", "known", "invalid", "unagreed", "agreed", "chosen")


class Supplied(NamedTuple):
    by_task: Mapping[str, list[Suite]]
    rows_sha256: str


def read_supplied(rows: Rows, dataset: Dataset, skip_bad_rows: bool) -> Supplied:
    """The rows are suites, under keyvet's own names for their fields. Bad ones join the data set's `skipped`."""
    by_task: dict[str, list[Suite]] = {}
    digest, renaming = hashlib.sha256(), Renaming({})
    with open_document(rows, "inputs", renaming.is_field) as (document, lines):
        document.is_kept = False
        for line in lines:
            digest.update(jsontext.dumps([line.key, line.content], ensure_ascii=True, default=str).encode())
            try:
                task_id, suite = _suite_in(line, dataset, document.file_type is FileType.CSV)
                by_task.setdefault(task_id, []).append(suite)
            except BadRow as problem:
                if not skip_bad_rows:
                    raise InputError(f"{line.place}: {problem}") from None
                dataset.skipped.append(f"{line.place}: {problem}")
    if not by_task:
        raise InputError(f"{document.name}: it has no usable row")
    return Supplied(by_task, digest.hexdigest())


def inputs_in(
    suites: list[Suite], task: Task, form: Arguments | StandardInput, lead: Program
) -> Iterator[Input | None]:
    """None stands for one that does not fit the task. Expected values are never looked at."""
    parameters = signature(task, lead.source)

    def made(values: Values) -> Input | None:
        fits = positional_arguments(values, {}, parameters) is not None and (not form.as_json or survives_json(values))
        return form.made(values, Origin.SUPPLIED) if fits else None

    for suite in suites:
        if not suite.pairs:
            calls = calls_in(suite.test, form.function or "", parameters) if form.function else None
            yield from (*map(made, calls.inputs), *[None] * calls.unread) if calls else ()
        elif (suite.pairs.fn_name if suite.pairs.fn_name != "" else task.entry_point) != form.function:
            yield from [None] * len(suite.pairs.inputs)
        elif form.function:
            yield from (made(tuple(jsontext.loads(text))) for text in suite.pairs.inputs)
        else:
            yield from (form.read(requests.for_stdin(text), Origin.SUPPLIED) for text in suite.pairs.inputs)


def _suite_in(line: InputRow, dataset: Dataset, is_all_text: bool) -> tuple[str, Suite]:
    if isinstance(line.content, BadRow):
        raise line.content
    row = RowView(line.content, {}, is_all_text)
    layout = recognise(row)
    task_id = fields.identifier(row, "task_id")
    if task_id is None and (task_id := fields.identifier(RowView({"task_id": line.key}, {}), "task_id")) is None:
        raise BadRow("field 'task_id' is missing")
    if str(task_id) not in dataset.tasks.entries:
        raise row.wrong("task_id", f"is {task_id!r:.100}, and no task has that id")
    if (stored := stored_suite(row, layout)) is None:
        raise BadRow("field 'test' or 'input_output' is missing")
    return str(task_id), Suite("", stored.test, pairs=stored.pairs)
