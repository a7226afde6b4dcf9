"""A pool of workers that stay warm, shared by every thread of one process.

Each worker has a thread that takes jobs from one queue and feeds it. A thread and its worker start only when there is
a job that no other is free for. A job is a function, which the thread calls with a way to run a batch on its worker.
A worker that fails is replaced at the next batch, so each job decides for itself what to try again: a command's run
gives up, where the Grader and the server must go on.

A fork of this process finds each pool empty, and starts workers of its own.
"""

import os
import queue
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from keyvet._core.errors import KeyvetError
from keyvet._execution.workers.worker import Batch, Done, Work, Worker, WorkerConfig

T = TypeVar("T")
# Runs a batch on a worker. It gives the result, and how many sandboxed processes that took.
RunBatch = Callable[[Batch], tuple[Done, int]]
# What `RunBatch` raises for a fault of keyvet's or of the machine.
FAULTS = (KeyvetError, OSError)
# The first attempt may go to a worker that died while it was idle, which leaves two for the batch itself.
MAX_ATTEMPTS = 3


class JobStopped(Exception):
    """The pool has been closed, or the job abandoned."""


class _QueuedJob(NamedTuple):
    """A job, and the function that does its batches."""

    work: Work[Any, Any]
    job: Callable[[RunBatch[Any, Any]], Any]


@dataclass
class _Feeder:
    """The state of one thread: its worker, and the future of its job unless that has been abandoned."""

    worker: Worker | None = None
    future: Future[Any] | None = None


def run_with_retries(batch: Batch, run: RunBatch[Batch, Done]) -> Done:
    """A job that runs one batch, and after a fault runs it again on a new worker. Raises the last fault."""
    for _ in range(MAX_ATTEMPTS - 1):
        with suppress(*FAULTS):
            return run(batch)[0]
    return run(batch)[0]


class EarlyWorkers:
    """Up to `size` workers that import the function `work` while a run's inputs are read, for a pool to take."""

    def __init__(self, work: Work[Any, Any], size: int) -> None:
        self._work = work
        self._size = size
        self._workers: list[Worker] = []

    def expect(self, batches: int) -> None:
        """Starts a worker for each of this many batches, unless there would be only one, which needs none."""
        wanted = min(batches, self._size)
        while wanted > 1 and len(self._workers) < wanted:
            with FORK_GUARD.lock:
                self._workers.append(Worker(self._work))

    def take(self) -> Worker | None:
        return self._workers.pop(0) if self._workers else None

    def close(self) -> None:
        """Ends those that were not taken."""
        while worker := self.take():
            worker.close()


