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
from keyvet._languages.python.suites.indexing import indexed
from keyvet._languages.python.suites.parametrize import Use, parametrized
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import Item, Tables, unpack
from keyvet._languages.python.syntax import called, class_attributes, dotted, is_literal, last_part, names_in, walk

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
        """So it does where it gives the case a context such as `nullcontext()` in place of `raises(...)`."""
        name = case.check.context if isinstance(case.check, PythonCheck) else ""
        contexts = [values[name] for values in self.values.values() if name in values]
        return any(last_part(called(context)) not in ("", "raises") for context in contexts)


def find_rows(steps: list[PythonStep], live: list[ast.AST], binding: Binding) -> dict[int, PythonRow]:
    uses = _without_nested(parametrized(steps), steps)
    tables = Tables(live if uses else [], [use.source for use in uses])
    of_classes = class_attributes(live) if uses else {}
    by_item: dict[ast.expr, PythonRow] = {}
    for use in uses:
        table = indexed(use, tables)
        ids = tables.entries(use.ids) if use.ids else []
        for at, (value, items) in enumerate(table.entries):
            row = by_item.setdefault(
                items[0][0], PythonRow(len(steps) + len(by_item), use.readers[0], items[0][0].lineno)
            )
            row.items += [item for item in items if item not in row.items]
            row.items += ids[at][1] if len(ids) == len(table.entries) else []
            row.is_filtered |= table.needs_places
            row.cells.update(cell for cell in _cells(value) if names_in(cell).isdisjoint(of_classes))
            _add_use(row, use, table.target, value)
    rows = [*by_item.values()]
    if uses and not binding.is_in_project and not _may_vary(steps, live):
        for use in uses:
            if _can_count_rows(use, uses, binding):
                rows += _computed_rows(use, len(steps) + len(rows))
                builder = tables.builder_of(use.source)
                is_alone = sum(tables.builder_of(other.source) is builder for other in uses) == 1
                if builder and is_alone and not use.ids and _is_movable(builder.elt):
                    use.builder = builder
    return {row.number: row for row in (*rows, *_helper_calls(steps, binding, rows))}


def _cells(value: ast.expr) -> Iterator[ast.expr]:
    if isinstance(value, ast.Tuple | ast.List):
        yield from (cell for part in value.elts for cell in _cells(part))
    elif hasattr(value, "lineno") and not is_literal(value) and _is_movable(value):
        yield value


def _is_movable(value: ast.expr) -> bool:
    """Whether it can be worked out inside a lambda."""
    return not any(isinstance(node, _BOUND_TO_SCOPE) for node in walk(value)) and not isinstance(value, ast.Starred)


def _may_vary(steps: list[PythonStep], live: list[ast.AST]) -> bool:
    compared = {node for step in steps if step.check for node in walk(step.node)}
    return any(
        isinstance(node, ast.Set | ast.SetComp) or not _VARYING.isdisjoint(_spellings(node))
        for node in live
        if node not in compared
    )


def _spellings(node: ast.AST) -> list[str]:
    return (dotted(node) or getattr(node, "module", None) or "").split(".")


def _can_count_rows(use: Use, uses: list[Use], binding: Binding) -> bool:
    """Whether it is a computed table that is run over once, is the same for every program, and has no other in it."""
    if use.rows or use.source in binding.guards:
        return False
    if use.ids and not isinstance(use.ids, ast.ListComp | ast.List | ast.Lambda):
        return False
    reader, around = use.readers[0], set(use.readers[0].ancestors())
    others = [(other, each) for other in uses if other is not use for each in other.readers]
    if any(each in around or (other.rows and reader in each.ancestors()) for other, each in others):
        return False
    functions = (step.node for step in around if isinstance(step.node, Function))
    is_in_helper = any(not each.name.startswith("test") and each not in binding.drivers for each in functions)
    return not is_in_helper and not reader.has_programs_rows


def _computed_rows(use: Use, first: int) -> list[PythonRow]:
    use.rows = list(range(first, first + MAX_COMPUTED_ROWS))
    values: dict[PythonStep, dict[str, ast.expr]] = {reader: {} for reader in use.readers}
    return [
        PythonRow(number, use.readers[0], use.source.lineno, values, uses=[use], is_computed=True, is_filtered=True)
        for number in use.rows
    ]


def _without_nested(marked: list[Use], steps: list[PythonStep]) -> list[Use]:
    """A turn has one row. In a parametrized test, a loop gets that place only if it holds the expectations."""
    loops = [Use(s.node.iter, s.node.target, [s]) for s in steps if isinstance(s.node, ast.For) and s.children]
    left_out: set[Use] = set()
    for loop in loops if marked else ():
        around = set(loop.readers[0].ancestors())
        if outer := next((use for use in marked if not around.isdisjoint(use.readers)), None):
            checks = (step.check for step in steps if step.check and loop.readers[0] in step.ancestors())
            expected = names_in(*(claim.expected for check in checks for claim in check.claims))
            is_table = not expected.isdisjoint(names_in(loop.target)) and expected.isdisjoint(names_in(outer.target))
            left_out.add(outer if is_table and names_in(loop.source).isdisjoint(names_in(outer.target)) else loop)
    return [use for use in (*marked, *loops) if use not in left_out]


def _add_use(row: PythonRow, use: Use, target: ast.expr, value: ast.expr) -> None:
    if use.width is not None and isinstance(value, ast.Call) and last_part(called(value)) == "param":
        marks = [node for keyword in value.keywords for node in walk(keyword) if isinstance(node, ast.expr)]
        row.is_excused = is_excused(marks)
        value = value.args[0] if value.args and not use.width else ast.Tuple(value.args)
    if use.width and isinstance(value, ast.Tuple | ast.List) and is_literal(value):
        row.is_malformed = len(value.elts) != use.width
    row.values |= {reader: dict(unpack(target, value)) for reader in use.readers}
    row.uses.append(use)
    use.rows.append(row.number)
    row.is_case = all(each.width is not None for each in row.uses)


def _helper_calls(steps: list[PythonStep], binding: Binding, rows: list[PythonRow]) -> list[PythonRow]:
    helpers = {
        step.node.name: step
        for step in steps
        if isinstance(step.node, Function) and step.children and step.node not in binding.drivers
    }
    readers = {reader: row for row in rows for reader in row.values}
    calls = []
    for step in steps if helpers else ():
        match step.node:
            case ast.Expr(value=ast.Call() as call) if helper := helpers.get(called(call).removeprefix("self.")):
                values = {helper: _arguments(helper.node, call)}
                row = PythonRow(step.number, helper, call.lineno, values)
                if relayed := next((readers[outer] for outer in step.ancestors() if outer in readers), None):
                    row.is_relay, row.is_computed = True, relayed.is_computed
                calls.append(row)
    return calls


def _arguments(function: ast.stmt, call: ast.Call) -> dict[str, ast.expr]:
    if not isinstance(function, Function) or any(isinstance(argument, ast.Starred) for argument in call.args):
        return {}
    names = [parameter.arg for parameter in function.args.args][isinstance(call.func, ast.Attribute) :]
    return dict(zip(names, call.args, strict=False)) | {k.arg: k.value for k in call.keywords if k.arg}
