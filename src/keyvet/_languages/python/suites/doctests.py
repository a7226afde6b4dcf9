"""Recognise a suite whose checks are doctests. They are not cases, so it gives no verdict and is not edited."""

import ast
import re

from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import called, last_part, walk

WHY = "its checks are doctests, which keyvet does not run"
_EXAMPLE = re.compile(r"^[ \t]*>>> ", re.MULTILINE)
_RUNNERS = ("testmod", "testfile", "DocTestSuite", "DocFileSuite", "DocTestRunner", "DebugRunner")


def rests_on_doctests(text: str, tree: ast.Module, steps: list[PythonStep]) -> bool:
    """Not so for a suite with cases of its own and a plain `doctest.testmod()`, which prints and fails nothing."""
    if not _EXAMPLE.search(text):
        return False
    nodes = walk(tree)
    if not any(step.check for step in steps):
        is_in_docstring = any(isinstance(node, ast.Constant) and ">>> " in str(node.value) for node in nodes)
        return "doctest" in text or not is_in_docstring
    plain = {node.value for node in nodes if isinstance(node, ast.Expr) and "raise_on_error" not in ast.dump(node)}
    return any(isinstance(n, ast.Call) and last_part(called(n)) in _RUNNERS and n not in plain for n in nodes)
