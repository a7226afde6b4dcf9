"""What may be true of all the rows of a run or a block together. Each kind prints as a clause for a person."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from keyvet._generation.expressions import Expression, evaluate, show
from keyvet._generation.stdin import polygons
from keyvet._generation.stdin.grammar import Field, Kind, Rows


def _names(*fields: Field) -> str:
    names = ", ".join(field.name for field in fields)
    return names if len(fields) == 1 else f"({names})"


def _comparable(rows: Rows, field: Field) -> list[str] | list[float] | list[int]:
    tokens = rows.column(field)
    if field.is_string:
        return tokens
    return list(map(float, tokens)) if field.kind is Kind.DECIMAL else list(map(int, tokens))


@dataclass(frozen=True)
class Distinct:
    """No two rows are the same in these fields. If they are `unordered`, (a, b) is the same as (b, a)."""

    fields: tuple[Field, ...]
    unordered: bool = False

    def holds(self, rows: Rows) -> bool:
        keys = list(zip(*(_comparable(rows, field) for field in self.fields), strict=True))
        return len(set(map(frozenset, keys) if self.unordered else keys)) == len(keys)

    def __str__(self) -> str:
        return f"no {_names(*self.fields)} occurs twice{', in either order' if self.unordered else ''}"


@dataclass(frozen=True)
class Sorted:
    """A field never falls from one row to the next, or else never rises."""

    field: Field
    is_descending: bool

    def holds(self, rows: Rows) -> bool:
        values = _comparable(rows, self.field)
        return values == sorted(values, reverse=self.is_descending)

    def __str__(self) -> str:
        return f"{self.field.name} is in {'descending' if self.is_descending else 'ascending'} order"


@dataclass(frozen=True)
class SumsTo:
    """The values of a field add up to exactly this."""

    field: Field
    total: Expression

    def holds(self, rows: Rows) -> bool:
        return sum(map(int, rows.column(self.field))) == evaluate(self.total, rows.values)

    def __str__(self) -> str:
        return f"sum of {self.field.name} = {show(self.total)}"


@dataclass(frozen=True)
class OfPairs:
    """A condition on two fields, which are the ends of an edge or the coordinates of a point."""

    first: Field
    second: Field

    def edges(self, rows: Rows) -> list[tuple[int, int]]:
        return list(zip(map(int, rows.column(self.first)), map(int, rows.column(self.second)), strict=True))

    def points(self, rows: Rows) -> list[polygons.Point]:
        return list(zip(map(float, rows.column(self.first)), map(float, rows.column(self.second)), strict=True))

    @property
    def names(self) -> str:
        return _names(self.first, self.second)


class NoLoops(OfPairs):
    """No edge joins a vertex to itself."""

    def holds(self, rows: Rows) -> bool:
        return all(start != end for start, end in self.edges(rows))

    def __str__(self) -> str:
        return f"{self.first.name} != {self.second.name}"


class Connected(OfPairs):
    """The edges join all the vertices that their fields can name. With one edge fewer than those, it is a tree."""

    def holds(self, rows: Rows) -> bool:
        vertices = max(self.first.range(rows.values)[1], self.second.range(rows.values)[1])
        vertices -= self.first.range(rows.values)[0] - 1
        return _count_joins(self.edges(rows)) >= vertices - 1

    def __str__(self) -> str:
        return f"the edges {self.names} make a connected graph"


class Forest(OfPairs):
    """The edges make no cycle, whichever way each is followed."""

    def holds(self, rows: Rows) -> bool:
        edges = self.edges(rows)
        return _count_joins(edges) == len(edges)

    def __str__(self) -> str:
        return f"the edges {self.names} make no cycle"


class Acyclic(OfPairs):
    """The edges make no cycle when each is followed from its first end to its second."""

    def holds(self, rows: Rows) -> bool:
        sorter: TopologicalSorter[int] = TopologicalSorter()
        for start, end in self.edges(rows):
            sorter.add(end, start)
        try:
            sorter.prepare()
        except CycleError:
            return False
        return True

    def __str__(self) -> str:
        return f"the edges {self.names} make no directed cycle"


def _count_joins(edges: list[tuple[int, int]]) -> int:
    """How many of the edges join two parts that were apart until then."""
    parents: dict[int, int] = {}

    def root_of(vertex: int) -> int:
        while vertex in parents:
            parent = parents[vertex]
            parents[vertex] = parents.get(parent, parent)
            vertex = parents[vertex]
        return vertex

    for start, end in edges:
        start, end = root_of(start), root_of(end)
        if start != end:
            parents[start] = end
    return len(parents)


@dataclass(frozen=True)
class Polygon(OfPairs):
    """The points are the corners of a polygon whose sides do not cross, in one direction round it."""

    is_convex: bool
    is_clockwise: bool

    def holds(self, rows: Rows) -> bool:
        points = self.points(rows)
        if self.is_clockwise:
            points.reverse()
        return polygons.is_convex(points) if self.is_convex else polygons.is_simple(points)

    def __str__(self) -> str:
        direction = "clockwise" if self.is_clockwise else "counterclockwise"
        return f"the points {self.names} go {direction} round a {'convex' if self.is_convex else 'simple'} polygon"


@dataclass(frozen=True)
class OfMatrix:
    """A condition on a grid, whose rows are the words or the runs of one field."""

    field: Field

    def holds(self, rows: Rows) -> bool:
        matrix = rows.matrix(self.field)
        changed = [list(row) for row in matrix]
        try:
            self.impose(changed)
        except IndexError:
            return False
        return changed == matrix

    def impose(self, matrix: list[list[str]]) -> None:
        raise NotImplementedError


class Symmetric(OfMatrix):
    """The grid is square, and is the same when it is turned over its diagonal."""

    def impose(self, matrix: list[list[str]]) -> None:
        for y, row in enumerate(matrix):
            for x in range(y):
                row[x] = matrix[x][y]

    def __str__(self) -> str:
        return f"the grid of {self.field.name} is symmetric"


@dataclass(frozen=True)
class Diagonal(OfMatrix):
    """Every cell on the diagonal of the grid is this."""

    cell: str

    def impose(self, matrix: list[list[str]]) -> None:
        for y, row in enumerate(matrix):
            row[y] = self.cell

    def __str__(self) -> str:
        return f"the diagonal of {self.field.name} is all {self.cell}"


@dataclass(frozen=True)
class Border(OfMatrix):
    """Every cell at the edge of the grid is this."""

    cell: str

    def impose(self, matrix: list[list[str]]) -> None:
        for y, row in enumerate(matrix):
            for x in range(len(row)) if y in (0, len(matrix) - 1) else (0, -1):
                row[x] = self.cell

    def __str__(self) -> str:
        return f"the border of {self.field.name} is all {self.cell}"


@dataclass(frozen=True)
class Corner(OfMatrix):
    """The first cell of the grid is this, or else its last is."""

    cell: str
    is_last: bool

    def impose(self, matrix: list[list[str]]) -> None:
        matrix[-self.is_last][-self.is_last] = self.cell

    def __str__(self) -> str:
        return f"the {'last' if self.is_last else 'first'} cell of {self.field.name} is {self.cell}"


@dataclass(frozen=True)
class Once:
    """A grid holds this character exactly once, as it may a start or a goal."""

    field: Field
    cell: str

    def holds(self, rows: Rows) -> bool:
        return "".join(rows.column(self.field)).count(self.cell) == 1

    def __str__(self) -> str:
        return f"the grid of {self.field.name} holds {self.cell} exactly once"


@dataclass(frozen=True)
class Contains:
    """A grid holds this character somewhere."""

    field: Field
    cell: str

    def holds(self, rows: Rows) -> bool:
        return any(self.cell in row for row in rows.column(self.field))

    def __str__(self) -> str:
        return f"the grid of {self.field.name} holds at least one {self.cell}"
