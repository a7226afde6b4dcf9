"""The terms of one run of a suite, whichever way it is run."""

from dataclasses import dataclass

from keyvet._run.limits import SUITE_TOTAL, Limits
from keyvet._run.observations import Kind, Outcome, Run


@dataclass(frozen=True, slots=True)
class Terms:
    limits: Limits
    scale: int = 1
    # Report every step, and carry on after one fails.
    keep_going: bool = False
    # Steps and rows to leave out.
    removed: frozenset[int] = frozenset()
    rerun: int = 0

    def charge(self, run: Run, outcome: Outcome) -> Outcome:
        """Add a call's time to the run. A call that takes the run over its total is a time-out."""
        run.all_calls += outcome.seconds
        if outcome.seconds > run.slowest_call:
            run.slowest_call = outcome.seconds
        if run.all_calls > SUITE_TOTAL * self.limits.cpu_seconds * self.scale:
            outcome = Outcome(Kind.TIMEOUT)
        if outcome.kind is Kind.TIMEOUT:
            run.timed_out = True
        return outcome
