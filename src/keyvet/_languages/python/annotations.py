"""Tell whether a call gives an argument of another type than the entry point's annotation names.

It errs towards allowing. An annotation or a value that is not built in allows anything, and so does a near miss that
people write freely: an int for a float, a bool for an int, a tuple for a list.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

from keyvet._core.observations import Call
from keyvet._languages.python.parsing import Function, parse, top_level
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.encoding import encode
from keyvet._languages.python.syntax import dotted_name, last_part, walk

_SEQUENCES = (list, tuple)
_SETS = (set, frozenset)
_BYTES = (bytes, bytearray)
_COLLECTIONS = (*_SEQUENCES, *_SETS, dict, str, *_BYTES)
# By the annotation's name in lower case, so that `List` is `list`.
_TYPES_ALLOWED: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("int", "bool"), (int,)),
    "float": (int, float),
    "complex": (int, float, complex),
    "str": (str,),
    **dict.fromkeys(("bytes", "bytearray"), _BYTES),
    **dict.fromkeys(("list", "tuple"), _SEQUENCES),
    **dict.fromkeys(("set", "frozenset"), _SETS),
    **dict.fromkeys(("dict", "mapping"), (dict,)),
    **dict.fromkeys(("sequence", "iterable", "collection"), _COLLECTIONS),
}
_BUILT_IN_TYPES = (type(None), bool, int, float, complex, *_COLLECTIONS)
# Words with which a task says what to do with an argument of the wrong type.
_HANDLES_ANY_TYPE = re.compile(
    r"\b(invalid|any type|wrong type|other types?|non-?(integer|int|string|numeric|number|list)s?"
    r"|(not|n't) (an? |all )?(valid )?(integer|int|string|str|number|numeric|list|float|dict|dictionary)s?)\b",
    re.IGNORECASE,
)
_HANDLES_NONE = re.compile(r"\b(is|are|be|for|given|or|ignor\w+|skip\w*) [`'\"]*(None|null)\b(?! if\b)|None values?\b")


@dataclass
class AnnotatedSignature:
    """An entry point's parameters in order, and the annotations that can be relied on."""

    names: list[str]
    annotations: dict[str, ast.expr]
    allows_none: bool
    # The parameter that takes any further arguments.
    rest: str = ""

    def wrongly_typed(self, request: bytes) -> list[str]:
        """The parameters to which the call gives a value of another type."""
        call = requests.unpack(request)
        keywords = encoding.decode(call.keywords)
        values = encoding.decode(call.arguments)
        if not (isinstance(keywords, list) and isinstance(values, list)):
            return []
        positional = len(values) - len(keywords)
        names = chain(self.names, repeat(self.rest))
        given = [*zip(names, values[:positional], strict=False), *zip(keywords, values[positional:], strict=False)]
        return [name for name, value in given if not self._fits(value, self.annotations.get(name))]

    def _fits(self, value: Any, annotation: ast.expr | None) -> bool:
        if type(value) not in _BUILT_IN_TYPES or (value is None and self.allows_none):
            return True
        match annotation:
            case ast.Constant(value=None):
                return value is None
            case ast.Constant(value=str(text)):  # an annotation in quotes
                statements = top_level(text)
                return not statements or self._fits(value, getattr(statements[0], "value", None))
            case ast.BinOp(left=left, op=ast.BitOr(), right=right):
                return self._fits(value, left) or self._fits(value, right)
            case ast.Subscript(value=generic, slice=inner):
                parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                return self._fits_generic(value, generic, parts)
            case ast.Name() | ast.Attribute():
                return isinstance(value, _TYPES_ALLOWED.get(_name(annotation), object))
        return True

    def _fits_generic(self, value: Any, generic: ast.expr, parts: list[ast.expr]) -> bool:
        name = _name(generic)
        if name in ("optional", "union"):
            return (value is None and name == "optional") or any(self._fits(value, part) for part in parts)
        if name not in _TYPES_ALLOWED:
            return True
        if not self._fits(value, generic):
            return False
        if name in ("dict", "mapping") and len(parts) == 2:
            # JSON has only strings for keys.
            keys = [key for key in value if not isinstance(key, str)]
            return self._all_fit(keys, parts[:1]) and self._all_fit(value.values(), parts[1:])
        kinds = [part for part in parts if not (isinstance(part, ast.Constant) and part.value is Ellipsis)]
        return not kinds or not isinstance(value, _COLLECTIONS) or self._all_fit(value, kinds)

    def _all_fit(self, values: Iterable[Any], kinds: list[ast.expr]) -> bool:
        return all(any(self._fits(value, kind) for kind in kinds) for value in values)


def entry_calls(calls: Iterable[Call], entry_point: str) -> Iterator[bytes]:
    """The requests that call the entry point, or a method of its name as in `Solution().f(1)`."""
    follows_lookup = False
    for call in calls:
        operation, target, _, arguments = requests.unpack(call.request)
        if operation == requests.CALL and (follows_lookup or target == entry_point):
            yield call.request
        follows_lookup = operation == "getattr" and arguments == encode([entry_point])


def quoted_signature(text: str, entry_point: str) -> str | None:
    """A definition of the entry point, if prose gives its annotated parameters, as in "Write `f(x: int)`"."""
    for found in re.finditer(rf"\b{re.escape(entry_point)}\([^()]{{0,500}}\)", text):
        source = f"def {found[0]}: pass"
        if ":" in found[0] and parse(source):
            return source
    return None


def signature_in(source: str, entry_point: str, text: str, examples: list[bytes]) -> AnnotatedSignature | None:
    """The signature that the source gives, less what the task's text or the calls in its examples contradict."""
    tree = parse(source)
    if tree is None or _HANDLES_ANY_TYPE.search(text):
        return None
    functions = [node for node in walk(tree) if isinstance(node, Function) and node.name == entry_point]
    if not functions:
        return None
    parameters = functions[-1].args
    positional = [each for each in (*parameters.posonlyargs, *parameters.args) if each.arg not in ("self", "cls")]
    annotations = _annotations(parameters, positional)
    signature = AnnotatedSignature([each.arg for each in positional], annotations, bool(_HANDLES_NONE.search(text)))
    if parameters.vararg:
        signature.rest = parameters.vararg.arg
    contradicted = {name for request in examples for name in signature.wrongly_typed(request)}
    for name in contradicted:
        del signature.annotations[name]
    if not signature.annotations:
        return None
    return signature


def _annotations(parameters: ast.arguments, positional: list[ast.arg]) -> dict[str, ast.expr]:
    """The annotation of each parameter that has one. A default of None also allows None."""
    every = (*positional, parameters.vararg, *parameters.kwonlyargs)
    annotations = {each.arg: each.annotation for each in every if each and each.annotation}
    defaults = [
        *zip(reversed(positional), reversed(parameters.defaults), strict=False),
        *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True),
    ]
    for parameter, default in defaults:
        if isinstance(default, ast.Constant) and default.value is None and parameter.annotation:
            annotations[parameter.arg] = ast.BinOp(parameter.annotation, ast.BitOr(), default)
    return annotations


def _name(annotation: ast.expr) -> str:
    return last_part(dotted_name(annotation)).lower()
