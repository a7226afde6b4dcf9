"""The mutants of a job, and the share of them that this sandbox takes."""

from __future__ import annotations

import os
from typing import Any, Iterable, Iterator, NamedTuple

from ..job import WORK

# The numbers of the mutants that this sandbox has started on, one to a line. The host copies them to the others.
CLAIMED = "claimed"
CLAIMED_ELSEWHERE = "claimed elsewhere"


class MutantEdit(NamedTuple):
    """An edit of the file at `path`, which is the sandbox's own to try if it has the job's `turn`.

    If it `is_live`, it can be applied to the imported module, and matters only where one of its `lines` runs. It then
    changes the `function`, given as a header, a footer, its span and its lines, or else a value, by its `rebinding`.
    It `needs_fixtures` if it changes what a fixture of the whole session runs. `details` are for the check.
    """

    number: int
    turn: int
    path: str
    start: int
    end: int
    new: str
    lines: list[int]
    is_live: bool
    needs_fixtures: bool
    function: list[Any] | None
    rebinding: str
    details: dict[str, Any]

    def applied_to(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.end :]


class Claims:
    """Keeps the sandboxes from trying the same mutant. One that is done with its own helps the others."""

    def __init__(self, turn: int) -> None:
        self._turn = turn

    def unclaimed(self, mutants: Iterable[MutantEdit]) -> Iterator[MutantEdit]:
        """The mutants that no other sandbox has started on by the time that each is reached."""
        waiting = list(mutants)
        own = [mutant for mutant in waiting if mutant.turn == self._turn]
        others = [mutant for mutant in reversed(waiting) if mutant.turn != self._turn]
        for mutant in (*own, *others):
            # If two have claimed it at once, each must finish it, or both might leave it to the other.
            if not self._is_in(CLAIMED_ELSEWHERE, mutant) or self._is_in(CLAIMED, mutant):
                yield mutant

    def claim(self, mutant: MutantEdit) -> None:
        with open(os.path.join(WORK, CLAIMED), "a") as file:
            file.write(f"{mutant.number}\n")

    def _is_in(self, name: str, mutant: MutantEdit) -> bool:
        with open(os.path.join(WORK, name)) as file:
            return f"\n{mutant.number}\n" in f"\n{file.read()}"
