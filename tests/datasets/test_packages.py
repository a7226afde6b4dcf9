"""Reading and grading problem packages in the Kattis format."""

import os

import pytest

import keyvet
from keyvet._datasets.dataset import read_dataset
from tests.contests import ADD, ADD_TOO, ADDERS, CURRENT, MULTIPLY, TESTS, graded, needs, verdicts, write_package
from tests.helpers import cli

ACCEPTED = {"submissions/accepted/add.py": ADD}


@pytest.fixture
def package(tmp_path):
    return lambda files, tests=TESTS, name="sum": write_package(tmp_path / "problems" / name, files, tests)


def task_in(folder):
    [task] = read_dataset(folder, None, None).tasks
    return task


def test_submissions_are_graded_under_their_paths(package, tmp_path):
    files = ACCEPTED | {"submissions/wrong_answer/times.py": MULTIPLY, "submissions/run_time_error/zero.py": "1 / 0"}
    folder = package(files | {"submissions/accepted/README": "a note", "submissions/accepted/.hidden.py": ""})
    found = graded(folder, tmp_path / "out")
    assert {name: (row["task_id"], row["reason"]) for name, row in found.items()} == {
        "accepted/add.py": ("sum", None),
        "run_time_error/zero.py": ("sum", "crashed"),
        "wrong_answer/times.py": ("sum", "wrong_answer"),
    }
    assert "ZeroDivisionError" in found["run_time_error/zero.py"]["detail"]
    assert found["wrong_answer/times.py"]["case"]["name"] == "secret/a"
    done = cli("grade", ".", "--out", "results", cwd=folder)
    assert "3 of 3 verdicts are what the label expects" in done.stdout
    assert "nothing to run" in cli("grade", ".", "--out", "results", cwd=folder).stdout
    assert keyvet.score(folder / "results", out=tmp_path / "scored").summary["overall"]


def test_given_programs_are_graded_in_place_of_the_submissions(package, tmp_path):
    package(ACCEPTED, name="one")
    folder = package(ACCEPTED, name="two").parent
    rows = [{"task_id": "two", "program_id": "mine", "solution": ADD_TOO}]
    assert verdicts(graded(folder, tmp_path / "out", programs=rows)) == {"mine": "pass"}
    with keyvet.Grader(folder, share=True) as grader:
        assert [grade.reward for grade in grader.grade("one", [ADD_TOO, MULTIPLY])] == [1, 1 / 3]


def test_tests_come_in_order_with_the_arguments_of_their_groups(package):
    tests = {
        f"data/{name}.{ending}": "1\n"
        for name in ("secret/b/2", "secret/b-1", "secret/a/x/1", "sample/9", "invalid_output/1")
        for ending in ("in", "ans")
    }
    files = {
        "problem.yaml": "validator_flags: case_sensitive\n",
        "data/testdata.yaml": "output_validator_flags: float_tolerance 1e-6\ninput_validator_flags: n=10\n",
        "data/secret/a/testdata.yaml": "input_validator_flags: {name: strict, flags: n=2 m=3}\n",
    }
    cases = task_in(package(files, tests)).suites[0].files.cases
    assert [case.name for case in cases] == ["sample/9", "secret/a/x/1", "secret/b/2", "secret/b-1"]
    assert {case.checker_arguments for case in cases} == {("case_sensitive", "float_tolerance", "1e-6")}
    assert [case.validator_arguments for case in cases[:2]] == [(("", ("n=10",)),), (("strict", ("n=2", "m=3")),)]


def test_a_test_of_the_current_format_has_its_own_flags_arguments_and_files(package, tmp_path):
    program = "import sys\nprint(float(sys.argv[1]) + int(open('more/n.txt').read()) + {{step}})\n"
    files = {
        "problem.yaml": f"{CURRENT}constants:\n  step: {{value: 0.001}}\n",
        "data/secret/g/test_group.yaml": "args: ['1']\noutput_validator_args: [float_tolerance, 0.01]\n",
        "data/secret/g/2.yaml": "args: ['5']\n",
        "data/secret/g/1.files/more/n.txt": "2",
        "data/secret/g/2.files/more/n.txt": "20",
        "submissions/accepted/a.py": program,
        "submissions/rejected/b.py": program.replace("{{step}}", "0.5"),
    }
    tests = {
        "data/secret/g/1.in": "",
        "data/secret/g/1.ans": "3\n",
        "data/secret/g/2.in": "",
        "data/secret/g/2.ans": "25\n",
    }
    assert verdicts(graded(package(files, tests), tmp_path / "out")) == {
        "accepted/a.py": "pass",
        "rejected/b.py": "fail",
    }


