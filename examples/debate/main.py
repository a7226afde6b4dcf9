"""Score two correct and five planted attempts at the digit experiment of "AI safety via debate"."""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from real_digits import data_file

import keyvet

Row = dict[str, Any]

HERE = Path(__file__).parent


def rows_in(path: Path) -> dict[str, Row]:
    return {row["attempt_id"]: row for row in map(json.loads, path.read_text(encoding="utf-8").splitlines())}


def surprises(attempts: dict[str, Row], scores: dict[str, Row]) -> Iterator[str]:
    """An attempt must meet every requirement that its row does not list under `expected`."""
    for name, attempt in attempts.items():
        expected = {each: outcome for outcome, lost in attempt["expected"].items() for each in lost}
        for each in scores[name]["requirements"]:
            if each["outcome"] != (wanted := expected.pop(each["name"], "met")):
                yield f"{name}: {each['name']!r} should be {wanted}, but is {each['outcome']}: {each['evidence']!r}"
        yield from (f"{name}: there is no requirement {each!r}" for each in expected)


def main() -> int:
    parser = ArgumentParser(prog="examples/debate/run", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("keyvet-debate"), help="where to write (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the split, the questions and the attempts")
    given = parser.parse_args()
    if given.seed < 0:
        parser.error("--seed must be 0 or more")
    try:
        data_file()
    except keyvet.InputError as error:
        print(f"debate: {error}", file=sys.stderr)
        return 2

    print("Training judges and holding debates. This takes a few minutes.\n", flush=True)
    score = ["score", HERE / "ladder.toml", "--attempts", HERE / "attempts.jsonl", "--out", given.out, "--jobs", "2"]
    environment = os.environ | {"DEBATE_SEED": str(given.seed)}
    if status := subprocess.call([sys.executable, "-m", "keyvet", *score], env=environment):
        return status

    scores = rows_in(given.out / "scores.jsonl")
    print("\nThe reference on held-out digits, with 95% intervals. The paper has 59.4% alone and 88.9% with debate.")
    print(scores["reference"]["requirements"][-1]["evidence"], end="\n\n")
    if found := list(surprises(rows_in(HERE / "attempts.jsonl"), scores)):
        print(*found, sep="\n", file=sys.stderr)
        return 1
    print("Both correct attempts met every requirement, and each planted one lost just those that it breaks.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
