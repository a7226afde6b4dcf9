"""Polygons: making the corners of one, and telling whether some points are the corners of one, counterclockwise."""

import math
from itertools import combinations

from keyvet._generation.stable_random import StableRandom

# Comparing every two sides takes too long beyond this. A larger polygon must go once round its own centre.
MAX_COMPARED_CORNERS = 60

Point = tuple[float, float]


def corners(count: int, low: int, high: int, is_round: bool, rng: StableRandom) -> list[tuple[int, int]]:
    """Up to `count` whole points in order round the middle of a square. Those of a round polygon are convex."""
    radius = (high - low) / 2
    middle = low + radius
    points = set()
    for _ in range(count):
        angle = rng.uniform(0, math.tau)
        distance = radius if is_round else rng.uniform(radius / 3, radius)
        points.add((round(middle + distance * math.cos(angle)), round(middle + distance * math.sin(angle))))
    if is_round:
        ordered = sorted(points)
        return _half_of_hull(ordered) + _half_of_hull(ordered[::-1])
    x, y = _centre(list(points))
    by_angle = {math.atan2(point[1] - y, point[0] - x): point for point in sorted(points)}
    return [by_angle[angle] for angle in sorted(by_angle)]


def is_convex(points: list[Point]) -> bool:
    turns = (_turn(points[at - 2], points[at - 1], points[at]) for at in range(len(points)))
    return len(points) >= 3 and all(turn > 0 for turn in turns) and _goes_once_round_centre(points)


def is_simple(points: list[Point]) -> bool:
    if len(points) < 3 or len(set(points)) < len(points):
        return False
    if _goes_once_round_centre(points):
        return True
    if len(points) > MAX_COMPARED_CORNERS:
        return False
    sides = [(points[at - 1], points[at]) for at in range(len(points))]
    if sum(_turn((0, 0), *side) for side in sides) <= 0:
        return False
    return not any(_meet(one, other) for one, other in combinations(sides, 2) if not set(one) & set(other))


def _turn(first: Point, second: Point, third: Point) -> float:
    """Positive if the three points turn counterclockwise, and 0 if they are on one line."""
    return (second[0] - first[0]) * (third[1] - first[1]) - (second[1] - first[1]) * (third[0] - first[0])


def _centre(points: list[Point]) -> Point:
    return math.fsum(x for x, _ in points) / len(points), math.fsum(y for _, y in points) / len(points)


def _goes_once_round_centre(points: list[Point]) -> bool:
    centre = _centre(points)
    sides = [(points[at - 1], points[at]) for at in range(len(points))]
    crossings = sum(start[1] < centre[1] <= end[1] for start, end in sides)
    return crossings == 1 and all(_turn(centre, *side) > 0 for side in sides)


def _meet(one: tuple[Point, Point], other: tuple[Point, Point]) -> bool:
    for axis in (0, 1):
        mine, theirs = sorted(point[axis] for point in one), sorted(point[axis] for point in other)
        if mine[1] < theirs[0] or theirs[1] < mine[0]:
            return False
    straddles = _turn(*one, other[0]) * _turn(*one, other[1]) <= 0
    return straddles and _turn(*other, one[0]) * _turn(*other, one[1]) <= 0


def _half_of_hull(points: list[tuple[int, int]]) -> list[tuple[int, int]]:
    hull: list[tuple[int, int]] = []
    for point in points:
        while len(hull) >= 2 and _turn(hull[-2], hull[-1], point) <= 0:
            hull.pop()
        hull.append(point)
    return hull[:-1]
