"""Turn a candidate into the files that it changes, all of which must be editable."""

import base64
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError
from keyvet._ladders.patches import Unfit, as_bytes, is_diff, patched
from keyvet._ladders.trees import files_in
from keyvet._languages.markup import answer_of
from keyvet._languages.python.replies.assembly import complete

# A reply or a diff; the bytes of the one editable file; files by their paths; or a file, diff or folder on disk.
Candidate = str | bytes | Mapping[str, str | bytes] | os.PathLike[str]

MAX_REPLY_CHARACTERS, MAX_NAME_BYTES, MAX_DEPTH = 1 << 20, 200, 32
_FENCE = re.compile(r"(`{3,}|~{3,})([^`]*)")
_REASONING = re.compile(r"</(think|thinking|thought|reasoning)>")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_SHELLS, _TRANSCRIPTS = ("bash", "sh", "shell"), ("console", "output")
_HEADING = re.compile(r"\W*?(?:file(?:name)?\W+?)?(\.?\w[\w./-]*\.[a-z]\w*)\W*", re.IGNORECASE)
_UNNAMED = "it does not say which file it is; give a diff, or put each file's path before its block"
_COMMENT = ("# ", "//", "/*", "-- ")


class _Block(NamedTuple):
    before: str
    label: str
    text: str

    @property
    def is_diff(self) -> bool:
        return is_diff(self.text) or (self.label == "diff" and "@@" in self.text)


class Editable:
    """The files of the folder `base` that a candidate may change or add."""

    def __init__(self, patterns: Sequence[str], base: Path) -> None:
        self._patterns = patterns
        self._base = base
        parts = (re.findall(r"\*\*/?|.", pattern) for pattern in patterns)
        self._pattern = re.compile("|".join("".join(_WILDCARDS.get(p) or re.escape(p) for p in each) for each in parts))

    def __contains__(self, path: str) -> bool:
        parts = path.split("/")
        is_plain = path.isprintable() and all(
            p not in ("", ".", "..") and len(p.encode()) < MAX_NAME_BYTES for p in parts
        )
        return is_plain and len(parts) < MAX_DEPTH and bool(self._pattern.fullmatch(path))

    def original(self, path: str) -> bytes:
        return (self._base / path).read_bytes() if (self._base / path).is_file() else b""

    def changes_in(self, candidate: Candidate) -> dict[str, bytes]:
        files = self._files(candidate)
        changes = {path: data for path, data in files.items() if not self._is_unchanged(path, data)}
        if forbidden := [path for path in changes if path not in self]:
            raise self._forbidden(forbidden[0])
        return dict(sorted(changes.items()))

    def _is_unchanged(self, path: str, data: bytes) -> bool:
        """A folder may be a whole copy of the source."""
        is_inside = not os.path.isabs(path) and ".." not in path.split("/")
        return is_inside and os.path.isfile(self._base / path) and self.original(path) == data

    def _files(self, candidate: Candidate) -> dict[str, bytes]:
        if isinstance(candidate, bytes):
            return {self._only(): candidate}
        if isinstance(candidate, str):
            return self._in_reply(candidate)
        if isinstance(candidate, Mapping) and all(isinstance(data, str | bytes) for data in candidate.values()):
            return {str(path): as_bytes(data) if isinstance(data, str) else data for path, data in candidate.items()}
        if not isinstance(candidate, os.PathLike):
            raise InputError(f"a candidate must be text, bytes, a path or files by name, not {candidate!r:.60}")
        path = Path(candidate)
        try:
            if path.is_dir():
                return {name: (path / name).read_bytes() for name in files_in(path)}
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None
        if path.suffix in (".diff", ".patch"):
            return self._patched(data.decode(errors="surrogateescape"))
        return {path.name if path.name in self else self._only(): data}

    def _in_reply(self, reply: str) -> dict[str, bytes]:
        if len(reply) > MAX_REPLY_CHARACTERS:
            raise Unfit("the reply has over a million characters")
        if not (blocks := list(_blocks(answer := answer_of(reply)))):
            # With no markup at all it may be a fuzzer's input, in which every byte matters.
            blocks = [_Block("", "", answer if _REASONING.search(reply) else reply)]
        diffs = [block for block in blocks if block.is_diff]
        files = self._patched("\n".join(block.text for block in diffs)) if diffs else {}
        # An answer is longer than the examples of its use.
        blocks = sorted((block for block in blocks if not block.is_diff), key=lambda block: len(block.text))
        if self._has_one():
            return files or {self._only(): self._only_file(reply, blocks)}
        named = [(path, block) for block in blocks if (path := self._name_of(block, strictly=bool(diffs)))]
        if not named and not files:
            raise Unfit(_UNNAMED)
        named.sort(key=lambda pair: not self._quotes(*pair))
        return {path: _content(block) for path, block in dict(named).items()} | files

    def _only_file(self, reply: str, blocks: list[_Block]) -> bytes:
        path = self._only()
        if path.endswith(".py"):
            return as_bytes(complete("", reply, None))
        blocks = [block for block in blocks if path.endswith(_heading(block).rpartition("/")[2])] or blocks
        blocks = [block for block in blocks if _may_be(path, block)] or blocks
        return _content(([block for block in blocks if not self._quotes(path, block)] or blocks)[-1])

    def _quotes(self, path: str, block: _Block) -> bool:
        """A reply may show the faulty lines as well as their mending."""
        return bool(block.text.strip()) and as_bytes(block.text) in self.original(path)

    def _name_of(self, block: _Block, strictly: bool) -> str | None:
        """`strictly` leaves out a path that a sentence only mentions."""
        words = (word.rstrip(".") for word in re.findall(r"[\w./-]+", f"{block.label} {block.before}"))
        known = (word for word in words if "." in word or os.path.isfile(self._base / word))
        paths = [heading] if (heading := _heading(block)) or strictly else known
        return next((path for each in paths if (path := self._meant(each)) and _may_be(path, block)), None)

    def _meant(self, given: str) -> str | None:
        """The editable file. Models leave out its folders, or add more."""
        if given in self or os.path.lexists(self._base / given) or not given:
            return given if given in self else None
        alike = [path for path in self._existing if f"/{path}".endswith(f"/{given}") or given.endswith(f"/{path}")]
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _existing(self) -> list[str]:
        return [path for path in files_in(self._base) if path in self]

    def _patched(self, diff: str) -> dict[str, bytes]:
        if not (files := patched(diff, self._located, self.original)):
            raise Unfit("the diff has no hunk")
        return files

    def _located(self, header: str | None) -> str:
        if header is None:
            return self._only()
        path = re.sub(r"^(b|new|\.)/", "", header)
        if found := self._meant(path) or (header in self and header):
            return found
        raise self._forbidden(path)

    def _has_one(self) -> bool:
        return len(self._patterns) == 1 and not {"*", "?"} & set(self._patterns[0])

    def _only(self) -> str:
        if not self._has_one():
            raise Unfit(_UNNAMED)
        return self._patterns[0]

    def _forbidden(self, path: str) -> Unfit:
        return Unfit(f"it changes {path!r:.200}, but only {', '.join(self._patterns)} may be changed")


