"""The layouts of today's training data: each is read as published, judged by its own rules, and written back."""

import base64
import json
import os
import pickle
import zlib

import pyarrow
import pyarrow.parquet
import pytest

import keyvet
from keyvet import Grader, InputError, Options
from keyvet._datasets.dataset import read_dataset
from keyvet._datasets.rows import cells
from tests.datasets.public_rows import (
    FUNCTION,
    OTHER_SCRIPT,
    SAMPLES,
    SCRIPT,
    STATEMENT,
    STREAMS,
    WRONG_SCRIPT,
    packed,
    rstar,
    verl_row,
)
from tests.helpers import read_rows

ONE_JOB = Options(jobs=1)


@pytest.fixture(scope="module")
def rewards():
    with Grader(options=ONE_JOB) as grader:
        yield lambda row, *replies: [grade.reward for grade in grader.grade(row, replies)]


def labelled(sample):
    return [{"task_id": 0, "solution": source, "label": "correct"} for source in sample.right]


def shape_of(value):
    """The types in a value, through any text that holds a list or an object."""
    if isinstance(value, str):
        try:
            return "text of", shape_of(cells.decode(value))
        except ValueError:
            return "text"
    if isinstance(value, dict):
        return {key: shape_of(item) for key, item in value.items()}
    return [shape_of(value[0])] if isinstance(value, list) else type(value)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_layout_is_repaired_and_hardened_in_its_own_form(name, rewards, tmp_path):
    sample = SAMPLES[name]
    source = tmp_path / "train.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([sample.row]), source)
    assert rewards(sample.row, sample.right[0]) == [0]

    audited = keyvet.audit(source, programs=labelled(sample), out=tmp_path / "audited", options=ONE_JOB)
    hardened = keyvet.harden(
        source, programs=labelled(sample), out=tmp_path / "hardened", budget=100, max_seconds=2, options=ONE_JOB
    )
    for result, for_wrong in ((audited, 1), (hardened, 0)):
        assert result.summary["layouts"] == [sample.layout]
        copy = pyarrow.parquet.read_table(result.out / result.summary["data"])
        assert copy.schema == pyarrow.parquet.read_schema(source)
        [row] = copy.to_pylist()
        assert shape_of(row) == shape_of(sample.row)
        assert rewards(row, *sample.right, sample.wrong) == [1, 1, for_wrong]
        check_what_the_judge_needs(name, row, sample.row)


def check_what_the_judge_needs(name, row, before):
    def lengths(*columns, of=row):
        return {len(cells.decode(of[column]) if of is row else of[column]) for column in columns}

    if name.startswith("LiveCodeBench"):
        assert row["public_test_cases"] == before["public_test_cases"]
        assert json.loads(pickle.loads(zlib.decompress(base64.b64decode(row["private_test_cases"]))))
    elif name == "BigCodeBench":
        assert [line for line in row["test"].splitlines() if line.startswith("class")] == [
            "class TestCases(unittest.TestCase):"
        ]
    elif name == "ClassEval":
        assert row["test"].count("class ") == len(row["test_classes"])
    elif name.startswith("rStar"):
        assert len(lengths("inputs", "outputs", "is_synthesized")) == 1
    elif name == "OpenCodeInstruct":
        assert len(lengths("unit_tests", "tests_execution_status")) == 1
    elif name == "verl, assertions":
        assert len(lengths("assert_case", "inputs", of=json.loads(row["reward_model"]["ground_truth"]))) == 1


def test_each_judge_compares_in_its_own_way(rewards):
    def printing(name, field, expected, *printed):
        row = SAMPLES[name].row | {field: [{"input": "", "output": expected}]}
        row.pop("private_test_cases", None)
        return rewards(row, *(f"print({text!r})" for text in printed))

    assert printing("LiveCodeBench, stdin", "public_test_cases", "0.333333 2", "0.3333330 2.0", "0.3333333 2") == [1, 0]
    assert printing("open-r1 Codeforces", "official_tests", "YES Bob\r\n", "yes Bob", "YES bob") == [1, 0]
    assert printing("HardTests", "test_cases", "0.333333", "0.333333", "0.3333333") == [1, 0]
    assert printing("DeepCoder, calls", "tests", "0.333333", "0.3333333", "0.34") == [1, 0]


