"""Read the literals of languages that write them as C does: numbers, strings and characters."""

import math
import re
from contextlib import suppress

# A longer number is no bound of any input, and a longer text is no word of one.
MAX_LITERAL_CHARACTERS = 200
_LEXEME = re.compile(
    r"""//[^\n]*+ | /\*.*?(?:\*/|\Z) | \brequire\([^)\n]*+
    | ^[ \t]*+ (?: \#[ \t]*+(?:include|pragma) | \#[ !] | import[ \t]*+\([^)]*+ | import\b | use\b ) [^\n]*+
    | '[a-z_]\w*+(?![^'\n]{0,200}+'(?!\w))  # a lifetime in Rust
    | (?P<literal>
        "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'?
        | (?:(?<![\w.])\.)?\d (?: [eE][+-] | \w | \.(?![.a-zA-Z_]) | '(?=\d) )*+
    )
    | \w++""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|0o[0-7]+|\d+)(?:[uln]*|[iu](?:\d+|size))")
_FLOAT = re.compile(r"((?:\d+\.?\d*|\.\d+)(e[+-]?\d+)?)(?:[fdl]|f32|f64)?")
_FORMAT = re.compile(r"%[-+0#]?[\d.*]*(?:hh?|ll?|L|z|I64)?[diuxXfegscnv\[]|\{\w*(?::[^{}]*)?\}")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}


def number_in(text: str) -> int | float | None:
    """The value of a literal, or None if it is no number. One such as `1e9` is whole, as its author meant it."""
    if len(text) > MAX_LITERAL_CHARACTERS:
        return None
    sign = -1 if text.startswith("-") else 1
    plain = re.sub(r"^[-+]|['_]", "", text.lower())
    if found := _INTEGER.fullmatch(plain):
        with suppress(ValueError):
            return sign * int(found[1], 8 if re.match(r"0\d", plain) else 0)
    found = _FLOAT.fullmatch(plain)
    if not found or not math.isfinite(value := sign * float(found[1])):
        return None
    return int(value) if found[2] and value.is_integer() else value


def value_of(text: str) -> object:
    """The value of a literal. None for a format string, and for what cannot be read."""
    if not text.endswith(("'", '"')):
        return number_in(text)
    if not 2 <= len(text) <= MAX_LITERAL_CHARACTERS or text[0] != text[-1] or _FORMAT.search(text):
        return None
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text[1:-1])


def scan_constants(source: str) -> list[object]:
    """The values of the literals in a text, other than those in comments and imports. It needs no grammar."""
    values = (value_of(found["literal"]) for found in _LEXEME.finditer(source) if found["literal"])
    return [value for value in values if value is not None]
