"""A reward function for verl. A sample is read as a row of verl's own layout, so it is judged as `audit` judges it."""

import asyncio
import dataclasses
import inspect
import time
import warnings
from collections.abc import Awaitable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from keyvet._core.errors import InputError, KeyvetError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Row
from keyvet._datasets.layouts.public import EXTRA_INFO_FIELDS, VERL
from keyvet._datasets.layouts.suites import is_about_code
from keyvet._datasets.rows.messages import from_array
from keyvet._datasets.rows.view import RowView
from keyvet._execution.verdicts import Verdict
from keyvet._reporting.options import Options
from keyvet._rewards.grader import Grader
from keyvet._rewards.grades import BAD_TASK, FAULT, Grade, no_verdict
from keyvet._rewards.probe.reward_function import RewardFunction, load_function

# The pauses before each new attempt after a fault. A machine that is out of memory or processes needs a moment.
PAUSE_SECONDS = (1.0, 5.0)
_LIMITS = frozenset(field.name for field in dataclasses.fields(Limits))
_OPTIONS = frozenset({"jobs", "isolation", "shared_process", "languages", "python", "toolchains", "headers"})
# What verl itself passes to every reward function.
_VERLS_OWN = frozenset({"reward_router_address", "reward_model_tokenizer"})
VERLS_SCORER = "verl.utils.reward_score:default_compute_score"
NOT_CODE = "not_code"

# verl calls a bare function, so the workers that stay warm have nowhere else to live.
_graders: dict[object, Grader] = {}


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: object,
    extra_info: Mapping[str, Any] | None = None,
    *,
    share: bool = False,
    fallback_score: float | None = None,
    other_scorer: str | RewardFunction = VERLS_SCORER,
    **settings: Any,
) -> dict[str, Any]:
    """Score one reply, as verl's `custom_reward_function`.

    verl cannot take "no verdict", so that raises, unless there is a `fallback_score`. A sample that is not about code
    goes to `other_scorer`, which may be named as `module:function` or `file.py:function`.
    `settings` are the fields of `Limits`, and those of `Options` that say how programs are run.
    """
    row = _as_row(data_source, ground_truth, extra_info or {})
    if is_about_code(RowView(row, {}), VERL):
        grade = _grade_with_pauses(_grader_for(bool(share), settings), row, solution_str)
    else:
        sample = {"data_source": data_source, "solution_str": solution_str, "ground_truth": ground_truth}
        sample |= {"extra_info": extra_info} | {name: settings[name] for name in _VERLS_OWN & settings.keys()}
        try:
            return _score_elsewhere(other_scorer, sample)
        except _NoScorer as why:
            grade = no_verdict(BAD_TASK, f"ground_truth holds no tests of code, and {why}")
    score = fallback_score if grade.reward is None else grade.reward
    if score is None:
        error = InputError if grade.reason == BAD_TASK else KeyvetError
        raise error(
            f"no verdict on a reply for {data_source!r:.100} ({grade.reason}): {grade.detail}. "
            "To train on all the same, set fallback_score in reward_kwargs"
        )
    return _result(score, grade.verdict == Verdict.PASS, grade.verdict, grade.reason or "")


class _NoScorer(Exception):
    """There is nothing to score a sample that is not about code."""


def _result(score: Any, accuracy: Any, verdict: str, reason: str) -> dict[str, Any]:
    """verl wants the same keys for every sample. It averages all that is not text, and filters groups by `acc`."""
    return {"score": float(score), "acc": float(accuracy), "verdict": verdict, "reason": reason}


def _as_row(data_source: object, ground_truth: object, extra_info: Mapping[str, Any]) -> Row:
    """verl adds things of its own to `extra_info`, which would make each reply's task look like a new one."""
    known = {
        name: extra_info[name] for name in EXTRA_INFO_FIELDS if isinstance(extra_info.get(name), str | int | float)
    }
    truth = from_array(ground_truth)
    if isinstance(truth, Mapping):
        truth = {name: from_array(value) for name, value in truth.items()}
    return {"data_source": str(data_source), "reward_model": {"ground_truth": truth}, "extra_info": known}


def _score_elsewhere(scorer: str | RewardFunction, sample: Row) -> dict[str, Any]:
    function = _load_scorer(scorer) if isinstance(scorer, str) else scorer
    try:
        result = function(**sample)
    except NotImplementedError as error:  # as verl's own says of a data source that it does not know
        raise _NoScorer(f"other_scorer refuses it ({error})") from None
    if inspect.isawaitable(result):
        result = asyncio.run(_awaited(result))
    if isinstance(result, Mapping):
        return _result(result["score"], result.get("acc", result["score"]), Verdict.NONE.value, NOT_CODE)
    score = result[0] if isinstance(result, list | tuple) else result
    return _result(score, score, Verdict.NONE.value, NOT_CODE)


async def _awaited(result: Awaitable[object]) -> object:
    return await result


@cache
def _load_scorer(name: str) -> RewardFunction:
    if name == VERLS_SCORER and not find_spec("verl"):
        raise _NoScorer("verl is not installed to score it; name an other_scorer")
    try:
        return load_function(name)
    except (ImportError, AttributeError, TypeError, ValueError, OSError) as error:
        raise InputError(f"other_scorer {name!r:.200} cannot be loaded as module:function: {error}") from error


def _grade_with_pauses(grader: Grader, row: Row, reply: str) -> Grade:
    [grade] = grader.grade(row, [reply])
    for pause in PAUSE_SECONDS:
        if grade.reason == FAULT:
            time.sleep(pause)
            [grade] = grader.grade(row, [reply])
    return grade


def _grader_for(share: bool, settings: Mapping[str, Any]) -> Grader:
    """Gives the grader that has these settings, and makes it if this is the first call with them."""
    # Another version of verl may pass more of its own, which must not stop a run.
    unknown = sorted(settings.keys() - _LIMITS - _OPTIONS - _VERLS_OWN)
    if unknown:
        warnings.warn(f"keyvet has no setting {unknown[0]!r}, and ignores it", stacklevel=3)
    limits = Limits(**{name: settings[name] for name in _LIMITS & settings.keys()})
    chosen = {name: settings[name] for name in _OPTIONS & settings.keys()}
    options = Options(limits=limits, skip_bad_rows=True, **chosen)
    key = share, options
    if key not in _graders:
        _graders.setdefault(key, Grader(share=share, options=options))  # another thread may have been quicker
    return _graders[key]
