"""Unlabelled attempts as witnesses, whose dissent says which inputs the task leaves open.

An attempt is *heard* if it passes the task's examples and nearly all the ordinary vetted inputs. It is then run on
every input of the search, and steers that by its branches and its dissent. A vote would not do, since attempts
share their bugs, and a majority of them is often wrong. What tells more is how they dissent:

- A bug gives one wrong answer. So if the dissenters all return the same value, they are taken to be wrong, and the
  input is worth having for exposing them. So too if several attempts back the lead, whatever the others return.
  It always takes several if the task has lost its constraints, since many new inputs are then outside it.
- An input outside the task makes programs crash, or answer each in its own way. It is left open, unless the lead has
  a backer and either a branch for just such inputs or tests that name its result.
- So is an input on which no attempt backs the lead, if it is of a new kind: the lead takes a branch that no vetted
  input does, or the task may have ties or demands something that was not read. So too if no attempt comes near passing
  the vetted inputs, and yet they agree with each other.

An open input becomes no case, and inputs like it become risky. Each attempt that backs the lead is one more opinion in
favour of a doubtful input.
"""

from collections.abc import Iterator

from keyvet._audit.split import distinct_unlabelled, fingerprint_of
from keyvet._generation.inputs import Origin
from keyvet._generation.selection import CandidateInput
from keyvet._hardening.differential import Target
from keyvet._hardening.domain import InputDomain
from keyvet._languages.coverage import CoverageProgram, CoverageResult

MAX_TRIED = 48
MAX_HEARD = 16
MIN_PASSED_SHARE = 0.8
MIN_SHARE_IF_NONE_IS_NEAR = 0.5
MIN_FOR_ANOTHER_READING = 3
MIN_BACKERS_AGAINST_MANY = 3
# Of the attempts that are plainly wrong, the search aims at this many that pass most.
MAX_WRONG = 12


class Witnesses:
    """The attempts of one task. Those that are `heard` are witnesses, and the `others` are only there to be exposed.

    If the lead is trusted alone, no dissent leaves an input open.
    """

    def __init__(self, domain: InputDomain, is_wanted: bool, trusts_lead: bool) -> None:
        self.heard: list[Target] = []
        self.others: list[Target] = []
        self._domain = domain
        self._tester = domain.tester
        self._trusts_lead = trusts_lead
        ranked = sorted(self._tried(), key=lambda each: -each[0]) if is_wanted else []
        # Then the attempts may all read the task in another way than its reference does.
        self._none_is_near = bool(ranked) and ranked[0][0] < MIN_PASSED_SHARE
        for share, target in ranked:
            if (
                share >= (MIN_SHARE_IF_NONE_IS_NEAR if self._none_is_near else MIN_PASSED_SHARE)
                and len(self.heard) < MAX_HEARD
            ):
                self.heard.append(target)
            elif 0 < share < MIN_PASSED_SHARE and len(self.others) < MAX_WRONG:
                self.others.append(Target(target.program_id, CoverageProgram(target.runnable.source, domain.function)))

    def hear(self, candidates: list[CandidateInput], budget_factor: int = 1) -> None:
        """Run the witnesses, count each candidate's backers, and mark those that are left open."""
        for target in self.heard:
            self._tester.run_target(target, candidates, budget_factor)
        for candidate in candidates if self.heard else ():
            candidate.backers = sum(target.backs(candidate) for target in self.heard)
            dissenters = [target for target in self.heard if candidate in target.exposed_by]
            if dissenters and candidate.is_agreed and self._is_open(candidate, dissenters):
                candidate.is_agreed = False
                self._tester.disputes[candidate] = {each.program_id: each.replies[candidate] for each in dissenters}
            candidate.dissenters = len(dissenters)

    def _is_open(self, candidate: CandidateInput, dissenters: list[Target]) -> bool:
        domain = self._domain
        if self._trusts_lead or candidate.input in domain.corpus.sure:
            return False
        has_backer = bool(candidate.backers or domain.opinions)
        if has_backer and domain.corpus.is_backed(candidate.input):
            is_well_backed = domain.corpus.backing_tests[candidate.input.text] > 1 and candidate.backers > len(
                dissenters
            )
            if is_well_backed or domain.is_ordinary(candidate):
                return False
        first, *rest = replies = [target.replies[candidate] for target in dissenters]
        is_one_answer = all(self._are_alike(candidate, first, each) for each in rest)
        if has_backer and (self._tester.can_validate or domain.takes_its_own_branch(candidate)):
            return False
        if not all(each.returned for each in replies):
            return True
        if not is_one_answer or domain.rules.lacks_constraints:
            return candidate.backers + domain.opinions < MIN_BACKERS_AGAINST_MANY
        if has_backer:
            return False
        if self._none_is_near and len(dissenters) >= MIN_FOR_ANOTHER_READING:
            return True
        is_new_kind = domain.takes_a_new_branch(candidate) and len(dissenters) > 1
        return is_new_kind or domain.rules.may_have_ties or bool(domain.rules.unread)

    def _are_alike(self, candidate: CandidateInput, one: CoverageResult, other: CoverageResult) -> bool:
        return one.returned and other.returned and self._tester.would_pass(candidate.input, one.value, other.value)

    def _tried(self) -> Iterator[tuple[float, Target]]:
        """Each attempt with the share of the ordinary vetted inputs that it passes. Failing an example lowers that."""
        task = self._tester.executor.task
        ordinary = [each for each in self._domain.vetted if self._domain.is_ordinary(each)]
        # By fingerprint, so that the order of the input does not decide which are used.
        attempts = sorted(distinct_unlabelled(task), key=lambda attempt: fingerprint_of(attempt, task))
        for attempt in attempts[:MAX_TRIED] if ordinary else ():
            runnable = CoverageProgram(attempt.source, self._domain.function, with_marks=True)
            target = Target(attempt.program_id, runnable, is_witness=True)
            self._tester.run_target(target, ordinary)
            share = sum(map(target.backs, ordinary)) / len(ordinary)
            fails_example = any(each.input.origin in (Origin.EXAMPLE, Origin.DECIDED) for each in target.exposed_by)
            yield min(share, MIN_SHARE_IF_NONE_IS_NEAR / 2) if fails_example else share, target
