"""The time that the search for one task may take, and a record of all that the clock decided.

A program in another language has no count of steps, so only the clock can bound the search. To make a run repeatable
all the same, each thing that depends on time is recorded under a name: the turn at which a loop was stopped, a run that
went over its limit, a time limit that was derived. A search that is given these *timings* takes them in place of the
clock, and so makes the same suite on any machine.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

# A repeated search is stopped by the clock after all at this multiple of its budget, since timings are untrusted.
REPEAT_FACTOR = 10

Item = TypeVar("Item")
Timings = dict[str, float]


class Budget:
    """`seconds` are for the whole search. With `recorded` timings, the search repeats an earlier one."""

    def __init__(self, seconds: float, recorded: Timings | None) -> None:
        self.timings: Timings = {}
        self.is_repeat = recorded is not None
        self._recorded = recorded or {}
        self._seconds = seconds
        self._start = time.monotonic()

    def restart(self) -> None:
        self._start = time.monotonic()

    @property
    def spent(self) -> float:
        """The share of the time that is gone. It may decide nothing but the `until` of a loop."""
        return (time.monotonic() - self._start) / self._seconds

    def turns(self, name: str, until: float, items: Iterable[Item]) -> Iterator[Item]:
        """The items, for as long as less than the share `until` of the time is spent. The name must be a new one."""
        for turn, item in enumerate(items):
            spent = self.spent
            is_late = spent >= until
            if self.is_repeat:
                is_late = turn >= self._recorded.get(name, math.inf) or spent >= REPEAT_FACTOR
            if is_late:
                self.timings[name] = turn
                return
            yield item

    def was_cut(self, name: str) -> bool:
        """Whether the loop of this name was stopped for want of time."""
        return name in self.timings

    def decide(self, name: str, measure: Callable[[], float]) -> float:
        """A number that depends on how long programs take."""
        self.timings[name] = self._recorded[name] if name in self._recorded else measure()
        return self.timings[name]

    def was_too_slow(self, run: str) -> bool:
        """Whether the search that is being repeated saw this run go over its limit."""
        return run in self._recorded

    def note_too_slow(self, run: str) -> None:
        self.timings[run] = 1
