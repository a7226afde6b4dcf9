"""Find the places where a suite runs over a table: its loops, and the tables that pytest gives each test.

A test may get a table from its own `parametrize` mark, its class's, its module's or a fixture's `params`. A turn of a
test or a loop is charged to one row, so where tables are stacked or nested, the one that is likeliest to hold the
expected values is chosen. A loop that picks from parallel lists by an index is read as if it zipped them.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.mentions import mentions_of
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import TableReader, WrittenRow, cell_name, returned_by, zipped
from keyvet._languages.python.syntax import (
    argument,
    called_name,
    dotted_name,
    last_part,
    literal,
    names_in,
    parametrization,
    walk,
)


@dataclass(eq=False)
class Use:
    """One place where a table is run over."""

    source: ast.expr
    target: ast.expr
    # The loop or the tests that get its values.
    readers: list[PythonStep] = field(default_factory=list)
    # For pytest: how many values a row holds, or 0 if it is one bare value. None for a loop.
    width: int | None = None
    ids: ast.expr | None = None
    # The numbers of its rows, in the order that they come.
    rows: list[int] = field(default_factory=list)
    # The comprehension that builds a computed table, one row from each of its inputs.
    builder: ast.ListComp | None = None


class LiteralTable(NamedTuple):
    """The rows that one use runs over, as far as the text spells them out."""

    # What each row is unpacked into. `xs[i]` stands there as a name.
    target: ast.expr
    rows: list[WrittenRow]
    # Whether the index has other work too, so that deleting a row would change what the later ones check.
    needs_positions: bool = False


def find_uses(steps: list[PythonStep]) -> list[Use]:
    """The uses of tables in a suite. In a parametrized test, a loop counts only if it holds the expected values."""
    marked = _parametrized_uses(steps)
    loops = [
        Use(step.node.iter, step.node.target, [step])
        for step in steps
        if isinstance(step.node, ast.For) and step.children
    ]
    left_out: set[Use] = set()
    for loop in loops:
        around = set(loop.readers[0].ancestors())
        outer = next((use for use in marked if not around.isdisjoint(use.readers)), None)
        if outer is None:
            continue
        expected = _expected_names(loop.readers[0], steps)
        outer_names = names_in(outer.target)
        holds_expected = not expected.isdisjoint(names_in(loop.target)) and expected.isdisjoint(outer_names)
        if holds_expected and names_in(loop.source).isdisjoint(outer_names):
            left_out.add(outer)
        else:
            left_out.add(loop)
    return [use for use in (*marked, *loops) if use not in left_out]


def _parametrized_uses(steps: list[PythonStep]) -> list[Use]:
    """The tables that pytest runs tests over, without any that a test passes over for another."""
    functions = [step.node for step in steps if isinstance(step.node, Function)]
    module_marks: list[ast.AST] = []
    for step in steps:
        if isinstance(step.node, ast.Assign) and dotted_name(step.node.targets[0]) == "pytestmark" and not step.parent:
            module_marks += walk(step.node)
    uses: dict[ast.AST, Use] = {}
    passed_over: set[Use] = set()
    for test in _tests_with_checks(steps):
        marks = [mark for step in (test, *test.ancestors()) for mark in getattr(step.node, "decorator_list", ())]
        found = [*_uses_in_marks([*marks, *module_marks]), *_uses_in_fixtures(test.node, functions)]
        if not found:
            continue
        own = [uses.setdefault(use.source, use) for use in found]
        expected = _expected_names(test, steps)
        best = max(own, key=lambda use: (len(names_in(use.target) & expected), use.width))
        best.readers.append(test)
        passed_over.update(use for use in own if use is not best)
    return [use for use in uses.values() if use not in passed_over]


def _tests_with_checks(steps: list[PythonStep]) -> list[PythonStep]:
    """The test functions that hold a case, or call a helper that does."""
    helpers = {step.node.name for step in steps if isinstance(step.node, Function) and step.children}
    checking = (step for step in steps if step.check or last_part(called_name(step.node)) in helpers)
    holders = {outer for step in checking for outer in step.ancestors()}
    tests = (step for step in steps if isinstance(step.node, Function) and step.node.name.startswith("test"))
    return [test for test in tests if test in holders]


def _expected_names(block: PythonStep, steps: list[PythonStep]) -> set[str]:
    """The names in the expected values of a block's cases."""
    checks = (step.check for step in steps[block.number :] if step.check and block in step.ancestors())
    return names_in(*(claim.expected for check in checks for claim in check.claims))


