"""Parse untrusted Python without running it, and without letting it raise or warn."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def split_lines(source: str) -> list[str]:
    """Lines as Python counts them. `str.splitlines` also breaks at form feeds and Unicode separators."""
    return _LINE.findall(source)


def parse_strictly(source: str, whole: bool = False) -> ast.Module:
    """`whole` also finds what only the compiler rejects, such as a `return` outside a function."""
    with _as_syntax_error():
        tree = ast.parse(source)
    if whole:
        compile_strictly(source, "<source>")
    return tree


def compile_strictly(source: str | ast.Module, file: str) -> CodeType:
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
    with suppress(SyntaxError):
        return parse_strictly(source, whole)
    return None


def defined_names(tree: ast.Module) -> list[str]:
    return [statement.name for statement in tree.body if isinstance(statement, Definition)]


def first_line(statement: ast.stmt) -> int:
    """That of its first decorator, if it has any."""
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def described(error: SyntaxError) -> str:
    return f"{error.msg} (line {error.lineno or 1})"
