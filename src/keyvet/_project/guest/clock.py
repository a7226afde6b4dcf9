"""Move the date that Python code sees, to find the tests that pass only today."""

from __future__ import annotations

import datetime
import gc
import sys
import time
from typing import Any, Callable


def move_clock(seconds: float) -> None:
    """Make `time` and `datetime` run this far ahead. Call it before anything has imported their functions."""
    real = time.time

    def now() -> float:
        return real() + seconds

    def at_now(convert: Callable[[float], Any]) -> Any:
        return _Function(lambda moment=None: convert(now() if moment is None else moment))

    strftime, localtime = time.strftime, time.localtime
    vars(time).update(
        time=_Function(now),
        time_ns=_Function(lambda: int(now() * 1e9)),
        strftime=_Function(lambda form, moment=None: strftime(form, moment or localtime(now()))),
        **{name: at_now(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
    )
    # The classes themselves are changed, since a subclass would fail checks of type and could not be pickled.
    utc = datetime.timezone.utc
    _set_method(datetime.date, "today", lambda cls: cls.fromtimestamp(now()))
    _set_method(datetime.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz))
    _set_method(datetime.datetime, "utcnow", lambda cls: cls.fromtimestamp(now(), utc).replace(tzinfo=None))
    sys._clear_type_cache()


class _Function:
    """A function that, like a built-in one, does not become a method when a class keeps it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def _set_method(kind: type, name: str, function: Callable[..., Any]) -> None:
    gc.get_referents(vars(kind))[0][name] = classmethod(function)
