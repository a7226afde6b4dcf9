"""`keyvet harden`: what its suites catch, what they leave alone, and how they are written."""

import json
import subprocess
import sys

import pytest

import keyvet
from tests.helpers import cli, code, passes_plainly, read_rows, write_rows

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


@pytest.fixture
def harden(fresh):
    def run(suites, references, wrong=(), settings=None, **task):
        rows = rows_for(suites, references, wrong, **task)
        result = keyvet.harden(rows.pop("tasks"), **rows, out=fresh(), **{"budget": 300, **(settings or {})})
        [row] = read_rows(result.out / "suites.jsonl")
        return row | {"out": result.out, "summary": result.summary}

    return run


def calls_in(test):
    made = []
    for line in test.splitlines():
        exec(line.replace("assert ", "", 1), {"f": lambda *arguments: made.append(arguments)})
    return made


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


def test_every_input_meets_the_contract(harden):
    row = harden(SHIPPING_TEST, SHIPPING, contract="assert 0 < weight < 1000 and weight % 3 != 2")
    made = calls_in(row["test"])
    assert len(made) > 20
    assert all(0 < weight < 1000 and weight % 3 != 2 for (weight,) in made)


def test_with_no_contract_inputs_stay_within_what_the_vetted_ones_show(harden):
    test = "assert f([3, 1], 'ab') == 5\nassert f([2, 9, 9], 'b') == 10\nassert f([7], 'abba') == 11\n"
    row = harden(test, ["def f(xs, s): return max(xs) + len(s)", "def f(xs, s): return len(s) + sorted(xs)[-1]"])
    made = calls_in(row["test"])
    assert len(made) > 20
    assert all(xs and all(type(x) is int and x > 0 for x in xs) and s and set(s) <= set("ab") for xs, s in made)


def test_an_input_that_correct_programs_differ_on_is_left_to_a_person(harden):
    rounding = ["def f(n): return round(n / 2)", "def f(n): return (n + 1) // 2"]
    row = harden("assert f(3) == 2\nassert f(8) == 4\nassert f(20) == 10\n", rounding)
    assert not any(n % 4 == 1 for (n,) in calls_in(row["test"]))
    assert [member["did"] for member in row["disputed"][0]["panel"]] in (
        [f"returned {half}", f"returned {half + 1}"] for half in (0, 2, 4)
    )
    assert row["disputed"][0]["input"] in (row["out"] / "questions.txt").read_text()


def test_a_tie_that_correct_programs_settle_alike_only_by_luck_is_left_out(harden):
    first, least = "def f(xs): return max(xs, key=xs.count)", "def f(xs): return max(sorted(xs), key=xs.count)"
    row = harden("assert f([2, 1, 2]) == 2\nassert f([5]) == 5\nassert f([7, 3, 3, 9]) == 3\n", [first, least])
    assert len(row["cases"]) > 20
    assert passes_plainly("def f(xs): return max(sorted(xs)[::-1], key=xs.count)", row["test"])


def test_the_numbers_in_a_patterned_text_go_no_higher_without_a_reason(harden):
    hours = ["def f(time): return int(time.split(':')[0])", "def f(time): return list(range(100))[int(time[:-3])]"]
    row = harden("assert f('09:15') == 9\nassert f('23:59') == 23\nassert f('00:30') == 0\n", hours)
    assert len(row["cases"]) > 10
    assert passes_plainly("def f(time): return int(time.split(':')[0]) % 24", row["test"])


def test_correct_programs_beyond_the_panel_have_a_say_and_held_out_ones_do_not(harden):
    alike = [f"def f(n): return {body}" for body in ("n * 2", "n + n", "2 * n")]
    dissenters = [f"def f(n): return 0 if n == {n} else 2 * n" for n in range(2, 10)]
    row = harden("".join(f"assert f({n}) == {2 * n}\n" for n in range(1, 11)), alike + dissenters)
    [split] = read_rows(row["out"] / "panels.jsonl")
    build, held_out = ({int(name.rpartition(":")[2]) for name in split[side]} for side in ("build", "held_out"))
    made = {n for (n,) in calls_in(row["test"])}
    assert build and held_out
    assert made.isdisjoint(build) and made >= held_out
    measured = row["summary"]["measured"]["overall"]
    assert measured["hardened"]["false_rejection"]["k"] == len(held_out)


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


def test_floats_get_a_tolerance(harden):
    means = ["def f(xs): return [sum(xs) / len(xs)]", "def f(xs): return [sum(x / len(xs) for x in xs)]"]
    row = harden("assert f([1.0, 2.0]) == [1.5]\nassert f([0.5, 4.0, 3.0]) == [2.5]\n", means)
    assert passes_plainly("def f(xs): return [sum(xs[::-1]) * (1 / len(xs))]", row["test"])
    assert not passes_plainly("def f(xs): return [round(sum(xs) / len(xs), 2)]", row["test"])


