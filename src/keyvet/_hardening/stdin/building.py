"""Build the new cases of one task: the steps of the search, their shares of the budget, and the room in a suite."""

import math
from collections import Counter
from dataclasses import dataclass, field

from keyvet._audit.safeguards import allows_several_answers
from keyvet._audit.vetting import Status
from keyvet._core.limits import in_bytes
from keyvet._core.tasks import Program
from keyvet._core.texts import size_of
from keyvet._generation.statement.facts import read_statement
from keyvet._hardening.mutants import MutantStatus
from keyvet._hardening.stdin.cases import Case
from keyvet._hardening.stdin.disputes import Cause
from keyvet._hardening.stdin.gates import Gates
from keyvet._hardening.stdin.grammars import LEARNING, settle_grammar
from keyvet._hardening.stdin.mutants import ContestMutant, make_mutants, try_mutants
from keyvet._hardening.stdin.search import LARGE, MAX_TRIALS, InputSearch, Target
from keyvet._hardening.stdin.selection import Selection
from keyvet._hardening.stdin.supplied import admit_supplied
from keyvet._hardening.supplied import Supplied
from keyvet._languages.python.runner import encoding
from keyvet._reporting.certified_summaries import HardenSettings

EXPLORING, FIRST_CHOICE, LAST_CHOICE = "small inputs", "first small cases", "other small cases"
# The share of the budget by which each step ends. Time that one leaves goes to the next.
UNTIL_SUPPLIED = 0.35
UNTIL_EXPLORED = 0.27
UNTIL_FIRST_CHOICE = 0.38
UNTIL_TRIALS = 0.47
UNTIL_LARGE = 0.72
UNTIL_LAST_CHOICE = 0.9
UNTIL_MUTANTS = 0.93
# Exploring goes on in any time that the last choice is unlikely to need before this.
UNTIL_CHOSEN_AT_BEST = 0.82
# However long the grammar took to learn, this share is left for the first exploring.
MIN_EXPLORING = 0.1
# The shares of a suite's new cases: those that show whether the programs agree, the large ones, and those for mutants.
FIRST_SHARE = 0.25
LARGE_SHARE = 0.2
MUTANT_SHARE = 0.05
# This many are enough to tell whether the programs agree.
MIN_FIRST_CASES = 8
# Where the statement demands something that nothing checks, each new input may be invalid. Only this share is added.
UNSURE_SHARE = 0.25
# Large inputs leave this share of the bytes to small ones, and one alone takes at most this share.
SMALL_BYTES_SHARE = 0.05
ONE_INPUT_SHARE = 0.45
# A program is started afresh for every input, so a task of this kind tries this share of `--budget`.
INPUTS_SHARE = 0.4

NEEDS_CHECKER = "the correct programs often give different answers on new inputs, so the problem may need a checker"
_ALLOWS_SEVERAL = (
    "its statement allows several answers, so it needs a checker, without which a new case may fail a fair one"
)
_MAY_BE_INVALID = (
    "a correct program often fails on new inputs, which probably break a rule that was not read from the statement;"
    " give it a validator"
)
_NO_CONSENSUS = "the programs of its consensus often differ on new inputs, so some of them are probably wrong"
_CANNOT_BE_CHECKED = (
    "its statement demands something that was not understood, and one program cannot show which inputs break that;"
    " give it a validator or a second correct program"
)


@dataclass
class NewCases:
    """What the search gave. `why_none` says why there is no case, if there is none."""

    cases: list[Case] = field(default_factory=list)
    why_none: str = ""
    may_need_checker: bool = False
    ran_out: bool = False
    tried: int = 0
    targets: list[Target] = field(default_factory=list)
    mutants: list[ContestMutant] = field(default_factory=list)
    supplied: Counter[str] = field(default_factory=Counter)


