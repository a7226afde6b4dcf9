"""Differential testing: running a task's programs on the same inputs, and comparing what they give.

The first correct program is the *lead*, and its result is what a case would expect. An input is *agreed* if every other
correct program gives that result too. It *exposes* a target, which is a program that may be wrong, if the target does
not. All these runs are made with coverage and a step budget, so a busy machine changes nothing.
"""

import marshal
from dataclasses import dataclass, field

from msgspec.structs import replace

from keyvet._core.suite_editing import NewCase
from keyvet._core.tasks import Id, Program
from keyvet._execution.executor import Executor
from keyvet._execution.judges import BROKEN_CODE_ERRORS
from keyvet._generation.features import BitIndex
from keyvet._generation.inputs import MARSHAL_VERSION, POOLED_CALL_STEPS, CallFormat, Input
from keyvet._generation.selection import CandidateInput
from keyvet._guest.program.coverage_run import RETURNED
from keyvet._hardening.corpus import SeedCorpus
from keyvet._languages.coverage import CoverageProgram, CoverageResult
from keyvet._languages.python.new_cases.writer import PythonWriter
from keyvet._languages.python.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.values import holds_float

# The least budget for a proposed input: a few milliseconds, so that a whole suite is quick for any fair program.
MIN_STEP_BUDGET = 20_000
# A program gets this many times what it takes on a typical vetted input, if that is more.
BUDGET_MARGIN = 4
# A target that takes this many times the steps of the correct programs is taken never to end.
ENDLESS_FACTOR = 50
# Each run that is out of steps costs the whole budget, so a target gets only this many in one batch.
MAX_OVERRUNS = 2
# A witness gets more, since its word is wanted on every input.
MAX_OVERRUNS_OF_A_WITNESS = 6
_AS_BITS = b"1" * ord("0") + b"0" + b"1" * (255 - ord("0"))


