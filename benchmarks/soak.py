"""Many gradings on one Grader, with runaway programs among them. In every second round all cores are kept busy.

Every reply is distinct, and its right verdict is known. Exits 1 if one is missed, or if anything grows. Linux only.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from memory import family_of, megabytes_of

import keyvet

GRADINGS, ROUNDS, GROUPS_IN_A_BATCH, REPLIES_IN_A_GROUP = 50_000, 10, 8, 8
LIMITS = keyvet.Limits(cpu_seconds=0.25, memory_mb=128, output_mb=1)
# Caches fill during the first rounds.
SETTLING_ROUNDS, MAX_GROWTH = 2, 1.1
INPUTS = range(4)


class Kind(NamedTuple):
    """`body` is that of `f(x)`, which should give `x * n`."""

    weight: float
    verdict: str
    body: str


KINDS = {
    "right": Kind(40, "pass", "return x * n"),
    "right, with state": Kind(15, "pass", "global seen; seen = x; return seen * n"),
    "right, and slow": Kind(1, "pass", "sum(range(2_000_000 * (x == 1))); return x * n"),
    "wrong": Kind(25, "fail", "return x * n + 1"),
    "wrong on the last case": Kind(10, "fail", "return x * n + (x == 3)"),
    "raises": Kind(4, "fail", "return x / 0"),
    "endless loop": Kind(0.5, "fail", "while True: pass"),
    "endless sleep": Kind(0.02, "fail", "import time; time.sleep(1e6)"),
    "memory hog": Kind(0.5, "fail", "return [b'x' * 2**20 + bytes(i) for i in range(10**6)]"),
    "segmentation fault": Kind(1.5, "fail", "import ctypes; ctypes.string_at(0)"),
    "exit": Kind(1.5, "fail", "import os; os._exit(0)"),
    "flood of output": Kind(0.5, "fail", "while True: print('x' * 10**5)"),
    "flood of files": Kind(0.5, "fail", "for i in range(10**9): open(str(i), 'w').write('x' * 10**6)"),
}


def task_for(n: int) -> tuple[dict[str, object], str]:
    """In turn a table, a suite that needs a process of its own, and standard input; with how its programs end."""
    if n % 4 == 3:
        pairs = {"inputs": [f"{x}\n" for x in INPUTS], "outputs": [f"{x * n}\n" for x in INPUTS]}
        return {"input_output": pairs}, "print(f(int(input())))\n"
    flat = "".join(f"assert f({x}) == {x * n}\n" for x in INPUTS)
    return {"test": f"for x in {INPUTS}:\n    assert f(x) == x * {n}" if n % 4 == 2 else flat}, ""


def grade_round(grader: keyvet.Grader, groups: range, rng: random.Random, seen: Counter[str]) -> int:
    """Gives how many verdicts were wrong."""
    wrong = 0
    for start in range(0, len(groups), GROUPS_IN_A_BATCH):
        tasks, replies, names = [], [], []
        for n in groups[start : start + GROUPS_IN_A_BATCH]:
            task, ending = task_for(n)
            for name in rng.choices(list(KINDS), [kind.weight for kind in KINDS.values()], k=REPLIES_IN_A_GROUP):
                program = f"def f(x):\n    n, mark = {n}, {len(replies)}\n    {KINDS[name].body}\n{ending}"
                tasks.append(task)
                replies.append(f"```python\n{program}```")
                names.append(name)
        seen.update(names)
        for name, grade in zip(names, grader.grade(tasks, replies), strict=True):
            if grade.verdict != KINDS[name].verdict:
                wrong += 1
                print(f"  {name}: {grade}")
    return wrong


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def holdings() -> tuple[float, int, int]:
    """Megabytes, descriptors and processes, of this process and all below it."""
    time.sleep(0.2)  # a worker ends its last child a moment after the grade is given
    family = list(family_of(os.getpid()))
    return sum(map(megabytes_of, family)), sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in family), len(family)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradings", type=int, default=GRADINGS)
    size = max(parser.parse_args(argv).gradings // (ROUNDS * REPLIES_IN_A_GROUP), 1)
    rng, seen, wrong, held = random.Random(0), Counter[str](), 0, []
    print("gradings  cores  seconds  wrong      MB  descriptors  processes")
    with keyvet.Grader(options=keyvet.Options(limits=LIMITS)) as grader:
        for number in range(ROUNDS):
            started, is_busy = time.perf_counter(), number % 2
            with busy_cores(len(os.sched_getaffinity(0)) * is_busy):
                wrong += grade_round(grader, range(1 + number * size, 1 + (number + 1) * size), rng, seen)
            held.append(holdings())
            line = f"{seen.total():8}  {('free', 'busy')[is_busy]:5}  {time.perf_counter() - started:7.0f}  {wrong:5}"
            print("{}  {:6.1f}  {:11}  {:9}".format(line, *held[-1]), flush=True)
    growth = [last / first for first, last in zip(held[SETTLING_ROUNDS - 1], held[-1], strict=True)]
    print(", ".join(f"{count} {name}" for name, count in seen.most_common()))
    print("since it settled: memory {:.2f}x, descriptors {:.2f}x, processes {:.2f}x".format(*growth))
    if wrong or max(growth) > MAX_GROWTH:
        sys.exit(1)


if __name__ == "__main__":
    main()
