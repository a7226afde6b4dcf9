"""What a study asks its author, and what it is given back."""

from collections.abc import Callable
from typing import NamedTuple

from keyvet._models.proposers.protocol import Ending
from keyvet._studies.design import Arm

Messages = tuple[dict[str, str], ...]


class Question(NamedTuple):
    """`number` counts from 0 among an arm's questions on one `topic`."""

    arm: Arm
    topic: str
    number: int
    messages: Messages

    @property
    def key(self) -> str:
        return f"{self.arm.name}/{self.topic}/{self.number + 1}"


class Answer(NamedTuple):
    """A refused run has no text, so nothing can read it."""

    text: str = ""
    ending: str = Ending.WHOLE.value
    refused: str | None = None


# Gives None if the question has no reply yet.
Ask = Callable[[Question], Answer | None]


def said(*turns: str) -> Messages:
    """The user's and the author's turns, in turn."""
    return tuple({"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns))
