"""Decide whether a change's tests prove it.

They do if one of them fails by what the old code does. The tests of a new feature cannot, since they need its names.
They prove it if they catch enough of its mutants, unless they also run old code that the change has edited, and pass
without those edits: that is just how the useless tests of a fix look when the fix brings a new name with it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._project.change.moves import Moves, Symbol
from keyvet._project.change.trial import OtherResult
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.mutation.suite_check import MISSED
from keyvet._project.mutation.analysis import ACCEPTED
from keyvet._project.mutation.mutants import HUNK, Mutant
from keyvet._project.mutation.reuse import UNDECIDED, MutantResult
from keyvet._project.mutation.runner import UNREACHED
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.plan import name_or_attribute
from keyvet._project.running.reports import TestRun
from keyvet._reporting.text import count

# A new module of a proved change is held to its mutants only if it has this many, since a few may all be equivalent.
MIN_MUTANTS_OF_A_MODULE = 10
# Nothing but its author can say which of these a change is.
_FIX_OR_REFACTORING = "if it is a fix, add a test that fails without it; if it is a refactoring, give --refactoring"
NO_OTHER_TEST = f"no other test proves the change\n{_FIX_OR_REFACTORING}"
Results = Mapping[Mutant, MutantResult]


class Reach(NamedTuple):
    """What the change's own tests run: the old symbols that it has `edited`, and the files of any of its mutants."""

    edited: Sequence[Symbol] = ()
    files: frozenset[Path] = frozenset()


def reach_of(tests: Sequence[TestRun], moves: Moves, mutants: Sequence[Mutant], selector: SourceSelector) -> Reach:
    whole = {Mutant("", each.file, Edit(0, 0, "", HUNK), _lines_using(each)): each for each in moves.edited}
    edited = [whole[mutant] for mutant in selector.reached_by(whole, tests)]
    in_functions = selector.reached_by((mutant for mutant in mutants if mutant.function), tests)
    return Reach(edited, frozenset(mutant.file.path for mutant in in_functions))


def why_unproved(own: Sequence[OtherResult], moves: Moves, reach: Reach, results: Results) -> str | None:
    """Why tests that need new names do not prove a change, if they do not. `own` is how they end on the old source."""
    if reach.edited and (all(each.passes_on_old_code for each in own) or _miss_every_hunk(reach.edited, results)):
        others = f" and {len(reach.edited) - 1:,} more" if len(reach.edited) > 1 else ""
        return f"no test shows the change to {reach.edited[0].full_name}{others}\n{_FIX_OR_REFACTORING}"
    if not results and moves.moved:
        return NO_OTHER_TEST
    return _too_few_caught(results.values(), "the change")


def idle_modules(modules: Iterable[Path], reach: Reach, results: Results) -> Iterator[tuple[Path, ProjectFinding]]:
    """The new modules that the change's tests run, and hardly check. A proof may show only that one is wired in."""
    for path in filter(reach.files.__contains__, modules):
        own = [result for mutant, result in results.items() if mutant.file.path == path]
        why = _too_few_caught(own, "this new module")
        if why and len(own) >= MIN_MUTANTS_OF_A_MODULE:
            yield path, ProjectFinding(FindingKind.UNPROVED, 1, why=why)


def _too_few_caught(results: Iterable[MutantResult], subject: str) -> str | None:
    counts = Counter(result.status for result in results)
    judged = counts.total() - counts[UNDECIDED] - counts[ACCEPTED]
    caught = judged - counts[MISSED] - counts[UNREACHED]
    if counts[UNDECIDED] and not judged:
        return f"no mutant of {subject} could be judged"
    reached = judged - counts[UNREACHED]
    # The sound tests of real features often leave whole branches unreached, so less is asked of all the mutants.
    if 3 * caught < judged:
        return f"the tests catch {caught:,} of {count(judged, 'mutant')} of {subject}, and must catch a third"
    if 2 * caught < reached:
        mutants = f"{count(reached, 'mutant')} that they reach in {subject}"
        return f"the tests catch {caught:,} of {mutants}, and must catch half"
    return None


def _miss_every_hunk(symbols: Sequence[Symbol], results: Results) -> bool:
    statuses = {
        result.status
        for mutant, result in results.items()
        if mutant.shown.reason == HUNK
        and any(mutant.file is symbol.file and mutant.line in symbol.lines for symbol in symbols)
    }
    return statuses == {MISSED}


def _lines_using(symbol: Symbol) -> list[int]:
    """The lines that a test must run to see what a function or a constant does."""
    if symbol.kind == "function":
        return list(symbol.lines)
    return symbol.file.lines_using(lambda nodes: symbol.name in map(name_or_attribute, nodes))
