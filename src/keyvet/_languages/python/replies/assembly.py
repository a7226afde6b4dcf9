"""Make a whole program out of a prompt and what was written after it.

Text that is Python already, alone or after the prompt, is taken as it is written. Any other text is a model's reply,
which is searched for the function that was asked for, then for a body of that function, and then for a script.
Where the tests are known, the program can also be given the functions that it lacks and the prompt or the reply has.
"""

import ast
import re
from collections.abc import Sequence
from functools import lru_cache

from keyvet._languages.python.parsing import Definition, Function, defined_names, first_line, parse, split_lines
from keyvet._languages.python.replies.extraction import MAX_CANDIDATES, extract_body, extract_function, extract_script
from keyvet._languages.python.replies.lines import margin_of, shifted
from keyvet._languages.python.replies.starter import functions_in, opening_of, with_bodies, with_postponed, with_prompt
from keyvet._languages.python.replies.statements import bound_names, is_method, is_stub, split_statements, statements_of
from keyvet._languages.python.replies.stubs import with_stub_mended
from keyvet._languages.python.suites.entry import missed_calls, most_missed, most_tested
from keyvet._languages.python.suites.preloaded import names_used_and_bound
from keyvet._languages.replies.blocks import answer_of, code_blocks
from keyvet._languages.replies.special_tokens import all_turns

# What is left of a fence whose backticks were stripped. It parses, as a name. Quotes may stand for the backticks.
_LANGUAGE_LABEL = re.compile(r"\s*+(?:'''|\"\"\")?python3?\r?\n")
# A marker such as `[DONE]`, `<file_sep>` or `END` may parse too, as a list, a comparison or a name.
_MARKER_WORD = re.compile(r"(?<=\[)(?:[A-Z_\d]{3,}+|begin|done)(?=\])|(?<=<)\w++(?=>)|^[A-Z_]{3,}+$", re.MULTILINE)
_TEST_NAME = re.compile(r"main|test(?:_\w*|[A-Z\d]\w*|s)?")


@lru_cache(maxsize=64)
def prompt_code(prompt: str) -> str:
    """The prompt as a module that parses, or nothing if it is prose."""
    for ending in ("\n", "\n    pass\n", "\n        pass\n"):
        if _is_code(prompt + ending):
            return prompt + ending
    code = with_bodies(prompt) if "def " in prompt else ""
    return code if _is_code(code) else ""


def _is_code(text: str) -> bool:
    tree = parse(text)
    return bool(tree and any(not isinstance(statement, ast.Expr | ast.AnnAssign) for statement in tree.body))


def complete(prompt: str, text: str, entry_point: str | None, is_script: bool = False) -> str:
    """The whole program that `text` stands for.

    `text` is a body that continues the prompt, a program that may need the prompt's imports, or a model's reply.
    `is_script` says that the program is known to be judged by what it prints.
    """
    name = entry_point or _asked_function(prompt)
    program = None
    if not _LANGUAGE_LABEL.match(text):
        program = _from_python(prompt, text, name)
    if program is None or _has_marker(program, text):
        program = _from_reply(prompt, text, name, is_script)
    if not program.startswith(prompt.rstrip()):
        program = with_postponed(program, prompt_code(prompt), is_script)
    header = header_in(prompt, name) if name else prompt
    return with_stub_mended(program, prompt_code(header))


def _has_marker(program: str, text: str) -> bool:
    """Whether the text holds what looks like a marker, and the program defines no such name."""
    words = set(_MARKER_WORD.findall(text))
    if not words:
        return False
    used, bound = names_used_and_bound(program)
    return not words.isdisjoint(used - bound)


def _from_reply(prompt: str, reply: str, name: str | None, is_script: bool) -> str:
    """The program in a reply. If there is none, the reply itself is left to fail."""
    code = prompt_code(prompt)
    if _stops_within_line(prompt) or (code and not name):
        # There is no body to indent, so the answer can only follow the prompt as it is.
        answer = answer_of(reply, code)
        if answer != reply and answer.strip() and parse(prompt + answer, whole=True):
            return _from_python(prompt, answer, name) or prompt + answer
    if name:
        program = _from_function(code, reply, name, is_script) or _from_body(prompt, reply, name)
        if program:
            return program
    script = extract_script(reply, code, is_script)
    if script:
        return with_prompt(code, script, name)
    return prompt + reply if code else reply


def _from_function(code: str, reply: str, name: str, is_script: bool) -> str | None:
    found = extract_function(reply, name, code)
    if not found:
        return None
    if is_script:  # its calls of the function are no examples
        found = extract_script(reply, code, is_script) or found
    return with_prompt(code, found, name)


def _from_body(prompt: str, reply: str, name: str) -> str | None:
    header = header_in(prompt, name)
    if not header:
        return None
    code = prompt_code(header)
    opening = opening_of(header, code, name)
    found = extract_body(reply, opening or header, name, code)
    if found and opening:
        return with_prompt(code, found, name)
    return found


def _stops_within_line(prompt: str) -> bool:
    last = prompt.rpartition("\n")[2]
    return bool(last.strip()) and "#" not in last and not last.rstrip().endswith((":", '"""', "'''", "pass", "..."))


