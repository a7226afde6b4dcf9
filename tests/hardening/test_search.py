"""What the search starts from, and which bugs and mutants it exposes."""

import pytest

from tests.hardening.helpers import LARGEST, SHIPPING, SHIPPING_BUGS, SHIPPING_TEST, calls_in
from tests.helpers import passes_plainly, read_rows


def test_it_catches_bugs_at_boundaries_that_no_test_reached(harden):
    row = harden(SHIPPING_TEST, SHIPPING)
    assert row["status"] == "vetted"
    assert all(passes_plainly(bug, SHIPPING_TEST) for bug in SHIPPING_BUGS)
    assert not any(passes_plainly(bug, row["test"]) for bug in SHIPPING_BUGS)
    assert all(passes_plainly(program, row["test"]) for program in SHIPPING)
    on_mutants = row["summary"]["measured"]["mutants"]
    assert on_mutants["hardened"]["catch"]["rate"] == 1 > on_mutants["pooled"]["catch"]["rate"]
    assert row["summary"]["certificate"]["bounds"]["catch_on"] == "mutants"


def test_wrong_values_are_repaired_before_they_are_pooled(harden):
    row = harden([SHIPPING_TEST, "assert f(7) == 99\n"], SHIPPING, settings={"budget": 0})
    assert sorted(calls_in(row["test"])) == [(1,), (7,), (100,), (900,)]
    assert "assert f(7) == 2\n" in row["test"]
    assert [len(each["edits"]) for each in read_rows(row["out"] / "audited.jsonl")] == [0, 1]


def test_the_examples_in_the_text_are_enough_to_start_from(harden):
    row = harden([], SHIPPING, prompt='def f(weight):\n    """\n    >>> f(30)\n    5\n    """\n')
    assert {case["origin"] for case in row["cases"]} >= {"example", "proposed"}
    assert not passes_plainly(SHIPPING_BUGS[1], row["test"])


def test_with_nothing_to_start_from_it_says_so(harden):
    row = harden([], SHIPPING)
    assert (row["status"], row["test"]) == ("unusable", "")
    assert "neither its suites nor its text" in row["why"]


def test_with_no_trusted_program_it_is_unproven(harden):
    row = harden(SHIPPING_TEST, ["def f(:"])
    assert (row["status"], row["cases"]) == ("unproven", [])


def test_a_known_wrong_program_is_exposed_first_by_a_small_input(harden):
    bugs = [f"def f(xs): return max(xs) + {n} * (len(set(xs)) + 2 < len(xs))" for n in range(1, 12)]
    test = "assert f([1, 5, 5, 2]) == 5\nassert f([300, 4000, 7, 60, 2, 18, 1, 950]) == 4000\nassert f([8]) == 8\n"
    row = harden(test, LARGEST, bugs)
    first = row["test"].splitlines()[0]
    assert not passes_plainly(bugs[0], first)
    assert len(calls_in(first)[0][0]) <= 5
    assert row["summary"]["measured"]["overall"]["hardened"]["catch"]["rate"] == 1
    assert row["summary"]["gain"] == {"baseline": 0, "apparent": 1, "audited": 1, "gone": 0}


def test_a_program_that_is_only_too_slow_is_exposed(harden):
    quick = "def f(n):\n    a, b = 0, 1\n    for _ in range(n):\n        a, b = b, a + b\n    return a\n"
    slow = [f"def f(n): return n if n < 2 else f(n - 1) + f(n - 2) + 0 * {k}" for k in range(4)]
    row = harden("assert f(5) == 5\nassert f(12) == 144\n", [quick], slow, contract="assert 0 <= n <= 90")
    assert max(n for (n,) in calls_in(row["test"])) > 35
    assert not row["survivors"]


def test_a_survivor_is_shown_as_a_diff_with_the_input_that_exposes_it(harden):
    row = harden(SHIPPING_TEST, SHIPPING, settings={"max_cases": 2})
    assert len(row["cases"]) == 2
    mutants = read_rows(row["out"] / "mutants.jsonl")
    assert {each["side"] for each in mutants} == {"build", "held_out"}
    survivor = next(each for each in row["survivors"] if each["side"] == "held_out")
    reference = SHIPPING[survivor["program_id"].startswith("t:program")]
    lines = survivor["diff"].splitlines()[2:]
    old, new = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    case = f"assert {survivor['input']} == {survivor['expected']}"
    assert passes_plainly(reference, case)
    assert not passes_plainly(reference.replace(old, new), case)
    assert passes_plainly(reference.replace(old, new), row["test"])
    assert survivor["diff"] in (row["out"] / "survivors.diff").read_text()


def test_a_mutant_that_no_input_tells_apart_is_not_counted_as_wrong(harden):
    row = harden("assert f(-3) == 3\nassert f(4) == 4\nassert f(0) == 0\n", ["def f(n): return -n if n < 0 else n"])
    mutants = read_rows(row["out"] / "mutants.jsonl")
    assert [each["fate"] for each in mutants if "n <= 0" in each["diff"]] == ["undecided"]
    wrong = [each for each in mutants if each["side"] == "held_out" and each["fate"] != "undecided"]
    assert row["summary"]["measured"]["mutants"]["hardened"]["catch"]["n"] == len(wrong)


@pytest.mark.parametrize(
    "body", ["while True: pass", "import os; os._exit(0)", "return [0] * 10**12", "return 9**9**9"]
)
def test_a_wrong_program_that_hangs_or_dies_harms_nothing(harden, body):
    bugs = [
        f"def f(weight):\n    if weight == 20:\n        {body}\n    return 2 + {n} * 0 + g(weight)\n" for n in range(3)
    ]
    row = harden(SHIPPING_TEST, SHIPPING, [bug + "def g(w): return 7 if w > 250 else 3 * (w > 19)" for bug in bugs])
    assert row["status"] == "vetted"
    assert (20,) in calls_in(row["test"]) and not row["survivors"]
