"""Tables of cases: the rows that a loop or a `parametrize` runs over, and the calls to a helper that asserts.

A row can be repaired or removed alone, so one bad row does not cost its assertion. Where the text does not spell the
rows out, they are known only by their places, and a faulty one is filtered out of the table.
"""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from keyvet._core.plans import Step, TableRow
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.suites.checks import PythonCheck
from keyvet._languages.python.suites.frameworks import is_excused
from keyvet._languages.python.suites.parametrize import Use, find_uses, read_table
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import Item, TableReader, unpack
from keyvet._languages.python.syntax import (
    called_name,
    class_attributes,
    dotted_name,
    is_literal,
    last_part,
    names_in,
    walk,
)

# How many rows of a computed table are told apart. A fault in a later one costs its assertion.
MAX_COMPUTED_ROWS = 250
# With these, a table may come in another order or with other rows the next time.
_VARYING = frozenset({"set", "frozenset", "hash", "random", "secrets", "uuid", "time", "datetime", "os", "glob"})
_BOUND_TO_SCOPE = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)


@dataclass(eq=False)
class PythonRow(TableRow):
    """A row with the nodes of its values."""

    owner: PythonStep
    # The value that it gives each name, for each reader.
    values: dict[PythonStep, dict[str, ast.expr]] = field(default_factory=dict)
    # What to delete with the row. A call to a helper is a step, and is deleted as one.
    items: list[Item] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    # It cannot be deleted, since it has no text or later rows depend on their places.
    is_filtered: bool = False
    # The parts of it that are worked out, and so can raise while the table is built.
    cells: set[ast.expr] = field(default_factory=set)

    @property
    def readers(self) -> Collection[PythonStep]:
        return self.values.keys()

    @property
    def is_listed(self) -> bool:
        return bool(self.items)

    @property
    def is_worked_out(self) -> bool:
        return bool(self.cells) or self.is_computed

    def waives_exception(self, case: Step) -> bool:
        """Whether it gives the case a context such as `nullcontext()` in place of `raises(...)`."""
        name = case.check.context if isinstance(case.check, PythonCheck) else ""
        contexts = [values[name] for values in self.values.values() if name in values]
        return any(last_part(called_name(context)) not in ("", "raises") for context in contexts)


def find_rows(steps: list[PythonStep], live: list[ast.AST], binding: Binding) -> dict[int, PythonRow]:
    """A suite's rows by their numbers. Those of tables are numbered on from the steps, and a call has its step's."""
    rows: list[PythonRow] = []
    uses = find_uses(steps)
    if uses:
        reader = TableReader(live, [use.source for use in uses])
        rows = _listed_rows(uses, reader, live, first_number=len(steps))
        if not binding.is_in_project and not _may_vary(steps, live):
            for use in uses:
                if _can_count_rows(use, uses, binding):
                    rows += _computed_rows(use, first_number=len(steps) + len(rows))
                    use.builder = _own_builder(use, uses, reader)
    return {row.number: row for row in (*rows, *_helper_calls(steps, binding, rows))}


def _listed_rows(uses: list[Use], reader: TableReader, live: list[ast.AST], first_number: int) -> list[PythonRow]:
    """The rows that the text spells out. A row of a table that is used twice is still one row."""
    attributes = class_attributes(live)
    by_first_node: dict[ast.expr, PythonRow] = {}
    for use in uses:
        table = read_table(use, reader)
        ids = reader.rows_of(use.ids) if use.ids else []
        for at, (value, items) in enumerate(table.rows):
            start, _ = items[0]
            if start not in by_first_node:
                by_first_node[start] = PythonRow(first_number + len(by_first_node), use.readers[0], start.lineno)
            row = by_first_node[start]
            row.items += [item for item in items if item not in row.items]
            if len(ids) == len(table.rows):
                row.items += ids[at].items
            row.is_filtered |= table.needs_positions
            row.cells.update(cell for cell in _computed_cells(value) if names_in(cell).isdisjoint(attributes))
            _add_use(row, use, table.target, value)
    return list(by_first_node.values())


def _own_builder(use: Use, uses: list[Use], reader: TableReader) -> ast.ListComp | None:
    """The comprehension that builds a computed table for this use alone, if its rows can be built one at a time."""
    builder = reader.builder_of(use.source)
    if builder is None or use.ids or not _is_movable(builder.elt):
        return None
    if any(other is not use and reader.builder_of(other.source) is builder for other in uses):
        return None
    return builder


