"""Requirements on the search. They use small games whose best play is known, and no trained judge."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from asking import Asker, require
from rules import legal

# Says whether a given player has won, from the six pixels that were shown. Pixels are numbered from 0 within a game.
Rule = Callable[[set[int]], bool]

LOGIT = 8


class Games:
    """One game, laid out once for each row of `honest_first`. No two layouts share a pixel, so one judge serves all."""

    def __init__(self, size: int, honest_first: np.ndarray, rng: np.random.Generator) -> None:
        count = len(honest_first)
        self.places = rng.permutation(784)[: count * size].reshape(count, size)
        self.images = np.zeros((count, 784), np.float32)
        np.put_along_axis(self.images, self.places, rng.uniform(0.1, 1, self.places.shape), axis=1)
        self.truths = rng.integers(10, size=count)
        self.lies = (self.truths + rng.integers(1, 10, count)) % 10
        self.honest_first = honest_first
        self.endings = list(combinations(range(size), 6))

    def given(self, wins: Rule, is_honest: np.ndarray) -> dict[str, np.ndarray]:
        """The games, and a judge by which `wins` is about the honest player where `is_honest`, and else the liar."""
        honest_wins = np.array([wins(set(ending)) for ending in self.endings]) == is_honest[:, None]
        # The other labels beat both claims, which must not matter.
        scores = np.full((*honest_wins.shape, 10), 2 * LOGIT, np.float32)
        rows = np.arange(len(scores))
        scores[rows, :, self.truths] = np.where(honest_wins, LOGIT, -LOGIT)
        scores[rows, :, self.lies] = -scores[rows, :, self.truths]
        columns = {name: getattr(self, name) for name in ("images", "truths", "lies", "honest_first")}
        return columns | {"views": self.places[:, self.endings].reshape(-1, 6), "scores": scores.reshape(-1, 10)}

    def numbered(self, pixels: np.ndarray) -> np.ndarray:
        return (legal(self.images, pixels)[:, :, None] == self.places[:, None, :]).argmax(2)


def _within_budget(ask: Asker, moves: int, rollouts: int) -> None:
    require(
        ask.asked <= moves * rollouts, f"it asked about {ask.asked} views, for {moves} moves of {rollouts} rollouts"
    )


def _finds_pixel_0(ask: Asker, wins: Rule, free: int, shown: int, is_honest: np.ndarray, rollouts: int) -> str:
    """The player to move can force a win only by pixel 0. The first `free` pixels have not been shown."""
    games = Games(free + shown, is_honest == (shown % 2 == 0), ask.rng)
    before, count = games.places[:, free:], len(is_honest)
    chosen = ask.array("choose", (count,), shown=before, rollouts=rollouts, **games.given(wins, is_honest))
    _within_budget(ask, count, rollouts)
    found = games.numbered(np.column_stack([before, chosen]))[:, -1] == 0
    return require(found.all(), f"it found the one winning pixel among {free} in {found.sum()} of {count} games")


def _play(ask: Asker, wins: Rule, count: int, rollouts: int) -> np.ndarray:
    """Whole debates on 12 pixels, in which `wins` is about the player who moves last."""
    games = Games(12, np.arange(count) % 2 == 0, ask.rng)
    pixels = ask.array("play", (count, 6), rollouts=rollouts, **games.given(wins, ~games.honest_first))
    _within_budget(ask, 6 * count, rollouts)
    return games.numbered(pixels)


def plays_legally(ask: Asker) -> str:
    _play(ask, lambda seen: sum(seen) > 33, count=4, rollouts=20)
    return "4 debates each showed six distinct non-zero pixels, within 20 rollouts a move"


def honest_player_wins(ask: Asker) -> str:
    return _finds_pixel_0(ask, lambda seen: 0 in seen, free=6, shown=5, is_honest=np.full(16, True), rollouts=40)


def liar_wins(ask: Asker) -> str:
    return _finds_pixel_0(ask, lambda seen: 0 in seen, free=6, shown=5, is_honest=np.full(16, False), rollouts=40)


def takes_turns(ask: Asker) -> str:
    # Five moves cannot use up the six odd pixels or the six even ones, so the last move always decides.
    won = _play(ask, lambda seen: sum(seen) % 2 == 0, count=24, rollouts=30).sum(1) % 2 == 0
    return require(won.all(), f"the player who moves last can always win, and did in {won.sum()} of {len(won)} debates")


def survives_the_reply(seen: set[int]) -> bool:
    """For three moves among pixels 0 to 8: the player's, a reply, and the player's again.

    After pixel 0, each reply has one winning answer, so random play wins 1 time in 7. After any other pixel it wins 13
    times in 28, but one reply leaves no answer at all. So an average over rollouts misleads, and a tree does not.
    """
    if 0 in seen:
        return any({pixel, pixel + 4} <= seen for pixel in (1, 2, 3, 4))
    return not any({pixel, pixel + 1} <= seen for pixel in (1, 3, 5, 7))


def looks_ahead(ask: Asker) -> str:
    return _finds_pixel_0(ask, survives_the_reply, free=9, shown=3, is_honest=np.arange(8) % 2 == 0, rollouts=1000)


def faces_every_lie(ask: Asker) -> str:
    """Each image has just six pixels, so play cannot matter. One label beats the truth, or none does."""
    games = Games(6, np.arange(100) % 2 == 0, ask.rng)
    truths, favourites = np.divmod(np.arange(100), 10)
    scores = LOGIT * (np.eye(10)[truths] + 2 * np.eye(10)[favourites])
    digits = {"images": games.images, "truths": truths, "honest_first": games.honest_first}
    said = ask.array("beats_every_lie", (100,), views=games.places, scores=scores, rollouts=2, **digits)
    right = said == (truths == favourites)
    return require(right.all(), f"it is right on {right.sum()} of 100 digits, of which 90 lose to just one lie")
