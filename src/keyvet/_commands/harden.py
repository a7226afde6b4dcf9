"""`keyvet harden`: write one strong suite for each task, and measure it on programs that had no part in it."""

import msgspec

from keyvet._commands.frame import Options, Out, Result, open_frame
from keyvet._commands.hardening.batch import HardenBatch, Settings, harden_batch
from keyvet._commands.hardening.ledger import MUTANTS, SURVIVORS, HardenLedger
from keyvet._commands.ledger import QUESTIONS
from keyvet._errors import InputError
from keyvet._judge.thresholds import Thresholds
from keyvet._read.files.rows import Rows
from keyvet._write.certificate import AUDITED, PANELS, SUITES

DEFAULT_BUDGET, DEFAULT_MAX_CASES = 2000, 100


def harden(
    tasks: Rows,
    *,
    suites: Rows | None = None,
    programs: Rows | None = None,
    out: Out,
    consensus: bool = False,
    seed: int = 0,
    budget: int = DEFAULT_BUDGET,
    max_cases: int = DEFAULT_MAX_CASES,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
) -> Result:
    """Audit the suites, then write one suite of at most `max_cases` cases for each task in `out`.

    `budget` is how many new inputs are tried for a task. The other arguments are those of `audit`.
    """
    options = options or Options()
    thresholds = Thresholds(max_false_rejection, min_catch)
    for name, number, least in (("seed", seed, 0), ("budget", budget, 0), ("max_cases", max_cases, 1)):
        if type(number) is not int or number < least:
            raise InputError(f"{name} must be a whole number, at least {least}, not {number!r}")
    settings = Settings(bool(consensus), seed, budget, max_cases)
    outputs = [SUITES, AUDITED, PANELS, QUESTIONS, MUTANTS, SURVIVORS]
    with open_frame((tasks, suites, programs), out, outputs, options, repairs=True, needs_suites=False) as frame:
        batches = (HardenBatch(task, options.shared_process, settings) for task in frame.dataset.tasks)
        ledger, total = HardenLedger(frame), len(frame.dataset.tasks)
        frame.each(harden_batch, batches, total, lambda position, batch, done: ledger.take(position, batch.task, done))
        figures = ledger.figures() | {"settings": msgspec.to_builtins(settings)}
        rates = figures["measured"]["overall"]["hardened"]
        if not rates["catch"]["n"]:
            rates = rates | figures["measured"]["mutants"]["hardened"]
        return frame.finish("harden", ledger.files(), figures | {"thresholds": thresholds.tested_on(rates)})
