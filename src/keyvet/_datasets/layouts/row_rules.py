"""A task's rules: those of its layout, then what its text allows, then its `atol`, `compare` and `time_limit`."""

import difflib
import math
import re
from typing import Any

from msgspec.structs import replace

from keyvet._core.rules import FLOAT_NOISE, Comparison, LetterCase, Order, Rules
from keyvet._core.tasks import Task
from keyvet._datasets.files.rows import json_kind
from keyvet._datasets.layouts import fields
from keyvet._datasets.layouts.allowances import Allowances, allowances_in
from keyvet._datasets.layouts.layouts import APPS, CODE_CONTESTS, EVALPLUS, Layout
from keyvet._datasets.layouts.view import View
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.suites import assertions

MAX_TIME_LIMIT = 600

EXACT = "exact"
_WORDS: dict[str, dict[str, Any]] = {
    EXACT: {},
    "ignore_case": {"letter_case": LetterCase.IGNORED},
    "any_order": {"order": Order.ANY},
    "any_line_order": {"order": Order.ANY_LINES},
    "set": {"order": Order.SET},
    "truth": {"truth": True},
    "wrapped": {"wrapped": True},
}
_TOLERANCES = {"tolerance": ("absolute", "relative"), "abs": ("absolute",), "rel": ("relative",)}
_VOCABULARY = ", ".join([*_WORDS, *(f"{name}=NUMBER" for name in _TOLERANCES)])
_INTERACTIVE = re.compile(r"\b[Tt]his (is an interactive (problem|task)|(problem|task) is interactive)\b")
# TACO has "2 seconds" and "1 - 2 seconds".
_DURATION = re.compile(r"(?:[\d.]+ ?- ?)?(\d+\.?\d*|\.\d+) ?(?:(ms|milliseconds?)|s|secs?|seconds?)?", re.IGNORECASE)


def rules_of(row: View, layout: Layout, task: Task) -> Rules:
    rules = _with_assertions(layout.rules, row, task) if layout is EVALPLUS else layout.rules
    allowances, (is_exact, changes) = allowances_in(task.prompt), _compare(row)

    def for_task(comparison: Comparison) -> Comparison:
        comparison = Comparison() if is_exact else _allowing(comparison, allowances)
        if task.atol:
            comparison = replace(comparison, absolute=task.atol, whole_as_decimal=True)
        return replace(comparison, **changes)

    time_limit = max(rules.time_limit, _time_limit(row, layout))
    return Rules(
        for_task(rules.printed), for_task(rules.returned), rules.arguments, time_limit, _not_by_output(row, task)
    )


def _not_by_output(row: View, task: Task) -> str:
    if _INTERACTIVE.search(task.prompt):
        return "the task is interactive"
    if any(fields.text(row, name) for name in ("input_file", "output_file")):
        return "the task reads or writes a named file"
    return ""


def _with_assertions(rules: Rules, row: View, task: Task) -> Rules:
    assertion = fields.text(row, "assertion")
    if not (assertion and task.entry_point):
        return rules
    reference = task.canonical.source if task.canonical else ""
    returned = assertions.as_asserted(rules.returned, f"{assertion}\n{_asserted_in(task)}", task.entry_point, reference)
    absolute, relative = assertions.closeness(assertion)
    if (absolute or relative) and not task.atol:  # EvalPlus goes by `atol` where there is one
        returned = _loosened(returned, absolute, relative)
    arguments = assertions.argument_types(assertion, task.entry_point, task.contract)
    return replace(rules, returned=returned, arguments=arguments)


def _asserted_in(task: Task) -> str:
    """The prompt shows one assertion, which may be looser than those of the row."""
    return "\n".join(line for line in task.prompt.split("\n") if line.startswith("assert ") and parse(line))


def _allowing(comparison: Comparison, allowances: Allowances) -> Comparison:
    if allowances.any_case:
        comparison = replace(comparison, letter_case=LetterCase.IGNORED)
    return _loosened(comparison, *allowances.tolerance) if allowances.tolerance else comparison


def _loosened(comparison: Comparison, absolute: float, relative: float) -> Comparison:
    absolute, relative = max(comparison.absolute, absolute), max(comparison.relative, relative)
    return replace(comparison, absolute=absolute, relative=relative, whole_as_decimal=True)


def _compare(row: View) -> tuple[bool, dict[str, Any]]:
    """Whether the field `compare` starts from an exact comparison, and the attributes that it sets."""
    value = row.get("compare")
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = " ".join(value)
    if value is not None and not isinstance(value, str):
        raise row.wrong("compare", f"must be text, such as 'ignore_case tolerance=1e-6', not {json_kind(value)}")
    words = "=".join(map(str.strip, (value or "").split("="))).lower().replace(",", " ").split()
    changes: dict[str, Any] = {}
    for word in words:
        for attribute, setting in _meaning(row, word).items():
            if changes.setdefault(attribute, setting) != setting:
                raise row.wrong("compare", f"has {word!r:.60}, which contradicts a word before it")
    if "whole_as_decimal" in changes:  # a tolerance takes the place of any other
        changes = {"absolute": 0.0, "relative": FLOAT_NOISE} | changes
    return EXACT in words, changes


def _meaning(row: View, word: str) -> dict[str, Any]:
    if word in _WORDS:
        return _WORDS[word]
    name, _, number = word.partition("=")
    if name not in _TOLERANCES:
        close = difflib.get_close_matches(name, [*_WORDS, *_TOLERANCES], n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {_VOCABULARY}"
        raise row.wrong("compare", f"has the unknown word {word!r:.60}; {hint}")
    try:
        size = float(number)
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise row.wrong("compare", f"has {word!r:.60}; give a number that is not negative, such as {name}=1e-6")
    return dict.fromkeys(_TOLERANCES[name], size) | {"whole_as_decimal": True}


def _time_limit(row: View, layout: Layout) -> float:
    value = row.get("time_limit")
    if value is None or (isinstance(value, str) and not value.strip()):
        return 0.0
    is_object = isinstance(value, str) and value.lstrip().startswith("{")
    seconds = _seconds(fields.structure(row, "time_limit") if is_object else value)
    if 0 < seconds <= MAX_TIME_LIMIT:
        return float(seconds)
    if layout in (APPS, CODE_CONTESTS):  # their limits were copied from web pages, and some say nothing
        return 0.0
    raise row.wrong("time_limit", f"must be a number of seconds above 0 and at most {MAX_TIME_LIMIT}, such as 2.5")


def _seconds(value: object) -> float:
    """0 for a value that is no duration."""
    if isinstance(value, dict):  # CodeContests has a protobuf Duration
        return min(_seconds(value.get("seconds")), MAX_TIME_LIMIT + 1) + min(_seconds(value.get("nanos")), 1e9) / 1e9
    if isinstance(value, str) and (found := _DURATION.fullmatch(value.strip().partition("\n")[0][:100])):
        return float(found[1]) / (1000 if found[2] else 1)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else 0
