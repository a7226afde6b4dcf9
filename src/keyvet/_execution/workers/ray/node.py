"""The worker on a node of a cluster. Like a local worker it is trusted, and keeps its sandbox warm between batches."""

import gc
import hashlib
from importlib import metadata
from pathlib import Path

from keyvet._core.cache import Cache, digest
from keyvet._core.errors import InputError, SandboxError
from keyvet._core.limits import Limits
from keyvet._core.versions import versions
from keyvet._execution.workers.child import Response, decode, encode, error_response
from keyvet._execution.workers.ray.messages import NodeInfo, NodeRequirements
from keyvet._execution.workers.worker import GC_THRESHOLD, do_batch, load_work
from keyvet._sandbox.isolation import PACKAGE, Isolation, import_path
from keyvet._sandbox.sandbox import Sandbox, choose_layers

# What a verdict can depend on, of the versions that a certificate records.
MUST_MATCH = ("keyvet", "python", "pytest", "numpy")
# A node may be lost at any moment, so it leaves nothing on its disk.
IN_MEMORY = Path(":memory:")


def own_requirements(isolation: Isolation, limits: Limits) -> NodeRequirements:
    """What a node must have to give the same verdicts as this process."""
    installed = versions()
    must_match = {name: installed.get(name, "missing") for name in MUST_MATCH}
    return NodeRequirements(must_match, _source_digest(), isolation, limits)


class NodeWorker:
    """Does the work of one Ray actor. Its methods take and give encoded messages, and respond with any error."""

    _sandbox: Sandbox

    def prepare(self, requirements: bytes) -> Response:
        """Checks this node and opens a sandbox. Responds with a `NodeInfo`."""
        try:
            return None, encode(self._prepare(decode(requirements, NodeRequirements)))
        except Exception as error:
            return error_response(error)

    def work(self, module: str, name: str, batch: bytes) -> Response:
        """Does a batch. Responds with its result, and how many sandboxed processes it took."""
        try:
            work, batch_type = load_work(module, name)
            gc.set_threshold(GC_THRESHOLD)
            with Cache(IN_MEMORY) as cache:
                result, processes = do_batch(work, decode(batch, batch_type), self._sandbox, cache)
            return None, (encode(result), processes)
        except Exception as error:
            return error_response(error)

    def _prepare(self, required: NodeRequirements) -> NodeInfo:
        own = own_requirements(required.isolation, required.limits)
        advice = "install the same on every node"
        for name, version in own.versions.items():
            required_version = required.versions.get(name)
            if version != required_version:
                raise InputError(f"its {name} is {version}, but this run's is {required_version}; {advice}")
        if own.source_digest != required.source_digest:
            raise InputError(f"its keyvet has this run's version but other source; {advice}")
        layers = choose_layers(required.isolation, required.limits)
        if required.needs_bubblewrap and not layers.bubblewrap:
            raise SandboxError("it cannot use bubblewrap, as the nodes before it did; run again to resume without")
        self._sandbox = Sandbox(layers, required.limits)  # it cleans up after itself when this process ends
        installed = sorted(f"{each.name} {each.version}" for each in metadata.distributions(path=import_path()))
        return NodeInfo(layers, digest(encode([versions(), installed])).hex())


def _source_digest() -> str:
    """A digest of keyvet's own source, since two checkouts can have one version number."""
    total = hashlib.sha256()
    for file in sorted(PACKAGE.rglob("*.py")):
        total.update(digest(file.read_bytes()))
    return total.hexdigest()
