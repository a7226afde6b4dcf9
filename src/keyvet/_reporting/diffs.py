"""The diff of a suite or of a file of tests."""

import difflib

from keyvet._languages.python.parsing import split_lines
from keyvet._reporting.text import plain_text

CHANGES = "changes.diff"


def unified_diff(name: object, before: str, after: str) -> str:
    label = plain_text(name)
    lines = []
    for line in difflib.unified_diff(split_lines(before), split_lines(after), f"a/{label}", f"b/{label}"):
        lines.append(line)
        if not line.endswith("\n"):
            lines.append("\n\\ No newline at end of file\n")
    return "".join(lines)
