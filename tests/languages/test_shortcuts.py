"""The shortcuts for scripts, libraries and pytest files give what the plain way gives."""

import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import keyvet
from keyvet._core.cache import Cache
from keyvet._core.limits import Limits
from keyvet._core.run_options import FIRST
from keyvet._core.tasks import ProgramInput
from keyvet._guest.wire import STOP
from keyvet._languages.python.programs.static_analysis import is_repeatable_script
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.script import PythonRunner
from keyvet._languages.python.suites.frameworks import PYTEST_FIXTURES
from keyvet._sandbox.isolation import Isolation
from keyvet._sandbox.sandbox import Sandbox, choose_layers
from tests.helpers import DOUBLE, read_rows
from tests.languages.pairs_helpers import pairs_of

INPUTS = ["1\n2\n3\n", "4\n5\n6\n7\n", "8\n9\n0"]
REPEATABLE = [
    "print(input())",
    "import sys\nsys.stdout.write(sys.stdin.readline())",
    "import sys\nsys.stdout.buffer.write(b'raw')",
    "import sys\nprint(len(sys.stdin.buffer.read()))",
    "import sys\nsys.stdout.close()\nexit()",
    "import sys\nsys.stdin.close()",
    "import sys\nsys.setrecursionlimit(60)",
    "def down(n): return n and down(n - 1)\nprint(down(200))",
    "try: count += 1\nexcept NameError: count = 1\nprint(count)",
    "def add(seen=[]):\n    global last\n    last = seen.append(1)\n    return len(seen)\nprint(add())",
    "from functools import cache\n@cache\ndef first(): return input()\nprint(first())",
    "def held():\n    try: yield\n    finally: print('closed')\nwaiting = held()\nnext(waiting)",
    "words = (word for word in 'ab')\nprint(next(words))",
    "if input() == '4': quit(3)",
    "if __name__ == '__main__': exit(0)",
]
OTHERS = [
    "import math\nmath.seen = getattr(math, 'seen', 0) + 1\nprint(math.seen)",
    "from collections import Counter\nprint(hasattr(Counter, 'seen'))\nCounter.seen = 1",
    "import atexit\natexit.register(print, 'at exit')",
    "import os\nout = open(os.dup(1), 'w')\nout.write('buffered')",
    "class Last:\n    def __del__(self): print('freed')\nlast = Last()",
    "import ctypes\nctypes.CDLL(None).puts(b'from C')",
    "import sys\nprint(type(sys.stdin).__name__)",
    "from collections import Counter\ntry: '{0.__globals__[_sys].argv.absent}'.format(Counter.update)\n"
    "except AttributeError as error: print(error.obj.append(1), len(error.obj))",
]


def plain_run(script, stdin):
    with tempfile.TemporaryFile() as file:
        file.write(stdin.encode())
        file.seek(0)
        return subprocess.run(
            [sys.executable, "-IS", "-c", f"import site; site.setquit()\n{script}"],
            stdin=file,
            capture_output=True,
            text=True,
            timeout=60,
        )


def graded(tasks, programs, **limits):
    with tempfile.TemporaryDirectory() as out:
        result = keyvet.grade(
            tasks, programs=programs, out=out, options=keyvet.Options(jobs=1, limits=Limits(**limits))
        )
        return read_rows(Path(out, "verdicts.jsonl")), result.processes


@settings(max_examples=2)
@given(st.lists(st.lists(st.sampled_from(REPEATABLE * 2 + OTHERS), min_size=2, max_size=3), min_size=12, max_size=12))
def test_a_script_ends_as_under_a_new_python_for_each_input(parts):
    scripts = [*REPEATABLE, *OTHERS, *map("\n".join, parts)]
    tasks, wanted = [], []
    for number, script in enumerate(scripts):
        runs = [plain_run(script, stdin) for stdin in INPUTS]
        pairs = pairs_of(*((stdin, run.stdout) for stdin, run in zip(INPUTS, runs, strict=True)))
        tasks.append({"task_id": number, "input_output": pairs, "compare": "exact"})
        wanted.append("fail" if any(run.returncode for run in runs) else "pass")
    rows, _ = graded(tasks, [{"task_id": number, "solution": script} for number, script in enumerate(scripts)])
    assert [(script, row["verdict"]) for script, row in zip(scripts, rows, strict=True)] == list(
        zip(scripts, wanted, strict=True)
    )