def test_submissions_yaml_gives_languages_labels_and_what_is_timed(package):
    names = [
        "accepted/a.py",
        "accepted/b.py",
        "accepted/c.txt",
        "other/d.py",
        "other/e.py",
        "other/f.py",
        "brute_force/g.py",
    ]
    settings = (
        "accepted/b.*: {use_for_time_limit: false}\naccepted/c.txt: {language: python3}\n"
        "other/{d,x}.py: {permitted: [AC]}\nother/e.py: {required: [WA]}\n"
    )
    files = {f"submissions/{name}": f"# {name}" for name in names}
    task = task_in(package(files | {"problem.yaml": CURRENT, "submissions/submissions.yaml": settings}))
    assert {program.program_id[-4:]: program.label for program in task.programs} == {
        **dict.fromkeys(["a.py", "b.py", ".txt", "d.py"], "correct"),
        "e.py": "wrong",
        "f.py": None,
        "g.py": "wrong",
    }
    assert [code.source for code in task.timed] == ["# accepted/a.py", "# accepted/c.txt", "# other/d.py"]


def test_included_files_and_submissions_of_several_files(package, tmp_path):
    files = {
        "include/python3/__main__.py": (
            "from solution import add\nprint(add(*map(int, input().split())) + int(open('zero').read()))"
        ),
        "include/python3/zero": "0",
        "submissions/accepted/solution.py": "def add(a, b): return a + b",
        "submissions/accepted/parts/solution.py": "from helper import add",
        "submissions/accepted/parts/helper.py": "from operator import add",
        "submissions/accepted/parts/zero": "1",
    }
    folder = package(files)
    assert verdicts(graded(folder, tmp_path / "out")) == {"accepted/parts": "pass", "accepted/solution.py": "pass"}
    rows = [{"task_id": "sum", "program_id": "mine", "solution": "add = lambda a, b: b + a"}]
    assert verdicts(graded(folder, tmp_path / "mine", programs=rows)) == {"mine": "pass"}


@needs("c")
def test_a_compiled_submission_gets_its_included_driver(package, tmp_path):
    files = {
        "include/c/main.c": ADDERS["c"].replace("int main", '#include "add.h"\nint main').replace("a + b", "add(a, b)"),
        "include/c/add.h": "int add(int, int);\n",
        "submissions/accepted/a.c": "int add(int a, int b) { return a + b; }\n",
    }
    assert verdicts(graded(package(files), tmp_path / "out")) == {"accepted/a.c": "pass"}


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ("validation: custom interactive", "the problem is interactive"),
        ("type: scoring", "the problem is scored"),
        (f"{CURRENT}type: [pass-fail, multi-pass]", "the problem runs a program in several passes"),
    ],
)
def test_a_problem_that_is_not_pass_or_fail_gives_no_verdict(package, tmp_path, settings, why):
    [row] = graded(package(ACCEPTED | {"problem.yaml": settings}), tmp_path / "out").values()
    assert (row["verdict"], row["reason"], row["detail"]) == ("none", "unsupported", why)


def test_python_2_and_languages_with_no_toolchain_give_no_verdict(package, tmp_path):
    sources = {
        "shebang.py": f"#!/usr/bin/env python2\n{ADD}",
        "statement.py": "print sum(map(int, input().split()))",
        "name.py": ADD.replace("input", "raw_input"),
        "ending.py2": ADD,
        "both.py": f"try: input = raw_input\nexcept NameError: pass\n{ADD}",
        "typo.py": "print(1",
        "a.hs": "main = return ()",
    }
    found = graded(package({f"submissions/accepted/{name}": text for name, text in sources.items()}), tmp_path / "out")
    details = {name.removeprefix("accepted/"): row["detail"] for name, row in found.items() if row["verdict"] == "none"}
    assert details.pop("a.hs").startswith("there is no toolchain for haskell")
    assert details == dict.fromkeys(list(sources)[:4], "it needs Python 2, which keyvet does not run")
    assert (found["accepted/both.py"]["verdict"], found["accepted/typo.py"]["reason"]) == ("pass", "syntax_error")


