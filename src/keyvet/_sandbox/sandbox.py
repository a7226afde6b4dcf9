"""The workers of one process, started when first needed; and the choice of layers for them."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Self, TypeVar

from keyvet._core.errors import InputError, SandboxError
from keyvet._core.limits import Limits, check_room_for, in_bytes
from keyvet._sandbox.child import Allowance, Child, Ended, Killed
from keyvet._sandbox.fork_server import ANSWER_SECONDS, ForkServer
from keyvet._sandbox.isolation import Isolation, Layers, find_bubblewrap
from keyvet._sandbox.jobs import has_loaded, job_message

WAY_ROUND = "`keyvet doctor` has the details; `--isolation none` runs the code unconfined, if you trust it"
# A program that is killed this many times more is taken to do that to itself.
RETRIES = 2

Result = TypeVar("Result")


class Sandbox:
    def __init__(self, layers: Layers, limits: Limits) -> None:
        self.layers = layers
        self.limits = limits
        self.children_started = 0
        self._workers: dict[tuple[int, bool], ForkServer] = {}
        self._will_run_again = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def child(
        self,
        hash_seed: int = 0,
        frameworks: bool = False,
        *,
        beside: Child | None = None,
        with_extras: bool = False,
        is_script: bool = False,
    ) -> Child:
        """A fork keeps its parent's seed. A parent that holds pytest is slower to fork, so it is kept apart."""
        worker = beside.worker if beside else self._workers.get((hash_seed, frameworks))
        if worker is None or (worker.is_lost and not beside):
            worker = self._workers[hash_seed, frameworks] = ForkServer(self.layers, self.limits, hash_seed, frameworks)
        self.children_started += 1
        return Child(worker, self.limits, lambda: self._will_run_again, beside, with_extras, is_script)

    def despite_kills(self, attempt: Callable[[], Result]) -> Result:
        """Make the attempt again if a child or a worker is killed during it, which may have been done from outside."""
        was = self._will_run_again
        try:
            self._will_run_again = True
            for _ in range(RETRIES):
                try:
                    return attempt()
                except Killed:
                    pass
                except SandboxError:
                    if not any(worker.is_lost for worker in self._workers.values()):
                        raise
            self._will_run_again = False
            return attempt()
        finally:
            self._will_run_again = was


def why_not(layers: Layers, limits: Limits) -> str:
    """Load an empty program under these layers. Gives what went wrong, or nothing."""
    if layers.locked and sys.platform != "linux":
        return "Landlock and seccomp exist only on Linux"
    try:
        with Sandbox(layers, limits) as sandbox:
            child = sandbox.child()
            try:
                child.send(job_message("program", ANSWER_SECONDS, in_bytes(limits.result_mb)))
                reply = child.receive(Allowance(ANSWER_SECONDS, ANSWER_SECONDS))
            finally:
                child.close()
    except SandboxError as error:
        return str(error)
    except Ended as ended:
        return f"an empty program {ended.outcome.value.decode() or 'was stopped'}"
    return "" if has_loaded(reply) else "an empty program did not load"


def choose_layers(wanted: Isolation, limits: Limits) -> Layers:
    """The strongest layers that are wanted and work here. Never falls back to no isolation."""
    check_room_for(limits)
    return _strongest(wanted, find_bubblewrap(), limits)


def layers_named(isolation: str) -> Layers:
    """For the default limits."""
    if isolation not in list(Isolation):
        raise InputError(f"isolation must be one of {', '.join(Isolation)}, not {isolation!r}")
    return choose_layers(Isolation(isolation), Limits())


@lru_cache(maxsize=16)  # each trial starts a worker, which is a fifth of a small run
def _strongest(wanted: Isolation, bubblewrap: str | None, limits: Limits) -> Layers:
    if wanted in (Isolation.AUTO, Isolation.BUBBLEWRAP):
        problem = why_not(Layers(True, bubblewrap), limits) if bubblewrap else "bwrap is not on PATH"
        if not problem:
            return Layers(True, bubblewrap)
        if wanted is Isolation.BUBBLEWRAP:
            raise SandboxError(f"cannot isolate with bubblewrap: {problem}")
    layers = Layers(locked=wanted is not Isolation.NONE)
    if problem := why_not(layers, limits):
        raise SandboxError(f"cannot isolate: {problem}. {WAY_ROUND}" if layers.locked else problem)
    return layers