def test_only_a_script_that_can_leave_nothing_behind_keeps_its_process():
    assert all(map(is_repeatable_script, REPEATABLE))
    assert not any(map(is_repeatable_script, OTHERS))
    task = {"task_id": 1, "input_output": pairs_of(*((stdin, stdin[0]) for stdin in INPUTS))}
    runs = [graded([task], [{"task_id": 1, "solution": f"import {name}\nprint(input())"}]) for name in ("sys", "os")]
    assert [row["verdict"] for [row], _ in runs] == ["pass", "pass"]
    assert runs[1][1] - runs[0][1] == len(INPUTS) - 1


@pytest.mark.parametrize(
    ("ending", "reason"),
    [("while True: pass", "timeout"), ("while True: print('x' * 999)", "oversized"), ("[0] * 10**10", "memory")],
)
def test_each_input_of_a_repeated_script_has_its_limits(ending, reason):
    task = {"task_id": 1, "input_output": pairs_of(("1", "1"), ("2", "2"))}
    [row], _ = graded([task], [{"task_id": 1, "solution": f"print(n := input())\nif n == '2':\n    {ending}"}])
    assert (row["reason"], row["case"]["line"]) == (reason, 2)


def test_what_typing_remembers_of_a_script_is_freed_between_inputs():
    script = "from typing import List\nclass Node: data = bytes(300_000_000)\nList[Node]\nprint(input())"
    task = {"task_id": 1, "input_output": pairs_of(*((str(number), str(number)) for number in range(8)))}
    runs = [graded([task], [{"task_id": 1, "solution": each}]) for each in (script, "print(input())")]
    assert runs[0] == runs[1]


@pytest.fixture
def sandbox():
    with Sandbox(choose_layers(Isolation.AUTO, Limits()), Limits()) as opened:
        yield opened


@pytest.fixture
def run_script(sandbox):
    with Cache(None) as cache:
        yield lambda script, stdin: PythonRunner(script, sandbox, cache.texts).execute(
            ProgramInput(stdin), Limits(), FIRST
        )


def test_an_input_is_not_charged_for_those_before_it(sandbox, run_script):
    script = "for _ in range(int(input())): pass\nif input():\n    held = (lambda: (yield))()"
    before = sum(run_script(script, "100000\n\n").seconds for _ in range(30))
    assert run_script(script, "0\nlast").seconds < before / 2
    assert sandbox.children_started < 10


@pytest.mark.parametrize("lost", ["child", "server"])
def test_a_script_whose_waiting_process_has_gone_gets_another(lost, sandbox, run_script):
    assert run_script("print(input())", "1").output == b"1\n"
    [child] = sandbox._kept
    if lost == "child":
        child.server.report(STOP, child._token)
    else:
        child.server.interrupt()
        assert sandbox.retry_if_killed(lambda: run_script("print(0)", "")).output == b"0\n"
    assert run_script("print(input())", "2").output == b"2\n"


def test_a_library_that_does_not_fit_in_memory_fails_every_program():
    programs = [{"task_id": 1, "solution": f"import numpy\nprint(input())  # {number}"} for number in range(4)]
    rows, _ = graded([{"task_id": 1, "input_output": pairs_of(("1", "1"))}], programs, memory_mb=64)
    assert [row["verdict"] for row in rows] == ["fail"] * 4


def test_forks_of_a_server_that_has_numpy_share_nothing():
    script = (
        "import numpy\nprint(hasattr(numpy, 'seen'), numpy.geterr()['over'])\nnumpy.seen = numpy.seterr(over='raise')"
    )
    task = {"task_id": 1, "input_output": pairs_of(*((str(number), "False warn") for number in range(5)))}
    [row], _ = graded([task], [{"task_id": 1, "solution": script}])
    assert row["verdict"] == "pass"


