"""How long a correct program may take on a new input, and the time limit that a hardened package then states.

If a limit is fixed, a correct program must keep well within it. A package's is fixed if it states one, or if it has
secret tests and too-slow submissions, since a longer limit might let those through. Any other package gets its limit
from its accepted programs on the hardened suite, by its own rule.
"""

from msgspec.structs import replace

from keyvet._core.limits import Limits
from keyvet._core.tasks import Program, Task
from keyvet._hardening.stdin.suites import OwnSuite

SLOW_FOLDER = "time_limit_exceeded/"
# A correct program may use at most one part in this many of the limit.
MIN_MARGIN = 2.0
# A package's own multiplier may be as low as 1.2, to suit the jury's tests and slowest program. That leaves no room for
# a fair program that keyvet has not seen.
MIN_MULTIPLIER = 4.0
# Where no limit is fixed: what a C++ program may take, and what a program in the slowest language may.
FREE_SECONDS = 1.5
MAX_FREE_SECONDS = 4.0
# A program may always take this multiple of its time on the task's own tests, which may all go on filling a table.
OWN_TIME_MARGIN = 1.3


def is_slow(program: Program) -> bool:
    """Whether a wrong program is known to be only too slow."""
    return str(program.program_id).startswith(SLOW_FOLDER)


def has_fixed_limit(task: Task) -> bool:
    if not task.package or task.rules.time_limit:
        return True
    names = [case.name for suite in task.suites if suite.files for case in suite.files.cases]
    return any(name.startswith("secret/") for name in names) and any(map(is_slow, task.programs))


def allowed_seconds(program: Program, suite: OwnSuite, limits: Limits) -> float:
    executor = suite.executor
    task = executor.task
    language = executor.language_of(program.code)
    if not task.package:
        seconds = (task.rules.time_limit or limits.cpu_seconds) / MIN_MARGIN
    elif has_fixed_limit(task):
        limit, by_language = executor.time_limits(suite.plan)
        is_rule_binding = not (task.package.is_legacy and task.rules.time_limit)
        margin = max(MIN_MARGIN, task.package.time_multiplier if is_rule_binding else 0)
        seconds = by_language.get(language.name, limit) / margin
    else:
        seconds = min(FREE_SECONDS * language.slowness, MAX_FREE_SECONDS)
    own_time = executor.slowest_case(program.code, suite.plan)
    if task.package and has_fixed_limit(task):
        return max(seconds, own_time)
    return max(seconds, OWN_TIME_MARGIN * own_time)


def with_safe_margin(task: Task, timed: list[Program]) -> Task:
    """A package whose limit is yet to be derived, from the programs that have been run on the whole suite."""
    assert task.package
    package = replace(task.package, time_multiplier=max(task.package.time_multiplier, MIN_MULTIPLIER))
    codes = [program.code for program in timed]
    return replace(task, package=package, timed=[code for code in task.timed if code in codes])


def with_stated_limits(task: Task, limit: float, by_language: dict[str, float]) -> Task:
    assert task.package
    package = replace(task.package, time_limits=by_language)
    return replace(task, package=package, rules=replace(task.rules, time_limit=limit))
