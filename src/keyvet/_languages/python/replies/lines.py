"""Read text that mixes Python with prose, line by line.

`tokenize` gives up at the first apostrophe in a sentence. So strings and comments are found here by pattern and
masked, and brackets, markup and prose are then looked for in the mask, which has the same offsets as the text.
"""

import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_QUOTE = r"""(?<!\\)(?:"|(?:(?<!\w)|(?<=\b[rbfuRBFU])|(?<=\b[rbfRBF]{2}))')"""
_END_TOKEN = r"</s>|<[|\uff5c]?(?i:(?:im_)?end|eo[st]|file_sep)[\w\u2581]*+[|\uff5c]?>"
# Markup that is glued to the end of a comment is no part of it, unless the comment or its block goes on.
_COMMENT = rf"#.*?(?=$|(?<![\s`])(?:```$|</think>)|(?<![\s`'\"(\[=:])(?:{_END_TOKEN})(?![ ,.)'\"`]|\n++[ \t]))"
_OPENING = re.compile(rf"""{_COMMENT}|(?<!\\)(?:\"\"\"|''')|{_QUOTE}""", re.MULTILINE)
_REST_OF_STRING = {
    **{mark: re.compile(rf"(?:[^{mark}\\\n]|\\.)*+{mark}", re.DOTALL) for mark in "\"'"},
    **{mark * 3: re.compile(rf"(?:[^{mark}\\]|\\.|{mark}(?!{mark * 2}))*+{mark * 3}", re.DOTALL) for mark in "\"'"},
}
_AFTER_STRING = re.compile(r"[ \t]*+(?:$|[-+*%.,:;=!<#)\]}`'\"\\]|(?:if|else|for|in|and|or|is|not)\b)", re.MULTILINE)
_HEADER_AT_END = re.compile(r"^[ \t]*+def .*:\n[ \t]*+\Z", re.MULTILINE)
_UNFINISHED_STRING = re.compile(rf"{_QUOTE}.*")
_HIDDEN = "\x01"

_TOKEN = re.compile(r"\w+|\S")
_CODE_START = re.compile(
    r"(?:def|class|import|from|return|yield|raise|assert|if|elif|else|for|while|with|try|except|finally|async|await"
    r"|pass|break|continue|del|global|nonlocal|match|case|type|print)\b"
    r"|@\w|[\w.]++(?:[(\[]|(?:, ?\w++)*+ ?[-+*/%|&^]*+=)"
)
_PROSE = re.compile(
    r"[-+*] |\*\*|\d++[.)] |[>|%=/<]|[-_*]{3}|\[/|[A-Z][a-z]++:(?! \S++ =)|python3?$"  # markup and labels
    r"|[A-Z][^=(\[]*+$|[^(\[{]*[:.]$|.*\)[:.]$|.*(?:[`?$]|!(?!=)|[^\w\s\x00-\x7f])"
)
_NEVER_IN_BRACKETS = re.compile(r"[ \t]*+(?:def|class|return) ")


@dataclass(frozen=True, slots=True)
class LogicalLine:
    """A line of code or of prose. A string or a bracket may carry it over several line breaks."""

    text: str
    bare: str  # without indentation, strings and comments
    prose: bool

    @property
    def margin(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip(" \t"))]


def text_of(lines: Iterable[LogicalLine]) -> str:
    return "".join(line.text for line in lines)


def masked(text: str) -> str:
    """The text at the same offsets, with comments blanked and strings hidden, line breaks and all."""
    pieces = []
    done = at = 0
    while opening := _OPENING.search(text, at):
        at = opening.end()
        if opening[0].startswith("#"):
            filler = " "
        else:
            rest = _REST_OF_STRING[opening[0]].match(text, at)
            if not rest or (len(opening[0]) > 1 and not _really_closes(rest)):
                continue
            filler = _HIDDEN
            at = rest.end()
        pieces += [text[done : opening.start()], filler * (at - opening.start())]
        done = at
    return "".join(pieces) + text[done:]


def without_comment(text: str) -> str:
    return "".join(letter for letter, mask in zip(text, masked(text), strict=True) if mask != " " or letter == " ")


def _really_closes(rest: re.Match[str]) -> bool:
    """Whether the triple quote that ends `rest` closes a string.

    After a stray triple quote, the next one opens a docstring. Pairing the two would hide the markup between.
    """
    return bool(_AFTER_STRING.match(rest.string, rest.end())) and not _HEADER_AT_END.search(rest[0][:-3])


def logical_lines(text: str) -> Iterator[LogicalLine]:
    rows = masked(text).split("\n")
    at = start = 0
    while at < len(rows):
        first = at
        prose = is_prose(rows[at])
        depth = 0 if prose else _brackets_opened(rows[at])
        at += 1
        while at < len(rows) and (depth > 0 or rows[at - 1].endswith("\\")) and not _NEVER_IN_BRACKETS.match(rows[at]):
            depth += _brackets_opened(rows[at])
            at += 1
        mask = "\n".join(rows[first:at])
        yield LogicalLine(text[start : start + len(mask) + 1], mask.strip(), prose)
        start += len(mask) + 1


def _brackets_opened(row: str) -> int:
    return sum(map(row.count, "([{")) - sum(map(row.count, ")]}"))


def is_prose(row: str) -> bool:
    """Whether a masked line is prose.

    When in doubt it is code: a mistyped or cut-off line must stay, and fail, not vanish from its program.
    """
    bare = _UNFINISHED_STRING.sub(_HIDDEN, row).strip()
    if not bare:
        return False
    gaps = _missing_operators(bare)
    if _CODE_START.match(bare):
        return gaps >= 2 or "`" in bare or (gaps == 1 and bare.endswith("."))
    if row[0] in " \t":
        return gaps >= 2 or bare.startswith(("- ", "* ", ">>>"))
    return gaps >= 1 or bool(_PROSE.match(bare))


def _missing_operators(bare: str) -> int:
    """How often a word directly follows a value, as in a sentence and never in Python."""
    count = 0
    after_value = False
    for token in _TOKEN.findall(bare):
        is_word = token[0].isalnum() and not keyword.iskeyword(token)
        if is_word and after_value:
            count += 1
        after_value = is_word or token in ")]"
    return count


def margin_of(code: str) -> str:
    """The indentation of the first statement."""
    return next((line.margin for line in logical_lines(code) if line.bare), "")


def shifted(code: str, margin: str = "") -> str:
    """Move code so that its first statement starts at `margin`. The insides of strings stay as they are."""
    old = margin_of(code)
    if old == margin:
        return code
    texts = []
    for line in logical_lines(code):
        if line.bare and line.text.startswith(old):
            texts.append(margin + line.text.removeprefix(old))
        else:
            texts.append(line.text)
    return "".join(texts)
