"""How a suite looks at the results of each function, method and attribute. New scenarios look at no more than that."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import called_name, last_part, walk

_WHOLE_CHECKS = ("assertEqual", "assertEquals", "assertIs", "assertIsNone", "assertTrue", "assertFalse", "approx")
AFTER = " afterwards"
_NUMERIC = ("assertAlmostEqual", "isclose", "round")


class Use(Enum):
    """One way to look at a result, from the loosest to the strictest. A view's value is the function that gives it."""

    # A part or a property of it, or by way of a helper.
    OTHER = "other"
    SET = "set"
    SORTED = "sorted"
    LIST = "list"
    WHOLE = ""


def uses_by_name(plans: Iterable[PythonPlan], entry_point: str | None) -> dict[str, Use]:
    """The loosest way in which the suites compare each name's whole result. One that is never used is left out.

    Under a name with `AFTER` added is the way that they compare the variables which they give it.
    """
    found: defaultdict[str, set[Use]] = defaultdict(set)
    for plan in plans:
        candidates = {each.args.args[0].arg for each in plan.binding.drivers if plan.binding.takes_candidate(each)}
        finder = _UseFinder(plan.tree)
        for node in walk(plan.tree):
            name = _name_of(node)
            if name:
                name = entry_point or name if name in candidates else name
                found[name].update(finder.uses_of(node))
                found[name + AFTER].update(finder.uses_of_arguments(node))
    order = list(Use)
    return {name: min(uses - {Use.OTHER} or uses, key=order.index) for name, uses in found.items() if uses}


def _name_of(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) | ast.Attribute(attr=name, ctx=ast.Load()):
            return name
    return None


class _UseFinder:
    """Follows a result to where it is used, through one variable at most."""

    def __init__(self, tree: ast.Module) -> None:
        self._parents = {child: node for node in walk(tree) for child in ast.iter_child_nodes(node)}

    def uses_of(self, node: ast.AST) -> Iterator[Use]:
        match self._parents.get(node):
            case ast.Call(func=called) if called is node:
                return
            case ast.Assign(targets=[ast.Name(id=variable)]) as assignment:
                yield from map(self._use_of, self._reads_of(variable, assignment))
            case ast.Expr() | None:
                return
            case _:
                yield self._use_of(node)

    def uses_of_arguments(self, node: ast.AST) -> Iterator[Use]:
        if isinstance(node, ast.Call) and isinstance(self._parents.get(node), ast.Expr):
            for given in (*node.args, *(each.value for each in node.keywords)):
                reads = self._reads_of(given.id, node) if isinstance(given, ast.Name) else ()
                yield from (self._use_of(each) for each in reads if each is not given)

    def _reads_of(self, variable: str, near: ast.AST) -> Iterator[ast.Name]:
        for each in walk(self._scope_of(near)):
            if isinstance(each, ast.Name) and each.id == variable and isinstance(each.ctx, ast.Load):
                yield each

    def _scope_of(self, node: ast.AST) -> ast.AST:
        while node in self._parents and not isinstance(node, Function):
            node = self._parents[node]
        return node

    def _use_of(self, node: ast.AST) -> Use:
        match parent := self._parents.get(node):
            case ast.Assert() | ast.UnaryOp(op=ast.Not()) | ast.BinOp(op=ast.Sub()):
                return Use.WHOLE
            case ast.Compare(ops=[ast.Eq() | ast.Is()]):
                return Use.WHOLE
            case ast.Call():
                name = last_part(called_name(parent)) or ""
                if name in ("set", "sorted", "list"):
                    return Use(name)
                if name == "assertCountEqual":
                    return Use.SORTED
                if name in (*_WHOLE_CHECKS, *_NUMERIC) or (name.endswith("Equal") and "Not" not in name):
                    return Use.OTHER if "Greater" in name or "Less" in name else Use.WHOLE
        return Use.OTHER
