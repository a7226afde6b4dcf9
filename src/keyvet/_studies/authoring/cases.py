"""The cases in an author's reply: reading them, running them, and sorting their calls into the study's classes.

A reply holds Python tests, or JSON records that each have an input and a label. Both become a suite, and a case is
known by the calls that it makes to the entry point. A call is kept as the runner's encoded request.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keyvet._core import bigint_json
from keyvet._core.errors import InputError
from keyvet._core.observations import OutcomeKind
from keyvet._core.plans import Plan
from keyvet._core.run_options import Variant
from keyvet._core.tasks import Code, Pairs
from keyvet._datasets.files import bounds
from keyvet._execution.case_results import results_by_case
from keyvet._execution.executor import Executor
from keyvet._execution.judges import BROKEN_CODE_ERRORS
from keyvet._languages.python.programs.inspection import Parameters, is_expression, undefined_in_last_function
from keyvet._languages.python.replies.assertions import without_list_marks
from keyvet._languages.python.replies.lines import shifted
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.display import show_outcome
from keyvet._languages.python.runner.encoding import raised_in
from keyvet._languages.replies.blocks import answer_of, code_blocks
from keyvet._studies.design import InputClass, RecordPaths

# How many brackets may turn out to start no JSON value before the rest of a reply is passed over.
MAX_FALSE_STARTS = 200
_JSON_START = re.compile(r"[\[{]")
_ABSENT = object()
# A name of its own, since a predicate may call the entry point.
_PREDICATE = "keyvet_predicate"


class AuthoredSuite(NamedTuple):
    """The suite in a reply. `malformed` counts what was meant as a case and cannot be run as one."""

    plan: Plan
    malformed: int = 0


class AuthoredCase(NamedTuple):
    """One case as it ran on a program: its calls of the entry point, and whether it passed."""

    calls: tuple[bytes, ...]
    passed: bool


# The cases of a suite, by the number of their step and by their turn in any loop round it.
CasesByPlace = dict[tuple[int, int], AuthoredCase]


def suite_in_reply(reply: str, paths: RecordPaths | None, executor: Executor) -> AuthoredSuite:
    """Read a reply's records or, if the study has no `paths` for those, its Python tests."""
    answer = answer_of(reply)
    if paths is not None:
        return suite_of_records(records_in(answer, paths), paths, executor)
    blocks = code_blocks(without_list_marks(answer))
    plan = executor.plan("\n".join(shifted(block.code) for block in blocks))
    return AuthoredSuite(plan, sum(lost.held_a_case for lost in plan.unparsed))


def suite_of_records(
    records: list[Any], paths: RecordPaths, executor: Executor, needs_labels: bool = True
) -> AuthoredSuite:
    inputs, labels = [], []
    for record in records:
        argument = _value_at(record, paths.input)
        label = _value_at(record, paths.label) if needs_labels else None
        if argument is not _ABSENT and label is not _ABSENT:
            inputs.append(bigint_json.dumps([argument], ensure_ascii=True))
            labels.append(bigint_json.dumps(label, ensure_ascii=True))
    plan = executor.plan(Pairs(inputs, labels, executor.task.entry_point))
    return AuthoredSuite(plan, malformed=len(records) - len(inputs))


def run_cases(source: str, plan: Plan, executor: Executor) -> CasesByPlace:
    """Run a suite on a program. A check that passes without calling the entry point says nothing, and is no case."""
    if not plan.cases:
        return {}
    run = executor.trace(Code(source), plan, frozenset(), Variant())
    cases = {}
    for step, turns in results_by_case(plan, run, plan.cases).items():
        if step.independent:
            continue
        for turn, result in turns.items():
            sent = [call.request for call in result.calls]
            calls = tuple(each for each in sent if requests.is_call_of(each, executor.task.entry_point))
            if calls or not result.passed:
                cases[step.number, turn] = AuthoredCase(calls, result.passed)
    return cases


