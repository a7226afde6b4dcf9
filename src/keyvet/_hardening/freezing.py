"""Turn chosen inputs into a suite that every correct program on the build side passes, run in the ordinary way."""

from dataclasses import dataclass

from keyvet._audit.batch import try_programs
from keyvet._audit.panel import Panel
from keyvet._audit.vetting import Status, Vetted, vet
from keyvet._core.diagnoses import Action
from keyvet._core.observations import Ending
from keyvet._core.plans import Plan, Step
from keyvet._core.run_options import FIRST, Variant
from keyvet._core.tasks import Program
from keyvet._execution.verdicts import Verdict
from keyvet._generation.selection import Candidate
from keyvet._hardening.pool import SeedCorpus


@dataclass
class Frozen:
    plan: Plan
    vetted: Vetted
    # Each new case, with its first and last line. Any other line is of the carried suite.
    cases: dict[Candidate, tuple[int, int]]
    carried: Plan | None

    def case_at(self, line: int) -> Candidate | None:
        return next((case for case, (first, last) in self.cases.items() if first <= line <= last), None)


@dataclass
class Freezer:
    """`others` are the correct programs beyond the panel, and `wrong` the wrong ones of the build side."""

    jury: Panel
    pool: SeedCorpus
    others: list[Program]
    wrong: list[Program]
    max_cases: int

    def finish(self, chosen: list[Candidate], irreplaceable: list[Plan]) -> Frozen:
        frozen = self._freeze(self._stable(chosen), None)
        if carried := self._worth_carrying(frozen, irreplaceable):
            is_varied = len({case.expected for case in frozen.cases}) > 1
            room = max(self.max_cases - len(carried.cases), self.max_cases // 2) if is_varied else 0
            new = [case for case in frozen.cases if case.input not in self.pool.stated.get(carried, ())]
            return self._freeze(new[:room], carried)
        return frozen

    def missed_by(self, frozen: Frozen) -> list[Program]:
        verdicts = try_programs(self.jury.executor, self.wrong, [frozen.plan], False)[0][frozen.plan]
        return [program for at, program in enumerate(self.wrong) if not verdicts or verdicts[at] is not Verdict.FAIL]

    def _stable(self, chosen: list[Candidate]) -> list[Candidate]:
        """Those whose result is the same on other dates, with sets in another order and with other luck."""
        if self.jury.reads_compiled_clock:
            return []
        draft = self.pool.write(chosen)
        plan = self.jury.executor.plan(draft.suite)
        reruns = (probe for member in self.jury.members for probe in self.jury.language.probes(member.source, plan))
        lines = {step.line for each in reruns for step in self._failing_steps(each.source, plan, each.variant)}
        spans = zip(chosen, draft.lines, strict=True)
        return [case for case, (first, last) in spans if lines.isdisjoint(range(first, last + 1))]

    def _failing_steps(self, source: str, plan: Plan, variant: Variant) -> list[Step]:
        steps = self.jury.executor.trace(source, plan, frozenset(), variant).steps if plan.cases else []
        return [plan.steps[step.step] for step in steps if step.ending is not Ending.PASSED]

    def _freeze(self, chosen: list[Candidate], carried: Plan | None) -> Frozen:
        """A case that fails any check here is left out."""
        while True:
            draft = self.pool.write(chosen, carried)
            plan = self.jury.executor.plan(draft.suite)
            frozen = Frozen(plan, vet(plan, self.jury), dict(zip(chosen, draft.lines, strict=True)), carried)
            decided = frozen.vetted.decided
            faulty = [case for case, turns in decided.items() if any(turn.action != Action.KEPT for turn in turns)]
            for program in self.others:
                faulty += self._failing_steps(program.source, plan, FIRST)
            dropped = {frozen.case_at(step.line) for step in faulty} - {None}
            if not chosen or not (dropped or frozen.vetted.edits):
                return frozen
            chosen = [case for case in chosen if case not in dropped] if dropped else []

    def _worth_carrying(self, frozen: Frozen, irreplaceable: list[Plan]) -> Plan | None:
        """The repaired suite, if any, that checks something which the new cases do not."""
        is_idle, missed = frozen.vetted.status in (Status.WEAK, Status.UNUSABLE), self.missed_by(frozen)
        plans = [plan for plan in self.pool.repaired if is_idle or missed or plan in irreplaceable]
        if frozen.cases:
            plans = [plan for plan in plans if type(plan) is type(frozen.plan)]
            # Plain cases were left out for want of room, and so must not come back past the limit.
            plans = [p for p in plans if p in irreplaceable or p.table is None or len(p.cases) < self.max_cases]
        rejected, caught = (self._failures(programs, plans) for programs in (self.others, missed))
        plans = [plan for plan in plans if not (frozen.cases and rejected[plan])]

        def is_useful(plan: Plan) -> bool:
            if is_idle and not caught[plan]:
                return not (frozen.cases and self.jury.constant_that_passes(plan))
            return bool(caught[plan]) or plan in irreplaceable

        def merit(plan: Plan) -> tuple[int, ...]:
            return -rejected[plan], caught[plan], plan in self.pool.elaborate, len(plan.cases)

        return max(filter(is_useful, plans), key=merit, default=None)

    def _failures(self, programs: list[Program], plans: list[Plan]) -> dict[Plan, int]:
        verdicts = try_programs(self.jury.executor, programs, plans, False)[0]
        return {plan: (each or []).count(Verdict.FAIL) for plan, each in verdicts.items()}
