"""The mutants of a task's panel: making them, and finding which of them a frozen suite catches.

Mutants are split by fingerprint, as programs are. The search aims at those of the build side, and the others are held
out to measure the suite. A mutant that passes may be correct after all, so it counts against the suite only if some
valid input tells it from the panel. The ways to change a program belong to its language: see `Language.mutations`.
"""

from dataclasses import dataclass
from enum import StrEnum

from keyvet._audit.split import is_held_out
from keyvet._core.edits import apply, line_at
from keyvet._core.tasks import Code, Program
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on
from keyvet._generation.selection import CandidateInput
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening.corpus import SeedCorpus
from keyvet._hardening.differential import DifferentialTester, Target
from keyvet._hardening.freezing import FrozenSuite
from keyvet._hardening.search import InputSearch
from keyvet._languages.coverage import CoverageProgram
from keyvet._languages.python.language import PYTHON
from keyvet._languages.python.new_cases.scenario_writer import ScenarioWriter

MAX_MUTANTS = 60
# Most mutants fail one of a suite's first cases, so this many are tried first, and this many times more each time.
BATCH_GROWTH = 8


class MutantStatus(StrEnum):
    """How a mutant fared against the hardened suite."""

    CAUGHT = "caught"
    SURVIVED = "survived"
    # No valid input was found that tells it from the panel, so it may well be correct.
    UNDECIDED = "undecided"


@dataclass(eq=False)
class Mutant:
    """A panel program with one small change."""

    target: Target
    original: Program
    # The kind of change, such as "boundary".
    change: str
    is_held_out: bool
    status: MutantStatus = MutantStatus.UNDECIDED
    # For one that is held out: whether the vetted inputs would have caught it with no search.
    is_caught_without_search: bool = False


def make_mutants(
    tester: DifferentialTester, panel: list[Program], corpus: SeedCorpus, rng: StableRandom
) -> list[Mutant]:
    """A random sample of the panel's mutants that can run. None is a copy of another, or of a correct program."""
    function = corpus.input_format.function
    names = corpus.writer.names if isinstance(corpus.writer, ScenarioWriter) else (function,)
    # With no entry point, a fingerprint covers the whole program.
    entry_point = function if names == (function,) else None
    edits = [(member, edit) for member in panel for name in names for edit in PYTHON.mutations(member.source, name)]
    seen = {PYTHON.fingerprint(program.source, entry_point) for program in tester.programs}
    mutants: list[Mutant] = []
    for member, edit in rng.shuffled(edits):
        source = apply(member.source, [edit])
        fingerprint = PYTHON.fingerprint(source, entry_point)
        runnable = CoverageProgram(source, function, mutant_of=member.source)
        if fingerprint in seen or not tester.executor.coverage.can_run(runnable):
            continue
        seen.add(fingerprint)
        name = f"{member.program_id}:{line_at(member.source, edit.start)}:{fingerprint[:6]}"
        mutants.append(Mutant(Target(name, runnable), member, edit.reason, is_held_out(fingerprint)))
        if len(mutants) == MAX_MUTANTS:
            break
    return mutants


def classify_mutants(mutants: list[Mutant], search: InputSearch, frozen: FrozenSuite, budget: int) -> None:
    """Give each mutant its status. Only now, with the suite frozen, are the held-out ones run."""
    domain = search.domain
    cases = list(frozen.cases)
    if frozen.carried:
        stated = domain.corpus.stated_inputs.get(frozen.carried, set())
        cases += [each for each in domain.vetted if each.input in stated]
    missed = []
    for mutant in mutants:
        if _is_exposed(mutant.target, cases, domain.tester):
            mutant.status = MutantStatus.CAUGHT
        else:
            missed.append(mutant)
        mutant.is_caught_without_search = mutant.is_held_out and _is_exposed(
            mutant.target, domain.vetted, domain.tester
        )
    search.decide([mutant.target for mutant in missed if mutant.is_held_out], budget)
    for mutant in missed:
        mutant.status = MutantStatus.SURVIVED if mutant.target.exposing_inputs else MutantStatus.UNDECIDED


def run_survivors(mutants: list[Mutant], executor: Executor, frozen: FrozenSuite) -> None:
    """Grade the mutants that seem to survive, if a suite was carried. It checks more than the results of its inputs."""
    if not frozen.carried:
        return
    for mutant in mutants:
        if mutant.status is MutantStatus.SURVIVED:
            run = executor.grade(Code(mutant.target.runnable.source), frozen.plan, may_share=False)
            if ruling_on(frozen.plan, run).verdict is Verdict.FAIL:
                mutant.status = MutantStatus.CAUGHT


def _is_exposed(target: Target, cases: list[CandidateInput], tester: DifferentialTester) -> bool:
    """Whether any of the cases exposes the target. They are run in growing batches, until one does."""
    start = 0
    size = BATCH_GROWTH
    while target.exposed_by.keys().isdisjoint(cases):
        if start >= len(cases):
            return False
        tester.run_target(target, cases[start : start + size])
        start += size
        size *= BATCH_GROWTH
    return True
