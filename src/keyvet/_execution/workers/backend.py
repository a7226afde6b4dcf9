"""Backends, which do a run's batches: the protocol, the one for this machine, and the choice between it and Ray."""

import queue
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Protocol

from keyvet._core.errors import KeyvetError
from keyvet._core.limits import Limits
from keyvet._core.process import cores
from keyvet._execution.workers.pool import EarlyWorkers, RunBatch, WorkerPool
from keyvet._execution.workers.worker import Batch, Done, Work, WorkerConfig, WorkerLost, do_batch
from keyvet._sandbox.interpreter import Interpreter
from keyvet._sandbox.isolation import Isolation, Layers
from keyvet._sandbox.sandbox import Sandbox, choose_layers

# For each batch as it is done: its position, its result, and how many sandboxed processes it took.
FinishedBatches = Generator[tuple[int, Done, int], None, None]


class Backend(Protocol):
    """A place where batches are done. `layers` is the isolation that they all get there."""

    layers: Layers

    def run(
        self, work: Work[Batch, Done], batches: Iterable[Batch], config: WorkerConfig, jobs: int | None
    ) -> FinishedBatches[Done]:
        """Does up to `jobs` batches at once. A batch is not drawn from `batches` until there is nearly room for it."""
        ...


class LocalBackend:
    """The backend for this machine. With one job or one batch, it works in this process and starts no worker."""

    def __init__(self, isolation: Isolation, limits: Limits, python: Interpreter, early: EarlyWorkers | None) -> None:
        self._early = early
        self.layers = choose_layers(isolation, limits, python)

    def run(
        self, work: Work[Batch, Done], batches: Iterable[Batch], config: WorkerConfig, jobs: int | None
    ) -> FinishedBatches[Done]:
        later = iter(batches)
        first = list(islice(later, jobs or cores()))
        if len(first) <= 1:
            yield from _run_here(work, chain(first, later), config)
        else:
            with closing(WorkerPool(config, len(first), self._early)) as pool:
                yield from _run_in_pool(pool, work, chain(first, later))


@contextmanager
def open_backend(
    ray: str | None, isolation: Isolation, limits: Limits, python: Interpreter, early: EarlyWorkers | None
) -> Iterator[Backend]:
    """Opens the backend for a run: the Ray cluster at the address `ray`, or else this machine."""
    if ray is None:
        yield LocalBackend(isolation, limits, python, early)
        return
    from keyvet._execution.workers.ray.backend import join_cluster  # late, so that a local run does not pay for it

    with join_cluster(ray, isolation, limits, python) as backend:
        yield backend


def _run_here(work: Work[Batch, Done], batches: Iterable[Batch], config: WorkerConfig) -> FinishedBatches[Done]:
    with config.open_cache() as cache, Sandbox(config.layers, config.limits) as sandbox:
        for position, batch in enumerate(batches):
            yield position, *do_batch(work, batch, sandbox, cache)


def _run_in_pool(pool: WorkerPool, work: Work[Batch, Done], batches: Iterable[Batch]) -> FinishedBatches[Done]:
    waiting = enumerate(batches)
    positions: dict[Future[tuple[Done, int]], int] = {}
    finished: queue.SimpleQueue[Future[tuple[Done, int]]] = queue.SimpleQueue()

    def submit(count: int) -> None:
        for position, batch in islice(waiting, count):
            future = pool.submit(work, partial(_run_with_retry, batch))
            positions[future] = position
            future.add_done_callback(finished.put)

    submit(pool.size + 1)  # one to spare, so that a worker need not wait while the caller is busy with a result
    while positions:
        future = finished.get()
        result, processes = future.result()
        submit(1)
        yield positions.pop(future), result, processes


def _run_with_retry(batch: Batch, run: RunBatch[Batch, Done]) -> tuple[Done, int]:
    """Runs a batch, and once more if its worker is lost. A batch that is lost twice is probably the cause."""
    with suppress(WorkerLost):
        return run(batch)
    try:
        return run(batch)
    except WorkerLost as lost:
        raise KeyvetError(f"the same work was lost twice; run again to resume: {lost}") from None
