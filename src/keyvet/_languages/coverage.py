"""Runs with coverage: the quick, approximate look at many inputs that a search needs.

What it finds goes into no suite before the executor has run that suite in the ordinary way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from keyvet._guest.program.coverage_run import COSTLY, RAISED, RETURNED


class Reply(NamedTuple):
    """What a program did on one input: how it ended, the steps that it took, and the branches that it marked."""

    word: bytes
    fuel: int = 0
    marks: bytes = b""
    # The encoded result, or the name of the exception.
    value: bytes = b""

    @property
    def is_costly(self) -> bool:
        return self.word == COSTLY

    @property
    def returned(self) -> bool:
        return self.word == RETURNED

    @property
    def unloaded(self) -> bool:
        return self == UNLOADED


UNLOADED = Reply(RAISED, value=b"an error while loading")


@dataclass(eq=False)
class Surveyed:
    """A program to survey. With no entry point it is a script. A mutant has the source that it came from as `kin`."""

    source: str
    entry_point: str | None
    with_marks: bool = False
    kin: str = ""


class Coverage(Protocol):
    """Runs one language's programs with a budget of steps, and notes their branches if they are `with_marks`."""

    def can_run(self, program: Surveyed) -> bool:
        """Whether it builds."""

    def run(self, program: Surveyed, inputs: Sequence[bytes], fuel: int, patience: int = 0) -> list[Reply]:
        """Each input is a marshalled text or tuple of arguments, and gets `fuel` steps.

        With `patience`, the replies end after that many costly ones.
        """

    def close(self) -> None:
        """End every process. It may be used again afterwards."""
