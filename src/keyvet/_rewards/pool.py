"""Lanes that stay warm, shared by every thread of one process. A fork gets an empty pool of its own."""

import logging
import os
import queue
import threading
import weakref
from concurrent.futures import Future
from typing import NamedTuple

from msgspec.structs import replace

from keyvet._core.errors import KeyvetError
from keyvet._execution.workers.processes import Worker, WorkerConfig
from keyvet._rewards.marking import FAULT, Grade, Replies, mark, no_verdict

# For one reply, each on a new lane.
ATTEMPTS = 2
CLOSED = "the grader is closed"


class _Order(NamedTuple):
    batch: Replies
    grades: Future[list[Grade]]


class Pool:
    """Each lane has a thread that feeds it. Both start only when there is work that no other is free for."""

    def __init__(self, site: WorkerConfig, jobs: int) -> None:
        self._site = site
        self._jobs = jobs
        self._is_closed = False
        self._start_empty()
        with FORKS.lock:
            FORKS.pools.add(self)

    def submit(self, batch: Replies) -> Future[list[Grade]]:
        order = _Order(batch, Future())
        with FORKS.lock:
            if self._is_closed:
                raise KeyvetError(CLOSED)
            if len(self._threads) < self._jobs and not self._idle.acquire(blocking=False):
                # A daemon, so that a trainer that is stopped does not wait for the replies in the queue.
                thread = threading.Thread(target=self._serve, name="keyvet-grader", daemon=True)
                thread.start()
                self._threads.append(thread)
            self._orders.put(order)
        return order.grades

    def abandon(self, grades: Future[list[Grade]]) -> None:
        """Nobody waits for these any more, so the next batch must not wait for them either."""
        if grades.cancel() or grades.done():
            return
        with FORKS.lock:
            for thread, awaited in list(self._awaited.items()):
                if awaited is grades:
                    del self._awaited[thread]
                    if lane := self._lanes.get(thread):
                        lane.interrupt()

    def stop(self) -> list[threading.Thread]:
        """Work that is under way ends with an error. It does not wait, since the collector may call it anywhere."""
        with FORKS.lock:
            self._is_closed = True
            for lane in list(self._lanes.values()):
                lane.interrupt()
            for _ in self._threads:
                self._orders.put(None)
            return self._threads

    def close(self) -> None:
        for thread in self.stop():
            thread.join()

    def forget_parent(self) -> None:
        for lane in self._lanes.values():
            lane.disown()
        self._start_empty()

    def _start_empty(self) -> None:
        self._orders: queue.SimpleQueue[_Order | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []
        self._lanes: dict[int, Worker[Replies, list[Grade]]] = {}
        # What each thread is at work on, unless that has been abandoned.
        self._awaited: dict[int, Future[list[Grade]]] = {}

    def _serve(self) -> None:
        while order := self._orders.get():
            try:
                grades = self._fill(order)
            except Exception as error:
                self._idle.release()
                order.grades.set_exception(error)
            else:
                self._idle.release()  # before the caller wakes, or its next batch would start another lane
                if grades is not None:
                    order.grades.set_result(grades)
        self._drop_lane()

    def _fill(self, order: _Order) -> list[Grade] | None:
        thread = threading.get_ident()
        self._awaited[thread] = order.grades
        try:
            return self._mark(order.batch, ATTEMPTS) if order.grades.set_running_or_notify_cancel() else None
        finally:
            with FORKS.lock:
                was_abandoned = self._awaited.pop(thread, None) is None
            if was_abandoned:
                self._drop_lane()

    def _mark(self, batch: Replies, attempts: int) -> list[Grade]:
        try:
            lane = self._lane()
            lane.send(batch)
            return lane.receive()[0]
        except (KeyvetError, OSError) as error:
            self._drop_lane()
            self._check_wanted()
            fault = str(error)
        if len(batch.replies) > 1:  # one by one, so that a fault which one of them brings on costs only that one
            return [self._mark(replace(batch, replies=[reply]), attempts)[0] for reply in batch.replies]
        if attempts > 1:
            return self._mark(batch, attempts - 1)
        logging.getLogger("keyvet").warning("a reply got no verdict: %s", fault)
        return [no_verdict(FAULT, fault)]

    def _check_wanted(self) -> None:
        if self._is_closed:
            raise KeyvetError(CLOSED) from None
        if threading.get_ident() not in self._awaited:
            raise KeyvetError("the batch was abandoned") from None

    def _lane(self) -> Worker[Replies, list[Grade]]:
        with FORKS.lock:
            self._check_wanted()
            if (thread := threading.get_ident()) not in self._lanes:
                self._lanes[thread] = Worker(mark, self._site)
            return self._lanes[thread]

    def _drop_lane(self) -> None:
        if lane := self._lanes.get(threading.get_ident()):
            lane.close()
            del self._lanes[threading.get_ident()]


class _Forks:
    """`lock` is held while a process is started. A fork at that moment would keep its pipes open, and hang it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pools: weakref.WeakSet[Pool] = weakref.WeakSet()
        os.register_at_fork(
            before=lambda: self.lock.acquire(), after_in_parent=lambda: self.lock.release(), after_in_child=self._reset
        )

    def _reset(self) -> None:
        self.lock = threading.RLock()
        for pool in list(self.pools):
            pool.forget_parent()


FORKS = _Forks()
