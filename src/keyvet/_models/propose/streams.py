"""The inputs and outputs of a stdin task, out of the fenced blocks of a reply."""

import re

_BLOCK = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*([\w-]*)[^\n`]*\n(.*?)^[ \t]*\1[ \t]*$", re.MULTILINE | re.DOTALL)
_SIDE = r"(?:(?P<given>input|stdin)|output|stdout|expected|answer|result)"
_HEADING = re.compile(
    rf"^[ \t#*]*(?:(?:sample|example|expected|test)[ \t]+)?{_SIDE}[ \t#\d*]*(?::[ \t*]*\n?|\n)", re.I | re.M
)
_LAST_SIDE = re.compile(rf".*\b{_SIDE}\b", re.IGNORECASE)
_PLAIN = ("", "text", "txt", "plain", "plaintext")


def pairs_in(answer: str) -> list[tuple[str, str | None]]:
    """Each input, with the output that follows it if one does. A block that never closes may be cut off."""
    pairs: list[tuple[str, str | None]] = []
    end = 0
    for block in _BLOCK.finditer(answer):
        label, before, end = block[2].lower(), answer[end : block.start()].rstrip().rpartition("\n")[2], block.end()
        side = _LAST_SIDE.match(before if label in _PLAIN else label.rstrip("-_0123456789"))
        if not side and label not in _PLAIN:  # it is code
            continue
        for is_input, text in _parts(block[3], not side or bool(side["given"])):
            if is_input:
                pairs.append((text, None))
            elif pairs and pairs[-1][1] is None:
                pairs[-1] = pairs[-1][0], text
    return pairs


def _parts(block: str, is_input: bool) -> list[tuple[bool, str]]:
    """One block may hold both, under headings."""
    parts, start = [], 0
    for heading in _HEADING.finditer(block):
        parts.append((is_input, block[start : heading.start()]))
        is_input, start = bool(heading["given"]), heading.end()
    parts.append((is_input, block[start:]))
    return [(side, text.strip("\n") + "\n") for side, text in parts if text.strip()]
