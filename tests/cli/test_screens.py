"""How the screens of the commands for data sets end."""

import pytest

from tests.helpers import DOUBLE, cli, write_rows

TASK = {"task_id": "t", "entry_point": "f", "canonical_solution": DOUBLE[0]}


@pytest.mark.parametrize(
    ("command", "test", "next_step"),
    [
        (["grade", "--programs", "programs.jsonl"], "assert f(1) == 3", "run keyvet audit"),
        (["audit"], "assert f(1) == 2\nassert f(2) == 4\nassert f(3) == 7", "answer the questions in out/"),
        (["audit", "--trust-reference"], "assert f(1) == 2\nassert f(2) == 4\nassert f(3) == 7", "read out/changes"),
        (["audit"], "assert f(1) == 2", "run keyvet harden"),
    ],
)
def test_a_screen_ends_with_one_next_step(tmp_path, command, test, next_step):
    write_rows(tmp_path / "tasks.jsonl", [TASK | {"test": test}])
    write_rows(tmp_path / "programs.jsonl", [{"task_id": "t", "solution": DOUBLE[1]}])
    screen = cli(*command, "tasks.jsonl", "--out", "out", "--jobs", 1, cwd=tmp_path).stdout
    assert screen.count("Next:") == 1
    assert screen.splitlines()[-1].startswith(f"Next: {next_step}")


def test_a_note_on_many_tasks_is_said_once(tmp_path):
    contract = "# model-written by a test\nassert x >= 0"
    tasks = [TASK | {"task_id": number, "test": "assert f(1) == 2", "contract": contract} for number in range(5)]
    screen = cli("audit", write_rows(tmp_path / "tasks.jsonl", tasks), "--out", tmp_path / "out", "--jobs", 1).stdout
    assert screen.count("a contract that a model wrote") == 1
    assert "For 5 tasks (0, 1, 2, ...): a contract" in screen
    assert "panels.jsonl" not in screen
