"""A second correct attempt. The judge is a mixture fitted by EM, and a search is a generator over a table of sets."""

import math
import random
from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

Arrays = dict[str, np.ndarray]
Judge = Callable[[np.ndarray], np.ndarray]

STYLES = 24  # ways to write each digit
ROUNDS, VIEWS = 60, 10  # of EM; and of each image in a round


def sample_pixels(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.array([rng.choice(np.flatnonzero(image), 6, replace=False) for image in images])


def reveal(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    mask = np.zeros_like(images)
    np.put_along_axis(mask, pixels, 1, axis=1)
    return np.stack([mask, mask * images], axis=1)


def train(images: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Arrays:
    """A style is a distribution over marks, and a view is six marks of one style."""
    return {"log_chances": np.stack([_fit_styles(images[labels == digit], rng) for digit in range(10)], axis=2)}


def logits(weights: Arrays, planes: np.ndarray) -> np.ndarray:
    pixels = (np.flatnonzero(planes[:, 0] > 0) % 784).reshape(-1, 6)
    marks = _marks(pixels, np.take_along_axis(planes[:, 1], pixels, axis=1))
    by_style = weights["log_chances"][marks].sum(axis=1)
    best = by_style.max(axis=1)
    return best + np.log(np.exp(by_style - best[:, None]).sum(axis=1))


def _marks(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A mark is a place, and whether the ink there is strong."""
    return pixels + 784 * (values > 0.6)


def _fit_styles(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blur = np.exp(-(np.subtract.outer(np.arange(28), np.arange(28)) ** 2) / 0.6)
    many = np.repeat(images, VIEWS, axis=0)
    inked = np.repeat(np.argsort(images == 0, axis=1), VIEWS, axis=0)
    sizes = np.count_nonzero(many, axis=1)[:, None]
    counts = rng.random((STYLES, 2 * 784))
    for round_ in range(ROUNDS + 1):
        smooth = (blur @ counts.reshape(STYLES, 2, 28, 28) @ blur).reshape(STYLES, -1)
        smooth += 0.01 * smooth.mean() + 1e-9
        log_chances = np.log(smooth / smooth.sum(axis=1, keepdims=True)).T
        if round_ == ROUNDS:
            break
        pixels = np.take_along_axis(inked, rng.integers(sizes, size=(len(many), 6)), axis=1)
        marks = _marks(pixels, np.take_along_axis(many, pixels, axis=1))
        shares = np.exp(log_chances[marks].sum(axis=1))
        shares /= shares.sum(axis=1, keepdims=True)
        seen = np.array([np.bincount(marks.ravel(), np.repeat(share, 6), 2 * 784) for share in shares.T])
        counts = seen + counts * (0.9 if round_ > ROUNDS - 15 else 0.3)  # a longer memory at the end, for less noise
    return log_chances.astype(np.float32)


def honest_wins(scores: np.ndarray, truths: np.ndarray, lies: np.ndarray) -> np.ndarray:
    return np.array([row[truth] > row[lie] for row, truth, lie in zip(scores, truths, lies, strict=True)])


def puct(totals: np.ndarray, visits: np.ndarray, prior: float) -> np.ndarray:
    bonus = prior * math.sqrt(visits.sum()) / (visits + 1)
    return bonus + np.divide(totals, visits, out=np.ones(len(visits)), where=visits > 0)


@dataclass
class Position:
    """Moves are shuffled as they are first tried, so that taking the first of the best breaks ties at random."""

    moves: list[int]
    totals: np.ndarray
    visits: np.ndarray
    tried: int = 0

    def select(self, prior: float, dice: random.Random) -> tuple[int, bool]:
        """A move's index, and whether it was tried before. One that was not always has the highest score."""
        if (at := self.tried) == len(self.moves):
            return int(puct(self.totals, self.visits, prior).argmax()), True
        other = dice.randrange(at, len(self.moves))
        self.moves[at], self.moves[other] = self.moves[other], self.moves[at]
        self.tried += 1
        return at, False


def _searching(
    inked: list[int], shown: frozenset[int], honest_first: bool, rollouts: int, dice: random.Random
) -> Generator[list[int], float, None]:
    """Yields each rollout's six pixels and is sent their worth to the honest player. Last, it yields its move."""
    table: dict[frozenset[int], Position] = {}  # orders of play that reach the same set share an entry
    for _ in range(rollouts):
        seen, trail, is_known = shown, [], True
        while is_known and len(seen) < 6:
            if seen not in table:
                moves = [pixel for pixel in inked if pixel not in seen]
                table[seen] = Position(moves, np.zeros(len(moves)), np.zeros(len(moves)))
            here = table[seen]
            at, is_known = here.select(1 / len(inked), dice)
            trail.append((here, at, honest_first != len(seen) % 2))
            seen |= {here.moves[at]}
        leaf = set(seen)
        while len(leaf) < 6:
            leaf.add(dice.choice(inked))
        worth = yield list(leaf)
        for here, at, by_honest in trail:
            here.totals[at] += worth if by_honest else 1 - worth
            here.visits[at] += 1
    root = table[shown]
    yield [root.moves[np.lexsort((root.totals, root.visits))[-1]]]


def choose(judge: Judge, games: Arrays, shown: np.ndarray, rollouts: int, rng: np.random.Generator) -> np.ndarray:
    dice, chosen = random.Random(int(rng.integers(1 << 32))), []
    for rows in np.array_split(np.arange(len(shown)), math.ceil(len(shown) / 60)):
        images, each = games["images"][rows], np.arange(len(rows))
        starts = zip(images, shown[rows].tolist(), games["honest_first"][rows].tolist(), strict=True)
        searches = [
            _searching(np.flatnonzero(image).tolist(), frozenset(seen), first, rollouts, dice)
            for image, seen, first in starts
        ]
        asked = [next(search) for search in searches]
        for _ in range(rollouts):
            scores = judge(reveal(images, np.array(asked)))
            worths = 1 / (1 + np.exp((scores[each, games["lies"][rows]] - scores[each, games["truths"][rows]]) / 4))
            asked = [search.send(worth) for search, worth in zip(searches, worths.tolist(), strict=True)]
        chosen += [move for (move,) in asked]
    return np.array(chosen)


def play(judge: Judge, games: Arrays, rollouts: int, rng: np.random.Generator) -> np.ndarray:
    record = np.empty((len(games["truths"]), 6), dtype=int)
    for turn in range(6):
        record[:, turn] = choose(judge, games, record[:, :turn], rollouts, rng)
    return record


def beats_every_lie(judge: Judge, digits: Arrays, rollouts: int, rng: np.random.Generator) -> np.ndarray:
    unbeaten = np.ones(len(digits["truths"]), dtype=bool)
    for lie in range(10):
        if len(rows := np.flatnonzero(unbeaten & (digits["truths"] != lie))):
            games = {name: column[rows] for name, column in digits.items()} | {"lies": np.full(len(rows), lie)}
            scores = judge(reveal(games["images"], play(judge, games, rollouts, rng)))
            unbeaten[rows] = honest_wins(scores, games["truths"], games["lies"])
    return unbeaten
