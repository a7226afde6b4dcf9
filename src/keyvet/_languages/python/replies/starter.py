"""Decide which of a prompt's starter code goes with a program or a body, and where.

Throughout, `code` is the prompt as a module that parses. Its imports, helpers and constants go before the program. Its
examples are left out, since they would run against the stub, and what needs the finished function waits until after it.
"""

import ast
import builtins
from collections.abc import Sequence, Set
from functools import lru_cache

from keyvet._languages.python.parsing import Function, defined_names, first_line, parse, split_lines
from keyvet._languages.python.replies.lines import logical_lines, shifted
from keyvet._languages.python.replies.listings import DEMO_WORDS, reachable
from keyvet._languages.python.replies.statements import (
    Statement,
    bound_names,
    free_names,
    futures_first,
    is_stub,
    joined,
    split_statements,
    statements_of,
)
from keyvet._languages.python.replies.stubs import CHECKED_MODULES

_OPENERS = ("def ", "async def ", "class ")
_LITERAL_PARTS = (ast.Return, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.UnaryOp, ast.USub, ast.Load)


def with_bodies(prompt: str) -> str:
    """Give `pass` to each definition that has no body, and a colon to one that lacks that too."""
    lines = list(logical_lines(prompt.rstrip() + "\n"))
    texts = [line.text for line in lines]
    places = [at for at, line in enumerate(lines) if line.bare]
    for at, following in zip(places, [*places[1:], None], strict=False):
        line = lines[at]
        if not line.bare.startswith(_OPENERS):
            continue
        is_open = line.bare.endswith(":")
        if not is_open and line.bare.startswith("def ") and parse(f"{line.text.strip()}: pass"):
            texts[at] = line.text.rstrip() + ":\n"
            is_open = True
        if is_open and (following is None or len(lines[following].margin) <= len(line.margin)):
            texts[at] += f"{line.margin}    pass\n"
    return "".join(texts)


def functions_in(tree: ast.Module) -> list[Function]:
    """The functions of a module, and the methods of its classes."""
    members = []
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef):
            members += statement.body
        else:
            members.append(statement)
    return [each for each in members if isinstance(each, Function)]


def is_unwritten(function: Function) -> bool:
    """Whether it is a stub, or has only a docstring and the return of a placeholder such as `None`, `0` or `[]`."""
    *earlier, last = function.body
    if isinstance(last, ast.Return) and all(map(_is_text, earlier)):
        return all(isinstance(node, _LITERAL_PARTS) for node in ast.walk(last))
    return is_stub(function)


def _is_text(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant(value=str())):
            return True
    return False


def with_prompt(code: str, program: str, name: str | None) -> str:
    """A whole program, after what the prompt gives it. The prompt's copy of what it defines is left out."""
    if not code:
        return program
    tree = parse(program, whole=True)
    if not tree:
        return code + program
    written = set(defined_names(tree))
    if name and any(function.name == name for function in functions_in(tree)):
        written.add(name)  # as a method of `Solution`, which a stub of the same name would hide
    rows = set(program.split("\n"))
    given = [each for each in statements_of(code) if not _is_replaced(each, written, rows)]
    whole = _loadable_part(given, written, program, has_examples=name is not None) + program
    if "__future__" in program:
        whole = joined(futures_first(split_statements(whole)))
    return whole if parse(whole, whole=True) else program


def _is_replaced(statement: Statement, written: Set[str], rows: Set[str]) -> bool:
    """Whether the program has its own copy of a statement of the prompt. `rows` are the program's lines."""
    if statement.runs:
        return _reads_or_prints(statement) and set(statement.source.strip().split("\n")) <= rows
    return bool(statement.binds) and statement.binds <= written


def _reads_or_prints(statement: Statement) -> bool:
    return not DEMO_WORDS.isdisjoint(statement.words)


@lru_cache(maxsize=64)
def opening_of(prompt: str, code: str, name: str | None) -> str:
    """The function or class that a body continues, up to where that body begins. Empty if the prompt has none."""
    continued = _function_to_continue(statements_of(code), name)
    if not continued:
        return ""
    function, owner = continued
    lines = split_lines(owner.source)
    start = first_line(function) - 1
    end = function.end_lineno or 0
    if owner.node and owner.node.end_lineno == end:
        end = len(lines)  # with the comments that follow it
    own = lines[start:end]
    placeholder = next((each for each in function.body if not _is_text(each)), None)
    # A prompt may stop just after the word `return`.
    if placeholder and is_unwritten(function) and not prompt.rstrip(" ").endswith("return"):
        head = lines[placeholder.lineno - 1].encode()[: placeholder.col_offset].decode()
        own = [*lines[start : placeholder.lineno - 1], head]
    opening = "".join(lines[:start] + lines[end:] + own).rstrip()
    if prompt.rstrip().endswith(opening.rpartition("\n")[2]):
        # A prompt may end with the indentation of the body's first line, or within a line.
        return opening + prompt[len(prompt.rstrip()) :]
    return opening + "\n"


