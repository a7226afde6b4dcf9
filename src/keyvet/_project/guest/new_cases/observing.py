"""Read what a test could assert about a value: itself, its public attributes, its items, or the state that it holds.

Each *observation* is an expression with the text of its value. That text is a literal, or `<Name>` for an object of
another class. Paths, dates and addresses that differ from run to run are masked.
"""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections import deque
from collections.abc import Iterator as AnyIterator
from collections.abc import Mapping, Sized
from contextlib import suppress
from inspect import isclass, iscoroutinefunction, isfunction, ismodule, isroutine
from itertools import islice
from types import GeneratorType
from typing import Any, Collection, Iterator, NamedTuple

from ..job import Job
from ..running.failures import is_deliberate
from ..values import literal_of, value_of
from .state import state_of_path, state_of_tool

# Stands for the part of a text that depends on the run or on the machine.
MASK = "<varies>"
MAX_OBSERVATIONS = 600
MAX_ITEMS = 60
MAX_OBJECTS_IN_A_LIST = 3
MAX_DEPTH = 3
MAX_TEXT = 300_000
_STRING = re.compile(r"""b?(['"])(?:\\.|(?!\1)[^\\])*\1""")
# The class in which pytest gives what the project printed. Before pytest 8 it is no named tuple.
_PRINTED = "CaptureResult"
# The attributes of these packages' objects are the test's own doing.
_TOOLS = {
    "_pytest",
    "pytest",
    "unittest",
    "mock",
    "logging",
    "threading",
    "io",
    "_io",
    "tempfile",
    "sqlite3",
    "pathlib",
}


class _Subject(NamedTuple):
    """A value to read. It `is_fresh` if nothing else holds it, so that it may be used up."""

    expression: str
    value: Any
    depth: int = 0
    is_fresh: bool = False


class Observer:
    """Makes observations. It `saw_a_crash` once it has met an exception that nobody raised on purpose."""

    def __init__(self, job: Job) -> None:
        self.saw_a_crash = False
        self._job = job
        self._scratch = tempfile.gettempdir()
        folders = "|".join(map(re.escape, (job.visible, self._scratch)))
        paths = rf"({folders})(/[\w./@+-]*)?(?![\w-])"
        # A file's time does not move with the clock, so any date in this year is masked.
        dates = rf"(\d\d?[-/. ]|[A-Z][a-z]+,? )*(?<!\d){time.gmtime().tm_year}(?!\d)([-/.:T ]\d+)*"
        self._varying = re.compile(rf"{paths}|{dates}|(?<= at )0x[0-9a-f]+|(?<= id=')\d+")
        self._hints = (job.visible, self._scratch, str(time.gmtime().tm_year), " at 0x", " id=")

    def masked(self, text: str) -> str:
        return self._varying.sub(MASK, text) if any(hint in text for hint in self._hints) else text

    def text_of(self, value: Any) -> str:
        if issubclass(type(value), str):  # which may be long, since only the part that differs is ever shown
            return repr(self.masked(str.__getitem__(value, slice(MAX_TEXT))))
        if type(value) is bytes:
            return repr(self.masked(value[:MAX_TEXT].decode("latin-1")).encode("latin-1"))
        literal = literal_of(value)
        if literal and any(hint in literal for hint in self._hints):
            return _STRING.sub(lambda found: self.text_of(value_of(found[0])), literal)
        return literal or f"<{type(value).__name__}>"

    def observe(self, values: Mapping[str, Any], fresh: str = "", readers: Collection[str] = ()) -> dict[str, str]:
        """The observations of some values, the outermost first. An object that several of them hold is read once.

        Nothing else holds the value of the `fresh` expression. The `readers` are methods that may be called.
        """
        found: dict[str, str] = {}
        seen: dict[int, object] = {}
        waiting = deque(_Subject(expression, value, 0, expression == fresh) for expression, value in values.items())
        while waiting and len(found) < MAX_OBSERVATIONS:
            subject = waiting.popleft()
            text = self.text_of(subject.value)
            if _has_fields(subject.value) and subject.depth == 0:  # which read better than its items do
                text = f"<{type(subject.value).__name__}>"
            found[subject.expression] = text
            has_parts = text.startswith("<") or (subject.depth == 0 and self._is_temporary(subject.value))
            if has_parts and subject.depth < MAX_DEPTH and id(subject.value) not in seen:
                seen[id(subject.value)] = subject.value
                with suppress(Exception):
                    waiting.extend(self._parts_of(subject, readers))
        return found

    def _is_temporary(self, value: Any) -> bool:
        """Whether a value is a path in the temporary folder."""
        if type(value) is str or issubclass(type(value), os.PathLike):
            with suppress(Exception):
                return bool(os.fspath(value).startswith(self._scratch + os.sep))
        return False

    def _parts_of(self, subject: _Subject, readers: Collection[str]) -> Iterator[_Subject]:
        expression, value, depth, is_fresh = subject
        if self._is_temporary(value):
            yield from (_Subject(*each) for each in state_of_path(expression, value))
            return
        yield from (_Subject(*each) for each in state_of_tool(expression, value))
        if _is_a_tool(value):
            return
        if isinstance(value, BaseException):
            self.saw_a_crash |= value.__traceback__ is not None and not is_deliberate(value)
        if _has_own_text(value):
            yield _Subject(f"str({expression})", str(value), MAX_DEPTH)
        if isinstance(value, AnyIterator):
            if is_fresh:
                yield from _items_of(expression, value, depth)
            return
        is_own = any(kind.__module__.partition(".")[0] in self._job.packages for kind in type(value).__mro__)
        if depth == 0 or (depth == 1 and is_own):
            yield from _attributes_of(expression, value, depth)
            if not isinstance(value, (list, tuple, dict, set)):
                yield from _results_of(expression, value, depth, readers)
        if isinstance(value, Sized) and not (_has_fields(value) and depth == 0):
            yield from _items_of(expression, value, depth)


