"""A contest's time limits: for a problem package, and for programs in other languages than Python on any task.

A limit that the task states holds as it is. Otherwise it comes from the slowest time of the accepted programs, by the
package's rule: that time is multiplied, and rounded up. One such limit for all languages would be unfair both ways,
since a Python solution would make room for slow C++, and a C++ one would leave none for Python. So each language gets
its own, from its `slowness`:

- A language that has an accepted program takes the slowest time among those that are no slower than itself.
- Any other takes the slowest time of all, with each converted by the ratio of the two languages' slowness.

Timing every accepted program is costly, and most programs need far less than the smallest limit. So a program is first
given that, and the limits are *settled* only once some program has run out of time, or a caller asks.
"""

import math
from collections.abc import Callable

from keyvet._core.limits import MAX_SCALE, REFERENCE_MARGIN, Limits
from keyvet._core.plans import Plan
from keyvet._core.tasks import PYTHON_NAME, Code, Task
from keyvet._execution.runtimes import Runtimes
from keyvet._languages.protocols import Language

# What a package's accepted program is given while the limit is unknown, and the most that any limit can come to.
MAX_PACKAGE_SECONDS = 60.0

# Gives the time of a program's slowest case under a limit, or None if it cannot be run or goes over that.
Timer = Callable[[Code, Plan, float], float | None]


class TimeLimits:
    """The time limits of one task. `limits` are the user's, whose CPU time is the least that a language gets."""

    def __init__(self, task: Task, limits: Limits, runtimes: Runtimes, timer: Timer) -> None:
        self._task = task
        self._runtimes = runtimes
        self._timer = timer
        self._least = limits.cpu_seconds
        self._most = max(self._least, MAX_PACKAGE_SECONDS if task.package else MAX_SCALE * self._least)
        # For each plan: the slowest accepted time, by the slowness of the language.
        self._times: dict[Plan, dict[float, float]] = {}

    def governs(self, code: Code) -> bool:
        return self._task.package is not None or code.language != PYTHON_NAME

    def for_trusted(self, code: Code) -> float:
        """The limit for a trusted program that is only being tried, or is giving the expected outputs."""
        return self._stated(self._runtimes.language_of(code)) or self._most

    def for_program(self, code: Code, plan: Plan, timed: list[Code]) -> float:
        """The limit for a program, so far as it is known. It can only grow when the limits are settled."""
        language = self._runtimes.language_of(code)
        if code in timed and not self._stated(language):
            return self._most  # its own time is what the limit comes from
        return self.for_language(language, plan)

    def for_language(self, language: Language, plan: Plan) -> float:
        stated = self._stated(language)
        if stated:
            return stated
        times = self._times.get(plan, {})
        if language.slowness in times:
            slowest = max(seconds for slowness, seconds in times.items() if slowness <= language.slowness)
        else:
            slowest = max((seconds * language.slowness / slowness for slowness, seconds in times.items()), default=0)
        package = self._task.package
        multiplier = package.time_multiplier if package else REFERENCE_MARGIN
        resolution = package.time_resolution if package else self._least
        limit = round(max(1, math.ceil(slowest * multiplier / resolution)) * resolution, 6)
        if self._least != Limits.cpu_seconds:
            limit = max(limit, self._least)
        return min(limit, self._most)

    def settle(self, plan: Plan, timed: list[Code]) -> None:
        """Time the accepted programs on a suite, unless that has been done or the task states its limit."""
        if plan in self._times or self._task.rules.time_limit:
            return
        times: dict[float, float] = {}
        for code in timed:
            seconds = self._timer(code, plan, self._most)
            if seconds is not None:
                slowness = self._runtimes.language_of(code).slowness
                times[slowness] = max(times.get(slowness, 0.0), seconds)
        self._times[plan] = times

    def for_all_languages(self, plan: Plan) -> float:
        """The one limit to state for other judges. It is the largest of any language that has an accepted program."""
        if self._task.rules.time_limit:
            return self._task.rules.time_limit
        timed = [self._runtimes.language_of(code) for code in self._task.timed]
        limits = [self.for_language(language, plan) for language in timed if language.slowness in self._times[plan]]
        return max(limits, default=0.0)

    def _stated(self, language: Language) -> float:
        """The limit that the task states, or 0. A user who asks for more or less than the default is given that."""
        stated = self._task.rules.time_limit
        if not stated:
            return 0.0
        if self._task.package:
            stated = self._task.package.time_limits.get(language.name, stated)
        if self._least > Limits.cpu_seconds:
            return max(stated, self._least)
        if self._least < Limits.cpu_seconds:
            return min(stated, self._least)
        return stated
