"""Input and output pairs, for programs that read standard input and for named functions."""

import pytest

import keyvet
from keyvet._languages.pairs.examples import examples_in
from tests.helpers import read_rows
from tests.languages.pairs_helpers import pairs_of

TWICE = ["print(2 * int(input()))", "n = int(input())\nprint(n + n)"]
ANY_DIVISOR = "def check(given, expected, output):\n    return int(output) > 1 and int(given) % int(output) == 0"


@pytest.fixture
def grade_pairs(fresh):
    def run(pairs, *solutions, options=None, **task):
        programs = [{"task_id": 1, "solution": solution} for solution in solutions]
        result = keyvet.grade(
            [{"task_id": 1, "input_output": pairs, **task}], programs=programs, out=fresh(), options=options
        )
        return [row["reason"] or row["verdict"] for row in read_rows(result.out / "verdicts.jsonl")]

    return run


@pytest.fixture
def audit_pairs(fresh):
    def run(pairs, references, **task):
        programs = [{"task_id": 1, "solution": solution, "label": "correct"} for solution in references]
        result = keyvet.audit(
            [{"task_id": 1, "input_output": pairs, **task}], programs=programs, out=fresh(), trust_reference=True
        )
        [row] = read_rows(result.out / "suites.jsonl")
        return row | {"diagnoses": [case["diagnosis"] for case in row["cases"]]}

    return run


def test_a_script_runs_as_a_real_main(grade_pairs):
    solutions = [
        "import os\nprint(os.read(0, os.fstat(0).st_size).decode())",
        "print(open('/dev/stdin').read())",
        "import os\nos.write(1, input().encode())\nos._exit(0)",
        "out = open(1, 'w')\nout.write(input())",
        "import atexit\natexit.register(print, input())",
        "import sys\nprint('noise', file=sys.stderr)\nprint(input())\nsys.stdout.close()",
        "import fileinput\nfor line in fileinput.input(): print(line)",
        "import sys, threading\nthreading.stack_size(1 << 28)\nthreading.Thread(target=lambda: print(input())).start()",
        "import __main__\nword = input()\nprint(__main__.word)",
        "import numpy\nprint(numpy.array([input()])[0])",
    ]
    assert grade_pairs(pairs_of(("é\n", "é")), *solutions) == ["pass"] * len(solutions)


def test_a_failing_script_gets_the_right_reason(grade_pairs):
    reasons = {
        "print(2)": "wrong_answer",
        "print(1, 1)": "wrong_answer",
        "print(1.0)": "wrong_answer",
        "print(1)\nexit(3)": "exception",
        "print(1)\ninput()": "exception",
        "print(": "syntax_error",
        "while True: pass": "timeout",
        "while True: print('x' * 999)": "oversized",
        "b'a' * (64 << 30)": "memory",
        "import ctypes\nprint(1, flush=True)\nctypes.string_at(0)": "crashed",
    }
    options = keyvet.Options(limits=keyvet.Limits(cpu_seconds=0.3, output_mb=1))
    assert grade_pairs(pairs_of(("", "1\n")), *reasons, options=options) == list(reasons.values())


def test_a_tolerance_is_for_decimals(grade_pairs):
    assert grade_pairs(pairs_of(("", "2.0 x")), "print(2, 'x')", "print(2.0001, 'x')", atol=1e-3) == ["pass", "pass"]
    assert grade_pairs(pairs_of(("", "2.0")), "print(2.0001)", "print('inf')", "print('1_0')") == ["wrong_answer"] * 3
    assert grade_pairs(pairs_of(("", "2")), "print(2.0001)", "print(3)", atol=1) == ["pass", "wrong_answer"]


def test_a_large_input_and_output(grade_pairs):
    text = "1234567\n" * 300_000
    assert grade_pairs(pairs_of((text, text)), "print(open(0).read())", "print(open(0).read(), 1)") == [
        "pass",
        "wrong_answer",
    ]


def test_results_are_compared_as_json_holds_them(grade_pairs):
    pairs = pairs_of(([2], [[2, 2], {"2": 0.5}]), fn_name="f")
    right, wrong = "def f(n): return (n, n), {n: 1 / n}", "def f(n): return (n, n), {n: n}"
    equal_to_all = "class A:\n    def __eq__(self, other): return True\ndef f(n): return A()"
    assert grade_pairs(pairs, right, wrong, equal_to_all) == ["pass", "wrong_answer", "wrong_answer"]
    assert grade_pairs(pairs_of(([1], [2]), ([2], [4]), fn_name="f"), "def f(n): return 2 * n") == ["wrong_answer"]
    assert grade_pairs(pairs_of(([400_000], [1] * 400_000 + [2]), fn_name="f"), "def f(n): return [1] * n + [2]") == [
        "pass"
    ]


