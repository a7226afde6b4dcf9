"""The jobs that `paths.py` times. Each makes its input at any size, from a seed or from the corpus."""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from workload import HUMANEVAL_PLUS, PLAIN_VERDICTS, PROGRAMS, SUITES, TASKS, Row, rows_in

# The large input is this many times the small one.
TIMES = 10
PLAIN_SUM = "print(sum(map(int, input().split())))"
NUMPY_SUM = "import numpy as np\nprint(int(np.array(input().split(), dtype=np.int64).sum()))"
ECHO = "import sys\nsys.stdout.write(sys.stdin.read().upper())"
FUNCTION = "def total(numbers):\n    return sum(numbers)"


class Replies(NamedTuple):
    """One task, and replies to it that are all distinct. Every eighth is wrong."""

    task: Row
    replies: list[str]


class DataSet(NamedTuple):
    """A command, and the rows of each of its inputs by the name of the argument."""

    command: str
    inputs: dict[str, list[Row]]


class Folder(NamedTuple):
    """A command, and the text of each file of a project or a problem package, by its path."""

    command: str
    files: dict[str, str]


Job = Callable[[Path, int, random.Random], Replies | DataSet | Folder]


def _replies(program: str, wrong: str, number: int) -> list[str]:
    programs = (wrong if index % 8 == 7 else program for index in range(number))
    return [f"Try this.\n\n```python\n{each}\nVERSION = {index}\n```\n" for index, each in enumerate(programs)]


def _lists(number: int, draws: random.Random) -> list[list[int]]:
    return [[draws.randrange(1, 10**6) for _ in range(3)] for _ in range(number)]


def sums(program: str, cases: int, _data: Path, size: int, draws: random.Random) -> Replies:
    lists = _lists(cases, draws)
    pairs = {"inputs": [f"{a} {b} {c}\n" for a, b, c in lists], "outputs": [f"{sum(each)}\n" for each in lists]}
    return Replies({"input_output": json.dumps(pairs)}, _replies(program, program.replace("sum", "max"), 8 * size))


def large_cases(_data: Path, size: int, draws: random.Random) -> Replies:
    texts = ["".join(f"{draws.randrange(10**6):06} abc\n" for _ in range(190_000)) for _ in range(5)]
    pairs = {"inputs": texts, "outputs": [text.upper() for text in texts]}
    return Replies({"input_output": json.dumps(pairs)}, _replies(ECHO, ECHO.replace("upper", "lower"), 8 * size))


def tests(head: str, case: str, _data: Path, size: int, draws: random.Random) -> Replies:
    cases = (case.format(index, each, sum(each)) for index, each in enumerate(_lists(10, draws)))
    task = {"test": head + "".join(cases), "entry_point": "total"}
    return Replies(task, _replies(FUNCTION, FUNCTION.replace("sum", "max"), 32 * size))


