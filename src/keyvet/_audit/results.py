"""The audit's files and figures."""

from collections import Counter
from collections.abc import Iterable

from keyvet._audit.batch import Audited
from keyvet._audit.measure import Measurement, Treatment, rates_of_suite
from keyvet._audit.vetting import Status
from keyvet._core.diagnoses import Action, Diagnosis, counts_of
from keyvet._core.jsontext import json_line
from keyvet._core.tasks import Label, Row, Suite, Task
from keyvet._datasets.dataset import SuiteOrigin
from keyvet._datasets.writing import columns
from keyvet._datasets.writing.data import data_file, data_name
from keyvet._execution.verdicts import Verdict
from keyvet._reporting.certificate import PANELS, SUITES
from keyvet._reporting.run_context import RunContext
from keyvet._reporting.text import questions_in

CHANGES, QUESTIONS = "changes.diff", "questions.txt"
_PARTS = ("panel", "build", "copies")


class AuditResults:
    """Gathers the batches' results, in whatever order they come, into files and figures that do not depend on it."""

    def __init__(self, frame: RunContext) -> None:
        self._frame = frame
        self._spools = {name: frame.folder.spool() for name in (SUITES, CHANGES, QUESTIONS, PANELS)}
        self._measurement = Measurement()
        self._counts: Counter[tuple[str, str]] = Counter()
        # Of each task that has suites still to come: its row so far, and how many.
        self._open: dict[str, tuple[Row, int]] = {}
        self._changes = frame.folder.stash()

    def take(self, task: Task, audited: Audited) -> None:
        for suite, row, corrected, trial in zip(
            task.suites, audited.suites, audited.corrected, audited.trials, strict=True
        ):
            self._put_back(suite, corrected)
            self._measurement.add(str(task.task_id), trial, audited.held_out)
            row["measured"] = {
                "as_written": rates_of_suite(trial.as_written, audited.held_out),
                "repaired": rates_of_suite(trial.under(Treatment.PANEL), audited.held_out),
            }
            self._spools[SUITES].add(suite.position, json_line(self._suite_row(suite, row)))
            self._spools[CHANGES].add(suite.position, row["diff"].encode(errors="backslashreplace"))
            self._spools[QUESTIONS].add(suite.position, questions_in(row).encode())
            self._count(row)
        self._take_task(task, audited)

    def _count(self, suite: Row) -> None:
        counts = self._counts
        counts.update([("statuses", suite["status"]), ("gate", suite["gate"])])
        counts.update(("suites", field) for field in ("edits", "shared_process", "unstated_names") if suite[field])
        for name, counter in counts_of(suite["cases"]).items():
            counts.update({(name, kind): count for kind, count in counter.items()})
        for case in suite["cases"]:
            counts["cases", "stale"] += any("stale" in each for each in case.get("rows", [case]))

    def files(self) -> dict[str, Iterable[bytes]]:
        document = self._frame.dataset.document
        return {**self._spools, data_name(document): data_file(document, self._changes)}

    def figures(self) -> Row:
        counts, entries = self._counts, self._frame.dataset.tasks.entries.values()
        kinds = {"statuses": Status, "gate": Verdict, "diagnoses": Diagnosis, "actions": Action}
        return {
            **{name: {member.value: counts[name, member.value] for member in kind} for name, kind in kinds.items()},
            "data": data_name(self._frame.dataset.document),
            "changed_suites": counts["suites", "edits"],
            "cases_with_stale_text": counts["cases", "stale"],
            "suites_with_unstated_names": counts["suites", "unstated_names"],
            "shared_process": counts["suites", "shared_process"],
            "split": {
                **{part: counts["split", part] for part in _PARTS},
                **{f"held_out_{label}": counts["held_out", label.value] for label in Label},
                "unlabelled": sum(entry.unlabelled for entry in entries),
            },
            "tasks_with_notes": counts["tasks", "notes"],
            "measured": self._measurement.figures(),
        }

    def _put_back(self, suite: Suite, corrected: Row) -> None:
        """Note what changes in the row that held the suite."""
        origin = self._frame.dataset.origins[suite.position]
        if corrected["edits"] and (changes := _changed_columns(origin, suite, corrected)):
            self._changes.put(origin.piece, changes)

    def _suite_row(self, suite: Suite, row: Row) -> Row:
        dataset = self._frame.dataset
        origin = dataset.origins[suite.position]
        changes = _changed_columns(origin, suite, row)
        if suite.pairs:
            row["input_output"] = columns.input_output(origin, suite.pairs, row.pop("outputs"), changes)
        carried = {} if dataset.has_own_suites else origin.row.row | changes
        if suite.pairs:
            carried.pop(origin.row.name("test"), None)  # or it would be taken for the suite when this is read again
        return {"task_id": row["task_id"]} | carried | row

    def _take_task(self, task: Task, audited: Audited) -> None:
        key, entry = str(task.task_id), self._frame.dataset.tasks.entry_of(task)
        row, awaited = self._open.pop(key, (audited.task, entry.suites))
        row["notes"] = sorted({*row["notes"], *audited.task["notes"]})
        if awaited := awaited - len(task.suites):
            self._open[key] = row, awaited
            return
        self._measurement.close(key)
        self._spools[PANELS].add(entry.position, json_line(row))
        self._counts.update(("held_out", program.label.value) for program in audited.held_out)
        self._counts.update({("split", part): len(row[part]) for part in _PARTS})
        self._counts["tasks", "notes"] += bool(row["notes"])


def _changed_columns(origin: SuiteOrigin, suite: Suite, edited: Row) -> Row:
    if suite.pairs:
        return columns.with_outputs(origin, suite.pairs, edited["outputs"])
    return columns.with_test(origin, edited["test"], edited["edits"])
