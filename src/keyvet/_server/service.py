"""The work behind the endpoints: grading replies and running submissions, on one pool of workers."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from keyvet._core.cache import digest
from keyvet._core.errors import SandboxError
from keyvet._core.limits import Limits
from keyvet._core.tasks import PYTHON_NAME
from keyvet._datasets.files.rows import Rows
from keyvet._execution.workers.child import encode
from keyvet._execution.workers.pool import FAULTS, JobStopped, WorkerPool, run_with_retries
from keyvet._execution.workers.worker import Work
from keyvet._languages.toolchains.running import SAMPLE_LIMITS, describe_failure
from keyvet._reporting.options import Options
from keyvet._reporting.run_context import read_options
from keyvet._rewards.grader import Grader
from keyvet._rewards.grades import Grade
from keyvet._server.languages import SubmissionLanguages
from keyvet._server.messages import RunCodeResponse
from keyvet._server.submissions import Step, Submission, build_submission, run_submission

# A program's cases come close together, so this need only exceed the programs that are under way at once.
MAX_REMEMBERED_BUILDS = 1024
# Before a second round of attempts. A machine that is out of memory or processes needs a moment.
PAUSE_SECONDS = 2
STOPPED = "the server stopped before this was done"

_SubmissionWork = Work[Submission, Step | str]


class Service(Grader):
    """A Grader whose workers also run submissions, so that both kinds of work share the CPUs in order of arrival.

    `builds` counts the builds that were handed to a worker.
    """

    def __init__(self, tasks: Rows | None, suites: Rows | None, options: Options) -> None:
        super().__init__(tasks, suites=suites, options=options)
        self.languages = SubmissionLanguages(read_options(options).toolchains, self.pool.config.layers.python)
        self.builds = 0
        self._remembered: OrderedDict[bytes, Step] = OrderedDict()
        self._build_locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

    @property
    def pool(self) -> WorkerPool:
        return self._pool

    @property
    def limits(self) -> Limits:
        return self._options.limits

    def warm_up(self) -> None:
        """Starts the workers, with an empty program for each. Raises SandboxError if that does not run."""
        empty = Submission(self.languages.toolchain_for(PYTHON_NAME), "", SAMPLE_LIMITS)
        for future in [self._queue(run_submission, empty) for _ in range(self.pool.size)]:
            step = _raise_if_unavailable(future.result())
            if not step.ran.ok:
                raise SandboxError(f"an empty program {describe_failure(step.ran)}")

    async def grade_batch(self, tasks: object, replies: Sequence[Any], share: bool, is_large: bool) -> list[Grade]:
        return await self._grade_async(tasks, replies, share, is_large)

    async def run_code(self, submission: Submission, compile_seconds: float) -> RunCodeResponse:
        build = run = None
        try:
            if submission.toolchain.build:
                build = await self._build_once(submission.for_building(compile_seconds))
            if build is None or build.ran.ok:
                run = await self._take_step(run_submission, submission)
        except JobStopped:
            return RunCodeResponse(status="SandboxError", message=STOPPED)
        except FAULTS as fault:
            logging.getLogger("keyvet").warning("a program could not be run: %s", fault)
            return RunCodeResponse(status="SandboxError", message=str(fault))
        return RunCodeResponse.of(build, run)

    async def _build_once(self, submission: Submission) -> Step:
        """Builds a program, unless that has been done or is being done.

        A trainer sends a program once for each case, all at the same moment. The build cache alone would have each of
        those hold a worker while it waits, and it does not keep failures.
        """
        key = digest(encode(submission))
        async with self._build_locks.setdefault(key, asyncio.Lock()):
            if key not in self._remembered:
                self.builds += 1
                self._remembered[key] = await self._take_step(build_submission, submission)
            self._remembered.move_to_end(key)
            if len(self._remembered) > MAX_REMEMBERED_BUILDS:
                self._remembered.popitem(last=False)
            return self._remembered[key]

    async def _take_step(self, work: _SubmissionWork, submission: Submission) -> Step:
        """verl scores a fault as a failed case and does not ask again, so all the attempts must be made here."""
        try:
            step = await self._on_a_worker(work, submission)
        except FAULTS:
            await asyncio.sleep(PAUSE_SECONDS)
            step = await self._on_a_worker(work, submission)
        return _raise_if_unavailable(step)

    async def _on_a_worker(self, work: _SubmissionWork, submission: Submission) -> Step | str:
        future = self._queue(work, submission)
        try:
            return await asyncio.wrap_future(future)
        finally:
            self.pool.abandon(future)

    def _queue(self, work: _SubmissionWork, submission: Submission) -> Future[Step | str]:
        return self.pool.submit(work, partial(run_with_retries, submission))


def _raise_if_unavailable(step: Step | str) -> Step:
    if isinstance(step, str):
        raise SandboxError(step)
    return step
