"""An input as the search holds it, which is a tuple of plain values, and the formats in which programs take one."""

import marshal
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from keyvet._core import jsontext
from keyvet._generation.stdin_grammar import StdinGrammar
from keyvet._languages.pairs.arguments import as_stored
from keyvet._languages.python.repair.values import MAX_LITERAL_CHARACTERS, as_literal
from keyvet._languages.python.runner import plain, requests

Values = tuple[Any, ...]
# Later versions keep two equal lists as one, which a literal does not, and their bytes vary from run to run.
MARSHAL_VERSION = 2
_MAY_NOT_BE_A_LITERAL = re.compile(r"\{|\w\(|inf|nan")


class Origin(StrEnum):
    """Where the input of a hardened case came from."""

    EXAMPLE = "example"
    POOLED = "pooled"
    PROPOSED = "proposed"
    SUPPLIED = "supplied"
    SHRUNK = "shrunk"
    CARRIED = "carried"


@dataclass(eq=False, slots=True)
class Input:
    """One input to a program. Inputs compare by identity, so `text` is what tells whether two are the same."""

    # As a suite would hold it.
    text: str
    # None if the input cannot be taken apart.
    values: Values | None
    # As the coverage runner takes it.
    marshalled: bytes
    origin: Origin


@dataclass(frozen=True)
class Arguments:
    """The format of a function's input: the arguments of a call, written as Python or, for pairs, as JSON."""

    function: str
    parameters: tuple[str, ...]
    as_json: bool = False

    def made(self, values: Values, origin: Origin) -> Input | None:
        """The input with these arguments, or None if a suite could not hold them."""
        try:
            text = self._text_of(list(values))
            marshalled = marshal.dumps(values, MARSHAL_VERSION)
        except ValueError:  # a subclass such as a Counter, or too long a number
            return None
        if text is None:
            return None
        return Input(text, values, marshalled, origin)

    def read(self, request: bytes, origin: Origin) -> Input | None:
        """The input of a request, if that calls the function with plain values which can all go by position."""
        if not requests.is_call_of(request, self.function):
            return None
        call = requests.unpack(requests.by_position(request, self.parameters))
        if call.has_keywords:
            return None
        values = plain.decode(call.arguments)
        if not isinstance(values, list):
            return None
        return self.made(tuple(values), origin)

    def question(self, given: Input) -> bytes:
        return requests.for_call(self.function, given.values or ())

    def _text_of(self, arguments: list[Any]) -> str | None:
        if self.as_json:
            return jsontext.dumps(arguments, default=as_stored)
        # `repr` is many times quicker, and is right unless there is a set, a call or a float that has no literal.
        text = repr(arguments)
        if len(text) > MAX_LITERAL_CHARACTERS or _MAY_NOT_BE_A_LITERAL.search(text):
            literal = as_literal(arguments)
            if literal is None:
                return None
            text = literal
        return text[1:-1]


@dataclass(frozen=True)
class StandardInput:
    """The format of a script's input. With no grammar, known inputs can be used but no new one can be made."""

    grammar: StdinGrammar | None
    function: None = None
    as_json: bool = False

    def made(self, values: Values, origin: Origin) -> Input | None:
        """The input with these values and true counts, or None if they do not fit the grammar."""
        if self.grammar is None:
            return None
        text = self.grammar.write(values)
        if text is None:
            return None
        # It reads back otherwise if a token was empty or held white space.
        new = self._from_text(text, origin)
        if new.values is None or self.grammar.write(new.values) != text:
            return None
        return new

    def read(self, request: bytes, origin: Origin) -> Input | None:
        return self._from_text(requests.stdin_of(request), origin)

    def question(self, given: Input) -> bytes:
        return requests.for_stdin(given.text)

    def _from_text(self, text: str, origin: Origin) -> Input:
        values = self.grammar.parse(text) if self.grammar else None
        return Input(text, values, marshal.dumps(text, MARSHAL_VERSION), origin)


Form = Arguments | StandardInput


def members(value: Any) -> list[Any]:
    """A container's items, in an order that no hash seed changes."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return list(value)
