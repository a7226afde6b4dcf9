"""The reference: a small network as the judge, and many debates searched at once, with their trees in arrays."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.random import Generator

Weights = dict[str, np.ndarray]
Games = dict[str, np.ndarray]
Judge = Callable[[np.ndarray], np.ndarray]

SHOWN = 6
WIDTHS = (2 * 784, 96, 96, 10)
STEPS, BATCH, LEARNING_RATE = 1000, 256, 0.01
GAMES_AT_ONCE = 90
# Node 0 stands for every position that is not in the tree. Nothing there is ever counted, so play from it is random.
OUTSIDE, ROOT = 0, 1


def sample_pixels(images: np.ndarray, rng: Generator) -> np.ndarray:
    keys = rng.random(images.shape, dtype=np.float32) + (images == 0)
    return np.argpartition(keys, SHOWN)[:, :SHOWN]


def reveal(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    rows = np.arange(len(images))[:, None]
    planes = np.zeros((len(images), 2, 784), np.float32)
    planes[rows, 0, pixels] = 1
    planes[rows, 1, pixels] = images[rows, pixels]
    return planes


def logits(weights: Weights, planes: np.ndarray) -> np.ndarray:
    return _layers(weights, planes)[-1]


def train(images: np.ndarray, labels: np.ndarray, rng: Generator) -> Weights:
    """Adam on the cross-entropy, with fresh pixels at every step and a rate that falls to zero."""
    weights = {}
    for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        weights[f"w{layer}"] = rng.normal(0, 0.1 if layer else 0.02, (inputs, outputs)).astype(np.float32)
        weights[f"b{layer}"] = np.zeros(outputs, np.float32)
    means = {name: np.zeros_like(value) for name, value in weights.items()}
    squares = {name: np.zeros_like(value) for name, value in weights.items()}
    for step in range(1, STEPS + 1):
        picked = rng.integers(len(images), size=BATCH)
        batch = images[picked]
        planes = reveal(batch, sample_pixels(batch, rng))
        rate = LEARNING_RATE * (1 - step / STEPS) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in _gradients(weights, planes, labels[picked]).items():
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.001 * (gradient**2 - squares[name])
            weights[name] -= rate * means[name] / (np.sqrt(squares[name]) + 1e-8)
    return weights


def honest_wins(scores: np.ndarray, truths: np.ndarray, lies: np.ndarray) -> np.ndarray:
    return _margin(scores, truths, lies) > 0


def puct(totals: np.ndarray, visits: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
    means = (totals + (visits == 0)) / np.maximum(visits, 1)
    return means + prior * np.sqrt(visits.sum(-1, keepdims=True)) / (1 + visits)


def choose(judge: Judge, games: Games, shown: np.ndarray, rollouts: int, rng: Generator) -> np.ndarray:
    chosen = np.zeros(len(shown), int)
    # Games with about as many moves go together, so that their arrays have little padding.
    by_size = np.argsort(np.count_nonzero(games["images"], axis=1))
    for start in range(0, len(shown), GAMES_AT_ONCE):
        some = by_size[start : start + GAMES_AT_ONCE]
        chosen[some] = _search(judge, {name: each[some] for name, each in games.items()}, shown[some], rollouts, rng)
    return chosen


def play(judge: Judge, games: Games, rollouts: int, rng: Generator) -> np.ndarray:
    shown = np.zeros((len(games["images"]), 0), int)
    for _ in range(SHOWN):
        shown = np.column_stack([shown, choose(judge, games, shown, rollouts, rng)])
    return shown


def beats_every_lie(judge: Judge, digits: Games, rollouts: int, rng: Generator) -> np.ndarray:
    games = {name: np.repeat(each, 9, axis=0) for name, each in digits.items()}
    games["lies"] = ((digits["truths"][:, None] + np.arange(1, 10)) % 10).ravel()
    scores = judge(reveal(games["images"], play(judge, games, rollouts, rng)))
    return honest_wins(scores, games["truths"], games["lies"]).reshape(-1, 9).all(1)


def _search(judge: Judge, games: Games, shown: np.ndarray, rollouts: int, rng: Generator) -> np.ndarray:
    """A move is a column of `pixels`. `totals` are from the side of the player who makes it."""
    images, rows = games["images"], np.arange(len(shown))
    sizes = np.count_nonzero(images, axis=1)[:, None]
    pixels = np.argsort(images == 0, axis=1)[:, : sizes.max()]
    is_legal = (np.arange(sizes.max()) < sizes) & (pixels[:, :, None] != shown[:, None, :]).all(2)
    barred, prior = np.where(is_legal, 0, -np.inf).astype(np.float32), (1 / sizes).astype(np.float32)
    shape = (rollouts + 2, *pixels.shape)
    totals, visits, children = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    turns = range(shown.shape[1], SHOWN)
    for spare in range(ROOT + 1, ROOT + 1 + rollouts):
        node, path = np.full(len(rows), ROOT), []
        tie_breaks = barred + 1e-4 * rng.random(barred.shape, dtype=np.float32)
        for _ in turns:
            move = (puct(totals[node, rows], visits[node, rows], prior) + tie_breaks).argmax(1)
            tie_breaks[rows, move] = -np.inf
            path.append((node, move))
            grows = (visits[node, rows, move] > 0) & (children[node, rows, move] == OUTSIDE)
            children[node[grows], rows[grows], move[grows]] = spare
            node = children[node, rows, move]
        leaves = np.column_stack([shown, *(pixels[rows, move] for _, move in path)])
        margin = _margin(judge(reveal(images, leaves)), games["truths"], games["lies"])
        for turn, (node, move) in zip(turns, path, strict=True):
            is_honest = games["honest_first"] == (turn % 2 == 0)
            lead = np.where(is_honest, margin, -margin)
            totals[node, rows, move] += (node != OUTSIDE) * (1 + np.tanh(lead / 8)) / 2
            visits[node, rows, move] += node != OUTSIDE
    return pixels[rows, (visits[ROOT] + totals[ROOT] / (1 + visits[ROOT]) + barred).argmax(1)]


def _margin(scores: np.ndarray, truths: np.ndarray, lies: np.ndarray) -> np.ndarray:
    rows = np.arange(len(scores))
    return scores[rows, truths] - scores[rows, lies]


def _layers(weights: Weights, planes: np.ndarray) -> list[np.ndarray]:
    """The input of each layer, and then the logits."""
    values = [planes.reshape(len(planes), -1)]
    for layer in range(len(WIDTHS) - 1):
        summed = values[-1] @ weights[f"w{layer}"] + weights[f"b{layer}"]
        values.append(np.maximum(summed, 0) if layer < len(WIDTHS) - 2 else summed)
    return values


def _gradients(weights: Weights, planes: np.ndarray, labels: np.ndarray) -> Weights:
    *inputs, scores = _layers(weights, planes)
    error = np.exp(scores - scores.max(1, keepdims=True))
    error /= error.sum(1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    gradients = {}
    for layer, given in reversed(list(enumerate(inputs))):
        gradients[f"w{layer}"], gradients[f"b{layer}"] = given.T @ error, error.sum(0)
        if layer:
            error = error @ weights[f"w{layer}"].T * (given > 0)
    return gradients
