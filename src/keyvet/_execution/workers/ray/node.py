"""The worker on a node of a cluster. Like a local worker it is trusted, and keeps its sandbox warm between batches.

A node may be lost at any moment, so its cache and the texts that it receives are in nameless temporary files. Those end
with this process, and no program can open them. They are kept for the next batch only if that has the same texts.
"""

import gc
import hashlib
import tempfile
from functools import lru_cache
from typing import BinaryIO

from keyvet._core.cache import Cache, digest
from keyvet._core.errors import InputError, KeyvetError, SandboxError, Unavailable
from keyvet._core.limits import Limits
from keyvet._core.process import GC_THRESHOLD
from keyvet._core.toolchains import Toolchain
from keyvet._core.versions import versions
from keyvet._execution.workers.child import Response, decode, encode, error_response
from keyvet._execution.workers.ray.messages import Chunk, NodeInfo, NodeRequirements
from keyvet._execution.workers.worker import do_batch, load_work
from keyvet._languages.toolchains.installation import installation_of, version_of
from keyvet._sandbox.interpreter import Interpreter, interpreter_for, using
from keyvet._sandbox.isolation import PACKAGE, Isolation
from keyvet._sandbox.sandbox import Sandbox, choose_layers

# What a verdict can depend on, of the versions that a certificate records.
MUST_MATCH = ("keyvet", "python", "pytest", "numpy")
# In place of the version of a toolchain that a node lacks, and of one that does not say its version.
MISSING, INSTALLED = "missing", "installed"


def own_requirements(isolation: Isolation, limits: Limits, python: Interpreter | None = None) -> NodeRequirements:
    """What a node must have to give the same verdicts as this process."""
    installed = versions()
    must_match = {name: installed.get(name, "missing") for name in MUST_MATCH}
    if not (python and python.is_named):
        return NodeRequirements(must_match, _source_digest(), isolation, limits)
    # The certificate lists every library of a named Python, so it must be true of every node.
    must_match["--python"] = python.release
    must_match |= {f"{name} for --python": version for name, version in python.libraries().items()}
    return NodeRequirements(must_match, _source_digest(), isolation, limits, python=python.executable)


class NodeWorker:
    """Does the work of one Ray actor. Its methods take and give encoded messages, and respond with any error."""

    _sandbox: Sandbox

    def __init__(self) -> None:
        self._cache = Cache(None, keeps_all=True)
        self._has_texts = False
        # The part of a text that has arrived so far.
        self._arriving: BinaryIO | None = None

    def prepare(self, requirements: bytes) -> Response:
        """Checks this node and opens a sandbox. Responds with a `NodeInfo`."""
        try:
            return None, encode(self._prepare(decode(requirements, NodeRequirements)))
        except Exception as error:
            return error_response(error)

    def receive(self, chunk: Chunk) -> Response:
        """Takes pieces of the next batch's texts, and stores each text as it ends."""
        try:
            for data, is_last in chunk:
                self._add_piece(data, is_last)
            return None, None
        except OSError as error:
            return error_response(KeyvetError(f"it cannot store a package's tests in its temporary folder: {error}"))
        except Exception as error:
            return error_response(error)

    def forget(self) -> Response:
        """Drops the texts and the observations of the batches so far."""
        try:
            self._start_new_cache()
            return None, None
        except Exception as error:
            return error_response(error)

    def work(self, module: str, name: str, batch: bytes, toolchains: bytes) -> Response:
        """Does a batch. Responds with its result, and how many sandboxed processes it took."""
        try:
            _check_toolchains(decode(toolchains, list[tuple[Toolchain, str]]))
            work, batch_type = load_work(module, name)
            gc.set_threshold(GC_THRESHOLD)
            with using(self._sandbox.layers.python):
                result, processes = do_batch(work, decode(batch, batch_type), self._sandbox, self._cache)
            if not self._has_texts:
                self._start_new_cache()
            return None, (encode(result), processes)
        except Exception as error:
            return error_response(error)

    def close(self) -> None:
        """Closes the sandbox. If this process is killed instead, the sandbox may leave empty folders."""
        self._sandbox.__exit__()
        self._cache.close()

    def _add_piece(self, data: bytes, is_last: bool) -> None:
        self._has_texts = True
        if self._arriving is None:
            self._arriving = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the text's last piece)
        self._arriving.write(data)
        if is_last:
            with self._arriving as whole:
                self._arriving = None
                whole.seek(0)
                self._cache.texts.keep(whole)

    def _start_new_cache(self) -> None:
        self._cache.close()
        self._cache = Cache(None, keeps_all=True)
        self._has_texts = False

    def _prepare(self, required: NodeRequirements) -> NodeInfo:
        python = interpreter_for(required.python)
        own = own_requirements(required.isolation, required.limits, python)
        advice = "install the same on every node"
        for name in own.versions | required.versions:
            version, required_version = (each.versions.get(name, MISSING) for each in (own, required))
            if version != required_version:
                raise InputError(f"its {name} is {version}, but this run's is {required_version}; {advice}")
        if own.source_digest != required.source_digest:
            raise InputError(f"its keyvet has this run's version but other source; {advice}")
        layers = choose_layers(required.isolation, required.limits, python)
        least = required.least_isolation
        if layers.isolation.strength < least.strength:
            raise SandboxError(f"it cannot use {least}, as the nodes before it did; run again to resume without")
        self._sandbox = Sandbox(layers, required.limits)  # it cleans up after itself when this process ends
        toolchain_versions = {toolchain.name: _version_here(toolchain) for toolchain in required.toolchains}
        return NodeInfo(layers, digest(encode([versions(), python.libraries()])).hex(), toolchain_versions)


def _check_toolchains(needed: list[tuple[Toolchain, str]]) -> None:
    """Refuses a batch if this node has joined, or has changed, since the cluster's toolchains were found."""
    for toolchain, required in needed:
        version = _version_here(toolchain)
        if version != required:
            raise InputError(
                f"its {toolchain.title or toolchain.name} is {version}, but this run's is {required}; "
                "install the same on every node"
            )


def _version_here(toolchain: Toolchain) -> str:
    try:
        return _ask_version(encode(toolchain), installation_of(toolchain).stamp)
    except Unavailable:
        return MISSING


@lru_cache(maxsize=64)
def _ask_version(toolchain: bytes, stamp: str) -> str:
    """Runs a toolchain's command only once for each `stamp` of its installation."""
    return version_of(decode(toolchain, Toolchain)) or INSTALLED


def _source_digest() -> str:
    """A digest of keyvet's own source, since two checkouts can have one version number."""
    total = hashlib.sha256()
    for file in sorted(PACKAGE.rglob("*.py")):
        total.update(digest(file.read_bytes()))
    return total.hexdigest()
