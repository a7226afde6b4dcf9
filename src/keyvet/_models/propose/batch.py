"""The work of one worker process: turn one task's replies into proposals."""

from msgspec import Struct

from keyvet._core.cache import Cache
from keyvet._core.tasks import Task
from keyvet._execution.executor import Executor
from keyvet._languages.python.programs.inspection import is_program_for
from keyvet._languages.python.replies.assembly import complete
from keyvet._models.propose.proposal import Ask, Proposal, SampleOutcome
from keyvet._models.propose.rules import read_contract, read_generator, read_property
from keyvet._models.propose.scripts import ScriptTrial
from keyvet._models.propose.suites import read_assertions, read_inputs
from keyvet._models.proposers.protocol import Reply, ReplyEnding
from keyvet._sandbox.sandbox import Sandbox

MAX_QUOTED = 300


class ProposeBatch(Struct):
    """A task with its replies.

    `replies` has one for each sample, or else the name of what had run out. It is empty if there is a `skip_reason`.
    """

    task: Task
    ask: Ask
    count: int
    replies: list[Reply | str]
    skip_reason: str = ""


class ProposeBatchResult(Struct):
    """One proposal for each sample of a task, or a single one if the task was skipped."""

    proposals: list[Proposal]


def propose_batch(batch: ProposeBatch, sandbox: Sandbox, cache: Cache) -> ProposeBatchResult:
    if batch.skip_reason:
        return ProposeBatchResult([Proposal(SampleOutcome.SKIPPED, batch.skip_reason)])
    with Executor(sandbox, cache, batch.task) as executor:
        trial = ScriptTrial(batch.task, sandbox, cache)
        proposals = [_read_reply(executor, trial, batch, sample, reply) for sample, reply in enumerate(batch.replies)]
    return ProposeBatchResult(proposals)


def _read_reply(
    executor: Executor, trial: ScriptTrial, batch: ProposeBatch, sample: int, reply: Reply | str
) -> Proposal:
    if isinstance(reply, str):
        return Proposal(SampleOutcome.UNASKED, f"no {reply} were left")
    if reply.ending == ReplyEnding.WHOLE:
        return _read_text(executor, trial, batch, sample, reply.text)
    # A reply that is not whole is counted by how it ended, though some of it may still be written.
    is_partly_usable = reply.ending == ReplyEnding.CUT_OFF and not batch.ask.is_rule
    if is_partly_usable or batch.ask is Ask.PROGRAMS:
        proposal = _read_text(executor, trial, batch, sample, reply.text)
        proposal.outcome = SampleOutcome(reply.ending)
    else:
        proposal = Proposal(SampleOutcome(reply.ending))
    if reply.ending == ReplyEnding.REFUSED:
        proposal.why = reply.text[:MAX_QUOTED]
    return proposal


def _read_text(executor: Executor, trial: ScriptTrial, batch: ProposeBatch, sample: int, text: str) -> Proposal:
    match batch.ask:
        case Ask.INPUTS:
            return read_inputs(executor.task, text)
        case Ask.GENERATOR:
            return read_generator(executor, text, sample, batch.count)
        case Ask.PROPERTY:
            return read_property(executor, text, sample, batch.count)
        case Ask.CONTRACT:
            return read_contract(executor, text)
        case Ask.ASSERTIONS:
            return read_assertions(executor.task, text)
        case Ask.PROGRAMS:
            return _read_program(executor.task, text)
        case Ask.VALIDATORS:
            return trial.read_validator(text)
        case Ask.GENERATORS:
            return trial.read_generator(text)


def _read_program(task: Task, reply: str) -> Proposal:
    """Keep the reply as it came, even if it is no program. To leave out the bad ones would flatter pass@k."""
    fields = {"completion": reply}
    if is_program_for(complete(task.prompt, reply, task.entry_point), task.entry_point):
        return Proposal(SampleOutcome.USABLE, fields=fields)
    return Proposal(SampleOutcome.UNREADABLE, "it has no program that compiles", fields)
