"""The gates that a new input must pass to become a case.

It must be *valid*: the task's validators accept it, or with none it keeps to the grammar. And it must be *agreed*:
every correct program ends well within the time limit, and all their outputs pass one answer.
"""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from keyvet._core.cache import source_digest
from keyvet._core.observations import RETURNED, TIMEOUT, Outcome
from keyvet._core.run_options import FIRST, SECOND, Variant
from keyvet._core.tasks import Code, Program
from keyvet._core.texts import size_of
from keyvet._execution.checkers import InputValidator
from keyvet._generation.inputs import Origin
from keyvet._generation.stdin.assumed import without_assumed_ranges
from keyvet._generation.stdin.checking import violation
from keyvet._generation.stdin.grammar import Grammar
from keyvet._hardening.stdin.budget import Budget
from keyvet._hardening.stdin.cases import Case, start_of
from keyvet._hardening.stdin.disputes import Disputes
from keyvet._hardening.stdin.suites import OwnSuite
from keyvet._languages.protocols import Trace
from keyvet._languages.python.runner import encoding

# A repeated search may be on a slower machine, and its timings have said which runs were too slow.
REPEAT_MARGIN = 3
# A traced program is slower, and one that needs more than this is too slow to steer by.
TRACE_SECONDS = 1.0
MAX_TINY_BYTES = 2000
NO_TIME = 0.01
TINY_SECONDS = 0.5
# Half of what Kattis allows a program to print.
MAX_ANSWER_BYTES = 4 << 20
_NOT_A_NUMBER = re.compile(rb'(?:"|\\n| )-?(?:nan|inf|NaN|Infinity)(?:"|\\n| )')
# A number of 15 digits or more with a point in it, and about what a few roundings of a float do to one.
_LONG_DECIMAL = re.compile(r"(?<![\d.])(?=[\d.]{16})\d+\.(\d+)")
_NOISE = Decimal("1.000000000000001")


def has_nan(output: bytes) -> bool:
    """Whether an encoded output starts with, or if it is short holds, a token such as `nan`."""
    return bool(_NOT_A_NUMBER.search(output))


