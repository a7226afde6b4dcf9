"""Auditing a problem package, writing it back, and verifying the result."""

import shutil

import pytest
import yaml

import keyvet
from keyvet._datasets.dataset import read_dataset
from keyvet._datasets.packages.writing import _with_time_limit
from tests.contests import ADD, ADD_TOO, CURRENT, MULTIPLY, TESTS, graded, verdicts, write_package
from tests.helpers import cli, read_rows

PANEL = {"submissions/accepted/a.py": ADD, "submissions/accepted/b.py": ADD_TOO}
FAULTY = {
    **PANEL,
    "submissions/wrong_answer/times.py": MULTIPLY,
    "submissions/wrong_answer/small.py": "print(sum(map(int, input().split())) % 1000)\n",
    "input_validators/range.ctd": "INT(-99, 99) SPACE INT(-99, 99) NEWLINE\n",
    "data/secret/c.in": "3 3\n",
    "data/secret/c.ans": "9\n",
    "data/secret/d.in": "100 1\n",
    "data/secret/d.ans": "101\n",
    "data/secret/d.desc": "too large\n",
    "data/secret/d.1.in": "4 4\n",
    "data/secret/d.1.ans": "8\n",
    "generators/make": "#!/bin/sh\n",
    ".gitignore": "*.o\n",
}


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    root = tmp_path_factory.mktemp("audited")
    folder = write_package(root / "sum", FAULTY)
    (folder / "generators/make").chmod(0o755)
    return folder, keyvet.audit(folder, out=root / "out")


def test_it_says_which_tests_and_labels_are_wrong(audited):
    folder, result = audited
    [suite] = read_rows(result.out / "suites.jsonl")
    labels = suite["labels"]
    assert suite["status"] == "vetted"
    assert [test["test"] for test in labels["invalid_tests"]] == ["secret/d"]
    assert "range.ctd refuses this input: 1:1 integer 100 outside of range" in labels["invalid_tests"][0]["why"]
    assert [(each["program_id"], each["test"]) for each in labels["correct_that_fail"]] == [
        ("accepted/a.py", "secret/c"),
        ("accepted/b.py", "secret/c"),
    ]
    assert [each["program_id"] for each in labels["wrong_that_pass"]] == ["wrong_answer/small.py"]
    assert result.summary["labels"] == {
        "invalid_tests": 1,
        "correct_that_fail": 2,
        "wrong_that_pass": 1,
        "without_verdict": 0,
    }
    for shown in (cli("audit", folder, "--out", result.out).stdout, (result.out / "report.html").read_text()):
        assert "sum: accepted/a.py, accepted/b.py are labelled correct, but fail secret/c" in shown


def test_the_package_is_written_back_whole_with_only_its_faults_changed(audited, tmp_path):
    folder, result = audited
    written = result.out / "packages/sum"
    before, after = files_in(folder), files_in(written)
    assert sorted(before.keys() - after.keys()) == ["data/secret/d.ans", "data/secret/d.desc", "data/secret/d.in"]
    assert sorted(name for name in after if after[name] != before.get(name)) == [
        ".timelimit",
        "data/secret/c.ans",
        "problem.yaml",
    ]
    assert after["data/secret/c.ans"] == b"6\n" and float(after[".timelimit"]) >= 1
    assert yaml.safe_load(after["problem.yaml"]) == yaml.safe_load(before["problem.yaml"])
    assert (written / "generators/make").stat().st_mode & 0o100
    again = keyvet.audit(written.parent, out=tmp_path / "again")
    assert again.summary["changed_suites"] == 0 and files_in(again.out / "packages/sum") == after


def test_each_language_keeps_its_limit_until_another_is_stated(audited, tmp_path):
    written = shutil.copytree(audited[1].out / "packages/sum", tmp_path / "sum")
    [suite] = read_rows(audited[1].out / "suites.jsonl")
    [task] = read_dataset(written, None, None).tasks
    assert (task.rules.time_limit, task.package.time_limits) == (suite["time_limit"], suite["time_limits"])
    (written / ".timelimit").write_text("99")
    [task] = read_dataset(written, None, None).tasks
    assert (task.rules.time_limit, task.package.time_limits) == (99, {})


