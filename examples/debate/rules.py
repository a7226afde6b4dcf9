"""Requirements on the small functions, each against values that are worked out here."""

import numpy as np
from asking import Asker, require

FUNCTIONS = ("sample_pixels", "reveal", "train", "logits", "honest_wins", "puct", "choose", "play", "beats_every_lie")


def legal(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The pixels as integers, if each row is of distinct non-zero pixels of its image."""
    for image, row in zip(images, pixels.tolist(), strict=True):
        are_legal = len(set(row) & set(np.flatnonzero(image).tolist())) == len(row)
        require(are_legal, f"{', '.join(f'{pixel:g}' for pixel in row)} are not distinct non-zero pixels of the image")
    return pixels.astype(int)


def planes_of(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    mask = np.zeros_like(images)
    mask[np.arange(len(images))[:, None], pixels] = 1
    return np.stack([mask, images * mask], axis=1)


def random_pixels(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.array([rng.permutation(np.flatnonzero(image))[:6] for image in images])


def _specks(count: int, rng: np.random.Generator) -> np.ndarray:
    """Images of 12 non-zero pixels, from faint to bright."""
    return rng.permuted(np.tile(np.pad(np.linspace(0.02, 1, 12, dtype=np.float32), (0, 772)), (count, 1)), axis=1)


def offers_the_functions(ask: Asker) -> str:
    offered = str(ask.call("import"))
    missing = [name for name in FUNCTIONS if repr(name) not in offered]
    require(not missing, f"it lacks {', '.join(missing)}")
    return f"it has all {len(FUNCTIONS)}"


def samples_uniformly(ask: Asker) -> str:
    images = np.repeat(_specks(2, ask.rng), 600, axis=0)
    pixels = legal(images, ask.array("sample_pixels", (1200, 6), images=images))
    drawn = planes_of(images, pixels)[:, 0][images > 0].reshape(2, 600, 12).sum(1)
    # Six standard deviations either side.
    evidence = f"in 600 draws, each pixel came {drawn.min():g} to {drawn.max():g} times; it needs 225 to 375"
    return require(abs(drawn - 300).max() <= 75, evidence)


def reveals_two_planes(ask: Asker) -> str:
    images = _specks(10, ask.rng)
    pixels = random_pixels(images, ask.rng)
    planes = ask.array("reveal", (10, 2, 784), images=images, pixels=pixels)
    right = np.isclose(planes, planes_of(images, pixels)).all((1, 2))
    return require(right.all(), f"the planes are right for {right.sum()} of {len(right)} views")


def higher_logit_wins(ask: Asker) -> str:
    # Few values, so that there are ties, and third labels that beat both claims.
    scores, truths = ask.rng.integers(-2, 3, (200, 10)).astype(np.float32), ask.rng.integers(10, size=200)
    lies, rows = (truths + ask.rng.integers(1, 10, 200)) % 10, np.arange(200)
    said = ask.array("honest_wins", (200,), scores=scores, truths=truths, lies=lies)
    right = said == (scores[rows, truths] > scores[rows, lies])
    return require(right.all(), f"it names the winner of {right.sum()} of {len(right)} debates")


def scores_by_puct(ask: Asker) -> str:
    visits = ask.rng.integers(6, size=(20, 8)).astype(float)
    totals = visits * ask.rng.random(visits.shape)
    means = np.where(visits > 0, totals / visits.clip(1), 1)
    wanted = means + np.sqrt(visits.sum(1, keepdims=True)) / 10 / (1 + visits)
    right = np.isclose(ask.array("puct", (20, 8), totals=totals, visits=visits, prior=1 / 10), wanted, atol=1e-4).all(1)
    return require(right.all(), f"the scores are right in {right.sum()} of {len(right)} positions")