@dataclass
class Gates:
    """`programs` are the correct ones, with the *lead* first, which is the quickest. `allowed` has the seconds of each.

    The `held_out` ones are asked last, and only about an input that the others agree on. So they measure the suite that
    would have been written without them, though an input that one of them fails is then left out.
    """

    suite: OwnSuite
    budget: Budget
    programs: list[Program]
    held_out: list[Program]
    allowed: dict[Program, float]
    # The longest that each takes on the task's own tests, with a margin.
    usual: dict[Program, float]
    has_validator: bool
    # A model's validators, which can refuse an input but cannot vouch for one.
    advisers: list[InputValidator]
    # Whether the task's own answers ever hold the words that a failed computation prints.
    prints_nan: bool
    grammar: Grammar | None = None
    disputes: Disputes = field(init=False)
    # The held-out programs that failed an input which had passed all the other gates.
    rejected: set[Program] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.disputes = Disputes(self.suite)

    @property
    def lead(self) -> Program:
        return self.programs[0]

    def run(self, code: Code, case: Case, seconds: float, variant: Variant = FIRST) -> Outcome:
        name = _name_of_run(code, case)
        if self.budget.was_too_slow(name):
            outcome = Outcome(TIMEOUT)
        else:
            margin = REPEAT_MARGIN if self.budget.is_repeat else 1
            outcome = self.suite.executor.observe(code, case.request, margin * seconds, variant)
        if outcome.kind is TIMEOUT:
            self.budget.note_too_slow(name)
        return outcome

    def trace(self, code: Code, case: Case) -> Trace | None:
        """What a program does on an input, if its language can tell and it is quick enough."""
        executor = self.suite.executor
        if not executor.can_trace(code):
            return None
        name = f"traced {_name_of_run(code, case)}"
        margin = REPEAT_MARGIN if self.budget.is_repeat else 1
        trace = (
            None if self.budget.was_too_slow(name) else executor.trace_input(code, case.request, margin * TRACE_SECONDS)
        )
        if trace is None:
            self.budget.note_too_slow(name)
        return trace

    def exposes(self, case: Case, code: Code, seconds: float) -> Outcome | None:
        """What a program did, if it fails a case. The lead's output stands for the answer until there is one."""
        outcome = self.run(code, case, seconds)
        is_right = outcome.kind is RETURNED and self.suite.passes(case, outcome.value, case.answer or case.output)
        return None if is_right else outcome

    def is_valid(self, case: Case) -> bool:
        if case.is_valid is None:
            validator = self.suite.executor.validator
            if self.has_validator:
                is_allowed = validator.approves(case.request)
            else:
                is_allowed = self._keeps_to_grammar(case) and not validator.refuses(case.request)
            case.is_valid = is_allowed and not any(each.refuses_text(case.text) for each in self.advisers)
        return case.is_valid

    def _keeps_to_grammar(self, case: Case) -> bool:
        grammar = self._grammar_for_supplied if case.origin is Origin.SUPPLIED else self.grammar
        return grammar is not None and not violation(grammar, case.text)

    @cached_property
    def _grammar_for_supplied(self) -> Grammar | None:
        return without_assumed_ranges(self.grammar) if self.grammar else None

    def run_lead(self, case: Case) -> Outcome:
        outcome = self.run(self.lead.code, case, self.allowed[self.lead])
        case.output = outcome.value if outcome.kind is RETURNED else b""
        case.is_too_slow = outcome.kind is TIMEOUT
        return outcome

    def admits(self, case: Case) -> bool:
        """Whether an input passes all the gates. If so, it has its answer."""
        if case.is_agreed is None:
            case.is_agreed = self.is_valid(case) and self._is_agreed(case) and self._held_out_agree(case)
        return case.is_agreed

    def _is_agreed(self, case: Case) -> bool:
        outputs: list[bytes] = []
        lead_seconds = None
        runs = [(program, FIRST) for program in self.programs]
        if len(runs) == 1:  # it must at least agree with itself
            runs.append((self.lead, SECOND))
        for program, variant in runs:
            outcome = self.run(program.code, case, self._seconds_for(program, case, lead_seconds), variant)
            lead_seconds = outcome.seconds if lead_seconds is None else lead_seconds
            if outcome.kind is TIMEOUT:
                case.is_too_slow = True
                return False
            if outcome.kind is not RETURNED:
                return self._dispute(case, program, outcome)
            if size_of(encoding.text_in(outcome.value)) > MAX_ANSWER_BYTES:
                case.is_too_slow = True  # the remedy is the same: a smaller input
                return False
            case.output = case.output or outcome.value
            if has_nan(outcome.value) and not self.prints_nan:  # the input is degenerate
                return False
            if outcome.value not in outputs:
                outputs.append(outcome.value)
                answer = self.suite.answer_for(case, outputs)
                if answer is None and len(outputs) == 1 and self._has_no_answer(case):
                    return False
                if answer is None:
                    return self._dispute(case, program, outcome)
                case.answer = answer
        if not case.is_large:
            self.disputes.note_agreement(case)
        return not self._rests_on_float_noise(case)

    def _rests_on_float_noise(self, case: Case) -> bool:
        """Whether the answer has more digits than a float holds, and a program would fail for differing in those."""
        if "." not in start_of(case.output):
            return False
        output = self.suite.executor.texts.read(encoding.text_in(case.output)).decode(errors="replace")
        moved = _LONG_DECIMAL.sub(lambda found: f"{Decimal(found[0]) * _NOISE:.{len(found[1])}f}", output)
        return moved != output and not self.suite.passes(case, encoding.encode(moved))

    def _has_no_answer(self, case: Case) -> bool:
        """Call an input invalid if the checker refuses the lead's own output, as where a solution must exist."""
        if self.suite.executor.task.has_checker:
            case.is_valid = False
        return not case.is_valid

    def _seconds_for(self, program: Program, case: Case, lead_seconds: float | None) -> float:
        """Less than is allowed, on a tiny input that took the lead no time. A program that needs more has hung."""
        allowed = self.allowed[program]
        if lead_seconds is None or case.size > MAX_TINY_BYTES or lead_seconds > NO_TIME:
            return allowed
        return min(allowed, self.usual[program] + TINY_SECONDS)

    def _dispute(self, case: Case, program: Program, outcome: Outcome) -> bool:
        # A supplied input may be far outside the task, and says nothing of the search's own.
        if not case.is_large and case.origin is not Origin.SUPPLIED:
            self.disputes.add(case, program, outcome)
        return False

    def _held_out_agree(self, case: Case) -> bool:
        for program in self.held_out:
            outcome = self.exposes(case, program.code, self.allowed[program])
            if outcome is None:
                continue
            # Being near the limit is no rejection, but it is not well within the limit either.
            case.is_too_slow = outcome.kind is TIMEOUT
            if not case.is_too_slow:
                self.rejected.add(program)
                self._dispute(case, program, outcome)
            return False
        return True


def _name_of_run(code: Code, case: Case) -> str:
    return f"run {source_digest(code.source)[:8]} {case.digest}"
