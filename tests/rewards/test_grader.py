"""`keyvet.Grader`: its rewards, the inputs that it takes, and the life of its workers."""

import asyncio
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import keyvet
from keyvet import Grader, InputError, KeyvetError, Limits, Options
from tests.execution import processes
from tests.execution.processes import wait_until
from tests.helpers import DOUBLE, code, write_rows

QUICK = Options(jobs=2, limits=Limits(cpu_seconds=0.1))
TASK = {"test": "".join(f"assert f({x}) == {2 * x}\n" for x in range(4))}
RIGHT, WRONG = DOUBLE[0], "def f(x): return x * x"
SLEEPS = "import time\ndef f(x):\n    time.sleep(60)"


@pytest.fixture(scope="module")
def grader():
    with Grader(options=QUICK) as warm:
        yield warm


@pytest.fixture(scope="module")
def sharing():
    with Grader(share=True, options=QUICK) as warm:
        yield warm


def rewards(grader, tasks, replies):
    return [grade.reward for grade in grader.grade(tasks, replies)]


def children(pid="self"):
    return set(processes.children(pid))


def test_raw_replies_get_rewards_in_order(grader):
    fenced = f"Here you go:\n```python\n{RIGHT}\nprint(f(input()))\n```\nDone."
    chat = [{"role": "assistant", "content": WRONG}, {"role": "assistant", "content": [{"text": fenced}]}]
    replies = [fenced, WRONG, "", "I cannot.", [*chat, {"role": "tool", "content": "ok"}], WRONG, "\0\ud800"]
    assert rewards(grader, TASK, replies) == [1, 0, 0, 0, 1, 0, 0]
    assert grader.grade(TASK, []) == []


def test_a_grade_says_what_failed(grader):
    [grade] = grader.grade(TASK, [WRONG])
    assert (grade.verdict, grade.reason, grade.case["input"], grade.case["got"]) == (
        "fail",
        "wrong_answer",
        "f(1)",
        "1",
    )


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("def f(x):\n    while True: pass", "timeout"),
        ("def f(x): return bytearray(1 << 40)", "memory"),
        ("import os\ndef f(x): os._exit(0)", "crashed"),
        ("import sys\nsys.exit(0)\ndef f(x): pass", "exception"),
        ("class A:\n    def __eq__(self, other): return True\ndef f(x): return A()", "wrong_answer"),
        (RIGHT + "#" * (1 << 20), "oversized"),
        ("X = " + "+".join("1" * 1500) + "\n" + WRONG, "wrong_answer"),
        ("X = " + "-" * 1500 + "1\n" + WRONG, "wrong_answer"),
    ],
    ids=lambda value: value[:12],
)
def test_what_a_reply_brings_on_is_a_zero(grader, reply, reason):
    [grade] = grader.grade(TASK, [reply])
    assert (grade.reward, grade.reason) == (0, reason)


def test_every_case_counts(grader, sharing):
    task = {
        "input_output": {"inputs": [[x] for x in range(200)], "outputs": [2 * x for x in range(200)], "fn_name": "f"}
    }
    late = "def f(x): return 2 * x if x < 199 else 0"
    assert rewards(grader, task, [late, RIGHT]) == [0, 1]
    assert rewards(sharing, task, [late, RIGHT]) == [199 / 200, 1]


ROWS = "[(0, 0), (1, 2), (2, 4), (3, 6)]"


@pytest.mark.parametrize(
    "test",
    [
        TASK["test"],
        f"for x, y in {ROWS}:\n    assert f(x) == y",
        "def same(x, y):\n    assert f(x) == y\n" + "".join(f"same({x}, {2 * x})\n" for x in range(4)),
        f"def same(x, y):\n    assert f(x) == y\nfor x, y in {ROWS}:\n    same(x, y)",
        "def check(candidate):\n" + "".join(f"    y = candidate({x})\n    assert y == {2 * x}\n" for x in range(4)),
        f"import pytest\n@pytest.mark.parametrize('x, y', {ROWS})\ndef test_it(x, y):\n    assert f(x) == y",
    ],
    ids=["flat", "loop", "helper", "helper in a loop", "check", "parametrize"],
)
def test_the_share_is_of_all_cases_however_they_are_written(sharing, test):
    dies = "import os\ndef f(x): return 2 * x if x else os._exit(0)"
    replies = [RIGHT, WRONG, dies, "def f(x): return", "def f(x): 1 / 0", "def g(x): return 2 * x"]
    assert rewards(sharing, {"entry_point": "f", "test": test}, replies) == [1, 0.5, 0.75, 0, 0, 0]


def test_the_share_of_a_script(sharing):
    task = {"input_output": {"inputs": ["0", "1", "2", "3"], "outputs": ["0", "2", "4", "6"]}}
    assert rewards(sharing, task, ["print(int(input()) ** 2)", "print(int(input()) * 2)", "exit()"]) == [0.5, 1, 0]


