"""`keyvet score` on the folder of a `keyvet grade` run, with test cases as the requirements."""

import json

import pytest

import keyvet
from keyvet import InputError
from tests.helpers import cli, code, read_rows, write_rows
from tests.scoring.helpers import marks

SUITE = code("""
    assert True
    assert f(1) == 2
    for x, y in [(2, 4), (3, 6)]:
        assert f(x) == y
    assert f(0) == 7
    """)
PROGRAMS = {"double": "def f(x): return 2 * x", "square": "def f(x): return x * x", "cut off": "def f(x"}


@pytest.fixture
def graded(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [{"task_id": name, "entry_point": "f"} for name in "tu"])
    suites = [{"task_id": "t", "test": SUITE}, {"task_id": "t", "test": ""}]
    suites += [{"task_id": "u", "input_output": {"fn_name": "f", "inputs": [[2], [5]], "outputs": [4, 10]}}]
    programs = [
        {"task_id": task, "program_id": f"{task} {name}", "by": name, "date": f"2025-0{9 - at}", "solution": source}
        for at, (name, source) in enumerate(PROGRAMS.items())
        for task in "tu"
    ]
    suites, programs = write_rows(tmp_path / "suites.jsonl", suites), write_rows(tmp_path / "programs.jsonl", programs)
    options = keyvet.Options(fields={"author": "by"}, jobs=1)
    return keyvet.grade(tasks, suites=suites, programs=programs, out=tmp_path / "graded", options=options).out


def test_graded_cases_are_requirements(graded, tmp_path):
    done = cli("score", graded, "--out", tmp_path / "out")
    result = keyvet.score(graded, out=tmp_path / "out")
    assert (done.returncode, result.processes) == (0, 0)
    assert "2 are met by all that reach them, and 1 by none" in done.stdout
    assert marks(result) == {
        "t double": "+++x",
        "t square": "x+xx",
        "t cut off": "....",
        "u double": "++",
        "u square": "+x",
        "u cut off": "..",
    }
    summary = result.summary
    figures = [(r["author"], r["requirements_met"]["rate"], r["all_or_nothing"]["rate"]) for r in summary["by_author"]]
    assert figures == [("cut off", 0, 0), ("square", 0.375, 0), ("double", 0.875, 0.5)]
    assert (summary["unit"], summary["left_out"], summary["overall"]["requirements_met"]["n"]) == ("tasks", 3, 2)
    idle = [(r["name"], r["source"]) for r in read_rows(result.out / "requirements.jsonl") if not r["tells_apart"]]
    assert idle[:2] == [("line 3", "(2, 4)"), ("line 5", "assert f(0) == 7")]
    assert summary["requirements"] == {"total": 6, "tell_apart": 3, "all_meet": 2, "none_meets": 1, "none_decided": 0}


def test_a_case_that_never_runs_is_not_met_by_a_program_that_passes(tmp_path):
    test = "if f(2) > 100:\n    assert f(5) == 0\nassert f(1) == 2\nassert f(2) == 4"
    given = {"tasks": [{"task_id": "t", "entry_point": "f", "test": test}]}
    given["programs"] = [{"task_id": "t", "program_id": name, "solution": text} for name, text in PROGRAMS.items()]
    keyvet.grade(**given, out=tmp_path / "graded", options=keyvet.Options(jobs=1))
    result = keyvet.score(tmp_path / "graded", **given, out=tmp_path / "out", jobs=1)
    assert marks(result) == {"double": ".++", "square": ".x+", "cut off": "..."}
    assert result.summary["requirements"]["none_decided"] == 1


def test_a_folder_is_scored_only_with_the_inputs_that_were_graded(graded, tmp_path):
    with pytest.raises(InputError, match="holds the results of 'grade'"):
        keyvet.score(graded, out=graded)
    programs = read_rows(tmp_path / "programs.jsonl")
    write_rows(tmp_path / "programs.jsonl", programs[1:])
    with pytest.raises(InputError, match="not the file that was graded"):
        keyvet.score(graded, out=tmp_path / "out")

    given = {"tasks": tmp_path / "tasks.jsonl", "suites": tmp_path / "suites.jsonl", "out": tmp_path / "out", "jobs": 1}
    for others in (programs[:-1], programs[::-1]):
        with pytest.raises(InputError, match="not made from these inputs"):
            keyvet.score(graded, programs=others, **given)
    assert marks(keyvet.score(graded, programs=programs, **given))["t square"] == "x+xx"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"command": "audit"}, "holds the results of 'audit'"),
        ({"format_version": 2}, "written by a newer keyvet"),
        ({"inputs": {}}, "it is damaged.*tasks"),
    ],
)
def test_a_summary_that_is_not_a_usable_grade_is_refused(tmp_path, change, cause):
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 1, "command": "grade", "limits": {}} | change))
    with pytest.raises(InputError, match=cause):
        keyvet.score(tmp_path, out=tmp_path / "out")
