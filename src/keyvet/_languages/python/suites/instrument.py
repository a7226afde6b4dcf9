"""Write a suite again so that it reports each step as it runs, and can be told to leave some out."""

import ast
from collections.abc import Iterable
from typing import Any

from keyvet._guest.program.loading import MODULE_NAME
from keyvet._guest.suite import recorder
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.binding import Binding, required_parameters
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.parametrize import Use
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import binds, dotted

_LEAVES = (ast.Constant, ast.Name, ast.expr_context, ast.operator, ast.unaryop, ast.cmpop)


def instrument(
    tree: ast.Module, steps: list[PythonStep], rows: dict[int, PythonRow], binding: Binding, has_framework: bool
) -> tuple[str, str]:
    """The suite, and what follows it: a call to each `check` or test function that it has not itself entered."""
    rewriter = _Rewriter(steps, rows, binding)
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
    is_due = f"callable(globals().get({function.name!r})) and {function.name!r} not in {recorder.NAME}.entered"
    return f"if {is_due}:\n    with {recorder.NAME}.test(): {call}"


def _report(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(recorder.NAME), method), list(arguments), [])


class _Rewriter:
    def __init__(self, steps: list[PythonStep], rows: dict[int, PythonRow], binding: Binding) -> None:
        self._steps = {step.node: step for step in steps}
        self._rows = rows
        self._binding = binding
        self._entry_point = binding.entry_point
        self._operands: dict[ast.AST, str] = {}
        self._claims: dict[ast.AST, PythonClaim] = {}
        self._tables: dict[ast.AST, Use] = {use.source: use for row in rows.values() for use in row.uses}
        self._cells: dict[ast.AST, PythonRow] = {cell: row for row in rows.values() for cell in row.cells}
        builders = [(use.builder, use) for use in self._tables.values() if use.builder]
        self._inputs: dict[ast.AST, Use] = {builder.generators[0].iter: use for builder, use in builders}
        self._built: dict[ast.AST, Use] = {builder.elt: use for builder, use in builders}
        checks = [step.check for step in steps if step.check]
        self._folded = {name: setting for check in checks for name, setting in check.folded.items()}
        self._folded_away = set(self._folded.values())
        for claim in (claim for check in checks for claim in check.claims):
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
        if node in self._folded:
            return ast.NamedExpr(ast.Name(dotted(node), ast.Store()), self.copied(self._folded[node].value))
        new: Any = node
        if not isinstance(node, _LEAVES):
            new = type(node)(**{name: self.copied(value) for name, value in ast.iter_fields(node)})
        if node in self._operands:
            new = _report(self._operands[node], new)
        if node in self._binding.guards:
            new = _report(str(self._binding.guards[node]), new)
        if row := self._cells.get(node):
            new = _cell(ast.Constant(row.number), row.values, new)
        if use := self._built.get(node):
            new = _cell(ast.Attribute(ast.Name(recorder.NAME), "row_being_built"), use.readers, new)
        if use := self._inputs.get(node):
            new = _report("inputs", _row_numbers(use), new)
        if node in self._tables:
            new = _numbered(new, self._tables[node])
        if claim := self._claims.get(node):
            new = _not(_report("claim", _not(new))) if claim.negated else _report("claim", new)
        return new

    def _statement(self, statement: ast.stmt) -> list[ast.stmt]:
        if statement in self._binding.stand_ins:
            return ast.parse(self._binding.stand_ins[statement]).body
        if statement in self._binding.skipped or statement in self._folded_away:
            return [ast.Pass()]
        body, step = self._rebound(statement), self._steps.get(statement)
        if step is None:
            return body
        number = ast.Constant(step.number)
        if step.number in self._rows and not self._rows[step.number].is_relay:
            body.insert(0, ast.Expr(_report("in_row", number)))
        is_whole = step.awaits_error
        guarded = ast.With([ast.withitem(_report("step", number, ast.Constant(is_whole)))], body)
        return [ast.If(_report("reports" if step.is_report else "runs", number), [guarded], [])]

    def _rebound(self, statement: ast.stmt) -> list[ast.stmt]:
        new = self.copied(statement)
        if isinstance(new, ast.Assert):
            new.msg = None  # it is only for people, and working it out could fail
        if statement in self._binding.drivers:
            new.body.insert(0, ast.parse(f"{recorder.NAME}.entered.add({new.name!r})").body[0])
        if statement in self._binding.imports:
            if "*" in binds(statement):
                return [ast.Pass()]  # the program's names are found without it
            noted = ast.parse(f"{recorder.NAME}.imported.update({sorted(binds(statement))})").body
            return [*(_imported(alias, self._binding) for alias in new.names), *noted]
        if isinstance(statement, ast.ImportFrom) and not binds(statement).isdisjoint({"*", self._entry_point}):
            return [new, *ast.parse(f"globals().pop({self._entry_point!r}, None)").body]
        return [new]


def _imported(alias: ast.alias, binding: Binding) -> ast.stmt:
    if (local := alias.asname or alias.name) in binding.module_aliases:
        return ast.Import([ast.alias(MODULE_NAME, local)])
    return ast.ImportFrom(MODULE_NAME, [alias], 0)


def _numbered(table: ast.expr, use: Use) -> ast.expr:
    width = use.width
    if width is None:
        names = use.target.elts if isinstance(use.target, ast.Tuple | ast.List) else []
        width = 0 if any(isinstance(name, ast.Starred) for name in names) else len(names)
    method = "rows" if use.width is None else "parameters"
    return _report(method, _row_numbers(use), _numbers_of(use.readers), ast.Constant(width), table)


def _cell(row: ast.expr, readers: Iterable[PythonStep], value: ast.expr) -> ast.expr:
    return _report("cell", row, _numbers_of(readers), ast.Lambda(ast.arguments([], [], None, [], [], None, []), value))


def _row_numbers(use: Use) -> ast.expr:
    """As text, which is quicker to compile than a list."""
    return ast.Constant(" ".join(map(str, use.rows)))


def _numbers_of(steps: Iterable[PythonStep]) -> ast.expr:
    return ast.List([ast.Constant(step.number) for step in steps])


def _not(node: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), node)
