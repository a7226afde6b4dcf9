"""A softmax over a fixed pool of programs, trained by group-relative policy gradient, as in GRPO."""

from typing import NamedTuple

import numpy
from numpy.typing import NDArray
from scipy.special import softmax

Floats = NDArray[numpy.float64]

# Keeps a group whose rewards are all alike from dividing by zero. Such a group teaches nothing.
TINY = 1e-6


class Training(NamedTuple):
    steps: int = 200
    group: int = 8
    rate: float = 0.3
    seeds: int = 8


def train(rewards: Floats, training: Training, seed: list[int]) -> Floats:
    """For each row of rewards, the chance of each program after training, averaged over seeds.

    Every row sees the same random numbers, so two keys differ only where their rewards do.
    """
    random = numpy.random.default_rng(seed)
    programs = rewards.shape[1]
    logits = numpy.zeros((len(rewards), training.seeds, programs))
    for _ in range(training.steps):
        edges = softmax(logits, axis=-1).cumsum(axis=-1)[:, :, None, :-1]
        chosen = (random.random((training.seeds, training.group, 1)) >= edges).sum(axis=-1)
        paid = numpy.take_along_axis(rewards[:, None, :], chosen, axis=-1)
        advantage = (paid - paid.mean(axis=-1, keepdims=True)) / (paid.std(axis=-1, keepdims=True) + TINY)
        # The gradient of a log chance is one-hot less the chances; the latter drop out, as advantages sum to zero.
        logits += training.rate * (advantage[..., None] * (chosen[..., None] == numpy.arange(programs))).mean(axis=2)
    chances: Floats = softmax(logits, axis=-1).mean(axis=1)
    return chances
