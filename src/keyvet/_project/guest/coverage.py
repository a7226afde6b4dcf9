"""Record which statements each test runs, by adding a probe before each one.

The statements directly in a module or a class get none, since they run whenever that does. A mutant's run only has to
tell which functions it enters, so there only the first statement of each function gets one.

A probe sets one byte of a file that is mapped into memory. Each line of the project has a byte of its own, its *slot*.
Unlike a trace function this costs little, leaves debuggers and other tracers alone, and also sees threads, forks and
the Pythons that a test starts.
"""

from __future__ import annotations

import ast
import builtins
import mmap
import os
from base64 import b64encode
from zlib import compress

from .job import WORK

# The builtin through which a probe reaches the map.
NAME = "_keyvet_hits_"
_MAP = os.path.join(WORK, "hits")
_BLOCKS = ("body", "orelse", "finalbody")


class HitMap:
    """The slots of the statements that have run. All the processes of a run share it."""

    def __init__(self, slots: int) -> None:
        with open(_MAP, "a+b") as file:
            file.truncate(slots)
            self._map = mmap.mmap(file.fileno(), slots)
        self._empty = bytes(slots)
        setattr(builtins, NAME, self._map)

    def take(self) -> str | None:
        """The map as compressed text, or None if nothing has run. It is left empty."""
        if self._map.find(b"\1", 0) < 0:
            return None
        hits = self._map[:]
        self._map[:] = self._empty
        return b64encode(compress(hits, 1)).decode()


def add_probes(
    node: ast.AST, first_slot: int, last_slot: int, is_for_functions: bool, is_in_class: bool = False
) -> None:
    """Add the probes to a tree, for every statement or else `for_functions`. Line 0 would have the `first_slot`."""
    is_function = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
    if is_function or isinstance(node, ast.ClassDef):
        is_in_class = not is_function
    if is_function and is_for_functions:
        body = vars(node)["body"]
        body[:1] = _with_probes(body[:1], first_slot, last_slot)
        return
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        add_probes(clause, first_slot, last_slot, is_for_functions, is_in_class)
    for field in _BLOCKS:
        block = getattr(node, field, None)
        if not block:
            continue
        for statement in block:
            add_probes(statement, first_slot, last_slot, is_for_functions, is_in_class)
        # A class may have a namespace that makes up any name that it is asked for.
        if not (is_in_class or is_for_functions or isinstance(node, ast.Module)):
            setattr(node, field, _with_probes(block, first_slot, last_slot))


def _with_probes(block: list[ast.stmt], first_slot: int, last_slot: int) -> list[ast.stmt]:
    probed: list[ast.stmt] = []
    for statement in block:
        probe = _probe(min(first_slot + statement.lineno, last_slot), statement)
        if not probed and isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            probed += (statement, probe)  # a docstring must stay first
        else:
            probed += (probe, statement)
    return probed


def _probe(slot: int, statement: ast.stmt) -> ast.stmt:
    line, column = statement.lineno, statement.col_offset
    at = {"lineno": line, "end_lineno": line, "col_offset": column, "end_col_offset": column}
    index: ast.AST = ast.Constant(slot, **at)  # type: ignore[arg-type]
    if not hasattr(ast, "unparse"):  # Python 3.8
        index = vars(ast)["Index"](index)
    target = ast.Subscript(ast.Name(NAME, ast.Load(), **at), index, ast.Store(), **at)  # type: ignore[arg-type]
    return ast.Assign([target], ast.Constant(1, **at), **at)  # type: ignore[arg-type]
