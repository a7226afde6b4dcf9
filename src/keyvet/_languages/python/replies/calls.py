"""The calls of a function in any text, such as a reply that is partly prose or is cut off. Nothing is run."""

import ast
import inspect
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from keyvet._core import jsontext
from keyvet._generation.inputs import Values
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.repair.values import MAX_LITERAL_CHARACTERS, as_literal
from keyvet._languages.python.syntax import NOT_LITERAL, called, literal

# A string comes first, so that a bracket inside one is passed over.
_BRACKET = re.compile(r"""(?s)'''.*?'''|\"\"\".*?\"\"\"|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|#[^\n]*+|([()])""")
_SPELLINGS = {"true": True, "false": False, "null": None}
_CONVERSIONS = {"float": float, "frozenset": frozenset, "set": set, "tuple": tuple, "list": list}
# A model that is stuck repeats itself without end, and each try at a call reads far ahead.
MAX_CALLS = 2000


@dataclass
class Calls:
    """`unread` counts those that are unfinished, too long, not literal or do not fit the parameters."""

    inputs: list[Values] = field(default_factory=list)
    unread: int = 0


def calls_in(text: str, function: str, parameters: ast.arguments | None) -> Calls:
    calls = Calls()
    for mention in islice(re.finditer(rf"(?<!\w)(?<!def ){re.escape(function)}\(", text), MAX_CALLS):
        values = _arguments(_call_at(text, mention.end() - 1), parameters)
        if values is None:
            calls.unread += 1
        else:
            calls.inputs.append(values)
    return calls


def by_place(values: Values, named: dict[str, Any], parameters: ast.arguments | None) -> Values | None:
    """None unless the function could be called so, with no keyword, by a suite that holds the values as literals."""
    if parameters is not None:
        try:
            bound = _signature(parameters).bind(*values, **named)
        except (TypeError, ValueError):
            return None
        values, named = bound.args, bound.kwargs
    return None if named or as_literal(list(values)) is None else values


def written(values: Values) -> str:
    """As they stand between the brackets of a call."""
    return str(as_literal(list(values)))[1:-1]


def json_holds(values: Values) -> bool:
    """Not so for a tuple, a set, bytes, an infinity or a key that is not text."""
    with suppress(TypeError, ValueError):
        text = written(values)
        return "float(" not in text and written(tuple(jsontext.loads(jsontext.dumps(list(values))))) == text
    return False


def value_of(node: ast.expr) -> object:
    try:
        return literal(_Plainer().visit(node))
    except RecursionError:
        return NOT_LITERAL


def _call_at(text: str, opening: int) -> ast.expr | None:
    depth = 0
    for token in _BRACKET.finditer(text, opening, opening + MAX_LITERAL_CHARACTERS):
        depth += {"(": 1, ")": -1}.get(token[1], 0)
        if not depth:
            match parse(f"f{text[opening : token.end()]}"):
                case ast.Module(body=[ast.Expr(value=call)]):
                    return call
            break
    return None


def _arguments(call: ast.expr | None, parameters: ast.arguments | None) -> Values | None:
    if not isinstance(call, ast.Call):
        return None
    values, named = tuple(map(value_of, call.args)), {str(each.arg): value_of(each.value) for each in call.keywords}
    return by_place(values, named, parameters)


def _signature(parameters: ast.arguments) -> inspect.Signature:
    each = inspect.Parameter
    places = [*parameters.posonlyargs, *parameters.args]
    needed = len(places) - len(parameters.defaults)
    listed = [
        each(place.arg, each.POSITIONAL_OR_KEYWORD, default=each.empty if at < needed else None)
        for at, place in enumerate(places)
    ]
    listed += [each(parameters.vararg.arg, each.VAR_POSITIONAL)] if parameters.vararg else []
    pairs = zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)
    return inspect.Signature([*listed, *(each(name.arg, each.KEYWORD_ONLY) for name, default in pairs if not default)])


class _Plainer(ast.NodeTransformer):
    """Takes JSON's words, and such values as `float("inf")`, for literals."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_SPELLINGS[node.id]) if node.id in _SPELLINGS else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if (convert := _CONVERSIONS.get(called(node))) and not node.keywords:
            with suppress(TypeError, ValueError, OverflowError):
                value: Any = convert(*map(value_of, node.args))
                return ast.Constant(value)
        return node
