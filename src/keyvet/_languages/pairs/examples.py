"""The sample inputs and outputs in the text of a contest task."""

import re

from keyvet._core.tasks import Pairs

_HEADING = r"^[ \t#*-]*(?:(?:sample|example)[ \t]+)?{}(?:[ \t]*#?\d+)?[ \t:*-]*\n+(?:```\w*\n)?"
# An input heading and its lines, then an output heading and its lines.
_EXAMPLE = re.compile(
    rf"{_HEADING.format('input')}((?:(?!^[ \t#*-]*(?:sample|example|input|output)\b|^```).*\n){{1,60}}?)(?:```)?\s*?"
    rf"{_HEADING.format('output')}((?:(?![ \t]*$|-----|```|(?:sample|example|input|explanation|note)\b).+\n?){{1,60}})",
    re.IGNORECASE | re.MULTILINE,
)
# A heading with its value on the same line, as in "Input: 3".
_ON_ONE_LINE = re.compile(r"^([ \t#*-]*(?:(?:sample|example)[ \t]+)?(?:in|out)put\**:\**)[ \t]+(?=\S)", re.I | re.M)


def examples_in(text: str) -> Pairs:
    """The samples in a contest task. Earlier sections with the same headings only describe the format."""
    start = re.search(r"^[ \t#*-]*(sample|example)", text, re.IGNORECASE | re.MULTILINE)
    if not start:
        return Pairs([], [])
    samples = text[start.start() :].replace("\r\n", "\n")
    found = _EXAMPLE.findall(_ON_ONE_LINE.sub("\\1\n", samples))
    return Pairs([given for given, _ in found], [output for _, output in found])