@given(st.binary() | st.text().map(str.encode), st.text(st.characters()))
def test_long_texts_are_encoded_and_read_as_any_value_is(printed, stdin):
    assert encoding.encode_printed(printed) == encoding.encode(printed.decode(errors="replace"))
    assert requests.stdin_of(requests.for_stdin(f"{stdin}\ud800")) == f"{stdin}\ud800"
    assert requests.stdin_of(requests.for_stdin(stdin)) == stdin


LONG_ENDS = ["", "\n", " x", " y", "é", "?", "\ud800", "\udc80", "\ufffd", '"\\\0']


@settings(max_examples=2, phases=[Phase.generate])
@given(st.lists(st.tuples(*[st.sampled_from(LONG_ENDS)] * 2), min_size=12, max_size=12))
def test_a_long_answer_is_judged_as_a_short_one_is(ends):
    """Each task has an answer's end, and a reply that prints the other, with any surrogate in each of two ways."""
    ends = [*((end, end) for end in LONG_ENDS), *ends]

    def verdicts(start):
        tasks, programs = [], []
        for number, (expected, printed) in enumerate(ends):
            pairs = pairs_of((start, start + expected), (f"{start}b", f"{start}b{expected}"))
            tasks.append({"task_id": number, "input_output": pairs})
            for data in {printed.encode(errors=how) for how in ("surrogatepass", "replace")}:
                source = f"import sys\nsys.stdout.buffer.write(input().encode() + {data})"
                programs.append({"task_id": number, "solution": source})
        with keyvet.Grader(tasks, options=keyvet.Options(jobs=1)) as grader:
            grades = grader.grade([each["task_id"] for each in programs], [each["solution"] for each in programs])
        return [grade.verdict for grade in grades], [row["verdict"] for row in graded(tasks, programs)[0]]

    short = verdicts("a")
    assert verdicts("a" * 2000) == short
    assert short[0] == short[1]


@pytest.mark.parametrize("huge", ["1 << 5_000_000", "1 << 500_000", "'x' * 2_000_000", "[0] * 1_000_000"])
def test_a_result_too_large_to_keep_is_judged_as_in_a_suites_process(huge, grade):
    tests = ["assert f() == 1", "assert f() != [0]", "assert f()", "assert not f()", "assert f() is None"]
    for test, verdict in zip(tests, ["fail", "pass", "pass", "fail", "fail"], strict=True):
        assert grade(test, f"def f(): return {huge}")["verdict"] == verdict


TESTS = [
    "def test_{}():\n    assert f(1) == 2",
    "def test_{}():\n    assert f(2) == 5",
    "def test_{}():\n    assert f(0.1) == pytest.approx(0.2)",
    "def test_{}():\n    with pytest.raises(TypeError):\n        f(None)",
    "def test_{}():\n    with pytest.raises(ValueError):\n        f(3)",
    "def test_{}():\n    if f(3) != 6:\n        pytest.fail('no')",
    "def test_{}():\n    raise unittest.SkipTest",
    "def test_{}():\n    if f(1) == 1:\n        raise unittest.SkipTest",
    "def test_{}():\n    sys.exit(0)",
    "def test_{}():\n    return f(1)",
    "def test_{}():\n    assert absent == 1",
    "def test_{}(value=2):\n    assert f(value) == 4",
    "def test_same():\n    assert f({0}) == 2 * {0}",
    "test_{} = [1, 2]",
    "def setup_function():\n    assert f({0}) == 2 * {0}",
]


def audited_and_graded(suites, head, ending):
    """The cases of each suite, made of these parts, and the verdicts of a right program and two wrong ones."""
    last = "def test_last():\n    assert f(4) == pytest.approx(8)\n"
    texts = ["\n".join([head, *(each.format(at) for at, each in enumerate(suite)), last, ending]) for suite in suites]
    task = {"task_id": 1, "entry_point": "f", "canonical_solution": DOUBLE[0]}
    given = {"suites": [{"task_id": 1, "test": text} for text in texts], "options": keyvet.Options(jobs=1)}
    given["programs"] = [{"task_id": 1, "solution": DOUBLE[1], "label": "correct"}]
    with tempfile.TemporaryDirectory() as out:
        keyvet.audit([task], **given, out=Path(out, "audited"))
        given["programs"][:0] = [{"task_id": 1, "solution": f"def f(x): return {each}"} for each in ("x", "2 / x")]
        keyvet.grade([task], **given, out=Path(out, "graded"))
        cases = [row["cases"] for row in read_rows(Path(out, "audited/suites.jsonl"))]
        return cases, read_rows(Path(out, "graded/verdicts.jsonl"))


