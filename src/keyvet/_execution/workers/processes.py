"""Do batches of work in several processes. A lane is trusted; its sandbox is what runs the untrusted code.

multiprocessing would run the caller's main module again, or fork its threads, and leave a tracker process behind.
"""

import gc
import json
import os
import queue
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Generic, TypeVar, get_type_hints

import msgspec

from keyvet._core import errors
from keyvet._core.cache import Cache
from keyvet._core.errors import KeyvetError
from keyvet._core.limits import Limits
from keyvet._guest.wire import READ_BYTES
from keyvet._sandbox.isolation import Layers
from keyvet._sandbox.sandbox import Sandbox

Batch = TypeVar("Batch")
Done = TypeVar("Done")
Work = Callable[[Batch, Sandbox, Cache], Done]

# Time for a lane to close its sandbox after it is told to stop.
STOP_SECONDS = 30
# Syntax trees are many small objects that live for one task; by default a tenth of the time goes to scanning them.
GC_THRESHOLD = 50_000
# For one batch, each on a new lane. A batch that is lost twice is probably the cause.
MAX_ATTEMPTS = 2
# How much is quoted of what a lost lane last printed.
MAX_QUOTED_BYTES = 4000
MORE_MEMORY = "run again with more memory, or with fewer --jobs, to resume"
_OUT_OF_MEMORY = ("KeyvetError", f"a worker process ran out of memory; {MORE_MEMORY}")


class WorkerLost(KeyvetError):
    """A lane ended without answering."""


class WorkerConfig(msgspec.Struct, frozen=True):
    """What every lane of a run shares. With an empty `store`, no observation is kept."""

    layers: Layers
    limits: Limits
    store: str


def run_batches(
    work: Work[Batch, Done], batches: Iterable[Batch], site: WorkerConfig, jobs: int
) -> Generator[tuple[int, Done, int], None, None]:
    """Gives each batch's position, its result and the sandboxed processes that it took, as each is done."""
    later = iter(batches)
    first = list(islice(later, jobs))
    batches, jobs = chain(first, later), len(first)
    if jobs <= 1:
        with Cache(Path(site.store)) as store, Sandbox(site.layers, site.limits) as sandbox:
            for position, batch in enumerate(batches):
                yield position, *_counted(work, batch, sandbox, store)
        return
    waiting, attempts = enumerate(batches), Counter[int]()
    with ExitStack() as stack:
        busy = stack.enter_context(selectors.DefaultSelector())

        def new_lane() -> Worker[Batch, Done]:
            return stack.enter_context(closing(Worker(work, site)))

        def give(lane: Worker[Batch, Done], position: int, batch: Batch) -> None:
            attempts[position] += 1
            lane.send(batch)
            busy.register(lane.channel, selectors.EVENT_READ, (lane, position, batch))

        for lane in [new_lane() for _ in range(jobs)]:
            give(lane, *next(waiting))
        while busy.get_map():
            for key, _ in busy.select():
                lane, position, batch = key.data
                busy.unregister(lane.channel)
                try:
                    result, started = lane.receive()
                except WorkerLost as lost:
                    if attempts[position] == MAX_ATTEMPTS:
                        raise KeyvetError(f"the same work was lost twice; run again to resume: {lost}") from None
                    lane.close()
                    give(new_lane(), position, batch)
                    continue
                del attempts[position]
                if following := next(waiting, None):
                    give(lane, *following)
                yield position, result, started


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _counted(work: Work[Batch, Done], batch: Batch, sandbox: Sandbox, store: Cache) -> tuple[Done, int]:
    before = sandbox.children_started
    return work(batch, sandbox, store), sandbox.children_started - before


def _write(channel: socket.socket, message: object) -> None:
    channel.sendall(json.dumps(msgspec.to_builtins(message)).encode() + b"\n")


