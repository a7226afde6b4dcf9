"""`keyvet audit`: diagnose and repair suites, and measure the result on programs that had no part in it."""

from collections import Counter

from msgspec.structs import replace

from keyvet._commands.audit_batch import AuditBatch, Audited, audit_batch
from keyvet._commands.frame import Frame, Options, Out, Result, open_frame
from keyvet._commands.vetting import Status
from keyvet._judge.diagnosis import Diagnosis
from keyvet._judge.evidence import Action
from keyvet._judge.measure import Measurement, Treatment, rates_of_suite
from keyvet._judge.thresholds import Thresholds
from keyvet._judge.verdicts import Verdict
from keyvet._read.files.rows import Rows
from keyvet._read.records import Label, Row, Suite, Task
from keyvet._write import columns
from keyvet._write.certificate import PANELS, SUITES
from keyvet._write.data import data_file, data_name
from keyvet._write.folder import json_line
from keyvet._write.text import questions_in

CHANGES, QUESTIONS = "changes.diff", "questions.txt"
# Small enough that one task with many suites keeps every core busy.
SUITES_IN_A_BATCH = 40


def audit(
    tasks: Rows,
    *,
    suites: Rows | None = None,
    programs: Rows | None = None,
    out: Out,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
) -> Result:
    """Diagnose, repair and measure the suites, and write them with the evidence in `out`.

    Each input is the path of a data file, or an iterable of dicts. Without `suites`, each task's own test is audited.
    The input that held the suites is written again, repaired, as the file `summary["data"]` in `out`.
    The thresholds are shares from 0 to 1; `summary["thresholds"]` says whether each was met.
    """
    options = options or Options()
    thresholds = Thresholds(max_false_rejection, min_catch)
    outputs = [SUITES, PANELS, CHANGES, QUESTIONS]
    with open_frame((tasks, suites, programs), out, outputs, options, repairs=True) as frame:
        ledger = _Ledger(frame, [b for task in frame.dataset.tasks for b in _batches(task, options.shared_process)])
        frame.each(audit_batch, ledger.batches, ledger.take)
        figures = ledger.figures()
        figures["thresholds"] = thresholds.tested_on(figures["measured"]["overall"][Treatment.PANEL])
        return frame.finish("audit", ledger.files(), figures)


def _batches(task: Task, shared_process: bool) -> list[AuditBatch]:
    task = replace(task, programs=[program for program in task.programs if program.label])
    starts = range(0, len(task.suites), SUITES_IN_A_BATCH)
    return [AuditBatch(replace(task, suites=task.suites[at : at + SUITES_IN_A_BATCH]), shared_process) for at in starts]


class _Ledger:
    """Gathers the batches' results, in whatever order they come, into files and figures that do not depend on it."""

    def __init__(self, frame: Frame, batches: list[AuditBatch]) -> None:
        self.batches = batches
        self._frame = frame
        self._spools = {name: frame.folder.spool() for name in (SUITES, CHANGES, QUESTIONS)}
        self._measurement = Measurement()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._tasks: dict[str, Row] = {}
        self._changes: dict[int, Row] = {}

    def take(self, position: int, audited: Audited) -> None:
        task = self.batches[position].task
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

    def files(self) -> dict[str, object]:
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
