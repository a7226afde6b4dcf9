"""What metered code calls as it runs: to count its steps, and to mark the branches that it takes.

The host rewrites a program so that each call and each turn of a loop takes one step from a budget. Steps are counted,
and not time, so a busy machine changes nothing. Built-in work that can be huge, such as a long range or a large power,
takes steps in proportion to its size. A mark is a counter for one outcome of one condition in the program.
"""

import operator
from collections import deque
from itertools import islice, repeat
from typing import Any

# The global names that metered code uses.
TICK = "_keyvet_tick"
MARK = "_keyvet_mark"
HITS = "_keyvet_hits"
COMPARE = "_keyvet_compare"
WEIGH = "_keyvet_weigh"
POWER = "_keyvet_power"
MODULAR_POWER = "_keyvet_modular_power"
TIMES = "_keyvet_times"

COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt)
# How many marks a test of truth has, and a comparison: far below, one below, equal, one above, far above.
TRUTH_MARKS, COMPARISON_MARKS = 2, 5
# Built-in code goes through about this many items in the time of one step.
ITEMS_IN_A_STEP = 8
# Asking any other object for its truth could run the program's own code twice.
_HAVE_PLAIN_TRUTH = (int, str, list, dict, set, tuple, float, type(None))
# A count is told apart as none, one, two, a few or many.
_DIGITS = b"01233333".ljust(256, b"4")
# Arithmetic on numbers of fewer bits than this takes much the same time whatever their size.
BITS_IN_AN_ITEM = 128


class StepMeter:
    """The step budget and the marks of one run of metered code. `marks` is how many the code has."""

    def __init__(self, marks: int) -> None:
        self._hits = [0] * marks
        self._no_hits = [0] * marks
        self._budget = 0
        # An iterator, so that taking a step is one call to C code.
        self._steps_left = repeat(True, 0)

    def names(self) -> dict[str, object]:
        """The globals that metered code needs, other than the one that `fill` sets."""
        return {
            MARK: self._mark,
            HITS: self._hits,
            COMPARE: self._compare,
            WEIGH: self._weigh,
            POWER: self._power,
            MODULAR_POWER: self._modular_power,
            TIMES: self._times,
        }

    def fill(self, namespace: dict[str, Any], budget: int) -> None:
        """Begin a run of the code in `namespace`, with a full budget and no marks.

        Once the budget is spent every later step raises, so code that catches the error still comes to an end.
        """
        self._budget = budget
        self._steps_left = repeat(True, budget)
        self._hits[:] = self._no_hits
        namespace[TICK] = self._steps_left.__next__

    def spent(self) -> int:
        return self._budget - operator.length_hint(self._steps_left)

    def marks(self) -> bytes:
        """A digit for each mark, which says roughly how often it was hit."""
        try:
            return bytes(self._hits).translate(_DIGITS)
        except ValueError:  # a count is too large for a byte
            return bytes([count if count < 256 else 255 for count in self._hits]).translate(_DIGITS)

    def _mark(self, site: int, value: Any) -> Any:
        if value is True or value is False or type(value) in _HAVE_PLAIN_TRUTH:
            self._hits[site + 1 if value else site] += 1
        return value

    def _compare(self, site: int, left: Any, right: Any, comparison: int) -> Any:
        result = COMPARISONS[comparison](left, right)
        if type(left) is int and type(right) is int:
            gap = left - right
            if gap < -1:
                self._hits[site] += 1
            elif gap > 1:
                self._hits[site + 4] += 1
            else:
                self._hits[site + 2 + gap] += 1
        elif type(result) is bool:  # other values have no distance, so the outer marks stand for false and true
            if type(left) in (str, float, int) and left == right:
                self._hits[site + 2] += 1
            elif result:
                self._hits[site + 4] += 1
            else:
                self._hits[site] += 1
        return result

    def _weigh(self, items: Any) -> Any:
        if type(items) is range and items:
            self._spend(abs((items.stop - items.start) // items.step))
        return items

    def _power(self, base: Any, exponent: Any) -> Any:
        if type(base) is int and type(exponent) is int and exponent > 0:
            self._spend(exponent * (base.bit_length() - 1))
        return base**exponent

    def _modular_power(self, function: Any, base: Any, exponent: Any, modulus: Any) -> Any:
        """Call what the program knows as `pow`. The built-in one multiplies once for each bit of the exponent."""
        if function is pow and type(exponent) is int and type(modulus) is int:
            self._spend(exponent.bit_length() * (modulus.bit_length() // BITS_IN_AN_ITEM) ** 2)
        return function(base, exponent, modulus)

    def _times(self, left: Any, right: Any) -> Any:
        items, count = left, right
        if type(left) is int:
            items, count = right, left
        if type(count) is int and type(items) in (list, str, tuple):
            self._spend(len(items) * count)
        return left * right

    def _spend(self, items: int) -> None:
        """Take the steps for built-in work on this many items, and raise if that uses up the budget."""
        if items > ITEMS_IN_A_STEP:
            deque(islice(self._steps_left, min(items // ITEMS_IN_A_STEP, self._budget)), 0)
            next(self._steps_left)
