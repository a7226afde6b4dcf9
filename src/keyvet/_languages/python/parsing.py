"""Parse untrusted Python without running it, and without letting it warn or raise anything unexpected.

This covers source code, and the lists and dicts that a data set stores as Python literals.
"""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from types import CodeType
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def split_lines(source: str) -> list[str]:
    """Lines as Python counts them. `str.splitlines` also breaks at form feeds and Unicode separators."""
    return _LINE.findall(source)


def parse_strictly(source: str, whole: bool = False) -> ast.Module:
    """Parse source, and raise only `SyntaxError`.

    `whole` also finds what only the compiler rejects, such as a `return` outside a function.
    """
    with _as_syntax_error():
        tree = ast.parse(source)
    if whole:
        compile_strictly(source, "<source>")
    return tree


def compile_strictly(source: str | ast.Module, file: str) -> CodeType:
    """Compile source, and raise only `SyntaxError`."""
    with _as_syntax_error():
        return compile(source, file, "exec", dont_inherit=True, optimize=0)


@contextmanager
def _as_syntax_error() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (RecursionError, MemoryError):
        raise SyntaxError("it is nested too deeply to parse") from None
    except ValueError as error:
        raise SyntaxError(str(error)) from None


def parse(source: str, whole: bool = False) -> ast.Module | None:
    """As `parse_strictly`, but source that does not parse gives None."""
    with suppress(SyntaxError):
        return parse_strictly(source, whole)
    return None


def top_level(source: str) -> list[ast.stmt]:
    """The top-level statements of source, or none if it does not parse."""
    tree = parse(source)
    if tree is None:
        return []
    return tree.body


def parse_expression(text: str) -> ast.expr | None:
    """The expression that a text is, if it is one expression and nothing else."""
    match top_level(text.strip()):
        case [ast.Expr(value=expression)]:
            return expression
    return None


def last_function(statements: list[ast.stmt], name: str | None) -> Function | None:
    """The last of the statements that defines a function of this name, which is the one that counts."""
    for statement in reversed(statements):
        if isinstance(statement, Function) and statement.name == name:
            return statement
    return None


def defined_names(tree: ast.Module) -> list[str]:
    """The names of a module's top-level functions and classes."""
    return [statement.name for statement in tree.body if isinstance(statement, Definition)]


def first_line(statement: ast.stmt) -> int:
    """The line that a statement starts on, which is that of its first decorator if it has any."""
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def describe_syntax_error(error: SyntaxError) -> str:
    return f"{error.msg} (line {error.lineno or 1})"


def read_literal(text: str) -> Any:
    """The value of a text that is one literal, as pandas stores a list or a dict. Other text raises `ValueError`."""
    try:
        match parse_strictly(text).body:
            case [ast.Expr(value=expression)]:
                return ast.literal_eval(expression)
    except (SyntaxError, TypeError, RecursionError, OverflowError) as error:
        raise ValueError(error) from None
    raise ValueError("it is not one expression")


def write_literal(value: object) -> str | None:
    """The value as a literal, or None if it holds an integer too long to print or a float that has no literal."""
    try:
        literal = repr(value)
        ast.literal_eval(literal)
    except ValueError:
        return None
    return literal


def has_adjacent_strings(literal: str) -> bool:
    """Whether two strings follow each other with no comma, so that Python would join them into one."""
    tokens = tokenize.generate_tokens(io.StringIO(literal).readline)
    kinds = (token.type for token in tokens if token.type != tokenize.NL)
    return (tokenize.STRING, tokenize.STRING) in pairwise(kinds)
