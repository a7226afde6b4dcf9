"""What passes between a run, its scheduler and the nodes of a cluster."""

from typing import Protocol

from msgspec import Struct

from keyvet._core.limits import Limits
from keyvet._sandbox.isolation import Isolation, Layers


class NodeRequirements(Struct, frozen=True):
    """What a node must have. With `needs_bubblewrap`, the run's record already says that every node has that too."""

    versions: dict[str, str]
    source_digest: str
    isolation: Isolation
    limits: Limits
    needs_bubblewrap: bool = False


class NodeInfo(Struct, frozen=True):
    """What a node has. `packages` is a digest of the names and versions of all that a program could import there."""

    layers: Layers
    packages: str


class ClusterInfo(Struct, frozen=True):
    """What a cluster has: the layers that every node has, its CPUs, and each different `packages` of its nodes."""

    layers: Layers
    cpus: int
    packages: list[str]


class BatchRequest(Struct, frozen=True):
    """An encoded batch, with its position in the run and the name of the function that does it."""

    position: int
    module: str
    name: str
    batch: bytes
    attempt: int = 1


class BatchResult(Struct, frozen=True):
    """A batch's encoded result, the packages of the node that gave it, and how many sandboxed processes it took."""

    position: int
    packages: str
    result: bytes
    processes: int


class Scheduler(Protocol):
    """A `RayScheduler`, in this process or behind a `RayClient`."""

    def check_nodes(self, requirements: NodeRequirements) -> ClusterInfo: ...
    def submit(self, request: BatchRequest) -> None: ...
    def collect(self) -> BatchResult | None: ...
    def stop_workers(self) -> None: ...