def _from_python(prompt: str, text: str, name: str | None) -> str | None:
    """The program, if the text is Python already, alone or after the prompt. Such text is not searched for markup."""
    alone = parse(text, whole=True)
    code = prompt_code(prompt)
    if not code and not alone:
        # The prompt may stop in the middle of a statement.
        whole = parse(prompt + text, whole=True) if prompt else None
        if whole and name in defined_names(whole):
            return prompt + text
        return None
    if _is_displaced(text, name):
        return None
    if not code:
        is_body = name and _falls_outside_stub(prompt_code(header_in(prompt, name)) + text, text, name)
        return None if is_body else text
    if alone and (name in defined_names(alone) or "Solution" in defined_names(alone)):
        return with_prompt(code, text, name)

    opening = opening_of(prompt, code, name)
    header = opening or prompt
    if header.rpartition("\n")[2].lstrip().startswith("#") and not re.match(r" \S", text):
        header += "\n"  # or the comment would swallow the body's first line
    attempts = (header + text, f"{header}\n{text}")
    program = next((attempt for attempt in attempts if parse(attempt, whole=True)), None)
    if program is None or (name and _falls_outside_stub(program, text, name)):
        return None
    return with_prompt(code, program, name) if opening else program


def _falls_outside_stub(program: str, text: str, name: str) -> bool:
    """Whether `text` is a body that lost its indentation: it parses after the stub, but some of it lands outside."""
    if margin_of(text):
        return False
    tree = parse(program)
    if not tree:
        return False
    function = next((each for each in reversed(functions_in(tree)) if each.name == name), None)
    own = split_statements(text)
    if not function or any(name in each.binds for each in own):
        return False
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    statements = split_statements(program)
    unbound = parameters - bound_names(statements)
    is_used_outside = any(each.runs and each.uses & unbound for each in statements)
    lost_method = is_method(function) and any(is_method(each.node) for each in own)
    return is_used_outside or lost_method or (is_stub(function) and any(each.runs and each.words for each in own))


def _is_displaced(text: str, name: str | None) -> bool:
    """Whether the text is the function indented, or a method without its class. Each parses, but cannot be called."""
    if f"def {name}(" not in text:
        return False
    tree = parse(shifted(text), whole=True)
    if not tree:
        return False
    functions = [each for each in tree.body if isinstance(each, Function) and each.name == name]
    if margin_of(text):
        return bool(functions) and all(isinstance(each, Function | ast.Import | ast.ImportFrom) for each in tree.body)
    return any(map(is_method, functions))


@lru_cache(maxsize=64)
def header_in(prompt: str, name: str) -> str:
    """What a body continues: the prompt, or the signature that a prompt in prose quotes."""
    if prompt_code(prompt):
        return prompt
    quoted = (shifted(block.code) for block in reversed(code_blocks(answer_of(all_turns(prompt)))))
    return next((code for code in quoted if f"def {name}(" in code and prompt_code(code)), "")


@lru_cache(maxsize=64)
def _asked_function(prompt: str) -> str | None:
    """The prompt's last stub, else its last function that no other calls. Its own tests come last."""
    functions = [each for each in statements_of(prompt_code(prompt)) if isinstance(each.node, Function)]
    subjects = [each for each in functions if is_stub(each.node) or not _TEST_NAME.fullmatch(min(each.binds))]
    called = {name for each in subjects for name in each.uses - each.binds}
    ranked = sorted(subjects or functions, key=lambda each: (is_stub(each.node), each.binds.isdisjoint(called)))
    return min(ranked[-1].binds) if ranked else None


def infer_entry_point(prompt: str, canonical: str, tests: list[str]) -> str | None:
    """The name of the function under test.

    It is what a prompt in code asks for, else the reference's function that tests call most, else the prompt's class.
    """
    if name := _asked_function(prompt):
        return name
    tree = parse(canonical)
    names = defined_names(tree) if tree else []
    if names:
        return max(reversed(names), key=lambda name: sum(test.count(f"{name}(") for test in tests))
    name = most_tested(prompt_code(prompt), tests)
    return name if name == most_missed(tests) else None


_DEFINED = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)


def with_other_tested_functions(program: str, reply: str, tests: Sequence[str]) -> str:
    """Add the other functions that the tests call, which a reply may give each in a block of its own."""
    left_out = set(_DEFINED.findall(reply)) - set(_DEFINED.findall(program))
    if not left_out:
        return program
    for name in sorted(left_out & missed_calls(tests).keys())[:MAX_CANDIDATES]:
        _, bound = names_used_and_bound(program)
        if name not in bound and (code := extract_function(reply, name)):
            program = _prepend(code, program)
    return program


def with_quoted_helpers(program: str, prompt: str, entry_point: str, tests: Sequence[str]) -> str:
    """Add the imports and helpers that a prompt in prose quotes with the function, which a reply need not repeat."""
    if prompt_code(prompt):
        return program
    header = prompt_code(header_in(prompt, entry_point))
    tree = parse(header)
    if not tree:
        return program
    given = [each for each in tree.body if _is_import_or_helper(each, entry_point)]
    lines = split_lines(header)
    code = "".join(line for each in given for line in lines[first_line(each) - 1 : each.end_lineno])
    if not code:
        return program
    used, bound = names_used_and_bound(program)
    _, offered = names_used_and_bound(code)
    needed = used | {"*"}
    helpers = set(defined_names(ast.Module(given, [])))
    if helpers:
        needed |= helpers & missed_calls(tests).keys()
    if offered.isdisjoint(needed - bound):
        return program
    return with_stub_mended(_prepend(code, program), header)


def _is_import_or_helper(statement: ast.stmt, entry_point: str) -> bool:
    """Whether a statement gives the function something, and is neither that function nor an example that calls it."""
    names = {getattr(node, "name", None) or getattr(node, "id", None) for node in ast.walk(statement)}
    return entry_point not in names and isinstance(statement, ast.Import | ast.ImportFrom | ast.Assign | Definition)


def _prepend(code: str, program: str) -> str:
    """Put code before a program, so that the program's own definitions stand, unless the two would not compile."""
    whole = f"{code}\n{program}"
    return whole if parse(whole, whole=True) else program