@dataclass(eq=False)
class Target:
    """A program that the search tries to expose: one that is labelled wrong, a mutant, or an attempt."""

    program_id: Id
    runnable: CoverageProgram
    # Whether it is known to be wrong. Only such a program can justify an unsafe input.
    is_known_wrong: bool = False
    # Whether it is an attempt that may yet prove correct. It is run on every input, and all its `replies` are kept.
    is_witness: bool = False
    replies: dict[CandidateInput, CoverageResult] = field(default_factory=dict)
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

    def backs(self, candidate: CandidateInput) -> bool:
        """Whether a witness gave the lead's result."""
        return candidate in self.replies and not self.replies[candidate].is_costly and candidate not in self.exposed_by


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
        # For each candidate that the programs dispute: some that differ from the lead, and what each did.
        self.disputes: dict[CandidateInput, dict[Id, CoverageResult]] = {}
        self._corpus = corpus
        self._branch_bits = BitIndex()
        self._known_paths: dict[tuple[CoverageProgram, bytes], int] = {}
        function = corpus.input_format.function
        self._correct = [
            _CorrectProgram(program, CoverageProgram(program.source, function, with_marks=True), POOLED_CALL_STEPS)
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
        has_rule = bool(self._contract or self.executor.task.validator) and not self.executor.validator.faults
        return has_rule and isinstance(self._corpus.input_format, CallFormat)

    def run_pooled_inputs(self) -> list[CandidateInput]:
        """Run the correct programs on the pooled inputs. This must be called first.

        It also leaves out the programs that do not work with coverage, and sets the step budget of the others.
        """
        inputs = self.valid_among(self._corpus.inputs)
        replies = {}
        for each in self._correct:
            replies[each] = dict(zip(inputs, self._run_correct(each, inputs), strict=True))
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
        """The inputs that the task's contract, its validator and a person's decisions allow."""
        form = self._corpus.input_format
        if self._corpus.decisions:
            inputs = [each for each in inputs if self._corpus.decided_results(each) != []]
        if not (self._contract or self.executor.task.validator):
            return list(inputs)
        calls = [(each, arguments) for each in inputs for arguments in form.entry_calls(each)]
        refused = set()
        if self._contract and calls:
            marshalled = [marshal.dumps(arguments, MARSHAL_VERSION) for _, arguments in calls]
            replies = self.executor.coverage.run(self._contract, marshalled, MIN_STEP_BUDGET)
            if all(
                reply.value.decode(errors="replace") in BROKEN_CODE_ERRORS or reply.failed_to_load for reply in replies
            ):
                self._contract = None  # it is broken, so the vetted inputs must say what is valid
            else:
                refused = {each for (each, _), reply in zip(calls, replies, strict=True) if not reply.returned}
        for each, arguments in calls if self.executor.task.validator else ():
            if each not in refused and self.executor.validator.refuses(requests.for_call(form.function, arguments)):
                refused.add(each)
        return [each for each in inputs if each not in refused]

    def run_lead(self, inputs: list[Input], min_budget: int = 0, patience: int = 0) -> list[CandidateInput]:
        """A candidate for each input that the lead answers. Each counts as agreed until `confirm` finds otherwise.

        With `patience`, the inputs after that many costly ones are not run.
        """
        replies = self._run_correct(self._correct[0], inputs, min_budget, patience)
        inputs = inputs[: len(replies)]
        self.costly = [given for given, reply in zip(inputs, replies, strict=True) if reply.is_costly]
        return self._make_candidates(inputs, replies)

    def confirm(self, candidates: list[CandidateInput], min_budget: int = 0) -> None:
        """Run the other correct programs, and mark each candidate that one of them disputes."""
        for other in self._correct[1:]:
            agreed = [each for each in candidates if each.is_agreed]
            replies = self._run_correct(other, [each.input for each in agreed], min_budget)
            self._compare_with_lead(other, agreed, replies)

    def run_target(self, target: Target, candidates: list[CandidateInput], budget_factor: int = 1) -> None:
        """Run a target, and note both on it and on the candidates which of them expose it."""
        needs = [each.budget for each in self._correct] + [2 * each.steps for each in candidates]
        budget = budget_factor * max(needs)
        patience = MAX_OVERRUNS_OF_A_WITNESS if target.is_witness else MAX_OVERRUNS
        replies = self._run(target.runnable, [each.input for each in candidates], budget, patience)
        if target.is_witness:
            target.replies.update(zip(candidates, replies, strict=False))
        for candidate, reply in zip(candidates, replies, strict=False):
            if reply.value == candidate.expected and reply.ending == RETURNED and not candidate.raises:
                is_exposed = False  # as nearly all are, and `_meets` would take far longer to say
            elif not reply.is_costly:
                is_exposed = not self._meets(candidate, reply)
            elif target.is_witness:
                continue
            elif target.is_known_wrong and budget_factor == 1:
                target.slowed_by.append(candidate)
                continue
            else:
                is_exposed = budget > ENDLESS_FACTOR * candidate.steps
            if is_exposed:
                target.exposed_by[candidate] = reply
                if target.is_known_wrong:
                    candidate.wrong_programs |= target.bit
                elif target.is_witness:
                    candidate.attempts |= target.bit
                else:
                    candidate.mutants |= target.bit
            elif reply.marks:
                candidate.branches |= self._branches(target.runnable, reply)

    def has_rival_result(self, candidate: CandidateInput) -> bool:
        """Whether a correct program returns another result, as opposed to raising or running out of steps."""
        names = {each.program.program_id for each in self._correct}
        return any(reply.returned and name in names for name, reply in self.disputes.get(candidate, {}).items())

    def _repeats_vetted_results(self, replies: dict[Input, CoverageResult]) -> bool:
        """Whether a program gives the vetted result on most of the vetted inputs that it finishes."""
        vetted = self._corpus.vetted
        finished = [given for given, reply in replies.items() if given in vetted and not reply.is_costly]
        repeated = sum(self.would_pass(given, vetted[given], replies[given].value) for given in finished)
        return 2 * repeated > len(finished)

    def _make_candidates(self, inputs: list[Input], replies: list[CoverageResult]) -> list[CandidateInput]:
        """A candidate for each reply of the lead that a case could expect."""
        candidates = []
        corpus = self._corpus
        has_decisions = bool(corpus.decisions)
        for given, reply in zip(inputs, replies, strict=True):
            raises = not reply.returned
            if raises and (reply.is_costly or reply.value not in corpus.errors):
                continue
            candidate = CandidateInput(given, reply.value, raises, steps=reply.steps)
            candidate.is_agreed = not corpus.is_disputed(given)
            if has_decisions:
                candidate.others = tuple(corpus.decided_results(given) or ())[1:]
            candidate.branches = candidate.lead_branches = self._branches(self._correct[0].runnable, reply)
            candidate.lead_outcomes = int(b"0" + reply.marks.translate(_AS_BITS), 2)
            if self._can_write(candidate):
                candidates.append(candidate)
        return candidates

    def _can_write(self, candidate: CandidateInput) -> bool:
        writer = self._corpus.writer
        if candidate.others:
            return type(writer) is PythonWriter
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
                self.disputes.setdefault(candidate, {other.program.program_id: reply})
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
        if not reply.returned:
            return False
        return any(
            self.would_pass(candidate.input, each, reply.value) for each in (candidate.expected, *candidate.others)
        )

    def would_pass(self, given: Input, expected: bytes, result: bytes) -> bool:
        return expected == result or self._corpus.writer.passes(NewCase(given.text, expected), result)

    def _branches(self, program: CoverageProgram, reply: CoverageResult) -> int:
        """The path of one run as a set of bits, with a bit for each branch of the program and how it was taken."""
        path = (program, reply.marks)
        if path not in self._known_paths:
            bits = (self._branch_bits[program, branch, taken] for branch, taken in enumerate(reply.marks))
            self._known_paths[path] = sum(bits)
        return self._known_paths[path]

    def _run_correct(
        self, program: _CorrectProgram, inputs: list[Input], min_budget: int = 0, patience: int = 0
    ) -> list[CoverageResult]:
        """A correct program's replies, with a person's result in place of its own wherever there is one."""
        replies = self._run(program.runnable, inputs, max(program.budget, min_budget), patience)
        for at, given in enumerate(inputs[: len(replies)] if self._corpus.decisions else ()):
            results = self._corpus.decided_results(given)
            if results:
                replies[at] = replace(replies[at], ending=RETURNED, value=results[0])
        return replies

    def _run(
        self, program: CoverageProgram, inputs: list[Input], budget: int, max_overruns: int = 0
    ) -> list[CoverageResult]:
        replies = self.executor.coverage.run(program, [each.marshalled for each in inputs], budget, max_overruns)
        self.steps_spent += sum(reply.steps for reply in replies)
        return replies


def _has_floats(encoded: bytes) -> bool:
    return holds_float(encoding.decode(encoded))
