"""Write a suite again so that it reports each step as it runs, and can be told to leave some out."""

import ast
import copy
from typing import Any

from keyvet._cases.binding import Binding, takes_candidate
from keyvet._cases.claims import Claim
from keyvet._cases.rows import Row
from keyvet._cases.steps import Step
from keyvet._cases.syntax import binds
from keyvet._guest import recorder
from keyvet._guest.loading import MODULE_NAME
from keyvet._read.python import Function


def instrument(
    tree: ast.Module, steps: list[Step], rows: dict[int, Row], binding: Binding, entry_point: str | None
) -> str:
    rewriter = _Rewriter(steps, rows, binding, entry_point)
    calls = [_call_of(function, entry_point) for function in binding.uncalled]
    return "\n".join([ast.unparse(ast.fix_missing_locations(rewriter.copied(tree))), *calls])


def _call_of(function: Function, entry_point: str | None) -> str:
    call = f"{function.name}({entry_point if takes_candidate(function) else ''})"
    if isinstance(function, ast.AsyncFunctionDef):
        call = f"__import__('asyncio').run({call})"
    return f"if {function.name!r} in globals(): {call}"  # it may have been left out


def _report(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(recorder.NAME), method), list(arguments), [])


class _Rewriter:
    def __init__(self, steps: list[Step], rows: dict[int, Row], binding: Binding, entry_point: str | None) -> None:
        self._steps = {step.node: step for step in steps}
        self._rows = rows
        self._binding = binding
        self._entry_point = entry_point
        self._operands: dict[ast.AST, str] = {}
        self._claims: dict[ast.AST, Claim] = {}
        for claim in (claim for step in steps if step.check for claim in step.check.claims):
            self._claims[claim.node] = claim
            self._operands |= {node: role for role in ("actual", "expected") if (node := getattr(claim, role))}

    def copied(self, node: Any) -> Any:
        """A changed copy; the original tree is still needed, for its positions."""
        if isinstance(node, list):
            if node and isinstance(node[0], ast.stmt):
                return [new for statement in node for new in self._statement(statement)]
            return [self.copied(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        new: Any = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(new, name, self.copied(value))
        if node in self._operands:
            new = _report(self._operands[node], new)
        if claim := self._claims.get(node):
            new = _not(_report("claim", _not(new))) if claim.negated else _report("claim", new)
        return new

    def _statement(self, statement: ast.stmt) -> list[ast.stmt]:
        if statement in self._binding.skipped:
            return [ast.Pass()]
        body, step = self._rebound(statement), self._steps.get(statement)
        if step is None:
            return body
        number = ast.Constant(step.number)
        if step.number in self._rows:
            body.insert(0, ast.Expr(_report("in_row", number)))
        if numbers := [ast.Constant(row.number) for row in self._rows.values() if row.owner is step and row.items]:
            loop: Any = body[0]
            loop.iter = _report("rows", ast.List([*numbers]), loop.iter)
        is_whole = step.check is not None and step.check.raises is not None
        guarded = ast.With([ast.withitem(_report("step", number, ast.Constant(is_whole)))], body)
        return [ast.If(_report("runs", number), [guarded], [])]

    def _rebound(self, statement: ast.stmt) -> list[ast.stmt]:
        new = self.copied(statement)
        if isinstance(new, ast.Assert):
            new.msg = None  # it is only for people, and working it out could fail
        if statement in self._binding.imports:
            if "*" in binds(statement):
                return [ast.Pass()]  # the program's names are found without it
            new.module, new.level = MODULE_NAME, 0
        elif isinstance(statement, ast.ImportFrom) and not binds(statement).isdisjoint({"*", self._entry_point}):
            return [new, *ast.parse(f"globals().pop({self._entry_point!r}, None)").body]
        return [new]


def _not(node: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), node)
