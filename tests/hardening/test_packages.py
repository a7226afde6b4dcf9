"""Hardening a problem package from its samples, and what is written."""

import shutil

import pytest

import keyvet
from tests.contests import graded, needs, verdicts, write_package
from tests.helpers import cli, read_rows

pytestmark = needs("c")

STATEMENT = r"""\problemname{Largest gap}
\section*{Input}
The first line has an integer $n$ ($2 \le n \le 200\,000$). The second line has $n$ integers $a_i$
($|a_i| \le 2 \cdot 10^9$).
\section*{Output}
Print the largest difference between two of the numbers.
"""
SAMPLES = {
    "data/sample/1.in": "3\n5 1 5\n",
    "data/sample/1.ans": "4\n",
    "data/sample/2.in": "2\n7 9\n",
    "data/sample/2.ans": "2\n",
}
CTD = "INT(2, 200000, n) NEWLINE REP(n, SPACE) INT(-2 * 10^9, 2 * 10^9) END NEWLINE EOF\n"


def in_c(body, kind="long long"):
    return (
        f"#include <stdio.h>\nlong long a[200000];\nint main(void) {{\n    int n;\n    {kind} best = 0;\n"
        '    scanf("%d", &n);\n    for (int i = 0; i < n; i++) scanf("%lld", &a[i]);\n'
        f'    {body}\n    printf("%lld\\n", (long long) best);\n}}\n'
    )


ENDS = """long long low = a[0], high = START;
    for (int i = 0; i < n; i++) { if (a[i] < low) low = a[i]; if (a[i] > high) high = a[i]; }
    best = high - low;"""
SO_FAR = """long long low = a[0], high = a[0];
    for (int i = 1; i < n; i++) {
        if (a[i] - low > best) best = a[i] - low;
        if (high - a[i] > best) best = high - a[i];
        low = a[i] < low ? a[i] : low, high = a[i] > high ? a[i] : high;
    }"""
ALL_PAIRS = """volatile long long *b = a;
    for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) if (b[i] - b[j] > best) best = b[i] - b[j];"""
ACCEPTED = {
    "submissions/accepted/ends.c": in_c(ENDS.replace("START", "a[0]")),
    "submissions/accepted/so_far.c": in_c(SO_FAR),
}
# All but the first pass the samples and are wrong.
UNSEEN = {
    "right.py": "input()\na = list(map(int, input().split()))\nprint(max(a) - min(a))\n",
    "overflows.c": in_c(SO_FAR, "int"),
    "all_negative.c": in_c(ENDS.replace("START", "0")),
    "slow.c": in_c(ALL_PAIRS),
}
SMALL = {"budget": 150, "max_cases": 20, "max_mb": 6}


def gap_package(folder, files):
    return write_package(folder / "gap", {"problem_statement/problem.en.tex": STATEMENT, **ACCEPTED, **files}, SAMPLES)


def new_inputs(out):
    return [path.read_text() for path in sorted((out / "packages/gap/data/secret").glob("keyvet-*.in"))]


def is_valid(text):
    [n], values = [list(map(int, line.split())) for line in text.splitlines()]
    return 2 <= n == len(values) <= 200_000 and max(map(abs, values)) <= 2 * 10**9


def test_a_package_is_hardened_from_its_samples_and_can_be_checked_again(tmp_path):
    package = gap_package(tmp_path, {"input_validators/gap.ctd": CTD})
    out = keyvet.harden(package, out=tmp_path / "out", **SMALL).out
    [row] = read_rows(out / "suites.jsonl")
    inputs = new_inputs(out)
    assert (row["status"], row["search"]["added"], row["search"]["has_validator"]) == ("vetted", len(inputs), True)
    assert 10 < len(inputs) <= 18 and all(map(is_valid, inputs))
    assert {"2", "200000"} <= {text.split()[0] for text in inputs}
    assert sum(map(len, inputs)) <= row["search"]["added_bytes"] <= 6 << 20
    assert float((out / "packages/gap/.timelimit").read_text()) == row["time_limit"]
    assert not (package / "data/secret").exists()
    assert {mutant["fate"] for mutant in read_rows(out / "mutants.jsonl")} >= {"caught"}

    unseen = tmp_path / "unseen"
    unseen.mkdir()
    for name, source in UNSEEN.items():
        (unseen / name).write_text(source)
    before = verdicts(graded(package, tmp_path / "before", programs=unseen))
    after = graded(out / "packages", tmp_path / "after", programs=unseen)
    assert set(before.values()) == {"pass"}
    assert {name: row["reason"] for name, row in after.items() if row["verdict"] != "pass"} == {
        "overflows.c": "wrong_answer",
        "all_negative.c": "wrong_answer",
        "slow.c": "timeout",
    }

    assert keyvet.verify(out).summary["drift"] == []
    keyvet.harden(package, out=out, **SMALL)
    assert new_inputs(out) == inputs
    (out / "packages/gap/data/secret/keyvet-0001.ans").write_text("-1\n")
    assert "packages" in [each["name"] for each in keyvet.verify(out, programs=unseen).summary["drift"]]


