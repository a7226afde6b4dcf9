"""Add what a program that was picked out of a reply still lacks, though the prompt or the reply has it."""

import ast
import re
from collections.abc import Sequence

from keyvet._languages.python.parsing import Definition, defined_names, first_line, parse, split_lines
from keyvet._languages.python.replies.assembly import header_in, prompt_code
from keyvet._languages.python.replies.replies import MAX_CANDIDATES, extract_function
from keyvet._languages.python.replies.stubs import with_stub_mended
from keyvet._languages.python.suites.entry import missed_calls
from keyvet._languages.python.suites.preloaded import names_used_and_bound

_DEFINED = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)


def with_other_tested(program: str, reply: str, tests: Sequence[str]) -> str:
    """Add the other functions that the tests call, which a reply may give each in a block of its own."""
    left_out = set(_DEFINED.findall(reply)) - set(_DEFINED.findall(program))
    if not left_out:
        return program
    for name in sorted(left_out & missed_calls(tests).keys())[:MAX_CANDIDATES]:
        _, bound = names_used_and_bound(program)
        if name not in bound and (code := extract_function(reply, name)):
            program = _prepend(code, program)
    return program


def with_quoted(program: str, prompt: str, entry_point: str, tests: Sequence[str]) -> str:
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
