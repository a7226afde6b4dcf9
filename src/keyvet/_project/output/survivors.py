"""The mutants that no test catches, in the groups that every report shows them in."""

from dataclasses import dataclass, field
from itertools import groupby

from keyvet._project.summary import MissedMutantRow

# The `change` of a mutant that undoes one hunk of the user's change.
HUNK = "hunk"


@dataclass
class Survivors:
    """Missed mutants, by what is known of them. Each is in one group.

    `unreached` holds, by file, those on lines that no passing test runs. A mutant with a call and an undone hunk are
    never there, since each has more to show than the number of a line.
    """

    with_call: list[MissedMutantRow] = field(default_factory=list)
    not_searched: list[MissedMutantRow] = field(default_factory=list)
    maybe_equivalent: list[MissedMutantRow] = field(default_factory=list)
    unreached: dict[str, list[MissedMutantRow]] = field(default_factory=dict)


def group_survivors(missed: list[MissedMutantRow]) -> Survivors:
    survivors = Survivors()
    for mutant in missed:
        if mutant.call:
            survivors.with_call.append(mutant)
        elif not mutant.is_reached and mutant.change != HUNK:
            survivors.unreached.setdefault(mutant.file, []).append(mutant)
        elif mutant.was_searched and mutant.is_reached:
            survivors.maybe_equivalent.append(mutant)
        else:
            survivors.not_searched.append(mutant)
    return survivors


def by_line(mutants: list[MissedMutantRow]) -> list[list[MissedMutantRow]]:
    """Neighbouring mutants of one line, together. An undone hunk, or a mutant with a call, stands alone."""
    groups: list[list[MissedMutantRow]] = []
    for (_, _, is_alone), run in groupby(mutants, lambda mutant: (mutant.file, mutant.line, _stands_alone(mutant))):
        if is_alone:
            groups += [[mutant] for mutant in run]
        else:
            groups.append(list(run))
    return groups


def _stands_alone(mutant: MissedMutantRow) -> bool:
    return mutant.change == HUNK or mutant.call is not None