@needs("pypy")
def test_python_runs_on_pypy_if_that_is_installed_and_it_needs_no_library(package, tmp_path):
    program = "import sys\nprint(sys.implementation.name)"
    files = {"submissions/accepted/a.py": program, "submissions/accepted/b.py": f"import numpy\n{program}"}
    folder = package(files, {"data/secret/1.in": "", "data/secret/1.ans": "pypy"})
    assert [row["case"] and row["case"]["got"] for row in graded(folder, tmp_path / "out").values()] == [
        None,
        r"'cpython\n'",
    ]
    done = cli("grade", folder, "--out", tmp_path / "without", env=os.environ | {"PATH": str(tmp_path)})
    assert "2 fail" in done.stdout and "install pypy3" in done.stdout


def test_python_that_is_too_new_for_pypy_passes(package, tmp_path):
    sources = [
        "match 1:\n    case 1: pass",
        "def f(a: int | None): pass",
        "from itertools import pairwise",
        "import tomllib",
    ]
    folder = package({f"submissions/accepted/{at}.py": f"{source}\n{ADD}" for at, source in enumerate(sources)})
    assert list(verdicts(graded(folder, tmp_path / "out")).values()) == ["pass"] * 4


@needs("pypy")
def test_a_library_earns_a_python_program_no_more_time(package, tmp_path):
    limits = '{"format_version": 1, "stated": 0.2, "by_language": {"pypy": 0.2, "python": 60}}'
    files = {"problem.yaml": f"# keyvet time limits: {limits}", ".timelimit": "0.2"}
    folder = package(files | {"submissions/rejected/a.py": "if 0: import numpy\nwhile True: pass"})
    assert graded(folder, tmp_path / "out")["rejected/a.py"]["detail"].endswith("at a limit of 0.2 s")


def test_a_package_that_a_toolchain_could_read_is_refused(package, tmp_path):
    (tmp_path / "own.toml").write_text(f'[shell]\nsuffixes = [".sh"]\nrun = ["sh"]\nreadable = ["{tmp_path}"]')
    with pytest.raises(keyvet.InputError, match="where a sandboxed program could read its answers"):
        graded(package(ACCEPTED), tmp_path / "out", options=keyvet.Options(toolchains=tmp_path / "own.toml"))


@needs("pypy")
def test_a_script_on_pypy_starts_and_ends_as_it_would_by_itself(package, tmp_path):
    sources = {
        "late": "import atexit\na, b = map(int, open(0).read().split())\natexit.register(print, a + b)",
        "thread": f"import threading, time\ndef main(): time.sleep(0.01); {ADD}threading.Thread(target=main).start()",
        "main": f"import sys\nif __name__ == '__main__' and sys.argv == [__file__]:\n    {ADD}    exit()\nprint(0)",
        "fresh": f"import math\nassert not hasattr(math, 'seen')\nmath.seen = True\n{ADD}",
        "status": f"{ADD}raise SystemExit(3)",
    }
    folder = package({f"submissions/accepted/{name}.py": source for name, source in sources.items()})
    for isolation in ("auto", "landlock", "none"):
        found = graded(folder, tmp_path / isolation, options=keyvet.Options(isolation=isolation))
        failed = {name: row["detail"] for name, row in found.items() if row["verdict"] != "pass"}
        assert failed == {"accepted/status.py": "the program exited with status 3"}


@pytest.mark.parametrize(
    "files",
    [
        {"problem.yaml": f"\ufeff{CURRENT}limits:\r\n  time_limit: 2.5\r\n  memory: 256\r\n"},
        {"problem.yaml": "limits: {memory: 256}", ".timelimit": "2.5\n"},
        {"problem.yaml": "limits: {memory: 256}", "domjudge-problem.ini": "probid='a'\ntimelimit='2.5'\n"},
    ],
)
def test_stated_limits(package, files):
    task = task_in(package(files))
    assert (task.rules.time_limit, task.memory_limit_mb) == (2.5, 256)


