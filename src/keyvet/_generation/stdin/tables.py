"""Draw all the rows of one run or block, so that its conditions hold."""

from collections.abc import Iterator
from typing import Any, TypeVar

from keyvet._generation.expressions import Number, Values, evaluate
from keyvet._generation.stdin import conditions, graphs, numbers, polygons
from keyvet._generation.stdin.assumed import ends_of_edges
from keyvet._generation.stdin.columns import Column, Context, TooLarge, Unsatisfiable, Value
from keyvet._generation.stdin.grammar import Field, Repeat

ORDERS = {"random": 6, "ascending": 1.2, "descending": 1.2, "zigzag": 0.3}
LABELS = {"shuffled": 3, "in order": 1, "reversed": 0.5}
# Where a graph may have an edge twice, or else in both directions.
REPEATS = {"mostly single": 3, "repeated": 1}
# Rows may lie at or near those of an earlier list with the same columns, as points within given circles do.
ECHOES = {"none": 3, "same": 0.5, "near": 1, "loosely": 1}
_ECHO_DISTANCES = {"same": 0, "near": 2, "loosely": 60}
MAX_REDRAWS = 400

Kind = TypeVar("Kind")


class Table:
    """The rows of some fields. They are the fields of `repeat`, or else those outside any.

    Unless the count `is_exact`, there may be another number of rows, where a graph or a polygon needs that.
    """

    def __init__(
        self,
        fields: list[Field],
        repeat: Repeat | None,
        rows: int,
        repeats: int,
        context: Context,
        outer: Values,
        is_exact: bool,
    ) -> None:
        self.rows = rows
        self.columns: dict[Field, Column] = {}
        self.values: dict[Field, list[Value]] = {}
        self._fields = fields
        self._repeat = repeat
        self._repeats = repeats
        self._context = context
        self._rng = context.rng
        self._outer = dict(outer)
        self._is_exact = is_exact
        # An enumeration takes what comes, and drops the inputs that break a condition.
        self._conditions = list(repeat.conditions) if repeat and not context.width else []

    def fill(self, earlier: list["Table"], taken: dict[conditions.Distinct, set[object]]) -> None:
        """`taken` has the keys of earlier rows, for the conditions of outer blocks that reach into this one."""
        if self._repeat and not self._context.width:
            self._fill_edges(self._repeat)
            self._fill_polygon()
        is_structured = bool(self.values)
        for field in self._fields:
            if field not in self.values:
                self._fill_column(field)
        if self._context.width or not self._repeat:
            return
        if not is_structured:
            self._echo(earlier)
        for total in self._of_kind(conditions.SumsTo):
            self._make_sum(total)
        own = {condition: set[object]() for condition in self._of_kind(conditions.Distinct)}
        for condition, keys in (own | taken).items():
            if set(condition.fields) <= set(self._fields) and not (is_structured and len(condition.fields) > 1):
                self._make_distinct(condition, keys)
        self._put_in_order(is_structured)

    def tokens(self) -> list[list[str]]:
        return [self.columns[field].tokens(self.values[field]) for field in self._fields]

    def _of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [condition for condition in self._conditions if isinstance(condition, kind)]

    def _column(self, field: Field) -> Column:
        if field not in self.columns:
            self.columns[field] = Column(field, self.rows, self._repeats * self.rows, self._context, self._outer)
        return self.columns[field]

    def _row(self, at: int, before: Field) -> dict[Any, Number]:
        """The values that are known when one field of a row is drawn."""
        values = dict(self._outer)
        if self._repeat:
            values[self._repeat.index] = at + 1
        for field in self._fields[: self._fields.index(before)]:
            values[field] = self.columns[field].number(self.values[field][at])
        return values

    def _is_free(self, field: Field) -> bool:
        """Whether a field's values can be drawn without a look at the rest of their rows."""
        in_row = [*self._fields, self._repeat.index if self._repeat else None]
        return (
            not field.checks and field.depends_on().isdisjoint(in_row) and all(t.subject is field for t in field.totals)
        )

    def _fill_column(self, field: Field) -> None:
        column = self._column(field)
        if self._is_free(field):
            self.values[field] = column.draw_all(self.rows, self._outer)
        else:
            self.values[field] = [column.draw(self._row(at, field)) for at in range(self.rows)]
        if not self._repeat:
            self._outer[field] = column.number(self.values[field][0])

    def _fill_edges(self, repeat: Repeat) -> None:
        ends = ends_of_edges(repeat)
        if not ends:
            return
        first, second = ends
        is_acyclic = bool(self._of_kind(conditions.Acyclic))
        demands = graphs.Demands(
            no_loops=bool(self._of_kind(conditions.NoLoops)) or is_acyclic,
            simple=any(each.fields == ends for each in self._of_kind(conditions.Distinct)),
            connected=bool(self._of_kind(conditions.Connected)),
            forest=bool(self._of_kind(conditions.Forest)),
        )
        shape = self._context.choose("graph", graphs.SHAPES)
        if shape == "random" and not any(demands):
            return
        low, high = self._column(first).range(self._outer)
        is_ordered = second.range({**self._outer, first: high})[0] >= high > low
        high = max(high, int(second.range({**self._outer, first: low})[1]))
        if high - low > self._context.room:
            if demands.connected:
                raise TooLarge
            high = low + self._context.room
        edges = graphs.make_edges(shape, high - low + 1, self.rows, demands, self._is_exact, self._rng)
        if len(edges) != self.rows and self._is_exact:
            raise Unsatisfiable
        self.rows = len(edges)
        is_undirected = conditions.Distinct(ends, unordered=True) in self._conditions or demands.forest
        may_be_reversed = not (is_undirected or is_acyclic or is_ordered)
        has_repeats = (not demands.simple and not demands.forest) or may_be_reversed
        has_repeats = has_repeats and self._context.choose("edges", REPEATS) == "repeated"
        if has_repeats:
            edges = graphs.with_repeats(edges, (high - low) * demands.connected, demands.simple, self._rng)
        labels = self._context.choose("labels", LABELS)
        if labels == "shuffled":
            ends_used = sorted({end for edge in edges for end in edge})
            is_sparse = 4 * len(ends_used) < high - low
            names = dict(zip(ends_used, self._sample(low, high, len(ends_used), is_sparse), strict=False))
            edges = [(names[start], names[end]) for start, end in self._rng.shuffled(edges)]
            if not (is_acyclic or (has_repeats and demands.simple)):
                edges = [edge[:: self._rng.choice((1, -1))] for edge in edges]  # type: ignore[misc]
        elif labels == "reversed":
            edges = [(high - start, high - end) for start, end in reversed(edges)]
        else:
            edges = [(low + start, low + end) for start, end in edges]
        if is_ordered:
            edges = [(min(edge), max(edge)) for edge in edges]
        self._column(second)
        self.values[first], self.values[second] = [start for start, _ in edges], [end for _, end in edges]

    def _sample(self, low: int, high: int, count: int, is_sparse: bool) -> list[int]:
        """Distinct numbers of a range, in random order."""
        if not is_sparse:
            return self._rng.shuffled(range(low, high + 1))[:count]
        drawn: dict[int, None] = {}
        while len(drawn) < count:
            drawn[numbers.uniform(self._rng, low, high)] = None
        return list(drawn)

    def _fill_polygon(self) -> None:
        for polygon in self._of_kind(conditions.Polygon)[:1]:
            column, other = self._column(polygon.first), self._column(polygon.second)
            low, high = column.range(self._outer)
            drawn = column.draw_all(max(self.rows, 4), self._outer)
            reach = max(max(drawn) - min(drawn), 2 * self.rows)
            low = max(low, min(min(drawn), high - reach))
            is_round = polygon.is_convex or self._context.choose("polygon", {"jagged": 3, "convex": 1}) == "convex"
            points = polygons.corners(self.rows, low, min(high, low + reach), is_round, self._rng)
            if len(points) != self.rows and self._is_exact:
                raise Unsatisfiable
            start = self._rng.below(len(points) or 1)
            points = (points[start:] + points[:start])[:: -1 if polygon.is_clockwise else 1]
            self.rows = len(points)
            self.values[polygon.first] = [x for x, _ in points]
            self.values[polygon.second] = [other.value_of(column.number(y)) for _, y in points]

    def _echo(self, earlier: list["Table"]) -> None:
        for table in reversed(earlier):
            pairs = list(self._columns_like(table))
            if not pairs or not table.rows:
                continue
            echo = self._context.choose("echo", ECHOES, pairs[0][0])
            if echo == "none":
                return
            rows = [self._rng.below(table.rows) for _ in range(self.rows)]
            for own, theirs in pairs:
                column, distance = self.columns[own], _ECHO_DISTANCES[echo]
                low, high = column.range(self._outer)
                echoed = (column.value_of(table.columns[theirs].number(table.values[theirs][row])) for row in rows)
                moved = (value + self._rng.between(-distance, distance) for value in echoed)
                self.values[own] = [min(max(value, low), high) for value in moved]
            return

    def _columns_like(self, other: "Table") -> Iterator[tuple[Field, Field]]:
        """The first few fields, for as long as each has the range of the other table's field in its place."""
        for own, theirs in zip(self._fields, other._fields, strict=False):
            is_plain = not own.is_string and own not in self._context.counts and self._is_independent(own)
            if not (is_plain and own.kind is theirs.kind and own.range(self._outer) == theirs.range(self._outer)):
                return
            yield own, theirs

    def _is_independent(self, field: Field) -> bool:
        return self._is_free(field) and not any(field in each.depends_on() for each in self._fields)

    def _make_sum(self, condition: conditions.SumsTo) -> None:
        low, _ = self.columns[condition.field].range(self._outer)
        spare = int(evaluate(condition.total, self._outer)) - low * self.rows
        if spare < 0 or not self.rows:
            raise Unsatisfiable
        cuts = [0, *sorted(numbers.uniform(self._rng, 0, spare) for _ in range(self.rows - 1)), spare]
        self.values[condition.field] = [low + cuts[at + 1] - cuts[at] for at in range(self.rows)]

    def _make_distinct(self, condition: conditions.Distinct, taken: set[object]) -> None:
        [field, *others] = condition.fields
        if not (others or taken or field.is_string) and self.rows and self._is_independent(field):
            self._spread(field)
        columns = [self.values[each] for each in condition.fields]
        to_redraw = self._fields[min(map(self._fields.index, condition.fields)) :]
        for at in range(self.rows):
            for attempt in range(MAX_REDRAWS + 1):
                row = [column[at] for column in columns]
                key = tuple(sorted(row) if condition.unordered else row)
                if key not in taken:
                    break
                if attempt == MAX_REDRAWS:
                    raise Unsatisfiable
                for each in to_redraw:
                    self.values[each][at] = self.columns[each].draw(self._row(at, each), is_anywhere=attempt > 1)
            taken.add(key)

    def _spread(self, field: Field) -> None:
        """Make a column distinct if it has many repeats, within a range little wider than the one that it has."""
        values = self.values[field]
        if len(set(values)) >= 0.9 * self.rows:
            return
        low, high = self.columns[field].range(self._outer)
        if high - low + 1 < self.rows:
            raise Unsatisfiable
        width = self.rows * self._rng.choice((1, 2, 3))
        first = max(low, min(min(values), high - width + 1))
        self.values[field] = self._sample(first, min(high, first + width - 1), self.rows, is_sparse=False)

    def _put_in_order(self, is_structured: bool) -> None:
        """Sort whole rows by one field, and then, where that breaks nothing, other columns by themselves."""
        if self.rows < 2 or not self._fields or self._of_kind(conditions.Polygon):
            return
        demanded = {
            each.field: "descending" if each.is_descending else "ascending" for each in self._of_kind(conditions.Sorted)
        }
        assert self._repeat
        is_by_position = any(self._repeat.index in field.depends_on() for field in self._fields)
        in_keys = {
            field for each in self._of_kind(conditions.Distinct) if len(each.fields) > 1 for field in each.fields
        }
        leader = next(iter(demanded), self._fields[0])
        for field in dict.fromkeys([leader, *self._fields]):
            is_alone = self._is_independent(field) and field not in in_keys and not is_structured
            moves_rows = field is leader and not is_by_position and (field in demanded or not is_structured)
            if not (moves_rows or is_alone or field in demanded):
                continue
            order = demanded.get(field) or self._context.choose("order", ORDERS, field)
            if order == "random":
                continue
            rows = sorted(range(self.rows), key=self.values[field].__getitem__, reverse=order == "descending")
            if order == "zigzag":
                rows = [rows[at // 2 if at % 2 == 0 else -1 - at // 2] for at in range(self.rows)]
            for each in self._fields if moves_rows else [field]:
                self.values[each] = [self.values[each][at] for at in rows]
