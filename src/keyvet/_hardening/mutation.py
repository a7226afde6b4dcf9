"""Make the panel's mutants, and find out what a frozen suite is worth against those that were held out."""

from dataclasses import dataclass
from enum import StrEnum

from keyvet._audit.split import is_held_out
from keyvet._core.edits import apply, line_at
from keyvet._core.tasks import Program
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on
from keyvet._generation.selection import Candidate
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening.freezing import Frozen
from keyvet._hardening.ground import InputDomain
from keyvet._hardening.oracle import Target
from keyvet._hardening.search import Search
from keyvet._languages.coverage import Surveyed

MAX_MUTANTS = 60
# The search that decides which held-out mutants are wrong, as a multiple of the budget.
DECIDING_BUDGET = 2


class MutantStatus(StrEnum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    # No valid input was found that tells it from the panel, so it may well be correct.
    UNDECIDED = "undecided"


@dataclass(eq=False)
class Mutant:
    target: Target
    original: Program
    change: str
    is_held_out: bool
    fate: MutantStatus = MutantStatus.UNDECIDED
    is_caught_by_pool: bool = False


def make_mutants(
    executor: Executor, panel: list[Program], correct: list[Program], function: str | None, dice: StableRandom
) -> list[Mutant]:
    language = executor.language
    edits = [(member, edit) for member in panel for edit in language.mutations(member.source, function)]
    shapes = {language.fingerprint(program.source, function) for program in correct}
    mutants: list[Mutant] = []
    for member, edit in dice.shuffled(edits):
        source = apply(member.source, [edit])
        shape, surveyed = language.fingerprint(source, function), Surveyed(source, function, kin=member.source)
        if shape not in shapes and executor.survey.can_run(surveyed):
            shapes.add(shape)
            name = f"{member.program_id}:{line_at(member.source, edit.start)}:{shape[:6]}"
            mutants.append(Mutant(Target(name, surveyed), member, edit.reason, is_held_out(shape)))
        if len(mutants) == MAX_MUTANTS:
            break
    return mutants


def decide_fates(mutants: list[Mutant], ground: InputDomain, frozen: Frozen, budget: int, dice: StableRandom) -> None:
    """Only now, with the suite frozen, are the held-out mutants run."""
    stated = ground.stated.get(frozen.carried, set()) if frozen.carried else set()
    suite = [*frozen.cases, *(each for each in ground.vetted if each.input in stated)]
    for mutant in mutants:
        is_caught = _is_exposed(mutant.target, ground, suite)
        mutant.fate = MutantStatus.CAUGHT if is_caught else MutantStatus.UNDECIDED
        mutant.is_caught_by_pool = mutant.is_held_out and _is_exposed(mutant.target, ground, ground.vetted)
    missed = [mutant for mutant in mutants if mutant.fate is not MutantStatus.CAUGHT]
    search = Search(ground, [mutant.target for mutant in missed if mutant.is_held_out], dice, is_thorough=False)
    search.run(DECIDING_BUDGET * budget)
    for mutant in missed:
        mutant.fate = MutantStatus.SURVIVED if mutant.target.witnesses else MutantStatus.UNDECIDED


def run_survivors(mutants: list[Mutant], executor: Executor, frozen: Frozen) -> None:
    """A carried suite checks more than a survey can, so it is run on those that seem to survive."""
    for mutant in mutants if frozen.carried else ():
        if mutant.fate is MutantStatus.SURVIVED:
            run = executor.grade(mutant.target.surveyed.source, frozen.plan, may_share=False)
            mutant.fate = (
                MutantStatus.CAUGHT if ruling_on(frozen.plan, run).verdict is Verdict.FAIL else MutantStatus.SURVIVED
            )


def _is_exposed(target: Target, ground: InputDomain, cases: list[Candidate]) -> bool:
    start, size = 0, 8
    while start < len(cases) and target.exposed_by.keys().isdisjoint(cases):
        ground.oracle.expose(target, cases[start : start + size])
        start, size = start + size, 8 * size
    return not target.exposed_by.keys().isdisjoint(cases)
