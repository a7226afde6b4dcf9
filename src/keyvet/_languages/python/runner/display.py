"""Values, requests and outcomes as short text, for a person to read as evidence.

The text is made from the encoding, piece by piece until there is enough, so a hostile value is never built.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import Any

from keyvet._core.observations import DOES_NOT_BUILD, Call, Outcome, OutcomeKind, printable
from keyvet._core.texts import Text
from keyvet._guest.values import codec
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.encoding import MAPPING_TAGS, is_stored, raised_in, text_in

MAX_CHARACTERS = 300
MAX_COMPARED_CHARACTERS = 100_000
_LIMIT_DESCRIPTIONS = {
    OutcomeKind.TIMEOUT: "ran out of CPU time",
    OutcomeKind.MEMORY: "ran out of memory",
    OutcomeKind.OVERSIZED: "gave a result too large or too deep to copy",
    OutcomeKind.QUOTA: "went over its quota of scratch space or threads",
}


def shorten(text: str, most: int = MAX_CHARACTERS) -> str:
    if len(text) <= most:
        return text
    return text[: most - 3] + "..."


def show_text(text: Text) -> str:
    """An input or an output in quotes. Of a stored one, that is its start and its size."""
    if isinstance(text, str):
        return shorten(repr(text[:MAX_CHARACTERS]))
    return f"{text.start!r:.200}... ({text.size:,} bytes)"


def show_value(data: bytes) -> str:
    """An encoded value, much as `repr` would show it."""
    if is_stored(data):
        with suppress(codec.Undecodable, TypeError, ValueError):  # a function's result may only look like one
            return show_text(text_in(data))
    if len(data) < MAX_CHARACTERS:
        return _show_small_value(data)
    return _show_value(data)


def show_apart(values: list[bytes]) -> list[str]:
    """Encoded values as `show_value` gives them, but from just before where they differ if that would be cut off."""
    shown = list(map(show_value, values))
    if len(set(shown)) == len(set(values)):
        return shown
    whole = [_show_value(data, MAX_COMPARED_CHARACTERS) for data in values]
    start = (
        sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*whole, strict=False))) - MAX_CHARACTERS // 5
    )
    if start <= 0 or len(set(whole)) == 1:
        return shown
    return [shorten(f"(from character {start + 1:,}) ...{text[start:]}") for text in whole]


def show_request(request: bytes) -> str:
    """A request as a call, such as `f(1, b=2)`, or as the text of a standard input."""
    if requests.is_file_case(request):
        return show_text(requests.case_in(request).given.stdin)
    if len(request) < MAX_CHARACTERS:
        return _show_small_request(request)
    return _show_request(request)


def show_call(call: Call, calls: list[Call]) -> str:
    """The request of one of some calls. That of a method has the method's name, if it was looked up just before."""
    before = calls[calls.index(call) - 1].request
    return show_request(requests.as_call_of(requests.attribute_asked_by(before), before, call.request))


def show_outcome(outcome: Outcome) -> str:
    """An outcome as words that can follow "the program"."""
    if outcome.kind is OutcomeKind.RETURNED:
        return f"returned {show_value(outcome.value)}"
    if outcome.kind is OutcomeKind.RAISED:
        name, text, _ = raised_in(outcome)
        return shorten(f"raised {name}: {text}".removesuffix(": "))
    detail = outcome.value.decode(errors="replace")
    if outcome.kind is OutcomeKind.SYNTAX_ERROR and not detail.startswith(DOES_NOT_BUILD):
        return f"does not parse: {detail}"
    return detail or _LIMIT_DESCRIPTIONS.get(outcome.kind, "")


def deciding_call(calls: list[Call]) -> Call | None:
    """The call that a person would ask about: the last that went wrong, or else the last call of a function."""
    if not calls:
        return None
    if len(calls) == 1:
        return calls[0]
    for call in reversed(calls):
        # An iterator raises when it comes to its end, which is nothing wrong.
        if call.outcome.kind is not OutcomeKind.RETURNED and b"\nnext\n" not in call.request:
            return call
    for call in reversed(calls):
        if call.request.startswith(b"ask\ncall\n"):
            return call
    return calls[-1]


