"""A ladder at work. It exists only once the ladder has judged its known candidates rightly."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from keyvet._core.tasks import Row
from keyvet._ladders.advice import Advice, counted
from keyvet._ladders.candidates import Candidate
from keyvet._ladders.climber import Climber
from keyvet._ladders.judgement import Climb
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.trial import try_on_known


class Oracle:
    """Judges one candidate at a time. `digest` changes when anything that decides its verdicts does."""

    def __init__(self, ladder: Ladder, *, isolation: str = "auto") -> None:
        self.ladder = ladder
        self._climber = Climber(ladder, isolation)
        self.isolation = self._climber.isolation
        try:
            self.digest = try_on_known(self._climber).digest
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._climber.close()

    def judge(self, candidate: Candidate, *, advice: Advice | None = None) -> Climb:
        """It passes only if every rung does. `advice` is kept with the result, and no rung sees it."""
        return replace(self._climber.climb(candidate), advice=advice)


def count_advice(climbs: Iterable[Climb]) -> Row:
    """How often the advice on these candidates was for or against, by the oracle's verdict, and how often it agreed."""
    return counted((climb.verdict, climb.advice) for climb in climbs if climb.advice is not None)
