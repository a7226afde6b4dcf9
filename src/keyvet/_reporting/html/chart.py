"""Where things go on the chart of false rejection against catch.

Places are percentages of the plot, from its top left, so it can take any width and keep the size of its text.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from keyvet._core.rates import SuiteRates
from keyvet._reporting.text import spaced

# Each axis takes the first of these that holds every interval; the last tick is its far end.
FALSE_REJECTION_TICKS = (
    (0, 0.001, 0.005, 0.01, 0.02),
    (0, 0.005, 0.02, 0.05, 0.1),
    (0, 0.01, 0.05, 0.15, 0.3),
    (0, 0.01, 0.05, 0.15, 0.3, 0.6),
    (0, 0.02, 0.1, 0.25, 0.5, 1),
)
CATCH_STEPS = (0.01, 0.02, 0.05, 0.1, 0.25)
MAX_STEPS = 5
# In pixels, on a phone. Labels that do not meet there do not meet on anything wider.
WIDTH = 260
HEIGHT = 290
LETTER_WIDTH = 7
LINE_HEIGHT = 17
MARK_RADIUS = 9
# How much further a label goes, so as not to cross an interval.
WHISKER_COST = 40


class Tick(NamedTuple):
    """A mark on an axis."""

    at: float
    label: str


class PointLabel(NamedTuple):
    """Where a label goes: its offset from its point in pixels, and which end of the text lies there."""

    dx: int
    dy: int
    anchor: str


class Point(NamedTuple):
    """A treatment's two rates, and the ends of their intervals."""

    treatment: str
    x: float
    y: float
    left: float
    right: float
    top: float
    bottom: float


class RatesChart(NamedTuple):
    """The ticks of both axes, the points, and each treatment's label."""

    across: list[Tick]
    down: list[Tick]
    points: list[Point]
    labels: dict[str, PointLabel]


class _Box(NamedTuple):
    """A rectangle on the plot, in pixels."""

    left: float
    top: float
    right: float
    bottom: float

    def meets(self, other: "_Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )


def chart_of(treatments: dict[str, SuiteRates]) -> RatesChart | None:
    """Lay out the treatments for which both rates were measured. If there is none, there is no chart."""
    measured = {name: rates for name, rates in treatments.items() if rates.false_rejection.n and rates.catch.n}
    if not measured:
        return None
    most_rejected = max(rates.false_rejection.high or 0.0 for rates in measured.values())
    most_missed = 1 - min(rates.catch.low or 0.0 for rates in measured.values())
    ticks = next(ticks for ticks in FALSE_REJECTION_TICKS if ticks[-1] >= most_rejected)
    step = next(step for step in CATCH_STEPS if step * MAX_STEPS >= most_missed)
    steps = max(1, math.ceil(most_missed / step))

    def x(false_rejection: float) -> float:
        """The scale is a square root. 0.1% and 1% must be told apart beside 50%, and a logarithm has no zero."""
        return round(100 * math.sqrt(false_rejection / ticks[-1]), 2)

    def y(catch: float) -> float:
        return round(100 * (1 - catch) / (step * steps), 2)

    points = []
    for name, rates in measured.items():
        point_x, left, right = map(x, rates.false_rejection.with_interval())
        point_y, bottom, top = map(y, rates.catch.with_interval())
        points.append(Point(name, point_x, point_y, left, right, top, bottom))
    across = [Tick(x(tick), f"{100 * tick:g}%") for tick in ticks]
    down = [Tick(y(1 - step * at), f"{1 - step * at:.0%}") for at in range(steps + 1)]
    return RatesChart(across, down, points, _place_labels(points))


def _place_labels(points: list[Point]) -> dict[str, PointLabel]:
    """Give each label the place that hides least. The last treatment chooses first."""
    across = WIDTH / 100
    down = HEIGHT / 100
    centres = {point.treatment: (point.x * across, point.y * down) for point in points}
    taken = [_Box(x - MARK_RADIUS, y - MARK_RADIUS, x + MARK_RADIUS, y + MARK_RADIUS) for x, y in centres.values()]
    whiskers = []
    for point in points:
        x, y = centres[point.treatment]
        whiskers.append(_Box(point.left * across, y, point.right * across, y))
        whiskers.append(_Box(x, point.top * down, x, point.bottom * down))
    labels = {}
    for name, (x, y) in reversed(centres.items()):
        places = dict(_places_for_label(x, y, LETTER_WIDTH * len(spaced(name))))
        costs = {}
        for label, box in places.items():
            hidden = sum(map(box.meets, taken))
            crossed = sum(map(box.meets, whiskers))
            costs[label] = (hidden, WHISKER_COST * crossed + abs(label.dy))
        labels[name] = min(costs, key=costs.__getitem__)
        taken.append(places[labels[name]])
    return labels


def _places_for_label(x: float, y: float, width: int) -> Iterator[tuple[PointLabel, _Box]]:
    """The places round a point where a label of this width fits on the plot, nearest first."""
    for lines, side, direction in product(range(1, HEIGHT // LINE_HEIGHT), (1, -1), (-1, 1)):
        dy = direction * lines * (LINE_HEIGHT + 1)
        if side > 0:
            label = PointLabel(MARK_RADIUS, dy, "start")
            left = x + MARK_RADIUS
        else:
            label = PointLabel(-MARK_RADIUS, dy, "end")
            left = x - MARK_RADIUS - width
        box = _Box(left, y + dy - LINE_HEIGHT / 2, left + width, y + dy + LINE_HEIGHT / 2)
        if box.left >= 0 and box.right <= WIDTH and box.top >= 0 and box.bottom <= HEIGHT:
            yield label, box
