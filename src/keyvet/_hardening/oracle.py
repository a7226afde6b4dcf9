"""Decides, by running programs, whether an input is valid, what its result is, and which programs it exposes."""

from dataclasses import dataclass, field

from keyvet._audit.forms import pooled_fuel
from keyvet._core.tasks import Id, Program
from keyvet._core.writing import NewCase
from keyvet._execution.checkers import OWN_FAULTS
from keyvet._execution.executor import Executor
from keyvet._generation.features import Bits
from keyvet._generation.inputs import Input
from keyvet._generation.selection import Candidate
from keyvet._hardening.pool import SeedCorpus
from keyvet._languages.coverage import Reply, Surveyed
from keyvet._languages.python.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._languages.python.repair.values import holds_float
from keyvet._languages.python.runner import encoding, plain

# The least fuel for a proposed input: a few milliseconds, so that a whole suite is quick for any fair program.
FUEL = 20_000
# A program gets this many times what it takes on a typical vetted input, if that is more.
FUEL_MARGIN = 4
# A mutant that uses this many times the fuel of the lead program is taken never to end.
ENDLESS = 50
# Each run out of fuel costs all of it, so a program that is being exposed gets only this many in one batch.
PATIENCE = 2


@dataclass(eq=False)
class Target:
    """A program that may be wrong. Only one that `is_known` to be wrong can justify a doubtful input."""

    program_id: Id
    surveyed: Surveyed
    is_known: bool = False
    bit: int = 0
    exposed_by: dict[Candidate, Reply] = field(default_factory=dict)
    slowed_by: list[Candidate] = field(default_factory=list)
    marks: dict[bytes, int] = field(default_factory=dict)

    @property
    def witnesses(self) -> list[Candidate]:
        return [candidate for candidate in self.exposed_by if candidate.is_agreed]


@dataclass(eq=False)
class _Member:
    program: Program
    surveyed: Surveyed
    fuel: int
    marks: dict[bytes, int] = field(default_factory=dict)


