"""Do batches of work in several processes. A lane is trusted; its sandbox is what runs the untrusted code.

multiprocessing would run the caller's main module again, or fork its threads, and leave a tracker process behind.
"""

import gc
import json
import os
import queue
import selectors
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar, get_type_hints

import msgspec

from keyvet import _errors
from keyvet._errors import KeyvetError
from keyvet._run.isolation import Layers
from keyvet._run.limits import Limits
from keyvet._run.sandbox import Sandbox
from keyvet._run.store import Store

Batch = TypeVar("Batch")
Done = TypeVar("Done")
Work = Callable[[Batch, Sandbox, Store], Done]

# Time for a lane to close its sandbox after it is told to stop.
STOP_SECONDS = 30
# Syntax trees are many small objects that live for one task; by default a tenth of the time goes to scanning them.
GC_THRESHOLD = 50_000


class Site(msgspec.Struct, frozen=True):
    """What every lane of a run shares."""

    layers: Layers
    limits: Limits
    store: str


def run_batches(
    work: Work[Batch, Done], batches: Iterable[Batch], site: Site, jobs: int
) -> Generator[tuple[int, Done, int], None, None]:
    """Gives each batch's position, its result and the sandboxed processes that it took, as each is done."""
    later = iter(batches)
    first = list(islice(later, jobs))
    batches, jobs = chain(first, later), len(first)
    if jobs <= 1:
        with Store(Path(site.store)) as store, Sandbox(site.layers, site.limits) as sandbox:
            for position, batch in enumerate(batches):
                yield position, *_counted(work, batch, sandbox, store)
        return
    result_type, waiting = get_type_hints(work)["return"], iter(enumerate(batches))
    with ExitStack() as stack:
        busy = stack.enter_context(selectors.DefaultSelector())
        for _ in range(jobs):
            lane = _Lane()
            stack.callback(lane.close)
            lane.send((sys.path, work.__module__, work.__name__, site))
            busy.register(lane.output, selectors.EVENT_READ, lane)
        for key in list(busy.get_map().values()):
            key.data.start(*next(waiting))
        while busy.get_map():
            for key, _ in busy.select():
                lane = key.data
                position, (result, started) = lane.position, lane.receive()
                if following := next(waiting, None):
                    lane.start(*following)
                else:
                    busy.unregister(lane.output)
                yield position, msgspec.convert(result, result_type), started


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _counted(work: Work[Batch, Done], batch: Batch, sandbox: Sandbox, store: Store) -> tuple[Done, int]:
    before = sandbox.children_started
    return work(batch, sandbox, store), sandbox.children_started - before


def _write(stream: IO[bytes], message: object) -> None:
    stream.write(json.dumps(msgspec.to_builtins(message)).encode() + b"\n")
    stream.flush()


class _Lane:
    def __init__(self) -> None:
        root = str(Path(__file__).resolve().parents[2])
        start = f"import sys; sys.path.append({root!r}); from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", start], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._input, self.output = self._process.stdin, self._process.stdout
        self.position = 0

    def start(self, position: int, batch: object) -> None:
        self.position = position
        self.send(batch)

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # the next read says why
            _write(self._input, message)

    def receive(self) -> Any:
        line = self.output.readline()
        if not line.endswith(b"\n"):
            raise KeyvetError(f"a worker process ended with status {self._process.wait()}; run again to resume")
        error, content = json.loads(line)
        if error:
            raise getattr(_errors, error)(content)
        return content

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._input.close()
        self.output.close()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve() -> None:
    """A lane's life. It ends when its input closes, even if that is because its parent was killed."""
    gc.set_threshold(GC_THRESHOLD)
    with suppress(AttributeError, OSError):  # Linux only
        # Processes that take turns then finish a turn before they are switched. The sandbox inherits this.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    try:
        try:
            _work_through(inbox)
        except KeyvetError as error:
            _write(sys.stdout.buffer, (type(error).__name__, str(error)))
        except BrokenPipeError:
            pass
        except Exception:
            _write(sys.stdout.buffer, ("KeyvetError", f"a fault in keyvet itself:\n{traceback.format_exc()}"))
    finally:
        os._exit(0)  # the listener holds a lock that an orderly exit would wait for


def _listen(inbox: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            inbox.put(line)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _work_through(inbox: queue.SimpleQueue[bytes]) -> None:
    sys.path[:], module, name, settings = json.loads(inbox.get())
    work, site = getattr(import_module(module), name), msgspec.convert(settings, Site)
    batch_type = get_type_hints(work)["batch"]
    with Store(Path(site.store)) as store, Sandbox(site.layers, site.limits) as sandbox:
        while True:
            done = _counted(work, msgspec.convert(json.loads(inbox.get()), batch_type), sandbox, store)
            store.save()
            _write(sys.stdout.buffer, (None, done))