class Worker(Generic[Batch, Done]):
    """The host's end. Each `send` is answered by one `receive`; after an error, the lane is good only for `close`."""

    def __init__(self, work: Work[Batch, Done], site: WorkerConfig) -> None:
        root = str(Path(__file__).resolve().parents[3])
        start = f"import sys; sys.path.append({root!r}); from {__name__} import serve; serve()"
        self._result_type = get_type_hints(work)["return"]
        # A socket has no buffer for a fork to copy, and can be shut whoever else has come to hold it.
        self.channel, theirs = socket.socketpair()
        with theirs, ExitStack() as on_failure:
            on_failure.callback(self.channel.close)
            for end in (self.channel, theirs):
                end.setblocking(True)  # whatever default the caller's libraries have set
            self._printed = on_failure.enter_context(tempfile.TemporaryFile())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "faulthandler", "-c", start],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._printed,
                start_new_session=True,
            )
            on_failure.pop_all()
        self.send(([*map(str, sys.path)], work.__module__, work.__name__, site))

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # the next read says why
            _write(self.channel, message)

    def receive(self) -> tuple[Done, int]:
        """The result, and how many sandboxed processes it took."""
        line = bytearray()
        with suppress(ConnectionError):
            while not line.endswith(b"\n") and (chunk := self.channel.recv(READ_BYTES)):
                line += chunk
        if not line.endswith(b"\n"):
            raise WorkerLost(self._why_lost())
        error, content = json.loads(line)
        if error:
            raise getattr(errors, error)(content)
        return msgspec.convert(content[0], self._result_type), content[1]

    def interrupt(self) -> None:
        """Tell it to end. Another thread's `receive` returns at once."""
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self.channel.close()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._printed.close()

    def disown(self) -> None:
        """In a fork: leave the lane to the process that started it."""
        self.channel.close()
        self._printed.close()
        self._process.returncode = 0

    def _why_lost(self) -> str:
        status = self._process.wait()
        why = f"a worker process ended with status {status}"
        if status < 0:
            why = f"a worker process died of signal {-status} ({signal.strsignal(-status)})"
        if status == -signal.SIGKILL:
            why += ", most likely because the machine ran out of memory, which fewer --jobs may prevent"
        self._printed.seek(max(0, self._printed.seek(0, os.SEEK_END) - MAX_QUOTED_BYTES))
        if words := self._printed.read().decode(errors="replace").strip():
            why += f"; it last printed:\n{words}"
        return why


def serve() -> None:
    """A lane's life. It ends when its input closes, even if that is because its parent was killed."""
    gc.set_threshold(GC_THRESHOLD)
    with suppress(AttributeError, OSError):  # Linux only
        # Processes that take turns then finish a turn before they are switched. The sandbox inherits this.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    channel = socket.socket(fileno=sys.stdin.fileno())
    threading.Thread(target=_listen, args=(channel, inbox), daemon=True).start()
    try:
        try:
            _work_through(channel, inbox)
        except KeyvetError as error:
            _write(channel, (type(error).__name__, str(error)))
        except BrokenPipeError:
            pass
        except MemoryError:
            _write(channel, _OUT_OF_MEMORY)
        except Exception:
            _write(channel, ("KeyvetError", f"a fault in keyvet itself:\n{traceback.format_exc()}"))
    except SystemExit:  # the sandbox is closed by now, and the host may need to know why the lane ended
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    finally:
        os._exit(0)  # the listener holds a lock that an orderly exit would wait for


def _listen(channel: socket.socket, inbox: queue.SimpleQueue[bytes]) -> None:
    try:
        with suppress(ConnectionError):
            for line in channel.makefile("rb"):
                if line.endswith(b"\n"):
                    inbox.put(line)
    except MemoryError:  # the main thread would otherwise wait for ever
        _write(channel, _OUT_OF_MEMORY)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _work_through(channel: socket.socket, inbox: queue.SimpleQueue[bytes]) -> None:
    sys.path[:], module, name, settings = json.loads(inbox.get())
    work, site = getattr(import_module(module), name), msgspec.convert(settings, WorkerConfig)
    batch_type = get_type_hints(work)["batch"]
    with Cache(Path(site.store) if site.store else None) as store, Sandbox(site.layers, site.limits) as sandbox:
        while True:
            done = _counted(work, msgspec.convert(json.loads(inbox.get()), batch_type), sandbox, store)
            store.save()
            _write(channel, (None, done))
