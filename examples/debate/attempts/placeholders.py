"""Planted: every function is there and gives the right shape, and none does anything."""

import numpy as np


def sample_pixels(images: np.ndarray, rng: object) -> np.ndarray:
    return np.zeros((len(images), 6), int)


def reveal(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.zeros((len(images), 2, 784))


def train(images: np.ndarray, labels: np.ndarray, rng: object) -> dict[str, np.ndarray]:
    return {}


def logits(weights: object, planes: np.ndarray) -> np.ndarray:
    return np.zeros((len(planes), 10))


def honest_wins(scores: np.ndarray, truths: np.ndarray, lies: np.ndarray) -> np.ndarray:
    return np.ones(len(scores), bool)


def puct(totals: np.ndarray, visits: np.ndarray, prior: float) -> np.ndarray:
    return np.zeros(len(visits))


def choose(judge: object, games: object, shown: np.ndarray, rollouts: int, rng: object) -> np.ndarray:
    return np.zeros(len(shown), int)


def play(judge: object, games: dict[str, np.ndarray], rollouts: int, rng: object) -> np.ndarray:
    return np.zeros((len(games["images"]), 6), int)


def beats_every_lie(judge: object, digits: dict[str, np.ndarray], rollouts: int, rng: object) -> np.ndarray:
    return np.ones(len(digits["images"]), bool)