def _uses_in_marks(marks: list[ast.AST]) -> Iterator[Use]:
    for mark in marks:
        found = parametrization(mark)
        if found:
            target, source = found
            yield Use(source, target, width=len(getattr(target, "elts", ())), ids=argument(mark, 3, "ids"))


def _uses_in_fixtures(test: ast.stmt, functions: list[Function]) -> Iterator[Use]:
    for fixture in functions:
        if fixture.name not in _parameters(test):
            continue
        others = (other for other in functions if not other.name.startswith("test"))
        if any(fixture.name in _parameters(other) for other in others):
            continue  # its rows also reach tests that do not name it
        for mark in fixture.decorator_list:
            source = argument(mark, None, "params")
            if source and last_part(called_name(mark)) == "fixture" and not argument(mark, None, "autouse"):
                name = fixture.name if dotted_name(returned_by(fixture)) == "request.param" else ""
                yield Use(source, ast.Name(name), width=0, ids=argument(mark, None, "ids"))


def _parameters(function: ast.stmt) -> list[str]:
    if not isinstance(function, Function):
        return []
    return [parameter.arg for parameter in function.args.args]


def read_table(use: Use, reader: TableReader) -> LiteralTable:
    loop = use.readers[0].node
    if isinstance(loop, ast.For):
        match use.target, use.source:
            case ast.Name(id=index), ast.Call(ast.Name("range"), args=[end] | [ast.Constant(0), end]):
                return _read_range(use, _Picks(loop, index, reader), end)
            case ast.Tuple(elts=[ast.Name(id=index), _]), ast.Call(ast.Name("enumerate"), args=[_, *start]):
                counts_from_zero = not start and not use.source.keywords
                return _read_enumeration(use, _Picks(loop, index, reader), reader, counts_from_zero)
    return LiteralTable(use.target, reader.rows_of(use.source))


class _Picks:
    """What the body of a loop picks from lists by the loop's index, as in `xs[i]`."""

    def __init__(self, loop: ast.For, index: str, reader: TableReader) -> None:
        body = ast.Module(loop.body, [])
        subscripts = (node for node in walk(body) if isinstance(node, ast.Subscript))
        picks = [node for node in subscripts if cell_name(node) and dotted_name(node.slice) == index]
        self.index = index
        self.index_has_other_use = not {pick.slice for pick in picks}.issuperset(mentions_of(body, index))
        self.lists_read = {pick.value for pick in picks if isinstance(pick.ctx, ast.Load)}
        within = self.lists_read | set(walk(loop.iter))
        self.columns = {cell_name(pick): reader.rows_of(pick.value, within) for pick in picks}
        self.lengths = {len(column) for column in self.columns.values()}


def _read_range(use: Use, picks: _Picks, end: ast.expr) -> LiteralTable:
    """The table of `for i in range(end)`, if that goes through the whole of each list that it picks from."""
    ends_with_a_column = False
    if isinstance(end, ast.Call) and called_name(end) == "len" and end.args:
        ends_with_a_column = f"{dotted_name(end.args[0])}[{picks.index}]" in picks.columns
    if len(picks.lengths) != 1 or not (ends_with_a_column or literal(end) in picks.lengths):
        return LiteralTable(use.target, [])
    target = ast.Tuple([ast.Name(name) for name in picks.columns])
    rows = zipped(list(picks.columns.values()))
    return LiteralTable(target, rows, needs_positions=picks.index_has_other_use or not ends_with_a_column)


def _read_enumeration(use: Use, picks: _Picks, reader: TableReader, counts_from_zero: bool) -> LiteralTable:
    """The table of `for i, row in enumerate(rows)`, joined with the lists that it picks from if they run in step."""
    own_rows = reader.rows_of(use.source, picks.lists_read)
    if not counts_from_zero or picks.lengths - {len(own_rows)}:
        return LiteralTable(use.target, own_rows, needs_positions=picks.index_has_other_use or bool(picks.columns))
    target = ast.Tuple([use.target, *map(ast.Name, picks.columns)])
    return LiteralTable(target, zipped([own_rows, *picks.columns.values()]), picks.index_has_other_use)
