"""Turn a candidate into the files that it changes, all of which must be editable.

Most forms of candidate say which files they are. A model's reply often does not, so it is read by these rules:

- Blocks that are diffs are applied. A reply with no fenced block counts as one block.
- If only one file is editable and there is no diff, one block is that file. Blocks are set aside, for as long as any
  is left, if they are headed by another file's name, then if they are shell commands or their output, and then if they
  only quote the file as it is. The longest of the rest wins, since an answer is longer than the examples of its use.
  A Python file is picked out as a program is.
- If several files are editable, a block counts only if it names one. Among blocks for one file, the longest that is no
  quotation wins, and a diff wins over them all.
"""

import base64
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from keyvet._core.cache import digest
from keyvet._core.errors import InputError, reading
from keyvet._ladders.diffs import UnusableCandidate, apply_diff, encode_text, is_diff
from keyvet._ladders.files import list_files
from keyvet._languages.python.replies.assembly import complete
from keyvet._languages.replies.blocks import answer_of
from keyvet._languages.replies.fences import FencedBlock, fenced_blocks

# A reply or a diff; the bytes of the one editable file; files by their paths; or a file, diff or folder on disk.
Candidate = str | bytes | Mapping[str, str | bytes] | os.PathLike[str]
# The new contents of the files that a candidate changes, by path.
Changes = Mapping[str, bytes]

MAX_REPLY_CHARACTERS = 1 << 20
MAX_NAME_BYTES = 200
MAX_PATH_DEPTH = 32

_END_OF_REASONING = re.compile(r"</(think|thinking|thought|reasoning)>")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_SHELL_LABELS = ("bash", "sh", "shell")
_TRANSCRIPT_LABELS = ("console", "output")
_COMMENT_STARTS = ("# ", "//", "/*", "-- ")
_LONE_PATH = re.compile(r"\W*?(?:file(?:name)?\W+?)?(\.?\w[\w./-]*\.[a-z]\w*)\W*", re.IGNORECASE)
_NO_FILE_NAMED = "it does not say which file it is; give a diff, or put each file's path before its block"


def is_single_file(patterns: Sequence[str]) -> bool:
    """Whether a ladder's `editable` patterns name exactly one file."""
    return len(patterns) == 1 and "*" not in patterns[0] and "?" not in patterns[0]


def digest_of_changes(changes: Changes) -> bytes:
    """The key under which the result of these changes is cached."""
    return digest(ascii(changes).encode())


