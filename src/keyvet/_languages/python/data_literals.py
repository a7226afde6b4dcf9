"""Lists and objects that a data set stores as Python literals, as pandas writes them. They are parsed, never run."""

import ast
import io
import tokenize
from itertools import pairwise
from typing import Any

from keyvet._languages.python.parsing import parse_strictly


def read_literal(text: str) -> Any:
    """The value of a text that is one literal, as pandas stores a list or a dict. Other text raises `ValueError`."""
    try:
        match parse_strictly(text).body:
            case [ast.Expr(value=expression)]:
                return ast.literal_eval(expression)
    except (SyntaxError, TypeError, RecursionError, OverflowError) as error:
        raise ValueError(error) from None
    raise ValueError("it is not one expression")


def write_literal(value: object) -> str | None:
    """The value as a literal, or None if it holds an integer too long to print or a float that has no literal."""
    try:
        literal = repr(value)
        ast.literal_eval(literal)
    except ValueError:
        return None
    return literal


def has_adjacent_strings(literal: str) -> bool:
    """Whether two strings follow each other with no comma, so that Python would join them into one."""
    tokens = tokenize.generate_tokens(io.StringIO(literal).readline)
    kinds = (token.type for token in tokens if token.type != tokenize.NL)
    return (tokenize.STRING, tokenize.STRING) in pairwise(kinds)
