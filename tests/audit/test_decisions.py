"""Questions are asked once, and a person's decisions settle them in every suite."""

import pytest

import keyvet
from tests.helpers import read_rows

BASE = "assert f(1) == 2\nassert f(2) == 4\n"
TASK = {"task_id": "t", "entry_point": "f", "prompt": "Double x.", "canonical_solution": "def f(x): return 2 * x"}
SUITES = [
    {"task_id": "t", "test": BASE + "assert f(5) == 0\nassert f(3) == 7\n"},
    {"task_id": "t", "test": BASE + "assert f(x=3) == 8\n"},
]


@pytest.fixture
def audit(fresh):
    def run(*decisions, task=TASK, suites=SUITES, **settings):
        rows = [{"task_id": "t", **each} for each in decisions]
        result = keyvet.audit([task], suites=suites, decisions=rows or None, out=fresh(), **settings)
        written = read_rows(result.out / "suites.jsonl")
        return written, read_rows(result.out / "questions.jsonl"), result

    return run


def test_each_input_is_asked_once_with_the_text_and_the_most_telling_first(audit):
    _, questions, result = audit()
    assert [each["input"] for each in questions] == ["f(3)", "f(5)"]
    assert [answer["value"] for answer in questions[0]["tests"]] == ["7", "8"]
    assert (result.out / "questions.txt").read_text().startswith("task t\n  | Double x.\n")


@pytest.mark.parametrize(
    ("decision", "endings"),
    [
        ({"decision": "value", "value": "6"}, ["assert f(3) == 6\n", "assert f(x=3) == 6\n"]),
        ({"decision": "value", "value": 7}, ["assert f(3) == 7\n", "assert f(x=3) == 7\n"]),
        ({"decision": "Outside"}, ["", ""]),
        ({"decision": "any of", "values": [6, 7]}, ["assert f(3) in [6, 7]\n", "assert f(x=3) in [6, 7]\n"]),
    ],
)
def test_a_decision_reaches_every_suite_and_the_certificate(audit, decision, endings):
    written, questions, result = audit(decision | {"input": "f( 3 )"})
    assert [row["test"] for row in written] == [BASE + ending for ending in endings]
    assert [each["input"] for each in questions] == ["f(5)"]
    assert [each["input"] for each in result.summary["certificate"]["decided_by_a_person"]] == ["f( 3 )"]


def test_a_question_is_named_by_its_id_in_a_later_run(audit):
    question = audit()[1][0]["question"]
    written, _, _ = audit({"question": question, "decision": "value", "value": "6"}, suites=SUITES[1:])
    assert written[0]["test"] == BASE + "assert f(x=3) == 6\n"


def test_a_wrong_program_leaves_the_panel(audit):
    odd = "def f(x): return 2 * x + (x == 3)"
    programs = [{"task_id": "t", "program_id": "odd", "solution": odd, "label": "correct"}]
    assert "f(3)" in [each["input"] for each in audit(programs=programs, trust_reference=True)[1]]
    decision = {"decision": "wrong_program", "program_id": "odd"}
    written, questions, _ = audit(decision, programs=programs, trust_reference=True)
    assert (written[1]["test"], written[1]["panel"]) == (BASE + "assert f(x=3) == 6\n", ["canonical_solution"])
    assert questions == []


def test_a_decision_on_standard_input(audit):
    task = {"task_id": "t", "canonical_solution": "print(2 * int(input()))"}
    suites = [{"task_id": "t", "input_output": {"inputs": ["1\n", "2\n", "3\n"], "outputs": ["2\n", "4\n", "7\n"]}}]
    [question] = audit(task=task, suites=suites)[1]
    decision = {"question": question["question"], "decision": "value", "value": "6\n"}
    [row], questions, _ = audit(decision, task=task, suites=suites)
    assert (row["input_output"]["outputs"], questions) == (["2\n", "4\n", "6\n"], [])


@pytest.mark.parametrize(
    ("decisions", "message"),
    [
        ([{"decision": "maybe", "input": "f(3)"}], "must be one of value, outside"),
        ([{"decision": "value", "input": "f(3)"}], "value"),
        ([{"decision": "value", "input": "f(3)", "value": "six"}], "needs its quotes"),
        ([{"decision": "outside", "input": "f(3)", "task_id": "other"}], "no task has that id"),
        ([{"decision": "outside", "input": "f(3)", "format_version": 2}], "upgrade keyvet"),
        ([{"decision": "outside", "input": "f(3)"}, {"decision": "value", "input": "f(3)", "value": 6}], "contradicts"),
    ],
)
def test_a_bad_decision_is_refused(audit, decisions, message):
    with pytest.raises(keyvet.InputError, match=message):
        audit(*decisions)


def test_a_decision_that_settled_nothing_is_reported(audit):
    _, _, result = audit({"decision": "wrong_program", "program_id": "nobody"})
    assert any("decision" in note for note in result.summary["notes"])
