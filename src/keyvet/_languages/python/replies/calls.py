"""Find the calls of a function, with their literal arguments, in any text. Nothing is run.

The text may be a reply that is partly prose or is cut off, so each call is parsed by itself.
"""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from itertools import islice
from typing import Any

from keyvet._core import bigint_json
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.syntax import NOT_LITERAL, called_name, literal
from keyvet._languages.python.values import MAX_LITERAL_CHARACTERS, as_literal

CallArguments = tuple[Any, ...]

# A string comes first, so that a bracket inside one is passed over.
_BRACKET = re.compile(r"""(?s)'''.*?'''|\"\"\".*?\"\"\"|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|#[^\n]*+|([()])""")
_SPELLINGS = {"true": True, "false": False, "null": None}
_CONVERSIONS = {"float": float, "frozenset": frozenset, "set": set, "tuple": tuple, "list": list}
# A model that is stuck repeats itself without end, and each try at a call reads far ahead.
MAX_CALLS = 2000


@dataclass
class FoundCalls:
    """The arguments of the calls in a text.

    `unread` counts the calls that are unfinished, too long, not literal or do not fit the parameters.
    """

    inputs: list[CallArguments] = field(default_factory=list)
    unread: int = 0


def calls_in(text: str, function: str, parameters: ast.arguments | None) -> FoundCalls:
    calls = FoundCalls()
    for mention in islice(re.finditer(rf"(?<!\w)(?<!def ){re.escape(function)}\(", text), MAX_CALLS):
        values = _arguments_of(_call_at(text, mention.end() - 1), parameters)
        if values is None:
            calls.unread += 1
        else:
            calls.inputs.append(values)
    return calls


def positional_arguments(
    values: CallArguments, named: dict[str, Any], parameters: ast.arguments | None
) -> CallArguments | None:
    """The arguments of a call, all by position.

    It is None unless the function could be called so, with no keyword, by a suite that holds the values as literals.
    """
    if parameters is not None:
        try:
            bound = _signature(parameters).bind(*values, **named)
        except (TypeError, ValueError):
            return None
        values, named = bound.args, bound.kwargs
    if named or as_literal(list(values)) is None:
        return None
    return values


def arguments_source(values: CallArguments) -> str:
    """The arguments as they stand between the brackets of a call."""
    return str(as_literal(list(values)))[1:-1]


def survives_json(values: CallArguments) -> bool:
    """Whether JSON gives the values back. It changes a tuple, a set, bytes, an infinity and a key that is not text."""
    with suppress(TypeError, ValueError):
        text = arguments_source(values)
        return (
            "float(" not in text and arguments_source(tuple(bigint_json.loads(bigint_json.dumps(list(values))))) == text
        )
    return False


def literal_value(node: ast.expr) -> object:
    """The value of a literal as a model may write it, or NOT_LITERAL."""
    try:
        return literal(_LiteralSpellings().visit(node))
    except RecursionError:
        return NOT_LITERAL


def _call_at(text: str, opening: int) -> ast.expr | None:
    """The call whose opening bracket is at this offset, if it closes and parses."""
    depth = 0
    for token in _BRACKET.finditer(text, opening, opening + MAX_LITERAL_CHARACTERS):
        depth += {"(": 1, ")": -1}.get(token[1], 0)
        if not depth:
            match parse(f"f{text[opening : token.end()]}"):
                case ast.Module(body=[ast.Expr(value=call)]):
                    return call
            break
    return None


def _arguments_of(call: ast.expr | None, parameters: ast.arguments | None) -> CallArguments | None:
    if not isinstance(call, ast.Call):
        return None
    values = tuple(map(literal_value, call.args))
    named = {str(each.arg): literal_value(each.value) for each in call.keywords}
    return positional_arguments(values, named, parameters)


def _signature(parameters: ast.arguments) -> Signature:
    """A signature to bind calls with. It leaves out the keyword-only parameters that have defaults."""
    positional = [*parameters.posonlyargs, *parameters.args]
    required = len(positional) - len(parameters.defaults)
    listed = []
    for at, parameter in enumerate(positional):
        default = Parameter.empty if at < required else None
        listed.append(Parameter(parameter.arg, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    if parameters.vararg:
        listed.append(Parameter(parameters.vararg.arg, Parameter.VAR_POSITIONAL))
    for parameter, keyword_default in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True):
        if not keyword_default:
            listed.append(Parameter(parameter.arg, Parameter.KEYWORD_ONLY))
    return Signature(listed)


class _LiteralSpellings(ast.NodeTransformer):
    """Turns JSON's words, and such values as `float("inf")`, into literals."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_SPELLINGS[node.id]) if node.id in _SPELLINGS else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        convert = _CONVERSIONS.get(called_name(node))
        if convert and not node.keywords:
            with suppress(TypeError, ValueError, OverflowError):
                value: Any = convert(*map(literal_value, node.args))
                return ast.Constant(value)
        return node
