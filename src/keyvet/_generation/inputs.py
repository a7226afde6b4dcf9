"""An input as the search holds it: a tuple of plain values, whichever way the task takes it."""

import marshal
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from keyvet._core import jsontext
from keyvet._generation.layout import Layout
from keyvet._languages.pairs.arguments import as_stored
from keyvet._languages.python.repair.values import MAX_LITERAL_CHARACTERS, as_literal
from keyvet._languages.python.runner import plain, requests

Values = tuple[Any, ...]
# Later versions keep two equal lists as one, which a literal does not, and their bytes vary from run to run.
MARSHAL_VERSION = 2
_UNUSUAL = re.compile(r"\{|\w\(|inf|nan")


class Origin(StrEnum):
    EXAMPLE = "example"
    POOLED = "pooled"
    PROPOSED = "proposed"
    SUPPLIED = "supplied"
    SHRUNK = "shrunk"
    CARRIED = "carried"


@dataclass(eq=False, slots=True)
class Input:
    """`text` is what a suite would hold. `values` is None if the input cannot be taken apart."""

    text: str
    values: Values | None
    marshalled: bytes
    origin: Origin


class Form(Protocol):
    def made(self, values: Values, origin: Origin) -> Input | None: ...

    def read(self, asked: bytes, origin: Origin) -> Input | None: ...

    def question(self, given: Input) -> bytes: ...


@dataclass(frozen=True)
class Arguments:
    """The arguments of a call, written as Python or, for pairs, as JSON."""

    function: str
    parameters: tuple[str, ...]
    as_json: bool = False

    def made(self, values: Values, origin: Origin) -> Input | None:
        try:
            text = jsontext.dumps(list(values), default=as_stored) if self.as_json else _as_python(list(values))
            marshalled = marshal.dumps(values, MARSHAL_VERSION)
        except ValueError:  # a subclass such as a Counter, or too long a number
            return None
        return None if text is None else Input(text if self.as_json else text[1:-1], values, marshalled, origin)

    def read(self, asked: bytes, origin: Origin) -> Input | None:
        if not requests.is_call_of(asked, self.function):
            return None
        call = requests.unpack(requests.by_position(asked, self.parameters))
        values = None if call.has_keywords else plain.decode(call.arguments)
        return self.made(tuple(values), origin) if isinstance(values, list) else None

    def question(self, given: Input) -> bytes:
        return requests.for_call(self.function, given.values or ())


@dataclass(frozen=True)
class StandardInput:
    layout: Layout | None
    function: None = None
    as_json: bool = False

    def made(self, values: Values, origin: Origin) -> Input | None:
        if not self.layout or (text := self.layout.written(values)) is None:
            return None
        # It reads back otherwise if a token was empty or held white space.
        made = self._input(text, origin)
        return made if made.values is not None and self.layout.written(made.values) == text else None

    def read(self, asked: bytes, origin: Origin) -> Input | None:
        return self._input(requests.stdin_of(asked), origin)

    def question(self, given: Input) -> bytes:
        return requests.for_stdin(given.text)

    def _input(self, text: str, origin: Origin) -> Input:
        values = self.layout.parsed(text) if self.layout else None
        return Input(text, values, marshal.dumps(text, MARSHAL_VERSION), origin)


def _as_python(values: list[Any]) -> str | None:
    """`repr` is many times quicker, and is right unless there is a set, a call or a float that has no literal."""
    text = repr(values)
    return as_literal(values) if len(text) > MAX_LITERAL_CHARACTERS or _UNUSUAL.search(text) else text


def members(value: Any) -> list[Any]:
    """A container's items, in an order that no hash seed changes."""
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
