"""Tell a block that only quotes or criticises a program from a new version of it.

An explanation repeats some of the program's lines, in their order, and adds none. So does a correction that only
removes lines. Three things tell them apart, in this order: a quotation often could not run alone; the prose before a
block may say which it is; and a quotation is mostly one unbroken stretch.
"""

import ast
import re
from collections.abc import Sequence

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.replies.lines import logical_lines, without_comment
from keyvet._languages.python.replies.listings import Listing
from keyvet._languages.python.replies.statements import (
    Statement,
    always_exits,
    free_names,
    is_method,
    joined,
    leaves_function,
)

# Each block is compared with each earlier one. Real explanations have a dozen.
MAX_COMPARED = 64

_OMISSION = re.compile(
    r"^[ \t]*+(?:\.\.\.|\u2026|\[\.\.\.\]|<[\w ]++>)[ \t]*+(?:#.*)?$"
    r"|#[ \t(]*+(?:(?:\.\.\.|\u2026)|(?:the )?(?:rest|remainder) of (?:the )?(?:code|function|method|class|program))",
    re.IGNORECASE | re.MULTILINE,
)
_HEADER = re.compile(r"(?:async +)?(?:def|class) +\w+")
_REVISES = re.compile(
    r"\b(?:fix(?:ed)?\b|correct(?:ed|ion)|revis|updated|debug|oops|sorry|wrong(?! answer)|mistake|simpl(?:er|if)"
    r"|shorter|submi|(?<![a-z] )actually|actually,|(?<!\bin the )(?<!\bof the )(?<!from the )(?<!\bget the )"
    r"(?<!prints the )(?<!print the )(?<!compute the )(?<!output the )"
    r"(?:final|complete|full|clean|correct|right) (?:answer|code|one|program|solution|version))",
    re.IGNORECASE,
)
_EXPLAINS = re.compile(
    r"\b(?:(?:key|core|crucial|important|main|these|those) (?:\w+ )?(?:line|part|step)|expla|how it works|walk"
    r"|breakdown|the (?:core|heart))",
    re.IGNORECASE,
)
_WARNS = re.compile(
    r"\b(?:common|frequent|typical) (?:bug|error|mistake|pitfall)|\b(?:do not|don't|never) (?:do|use|write) (?:it|this)"
    r"|\b(?:buggy|incorrect|wrong) (?:approach|code|implementation|solution|version|way)|what not to do"
    r"|\b(?:would|will) (?:be incorrect|be wrong|fail|not work)\W*+$|^\W*+(?:bad|buggy|incorrect|wrong)\W*+$",
    re.IGNORECASE,
)
# With one of these, the warning may be about an earlier block, and this block may be the remedy.
_LOOKS_BACK = re.compile(
    r"[,;]|\b(?:above|avoid\w*|better|correct\w*|earlier|first|fix\w*|handl\w*|instead|my|new|now|original|otherwise"
    r"|previous|right|so|that|was|we|without)\b",
    re.IGNORECASE,
)
_EXIT_ON_SAME_LINE = re.compile(r"(?<=:)(?=return|raise|break|continue)")


def quotations(listings: list[Listing], places: Sequence[int], name: str | None = None) -> set[int]:
    """The `places` that quote an earlier one. With a `name`, only its definitions are compared."""
    parts = {at: _definitions(listings[at], name) for at in [*places[:1], *places[-MAX_COMPARED:]]}
    rows = {at: _comparable_lines(statements) for at, statements in parts.items()}
    found = set[int]()
    for at, statements in parts.items():
        earlier = (each for each in reversed(parts) if each < at and each not in found)
        original = next((each for each in earlier if _is_subsequence(rows[at], rows[each])), None)
        if original is not None and _is_quotation(statements, parts[original], listings[at].block.intro):
            found.add(at)
    return found


