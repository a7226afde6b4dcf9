"""Keep a program from failing for what is wrong with its prompt's stub.

Published stubs are often never run. They annotate with `List` and do not import it, name a `TreeNode` that only a
comment defines, or import what does not exist. A body that continues such a stub, or a reply that copies its signature,
is not to blame. So what the prompt itself uses is supplied, or made harmless. Other names must be the program's own.
"""

import ast
import builtins
import re
import textwrap
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from itertools import accumulate

from keyvet._languages.python.parsing import Definition, Function, parse, split_lines
from keyvet._languages.python.replies.statements import (
    Statement,
    bound_names,
    futures_first,
    split_statements,
    statements_of,
)

# Where a stub's names are looked for, in this order. Importing these has no side effect.
_MODULES = (
    *("collections", "typing", "functools", "itertools", "heapq", "bisect", "math", "dataclasses", "enum", "abc"),
    *("fractions", "decimal", "pathlib", "contextlib", "collections.abc"),
)
# An import from one of these is checked against the module itself.
CHECKED_MODULES = frozenset({*_MODULES, "copy", "datetime", "operator", "random", "re", "string", "sys", "time"})
_WHOLE_MODULES = {
    **{name: f"import {name}" for name in (*CHECKED_MODULES - {"datetime"}, "json", "os")},
    "np": "import numpy as np",
    "pd": "import pandas as pd",
}
_TYPES = {
    **{name: value for name, value in vars(builtins).items() if isinstance(value, type)},
    **{name: getattr(typing, name) for name in typing.__all__},
}
# Contest sites describe their node classes in a comment or a string.
_CLASS = re.compile(r"^([ \t]*+)class (\w++).*\n(?:\1[ \t].*\n)++", re.MULTILINE)

# The source to put in the place of each node.
_Replacements = dict[ast.expr | ast.stmt, str]


@dataclass(frozen=True)
class _Stub:
    """The names and annotations that a prompt's code uses, and so vouches for, with the mends for its faults."""

    names: frozenset[str]
    annotations: frozenset[str]
    # The text of each import that fails, and of what is left of it.
    imports: dict[str, str]
    # Code that defines a name which the prompt lacks.
    supplies: dict[str, str]


def with_stub_mended(program: str, code: str) -> str:
    """The program, with the faults that it has from the prompt's `code` made harmless."""
    try:
        if _needs_no_mending(code):
            return program
        return _mend(program, _read_stub(code))
    except RecursionError:  # an annotation that is too deep to write out
        return program


@lru_cache(maxsize=64)
def _needs_no_mending(code: str) -> bool:
    """Whether the prompt has only imports and functions, and they load.

    A class or a variable is not enough to be sure of, since the program may annotate with it and leave it out.
    """
    if not code:
        return True
    if not all(each.is_import or isinstance(each.node, Function) for each in statements_of(code)):
        return False
    stub = _read_stub(code)
    return not stub.supplies and _mend(code, stub) == code


@lru_cache(maxsize=64)
def _read_stub(code: str) -> _Stub:
    statements = statements_of(code)
    tree = parse(code) or ast.Module([], [])
    imports = {}
    for node in _imports_in(tree):
        working = _working_part(node)
        if working != ast.unparse(node):
            imports[ast.unparse(node)] = working
    failing = [each for each in statements if each.node and each.is_import and ast.unparse(each.node) in imports]

    names = {name for each in statements for name in each.uses} | bound_names(failing)
    # A class may annotate with its own name, which does not exist yet.
    for annotation in _annotations(tree):
        names.update(node.id for node in ast.walk(annotation) if isinstance(node, ast.Name))

    bound = set(vars(builtins)) | bound_names(each for each in statements if each not in failing)
    uncommented = re.sub(r"(?m)^[ \t]*+#", "", code)
    classes = {found[2]: textwrap.dedent(found[0]) for found in _CLASS.finditer(uncommented)}
    offers = {name: classes.get(name) or _import_of(name) for name in names.union(classes) - bound}
    supplies = {name: text for name, text in offers.items() if text and parse(text)}
    return _Stub(frozenset(names), frozenset(map(ast.unparse, _annotations(tree))), imports, supplies)


def _imports_in(tree: ast.Module) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]


def _working_part(node: ast.Import | ast.ImportFrom) -> str:
    """The import without the names that it cannot give. Another library's names cannot be checked here."""
    if isinstance(node, ast.Import):
        names = [each for each in node.names if each.name in _MODULES or each.name.rpartition(".")[0] not in _MODULES]
        return ast.unparse(ast.Import(names)) if names else "pass"
    if node.level or node.module == "solution":
        return "pass"
    names = node.names
    if node.module in CHECKED_MODULES:
        names = [each for each in names if each.name in ("*", "abc") or hasattr(import_module(node.module), each.name)]
    return ast.unparse(ast.ImportFrom(node.module, names, 0)) if names else "pass"