NEW_PYTEST = "import os  # so that a new PYTEST must run it"


@settings(max_examples=2, phases=[Phase.generate])
@given(st.lists(st.lists(st.sampled_from(TESTS), min_size=1, max_size=3), min_size=8, max_size=8))
def test_plain_test_functions_end_as_under_pytest(suites):
    head = "import sys, unittest\nimport pytest\n"
    assert audited_and_graded(suites, head, "") == audited_and_graded(suites, head, NEW_PYTEST)


WITH_FIXTURES = [
    "@pytest.fixture\ndef two(): return f(1)\ndef test_{}(two):\n    assert two == 2",
    "def test_{}(two):\n    assert f(two) == 4",
    "@pytest.fixture(scope='session')\ndef seen(): return []\ndef test_{}(seen):\n"
    "    seen.append(1)\n    assert f(len(seen)) == 2",
    "@pytest.fixture(autouse=True, scope='module')\ndef after():\n    yield\n    assert f(3) == 6",
    "@pytest.fixture(autouse=True, scope='session')\ndef broken():\n    assert f(1) == 3",
    "@pytest.mark.parametrize('x, y', [(1, 2), pytest.param(0, 0, id='a'), (2, 5)])\ndef test_{}(x, y):\n"
    "    assert f(x) == y",
    "@pytest.mark.parametrize('x', [])\ndef test_{}(x):\n    assert f(x)",
    "@pytest.mark.parametrize('x, y', [(1,)])\ndef test_{}(x):\n    assert f(x)",
    "class Test{}:\n    def setup_method(self): f(0)\n    def test_it(self):\n        print('a')\n"
    "        assert f(2) == 4",
    "def test_{}():\n    with pytest.raises(TypeError, match='other'):\n        f(None)",
    "def test_{}():\n    yield f(1)",
    "@pytest.mark.parametrize('x', ['\\udc80', '\\ud800'])\ndef test_{}(x):\n    print(x)\n    assert f(1) == 2",
    "def test_{}(x=1):\n    if f(x) == 1:\n        raise KeyboardInterrupt",
    "def test_{}(tmp_path):\n    assert f(tmp_path.is_dir()) == 2",
    "@pytest.mark.skipif('config.pluginmanager.unregister(name=\"python\") is None')\ndef test_{}():\n    f(1)",
]


def test_suites_that_share_a_pytest_end_as_under_a_new_one():
    parts = random.Random(0).sample(WITH_FIXTURES, len(WITH_FIXTURES))
    suites = [parts[at : at + 2] for at in range(0, len(parts), 2)]
    assert audited_and_graded(suites, "import pytest", "") == audited_and_graded(suites, "import pytest", NEW_PYTEST)


def test_only_a_suite_that_cannot_reach_into_pytest_keeps_its_process():
    def processes(part):
        task = {"task_id": 1, "entry_point": "f", "test": f"import pytest\n{WITH_FIXTURES[0].format(0)}\n{part}"}
        rows, started = graded([task], [{"task_id": 1, "solution": each} for each in DOUBLE[:2]])
        assert [row["verdict"] for row in rows] == ["pass", "pass"]
        return started

    reaching = [
        "def test_it(request): pass",
        "def pytest_generate_tests(metafunc): pass",
        "def setup_module(module): pass",
        "from pytest import mark",
        "@pytest.fixture(scope=lambda **_: 'module')\ndef other(): pass",
    ]
    assert processes("") < min(map(processes, reaching))


def test_every_fixture_of_pytests_own_is_known(tmp_path):
    command = [sys.executable, "-m", "pytest", "--fixtures", "-q", "-p", "no:cacheprovider"]
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    listed = subprocess.run(command, cwd=tmp_path, env=alone, capture_output=True, text=True, timeout=60).stdout
    names = re.findall(r"^(\w+).* -- ", listed, re.MULTILINE)
    assert "capsys" in names
    assert [name for name in names if not PYTEST_FIXTURES.fullmatch(name)] == []
