"""The ids by which questions name their inputs, and the inputs and values that a person writes in answer."""

import ast
import hashlib

from keyvet._core.observations import Call
from keyvet._languages.python.parsing import parse_expression
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.display import deciding_call
from keyvet._languages.python.syntax import is_literal, literal

NO_LITERAL = object()
ID_CHARACTERS = 12
# A function's name, its arguments, and the keywords that name the last of those.
NamedCall = tuple[str, tuple[object, ...], tuple[str, ...]]


def question_id(key: bytes) -> str:
    # It starts with a letter, so that no spreadsheet takes it for a number.
    return "q" + hashlib.sha256(key).hexdigest()[:ID_CHARACTERS]


def question_about(request: bytes, parameters: tuple[str, ...]) -> str:
    """The id of an input. It is the same in every suite and every run, however the input was spelt."""
    if requests.is_file_case(request):
        given = requests.case_in(request).given
        if not isinstance(given.stdin, str) or given.arguments or given.files:
            return question_id(requests.run_key(request))
        request = requests.for_stdin(given.stdin)
    return question_id(requests.by_position(request, parameters))


def question_about_calls(calls: list[Call], parameters: tuple[str, ...]) -> str:
    """The id of what a case asked. Where objects are involved, that is all its calls together."""
    call = deciding_call(calls)
    if call and encoding.is_copy(call.request) and not requests.unpack(call.request).target.startswith("#"):
        return question_about(call.request, parameters)
    return question_id(b"\n".join(each.request + each.outcome.value for each in calls))


def literal_of(text: str) -> object:
    node = parse_expression(text.strip())
    return literal(node) if is_literal(node) else NO_LITERAL


def as_text(written: str) -> str:
    """A standard input or output, which a person may write as it is or, as keyvet shows it, in quotes."""
    quoted = literal_of(written)
    return quoted if isinstance(quoted, str) else written


def request_in(text: str) -> bytes | None:
    """The request for the call that a text names, if it names one."""
    call = call_in(text)
    return requests.for_literal_call(call[0], list(call[1]), list(call[2])) if call else None


def call_in(text: str) -> NamedCall | None:
    """A call such as `f([1, 2], k=3)`, if the text is one and its arguments are literals."""
    match parse_expression(text.strip().removeprefix("Solution().")):
        case ast.Call(func=ast.Name(id=function), args=positional, keywords=keywords):
            nodes = [*positional, *(each.value for each in keywords)]
            names = [each.arg for each in keywords if each.arg]
            if all(map(is_literal, nodes)) and len(names) == len(keywords):
                return function, tuple(map(literal, nodes)), tuple(names)
    return None
