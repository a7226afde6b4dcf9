"""Load the user's reward function, say what it takes, call it, and read a score from whatever it gives.

All of this runs in the child process that holds the function.
"""

import functools
import inspect
import math
import os
import reprlib
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from enum import StrEnum
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from keyvet._rewards.probe.hosts import CallArguments, RewardSignature

RewardFunction = Callable[..., object]

# The keys or attributes under which a function may give its score.
SCORE_NAMES = ("score", "reward", "passed")
# How much is quoted of an error, or of what the function printed.
MAX_QUOTED_CHARACTERS = 300


class CallEnding(StrEnum):
    """How a call of the function ended."""

    SCORED = "scored"
    NO_VERDICT = "no_verdict"
    UNREADABLE = "unreadable"
    RAISED = "raised"
    DIED = "died"
    TIMED_OUT = "timed_out"


class CallResult(NamedTuple):
    """What came of one call of the function."""

    ending: CallEnding
    # What the function did, in words that follow "it".
    did: str
    score: float | None = None
    # The last line that it printed.
    printed: str = ""


def load_function(name: str) -> RewardFunction:
    """Finds the function that `module:function` or `file.py:function` names, from the current folder."""
    where, _, attributes = name.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    module = _import_file(Path(where).resolve()) if where.endswith(".py") else import_module(where)
    found: object = functools.reduce(getattr, attributes.split("."), module)
    if not callable(found):
        raise TypeError(f"{attributes} is a {type(found).__name__}, not a function")
    return found


def _import_file(path: Path) -> ModuleType:
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    if root != path.parent and path.exists():  # its relative imports need its package
        return import_module(".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"))
    spec = spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)  # process pools find functions by their module's name
    spec.loader.exec_module(module)
    return module


def signature_of(function: RewardFunction) -> RewardSignature:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # as for some compiled functions
        parameters = [inspect.Parameter("columns", inspect.Parameter.VAR_KEYWORD)]
    bound = function.keywords if isinstance(function, functools.partial) else {}
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    named = [each for each in named if each.name not in bound]
    return RewardSignature(
        names=[each.name for each in named],
        required=[each.name for each in named if each.default is each.empty],
        settings=[each.name for each in named if _is_setting(each.default)],
        positional_only=[each.name for each in named if each.kind is each.POSITIONAL_ONLY],
        takes_any_keyword=any(each.kind is each.VAR_KEYWORD for each in parameters),
        words=list(dict.fromkeys(_words_in(_code_of(function)))),
    )


def _is_setting(default: object) -> bool:
    return isinstance(default, int | float) or (isinstance(default, str) and bool(default))


def _code_of(function: RewardFunction) -> object:
    """Gives the code object behind a function's decorators and partials, or None if it has none."""
    function = inspect.unwrap(function)
    while isinstance(function, functools.partial):
        function = inspect.unwrap(function.func)
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def _words_in(constant: object) -> Iterator[str]:
    """Gives the strings in a function's code that could be the names of columns."""
    if isinstance(constant, CodeType):
        yield from _words_in(constant.co_consts)
    elif isinstance(constant, tuple):
        for each in constant:
            yield from _words_in(each)
    elif isinstance(constant, str) and constant.isidentifier():
        yield constant


def call_function(function: RewardFunction, call: CallArguments) -> CallResult:
    pid = os.getpid()
    try:
        value = function(*call.arguments, **call.keywords)
        if inspect.isawaitable(value):
            import asyncio  # late, since it is slow to import and few functions need it

            value = asyncio.run(_await(value))
    except BaseException as error:
        if os.getpid() != pid:  # a fork of the function's own, which must end as it would have without us
            os._exit(_exit_status(error))
        return CallResult(CallEnding.RAISED, f"raised {describe_error(error)}")
    try:
        score = _score_in(value)
    except Exception:
        return CallResult(CallEnding.UNREADABLE, f"returned {reprlib.repr(value)}, which is not one score")
    if score is None or math.isnan(score):  # TRL turns None into NaN
        return CallResult(CallEnding.NO_VERDICT, "gave no verdict")
    if math.isinf(score):
        return CallResult(CallEnding.UNREADABLE, f"returned {score}, which cannot be trained on")
    return CallResult(CallEnding.SCORED, f"scored {score:g}", score)


def describe_error(error: BaseException) -> str:
    """Gives an error's type and message, with the last line of the user's own files that it passed through."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_QUOTED_CHARACTERS]
    this_package = os.path.dirname(__file__)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if not file.startswith(("<", this_package)) and not file.endswith("importlib/__init__.py"):
            return f"{text} ({os.path.basename(file)}, line {line})"
    return text


async def _await(value: Awaitable[object]) -> object:
    return await value


def _exit_status(error: BaseException) -> int:
    """Gives the status with which Python exits when nothing catches this error."""
    if not isinstance(error, SystemExit):
        return 1
    if error.code is None:
        return 0
    return error.code if isinstance(error.code, int) else 1


def _score_in(value: Any) -> float | None:
    """Gives the one score in what a function returned, or raises if there is no such thing."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        return _score_in(next(value[name] for name in SCORE_NAMES if name in value))
    for name in SCORE_NAMES:
        if hasattr(value, name):
            return _score_in(getattr(value, name))
    if isinstance(value, tuple):  # a score, and details
        return _score_in(value[0])
    if isinstance(value, list) or len(getattr(value, "shape", ())) > 0:  # a batch of one
        [only] = value
        return _score_in(only)
    return float(value.__float__())  # float() alone would take text too