class WorkerPool:
    """Up to `size` workers, of which the first may be `early` ones.

    `faults` counts the batches that a worker failed to do.
    """

    def __init__(self, config: WorkerConfig, size: int, early: EarlyWorkers | None = None) -> None:
        self._early = early
        self.size = size
        self.faults = 0
        self.config = config
        self._is_closed = False
        self._start_empty()
        with FORK_GUARD.lock:
            FORK_GUARD.pools.add(self)

    @property
    def waiting(self) -> int:
        """How many jobs no worker has started on."""
        return len(self._waiting)

    def submit(self, work: Work[Batch, Done], job: Callable[[RunBatch[Batch, Done]], T]) -> Future[T]:
        """Queues a job, whose batches are done with the function `work`."""
        future: Future[T] = Future()
        with FORK_GUARD.lock:
            if self._is_closed:
                raise JobStopped
            if len(self._threads) < self.size and not self._idle.acquire(blocking=False):
                self._add_thread()
            self._waiting[future] = _QueuedJob(work, job)
            self._turns.put(True)
        return future

    def abandon(self, future: Future[Any]) -> None:
        """Ends a job that nobody waits for any more, so that later jobs do not wait for it either."""
        future.cancel()
        with FORK_GUARD.lock:
            self._waiting.pop(future, None)
            if future.done():
                return
            for feeder in self._feeders:
                if feeder.future is future:
                    feeder.future = None
                    if feeder.worker:
                        feeder.worker.interrupt()

    def stop(self) -> None:
        """Ends every job with JobStopped. It does not wait, since the garbage collector may call it anywhere."""
        with FORK_GUARD.lock:
            self._is_closed = True
            for feeder in self._feeders:
                if feeder.worker:
                    feeder.worker.interrupt()
            self._turns.put(False)

    def close(self) -> None:
        """Stops the pool, and waits until its workers have ended."""
        self.stop()
        for thread in self._threads:
            thread.join()

    def reset_in_fork(self) -> None:
        for feeder in self._feeders:
            if feeder.worker:
                feeder.worker.disown()
        self._start_empty()

    def _start_empty(self) -> None:
        # The jobs are kept apart from the queue that threads wait on, so that an abandoned one is freed at once.
        self._waiting: OrderedDict[Future[Any], _QueuedJob] = OrderedDict()
        # True for each job that was submitted, and False to end a thread.
        self._turns: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []
        self._feeders: list[_Feeder] = []

    def _add_thread(self) -> None:
        feeder = _Feeder()
        self._feeders.append(feeder)
        # A daemon, unlike a ThreadPoolExecutor's threads, so that a program that exits does not wait for the queue.
        thread = threading.Thread(target=self._feed, args=(feeder,), name="keyvet-worker", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _feed(self, feeder: _Feeder) -> None:
        """The main function of a thread."""
        while self._turns.get():
            self._do_next_job(feeder)
        self._turns.put(False)  # for the next thread
        self._close_worker(feeder)

    def _do_next_job(self, feeder: _Feeder) -> None:
        with FORK_GUARD.lock:
            if not self._waiting:  # the job of this turn was abandoned
                self._idle.release()
                return
            future, (work, job) = self._waiting.popitem(last=False)
            if not future.set_running_or_notify_cancel():
                self._idle.release()
                return
            feeder.future = future
        # The thread must count as idle before the caller wakes, or its next job would start another worker.
        try:
            result = job(partial(self._run_batch, feeder, work))
        except Exception as error:
            self._become_idle(feeder)
            future.set_exception(error)
        else:
            self._become_idle(feeder)
            future.set_result(result)

    def _become_idle(self, feeder: _Feeder) -> None:
        with FORK_GUARD.lock:
            was_abandoned = feeder.future is None
            feeder.future = None
        if was_abandoned:  # its worker was interrupted, perhaps just after it had responded
            self._close_worker(feeder)
        self._idle.release()

    def _run_batch(self, feeder: _Feeder, work: Work[Batch, Done], batch: Batch) -> tuple[Done, int]:
        with FORK_GUARD.lock:
            self._raise_if_stopped(feeder)
            if feeder.worker is None:
                feeder.worker = (self._early and self._early.take()) or Worker(work)
                feeder.worker.configure(self.config)
        try:
            return feeder.worker.run(work, batch)
        except Exception:
            self._close_worker(feeder)
            with FORK_GUARD.lock:
                self._raise_if_stopped(feeder)
                self.faults += 1
            raise

    def _raise_if_stopped(self, feeder: _Feeder) -> None:
        if self._is_closed or feeder.future is None:
            raise JobStopped from None

    def _close_worker(self, feeder: _Feeder) -> None:
        with FORK_GUARD.lock:
            worker = feeder.worker
            feeder.worker = None
        if worker:
            worker.close()


class _ForkGuard:
    """Makes it safe for any thread to fork while pools are at work.

    A fork waits for `lock`. Hold it while a process is started: a fork at that moment would keep the new process's
    pipes open, and so hang its start. It also guards the state of every pool.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
        # These look the lock up each time, since a fork gets a new one.
        os.register_at_fork(
            before=lambda: self.lock.acquire(), after_in_parent=lambda: self.lock.release(), after_in_child=self._reset
        )

    def _reset(self) -> None:
        self.lock = threading.RLock()
        for pool in list(self.pools):
            pool.reset_in_fork()


FORK_GUARD = _ForkGuard()
