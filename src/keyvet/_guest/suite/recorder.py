"""What an instrumented suite calls to report each of its steps to the host.

The host rewrites a suite before it runs. A step, such as an assert statement, becomes roughly this:

    if _keyvet_.runs(3):
        with _keyvet_.step(3):
            assert _keyvet_.claim(_keyvet_.actual(f(1)) == _keyvet_.expected(2))

A claim is the condition that an assertion tests. A reading is whether it held, with its actual and expected values.
A row is one entry of a table of cases that steps run over, and its readers are those steps. Steps and rows have
numbers, by which the host can have them left out. The host writes the names of `Recorder`'s methods into the suite.
"""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import chain, repeat
from typing import Any, NoReturn, TypeVar

from keyvet._guest.values import codec, errors
from keyvet._guest.wire import Wire

Value = TypeVar("Value")

# The name under which a suite finds its recorder.
NAME = "_keyvet_"
# The pytest mark that carries the number of a row.
ROW_MARK = "keyvet_row"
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
    """The word that tells the host how an exception ended a step or a suite."""
    if isinstance(error, Stopped):
        return "stopped"
    if errors.is_foreign(error):
        return "missing_name" if errors.is_missing_name(error) else "raised"
    if isinstance(error, AssertionError | SystemExit) or type(error).__name__ == "Failed":  # pytest.fail's
        return "failed"
    return "errored"


def is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and not error.code and not errors.is_foreign(error)


def is_skip(error: BaseException) -> bool:
    return type(error).__name__ in SKIPS and not errors.is_foreign(error)


def summary_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {errors.text_of(error)}".removesuffix(": ")


def _is_harmless(error: BaseException, is_test: bool) -> bool:
    """Whether an exception leaves a step without failing it."""
    return (is_clean_exit(error) and not is_test) or is_skip(error) or isinstance(error, GeneratorExit)


