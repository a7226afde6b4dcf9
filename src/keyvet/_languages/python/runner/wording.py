"""Observations in a few words, for evidence. Works on the encoding, so a hostile value is never built."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from keyvet._core.observations import Call, Outcome, OutcomeKind, printable
from keyvet._guest.values import codec
from keyvet._languages.python.runner.encoding import raised_in

MAX_CHARACTERS = 300
_BRACKETS = {"set": ("{", "}"), "tuple": ("(", ")")}
_MAPPINGS = ("dict", "Counter", "OrderedDict", "defaultdict")
_FATES = {
    OutcomeKind.TIMEOUT: "ran out of CPU time",
    OutcomeKind.MEMORY: "ran out of memory",
    OutcomeKind.OVERSIZED: "gave a result too large or too deep to copy",
    OutcomeKind.QUOTA: "went over its quota of scratch space or threads",
}


def shorten(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 3] + "..."


def show_value(data: bytes) -> str:
    return _show_small(data) if len(data) < MAX_CHARACTERS else _show(data)


def show_request(question: bytes) -> str:
    return _show_small_question(question) if len(question) < MAX_CHARACTERS else _show_question(question)


def _show_question(question: bytes) -> str:
    _, operation, target, names, trees = question.split(b"\n")
    subject = "the result" if target.startswith(b"#") else printable(target.decode(errors="replace"))
    arguments = show_value(trees)[1:].removesuffix("]") if names == b"[]" else _with_keywords(names, trees)
    if operation == b"stdin":
        return arguments
    if operation == b"call":
        return f"{subject}({arguments})"
    return f"{operation.decode(errors='replace')}({', '.join(filter(None, (subject, arguments)))})"


def show_outcome(outcome: Outcome) -> str:
    if outcome.kind is OutcomeKind.RETURNED:
        return f"returned {show_value(outcome.value)}"
    if outcome.kind is OutcomeKind.RAISED:
        name, text, _ = raised_in(outcome)
        return shorten(f"raised {name}: {text}".removesuffix(": "))
    words = outcome.value.decode(errors="replace")
    return (
        f"does not parse: {words}"
        if outcome.kind is OutcomeKind.SYNTAX_ERROR
        else words or _FATES.get(outcome.kind, "")
    )


def deciding_call(calls: list[Call]) -> Call | None:
    """The call that a person would ask about: the one that went wrong, else the last to the program itself."""
    if len(calls) == 1:
        return calls[0]
    wrong = [
        call for call in calls if call.outcome.kind is not OutcomeKind.RETURNED and b"\nnext\n" not in call.request
    ]
    direct = [call for call in calls if call.request.startswith(b"ask\ncall\n")]
    return (wrong or direct or calls)[-1] if calls else None


def _show(data: bytes) -> str:
    try:
        return _written(codec.load(data))
    except codec.Undecodable:
        return "<unreadable>"


_show_small = lru_cache(maxsize=4096)(_show)
_show_small_question = lru_cache(maxsize=4096)(_show_question)


def _written(tree: codec.Tree) -> str:
    text = ""
    try:
        for piece in _pieces(tree):
            text += piece
            if len(text) > MAX_CHARACTERS:
                break
    except (ValueError, TypeError, LookupError, RecursionError):
        text += "<unreadable>"
    return shorten(text)


def _with_keywords(names: bytes, trees: bytes) -> str:
    try:
        keywords, values = codec.load(names), codec.load(trees)
        labels = [""] * (len(values) - len(keywords)) + [f"{printable(name)}=" for name in keywords]
        return shorten(", ".join(label + _written(value) for label, value in zip(labels, values, strict=True)))
    except (codec.Undecodable, ValueError, TypeError):
        return "<unreadable>"


def _pieces(tree: Any) -> Iterator[str]:
    if isinstance(tree, list):
        yield from _sequence("[", tree, "]")
    elif isinstance(tree, dict):
        for tag in tree:
            yield from _tagged(printable(tag), tree[tag])
    else:
        yield repr(tree[: MAX_CHARACTERS + 1] if isinstance(tree, str) else tree)


def _tagged(tag: str, body: Any) -> Iterator[str]:
    if tag in _BRACKETS and (body or tag == "tuple"):
        opening, closing = _BRACKETS[tag]
        yield from _sequence(opening, body, "," * (tag == "tuple" and len(body) == 1) + closing)
    elif tag in _MAPPINGS:
        yield "{"
        for at, part in enumerate(body[len(body) % 2 :]):
            yield ": " if at % 2 else ", " * (at > 0)
            yield from _pieces(part)
        yield "}"
    elif tag == "int":
        number = int(body, 16)
        yield str(number) if number.bit_length() < 3 * MAX_CHARACTERS else f"<integer of {number.bit_length()} bits>"
    elif tag in ("bytes", "bytearray"):
        yield repr(bytes.fromhex(body[: 2 * MAX_CHARACTERS]))
    elif tag == "handle":
        yield printable(f"<{body[1]} object>")
    elif tag in ("array", "numpy"):
        yield f"<numpy {'array' if tag == 'array' else 'number'}>"
    elif tag == "namedtuple":
        yield from _sequence(printable(f"{body[0]}("), body[2:], ")")
    elif isinstance(body, list):
        yield from _sequence(f"{tag}(", body, ")")
    else:
        yield printable(
            {"opaque": f"<{body} object>", "same": "<the same again>", "yours": "<object>"}.get(tag, f"<{tag} {body}>")
        )


def _sequence(opening: str, trees: list[codec.Tree], closing: str) -> Iterator[str]:
    yield opening
    for at, tree in enumerate(trees):
        yield ", " * (at > 0)
        yield from _pieces(tree)
    yield closing
