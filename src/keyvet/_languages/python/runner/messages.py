"""The messages that go to a Python program's process, and the time that the host waits for its replies.

The first message is a job, which holds the compiled program. Requests follow, singly or many to a message.
`_guest.wire` gives the format of each.
"""

import marshal
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from keyvet._core.cache import source_digest
from keyvet._core.limits import COPY_SECONDS, IMPORT_SECONDS, SHORT_COPY_SECONDS, Limits, in_bytes
from keyvet._core.run_options import FIRST, Variant
from keyvet._guest.wire import CALLS
from keyvet._languages.python.programs.static_analysis import analysis_of, code_to_send
from keyvet._languages.python.runner import encoding
from keyvet._sandbox.child import TimeBudget, job_message

# Calls that follow a failure are wasted, and those that wait take the program's memory.
MAX_BATCH_CALLS, MAX_BATCH_BYTES = 128, 1 << 16
# A longer request goes as it is, so that the cache of prepared calls stays small.
MAX_PREPARED_BYTES = 1 << 12

# marshal would turn a bytearray or an array into bytes, and only a sandbox has the hash seed that orders a set.
_UNMARSHALLABLE_TAG = re.compile(rb'\{"(?!(?:tuple|dict|int|bytes)")\w+":')
_CHANGES_FILES = re.compile(r"\b(shutil|l?chmod|fchmod|utime|touch|tarfile|TemporaryDirectory)\b")


def needs_extras(source: str) -> bool:
    """Whether the program's child needs `with_extras`, which is slower to start.

    It does if the program uses a library other than numpy, or may set a file's mode or times.
    """
    analysis = analysis_of(source)
    has_library = any(name.partition(".")[0] != "numpy" for name in analysis.packages)
    return not analysis.contained and bool(has_library or _CHANGES_FILES.search(source))


def uses_pools(source: str) -> bool:
    return "multiprocessing" in source or "ProcessPoolExecutor" in source


def program_job(role: str, source: str, limits: Limits, variant: Variant = FIRST, **details: object) -> bytes:
    """The job of running this program. `details` add to it, or overrule what the source alone suggests."""
    analysis = analysis_of(source)
    job: dict[str, object] = {
        "code": code_to_send(source),
        "packages": analysis.packages,
        "stateless": analysis.stateless,
        "uses_pools": uses_pools(source),
        "seconds_ahead": 0 if analysis.contained else variant.seconds_ahead,
    }
    if "random" in source:
        # Each program and rerun draws its own numbers, so that luck is seen as luck, yet every run is repeatable.
        job["random_seed"] = hash((int(source_digest(source), 16), variant.hash_seed, variant.rerun))
    return job_message(role, limits.cpu_seconds, in_bytes(limits.result_mb), **(job | details))


def seconds_to_wait(source: str, limits: Limits) -> tuple[float, float]:
    """The CPU and wall time after which the host gives up on a call. The child's own timer holds it to the limit."""
    # A contained program cannot touch its own timer, so the host can leave it time to copy large values.
    if analysis_of(source).contained:
        return limits.cpu_seconds + COPY_SECONDS, limits.wall_seconds + COPY_SECONDS
    if "signal" not in source:
        return limits.cpu_seconds + SHORT_COPY_SECONDS, limits.wall_seconds
    return limits.cpu_seconds, limits.wall_seconds


def import_budget() -> TimeBudget:
    """The time that a child has to import the packages that its job names."""
    return TimeBudget(IMPORT_SECONDS, IMPORT_SECONDS * 4)


def first_batch(requests: Iterable[bytes]) -> list[bytes]:
    """The first request, and as many more as one message should hold, without repeats."""
    batch: list[bytes] = []
    room = MAX_BATCH_BYTES
    for request in requests:
        room -= len(request)
        if batch and (room < 0 or len(batch) == MAX_BATCH_CALLS):
            break
        batch.append(request)
    return list(dict.fromkeys(batch))


def calls_message(requests: Iterable[bytes]) -> bytes:
    """Many calls in one message, in the form that a program's process reads quickest."""
    calls = [_prepare_call_cached(each) if len(each) <= MAX_PREPARED_BYTES else (each, "", b"") for each in requests]
    return CALLS + b"\n" + marshal.dumps(calls)


def prepare_call(request: bytes) -> tuple[bytes, str, bytes]:
    """The request, with its function and marshalled arguments. Those two are empty unless marshal can carry it."""
    _, operation, function, keywords, trees = request.split(b"\n")
    if (operation, keywords) == (b"call", b"[]") and not _UNMARSHALLABLE_TAG.search(trees):
        arguments = encoding.decode(trees)
        if isinstance(arguments, list):
            with suppress(ValueError):  # nested too deeply
                return request, function.decode(), marshal.dumps(arguments)
    return request, "", b""


_prepare_call_cached = lru_cache(maxsize=2048)(prepare_call)  # every program of a task is asked the same
