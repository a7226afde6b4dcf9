"""How to make a request for a program, and what the rest of keyvet may know of one.

A request asks a program to do one thing: to call a function, to run on a standard input, or to do something with an
object that it has given out. Elsewhere it is opaque bytes. Those bytes are the keys of stored observations, so they
must not change. `display.show_request` describes a request. The format is given in `_guest.wire`.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from keyvet._core.tasks import FileCase, ProgramInput
from keyvet._core.texts import without_path
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import encode_request
from keyvet._languages.python.runner.encoding import NO_LIMIT, only_item

STDIN, CALL, LOOKUP = "stdin", "call", "lookup"
_NO_KEYWORDS = b"[]"
_CALL_START, _STDIN_START = b"ask\ncall\n", b"ask\nstdin\n"
# A request for a package's test never goes to a process as it is. Its last line is a `FileCase` in JSON.
_FILE_CASE_START = b"ask\ncase\n\n[]\n"


class Request(NamedTuple):
    """The parts of a request. The last `arguments` are named by `keywords`, and both are encoded lists."""

    operation: str
    target: str
    keywords: bytes
    arguments: bytes

    @property
    def has_keywords(self) -> bool:
        return self.keywords != _NO_KEYWORDS

    def packed(self) -> bytes:
        return b"\n".join((b"ask", self.operation.encode(), self.target.encode(), self.keywords, self.arguments))


def unpack(request: bytes) -> Request:
    _, operation, target, keywords, arguments = request.split(b"\n")[:5]
    return Request(operation.decode(errors="replace"), target.decode(errors="replace"), keywords, arguments)


def for_stdin(text: str) -> bytes:
    return encode_request(STDIN, STDIN, [], [text])


def for_file_case(case: FileCase) -> bytes:
    """The request for a package's test. It holds what the program and the validators get, and no path."""
    files = tuple((name, without_path(text)) for name, text in case.given.files)
    given = replace(case.given, stdin=without_path(case.given.stdin), files=files)
    return _FILE_CASE_START + json.encode(FileCase("", given, "", (), case.validator_arguments))


def is_file_case(request: bytes) -> bool:
    return request.startswith(_FILE_CASE_START)


def case_in(request: bytes) -> FileCase:
    """A request for a standard input or for a package's test, as a case with no name and no answer."""
    if is_file_case(request):
        return json.decode(request[len(_FILE_CASE_START) :], type=FileCase)
    return FileCase("", ProgramInput(stdin_of(request)), "")


def run_key(request: bytes) -> bytes:
    """The request without what only validators get, so that a program is run once on an input that groups share."""
    if is_file_case(request):
        return json.encode(case_in(request).given)
    return request


def for_lookup(name: str) -> bytes:
    return encode_request(LOOKUP, name, [], [])


def for_recording() -> bytes:
    """The request that starts a record of what is done to a program, and gives all of it so far."""
    return encode_request("record", "", [], [])


def for_call(function: str, arguments: Collection[object]) -> bytes:
    """A call with these values as its arguments. An argument that cannot be copied becomes opaque."""
    return encode_request(CALL, function, [], codec.describe(arguments, NO_LIMIT))


def for_literal_call(function: str, arguments: list[object], keywords: list[str]) -> bytes:
    """A call whose arguments are all literals. The last of them are named by `keywords`."""
    return encode_request(CALL, function, keywords, codec.Encoder(codec.opaque, NO_LIMIT).trees(arguments))


def for_encoded_call(function: str, arguments: Iterable[bytes]) -> bytes:
    return Request(CALL, function, _NO_KEYWORDS, b"[" + b",".join(arguments) + b"]").packed()


def redirected(request: bytes, function: str) -> bytes:
    """A call of another function with the same arguments. A standard input becomes its one argument."""
    return unpack(request)._replace(operation=CALL, target=function).packed()


def attribute_asked_by(request: bytes) -> str | None:
    """The name of the attribute that a request looks up on an object, if it does that."""
    return str(codec.load(unpack(request).arguments)[0]) if request.startswith(b"ask\ngetattr\n#") else None


def as_call_of(method: str | None, before: bytes, request: bytes) -> bytes:
    """The request as a plain call, if it calls a `method` that the request `before` it has just looked up."""
    if method and request.startswith(_CALL_START + b"#") and attribute_asked_by(before) == method:
        return unpack(request)._replace(target=method).packed()
    return request


def is_stdin(request: bytes) -> bool:
    return request.startswith(_STDIN_START)


def is_call(request: bytes) -> bool:
    return request.startswith(_CALL_START)


def is_call_of(request: bytes, function: str | None) -> bool:
    return function is not None and request.startswith(b"%b%b\n" % (_CALL_START, function.encode()))


def stdin_of(request: bytes) -> str:
    if is_stdin(request):
        with suppress(ValueError):  # half of a surrogate pair, which only the slower reader takes
            return json.decode(memoryview(request)[request.rindex(b"\n") :], type=tuple[str])[0]
    return str(codec.load(unpack(request).arguments)[0])


def input_of(request: bytes) -> bytes:
    """The input as one encoded value: the text of a standard input, or the list of a call's arguments."""
    arguments = unpack(request).arguments
    return only_item(arguments) if is_stdin(request) else arguments


def by_position(request: bytes, parameters: tuple[str, ...]) -> bytes:
    """A key for the input of a request, however it was spelt.

    It is the same for `f(2)` and `f(x=2)`, and for standard inputs that differ only in white space.
    """
    *start, names, trees = request.split(b"\n")
    with suppress(codec.Undecodable, TypeError, KeyError, AttributeError):
        if is_stdin(request):
            return b"\n".join((*start, names, codec.dump(codec.load(trees)[0].split())))
        keywords = codec.load(names)
        if keywords:
            values = codec.load(trees)
            given = values[: -len(keywords)]
            named = dict(zip(keywords, values[-len(keywords) :], strict=False))
            rest = [named[name] for name in parameters[len(given) : len(values)]]
            if len(rest) == len(named):
                return b"\n".join((*start, _NO_KEYWORDS, codec.dump(given + rest)))
    return request


def without_fields(request: bytes, ignored: Collection[str]) -> bytes:
    """A key that is the same for calls of one dictionary which differ only in its order, or in the `ignored` fields."""
    match codec.load(unpack(request).arguments):
        case [{"dict": list(parts)}]:
            fields = zip(parts[::2], parts[1::2], strict=True)
            return b" ".join(sorted(codec.dump([name, value]) for name, value in fields if name not in ignored))
    return request
