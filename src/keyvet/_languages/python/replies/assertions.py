"""The assertions in a model's reply: as single tests of a function, or as a contract on its parameters."""

import ast
import re
from collections.abc import Iterable, Iterator

from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.replies.lines import logical_lines
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import binds, called_name, names_in, walk

_BULLET = r"(?:[-*]|\d++[.)]) ++"
_MARKED_UP = re.compile(
    rf"^[ \t]*+(?:{_BULLET}(?P<plain>assert\b.*)|(?:{_BULLET})?`(?P<quoted>assert [^`\n]++)`.*)", re.MULTILINE
)


def without_list_marks(answer: str) -> str:
    """Take the bullets and backticks off assertions, which would otherwise be taken for prose."""
    return _MARKED_UP.sub(lambda found: found["plain"] or found["quoted"], answer)


def assertions_in(answer: str) -> Iterator[str]:
    """The assertions of a reply, wherever they stand, each as an `assert` statement without its message."""
    for line in logical_lines(without_list_marks(answer)):
        text = line.text.strip()
        match parse(text):
            case ast.Module(body=[ast.Assert(test=test)]):
                yield f"assert {_text_of(test, text)}"
            case ast.Module(body=[ast.Expr(ast.Call(ast.Attribute(attr=method), args=[first, *rest]))]):
                if method == "assertEqual" and rest:
                    yield f"assert {_text_of(first, text)} == {_text_of(rest[0], text)}"
                elif method == "assertTrue":
                    yield f"assert {_text_of(first, text)}"
                elif method == "assertFalse":
                    yield f"assert not {_text_of(first, text)}"


def _text_of(expression: ast.expr, source: str) -> str:
    text = Source(source).of(expression)
    return f"({text})" if "\n" in text else text


def contract_in(blocks: Iterable[str], entry_point: str, parameters: set[str]) -> str:
    """The statements in a reply's blocks of code that check the entry point's parameters, with what they need.

    A model may wrap its checks in a function, call helpers of its own, or add a solution and tests that nobody asked
    for. So the checks are unwrapped, and what is not about the inputs is dropped. The rest is read from the end: each
    check is kept, and so is each statement that binds a name which a kept one uses. The result is empty if nothing that
    is kept mentions a parameter.
    """
    statements = [each for each in _unwrapped(blocks, parameters) if _is_about_inputs(each, entry_point, parameters)]
    helpers = {each.name for each in statements if isinstance(each, Function) and _has_check(each)}
    kept: list[ast.stmt] = []
    for statement in reversed(statements):
        calls_helper = called_name(statement) in helpers and parameters & names_in(statement)
        is_check = not isinstance(statement, Function) and (_has_check(statement) or calls_helper)
        if is_check or binds(statement) & names_in(*kept):
            kept.insert(0, statement)
    # An import may stand after the check that needs it.
    imports = [each for each in statements if isinstance(each, ast.Import | ast.ImportFrom) and each not in kept]
    kept[:0] = [each for each in imports if binds(each) & names_in(*kept)]
    if parameters.isdisjoint(names_in(*kept)):
        return ""
    return ast.unparse(ast.Module(kept, []))


def _unwrapped(blocks: Iterable[str], parameters: set[str]) -> Iterator[ast.stmt]:
    """The blocks' statements, with the body in place of each function that takes the parameters and checks them."""
    for tree in filter(None, map(parse, blocks)):
        for statement in tree.body:
            if isinstance(statement, Function) and _is_wrapper(statement, parameters):
                yield from statement.body
            else:
                yield statement


def _is_wrapper(function: Function, parameters: set[str]) -> bool:
    return {each.arg for each in function.args.args} == parameters and any(map(_has_check, function.body))


def _has_check(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Assert | ast.Raise) for node in walk(statement))


def _is_about_inputs(statement: ast.stmt, entry_point: str, parameters: set[str]) -> bool:
    """Whether a statement is other than a test, a part of a solution, or a line that sets a parameter to try it."""
    nodes = walk(statement)
    if any(called_name(node) == entry_point for node in nodes) or entry_point in binds(statement):
        return False
    if isinstance(statement, ast.Assign | ast.AnnAssign) and binds(statement) & parameters:
        return bool(parameters & names_in(statement.value))
    return isinstance(statement, Function) or not any(isinstance(node, ast.Return | ast.Yield) for node in nodes)
