"""Mutants of a task's correct programs, each built and run as a program of its own.

Those of the build side that pass the suite are run on the inputs that were left over, and one that exposes them is
added. The held-out ones are run only once the suite is frozen. A mutant that there was no time to finish is not
counted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from keyvet._audit.split import is_held_out
from keyvet._core.edits import Edit, apply, line_at
from keyvet._core.observations import RETURNED, Outcome
from keyvet._core.tasks import Code, Program
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening.mutants import MutantStatus
from keyvet._hardening.stdin.cases import Case
from keyvet._hardening.stdin.gates import Gates

# For each side. One in C++ takes half a second to build.
MAX_MUTANTS = 12
MAX_MUTATED_PROGRAMS = 2
# How many of the inputs that were left over are tried on a mutant that passes.
MAX_SPARE_INPUTS = 120
# A mutant that takes this multiple of its original's time, and at least this long, is taken never to end.
SLOWDOWN = 5
MIN_SECONDS = 0.3
# This kind of change shows only on large numbers and large inputs.
NARROWED = "narrowed"


@dataclass(eq=False)
class ContestMutant:
    """A correct program with one small change. `exposed_by` is an agreed input that it fails, with what it did."""

    name: str
    code: Code
    original: Program
    change: str
    is_held_out: bool
    status: MutantStatus = MutantStatus.UNDECIDED
    exposed_by: tuple[Case, Outcome] | None = None


def make_mutants(gates: Gates, seed: int) -> tuple[list[ContestMutant], list[ContestMutant]]:
    """The mutants of the build side, and the held-out ones. They are of the quickest programs that have any."""
    executor = gates.suite.executor
    rng = StableRandom(f"mutating {seed}")
    programs = [program for program in gates.programs if len(program.files) <= 1]
    edits = (
        [(each, edit) for edit in executor.language_of(each.code).mutations(each.source, None)] for each in programs
    )
    by_program = [rng.shuffled(each) for each in islice(filter(None, edits), MAX_MUTATED_PROGRAMS)]
    in_turn = list(filter(None, chain.from_iterable(zip_longest(*by_program))))
    narrowed = [each for each in in_turn if each[1].reason == NARROWED][:4]
    seen = {executor.language_of(each.code).fingerprint(each.source, None) for each in gates.programs}
    sides: tuple[list[ContestMutant], list[ContestMutant]] = [], []
    for program, edit in chain(in_turn[:4], narrowed, in_turn):
        code = _mutated(program, edit)
        fingerprint = executor.language_of(code).fingerprint(code.source, None)
        side = sides[is_held_out(fingerprint)]
        if fingerprint not in seen and len(side) < MAX_MUTANTS:
            seen.add(fingerprint)
            name = f"{program.program_id}:{line_at(program.source, edit.start)}:{fingerprint[:6]}"
            side.append(ContestMutant(name, code, program, edit.reason, is_held_out(fingerprint)))
        if min(map(len, sides)) == MAX_MUTANTS:
            break
    return sides


def _mutated(program: Program, edit: Edit) -> Code:
    source = apply(program.source, [edit])
    files = tuple(replace(file, data=source.encode(errors="replace")) for file in program.files)
    return replace(program.code, source=source, files=files)


def try_mutants(
    mutants: list[ContestMutant], suite: list[Case], spare: list[Case], gates: Gates, until: float
) -> Iterator[ContestMutant]:
    """Give each mutant its status against the suite, which the caller may add to. Only the finished ones are given."""
    for mutant in gates.budget.turns(f"mutants {until}", until, mutants):
        if gates.suite.executor.build(mutant.code).kind is not RETURNED:
            continue
        is_narrowed = mutant.change == NARROWED
        # The task's own tests come first, so that it is known whether they alone would catch it.
        own = [case for case in suite if case.judge]
        new = [case for case in suite if not case.judge]
        by_size = sorted(new, key=lambda case: -case.size if is_narrowed else case.is_large)
        others = [
            case for case in spare if case not in new and case.is_valid is not False and case.is_agreed is not False
        ]
        if is_narrowed:
            others.sort(key=lambda case: -max(map(len, case.text.split()), default=0))
        for case in gates.budget.turns(mutant.name, until, [*own, *by_size, *others[:MAX_SPARE_INPUTS]]):
            outcome = _failure(mutant, case, gates)
            if outcome and gates.admits(case):
                mutant.exposed_by = case, outcome
                mutant.status = MutantStatus.CAUGHT if case in suite else MutantStatus.SURVIVED
                break
        gates.suite.executor.forget(mutant.code)
        if not gates.budget.was_cut(mutant.name):
            yield mutant


def _failure(mutant: ContestMutant, case: Case, gates: Gates) -> Outcome | None:
    """What a mutant did on a case, if it fails that."""
    original = mutant.original
    seconds = 2 * gates.allowed[original]
    if not case.is_large and (original is gates.lead or case.is_agreed):  # then the original's time is known
        taken = gates.run(original.code, case, gates.allowed[original]).seconds
        seconds = min(seconds, max(SLOWDOWN * taken, MIN_SECONDS))
    return gates.exposes(case, mutant.code, seconds)
