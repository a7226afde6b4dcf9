"""What a child needs in order to run a Python program: its job, its time, and whether it needs the extras."""

import re

from keyvet._core.cache import source_digest
from keyvet._core.limits import COPY_SECONDS, SHORT_COPY_SECONDS, Limits, in_bytes
from keyvet._core.run_options import FIRST, Variant
from keyvet._languages.python.programs.purity import traits_of
from keyvet._sandbox.jobs import job_message

_CHANGES_FILES = re.compile(r"\b(shutil|l?chmod|fchmod|utime|touch|tarfile|TemporaryDirectory)\b")


def needs_extras(source: str) -> bool:
    """Whether it uses a library, or may set a file's mode or times. Such a child is slower to start."""
    traits = traits_of(source)
    return not traits.contained and bool(traits.packages or _CHANGES_FILES.search(source))


def uses_pools(source: str) -> bool:
    return "multiprocessing" in source or "ProcessPoolExecutor" in source


def program_job(role: str, source: str, limits: Limits, variant: Variant = FIRST, **details: object) -> bytes:
    """`details` add to the job, or overrule what the source alone suggests."""
    traits = traits_of(source)
    job: dict[str, object] = {
        "code": traits.code,
        "packages": traits.packages,
        "stateless": traits.stateless,
        "uses_pools": uses_pools(source),
        "seconds_ahead": 0 if traits.contained else variant.seconds_ahead,
    }
    if "random" in source:
        # Each program and rerun draws its own numbers, so that luck is seen as luck, yet every run is repeatable.
        job["random_seed"] = hash((int(source_digest(source), 16), variant.hash_seed, variant.rerun))
    return job_message(role, limits.cpu_seconds, in_bytes(limits.result_mb), **(job | details))


def seconds_to_wait(source: str, limits: Limits) -> tuple[float, float]:
    """The CPU and wall time after which the host gives up on a call. The child's own timer holds it to the limit."""
    # A contained program cannot touch its own timer, so the host can leave it time to copy large values.
    if traits_of(source).contained:
        return limits.cpu_seconds + COPY_SECONDS, limits.wall_seconds + COPY_SECONDS
    if "signal" not in source:
        return limits.cpu_seconds + SHORT_COPY_SECONDS, limits.wall_seconds
    return limits.cpu_seconds, limits.wall_seconds
