"""The sample inputs and outputs in the text of a contest task."""

import re

from keyvet._core.tasks import Pairs

_HEADING = r"^[ \t#*-]*(?:(?:sample|example)[ \t]+)?{}(?:[ \t]*#?\d+)?[ \t:*-]*\n+(?:```\w*\n)?"
_EXAMPLE = re.compile(
    rf"{_HEADING.format('input')}((?:(?!^[ \t#*-]*(?:sample|example|input|output)\b|^```).*\n){{1,60}}?)(?:```)?\s*?"
    rf"{_HEADING.format('output')}((?:(?![ \t]*$|-----|```|(?:sample|example|input|explanation|note)\b).+\n?){{1,60}})",
    re.IGNORECASE | re.MULTILINE,
)
_ON_ONE_LINE = re.compile(r"^([ \t#*-]*(?:(?:sample|example)[ \t]+)?(?:in|out)put\**:\**)[ \t]+(?=\S)", re.I | re.M)


def examples_in(text: str) -> Pairs:
    """The samples in a contest task. Sections before them with the same headings describe the format."""
    start = re.search(r"^[ \t#*-]*(sample|example)", text, re.IGNORECASE | re.MULTILINE)
    samples = _ON_ONE_LINE.sub("\\1\n", text[start.start() :].replace("\r\n", "\n")) if start else ""
    found = _EXAMPLE.findall(samples)
    return Pairs([given for given, _ in found], [wanted for _, wanted in found])
