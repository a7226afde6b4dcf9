"""With one reference, unlabelled attempts are witnesses: of bugs, of open inputs, and of a wrong reference."""

import pytest

import keyvet
from tests.hardening.helpers import calls_in, rows_for
from tests.helpers import cli, passes_plainly, read_rows, write_rows

TEST = "assert f(1) == 2\nassert f(7) == 2\nassert f(100) == 5\nassert f(60) == 5\n"


def spellings(template):
    """Distinct programs that all compute the expression."""
    return [f"def f(x):\n    return ({template}) + {number} - {number}\n" for number in range(1, 9)]


@pytest.fixture
def harden_with(fresh):
    def run(reference, attempts, suites=TEST, **settings):
        rows = rows_for(suites, [reference])
        programs = [{"task_id": "t", "solution": source} for source in attempts] or None
        result = keyvet.harden(rows["tasks"], suites=rows["suites"], programs=programs, out=fresh(), **settings)
        [row] = read_rows(result.out / "suites.jsonl")
        return row | {"summary": result.summary, "questions": read_rows(result.out / "questions.jsonl")}

    return run


def test_the_search_aims_at_an_attempt_that_still_passes(harden_with):
    right, wrong = spellings("5 if x > 20 else 2")[:2], "def f(x):\n    return 5 if x > 20 and x != 83 else 2\n"
    row = harden_with("def f(x): return 2 + 3 * (x > 20)", [*right, wrong], budget=400)
    assert [passes_plainly(source, row["test"]) for source in (*right, wrong)] == [True, True, False]
    assert row.get("suspect") is None


def test_an_input_on_which_attempts_crash_or_scatter_is_a_question(harden_with):
    attempts = [f"def f(x):\n    return {other} if x == 41 else 5 if x > 20 else 2\n" for other in ("7", "8", "1 // 0")]
    row = harden_with("def f(x): return 2 + 3 * (x > 20)", attempts, budget=400)
    assert (41,) not in calls_in(row["test"])
    assert "f(41)" in [question["input"] for question in row["questions"]]


def test_attempts_and_tests_that_agree_against_the_reference_make_it_suspect(harden_with):
    suites = [TEST + "assert f(20) == 5\n", "assert f(2) == 2\nassert f(30) == 5\nassert f(20) == 5\n"]
    row = harden_with("def f(x): return 2 + 3 * (x > 20)", spellings("5 if x >= 20 else 2")[:4], suites, budget=200)
    assert (row["suspect"]["input"], row["summary"]["suspects"]) == ("f(20)", 1)
    assert (20,) not in calls_in(row["test"])
    assert row["questions"][0]["is_suspect"]


def test_a_reference_that_contradicts_its_example_is_named_first(tmp_path):
    prompt = 'def f(x):\n    """Give 5 from 20 up, and 2 below.\n    >>> f(20)\n    5\n    """\n'
    task = {"task_id": "t", "entry_point": "f", "prompt": prompt, "canonical_solution": "    return 2 + 3 * (x > 20)\n"}
    tasks = write_rows(tmp_path / "tasks.jsonl", [task | {"test": TEST}])
    screen = cli("harden", tasks, "--out", tmp_path / "out", "--budget", 200).stdout
    [row] = read_rows(tmp_path / "out/suites.jsonl")
    assert (row["suspect"]["input"], row["suspect"]["example"]) == ("f(20)", "5")
    assert "f(20)" not in row["test"]
    assert "f(20)" in screen.split("\n\n")[0] + screen.split("\n\n")[1]


def test_a_models_odd_input_is_no_evidence_of_what_is_valid(harden_with):
    usual = "".join(f"assert f({x}) == {x // 3}\n" for x in (1, 4, 9, 20, 31, 64))
    row = harden_with("def f(x): return x // 3", [], [usual, usual + "assert f(-7) == -3\n"], budget=300)
    assert passes_plainly("def f(x): return int(x / 3)", row["test"])
    assert not passes_plainly("def f(x): return round(x / 3)", row["test"])
