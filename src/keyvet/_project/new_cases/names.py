"""Name new cases, after what they call or after the test that they are made from."""

import ast
import re
from collections.abc import Container
from itertools import count

from keyvet._languages.python.syntax import called_name, last_part, literal
from keyvet._project.new_cases.candidates import CandidateCase
from keyvet._project.plan import parse_expression

MAX_WORDS = 5
_OPERATIONS = {"Eq": "equality", "NotEq": "inequality", "In": "contains", "Subscript": "item", "USub": "negation"}
_OPERATIONS |= {"Lt": "less_than", "LtE": "at_most", "Gt": "greater_than", "GtE": "at_least"}
_PLAIN_VALUE = re.compile(r"-?[\w .-]{1,16}", re.ASCII)


def name_of_call(candidate: CandidateCase, raises: str | None) -> str:
    """Name a case after its last call and what is special about it, as in `test_slugify_of_none_raises_type_error`."""
    node = parse_expression(candidate.lines(str, "this", "'")[-1])
    if isinstance(node, ast.Call) and called_name(node) == "bool":
        node = node.args[0]
    subject = filter(None, (snake_case(candidate.owner), snake_case(_operation(node))))
    name = "test_" + "_".join(dict.fromkeys(subject))
    if isinstance(node, ast.Call):
        first_argument = _word_for(node.args[0]) if node.args else ""
        if first_argument:
            name += f"_of_{first_argument}"
        if node.keywords:
            name += "_with_" + "_and_".join(option.arg or "" for option in node.keywords[:2])
    if raises:
        name += f"_raises_{snake_case(raises)}"
    return name


def name_after_test(test: str, variation: str, expression: str) -> str:
    """Name a case after its test, and after what it varies, the text that it looks for, or what it looks at."""
    about = variation
    match parse_expression(expression):
        case _ if variation:
            pass
        case ast.Compare(left=ast.Constant(value=str(text))):
            about = " ".join(["shows", *re.findall(r"[A-Za-z]{2,}", text)[:3]])
        case _:
            plain = re.sub(r"""(["']).*?\1|\.read_text|\.readouterr|\b(is None|each|in)\b""", "", expression)
            about = "".join((re.findall(r"\.(\w+)", plain) or re.findall(r"[A-Za-z]\w*", plain)[:2])[-1:])
    return "_".join([test, *re.findall(r"[a-z0-9]+", snake_case(about))[:MAX_WORDS]])


def name_of_expression(expression: str) -> str:
    words = re.findall(r"[a-z][a-z0-9]*", snake_case(expression))
    return "_".join(["test", *words[:MAX_WORDS]])


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def unused_name(name: str, taken: Container[str]) -> str:
    """The name itself, or with the lowest number from 2 that makes it new."""
    if name not in taken:
        return name
    return next(f"{name}_{number}" for number in count(2) if f"{name}_{number}" not in taken)


def _operation(node: ast.expr | None) -> str:
    match node:
        case ast.Call():
            return last_part(called_name(node))
        case ast.Attribute(attr=name):
            return name
        case ast.Compare(ops=[operator]) | ast.BinOp(op=operator) | ast.UnaryOp(op=operator):
            return _OPERATIONS.get(type(operator).__name__, type(operator).__name__)
    return _OPERATIONS.get(type(node).__name__, "")


def _word_for(node: ast.expr) -> str:
    """A word for an argument that is empty or short and plain, and otherwise an empty string."""
    value = literal(node)
    if isinstance(value, str | list | dict | tuple) and not value:
        return f"empty_{type(value).__name__}"
    if not isinstance(value, str | int | float | None) or not _PLAIN_VALUE.fullmatch(str(value)):
        return ""
    words = re.findall(r"[a-z0-9]+", str(value).lower())
    if not isinstance(value, str) and str(value).startswith("-"):
        words.insert(0, "minus")
    return "_".join(words)