def test_with_no_validator_the_statements_bounds_are_kept_and_shown(tmp_path):
    flags = ["--budget", "100", "--max-cases", "12", "--max-mb", "0.1", "--out", tmp_path / "out"]
    screen = cli("harden", gap_package(tmp_path, {}), *flags).stdout
    inputs = new_inputs(tmp_path / "out")
    assert len(inputs) > 5 and all(map(is_valid, inputs)) and sum(map(len, inputs)) < 0.1 * 2**20
    assert "no validator" in screen and "bounds.txt" in screen
    bounds = (tmp_path / "out/bounds.txt").read_text()
    assert "from the statement: 2 <= n <= 200000; -2000000000 <= a_i <= 2000000000" in bounds


def test_own_tests_stay_and_wrong_and_slow_programs_are_counted_apart(tmp_path):
    files = {
        "input_validators/gap.ctd": CTD,
        "data/secret/group/own.in": "2\n1 4\n",
        "data/secret/group/own.ans": "3\n",
        "data/secret/group/own.desc": "two numbers\n",
        ".timelimit": "0.5\n",
        **{
            f"submissions/{folder}/{number}.c": UNSEEN[name].replace("int n;", f"int n = {number};")
            for folder, name in (("wrong_answer", "all_negative.c"), ("time_limit_exceeded", "slow.c"))
            for number in range(3)
        },
    }
    result = keyvet.harden(gap_package(tmp_path, files), out=tmp_path / "out", **SMALL)
    [row] = read_rows(result.out / "suites.jsonl")
    written = result.out / "packages/gap"
    assert (written / "data/secret/group/own.desc").read_text() == "two numbers\n"
    assert (written / "data/secret/group/keyvet-0001.in").exists()
    assert row["time_limit"] == 0.5
    assert [each for each in row["survivors"] if each["kind"] == "program"] == []
    for kind in ("catch_of_wrong", "catch_of_slow"):
        assert row["measured"][kind]["k"] == row["measured"][kind]["n"] == result.summary["stdin"][kind]["n"] > 0


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"problem_statement/problem.en.tex": f"{STATEMENT} If there are several answers, print any."}, "a checker"),
        ({"data/sample/1.files/table.txt": "1\n", "problem.yaml": "problem_format_version: 2025-09\n"}, "or files"),
    ],
)
def test_a_problem_that_gains_no_case_is_named_with_the_reason(tmp_path, files, why):
    screen = cli("harden", gap_package(tmp_path, files), "--out", tmp_path / "out").stdout
    [row] = read_rows(tmp_path / "out/suites.jsonl")
    assert row["search"]["added"] == 0 and why in row["search"]["why_none"]
    assert why in " ".join(screen.split()) and "gap" in screen
    assert (tmp_path / "out/packages/gap/data/sample/2.ans").read_text() == "2\n"


def test_a_package_with_no_accepted_program_is_written_back_whole(tmp_path):
    package = gap_package(tmp_path, {})
    shutil.rmtree(package / "submissions")
    out = keyvet.harden(package, out=tmp_path / "out").out
    [row] = read_rows(out / "suites.jsonl")
    assert row["status"] == "unproven"
    assert {name: (out / "packages/gap" / name).read_text() for name in SAMPLES} == SAMPLES
