"""The protocol that every proposer follows: its requests, its replies and its errors."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from keyvet._core.errors import InputError, ProposerError

# Seconds for one try. A model that reasons can take minutes.
DEFAULT_TIMEOUT = 600.0


class SettingError(ProposerError, InputError):
    """A proposer's key, address, model or settings are wrong, so no further try can help."""


class InvalidReply(InputError, ValueError):
    """A reply was made of wrong values. msgspec takes a `ValueError` for damage, so one in a record gets its place."""


class ReplyEnding(StrEnum):
    """How a reply ended."""

    WHOLE = "whole"
    EMPTY = "empty"
    CUT_OFF = "cut_off"
    REFUSED = "refused"


@dataclass(frozen=True)
class Request:
    """A conversation for a proposer to answer.

    `key` names the request within a run, and `number` counts from 0 among requests that differ in nothing else.
    `max_tokens` and `seconds` are what is left of the budget, if there is one.
    """

    key: str
    messages: tuple[Mapping[str, str], ...]
    number: int = 0
    max_tokens: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Reply:
    """What a proposer answered.

    `ending` is "whole", "empty", "cut_off" or "refused". `model` is the name that the answering model gave.
    """

    text: str
    ending: str = ReplyEnding.WHOLE.value
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or self.ending not in list(ReplyEnding):
            raise InvalidReply(f"a reply needs text, and one of the endings {', '.join(ReplyEnding)}")
        ending = self.ending
        if ending == ReplyEnding.WHOLE and not self.text.strip():
            ending = ReplyEnding.EMPTY
        object.__setattr__(self, "ending", str(ending))


class Proposer(Protocol):
    """Anything that answers requests, such as a model or a script."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """All that decides its replies, such as the model and its settings, as JSON values. It is recorded."""
        ...

    def propose(self, request: Request) -> Reply | str | None:
        """Answer a request, or return None if there is no more to give.

        A proposer must keep no count of its own, or a run could not be resumed.
        """
        ...


def check_number(name: str, value: Any, *, whole: bool = False, may_be_zero: bool = False) -> None:
    """Raise `InputError` unless a setting is a finite number above 0, or is 0 where that is allowed."""
    is_number = type(value) is int or (type(value) is float and not whole)
    if is_number and (0 < value < math.inf or (value == 0 and may_be_zero)):
        return
    noun = "whole number" if whole else "number"
    bound = "that is not negative" if may_be_zero else "above 0"
    raise InputError(f"{name} must be a {noun} {bound}, not {value!r}")


def identity_of(proposer: Proposer) -> dict[str, Any]:
    """Check that an object is a proposer, and return its identity as plain JSON values."""
    name = type(proposer).__name__
    identity = getattr(proposer, "identity", None)
    if not callable(getattr(proposer, "propose", None)) or not isinstance(identity, Mapping):
        raise InputError(f"a {name} is no proposer: that needs a method `propose` and a mapping `identity`")
    try:
        plain: dict[str, Any] = json.loads(json.dumps(dict(identity)))
    except (TypeError, ValueError) as error:
        raise InputError(f"the identity of a {name} must hold JSON values: {error}") from None
    return plain
