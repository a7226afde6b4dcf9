"""The protocol for runs with coverage, which give a search a quick and approximate look at many inputs.

Nothing that they find goes into a suite until the executor has run that suite in the ordinary way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from keyvet._guest.program.coverage_run import COSTLY, RAISED, RETURNED


class CoverageResult(Struct, frozen=True, array_like=True, gc=False):
    """What a program did on one input: how it ended, the steps that it took, and the branches that it marked."""

    ending: bytes
    steps: int = 0
    marks: bytes = b""
    # The encoded result, or the name of the exception.
    value: bytes = b""

    @property
    def is_costly(self) -> bool:
        """Whether it ran out of steps or of time."""
        return self.ending == COSTLY

    @property
    def returned(self) -> bool:
        return self.ending == RETURNED

    @property
    def failed_to_load(self) -> bool:
        return self == FAILED_TO_LOAD


FAILED_TO_LOAD = CoverageResult(RAISED, value=b"an error while loading")


@dataclass(eq=False)
class CoverageProgram:
    """A program to run with coverage. With no entry point it is a script."""

    source: str
    entry_point: str | None
    # Whether its branches are recorded, and not only its steps.
    with_marks: bool = False
    # For a mutant, the source that it was made from.
    mutant_of: str = ""


class Coverage(Protocol):
    """Runs one language's programs with a step budget, and records their branches if they are `with_marks`."""

    def can_run(self, program: CoverageProgram) -> bool:
        """Whether the program builds."""

    def run(
        self, program: CoverageProgram, inputs: Sequence[bytes], step_budget: int, patience: int = 0
    ) -> list[CoverageResult]:
        """Run the program on each input, with a fresh budget.

        An input is marshalled. It is a text, a tuple of arguments, or a list of the sources that make a scenario.
        With `patience`, the results end after that many costly ones.
        """

    def close(self) -> None:
        """End every process. It may be used again afterwards."""
