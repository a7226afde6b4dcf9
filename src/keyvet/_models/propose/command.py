"""`keyvet propose`: ask a model for inputs, rules, assertions or programs, and write the rows that `audit` reads."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from keyvet._core.errors import InputError
from keyvet._core.tasks import Label
from keyvet._datasets.dataset import read_dataset
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._models.propose.asking import Answer, ask_all
from keyvet._models.propose.batch import ProposeBatch, propose_batch
from keyvet._models.propose.ledger import SAMPLES, ProposeLedger
from keyvet._models.propose.prompts import Prompter
from keyvet._models.propose.proposal import Ask
from keyvet._models.propose.task_rows import rereadable, with_contracts
from keyvet._models.proposers.protocol import Proposer, Reply, Request, check_number
from keyvet._models.proposers.recording import EXCHANGES, Recording
from keyvet._models.proposers.session import Budget, Meter, Session, recorded_identity
from keyvet._reporting.run_context import Options, Out, Result, RunContext, frame_round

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

    `ask` is "inputs", "generator", "property", "contract", "assertions" or "programs", and `count` is how many inputs
    or assertions a sample should have. `prompt` is the text of a template. `concurrency` requests are made at once.
    A run into the same folder asks only for what its record lacks.
    """
    options, budget = options or Options(), budget or Budget()
    if ask not in list(Ask):
        raise InputError(f"ask must be one of {', '.join(Ask)}, not {ask!r}")
    for name, number in (("samples", samples), ("count", count), ("concurrency", concurrency)):
        check_number(name, number, whole=True)
    wanted, identity = Ask(ask), recorded_identity(proposer)
    prompter, author = Prompter(wanted, count, prompt), str(author or identity.get("model") or "model")
    if isinstance(proposer, Recording):  # requests made at once may have gone over, and all of them are to be replayed
        budget, concurrency = Budget(calls=budget.calls), 1
    tasks = rereadable(tasks, options.fields) if wanted is Ask.CONTRACT else tasks
    dataset = read_dataset(tasks, None, None, options.skip_bad_rows, options.fields, needs_suites=False)
    outputs, unwatched = [wanted.file, SAMPLES, EXCHANGES], dataclasses.replace(options, progress=None)
    with frame_round("propose", dataset, {"tasks": path_of(tasks)}, out, outputs, unwatched) as frame:
        (record := frame.folder.path / EXCHANGES).touch()
        session = Session(proposer, record, meter := Meter(budget))
        objections = [prompter.objection(task) for task in dataset.tasks]
        asked = [(t.task_id, prompter.prompt(t)) for t, no in zip(dataset.tasks, objections, strict=True) if not no]
        # Every task gets a first sample before any gets a second, in case the budget ends.
        requests = [
            Request(f"{task_id} {wanted} {number}", ({"role": "user", "content": text},), number)
            for number in range(samples)
            for task_id, text in asked
        ]
        answers = ask_all(session, requests, concurrency, options.progress or (lambda done, total: None))
        by_task = (answers[at :: len(asked)] for at in range(len(asked)))
        ledger = ProposeLedger(frame, wanted, author)
        frame.each(propose_batch, _batches(frame, wanted, count, objections, by_task), len(objections), ledger.take)
        rows = with_contracts(tasks, options.fields, ledger.contracts) if wanted is Ask.CONTRACT else ledger.rows
        figures = {
            "notes": [],  # they are about the tasks' own suites
            "file": wanted.file,
            "author": author,
            "proposer": identity,
            "answered_as": sorted({each.model for each in answers if isinstance(each, Reply) and each.model}),
            "settings": {"ask": wanted.value, "samples": samples, "count": count},
            "ran_out_of": next((each.value for each in answers if not isinstance(each, Reply)), None),
            "spent": meter.figures() | {"new_calls": session.new_calls},
        }
        return frame.finish("propose", {wanted.file: rows, SAMPLES: ledger.samples}, figures | ledger.figures())


def _batches(
    frame: RunContext, ask: Ask, count: int, objections: list[str], answers: Iterator[list[Answer]]
) -> Iterator[ProposeBatch]:
    for task, objection in zip(frame.dataset.tasks, objections, strict=True):
        trusted = [program for program in task.programs if program.label is Label.CORRECT][:1]
        replies: list[Reply | str] = [] if objection else [*next(answers)]
        yield ProposeBatch(replace(task, programs=trusted), ask, count, replies, objection)
