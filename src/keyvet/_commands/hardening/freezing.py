"""Turn chosen inputs into a suite that every correct program on the build side passes, run in the ordinary way."""

from dataclasses import dataclass

from keyvet._cases.plan import Plan
from keyvet._commands.audit_batch import try_programs
from keyvet._commands.hardening.pool import Pool
from keyvet._commands.jury import FIRST, Jury
from keyvet._commands.vetting import Status, Vetted, vet
from keyvet._judge.evidence import Action
from keyvet._judge.verdicts import Verdict
from keyvet._read.records import Program
from keyvet._run.observations import Ending
from keyvet._search.selection import Candidate


@dataclass
class Frozen:
    plan: Plan
    vetted: Vetted
    # Each new case, with its first and last line. Any other line is of the carried suite.
    cases: dict[Candidate, tuple[int, int]]

    def case_at(self, line: int) -> Candidate | None:
        return next((case for case, (first, last) in self.cases.items() if first <= line <= last), None)


def freeze(jury: Jury, pool: Pool, others: list[Program], chosen: list[Candidate], carried: Plan | None) -> Frozen:
    """`others` are the correct programs beyond the panel. A case that fails any check here is left out."""
    while True:
        draft = pool.style.write(chosen, carried)
        plan = jury.bench.plan(draft.suite)
        frozen = Frozen(plan, vet(plan, jury), dict(zip(chosen, draft.lines, strict=True)))
        faulty = [case for case, turns in frozen.vetted.decided.items() if any(t.action != Action.KEPT for t in turns)]
        for program in others if plan.cases else ():
            run = jury.bench.trace(program.source, plan, frozenset(), FIRST)
            faulty += [plan.steps[step.step] for step in run.steps if step.ending is not Ending.PASSED]
        dropped = {frozen.case_at(step.node.lineno) for step in faulty} - {None}
        if not chosen or not (dropped or frozen.vetted.edits):
            return frozen
        chosen = [case for case in chosen if case not in dropped] if dropped else []


def worth_carrying(jury: Jury, pool: Pool, frozen: Frozen, others: list[Program], wrong: list[Program]) -> Plan | None:
    """The repaired suite, if any, that checks something which the new cases cannot.

    `wrong` has the known wrong programs that pass them.
    """
    is_idle = frozen.vetted.status in (Status.WEAK, Status.UNUSABLE)
    plans = [plan for plan in pool.repaired if is_idle or plan in pool.elaborate or (wrong and plan.table is None)]
    plans = [plan for plan in plans if (plan.pairs is None) == (frozen.plan.pairs is None) or not frozen.cases]
    rejected, caught = (
        {
            plan: (verdicts or []).count(Verdict.FAIL)
            for plan, verdicts in try_programs(jury.bench, each, plans, False)[0].items()
        }
        for each in (others, wrong)
    )
    plans = [plan for plan in plans if not rejected[plan] or not frozen.cases]
    plans = [plan for plan in plans if caught[plan] or plan in pool.elaborate or is_idle]
    if frozen.cases and is_idle:
        plans = [plan for plan in plans if caught[plan] or not jury.constant_that_passes(plan)]
    return max(plans, key=lambda plan: (-rejected[plan], caught[plan], len(plan.cases)), default=None)
