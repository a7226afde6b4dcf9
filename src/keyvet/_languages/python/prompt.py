"""Read the code in a task's prompt: the helpers that it gives to suites, and the signature of the entry point.

The task's contract is also made into a program here, since that needs both.
"""

import ast
import copy
import re
import textwrap
import typing
from dataclasses import dataclass
from functools import lru_cache

from keyvet._core.tasks import Task
from keyvet._languages.python.parsing import Definition, Function, defined_names, last_function, parse, top_level
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.syntax import (
    binds,
    called_name,
    is_inert,
    is_main_guard,
    last_part,
    names_in,
    nodes_within,
    walk,
)

CONTRACT_FUNCTION = "keyvet_contract"


@dataclass(frozen=True)
class PromptCode:
    """The finished code in a prompt, such as imports and helpers, which a suite may use as well as the program."""

    statements: tuple[str, ...] = ()
    # The names that those statements bind.
    names: frozenset[str] = frozenset()
    # The helpers that call the entry point.
    callers: frozenset[str] = frozenset()
    # Its classes, other than exceptions.
    classes: frozenset[str] = frozenset()
    # Its variables that hold something which the program could change.
    variables: frozenset[str] = frozenset()
    # These two are as in `CodeAnalysis`.
    contained: bool = True
    packages: tuple[str, ...] = ()


@lru_cache(maxsize=64)
def read_prompt(prompt: str, entry_point: str | None) -> PromptCode:
    body = top_level(prompt_code(prompt))
    # A variable that a function declares global is the program's to change, so the suite must ask the program.
    changing: set[str] = set()
    for node in nodes_within(body):
        if isinstance(node, ast.Global):
            changing.update(node.names)
    kept = [s for s in body if _is_given(s, entry_point) and changing.isdisjoint(binds(s))]
    try:
        statements = tuple(map(ast.unparse, kept))
    except (RecursionError, ValueError):
        return PromptCode()
    analysis = analysis_of("\n".join(statements))
    return PromptCode(
        statements=statements,
        names=frozenset(name for statement in kept for name in _names_given(statement)),
        callers=frozenset(s.name for s in kept if isinstance(s, Definition) and entry_point in names_in(s)),
        classes=frozenset(s.name for s in kept if isinstance(s, ast.ClassDef) and not _is_exception(s)),
        variables=frozenset(name for s in filter(_assigns_container, kept) for name in binds(s)),
        contained=analysis.contained,
        packages=analysis.packages,
    )


def _assigns_container(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return False
    is_constructed = last_part(called_name(statement.value)) in (
        "list",
        "dict",
        "set",
        "defaultdict",
        "deque",
        "Counter",
    )
    return is_constructed or isinstance(statement.value, ast.List | ast.Dict | ast.Set)


def _is_exception(definition: ast.ClassDef) -> bool:
    return any(name.endswith(("Error", "Exception", "Warning")) for name in names_in(*definition.bases))


def _names_given(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.ImportFrom) and statement.module == "typing" and "*" in binds(statement):
        return set(typing.__all__)
    return binds(statement)


def _is_given(statement: ast.stmt, entry_point: str | None) -> bool:
    """Whether a statement is finished code. The entry point is not, nor is any stub left for the program to write."""
    if isinstance(statement, Definition):
        return statement.name != entry_point and not any(_is_stub(node) for node in walk(statement))
    return not (is_inert(statement) or is_main_guard(statement) or isinstance(statement, ast.Expr | ast.Assert))


def _is_stub(node: ast.AST) -> bool:
    if isinstance(node, ast.ClassDef):
        return not node.bases and all(map(is_inert, node.body))
    return isinstance(node, Function) and all(is_inert(s) or "NotImplementedError" in names_in(s) for s in node.body)


def required_names(task: Task) -> frozenset[str]:
    """The names that a program must define: the prompt's stubs, and the reference's definitions that it mentions."""
    reference = task.canonical.source if task.canonical else ""
    return _required_names(task.prompt, reference, task.entry_point)


@lru_cache(maxsize=64)
def _required_names(prompt: str, reference: str, entry_point: str | None) -> frozenset[str]:
    defined: set[str] = set()
    for source in (prompt_code(prompt), reference):
        tree = parse(source)
        if tree:
            defined.update(defined_names(tree))
    defined -= read_prompt(prompt, entry_point).names
    mentioned = [name for name in defined if _mentions_as_code(prompt, name)]
    return frozenset(name for name in mentioned if name != "check" and not name.lower().startswith("test"))


def _mentions_as_code(text: str, name: str) -> bool:
    escaped = re.escape(name)
    return bool(re.search(rf"(?<!\w){escaped}[(`]|class {escaped}\b", text))


def entry_point_parameters(task: Task, *sources: str) -> ast.arguments | None:
    """The entry point's parameters: as the prompt names them, else as the first source that has them does."""
    for source in (prompt_code(task.prompt), *sources):
        statements = top_level(source)
        function = last_function(statements, task.entry_point)
        if function:
            return function.args
        classes = [each for each in statements if isinstance(each, ast.ClassDef) and each.name == "Solution"]
        method = last_function(classes[-1].body, task.entry_point) if classes else None
        if method:
            parameters = copy.deepcopy(method.args)
            if "staticmethod" not in names_in(*method.decorator_list):
                del (parameters.posonlyargs or parameters.args)[:1]
            return parameters
    return None


def parameter_names(task: Task, *sources: str, only_keywords: bool = False) -> tuple[str, ...]:
    """The entry point's positional parameters. `only_keywords` leaves out those that cannot be given by name."""
    if not task.entry_point:
        return ()
    parameters = entry_point_parameters(task, *sources)
    if parameters is None:
        return ()
    if only_keywords:
        return tuple(each.arg for each in parameters.args)
    return tuple(each.arg for each in (*parameters.posonlyargs, *parameters.args))


def contract_program(task: Task, reference: str) -> str | None:
    """A function with the entry point's parameters that raises on an input which the task rules out."""
    parameters = entry_point_parameters(task, reference)
    if not task.contract.strip() or parameters is None:
        return None
    for node in walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    given = read_prompt(task.prompt, task.entry_point)
    body = textwrap.indent(f"{task.contract}\npass", "    ")
    function = f"def {CONTRACT_FUNCTION}({ast.unparse(parameters)}):\n{body}\n"
    # A contract may use the reference's imports and helpers, as it would if it were written inside it.
    return "\n".join([*given.statements, *read_prompt(reference, task.entry_point).statements, function])