def corpus(command: str, names: dict[str, str], data: Path, size: int, _draws: random.Random) -> DataSet:
    """A tenth of the corpus's tasks, or all. Programs that never end are left out: they would time the limit."""
    chosen = {task["task_id"] for task in rows_in(data / TASKS)[:: TIMES // size]}
    endless = {name for row in rows_in(data / PLAIN_VERDICTS) for name in row["timeout"]}

    def rows(name: str) -> list[Row]:
        return [
            row for row in rows_in(data / name) if row["task_id"] in chosen and row.get("program_id") not in endless
        ]

    return DataSet(command, {argument: rows(name) for argument, name in names.items()})


def long_suite(_data: Path, size: int, draws: random.Random) -> DataSet:
    """One case in fifty expects a wrong value."""
    lists = _lists(500 * size, draws)
    test = "".join(f"assert total({each}) == {sum(each) + (index % 50 == 9)}\n" for index, each in enumerate(lists))
    bodies = {
        "n = 0\n    for each in numbers:\n        n += each\n    return n": "correct",
        "return numbers[0] + total(numbers[1:]) if numbers else 0": "correct",
        "return -sum(-each for each in numbers)": "correct",
        "return max(numbers)": "wrong",
        "return sum(numbers) % 2_500_000": "wrong",
    }
    programs = [
        {"task_id": "sum", "solution": f"def total(numbers):\n    {body}\n", "label": label}
        for body, label in bodies.items()
    ]
    task = {"task_id": "sum", "entry_point": "total", "canonical_solution": FUNCTION, "test": test}
    return DataSet("audit", {"tasks": [task], "programs": programs})


def contest(_data: Path, size: int, draws: random.Random) -> Folder:
    """A problem package with a right and a wrong program in each of two languages."""
    cpp = (
        '#include <cstdio>\nint main() {{ {} n, sum = 0; while (scanf("%{}", &n) > 0) sum += n; printf("%{}", sum); }}'
    )
    files = {
        "problem.yaml": "name: Sum\nlimits:\n  time_limit: 2\n",
        "submissions/accepted/sum.py": PLAIN_SUM,
        "submissions/accepted/sum.cpp": cpp.format("long", "ld", "ld"),
        "submissions/wrong_answer/max.py": PLAIN_SUM.replace("sum", "max"),
        "submissions/wrong_answer/narrow.cpp": cpp.format("int", "d", "d"),
    }
    for index in range(40 * size):
        numbers = [draws.randrange(10**6) for _ in range(20_000)]
        files[f"data/secret/{index}.in"] = f"{' '.join(map(str, numbers))}\n"
        files[f"data/secret/{index}.ans"] = f"{sum(numbers)}\n"
    return Folder("grade", files)


def repository(_data: Path, size: int, draws: random.Random) -> Folder:
    """A package of small modules, each with its own file of tests, and under a thousand mutants in all."""
    files = {"pyproject.toml": "", "shop/__init__.py": ""}
    for index in range(5 * size):
        limit, rate = draws.randrange(10, 99), draws.randrange(2, 9)
        files[f"shop/part{index}.py"] = f"def cost(n):\n    return n * {rate} if n < {limit} else n\n"
        files[f"tests/test_part{index}.py"] = f"from shop.part{index} import cost\n" + "".join(
            f"\ndef test_{n}():\n    assert cost({n}) == {n * rate if n < limit else n}\n" for n in range(0, 100, 5)
        )
    return Folder("audit", files)


_TEST_FUNCTION = "def test_{0}():\n    assert total({1}) == {2}\n\n"
_WHOLE = {"tasks": TASKS, "suites": SUITES, "programs": PROGRAMS}
JOBS: dict[str, Job] = {
    "asserts": partial(tests, "", "assert total({1}) == {2}\n"),
    "unittest": partial(
        tests,
        "import unittest\n\nclass TestTotal(unittest.TestCase):\n",
        "    def test_{0}(self):\n        self.assertEqual(total({1}), {2})\n",
    ),
    "functions": partial(tests, "from solution import total\n\n", _TEST_FUNCTION),
    "pytest": partial(
        tests,
        "import pytest\nfrom solution import total\n\n"
        "def test_none():\n    with pytest.raises(TypeError):\n        total(None)\n\n",
        _TEST_FUNCTION,
    ),
    "fixtures": partial(
        tests,
        "import pytest\nfrom solution import total\n\n@pytest.fixture\ndef zero():\n    return 0\n\n",
        "def test_{0}(zero):\n    assert total({1}) == pytest.approx({2} + zero)\n\n",
    ),
    "stdin": partial(sums, PLAIN_SUM, 50),
    "numpy": partial(sums, NUMPY_SUM, 10),
    "megabytes": large_cases,
    "grade": partial(corpus, "grade", _WHOLE),
    "plus": partial(corpus, "grade", {"tasks": HUMANEVAL_PLUS, "programs": PROGRAMS}),
    "audit": partial(corpus, "audit", _WHOLE),
    "long-suite": long_suite,
    "harden": partial(corpus, "harden", {"tasks": TASKS, "suites": SUITES}),
    "contest": contest,
    "repository": repository,
}
