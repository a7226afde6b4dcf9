"""The files and the counts of an audit, collected from its batches."""

import operator
from collections.abc import Collection, Iterable

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import astuple

from keyvet._audit.batch import AuditBatchResult, EditedSuite, SuiteAudit
from keyvet._audit.measurement import HeldOutProgram, Measurement, Treatment, rates_of_suite
from keyvet._audit.vetting import Status
from keyvet._core.bigint_json import json_line
from keyvet._core.diagnoses import Action, Diagnosis
from keyvet._core.folder_names import PACKAGES
from keyvet._core.tasks import Label, Package, Row, Suite, Task
from keyvet._datasets.dataset import SuiteOrigin
from keyvet._datasets.packages.writing import package_files
from keyvet._datasets.writing import columns
from keyvet._datasets.writing.copy import DataCopy
from keyvet._execution.verdicts import Verdict
from keyvet._reporting.certified_summaries import LabelCounts, SplitCounts
from keyvet._reporting.diffs import CHANGES
from keyvet._reporting.questions import QuestionList, questions_of_audit
from keyvet._reporting.rows import PANELS, SUITES, AuditedSuite, PanelRow, count_cases, json_lines
from keyvet._reporting.run_context import RunContext
from keyvet._reporting.text import count

MAX_NAMED_DECISIONS = 10