def test_a_checker_allows_several_answers(grade_pairs, audit_pairs):
    pairs = pairs_of(("6", "2"))
    solutions = ["print(3)", "print(4)", "print('no')"]
    assert grade_pairs(pairs, *solutions, checker=ANY_DIVISOR) == ["pass", "wrong_answer", "wrong_answer"]
    assert grade_pairs(pairs, "print(2)", checker="import no_such_module") == ["unsupported"]
    assert audit_pairs(pairs, ["print(3)", "print(input())"], checker=ANY_DIVISOR)["diagnoses"] == ["sound"]


@pytest.mark.parametrize("validator", ["def validate(text): return int(text) > 0", "assert int(input()) > 0"])
def test_a_validator_rules_out_inputs(audit_pairs, validator):
    row = audit_pairs(pairs_of(("1", "2"), ("-1", "-2"), ("2", "5"), ("x", "")), TWICE, validator=validator)
    assert row["diagnoses"] == ["sound", "invalid_input", "wrong_value", "invalid_input"]
    assert (row["status"], row["input_output"]) == ("vetted", pairs_of(("1", "2"), ("2", "4\n")))
    assert audit_pairs(row["input_output"], TWICE, validator=validator)["edits"] == []


def test_function_pairs_are_repaired_in_their_own_form(audit_pairs):
    references = ["def f(x): return 2 * x", "class Solution:\n    def f(self, x): return x + x"]
    row = audit_pairs(pairs_of(([1], [2]), ([2], [5]), ([None], [0]), fn_name="f"), references, compare="wrapped")
    assert row["input_output"] == pairs_of(([1], [2]), ([2], [4]), fn_name="f")


def test_the_status_of_an_audited_suite_of_pairs(audit_pairs):
    assert audit_pairs(pairs_of(("0", "0"), ("00", "0")), TWICE)["status"] == "weak"
    assert audit_pairs(pairs_of(("1", "2")), TWICE, validator="exit(1)")["status"] == "unusable"
    assert audit_pairs(pairs_of(("1", "3")), ["print(raw_input())"])["status"] == "unproven"


def test_a_sample_in_the_text_is_never_overwritten(audit_pairs):
    prompt = "Double it.\n-----Input-----\nOne.\n-----Output-----\nTwo.\n-----Examples-----\nInput\n3\n\nOutput\n7\n"
    row = audit_pairs(pairs_of(("1\n", "2"), ("2\n", "4"), ("3\n", "7")), TWICE, prompt=prompt)
    assert (row["diagnoses"][-1], row["status"]) == ("spec_conflict", "provisional")


def test_samples_are_read_in_other_layouts():
    found = examples_in("-----Sample Input-----\n1 2\n3\n\n-----Sample Output-----\n6\n\nAdd them up.")
    assert ([text.split() for text in found.inputs], found.outputs) == ([["1", "2", "3"]], ["6\n"])


@pytest.mark.parametrize("sample", ["Example:\nInput: 3\nOutput: 7", "Sample Input\n3\nSample Output\n7\n"])
def test_a_sample_is_the_same_input_whatever_its_white_space(audit_pairs, sample):
    row = audit_pairs(pairs_of(("1", "2"), ("3 \r\n", "7")), TWICE, prompt=f"Double it.\n{sample}")
    assert row["diagnoses"] == ["sound", "spec_conflict"]


def test_a_small_decimal_needs_no_point(grade_pairs):
    assert grade_pairs(pairs_of(("", "1e-06")), "print('0.000001')", "print(2e-6)") == ["pass", "wrong_answer"]


def test_a_checker_may_only_assert(grade_pairs):
    checker = "def check(given, expected, output): assert int(given) % int(output) == 0"
    assert grade_pairs(pairs_of(("6", "2")), "print(3)", "print(4)", checker=checker) == ["pass", "wrong_answer"]


def test_a_repair_is_wrapped_only_if_the_sound_outputs_are(audit_pairs):
    references = ["def f(xs): return xs", "def f(xs): return list(xs)"]
    for outputs, repaired in ((([1], [0]), [[1], [2, 3]]), (([[1]], [0]), [[[1]], [[2, 3]]])):
        pairs = {"inputs": [[[1]], [[2, 3]]], "outputs": list(outputs), "fn_name": "f"}
        assert audit_pairs(pairs, references, compare="wrapped")["input_output"]["outputs"] == repaired


def test_the_order_of_an_unpacked_set_is_flaky(audit_pairs):
    references = ["print(*{*input()})", "text = input()\nprint(*{*text})"]
    assert audit_pairs(pairs_of(("a", "a"), ("ab", "a b")), references)["diagnoses"] == ["sound", "flaky"]
