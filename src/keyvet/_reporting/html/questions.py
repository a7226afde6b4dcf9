"""What the page shows of the questions: an entry for each task that has any, and the detail that it opens to."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import Struct

from keyvet._core.tasks import Row
from keyvet._reporting.html.suites import TaskNotes
from keyvet._reporting.questions import QUESTION_ROWS, Question
from keyvet._reporting.rows import read_rows


class AskedTask(Struct):
    """A task's line among the questions."""

    task: str


class TaskQuestions(Struct):
    """A task's text and its questions."""

    task: str
    text: str
    contract: str
    questions: list[Row]


def questions_in(files: Mapping[str, Path], notes: TaskNotes) -> Iterator[tuple[AskedTask, TaskQuestions]]:
    for task, questions in groupby(read_rows(files[QUESTION_ROWS], Question), key=lambda each: str(each.task_id)):
        # The id goes as text, since a browser would round a long number.
        rows = [msgspec.to_builtins(each) | {"task_id": task} for each in questions]
        yield AskedTask(task), TaskQuestions(task, notes[task].text, notes[task].contract, rows)


def suspects_in(files: Mapping[str, Path], limit: int) -> list[Question]:
    """The first few questions on suspect references, which come before all others of their tasks."""
    suspects = []
    for question in read_rows(files[QUESTION_ROWS], Question):
        if question.is_suspect:
            suspects.append(question)
        if len(suspects) == limit:
            break
    return suspects
