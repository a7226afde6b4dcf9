"""`keyvet harden`: write one strong suite for each task, and measure it on programs that had no part in it."""

from collections.abc import Mapping

import msgspec

from keyvet._audit.panel import Trust
from keyvet._audit.results import QUESTIONS
from keyvet._core.errors import InputError
from keyvet._core.tasks import Suite
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._hardening.batch import HardenBatch, Settings, harden_batch
from keyvet._hardening.ledger import MUTANTS, SURVIVORS, HardenLedger
from keyvet._hardening.supplied import read_supplied
from keyvet._reporting.certificate import AUDITED, PANELS, SUITES
from keyvet._reporting.run_context import Options, Out, Result, RunContext, open_run
from keyvet._reporting.thresholds import Thresholds


def harden_dataset(
    inputs: tuple[Rows, Rows | None, Rows | None],
    supplied_rows: Rows | None,
    out: Out,
    options: Options,
    thresholds: Thresholds,
    settings: Settings,
) -> Result:
    """Harden a data set. `inputs` are its tasks, suites and programs, and `supplied_rows` hold more inputs to try."""
    outputs = [SUITES, AUDITED, PANELS, QUESTIONS, MUTANTS, SURVIVORS]
    with open_run("harden", inputs, out, outputs, options, repairs=True, needs_suites=False) as frame:
        supplied = {} if supplied_rows is None else _supplied(frame, supplied_rows, outputs, options.skip_bad_rows)
        trust = Trust(settings.trust_reference, frame.dataset.has_own_suites)
        batches = (
            HardenBatch(task, options.shared_process, settings, trust, supplied.get(str(task.task_id), []))
            for task in frame.dataset.tasks
        )
        ledger, total = HardenLedger(frame), len(frame.dataset.tasks)
        frame.each(harden_batch, batches, total, lambda position, batch, done: ledger.take(position, batch.task, done))
        figures = ledger.figures() | {"settings": msgspec.to_builtins(settings)}
        rates = figures["measured"]["overall"]["hardened"]
        if not rates["catch"]["n"]:
            rates = rates | figures["measured"]["mutants"]["hardened"]
        return frame.finish("harden", ledger.files(), figures | {"thresholds": thresholds.tested_on(rates)})


def _supplied(frame: RunContext, inputs: Rows, outputs: list[str], skip_bad_rows: bool) -> Mapping[str, list[Suite]]:
    supplied, path, out = read_supplied(inputs, frame.dataset, skip_bad_rows), path_of(inputs), frame.folder.path
    if path and any((out / name).exists() and (out / name).samefile(path) for name in outputs):
        raise InputError(f"{path}: an output would replace this input; choose another --out")
    frame.add_input("inputs", path, supplied.rows_sha256)
    return supplied.by_task