class SuiteBuilder:
    """`wrong` are the wrong programs of the build side that pass the task's `own` tests."""

    def __init__(self, gates: Gates, own: list[Case], wrong: list[Program], settings: HardenSettings) -> None:
        self._gates = gates
        self._own = own
        self._wrong = wrong
        self._settings = settings
        self._new = NewCases()
        self._max_cases = max(settings.max_cases - len(own), settings.max_cases // 2)
        self._max_bytes = self._bytes_left = in_bytes(settings.max_mb)

    def build(self, supplied: Supplied) -> NewCases:
        self._gates.budget.restart()  # since the programs have only now been built and run on the task's own tests
        try:
            with self._gates.suite.executor.hurrying_judges():
                return self._build(supplied)
        except (ArithmeticError, LookupError, RecursionError) as error:
            # A statement may say anything, and one that trips the generator must not end the run for the other tasks.
            return NewCases(why_none=f"the search failed, which is a fault of keyvet's ({error!r})")

    def _build(self, supplied: Supplied) -> NewCases:
        new, gates = self._new, self._gates
        task = gates.suite.executor.task
        most_inputs = int(INPUTS_SHARE * self._settings.budget)
        tests = [case for suite in task.suites if suite.files for case in suite.files.cases]
        if any(case.given.arguments or case.given.files for case in tests):
            return NewCases(why_none="its tests give a program arguments or files, which keyvet cannot make")
        if not task.has_checker and allows_several_answers(task.prompt):
            return NewCases(why_none=_ALLOWS_SEVERAL, may_need_checker=True)
        if not (most_inputs or supplied.suites or supplied.generators):
            return NewCases(why_none="the budget of inputs is 0")
        max_input_bytes = int(ONE_INPUT_SHARE * self._max_bytes)
        if not self._max_cases:
            return NewCases(why_none="its own tests leave no room; raise --max-cases")
        if max_input_bytes < min(case.size for case in self._own):
            return NewCases(why_none="no input would fit; raise --max-mb")
        generator = settle_grammar(gates, self._own, read_statement(task.prompt), self._settings.seed, max_input_bytes)
        admitted, new.supplied = admit_supplied(supplied, self._own, gates, max_input_bytes, UNTIL_SUPPLIED)
        if generator is None:
            return self._only_supplied(admitted, "no layout of the input fits its tests")
        if generator.grammar.unread and not (gates.has_validator or gates.advisers):
            if len(gates.programs) + len(gates.held_out) == 1:
                return self._only_supplied(admitted, _CANNOT_BE_CHECKED)
            self._max_cases = max(int(UNSURE_SHARE * self._max_cases), len(admitted), 1)
        search = InputSearch(gates, generator, self._own, self._wrong, self._settings.seed)
        new.targets = search.targets
        for case in admitted:
            if case.is_large:
                self._add(case)
            else:
                search.add_supplied(case)
        budget = gates.budget
        search.explore(EXPLORING, most_inputs, max(self._until_explored(), budget.spent + MIN_EXPLORING))
        started, before = budget.spent, len(new.cases)
        self._choose(search, FIRST_CHOICE, FIRST_SHARE, max(UNTIL_FIRST_CHOICE, started + MIN_EXPLORING))
        for_each_case = (budget.spent - started) / max(len(new.cases) - before, 1)
        if most_inputs and not self._why_give_up():
            self._add_large(search)
            needed = for_each_case * (self._max_cases - len(new.cases))
            search.explore("more small inputs", most_inputs + MAX_TRIALS, UNTIL_CHOSEN_AT_BEST - needed)
            self._choose(search, LAST_CHOICE, 1 - MUTANT_SHARE, UNTIL_LAST_CHOICE)
        new.tried = search.tried
        new.cases = list(filter(self._is_worth_any_risk, new.cases))
        why = self._why_give_up()
        if why:
            new.cases = []
            new.may_need_checker = why.startswith(NEEDS_CHECKER)
            return self._finished(why)
        if most_inputs:
            self._use_mutants(search.candidates)
        return self._finished(self._why_nothing_passed(search))

    def _is_worth_any_risk(self, case: Case) -> bool:
        """Whether a case stays, now that it is known which kinds of input are disputed. Few large ones can be had."""
        is_needed = bool(case.exposes) or (case.is_large and self._gates.has_validator)
        return is_needed or not self._gates.disputes.is_risky(case)

    def _until_explored(self) -> float:
        """Exploring ends early if the programs are so slow to start that few of its inputs could be confirmed."""
        seconds = self._max_cases * sum(self._gates.usual.values())
        return 0.0 if seconds > self._settings.max_seconds / 2 else UNTIL_EXPLORED

    def _only_supplied(self, admitted: list[Case], why_none: str) -> NewCases:
        for case in admitted:
            self._add(case)
        return self._finished(why_none)

    def _finished(self, why_none: str) -> NewCases:
        self._new.cases.sort(key=lambda case: case.size)
        self._new.why_none = "" if self._new.cases else why_none
        was_cut = self._gates.budget.was_cut
        # Learning and exploring go on for as long as they may, so that matters only if too few cases came of them.
        is_short = len(self._new.cases) < self._max_cases / 2 and any(map(was_cut, (LEARNING, EXPLORING)))
        self._new.ran_out = is_short or any(map(was_cut, (FIRST_CHOICE, LARGE, LAST_CHOICE)))
        return self._new

    def _why_give_up(self) -> str:
        """Why no new input can be trusted, though the programs agree on some. They may do so only by chance."""
        gates = self._gates
        is_consensus = gates.suite.vetted.status is Status.CONSENSUS
        if is_consensus and gates.disputes.are_often(Cause.ANOTHER_ANSWER, Cause.FAILURE):
            return _NO_CONSENSUS
        if gates.disputes.are_often(Cause.ANOTHER_ANSWER) and not gates.suite.executor.task.has_checker:
            return f"{NEEDS_CHECKER}, or a {'stricter ' * gates.has_validator}validator"
        may_be_invalid = gates.disputes.are_often(Cause.ANOTHER_ANSWER, Cause.FAILURE) and not gates.has_validator
        return _MAY_BE_INVALID if may_be_invalid else ""

    def _why_nothing_passed(self, search: InputSearch) -> str:
        if self._gates.disputes.found:
            return "the correct programs agreed on no new input"
        if search.refused and not search.candidates:
            return "the validator refused every input that was made"
        if self._gates.budget.timings.keys() & {EXPLORING, FIRST_CHOICE, LAST_CHOICE, LARGE}:
            return "the time ran out before the correct programs had agreed on a new input; raise --max-seconds"
        return "no new input could be made on which the correct programs end well within the time limit"

    def _add(self, case: Case, reserved_bytes: int = 0) -> bool:
        size = case.size + size_of(encoding.text_in(case.answer))
        if len(self._new.cases) >= self._max_cases or size > self._bytes_left - reserved_bytes:
            return False
        self._bytes_left -= size
        self._new.cases.append(case)
        return True

    def _choose(self, search: InputSearch, name: str, share: float, until: float) -> None:
        """Put small inputs through the gates, until they fill this share of the room."""
        gates, cases = self._gates, self._new.cases
        selection = Selection([each for each in search.candidates if each.is_agreed is not False], self._own)
        for case in set(cases).intersection(search.candidates):
            selection.take(case)
        wanted = math.ceil(share * self._max_cases)
        if name == FIRST_CHOICE:
            wanted = max(wanted, min(self._max_cases - self._most_large, MIN_FIRST_CASES))
        for case in gates.budget.turns(name, until, (each for each in selection if each not in cases)):
            if len(cases) >= wanted or self._why_give_up():
                return
            if gates.disputes.is_risky(case) and not case.exposes and name == LAST_CHOICE:
                continue
            is_admitted = search.admits(case)
            # One that is disputed counts too, since those that are like it would be.
            if case.is_valid:
                selection.take(case)
            if is_admitted:
                self._add(case)

    @property
    def _most_large(self) -> int:
        return max(int(LARGE_SHARE * self._max_cases), 1)

    def _add_large(self, search: InputSearch) -> None:
        reserved = int(SMALL_BYTES_SHARE * self._max_bytes)
        for case in search.large_inputs(self._most_large, self._bytes_left - reserved, UNTIL_TRIALS, UNTIL_LARGE):
            if not self._add(case, reserved):
                self._gates.suite.release(case)

    def _use_mutants(self, candidates: list[Case]) -> None:
        new, gates = self._new, self._gates
        to_build_with, held_out = make_mutants(gates, self._settings.seed)
        suite = [*self._own, *new.cases]
        spare = list(Selection(candidates, self._own))
        for mutant in try_mutants(to_build_with, suite, spare, gates, UNTIL_MUTANTS):
            if mutant.exposed_by and mutant.status is MutantStatus.SURVIVED and self._add(mutant.exposed_by[0]):
                suite.append(mutant.exposed_by[0])
                mutant.status = MutantStatus.CAUGHT
            if mutant.exposed_by:
                mutant.exposed_by[0].exposes.add(mutant.name)
            new.mutants.append(mutant)
        new.mutants += try_mutants(held_out, suite, spare, gates, until=1.0)