def test_it_demands_no_order_where_the_tests_demand_none(harden):
    row = harden(
        "assert set(f([3, 1, 3])) == {1, 3}\nassert set(f([2])) == {2}\n", ["def f(xs): return sorted(set(xs))"]
    )
    assert len(row["cases"]) > 20
    assert passes_plainly("def f(xs): return list(dict.fromkeys(xs))", row["test"])


ROOT, ROUGH_ROOT = "def f(n): return n ** 0.5", "def f(n): return round(n ** 0.5, 4)"
# A suite, its reference, and another program that the suite is right to pass.
LENIENT = {
    "list": ("assert list(f(3)) == [0, 1, 2]", "def f(n): return [*range(n)]", "def f(n): yield from range(n)"),
    "a view in a variable": (
        "got = sorted(f(3))\nassert got == [0, 1, 2]",
        "def f(n): return [*range(n)]",
        "def f(n): return [*range(n)][::-1]",
    ),
    "round": ("assert round(f(3), 2) == 1.73", ROOT, ROUGH_ROOT),
    "abs": ("close = 0.01\nassert abs(f(3) - 1.732) < close", ROOT, ROUGH_ROOT),
    "isclose": ("import math\nassert math.isclose(f(3), 1.732, rel_tol=1e-3)", ROOT, ROUGH_ROOT),
}


@pytest.mark.parametrize(("test", "reference", "other"), LENIENT.values(), ids=LENIENT)
def test_new_cases_are_as_lenient_as_the_tests(harden, test, reference, other):
    written = harden(test, [reference], settings={"budget": 50})["test"]
    assert passes_plainly(other, written)
    assert not passes_plainly(f"{reference}\ng = f\ndef f(n): return g(3)", written)


@pytest.mark.parametrize(
    "test",
    [
        "assert f([1, 1, 2, 2]) in ([1], [2])\nassert f([3, 3, 4]) == [3]\nassert f([5]) == [5]\n",
        "assert len(f([1, 1, 2, 2])) == 1\nassert len(f([3, 4])) == 1\n",
    ],
)
def test_it_picks_no_answer_where_the_tests_allow_several(harden, test):
    assert harden(test, ["def f(xs): return [max(xs, key=xs.count)]"])["test"] == test


TOTAL = "def f(xs, *, start=0):\n    if not xs:\n        raise ValueError('empty')\n    return sum(xs, start)"
# A case that no new one can say again, and a program that only it fails.
RICHER = {
    "a keyword": ("assert f([1], start=5) == 6", "def f(xs, *, start=0): return sum(xs)"),
    "an argument": ("xs = [3, 1]\nassert f(xs) == 4\nassert xs == [3, 1]", "def f(xs): return xs.sort() or sum(xs)"),
    "an argument from a table": (
        "for xs, kept in [([3, 1], [3, 1])]:\n    assert f(xs) == 4\n    assert xs == kept",
        "def f(xs): return xs.sort() or sum(xs)",
    ),
    "a type": ("assert isinstance(f([3]), int)", "def f(xs): return float(sum(xs))"),
    "a long input": ("assert f([1] * 5000) == 5000", "def f(xs): return sum(xs[:999])"),
    "an exception": (
        "try:\n    f([])\n    assert False\nexcept ValueError:\n    pass",
        "def f(xs): return sum(xs)",
    ),
}


@pytest.mark.parametrize(("case", "bug"), RICHER.values(), ids=RICHER)
def test_it_loses_nothing_that_the_suite_checked(harden, case, bug):
    written = harden(f"assert f([1, 2]) == 3\nassert f([4]) == 4\n{case}\n", [TOTAL], settings={"budget": 50})["test"]
    assert passes_plainly(TOTAL, written) and not passes_plainly(bug, written)
    assert written.count("f([1, 2])") == 1 and written.count("assert") > 10


def test_a_mutant_that_a_carried_suite_fails_is_caught(harden):
    test = "".join(f"assert f({weight}) in range({price}, {price + 1})\n" for weight, price in ((19, 2), (20, 5)))
    row = harden(test + SHIPPING_TEST, SHIPPING[:1], settings={"max_cases": 1, "budget": 100})
    assert row["test"] == test + SHIPPING_TEST
    fates = {each["diff"].splitlines()[-1]: each["fate"] for each in read_rows(row["out"] / "mutants.jsonl")}
    for price in ("6 if weight >= 20", "5 if weight >= 21", "5 if weight >= 19"):
        assert fates[f"+    return {price} else 2"] == "caught"


