"""A task's answer key, in a form that can take replies one at a time."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._core.tasks import Program, Row, Task
from keyvet._datasets.dataset import read_drafts
from keyvet._datasets.drafts import Draft
from keyvet._datasets.files.rows import BadRow, Rows
from keyvet._datasets.layouts.layouts import LAYOUTS, recognise
from keyvet._datasets.layouts.renaming import Renaming
from keyvet._datasets.own_programs import OwnPrograms

SUITE_FIELDS = ("test", "input_output", "test_list", "test_cases", "base_input", "public_tests")


class Key(Struct, frozen=True):
    task: Task
    layout: str
    # What a reply that is only a body continues.
    stub: str

    def program_in(self, reply: str) -> str:
        layout = next(each for each in LAYOUTS if each.name == self.layout)
        return Draft(self.task, layout, self.stub, [], OwnPrograms()).completed(Program("", reply)).source


def read_keys(tasks: Rows, suites: Rows | None, skip_bad_rows: bool, fields: Mapping[str, str]) -> list[Key]:
    return [Key(each.task, each.layout.name, each.stub) for each in read_drafts(tasks, suites, skip_bad_rows, fields)]


def key_in_row(row: Row, fields: Mapping[str, str]) -> Key:
    """The row needs no id. A suite that is null is no error: a mixed data set has rows that are not about code."""
    try:
        [key] = read_keys([row | {"task_id": 0}], None, False, fields)
    except InputError as error:
        raise InputError(str(error).partition(": ")[2]) from None
    view = Renaming(fields).view("tasks", row, is_all_text=False)
    if not key.task.suites and not any(view.column(field) and view.get(field) is None for field in SUITE_FIELDS):
        raise InputError(
            "it has no 'test' or 'input_output'; if its suite has another name, give Options(fields={'test': NAME})"
        )
    return key


def id_in_row(row: Mapping[str, Any], renaming: Renaming) -> object:
    try:
        view = renaming.view("tasks", dict(row), is_all_text=False)
        recognise(view)
        if (task_id := view.get("task_id")) is None:
            raise InputError("it has no 'task_id'; if its id has another name, give Options(fields={'task_id': NAME})")
    except BadRow as problem:
        raise InputError(str(problem)) from None
    return task_id
