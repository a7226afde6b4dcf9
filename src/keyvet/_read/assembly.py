"""Make a whole program out of a prompt and what was written after it."""

import ast
import textwrap
from functools import lru_cache

from keyvet._read.python import Function, defined_names, parse


@lru_cache(maxsize=64)
def prompt_code(prompt: str) -> str:
    """The prompt as a module that parses, or nothing if it is prose."""
    for ending in ("\n", "\n    pass\n", "\n        pass\n"):
        tree = parse(prompt + ending)
        if tree and any(not isinstance(statement, ast.Expr | ast.AnnAssign) for statement in tree.body):
            return prompt + ending
    return ""


def complete(prompt: str, text: str, entry_point: str | None) -> str:
    """`text` is a body that continues the prompt, or a whole program that may still need the prompt's imports."""
    preamble, alone = prompt_code(prompt), parse(text, whole=True)
    if not preamble:
        return text
    if alone and (entry_point in defined_names(alone) or "Solution" in defined_names(alone)):
        return preamble + text if parse(preamble + text, whole=True) else text
    indented = textwrap.indent(text, "    ")
    attempts = (prompt + text, f"{prompt}\n{text}", f"{prompt}\n{indented}")
    return next((attempt for attempt in attempts if parse(attempt, whole=True)), attempts[0])


def infer_entry_point(prompt: str, canonical: str, tests: list[str]) -> str | None:
    """The last function of a prompt that is code, else the reference's function that the tests call most."""
    if (tree := parse(prompt_code(prompt))) and (functions := [s.name for s in tree.body if isinstance(s, Function)]):
        return functions[-1]
    names = defined_names(tree) if (tree := parse(canonical)) else []
    return max(reversed(names), key=lambda name: sum(test.count(f"{name}(") for test in tests), default=None)
