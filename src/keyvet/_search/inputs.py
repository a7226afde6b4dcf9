"""An input as the search holds it: a tuple of plain values, whichever way the task takes it."""

import marshal
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from keyvet._cases.pairs import STDIN
from keyvet._cases.table import NO_LIMIT
from keyvet._guest import codec
from keyvet._guest.peer import question
from keyvet._judge.diagnosis import by_position
from keyvet._judge.values import as_literal
from keyvet._read.files import jsontext
from keyvet._run import plain
from keyvet._search.layout import Layout

Values = tuple[Any, ...]
# Later versions keep two equal lists as one, which a literal does not, and their bytes vary from run to run.
MARSHAL_VERSION = 2


class Origin(StrEnum):
    EXAMPLE = "example"
    POOLED = "pooled"
    PROPOSED = "proposed"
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
        text = jsontext.dumps(list(values)) if self.as_json else as_literal(list(values))
        try:
            marshalled = marshal.dumps(values, MARSHAL_VERSION)
        except ValueError:  # a subclass, such as a Counter
            return None
        return None if text is None else Input(text if self.as_json else text[1:-1], values, marshalled, origin)

    def read(self, asked: bytes, origin: Origin) -> Input | None:
        start, _, trees = by_position(asked, self.parameters).rpartition(b"\n")
        values = plain.decode(trees) if start == f"ask\ncall\n{self.function}\n[]".encode() else None
        return self.made(tuple(values), origin) if isinstance(values, list) else None

    def question(self, given: Input) -> bytes:
        return question("call", self.function, [], codec.describe(given.values or (), NO_LIMIT))


@dataclass(frozen=True)
class StandardInput:
    layout: Layout | None
    function: None = None
    as_json: bool = False

    def made(self, values: Values, origin: Origin) -> Input | None:
        text = self.layout.written(values) if self.layout else None
        return None if text is None or (made := self._input(text, origin)).values is None else made

    def read(self, asked: bytes, origin: Origin) -> Input | None:
        return self._input(stdin_of(asked), origin)

    def question(self, given: Input) -> bytes:
        return question(STDIN, STDIN, [], [given.text])

    def _input(self, text: str, origin: Origin) -> Input:
        values = self.layout.parsed(text) if self.layout else None
        return Input(text, values, marshal.dumps(text, MARSHAL_VERSION), origin)


def stdin_of(asked: bytes) -> str:
    return str(codec.load(asked.rpartition(b"\n")[2])[0])


def members(value: Any) -> list[Any]:
    """A container's items, in an order that no hash seed changes."""
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
