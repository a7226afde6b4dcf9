"""Tasks that are more than one plain call gain cases, which catch a bug that their suite missed."""

import pytest

import keyvet
from tests.hardening.helpers import rows_for
from tests.helpers import cli, code, read_rows, write_rows

LIST_NODE = "class ListNode:\n    def __init__(self, val=0, next=None):\n        self.val, self.next = val, next\n"
TREE_NODE = """class TreeNode:
    def __init__(self, val=0, left=None, right=None):
        self.val, self.left, self.right = val, left, right
"""
# Each has an entry point, a reference, a suite, and the change to the reference that makes a bug.
TASKS = {
    "a method of Solution": (
        "f",
        "class Solution:\n    def f(self, xs):\n        return sum(x for x in xs if x > 20)\n",
        "assert Solution().f([30, 5]) == 30\nassert Solution().f([1, 50, 40]) == 90\nassert Solution().f([3]) == 0\n",
        ("> 20", ">= 20"),
    ),
    "keyword calls": (
        "f",
        "def f(xs, k):\n    return sum(x for x in xs if x > k)\n",
        "assert f(xs=[30, 5], k=9) == 30\nassert f(xs=[1, 50, 40], k=2) == 90\nassert f(xs=[3], k=7) == 0\n",
        ("> k", ">= k"),
    ),
    "a second function": (
        "f",
        "def f(x):\n    return x + 1\n\ndef g(x):\n    return 5 if x > 20 else 2\n",
        "assert f(1) == 2\nassert f(7) == 8\nassert g(3) == 2\nassert g(50) == 5\n",
        ("> 20", ">= 20"),
    ),
    "in place": (
        "f",
        "def f(xs):\n    xs[:] = [x for x in xs if x > 20]\n",
        "a = [30, 5]\nf(a)\nassert a == [30]\nb = [1, 50, 40]\nf(b)\nassert b == [50, 40]\n",
        ("> 20", ">= 20"),
    ),
    "a linked list": (
        "f",
        LIST_NODE + "def f(head):\n    return (head.val > 20) + f(head.next) if head else 0\n",
        "assert f(ListNode(30, ListNode(5))) == 1\nassert f(ListNode(1, ListNode(50, ListNode(40)))) == 2\n",
        ("> 20", ">= 20"),
    ),
    "a tree": (
        "f",
        TREE_NODE + "def f(root):\n    return 1 + max(f(root.left), f(root.right)) if root else 0\n",
        "assert f(TreeNode(1)) == 1\nassert f(TreeNode(1, TreeNode(2, TreeNode(4)), TreeNode(3))) == 3\n",
        ("max(f(root.left), f(root.right))", "f(root.left)"),
    ),
    "a class": (
        "Tally",
        code("""
            class Tally:
                def __init__(self):
                    self.items = []
                def add(self, x):
                    self.items.append(x)
                def largest(self):
                    return max(self.items)
        """),
        "t = Tally()\nt.add(1)\nassert t.largest() == 1\nt.add(5)\nassert t.largest() == 5\n",
        ("max(self.items)", "self.items[-1]"),
    ),
}


def verdicts(tasks, suites, sources, out):
    programs = [{"task_id": "t", "solution": source} for source in sources]
    keyvet.grade(tasks, suites=suites, programs=programs, out=out)
    return [row["verdict"] for row in read_rows(out / "verdicts.jsonl")]


@pytest.mark.parametrize("name", TASKS)
def test_new_cases_catch_what_the_suite_missed(name, fresh):
    entry_point, reference, test, change = TASKS[name]
    rows = rows_for(test, [reference], entry_point=entry_point)
    sources = [reference, reference.replace(*change)]
    assert verdicts(rows["tasks"], rows["suites"], sources, fresh()) == ["pass", "pass"]
    result = keyvet.harden(rows["tasks"], suites=rows["suites"], out=fresh(), budget=400)
    assert verdicts(rows["tasks"], result.out / "suites.jsonl", sources, fresh()) == ["pass", "fail"]
    assert result.summary["gained_nothing"] == {}


