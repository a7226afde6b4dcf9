"""Read the output folder of `keyvet grade`: its verdicts, and the inputs and options that they came from."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError, reading
from keyvet._core.limits import Limits
from keyvet._core.tasks import Id
from keyvet._core.versioned_records import decode_record
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._execution.verdicts import Verdict
from keyvet._grading.batch import GradeBatch
from keyvet._grading.command import VERDICTS, GradedInput
from keyvet._reporting.certificate import RecordedInput, RecordedOptions, find_input
from keyvet._reporting.manifest import SUMMARY, digest_of_file
from keyvet._reporting.rows import rows_in
from keyvet._reporting.summary import FORMAT_VERSION, Summary


class _StoredCase(Struct):
    """The case at which a program failed."""

    line: int


class StoredVerdict(Struct):
    """What scoring needs of a row of verdicts.jsonl."""

    task_id: Id
    suite_id: Id
    program_id: Id
    verdict: Verdict
    reason: str | None = None
    detail: str | None = None
    case: _StoredCase | None = None


class _StoredInputs(Struct):
    """The inputs that the run was given."""

    tasks: GradedInput
    suites: GradedInput | None = None
    programs: GradedInput | None = None


class _StoredSummary(Struct):
    """What scoring needs of summary.json."""

    limits: Limits
    inputs: _StoredInputs
    options: RecordedOptions
    interpreter: str | None = None


class GradeFolder:
    """The folder of a `keyvet grade` run. Its verdicts are read once, in step with the batches that were graded."""

    def __init__(self, path: Path) -> None:
        summary = _read_summary(path)
        self.limits = summary.limits
        self.options = summary.options
        self.interpreter = summary.interpreter
        self._path = path
        self._inputs = summary.inputs
        self._verdicts = _read_verdicts(path / VERDICTS)

    def find_inputs(self, given: Mapping[str, Rows | None]) -> tuple[Rows, Rows | None, Rows | None]:
        """The tasks, suites and programs that were graded. Those that are `given` stand in for the recorded ones."""
        tasks = self._find_input("tasks", self._inputs.tasks, given["tasks"])
        suites = given["suites"]
        if self._inputs.suites:
            suites = self._find_input("suites", self._inputs.suites, suites)
        programs = given["programs"]
        if self._inputs.programs:
            programs = self._find_input("programs", self._inputs.programs, programs)
        return tasks, suites, programs

    def take_verdicts(self, batch: GradeBatch) -> list[StoredVerdict]:
        """The verdicts of the next batch. Batches must come in the order in which they were graded."""
        task = batch.task
        verdicts = []
        for program, suite in product(task.programs, task.suites):
            row = next(self._verdicts, None)
            expected = (task.task_id, suite.suite_id, program.program_id)
            if row is None or (row.task_id, row.suite_id, row.program_id) != expected:
                missing = f"program {program.program_id!r:.60} of task {task.task_id!r:.60}"
                raise self._mismatch(f"it has no verdict for {missing}")
            verdicts.append(row)
        return verdicts

    def check_all_verdicts_taken(self) -> None:
        row = next(self._verdicts, None)
        if row:
            raise self._mismatch(f"they lack program {row.program_id!r:.60} of task {row.task_id!r:.60}")

    def _find_input(self, kind: str, stored: GradedInput, rows: Rows | None) -> Rows:
        if rows is None:
            recorded = RecordedInput("", stored.sha256, stored.path, stored.given_as, stored.names)
            rows = find_input(self._path, kind, recorded, f"--{kind}")
        path = path_of(rows)
        if stored.sha256 and path and path.is_file() and digest_of_file(path) != stored.sha256:
            raise InputError(f"{path}: it is not the file that was graded in {self._path}; grade it again")
        return rows

    def _mismatch(self, why: str) -> InputError:
        return InputError(f"{self._path / VERDICTS}: it was not made from these inputs: {why}; grade them again")


def _read_summary(folder: Path) -> _StoredSummary:
    path = folder / SUMMARY
    with reading(path, "give a ladder's TOML file, or the --out folder of `keyvet grade`"):
        data = path.read_bytes()
    command = decode_record(data, Summary, FORMAT_VERSION, path).command
    if command != "grade":
        raise InputError(f"{folder}: it holds the results of {command!r:.40}, not of `keyvet grade`")
    return decode_record(data, _StoredSummary, FORMAT_VERSION, path, "grade again")


def _read_verdicts(path: Path) -> Iterator[StoredVerdict]:
    try:
        with reading(path):
            for row in rows_in(path):
                yield msgspec.convert(row, StoredVerdict)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: it is damaged: {error}") from None
