"""Score attempts on a ladder, with each rung as a requirement. The rungs run with no early exit."""

import json
import queue
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from typing import NamedTuple

import msgspec

from keyvet._core.cache import Cache, Conditions
from keyvet._ladders.candidates import Changes, digest_of_changes
from keyvet._ladders.judgement import FAIL, INCONCLUSIVE, NOT_REACHED, PASS, Climb, ClimbStep
from keyvet._ladders.oracle import LadderTrial
from keyvet._ladders.runner import LadderRunner
from keyvet._scoring.attempts import GivenAttempt
from keyvet._scoring.rows import AttemptScore, RequirementOutcome, RequirementResult

_OUTCOME_OF_VERDICT = {
    PASS: RequirementOutcome.MET,
    FAIL: RequirementOutcome.FAILED,
    INCONCLUSIVE: RequirementOutcome.INCONCLUSIVE,
    NOT_REACHED: RequirementOutcome.NOT_REACHED,
}


class _PendingChanges(NamedTuple):
    """Changes that have yet to be run, with the positions of all the attempts that make them."""

    changes: Changes
    positions: list[int]


class RungScorer:
    """Scores attempts on a ladder that has passed its trial. Attempts with the same changes are run only once.

    `open_runner` gives another runner of the same ladder, for another job. The caller closes all the runners.
    """

    def __init__(
        self, runner: LadderRunner, trial: LadderTrial, cache: Cache, open_runner: Callable[[], LadderRunner]
    ) -> None:
        self._runners = [runner]
        self._ladder = runner.ladder
        self._open_runner = open_runner
        self._cache = cache
        # The digest leaves out what each rung needs, which here decides whether it is reached.
        needs = ascii([rung.needs for rung in self._ladder.rungs])
        self._bucket = cache.bucket(Conditions(trial.ladder.sha256, needs, "", 0, 0, f"score under {runner.isolation}"))
        for changes, climb in trial.known_good:
            if self._bucket.get(digest_of_changes(changes)) is None:
                self._save(changes, climb.steps)

    @property
    def processes(self) -> int:
        return sum(runner.processes for runner in self._runners)

    def score(self, attempts: Sequence[GivenAttempt], jobs: int) -> Generator[tuple[int, AttemptScore], None, None]:
        """Yield each attempt's position and score, as soon as it is known."""
        runner = self._runners[0]
        pending: dict[bytes, _PendingChanges] = {}
        for position, attempt in enumerate(attempts):
            changes = runner.changes_in(attempt.candidate)
            if changes is None:  # the climb ends at once, and says why
                yield position, self._score_of(attempt, runner.climb(attempt.candidate).steps)
                continue
            key = digest_of_changes(changes)
            stored = self._bucket.get(key)
            if stored:
                yield position, self._score_of(attempt, msgspec.convert(json.loads(stored), list[ClimbStep]))
            else:
                pending.setdefault(key, _PendingChanges(changes, [])).positions.append(position)

        while len(self._runners) < min(jobs, len(pending)):
            self._runners.append(self._open_runner())
        with closing(self._climb_all(list(pending.values()))) as climbs:
            for done, climb in climbs:
                self._save(done.changes, climb.steps)
                for position in done.positions:
                    yield position, self._score_of(attempts[position], climb.steps)

    def _save(self, changes: Changes, steps: Sequence[ClimbStep]) -> None:
        """Cache a result, unless it is partly inconclusive: a tool that was missing may be there next time."""
        if all(step.verdict != INCONCLUSIVE for step in steps):
            self._bucket.put(digest_of_changes(changes), json.dumps(msgspec.to_builtins(steps)).encode())
            self._cache.save()

    def _climb_all(self, pending: list[_PendingChanges]) -> Generator[tuple[_PendingChanges, Climb], None, None]:
        """Run the ladder on each, with a thread for each runner. Closing the generator ends the commands under way."""
        idle: queue.SimpleQueue[LadderRunner] = queue.SimpleQueue()
        for runner in self._runners:
            idle.put(runner)

        def climb(each: _PendingChanges) -> tuple[_PendingChanges, Climb]:
            runner = idle.get()
            try:
                return each, runner.climb(each.changes, exits_early=False)
            finally:
                idle.put(runner)

        if len(self._runners) == 1:  # so that a function rung is called in the caller's own thread
            for each in pending:
                yield climb(each)
            return
        threads = ThreadPoolExecutor(len(self._runners))
        try:
            for future in as_completed([threads.submit(climb, each) for each in pending]):
                yield future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for runner in self._runners:
                runner.interrupt()
            threads.shutdown()

    def _score_of(self, attempt: GivenAttempt, steps: Sequence[ClimbStep]) -> AttemptScore:
        reading, *rung_steps = steps
        if not rung_steps:
            why = "the attempt could not be read"
            rung_steps = [ClimbStep(rung.name, NOT_REACHED, why, 0.0) for rung in self._ladder.rungs]
        return AttemptScore(
            attempt_id=attempt.attempt_id,
            author=attempt.author,
            date=attempt.date,
            detail=reading.evidence or None,
            verdict=_overall_verdict(steps),
            requirements=[
                RequirementResult(step.rung, _OUTCOME_OF_VERDICT[step.verdict], step.evidence, step.seconds)
                for step in rung_steps
            ],
        )


def _overall_verdict(steps: Sequence[ClimbStep]) -> str:
    verdicts = {step.verdict for step in steps}
    if FAIL in verdicts:
        return FAIL
    if INCONCLUSIVE in verdicts:
        return INCONCLUSIVE
    return PASS
