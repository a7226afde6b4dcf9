"""Who does a run's batches."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from keyvet._core.limits import Limits
from keyvet._execution.workers.processes import Batch, Done, Work, WorkerConfig, cores, run_batches
from keyvet._sandbox.isolation import Isolation, Layers
from keyvet._sandbox.sandbox import choose_layers


class Backend(Protocol):
    layers: Layers

    def run(
        self, work: Work[Batch, Done], batches: Iterable[Batch], site: WorkerConfig, jobs: int | None
    ) -> Generator[tuple[int, Done, int], None, None]:
        """Gives each batch's position, its result and the sandboxed processes that it took, as each is done.

        A batch is not drawn from `batches` until there is nearly room for it.
        """
        ...


class LocalBackend:
    def __init__(self, isolation: Isolation, limits: Limits) -> None:
        self.layers = choose_layers(isolation, limits)

    def run(
        self, work: Work[Batch, Done], batches: Iterable[Batch], site: WorkerConfig, jobs: int | None
    ) -> Generator[tuple[int, Done, int], None, None]:
        return run_batches(work, batches, site, jobs or cores())


@contextmanager
def hire(ray: str | None, isolation: Isolation, limits: Limits) -> Iterator[Backend]:
    if ray is None:
        yield LocalBackend(isolation, limits)
        return
    from keyvet._execution.workers.ray.crew import join_cluster  # late, so that a local run does not pay for it

    with join_cluster(ray, isolation, limits) as cluster:
        yield cluster