def records_in(answer: str, paths: RecordPaths) -> list[Any]:
    """The entries of a reply's lists of records, or else any objects that it has, as in a list that was cut off."""
    listed: list[Any] = []
    objects: list[Any] = []
    for value in _json_values_in(answer):
        listed += _listed_records(value, paths)
        entries = value if isinstance(value, list) else [value]
        objects += [entry for entry in entries if isinstance(entry, dict)]
    return listed or objects


def _listed_records(value: Any, paths: RecordPaths) -> list[Any]:
    """The entries of each list of records in a value. A list may lie in an object, beside notes or other lists."""
    if isinstance(value, list) and any(_is_record(entry, paths) for entry in value):
        return value
    if not isinstance(value, list | dict) or _is_record(value, paths):
        return []
    parts = value.values() if isinstance(value, dict) else value
    return [entry for part in parts for entry in _listed_records(part, paths)]


def _is_record(value: Any, paths: RecordPaths) -> bool:
    return any(path and _value_at(value, path) is not _ABSENT for path in (paths.input, paths.label))


def _json_values_in(text: str) -> Iterator[Any]:
    """The JSON lists and objects that stand anywhere in a text."""
    position = 0
    false_starts = 0
    while false_starts < MAX_FALSE_STARTS:
        bracket = _JSON_START.search(text, position)
        if bracket is None:
            return
        try:
            value, position = json.JSONDecoder().raw_decode(text, bracket.start())
        except (ValueError, RecursionError):
            position = bracket.end()
            false_starts += 1
            continue
        if not bounds.is_too_deep(value):
            yield value


def _value_at(record: Any, path: str) -> Any:
    for name in filter(None, path.split(".")):
        if not isinstance(record, dict):
            return _ABSENT
        record = record.get(name, _ABSENT)
    return record


class Classifier:
    """Sorts calls of the entry point into a study's classes of input.

    Each predicate becomes a function beside the reference, with the entry point's parameters, and is sent the calls.
    """

    def __init__(self, classes: list[InputClass], reference: str, parameters: Parameters) -> None:
        header = f"{reference}\ndef {_PREDICATE}({parameters.source}):"
        self._sources = {}
        for each in classes:
            if not is_expression(each.predicate, must_compile=True):
                raise InputError(f"the predicate of the class {each.name!r} is not a Python expression")
            self._sources[each.name] = f"{header}\n    return bool((\n{each.predicate}\n    ))\n"

    def check(self) -> None:
        """Refuse a predicate that uses an undefined name. The reference must already be known to load."""
        for name, source in self._sources.items():
            if "import *" in source:
                continue
            undefined = undefined_in_last_function(source)
            if undefined:
                raise InputError(f"the class {name!r} uses {min(undefined)!r}, which the reference does not define")

    def members(self, cases: Iterable[AuthoredCase], executor: Executor) -> dict[str, set[bytes]]:
        """The calls of these cases that are in each class. A call on which the predicate raises is not."""
        calls = list(dict.fromkeys(calls_of(cases)))
        redirected = [requests.redirected(call, _PREDICATE) for call in calls]
        members = {}
        for name, source in self._sources.items():
            outcomes = executor.ask_all(source, redirected)
            faults = [
                each
                for each in outcomes
                if each.kind is OutcomeKind.RAISED and raised_in(each).name in BROKEN_CODE_ERRORS
            ]
            returned = {
                call: each for call, each in zip(calls, outcomes, strict=True) if each.kind is OutcomeKind.RETURNED
            }
            # An odd input may leave a variable unset, and one reply must not keep a study from being reported.
            if faults and not returned:
                raise InputError(f"the predicate of the class {name!r} {show_outcome(faults[0])}")
            members[name] = {call for call, outcome in returned.items() if encoding.decode(outcome.value) is True}
        return members


def calls_of(cases: Iterable[AuthoredCase]) -> Iterator[bytes]:
    for case in cases:
        yield from case.calls
