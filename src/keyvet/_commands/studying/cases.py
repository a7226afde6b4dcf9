"""The cases in an author's reply, as decision records or as Python tests, and what a program makes of them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from keyvet._cases.plan import Plan
from keyvet._commands.studying.design import Records
from keyvet._judge.removal import held_a_case
from keyvet._judge.sightings import sightings_in
from keyvet._read.files import bounds, jsontext
from keyvet._read.records import Pairs
from keyvet._read.reply.lines import shifted
from keyvet._read.reply.markup import answer_of, code_blocks
from keyvet._run.bench import Bench
from keyvet._run.subject import Variant

MOST_STARTS = 200
_ABSENT = object()


class Suite(NamedTuple):
    """`malformed` counts what was meant as a case and cannot be run as one."""

    plan: Plan
    malformed: int = 0


class Case(NamedTuple):
    """`questions` are its calls of the entry point."""

    questions: tuple[bytes, ...]
    passed: bool


def suite_in(reply: str, records: Records | None, bench: Bench) -> Suite:
    answer = answer_of(reply)
    if records is None:
        plan = bench.plan("\n".join(shifted(block.code) for block in code_blocks(answer)))
        return Suite(plan, sum(held_a_case(plan, loss) for loss in plan.salvage.losses))
    return suite_of(_records_in(answer), records, bench)


def suite_of(rows: list[Any], records: Records, bench: Bench, needs_labels: bool = True) -> Suite:
    pairs = [(_at(row, records.input), _at(row, records.label) if needs_labels else None) for row in rows]
    whole = [pair for pair in pairs if _ABSENT not in pair]
    inputs, labels = (
        [jsontext.dumps(each, True) for each in side] for side in ([[x] for x, _ in whole], [y for _, y in whole])
    )
    return Suite(bench.plan(Pairs(inputs, labels, bench.task.entry_point)), len(pairs) - len(whole))


def cases_on(source: str, plan: Plan, bench: Bench) -> dict[tuple[int, int], Case]:
    """By step and turn. A check that never calls the entry point says nothing of the task, and is no case."""
    if not plan.cases:
        return {}
    call = f"ask\ncall\n{bench.task.entry_point}\n".encode()
    seen = sightings_in(plan, bench.trace(source, plan, frozenset(), Variant()), plan.cases)
    cases = {
        (step.number, turn): Case(tuple(c.question for c in each.calls if c.question.startswith(call)), each.passed)
        for step, turns in seen.items()
        for turn, each in turns.items()
        if not step.independent
    }
    return {place: case for place, case in cases.items() if case.questions or not case.passed}


def _records_in(answer: str) -> list[Any]:
    """The longest list of objects in it; failing that, the objects that stand alone, as in a list that was cut off."""
    values = list(_values_in(answer))
    inner = [each for value in values if isinstance(value, dict) and len(value) == 1 for each in value.values()]
    lists = [each for each in (*values, *inner) if isinstance(each, list) and any(isinstance(x, dict) for x in each)]
    return max(lists, key=len, default=[value for value in values if isinstance(value, dict)])


def _values_in(text: str) -> Iterator[Any]:
    at, misses, start = 0, 0, re.compile(r"[\[{]")
    while misses < MOST_STARTS and (found := start.search(text, at)):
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
