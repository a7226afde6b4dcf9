"""The plan of a file of tests that pytest runs in its own project. Only its cases, rows and claims are used."""

import ast
import builtins
from collections import defaultdict
from functools import lru_cache

from keyvet._languages.python.parsing import Function, parse, parse_strictly
from keyvet._languages.python.prompt import Prompt
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.rows import find_rows
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import Step, find_steps
from keyvet._languages.python.syntax import (
    binds,
    bound_by,
    called,
    is_inert,
    last_part,
    names_in,
    parametrization,
    walk,
)

_NOT_THE_PROJECTS = frozenset(
    {"self", "cls", "request", "tmp_path", "tmpdir", "monkeypatch", "mocker", "caplog", "recwarn", "subtests"}
)


def plan_in_project(text: str, packages: set[str]) -> Plan:
    """The program is whatever comes from those `packages`, or from a fixture that the file does not define."""
    tree = parse_strictly(text)
    nodes, binding = walk(tree), Binding(None, is_in_project=True)
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.level or (node.module or "").partition(".")[0] in packages):
            binding.names.update(name for alias in node.names for name in bound_by(alias))
        elif isinstance(node, ast.Import):
            ours = [alias for alias in node.names if alias.name.partition(".")[0] in packages]
            binding.names.update(name for alias in ours for name in bound_by(alias))
            binding.module_aliases.update(alias.asname or alias.name for alias in ours)
    functions = [node for node in nodes if isinstance(node, Function)]
    binding.drivers = [function for function in functions if function.name.startswith("test")]
    binding.fixtures = {function.name for function in functions if function.decorator_list}
    given = names_in(*(found[0] for found in map(parametrization, nodes) if found))
    fixtures = {each.arg for test in binding.drivers for each in test.args.args} - given - binding.fixtures
    unbound = names_in(tree) - {name for node in nodes for name in bound_by(node)} - vars(builtins).keys()
    steps = find_steps(tree, binding, Flow(nodes, binding, (fixtures - _NOT_THE_PROJECTS) | unbound))
    return Plan(Source(text), None, tree, binding, Prompt(), steps, find_rows(steps, nodes, binding), None, [])


def functions_in(plan: Plan) -> dict[int, Step]:
    """By their first lines, decorators included, as their code objects have them."""
    return {first_line_of(step.node): step for step in plan.steps if isinstance(step.node, Function)}


def first_line_of(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def constants_by_function(text: str) -> dict[str, list[object]]:
    """Each function's own first, and then those of the helpers and tables that it names."""
    nodes = walk(tree) if (tree := parse(text)) else []
    asides = (n for n in nodes if isinstance(n, ast.stmt) and (is_inert(n) or isinstance(n, ast.Raise)))
    idle = {inner for aside in asides for inner in walk(aside)}
    makers: defaultdict[str, list[ast.AST]] = defaultdict(list)
    for statement in (s for n in nodes if isinstance(n, ast.Module | ast.ClassDef) for s in n.body):
        if isinstance(statement, Function | ast.Assign | ast.AnnAssign):
            for name in binds(statement):
                makers[name] += (node for node in walk(statement) if node not in idle)
    found = {}
    for name in {node.name for node in nodes if isinstance(node, Function)} & makers.keys():
        words = (node.id if isinstance(node, ast.Name) else getattr(node, "attr", "") for node in makers[name])
        near = (node for word in dict.fromkeys([name, *words]) for node in makers.get(word, ()))
        found[name] = list[object](dict.fromkeys(node.value for node in near if isinstance(node, ast.Constant)))
    return found


@lru_cache(16)
def may_vary(text: str) -> bool:
    """Whether it makes a set for more than a test of membership, or draws on chance."""
    nodes = walk(tree) if (tree := parse(text)) else []
    only_searched = {side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators)}
    for node in (node for node in nodes if node not in only_searched):
        match node:
            case ast.Set() | ast.SetComp() | ast.Call(ast.Name("set" | "frozenset" | "hash")):
                return True
            case ast.Import(names) if any("random" in alias.name for alias in names):
                return True
            case ast.ImportFrom(str(module)) if "random" in module:
                return True
            case ast.BinOp(left) if last_part(called(left)) in ("keys", "items"):
                return True
    return False
