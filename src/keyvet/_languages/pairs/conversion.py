"""Convert the inputs and outputs of pairs between the text that stores them and the values that programs handle."""

from contextlib import suppress
from typing import Any

from keyvet._core import bigint_json
from keyvet._core.pair_rules import StandsFor
from keyvet._core.tasks import Pairs
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.encoding import encode

# For each argument: the type that its JSON value stands for, then that of its items, and so on.
ArgumentTypes = tuple[tuple[StandsFor, ...], ...]


def request_for(
    function: str | None,
    given: str,
    types:
    # For each argument: the type that its JSON value stands for, then that of its items, and so on.
    ArgumentTypes = (),
) -> bytes:
    """The request for one input. With no `function`, the input is a standard input."""
    if function is None:
        return requests.for_stdin(given)
    return requests.for_call(function, arguments_in(given, types))


def encode_output(pairs: Pairs, text: str) -> bytes:
    """An expected output, encoded as a program's result is."""
    if pairs.fn_name:
        return encode(bigint_json.loads(text))
    return encode(text)


def arguments_in(text: str, types: ArgumentTypes) -> list[Any]:
    """The arguments of a call that are stored as JSON, with the types that JSON lacks put back."""
    arguments = bigint_json.loads(text)
    if not isinstance(arguments, list):
        arguments = [arguments]
    return [*map(_with_types, arguments, types), *arguments[len(types) :]]


def as_json_value(value: object) -> object:
    """The JSON value that stands for a set or a complex number."""
    if isinstance(value, set):
        return sorted(value, key=repr)
    if isinstance(value, complex):
        return str(value)
    raise ValueError(f"JSON has no {type(value).__name__}")


def _with_types(value: Any, kinds: tuple[StandsFor, ...]) -> Any:
    """Convert a JSON value to the first of `kinds`, and its items to the rest. What does not fit stays as it is."""
    if not kinds:
        return value
    deeper = kinds[1:]
    if deeper:
        if isinstance(value, list):
            value = [_with_types(item, deeper) for item in value]
        elif isinstance(value, dict):
            value = {key: _with_types(item, deeper) for key, item in value.items()}
    with suppress(TypeError, ValueError):
        match kinds[0], value:
            case StandsFor.TUPLE, list():
                return tuple(value)
            case StandsFor.SET_OR_EMPTY_DICT, []:
                return {}
            case StandsFor.SET | StandsFor.SET_OR_EMPTY_DICT, list():
                return set(value)
            case StandsFor.INTEGER_KEYS, dict():
                return {int(key): item for key, item in value.items()}
            case StandsFor.NUMBER, str():
                return complex(value) if "j" in value else float(value)
    return value