def _results_of(expression: str, value: Any, depth: int, readers: Collection[str]) -> Iterator[_Subject]:
    for name in readers:
        method = getattr(type(value), name, None)
        if isfunction(method) and not iscoroutinefunction(method):
            with suppress(Exception):
                yield _Subject(f"{expression}.{name}()", method(value), min(depth + 1, MAX_DEPTH - 1), True)


def _attributes_of(expression: str, value: Any, depth: int) -> Iterator[_Subject]:
    for name in dir(value):
        if name.startswith("_") or not name.isidentifier():
            continue
        with suppress(Exception):
            attribute = getattr(value, name)
            if not callable(attribute):
                is_fresh = type(attribute) is GeneratorType and isinstance(getattr(type(value), name, None), property)
                yield _Subject(f"{expression}.{name}", attribute, depth + 1, is_fresh)


def _items_of(expression: str, value: Any, depth: int) -> Iterator[_Subject]:
    items = list(islice(value, MAX_ITEMS + 1))
    if isinstance(value, Sized):
        yield _Subject(f"len({expression})", len(value))
    if isinstance(value, Mapping):
        for key in items[:MAX_ITEMS]:
            if literal_of(key) and not str(key).startswith("_"):
                yield _Subject(f"{expression}[{key!r}]", value[key], depth + 1)
        yield _Subject(f"set({expression})", set(islice(value, MAX_OBSERVATIONS)), MAX_DEPTH)
        return
    if len(items) > MAX_ITEMS or isinstance(value, (set, frozenset)):
        return
    listed = expression if isinstance(value, (list, tuple)) else f"list({expression})"
    if literal_of(items):
        yield _Subject(f"list({expression})", items)
        return
    if not isinstance(value, Sized):
        yield _Subject(f"len({listed})", len(items))
    if all(map(_has_own_text, items)):
        yield _Subject(f"[str(each) for each in {expression}]", list(map(str, items)))
    for index, item in enumerate(items[:MAX_OBJECTS_IN_A_LIST]):
        yield _Subject(f"{listed}[{index}]", item, depth + 1)


def _has_fields(value: Any) -> bool:
    return type(value).__name__ == _PRINTED or (issubclass(type(value), tuple) and hasattr(value, "_fields"))


def _has_own_text(value: Any) -> bool:
    """Whether `str` of a value is meant for people, and is not its `repr`."""
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]) and not isinstance(value, Sized)


def _is_a_tool(value: Any) -> bool:
    if type(value).__name__ == _PRINTED:
        return False
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return isclass(value) or ismodule(value) or isroutine(value) or any(package in _TOOLS for package in packages)
