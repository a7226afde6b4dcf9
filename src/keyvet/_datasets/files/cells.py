"""Lists and objects that are stored as text, in JSON or as Python literals."""

import ast
import io
import json
import tokenize
from contextlib import suppress
from itertools import pairwise
from typing import Any

from keyvet._core import jsontext
from keyvet._datasets.files import bounds
from keyvet._languages.python.parsing import parse_strictly


def decoded(text: str) -> Any:
    """Raises ValueError with words that follow the field's name."""
    try:
        value = jsontext.loads(text)
    except json.JSONDecodeError as error:
        value = _literal(text.strip(), f"{error.msg.removesuffix(' at')} at character {error.pos + 1}")
    except RecursionError:
        raise ValueError(f"is {bounds.TOO_DEEP}") from None
    except ValueError as error:
        raise ValueError(f"cannot be read: {error}") from None
    if bounds.is_too_deep(value):
        raise ValueError(f"is {bounds.TOO_DEEP}")
    return value


def encoded_like(original: object, value: Any) -> Any:
    """`value` in the form that `original` was stored in."""
    if not isinstance(original, str):
        return value
    try:
        jsontext.loads(original.strip() or "null")
    except ValueError:
        with suppress(ValueError):  # an integer too long to print, or a float with no literal, needs JSON
            ast.literal_eval(literal := repr(value))
            return literal
    return jsontext.dumps(value, ensure_ascii=original.isascii())


def _literal(text: str, fault_as_json: str) -> Any:
    try:
        [statement] = parse_strictly(text).body
        if not isinstance(statement, ast.Expr):
            raise ValueError
        value = ast.literal_eval(statement.value)
    except (SyntaxError, ValueError, TypeError, RecursionError, OverflowError):
        if "array([" in text:
            raise ValueError("holds numpy's printed arrays, which can leave items out; save it as JSON") from None
        raise ValueError(f"is neither JSON ({fault_as_json}) nor a Python literal") from None
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    kinds = (token.type for token in tokens if token.type != tokenize.NL)
    if (tokenize.STRING, tokenize.STRING) in pairwise(kinds):
        # Python would join the items into one.
        raise ValueError("has no commas between its items, as numpy prints an array; save it as JSON")
    return value