class Oracle:
    """`spent` is all the fuel that its runs have used. The first of the correct programs leads."""

    def __init__(self, executor: Executor, pool: SeedCorpus, correct: list[Program]) -> None:
        self.spent = 0
        self.costly: list[Input] = []
        # For each candidate that the programs dispute: the first that differs from the lead, and what it did.
        self.disputes: dict[Candidate, tuple[Program, Reply]] = {}
        self.executor, self._pool, self._bits = executor, pool, Bits()
        function, fuel = pool.form.function, pooled_fuel(pool.form)
        self._members = [_Member(each, Surveyed(each.source, function, with_marks=True), fuel) for each in correct]
        contract = contract_program(executor.task, correct[0].source) if function == executor.task.entry_point else None
        self._contract = Surveyed(contract, CONTRACT_FUNCTION) if contract and function else None

    @property
    def programs(self) -> list[Program]:
        return [member.program for member in self._members]

    @property
    def has_rules(self) -> bool:
        task = self.executor.task
        return bool(self._contract or task.validator) and not self.executor.validator.faults

    def try_pool(self) -> list[Candidate]:
        """The pooled inputs. They also show which programs can be surveyed, and how much fuel each needs."""
        inputs = self.allowed(self._pool.inputs)
        replies = {member: self._ask(member.surveyed, inputs, member.fuel) for member in self._members}
        vetted = [(at, each) for at, each in enumerate(inputs) if each in self._pool.vetted]

        def is_reliable(member: _Member) -> bool:
            given = [(each, replies[member][at]) for at, each in vetted if not replies[member][at].is_costly]
            met = sum(self.alike(each, self._pool.vetted[each], reply.value) for each, reply in given)
            return 2 * met > len(given)

        self._members = list(filter(is_reliable, self._members))
        for member in self._members:
            used = sorted(reply.fuel for reply in replies[member] if not reply.is_costly)
            member.fuel = max(FUEL, FUEL_MARGIN * used[len(used) // 4])
        if not self._members:
            return []
        candidates = self._led(inputs, replies[self._members[0]])
        for member in self._members[1:]:
            by_input = dict(zip(inputs, replies[member], strict=True))
            self._compare(member, candidates, [by_input[each.input] for each in candidates])
        return candidates

    def allowed(self, inputs: list[Input]) -> list[Input]:
        if self._contract and inputs:
            replies = self._ask(self._contract, inputs, FUEL)
            if all(reply.value.decode(errors="replace") in OWN_FAULTS or reply.unloaded for reply in replies):
                self._contract = None  # it is broken, so the vetted inputs must say what is valid
            else:
                inputs = [each for each, reply in zip(inputs, replies, strict=True) if reply.returned]
        if self.executor.task.validator:
            inputs = [each for each in inputs if not self.executor.validator.refuses(self._pool.form.question(each))]
        return inputs

    def lead(self, inputs: list[Input]) -> list[Candidate]:
        """Those that the lead program answers. Each counts as agreed until `confirm` finds otherwise."""
        leader = self._members[0]
        return self._led(inputs, self._ask(leader.surveyed, inputs, leader.fuel))

    def confirm(self, candidates: list[Candidate]) -> None:
        for member in self._members[1:]:
            agreed = [each for each in candidates if each.is_agreed]
            self._compare(member, agreed, self._ask(member.surveyed, [each.input for each in agreed], member.fuel))

    def expose(self, target: Target, candidates: list[Candidate], more_fuel: int = 1) -> None:
        fuel = more_fuel * max([member.fuel for member in self._members] + [2 * each.fuel for each in candidates])
        replies = self._ask(target.surveyed, [each.input for each in candidates], fuel, PATIENCE)
        for candidate, reply in zip(candidates, replies, strict=False):
            if reply.is_costly and target.is_known and more_fuel == 1:
                target.slowed_by.append(candidate)
            elif ENDLESS * candidate.fuel < fuel if reply.is_costly else not self._meets(candidate, reply):
                target.exposed_by[candidate] = reply
                if target.is_known:
                    candidate.wrong_programs |= target.bit
                else:
                    candidate.mutants |= target.bit
            elif reply.marks:
                candidate.marks |= self._marks(target, reply.marks)

    def has_rival_result(self, candidate: Candidate) -> bool:
        return candidate in self.disputes and self.disputes[candidate][1].returned

    def alike(self, given: Input, expected: bytes, result: bytes) -> bool:
        return expected == result or self._pool.writer.passes(NewCase(given.text, expected), result)

    def _meets(self, candidate: Candidate, reply: Reply) -> bool:
        if candidate.raises or not reply.returned:
            return candidate.raises and not reply.returned and reply.value == candidate.expected
        return self.alike(candidate.input, candidate.expected, reply.value)

    def _led(self, inputs: list[Input], replies: list[Reply]) -> list[Candidate]:
        candidates = []
        for given, reply in zip(inputs, replies, strict=True):
            if reply.is_costly:
                self.costly.append(given)
            elif reply.returned or reply.value in self._pool.errors:
                candidate = Candidate(given, reply.value, not reply.returned, reply.fuel)
                candidate.is_agreed = given.text not in self._pool.disputed
                candidate.marks = self._marks(self._members[0], reply.marks)
                if self._can_write(candidate):
                    candidates.append(candidate)
        return candidates

    def _can_write(self, candidate: Candidate) -> bool:
        writer = self._pool.writer
        if writer.compares_whole_results and not candidate.raises and encoding.is_simple(candidate.expected):
            return True  # most are, and this is far quicker than asking
        return writer.can_write(candidate.as_case)

    def _compare(self, member: _Member, candidates: list[Candidate], replies: list[Reply]) -> None:
        for candidate, reply in zip(candidates, replies, strict=True):
            if not self._meets(candidate, reply):
                candidate.is_too_slow = reply.is_costly and (candidate.is_agreed or candidate.is_too_slow)
                candidate.is_agreed = False
                self.disputes.setdefault(candidate, (member.program, reply))
                continue
            candidate.marks |= self._marks(member, reply.marks)
            candidate.fuel = max(candidate.fuel, reply.fuel)
            # Where one gives 3 and another 3.0000000001, the case needs the tolerance that a float is written with.
            if reply.value != candidate.expected and _has_floats(reply.value) > _has_floats(candidate.expected):
                candidate.expected = reply.value

    def _marks(self, owner: _Member | Target, marks: bytes) -> int:
        if (mask := owner.marks.get(marks)) is None:
            mask = owner.marks[marks] = sum(self._bits[owner, at, count] for at, count in enumerate(marks))
        return mask

    def _ask(self, program: Surveyed, inputs: list[Input], fuel: int, patience: int = 0) -> list[Reply]:
        replies = self.executor.survey.run(program, [each.marshalled for each in inputs], fuel, patience)
        self.spent += sum(reply.fuel for reply in replies)
        return replies


def _has_floats(encoded: bytes) -> bool:
    return holds_float(plain.decode(encoded))
