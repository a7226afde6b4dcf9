"""What metered code calls as it runs: to spend fuel, and to mark the way that it went.

Fuel is counted in turns of loops and in calls, so a busy machine changes nothing.
"""

import operator
from collections import deque
from itertools import islice, repeat
from typing import Any

TICK, MARK, COMPARE, WEIGH, POWER, TIMES = (
    f"_keyvet_{name}" for name in ("tick", "mark", "compare", "weigh", "power", "times")
)
COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt)
# How many marks a test of truth has, and a comparison: far below, one below, equal, one above, far above.
TRUTH_MARKS, COMPARISON_MARKS = 2, 5
# Built-in code goes through about this many items in the time of one metered turn.
ITEMS_IN_A_TICK = 8
# A count is told apart as none, one, two, a few or many.
_BUCKETS = (0, 1, 2, 3, 3, 3, 3, 3)
MANY = 4


class Meter:
    def __init__(self, marks: int) -> None:
        self._hits = [0] * marks
        self._given = 0
        self._tank = repeat(True, 0)

    def names(self) -> dict[str, object]:
        return {MARK: self._mark, COMPARE: self._compare, WEIGH: self._weigh, POWER: self._power, TIMES: self._times}

    def fill(self, namespace: dict[str, Any], fuel: int) -> None:
        """An empty tank raises at every later turn, so code that catches the error still comes to an end."""
        self._given, self._tank = fuel, repeat(True, fuel)
        self._hits = [0] * len(self._hits)
        namespace[TICK] = self._tank.__next__

    def spent(self) -> int:
        return self._given - operator.length_hint(self._tank)

    def marks(self) -> bytes:
        return bytes([48 + (_BUCKETS[count] if count < len(_BUCKETS) else MANY) for count in self._hits])

    def _mark(self, site: int, value: Any) -> Any:
        # Asking any other object for its truth could run the program's own code twice.
        if type(value) in (bool, int, str, list, dict, set, tuple, float) or value is None:
            self._hits[site + 1 if value else site] += 1
        return value

    def _compare(self, site: int, left: Any, right: Any, comparison: int) -> Any:
        result = COMPARISONS[comparison](left, right)
        if type(left) is int is type(right):
            gap = left - right
            self._hits[site + (0 if gap < -1 else 4 if gap > 1 else gap + 2)] += 1
        elif type(result) is bool:
            is_tie = type(left) in (str, float, int) and left == right
            self._hits[site + (2 if is_tie else 4 if result else 0)] += 1
        return result

    def _weigh(self, items: Any) -> Any:
        if type(items) is range:
            self._spend(abs((items.stop - items.start) // items.step) if items else 0)
        return items

    def _power(self, base: Any, exponent: Any) -> Any:
        if type(base) is int is type(exponent) and exponent > 0:
            self._spend(exponent * (base.bit_length() - 1))
        return base**exponent

    def _times(self, left: Any, right: Any) -> Any:
        items, count = (right, left) if type(left) is int else (left, right)
        if type(count) is int and type(items) in (list, str, tuple):
            self._spend(len(items) * count)
        return left * right

    def _spend(self, items: int) -> None:
        if items > ITEMS_IN_A_TICK:
            deque(islice(self._tank, min(items // ITEMS_IN_A_TICK, self._given)), 0)
            next(self._tank)
