"""What an instrumented suite calls to report each of its steps to the host."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import chain, repeat
from typing import Any, NoReturn, TypeVar

from keyvet._guest import codec, errors
from keyvet._guest.wire import Wire

Value = TypeVar("Value")

NAME, ROW_MARK = "_keyvet_", "keyvet_row"
SUITE_FILE = "<suite>"
# How pytest and unittest leave a test early.
SKIPS = ("Skipped", "SkipTest", "XFailed", "_ShouldStop")
# Values above this are reported by type alone. No repair would write one so long into a suite.
MAX_READING_BYTES = 1 << 20
_UNSEEN = object()
PROGRAMS_SKIP = "what the program did made the test skip"
UNEXPECTED_PASS = "a test that was expected to fail passed"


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


class PlainTest:
    """A test function that no framework runs. A skip of the suite's own ends that test alone."""

    def __init__(self, recorder: "Recorder") -> None:
        self.recorder = recorder

    def __enter__(self) -> None:
        self.recorder.is_own_skip = False

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        return error is not None and is_skip(error) and self.recorder.is_own_skip


class Recorder:
    """With `keep_going`, a step that fails is reported and the suite goes on, so that every case is seen."""

    def __init__(self, wire: Wire, keep_going: bool, removed: Iterable[int]) -> None:
        self._wire = wire
        self._keep_going = keep_going
        self._removed = frozenset(removed)
        self._unbuilt: set[int] = set()
        self._open: list[Step] = []
        self._reported: BaseException | None = None
        self.row: int | None = None
        self.row_being_built: int | None = None
        self.claims_made = 0
        self.entered: set[str] = set()
        # The names that the suite has taken from the program.
        self.imported: set[str] = set()
        # Whether the present test has come to a skip that the program has no say in.
        self.is_own_skip = False

    def runs(self, number: int) -> bool:
        return number not in self._removed

    def reports(self, number: int) -> bool:
        """Whether to assert on the failures that a loop has collected. With `keep_going`, each is reported already."""
        return self.runs(number) and not self._keep_going

    def test(self) -> PlainTest:
        return PlainTest(self)

    def own_skip(self, skip: Value) -> Value:
        self.is_own_skip = True
        return skip

    def no_skip(self, _skip: object) -> NoReturn:
        raise AssertionError(PROGRAMS_SKIP)

    def must_be_false(self, condition: object) -> bool:
        return self.no_skip(condition) if condition else False

    def must_be_true(self, condition: object) -> bool:
        return True if condition else self.no_skip(condition)

    def must_have_rows(self, table: Iterable[Value]) -> list[Value]:
        if rows := list(table):
            return rows
        raise AssertionError("what the program gave left a table of tests empty")

    def ending_after_skip(self, has_called: bool) -> str:
        """How a suite ends that is skipped as a whole."""
        if has_called and not self.is_own_skip:
            return "failed"
        return "passed" if self.claims_made else "skipped"

    def step(self, number: int, whole: bool = False) -> Step:
        """`whole` marks a statement that expects an exception, so that nothing inside it may be swallowed."""
        return Step(self, number, whole)

    def inputs(self, numbers: str, inputs: Iterable[Value]) -> Iterator[Value]:
        """What a comprehension builds the rows of a table from."""
        for self.row_being_built, given in _with_numbers(numbers, inputs):
            yield given

    def cell(self, row: int | None, readers: list[int], work_out: Callable[[], object]) -> object:
        """A part of a row. With `keep_going`, one that raises fails its own row, and the table is still built."""
        if row is None or not self._keep_going:
            return work_out()
        values, outer, self.row = [], self.row, row
        for reader in filter(self.runs, readers if self.runs(row) else ()):
            with self.step(reader):  # so that its calls, and its failure, are this row's
                values.append(work_out())
                break
        self.row = outer
        if not values:
            self._unbuilt.add(row)
        return values[0] if values else object()

    def rows(self, numbers: str, readers: list[int], names: int, rows: Iterable[Value]) -> Iterator[Value]:
        """The rows of a loop's table. `names` is how many values each is unpacked into, or 0 if that is not fixed."""
        for number, row in _with_numbers(numbers, rows):
            if number is None or self._can_run(number, readers, names, row):
                self.row = number
                yield row

    def parameters(self, numbers: str, readers: list[int], names: int, rows: Iterable[Any]) -> list[object]:
        """The rows of a `parametrize` table, each marked with its number. `names` is 0 if a row is one bare value."""
        pytest = import_module("pytest")
        marked = []
        for number, row in _with_numbers(numbers, rows):
            is_param = isinstance(row, type(pytest.param()))
            values = row.values if is_param else row if names else [row]
            if number is None:
                marked.append(row)
            elif self._can_run(number, readers, max(names, 1), values):
                marks = [*(row.marks if is_param else ()), getattr(pytest.mark, ROW_MARK)(number)]
                marked.append(pytest.param(*values, marks=marks, id=row.id if is_param else None))
            else:  # it keeps its place, for the sake of `ids`
                marked.append(pytest.param(*[None] * max(names, 1), marks=getattr(pytest.mark, ROW_MARK)(None), id="-"))
        return marked

    def _can_run(self, row: int, readers: list[int], names: int, values: object) -> bool:
        if not self.runs(row) or row in self._unbuilt:
            return False
        is_single = values is None or isinstance(values, int | float)
        if self._keep_going and names and (is_single or (isinstance(values, tuple | list) and len(values) != names)):
            outer, self.row = self.row, row
            for reader in filter(self.runs, readers):
                with self.step(reader):
                    raise ValueError("the row does not have one value for each name")
            self.row = outer
            return False
        return True

    def in_row(self, number: int) -> None:
        """Enter a call to a helper that holds cases, which is a row of those cases."""
        self.row = number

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
            self.claims_made += 1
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


def _with_numbers(numbers: str, rows: Iterable[Value]) -> Iterator[tuple[int | None, Value]]:
    """The table may have more rows than the text shows, and must then still run."""
    return zip(chain(map(int, numbers.split()), repeat(None)), rows, strict=False)


def _encoded(value: object) -> bytes:
    return codec.dump(codec.describe([value], MAX_READING_BYTES)[0])