def _show_request(request: bytes) -> str:
    _, operation, target, keywords, trees = request.split(b"\n")
    arguments = _show_arguments(keywords, trees)
    if operation == b"stdin":
        return arguments
    name = "the result" if target.startswith(b"#") else printable(target.decode(errors="replace"))
    if operation == b"call":
        return f"{name}({arguments})"
    operands = ", ".join(filter(None, (name, arguments)))
    return f"{operation.decode(errors='replace')}({operands})"


def _show_value(data: bytes, most: int = MAX_CHARACTERS) -> str:
    try:
        return _show_tree(codec.load(data), most)
    except codec.Undecodable:
        return "<unreadable>"


_show_small_value = lru_cache(maxsize=4096)(_show_value)
_show_small_request = lru_cache(maxsize=4096)(_show_request)


def _show_tree(tree: codec.Tree, most: int = MAX_CHARACTERS) -> str:
    text = ""
    try:
        for piece in _pieces(tree):
            text += piece
            if len(text) > most:
                break
    except (ValueError, TypeError, LookupError, RecursionError):
        text += "<unreadable>"
    return shorten(text, most)


def _show_arguments(names: bytes, trees: bytes) -> str:
    if names == b"[]":
        return show_value(trees)[1:].removesuffix("]")
    try:
        keywords = codec.load(names)
        values = codec.load(trees)
        labels = [""] * (len(values) - len(keywords)) + [f"{printable(name)}=" for name in keywords]
        return shorten(", ".join(label + _show_tree(value) for label, value in zip(labels, values, strict=True)))
    except (codec.Undecodable, ValueError, TypeError):
        return "<unreadable>"


def _pieces(tree: Any) -> Iterator[str]:
    if isinstance(tree, list):
        yield from _sequence_pieces("[", tree, "]")
    elif isinstance(tree, dict):
        for tag in tree:
            yield from _tagged_pieces(printable(tag), tree[tag])
    elif isinstance(tree, str):
        yield repr(tree[: MAX_COMPARED_CHARACTERS + 1])
    else:
        yield repr(tree)


def _tagged_pieces(tag: str, body: Any) -> Iterator[str]:
    if tag == "tuple":
        yield from _sequence_pieces("(", body, ",)" if len(body) == 1 else ")")
    elif tag == "set" and body:
        yield from _sequence_pieces("{", body, "}")
    elif tag in MAPPING_TAGS:
        yield from _mapping_pieces(body)
    elif tag == "namedtuple":
        yield from _sequence_pieces(printable(f"{body[0]}("), body[2:], ")")
    elif tag == "int":
        yield _show_integer(int(body, 16))
    elif tag in ("bytes", "bytearray"):
        yield repr(bytes.fromhex(body[: 2 * MAX_CHARACTERS]))
    elif tag == "handle":
        yield printable(f"<{body[1]} object>")
    elif tag == "array":
        yield "<numpy array>"
    elif tag == "numpy":
        yield "<numpy number>"
    elif isinstance(body, list):
        yield from _sequence_pieces(f"{tag}(", body, ")")
    elif tag == "opaque":
        yield printable(f"<{body} object>")
    elif tag == "same":
        yield "<the same again>"
    elif tag == "yours":
        yield "<object>"
    else:
        yield printable(f"<{tag} {body}>")


def _show_integer(number: int) -> str:
    if number.bit_length() < 3 * MAX_CHARACTERS:
        return str(number)
    return f"<integer of {number.bit_length()} bits>"


def _mapping_pieces(body: list[codec.Tree]) -> Iterator[str]:
    """Keys and values take turns in the body, after an odd first field for a `defaultdict`."""
    yield "{"
    for at, part in enumerate(body[len(body) % 2 :]):
        if at % 2:
            yield ": "
        elif at > 0:
            yield ", "
        yield from _pieces(part)
    yield "}"


def _sequence_pieces(opening: str, trees: list[codec.Tree], closing: str) -> Iterator[str]:
    yield opening
    for at, tree in enumerate(trees):
        if at > 0:
            yield ", "
        yield from _pieces(tree)
    yield closing
