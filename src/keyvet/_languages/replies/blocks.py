"""Cut a model's reply into blocks of code, leaving out its reasoning, its prose and other languages.

Models mark their code with fences, with tags such as `<code>` or `[PYTHON]`, or not at all, and often lose one mark of
a pair. So the marks are not paired, as `fences.fenced_blocks` pairs them: a missing one would turn the rest of the
reply inside out. Each mark only separates one stretch of text from the next, and the lines of each stretch are then
told apart as code or prose.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from keyvet._languages.python.parsing import parse
from keyvet._languages.python.replies.lines import LogicalLine, logical_lines, masked, shifted, text_of
from keyvet._languages.replies.fences import FENCE, without_margin
from keyvet._languages.replies.special_tokens import without_markers

_THOUGHT = "(?:think|thinking|thought|reasoning|scratchpad)"
_THOUGHT_OPENS = rf"(?:^|(?<=[|\uff5c]>))[ \t]*+(?:<{_THOUGHT}>|\[THINK\]|<\|begin_of_thought\|>)"
_THOUGHT_CLOSES = rf"(?:</{_THOUGHT}>|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>)"
# A tag in the middle of a sentence is only being talked about.
_THOUGHT_TAG = re.compile(
    rf"(?P<opens>{_THOUGHT_OPENS})|(?<![ `]){_THOUGHT_CLOSES}|{_THOUGHT_CLOSES}[ \t]*+$", re.IGNORECASE | re.MULTILINE
)
_END_OF_THOUGHT = re.compile(rf"{_THOUGHT_CLOSES}|(?=^<answer>)", re.IGNORECASE | re.MULTILINE)

# A fence with its label, which names Python, plain text or another language; or any other mark of where code lies.
_MARK = re.compile(
    rf"(?P<fence>{FENCE})"
    r""" [ \t]*+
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
class CodeBlock:
    """A run of Python code in a reply."""

    code: str
    declared: bool = False  # fenced as Python and closed, so a syntax error in it is the model's own
    unfinished: bool = False  # the reply ends before its fence does
    intro: str = ""  # the prose since the block before


def answer_of(reply: str, prompt: str = "") -> str:
    """The reply without its reasoning, up to the model's end token."""
    text = reply.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x04\ufffd")
    text = _QUOTES_AS_FENCE.sub(r"```python\n\2```", text)
    mask = masked(text)
    kept: list[str] = []
    at = 0
    while tag := _THOUGHT_TAG.search(mask, at):
        if not tag["opens"]:  # the chat template opened it, so all before it is reasoning
            kept = []
            at = tag.end()
            continue
        kept.append(text[at : tag.start()])
        end = _END_OF_THOUGHT.search(text, tag.end())
        if not end:
            # A model that stops just after a block has answered. One that stops elsewhere ran out while thinking.
            has_answered = without_markers(text, prompt).rstrip().endswith(("```", "~~~"))
            at = tag.end() if has_answered else len(text)
            break
        at = end.end()
    return without_markers("".join(kept) + text[at:], prompt)


def code_blocks(answer: str) -> list[CodeBlock]:
    """The Python code in an answer. If it has no block, that is any function or `return` that its prose quotes."""
    parts: list[CodeBlock | str] = []
    opening = None
    for mark in _MARK.finditer(masked(answer)):
        if mark["fence"] or not _names_language(opening):  # only a fence ends a labelled block
            parts += _blocks_between(answer, opening, mark)
            opening = mark
    parts += _blocks_between(answer, opening, None)

    blocks = []
    prose = []
    for part in parts:
        if isinstance(part, str):
            prose.append(part)
        else:
            blocks.append(replace(part, intro="".join(prose).strip()))
            prose = []
    return blocks or [CodeBlock(code + "\n") for code in _INLINE_CODE.findall(answer)]


def _names_language(mark: re.Match[str] | None) -> bool:
    """Whether a mark is a fence whose label names a programming language."""
    return bool(mark and (mark["python"] or mark["other"]))


def _blocks_between(
    answer: str, opening: re.Match[str] | None, closing: re.Match[str] | None
) -> Iterator[CodeBlock | str]:
    """The blocks between two marks, and the prose round them. None stands for the start or the end of the answer."""
    start = opening.end() if opening else 0
    end = closing.start() if closing else len(answer)
    text = answer[start:end]
    is_other_language = opening and opening["other"]
    if is_other_language or not text.strip():
        return
    if opening and opening["fence"] and text.startswith("\n"):
        line_start = answer.rfind("\n", 0, opening.start()) + 1
        text = without_margin(text[1:], answer[line_start : opening.start()])
    elif opening and opening[0].startswith("<code") and not parse(shifted(text)):
        text = html.unescape(text)
    declared = bool(opening and opening["python"] and closing and not _names_language(closing))
    is_left_open = bool(opening and opening["fence"] and not closing)
    runs = list(_runs_of_code(text, unbroken=declared))
    last_code = next((run for run in reversed(runs) if not isinstance(run, str)), None)
    for run in runs:
        if isinstance(run, str):
            yield run
        else:
            code = text_of(run).strip("\n").rstrip(" \t") + "\n"
            yield CodeBlock(code, declared, unfinished=is_left_open and run is last_code)


def _runs_of_code(text: str, unbroken: bool) -> Iterator[list[LogicalLine] | str]:
    """The text as runs of code lines and the prose between them.

    Prose does not end a run inside a function, which must not be cut short there, nor in a text that is `unbroken`.
    """
    run: list[LogicalLine] = []
    gap: list[LogicalLine] = []
    for line in logical_lines(text):
        if not line.bare and not gap:
            run.append(line)
        elif line.prose or not line.bare:
            gap.append(line)
        else:
            if gap and not any(earlier.bare for earlier in reversed(run)):
                yield text_of(run + gap)  # a heading reads as a comment
                run = []
            elif gap and (unbroken or (gap[0].margin and line.margin)):
                run += gap
            elif gap:
                yield run
                yield text_of(gap)
                run = []
            run.append(line)
            gap = []
    if any(line.bare for line in run):
        yield run
        run = []
    yield text_of(run + gap)
