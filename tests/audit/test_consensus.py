"""`--consensus`: a panel of untrusted programs."""

import operator
from collections import Counter

import pytest

import keyvet
from keyvet._audit.consensus import ProgramOutputs, find_consensus
from keyvet._core.tasks import Program
from tests.helpers import cli, passes_plainly, read_rows, write_rows

RIGHT = ["def f(n): return n * n", "def f(n): return n ** 2", "def f(n): return sum(n for _ in range(n))"]
MISREAD = ["def f(n): return 2 * n", "def f(n): return n + n"]
TEST = "".join(f"assert f({n}) == {n * n}\n" for n in range(6)) + "assert f(7) == 50\n"


@pytest.fixture
def run(fresh):
    def run(programs, test=TEST, command=keyvet.audit, consensus=True, **task):
        result = command(
            [{"task_id": "t", "entry_point": "f", **task}],
            suites=[{"task_id": "t", **({"test": test} if isinstance(test, str) else {"input_output": test})}],
            programs=[{"task_id": "t", "program_id": at, "solution": source} for at, source in enumerate(programs)],
            out=fresh(),
            consensus=consensus,
        )
        [row] = read_rows(result.out / "suites.jsonl")
        return row

    return run


def test_programs_that_agree_repair_a_suite_which_is_never_called_vetted(run):
    row = run(MISREAD + RIGHT + ["def f(n):\n    while True: pass", "def f(:"])
    assert (row["status"], row["panel"]) == ("consensus", [2, 3, 4])
    assert row["test"] == TEST.replace("50", "49")
    assert row["why"].startswith("3 of 7 distinct untrusted programs agree")


def test_it_is_only_sought_when_asked_for(run):
    assert run(RIGHT, consensus=False)["status"] == "unproven"


def test_a_trusted_program_comes_first(run):
    assert run(RIGHT, canonical_solution=RIGHT[0])["status"] == "provisional"


@pytest.mark.parametrize(
    ("programs", "why"),
    [
        ([RIGHT[0], "def f(x):\n    return x * x  # the same"], "it takes 2 distinct"),
        ([RIGHT[0], *MISREAD], "no other program agrees"),
        (MISREAD, "no program passes most of the tests"),
    ],
)
def test_thin_agreement_leaves_the_task_unproven(run, programs, why):
    row = run(programs)
    assert (row["status"], row["test"]) == ("unproven", TEST)
    assert why in row["why"]


def test_two_readings_of_equal_weight_are_no_consensus(run):
    test = "".join(f"assert f({n}) == {n}\n" for n in range(6)) + "assert f(-1) == 1\nassert f(-2) == -2\n"
    row = run(
        ["def f(n): return n", "def f(n): return +n", "def f(n): return abs(n)", "def f(n): return max(n, -n)"], test
    )
    assert row["status"] == "unproven"
    assert "2 programs agree on one reading of the task, and 2 on another" in row["why"]


def test_the_tasks_examples_outweigh_the_tests(run):
    test = "".join(f"assert f({n}) == {2 * n}\n" for n in range(6))
    assert run(MISREAD, test)["status"] == "consensus"
    assert run(MISREAD, test, prompt="Square it: f(3) == 9 and f(4) == 16.")["status"] == "unproven"


def test_a_pytest_file_has_a_say(run):
    test = "import pytest\n@pytest.mark.parametrize('n, y', [(1, 1), (3, 9), (4, 16), (5, 24)])\ndef test_it(n, y):\n"
    row = run(MISREAD + RIGHT, test + "    assert f(n) == y\n")
    assert (row["status"], row["panel"]) == ("consensus", [2, 3, 4])
    assert "(5, 25)" in row["test"]


def test_scripts_can_agree(run):
    scripts = ["print(int(input()) ** 2)", "n = int(input())\nprint(n * n, end=' ')", "print(2 * int(input()))"]
    row = run(
        scripts, {"inputs": ["1\n", "3\n", "4\n", "5\n"], "outputs": ["1\n", "9\n", "16\n", "24\n"]}, entry_point=None
    )
    assert (row["status"], row["panel"]) == ("consensus", [0, 1])
    assert row["input_output"]["outputs"][-1] == "25\n"


def test_programs_that_a_checker_approves_agree(run):
    scripts = ["print(input())", "n = int(input())\nprint(min(d for d in (2, 3, 5) if n % d == 0))", "print(1)"]
    pairs = {"inputs": ["6\n", "9\n", "25\n"], "outputs": ["2\n", "3\n", "5\n"]}
    checker = "def check(given, expected, output): return int(output) > 1 and int(given) % int(output) == 0"
    row = run(scripts, pairs, entry_point=None, checker=checker)
    assert (row["status"], row["panel"]) == ("consensus", [0, 1])


def test_a_contract_holds_though_only_the_programs_name_its_parameters(run):
    row = run(RIGHT[:2], TEST + "assert f(-2) == 4\n", contract="assert n >= 0")
    assert row["cases"][-1]["diagnosis"] == "invalid_input"


def test_harden_aims_at_the_programs_that_dissent(run):
    row = run(MISREAD + RIGHT, command=keyvet.harden)
    assert row["status"] == "consensus"
    assert not passes_plainly(MISREAD[0], row["test"].splitlines()[0])
    assert not passes_plainly("def f(n): return n * n if n < 8 else 0", row["test"])


def test_the_screen_offers_it_and_then_warns(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [{"task_id": "t", "entry_point": "f", "test": TEST}])
    programs = write_rows(tmp_path / "programs.jsonl", [{"task_id": "t", "solution": each} for each in RIGHT])
    arguments = ["audit", tasks, "--programs", programs, "--out", tmp_path / "out"]
    assert "Next: run again with --consensus" in cli(*arguments).stdout
    assert "backed by no trusted program" in cli(*arguments, "--consensus").stdout
    assert cli("verify", tmp_path / "out").returncode == 0


# The rules for choosing the group, with no program run.

INPUTS = range(20)


def agreeing(*readings):
    """The numbers of the programs that agree.

    Each reading has the inputs on which one program departs from the tests, with its answer or None if it raises.
    """
    outputs = []
    for number, reading in enumerate(readings):
        answers = {given: answer for given in INPUTS if (answer := reading.get(given, b"0"))}
        passed = Counter(given for given, answer in answers.items() if answer == b"0")
        outputs.append(ProgramOutputs(Program(number, ""), answers, passed))
    return [program.program_id for program in find_consensus(outputs, Counter(INPUTS), 0, operator.eq).agreeing]


def test_a_lone_member_that_a_test_and_the_rest_contradict_is_put_out():
    assert agreeing({}, {}, {}, {7: b"1"}) == [0, 1, 2]


def test_a_lone_member_stays_if_it_raises_or_if_the_rest_are_few():
    assert agreeing({}, {}, {}, {7: None}) == [0, 1, 2, 3]
    assert agreeing({}, {}, {7: b"1"}) == [0, 1, 2]


def test_a_sizeable_minority_joins_the_group():
    other = dict.fromkeys(range(3), b"1")
    assert agreeing({}, {}, {}, {}, other, other, other) == [0, 1, 2, 3, 4, 5, 6]
    assert agreeing({}, {}, {}, {}, other, other) == [0, 1, 2, 3]


def test_inputs_that_most_programs_raise_on_give_no_lead_to_one_that_answers():
    raising = dict.fromkeys(range(8))
    assert agreeing({}, raising, raising) == [0, 1, 2]
