"""Small questions about a Python program that are answered from its text."""

import ast

from keyvet._languages.python.parsing import defined_names, parse, top_level
from keyvet._languages.python.syntax import has_return_value, is_inert, is_main_guard, nodes_within, walk


def lacks_definition(source: str, name: str) -> bool:
    """Whether the program parses, and defines no function or class of this name."""
    tree = parse(source)
    return tree is not None and name not in defined_names(tree)


def only_asserts(source: str, function: str) -> bool:
    """Whether a function returns no value, and says no only by raising."""
    definitions = [each for each in top_level(source) if getattr(each, "name", "") == function]
    if any(map(has_return_value, definitions)):
        return False
    return any(isinstance(node, ast.Assert | ast.Raise) for node in nodes_within(definitions))


def constants_in(source: str) -> list[object]:
    """The constants in a program's logic. Those in its docstrings, error messages and main guard are left out."""
    tree = parse(source)
    if tree is None:
        return []
    nodes = walk(tree)
    ignored = nodes_within(filter(_is_outside_logic, nodes))
    return [node.value for node in nodes if isinstance(node, ast.Constant) and node not in ignored]


def _is_outside_logic(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt) and (is_inert(node) or is_main_guard(node) or isinstance(node, ast.Raise))
