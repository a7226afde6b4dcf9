"""`keyvet audit`: diagnose and repair suites, and measure the result on programs that had no part in it."""

from msgspec.structs import replace

from keyvet._commands.audit_batch import AuditBatch, audit_batch
from keyvet._commands.frame import Options, Out, Result, open_frame
from keyvet._commands.ledger import CHANGES, QUESTIONS, Ledger
from keyvet._judge.measure import Treatment
from keyvet._judge.thresholds import Thresholds
from keyvet._read.files.rows import Rows
from keyvet._read.records import Task
from keyvet._write.certificate import PANELS, SUITES

# Small enough that one task with many suites keeps every core busy.
SUITES_IN_A_BATCH = 40


def audit(
    tasks: Rows,
    *,
    suites: Rows | None = None,
    programs: Rows | None = None,
    out: Out,
    consensus: bool = False,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
) -> Result:
    """Diagnose, repair and measure the suites, and write them with the evidence in `out`.

    Each input is the path of a data file, or an iterable of dicts. Without `suites`, each task's own test is audited.
    The input that held the suites is written again, repaired, as the file `summary["data"]` in `out`.
    With `consensus`, a task with no trusted program takes its panel from unlabelled programs that agree.
    The thresholds are shares from 0 to 1; `summary["thresholds"]` says whether each was met.
    """
    options = options or Options()
    thresholds = Thresholds(max_false_rejection, min_catch)
    outputs = [SUITES, PANELS, CHANGES, QUESTIONS]
    with open_frame((tasks, suites, programs), out, outputs, options, repairs=True) as frame:
        batches = [batch for task in frame.dataset.tasks for batch in _batches(task, options.shared_process, consensus)]
        ledger = Ledger(frame)
        frame.each(audit_batch, batches, lambda position, audited: ledger.take(batches[position].task, audited))
        figures = ledger.figures()
        figures["settings"] = {"consensus": bool(consensus)}
        figures["thresholds"] = thresholds.tested_on(figures["measured"]["overall"][Treatment.PANEL])
        return frame.finish("audit", ledger.files(), figures)


def _batches(task: Task, shared_process: bool, consensus: bool) -> list[AuditBatch]:
    if consensus and any(not program.label for program in task.programs):  # every suite has a say in it
        return [AuditBatch(task, shared_process, True)] if task.suites else []
    task = replace(task, programs=[program for program in task.programs if program.label])
    parts = (task.suites[at : at + SUITES_IN_A_BATCH] for at in range(0, len(task.suites), SUITES_IN_A_BATCH))
    return [AuditBatch(replace(task, suites=suites), shared_process, False) for suites in parts]
