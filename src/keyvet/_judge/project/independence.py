"""Two references are two opinions on a test only if they differ in the code that the test runs."""

import ast
from collections.abc import Collection

from keyvet._cases.in_project import first_line_of
from keyvet._cases.shape import shape_of
from keyvet._cases.syntax import binds, is_inert, names_in
from keyvet._read.python import Definition, Function, parse


def shape_of_what_ran(text: str, entered: Collection[int]) -> str:
    """`entered` are the first lines of the functions that ran. With none, it is the shape of the whole."""
    tree = parse(text)
    if tree is None or not entered:
        return shape_of(text, None)
    ran = sorted(_functions_that_ran(tree.body, entered), key=lambda function: function.name)
    # The tables and constants that they read, but not the ones that only other functions do.
    loose = [s for s in _outside_functions(tree.body) if not is_inert(s)]
    used: list[ast.stmt] = [*ran]
    for statement in used:
        read = names_in(statement) | {node.attr for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
        used += (found := [each for each in loose if not read.isdisjoint(binds(each))])
        loose = [each for each in loose if each not in found]
    return shape_of(ast.unparse(ast.Module(used, [])), None)


def _functions_that_ran(block: list[ast.stmt], entered: Collection[int]) -> list[Function]:
    nodes = (node for statement in block for node in ast.walk(statement))
    return [node for node in nodes if isinstance(node, Function) and first_line_of(node) in entered]


def _outside_functions(block: list[ast.stmt]) -> list[ast.stmt]:
    inner = (each for s in block if isinstance(s, ast.ClassDef) for each in _outside_functions(s.body))
    return [*(statement for statement in block if not isinstance(statement, Definition)), *inner]
