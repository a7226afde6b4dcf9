"""Schedule batches on a cluster's actors.

An actor is asked for whenever a batch is waiting and no other actor is on its way. Its first call checks the node that
Ray has put it on, and only then does it get a batch, so an actor that finds no free CPU holds nothing up. A batch is
in one place at a time, so it is done once. If its actor is lost, it goes back to the front of the queue.
"""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import ray
from msgspec.structs import replace
from ray.exceptions import GetTimeoutError, RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from keyvet._core.errors import InputError, KeyvetError
from keyvet._execution.workers.child import content_of, decode, encode
from keyvet._execution.workers.ray.actor import NodeResponse, define_remotes
from keyvet._execution.workers.ray.messages import BatchRequest, BatchResult, ClusterInfo, NodeInfo, NodeRequirements
from keyvet._version import __version__

# Enough to outlast a few nodes going in turn, and few enough that a batch which kills its worker ends the run.
MAX_ATTEMPTS = 4
# How long a node may take to answer, or the cluster to have any CPU free. It leaves time for a new node to boot.
MAX_WAIT_SECONDS = 300
# How soon the scheduler's owner can stop it.
COLLECT_SECONDS = 0.25


@dataclass
class _RayWorker:
    """An actor, and the batch that it is doing. It has no `packages` until its node has passed the checks."""

    actor: Any
    packages: str = ""
    request: BatchRequest | None = None


class RayScheduler:
    """The actors on a cluster, and which batch each has. This process must be connected to Ray."""

    def __init__(self) -> None:
        self._actor_class, self._check_task = define_remotes(__version__)
        self._requirements = b""
        self._waiting: deque[BatchRequest] = deque()
        self._idle: list[_RayWorker] = []
        # By Ray's reference to the call that each is making.
        self._busy: dict[Any, _RayWorker] = {}
        self._failed_starts = 0
        self._last_active = 0.0

    def check_nodes(self, requirements: NodeRequirements) -> ClusterInfo:
        """Checks every node that could be given work. A node that joins later is checked as an actor starts on it."""
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        calls = []
        for node in nodes:
            on_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            calls.append(self._check_task.options(scheduling_strategy=on_node).remote(encode(requirements)))
        usable: list[NodeInfo] = []
        cpus = 0
        why = "it has no node with a CPU"
        for node, call in zip(nodes, calls, strict=True):
            try:
                usable.append(decode(_content(ray.get(call, timeout=MAX_WAIT_SECONDS)), NodeInfo))
                cpus += int(node["Resources"]["CPU"])
            except RayError as error:
                name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, id {node['NodeID'][:8]})"
                why = f"Ray node {name}: {error}"
                if not _is_loss(error):
                    raise KeyvetError(why) from None
        if not usable:
            raise InputError(f"the Ray cluster cannot take work: {why}")
        weakest = min((node.layers for node in usable), key=lambda layers: bool(layers.bubblewrap))
        self._requirements = encode(replace(requirements, needs_bubblewrap=bool(weakest.bubblewrap)))
        return ClusterInfo(weakest, cpus, sorted({node.packages for node in usable}))

    def submit(self, request: BatchRequest) -> None:
        if not self._waiting:
            self._last_active = time.monotonic()
        self._waiting.append(request)
        self._dispatch()

    def collect(self) -> BatchResult | None:
        """Gives a finished batch, if there is one soon."""
        ready, _ = ray.wait(list(self._busy), timeout=COLLECT_SECONDS)
        if any(worker.request for worker in self._busy.values()):
            self._last_active = time.monotonic()
        done = self._finish_call(ready[0]) if ready else None
        self._dispatch()
        if not ready and time.monotonic() - self._last_active > MAX_WAIT_SECONDS:
            raise KeyvetError(f"the Ray cluster had no CPU free for {MAX_WAIT_SECONDS} seconds; run again to resume")
        return done

    def stop_workers(self) -> None:
        """Ends every actor, and with it any batch under way."""
        for worker in (*self._idle, *self._busy.values()):
            ray.kill(worker.actor)
        self._waiting.clear()
        self._idle.clear()
        self._busy.clear()

    def _dispatch(self) -> None:
        """Gives waiting batches to idle actors, and starts an actor for each batch that is left over."""
        while self._waiting and self._idle:
            worker = self._idle.pop()
            request = self._waiting.popleft()
            worker.request = request
            self._busy[worker.actor.work.remote(request.module, request.name, request.batch)] = worker
        starting = sum(worker.request is None for worker in self._busy.values())
        for _ in range(len(self._waiting) - starting):
            actor = self._actor_class.remote()
            self._busy[actor.prepare.remote(self._requirements)] = _RayWorker(actor)

    def _finish_call(self, call: Any) -> BatchResult | None:
        """Takes the outcome of a call that is ready. Gives a result only if the call did a batch."""
        try:
            content = _content(ray.get(call))
        except RayError as error:
            self._drop_worker(self._busy.pop(call), error)
            return None
        worker = self._busy.pop(call)
        self._idle.append(worker)
        request = worker.request
        if request is None:
            worker.packages = decode(content, NodeInfo).packages
            self._failed_starts = 0
            return None
        worker.request = None
        return BatchResult(request.position, worker.packages, *content)

    def _drop_worker(self, worker: _RayWorker, error: RayError) -> None:
        """Ends an actor whose call failed, and puts its batch back in the queue."""
        ray.kill(worker.actor)  # it may only be out of reach
        if not _is_loss(error):
            raise KeyvetError(f"Ray could not run keyvet's worker: {error}") from None
        request = worker.request
        if request is None:
            self._failed_starts += 1
            if self._failed_starts >= MAX_ATTEMPTS * (len(self._idle) + len(self._busy) + 1):
                raise KeyvetError(f"Ray's workers keep ending as they start. The last time: {error}") from None
        elif request.attempt == MAX_ATTEMPTS:
            raise KeyvetError(
                f"one batch lost its Ray worker {MAX_ATTEMPTS} times; run again to resume. The last time: {error}"
            ) from None
        else:
            self._waiting.appendleft(replace(request, attempt=request.attempt + 1))


def _is_loss(error: RayError) -> bool:
    """Whether the error means that a process or a node has gone, so that another attempt may work."""
    return not isinstance(error, RayTaskError | RuntimeEnvSetupError | GetTimeoutError)


def _content(response: NodeResponse) -> Any:
    node, error_name, content = response
    return content_of((error_name, content), prefix=f"Ray node {node}: ")