def test_the_written_suite_can_be_used_with_the_original_package(audited, tmp_path):
    folder, result = audited
    found = verdicts(graded(folder, tmp_path / "out", suites=result.out / "suites.jsonl"))
    assert [name for name in found if found[name] == "fail"] == ["wrong_answer/times.py"]


def test_verify_runs_it_again_measures_new_programs_and_sees_changes(audited, tmp_path):
    root = shutil.copytree(audited[0].parent, tmp_path / "moved")
    assert keyvet.verify(root / "out").summary["drift"] == []
    pool = [{"task_id": "sum", "solution": "print(eval(input().replace(' ', '+')))", "label": "correct"}]
    figures = keyvet.verify(root / "out", programs=pool).summary["figures"]["false_rejection"]
    assert (figures["k"], figures["n"]) == (0, 1)
    (root / "out/packages/sum/data/secret/a.ans").write_text("0\n")
    (root / "sum/submissions/accepted/a.py").write_text(f"{ADD}# edited\n")
    drift = keyvet.verify(root / "out").summary["drift"]
    assert [(each["kind"], each["name"]) for each in drift] == [("file", "packages"), ("input", "tasks")]


def test_a_second_run_removes_the_files_of_a_test_that_is_gone_and_keeps_edited_ones(tmp_path):
    folder = write_package(tmp_path / "sum", PANEL | {"data/secret/g/1.in": "0 0\n", "data/secret/g/1.ans": "0\n"})
    out = keyvet.audit(folder, out=folder / "results").out
    shutil.rmtree(folder / "data/secret/g")
    keyvet.audit(folder, out=out)
    assert sorted(path.name for path in (out / "packages/sum").iterdir()) == [
        ".timelimit",
        "data",
        "problem.yaml",
        "submissions",
    ]
    assert not (out / "packages/sum/data/secret/g").exists()
    with pytest.raises(keyvet.InputError, match="would replace this input"):
        keyvet.audit(out / "packages", out=out)
    (out / "packages/sum/data/secret/a.ans").write_text("mine\n")
    with pytest.raises(keyvet.InputError, match="it was changed after keyvet wrote it"):
        keyvet.audit(folder, out=out)


def test_a_long_wrong_answer_is_rewritten(tmp_path):
    numbers = "".join(f"{n}\n" for n in range(5000))
    tests = {
        f"data/secret/{n}.{ending}": text
        for n in (1, 2, 3)
        for ending, text in (("in", f"{n}\n"), ("ans", numbers[: 2 * n]))
    }
    files = {
        "submissions/accepted/a.py": "for n in range(int(input())): print(n)",
        "submissions/accepted/b.py": "print(*range(int(input())))",
        "data/secret/long.in": "5000\n",
        "data/secret/long.ans": numbers.replace("4999", "5000"),
    }
    out = keyvet.audit(write_package(tmp_path / "count", files, tests), out=tmp_path / "out").out
    assert (out / "packages/count/data/secret/long.ans").read_text() == numbers


def test_one_accepted_program_overrules_no_answer(tmp_path):
    folder = write_package(
        tmp_path / "sum", {"submissions/accepted/a.py": ADD, "data/secret/c.in": "3 3\n", "data/secret/c.ans": "9\n"}
    )
    out = keyvet.audit(folder, out=tmp_path / "out").out
    assert (out / "packages/sum/data/secret/c.ans").read_text() == "9\n"
    assert "secret/c" in (out / "questions.txt").read_text()


def test_a_validator_that_refuses_every_test_removes_none(tmp_path):
    folder = write_package(tmp_path / "sum", PANEL | {"input_validators/v.py": "raise SystemExit(43)"})
    result = keyvet.audit(folder, out=tmp_path / "out")
    assert result.summary["diagnoses"]["sound"] == len(TESTS) / 2
    [note] = read_rows(result.out / "panels.jsonl")[0]["notes"]
    assert "the validator v.py could not always be used: it refuses every test" in note


def test_a_validator_that_fails_in_its_own_code_removes_no_test(tmp_path):
    validator = "if input() == '1 5': import missing\nraise SystemExit(42)"
    result = keyvet.audit(
        write_package(tmp_path / "sum", PANEL | {"input_validators/v.py": validator}), out=tmp_path / "out"
    )
    assert result.summary["changed_suites"] == 0
    assert "ModuleNotFoundError" in read_rows(result.out / "panels.jsonl")[0]["notes"][0]


