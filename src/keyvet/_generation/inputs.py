"""Inputs, and the formats in which programs take them.

The search holds every input as a tuple of plain values. An `InputFormat` converts that to and from what a task's
programs take, which is either the arguments of a call or a text on standard input.
"""

import marshal
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from msgspec import Struct

from keyvet._core import bigint_json
from keyvet._core.plans import Plan
from keyvet._core.tasks import Program, Task
from keyvet._generation.invocations import Values
from keyvet._languages.pairs.conversion import as_json_value
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.python.prompt import parameter_names
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.display import shorten, show_request
from keyvet._languages.python.values import MAX_LITERAL_CHARACTERS, as_literal

# Later versions keep two equal lists as one, which a literal does not, and their bytes vary from run to run.
MARSHAL_VERSION = 2
_SETS = (set, frozenset)
_MAY_NOT_BE_A_LITERAL = re.compile(r"\{|\((?<=\w\()|inf|nan")


class Origin(StrEnum):
    """Where the input of a hardened case came from."""

    EXAMPLE = "example"
    POOLED = "pooled"
    PROPOSED = "proposed"
    SUPPLIED = "supplied"
    SHRUNK = "shrunk"
    CARRIED = "carried"
    DECIDED = "decided"


class Input(Struct, eq=False, gc=False):
    """One input to a program. Inputs compare by identity, so `text` is what tells whether two are the same."""

    # As a suite would hold it.
    text: str
    # None if the input cannot be taken apart.
    values: Values | None
    # As the coverage runner takes it.
    marshalled: bytes
    origin: Origin


@dataclass(frozen=True)
class CallFormat:
    """The format of a function's input: the arguments of a call, written as Python or, for pairs, as JSON."""

    function: str
    parameters: tuple[str, ...]
    as_json: bool = False
    # The longest input that is proposed, or varied.
    max_characters = 300

    def from_values(self, values: Values, origin: Origin) -> Input | None:
        """The input with these arguments, or None if a suite could not hold them."""
        try:
            text = self._text_of(list(values))
            marshalled = marshal.dumps(values, MARSHAL_VERSION)
        except ValueError:  # a subclass such as a Counter, or too long a number
            return None
        if text is None:
            return None
        return Input(text, values, marshalled, origin)

    def from_large_values(self, values: Values, source: str) -> Input:
        """An input that is too long to spell out in Python, and that `source` makes."""
        text = bigint_json.dumps(list(values), default=as_json_value) if self.as_json else source
        return Input(text, values, marshal.dumps(values, MARSHAL_VERSION), Origin.PROPOSED)

    def from_request(self, request: bytes, origin: Origin) -> Input | None:
        """The input of a request, if that calls the function with plain values which can all go by position."""
        if not requests.is_call_of(request, self.function):
            return None
        call = requests.unpack(requests.by_position(request, self.parameters))
        if call.has_keywords:
            return None
        values = encoding.decode(call.arguments)
        if not isinstance(values, list):
            return None
        return self.from_values(tuple(values), origin)

    def entry_calls(self, given: Input) -> list[Values]:
        return [given.values or ()]

    def plain_call_in(self, given: Input) -> bytes | None:
        return requests.for_call(self.function, given.values or ())

    def show(self, given: Input) -> str:
        if self.as_json:
            return show_request(requests.for_call(self.function, given.values or ()))
        return shorten(f"{self.function}({given.text})")

    def results_of(self, given: Input, result: Any) -> Iterator[tuple[str, Any]]:
        yield "", result

    def _text_of(self, arguments: list[Any]) -> str | None:
        if self.as_json:
            return bigint_json.dumps(arguments, default=as_json_value)
        # `repr` is many times quicker, and is right unless there is a set, a call or a float that has no literal.
        text = repr(arguments)
        if len(text) > MAX_LITERAL_CHARACTERS or _MAY_NOT_BE_A_LITERAL.search(text):
            literal = as_literal(arguments)
            if literal is None:
                return None
            text = literal
        return text[1:-1]


@dataclass(frozen=True)
class StdinFormat:
    """The format of a script's input, which is used whole. New ones are made by `_generation/stdin`."""

    function: None = None
    as_json: bool = False

    def from_request(self, request: bytes, origin: Origin) -> Input | None:
        text = requests.stdin_of(request)
        return Input(text, None, marshal.dumps(text, MARSHAL_VERSION), origin)


InputFormat = CallFormat | StdinFormat


def members(value: Any) -> list[Any]:
    """A container's items, in an order that no hash seed changes."""
    if isinstance(value, _SETS):
        return sorted(value, key=repr)
    return list(value)


# The step budget for one call on an input that somebody wrote, which comes to a few hundredths of a second.
POOLED_CALL_STEPS = 100_000
# The same for one run of a script. Contest programs often fill a large table before they read anything.
POOLED_SCRIPT_STEPS = 1_500_000


def input_format_of(task: Task, model: Plan | None, programs: list[Program]) -> InputFormat:
    """The format in which a task's programs take their input. `model` is a typical suite of the task."""
    function = model.pairs.fn_name if isinstance(model, PairsPlan) else task.entry_point
    if function is None:
        return StdinFormat()
    names = parameter_names(task, *(program.source for program in programs))
    return CallFormat(function, names, as_json=isinstance(model, PairsPlan))


def pooled_step_budget(input_format: InputFormat) -> int:
    """The steps that a program gets for an input that somebody wrote."""
    return POOLED_CALL_STEPS if input_format.function else POOLED_SCRIPT_STEPS