class AuditResults:
    """Collects the batches' results, in whatever order they come, into files and counts that do not depend on it.

    If the audit `is_first_step`, a later one writes the packages and chooses what the `copy` leaves out.
    """

    def __init__(self, context: RunContext, leave_out: Collection[str], is_first_step: bool = False) -> None:
        self._is_first_step = is_first_step
        self._dataset = context.dataset
        self._spools = {name: context.folder.spool() for name in (SUITES, CHANGES, PANELS)}
        self.questions = QuestionList(context.folder.spill_file())
        self._unused_decisions = dict(context.decisions.places)
        self.copy = DataCopy(self._dataset, context.folder.spill_file(), leave_out)
        # For each task that has suites still to come: its row so far, and the number of those suites.
        self._open: dict[str, tuple[PanelRow, int]] = {}

        self._folder = context.folder
        self._writes_rows = not (self._dataset.has_packages and self._dataset.has_own_suites)
        self.data_name = self.copy.name if self._writes_rows else PACKAGES
        self.labels: LabelCounts | UnsetType = UNSET
        self.measurement = Measurement()
        self.statuses = {status.value: 0 for status in Status}
        self.gate = {verdict.value: 0 for verdict in Verdict}
        self.diagnoses = {diagnosis.value: 0 for diagnosis in Diagnosis}
        self.actions = {action.value: 0 for action in Action}
        self.changed_suites = 0
        self.cases_with_stale_text = 0
        self.suites_with_unstated_names = 0
        self.shared_process = 0
        self.split = SplitCounts(unlabelled=sum(entry.unlabelled for entry in self._dataset.tasks.entries.values()))
        self.tasks_with_notes = 0

    def add(self, task: Task, result: AuditBatchResult) -> None:
        """Take the result of one batch. `task` has that batch's suites."""
        for suite, audit in zip(task.suites, result.suites, strict=True):
            self.measurement.add(str(task.task_id), audit.verdicts, result.held_out)
            is_kept = self._is_first_step or self.copy.keeps(audit.row.status)
            self._add_suite(suite, audit, result.held_out, is_kept)
            self._count_suite(audit.row)
            self.questions.add(
                self._dataset.tasks.entry_of(task).position, task, suite.position, questions_of_audit(audit.row)
            )
            if task.package and is_kept and not (self._is_first_step or self._writes_rows):
                self._write_package(str(task.task_id), task.package, audit)
        self._add_task(task, result)
        for decision in result.used_decisions:
            self._unused_decisions.pop(decision, None)

    @property
    def notes(self) -> list[str]:
        """A note on any decisions that had no effect."""
        places = list(self._unused_decisions.values())
        if not places:
            return []
        lines = ", ".join(place.rpartition(":")[2] for place in places[:MAX_NAMED_DECISIONS])
        note = (
            f"{count(len(places), 'decision')} named no input or program that was met, and had no effect (at {lines})"
        )
        return [note]

    def files(self) -> dict[str, Iterable[bytes]]:
        return {**self._spools, **self.questions.files(), **self.data_files()}

    def data_files(self) -> dict[str, Iterable[bytes]]:
        return self.copy.files() if self._writes_rows else {}

    def _add_suite(self, suite: Suite, audit: SuiteAudit, held_out: list[HeldOutProgram], is_kept: bool) -> None:
        origin = self._dataset.origins[suite.position] if self._writes_rows else None
        if origin and not is_kept:
            self.copy.remove(origin)
        elif origin and audit.corrected.edits:
            self.copy.change(origin, _changed_columns(origin, suite, audit.corrected))
        row = audit.row
        row.measured = {
            "as_written": rates_of_suite(audit.verdicts.as_written, held_out),
            "repaired": rates_of_suite(audit.verdicts.under(Treatment.PANEL), held_out),
        }
        written = self._with_own_columns(origin, suite, audit) if origin else msgspec.to_builtins(row)
        self._spools[SUITES].add(suite.position, json_line(written))
        self._spools[CHANGES].add(suite.position, row.diff.encode(errors="backslashreplace"))

    def _write_package(self, name: str, package: Package, audit: SuiteAudit) -> None:
        row, corrected = audit.row, audit.corrected
        tests = corrected.test_files or []
        for file in package_files(package, corrected.edits, tests, row.time_limit or 0.0, row.time_limits or {}):
            self._folder.draft_file(f"{PACKAGES}/{name}/{file.name}", file.pieces, file.is_executable)

    def _with_own_columns(self, origin: SuiteOrigin, suite: Suite, audit: SuiteAudit) -> Row:
        """A suite's row as it is written: with its pairs in the form that they came in, and the user's own columns."""
        row: Row = msgspec.to_builtins(audit.row)
        written = EditedSuite(audit.row.edits, audit.row.test, audit.outputs, audit.row.test_files)
        changes = _changed_columns(origin, suite, written)
        carried = {} if self._dataset.has_own_suites else origin.row.row | origin.row.changed_columns(changes)
        if suite.pairs:
            row["input_output"] = columns.input_output(origin, suite.pairs, audit.outputs, changes)
            carried.pop(origin.row.name("test"), None)  # or it would be taken for the suite when this is read again
        return {"task_id": audit.row.task_id} | carried | row

    def _count_suite(self, suite: AuditedSuite) -> None:
        self.statuses[suite.status] += 1
        self.gate[suite.gate] += 1
        self.changed_suites += bool(suite.edits)
        self.shared_process += suite.shared_process
        self.suites_with_unstated_names += bool(suite.unstated_names)
        if suite.labels:
            so_far = astuple(self.labels or LabelCounts())
            self.labels = LabelCounts(*map(operator.add, so_far, map(len, astuple(suite.labels))))
        counts = count_cases(suite.cases)
        for diagnosis, number in counts.diagnoses.items():
            self.diagnoses[diagnosis] += number
        for action, number in counts.actions.items():
            self.actions[action] += number
        for case in suite.cases:
            self.cases_with_stale_text += any(part.stale for part in case.parts)

    def _add_task(self, task: Task, result: AuditBatchResult) -> None:
        """Join the notes of a task's batches, and write its row once the last has come."""
        key = str(task.task_id)
        entry = self._dataset.tasks.entry_of(task)
        row, suites_to_come = self._open.pop(key, (result.task, entry.suites))
        row.notes = sorted({*row.notes, *result.task.notes})
        suites_to_come -= len(task.suites)
        if suites_to_come:
            self._open[key] = row, suites_to_come
            return
        self.measurement.close(key)
        self._spools[PANELS].add(entry.position, json_lines([row]))
        labels = [program.label for program in result.held_out]
        self.split.panel += len(row.panel)
        self.split.build += len(row.build)
        self.split.copies += len(row.copies)
        self.split.held_out_correct += labels.count(Label.CORRECT)
        self.split.held_out_wrong += labels.count(Label.WRONG)
        self.tasks_with_notes += bool(row.notes)


def _changed_columns(origin: SuiteOrigin, suite: Suite, edited: EditedSuite) -> Row:
    if suite.files:
        return {origin.row.name("test_files"): edited.test_files}
    if suite.pairs:
        return columns.with_outputs(origin, suite.pairs, edited.outputs)
    return columns.with_test(origin, edited.test or "", edited.edits)
