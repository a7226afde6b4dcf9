"""Checkers and input validators that are whole programs."""

import pytest

import keyvet
from tests.contests import CURRENT, graded, needs, verdicts, write_package
from tests.helpers import read_rows, write_rows

# The task is to print any two numbers with a given sum.
SPLITS = {"inputs": ["4\n", "10\n", "7\n"], "outputs": ["2 2\n", "5 5\n", "3 4\n"]}
TESTS = {
    f"data/secret/{number}.{ending}": text
    for ending, texts in (("in", SPLITS["inputs"]), ("ans", SPLITS["outputs"]))
    for number, text in enumerate(texts)
}
PROGRAMS = {"right": "print(0, input())", "wrong": "print(1, input())", "garbage": "print('no')"}
EXPECTED = {"right": "pass", "wrong": "fail", "garbage": "fail"}
ROWS = [{"task_id": "t", "program_id": name, "solution": source} for name, source in PROGRAMS.items()]
KATTIS = """import sys
if sum(map(int, input().split())) == int(open(sys.argv[1]).read()):
    sys.exit(42)
open(sys.argv[3] + "judgemessage.txt", "w").write("the sum is off " + " ".join(sys.argv[4:]))
sys.exit(43)
"""
TESTLIB_IN_PYTHON = """import sys
sys.exit(sum(map(int, open(sys.argv[2]).read().split())) != int(open(sys.argv[1]).read()))
"""
BUILD = r"""#!/bin/sh
cp check.txt made.py
printf '#!/bin/sh\nexec python3 "$(dirname "$0")/made.py" "$@"' > run
"""
# This stands in for the real header, with its order of arguments and its exit statuses.
HEADER = """#include <cstdio>
#include <cstdlib>
inline long read_from(FILE *file) { long n; if (!file || fscanf(file, "%ld", &n) != 1) exit(2); return n; }
"""
TESTLIB = """#include "testlib.h"
int main(int, char **argv) {
    FILE *output = fopen(argv[2], "r");
    return read_from(output) + read_from(output) != read_from(fopen(argv[1], "r"));
}
"""


@pytest.mark.parametrize(
    "files",
    [
        {"problem.yaml": "validation: custom\nvalidator_flags: by far", "output_validators/check.py": KATTIS},
        {
            "problem.yaml": CURRENT,
            "output_validator/check.py": KATTIS,
            "data/secret/test_group.yaml": "output_validator_args: [by, far]",
        },
        {
            "problem.yaml": "validation: custom\nvalidator_flags: by far",
            "output_validators/own/check.txt": KATTIS,
            "output_validators/own/build": BUILD,
        },
    ],
)
def test_a_package_s_checker_judges_and_says_why(tmp_path, files):
    found = graded(write_package(tmp_path / "t", files, TESTS), tmp_path / "out", programs=ROWS)
    assert verdicts(found) == EXPECTED
    assert found["wrong"]["detail"] == "the sum is off by far"
    assert found["garbage"]["detail"].startswith("the checker exited with status 1: ValueError")


def test_a_legacy_package_uses_its_checker_only_if_it_says_so(tmp_path):
    folder = write_package(tmp_path / "t", {"output_validators/check.py": KATTIS}, TESTS)
    assert graded(folder, tmp_path / "out", programs=ROWS)["right"]["verdict"] == "fail"


@pytest.mark.parametrize(
    ("checker", "why"),
    [
        ("import sys", "given the task's own answer, it exited with status 0"),
        ("import nothing", "No module named 'nothing'"),
        ("def (", "it does not build"),
        ("print 42", "it needs Python 2"),
    ],
)
def test_a_checker_that_cannot_judge_the_answers_gives_no_verdict(tmp_path, checker, why):
    folder = write_package(tmp_path / "t", {"problem.yaml": CURRENT, "output_validator/check.py": checker}, TESTS)
    for row in graded(folder, tmp_path / "out", programs=ROWS).values():
        assert row["verdict"] == "none" and why in row["detail"]


@pytest.mark.parametrize("checker", [KATTIS, TESTLIB_IN_PYTHON])
def test_a_row_s_checker_may_follow_either_convention(tmp_path, checker):
    task = {"task_id": "t", "input_output": SPLITS, "checker": checker}
    assert verdicts(graded([task], tmp_path / "out", programs=ROWS)) == EXPECTED


@needs("cpp")
def test_the_user_supplies_the_header_of_a_testlib_checker(tmp_path, fresh):
    tasks = write_rows(tmp_path / "tasks.jsonl", [{"task_id": "t", "input_output": SPLITS, "checker": TESTLIB}])
    row = graded(tasks, fresh(), programs=ROWS)["right"]
    assert row["verdict"] == "none" and "testlib.h: No such file" in row["detail"] and "--headers" in row["detail"]
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/testlib.h").write_text(HEADER)
    options = keyvet.Options(headers=tmp_path / "headers")
    assert verdicts(graded(tasks, fresh(), programs=ROWS, options=options)) == EXPECTED
    folder = write_package(tmp_path / "t", {"problem.yaml": CURRENT, "output_validator/check.cpp": TESTLIB}, TESTS)
    assert verdicts(graded(folder, fresh(), programs=ROWS, options=options)) == EXPECTED
    audited = keyvet.audit(tasks, programs=write_rows(tmp_path / "programs.jsonl", ROWS), out=fresh(), options=options)
    with pytest.raises(keyvet.InputError, match="its run was given --headers"):
        keyvet.verify(audited.out)
    assert keyvet.verify(audited.out, options=options).summary["drift"] == []
    (tmp_path / "testlib.h").write_text(HEADER)
    assert verdicts(graded(tasks, fresh(), programs=ROWS)) == EXPECTED


IN_C = '#include <stdio.h>\nint main() {{ int n; scanf("%d", &n); return n < 10 ? {} : {}; }}'


@pytest.mark.parametrize(
    "fields",
    [
        {"validator": "import sys\nsys.exit(42 if int(input()) < 10 else 43)"},
        {"validator": "INT(1, 9) NEWLINE", "validator_language": "ctd"},
        pytest.param({"validator": IN_C.format(42, 43)}, marks=needs("c")),
        pytest.param({"validator": IN_C.format(0, 3), "validator_language": "C"}, marks=needs("c")),
    ],
)
def test_a_row_s_validator_may_follow_either_convention(tmp_path, fields):
    task = {
        "task_id": "t",
        "input_output": SPLITS,
        "checker": KATTIS,
        "canonical_solution": PROGRAMS["right"],
        **fields,
    }
    [suite] = read_rows(keyvet.audit([task], out=tmp_path / "out").out / "suites.jsonl")
    assert [case["diagnosis"] for case in suite["cases"]] == ["sound", "invalid_input", "sound"]
