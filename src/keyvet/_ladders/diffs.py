"""Apply the unified diffs that models write, and write diffs that `git apply` and `patch` accept.

Models miscount lines, so a hunk is placed by its content. Its context and removed lines are looked for in the file,
ignoring white space at the ends of lines, and its line number only chooses among several matches. For the same reason
a hunk ends at the first line that cannot belong to it, whatever its header says of its length.

Bytes that are not UTF-8 are carried through as surrogates, so a diff leaves the rest of a file exactly as it was.
"""

import difflib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_HUNK_HEADER = re.compile(r"@@(?: -(?P<line>\d{1,9})(?:,(?P<count>\d{1,9}))?)?")
_DIFF = re.compile(r"^(?:@@ -\d|--- .*\n\+\+\+ .*\n@@)", re.MULTILINE)
_NO_FILE = "/dev/null"


class UnusableCandidate(Exception):
    """The candidate cannot be made into files that it may change."""


@dataclass
class _Hunk:
    """One hunk of a diff. `path` is None if no file header came before it."""

    path: str | None
    # Where its header says that its old lines start, counted from 0.
    start: int
    lines: list[str] = field(default_factory=list)

    def add(self, line: str) -> None:
        if line[0] in " +-":
            self.lines.append(line)
        elif line[0] != "\\":  # an editor has stripped the space from a blank line
            self.lines.append(f" {line}")
        elif self.lines:  # "\ No newline at end of file"
            self.lines[-1] = self.lines[-1].removesuffix("\n")


def is_diff(text: str) -> bool:
    return bool(_DIFF.search(text))


def apply_diff(diff: str, locate: Callable[[str | None], str], read: Callable[[str], bytes]) -> dict[str, bytes]:
    """Give the new contents of each file that the diff changes.

    `locate` turns the path in a header, or None where there is no header, into a path that `read` takes.
    """
    files: dict[str, list[str]] = {}
    lines_added: dict[str, int] = {}
    for hunk in _parse_hunks(diff):
        path = locate(hunk.path)
        if path not in files:
            files[path] = _split_lines(read(path).decode(errors="surrogateescape"))
            lines_added[path] = 0
        length_before = len(files[path])
        _apply_hunk(files[path], hunk, hunk.start + lines_added[path], path)
        lines_added[path] += len(files[path]) - length_before
    return {path: encode_text("".join(lines)) for path, lines in files.items()}


def make_diff(name: str, before: bytes | None, after: bytes) -> str:
    """The diff of one file. `before` is None for a new file."""
    if before is None and not after:
        return f"diff --git a/{name} b/{name}\nnew file mode 100644\n"
    old = (before or b"").decode(errors="surrogateescape")
    new = after.decode(errors="surrogateescape")
    is_new_and_not_utf8 = before is None and new != after.decode(errors="replace")
    if "\0" in old + new or is_new_and_not_utf8:
        return f"Binary files a/{name} and b/{name} differ\n"
    label = name
    if " " in name:
        label += "\t"  # which shows where the name ends
    old_label = _NO_FILE if before is None else f"a/{label}"
    pieces = []
    for line in difflib.unified_diff(_split_lines(old), _split_lines(new), old_label, f"b/{label}"):
        pieces.append(line)
        if not line.endswith("\n"):
            pieces.append("\n\\ No newline at end of file\n")
    return "".join(pieces)


def encode_text(text: str) -> bytes:
    """A candidate's text as the bytes of a file."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise UnusableCandidate("it holds a character that UTF-8 has no form for") from None


def _split_lines(text: str) -> list[str]:
    """Split as `patch` does, for which only a line feed ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _parse_hunks(diff: str) -> Iterator[_Hunk]:
    lines = _split_lines(diff.removesuffix("\n") + "\n")
    path = None
    hunk = None
    for index, line in enumerate(lines):
        following = lines[index + 1 : index + 3]
        is_file_header = line.startswith("--- ") and [each[:2] for each in following] == ["++", "@@"]
        if hunk and not is_file_header and line[0] in " +-\\\r\n":
            hunk.add(line)
            continue
        if hunk:
            yield hunk
            hunk = None
        if is_file_header:
            path = following[0][len("+++ ") :].partition("\t")[0].strip()
            if path == _NO_FILE:
                raise UnusableCandidate("a candidate cannot delete a file")
        header = _HUNK_HEADER.match(line)
        if header:
            hunk = _Hunk(path, _stated_start(header))
    if hunk:
        yield hunk


def _stated_start(header: re.Match[str]) -> int:
    line = int(header["line"] or 0)
    if header["count"] == "0":  # a hunk with no old lines names the line that it follows
        return line
    return max(line - 1, 0)


def _apply_hunk(lines: list[str], hunk: _Hunk, near: int, path: str) -> None:
    """Change `lines` in place, at the match that is closest to the index `near`."""
    while hunk.lines and hunk.lines[-1][0] == " " and not hunk.lines[-1].strip():
        hunk.lines.pop()  # blank lines between the diff and what follows it
    old = [line[1:].rstrip() for line in hunk.lines if line[0] != "+"]
    stripped = [line.rstrip() for line in lines]
    matches = [index for index in range(len(lines) - len(old) + 1) if stripped[index : index + len(old)] == old]
    if not matches:
        raise UnusableCandidate(f"the diff does not apply: {path} does not hold these lines:\n" + "\n".join(old))
    start = min(matches, key=lambda index: abs(index - near))
    end = start + len(old)

    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    originals = iter(lines[start:end])
    replacement = []
    for line in hunk.lines:
        if line[0] == "+":
            replacement.append(re.sub(r"\r?\n", newline, line[1:]))
        elif line[0] == "-":
            next(originals)
        else:
            replacement.append(next(originals))
    lines[start:end] = replacement
    for index, line in enumerate(lines[:-1]):  # only the last line may lack its newline
        if not line.endswith("\n"):
            lines[index] = line + newline
