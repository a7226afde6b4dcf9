"""Read a project's file of tests into a plan, and find one's way in its source.

pytest runs the file as it is, so only the plan's cases, rows and claims are used, to explain and edit it.
"""

import ast
import builtins

from keyvet._languages.python.parsing import Function, first_line, parse, parse_strictly
from keyvet._languages.python.prompt import PromptCode
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import find_rows
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import PythonStep, find_steps
from keyvet._languages.python.syntax import (
    bound_by,
    names_in,
    parametrization,
    walk,
)
from keyvet._project.discovery.layout import top_package

_STANDARD_FIXTURES = frozenset(
    {"self", "cls", "request", "tmp_path", "tmpdir", "monkeypatch", "mocker", "caplog", "recwarn", "subtests"}
)


def plan_in_project(text: str, packages: set[str]) -> PythonPlan:
    """Parse a file of tests. The code under test is whatever comes from `packages`, or from another file's fixture."""
    tree = parse_strictly(text)
    nodes = walk(tree)
    binding = Binding(None, is_in_project=True)
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.level or top_package(node.module or "") in packages):
            binding.names.update(name for alias in node.names for name in bound_by(alias))
        elif isinstance(node, ast.Import):
            aliases = [alias for alias in node.names if top_package(alias.name) in packages]
            binding.names.update(name for alias in aliases for name in bound_by(alias))
            binding.module_aliases.update(alias.asname or alias.name for alias in aliases)
    functions = [node for node in nodes if isinstance(node, Function)]
    binding.drivers = [function for function in functions if function.name.startswith("test")]
    binding.fixtures = {function.name for function in functions if function.decorator_list}

    parametrized = names_in(*(found[0] for found in map(parametrization, nodes) if found))
    arguments = {argument.arg for test in binding.drivers for argument in test.args.args}
    outside_fixtures = arguments - parametrized - binding.fixtures - _STANDARD_FIXTURES
    unbound = names_in(tree) - {name for node in nodes for name in bound_by(node)} - vars(builtins).keys()
    steps = find_steps(tree, binding, Flow(nodes, binding, outside_fixtures | unbound))
    return PythonPlan(
        Source(text), None, tree, binding, PromptCode(), steps, find_rows(steps, nodes, binding), None, []
    )


def functions_in(plan: PythonPlan) -> dict[int, PythonStep]:
    """The file's functions by their first lines, which is how their code objects identify them."""
    return {first_line(step.node): step for step in plan.steps if isinstance(step.node, Function)}


def last_line_of(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno


def indent_at(plan: PythonPlan, line: int) -> str:
    text = plan.source.lines[line - 1]
    return text[: len(text) - len(text.lstrip())]


def parse_module(text: str) -> ast.Module:
    """The tree of some source, which is empty if the source does not parse."""
    return parse(text) or ast.Module([], [])


def name_or_attribute(node: ast.AST) -> str:
    """The `x` of `x` or of `thing.x`, and an empty string for any other node."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""