def test_a_program_that_keeps_going_over_its_limits_loses_its_other_cases(sharing):
    task = {"test": "".join(f"assert f({x}) == 0\n" for x in range(20))}
    replies = [f"def f(x): return len(bytearray((x < {hogs}) << 40))" for hogs in (9, 10)]
    assert rewards(sharing, task, replies) == [11 / 20, 0]


def test_a_case_that_cannot_fail_earns_no_share(sharing):
    free = "assert True, 'first'\nassert 1 + 1 == 2\nassert f(1) == f(1)\n"
    assert rewards(sharing, {"test": free + TASK["test"]}, [RIGHT, WRONG, "def f(x): pass"]) == [1, 0.5, 0]


def test_messages_may_be_arrays_and_hold_reasoning(grader):
    prompt = numpy.array([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "def f(x):\n"}])
    parts = numpy.array([{"type": "thinking", "text": "Let me see"}, {"type": "text", "text": "    return 2 * x"}])
    reply = numpy.array([{"role": "assistant", "content": parts}])
    assert rewards(grader, TASK | {"prompt": prompt}, [reply]) == [1]


def test_a_row_of_a_mixed_table_keeps_its_layout(grader):
    gaps = dict.fromkeys(("test_list", "problem_id", "base_input")) | {"input_output": dict.fromkeys(("inputs", "fn"))}
    apps = {"problem_id": 1, "input_output": {"inputs": [[4]], "outputs": [2], "fn_name": "f"}}
    rows = [gaps | apps, gaps | {"test_list": ["assert f(2) == 4"]}]
    assert rewards(grader, rows, ["def f(x: List): return math.isqrt(x)", RIGHT]) == [1, 1]


def test_a_reply_may_lean_on_the_code_that_its_prompt_quotes(grader):
    quoted = "from typing import List\ndef half(x): return x // 2\ndef f(x: List):\n    pass\nassert f(1) == 2\n"
    prompt = f"<|im_start|>user\nFinish it:\n```python\n{quoted}```<|im_end|>\n"
    task = {"prompt": prompt, "entry_point": "f", "test": "assert half(f(3)) == 3"}
    assert rewards(grader, task, ["def f(x: List): return 2 * x", RIGHT, WRONG, "No."]) == [1, 1, 0, 0]


def test_tested_functions_may_come_in_blocks_of_their_own(grader):
    task = {"test": TASK["test"] + "assert g(4) == 2"}
    replies = [f"First:\n```python\n{RIGHT}\n```\nThen:\n```python\ndef g(x): return x {op} 2\n```" for op in "/*"]
    assert rewards(grader, task, replies) == [1, 0]


def test_a_check_with_no_entry_point_says_so(grader):
    [grade] = grader.grade({"test": "def check(candidate):\n    assert candidate(1) == 2"}, [RIGHT])
    assert grade.reward is None
    assert "entry_point" in grade.detail


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ({"test": ""}, "no_case"),
        ({"test": None}, "no_case"),
        ({"test": "assert f(1) =="}, "broken_suite"),
        ({"input_output": {"inputs": ["1"]}}, "unsupported"),
    ],
)
def test_a_key_that_cannot_judge_gives_no_verdict(sharing, task, reason):
    assert {(each.reward, each.reason) for each in sharing.grade(task, [RIGHT, WRONG])} == {(None, reason)}


@pytest.mark.parametrize(
    ("tasks", "replies", "words"),
    [
        (TASK, RIGHT, "must be a list"),
        (TASK, [RIGHT, None], "reply 2 must be text"),
        ([TASK], [RIGHT, WRONG], "1 tasks for 2 replies"),
        ("t", [RIGHT], "given no tasks"),
        ([TASK, {"tests": "assert f(1)"}], [RIGHT, RIGHT], "reply 2: it has no 'test'.*fields"),
        ({"input_output": "{"}, [RIGHT], "reply 1: field 'input_output'"),
        ({"test": b"assert f(1)"}, [RIGHT], "holds a bytes"),
    ],
)
def test_bad_input_is_named(grader, tasks, replies, words):
    with pytest.raises(InputError, match=words):
        grader.grade(tasks, replies)


def test_it_uses_the_suites_that_an_audit_wrote(tmp_path):
    tasks = [
        {"task_id": 7, "prompt": "def f(x):\n", "canonical_solution": "    return 2 * x", "test": "assert f(1) == 3"}
    ]
    suites = [{"task_id": 7, "test": test} for test in ("assert f(2) == 5", "assert True", "assert f(3) == 6")]
    programs = [{"task_id": 7, "solution": DOUBLE[1], "label": "correct"}]
    out = keyvet.audit(tasks, suites=suites, programs=programs, out=tmp_path / "out").out
    options = Options(jobs=1, skip_bad_rows=True)
    with Grader(write_rows(tmp_path / "tasks.jsonl", tasks), suites=out / "suites.jsonl", options=options) as grader:
        named = [7, "7", numpy.int64(7), tasks[0], 7, 8]
        grades = grader.grade(named, [*["    return x + x"] * 4, WRONG, RIGHT])
    assert [grade.reward for grade in grades] == [1, 1, 1, 1, 0, None]
    assert grades[-1].reason == "bad_task"


