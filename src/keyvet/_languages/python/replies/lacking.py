"""What a program that was picked out of a reply still lacks, though the prompt or the reply has it."""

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
    """The tests may call several functions, and a reply may give each in a block of its own."""
    left_out = set(_DEFINED.findall(reply)) - set(_DEFINED.findall(program))
    for name in sorted(left_out & missed_calls(tests).keys())[:MAX_CANDIDATES] if left_out else ():
        if name not in names_used_and_bound(program)[1] and (code := extract_function(reply, name)):
            program = _after(code, program)
    return program


def with_quoted(program: str, prompt: str, entry_point: str, tests: Sequence[str]) -> str:
    """A prompt in prose may quote the function with imports and helpers, which a reply need not repeat."""
    header = "" if prompt_code(prompt) else prompt_code(header_in(prompt, entry_point))
    if not (tree := parse(header)):
        return program
    given = [each for each in tree.body if _is_given(each, entry_point)]
    lines = split_lines(header)
    code = "".join(line for each in given for line in lines[first_line(each) - 1 : each.end_lineno])
    if not code:
        return program
    used, bound = names_used_and_bound(program)
    offered = names_used_and_bound(code)[1]
    helpers = set(defined_names(ast.Module(given, [])))
    lacking = (used | {"*"} | (helpers and helpers & missed_calls(tests).keys())) - bound
    return program if lacking.isdisjoint(offered) else with_stub_mended(_after(code, program), header)


def _is_given(statement: ast.stmt, entry_point: str) -> bool:
    """Not the function itself, nor the examples that call it."""
    names = {getattr(node, "name", None) or getattr(node, "id", None) for node in ast.walk(statement)}
    return entry_point not in names and isinstance(statement, ast.Import | ast.ImportFrom | ast.Assign | Definition)


def _after(code: str, program: str) -> str:
    """The program comes last, so that its own definitions stand."""
    whole = f"{code}\n{program}"
    return whole if parse(whole, whole=True) else program
