"""Write a suite again so that it reports each step as it runs, and can be told to leave some out.

The new text calls the recorder in the sandbox. With `R` for the recorder, `assert f(1) == 2` as step 0 becomes:

    if R.runs(0):
        with R.step(0, False):
            assert R.claim(R.actual(f(1)) == R.expected(2))

Tables are wrapped likewise, so that each turn of a loop or a test is known by its row. The text is part of the cache's
keys, so any change to it makes stored runs miss.
"""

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
from keyvet._languages.python.syntax import binds, dotted_name, source_of_tree

_LEAVES = (ast.Constant, ast.Name, ast.expr_context, ast.operator, ast.unaryop, ast.cmpop)


def instrument(
    tree: ast.Module, steps: list[PythonStep], rows: dict[int, PythonRow], binding: Binding, has_framework: bool
) -> tuple[str, str]:
    """The instrumented suite, and the code that follows it, which calls each driver that the suite has not entered."""
    rewritten = _Instrumenter(steps, rows, binding).rewrite(tree)
    calls = [_call_of(driver, binding) for driver in binding.drivers if _can_be_called(driver, binding, has_framework)]
    return source_of_tree(rewritten), "\n".join(calls)


def _can_be_called(driver: Function, binding: Binding, has_framework: bool) -> bool:
    """Whether keyvet calls this driver itself. A framework calls the test functions, if there is one."""
    if binding.takes_candidate(driver):
        return True
    if required_parameters(driver):
        return False
    return driver.name == "check" or not has_framework


def _call_of(function: Function, binding: Binding) -> str:
    argument = binding.entry_point if binding.takes_candidate(function) else ""
    call = f"{function.name}({argument})"
    if isinstance(function, ast.AsyncFunctionDef):
        call = f"__import__('asyncio').run({call})"
    # It may have been left out, or the suite may have ended before defining it.
    is_due = f"callable(globals().get({function.name!r})) and {function.name!r} not in {recorder.NAME}.entered"
    return f"if {is_due}:\n    with {recorder.NAME}.test(): {call}"


def _recorder_call(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(recorder.NAME), method), list(arguments), [])