class EditableFiles:
    """The files of the folder `base` that a candidate may change or add. `path in editable` tests for one."""

    def __init__(self, patterns: Sequence[str], base: Path) -> None:
        self._patterns = patterns
        self._base = base
        self._regex = re.compile("|".join(map(_glob_to_regex, patterns)))

    def __contains__(self, path: str) -> bool:
        parts = path.split("/")
        if not path.isprintable() or len(parts) >= MAX_PATH_DEPTH:
            return False
        if any(part in ("", ".", "..") or len(part.encode()) >= MAX_NAME_BYTES for part in parts):
            return False
        return bool(self._regex.fullmatch(path))

    def original(self, path: str) -> bytes:
        """A file's contents before any change. A file that does not exist yet is empty."""
        file = self._base / path
        if not file.is_file():
            return b""
        return file.read_bytes()

    def changes_in(self, candidate: Candidate) -> dict[str, bytes]:
        """The files that a candidate changes, in order of path. Raises `UnusableCandidate` if there is no telling."""
        files = self._files_in(candidate)
        # A folder may be a whole copy of the source, so files that are not editable may come along unchanged.
        changes = {path: data for path, data in files.items() if not self._is_unchanged(path, data)}
        for path in changes:
            if path not in self:
                raise self._not_editable(path)
        return dict(sorted(changes.items()))

    def _is_unchanged(self, path: str, data: bytes) -> bool:
        is_inside = not os.path.isabs(path) and ".." not in path.split("/")
        return is_inside and os.path.isfile(self._base / path) and self.original(path) == data

    def _files_in(self, candidate: Candidate) -> dict[str, bytes]:
        if isinstance(candidate, bytes):
            return {self._single_path(): candidate}
        if isinstance(candidate, str):
            return self._files_in_reply(candidate)
        if isinstance(candidate, Mapping) and all(isinstance(data, str | bytes) for data in candidate.values()):
            return {str(path): encode_text(data) if isinstance(data, str) else data for path, data in candidate.items()}
        if isinstance(candidate, os.PathLike):
            return self._files_on_disk(Path(candidate))
        raise InputError(f"a candidate must be text, bytes, a path or files by name, not {candidate!r:.60}")

    def _files_on_disk(self, path: Path) -> dict[str, bytes]:
        with reading():
            if path.is_dir():
                return {name: (path / name).read_bytes() for name in list_files(path)}
            data = path.read_bytes()
        if path.suffix in (".diff", ".patch"):
            return self._files_in_diff(data.decode(errors="surrogateescape"))
        if path.name in self:
            return {path.name: data}
        return {self._single_path(): data}

    def _files_in_diff(self, diff: str) -> dict[str, bytes]:
        files = apply_diff(diff, self._path_for_header, self.original)
        if not files:
            raise UnusableCandidate("the diff has no hunk")
        return files

    def _files_in_reply(self, reply: str) -> dict[str, bytes]:
        if len(reply) > MAX_REPLY_CHARACTERS:
            raise UnusableCandidate("the reply has over a million characters")
        blocks = _blocks_in(reply)
        diffs = [block.text for block in blocks if _holds_diff(block)]
        patched = {}
        if diffs:
            patched = self._files_in_diff("\n".join(diffs))
        shortest_first = sorted(
            (block for block in blocks if not _holds_diff(block)), key=lambda block: len(block.text)
        )
        if is_single_file(self._patterns):
            return patched or {self._single_path(): self._single_file_in(reply, shortest_first)}
        files = self._named_files_in(shortest_first, needs_heading=bool(diffs)) | patched
        if not files:
            raise UnusableCandidate(_NO_FILE_NAMED)
        return files

    def _single_file_in(self, reply: str, blocks: list[FencedBlock]) -> bytes:
        """The contents of the one editable file. The blocks come shortest first."""
        path = self._single_path()
        if path.endswith(".py"):
            return encode_text(complete("", reply, None))
        blocks = [block for block in blocks if path.endswith(_heading_of(block).rpartition("/")[2])] or blocks
        blocks = [block for block in blocks if _could_be_file(block, path)] or blocks
        blocks = [block for block in blocks if not self._is_quotation(block, path)] or blocks
        return _contents_of(blocks[-1])

    def _named_files_in(self, blocks: list[FencedBlock], needs_heading: bool) -> dict[str, bytes]:
        """The files that blocks name. The blocks come shortest first, and a later one replaces an earlier."""
        quotations = {}
        answers = {}
        for block in blocks:
            path = self._path_for_block(block, needs_heading)
            if path is None:
                continue
            if self._is_quotation(block, path):
                quotations[path] = block
            else:
                answers[path] = block
        return {path: _contents_of(block) for path, block in (quotations | answers).items()}

    def _is_quotation(self, block: FencedBlock, path: str) -> bool:
        """Whether the file already holds the block. A reply may show the faulty lines as well as the fix."""
        return bool(block.text.strip()) and encode_text(block.text) in self.original(path)

    def _path_for_block(self, block: FencedBlock, needs_heading: bool) -> str | None:
        """The editable file that a block is. With `needs_heading`, a path that a sentence only mentions won't do."""
        heading = _heading_of(block)
        names = [heading]
        if not heading and not needs_heading:
            words = [word.rstrip(".") for word in re.findall(r"[\w./-]+", f"{block.label} {block.intro}")]
            names = [word for word in words if "." in word or os.path.isfile(self._base / word)]
        for name in names:
            path = self._resolve(name)
            if path and _could_be_file(block, path):
                return path
        return None

    def _path_for_header(self, header: str | None) -> str:
        """The editable file that a diff's header means."""
        if header is None:
            return self._single_path()
        name = re.sub(r"^(b|new|\.)/", "", header)
        path = self._resolve(name)
        if path:
            return path
        if header in self:
            return header
        raise self._not_editable(name)

    def _resolve(self, name: str) -> str | None:
        """The editable file that a name means, if there is just one. Models leave out a file's folders, or add more."""
        if name in self:
            return name
        if not name or os.path.lexists(self._base / name):
            return None
        matches = [path for path in self._existing if f"/{path}".endswith(f"/{name}") or name.endswith(f"/{path}")]
        if len(matches) != 1:
            return None
        return matches[0]

    @cached_property
    def _existing(self) -> list[str]:
        return [path for path in list_files(self._base) if path in self]

    def _single_path(self) -> str:
        if not is_single_file(self._patterns):
            raise UnusableCandidate(_NO_FILE_NAMED)
        return self._patterns[0]

    def _not_editable(self, path: str) -> UnusableCandidate:
        return UnusableCandidate(f"it changes {path!r:.200}, but only {', '.join(self._patterns)} may be changed")


def _glob_to_regex(pattern: str) -> str:
    tokens = re.findall(r"\*\*/?|.", pattern)
    return "".join(_WILDCARDS.get(token, re.escape(token)) for token in tokens)


def _blocks_in(reply: str) -> list[FencedBlock]:
    answer = answer_of(reply)
    blocks = list(fenced_blocks(answer))
    if blocks:
        return blocks
    # With no markup at all it may be a fuzzer's input, in which every byte matters.
    text = answer if _END_OF_REASONING.search(reply) else reply
    return [FencedBlock("", text, closed=True, intro="")]


def _holds_diff(block: FencedBlock) -> bool:
    return is_diff(block.text) or (block.label == "diff" and "@@" in block.text)


def _heading_of(block: FencedBlock) -> str:
    """The path that stands alone on its fence, on the line above, or in a comment on its first line; or else ""."""
    places = [re.split("[ :=]", block.label)[-1], block.intro]
    if block.text.startswith(_COMMENT_STARTS):
        places.append(block.text.partition("\n")[0])
    for place in places:
        match = _LONE_PATH.fullmatch(place[:MAX_NAME_BYTES])
        if match:
            return match[1]
    return ""


def _could_be_file(block: FencedBlock, path: str) -> bool:
    """Whether its label lets a block be that file. Unless the file is a script, a shell block says how to run it."""
    if block.label in _SHELL_LABELS:
        suffix = Path(path).suffix
        return suffix in (".sh", ".bash") or (not suffix and block.text.startswith("#!"))
    return block.label not in _TRANSCRIPT_LABELS


def _contents_of(block: FencedBlock) -> bytes:
    encoding = block.label.partition(" ")[0].lower()
    try:
        if encoding == "base64":
            return base64.b64decode("".join(block.text.split()), validate=True)
        if encoding == "hex":
            return bytes.fromhex(block.text)
    except ValueError as error:
        raise UnusableCandidate(f"its block is not valid {encoding}: {error}") from None
    return encode_text(block.text)
