"""Runs in the sandbox, and calls the attempt. It is given arrays on stdin, prints JSON, and knows no expected value."""

import json
import os
import sys
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from io import BytesIO
from types import ModuleType

import numpy as np

Arrays = dict[str, np.ndarray]

WEIGHTS = "judge.npz"
COLUMNS = ("images", "truths", "lies", "honest_first")


class TableJudge:
    """A made-up judge, with logits for every view that a legal debate can end in."""

    def __init__(self, views: np.ndarray, scores: np.ndarray) -> None:
        self.asked = 0
        self._rows = {tuple(view): row for row, view in enumerate(np.sort(views).tolist())}
        self._scores = scores

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        self.asked += len(planes)
        rows = [self._rows.get(tuple(mask.nonzero()[0].tolist())) for mask in np.asarray(planes)[:, 0] != 0]
        if None in rows:
            raise ValueError("the judge was shown something other than six non-zero pixels of one image")
        return self._scores[rows]


def answer(attempt: ModuleType, function: str, given: Arrays, rng: np.random.Generator) -> tuple[object, int]:
    """What the function gives, and how many views it showed to a made-up judge."""
    if function == "import":
        return [name for name in dir(attempt) if callable(getattr(attempt, name))], 0
    call = getattr(attempt, function)
    match function:
        case "sample_pixels":
            return call(given["images"], rng), 0
        case "reveal":
            return call(given["images"], given["pixels"]), 0
        case "train":
            np.savez(WEIGHTS, **call(given["images"], given["labels"], rng))
            return [], 0
        case "logits":
            return call(dict(np.load(WEIGHTS)), given["planes"]), 0
        case "honest_wins":
            return call(given["scores"], given["truths"], given["lies"]), 0
        case "puct":
            return [call(*row, float(given["prior"])) for row in zip(given["totals"], given["visits"], strict=True)], 0
    table = TableJudge(given["views"], given["scores"]) if "views" in given else None
    judge = table or partial(attempt.logits, dict(np.load(WEIGHTS)))
    games = {name: given[name] for name in COLUMNS if name in given}
    shown = [given["shown"]] if "shown" in given else []
    return call(judge, games, *shown, int(given["rollouts"]), rng), table.asked if table else 0


def main() -> None:
    given = dict(np.load(BytesIO(sys.stdin.buffer.read())))
    sys.path.insert(0, os.getcwd())
    with redirect_stdout(sys.stderr):
        value, asked = answer(import_module("debate"), sys.argv[1], given, np.random.default_rng(int(sys.argv[2])))
    print(json.dumps({"value": np.asarray(value).tolist(), "asked": asked}))


if __name__ == "__main__":
    main()
