"""Split the plain form of a statement into sentences, and pick the mathematics out of each.

A sentence keeps its prose in lower case, with `§0`, `§1` and so on in place of its expressions and its chains of
comparisons. The items of a list share one name: `a_1, a_2, …, a_n` and `a_{i,j}` are both `a_i`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from keyvet._generation.expressions import ARITHMETIC, COMPARISONS, NUMBER, Expression, Operation, parse

_TOKEN = re.compile(
    rf"“[^“”]{{1,60}}”|\$|\n[ ]*\n|{NUMBER.pattern}|[A-Za-z][A-Za-z]*\d?(?:_(?:\{{[^{{}}]{{1,20}}\}}+|\w)|\[\w\])+'?"
    r"|[A-Za-z]+\d?(?:[-'][A-Za-z]+)*|[<>!=]=|\S"
)
_SUBSCRIPTED = re.compile(r"([A-Za-z]+\d?)[_\[](.*)")
_ARTICLES = ("a", "A", "I")
# Prose gets this in front of it, so that the parser of expressions does not take it for a name.
_PROSE = "\0"
_MATH_END = "$"
_SENTENCE_END = "\n"


class Chain(NamedTuple):
    """Comparisons in a row, such as `1 <= l, r <= n`. Each term is a list, and `symbols` stand between the terms."""

    terms: list[list[Expression]]
    symbols: list[str]


class Sentence(NamedTuple):
    """`prose` refers to each of `items` by its index, and `quoted` holds the quoted texts."""

    prose: str
    items: list[Expression | Chain]
    quoted: list[str]
    # For showing to a person.
    text: str


def sentences_in(text: str) -> list[Sentence]:
    tokens = _with_lists_joined(list(_tokens(text)))
    sentences = []
    start = 0
    for end, token in enumerate([*tokens, _SENTENCE_END]):
        if token == _SENTENCE_END:
            if start < end:
                sentences.append(_sentence(tokens[start:end]))
            start = end + 1
    return sentences


def base_of(name: str) -> str:
    return name.partition("_")[0]


def _tokens(text: str) -> Iterator[str]:
    found = list(_TOKEN.finditer(text))
    texts = ["", *(each[0] for each in found), ""]
    is_math = False
    previous = ""
    for at, match in enumerate(found):
        before, token, after = texts[at : at + 3]
        if token == "$":
            is_math = not is_math
            if not is_math and after not in COMPARISONS:
                yield _MATH_END
            previous = ""
            continue
        if token.isspace():
            is_math = False
            token = _SENTENCE_END
        elif token == "." and not is_math and not (before in ("e", "g") or after[:1].islower()):
            token = _SENTENCE_END
        elif token == "=":
            token = "=="
        elif token[0].isalpha():
            token = _name(token) if _is_name(token, before, after, is_math) else _PROSE + token
        is_adjacent = (is_math and len(token) == 1) or (at > 0 and found[at - 1].end() == match.start())
        if is_adjacent and _is_product(previous, token):
            yield "*"
        yield token
        previous = token


def _is_name(token: str, before: str, after: str, is_math: bool) -> bool:
    if not token.isascii() or not re.fullmatch(r"[\w{}\[\],+ -]+'?", token):
        return False
    if _SUBSCRIPTED.fullmatch(token) or (token in ("min", "max") and after in ("(", "{")):
        return True
    if not token.isidentifier():
        return False
    is_compared = after in (*COMPARISONS, "=") or before in (*COMPARISONS, "=")
    if is_math or is_compared:
        return True
    if token in _ARTICLES:
        return after in (",", "(", ")", "and", "|", "+", "*", "/") or before in ("|", "+", "*")
    return len(token.rstrip("0123456789")) == 1 and after != "." * (token in "ie") and before != "." * (token in "eg")


def _name(token: str) -> str:
    subscripted = _SUBSCRIPTED.fullmatch(token)
    if not subscripted:
        return token
    subscript = re.sub(r"\W", "", subscripted[2])
    return f"{subscripted[1]}_{'i' if re.search('[ij]', subscript) and len(subscript) <= 3 else subscript}"


def _is_product(left: str, right: str) -> bool:
    """Whether two tokens side by side are multiplied, as in `2n` and `n(n-1)`."""
    if NUMBER.fullmatch(left) or left == ")":
        return right == "(" or right.isidentifier()
    return left.isidentifier() and left not in ("min", "max") and right == "("


def _with_lists_joined(tokens: list[str]) -> list[str]:
    """The tokens with one name in place of each list that has an ellipsis, and words for what stood between."""
    lists = set()
    at = 0
    while "…" in tokens[at:]:
        at = tokens.index("…", at)
        nearby = [*reversed(tokens[max(at - 4, 0) : at]), *tokens[at + 1 : at + 4]]
        base = next((base_of(token) for token in nearby if token.isidentifier() and "_" in token), None)
        if base is None:
            at += 1
            continue
        lists.add(base)
        start, end = _end_of_list(tokens, at, -1, base), _end_of_list(tokens, at, 1, base) + 1
        between = set(tokens[start:end])
        name = [f"{base}_i"]
        if "+" in between:
            name = [f"{_PROSE}sum", f"{_PROSE}of", *name]
        tokens[start:end] = name
        if between & {"<", "<=", ">", ">="}:
            end_of_sentence = tokens.index(_SENTENCE_END, start) if _SENTENCE_END in tokens[start:] else len(tokens)
            words = ["sorted"] if between & {"<=", ">="} else ["strictly", "sorted"]
            tokens[end_of_sentence:end_of_sentence] = [_PROSE + word for word in words]
        at = start + 1
    return [f"{base_of(token)}_i" if "_" in token and base_of(token) in lists else token for token in tokens]


def _end_of_list(tokens: list[str], ellipsis: int, step: int, base: str) -> int:
    """The position of the last item of a list, going one way from its ellipsis."""
    last = at = ellipsis
    while 0 <= at + step < len(tokens):
        at += step
        if tokens[at].startswith(f"{base}_"):
            last = at
        elif tokens[at] not in (",", "+", _MATH_END, *COMPARISONS):
            break
    return last


def _sentence(tokens: list[str]) -> Sentence:
    words = []
    items: list[Expression | Chain] = []
    at = 0
    while at < len(tokens):
        parsed = _chain_at(tokens, at) or parse(tokens, at, ARITHMETIC)
        # A bracket round a whole item belongs to the prose.
        if parsed and not (tokens[at] == "(" and parsed[1] == at + 3):
            words.append(f"§{len(items)}")
            items.append(parsed[0])
            at = parsed[1]
            continue
        if tokens[at] not in (_MATH_END, "*"):
            words.append(tokens[at] if tokens[at].startswith("“") else tokens[at].removeprefix(_PROSE).lower())
        at += 1
    quoted = [token[1:-1] for token in tokens if token.startswith("“") and len(token) > 2]
    text = " ".join(token.removeprefix(_PROSE) for token in tokens if token != _MATH_END)
    return Sentence(" ".join(words).replace("§ ", ""), items, quoted, re.sub(r" (?=[,;:)])|(?<=\() ", "", text))


def _chain_at(tokens: list[str], at: int) -> tuple[Chain, int] | None:
    chain = Chain([], [])
    while True:
        term, end = _term_at(tokens, at, may_be_list=len(chain.terms) < 2)
        if not term:
            return (Chain(chain.terms, chain.symbols[:-1]), at - 1) if len(chain.terms) > 1 else None
        chain.terms.append(term)
        if end == len(tokens) or tokens[end] not in COMPARISONS:
            return (chain, end) if chain.symbols else None
        chain.symbols.append(tokens[end])
        at = end + 1


def _term_at(tokens: list[str], at: int, may_be_list: bool) -> tuple[list[Expression], int]:
    """One term of a chain. It is a list only if that is all of names, and a comparison of size follows it."""
    first = parse(tokens, at, ARITHMETIC)
    if first is None:
        return [], at
    term, end = [first[0]], first[1]
    while may_be_list and is_plain(term[-1]) and tokens[end : end + 1] == [","]:
        following = parse(tokens, end + 1, ARITHMETIC)
        if following is None:
            break
        term.append(following[0])
        end = following[1]
    if all(map(is_plain, term)) and end < len(tokens) and tokens[end] in ("<", "<=", ">", ">="):
        return term, end
    return [first[0]], first[1]


def is_plain(expression: Expression) -> bool:
    """Whether it is a name alone, or the absolute value of one."""
    if isinstance(expression, Operation) and expression.symbol == "abs":
        expression = expression.operands[0]
    return isinstance(expression, str)
