"""What passes between a run and its pool of workers."""

from typing import NamedTuple, Protocol

from keyvet._execution.workers.ray.node import Demands
from keyvet._sandbox.isolation import Layers


class Roster(NamedTuple):
    """`layers` are those that every node has. `packages` has a digest for each different set that nodes hold."""

    layers: Layers
    cpus: int
    packages: list[str]


class Order(NamedTuple):
    """A batch, and the name of the function that does it."""

    position: int
    module: str
    name: str
    batch: bytes
    tries: int = 1


class Delivery(NamedTuple):
    position: int
    packages: str
    done: bytes
    processes: int


class Workers(Protocol):
    """A `Pool`, in this process or in another."""

    def survey(self, demands: Demands) -> Roster: ...
    def give(self, order: Order) -> None: ...
    def collect(self) -> Delivery | None: ...
    def dismiss(self) -> None: ...
