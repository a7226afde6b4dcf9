"""A pool of workers that stay warm, shared by every thread of one process.

Each worker has a thread that takes jobs from one queue and feeds it. A thread and its worker start only when there is
a job that no other is free for. A job is a function, which the thread calls with a way to run a batch on its worker.
A worker that fails is replaced at the next batch, so each job decides for itself what to try again: a command's run
gives up, where the Grader must go on.

A fork of this process finds each pool empty, and starts workers of its own.
"""

import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from keyvet._execution.workers.worker import Batch, Done, Work, Worker, WorkerConfig

T = TypeVar("T")
# Runs a batch on a worker. It gives the result, and how many sandboxed processes that took.
RunBatch = Callable[[Batch], tuple[Done, int]]


class JobStopped(Exception):
    """The pool has been closed, or the job abandoned."""


class _QueuedJob(NamedTuple):
    """A job, and the future that gets its result."""

    job: Callable[[RunBatch[Any, Any]], Any]
    future: Future[Any]


@dataclass
class _Feeder(Generic[Batch, Done]):
    """The state of one thread: its worker, and the future of its job unless that has been abandoned."""

    worker: Worker[Batch, Done] | None = None
    future: Future[Any] | None = None


class WorkerPool(Generic[Batch, Done]):
    """Up to `size` workers, which all do batches with the function `work`."""

    def __init__(self, work: Work[Batch, Done], config: WorkerConfig, size: int) -> None:
        self.size = size
        self._work = work
        self._config = config
        self._is_closed = False
        self._start_empty()
        with FORK_GUARD.lock:
            FORK_GUARD.pools.add(self)

    def submit(self, job: Callable[[RunBatch[Batch, Done]], T]) -> Future[T]:
        future: Future[T] = Future()
        with FORK_GUARD.lock:
            if self._is_closed:
                raise JobStopped
            if len(self._threads) < self.size and not self._idle.acquire(blocking=False):
                self._add_thread()
            self._queue.put(_QueuedJob(job, future))
        return future

    def abandon(self, future: Future[Any]) -> None:
        """Ends a job that nobody waits for any more, so that later jobs do not wait for it either."""
        if future.cancel() or future.done():
            return
        with FORK_GUARD.lock:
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
            self._queue.put(None)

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
        self._queue: queue.SimpleQueue[_QueuedJob | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []
        self._feeders: list[_Feeder[Batch, Done]] = []

    def _add_thread(self) -> None:
        feeder: _Feeder[Batch, Done] = _Feeder()
        self._feeders.append(feeder)
        # A daemon, unlike a ThreadPoolExecutor's threads, so that a program that exits does not wait for the queue.
        thread = threading.Thread(target=self._feed, args=(feeder,), name="keyvet-worker", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _feed(self, feeder: _Feeder[Batch, Done]) -> None:
        """The main function of a thread."""
        for job, future in iter(self._queue.get, None):
            feeder.future = future
            if not future.set_running_or_notify_cancel():
                self._become_idle(feeder)
                continue
            # The thread must count as idle before the caller wakes, or its next job would start another worker.
            try:
                result = job(partial(self._run_batch, feeder))
            except Exception as error:
                self._become_idle(feeder)
                future.set_exception(error)
            else:
                self._become_idle(feeder)
                future.set_result(result)
        self._queue.put(None)  # for the next thread
        self._close_worker(feeder)

    def _become_idle(self, feeder: _Feeder[Batch, Done]) -> None:
        with FORK_GUARD.lock:
            was_abandoned = feeder.future is None
            feeder.future = None
        if was_abandoned:  # its worker was interrupted, perhaps just after it had responded
            self._close_worker(feeder)
        self._idle.release()

    def _run_batch(self, feeder: _Feeder[Batch, Done], batch: Batch) -> tuple[Done, int]:
        with FORK_GUARD.lock:
            self._raise_if_stopped(feeder)
            if feeder.worker is None:
                feeder.worker = Worker(self._work, self._config)
        try:
            return feeder.worker.run(batch)
        except Exception:
            self._close_worker(feeder)
            self._raise_if_stopped(feeder)
            raise

    def _raise_if_stopped(self, feeder: _Feeder[Batch, Done]) -> None:
        if self._is_closed or feeder.future is None:
            raise JobStopped from None

    def _close_worker(self, feeder: _Feeder[Batch, Done]) -> None:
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
        self.pools: weakref.WeakSet[WorkerPool[Any, Any]] = weakref.WeakSet()
        # These look the lock up each time, since a fork gets a new one.
        os.register_at_fork(
            before=lambda: self.lock.acquire(), after_in_parent=lambda: self.lock.release(), after_in_child=self._reset
        )

    def _reset(self) -> None:
        self.lock = threading.RLock()
        for pool in list(self.pools):
            pool.reset_in_fork()


FORK_GUARD = _ForkGuard()
