"""Encoded values, and all that the rest of keyvet may know of them.

Results, arguments, expected values and exceptions stay encoded in the host, because an untrusted program made them and
they are stored as they are. Elsewhere they are opaque bytes, which may only be compared with each other or handed to
the functions here. `decode` builds the value itself, and `display.show_value` describes it. The format is that of
`_guest.values.codec`.
"""

import json
import re
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from keyvet._core.observations import Outcome, printable
from keyvet._core.texts import StoredText, Text
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import LIVE_TAGS

NONE, TRUE, FALSE, ONE = b"null", b"true", b"false", b"1"
# These stand for a value that was too large to keep, for the lack of one, and for an object of any class.
LARGE, NO_VALUE, SOME_OBJECT = b'{"opaque":"large value"}', b'{"opaque":"no value"}', b'{"opaque":"object"}'
# A value that is in memory already needs no limit on the size of its encoding.
NO_LIMIT = 1 << 62
MAX_SIMPLE_BYTES = 100

_STORED_START = b'{"stored":'
_BRACE, _HASH = b"{#"
_OBJECT = re.compile(rb'\{"(opaque|handle)"')
_LIBRARY_NUMBER = re.compile(rb'\{"(array|numpy|Decimal|Fraction)"')
# Python's own `json` reads no integer of more than 4,300 digits, which is about this many in hexadecimal.
_HUGE_INTEGER = re.compile(rb'\{"int":"-?0x\w{3570}')
# The tags of sequences, each with the number of fields that come before its items.
_SEQUENCE_TAGS = {"tuple": 0, "keys": 0, "values": 0, "deque": 1, "namedtuple": 2}
MAPPING_TAGS = ("dict", "Counter", "OrderedDict", "defaultdict")


class Raised(NamedTuple):
    """An exception that a program raised."""

    name: str
    text: str
    on_purpose: bool


def encode(value: object) -> bytes:
    """Encode a value. Whatever in it cannot be copied becomes opaque."""
    return codec.dump(codec.describe([value], NO_LIMIT)[0])


def encode_text(text: Text) -> bytes:
    """Encode what a program printed, or should print. A stored text is only referred to."""
    if isinstance(text, str):
        return encode(text)
    return codec.dump({"stored": [text.digest, text.size, text.start]})


def encode_printed(data: bytes) -> bytes:
    """What `encode` gives for the text of a long output, in a third of the time."""
    return msgspec.json.encode(data.decode(errors="replace"))


def is_stored(data: bytes) -> bool:
    return data.startswith(_STORED_START)


def text_in(data: bytes) -> Text:
    """The text that `encode_text` was given. Any other value stands for no output."""
    if is_stored(data):
        return StoredText(*codec.load(data)["stored"])
    if data.startswith(b'"'):
        return str(codec.load(data))
    return ""


def raised_in(outcome: Outcome) -> Raised:
    """The exception of an outcome whose kind is RAISED."""
    try:
        name, text, on_purpose = codec.load(outcome.value)[:3]
    except (codec.Undecodable, ValueError, TypeError, KeyError):
        return Raised("Exception", "", False)
    return Raised(printable(name), printable(text), on_purpose is True)


def is_live(message: bytes) -> bool:
    """Whether a value or a request mentions an object that lasts only as long as its process."""
    if _BRACE not in message and _HASH not in message:  # a search for one byte is ten times as quick
        return False
    return any(tag in message for tag in LIVE_TAGS) or b"\n#" in message


def is_object(data: bytes) -> bool:
    """Whether the value is itself an object that stays in the program's process."""
    return data.startswith(b'{"handle"')


def holds_object(data: bytes) -> bool:
    """Whether any part of the value is an object, so that equal bytes do not show equal values."""
    return bool(_OBJECT.search(data))


def is_copy(data: bytes) -> bool:
    """Whether the value, or every argument of a request, could be given whole to another process."""
    return b'{"opaque"' not in data and not is_live(data)


def is_simple(data: bytes) -> bool:
    """A quick test that passes only short values of numbers, texts and lists, which any suite can spell out."""
    return len(data) < MAX_SIMPLE_BYTES and b"{" not in data and not may_hold_nan(data)


def is_untagged(data: bytes) -> bool:
    """A quick test that passes only numbers, texts and lists of those."""
    return data.startswith((b'"', b'{"int":')) or _BRACE not in data


def may_hold_nan(data: bytes) -> bool:
    return b"NaN" in data


def may_hold_fraction(data: bytes) -> bool:
    """A quick test that is false only if no float in the value has a fractional part."""
    return b"." in data or b"e-" in data


def may_hold_set(data: bytes) -> bool:
    return b'set":' in data


