"""Statements of a test that look like checks and are none."""

import ast
from collections.abc import Iterator

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.syntax import blocks, is_inert

_OF_MOCKS = ("assert_called", "assert_not_", "assert_any_", "assert_has_", "assert_awaited")


def slips_in(test: ast.stmt) -> Iterator[tuple[ast.stmt, str]]:
    if isinstance(test, Function) and all(map(is_inert, test.body)):
        yield test, "the test is empty"
    yield from _slips_under(test, may_await_error=False)


def _slips_under(holder: ast.stmt, may_await_error: bool) -> Iterator[tuple[ast.stmt, str]]:
    for statement in (statement for block in blocks(holder) for statement in block):
        match statement:
            case ast.Expr(ast.Compare()) if not may_await_error:
                yield statement, "it compares, but has no `assert`"
            case ast.Return(ast.Compare()):
                yield statement, "it returns its comparison, and nothing looks at what a test returns"
            case ast.Expr(ast.Attribute(attr=name)) | ast.Assert(ast.Attribute(attr=name)) if name.startswith(
                _OF_MOCKS
            ):
                yield statement, f"{name} is never called"
            case ast.Expr(ast.Call(ast.Attribute(attr="assertTrue"), [first, ast.Constant(int() | float())])) if (
                not isinstance(first, ast.Compare)
            ):
                yield statement, "assertTrue takes its second argument for a message, and compares nothing with it"
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                pass
            case _:
                yield from _slips_under(statement, may_await_error or isinstance(statement, ast.With | ast.Try))
