"""`keyvet propose`: ask a model for inputs, rules, assertions or programs, and write the rows that `audit` reads."""

import dataclasses
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from keyvet._core.errors import InputError
from keyvet._core.tasks import PYTHON_NAME, Id, Label, Task
from keyvet._datasets.dataset import read_dataset
from keyvet._datasets.files.rows import Rows
from keyvet._models.propose.batch import ProposeBatch, propose_batch
from keyvet._models.propose.prompts import Prompter
from keyvet._models.propose.proposal import Ask
from keyvet._models.propose.results import SAMPLES, ProposeResults, ProposeSettings, prepare_for_contracts
from keyvet._models.proposers.protocol import Proposer, Reply, Request, check_number
from keyvet._models.proposers.recording import EXCHANGES, Recording
from keyvet._models.proposers.session import Budget, BudgetMeter, ProposerSession, Shortage, recorded_identity
from keyvet._reporting.options import Options, Out
from keyvet._reporting.run_context import open_run_on, read_options
from keyvet._reporting.summary import Result

DEFAULT_COUNT = 10


def propose(
    tasks: Rows,
    *,
    proposer: Proposer,
    out: Out,
    ask: str = "inputs",
    samples: int = 1,
    count: int = DEFAULT_COUNT,
    prompt: str | None = None,
    author: str | None = None,
    budget: Budget | None = None,
    concurrency: int = 1,
    options: Options | None = None,
) -> Result:
    """Ask `samples` times for each task, and write what can be used to the file `summary["file"]` in `out`.

    `ask` is "inputs", "generator", "property", "contract", "assertions", "programs", "validators" or "generators", and
    `count` is how many inputs or assertions a sample should have. `prompt` is the text of a template. `concurrency`
    requests are made at once. A run into the same folder asks only for what its record lacks.
    """
    options = options or Options()
    budget = budget or Budget()
    if ask not in list(Ask):
        raise InputError(f"ask must be one of {', '.join(Ask)}, not {ask!r}")
    for name, number in (("samples", samples), ("count", count), ("concurrency", concurrency)):
        check_number(name, number, whole=True)
    settings = ProposeSettings(Ask(ask), samples, count)
    identity = recorded_identity(proposer)
    prompter = Prompter(settings.ask, count, prompt)
    author = str(author or identity.get("model") or "model")
    if isinstance(proposer, Recording):
        # Requests that were made at once may have gone over the budget, and all of them are to be replayed.
        budget = Budget(calls=budget.calls)
        concurrency = 1
    if settings.ask is Ask.CONTRACT:
        tasks = prepare_for_contracts(tasks, options.fields)

    # No program of a task is run, and only one in Python can name a function's parameters.
    reading = read_options(dataclasses.replace(options, languages=(PYTHON_NAME,)))
    dataset = read_dataset(tasks, None, None, reading, needs_suites=False)
    outputs = [settings.ask.file, SAMPLES, EXCHANGES]
    # Progress follows the requests, which take most of the time, and not the reading of the replies.
    progress = options.progress or (lambda done, total: None)
    options = dataclasses.replace(options, progress=None)
    with open_run_on("propose", dataset, {"tasks": tasks}, out, outputs, options) as context:
        record = context.folder.path / EXCHANGES
        record.touch()
        meter = BudgetMeter(budget)
        session = ProposerSession(proposer, record, meter)
        skip_reasons = []
        prompts = []
        for task in dataset.tasks:
            skip_reasons.append(prompter.skip_reason(task))
            if not skip_reasons[-1]:
                prompts.append((task.task_id, prompter.prompt(task)))
        answers = session.ask_all(_requests(prompts, settings), concurrency, progress)

        results = ProposeResults(context, settings, author)
        answers_by_task = (answers[index :: len(prompts)] for index in range(len(prompts)))
        batches = _batches(dataset.tasks, settings, skip_reasons, answers_by_task)
        context.each(propose_batch, batches, len(skip_reasons), results.add)
        rows = results.tasks_with_contracts(tasks, options.fields) if settings.ask is Ask.CONTRACT else results.rows
        files = {settings.ask.file: rows, SAMPLES: results.samples}
        summary = results.summary(identity, answers, meter.spending(session.new_calls))
        return context.finish(summary, files)


def _requests(prompts: list[tuple[Id, str]], settings: ProposeSettings) -> list[Request]:
    """All the requests of a run. Every task gets a first sample before any gets a second, in case the budget ends."""
    requests = []
    for sample in range(settings.samples):
        for task_id, prompt in prompts:
            key = f"{task_id} {settings.ask} {sample}"
            requests.append(Request(key, ({"role": "user", "content": prompt},), sample))
    return requests


def _batches(
    tasks: Iterable[Task], settings: ProposeSettings, skip_reasons: list[str], answers: Iterator[list[Reply | Shortage]]
) -> Iterator[ProposeBatch]:
    """One batch for each task. `answers` has an entry for each task that was not skipped."""
    for task, skip_reason in zip(tasks, skip_reasons, strict=True):
        trusted = [program for program in task.programs if program.label is Label.CORRECT][:1]
        replies: list[Reply | str] = [] if skip_reason else list(next(answers))
        yield ProposeBatch(replace(task, programs=trusted), settings.ask, settings.count, replies, skip_reason)
