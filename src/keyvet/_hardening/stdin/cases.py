"""An input in a search, with all that is known of it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from keyvet._generation.inputs import Origin
from keyvet._generation.stdin.recipes import Recipe
from keyvet._languages.python.runner import encoding

# An input of more bytes than this tests speed and overflow, and is no longer for a person to read.
LARGE_BYTES = 10_000


class Role(Enum):
    """Why a small input is worth having, whatever the programs do on it."""

    # It is at a bound, or among the tiniest, which a person would always want.
    EDGE = auto()
    # A change of 1 in one of its numbers changes an answer that stays the same for long on this side.
    AT_A_CHANGE = auto()
    # A small change turns its answer into the most usual one, or out of it.
    NEAR_A_CHANGE = auto()
    # Its values are drawn evenly, on one scale. Such inputs are what a greedy program tends to fail.
    PLAIN = auto()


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
    role: Role | None = None
    # The input of which this is a small change.
    parent: "Case | None" = None

    @property
    def is_large(self) -> bool:
        return self.size > LARGE_BYTES


def start_of(output: bytes) -> str:
    """The text of an encoded output, or only its start if it is long."""
    text = encoding.text_in(output) if output else ""
    return text if isinstance(text, str) else text.start
