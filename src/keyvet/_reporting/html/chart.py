"""Where things go on the chart of false rejection against catch.

Places are percentages of the plot, from its top left, so it can take any width and keep the size of its text.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from keyvet._core.tasks import Row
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
WIDTH, HEIGHT, LETTER, LINE, MARK = 260, 290, 7, 17, 9
# How much further a label goes, so as not to cross an interval.
WHISKER = 40


class Tick(NamedTuple):
    at: float
    label: str


class Label(NamedTuple):
    """An offset from its point in pixels, and which end of the text lies there."""

    dx: int
    dy: int
    anchor: str


class Point(NamedTuple):
    treatment: str
    x: float
    y: float
    left: float
    right: float
    top: float
    bottom: float


class Chart(NamedTuple):
    across: list[Tick]
    down: list[Tick]
    points: list[Point]
    labels: dict[str, Label]


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def meets(self, other: "_Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )


def chart_of(treatments: dict[str, Row]) -> Chart | None:
    """Only a treatment with both rates has a place."""
    rates = {name: (each["false_rejection"], each["catch"]) for name, each in treatments.items()}
    rates = {name: pair for name, pair in rates.items() if all(rate["n"] for rate in pair)}
    if not rates:
        return None
    most_rejected = max(rejection["high"] for rejection, _ in rates.values())
    most_missed = 1 - min(catch["low"] for _, catch in rates.values())
    ticks = next(ticks for ticks in FALSE_REJECTION_TICKS if ticks[-1] >= most_rejected)
    step = next(step for step in CATCH_STEPS if step * MAX_STEPS >= most_missed)
    steps = max(1, math.ceil(most_missed / step))

    def x(false_rejection: float) -> float:
        """By square root: 0.1% and 1% must be told apart beside 50%, and a logarithm has no place for zero."""
        return round(100 * math.sqrt(false_rejection / ticks[-1]), 2)

    def y(catch: float) -> float:
        return round(100 * (1 - catch) / (step * steps), 2)

    points = [
        Point(name, x(r["rate"]), y(c["rate"]), x(r["low"]), x(r["high"]), y(c["high"]), y(c["low"]))
        for name, (r, c) in rates.items()
    ]
    across = [Tick(x(tick), f"{100 * tick:g}%") for tick in ticks]
    down = [Tick(y(1 - step * at), f"{1 - step * at:.0%}") for at in range(steps + 1)]
    return Chart(across, down, points, _labels(points))


def _labels(points: list[Point]) -> dict[str, Label]:
    """Each takes the place that hides least, the last treatment first."""
    across, down = WIDTH / 100, HEIGHT / 100
    centres = {point.treatment: (point.x * across, point.y * down) for point in points}
    taken = [_Box(x - MARK, y - MARK, x + MARK, y + MARK) for x, y in centres.values()]
    whiskers = [
        *(_Box(p.left * across, p.y * down, p.right * across, p.y * down) for p in points),
        *(_Box(p.x * across, p.top * down, p.x * across, p.bottom * down) for p in points),
    ]
    labels = {}
    for name, (x, y) in reversed(centres.items()):
        places = dict(_places(x, y, LETTER * len(spaced(name))))
        costs = {
            label: (sum(map(box.meets, taken)), WHISKER * sum(map(box.meets, whiskers)) + abs(label.dy))
            for label, box in places.items()
        }
        labels[name] = min(costs, key=costs.__getitem__)
        taken.append(places[labels[name]])
    return labels


def _places(x: float, y: float, width: int) -> Iterator[tuple[Label, _Box]]:
    for lines, side, direction in product(range(1, HEIGHT // LINE), (1, -1), (-1, 1)):
        label = Label(side * MARK, direction * lines * (LINE + 1), "start" if side > 0 else "end")
        left, middle = x + label.dx - width * (side < 0), y + label.dy
        box = _Box(left, middle - LINE / 2, left + width, middle + LINE / 2)
        if box.left >= 0 and box.right <= WIDTH and box.top >= 0 and box.bottom <= HEIGHT:
            yield label, box
