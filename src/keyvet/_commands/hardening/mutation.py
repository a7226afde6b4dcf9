"""Make the panel's mutants, and find out what a frozen suite is worth against those that were held out."""

from dataclasses import dataclass
from enum import StrEnum

from keyvet._cases.mutants import mutations
from keyvet._cases.shape import shape_of
from keyvet._cases.source import Source, apply
from keyvet._commands.hardening.freezing import Frozen
from keyvet._commands.hardening.ground import Ground
from keyvet._commands.hardening.oracle import Target
from keyvet._commands.hardening.search import Search
from keyvet._judge.panel import is_held_out
from keyvet._judge.verdicts import Verdict, ruling_on
from keyvet._read.records import Program
from keyvet._run.bench import Bench
from keyvet._run.survey import Surveyed
from keyvet._search.dice import Dice
from keyvet._search.selection import Candidate

MOST_MUTANTS = 60
# The search that decides which held-out mutants are wrong, as a multiple of the budget.
DECIDING_BUDGET = 2


class Fate(StrEnum):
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
    fate: Fate = Fate.UNDECIDED
    is_caught_by_pool: bool = False


def make_mutants(panel: list[Program], correct: list[Program], function: str | None, dice: Dice) -> list[Mutant]:
    edits = [(member, edit) for member in panel for edit in mutations(member.source, function)]
    shapes = {shape_of(program.source, function) for program in correct}
    mutants: list[Mutant] = []
    for member, edit in dice.shuffled(edits):
        source = apply(member.source, [edit])
        shape, surveyed = shape_of(source, function), Surveyed(source, function, kin=member.source)
        if shape not in shapes and surveyed.compiled:
            shapes.add(shape)
            name = f"{member.program_id}:{Source(member.source).line_of(edit.start)}:{shape[:6]}"
            mutants.append(Mutant(Target(name, surveyed), member, edit.reason, is_held_out(shape)))
        if len(mutants) == MOST_MUTANTS:
            break
    return mutants


def decide_fates(mutants: list[Mutant], ground: Ground, frozen: Frozen, budget: int, dice: Dice) -> None:
    """Only now, with the suite frozen, are the held-out mutants run."""
    stated = ground.stated.get(frozen.carried, set()) if frozen.carried else set()
    suite = [*frozen.cases, *(each for each in ground.vetted if each.input in stated)]
    for mutant in mutants:
        is_caught = _is_exposed(mutant.target, ground, suite)
        mutant.fate = Fate.CAUGHT if is_caught else Fate.UNDECIDED
        mutant.is_caught_by_pool = mutant.is_held_out and _is_exposed(mutant.target, ground, ground.vetted)
    missed = [mutant for mutant in mutants if mutant.fate is not Fate.CAUGHT]
    search = Search(ground, [mutant.target for mutant in missed if mutant.is_held_out], dice, is_thorough=False)
    search.run(DECIDING_BUDGET * budget)
    for mutant in missed:
        mutant.fate = Fate.SURVIVED if mutant.target.witnesses else Fate.UNDECIDED


def run_survivors(mutants: list[Mutant], bench: Bench, frozen: Frozen) -> None:
    """A carried suite checks more than a survey can, so it is run on those that seem to survive."""
    for mutant in mutants if frozen.carried else ():
        if mutant.fate is Fate.SURVIVED:
            run = bench.grade(mutant.target.surveyed.source, frozen.plan, may_share=False)
            mutant.fate = Fate.CAUGHT if ruling_on(frozen.plan, run).verdict is Verdict.FAIL else Fate.SURVIVED


def _is_exposed(target: Target, ground: Ground, cases: list[Candidate]) -> bool:
    start, size = 0, 8
    while start < len(cases) and target.exposed_by.keys().isdisjoint(cases):
        ground.oracle.expose(target, cases[start : start + size])
        start, size = start + size, 8 * size
    return not target.exposed_by.keys().isdisjoint(cases)