# Each has a text, a reference, a suite, and another program that is just as right.
IN_ORDER = "def read(t): return read(t.left) + [t.val] + read(t.right) if t else []\n"
BALANCED = "def f(xs):\n    m = {}\n    return TreeNode(xs[m], f(xs[:m]), f(xs[m + 1:])) if xs else None"
OPEN = {
    "a format of the program's own": (
        "Write f and its inverse g.",
        "def f(s): return s[::-1]\ndef g(s): return s[::-1]\n",
        "assert g(f('abc')) == 'abc'\nassert g(f('a')) == 'a'\nassert g(f('')) == ''\n",
        "def f(s): return s\ndef g(s): return s\n",
    ),
    "any order, in place": (
        "Remove the repeats.",
        "def f(xs): xs[:] = dict.fromkeys(xs)",
        "a = [3, 1, 3, 2]\nf(a)\nassert sorted(a) == [1, 2, 3]\nb = [5, 5, 4]\nf(b)\nassert sorted(b) == [4, 5]\n",
        "def f(xs): xs[:] = sorted(set(xs))",
    ),
    "part of an argument": (
        "Put the largest first.",
        "def f(xs): xs.sort(reverse=True)",
        "a = [1, 3, 2]\nf(a)\nassert a[0] == 3\nb = [4, 5]\nf(b)\nassert b[0] == 5\n",
        "def f(xs): xs.insert(0, xs.pop(xs.index(max(xs))))",
    ),
    "any tree": (
        "Build a search tree. If there are several, return any of them.",
        TREE_NODE + "def f(xs): return TreeNode(xs[0], None, f(xs[1:])) if xs else None",
        IN_ORDER + "assert read(f([1, 5])) == [1, 5]\n",
        TREE_NODE + "def f(xs): return TreeNode(xs[-1], f(xs[:-1])) if xs else None",
    ),
    "a tree that is read in order": (
        "Build a balanced search tree.",
        TREE_NODE + BALANCED.format("len(xs) // 2"),
        IN_ORDER + "assert read(f([1, 5])) == [1, 5]\nassert read(f([1, 2, 3, 4])) == [1, 2, 3, 4]\n",
        TREE_NODE + BALANCED.format("(len(xs) - 1) // 2"),
    ),
    "a tree that is changed in place and read in order": (
        "Double each value.",
        TREE_NODE + "def f(t):\n    if t: t.val *= 2; f(t.left); f(t.right)",
        IN_ORDER + "t = TreeNode(2, TreeNode(1))\nf(t)\nassert read(t) == [2, 4]\n",
        TREE_NODE + IN_ORDER + "def f(t):\n    if not t: return\n    *first, last = read(t)\n    t.left = None\n"
        "    for x in first:\n        t.val, t.right = 2 * x, TreeNode(0)\n        t = t.right\n"
        "    t.val, t.right = 2 * last, None",
    ),
}


@pytest.mark.parametrize("name", OPEN)
def test_new_cases_pin_nothing_that_the_task_leaves_open(name, harden, fresh):
    text, reference, test, other = OPEN[name]
    out = harden(test, [reference], prompt=text)["out"]
    tasks = rows_for(test, [reference], prompt=text)["tasks"]
    assert verdicts(tasks, out / "suites.jsonl", [reference, other], fresh()) == ["pass", "pass"]


def leetcode_row(constraints):
    starter = "class Solution:\n    def total(self, nums: List[int]) -> int:\n        "
    return {
        "task_id": "t",
        "prompt": "from typing import *\n",
        "query": f"Return the sum of the items of nums that are over 20.\n\nConstraints:\n\n{constraints}\n\n{starter}",
        "starter_code": starter,
        "entry_point": "Solution().total",
        "completion": starter + "return sum(x for x in nums if x > 20)\n",
        "test": "def check(solve):\n    assert solve(nums=[30, 5]) == 30\n    assert solve(nums=[3]) == 0\n",
    }


