"""Call a reward function once, and read a score from whatever it gives."""

import inspect
import math
import os
import reprlib
import traceback
from collections.abc import Awaitable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from keyvet._rewards.probe.loading import Reward

SCORE_NAMES = ("score", "reward", "passed")
MAX_CHARACTERS = 300


class Ending(StrEnum):
    SCORED = "scored"
    NO_VERDICT = "no_verdict"
    UNREADABLE = "unreadable"
    RAISED = "raised"
    DIED = "died"
    TIMED_OUT = "timed_out"


class Answer(NamedTuple):
    ending: Ending
    # What the function did, in words that follow "it".
    did: str
    score: float | None = None
    printed: str = ""


def answer_of(function: Reward, arguments: list[object], keywords: dict[str, object]) -> Answer:
    pid = os.getpid()
    try:
        value = function(*arguments, **keywords)
        if inspect.isawaitable(value):
            import asyncio

            value = asyncio.run(_awaited(value))
    except BaseException as error:
        if os.getpid() != pid:  # a fork of the function's own, which must end as it would have without us
            code = error.code if isinstance(error, SystemExit) else 1
            os._exit(code if isinstance(code, int) else int(code is not None))
        return Answer(Ending.RAISED, f"raised {described(error)}")
    try:
        score = _score(value)
    except Exception:
        return Answer(Ending.UNREADABLE, f"returned {reprlib.repr(value)}, which is not one score")
    if score is None or math.isnan(score):  # TRL turns None into NaN
        return Answer(Ending.NO_VERDICT, "gave no verdict")
    if math.isinf(score):
        return Answer(Ending.UNREADABLE, f"returned {score}, which cannot be trained on")
    return Answer(Ending.SCORED, f"scored {score:g}", score)


def described(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_CHARACTERS]
    ours = os.path.dirname(__file__)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if not file.startswith(("<", ours)) and not file.endswith("importlib/__init__.py"):
            return f"{text} ({os.path.basename(file)}, line {line})"
    return text


async def _awaited(value: Awaitable[object]) -> object:
    return await value


def _score(value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return _score(next(value[name] for name in SCORE_NAMES if name in value))
    if name := next((name for name in SCORE_NAMES if hasattr(value, name)), None):
        return _score(getattr(value, name))
    if isinstance(value, tuple):  # a score, and details
        return _score(value[0])
    if isinstance(value, list) or len(getattr(value, "shape", ())) > 0:  # a batch of one
        [only] = value
        return _score(only)
    return float(value.__float__())  # float() alone would take text too
