"""The default output validator of the Kattis problem package format, which compares two texts token by token.

Both are read as streams of bytes, a chunk at a time, so their size does not matter.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from keyvet._core.texts import CHUNK_BYTES, Text, TextStore, without_path
from keyvet._languages.protocols import TextChecker

TOKENS_AT_ONCE = 1 << 14
_NUMBER = re.compile(rb"[+-]?(\d++\.?\d*+|\.\d++)(e[+-]?\d++)?", re.IGNORECASE)
_TOKEN_OR_SPACE = re.compile(rb"\s++|\S++")
_SWITCHES = ("case_sensitive", "space_change_sensitive")
_TOLERANCES = {
    "float_tolerance": ("absolute", "relative"),
    "float_absolute_tolerance": ("absolute",),
    "float_relative_tolerance": ("relative",),
}


class Flags(NamedTuple):
    """The validator's settings. With no tolerance, numbers are compared as text."""

    case_sensitive: bool = False
    space_change_sensitive: bool = False
    absolute: float | None = None
    relative: float | None = None


@lru_cache(maxsize=64)
def read_flags(arguments: tuple[str, ...]) -> Flags:
    """Raises ValueError for arguments that the validator does not take."""
    switches = set()
    tolerances: dict[str, float] = {}
    words = iter(arguments)
    for word in words:
        if word in _SWITCHES:
            switches.add(word)
        elif word in _TOLERANCES:
            size = next(words, "")
            if not _NUMBER.fullmatch(size.encode(errors="replace")) or not 0 <= float(size) < math.inf:
                raise ValueError(f"{word} must be followed by a number that is not negative, such as 1e-6")
            tolerances |= dict.fromkeys(_TOLERANCES[word], float(size))
        else:
            known = ", ".join((*_SWITCHES, *_TOLERANCES))
            raise ValueError(f"the default output validator has no flag {word!r:.60}; it takes {known}")
    return Flags(
        "case_sensitive" in switches,
        "space_change_sensitive" in switches,
        tolerances.get("absolute"),
        tolerances.get("relative"),
    )


class DefaultValidator(TextChecker):
    """The judge of a package that has no checker of its own."""

    def __init__(self, texts: TextStore) -> None:
        self._texts = texts

    def objection(self, given: Text, answer: Text, output: Text, arguments: Sequence[str]) -> str | None:
        if without_path(answer) == without_path(output):
            return None
        flags = read_flags(tuple(arguments))
        with self._texts.open(answer) as answer_file, self._texts.open(output) as output_file:
            return first_difference(answer_file, output_file, flags)


def first_difference(answer: BinaryIO, output: BinaryIO, flags: Flags) -> str | None:
    """Where an output first differs from the answer, in words, or None if it matches."""
    wanted_tokens = chain.from_iterable(_tokens(answer, flags))
    printed_tokens = chain.from_iterable(_tokens(output, flags))
    compared = 0
    while True:
        wanted = list(islice(wanted_tokens, TOKENS_AT_ONCE))
        printed = list(islice(printed_tokens, TOKENS_AT_ONCE))
        if wanted != printed:
            for number, (expected, token) in enumerate(zip(wanted, printed, strict=False), compared + 1):
                if token != expected and not _is_near(token, expected, flags):
                    return f"token {number:,} is {_shown(token)}, where the answer has {_shown(expected)}"
            if len(printed) < len(wanted):
                return f"the output ends where the answer has {_shown(wanted[len(printed)])}"
            if len(printed) > len(wanted):
                return f"the answer ends where the output has {_shown(printed[len(wanted)])}"
        if not wanted:
            return None
        compared += len(wanted)


def _tokens(file: BinaryIO, flags: Flags) -> Iterator[list[bytes]]:
    """The tokens of each chunk. Where white space counts, each run of it is a token too."""
    unfinished = b""
    while chunk := file.read(max(CHUNK_BYTES, len(unfinished))):  # so that one huge token is not copied too often
        text = unfinished + (chunk if flags.case_sensitive else chunk.lower())
        tokens = _TOKEN_OR_SPACE.findall(text) if flags.space_change_sensitive else text.split()
        unfinished = b""
        if flags.space_change_sensitive or not text[-1:].isspace():
            unfinished = tokens.pop()
        yield tokens
    if unfinished:
        yield [unfinished]


def _is_near(token: bytes, expected: bytes, flags: Flags) -> bool:
    if flags.absolute is None and flags.relative is None:
        return False
    if not (_NUMBER.fullmatch(token) and _NUMBER.fullmatch(expected)):
        return False
    target = float(expected)
    error = abs(float(token) - target)
    return math.isfinite(error) and error <= max(flags.absolute or 0.0, (flags.relative or 0.0) * abs(target))


def _shown(token: bytes) -> str:
    return repr(token[:40].decode(errors="replace"))
