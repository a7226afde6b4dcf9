"""The audit's files and figures."""

from collections import Counter
from collections.abc import Iterable

from keyvet._commands.audit_batch import Audited
from keyvet._commands.frame import Frame
from keyvet._commands.vetting import Status
from keyvet._judge.diagnosis import Diagnosis
from keyvet._judge.evidence import Action
from keyvet._judge.measure import Measurement, Treatment, rates_of_suite
from keyvet._judge.verdicts import Verdict
from keyvet._read.records import Label, Row, Suite, Task
from keyvet._write import columns
from keyvet._write.certificate import PANELS, SUITES
from keyvet._write.data import data_file, data_name
from keyvet._write.folder import json_line
from keyvet._write.text import questions_in

CHANGES, QUESTIONS = "changes.diff", "questions.txt"


class Ledger:
    """Gathers the batches' results, in whatever order they come, into files and figures that do not depend on it."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._spools = {name: frame.folder.spool() for name in (SUITES, CHANGES, QUESTIONS)}
        self._measurement = Measurement()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._tasks: dict[str, Row] = {}
        self._changes: dict[int, Row] = {}

    def take(self, task: Task, audited: Audited) -> None:
        self._take_task(str(task.task_id), audited)
        for suite, row, trial in zip(task.suites, audited.suites, audited.trials, strict=True):
            self._measurement.add(str(task.task_id), trial, audited.held_out)
            row["measured"] = {
                "as_written": rates_of_suite(trial.as_written, audited.held_out),
                "repaired": rates_of_suite(trial.under(Treatment.PANEL), audited.held_out),
            }
            self._spools[SUITES].add(suite.position, json_line(self._put_back(suite, row)))
            self._spools[CHANGES].add(suite.position, row["diff"].encode(errors="backslashreplace"))
            self._spools[QUESTIONS].add(suite.position, questions_in(row).encode())
            self._count(row)

    def _count(self, suite: Row) -> None:
        counts = self._counts
        counts.update([("statuses", suite["status"]), ("gate", suite["gate"])])
        counts.update(("suites", field) for field in ("edits", "shared_process", "unstated_names") if suite[field])
        for case in suite["cases"]:
            counts.update([("diagnoses", case["diagnosis"]), ("actions", case["action"])])
            counts["cases", "stale"] += any("stale" in each for each in case.get("rows", [case]))

    def files(self) -> dict[str, Iterable[bytes]]:
        rows = [self._tasks.get(str(task.task_id)) for task in self._frame.dataset.tasks]
        document = self._frame.dataset.document
        return {
            **self._spools,
            PANELS: [json_line(row) for row in rows if row],
            data_name(document): data_file(document, self._changes),
        }

    def figures(self) -> Row:
        counts, tasks = self._counts, self._tasks.values()
        kinds = {"statuses": Status, "gate": Verdict, "diagnoses": Diagnosis, "actions": Action}
        return {
            **{name: {member.value: counts[name, member.value] for member in kind} for name, kind in kinds.items()},
            "data": data_name(self._frame.dataset.document),
            "changed_suites": counts["suites", "edits"],
            "cases_with_stale_text": counts["cases", "stale"],
            "suites_with_unstated_names": counts["suites", "unstated_names"],
            "shared_process": counts["suites", "shared_process"],
            "split": {
                **{part: sum(len(task[part]) for task in tasks) for part in ("panel", "build", "copies")},
                **{f"held_out_{label}": counts["held_out", label.value] for label in Label},
                "unlabelled": sum(not p.label for task in self._frame.dataset.tasks for p in task.programs),
            },
            "tasks_with_notes": sum(bool(task["notes"]) for task in tasks),
            "measured": self._measurement.figures(),
        }

    def _put_back(self, suite: Suite, row: Row) -> Row:
        """Note what changes in the suite's own row, and give its row for `SUITES`."""
        dataset = self._frame.dataset
        origin = dataset.origins[suite.position]
        if suite.pairs:
            outputs = row.pop("outputs")
            changes = columns.with_outputs(origin, suite.pairs, outputs)
            row["input_output"] = columns.input_output(origin, suite.pairs, outputs, changes)
        else:
            changes = columns.with_test(origin, row["test"], row["edits"])
        if changes and row["edits"]:
            self._changes[origin.piece] = changes
        carried = {} if dataset.has_own_suites else origin.row.row | changes
        if suite.pairs:
            carried.pop(origin.row.name("test"), None)  # or it would be taken for the suite when this is read again
        return {"task_id": row["task_id"]} | carried | row

    def _take_task(self, key: str, audited: Audited) -> None:
        if key not in self._tasks:
            self._counts.update(("held_out", program.label.value) for program in audited.held_out)
        row = self._tasks.setdefault(key, audited.task)
        row["notes"] = sorted({*row["notes"], *audited.task["notes"]})