class _Instrumenter:
    """Copies a tree with the recorder's calls put in. The original is still needed, for its positions."""

    def __init__(self, steps: list[PythonStep], rows: dict[int, PythonRow], binding: Binding) -> None:
        self._steps = {step.node: step for step in steps}
        self._rows = rows
        self._binding = binding

        # Each claim, and its two sides with the name of the recorder's method for each.
        self._claims: dict[ast.AST, PythonClaim] = {}
        self._operands: dict[ast.AST, str] = {}
        # The names whose assignments move into the assertions that read them.
        self._folded: dict[ast.AST, ast.Assign] = {}
        for step in steps:
            if step.check:
                self._folded |= step.check.folded
                for claim in step.check.claims:
                    self._add_claim(claim)
        self._folded_away = set(self._folded.values())

        self._tables: dict[ast.AST, Use] = {use.source: use for row in rows.values() for use in row.uses}
        self._cells: dict[ast.AST, PythonRow] = {cell: row for row in rows.values() for cell in row.cells}
        # For a table that a comprehension builds: what that runs over, and the expression that makes a row.
        self._builder_inputs: dict[ast.AST, Use] = {}
        self._built_rows: dict[ast.AST, Use] = {}
        for use in self._tables.values():
            if use.builder:
                self._builder_inputs[use.builder.generators[0].iter] = use
                self._built_rows[use.builder.elt] = use

    def _add_claim(self, claim: PythonClaim) -> None:
        if claim.node is not claim.method:
            self._claims[claim.node] = claim
        if claim.actual:
            self._operands[claim.actual] = "actual"
        if claim.expected:
            self._operands[claim.expected] = "expected"

    def rewrite(self, node: Any) -> Any:
        """The instrumented copy of a node, or of the value of one of its fields."""
        if isinstance(node, list):
            if node and isinstance(node[0], ast.stmt):
                return [new for statement in node for new in self._rewrite_statement(statement)]
            return [self.rewrite(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        if node in self._folded:
            return ast.NamedExpr(ast.Name(dotted_name(node), ast.Store()), self.rewrite(self._folded[node].value))
        new: Any = node
        if not isinstance(node, _LEAVES):
            new = type(node)(**{name: self.rewrite(value) for name, value in ast.iter_fields(node)})
        if node in self._operands:
            new = _recorder_call(self._operands[node], new)
        if node in self._binding.guards:
            new = _recorder_call(str(self._binding.guards[node]), new)
        if node in self._cells:
            row = self._cells[node]
            new = _lazy_cell(ast.Constant(row.number), row.values, new)
        if node in self._built_rows:
            row_number = ast.Attribute(ast.Name(recorder.NAME), "row_being_built")
            new = _lazy_cell(row_number, self._built_rows[node].readers, new)
        if node in self._builder_inputs:
            new = _recorder_call("inputs", _row_numbers(self._builder_inputs[node]), new)
        if node in self._tables:
            new = _numbered_table(new, self._tables[node])
        if node in self._claims:
            new = _recorded_claim(new, self._claims[node])
        return new

    def _rewrite_statement(self, statement: ast.stmt) -> list[ast.stmt]:
        if statement in self._binding.stand_ins:
            return ast.parse(self._binding.stand_ins[statement]).body
        if statement in self._binding.skipped or statement in self._folded_away:
            return [ast.Pass()]
        body = self._bind_to_program(statement)
        step = self._steps.get(statement)
        if step is None:
            return body
        number = ast.Constant(step.number)
        if step.number in self._rows and not self._rows[step.number].is_relay:
            body.insert(0, ast.Expr(_recorder_call("in_row", number)))
        recorded = ast.With([ast.withitem(_recorder_call("step", number, ast.Constant(step.awaits_error)))], body)
        method = "reports" if step.is_report else "runs"
        return [ast.If(_recorder_call(method, number), [recorded], [])]

    def _bind_to_program(self, statement: ast.stmt) -> list[ast.stmt]:
        """A copy of a statement, whose imports reach the program and cannot hide its entry point."""
        new = self.rewrite(statement)
        if isinstance(new, ast.Assert):
            new.msg = None  # it is only for people, and working it out could fail
        if statement in self._binding.drivers:
            new.body.insert(0, ast.parse(f"{recorder.NAME}.entered.add({new.name!r})").body[0])
        if statement in self._binding.imports:
            if "*" in binds(statement):
                return [ast.Pass()]  # the program's names are found without it
            note = ast.parse(f"{recorder.NAME}.imported.update({sorted(binds(statement))})").body
            return [*(_import_from_program(alias, self._binding) for alias in new.names), *note]
        entry_point = self._binding.entry_point
        if isinstance(statement, ast.ImportFrom) and not binds(statement).isdisjoint({"*", entry_point}):
            return [new, *ast.parse(f"globals().pop({entry_point!r}, None)").body]
        return [new]


def _import_from_program(alias: ast.alias, binding: Binding) -> ast.stmt:
    local = alias.asname or alias.name
    if local in binding.module_aliases:
        return ast.Import([ast.alias(MODULE_NAME, local)])
    return ast.ImportFrom(MODULE_NAME, [alias], 0)


def _recorded_claim(test: ast.expr, claim: PythonClaim) -> ast.expr:
    if claim.negated:
        return _not(_recorder_call("claim", _not(test)))
    return _recorder_call("claim", test)


def _numbered_table(table: ast.expr, use: Use) -> ast.expr:
    """The table, passed through the recorder with the numbers of its rows."""
    if use.width is None:
        method = "rows"
        width = _unpacked_width(use.target)
    else:
        method = "parameters"
        width = use.width
    return _recorder_call(method, _row_numbers(use), _step_numbers(use.readers), ast.Constant(width), table)


def _unpacked_width(target: ast.expr) -> int:
    """How many values a loop's target needs of each row, or 0 if that is not fixed."""
    if isinstance(target, ast.Tuple | ast.List) and not any(isinstance(name, ast.Starred) for name in target.elts):
        return len(target.elts)
    return 0


def _lazy_cell(row: ast.expr, readers: Iterable[PythonStep], value: ast.expr) -> ast.expr:
    """A part of a row, in a lambda for the recorder to call, so that an error in it is charged to that row alone."""
    no_parameters = ast.arguments([], [], None, [], [], None, [])
    return _recorder_call("cell", row, _step_numbers(readers), ast.Lambda(no_parameters, value))


def _row_numbers(use: Use) -> ast.expr:
    """The numbers of a table's rows as one string, which is quicker to compile than a list."""
    return ast.Constant(" ".join(map(str, use.rows)))


def _step_numbers(steps: Iterable[PythonStep]) -> ast.expr:
    return ast.List([ast.Constant(step.number) for step in steps])


def _not(node: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), node)
