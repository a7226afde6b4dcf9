"""The cases in an author's reply, as decision records or as Python tests, and what a program makes of them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from keyvet._core import jsontext
from keyvet._core.tasks import Pairs
from keyvet._datasets.files import bounds
from keyvet._execution.executor import Executor
from keyvet._execution.sightings import sightings_in
from keyvet._languages.markup import answer_of, code_blocks
from keyvet._languages.python.repair.removal import held_a_case
from keyvet._languages.python.replies.lines import shifted
from keyvet._languages.python.runner.session import Variant
from keyvet._languages.python.suites.plan import Plan
from keyvet._studies.assertions import without_list_marks
from keyvet._studies.design import Records

MAX_STARTS = 200
_ABSENT = object()


class Suite(NamedTuple):
    """`malformed` counts what was meant as a case and cannot be run as one."""

    plan: Plan
    malformed: int = 0


class Case(NamedTuple):
    """`questions` are its calls of the entry point."""

    questions: tuple[bytes, ...]
    passed: bool


def suite_in(reply: str, records: Records | None, executor: Executor) -> Suite:
    answer = answer_of(reply)
    if records is None:
        blocks = code_blocks(without_list_marks(answer))
        plan = executor.plan("\n".join(shifted(block.code) for block in blocks))
        return Suite(plan, sum(held_a_case(plan, loss) for loss in plan.salvage.losses))
    return suite_of(_records_in(answer, records), records, executor)


def suite_of(rows: list[Any], records: Records, executor: Executor, needs_labels: bool = True) -> Suite:
    pairs = [(_at(row, records.input), _at(row, records.label) if needs_labels else None) for row in rows]
    whole = [pair for pair in pairs if _ABSENT not in pair]
    inputs = [jsontext.dumps([given], ensure_ascii=True) for given, _ in whole]
    labels = [jsontext.dumps(label, ensure_ascii=True) for _, label in whole]
    return Suite(executor.plan(Pairs(inputs, labels, executor.task.entry_point)), len(pairs) - len(whole))


def cases_on(source: str, plan: Plan, executor: Executor) -> dict[tuple[int, int], Case]:
    """By step and turn. A check that never calls the entry point says nothing of the task, and is no case."""
    if not plan.cases:
        return {}
    call = f"ask\ncall\n{executor.task.entry_point}\n".encode()
    seen = sightings_in(plan, executor.trace(source, plan, frozenset(), Variant()), plan.cases)
    cases = {
        (step.number, turn): Case(tuple(c.question for c in each.calls if c.question.startswith(call)), each.passed)
        for step, turns in seen.items()
        for turn, each in turns.items()
        if not step.independent
    }
    return {place: case for place, case in cases.items() if case.questions or not case.passed}


def _records_in(answer: str, records: Records) -> list[Any]:
    """The entries of its lists of records; failing that, whatever objects it has, as in a list that was cut off."""
    values = list(_values_in(answer))
    listed = [entry for value in values for entry in _listed_in(value, records)]
    entries = (entry for value in values for entry in (value if isinstance(value, list) else [value]))
    return listed or [entry for entry in entries if isinstance(entry, dict)]


def _listed_in(value: Any, records: Records) -> list[Any]:
    """A list may lie in an object that gives it a name, beside notes or other lists."""
    if isinstance(value, list) and any(_is_record(entry, records) for entry in value):
        return value
    if not isinstance(value, list | dict) or _is_record(value, records):
        return []
    parts = value.values() if isinstance(value, dict) else value
    return [entry for part in parts for entry in _listed_in(part, records)]


def _is_record(value: Any, records: Records) -> bool:
    return any(path and _at(value, path) is not _ABSENT for path in (records.input, records.label))


def _values_in(text: str) -> Iterator[Any]:
    at, misses, start = 0, 0, re.compile(r"[\[{]")
    while misses < MAX_STARTS and (found := start.search(text, at)):
        at, misses = found.end(), misses + 1
        with suppress(ValueError, RecursionError):
            value, at = json.JSONDecoder().raw_decode(text, found.start())
            misses -= 1
            if not bounds.is_too_deep(value):
                yield value


def _at(record: Any, path: str) -> Any:
    for name in filter(None, path.split(".")):
        record = record.get(name, _ABSENT) if isinstance(record, dict) else _ABSENT
    return record
