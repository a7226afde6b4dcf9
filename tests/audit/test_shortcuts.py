"""The shortcuts for plain programs and contained suites give what the plain way gives."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import keyvet
from keyvet._core.cache import Cache
from keyvet._core.tasks import Code, Task
from keyvet._execution.executor import Executor
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._sandbox.isolation import Isolation
from keyvet._sandbox.sandbox import Sandbox, choose_layers
from tests.helpers import DOUBLE, read_rows

# A program with this line takes no shortcut, and keeps its fingerprint.
NOT_CONTAINED = "import os\n"
CORRECT = [*DOUBLE, "import re\ndef f(x): return re.compile('') and x * 2"]
WRONG = [
    "def f(x): return x",
    "def f(x): return x * 1",
    "def f(x): return 2 * x if x != 3 else 7",
    "def f(x): return 2 * x if x != 3 else 8",
    "def f(x): return 2 * x if x != 2 else (each for each in 'ab')",
    "def f(x): return 2 * x if x != 4 else 1 // 0",
    "def f(x):\n    if x == [1]: x.append(1)\n    return x if x == [1, 1] else 2 * x",
    "def f(x): return 2.0 * x",
    "def f(x):\n    if x == 3: raise ValueError([x]) from KeyError()\n    return 2 * x",
    "def f(x):\n    if x == [1]: x.append(1); x[2]\n    assert x != 2, x\n    return 2 * x",
    "def g(x): return x\ndef f(x): return 2 * x if x else g",
]
CASES = [
    *(f"assert f({number}) == {2 * number}" for number in range(5)),
    "assert f(3) == 7",
    "assert f(None) == 0",
    "assert f(1 + 1) == 4",
    "assert str(f(3)) == '6'",
    "assert f(f(2)) == 8",
    "assert ____ == f(1)",
    "assert g(1) == 1",
    "items = [1]\nassert f(items) == [1, 1]\nassert items == [1]",
    "for number in range(5):\n    assert f(number) == 2 * number",
    "try:\n    f(None)\nexcept TypeError:\n    pass\nelse:\n    assert False",
]


@pytest.fixture
def sandbox():
    limits = keyvet.Limits()
    with Sandbox(choose_layers(Isolation.AUTO, limits), limits) as opened:
        yield opened


@settings(max_examples=2, phases=[Phase.generate])
@given(st.lists(st.lists(st.sampled_from(CASES), min_size=2, max_size=4), min_size=7, max_size=7))
def test_programs_are_graded_and_suites_repaired_as_with_a_new_process_for_each_run(suites):
    def results(head):
        tasks = [{"task_id": name, "entry_point": "f", "canonical_solution": head + DOUBLE[0]} for name in "ab"]
        labelled = [(source, "correct") for source in CORRECT] + [(source, "wrong") for source in WRONG]
        inputs = {
            "suites": [{"task_id": "ab"[at % 2], "test": "\n".join(cases)} for at, cases in enumerate(suites)],
            "programs": [
                {"task_id": name, "solution": head + source, "label": label}
                for name in "ab"
                for source, label in labelled
            ],
            "options": keyvet.Options(jobs=1),
        }
        with tempfile.TemporaryDirectory() as out:
            graded = keyvet.grade(tasks, **inputs, out=Path(out, "graded"))
            audited = keyvet.audit(tasks, **inputs, out=Path(out, "audited"))
            rows = read_rows(graded.out / "verdicts.jsonl"), read_rows(audited.out / "suites.jsonl")
        return rows, graded.processes + audited.processes

    assert all(analysis_of(source).traceless for source in CORRECT + WRONG)
    (quick, few), (plain, many) = results(""), results(NOT_CONTAINED)
    assert quick == plain
    assert 3 * few < many


COMPUTING = [
    "assert round(f(1.26), 1) == 2.5",
    "assert str(f(1 + 2)) == '6'",
    "assert sorted(f([2, 1])) == [1, 1, 2, 2]",
    "assert len(f(f('a' * 3))) == 12",
    "assert f([[0]] * 2)[3] == [0]",
    "assert f(2) == 1 // 0",
    "assert sum(f(0)) == 0",
    "assert 0 < f(2) < 4",
    "assert f(len) == 2",
    "assert f('a') is f('a')",
]
REFERENCES = [
    DOUBLE[0],
    "def f(x): return 2 * x if x else (each for each in (0, 0))",
    "def f(x): return map(abs, x + x) if x == [2, 1] else 2 * x",
    "def f(x): return [0] * 50_000 if x == 3 else 2 * x",
]


@settings(max_examples=3, phases=[Phase.generate])
@given(st.lists(st.lists(st.sampled_from(COMPUTING), min_size=1, max_size=3), min_size=6, max_size=6))
def test_a_suite_that_is_nearly_a_table_gives_the_verdicts_that_it_would_after_the_reference(drawn):
    def verdicts(ending):
        suites = ["\n".join([*cases, ending]) for cases in drawn]
        tasks = [{"task_id": source, "entry_point": "f", "canonical_solution": source} for source in REFERENCES]
        with tempfile.TemporaryDirectory() as out:
            keyvet.grade(
                tasks,
                suites=[{"task_id": name, "test": test} for name in REFERENCES for test in suites],
                programs=[{"task_id": name, "solution": each} for name in REFERENCES for each in REFERENCES + WRONG],
                out=out,
                options=keyvet.Options(jobs=1),
            )
            return read_rows(Path(out, "verdicts.jsonl"))

    assert verdicts("") == verdicts("unused = 0")


@pytest.mark.parametrize(
    ("last", "runs_reference"), [("", False), ("assert f('a') is not None", True), ("a = 0", True)]
)
def test_only_a_suite_that_is_nearly_a_table_is_spared_the_reference(last, runs_reference, sandbox):
    with Cache(None) as cache, Executor(sandbox, cache, Task("", entry_point="f"), Code(DOUBLE[0])) as executor:
        plan = executor.plan(f"{COMPUTING[0]}\n{last}")
        assert executor.grade(Code(DOUBLE[1]), plan).cases_run
        assert executor.needs_reference(plan) is runs_reference


def test_a_plain_program_whose_result_depends_on_an_address_is_flaky(audit):
    references = [f"def f(x): return {show}(map(abs, x))[::-1]" for show in ("str", "repr")]
    assert audit("assert f([1]) == '[1]'", references)["diagnoses"] == ["flaky"]


def test_a_suite_that_changes_a_module_without_importing_it_changes_no_later_task(fresh):
    changes = {"canonical_solution": f"import sys\n{DOUBLE[0]}", "test": "sys.setrecursionlimit(100)\nassert f(1) == 2"}
    recurses = {"canonical_solution": DOUBLE[0], "test": "def d(n): return n and d(n - 1) + 2\nassert f(200) == d(200)"}

    def last_row(*tasks):
        tasks = [{"task_id": task["test"], "entry_point": "f", **task} for task in tasks]
        return read_rows(keyvet.audit(tasks, out=fresh(), options=keyvet.Options(jobs=1)).out / "suites.jsonl")[-1]

    assert last_row(changes, recurses) == last_row(recurses)


def test_a_suite_has_all_its_memory_whatever_ran_before_it(fresh):
    test = "big = [0] * 10_000_000\ndef size(): return len(big)\nassert f(size()) == 20_000_000"
    tasks = [{"task_id": number, "entry_point": "f", "test": test} for number in range(3)]
    programs = [{"task_id": number, "solution": DOUBLE[0]} for number in range(3)]
    options = keyvet.Options(jobs=1, limits=keyvet.Limits(memory_mb=150))
    rows = read_rows(keyvet.grade(tasks, programs=programs, out=fresh(), options=options).out / "verdicts.jsonl")
    assert [row["verdict"] for row in rows] == ["pass"] * 3


def test_a_missing_name_does_not_hide_that_later_cases_need_a_shared_process(audit):
    test = "import re\nassert helper(1) == 1\nassert f(re.match('a', 'ab')) == 'a'"
    row = audit(test, ["def f(found): return found.group(0)"])
    assert (row["status"], row["diagnoses"][1:]) == ("provisional", ["sound"])


def test_a_call_that_never_ends_because_the_sandbox_denies_it_changes_no_case(audit):
    retries = (
        "import os\ndef f(x):\n    while x:\n        try: return os.popen('true') and 2\n        except OSError: pass"
    )
    options = keyvet.Options(limits=keyvet.Limits(cpu_seconds=0.04, wall_seconds=20))
    row = audit("assert f(0) is None\nassert f(1) == 2", [retries], options)
    assert row["status"] == "unproven" and "to start a process" in row["why"]


@pytest.mark.parametrize("leaves_spares", [False, True])
def test_only_an_executor_that_is_asked_to_leaves_a_process_for_the_next_task(leaves_spares, sandbox):
    with Cache(None) as cache:
        for source in DOUBLE:
            with Executor(sandbox, cache, Task("", entry_point="f"), leaves_spares=leaves_spares) as executor:
                assert executor.loads(Code(source))
        assert sandbox.children_started == (1 if leaves_spares else 2)


SLOW = "import os\ndef f(x):\n    while x and sum(os.times()[:2]) < 0.15: pass\n    return {}"


@pytest.mark.parametrize(("result", "diagnosis"), [("x", "wrong_value"), ("'a' * 2_000_000 * x or 0", "invalid_input")])
def test_a_slow_result_earns_more_time_only_if_it_could_be_an_expected_value(audit, result, diagnosis):
    references = [SLOW.format(result), SLOW.format(f"({result}) or 0")]
    options = keyvet.Options(limits=keyvet.Limits(cpu_seconds=0.04, wall_seconds=20))
    assert audit("assert f(0) == 0\nassert f(1) == 2", references, options)["diagnoses"] == ["sound", diagnosis]
