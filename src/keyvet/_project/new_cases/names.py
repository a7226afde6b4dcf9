"""Name new cases, after what they call, what is special about the call, and what they check."""

import ast
import re
from collections.abc import Container, Iterator, Sequence
from itertools import chain, count, groupby

from keyvet._languages.python.parsing import parse_expression
from keyvet._languages.python.syntax import called_name, last_part, literal
from keyvet._project.new_cases.candidates import CandidateCase
from keyvet._project.plan import name_or_attribute

MAX_WORDS = 5
MAX_WORD = 14
_PRINTED = {"out": "prints", "output": "prints", "stdout": "prints", "err": "reports", "stderr": "reports"}
_PRINTED |= {"recwarn": "warns", "messages": "logs"}
_FILLERS = {"the", "an", "of", "to", "is", "are", "there", "this", "and", "or", "for", "in", "from", "with"}
_READERS = {"read_text": "file", "iterdir": "folder", "exists": "exists", "getvalue": "buffer"}
_OPERATIONS = {"Eq": "equality", "NotEq": "inequality", "In": "contains", "Subscript": "item", "USub": "negation"}
_OPERATIONS |= {"Lt": "less_than", "LtE": "at_most", "Gt": "greater_than", "GtE": "at_least"}
_PLAIN_VALUE = re.compile(r"-?[\w .-]{1,16}", re.ASCII)


def names_of_call(candidate: CandidateCase, raises: str | None, value: object) -> Iterator[str]:
    """Names for a made-up case, as in `test_slugify_of_none_raises_type_error`, the plainest first."""
    node = parse_expression(candidate.lines(str, "this", "'")[-1])
    if isinstance(node, ast.Call) and called_name(node) == "bool":
        node = node.args[0]
    subject = filter(None, (snake_case(candidate.owner), snake_case(_operation(node))))
    name = "test_" + "_".join(dict.fromkeys(subject))
    if isinstance(node, ast.Call):
        first_argument = _word_for(node.args[0]) if node.args else ""
        if first_argument:
            name += f"_of_{first_argument}"
        if node.keywords:
            name += "_with_" + "_and_".join(option.arg or "" for option in node.keywords[:2])
    start = _words_in(name.removeprefix("test"))
    ending = _words_in(f"raises {raises}" if raises else outcome_of("result", value, False))
    yield _joined(start, ending)
    for call in reversed(candidate.calls):
        yield from (_joined(start, ["of", *_few_words(each).split()], ending) for each in reversed(call.values))


def names_of_replay(test: str, subject: str, variation: str, outcome: str, details: Sequence[str]) -> Iterator[str]:
    """Names for a case that is made from a `test`, as in `test_add_with_verbose_prints_added`, the plainest first.

    A later one also has the words of the test's name, or some `details`, to tell it from another case.
    """
    origin = _words_in(test.removeprefix("test"))
    start = _words_in(subject) or origin[:MAX_WORDS]
    condition, ending = _words_in(variation)[: MAX_WORDS + 2], _words_in(outcome)
    yield _joined(start, condition, ending)
    yield _joined(start, [word for word in origin if word not in (*start, *ending)][:MAX_WORDS], condition, ending)
    for detail in details:
        yield _joined(start, ["of", *_words_in(detail)[:3]], condition, ending)
    yield _joined(origin[: MAX_WORDS + 1], ending)


def outcome_of(expression: str, value: object, is_fragment: bool) -> str:
    """A few words for a check that an expression has a value, or holds a fragment."""
    node = parse_expression(expression)
    match node:
        case ast.Compare(ops=[ast.Is()]):
            return "returns itself"
        case ast.Compare(left=left, ops=[ast.In()], comparators=[whole]):
            return f"{_noun_for(whole)} {'has' if value else 'lacks'} {_few_words(literal(left))}"
        case ast.Call(func=ast.Name(id="len"), args=[whole]):
            return f"{_noun_for(whole) or 'result'} has length {value}"
    noun, words = _noun_for(node), _few_words(value)
    if noun in _PRINTED and isinstance(value, str | bytes | list):
        return f"{_PRINTED[noun]} {words if value else 'nothing'}"
    if not noun:
        return f"{'includes' if is_fragment else 'returns'} {words}" if words else ""
    if not words:
        return noun
    is_single = not is_fragment and not isinstance(value, list | tuple | dict | set)
    return f"{noun} {'is' if is_single or not value else 'has'} {words}"


def _noun_for(node: ast.AST | None) -> str:
    """The attribute, key or reader that an expression ends in, or an empty string for a plain result."""
    match node:
        case ast.Call(func=ast.Name(id="str"), args=[ast.Attribute(attr="value")]):  # of what `pytest.raises` caught
            return "message"
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Subscript(value=inner) | ast.Call(func=ast.Name(id="str" | "list" | "set" | "sorted"), args=[inner]):
            return _noun_for(inner)
        case ast.ListComp(generators=[first]) | ast.GeneratorExp(generators=[first]):
            return _noun_for(first.iter) or name_or_attribute(first.iter)
        case ast.Call(func=ast.Attribute(attr="fetchall" | "fetchone")):
            return "schema" if "sqlite_master" in ast.unparse(node) else "rows"
        case ast.Call(func=ast.Attribute(attr=name)) if name in _READERS:
            return _READERS[name]
    return ""


def _few_words(value: object) -> str:
    if isinstance(value, str | bytes | list | tuple | dict | set) and not value:
        return "empty"
    if isinstance(value, int | float) and value < 0:
        return f"minus {-value}"
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    if isinstance(value, list | tuple | dict | set):
        text = re.sub(r"\\[nrt]", " ", text)
    words = _words_in(re.sub(r"<[^<>]*>", " ", text)) or _words_in(text)
    telling = [word for word in words if 1 < len(word) <= MAX_WORD and word not in _FILLERS] or words[:1]
    return " ".join(list(dict.fromkeys(telling))[:3])[: 3 * MAX_WORD]


def _words_in(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", snake_case(text))


def _joined(*parts: list[str]) -> str:
    """A test's name, with no word twice in a row."""
    return "_".join(word for word, _ in groupby(chain(["test"], *parts)))


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def unused_name(name: str, taken: Container[str]) -> str:
    """The name itself, or with the lowest number from 2 that makes it new."""
    if name not in taken:
        return name
    return next(f"{name}_{number}" for number in count(2) if f"{name}_{number}" not in taken)


def _operation(node: ast.expr | None) -> str:
    match node:
        case ast.Call():
            return last_part(called_name(node))
        case ast.Attribute(attr=name):
            return name
        case ast.Compare(ops=[operator]) | ast.BinOp(op=operator) | ast.UnaryOp(op=operator):
            return _OPERATIONS.get(type(operator).__name__, type(operator).__name__)
    return _OPERATIONS.get(type(node).__name__, "")


def _word_for(node: ast.expr) -> str:
    """A word for an argument that is empty or short and plain, and otherwise an empty string."""
    value = literal(node)
    if isinstance(value, str | list | dict | tuple) and not value:
        return f"empty_{type(value).__name__}"
    if not isinstance(value, str | int | float | None) or not _PLAIN_VALUE.fullmatch(str(value)):
        return ""
    words = re.findall(r"[a-z0-9]+", str(value).lower())
    if not isinstance(value, str) and str(value).startswith("-"):
        words.insert(0, "minus")
    return "_".join(words)
