"""The work of one process on a node. Like a lane it is trusted, and keeps its sandbox warm between batches."""

import gc
import hashlib
import json
import traceback
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from keyvet._core.cache import Cache, digest
from keyvet._core.errors import InputError, KeyvetError, SandboxError
from keyvet._core.limits import Limits
from keyvet._core.versions import versions
from keyvet._execution.workers.processes import GC_THRESHOLD
from keyvet._sandbox.isolation import PACKAGE, Isolation, Layers, import_path
from keyvet._sandbox.sandbox import Sandbox, choose_layers

# What a verdict can depend on, of the versions that a certificate records.
MUST_MATCH = ("keyvet", "python", "pytest", "numpy")
# A node may be lost at any moment, so it leaves nothing on its disk.
IN_MEMORY = Path(":memory:")

# The name of one of keyvet's errors and its message; or None, and what was asked for.
Answer = tuple[str | None, Any]


class Demands(msgspec.Struct, frozen=True):
    """What a node must have. With `needs_bubblewrap`, the run's record already says that every node does."""

    versions: dict[str, str]
    source: str
    isolation: Isolation
    limits: Limits
    needs_bubblewrap: bool = False


class Offer(msgspec.Struct, frozen=True):
    """`packages` is a digest of the names and versions of all that a program could import."""

    layers: Layers
    packages: str


def demands_of_this_keyvet(isolation: Isolation, limits: Limits) -> Demands:
    found = versions()
    return Demands({name: found.get(name, "missing") for name in MUST_MATCH}, _source_digest(), isolation, limits)


def encode(message: object) -> bytes:
    """msgspec's own encoders refuse a lone surrogate, which a suite's text may hold."""
    return json.dumps(msgspec.to_builtins(message)).encode()


def decode(data: bytes, kind: Any) -> Any:
    return msgspec.convert(json.loads(data), kind)


class Node:
    _sandbox: Sandbox

    def prepare(self, demands: bytes) -> Answer:
        return _answer(lambda: encode(self._prepare(decode(demands, Demands))))

    def work(self, module: str, name: str, batch: bytes) -> Answer:
        return _answer(lambda: self._work(getattr(import_module(module), name), batch))

    def _prepare(self, demands: Demands) -> Offer:
        own = demands_of_this_keyvet(demands.isolation, demands.limits)
        for name, version in own.versions.items():
            if version != (wanted := demands.versions.get(name)):
                raise InputError(f"its {name} is {version}, but this run's is {wanted}; install the same on every node")
        if own.source != demands.source:
            raise InputError("its keyvet has this run's version but other source; install the same on every node")
        layers = choose_layers(demands.isolation, demands.limits)
        if demands.needs_bubblewrap and not layers.bubblewrap:
            raise SandboxError("it cannot use bubblewrap, as the nodes before it did; run again to resume without")
        self._sandbox = Sandbox(layers, demands.limits)  # it cleans up after itself when this process ends
        installed = sorted(f"{each.name} {each.version}" for each in metadata.distributions(path=import_path()))
        return Offer(layers, digest(encode([versions(), installed])).hex())

    def _work(self, work: Callable[[Any, Sandbox, Cache], object], batch: bytes) -> tuple[bytes, int]:
        gc.set_threshold(GC_THRESHOLD)
        before = self._sandbox.children_started
        with Cache(IN_MEMORY) as store:
            done = work(decode(batch, get_type_hints(work)["batch"]), self._sandbox, store)
        return encode(done), self._sandbox.children_started - before


def _answer(attempt: Callable[[], object]) -> Answer:
    try:
        return None, attempt()
    except KeyvetError as error:
        return type(error).__name__, str(error)
    except Exception:
        return KeyvetError.__name__, f"a fault in keyvet itself:\n{traceback.format_exc()}"


def _source_digest() -> str:
    """Two checkouts can have one version number."""
    total = hashlib.sha256()
    for file in sorted(PACKAGE.rglob("*.py")):
        total.update(digest(file.read_bytes()))
    return total.hexdigest()
