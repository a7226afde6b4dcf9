"""Remove the special tokens and turn markers that a model leaves in its reply, such as `<|im_end|>` and `[DONE]`."""

import re

from keyvet._languages.python.replies.lines import is_prose, logical_lines, masked

_TOKEN_NAME = (
    r"s|[be]o[sdtm](?:_\w++)?|eo[afhp]|end|pad|unk|sep|stop|pre|suf|mid|step|filename|reponame|gh_stars|unused\d++"
    r"|(?:end|start|begin)[_\u2581]?of[\w\u2581]++"
    r"|(?:im|file|repo|fim|jupyter|issue|commit|extra_id|special)[-_]\w++|\w++:[be]os"
)
_MARKER = re.compile(
    rf"""
    (?: <[|\uff5c][^\s<>|\uff5c][^\n<>|\uff5c]{{0,40}}[|\uff5c]> | \[\|\w++\|\] | \[/INST\] | \[e~\[
      | \u2581?<(?!pre>)(?P<angled>(?i:{_TOKEN_NAME}))> | </s> | <turn\|> | <\|turn>
      | <[|\uff5c][\w\u2581]++[|\uff5c]?\Z )
    (?: (?:assistant|model|user|system)(?:<\|end_header_id\|>|<\|im_sep\|>|$) )?
    | \[(?P<bracketed>DONE|END|EOS|EOT|EOF|STOP|INST|PAD\d*+|SEP|TOOL_CALLS|(?i:END[ _]OF[ _][A-Z]++))\]
    | ^(?P<speaker>(?:\#\#\#[ ](?:Instruction|Human|User)|Human|HUMAN|User|USER):)(?![^\n=]*+=)
    """,
    re.MULTILINE | re.VERBOSE,
)
# A token that says that the model has stopped. Any other marker ends the answer only if code has come before it.
_STOPS = re.compile(r"</s>|<\W?(?:eo[sdtm](?![a-z])|im_end|return|end.?of.?(?:text|turn|sentence))", re.IGNORECASE)
_OPENS_SECTION = re.compile(r"(?!.*end).*(?:solution|answer|response|box|code|python)", re.IGNORECASE)
_ASKS = re.compile(r"user|human|system|instruction|\[INST", re.IGNORECASE)
_ANSWERS = re.compile(r"assistant|model|chatbot|/INST", re.IGNORECASE)

# Prose uses these as placeholders too, as in "run it with <filename>".
_PLACEHOLDERS = frozenset({"s", "end", "pad", "sep", "stop", "step", "filename"})

_WORD = re.compile(r"\w+")
_STATEMENT = re.compile(r"[(=+*]|^(?:return|yield|raise)\b")
_OPERAND = re.compile(r"[ \t]*+[\w(-]")
_NEXT_ROW = re.compile(r".*+\s*+(.*)")
# Enough of a line to tell prose from code, however long the line is.
MAX_CONTEXT = 200


def without_markers(text: str, prompt: str) -> str:
    """The model's first turn, without the markers that open it or its sections.

    `prompt` may define a name, such as `DONE`, that would otherwise be taken for a marker.
    """
    if not _MARKER.search(text):
        return text
    mask = masked(text)
    first_code, names = _find_code(text)
    names.update(_WORD.findall(prompt))
    kept: list[str] = []
    at = 0
    has_begun = False
    is_in_user_turn = False
    for marker in _MARKER.finditer(text):
        follows_code = first_code < marker.start()
        if not _is_marker(marker, mask, names, follows_code):
            continue
        before = text[at : marker.start()]
        at = marker.end()
        if is_in_user_turn:
            is_in_user_turn = not _ANSWERS.search(marker[0])
            continue
        kept.append(before)
        has_begun = has_begun or bool(before.strip())
        if _STOPS.match(marker[0]) or (has_begun and follows_code and not _OPENS_SECTION.match(marker[0])):
            return "".join(kept)
        if has_begun:
            kept.append("\n")
        else:
            is_in_user_turn = bool(_ASKS.search(marker[0]))  # the reply repeats the conversation from its start
    return "".join(kept) + text[at:]


def all_turns(prompt: str) -> str:
    """A prompt that was put in a chat template, with a line break in the place of each marker."""
    return _MARKER.sub("\n", prompt)


def _find_code(text: str) -> tuple[int, set[str]]:
    """Where the first line of code starts, and the names in all such lines."""
    first = len(text)
    names: set[str] = set()
    at = 0
    for line in logical_lines(_MARKER.sub(lambda marker: "\n" * len(marker[0]), text)):
        if not line.prose:
            names.update(_WORD.findall(line.bare))
            if _STATEMENT.search(line.bare):
                first = min(first, at)
        at += len(line.text)
    return first, names


def _is_marker(marker: re.Match[str], mask: str, names: set[str], follows_code: bool) -> bool:
    """Whether a match is really a marker: not in a string or a comment, not only mentioned in prose, and not code."""
    start, end = marker.span()
    before = mask[max(0, start - MAX_CONTEXT) : start].rpartition("\n")[2]
    after = mask[end : end + MAX_CONTEXT].partition("\n")[0]
    if marker[0].startswith("#"):  # a heading is only a comment, unless prose follows it
        following = _NEXT_ROW.match(mask, start, start + 10 * MAX_CONTEXT)
        return follows_code and mask[start] == " " and bool(following and is_prose(following[1]))
    is_quoted = before.endswith("`") and not before.endswith("```") and after.startswith("`")
    if mask[start] != marker[0][0] or is_quoted:
        return False
    is_in_sentence = before.endswith(" ") and is_prose(before.strip("`~ "))
    if is_in_sentence and (not follows_code or re.match(r" [a-z]|[,.]", after) or marker["angled"] in _PLACEHOLDERS):
        return False
    if marker["angled"]:  # `a<s>b` is a comparison
        return not (marker["angled"] in names and before.strip() and _OPERAND.match(after))
    word = marker["bracketed"]
    if word:
        return word not in names and (follows_code or word == "INST")
    return follows_code or not marker["speaker"]
