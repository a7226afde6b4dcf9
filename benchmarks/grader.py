"""The time that a warm Grader takes for a batch of 64 replies: 8 tasks with 8 each, as in a step of GRPO."""

import argparse
import gzip
import json
import random
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

import keyvet

TASKS_IN_A_BATCH = REPLIES_TO_A_TASK = 8
BATCHES, WARM_UP_BATCHES = 300, 3


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds humaneval/ and native/")
    parser.add_argument("--suites", type=Path, help="by default, HumanEval's own tests")
    parser.add_argument("--batches", type=int, default=BATCHES)
    given = parser.parse_args(argv)
    replies = defaultdict(list)
    with gzip.open(given.data / "humaneval/programs.jsonl.gz", "rt") as lines:
        for row in map(json.loads, lines):
            replies[row["task_id"]].append(f"Here is a solution.\n\n```python\n{row['solution']}\n```\n")
    ample = [task for task in replies if len(replies[task]) >= REPLIES_TO_A_TASK]
    rng, seconds, prompt, verdicts = random.Random(0), [], [], Counter[str]()
    with keyvet.Grader(given.data / "native/HumanEval.jsonl.gz", suites=given.suites) as grader:
        for number in range(-WARM_UP_BATCHES, given.batches):
            tasks = rng.sample(ample, TASKS_IN_A_BATCH)
            batch = [(task, reply) for task in tasks for reply in rng.sample(replies[task], REPLIES_TO_A_TASK)]
            started = time.perf_counter()
            grades = grader.grade(*zip(*batch, strict=True))
            if number >= 0:
                seconds.append(time.perf_counter() - started)
                prompt += seconds[-1:] * all(grade.reason not in ("timeout", "memory") for grade in grades)
                verdicts.update(grade.verdict for grade in grades)
    print(f"verdicts: {dict(verdicts)}")
    for name, times in (("all batches", seconds), ("those in which no reply hit a limit", prompt)):
        if len(times) > 1:
            median, slow = statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[98]
            print(f"{name} ({len(times)}): median {median * 1000:.0f} ms, 99th percentile {slow * 1000:.0f} ms")


if __name__ == "__main__":
    main()
