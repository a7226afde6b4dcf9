"""A panel at work on one task: the runs that vetting needs, each made once."""

from functools import cached_property

from keyvet._cases.claims import Style
from keyvet._cases.examples import example_suite
from keyvet._cases.plan import Plan, plan_suite
from keyvet._cases.purity import traits_of
from keyvet._judge.diagnosis import Spec
from keyvet._judge.sightings import Sighting, sightings_in
from keyvet._judge.values import all_agree
from keyvet._judge.verdicts import Verdict, ruling_on, ruling_without_running
from keyvet._judge.wording import shorten, show_value
from keyvet._read.records import Program
from keyvet._run.bench import Bench
from keyvet._run.observations import Run
from keyvet._run.subject import Variant

FIRST, SECOND = Variant(0, 0), Variant(1, 1)
# A set of two has the same order under six seeds once in 32 times; a coin, the same side in six throws.
OTHER_SEEDS = tuple(Variant(seed, 1) for seed in range(2, 6))
RERUNS = tuple(Variant(0, rerun) for rerun in range(2, 6))
# A constant that passes must meet the first cases too, so later expected values add next to nothing.
MOST_CONSTANTS = 20


class Jury:
    """Panels of different sizes for one task share `plans`."""

    def __init__(self, bench: Bench, members: list[Program], plans: dict[str, Plan]) -> None:
        self.members = members
        self._bench = bench
        self._plans = plans

    @cached_property
    def is_stateless(self) -> bool:
        return all(traits_of(member.source).stateless for member in self.members)

    @cached_property
    def spec(self) -> Spec:
        task = self._bench.task
        return Spec(task.prompt, task.atol, self._bench.refuses, self._contradicted_examples())

    def plan(self, text: str) -> Plan:
        if text not in self._plans:
            self._plans[text] = plan_suite(text, self._bench.task)
        return self._plans[text]

    def runs(self, plan: Plan, removed: frozenset[int]) -> list[list[Run]]:
        """Each member's runs. If any runs out of time, none is rerun: that would cost the time limit again."""
        firsts = [self._bench.trace(member.source, plan, removed, FIRST) for member in self.members]
        if any(run.timed_out for run in firsts):
            return [[run] for run in firsts]
        return [
            [first, *(self._bench.trace(member.source, plan, removed, other) for other in _reruns(member, plan))]
            for member, first in zip(self.members, firsts, strict=True)
        ]

    def warm_up(self, plans: list[Plan]) -> None:
        """Make the runs in the order that starts fewest processes: every suite on one program, then the next."""
        runnable = [plan for plan in plans if plan.cases and not plan.unsupported]
        slow = {
            p for m in self.members for p in runnable if self._bench.trace(m.source, p, frozenset(), FIRST).timed_out
        }
        for member in self.members:
            for variant in (SECOND, *OTHER_SEEDS, *RERUNS):
                for plan in runnable:
                    if plan not in slow and variant in _reruns(member, plan):
                        self._bench.trace(member.source, plan, frozenset(), variant)

    def objection(self, written: Plan) -> tuple[int | None, str] | None:
        """The step at which a member fails the suite, and how; None if all pass."""
        if ruling := ruling_without_running(written):
            return None, ruling.detail or ""
        for member in self.members:
            run = self._bench.grade(member.source, written, may_share=True)
            if (ruling := ruling_on(written, run)).verdict is not Verdict.PASS:
                return run.steps[0].step if run.steps else None, f"{member.program_id} did not pass ({ruling.reason})"
        return None

    def constant_that_passes(self, written: Plan) -> str | None:
        run = self._bench.trace(self.members[0].source, written, frozenset(), FIRST)
        values = [b"null"]
        for step in run.steps:
            check = written.steps[step.step].check
            for claim, reading in zip(check.claims if check else (), step.readings, strict=False):
                truth = {Style.TRUE: b"true", Style.FALSE: b"false"}.get(claim.style)
                values += [value for value in (truth or reading.expected,) if value and b'{"opaque"' not in value]
        for value in list(dict.fromkeys(values))[:MOST_CONSTANTS]:
            if ruling_on(written, self._bench.grade_constant(value, written)).verdict is Verdict.PASS:
                return show_value(value)
        return None

    def _contradicted_examples(self) -> dict[bytes, str]:
        plan = self.plan(example_suite(self._bench.task))
        runs = [self._bench.trace(member.source, plan, frozenset(), FIRST) for member in self.members if plan.cases]
        seen = [sightings_in(plan, run, plan.cases) for run in runs]
        contradicted = {}
        for case in plan.cases:
            sightings = [sighting for member in seen for sighting in member[case].values()]
            if sightings and sightings[0].calls and not any(map(self._meets_example, sightings)):
                example = " ".join(plan.source.of(case.node).removeprefix("assert ").split("\n"))
                contradicted[sightings[0].calls[0].question] = shorten(example)
        return contradicted

    def _meets_example(self, sighting: Sighting) -> bool:
        sides = [(reading.actual or b"", reading.expected or b"") for reading in sighting.readings]
        return sighting.passed or any(all_agree(pair, self._bench.task.atol) for pair in sides)


def _reruns(member: Program, plan: Plan) -> tuple[Variant, ...]:
    traits = traits_of(member.source)
    uses_sets = traits.uses_sets or (plan.table is None and plan.traits.uses_sets)
    return (SECOND, *(OTHER_SEEDS if uses_sets else () if traits.contained else RERUNS))
