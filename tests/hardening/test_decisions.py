"""Hardening keeps to a person's decisions."""

import json

import pytest

from tests.audit.test_decisions import BASE, SUITES, TASK
from tests.helpers import cli, passes_plainly, read_rows, write_rows


def test_hardening_keeps_to_a_spreadsheet_of_decisions_and_verifies(tmp_path):
    write_rows(tmp_path / "tasks.jsonl", [TASK])
    write_rows(tmp_path / "suites.jsonl", SUITES)
    (tmp_path / "decided.csv").write_text("Task_ID;Input;Decision;Value\nt;f(3);value;7\n\nt;f(4);outside;\nt;f(5);;\n")
    given = ["tasks.jsonl", "--suites", "suites.jsonl", "--decisions", "decided.csv", "--budget", 100]
    assert cli("harden", *given, "--out", "out", cwd=tmp_path).returncode == 0
    [row] = read_rows(tmp_path / "out/suites.jsonl")
    assert passes_plainly("def f(x): return {3: 7, 4: None}.get(x, 2 * x)", row["test"])
    assert not passes_plainly(TASK["canonical_solution"], row["test"])
    assert json.loads(cli("verify", "out", "--json", cwd=tmp_path).stdout)["drift"] == []
    (tmp_path / "decided.csv").write_text("task_id,input,decision,value\nt,f(3),value,6\n")
    assert "input" in [
        each["kind"] for each in json.loads(cli("verify", "out", "--json", cwd=tmp_path).stdout)["drift"]
    ]


def test_several_answers_for_one_input_do_not_stop_hardening(harden):
    decisions = [{"task_id": "t", "input": "f(2)", "decision": "any_of", "values": [4, -4]}]
    row = harden(BASE, [TASK["canonical_solution"]], settings={"decisions": decisions})
    assert len(row["cases"]) > 10
    assert passes_plainly("def f(x): return -4 if x == 2 else 2 * x", row["test"])


@pytest.mark.parametrize("decided", [False, True])
def test_a_method_is_asked_about_and_decided_as_a_function_is(harden, decided):
    program = "class Solution:\n    def f(self, x): return 2 * x + {}\n"
    test = "".join(f"assert Solution().f({x}) == {2 * x}\n" for x in (2, 3, 4, 5, 9))
    decisions = [
        {"task_id": "t", "input": "Solution().f(2)", "decision": "value", "value": 4},
        {"task_id": "t", "input": "f(77)", "decision": "value", "value": 154},
        {"task_id": "t", "input": "f(3)", "decision": "outside"},
    ]
    row = harden(test, [program.format("(x == 2)")], settings={"decisions": decisions if decided else None})
    assert len(row["cases"]) > 10 and passes_plainly(program.format(0), row["test"])
    assert [each["input"] for each in read_rows(row["out"] / "questions.jsonl")] == ([] if decided else ["f(2)"])
    assert [f".f({x})" in row["test"] for x in (2, 3)] == [decided, not decided]
    assert ".f(77) == 154" in row["test"] or not decided
