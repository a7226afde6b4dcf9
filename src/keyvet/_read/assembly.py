"""Make a whole program out of a prompt and what was written after it."""

import ast
import re
from functools import lru_cache

from keyvet._read.python import Function, defined_names, parse
from keyvet._read.reply.lines import margin_of, shifted
from keyvet._read.reply.markup import answer_of, code_blocks
from keyvet._read.reply.replies import extract_body, extract_function, extract_script
from keyvet._read.reply.statements import is_method

# What is left of a fence whose backticks were stripped. It parses, as a name.
_LANGUAGE_LABEL = re.compile(r"\s*+python3?\r?\n")


@lru_cache(maxsize=64)
def prompt_code(prompt: str) -> str:
    """The prompt as a module that parses, or nothing if it is prose."""
    for ending in ("\n", "\n    pass\n", "\n        pass\n"):
        tree = parse(prompt + ending)
        if tree and any(not isinstance(statement, ast.Expr | ast.AnnAssign) for statement in tree.body):
            return prompt + ending
    return ""


def complete(prompt: str, text: str, entry_point: str | None) -> str:
    """`text` is a body that continues the prompt, a program that may need the prompt's imports, or a model's reply."""
    name = entry_point or _last_function(prompt)
    if (program := _as_written(prompt, text, name)) is not None:
        return program
    if name and (code := extract_function(text, name)):
        return _after_prompt(prompt, code)
    if name and (header := header_in(prompt, name)) and (program := extract_body(text, header, name)):
        return program
    if code := extract_script(text):
        return _after_prompt(prompt, code)
    return prompt + text if prompt_code(prompt) else text


def _as_written(prompt: str, text: str, name: str | None) -> str | None:
    """Text that is Python already, alone or after the prompt, is not searched for markup."""
    if _LANGUAGE_LABEL.match(text):
        return None
    alone = parse(text, whole=True)
    if not prompt_code(prompt):
        if alone:
            return None if _is_displaced(text, name) else text
        # The prompt may stop in the middle of a statement.
        whole = parse(prompt + text, whole=True) if prompt else None
        return prompt + text if whole and name in defined_names(whole) else None
    if _is_displaced(text, name):
        return None
    if alone and (name in defined_names(alone) or "Solution" in defined_names(alone)):
        return _after_prompt(prompt, text)
    return next((attempt for attempt in (prompt + text, f"{prompt}\n{text}") if parse(attempt, whole=True)), None)


def _is_displaced(text: str, name: str | None) -> bool:
    """A whole function that is indented, or a method without its class. Each parses, but could never be called."""
    if f"def {name}(" not in text or not (tree := parse(shifted(text), whole=True)):
        return False
    functions = [each for each in tree.body if isinstance(each, Function) and each.name == name]
    if margin_of(text):
        return bool(functions) and all(isinstance(each, Function | ast.Import | ast.ImportFrom) for each in tree.body)
    return any(map(is_method, functions))


def _after_prompt(prompt: str, code: str) -> str:
    preamble = prompt_code(prompt)
    given, written = parse(preamble), parse(code, whole=True)
    if not given or not written:
        return preamble + code
    # Starter code often names types that only the program imports, so it cannot run first.
    replaced = set(defined_names(written))
    if all(isinstance(each, ast.ClassDef) and each.name in replaced for each in given.body):
        return code
    return preamble + code if parse(preamble + code, whole=True) else code


@lru_cache(maxsize=64)
def header_in(prompt: str, name: str) -> str:
    """What a body continues: the prompt, or the signature that a prompt in prose quotes."""
    if prompt_code(prompt):
        return prompt
    quoted = (shifted(block.code) for block in reversed(code_blocks(answer_of(prompt))))
    return next((code for code in quoted if f"def {name}(" in code and prompt_code(code)), "")


def _last_function(prompt: str) -> str | None:
    tree = parse(prompt_code(prompt))
    return next((each.name for each in reversed(tree.body) if isinstance(each, Function)), None) if tree else None


def infer_entry_point(prompt: str, canonical: str, tests: list[str]) -> str | None:
    """The last function of a prompt that is code, else the reference's function that the tests call most."""
    if name := _last_function(prompt):
        return name
    names = defined_names(tree) if (tree := parse(canonical)) else []
    return max(reversed(names), key=lambda name: sum(test.count(f"{name}(") for test in tests), default=None)