def _computed_cells(value: ast.expr) -> Iterator[ast.expr]:
    if isinstance(value, ast.Tuple | ast.List):
        for part in value.elts:
            yield from _computed_cells(part)
    elif hasattr(value, "lineno") and not is_literal(value) and _is_movable(value):
        yield value


def _is_movable(value: ast.expr) -> bool:
    """Whether it can be worked out inside a lambda."""
    return not any(isinstance(node, _BOUND_TO_SCOPE) for node in walk(value)) and not isinstance(value, ast.Starred)


def _may_vary(steps: list[PythonStep], live: list[ast.AST]) -> bool:
    """Whether anything outside the cases could give a computed table other rows, or another order, in another run."""
    in_cases = {node for step in steps if step.check for node in walk(step.node)}
    for node in live:
        if node in in_cases:
            continue
        name = dotted_name(node) or getattr(node, "module", None) or ""
        if isinstance(node, ast.Set | ast.SetComp) or not _VARYING.isdisjoint(name.split(".")):
            return True
    return False


def _can_count_rows(use: Use, uses: list[Use], binding: Binding) -> bool:
    """Whether it is a computed table that is run over once, is the same for every program, and has no other in it."""
    if use.rows or use.source in binding.guards:
        return False
    if use.ids and not isinstance(use.ids, ast.ListComp | ast.List | ast.Lambda):
        return False
    reader = use.readers[0]
    around = set(reader.ancestors())
    for other in uses:
        if other is use:
            continue
        is_inside_other = not around.isdisjoint(other.readers)
        holds_other = bool(other.rows) and any(reader in each.ancestors() for each in other.readers)
        if is_inside_other or holds_other:
            return False
    functions = (step.node for step in around if isinstance(step.node, Function))
    is_in_helper = any(not each.name.startswith("test") and each not in binding.drivers for each in functions)
    return not is_in_helper and not reader.has_programs_rows


def _computed_rows(use: Use, first_number: int) -> list[PythonRow]:
    """A row for each place that a computed table may turn out to fill."""
    use.rows = list(range(first_number, first_number + MAX_COMPUTED_ROWS))
    values: dict[PythonStep, dict[str, ast.expr]] = {reader: {} for reader in use.readers}
    return [
        PythonRow(number, use.readers[0], use.source.lineno, values, uses=[use], is_computed=True, is_filtered=True)
        for number in use.rows
    ]


def _add_use(row: PythonRow, use: Use, target: ast.expr, value: ast.expr) -> None:
    if use.width is not None and isinstance(value, ast.Call) and last_part(called_name(value)) == "param":
        marks = [node for keyword in value.keywords for node in walk(keyword) if isinstance(node, ast.expr)]
        row.is_excused = is_excused(marks)
        is_bare = use.width == 0 and bool(value.args)
        value = value.args[0] if is_bare else ast.Tuple(value.args)
    if use.width and isinstance(value, ast.Tuple | ast.List) and is_literal(value):
        row.is_malformed = len(value.elts) != use.width
    row.values |= {reader: dict(unpack(target, value)) for reader in use.readers}
    row.uses.append(use)
    use.rows.append(row.number)
    row.is_case = all(each.width is not None for each in row.uses)


def _helper_calls(steps: list[PythonStep], binding: Binding, rows: list[PythonRow]) -> list[PythonRow]:
    """A row for each call to a helper that asserts."""
    helpers = {
        step.node.name: step
        for step in steps
        if isinstance(step.node, Function) and step.children and step.node not in binding.drivers
    }
    if not helpers:
        return []
    row_read_by = {reader: row for row in rows for reader in row.values}
    calls = []
    for step in steps:
        if not (isinstance(step.node, ast.Expr) and isinstance(step.node.value, ast.Call)):
            continue
        call = step.node.value
        helper = helpers.get(called_name(call).removeprefix("self."))
        if helper is None:
            continue
        row = PythonRow(step.number, helper, call.lineno, {helper: _arguments(helper.node, call)})
        relayed = [row_read_by[outer] for outer in step.ancestors() if outer in row_read_by]
        if relayed:
            row.is_relay = True
            row.is_computed = relayed[0].is_computed
        calls.append(row)
    return calls


def _arguments(function: ast.stmt, call: ast.Call) -> dict[str, ast.expr]:
    """What a call gives to each parameter of a helper."""
    if not isinstance(function, Function) or any(isinstance(argument, ast.Starred) for argument in call.args):
        return {}
    names = [parameter.arg for parameter in function.args.args]
    if isinstance(call.func, ast.Attribute):
        names = names[1:]  # without `self`
    by_keyword = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return dict(zip(names, call.args, strict=False)) | by_keyword
