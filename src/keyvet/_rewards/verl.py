"""A reward function for verl."""

import dataclasses
import math
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from keyvet._core import jsontext
from keyvet._core.errors import InputError, KeyvetError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Row
from keyvet._reporting.run_context import Options
from keyvet._rewards.grader import Grader
from keyvet._rewards.marking import BAD_TASK, FAULT, Grade, no_verdict

# A machine that is out of memory or processes needs a moment.
PAUSES_SECONDS = (1.0, 5.0)
_LIMITS = frozenset(field.name for field in dataclasses.fields(Limits))
_OPTIONS = frozenset({"jobs", "isolation", "shared_process"})
_VERLS_OWN = frozenset({"reward_router_address", "reward_model_tokenizer"})
_TASK_FIELDS = (
    *("prompt", "entry_point", "starter_code", "canonical_solution"),
    *("atol", "compare", "time_limit", "checker"),
)
# What verl's `prime_code` gives each case.
TIME_LIMIT = 5

# verl calls a bare function, so the workers that stay warm have nowhere else to live.
_graders: dict[object, Grader] = {}


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: str | Mapping[str, Any],
    extra_info: Mapping[str, Any] | None = None,
    *,
    share: bool = False,
    fallback_score: float | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """verl cannot take "no verdict", so that raises, unless there is a `fallback_score`.

    `settings` are `jobs`, `isolation`, `shared_process` and the fields of `Limits`.
    """
    grader = _grader(bool(share), settings)
    try:
        grade = _patiently(grader, _row(ground_truth, extra_info or {}), solution_str)
    except _Unreadable as problem:
        grade = no_verdict(BAD_TASK, str(problem))
    score = fallback_score if grade.reward is None else grade.reward
    if score is None:
        error = InputError if grade.reason == BAD_TASK else KeyvetError
        raise error(
            f"no verdict on a reply for {data_source!r:.100} ({grade.reason}): {grade.detail}. "
            "To train on all the same, set fallback_score in reward_kwargs"
        )
    # verl wants the same keys each time, and averages all that is not text.
    return {"score": float(score), "verdict": grade.verdict, "reason": grade.reason or ""}


class _Unreadable(Exception):
    pass


def _patiently(grader: Grader, row: Row, reply: str) -> Grade:
    [grade] = grader.grade(row, [reply])
    for pause in PAUSES_SECONDS:
        if grade.reason == FAULT:
            time.sleep(pause)
            [grade] = grader.grade(row, [reply])
    return grade


def _grader(share: bool, settings: Mapping[str, Any]) -> Grader:
    # Another version of verl may pass more of its own, which must not stop a run.
    if unknown := sorted(settings.keys() - _LIMITS - _OPTIONS - _VERLS_OWN):
        warnings.warn(f"keyvet has no setting {unknown[0]!r}, and ignores it", stacklevel=3)
    limits = Limits(**{name: settings[name] for name in _LIMITS & settings.keys()})
    chosen = {name: settings[name] for name in _OPTIONS & settings.keys()}
    options = Options(limits=limits, skip_bad_rows=True, **chosen)
    key = share, options
    return _graders.get(key) or _graders.setdefault(key, Grader(share=share, options=options))


def _row(ground_truth: Any, extra_info: Mapping[str, Any]) -> Row:
    try:
        truth = jsontext.loads(ground_truth) if isinstance(ground_truth, str) else ground_truth
    except (ValueError, RecursionError) as error:
        raise _Unreadable(f"ground_truth is not valid JSON: {error}") from None
    if not isinstance(truth, Mapping) or all(truth.get(name) is None for name in ("assert_case", "inputs")):
        raise _Unreadable("ground_truth must be an object with 'inputs' and 'outputs', or with 'assert_case'")
    truth = {name: _plain(value) for name, value in truth.items()}
    row = {name: extra_info[name] for name in _TASK_FIELDS if isinstance(extra_info.get(name), str | int | float)}
    if _holds_any(truth.get("assert_case")) or truth.get("inputs") is None:
        if _holds_any(truth.get("inputs")) or _holds_any(truth.get("outputs")):
            # verl would hold the program to both, so one alone could pay a wrong program.
            raise _Unreadable("ground_truth may hold 'assert_case', or 'inputs' and 'outputs', but not both")
        return row | {"test_list": truth.get("assert_case")}
    pairs = {name: truth.get(name) for name in ("inputs", "outputs", "fn_name")}
    # As an APPS row: verl's judge descends from that of APPS, and has its imports and its comparison.
    return (
        {"time_limit": TIME_LIMIT}
        | row
        | {"problem_id": 0, "input_output": _decoded(pairs) if pairs["fn_name"] else pairs}
    )


def _plain(value: Any) -> Any:
    """A Parquet column of both kinds has None or NaN for what a row lacks, and arrays for lists."""
    if isinstance(value, float) and math.isnan(value):
        return None
    return value.tolist() if hasattr(value, "tolist") else value


def _holds_any(items: Any) -> bool:
    """verl pads the lists of the kind that is not in use."""
    return any(map(_plain, items)) if isinstance(items, list | tuple) else bool(items)


def _decoded(pairs: Row) -> Row:
    """verl keeps a call's arguments as text, the JSON of one on each line, and its result as JSON text."""
    inputs, outputs = pairs["inputs"], pairs["outputs"]
    if not (isinstance(inputs, list) and isinstance(outputs, list) and all(isinstance(each, str) for each in inputs)):
        return pairs
    try:
        calls = [[jsontext.loads(line) for line in text.split("\n") if line.strip()] for text in inputs]
    except (ValueError, RecursionError) as error:
        raise _Unreadable(f"with 'fn_name', each line of an input must be JSON: {error}") from None
    return pairs | {"inputs": calls, "outputs": [*map(_result, outputs)]}


def _result(output: object) -> object:
    with suppress(ValueError, RecursionError):
        return jsontext.loads(output) if isinstance(output, str) else output
    return output
