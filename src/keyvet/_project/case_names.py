"""Name a new case after what it calls, and what is special about the call."""

import ast
import re
from collections.abc import Container
from itertools import count

from keyvet._languages.python.parsing import parse
from keyvet._languages.python.syntax import called, last_part, literal

_OPERATIONS = {"Eq": "equality", "NotEq": "inequality", "In": "contains", "Subscript": "item", "USub": "negation"}
_OPERATIONS |= {"Lt": "less_than", "LtE": "at_most", "Gt": "greater_than", "GtE": "at_least"}
_PLAIN_VALUE = re.compile(r"-?[\w .-]{1,16}", re.ASCII)


def name_of_case(owner: str, call: str, raises: str | None, taken: Container[str]) -> str:
    """`call` is the last of the case, and `owner` the class of its object."""
    tree = parse(call)
    node = tree.body[0].value if tree and isinstance(tree.body[0], ast.Expr) else None
    node = node.args[0] if isinstance(node, ast.Call) and called(node) == "bool" else node
    given, options = (node.args, node.keywords) if isinstance(node, ast.Call) else ([], [])
    subject = "_".join(dict.fromkeys(filter(None, (snake(owner), snake(_operation(node))))))
    first = next((word for each in given[:1] if (word := _word_for(each))), "")
    name = f"test_{subject}" + f"_of_{first}" * bool(first)
    name += f"_with_{'_and_'.join(word.arg or '' for word in options[:2])}" * bool(options)
    return numbered(name + f"_raises_{snake(raises or '')}" * bool(raises), taken)


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def numbered(name: str, taken: Container[str]) -> str:
    return next(each for number in count(1) if (each := name + f"_{number}" * (number > 1)) not in taken)


def _operation(node: ast.expr | None) -> str:
    match node:
        case ast.Call():
            return last_part(called(node))
        case ast.Attribute(attr=name):
            return name
        case ast.Compare(ops=[operator]) | ast.BinOp(op=operator) | ast.UnaryOp(op=operator):
            return _OPERATIONS.get(type(operator).__name__, type(operator).__name__)
    return _OPERATIONS.get(type(node).__name__, "")


def _word_for(node: ast.expr) -> str:
    value = literal(node)
    if isinstance(value, str | list | dict | tuple) and not value:
        return f"empty_{type(value).__name__}"
    if (value is None or isinstance(value, str | int | float)) and _PLAIN_VALUE.fullmatch(str(value)):
        is_negative = not isinstance(value, str) and str(value).startswith("-")
        return "_".join(["minus"] * is_negative + re.findall(r"[a-z0-9]+", str(value).lower()))
    return ""
