"""Tell the language of a reply to a task that reads standard input, and take out a program that is not Python.

The answer is the last block that reads input. Its fence gives its language, or else its text does. A reply in
which no other language is found is Python, whatever its fences say, so no label can earn it anything but a verdict.
"""

import re
from typing import NamedTuple

from keyvet._core.tasks import PYTHON_NAME
from keyvet._languages.python.parsing import parse
from keyvet._languages.registry import PYPY, Languages
from keyvet._languages.replies.blocks import answer_of
from keyvet._languages.replies.fences import FencedBlock, fenced_blocks
from keyvet._languages.toolchains.language import ToolchainLanguage

_PLAIN_LABELS = ("", "text", "txt", "plain", "plaintext", "code")
_TAGGED = re.compile(r"<(answer|code|solution)>(?P<inside>(?:(?!</?\1>).)*+)</\1>", re.DOTALL | re.IGNORECASE)
# A block that reads no input is a stub, a fragment or a sample, unless the reply has nothing better.
_READS_INPUT = re.compile(
    r"\b(input|getchar\w*|gets|fgets|getline|f?read|readFileSync|readline|[Ff]?[Ss]can(f|ln)?)\s*\("
    r"|\bcin\b|\b[Ss]tdin\b|\bSystem\.in\b|\bopen\(0|'readline'"
)
_HAS_MAIN = re.compile(r"\bmain\s*\(")
# Reading a reply costs more than this test, which nearly every reply in Python fails.
_OTHER_FENCE = re.compile(r"(```|~~~)[ \t]*+(?!python\b|py\b)[a-z]", re.IGNORECASE)


class Found(NamedTuple):
    """A program in a reply, and its language."""

    language: str
    source: str


def other_program_in(reply: str, languages: Languages) -> Found | None:
    """The program that a reply gives as its answer, unless that is for keyvet's own Python."""
    if not (_OTHER_FENCE.search(reply) or _resembled_language(reply, languages)):
        return None
    answer = answer_of(reply)
    candidates = []
    for block in _blocks(answer):
        language = _language_of_block(block, languages)
        if language:
            candidates.append(Found(language, block.text))
    if not candidates:
        return None
    chosen = _best(candidates)
    return None if chosen.language == PYTHON_NAME else chosen


def program_in(reply: str, language: str, languages: Languages) -> str:
    """The program in a reply that is known to be in this language."""
    blocks = _blocks(answer_of(reply))
    labelled = [block for block in blocks if languages.named(block.language) == language]
    return _best([Found(language, block.text) for block in labelled or blocks]).source


def language_of_source(source: str, languages: Languages) -> str:
    """The language of a whole program of which nothing else says. Whatever parses as Python is Python."""
    language = _resembled_language(source, languages)
    if language is None or parse(source):
        return PYTHON_NAME
    return language


def is_python(language: str, languages: Languages) -> bool:
    """Whether programs in the language are written in Python, whichever interpreter runs them."""
    found = languages.get(language)
    return language == PYTHON_NAME or (isinstance(found, ToolchainLanguage) and found.is_python)


def _blocks(answer: str) -> list[FencedBlock]:
    """The fenced blocks of an answer, or else what its last tags hold, or else all of it."""
    blocks = list(fenced_blocks(answer, lenient=True))
    if blocks:
        return blocks
    tagged = [found["inside"] for found in _TAGGED.finditer(answer)]
    return [FencedBlock("", tagged[-1] if tagged else answer, closed=True, intro="")]


def _language_of_block(block: FencedBlock, languages: Languages) -> str | None:
    if block.language in _PLAIN_LABELS:
        language = language_of_source(block.text, languages)
        if language == PYTHON_NAME and not (_READS_INPUT.search(block.text) and parse(block.text)):
            return None  # such as a sample of the output
        return language
    named = languages.named(block.language)
    if named in (PYTHON_NAME, PYPY):
        return PYTHON_NAME
    if named == "c" and _resembled_language(block.text, languages) == "cpp":
        return "cpp"
    return named if named in languages.toolchains else None


def _resembled_language(source: str, languages: Languages) -> str | None:
    for name, toolchain in languages.toolchains.items():
        if toolchain.looks_like and re.search(toolchain.looks_like, source, re.MULTILINE):
            return name
    return None


def _best(candidates: list[Found]) -> Found:
    for sign in (_READS_INPUT, _HAS_MAIN):
        whole = [each for each in candidates if sign.search(each.source)]
        if whole:
            return whole[-1]
    return max(reversed(candidates), key=lambda each: len(each.source))
