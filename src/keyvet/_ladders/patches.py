"""Apply a unified diff by its context. Models miscount lines, so the numbers only choose among equal matches."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_HUNK = re.compile(r"@@(?: -(\d{1,9})(?:,(\d{1,9}))?)?")
_DIFF = re.compile(r"^(?:@@ -\d|--- .*\n\+\+\+ .*\n@@)", re.MULTILINE)
NO_FILE = "/dev/null"


class Unfit(Exception):
    """The candidate cannot be made into files that it may change."""


@dataclass
class _Hunk:
    path: str | None
    # Where its old lines are said to start, from 0.
    start: int
    lines: list[str] = field(default_factory=list)


def is_diff(text: str) -> bool:
    return bool(_DIFF.search(text))


def patched(diff: str, locate: Callable[[str | None], str], read: Callable[[str], bytes]) -> dict[str, bytes]:
    """The changed files. `locate` gives the file that a header means, or that a diff with none does."""
    files: dict[str, list[str]] = {}
    shifts: dict[str, int] = {}
    for hunk in _hunks(diff):
        path = locate(hunk.path)
        if path not in files:
            files[path], shifts[path] = lines_of(read(path).decode(errors="surrogateescape")), 0
        size = len(files[path])
        _apply(files[path], hunk, hunk.start + shifts[path], path)
        shifts[path] += len(files[path]) - size
    return {path: as_bytes("".join(lines)) for path, lines in files.items()}


def as_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise Unfit("it holds a character that UTF-8 has no form for") from None


def lines_of(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _hunks(diff: str) -> Iterator[_Hunk]:
    lines, path, hunk = lines_of(diff if diff.endswith("\n") else f"{diff}\n"), None, None
    for at, line in enumerate(lines):
        is_header = line.startswith("--- ") and [each[:2] for each in lines[at + 1 : at + 3]] == ["++", "@@"]
        if hunk and not is_header and line[0] in " +-\\\r\n":
            if line[0] != "\\":
                hunk.lines.append(line if line[0] in " +-" else f" {line}")  # an editor has stripped a blank line
            elif hunk.lines:
                hunk.lines[-1] = hunk.lines[-1].removesuffix("\n")
            continue
        if hunk:
            yield hunk
            hunk = None
        if is_header and (path := lines[at + 1][4:].partition("\t")[0].strip()) == NO_FILE:
            raise Unfit("a candidate cannot delete a file")
        if found := _HUNK.match(line):
            hunk = _Hunk(path, max(int(found[1] or 0) - (found[2] != "0"), 0))
    if hunk:
        yield hunk


def _apply(lines: list[str], hunk: _Hunk, near: int, path: str) -> None:
    while hunk.lines and hunk.lines[-1][0] == " " and not hunk.lines[-1].strip():
        hunk.lines.pop()  # blank lines between the diff and what follows it
    old = [line[1:].rstrip() for line in hunk.lines if line[0] != "+"]
    bare = [line.rstrip() for line in lines]
    places = [at for at in range(len(lines) - len(old) + 1) if bare[at : at + len(old)] == old]
    if not places:
        raise Unfit(f"the diff does not apply: {path} does not hold these lines:\n" + "\n".join(old))
    start = min(places, key=lambda at: abs(at - near))
    kept, new = iter(lines[start : start + len(old)]), []
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    for line in hunk.lines:
        text = re.sub(r"\r?\n", ending, line[1:]) if line[0] == "+" else next(kept)
        new += [text] * (line[0] != "-")
    lines[start : start + len(old)] = new
    lines[:-1] = [line if line.endswith("\n") else line + ending for line in lines[:-1]]