def _blocks(answer: str) -> Iterator[_Block]:
    lines, before = iter(answer.split("\n")), ""
    for line in lines:
        if opening := _FENCE.fullmatch(line.strip()):
            margin, inside = line[: len(line) - len(line.lstrip())], []
            for row in lines:
                # A diff's context line may itself be a fence, but is indented further.
                if row.removeprefix(margin).rstrip().startswith(opening[1]) and not row.strip(" \t`~"):
                    break
                inside.append(row.removeprefix(margin) + "\n")
            yield _Block(before, opening[2].strip(), "".join(inside))
            before = ""
        elif line.strip():
            before = line


def _heading(block: _Block) -> str:
    """The path that stands alone on its fence, on the line above, or in a comment on its first line."""
    first = block.text.partition("\n")[0]
    places = (re.split("[ :=]", block.label)[-1], block.before, first if first.startswith(_COMMENT) else "")
    return next((found[1] for place in places if (found := _HEADING.fullmatch(place[:MAX_NAME_BYTES]))), "")


def _may_be(path: str, block: _Block) -> bool:
    """A block for a shell says how to run the answer, unless the answer is a script."""
    is_script = Path(path).suffix in (".sh", ".bash") or (not Path(path).suffix and block.text.startswith("#!"))
    return block.label not in _TRANSCRIPTS and (is_script or block.label not in _SHELLS)


def _content(block: _Block) -> bytes:
    encoding = block.label.partition(" ")[0].lower()
    try:
        if encoding == "base64":
            return base64.b64decode("".join(block.text.split()), validate=True)
        return bytes.fromhex(block.text) if encoding == "hex" else as_bytes(block.text)
    except ValueError as error:
        raise Unfit(f"its block is not valid {encoding}: {error}") from None
