"""An input in a search, with all that is known of it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from keyvet._generation.inputs import Origin
from keyvet._generation.stdin.recipes import Recipe

# An input of more bytes than this tests speed and overflow, and is no longer for a person to read.
LARGE_BYTES = 10_000


@dataclass(eq=False)
class Case:
    """One input. `how` says for a person how it was made, and `digest` is short and only names it in the timings."""

    text: str
    request: bytes
    digest: str
    size: int
    origin: Origin
    how: str = ""
    recipe: Recipe | None = None
    # Each of these is None until it has been asked.
    is_valid: bool | None = None
    is_agreed: bool | None = None
    is_too_slow: bool = False
    # What the lead printed, and what the suite would expect, both encoded.
    output: bytes = b""
    answer: bytes = b""
    # For one of the task's own tests, which says by itself whether an output is right.
    judge: Callable[[bytes], bool | None] | None = None
    # What the lead did on it: its branches, and a count of its work.
    branches: frozenset[Hashable] = frozenset()
    steps: int = 0
    # The wrong programs and mutants that fail it.
    exposes: set[object] = field(default_factory=set)
    # It is at a bound, or among the tiniest, which a person would always want.
    is_edge: bool = False
    # A change of 1 in one of its numbers changes an answer that stays the same for long on this side.
    is_at_change: bool = False

    @property
    def is_large(self) -> bool:
        return self.size > LARGE_BYTES
