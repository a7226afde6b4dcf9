"""What an instrumented suite calls to report each of its steps to the host."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain, repeat
from typing import Any, TypeVar

from keyvet._guest import codec, errors
from keyvet._guest.handles import as_container
from keyvet._guest.wire import Wire

Value = TypeVar("Value")

NAME, ROW_MARK = "_keyvet_", "keyvet_row"
SUITE_FILE = "<suite>"
# How pytest and unittest leave a test early.
SKIPS = ("Skipped", "SkipTest", "XFailed", "_ShouldStop")
# Values above this are reported by type alone. No repair would write one so long into a suite.
MOST_READING_BYTES = 1 << 20
_UNSEEN = object()


class Stopped(BaseException):
    """The program died or ran out of something. Not an Exception, so that a suite rarely catches it."""


def ending_of(error: BaseException) -> str:
    if isinstance(error, Stopped):
        return "stopped"
    if errors.is_foreign(error):
        return "missing_name" if vars(error).get("_keyvet_missing") else "raised"
    if isinstance(error, AssertionError | SystemExit) or type(error).__name__ == "Failed":  # pytest.fail's
        return "failed"
    return "errored"


def is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and not error.code and not errors.is_foreign(error)


def is_skip(error: BaseException) -> bool:
    return type(error).__name__ in SKIPS and not errors.is_foreign(error)


def summary_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {errors.text_of(error)}".removesuffix(": ")


class Step:
    def __init__(self, recorder: "Recorder", number: int, whole: bool) -> None:
        self.recorder = recorder
        self.number = number
        self.whole = whole
        self.row = recorder.row
        self.readings: list[list[Any]] = []
        self.operands = [_UNSEEN, _UNSEEN]

    def __enter__(self) -> None:
        self.recorder.enter(self)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        return self.recorder.leave(self, error)


class Recorder:
    """With `keep_going`, a step that fails is reported and the suite goes on, so that every case is seen."""

    def __init__(self, wire: Wire, keep_going: bool, removed: Iterable[int]) -> None:
        self._wire = wire
        self._keep_going = keep_going
        self._removed = frozenset(removed)
        self._open: list[Step] = []
        self._reported: BaseException | None = None
        self.row: int | None = None
        self.claims_made = 0
        self.entered: set[str] = set()

    def runs(self, number: int) -> bool:
        return number not in self._removed

    def step(self, number: int, whole: bool = False) -> Step:
        """`whole` marks a statement that expects an exception, so that nothing inside it may be swallowed."""
        return Step(self, number, whole)

    def rows(self, numbers: list[int], rows: Iterable[Value]) -> Iterator[Value]:
        """The suite may have changed its table in a way that the text does not show, and must then still run."""
        for number, row in zip(chain(numbers, repeat(None)), rows, strict=False):
            if number is None or self.runs(number):
                self.row = number
                yield row

    def parameters(self, numbers: list[int], names: int, rows: Iterable[Any]) -> list[object]:
        """The rows of a `parametrize` table, each marked with its number. `names` is 0 if a row is one bare value."""
        pytest = import_module("pytest")
        marked = []
        for number, row in zip(numbers, rows, strict=True):
            given = row if isinstance(row, type(pytest.param())) else pytest.param(*(row if names else [row]))
            marks = [*given.marks, getattr(pytest.mark, ROW_MARK)(number)]
            values = given.values
            if self._keep_going and len(values) != max(names, 1):  # it would keep pytest from running any test
                values, marks = (None,) * max(names, 1), [*marks, pytest.mark.skip]
            marked.append(pytest.param(*values, marks=marks, id=given.id))
        return marked

    def in_row(self, number: int) -> None:
        """Enter a call to a helper that holds cases, which is a row of those cases."""
        self.row = number

    def container(self, value: object) -> object:
        return as_container(value)

    def actual(self, value: Value) -> Value:
        self._open[-1].operands[0] = self._kept(value)
        return value

    def expected(self, value: Value) -> Value:
        self._open[-1].operands[1] = self._kept(value)
        return value

    def claim(self, value: object) -> bool:
        step, holds = self._open[-1], bool(value)
        self.claims_made += 1
        step.readings.append([holds, *step.operands])
        step.operands = [_UNSEEN, _UNSEEN]
        return holds or self._may_swallow(step)

    def enter(self, step: Step) -> None:
        self._open.append(step)
        self._wire.send(b"enter", b"%d" % step.number)

    def leave(self, step: Step, error: BaseException | None, is_test: bool = False) -> bool:
        self._open.remove(step)
        self.row = step.row
        ending, text, swallowed = "passed", "", False
        if error is not None and not (
            (is_clean_exit(error) and not is_test) or is_skip(error) or isinstance(error, GeneratorExit)
        ):
            swallowed = self._may_swallow(step)
            ending = "unwound" if error is self._reported and not swallowed else ending_of(error)
            if ending == "errored" and step.whole and errors.is_on_purpose(error, SUITE_FILE):
                ending = "failed"  # a `raise` that stands for `assert False`
            text, self._reported = summary_of(error), error
        if step.operands[0] is not _UNSEEN and ending in ("passed", "failed"):  # a method that compares by itself
            step.readings.append([ending == "passed", *step.operands])
        if not all(holds for holds, _, _ in step.readings):
            ending = "failed"  # Python would have stopped at that claim, whatever came after it
        readings = [
            [holds, *map(self._text, operands)]
            for holds, *operands in step.readings
            if self._keep_going or ending != "passed"
        ]
        self._wire.send(b"leave", codec.dump([step.number, ending, step.row, text, readings]))
        return swallowed

    def _may_swallow(self, step: Step) -> bool:
        return self._keep_going and not any(outer.whole for outer in self._open if outer is not step)

    def _kept(self, value: object) -> object:
        """When every value is reported, copy it now: a later call may change it."""
        return _encoded(value) if self._keep_going else value

    def _text(self, kept: Any) -> str | None:
        if kept is _UNSEEN:
            return None
        return (kept if self._keep_going else _encoded(kept)).decode("latin-1")


def _encoded(value: object) -> bytes:
    return codec.dump(codec.describe([value], MOST_READING_BYTES)[0])