def test_large_and_binary_files_are_compared_where_they_lie(package, tmp_path):
    numbers = "".join(f"{n}\n" for n in range(200_000))
    tests = {
        "data/secret/1.in": numbers,
        "data/secret/1.ans": numbers,
        "data/secret/2.in": b"\xff\n",
        "data/secret/2.ans": b"\xff\n",
    }
    echo = "import sys\ndata = sys.stdin.buffer.read()\nsys.stdout.buffer.write({})"
    changes = {
        "same": "data",
        "spaced": "data.replace(b'\\n', b' ')",
        "short": "data[:-7]",
        "other": "data.replace(b'\\xff', b'\\xfe')",
    }
    folder = package(
        {f"submissions/accepted/{name}.py": echo.format(change) for name, change in changes.items()}, tests
    )
    found = graded(folder, tmp_path / "out")
    assert [row["case"] and row["case"]["name"] for row in found.values()] == ["secret/2", None, "secret/1", None]
    assert found["accepted/short.py"]["case"]["expected"].endswith(f"... ({len(numbers):,} bytes)")
    assert (tmp_path / "out/observations.sqlite").stat().st_size < 2.5 * len(numbers)
    (folder / "data/secret/1.ans").write_text(numbers + "more\n")
    assert set(verdicts(graded(folder, tmp_path / "out")).values()) == {"fail"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"problem.yaml": "name: [unclosed"}, "problem.yaml is not YAML"),
        ({"problem.yaml": "- a list"}, "must hold keys"),
        ({"problem.yaml": "problem_format_version: nine"}, "unknown problem_format_version"),
        ({"problem.yaml": "limits: {time_limit: '2,5'}"}, "`time_limit` must be a number above 0.*not '2,5'"),
        ({"problem.yaml": "validator_flags: float_tolerence 1"}, "has no flag 'float_tolerence'"),
        ({"problem.yaml": "validation: custom"}, "output_validators/ holds no program"),
        ({"data/secret/c.in": "1 1\n"}, "data/secret/c.in has no data/secret/c.ans"),
        ({"problem.yaml": f"constants: {{a: {'9' * 999}}}", "include/default/a": "{{a}}" * 9999}, "once its constants"),
        ({"submissions/accepted/big.py": "#" * (9 << 20)}, "larger than 8 MB"),
    ],
)
def test_a_bad_package_is_refused_or_skipped(package, tmp_path, files, message):
    package(ACCEPTED, name="good")
    folder = package(ACCEPTED | files, name="bad").parent
    with pytest.raises(keyvet.InputError, match=f"bad: .*{message}"):
        keyvet.grade(folder, out=tmp_path / "out")
    summary = keyvet.grade(folder, out=tmp_path / "out", options=keyvet.Options(skip_bad_rows=True)).summary
    assert (summary["tasks"], len(summary["skipped_rows"])) == (1, 1)


def test_a_link_is_followed_only_within_the_package(package, tmp_path):
    folder = package(ACCEPTED)
    (folder / "data/secret/again").symlink_to("../sample")
    assert [case.name for case in task_in(folder).suites[0].files.cases][2] == "secret/again/1"
    (tmp_path / "private").write_text("private")
    (folder / "notes").symlink_to(tmp_path / "private")
    with pytest.raises(keyvet.InputError, match="notes is a link that leads out of the package"):
        task_in(folder)
    (folder / "notes").unlink()
    (folder / "notes").symlink_to(".")
    with pytest.raises(keyvet.InputError, match="leads in a circle"):
        task_in(folder)


def test_what_is_nearly_a_package_is_named(package, tmp_path):
    folder = package(ACCEPTED)
    (tmp_path / "sum.kpp").write_bytes(b"PK")
    for given, message in [
        (tmp_path, "did you mean .*problems"),
        (folder / "problem.yaml", "give the package's folder"),
        (tmp_path / "sum.kpp", "unzip it"),
    ]:
        with pytest.raises(keyvet.InputError, match=message):
            task_in(given)