def test_each_group_gives_the_validators_its_own_arguments(tmp_path):
    files = {
        "input_validators/v.py": "import sys\nassert int(input().split()[0]) <= int(sys.argv[1])\nsys.exit(42)",
        "data/testdata.yaml": "input_validator_flags: 10",
        "data/secret/small/testdata.yaml": "input_validator_flags: 5",
        "data/secret/small/b.in": TESTS["data/secret/b.in"],
        "data/secret/small/b.ans": TESTS["data/secret/b.ans"],
    }
    [suite] = read_rows(
        keyvet.audit(write_package(tmp_path / "sum", PANEL | files), out=tmp_path / "out").out / "suites.jsonl"
    )
    [invalid] = suite["labels"]["invalid_tests"]
    assert invalid["test"] == "secret/small/b" and "AssertionError: assert int(" in invalid["why"]


def test_unlabelled_programs_that_agree_can_stand_in_for_accepted_ones(tmp_path):
    folder = write_package(tmp_path / "sum", {"data/secret/c.in": "3 3\n", "data/secret/c.ans": "9\n"})
    rows = [{"task_id": "sum", "solution": source} for source in (ADD, ADD_TOO, "print(0)")]
    result = keyvet.audit(folder, programs=rows, consensus=True, out=tmp_path / "out")
    assert result.summary["statuses"]["consensus"] == 1
    assert (result.out / "packages/sum/data/secret/c.ans").read_text() == "6\n"


def test_other_suites_are_judged_by_the_package_s_own_rules(tmp_path):
    folder = write_package(tmp_path / "sum", FAULTY | {"problem.yaml": "validator_flags: float_tolerance 0.1"})
    suite = {
        "task_id": "sum",
        "input_output": {"inputs": ["1 1\n", "2 3\n", "500 1\n", "4 4\n"], "outputs": ["2.01", "9", "501", "8"]},
    }
    [row] = read_rows(keyvet.audit(folder, suites=[suite], out=tmp_path / "out").out / "suites.jsonl")
    assert [case["diagnosis"] for case in row["cases"]] == ["sound", "wrong_value", "invalid_input", "sound"]


def test_an_interactive_problem_is_written_back_as_it_came(tmp_path):
    folder = write_package(tmp_path / "sum", PANEL | {"problem.yaml": f"{CURRENT}type: interactive\n"})
    result = keyvet.audit(folder, out=tmp_path / "out")
    assert read_rows(result.out / "suites.jsonl")[0]["why"] == "it cannot be run: the problem is interactive"
    assert files_in(result.out / "packages/sum") == files_in(folder)


@pytest.mark.parametrize(
    "limits",
    [
        "",
        "limits:\n",
        "limits: null\n",
        "limits:\n  time_limit:\n",
        "limits:  # why\n\n    # how\n    memory: 9\n",
        "limits: {memory: 9}\n",
        "limits:\n  time_limit: 2.5\n",
    ],
)
def test_the_time_limit_is_added_to_any_problem_yaml(limits):
    settings = f"# first\n{CURRENT}{limits}source: here\n"
    wanted = yaml.safe_load(settings)
    wanted["limits"] = {**(wanted.get("limits") or {}), "time_limit": 2.5}
    assert yaml.safe_load(_with_time_limit(settings, 2.5)) == wanted
    if "#" in limits:
        assert _with_time_limit(settings, 2.5) == settings.replace("    memory", "    time_limit: 2.5\n    memory")


def test_the_demo_s_problem_has_three_faults(tmp_path):
    result = keyvet.audit(keyvet.demo(out=tmp_path / "demo").out / "inputs/ferry", out=tmp_path / "out")
    [suite] = read_rows(result.out / "suites.jsonl")
    assert [(edit["name"], edit["reason"]) for edit in suite["edits"]] == [
        ("secret/4-order", "wrong_value"),
        ("secret/5-long-car", "invalid_input"),
    ]
    findings = suite["labels"]["wrong_that_pass" if shutil.which("g++") else "without_verdict"]
    assert findings[-1]["program_id"] == "wrong_answer/narrow.cpp"