def test_plain_cases_never_pass_the_limit(harden):
    assert len(harden(SHIPPING_TEST, SHIPPING, settings={"max_cases": 1, "budget": 0})["cases"]) == 1


def test_long_pairs_take_the_room_that_is_left(harden):
    lengths = [1, 2, 2000, 3000, 4000]
    pairs = {"inputs": ["a" * n + "\n" for n in lengths], "outputs": [f"{n}\n" for n in lengths]}
    row = harden(pairs, ["print(len(input()))"], settings={"max_cases": 10, "budget": 0}, entry_point=None)
    assert sorted(map(int, row["input_output"]["outputs"])) == lengths


def test_it_demands_no_value_where_the_tests_name_none(harden):
    test = "assert 12 % f(12) == 0 < f(12) - 1\nassert 35 % f(35) == 0 < f(35) - 1\n"
    row = harden(test, ["def f(n): return next(d for d in range(2, n + 1) if n % d == 0)"])
    assert passes_plainly("def f(n): return n", row["test"])
    assert not passes_plainly("def f(n): return 1", row["test"])


def test_an_exception_that_the_task_names_is_a_case(harden):
    test = "assert f(4) == 8\ntry:\n    f(-1)\n    assert False\nexcept ValueError:\n    pass\n"
    strict = "def f(n):\n    if n < 0:\n        raise ValueError(n)\n    return 2 * n\n"
    row = harden(test, [strict], prompt="Double n. Raise ValueError if it is negative.")
    assert passes_plainly(strict, row["test"])
    assert not passes_plainly("def f(n): return 2 * n", row["test"])


def test_a_suite_that_plain_cases_cannot_stand_for_is_carried(harden):
    test = "xs = [3, 1, 2]\nf(xs)\nassert xs == [1, 2, 3]\n"
    row = harden(test, ["def f(xs): xs.sort()", "def f(xs): xs[:] = sorted(xs)"])
    assert (row["status"], row["test"]) == ("vetted", test)
    assert [case["origin"] for case in row["cases"]] == ["carried"]


def test_new_cases_follow_those_of_a_suite_that_uses_other_names(harden):
    test = "def check(candidate):\n    assert candidate(100) == 5\n    assert g(1) == 0\n\n\ncheck(f)\n"
    helper = "def g(n): return n - 1\n"
    row = harden(test, [each + helper for each in SHIPPING])
    assert row["test"].startswith(test.partition("\n\n")[0]) and row["test"].endswith("\n\n\ncheck(f)\n")
    assert passes_plainly(SHIPPING[0] + helper, row["test"])
    assert not passes_plainly(SHIPPING[0] + "g = abs", row["test"])
    assert not passes_plainly(SHIPPING_BUGS[0] + helper, row["test"])


STYLES = {
    "pytest": "import pytest\nfrom solution import f\n"
    "@pytest.mark.parametrize('w, p', [(1, 2), (100, 5), (900, 9)])\n"
    "def test_price(w, p):\n    assert f(w) == p\n",
    "unittest": "import unittest\nimport solution\n\nclass T(unittest.TestCase):\n    def test_it(self):\n"
    "        self.assertEqual(solution.f(100), 5)\n\nif __name__ == '__main__':\n    unittest.main()\n",
}


@pytest.mark.parametrize("runner", STYLES)
def test_it_runs_where_the_tasks_own_suite_ran(harden, tmp_path, runner):
    (tmp_path / "test_it.py").write_text(harden(STYLES[runner], SHIPPING)["test"])
    for program, status in ((SHIPPING[1], 0), (SHIPPING_BUGS[0], 1)):
        (tmp_path / "solution.py").write_text(program)
        run = [sys.executable, "-B", *(["-m", "pytest", "-q", "--tb=no"] if runner == "pytest" else []), "test_it.py"]
        assert subprocess.run(run, cwd=tmp_path, capture_output=True, timeout=60, check=False).returncode == status


CALLED = "def test_it():\n    assert f(100) == 5\n"
METHOD = (
    "from unittest import TestCase, main\nclass T(TestCase):\n"
    "    def test_it(self):\n        self.assertEqual(f(100), 5)\n"
)
SCRIPTS = {
    "a called function": CALLED + "test_it()\n",
    "a guarded call": CALLED + "    assert type(f(1)) is int\nif __name__ == '__main__':\n    test_it()\n",
    "unittest": METHOD + "main()\n",
    "carried unittest": METHOD + "        self.assertIsInstance(f(100), int)\nif __name__ == '__main__':\n    main()\n",
    "an exit": "import sys\nassert f(100) == 5\nassert type(f(100)) is int\nsys.exit(0)\n",
}