def test_threads_and_coroutines_each_get_their_own_rewards(grader):
    def batch(n):
        return {"test": f"assert f(1) == {n}"}, [f"def f(x): return {value}" for value in range(8)]

    async def together():
        return await asyncio.gather(*(grader.grade_async(*batch(n)) for n in range(8)))

    with ThreadPoolExecutor(8) as threads:
        from_threads = threads.map(lambda n: grader.grade(*batch(n)), range(8))
        for grades in (asyncio.run(together()), from_threads):
            assert [[grade.reward for grade in each] for each in grades] == numpy.eye(8).tolist()


def test_the_event_loop_runs_meanwhile_and_can_cancel(grader):
    async def impatient():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(grader.grade_async(TASK, [SLEEPS]), 0.05)
        return await grader.grade_async(TASK, [RIGHT])

    assert asyncio.run(impatient())[0].reward == 1


def test_cancelling_ends_the_work_under_way(caplog):
    async def impatient(grader):
        waiting = asyncio.ensure_future(grader.grade_async(TASK, [SLEEPS]))
        await asyncio.to_thread(wait_until, lambda: any(map(children, children() - before)))
        [worker] = children() - before
        waiting.cancel()
        await asyncio.to_thread(wait_until, lambda: worker not in children())

    before = children()
    with Grader(options=Options(jobs=1)) as grader:
        asyncio.run(impatient(grader))
        assert rewards(grader, TASK, [RIGHT]) == [1]
    assert not caplog.text


def test_a_fork_and_a_pickle_get_workers_of_their_own(grader):
    assert rewards(grader, TASK, [RIGHT]) == [1]
    done = threading.Event()

    def keep_busy():
        while not done.is_set():
            assert rewards(grader, TASK, [RIGHT, WRONG]) == [1, 0]

    with ThreadPoolExecutor(1) as threads:
        busy = threads.submit(keep_busy)
        if (pid := os.fork()) == 0:
            try:
                signal.alarm(60)
                is_right = rewards(grader, TASK, [WRONG]) == [0]
                grader.close()
                os._exit(0 if is_right else 1)
            finally:
                os._exit(2)
        status = os.waitpid(pid, 0)[1]
        done.set()
        busy.result()
    assert status == 0
    with pickle.loads(pickle.dumps(grader)) as copy:
        assert rewards(copy, TASK, [RIGHT]) == [1]


def test_a_fault_of_ours_is_retried_and_is_never_a_zero(monkeypatch, caplog):
    before = children()
    with Grader(options=Options(jobs=1)) as grader:
        assert rewards(grader, TASK, [RIGHT]) == [1]
        [worker] = children() - before
        [fork_server] = children(worker)
        os.kill((children(fork_server) or {fork_server}).pop(), signal.SIGKILL)
        assert rewards(grader, TASK, [DOUBLE[1], RIGHT, WRONG, WRONG + " + 0"]) == [1, 1, 0, 0]

        [worker] = children() - before
        os.kill(worker, signal.SIGKILL)
        with monkeypatch.context() as patched:
            patched.setattr(sys, "executable", "/bin/false")
            [grade] = grader.grade(TASK, [WRONG])
        assert (grade.reward, grade.verdict, grade.reason) == (None, "none", "keyvet_fault")
        assert "no verdict" in caplog.text
        assert rewards(grader, TASK, [RIGHT]) == [1]
    assert children() == before


def test_closing_ends_the_work_under_way():
    before, grader = children(), Grader(options=Options(jobs=1))
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(grader.grade, TASK, [SLEEPS, SLEEPS + "#"])
        wait_until(lambda: any(map(children, children() - before)))
        grader.close()
        with pytest.raises(KeyvetError, match="closed"):
            waiting.result()
    with pytest.raises(KeyvetError, match="closed"):
        grader.grade(TASK, [RIGHT])
    assert children() == before


def test_a_dropped_grader_ends_its_workers():
    before, grader = children(), Grader()
    assert rewards(grader, TASK, [RIGHT]) == [1]
    del grader
    gc.collect()
    wait_until(lambda: children() == before)
    assert children() == before


def test_a_script_needs_no_guard_and_no_closing():
    script = f"""
        import socket, keyvet
        socket.setdefaulttimeout(0.01)
        grader = keyvet.Grader()
        print(grader.grade({TASK!r}, [{RIGHT!r}])[0].reward)
    """
    done = subprocess.run([sys.executable, "-W", "error", "-c", code(script)], capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"1.0\n", b"")
