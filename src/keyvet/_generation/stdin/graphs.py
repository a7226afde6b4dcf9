"""Make the edges of a graph, on the vertices from 0, in the shapes that tend to show up mistakes and slow programs."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, combinations, islice
from typing import NamedTuple

from keyvet._generation.stable_random import StableRandom

# How each vertex of a tree picks its parent among those before it.
_PARENTS: dict[str, Callable[[int, int, StableRandom], int]] = {
    "random tree": lambda vertex, _, rng: rng.below(vertex),
    "path": lambda vertex, _, rng: vertex - 1,
    "star": lambda vertex, _, rng: 0,
    "binary tree": lambda vertex, _, rng: (vertex - 1) // 2,
    "deep tree": lambda vertex, _, rng: max(vertex - 1 - rng.below(3), 0),
    "caterpillar": lambda vertex, count, rng: vertex - 1 if 2 * vertex <= count else rng.below(count // 2 + 1),
    "broom": lambda vertex, count, rng: min(vertex - 1, count // 2),
}
SHAPES = {
    "random": 5,
    "random tree": 2,
    **dict.fromkeys(("path", "star", "deep tree", "cliques", "bipartite", "dense part", "cycles"), 1),
    **dict.fromkeys(("binary tree", "caterpillar", "broom", "grid", "one clique"), 0.5),
}
# Drawing edges that are not yet there is given up after this many draws for each one wanted.
MAX_DRAWS_PER_EDGE = 12

Edge = tuple[int, int]


class Demands(NamedTuple):
    """What a graph must be. One that is `simple` has no two edges between the same vertices."""

    no_loops: bool = False
    simple: bool = False
    connected: bool = False
    forest: bool = False


def make_edges(
    shape: str, vertices: int, count: int, demands: Demands, is_exact: bool, rng: StableRandom
) -> list[Edge]:
    """About `count` edges, each with its lower end first. Unless the count `is_exact`, a shape may take fewer."""
    edges: list[Edge] = []
    if shape in _PARENTS or demands.connected or demands.forest:
        parent_of = _PARENTS.get(shape) or _PARENTS["path" if shape in ("cycles", "grid") else "random tree"]
        in_tree = vertices if demands.connected else min(vertices, count + 1)
        edges = [(parent_of(vertex, in_tree, rng), vertex) for vertex in range(1, in_tree)]
    if demands.forest:
        return edges
    more = _more_edges(shape, vertices, count, rng)
    if is_exact:
        more = chain(more, _random_edges(vertices, count, rng), combinations(range(vertices), 2))
    taken = set(edges)
    wanted = (edge for edge in more if _is_allowed(edge, demands, taken))
    return edges + list(islice(wanted, max(count - len(edges), 0)))


def with_repeats(edges: list[Edge], kept: int, is_reversed: bool, rng: StableRandom) -> list[Edge]:
    """The edges, with their second half replaced by copies or reverses of others. The first `kept` always stay."""
    kept = max(kept, len(edges) // 2, 1)
    spare = len(edges) - kept
    if spare <= 0:
        return edges
    if is_reversed:
        return edges[:kept] + [(end, start) for start, end in rng.shuffled(edges[:kept])[:spare]]
    return edges[:kept] + rng.choices(edges[: rng.choice((1, kept))], spare)


def _is_allowed(edge: Edge, demands: Demands, taken: set[Edge]) -> bool:
    if (demands.no_loops and edge[0] == edge[1]) or (demands.simple and edge in taken):
        return False
    taken.add(edge)
    return True


def _more_edges(shape: str, vertices: int, count: int, rng: StableRandom) -> Iterator[Edge]:
    if shape in ("cliques", "one clique"):
        return _cliques(vertices, count, shape == "one clique", rng)
    if shape == "cycles":
        size = rng.choice((3, 4, 5, vertices, vertices))
        return (
            (at - size + 1, at) if (at + 1) % size == 0 else (at, at + 1)
            for at in range(vertices - 1 + (vertices % size == 0))
        )
    if shape == "grid":
        width = max(math.isqrt(vertices), 1)
        return ((at, at + step) for at in range(vertices) for step in (1, width) if at + step < vertices)
    if shape == "bipartite" and vertices > 1:
        half = vertices // 2
        return ((rng.below(half), rng.between(half, vertices - 1)) for _ in range(MAX_DRAWS_PER_EDGE * count))
    if shape == "dense part":
        vertices = min(vertices, math.isqrt(3 * count) + 2)
    return _random_edges(vertices, count, rng)


def _random_edges(vertices: int, count: int, rng: StableRandom) -> Iterator[Edge]:
    for _ in range(MAX_DRAWS_PER_EDGE * count):
        one, other = rng.below(vertices), rng.below(vertices)
        yield min(one, other), max(one, other)


def _cliques(vertices: int, count: int, starts_with_largest: bool, rng: StableRandom) -> Iterator[Edge]:
    """Whole cliques side by side. Their sizes are all even, or else any, and their edges come to at most `count`."""
    step = rng.between(1, 2)
    start = 0
    while start < vertices:
        left = vertices - start
        # Room is left for the other vertices to be in pairs.
        fits = list(range(step, min(left, math.isqrt(2 * count) + 1) + 1, step))
        fits = [size for size in fits if size * (size - 1) // 2 + (left - size) // 2 <= count] or fits[:1]
        if not fits:
            return
        size = fits[-1] if starts_with_largest else rng.choice(fits[:8])
        if size * (size - 1) // 2 > count:
            return
        yield from combinations(range(start, start + size), 2)
        count -= size * (size - 1) // 2
        start += size