@pytest.mark.parametrize("test", SCRIPTS.values(), ids=SCRIPTS)
def test_a_suite_that_ran_as_a_script_still_does(harden, test):
    written = harden(test, SHIPPING[:1], settings={"budget": 100, "max_cases": 20})["test"]
    for program, status in ((SHIPPING[1], 0), (SHIPPING_BUGS[0], 1)):
        run = [sys.executable, "-I", "-S", "-c", program + written]
        assert subprocess.run(run, capture_output=True, timeout=30, check=False).returncode == status
    assert ("int" in written) == ("int" in test)


def test_an_uncalled_check_stays_uncalled(harden):
    row = harden("def check(candidate):\n    assert candidate(100) == 5\n", SHIPPING)
    assert row["test"].startswith("def check(candidate):\n    assert candidate(")
    assert passes_plainly(SHIPPING_BUGS[0], row["test"])
    assert not passes_plainly(SHIPPING_BUGS[0], row["test"] + "check(f)")


def test_standard_input_keeps_its_layout(harden):
    row = harden(SUMS_PAIRS, SUMS, entry_point=None)
    pairs = list(zip(*row["input_output"].values(), strict=True))
    assert row["status"] == "vetted" and len(pairs) > 20
    for given, wanted in pairs:
        count, *numbers = map(int, given.split())
        assert (count, given.count("\n")) == (len(numbers), 2)
        assert int(wanted) == sum(number for number in numbers if number >= 10)
    assert any("10" in given.split()[1:] for given, _ in pairs)


def test_standard_input_with_no_outputs_takes_them_from_the_reference(harden):
    row = harden({"inputs": SUMS_PAIRS["inputs"]}, SUMS, settings={"budget": 0}, entry_point=None)
    assert set(zip(*row["input_output"].values(), strict=True)) == set(zip(*SUMS_PAIRS.values(), strict=True))


def test_a_validator_rules_on_new_standard_input(harden):
    validator = "def validate(text): return all(int(token) <= 50 for token in text.split())"
    row = harden(SUMS_PAIRS, SUMS, entry_point=None, validator=validator)
    assert len(row["cases"]) > 10
    assert max(int(token) for given in row["input_output"]["inputs"] for token in given.split()) == 50


def test_pairs_for_a_function_stay_pairs(harden):
    row = harden({"fn_name": "f", "inputs": [[[1, 5]], [[7, 2, 3]]], "outputs": [5, 7]}, LARGEST)
    written = row["input_output"]
    assert written["fn_name"] == "f" and len(written["inputs"]) > 20
    assert written["outputs"] == [max(xs) for (xs,) in written["inputs"]]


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


def test_the_command_line_repeats_itself_resumes_and_verifies(tmp_path):
    rows = rows_for(SHIPPING_TEST, SHIPPING, SHIPPING_BUGS)
    other = rows_for("assert f([1, 5]) == 5\nassert f(['b', 'a']) == 'b'\n", LARGEST)
    paths = {
        kind: write_rows(tmp_path / f"{kind}.jsonl", rows[kind] + [row | {"task_id": "u"} for row in other[kind]])
        for kind in rows
    }
    arguments = [
        "harden",
        paths["tasks"],
        "--suites",
        paths["suites"],
        "--programs",
        paths["programs"],
        "--budget",
        200,
    ]
    first = cli(*arguments, "--out", tmp_path / "a", "--jobs", 1, "--min-catch", 0.999)
    assert first.returncode == 1 and "Hardened 2 tasks" in first.stdout and "MISSED" in first.stdout
    assert cli(*arguments, "--out", tmp_path / "b", "--jobs", 2).returncode == 0
    assert "nothing to run" in cli(*arguments, "--out", tmp_path / "b").stdout
    reseeded = cli(*arguments, "--out", tmp_path / "c", "--seed", 1, "--json")
    assert json.loads(reseeded.stdout)["settings"]["seed"] == 1
    a, b, c = ((tmp_path / name / "suites.jsonl").read_bytes() for name in "abc")
    assert a == b != c
    assert cli("verify", tmp_path / "c").returncode == 0
    graded = keyvet.grade(
        paths["tasks"], suites=tmp_path / "a/suites.jsonl", programs=paths["programs"], out=tmp_path / "g"
    )
    assert graded.summary["verdicts"] == {"pass": 2, "fail": 3, "none": 0}


@pytest.mark.parametrize("setting", [{"budget": -1}, {"max_cases": 0}, {"seed": "one"}])
def test_a_bad_setting_is_named(harden, setting):
    with pytest.raises(keyvet.InputError, match=f"{next(iter(setting))} must be a whole number"):
        harden(SHIPPING_TEST, SHIPPING, settings=setting)