class OpenStep:
    """One run of a step that has not ended yet, with the readings that it has made."""

    def __init__(self, recorder: "Recorder", number: int, whole: bool) -> None:
        self.recorder = recorder
        self.number = number
        self.whole = whole
        self.row = recorder.row
        self.readings: list[list[Any]] = []
        # The actual and the expected value of the claim that is being worked out.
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
    """Reports the steps of one run of a suite.

    With `keep_going`, a step that fails is reported and the suite goes on, so that every case is seen. `removed` has
    the numbers of the steps and rows to leave out.
    """

    def __init__(self, wire: Wire, keep_going: bool, removed: Iterable[int]) -> None:
        self._wire = wire
        self._keep_going = keep_going
        self._removed = frozenset(removed)
        self._unbuilt_rows: set[int] = set()
        self._open: list[OpenStep] = []
        self._reported: BaseException | None = None
        self.row: int | None = None
        self.row_being_built: int | None = None
        self.claims_made = 0
        # The names of the suite's `check` and test functions that it has called itself.
        self.entered: set[str] = set()
        # The names that the suite has taken from the program.
        self.imported: set[str] = set()
        # Whether the present test has come to a skip that the program has no say in.
        self.is_own_skip = False

    def runs(self, number: int) -> bool:
        """Whether a step or a row is to be run."""
        return number not in self._removed

    def reports(self, number: int) -> bool:
        """Whether to assert on the failures that a loop has collected. With `keep_going`, each is reported already."""
        return self.runs(number) and not self._keep_going

    def test(self) -> PlainTest:
        return PlainTest(self)

    def own_skip(self, skip: Value) -> Value:
        """Pass on a skip that the suite makes whatever the program does."""
        self.is_own_skip = True
        return skip

    def no_skip(self, _skip: object) -> NoReturn:
        """Fail in place of a skip that depends on the program."""
        raise AssertionError(PROGRAMS_SKIP)

    def must_be_false(self, condition: object) -> bool:
        """Pass on a condition that depends on the program, and fail if it is true, which would lead to a skip."""
        if condition:
            self.no_skip(condition)
        return False

    def must_be_true(self, condition: object) -> bool:
        """Pass on a condition that depends on the program, and fail if it is false, which would lead to a skip."""
        if not condition:
            self.no_skip(condition)
        return True

    def must_have_rows(self, table: Iterable[Value]) -> list[Value]:
        rows = list(table)
        if not rows:
            raise AssertionError("what the program gave left a table of tests empty")
        return rows

    def ending_after_skip(self, has_called: bool) -> str:
        """How a suite ends that is skipped as a whole."""
        if has_called and not self.is_own_skip:
            return "failed"
        return "passed" if self.claims_made else "skipped"

    def step(self, number: int, whole: bool = False) -> OpenStep:
        """A context that reports one run of a step.

        `whole` marks a statement that expects an exception, so that nothing inside it may be swallowed.
        """
        return OpenStep(self, number, whole)

    def inputs(self, numbers: str, inputs: Iterable[Value]) -> Iterator[Value]:
        """Yield what a comprehension builds the rows of a table from, noting which row each is for."""
        for number, given in _with_numbers(numbers, inputs):
            self.row_being_built = number
            yield given

    def cell(self, row: int | None, readers: list[int], work_out: Callable[[], object]) -> object:
        """Work out a part of a row. With `keep_going`, one that raises fails its row, and the table is still built."""
        if row is None or not self._keep_going:
            return work_out()
        if self.runs(row):
            outer_row = self.row
            self.row = row
            for reader in filter(self.runs, readers):
                value: object = _UNSEEN
                with self.step(reader):  # so that its calls, and its failure, are this row's
                    value = work_out()
                if value is not _UNSEEN:
                    self.row = outer_row
                    return value
            self.row = outer_row
        self._unbuilt_rows.add(row)
        return object()

    def rows(self, numbers: str, readers: list[int], names: int, rows: Iterable[Value]) -> Iterator[Value]:
        """Yield the rows of a loop's table. `names` is how many values each is unpacked into, or 0 if not fixed."""
        for number, row in _with_numbers(numbers, rows):
            if number is None or self._can_run(number, readers, names, row):
                self.row = number
                yield row

    def parameters(self, numbers: str, readers: list[int], names: int, rows: Iterable[Any]) -> list[object]:
        """The rows of a `parametrize` table, each marked with its number. `names` is 0 if a row is one bare value."""
        pytest = import_module("pytest")
        width = max(names, 1)
        marked = []
        for number, row in _with_numbers(numbers, rows):
            if number is None:
                marked.append(row)
                continue
            if isinstance(row, type(pytest.param())):
                values, marks, row_id = row.values, row.marks, row.id
            else:
                values = row if names else [row]
                marks, row_id = (), None
            row_mark = getattr(pytest.mark, ROW_MARK)
            if self._can_run(number, readers, width, values):
                marked.append(pytest.param(*values, marks=[*marks, row_mark(number)], id=row_id))
            else:  # it keeps its place, for the sake of `ids`
                marked.append(pytest.param(*[None] * width, marks=row_mark(None), id="-"))
        return marked

    def _can_run(self, row: int, readers: list[int], names: int, values: object) -> bool:
        """Whether to run a row. With `keep_going`, one that cannot be unpacked is reported as failing, and left out."""
        if not self.runs(row) or row in self._unbuilt_rows:
            return False
        if not (self._keep_going and names):
            return True
        is_single = values is None or isinstance(values, int | float)
        has_wrong_length = isinstance(values, tuple | list) and len(values) != names
        if not (is_single or has_wrong_length):
            return True
        outer_row = self.row
        self.row = row
        for reader in filter(self.runs, readers):
            with self.step(reader):
                raise ValueError("the row does not have one value for each name")
        self.row = outer_row
        return False

    def in_row(self, number: int) -> None:
        """Enter a call to a helper that holds cases, which is a row of those cases."""
        self.row = number

    def actual(self, value: Value) -> Value:
        self._open[-1].operands[0] = self._keep_operand(value)
        return value

    def expected(self, value: Value) -> Value:
        self._open[-1].operands[1] = self._keep_operand(value)
        return value

    def claim(self, value: object) -> bool:
        """Record whether an assertion's condition holds. Gives True if the suite is to go on."""
        step = self._open[-1]
        holds = bool(value)
        self.claims_made += 1
        step.readings.append([holds, *step.operands])
        step.operands = [_UNSEEN, _UNSEEN]
        return holds or self._may_swallow(step)

    def enter(self, step: OpenStep) -> None:
        self._open.append(step)
        self._wire.send(b"enter", b"%d" % step.number)

    def leave(self, step: OpenStep, error: BaseException | None, is_test: bool = False) -> bool:
        """Report how a step ended. Gives whether its exception is to be swallowed."""
        self._open.remove(step)
        self.row = step.row
        ending = "passed"
        text = ""
        swallowed = False
        if error is not None and not _is_harmless(error, is_test):
            swallowed = self._may_swallow(step)
            is_reported = error is self._reported and not swallowed  # by a step inside this one
            ending = "unwound" if is_reported else ending_of(error)
            if ending == "errored" and step.whole and errors.is_on_purpose(error, SUITE_FILE):
                ending = "failed"  # a `raise` that stands for `assert False`
            text = summary_of(error)
            self._reported = error
        if step.operands[0] is not _UNSEEN and ending in ("passed", "failed"):  # a method that compares by itself
            step.readings.append([ending == "passed", *step.operands])
            self.claims_made += 1
        if not all(holds for holds, _, _ in step.readings):
            ending = "failed"  # Python would have stopped at that claim, whatever came after it
        readings = []
        if self._keep_going or ending != "passed":
            readings = [[holds, *map(self._operand_text, operands)] for holds, *operands in step.readings]
        self._wire.send(b"leave", codec.dump([step.number, ending, step.row, text, readings]))
        return swallowed

    def _may_swallow(self, step: OpenStep) -> bool:
        return self._keep_going and not any(outer.whole for outer in self._open if outer is not step)

    def _keep_operand(self, value: object) -> object:
        """An operand as it is kept. With `keep_going` it is encoded now, since a later call may change it."""
        return _encoded(value) if self._keep_going else value

    def _operand_text(self, kept: Any) -> str | None:
        if kept is _UNSEEN:
            return None
        encoded: bytes = kept if self._keep_going else _encoded(kept)
        return encoded.decode("latin-1")


def _with_numbers(numbers: str, rows: Iterable[Value]) -> Iterator[tuple[int | None, Value]]:
    """Pair rows with their numbers. A table may have more rows than its text shows, and those get None."""
    return zip(chain(map(int, numbers.split()), repeat(None)), rows, strict=False)


def _encoded(value: object) -> bytes:
    return codec.dump(codec.describe([value], MAX_READING_BYTES)[0])
