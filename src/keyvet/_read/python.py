"""Parse untrusted Python without running it, and without letting it raise or warn."""

import ast
import re
import warnings
from contextlib import suppress

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def split_lines(source: str) -> list[str]:
    """Lines as Python counts them. `str.splitlines` also breaks at form feeds and Unicode separators."""
    return _LINE.findall(source)


def parse_strictly(source: str, whole: bool = False) -> ast.Module:
    """`whole` also finds what only the compiler rejects, such as a `return` outside a function."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            if whole:
                compile(source, "<source>", "exec", dont_inherit=True)
            return tree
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
