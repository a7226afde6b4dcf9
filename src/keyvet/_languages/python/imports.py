"""The names that a Python file imports."""

import ast

from keyvet._languages.python.parsing import parse


def imported_names(source: str) -> set[str]:
    """Every name in the source's import statements that could be a module's: `from a.b import c` gives a.b and c.

    Source that does not parse imports nothing.
    """
    tree = parse(source)
    if tree is None:
        return set()
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names.update(alias.name for alias in node.names)
        if isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
    return names
