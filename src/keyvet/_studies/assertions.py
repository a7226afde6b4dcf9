"""Find the assertions in a reply, wherever they stand."""

import ast
import re
from collections.abc import Iterator

from keyvet._languages.python.parsing import parse
from keyvet._languages.python.replies.lines import logical_lines
from keyvet._languages.python.suites.source import Source

_BULLET = r"(?:[-*]|\d++[.)]) ++"
_MARKED_UP = re.compile(
    rf"^[ \t]*+(?:{_BULLET}(?P<plain>assert\b.*)|(?:{_BULLET})?`(?P<quoted>assert [^`\n]++)`.*)", re.MULTILINE
)


def without_list_marks(answer: str) -> str:
    """An assertion that is an item of a list, or stands in backticks, would be taken for prose."""
    return _MARKED_UP.sub(lambda found: found["plain"] or found["quoted"], answer)


def assertions_in(answer: str) -> Iterator[str]:
    """Each as an `assert` statement, without its message."""
    for line in logical_lines(without_list_marks(answer)):
        match parse(text := line.text.strip()):
            case ast.Module(body=[ast.Assert(test=test)]):
                yield f"assert {_text_of(test, text)}"
            case ast.Module(body=[ast.Expr(ast.Call(ast.Attribute(attr=method), args=[first, *rest]))]):
                if method == "assertEqual" and rest:
                    yield f"assert {_text_of(first, text)} == {_text_of(rest[0], text)}"
                elif method in ("assertTrue", "assertFalse"):
                    yield f"assert {'not ' * (method == 'assertFalse')}{_text_of(first, text)}"


def _text_of(expression: ast.expr, source: str) -> str:
    text = Source(source).of(expression)
    return f"({text})" if "\n" in text else text
