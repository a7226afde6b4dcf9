"""The workers on a cluster, and which batch each has. A batch is in one place at a time, so it is done once."""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import ray
from msgspec.structs import replace
from ray.exceptions import GetTimeoutError, RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from keyvet._core import errors
from keyvet._core.errors import InputError, KeyvetError
from keyvet._execution.workers.ray.actor import remotes
from keyvet._execution.workers.ray.node import Demands, Offer, decode, encode
from keyvet._execution.workers.ray.orders import Delivery, Order, Roster
from keyvet._version import __version__

# Enough to outlast a few nodes going in turn, and few enough that a batch which kills its worker ends the run.
MAX_TRIES = 4
# How long a node may take to answer, or the cluster to have any CPU free. It leaves time for a new node to boot.
PATIENCE_SECONDS = 300
# How soon the pool's owner can stop it.
COLLECT_SECONDS = 0.25


@dataclass
class _Worker:
    """It has no `packages` until it has arrived on a node and passed its checks."""

    actor: Any
    packages: str = ""
    order: Order | None = None


class Pool:
    def __init__(self) -> None:
        self._worker_class, self._survey = remotes(__version__)
        self._demands = b""
        self._waiting: deque[Order] = deque()
        self._idle: list[_Worker] = []
        self._busy: dict[Any, _Worker] = {}
        self._failed_arrivals = 0
        self._staffed_at = 0.0

    def survey(self, demands: Demands) -> Roster:
        """Checks every node that could be given work. A node that joins later is checked as a worker arrives on it."""
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
        calls = [self._survey.options(scheduling_strategy=place).remote(encode(demands)) for place in places]
        offers, cpus, why = [], 0, "it has no node with a CPU"
        for node, call in zip(nodes, calls, strict=True):
            try:
                offers.append(decode(_content(ray.get(call, timeout=PATIENCE_SECONDS)), Offer))
                cpus += int(node["Resources"]["CPU"])
            except RayError as error:
                name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, id {node['NodeID'][:8]})"
                why = f"Ray node {name}: {error}"
                if not _is_loss(error):
                    raise KeyvetError(why) from None
        if not offers:
            raise InputError(f"the Ray cluster cannot take work: {why}")
        weakest = min((offer.layers for offer in offers), key=lambda layers: bool(layers.bubblewrap))
        self._demands = encode(replace(demands, needs_bubblewrap=bool(weakest.bubblewrap)))
        return Roster(weakest, cpus, sorted({offer.packages for offer in offers}))

    def give(self, order: Order) -> None:
        if not self._waiting:
            self._staffed_at = time.monotonic()
        self._waiting.append(order)
        self._dispatch()

    def collect(self) -> Delivery | None:
        """A finished batch, if there is one soon."""
        ready, _ = ray.wait(list(self._busy), timeout=COLLECT_SECONDS)
        if any(worker.order for worker in self._busy.values()):
            self._staffed_at = time.monotonic()
        delivery = self._take(ready[0]) if ready else None
        self._dispatch()
        if not ready and time.monotonic() - self._staffed_at > PATIENCE_SECONDS:
            raise KeyvetError(f"the Ray cluster had no CPU free for {PATIENCE_SECONDS} seconds; run again to resume")
        return delivery

    def dismiss(self) -> None:
        """Ends every worker, and with it any batch under way."""
        for worker in (*self._idle, *self._busy.values()):
            ray.kill(worker.actor)
        for held in (self._waiting, self._idle, self._busy):
            held.clear()

    def _dispatch(self) -> None:
        """Only a worker that has arrived gets a batch, so one that finds no free CPU holds nothing up."""
        while self._waiting and self._idle:
            worker = self._idle.pop()
            worker.order = order = self._waiting.popleft()
            self._busy[worker.actor.work.remote(order.module, order.name, order.batch)] = worker
        for _ in range(len(self._waiting) - sum(not worker.order for worker in self._busy.values())):
            actor = self._worker_class.remote()
            self._busy[actor.arrive.remote(self._demands)] = _Worker(actor)

    def _take(self, call: Any) -> Delivery | None:
        try:
            content = _content(ray.get(call))
        except RayError as error:
            self._give_up_on(self._busy.pop(call), error)
            return None
        worker = self._busy.pop(call)
        self._idle.append(worker)
        order, worker.order = worker.order, None
        if order:
            return Delivery(order.position, worker.packages, *content)
        worker.packages, self._failed_arrivals = decode(content, Offer).packages, 0
        return None

    def _give_up_on(self, worker: _Worker, error: RayError) -> None:
        ray.kill(worker.actor)  # it may only be out of reach
        if not _is_loss(error):
            raise KeyvetError(f"Ray could not run keyvet's worker: {error}") from None
        if order := worker.order:
            if order.tries == MAX_TRIES:
                raise KeyvetError(
                    f"one batch lost its Ray worker {MAX_TRIES} times; run again to resume. The last time: {error}"
                ) from None
            self._waiting.appendleft(order._replace(tries=order.tries + 1))
        else:
            self._failed_arrivals += 1
            if self._failed_arrivals >= MAX_TRIES * (len(self._idle) + len(self._busy) + 1):
                raise KeyvetError(f"Ray's workers keep ending as they start. The last time: {error}") from None


def _is_loss(error: RayError) -> bool:
    """A process or a node has gone, so another try may work."""
    return not isinstance(error, RayTaskError | RuntimeEnvSetupError | GetTimeoutError)


def _content(reply: tuple[str, str | None, Any]) -> Any:
    node, error, content = reply
    if error:
        raise getattr(errors, error)(f"Ray node {node}: {content}")
    return content
