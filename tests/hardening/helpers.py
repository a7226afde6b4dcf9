"""Programs, suites and helpers that the tests of hardening share."""

from tests.helpers import code

SHIPPING = [
    "def f(weight):\n    if weight > 250:\n        return 9\n    return 5 if weight >= 20 else 2\n",
    "def f(weight):\n    return 2 + 3 * (weight >= 20) + 4 * (250 < weight)\n",
]
SHIPPING_TEST = "assert f(1) == 2\nassert f(100) == 5\nassert f(900) == 9\n"
# keyvet is never shown these.
SHIPPING_BUGS = [
    SHIPPING[0].replace("> 250", ">= 250"),
    SHIPPING[0].replace(">= 20", "> 20"),
    SHIPPING[0].replace("> 250", "> 251"),
]
LARGEST = ["def f(xs): return max(xs)", "def f(xs): return sorted(xs)[-1]"]
SUMS = [
    "n = int(input())\nprint(sum(x for x in map(int, input().split()) if x >= 10))\n",
    "import sys\nn, *xs = map(int, sys.stdin.buffer.read().split())\nassert n == len(xs)\n"
    "print(sum(x * (x > 9) for x in xs))\n",
]
SUMS_PAIRS = {"inputs": ["2\n50 3\n", "3\n1 20 30\n", "1\n4\n"], "outputs": ["50\n", "50\n", "0\n"]}


def rows_for(suites, references, wrong=(), **task):
    """The tasks, suites and programs of a data set with one task."""
    canonical, *others = map(code, references)
    suites = [suites] if isinstance(suites, str | dict) else suites
    labelled = [(source, "correct") for source in others] + [(code(source), "wrong") for source in wrong]
    return {
        "tasks": [{"task_id": "t", "entry_point": "f", "canonical_solution": canonical, **task}],
        "suites": [
            {"task_id": "t", **({"test": code(each)} if isinstance(each, str) else {"input_output": each})}
            for each in suites
        ]
        or None,
        "programs": [{"task_id": "t", "solution": source, "label": label} for source, label in labelled] or None,
    }


def calls_in(test):
    """The arguments of each call in a suite of flat asserts."""
    made = []
    for line in test.splitlines():
        exec(line.replace("assert ", "", 1), {"f": lambda *arguments: made.append(arguments)})
    return made
