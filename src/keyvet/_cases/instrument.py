"""Write a suite again so that it reports each step as it runs, and can be told to leave some out."""

import ast
import copy
from typing import Any

from keyvet._cases.binding import Binding, required_parameters
from keyvet._cases.claims import Claim
from keyvet._cases.frameworks import parametrization
from keyvet._cases.rows import Row, parameter_names
from keyvet._cases.steps import Step
from keyvet._cases.syntax import binds
from keyvet._guest import recorder
from keyvet._guest.loading import MODULE_NAME
from keyvet._read.python import Function


def instrument(
    tree: ast.Module, steps: list[Step], rows: dict[int, Row], binding: Binding, has_framework: bool
) -> tuple[str, str]:
    """The suite, and what follows it: a call to each `check` or test function that it has not itself entered."""
    rewriter = _Rewriter(steps, rows, binding, binding.entry_point)
    ours = [function for function in binding.drivers if _can_be_called(function, binding, has_framework)]
    calls = [_call_of(function, binding) for function in ours]
    return ast.unparse(ast.fix_missing_locations(rewriter.copied(tree))), "\n".join(calls)


def _can_be_called(function: Function, binding: Binding, has_framework: bool) -> bool:
    return binding.takes_candidate(function) or not (
        required_parameters(function) or (has_framework and function.name != "check")
    )


def _call_of(function: Function, binding: Binding) -> str:
    call = f"{function.name}({binding.entry_point if binding.takes_candidate(function) else ''})"
    if isinstance(function, ast.AsyncFunctionDef):
        call = f"__import__('asyncio').run({call})"
    # It may have been left out, or the suite may have ended before defining it.
    return f"if callable(globals().get({function.name!r})) and {function.name!r} not in {recorder.NAME}.entered: {call}"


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
            if claim.node is not claim.method:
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
            _number_rows(body[0], ast.List([*numbers]))
        is_whole = step.awaits_error
        guarded = ast.With([ast.withitem(_report("step", number, ast.Constant(is_whole)))], body)
        return [ast.If(_report("runs", number), [guarded], [])]

    def _rebound(self, statement: ast.stmt) -> list[ast.stmt]:
        new = self.copied(statement)
        if isinstance(new, ast.Assert):
            new.msg = None  # it is only for people, and working it out could fail
        if statement in self._binding.drivers:
            new.body.insert(0, ast.parse(f"{recorder.NAME}.entered.add({new.name!r})").body[0])
        if statement in self._binding.imports:
            if "*" in binds(statement):
                return [ast.Pass()]  # the program's names are found without it
            new.module, new.level = MODULE_NAME, 0
        elif isinstance(statement, ast.ImportFrom) and not binds(statement).isdisjoint({"*", self._entry_point}):
            return [new, *ast.parse(f"globals().pop({self._entry_point!r}, None)").body]
        return [new]


def _number_rows(owner: ast.stmt, numbers: ast.List) -> None:
    if isinstance(owner, ast.For):
        owner.iter = _report("rows", numbers, owner.iter)
    elif mark := parametrization(owner):
        names, is_bare = parameter_names(mark)
        mark.args[1] = _report("parameters", numbers, ast.Constant(0 if is_bare else len(names)), mark.args[1])


def _not(node: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), node)
