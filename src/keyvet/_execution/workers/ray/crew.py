"""A cluster as a run's crew. Nodes keep nothing; the run's own store keeps each finished batch."""

import sys
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import get_type_hints

from keyvet._core.cache import Cache, CacheBucket, Conditions, digest
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._execution.workers.processes import Batch, Done, Work, WorkerConfig
from keyvet._execution.workers.ray.address import checked, knock
from keyvet._execution.workers.ray.envoy import RayClient
from keyvet._execution.workers.ray.node import decode, demands_of_this_keyvet, encode
from keyvet._execution.workers.ray.orders import Order, Workers
from keyvet._sandbox.isolation import Isolation


class Cluster:
    def __init__(self, workers: Workers, isolation: Isolation, limits: Limits) -> None:
        self._workers = workers
        self._demands = demands_of_this_keyvet(isolation, limits)
        self._roster = workers.survey(self._demands)
        self.layers = self._roster.layers

    def run(
        self, work: Work[Batch, Done], batches: Iterable[Batch], site: WorkerConfig, jobs: int | None
    ) -> Generator[tuple[int, Done, int], None, None]:
        result_type, room = get_type_hints(work)["return"], jobs or self._roster.cpus
        under_way: dict[int, CacheBucket] = {}
        with Cache(Path(site.store)) as store:

            def next_finished() -> tuple[int, bytes, int]:
                while not (delivery := self._workers.collect()):
                    continue
                under_way.pop(delivery.position).put(delivery.packages.encode(), zlib.compress(delivery.done))
                store.save()
                return delivery.position, delivery.done, delivery.processes

            def finished() -> Iterator[tuple[int, bytes, int]]:
                for position, batch in enumerate(batches):
                    order = Order(position, work.__module__, work.__name__, encode(batch))
                    shelf = store.shelf(self._conditions(order))
                    if stored := next(filter(None, (shelf.get(each.encode()) for each in self._roster.packages)), None):
                        yield position, zlib.decompress(stored), 0
                        continue
                    made_room = [next_finished()] if len(under_way) == room else []
                    under_way[position] = shelf
                    self._workers.give(order)  # first, so that the worker does not wait for the caller
                    yield from made_room
                while under_way:
                    yield next_finished()

            try:
                for position, done, processes in finished():
                    yield position, decode(done, result_type), processes
            finally:
                self._workers.dismiss()

    def _conditions(self, order: Order) -> Conditions:
        """On this shelf, a result is kept under the packages of the node that gave it."""
        setting = ascii(("batch", self.layers.isolation.value, self._demands.source))
        return Conditions(digest(order.batch).hex(), order.name, ascii(self._demands.limits), 0, 0, setting)


@contextmanager
def join_cluster(address: str, isolation: Isolation, limits: Limits) -> Iterator[Cluster]:
    """A connection that the calling program has already made is used, and left open."""
    address = checked(address)
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        from keyvet._execution.workers.ray.pool import Pool

        yield Cluster(Pool(), isolation, limits)
        return
    if not find_spec("ray"):
        raise InputError("working on a cluster needs Ray, in the cluster's own version; run: pip install 'ray[client]'")
    knock(address)
    with closing(RayClient(address)) as envoy:
        yield Cluster(envoy, isolation, limits)
