"""Small questions about a Python program that are answered from its text."""

import ast

from keyvet._languages.python.parsing import defined_names, parse
from keyvet._languages.python.syntax import is_inert, is_main_guard, walk


def lacks_definition(source: str, name: str) -> bool:
    """Whether the program parses, and defines no function or class of this name."""
    tree = parse(source)
    return tree is not None and name not in defined_names(tree)


def only_asserts(source: str, function: str) -> bool:
    """Whether the function returns no value, and says no only by raising."""
    tree = parse(source)
    definitions = [each for each in (tree.body if tree else ()) if getattr(each, "name", "") == function]
    nodes = [node for definition in definitions for node in walk(definition)]
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    return not returns and any(isinstance(node, ast.Assert | ast.Raise) for node in nodes)


def constants_in(source: str) -> list[object]:
    """The constants in a program's logic, and so not those of its docstrings, messages and try-outs."""
    nodes = walk(tree) if (tree := parse(source)) else []
    asides = (n for n in nodes if isinstance(n, ast.stmt) and (is_inert(n) or is_main_guard(n) or type(n) is ast.Raise))
    idle = {inner for aside in asides for inner in walk(aside)}
    return [node.value for node in nodes if isinstance(node, ast.Constant) and node not in idle]