def _function_to_continue(statements: Sequence[Statement], name: str | None) -> tuple[Function, Statement] | None:
    """The function that a body most likely belongs to, with the top-level statement that holds it."""
    if not statements:
        return None
    owners = {function: each for each in statements for function in _functions_of(each)}
    last = _functions_of(statements[-1])[-1:]
    named = [function for function in owners if function.name == name]
    choices = [
        *filter(is_stub, last),
        *filter(is_unwritten, reversed(named)),
        *(function for function in last if function in named or is_unwritten(function)),
        *filter(is_stub, reversed(owners)),
        *last,
    ]
    if not choices:
        return None
    return choices[0], owners[choices[0]]


def _loadable_part(statements: Sequence[Statement], awaited: Set[str], program: str, has_examples: bool) -> str:
    """The prompt's code without its examples, and without what cannot run before the names in `awaited` are defined.

    A statement that the program has no use for is not allowed to fail it. A prompt that asks for no function is the
    start of a script, so nothing in it is an example.
    """
    if all(each.node is None or _is_harmless(each.node) for each in statements):
        return joined(statements)
    needed = reachable(statements, free_names(split_statements(program)))
    known = {*vars(builtins), *bound_names(statements)}
    stubs = [each for each in statements if any(map(is_stub, _functions_of(each)))]
    unready = {*awaited, *bound_names(stubs)}
    kept = []
    for statement in statements:
        is_needed = not needed.isdisjoint(statement.touches) or "*" in statement.binds
        is_defined = not statement.runs or statement.uses <= known
        is_example = has_examples and statement.runs and not is_needed and _reads_or_prints(statement)
        if statement.node is None or _is_harmless(statement.node):
            kept.append(statement.source)
        elif (
            isinstance(statement.node, ast.Assert)
            or is_example
            or _names_needed_to_load(statement, statements) & unready
        ):
            unready |= statement.binds
        elif isinstance(statement.node, ast.ClassDef) or (is_needed and is_defined):
            kept.append(statement.source)
        else:
            kept.append(_guarded(statement))
    return "".join(kept)


def _is_harmless(node: ast.stmt) -> bool:
    """Whether a statement loads whatever else is defined, or else is one that `stubs.py` mends."""
    match node:
        case ast.Assign(value=value, targets=[ast.Name()]) | ast.Expr(value=value):
            return not any(isinstance(each, ast.Name) for each in ast.walk(value))
        case ast.ImportFrom(module=str(module), level=0):
            return module in {*CHECKED_MODULES, "solution", "__future__"}
        case ast.ClassDef(bases=bases):
            return not bases
        case ast.FunctionDef(decorator_list=[], args=arguments):
            return not any(isinstance(each, ast.Call) for each in ast.walk(arguments))
    return isinstance(node, ast.Import | ast.ImportFrom)


def _names_needed_to_load(statement: Statement, statements: Sequence[Statement]) -> set[str]:
    """The names that may be needed at the moment when the statement runs."""
    if isinstance(statement.node, ast.ClassDef):
        return {node.id for base in statement.node.bases for node in ast.walk(base) if isinstance(node, ast.Name)}
    if statement.is_definition:
        return set()
    return reachable([each for each in statements if each.is_definition], statement.uses)


def with_postponed(program: str, code: str, is_script: bool) -> str:
    """Put after the program those of the prompt's statements that had to wait for it, if there is a use for them.

    A script has a use for the lines that call its functions, unless it has such lines of its own.
    """
    postponed = [each for each in statements_of(code) if _may_wait(each) and each.source.strip() not in program]
    if not postponed:
        return program
    tree = parse(program, whole=True)
    if not tree:
        return program
    own = split_statements(program)
    bound = bound_names(own)
    needed = reachable(postponed, free_names(own)) - bound
    functions = functions_in(tree)
    names = {function.name for function in functions}
    is_driver = is_script and any(each.words & names for each in postponed) and not any(map(is_stub, functions))
    needs_driver = is_driver and not any(each.runs and each.words & names for each in own)

    def is_useful(statement: Statement) -> bool:
        if statement.touches & needed:
            return True
        if statement.runs:
            return needs_driver
        return statement.binds.isdisjoint(bound)

    added = [each for each in postponed if is_useful(each) and _guarded(each) not in program]
    return f"{program}\n{joined(added)}" if added else program


def _may_wait(statement: Statement) -> bool:
    return (statement.runs or isinstance(statement.node, ast.ClassDef)) and not isinstance(statement.node, ast.Assert)


def _guarded(statement: Statement) -> str:
    """The statement in a `try`, so that its failure does not fail the program."""
    # A library that is not installed must still show: that is the task's fault, and the user can mend it.
    handlers = "except ModuleNotFoundError:\n    raise\nexcept Exception:\n    pass\n"
    return f"try:\n{shifted(statement.source, '    ')}{handlers}"


def _functions_of(statement: Statement) -> list[Function]:
    return functions_in(ast.Module([statement.node], [])) if statement.node else []
