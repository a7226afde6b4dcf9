"""Cut a model's reply into blocks of code, leaving out its reasoning, its prose and other languages."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from keyvet._languages.markers import without_markers
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.replies.lines import Line, logical_lines, masked, shifted

_THOUGHT = "(?:think|thinking|thought|reasoning|scratchpad)"
_THOUGHT_OPENS = rf"(?:^|(?<=[|\uff5c]>))[ \t]*+(?:<{_THOUGHT}>|\[THINK\]|<\|begin_of_thought\|>)"
_THOUGHT_CLOSES = rf"(?:</{_THOUGHT}>|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>)"
# A tag in the middle of a sentence is only being talked about.
_THOUGHT_TAG = re.compile(
    rf"(?P<opens>{_THOUGHT_OPENS})|(?<![ `]){_THOUGHT_CLOSES}|{_THOUGHT_CLOSES}[ \t]*+$", re.IGNORECASE | re.MULTILINE
)
_END_OF_THOUGHT = re.compile(rf"{_THOUGHT_CLOSES}|(?=^<answer>)", re.IGNORECASE | re.MULTILINE)

_MARK = re.compile(
    r"""
    (?P<fence>`{3,}+|(?<!\S)~{3,}+) [ \t]*+
    (?: (?P<python>\{?\.?i?py(?:thon|py)?[\d.]*+\b\}?) (?:[:{].*|[ ]\w++[=.].*+(?=\n)|[ \t]*+)
      | (?:text|txt|plain|plaintext|code) [ \t]*+$
      | (?P<other>[\w+-]++) [ \t]*+$ )?
    | </?(?:code|pre|python|solution|answer)(?:[ ][^<>\n]*+)?>
    | ^[ \t]*+\[(?:PYTHON|CODE|SOLUTION|ANSWER)\] | \[/(?:PYTHON|CODE|SOLUTION|ANSWER)\]
    | ^[ ]?\[(?:BEGIN|START|DONE)(?:[ _][A-Z]++)?\] | \\(?:begin|end)\{(?:code|python|lstlisting|verbatim)\}
    # Whatever its name, a tag that opens a line or is glued to its end cannot be Python. A lone capital word is idle.
    | ^<[\w-]{1,40}+> | (?:(?<![ \t<])<{1,2}+|<{1,2}+/)\w[\w-]{0,40}+/?>{1,2}+[ \t]*+(?=$|</)
    | (?-i:\[/[A-Z][A-Z_ ]{2,40}+\] | ^\[[A-Z][A-Z_ ]{2,40}+\]$ | \[END[ _][A-Z]++\]$
         | ^(?:BEGIN|START|END|DONE|EOF)(?:_[A-Z_]++)?$)
    | (?<=[:.!])[ ](?=def[ ]\w++\()
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_QUOTES_AS_FENCE = re.compile(r"^('''|\"\"\")python\n((?:(?!\1python$).*+\n)*?)\1$", re.MULTILINE)
_INLINE_CODE = re.compile(r"(?<!`)`((?:def|return) [^`]++)`")


@dataclass(frozen=True, slots=True)
class Block:
    code: str
    declared: bool = False  # fenced as Python and closed, so a syntax error in it is the model's own
    unfinished: bool = False  # the reply ends before its fence does
    intro: str = ""  # the prose since the block before


def answer_of(reply: str, prompt: str = "") -> str:
    """The reply without its reasoning, up to the model's end token."""
    text = reply.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x04\ufffd")
    text = _QUOTES_AS_FENCE.sub(r"```python\n\2```", text)
    mask, kept, at = masked(text), list[str](), 0
    while tag := _THOUGHT_TAG.search(mask, at):
        if not tag["opens"]:  # the chat template opened it
            kept, at = [], tag.end()
            continue
        kept.append(text[at : tag.start()])
        if end := _END_OF_THOUGHT.search(text, tag.end()):
            at = end.end()
        else:
            # A model that stops just after a block has answered. One that stops elsewhere ran out while thinking.
            has_answered = without_markers(text, prompt).rstrip().endswith(("```", "~~~"))
            at = tag.end() if has_answered else len(text)
            break
    return without_markers("".join(kept) + text[at:], prompt)


def code_blocks(answer: str) -> list[Block]:
    """Each mark only separates. A bare fence may open or close, so a missing one cannot turn the rest inside out."""
    parts, opening = list[Block | str](), None
    for mark in _MARK.finditer(masked(answer)):
        if mark["fence"] or not (opening and (opening["python"] or opening["other"])):
            parts += _between(answer, opening, mark)
            opening = mark
    parts += _between(answer, opening, None)
    blocks, prose = list[Block](), list[str]()
    for part in parts:
        if isinstance(part, str):
            prose.append(part)
        else:
            blocks.append(replace(part, intro="".join(prose).strip()))
            prose = []
    return blocks or [Block(code + "\n") for code in _INLINE_CODE.findall(answer)]


def _between(answer: str, opening: re.Match[str] | None, closing: re.Match[str] | None) -> Iterator[Block | str]:
    """The blocks between two marks, and the prose round them."""
    text = answer[opening.end() if opening else 0 : closing.start() if closing else len(answer)]
    if not text.strip() or (opening and opening["other"]):
        return
    if opening and text.startswith("\n") and opening["fence"]:
        text = _without_margin(text[1:], answer[answer.rfind("\n", 0, opening.start()) + 1 : opening.start()])
    elif opening and opening[0].startswith("<code") and not parse(shifted(text)):
        text = html.unescape(text)
    declared = bool(opening and opening["python"] and closing and not (closing["python"] or closing["other"]))
    runs = list(_runs_of_code(text, unbroken=declared))
    last = next((run for run in reversed(runs) if not isinstance(run, str)), None)
    for run in runs:
        if isinstance(run, str):
            yield run
            continue
        unfinished = bool(opening and opening["fence"]) and not closing and run is last
        yield Block("".join(line.text for line in run).strip("\n").rstrip(" \t") + "\n", declared, unfinished)


def _without_margin(text: str, margin: str) -> str:
    """Take off what a list or a quotation puts before the fence and each of its lines."""
    if margin.strip(" \t>") or not text.lstrip("\n").startswith(margin):
        return text
    blank = margin.rstrip()
    return "\n".join("" if row == blank else row.removeprefix(margin) for row in text.split("\n"))


def _runs_of_code(text: str, unbroken: bool) -> Iterator[list[Line] | str]:
    """Prose separates runs, except inside a function, which must not be cut short there."""
    run: list[Line] = []
    gap: list[Line] = []
    for line in logical_lines(text):
        if not line.bare and not gap:
            run.append(line)
        elif line.prose or not line.bare:
            gap.append(line)
        else:
            if gap and not any(earlier.bare for earlier in reversed(run)):
                yield "".join(each.text for each in run + gap)  # a heading reads as a comment
                run = []
            elif gap and (unbroken or (gap[0].margin and line.margin)):
                run += gap
            elif gap:
                yield run
                yield "".join(each.text for each in gap)
                run = []
            run.append(line)
            gap = []
    if any(line.bare for line in run):
        yield run
        run = []
    yield "".join(each.text for each in run + gap)
