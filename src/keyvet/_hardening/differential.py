"""Differential testing: running a task's programs on the same inputs, and comparing what they give.

The first correct program is the *lead*, and its result is what a case would expect. An input is *agreed* if every other
correct program gives that result too. It *exposes* a target, which is a program that may be wrong, if the target does
not. All these runs are made with coverage and a step budget, so a busy machine changes nothing.
"""

from dataclasses import dataclass, field

from keyvet._core.suite_editing import NewCase
from keyvet._core.tasks import Id, Program
from keyvet._execution.executor import Executor
from keyvet._execution.judges import BROKEN_CODE_ERRORS
from keyvet._generation.features import BitIndex
from keyvet._generation.inputs import Input, pooled_step_budget
from keyvet._generation.selection import CandidateInput
from keyvet._hardening.corpus import SeedCorpus
from keyvet._languages.coverage import CoverageProgram, CoverageResult
from keyvet._languages.python.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.values import holds_float

# The least budget for a proposed input: a few milliseconds, so that a whole suite is quick for any fair program.
MIN_STEP_BUDGET = 20_000
# A program gets this many times what it takes on a typical vetted input, if that is more.
BUDGET_MARGIN = 4
# A target that takes this many times the steps of the correct programs is taken never to end.
ENDLESS_FACTOR = 50
# Each run that is out of steps costs the whole budget, so a target gets only this many in one batch.
MAX_OVERRUNS = 2


@dataclass(eq=False)
class Target:
    """A program that the search tries to expose: one that is labelled wrong, a mutant, or a dissenter."""

    program_id: Id
    runnable: CoverageProgram
    # Whether it is known to be wrong. Only such a program can justify an unsafe input.
    is_known_wrong: bool = False
    # What stands for it in a candidate's `wrong_programs` or `mutants`.
    bit: int = 0
    # The inputs on which it differs from the lead, with what it did.
    exposed_by: dict[CandidateInput, CoverageResult] = field(default_factory=dict)
    # For a known wrong program: the inputs on which it ran out of steps, and which have yet to be tried with more.
    slowed_by: list[CandidateInput] = field(default_factory=list)

    @property
    def exposing_inputs(self) -> list[CandidateInput]:
        """The inputs that expose it and that the correct programs agree on."""
        return [candidate for candidate in self.exposed_by if candidate.is_agreed]


@dataclass(eq=False)
class _CorrectProgram:
    """A correct program, with the steps that it gets for each input."""

    program: Program
    runnable: CoverageProgram
    budget: int


