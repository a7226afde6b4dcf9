"""A worker: a trusted process that keeps a sandbox warm, and does one batch at a time in it.

`Worker` is the parent's end and `serve` is the child's. The parent first sends the name of a module to import, and then
the configuration, which it may know only later. After that it sends batches, each with the name of its work function,
and each gets one response. The function's annotations, for its parameter `batch` and for what it returns, say how the
messages are decoded.
"""

import gc
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import msgspec

from keyvet._core.cache import Cache
from keyvet._core.errors import KeyvetError
from keyvet._core.limits import Limits
from keyvet._core.process import GC_THRESHOLD
from keyvet._execution.workers.child import (
    ChildLost,
    ChildProcess,
    Response,
    content_of,
    decode,
    error_response,
    log_tail,
    receive_bytes,
    send,
)
from keyvet._sandbox.isolation import Layers
from keyvet._sandbox.sandbox import Sandbox

Batch = TypeVar("Batch")
Done = TypeVar("Done")
# A module-level function that does one batch.
Work = Callable[[Batch, Sandbox, Cache], Done]

# Time for a worker to close its sandbox after it is told to stop.
STOP_SECONDS = 30
# How much is quoted of what a lost worker last printed.
MAX_QUOTED_BYTES = 4000
MORE_MEMORY = "run again with more memory, or with fewer --jobs, to resume"
# Made in advance, since there may be no memory to make it when it is needed.
_OUT_OF_MEMORY = error_response(KeyvetError(f"a worker process ran out of memory; {MORE_MEMORY}"))


class WorkerLost(KeyvetError):
    """A worker ended without responding."""


class WorkerConfig(msgspec.Struct, frozen=True):
    """What every worker of a run shares. With an empty `cache_path`, no observation is kept."""

    layers: Layers
    limits: Limits
    cache_path: str

    def open_cache(self) -> Cache:
        return Cache(Path(self.cache_path) if self.cache_path else None)


def do_batch(work: Work[Batch, Done], batch: Batch, sandbox: Sandbox, cache: Cache) -> tuple[Done, int]:
    """Does a batch in this process. Gives its result, and how many sandboxed processes it took."""
    before = sandbox.children_started
    result = work(batch, sandbox, cache)
    return result, sandbox.children_started - before


def load_work(module: str, name: str) -> tuple[Work[Any, Any], Any]:
    """Imports the work function that another process has named. Gives it and the type of its batches."""
    work = getattr(import_module(module), name)
    return work, _types_of(work)["batch"]


@lru_cache
def _types_of(work: Work[Any, Any]) -> dict[str, Any]:
    return get_type_hints(work)


class Worker:
    """The parent's end of a worker process. After an error, it is good only for `close`.

    It starts by importing the function `work`, and takes batches of any function once it has been given `configure`.
    """

    def __init__(self, work: Work[Any, Any]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the worker)
        try:
            self._child = ChildProcess.spawn(serve, ["-X", "faulthandler"], stdout=subprocess.DEVNULL, stderr=self._log)
        except BaseException:
            self._log.close()
            raise
        self._child.send(work.__module__)

    def configure(self, config: WorkerConfig) -> None:
        self._child.send(config)

    def run(self, work: Work[Batch, Done], batch: Batch) -> tuple[Done, int]:
        """Has the worker do a batch. Gives its result, and how many sandboxed processes it took."""
        self._child.send((work.__module__, work.__name__, batch))
        try:
            response = self._child.receive(Response)
        except ChildLost:
            raise WorkerLost(self._why_lost()) from None
        result, processes = content_of(response)
        return msgspec.convert(result, _types_of(work)["return"]), processes

    def interrupt(self) -> None:
        """Tells the worker to end. Another thread's `run` then raises WorkerLost."""
        self._child.interrupt()

    def close(self) -> None:
        with self._log:
            self._child.close(STOP_SECONDS)

    def disown(self) -> None:
        """In a fork, leaves the worker to the process that started it."""
        self._child.disown()
        self._log.close()

    def _why_lost(self) -> str:
        has_ended = self._child.wait(STOP_SECONDS)
        status = self._child.status or 0
        if not has_ended:
            why = "a worker process stopped answering"
        elif status < 0:
            why = f"a worker process died of signal {-status} ({signal.strsignal(-status)})"
        else:
            why = f"a worker process ended with status {status}"
        if status == -signal.SIGKILL:
            why += ", most likely because the machine ran out of memory, which fewer --jobs may prevent"
        printed = log_tail(self._log, MAX_QUOTED_BYTES)
        if printed:
            why += f"; it last printed:\n{printed}"
        return why


def serve(channel: Connection) -> None:
    """The main function of a worker process.

    A second thread reads the channel, so that the worker stops as soon as the channel ends, even in the middle of a
    batch. It does so by SIGTERM, which unwinds the main thread and so closes the sandbox.
    """
    gc.set_threshold(GC_THRESHOLD)
    with suppress(AttributeError, OSError):  # Linux only
        # Processes that take turns then finish a turn before they are switched. The sandbox inherits this.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        threading.Thread(target=_listen, args=(channel, inbox), daemon=True).start()
        try:
            _do_batches(channel, inbox)
        except MemoryError:
            send(channel, _OUT_OF_MEMORY)
        except Exception as error:
            send(channel, error_response(error))
    except SystemExit:  # the sandbox is closed by now, and the parent may need to know why the worker ended
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    os._exit(0)  # at once, for the listener's signal could interrupt an orderly exit


def _listen(channel: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    try:
        with suppress(EOFError):
            while True:
                inbox.put(receive_bytes(channel))
    except MemoryError:  # the main thread would otherwise wait for ever
        send(channel, _OUT_OF_MEMORY)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _do_batches(channel: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    import_module(decode(inbox.get(), str))
    config = decode(inbox.get(), WorkerConfig)
    with config.open_cache() as cache, Sandbox(config.layers, config.limits) as sandbox:
        gc.freeze()  # so that the modules are not scanned again
        while True:
            done = do_batch(*_read_batch(inbox.get()), sandbox, cache)
            cache.save()
            send(channel, (None, done))


def _read_batch(message: bytes) -> tuple[Work[Any, Any], Any]:
    module, name, batch = decode(message, tuple[str, str, Any])
    work, batch_type = load_work(module, name)
    return work, msgspec.convert(batch, batch_type)