def is_quoted_from(later: Statement, earlier: Statement, intro: str) -> bool:
    """Whether a later definition only quotes an earlier one. `intro` is the prose before the later one's block."""
    return _is_subsequence(_comparable_lines([later]), _comparable_lines([earlier])) and _is_quotation(
        [later], [earlier], intro
    )


def quotes_body(listings: list[Listing], place: int, name: str) -> bool:
    """Whether a block gives the function's header with only some lines of an earlier body, and so lacks its end."""
    later = _definitions(listings[place], name)
    function = _functions_by_name(later).get(name)
    if function and always_exits(function.body) and not has_omission(joined(later)):
        return False
    rows = [row for row in _comparable_lines(later) if not _HEADER.match(row)]
    bodies = (each.statements for each in listings[:place][:MAX_COMPARED] if any(map(leaves_function, each.statements)))
    return any(_is_subsequence(rows, _comparable_lines(body)) for body in bodies)


def has_omission(source: str) -> bool:
    """Whether the source has `...`, or a comment to that effect, in place of some of its lines."""
    return any(_OMISSION.search(line.text) for line in logical_lines(source) if _is_blank(line.bare))


def _is_blank(bare: str) -> bool:
    return not bare or bool(_OMISSION.match(bare))


def is_counterexample(listing: Listing) -> bool:
    """Whether the sentence before a block, or its opening comment, says that this is how not to do it."""
    sentence = re.split(r"[.!?] |\n", listing.block.intro)[-1]
    opening = listing.block.code.lstrip().partition("\n")[0]
    labels = []
    if sentence.rstrip("*").endswith(":"):
        labels.append(sentence)
    if opening.startswith("#"):
        labels.append(opening)
    return any(_WARNS.search(label) and not _LOOKS_BACK.search(label) for label in labels)


def _definitions(listing: Listing, name: str | None) -> list[Statement]:
    return [each for each in listing.statements if name is None or each.binds & {name, "Solution"}]


def _comparable_lines(statements: list[Statement]) -> list[str]:
    """Lines without what a quotation changes freely: layout, comments, docstrings and the signature."""
    rows = []
    for line in logical_lines(joined(statements)):
        if header := _HEADER.match(line.bare):
            rows.append(header[0])
        elif line.bare.strip("\x01") not in ("", "pass") and not _is_blank(line.bare):
            rows += _EXIT_ON_SAME_LINE.split("".join(without_comment(line.text).split()).replace("'", '"'))
    return rows


def _is_subsequence(rows: list[str], whole: list[str]) -> bool:
    """Whether `rows` are some of the lines of `whole`, though not all, in their order."""
    remaining = iter(whole)
    return len(rows) < len(whole) and all(row in remaining for row in rows)


def _is_quotation(later: list[Statement], earlier: list[Statement], intro: str) -> bool:
    """Whether statements that only leave out lines of earlier ones quote them, rather than correct them."""
    if has_omission(joined(later)) or _cannot_stand_alone(later, earlier):
        return True
    if _REVISES.search(intro):
        return False
    part = "\n".join(_comparable_lines(later))
    whole = "\n".join(_comparable_lines(earlier))
    is_stretch = f"\n{part}\n" in f"\n{whole}\n"
    return is_stretch or bool(_EXPLAINS.search(intro))


def _cannot_stand_alone(later: list[Statement], earlier: list[Statement]) -> bool:
    """Whether the later code does not parse, lacks a name or a method that it had, or no longer always returns."""
    if not all(each.node for each in later) or not free_names(later) <= free_names(earlier):
        return True
    quoted = _functions_by_name(later)
    whole = _functions_by_name(earlier)
    if any(always_exits(whole[name].body) and not always_exits(quoted[name].body) for name in quoted.keys() & whole):
        return True
    return bool(quoted) and any(is_method(whole[name]) for name in whole.keys() - quoted.keys())


def _functions_by_name(statements: list[Statement]) -> dict[str, Function]:
    nodes = (node for each in statements if each.node for node in ast.walk(each.node))
    return {node.name: node for node in nodes if isinstance(node, Function)}