def test_codeforces_has_its_checker_and_no_carriage_returns(rewards):
    checker = (
        "import sys\ndef main(given, answer, output):\n"
        "    n, parts = int(open(given).read()), open(output).read().split('\\n')\n"
        "    print(100 if int(parts[0]) + int(parts[1]) == n else 0)\n"
        "if __name__ == '__main__':\n    main(*sys.argv[1:])\n    sys.exit(0)\n"
    )
    row = SAMPLES["open-r1 Codeforces"].row | {"official_tests": [{"input": "9\r\n", "output": "4\r\n5\r\n"}]}
    replies = "print('1\\n\\n8')", "print('1\\n7')", "print('one')"
    assert rewards(row | {"generated_checker": checker}, *replies) == [1, 0, 0]
    assert rewards(row, "print(4, 3 + len(open(0, 'rb').read()))") == [1]
    assert (
        rewards(row | {"input_mode": "file"}, SCRIPT) == rewards(row | {"interaction_format": "Ask."}, SCRIPT) == [None]
    )
    assert rewards(row | {"generated_tests": [{"input": "8", "output": "0"}]}, "print(4, 5)") == [0]


@pytest.mark.parametrize("as_suites", [False, True])
def test_a_file_of_generated_codeforces_tests_is_refused_with_what_to_do(as_suites):
    problem = SAMPLES["open-r1 Codeforces"].row | {"id": "852/B"}
    test = {"problem_id": "852/B", "input": "8", "output": "16", "test_case_i": 0}
    tasks, suites = ([problem], [test]) if as_suites else ([problem, test], None)
    with pytest.raises(InputError, match=r"single test of open-r1's Codeforces.*its column 'generated_tests'"):
        Grader(tasks, suites=suites, options=ONE_JOB)


def test_hardtests_takes_its_judges_from_the_file_of_tests(tmp_path):
    solutions = [{"code": code, "language": "python"} for code in (SCRIPT, OTHER_SCRIPT, "print 2")]
    problem = {"pid": "a_1", "question_content": STATEMENT, "time_limit": "2000 s", "solutions": solutions}
    kit = {
        "output_judging_function": "def check(a): return abs(int(a))\n"
        "def output_judging_function(input_str, candidate_output, reference_output):\n"
        "    return check(candidate_output) == int(reference_output)",
        "input_validator": "def validate_input(input_str): return int(input_str) <= 50",
    }
    cases = [{"input": "99\n", "output": "0\n"}, *STREAMS[:3]]
    tests = {"pid": "a_1", "test_cases_kit": kit, "mapping": {"LLMGen": [0, 1], "HackGen": [[2, 3]]}}
    result = keyvet.audit([problem], suites=[tests | {"test_cases": packed(cases)}], out=tmp_path, options=ONE_JOB)
    assert result.summary["skipped_programs"] == {"not valid Python 3": 1}
    [row] = read_rows(tmp_path / "data.jsonl")
    assert (cells.decode(row["test_cases"]), row["mapping"]) == (STREAMS[:3], {"LLMGen": [0], "HackGen": [[1, 2]]})
    with Grader([problem], suites=[row], options=ONE_JOB) as grader:
        assert [grade.reward for grade in grader.grade("a_1", ["print(-2 * int(input()))", "print(2)"])] == [1, 0]


def test_limits_are_read_in_each_sets_units():
    for name, seconds in (("CodeContests+", 2), ("open-r1 Codeforces", 1)):
        [task] = read_dataset([SAMPLES[name].row], None, None).tasks
        assert (task.rules.time_limit, task.memory_limit_mb) == (seconds, 256)


def test_a_sets_own_solution_may_return_from_a_script(tmp_path):
    early = "n = int(input())\nif n:\n    return print(2 * n)\nprint(0)"
    row = {"problem": STATEMENT, "tests": STREAMS[:3], "solutions": [early]}
    assert keyvet.audit([row], out=tmp_path, options=ONE_JOB).summary["statuses"]["provisional"] == 1
    with Grader(options=ONE_JOB) as grader:
        assert [grade.reason for grade in grader.grade(row, [early, WRONG_SCRIPT])] == ["syntax_error", None]


