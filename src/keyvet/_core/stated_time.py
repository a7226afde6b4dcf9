"""The time limit that a task states, as a multiple of the one that every task gets."""

import math

from keyvet._core.limits import Limits
from keyvet._core.rules import Rules


def stated_scale(rules: Rules, limits: Limits) -> int:
    """The scale that gives a program the time limit which its task states.

    A stated limit only ever adds time, and adds none for a user who has asked for less than the default.
    """
    if limits.cpu_seconds < Limits.cpu_seconds:
        return 1
    return max(1, math.ceil(rules.time_limit / limits.cpu_seconds))
