"""keyvet suspects its own way of running before it blames a program or edits a test."""

import glob
import os
import resource
import signal
import subprocess
import time

import pytest

import keyvet
from tests.execution.processes import descendants
from tests.helpers import cli, command, read_rows, write_rows

# Nothing in the suite's text shows that it needs one process: the reference reads a setting of a library.
NEEDS_ONE_PROCESS = {
    "test": "import calendar\ncalendar.setfirstweekday(6)\nassert f() == 6",
    "canonical_solution": "import calendar\ndef f(): return calendar.firstweekday()",
}
TASKS = {
    "one process": NEEDS_ONE_PROCESS,
    "wrong key": {"test": "assert f() == 6", "canonical_solution": "def f(): return 5"},
    "prompt's library": {"test": "assert f() == 6", "prompt": "import no_such_a as a\ndef f():\n    'Six.'\n"},
    "reference's library": {"test": "assert f() == 6", "canonical_solution": "def f():\n    import no_such_b"},
    "suite's library": {"test": "assert f() == 6\nimport no_such_c\nassert f() == no_such_c.six"},
    "optional library": {
        "test": "assert f() == 6",
        "canonical_solution": "try: import no_such_d\nexcept ImportError: pass\ndef f(): return 6",
    },
    "a process": {
        "test": "assert f() == 6",
        "canonical_solution": "import os\ndef f(): return 6 + os.system('true')",
    },
    "answer in the prompt": {"test": "assert f() == 6", "prompt": "def f():\n    return 6\n"},
}
PROGRAMS = {"right": "def f(): return 6", "wrong": "def f(): return 7"}


def inputs(tmp_path):
    tasks = [{"task_id": name, "entry_point": "f", **task} for name, task in TASKS.items()]
    programs = [{"task_id": t, "program_id": p, "solution": source} for t in TASKS for p, source in PROGRAMS.items()]
    return write_rows(tmp_path / "tasks.jsonl", tasks), write_rows(tmp_path / "programs.jsonl", programs)


def verdicts(out):
    found = {name: [] for name in TASKS}
    for row in read_rows(out / "verdicts.jsonl"):
        found[row["task_id"]].append(row["verdict"])
    return found


def test_no_program_is_blamed_for_what_the_harness_lacks(tmp_path):
    tasks, programs = inputs(tmp_path)
    done = cli("grade", tasks, "--programs", programs, "--out", tmp_path / "out")
    judged = ("wrong key", "optional library", "answer in the prompt")
    assert verdicts(tmp_path / "out") == {name: ["pass", "fail"] if name in judged else ["none"] * 2 for name in TASKS}
    assert "pip install no_such_a no_such_b no_such_c" in done.stdout
    summary = keyvet.grade(tasks, programs=programs, out=tmp_path / "out").summary
    assert summary["tasks_whose_reference_fails"] == ["wrong key"]
    assert summary["tasks_passed_by_an_empty_reply"] == ["answer in the prompt"]
    assert summary["tasks_needing_shared_process"] == ["one process"]
    assert summary["missing_libraries"]["no_such_b"] == ["reference's library"]


@pytest.mark.parametrize(("is_shared", "rewards"), [(False, [None, None, None]), (True, [1, 1, 0])])
def test_a_grader_shares_a_process_only_when_told_to(is_shared, rewards):
    replies = [NEEDS_ONE_PROCESS["canonical_solution"], *PROGRAMS.values()]
    with keyvet.Grader(options=keyvet.Options(shared_process=is_shared, jobs=1)) as grader:
        assert [grade.reward for grade in grader.grade(NEEDS_ONE_PROCESS, replies)] == rewards


def test_a_patched_builtin_is_seen_by_the_suite_and_by_a_program_that_uses_the_suites_names():
    test = """
from unittest.mock import patch
STEP = 1
with patch('builtins.input', return_value='5'):
    assert f() == int(input()) + 1
"""
    replies = ["def f(): return int(input()) + STEP", "def f(): return int(input()) - STEP"]
    with keyvet.Grader(options=keyvet.Options(shared_process=True, jobs=1)) as grader:
        assert [grade.reward for grade in grader.grade({"test": test}, replies)] == [1, 0]


