"""The options of one run of a suite, whichever way it is run."""

import math
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.limits import SUITE_TOTAL, Limits
from keyvet._core.observations import TIMEOUT, Outcome, Run


class Variant(NamedTuple):
    """The conditions that differ between reruns of a program. `seconds_ahead` is how far its clock is set ahead."""

    hash_seed: int = 0
    rerun: int = 0
    seconds_ahead: int = 0


# The first run of a program, and the rerun that every trusted program gets.
FIRST, SECOND = Variant(0, 0), Variant(1, 1)


class RunOptions(Struct, frozen=True):
    """How much time one run of a suite has, which steps it takes, and when it stops."""

    limits: Limits
    # What the time limits are multiplied by.
    scale: int = 1
    # Report every step, and carry on after one fails.
    keep_going: bool = False
    # Steps and rows to leave out.
    removed: frozenset[int] = frozenset()
    # As in a `Variant`, but for the suite's own process.
    rerun: int = 0
    seconds_ahead: int = 0
    # How often the program may go over a limit before it is asked no more; 0 for any number.
    max_stops: int = 0
    # A contest's time limit for one case, which takes the place of the scaled one; 0 for none.
    time_limit: float = 0.0
    # Only the verdict is wanted, so any failure may end the run, and not just the first.
    takes_any_failure: bool = False

    @property
    def total_seconds(self) -> float:
        """The CPU time for all of the program's calls together. A contest limits only each case."""
        if self.time_limit:
            return math.inf
        return SUITE_TOTAL * self.limits.cpu_seconds * self.scale

    def charge(self, run: Run, outcome: Outcome) -> Outcome:
        """Add a call's time to the run. A call that takes the run over its total is a time-out."""
        run.all_calls += outcome.seconds
        if outcome.seconds > run.slowest_call:
            run.slowest_call = outcome.seconds
        if run.all_calls > self.total_seconds:
            outcome = Outcome(TIMEOUT)
        if outcome.kind is TIMEOUT:
            run.timed_out = True
        return outcome
