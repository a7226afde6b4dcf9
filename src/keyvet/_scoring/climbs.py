"""Score attempts on a ladder: every rung, with no early exit."""

import json
import queue
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from typing import NamedTuple

import msgspec

from keyvet._core.cache import Cache, Conditions, digest
from keyvet._core.tasks import Row
from keyvet._ladders.climber import Climber
from keyvet._ladders.judgement import FAIL, INCONCLUSIVE, NOT_REACHED, PASS, Climb, Step
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.trial import Trial
from keyvet._scoring.attempts import Entrant
from keyvet._scoring.cards import Outcome, card

_OUTCOMES = {
    PASS: Outcome.MET,
    FAIL: Outcome.FAILED,
    INCONCLUSIVE: Outcome.INCONCLUSIVE,
    NOT_REACHED: Outcome.NOT_REACHED,
}


class _Pending(NamedTuple):
    """Attempts that change the same files in the same way are run once."""

    changes: Mapping[str, bytes]
    positions: list[int]


class Climbs:
    """`hire` gives one more climber, and sees to its closing."""

    def __init__(self, first: Climber, trial: Trial, store: Cache, hire: Callable[[], Climber]) -> None:
        self.climbers = [first]
        self._hire = hire
        self._store = store
        needs = ascii([rung.needs for rung in first.ladder.rungs])
        self._shelf = store.shelf(Conditions(trial.digest, needs, "", 0, 0, f"score under {first.isolation}"))
        for changes, climb in trial.passed:
            if self._shelf.get(_key(changes)) is None:
                self._keep(changes, climb.steps)

    def cards(self, entrants: Sequence[Entrant], jobs: int) -> Generator[tuple[int, Row], None, None]:
        """Each with its attempt's position, as it is done."""
        first, pending = self.climbers[0], dict[bytes, _Pending]()
        for position, entrant in enumerate(entrants):
            if (changes := first.changes_in(entrant.candidate)) is None:
                yield position, _card(first.ladder, entrant, first.climb(entrant.candidate).steps)
            elif stored := self._shelf.get(_key(changes)):
                yield position, _card(first.ladder, entrant, msgspec.convert(json.loads(stored), list[Step]))
            else:
                pending.setdefault(_key(changes), _Pending(changes, [])).positions.append(position)
        self.climbers += [self._hire() for _ in range(min(jobs, len(pending)) - 1)]
        with closing(self._climbed([*pending.values()])) as climbs:
            for done, climb in climbs:
                self._keep(done.changes, climb.steps)
                yield from ((at, _card(first.ladder, entrants[at], climb.steps)) for at in done.positions)

    def _keep(self, changes: Mapping[str, bytes], steps: Sequence[Step]) -> None:
        if all(step.verdict != INCONCLUSIVE for step in steps):  # or a tool that was missing would stay so
            self._shelf.put(_key(changes), json.dumps(msgspec.to_builtins(steps)).encode())
            self._store.save()

    def _climbed(self, pending: list[_Pending]) -> Generator[tuple[_Pending, Climb], None, None]:
        if len(self.climbers) == 1:  # then a function rung is called in the caller's own thread
            yield from ((each, self.climbers[0].climb(each.changes, exits_early=False)) for each in pending)
            return
        idle: queue.SimpleQueue[Climber] = queue.SimpleQueue()
        for climber in self.climbers:
            idle.put(climber)

        def climb(each: _Pending) -> tuple[_Pending, Climb]:
            climber = idle.get()
            try:
                return each, climber.climb(each.changes, exits_early=False)
            finally:
                idle.put(climber)

        threads = ThreadPoolExecutor(len(self.climbers))
        try:
            yield from (future.result() for future in as_completed([threads.submit(climb, each) for each in pending]))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for climber in self.climbers:
                climber.interrupt()
            threads.shutdown()


def _key(changes: Mapping[str, bytes]) -> bytes:
    return digest(ascii(changes).encode())


def _card(ladder: Ladder, entrant: Entrant, steps: Sequence[Step]) -> Row:
    reading, *ran = steps
    unread = (Step(rung.name, NOT_REACHED, "the attempt could not be read", 0.0) for rung in ladder.rungs)
    requirements = [
        {"name": step.rung, "outcome": _OUTCOMES[step.verdict], "evidence": step.evidence, "seconds": step.seconds}
        for step in ran or unread
    ]
    verdicts = {step.verdict for step in steps}
    about = {"attempt_id": entrant.attempt_id, "author": entrant.author, "date": entrant.date}
    verdict = next(each for each in (FAIL, INCONCLUSIVE, PASS) if each in verdicts)
    return card(about | {"detail": reading.evidence or None}, verdict, requirements)
