"""One task's replies, made into what can be written. Whatever a model wrote is run only on the bench."""

from msgspec import Struct

from keyvet._core.cache import Cache
from keyvet._core.tasks import Task
from keyvet._execution.executor import Executor
from keyvet._languages.python.parsing import defined_names, parse
from keyvet._languages.python.replies.assembly import complete
from keyvet._models.propose.contracts import read_contract
from keyvet._models.propose.proposal import Ask, Outcome, Proposal
from keyvet._models.propose.rules import read_generator, read_property
from keyvet._models.propose.suites import read_assertions, read_inputs
from keyvet._models.proposers.protocol import Ending, Reply
from keyvet._sandbox.sandbox import Sandbox

MAX_QUOTED = 300


class ProposeBatch(Struct):
    """`replies` has one for each sample, or else the name of what had run out. `objection` is why none was asked."""

    task: Task
    ask: Ask
    count: int
    replies: list[Reply | str]
    objection: str = ""


class Proposed(Struct):
    proposals: list[Proposal]


def propose_batch(batch: ProposeBatch, sandbox: Sandbox, store: Cache) -> Proposed:
    if batch.objection:
        return Proposed([Proposal(Outcome.SKIPPED, batch.objection)])
    with Executor(sandbox, store, batch.task) as executor:
        return Proposed([_proposal(executor, batch, number, reply) for number, reply in enumerate(batch.replies)])


def _proposal(executor: Executor, batch: ProposeBatch, number: int, reply: Reply | str) -> Proposal:
    if isinstance(reply, str):
        return Proposal(Outcome.UNASKED, f"no {reply} were left")
    is_partial = reply.ending == Ending.CUT_OFF and not batch.ask.is_rule
    is_read = reply.ending == Ending.WHOLE or is_partial or batch.ask is Ask.PROGRAMS
    proposal = _read(executor, batch, number, reply.text) if is_read else Proposal(Outcome.UNREADABLE)
    if reply.ending != Ending.WHOLE:
        proposal.outcome = Outcome(reply.ending)
        proposal.why = reply.text[:MAX_QUOTED] if reply.ending == Ending.REFUSED else proposal.why
    return proposal


def _read(executor: Executor, batch: ProposeBatch, number: int, text: str) -> Proposal:
    match batch.ask:
        case Ask.INPUTS:
            return read_inputs(executor.task, text)
        case Ask.GENERATOR:
            return read_generator(executor, text, number, batch.count)
        case Ask.PROPERTY:
            return read_property(executor, text, number, batch.count)
        case Ask.CONTRACT:
            return read_contract(executor, text)
        case Ask.ASSERTIONS:
            return read_assertions(executor.task, text)
        case Ask.PROGRAMS:
            return _read_program(executor.task, text)


def _read_program(task: Task, reply: str) -> Proposal:
    """Every reply is written as it came. Leaving out the bad ones would flatter the model's pass@k."""
    source = complete(task.prompt, reply, task.entry_point)
    tree = parse(source, whole=True)
    is_code = tree and tree.body and (not task.entry_point or {task.entry_point, "Solution"} & {*defined_names(tree)})
    if is_code:
        return Proposal(Outcome.USABLE, fields={"completion": reply})
    return Proposal(Outcome.UNREADABLE, "it has no program that compiles", {"completion": reply})