def test_with_a_reference_no_program_can_bring_about_no_verdict(grade):
    test = "import threading\nif f(0) == 1:\n    f(threading.Lock())\nassert f(0) == 0"
    assert grade(test, "def f(x): return 1", canonical_solution="def f(x): return 0")["verdict"] == "fail"


def test_an_audit_keeps_a_case_that_passes_in_a_shared_process_and_still_repairs_the_rest(audit):
    references = [NEEDS_ONE_PROCESS["canonical_solution"], "import calendar as c\ndef f(): return c.firstweekday() + 0"]
    row = audit(NEEDS_ONE_PROCESS["test"] + "\nassert f() == 5", references)
    assert (row["diagnoses"], row["status"], row["shared_process"]) == (["sound", "wrong_value"], "weak", True)


@pytest.mark.parametrize("name", ["a process", "suite's library"])
def test_an_audit_leaves_a_suite_that_cannot_run_here(audit, name):
    task = TASKS[name]
    reference = task.get("canonical_solution", PROGRAMS["right"])
    row = audit(task["test"], [reference, reference + " + 0"])
    assert (row["status"], row["test"]) == ("unproven", task["test"])


@pytest.mark.parametrize(
    ("suite", "victim", "number"),
    [
        ({"test": "assert f() == 1"}, -1, signal.SIGKILL),
        ({"test": "assert [f()] == [1]"}, -1, signal.SIGTERM),
        ({"input_output": {"inputs": [""], "outputs": ["1"]}}, -1, signal.SIGKILL),
        ({"test": "assert f() == 1"}, 0, signal.SIGKILL),
    ],
    ids=["a program", "a suite", "a script", "a fork server"],
)
def test_a_process_that_is_killed_from_outside_is_run_again(tmp_path, suite, victim, number):
    # It waits until the test has seen it start; the folders of a run without bubblewrap are in TMPDIR.
    solution = f"""
import os, time
def f():
    open('started', 'w').close()
    while not os.path.exists({str(tmp_path / "go")!r}): time.sleep(0.01)
    return 1
if __name__ == '__main__': print(f())
"""
    tasks = write_rows(tmp_path / "t.jsonl", [{"task_id": 1, "entry_point": "f", **suite}])
    programs = write_rows(tmp_path / "p.jsonl", [{"task_id": 1, "solution": solution}])
    arguments = command("grade", tasks, "--programs", programs, "--out", tmp_path / "out", "--isolation", "landlock")
    with subprocess.Popen([*arguments, "--wall-seconds", "100"], env=os.environ | {"TMPDIR": str(tmp_path)}) as run:
        # Unlike `Path.glob`, this does not mind a folder that is removed while it looks.
        while run.poll() is None and not glob.glob("keyvet-*/*/started", root_dir=tmp_path):
            time.sleep(0.01)
        os.kill(descendants(run.pid)[victim], number)
        (tmp_path / "go").touch()
    assert [row["verdict"] for row in read_rows(tmp_path / "out/verdicts.jsonl")] == ["pass"]


def test_a_limit_that_cannot_be_given_is_named(tmp_path):
    tasks, programs = inputs(tmp_path)
    arguments = ("grade", tasks, "--programs", programs, "--out", tmp_path / "out", "--memory-mb", 8192)
    done = cli(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30,) * 2))
    assert done.returncode == 3
    assert "(ulimit -v); raise it, or give --memory-mb 4096 or less" in done.stderr


@pytest.mark.parametrize("task", [{"prompt": "This is an interactive problem. Guess n."}, {"input_file": "input.txt"}])
def test_a_task_that_is_not_judged_by_its_output_gives_no_verdict(tmp_path, task):
    tasks = [{"task_id": 1, "input_output": {"inputs": ["1"], "outputs": ["2"]}, **task}]
    result = keyvet.grade(tasks, programs=[{"task_id": 1, "solution": "print(3)"}], out=tmp_path)
    assert result.summary["reasons"] == {"unsupported": 1}