def _import_of(name: str) -> str:
    """The line that imports a well-known name, or "" for any other name."""
    if name in _WHOLE_MODULES:
        return _WHOLE_MODULES[name] + "\n"
    for module in map(import_module, _MODULES):
        if name in getattr(module, "__all__", vars(module)):
            return f"from {module.__name__} import {name}\n"
    return ""


def _mend(program: str, stub: _Stub) -> str:
    tree = parse(program, whole=True)
    if not tree:
        return program
    working_imports: _Replacements = {}
    for node in _imports_in(tree):
        text = ast.unparse(node)
        if text in stub.imports:
            working_imports[node] = stub.imports[text]
    source = _apply(program, working_imports)

    own = statements_of(source)
    statements = futures_first([*_missing_definitions(own, stub), *own])
    defined_anywhere = {*vars(builtins), *bound_names(statements)}
    defined_so_far = set(vars(builtins))
    sources = []
    for statement in statements:
        edits: _Replacements = {}
        if statement.node:
            edits = _quote_annotations(statement.node, stub, defined_so_far)
            if "*" not in defined_anywhere:
                edits |= _stand_ins(statement.node, stub.names - defined_anywhere)
        sources.append(_apply(statement.source, edits))
        defined_so_far |= _surely_bound(statement)
    mended = "".join(sources)
    if mended != source and parse(mended, whole=True):
        return mended
    return source


def _missing_definitions(statements: Sequence[Statement], stub: _Stub) -> list[Statement]:
    """Definitions of the names that the prompt lacks, and that the program uses before it defines them."""
    early: set[str] = set()
    bound: set[str] = set()
    for statement in statements:
        early |= statement.uses - bound
        bound |= _surely_bound(statement)
    defined = bound_names(each for each in statements if each.is_definition)
    texts = sorted((stub.supplies[name] for name in (early - defined) & stub.supplies.keys()), reverse=True)
    return split_statements("".join(texts)) if texts else []


def _surely_bound(statement: Statement) -> frozenset[str]:
    match statement.node:
        case ast.ImportFrom(module="typing", names=[ast.alias(name="*")]):
            return frozenset(typing.__all__)
        case ast.Try():
            return frozenset()
    return statement.binds


def _annotations(root: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(root):
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if annotation:
            yield annotation


def _quote_annotations(root: ast.stmt, stub: _Stub, known: set[str]) -> _Replacements:
    """Turn the prompt's annotations that would fail into strings, which Python does not evaluate."""
    edits: _Replacements = {}
    for annotation in _annotations(root):
        text = ast.unparse(annotation)
        unknown = [node for node in ast.walk(annotation) if isinstance(node, ast.Name) and node.id not in known]
        theirs = [node for node in unknown if node.id in stub.names]
        if theirs != unknown:  # the program's own names must still fail
            edits |= {node: repr(node.id) for node in theirs}
        elif theirs or (text in stub.annotations and not _is_type(annotation)):
            edits[annotation] = repr(text)
    return edits


def _is_type(annotation: ast.expr) -> bool:
    """Whether an annotation is sure to evaluate, as `List[int, str]` and `np.Array` are not."""
    try:
        _as_type(annotation)
    except (TypeError, SyntaxError):
        return False
    return True


def _as_type(node: ast.expr) -> typing.Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return _TYPES.get(name, object)
        case ast.Tuple(elts=items):
            return tuple(map(_as_type, items))
        case ast.List(elts=items):
            return list(map(_as_type, items))
        case ast.Subscript(value=ast.Name() as generic, slice=arguments):
            return _as_type(generic)[_as_type(arguments)]
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _as_type(left) | _as_type(right)
    raise TypeError


def _stand_ins(root: ast.stmt, undefined: frozenset[str]) -> _Replacements:
    """Stand-ins for the decorators, defaults and base classes that name what nothing defines."""
    stand_ins: _Replacements = {}
    nodes = [root]
    if isinstance(root, ast.ClassDef):
        nodes += root.body
    for node in nodes:
        if isinstance(node, Definition):
            stand_ins |= dict.fromkeys(node.decorator_list, "(lambda definition: definition)")
        if isinstance(node, Function):
            stand_ins |= dict.fromkeys(filter(None, (*node.args.defaults, *node.args.kw_defaults)), "None")
        elif isinstance(node, ast.ClassDef):
            stand_ins |= dict.fromkeys(node.bases, "*()")
    return {
        node: text
        for node, text in stand_ins.items()
        if any(isinstance(part, ast.Name) and part.id in undefined for part in ast.walk(node))
    }


def _apply(source: str, edits: _Replacements) -> str:
    if not edits:
        return source
    lines = [line.encode() for line in split_lines(source)]  # columns are counted in bytes
    starts = [0, *accumulate(map(len, lines))]
    data = b"".join(lines)
    pieces = []
    done = 0
    for node in sorted(edits, key=lambda node: (node.lineno, node.col_offset)):
        pieces += [data[done : starts[node.lineno - 1] + node.col_offset], edits[node].encode()]
        done = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
    return b"".join([*pieces, data[done:]]).decode()