def holds_library_number(data: bytes) -> bool:
    """Whether it holds a number or an array that Python's own `==` would not compare plainly, or not quickly."""
    return bool(_LIBRARY_NUMBER.search(data))


def holds_dtype(data: bytes) -> bool:
    return b'{"dtype"' in data


def holds_huge_integer(data: bytes) -> bool:
    """Whether it holds an integer that Python's own `json` would not read."""
    return bool(_HUGE_INTEGER.search(data))


def list_length(data: bytes | None) -> int | None:
    """The length of the value, if it is a list that JSON could hold."""
    with suppress(ValueError):
        if data and data.startswith(b"["):
            return len(as_json(data))
    return None


def only_item(data: bytes) -> bytes:
    """The item of a list of one."""
    return data[1:-1]


def in_order(data: bytes) -> bytes:
    """A list with its items in a fixed order. Any other value stays as it is."""
    if not data.startswith(b"["):
        return data
    return codec.dump(sorted(codec.load(data), key=codec.dump))


def as_json(data: bytes) -> Any:
    """An encoded value as JSON would hold it: tuples as lists, keys as text. ValueError if it has no such form."""
    value = _untagged_value(data)
    if value is not NOT_PLAIN:
        return value
    try:
        return _tree_as_json(codec.load(data))
    except (codec.Undecodable, TypeError, LookupError, RecursionError, AttributeError) as error:
        raise ValueError(str(error)) from None


def _untagged_value(data: bytes) -> object:
    """A value that is its own JSON, read in a fraction of the usual time. `NOT_PLAIN` if it may be any other."""
    if _BRACE not in data and data.count(b"[") <= codec.MAX_DEPTH:
        # Only the slower reader takes a NaN or half of a surrogate pair.
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(data)
    return NOT_PLAIN


def _tree_as_json(tree: Any) -> Any:
    if isinstance(tree, list):
        if {list, dict}.isdisjoint(map(type, tree)):
            return tree
        return [_tree_as_json(item) if isinstance(item, list | dict) else item for item in tree]
    if not isinstance(tree, dict):
        return tree
    [(tag, body)] = tree.items()
    if tag == "int":
        return int(body, 16)
    if tag in ("set", "frozenset"):
        return _tree_as_json(sorted(body, key=_set_order))
    if tag in _SEQUENCE_TAGS:
        return _tree_as_json(body[_SEQUENCE_TAGS[tag] :])
    if tag in MAPPING_TAGS:
        parts = _tree_as_json(body[len(body) % 2 :])
        return {k if isinstance(k, str) else json.dumps(k): v for k, v in zip(parts[::2], parts[1::2], strict=True)}
    if tag == "complex":
        return dict(zip(("real", "imag"), _tree_as_json(body), strict=True))
    if tag in ("array", "numpy"):
        value = codec.Decoder(lambda *_: None, share=False).value(tree)
        if import_module("numpy").asarray(value).dtype.kind in "biufU":
            return value.tolist()
    raise ValueError(f"JSON has no {tag}")


def _set_order(item: Any) -> tuple[int, int, bytes]:
    """Sorts integers first and by value, and then everything else by its encoding."""
    if type(item) is int:
        return 0, item, b""
    return 1, 0, codec.dump(item)


# Forged sets and dictionaries can take quadratic time to build, which this size keeps under a second.
MAX_DECODED_BYTES = 1 << 17
MAX_DECODED_FLAT_BYTES = 1 << 22
NOT_PLAIN = object()


def _refuse_object(tag: str, _body: object) -> object:
    raise codec.Undecodable(tag)


def decode(data: bytes) -> object:
    """Build a value in the host, or give `NOT_PLAIN` if it is large or holds an object.

    Only a sandboxed suite can judge such a value. The result may be shared between callers, so it must not be changed.
    """
    if len(data) < 256:
        return _decode_small(data)
    return _decode(data)


def _decode(data: bytes) -> object:
    if is_stored(data):
        return NOT_PLAIN
    if b'{"Pattern"' in data:  # a forged one could take any time to compile
        return NOT_PLAIN
    if len(data) > MAX_DECODED_BYTES and (
        b"{" in data or data.count(b"[") > MAX_DECODED_BYTES or len(data) > MAX_DECODED_FLAT_BYTES
    ):
        return NOT_PLAIN
    value = _untagged_value(data)
    if value is not NOT_PLAIN:
        return value
    try:
        return codec.Decoder(_refuse_object, share=False).value(codec.load(data))
    except codec.Undecodable:
        return NOT_PLAIN


_decode_small = lru_cache(maxsize=4096)(_decode)
