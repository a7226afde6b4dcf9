"""Read the rows of a loop that picks from parallel lists by an index, as if it zipped them."""

import ast
from typing import NamedTuple

from keyvet._languages.python.suites.mentions import mentions_of
from keyvet._languages.python.suites.parametrize import Use
from keyvet._languages.python.suites.tables import Entry, Tables, cell_name, zipped
from keyvet._languages.python.syntax import called, dotted, literal, walk


class Table(NamedTuple):
    # What each row is unpacked into. `xs[i]` stands there as a name.
    target: ast.expr
    entries: list[Entry]
    # Whether the index has other work too, so that deleting a row would change what the later ones check.
    needs_places: bool = False


def indexed(use: Use, tables: Tables) -> Table:
    """The table of any use. One that has no index is read as it stands."""
    loop = use.readers[0].node
    end: ast.expr | None
    match use.target, use.source:
        case ast.Name(id=index), ast.Call(ast.Name("range"), args=[end] | [ast.Constant(0), end]):
            counts_from_zero = True
        case ast.Tuple(elts=[ast.Name(id=index), _]), ast.Call(ast.Name("enumerate"), args=[_, *start]):
            counts_from_zero, end = not start and not use.source.keywords, None
        case _:
            return Table(use.target, tables.entries(use.source))
    if not isinstance(loop, ast.For):
        return Table(use.target, tables.entries(use.source))

    body = ast.Module(loop.body, [])
    picks = [n for n in walk(body) if isinstance(n, ast.Subscript) and cell_name(n) and dotted(n.slice) == index]
    within = {pick.value for pick in picks if isinstance(pick.ctx, ast.Load)}
    is_index_used = not {pick.slice for pick in picks}.issuperset(mentions_of(body, index))
    columns = {cell_name(pick): tables.entries(pick.value, within | {*walk(use.source)}) for pick in picks}
    lengths = {len(column) for column in columns.values()}

    if end is None:
        own = tables.entries(use.source, within)
        if not counts_from_zero or lengths - {len(own)}:
            return Table(use.target, own, needs_places=is_index_used or bool(picks))
        return _zipped([use.target, *map(ast.Name, columns)], [own, *columns.values()], is_index_used)
    measured = end.args[0] if isinstance(end, ast.Call) and called(end) == "len" and end.args else None
    is_measured = f"{dotted(measured)}[{index}]" in columns
    if len(lengths) != 1 or not (is_measured or literal(end) in lengths):
        return Table(use.target, [])
    return _zipped([*map(ast.Name, columns)], [*columns.values()], is_index_used or not is_measured)


def _zipped(names: list[ast.expr], columns: list[list[Entry]], needs_places: bool) -> Table:
    return Table(ast.Tuple(names), zipped(columns), needs_places)