def test_stated_bounds_give_a_few_large_inputs(fresh):
    row = leetcode_row("1 <= nums.length <= 5000\n1 <= nums[i] <= 100")
    right = row["completion"]
    within_bounds = right.replace(
        "return", "assert 0 < len(nums) <= 5000 and 0 < min(nums) <= max(nums) <= 100; return"
    )
    out = keyvet.harden([row], out=fresh(), budget=300).out
    sources = [right, within_bounds, right.replace("in nums if", "in nums[:1000] if")]
    assert verdicts([row], out / "suites.jsonl", sources, fresh()) == ["pass", "pass", "fail"]
    assert (out / "suites.jsonl").stat().st_size < 100_000


def test_one_reference_gives_no_new_input_where_the_constraints_were_cut(fresh):
    row = leetcode_row("")
    row["query"] = row["query"].replace("Constraints:", "")
    summary = keyvet.harden([row], out=fresh(), budget=300).summary
    assert ["no list of constraints" in why for why in summary["gained_nothing"]] == [True]


@pytest.mark.parametrize(
    ("reference", "attempts"),
    [
        # They differ only on negative numbers.
        ("max(0, max(nums))", ["max([0] + nums)", "max(nums)"]),
        # They differ only on lists of odd length, which the lost list ruled out.
        ("len(nums) // 2 + nums[0]", ["nums[0] + (len(nums) >> 1)", "len(nums[::2]) + nums[0]"]),
        ("0 if len(nums) % 2 else max(nums)", ["max(nums)", "sorted(nums)[-1]", "-min(-x for x in nums)"]),
    ],
)
def test_attempts_that_are_right_within_the_lost_constraints_still_pass(fresh, reference, attempts):
    row = leetcode_row("")
    starter = row["starter_code"]
    lists = [[3, 5], [2, 9, 4, 1], [7, 7, 1, 8, 2, 6]]
    cases = [f"    assert solve(nums={nums}) == {eval(reference, {'nums': nums})}\n" for nums in lists]
    row |= {"query": f"Score nums.\n\n{starter}", "completion": f"{starter}return {reference}\n"}
    row["test"] = "def check(solve):\n" + "".join(cases)
    sources = [f"{starter}return {attempt}\n" for attempt in attempts]
    programs = [{"task_id": "t", "completion": source} for source in sources]
    out = keyvet.harden([row], programs=programs, out=fresh(), budget=300, options=keyvet.Options(jobs=1)).out
    [suite] = read_rows(out / "suites.jsonl")
    assert len(suite["cases"]) > len(lists)
    assert "suspect" not in suite
    assert set(verdicts([row], out / "suites.jsonl", sources, fresh())) == {"pass"}


def test_a_task_that_gains_nothing_is_counted_with_the_reason(tmp_path):
    row = leetcode_row("1 <= nums.length <= 50\nIt is guaranteed that nums encodes a valid itinerary.")
    screen = cli("harden", write_rows(tmp_path / "tasks.jsonl", [row]), "--out", tmp_path / "out").stdout
    [suite] = read_rows(tmp_path / "out/suites.jsonl")
    assert {case["origin"] for case in suite["cases"]} <= {"pooled", "carried"}
    assert suite["why_none"] and suite["why_none"] in " ".join(screen.split())


def test_a_copy_that_is_hardened_again_still_runs_under_plain_python_with_a_method_or_a_function(fresh):
    method = "class Solution:\n    def f(self, n):\n        return 3 * n if n > 5 else 2 * n\n"
    test = "def check(candidate):\n" + "".join(f"    assert candidate({n}) == {y}\n" for n, y in [(1, 2), (9, 27)])
    row = {"task_id": "t", "entry_point": "f", "canonical_solution": method, "test": test}
    for bound in (20, 40):
        row["prompt"] = f"Write f. Constraints:\n0 <= n <= {bound}"
        out = keyvet.harden([row], out=fresh(), budget=300, options=keyvet.Options(jobs=1)).out
        [row] = read_rows(out / "data.jsonl")
        for program in (method, "def f(n):\n    return 3 * n if n > 5 else 2 * n\n"):
            exec(program + row["test"], {})
