"""Draw whole numbers within bounds, in the styles that tend to show up mistakes."""

import math
from collections.abc import Callable, Sequence
from itertools import count

from keyvet._generation.stable_random import StableRandom

# `StableRandom.below` is even only well below the precision of a float.
WORD = 1 << 48
# The styles that keep to a narrow range above the least value, or round 0, and its width.
WIDTHS = {"two": 1, "few": 3, "ten": 9, "hundred": 99, "thousand": 999}
STYLES = {
    "wide": 4,
    "two": 1,
    "few": 3,
    "ten": 3,
    "hundred": 2,
    "thousand": 1,
    "as many as rows": 2,
    "as in tests": 2,
    "any magnitude": 2.5,
    "near top": 1.5,
    "close together": 1,
    "equal": 0.7,
    "least": 0.5,
    "most": 1,
    "ends": 1.5,
    "special": 2,
    "multiples": 0.7,
    "all distinct": 1,
}
# Where the usual types of number overflow or lose precision, and where a square first does.
_EDGES_OF_TYPES = (1 << 15, 46_341, 1 << 24, 1 << 31, 1 << 32, 3_037_000_500, 1 << 53, 1 << 63)

# Gives a number from the least to the most, with both.
Draw = Callable[[int, int], int]


def uniform(rng: StableRandom, low: int, high: int) -> int:
    span = high - low + 1
    if span <= WORD:
        return low + rng.below(span)
    number = 0
    for _ in range(span.bit_length() // 48 + 2):
        number = number * WORD + rng.below(WORD)
    return low + number % span


def any_magnitude(rng: StableRandom, low: int, high: int) -> int:
    """A number whose distance from the one nearest to 0 has each count of digits equally often."""
    origin = min(max(low, 0), high)
    is_up = origin == low or (origin < high and rng.below(2) == 0)
    room = high - origin if is_up else origin - low
    distance = uniform(rng, 0, min(room, 1 << rng.below(room.bit_length() + 1)))
    return origin + distance if is_up else origin - distance


def special(rng: StableRandom, low: int, high: int, known: Sequence[int]) -> int:
    """A number at or beside a bound, a `known` number, a power, a square or the edge of a type."""
    usual = any_magnitude(rng, low, high)
    powers = (1 << abs(usual).bit_length() >> 1, 10 ** (len(str(abs(usual))) - 1), math.isqrt(abs(usual)) ** 2)
    families = [(low, high, 0), powers, _EDGES_OF_TYPES, known, known]
    within = [[each for each in family if low - 1 <= each <= high + 1] for family in families]
    number = rng.choice(rng.choice(list(filter(None, within)))) + rng.choice((0, 0, -1, 1))
    if low < 0 and rng.below(3) == 0:
        number = -number
    return min(max(number, low), high)


def drawer(style: str, rng: StableRandom, rows: int, seen: Sequence[int], known: Sequence[int], unit: int) -> Draw:
    """A function that draws the values of one column. `unit` is what stands for 1, in a column of decimals."""
    if style == "any magnitude":
        return lambda low, high: any_magnitude(rng, low, high)
    if style == "special":
        return lambda low, high: special(rng, low, high, known)
    if style == "ends":
        return lambda low, high: rng.choice((low, high, low, high, min(low + 1, high), max(high - 1, low)))
    if style == "multiples":
        factor = unit * rng.choice((2, 3, 6, 10, 12, 60, 1000))
        return lambda low, high: max(low, any_magnitude(rng, low, high) // factor * factor)
    if style == "all distinct":
        return _without_repeats(rng)
    window = _window(style, rng, rows, seen, unit)
    latest = [(1, 0), (0, 0)]

    def draw(low: int, high: int) -> int:
        if latest[0] != (low, high):
            latest[:] = (low, high), window(low, high)
        return uniform(rng, *latest[1])

    return draw


def _without_repeats(rng: StableRandom) -> Draw:
    """Draws each number of a range at most once, until all are used. It is a shuffle that keeps only its swaps."""
    swaps: dict[int, int] = {}
    turns = count()

    def draw(low: int, high: int) -> int:
        turn = next(turns) % (high - low + 1)
        other = uniform(rng, turn, high - low)
        drawn = swaps.get(other, other)
        swaps[other], swaps[turn] = swaps.get(turn, turn), drawn
        return min(low + drawn, high)

    return draw


def _window(
    style: str, rng: StableRandom, rows: int, seen: Sequence[int], unit: int
) -> Callable[[int, int], tuple[int, int]]:
    """A function that narrows a field's range to the part which a style uses."""
    position = int(rng.random() * WORD)
    widths = WIDTHS | {"as many as rows": max(rows, 2), "least": 0}

    def window(low: int, high: int) -> tuple[int, int]:
        first, last = low, high
        if style in widths:
            width = widths[style] * unit
            first = min(max(low, -(width // 2) if style != "least" else low), max(high - width, low))
            last = first + width
        elif style == "as in tests" and seen:
            first, last = min(seen) - abs(min(seen)) // 2, max(seen) + abs(max(seen)) // 4 + 1
        elif style in ("most", "near top"):
            first = high - (0 if style == "most" else max(rows, 9))
        elif style in ("equal", "close together"):
            first = low + (high - low + 1) * position // WORD
            last = first + (0 if style == "equal" else max(rows, 3))
        return min(max(first, low), high), max(min(last, high), low)

    return window


def as_token(steps: int, places: int) -> str:
    """A number that is held as a count of its last decimal place, as it is written."""
    if not places:
        return str(steps)
    digits = str(abs(steps)).zfill(places + 1)
    return f"{'-' * (steps < 0)}{digits[:-places]}.{digits[-places:]}"