class Command:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def repeated(levels):
    value = ["x" * 100]
    for _ in range(levels):
        value = [value, value]
    return value


def as_cell(data):
    return base64.b64encode(zlib.compress(data)).decode()


PICKLES = {
    "a call": (lambda path: as_cell(pickle.dumps(Command(path))), "never loads"),
    "a call in the oldest protocol": (lambda path: as_cell(pickle.dumps([Command(path)], 0)), "never loads"),
    "one list many times": (lambda _: as_cell(pickle.dumps(repeated(60))), "unpacks to more"),
    "a huge index": (lambda _: as_cell(b"\x80\x04]r\xff\xff\xff\x7f." + bytes(range(20))), "damaged"),
    "a length beyond its end": (lambda _: as_cell(b"\x80\x04\x8d" + b"\xff" * 7 + b"\x0fabcdef."), "damaged"),
    "a bomb": (lambda _: as_cell(pickle.dumps(" " * 70_000_000)), "unpacks to more than its limit of 64 MiB"),
    "cut off": (lambda _: packed(STREAMS)[:-12], "damaged or cut off"),
}


@pytest.mark.parametrize("name", PICKLES)
def test_a_packed_pickle_gives_only_plain_data_within_the_limits(name, tmp_path):
    make, words = PICKLES[name]
    row = SAMPLES["LiveCodeBench, stdin"].row | {"private_test_cases": make(str(tmp_path / "ran"))}
    with pytest.raises(InputError, match=f"row 1: field 'private_test_cases' .*{words}"):
        read_dataset([row], None, None)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_may_hold_the_list_itself():
    assert cells.decode(as_cell(pickle.dumps(STREAMS))) == STREAMS


@pytest.mark.parametrize(
    "suite", [{"test": "assert merge(2) == 4"}, {"input_output": {"fn_name": "merge", "inputs": [[2]], "outputs": [4]}}]
)
def test_a_method_is_not_hidden_by_an_import_of_its_name(suite, rewards):
    solution = "from heapq import *\nclass Solution:\n    def merge(self, n): return {}"
    assert rewards({"entry_point": "merge", **suite}, solution.format("2 * n"), solution.format("n")) == [1, 0]


def test_cases_may_stand_in_one_condition_after_another(rewards, tmp_path):
    test = (
        "for row in f():\n"
        "    if row['name'] == 'a':\n        assert row['count'] == 5\n"
        "    if row['name'] == 'b':\n        assert row['count'] == 3\n"
    )
    program = "def f(): return [dict(name='a', count=5), dict(name='b', count={})]"
    assert rewards({"test": test}, program.format(3), program.format(4)) == [1, 0]
    summary = keyvet.audit([{"test": test, "canonical_solution": program.format(3)}], out=tmp_path).summary
    assert (summary["diagnoses"]["sound"], summary["changed_suites"]) == (2, 0)


def test_named_arguments_go_by_the_signature(rewards):
    row = rstar(['{"b": 1, "a": 5}', '{"a": 1, "b": 5}'], ["4", "-4"], "f") | {"starter_code": "def f(a, b):\n    "}
    assert rewards(row, "def f(a, b): return a - b", "def f(a, b): return b - a") == [1, 0]


def test_stray_columns_do_not_hide_a_rows_own_suite(rewards):
    own = {"test": "assert f(2) == 4"}
    assert rewards(own | {"problem": "Double.", "tests": "2 tests"}, FUNCTION) == [1]
    assert rewards(own | verl_row(FUNCTION), FUNCTION) == [1]


def test_a_lazy_object_of_the_prompt_is_not_loaded_before_the_suite_sets_it_up(tmp_path):
    prompt = (
        "import sys\nclass Lazy:\n    @property\n    def __class__(self): return vars(self)[str()]\n"
        "settings = sys.__dict__.setdefault('settings', Lazy())\ndef f(n):\n"
    )
    test = "settings.times = 2\nassert f(2) == 4\nassert f(3) == 6"
    row = {"prompt": prompt, "canonical_solution": "    return settings.times * n", "test": test}
    assert keyvet.audit([row], out=tmp_path, options=ONE_JOB).summary["statuses"]["provisional"] == 1
