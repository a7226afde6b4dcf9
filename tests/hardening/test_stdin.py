"""The gates that a new standard input must pass, the search's budget, and help from supplied scripts."""

import pytest

import keyvet
from keyvet._hardening.stdin.budget import Budget
from tests.helpers import read_rows

LIST = "Input\nThe first line has an integer n (1 <= n <= 30). The second has n integers a_i (1 <= a_i <= 5).\n"
READ = "input()\na = list(map(int, input().split()))\n"
PAIRS = {"inputs": ["3\n1 5 1\n", "2\n4 2\n"], "outputs": ["2\n", "1\n"]}
# Each prints the place of a largest number, and they differ where there is a tie.
FIRST, LAST = f"{READ}print(a.index(max(a)) + 1)", f"{READ}print(len(a) - a[::-1].index(max(a)))"
FIRST_TOO = f"{READ}print(min(range(len(a)), key=lambda i: -a[i]) + 1)"
CHECKER = """
def check(given, expected, got):
    a = list(map(int, given.split()))[1:]
    return 1 <= int(got) <= len(a) and a[int(got) - 1] == max(a)
"""


@pytest.fixture
def harden_script(harden):
    def run(references, settings=None, **task):
        settings = {"budget": 150, "max_cases": 30, **(settings or {})}
        return harden(PAIRS, references, settings=settings, entry_point=None, **{"prompt": LIST, **task})

    return run


def lists_in(row):
    return [list(map(int, text.split()))[1:] for text in row["input_output"]["inputs"]]


def has_tie(values):
    return values.count(max(values)) > 1


def test_programs_that_often_differ_show_that_a_checker_is_needed(harden_script):
    row = harden_script([FIRST, LAST])
    assert row["input_output"] == PAIRS and row["disputed"]
    assert row["search"]["may_need_checker"] and "may need a checker" in row["search"]["why_none"]
    assert row["summary"]["stdin"]["may_need_checker"] == row["summary"]["stdin"]["gained_no_case"] == 1


def test_unlabelled_programs_that_often_differ_are_doubted_before_the_task_is(tmp_path):
    programs = [{"task_id": "t", "solution": source} for source in (FIRST, LAST, FIRST_TOO)]
    pairs = {"inputs": [*PAIRS["inputs"], "3\n1 2 3\n"], "outputs": [*PAIRS["outputs"], "3\n"]}
    tasks = [{"task_id": "t", "prompt": LIST, "input_output": pairs}]
    keyvet.harden(tasks, programs=programs, consensus=True, budget=100, out=tmp_path)
    [row] = read_rows(tmp_path / "suites.jsonl")
    assert row["input_output"] == pairs and "probably wrong" in row["search"]["why_none"]


def test_with_a_checker_they_agree_through_it(harden_script):
    row = harden_script([FIRST, LAST], checker=CHECKER)
    assert row["disputed"] == [] and any(map(has_tie, lists_in(row)))


def test_an_input_that_one_correct_program_fails_is_left_out_and_asked_about(harden_script):
    row = harden_script([FIRST, f"{FIRST_TOO}\na[1]"])
    assert row["search"]["added"] > 15 and min(map(len, lists_in(row))) == 2
    assert "IndexError" in (row["out"] / "questions.txt").read_text()


def test_a_large_input_shrinks_until_every_correct_program_is_well_within_the_limit(harden_script):
    prompt = LIST.replace("n <= 30", "n <= 50000")
    quadratic = f"{READ}print([all(x >= y for y in a + a) for x in a].index(True) + 1)"
    row = harden_script([FIRST, quadratic], {"budget": 50, "max_cases": 6}, prompt=prompt, time_limit=0.5)
    assert 1000 < max(map(len, lists_in(row))) < 50_000


def test_a_demand_that_nothing_checks_is_shown_and_few_cases_are_added(harden_script):
    row = harden_script([FIRST, FIRST_TOO], prompt=f"{LIST}It is guaranteed that the sequence is lucky.")
    assert row["search"]["unread"] == ["It is guaranteed that the sequence is lucky"]
    assert 0 < row["search"]["added"] <= 7
    assert "lucky" in (row["out"] / "bounds.txt").read_text()
    alone = harden_script([FIRST], prompt=f"{LIST}It is guaranteed that the sequence is lucky.")
    assert alone["input_output"] == PAIRS and "a second correct program" in alone["search"]["why_none"]


