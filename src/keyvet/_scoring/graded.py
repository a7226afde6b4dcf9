"""The folder of a `keyvet grade` run: its verdicts, and the inputs that they came from."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Id
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._execution.verdicts import Verdict
from keyvet._grading.command import VERDICTS, GradeBatch
from keyvet._reporting.certificate import Input, RecordedOptions, find_input, rows_in
from keyvet._reporting.manifest import SUMMARY, digest_of_file
from keyvet._reporting.run_context import FORMAT_VERSION


class _Case(Struct):
    line: int


class Graded(Struct):
    task_id: Id
    suite_id: Id
    program_id: Id
    verdict: Verdict
    reason: str | None = None
    detail: str | None = None
    case: _Case | None = None


class _Summary(Struct):
    limits: dict[str, float]
    shared_process: int
    skipped_rows: list[str]
    # Not every folder records these.
    inputs: dict[str, dict[str, str | None]] | None = None
    options: RecordedOptions | None = None


class GradeRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            stored = json.loads((folder / SUMMARY).read_bytes())
            if stored["command"] != "grade":
                raise InputError(f"{folder}: it holds the results of {stored['command']!r:.40}, not of `keyvet grade`")
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder}: written by a newer keyvet; upgrade keyvet")
            summary = msgspec.convert(stored, _Summary)
            self.limits = Limits(**summary.limits)
            self._inputs = {kind: Input("", **each) for kind, each in (summary.inputs or {}).items()}
        except OSError as error:
            wanted = "give a ladder's TOML file, or the --out folder of `keyvet grade`"
            raise InputError(f"{folder / SUMMARY}: cannot be read: {error.strerror}; {wanted}") from None
        except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"{folder / SUMMARY}: it is damaged: {error}") from None
        self.options = summary.options or RecordedOptions(bool(summary.shared_process), bool(summary.skipped_rows), {})
        self._verdicts = self._read_verdicts()

    def inputs(self, given: Mapping[str, Rows | None]) -> tuple[Rows, Rows | None, Rows | None]:
        """Tasks, suites and programs. Those that are `given` stand in for the recorded ones."""
        found = dict(given)
        for kind, recorded in self._inputs.items():
            if found.get(kind) is None:
                found[kind] = find_input(self.folder, kind, recorded, f"--{kind}")
            path = path_of(found[kind])
            if recorded.sha256 and path and path.is_file() and digest_of_file(path) != recorded.sha256:
                raise InputError(f"{path}: it is not the file that was graded in {self.folder}; grade it again")
        if (tasks := found["tasks"]) is None:
            raise InputError(f"{self.folder}: it does not record its inputs; give --tasks, --suites and --programs")
        return tasks, found["suites"], found["programs"]

    def verdicts_of(self, batch: GradeBatch) -> list[Graded]:
        """Batches must come in the order in which they were graded."""
        task, verdicts = batch.task, []
        for pair in ((task.task_id, s.suite_id, p.program_id) for p in task.programs for s in task.suites):
            row = next(self._verdicts, None)
            if row is None or pair != (row.task_id, row.suite_id, row.program_id):
                raise self._mismatch(f"it has no verdict for program {pair[2]!r:.60} of task {pair[0]!r:.60}")
            verdicts.append(row)
        return verdicts

    def check_none_is_left(self) -> None:
        if row := next(self._verdicts, None):
            raise self._mismatch(f"they lack program {row.program_id!r:.60} of task {row.task_id!r:.60}")

    def _mismatch(self, why: str) -> InputError:
        return InputError(f"{self.folder / VERDICTS}: it was not made from these inputs: {why}; grade them again")

    def _read_verdicts(self) -> Iterator[Graded]:
        try:
            yield from (msgspec.convert(row, Graded) for row in rows_in(self.folder / VERDICTS))
        except OSError as error:
            raise InputError(f"{self.folder / VERDICTS}: cannot be read: {error.strerror}") from None
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"{self.folder / VERDICTS}: it is damaged: {error}") from None