class DifferentialTester:
    """Runs one task's programs, to find whether an input is valid, what its result is, and what it exposes."""

    def __init__(self, executor: Executor, corpus: SeedCorpus, correct: list[Program]) -> None:
        self.executor = executor
        # The steps of all its runs so far.
        self.steps_spent = 0
        # The inputs of the latest `run_lead` on which the lead ran out of steps.
        self.costly: list[Input] = []
        # For each candidate that the programs dispute: the first that differs from the lead, and what it did.
        self.disputes: dict[CandidateInput, tuple[Program, CoverageResult]] = {}
        self._corpus = corpus
        self._branch_bits = BitIndex()
        self._known_paths: dict[tuple[CoverageProgram, bytes], int] = {}
        function = corpus.input_format.function
        budget = pooled_step_budget(corpus.input_format)
        self._correct = [
            _CorrectProgram(program, CoverageProgram(program.source, function, with_marks=True), budget)
            for program in correct
        ]
        self._contract: CoverageProgram | None = None
        if function and function == executor.task.entry_point:
            source = contract_program(executor.task, correct[0].source)
            if source:
                self._contract = CoverageProgram(source, CONTRACT_FUNCTION)

    @property
    def programs(self) -> list[Program]:
        """The correct programs that are in use, with the lead first."""
        return [each.program for each in self._correct]

    @property
    def can_validate(self) -> bool:
        """Whether the task has a contract or a validator that works."""
        return bool(self._contract or self.executor.task.validator) and not self.executor.validator.faults

    def run_pooled_inputs(self) -> list[CandidateInput]:
        """Run the correct programs on the pooled inputs. This must be called first.

        It also leaves out the programs that do not work with coverage, and sets the step budget of the others.
        """
        inputs = self.valid_among(self._corpus.inputs)
        replies = {}
        for each in self._correct:
            replies[each] = dict(zip(inputs, self._run(each.runnable, inputs, each.budget), strict=True))
        self._correct = [each for each in self._correct if self._repeats_vetted_results(replies[each])]
        if not self._correct:
            return []
        for each in self._correct:
            steps = sorted(reply.steps for reply in replies[each].values() if not reply.is_costly)
            lower_quartile = steps[len(steps) // 4]
            each.budget = max(MIN_STEP_BUDGET, BUDGET_MARGIN * lower_quartile)
        lead, *others = self._correct
        candidates = self._make_candidates(inputs, list(replies[lead].values()))
        for other in others:
            self._compare_with_lead(other, candidates, [replies[other][each.input] for each in candidates])
        return candidates

    def valid_among(self, inputs: list[Input]) -> list[Input]:
        """The inputs that the task's contract and validator allow."""
        if self._contract and inputs:
            replies = self._run(self._contract, inputs, MIN_STEP_BUDGET)
            if all(
                reply.value.decode(errors="replace") in BROKEN_CODE_ERRORS or reply.failed_to_load for reply in replies
            ):
                self._contract = None  # it is broken, so the vetted inputs must say what is valid
            else:
                inputs = [each for each, reply in zip(inputs, replies, strict=True) if reply.returned]
        if self.executor.task.validator:
            inputs = [
                each
                for each in inputs
                if not self.executor.validator.refuses(self._corpus.input_format.to_request(each))
            ]
        return inputs

    def run_lead(self, inputs: list[Input]) -> list[CandidateInput]:
        """A candidate for each input that the lead answers. Each counts as agreed until `confirm` finds otherwise."""
        lead = self._correct[0]
        replies = self._run(lead.runnable, inputs, lead.budget)
        self.costly = [given for given, reply in zip(inputs, replies, strict=True) if reply.is_costly]
        return self._make_candidates(inputs, replies)

    def confirm(self, candidates: list[CandidateInput]) -> None:
        """Run the other correct programs, and mark each candidate that one of them disputes."""
        for other in self._correct[1:]:
            agreed = [each for each in candidates if each.is_agreed]
            replies = self._run(other.runnable, [each.input for each in agreed], other.budget)
            self._compare_with_lead(other, agreed, replies)

    def run_target(self, target: Target, candidates: list[CandidateInput], budget_factor: int = 1) -> None:
        """Run a target, and note both on it and on the candidates which of them expose it."""
        needs = [each.budget for each in self._correct] + [2 * each.steps for each in candidates]
        budget = budget_factor * max(needs)
        replies = self._run(target.runnable, [each.input for each in candidates], budget, MAX_OVERRUNS)
        for candidate, reply in zip(candidates, replies, strict=False):
            if not reply.is_costly:
                is_exposed = not self._meets(candidate, reply)
            elif target.is_known_wrong and budget_factor == 1:
                target.slowed_by.append(candidate)
                continue
            else:
                is_exposed = budget > ENDLESS_FACTOR * candidate.steps
            if is_exposed:
                target.exposed_by[candidate] = reply
                if target.is_known_wrong:
                    candidate.wrong_programs |= target.bit
                else:
                    candidate.mutants |= target.bit
            elif reply.marks:
                candidate.branches |= self._branches(target.runnable, reply)

    def has_rival_result(self, candidate: CandidateInput) -> bool:
        """Whether a correct program returns another result, as opposed to raising or running out of steps."""
        if candidate not in self.disputes:
            return False
        _, reply = self.disputes[candidate]
        return reply.returned

    def _repeats_vetted_results(self, replies: dict[Input, CoverageResult]) -> bool:
        """Whether a program gives the vetted result on most of the vetted inputs that it finishes."""
        vetted = self._corpus.vetted
        finished = [given for given, reply in replies.items() if given in vetted and not reply.is_costly]
        repeated = sum(self._would_pass(given, vetted[given], replies[given].value) for given in finished)
        return 2 * repeated > len(finished)

    def _make_candidates(self, inputs: list[Input], replies: list[CoverageResult]) -> list[CandidateInput]:
        """A candidate for each reply of the lead that a case could expect."""
        candidates = []
        for given, reply in zip(inputs, replies, strict=True):
            if reply.is_costly or not (reply.returned or reply.value in self._corpus.errors):
                continue
            candidate = CandidateInput(given, reply.value, raises=not reply.returned, steps=reply.steps)
            candidate.is_agreed = given.text not in self._corpus.disputed
            candidate.branches = self._branches(self._correct[0].runnable, reply)
            if self._can_write(candidate):
                candidates.append(candidate)
        return candidates

    def _can_write(self, candidate: CandidateInput) -> bool:
        writer = self._corpus.writer
        if writer.compares_whole_results and not candidate.raises and encoding.is_simple(candidate.expected):
            return True  # most are, and this is far quicker than asking
        return writer.can_write(candidate.as_case)

    def _compare_with_lead(
        self, other: _CorrectProgram, candidates: list[CandidateInput], replies: list[CoverageResult]
    ) -> None:
        for candidate, reply in zip(candidates, replies, strict=True):
            if not self._meets(candidate, reply):
                candidate.is_too_slow = reply.is_costly and (candidate.is_agreed or candidate.is_too_slow)
                candidate.is_agreed = False
                self.disputes.setdefault(candidate, (other.program, reply))
                continue
            candidate.branches |= self._branches(other.runnable, reply)
            candidate.steps = max(candidate.steps, reply.steps)
            # Where one gives 3 and another 3.0000000001, the case needs the tolerance that a float is written with.
            if reply.value != candidate.expected and _has_floats(reply.value) and not _has_floats(candidate.expected):
                candidate.expected = reply.value

    def _meets(self, candidate: CandidateInput, reply: CoverageResult) -> bool:
        """Whether a program that replied so would pass the candidate's case."""
        if candidate.raises:
            return not reply.returned and reply.value == candidate.expected
        return reply.returned and self._would_pass(candidate.input, candidate.expected, reply.value)

    def _would_pass(self, given: Input, expected: bytes, result: bytes) -> bool:
        return expected == result or self._corpus.writer.passes(NewCase(given.text, expected), result)

    def _branches(self, program: CoverageProgram, reply: CoverageResult) -> int:
        """The path of one run as a set of bits, with a bit for each branch of the program and how it was taken."""
        path = (program, reply.marks)
        if path not in self._known_paths:
            bits = (self._branch_bits[program, branch, taken] for branch, taken in enumerate(reply.marks))
            self._known_paths[path] = sum(bits)
        return self._known_paths[path]

    def _run(
        self, program: CoverageProgram, inputs: list[Input], budget: int, max_overruns: int = 0
    ) -> list[CoverageResult]:
        replies = self.executor.coverage.run(program, [each.marshalled for each in inputs], budget, max_overruns)
        self.steps_spent += sum(reply.steps for reply in replies)
        return replies


def _has_floats(encoded: bytes) -> bool:
    return holds_float(encoding.decode(encoded))
