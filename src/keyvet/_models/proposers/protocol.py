"""What a proposer is asked, and what it gives."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from keyvet._core.errors import InputError, KeyvetError

# Seconds for one try. A model that reasons can take minutes.
DEFAULT_TIMEOUT = 600.0


class ProposerError(KeyvetError):
    """A proposer gave no reply, even when it was tried again. The run can be resumed."""


class SettingError(ProposerError, InputError):
    """No further try can help: the key, the address, the model or a setting is wrong."""


class Ending(StrEnum):
    WHOLE = "whole"
    EMPTY = "empty"
    CUT_OFF = "cut_off"
    REFUSED = "refused"


@dataclass(frozen=True)
class Request:
    """`key` names it within a run, and `number` counts from 0 among those that differ in nothing else.

    `max_tokens` and `seconds` are what is left of the budget, if there is one.
    """

    key: str
    messages: tuple[Mapping[str, str], ...]
    number: int = 0
    max_tokens: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Reply:
    """`ending` is "whole", "empty", "cut_off" or "refused". `model` is the one that says it answered."""

    text: str
    ending: str = Ending.WHOLE.value
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or self.ending not in list(Ending):
            raise InputError(f"a reply needs text, and one of the endings {', '.join(Ending)}")
        is_empty = self.ending == Ending.WHOLE and not self.text.strip()
        object.__setattr__(self, "ending", Ending.EMPTY.value if is_empty else str(self.ending))


class Proposer(Protocol):
    @property
    def identity(self) -> Mapping[str, Any]:
        """All that decides its replies, such as the model and its settings, as JSON values. It is recorded."""
        ...

    def propose(self, request: Request) -> Reply | str | None:
        """None means that it has no more to give. So that a run can resume, it must keep no count of its own."""
        ...


def check_number(name: str, value: Any, *, whole: bool = False, may_be_zero: bool = False) -> None:
    is_number = type(value) in ((int,) if whole else (int, float))
    if not is_number or not 0 <= value < math.inf or not (value or may_be_zero):
        least = "that is not negative" if may_be_zero else "above 0"
        raise InputError(f"{name} must be a {'whole ' * whole}number {least}, not {value!r}")


def identity_of(proposer: Proposer) -> dict[str, Any]:
    """Also checks that it is a proposer."""
    name, identity = type(proposer).__name__, getattr(proposer, "identity", None)
    if not callable(getattr(proposer, "propose", None)) or not isinstance(identity, Mapping):
        raise InputError(f"a {name} is no proposer: that needs a method `propose` and a mapping `identity`")
    try:
        plain: dict[str, Any] = json.loads(json.dumps(dict(identity)))
    except (TypeError, ValueError) as error:
        raise InputError(f"the identity of a {name} must hold JSON values: {error}") from None
    return plain