def test_a_free_choice_in_a_tie_needs_a_checker(harden_script):
    row = harden_script([FIRST], prompt=f"{LIST}Output\nIn case of a tie, you may output either.")
    assert row["input_output"] == PAIRS and row["search"]["may_need_checker"]


def test_no_answer_rests_on_digits_that_a_float_does_not_hold(harden):
    pairs = {"inputs": ["1\n", "10\n"], "outputs": ["3.14\n", "314.16\n"]}
    area = "import math\nprint(f'{math.pi * int(input()) ** 2:.2f}')"
    row = harden(pairs, [area], entry_point=None, compare="exact", prompt="Input\nOne integer r (1 <= r <= 10^9).")
    assert 10**4 < max(map(int, row["input_output"]["inputs"])) < 10**7


@pytest.mark.parametrize(("settings", "flag"), [({"max_cases": 1}, "--max-cases"), ({"max_mb": 1e-6}, "--max-mb")])
def test_a_setting_that_leaves_no_room_is_named(harden_script, settings, flag):
    assert flag in harden_script([FIRST], settings)["search"]["why_none"]


def test_a_supplied_input_gets_the_spacing_of_the_tests(harden_script):
    supplied = [{"task_id": "t", "input_output": {"inputs": ["2\r\n1   5 \n\n\n"]}}]
    row = harden_script([FIRST], {"inputs": supplied, "budget": 0})
    assert row["input_output"]["inputs"][2:] == ["2\n1 5\n"]


def test_the_result_says_when_the_time_ran_out(harden_script):
    row = harden_script([FIRST, FIRST_TOO], {"max_seconds": 0.001})
    assert row["search"]["ran_out"] and "--max-seconds" in row["search"]["why_none"]
    assert row["input_output"] == PAIRS


def test_a_search_that_is_given_its_timings_stops_where_it_did_before():
    first = Budget(1e-9, None)
    assert list(first.turns("loop", 0.5, range(9))) == [] and first.timings == {"loop": 0}
    assert list(Budget(1e9, {"loop": 4}).turns("loop", 0.5, range(9))) == [0, 1, 2, 3]


def test_a_suite_of_pairs_is_made_again_by_verify(tmp_path):
    tasks = [{"task_id": "t", "prompt": LIST, "input_output": PAIRS, "canonical_solution": FIRST}]
    out = keyvet.harden(tasks, out=tmp_path, budget=100, max_cases=20).out
    assert read_rows(out / "suites.jsonl")[0]["search"]["added"] > 10
    assert keyvet.verify(out, tasks=tasks).summary["drift"] == []


def test_a_supplied_validator_can_only_refuse_and_must_accept_the_tests(harden_script):
    no_ties = f"{READ}assert a.count(max(a)) == 1"
    scripts = [{"task_id": "t", "validator": source} for source in (no_ties, f"{READ}assert len(a) == 3")]
    row = harden_script([FIRST, LAST], {"inputs": scripts})
    assert row["search"]["added"] > 10 and not any(map(has_tie, lists_in(row)))
    assert max(map(len, lists_in(row))) > 3 and not row["search"]["has_validator"]
    assert "supplied validator 2 is not used" in (row["out"] / "panels.jsonl").read_text()


def test_a_supplied_generators_inputs_pass_the_same_gates(harden_script):
    generator = "seed = int(input().split()[0])\nprint(2)\nprint(1 + seed % 4, 5 + seed % 2)"
    row = harden_script([FIRST, FIRST_TOO], {"inputs": [{"task_id": "t", "generator": generator}], "budget": 0})
    assert sorted(lists_in(row)[2:]) == [[1, 5], [3, 5]]
    assert (row["supplied"]["invalid"], row["supplied"]["chosen"]) == (2, 2)


def test_a_validator_that_never_ends_on_some_input_costs_only_that_input(harden_script):
    validator = f"{READ}while a == [1]: pass"
    row = harden_script([FIRST, FIRST_TOO], {"max_seconds": 30}, validator=validator)
    assert row["search"]["added"] > 15 and [1] not in lists_in(row) and [2] in lists_in(row)


@pytest.mark.parametrize("setting", ["max_seconds", "max_mb"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_limit_must_be_a_positive_number(harden_script, setting, value):
    with pytest.raises(keyvet.InputError, match=setting.replace("_", ".")):
        harden_script([FIRST], {setting: value})
