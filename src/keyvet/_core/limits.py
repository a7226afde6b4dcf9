"""The time, memory and space that a program may use.

Time limits are not fixed. Each run has a *scale*, a whole number by which the limits that the user gave are
multiplied. The scale grows if the task states a longer limit, or if its reference is slow.
"""

import math
import resource
from dataclasses import dataclass, fields, replace
from functools import lru_cache

from keyvet._core.errors import InputError, SandboxError
from keyvet._core.pair_rules import Rules
from keyvet._guest.wire import MAX_OPEN_FILES

MEGABYTE = 1 << 20

# A correct program may be this many times slower than the reference.
REFERENCE_MARGIN = 5
# Every program that never ends costs the whole limit, so it stops growing here.
MAX_SCALE = 16
# The reference's own limit, as a multiple of the user's. Each input on which it never ends costs this much, and the
# first such input of a suite costs `MAX_SCALE` besides.
REFERENCE_SCALE = 5
# All of a program's calls in one suite, as a multiple of the limit for one call.
SUITE_TOTAL = 30
# A suite's own code, as multiples of the CPU and wall limits for one call.
SUITE_CPU, SUITE_WALL = 5, 3
# A suite is not charged for reporting its steps, up to a point that stops an endless loop of them.
STEP_CREDIT_SECONDS, MAX_CREDIT_SECONDS = 0.0003, 60.0
# For importing installed packages, which is not the program's own work. pandas with no bytecode takes about 5 s.
IMPORT_SECONDS = 30.0
# For encoding the largest value that the default limits allow.
COPY_SECONDS = 20.0
# The same for a program that could stop its own timer, and so must not be given long.
SHORT_COPY_SECONDS = 5.0
# The wall limit, unless one is given, as a multiple of the CPU limit. It leaves room for a very busy machine.
WALL_FACTOR = 10
# How deep a value in the data may be nested. Test inputs nest a few levels, and Python's own parser stops at 200.
MAX_DEPTH = 100
# Python itself needs about 20 MB of address space, and numpy about 150 MB.
MIN_MEMORY_MB = 64
# Keeps every limit within what the kernel and the channel can express.
MAX_SECONDS, MAX_MB, MAX_MESSAGE_MB = 86_400, 1 << 22, 512


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits on each program. Time limits are for one call, and grow when the task's reference is slow."""

    cpu_seconds: float = 1.0
    wall_seconds: float = 0.0  # 0 stands for ten times `cpu_seconds`
    memory_mb: float = 1024
    output_mb: float = 16
    result_mb: float = 64
    scratch_mb: float = 64

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "wall_seconds" and value == 0:
                value = min(WALL_FACTOR * self.cpu_seconds, MAX_SECONDS)
            maximum = _maximum_of(field.name)
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= maximum:
                raise InputError(f"the limit {field.name} must be above 0 and at most {maximum}, not {value!r}")
            object.__setattr__(self, field.name, float(value))
        if self.memory_mb < MIN_MEMORY_MB:
            raise InputError(f"the limit memory_mb must be at least {MIN_MEMORY_MB}, or Python itself cannot run")


def _maximum_of(limit: str) -> int:
    if limit.endswith("seconds"):
        return MAX_SECONDS
    if limit in ("output_mb", "result_mb"):
        return MAX_MESSAGE_MB
    return MAX_MB


@lru_cache(maxsize=64)
def scaled(limits: Limits, scale: int) -> Limits:
    """The same limits, with `scale` times as much time."""
    return replace(
        limits,
        cpu_seconds=min(limits.cpu_seconds * scale, MAX_SECONDS),
        wall_seconds=min(limits.wall_seconds * scale, MAX_SECONDS),
    )


def in_bytes(megabytes: float) -> int:
    return math.ceil(megabytes * MEGABYTE)


def check_room_for(limits: Limits) -> None:
    """Raise `SandboxError` if a ulimit of this process is too low, since it cannot give its children higher ones."""
    for limit, flag, wanted, unit, unit_name, option in (
        (resource.RLIMIT_AS, "-v", in_bytes(limits.memory_mb), MEGABYTE, "MB", "--memory-mb"),
        (resource.RLIMIT_FSIZE, "-f", in_bytes(limits.scratch_mb), MEGABYTE, "MB", "--scratch-mb"),
        (resource.RLIMIT_NOFILE, "-n", MAX_OPEN_FILES, 1, "open files", ""),
    ):
        hard = resource.getrlimit(limit)[1]
        if hard != resource.RLIM_INFINITY and hard < wanted:
            remedy = "raise it"
            if option:
                remedy += f", or give {option} {hard // unit} or less"
            raise SandboxError(
                f"a program is allowed {wanted // unit} {unit_name}, but keyvet itself is limited to {hard // unit}"
                f" (ulimit {flag}); {remedy}"
            )


def scale_for_reference(limits: Limits, slowest_call: float, all_calls: float) -> int:
    """The scale that suits a reference with these times. It is a power of two, so that noise seldom moves it."""
    needed = REFERENCE_MARGIN * max(slowest_call, all_calls / SUITE_TOTAL) / limits.cpu_seconds
    if needed <= 1:
        return 1
    return min(1 << math.ceil(math.log2(needed)), MAX_SCALE)


def scale_for_stated_limit(rules: Rules, limits: Limits) -> int:
    """The scale that gives a program the time limit which its task states.

    A stated limit only ever adds time, and adds none for a user who has asked for less than the default.
    """
    if limits.cpu_seconds < Limits.cpu_seconds:
        return 1
    return max(1, math.ceil(rules.time_limit / limits.cpu_seconds))
