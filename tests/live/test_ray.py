"""keyvet on a real cluster of two nodes, beside the same runs on this machine."""

import json
import shutil
import signal
import sys
from importlib.util import find_spec
from itertools import accumulate

import pytest

import keyvet

if not (find_spec("ray") and find_spec("psutil")):
    pytest.skip("ray and psutil are not both installed", allow_module_level=True)

from tests.live.ray_cluster import ADDRESS, HEAD, SECOND, Cluster, is_alive, kill, until, why_no_namespace

if why := why_no_namespace():
    pytest.skip(why, allow_module_level=True)

AT_WORK = "ray::KeyvetWorker.work"
FUNCTIONS = ["def f(x): return 2 * x", "def f(x): return x + x", "def f(x): return x * 2 + 0"]
SCRIPTS = ["print(2 * int(input()))", "n = int(input())\nprint(n + n)"]
PYTEST = """import pytest
@pytest.mark.parametrize("x, y", [(1, 2), (2, 5), (3, 6)])
def test_f(x, y):
    assert f(x) == y
"""
SUM_CPP = """#include <cstdio>
int main() {
    TYPE total = 0;
    for (int number; std::scanf("%d", &number) == 1;) std::printf("%lld\\n", (long long) (total += number));
}
"""
SUM_PYTHON = "import itertools\nprint(*itertools.accumulate(map(int, input().split())), sep='\\n')"
TOOLS = "g++", "pypy3"
# Its connection is its own, and must still be there at the end.
CALLER = """
import json, sys, ray, keyvet
address, calls = json.loads(sys.argv[1])
ray.init(address)
options = keyvet.Options(ray=address)
results = [getattr(keyvet, command)(**arguments, options=options) for command, arguments in calls]
print(json.dumps([ray.is_initialized(), [each.processes for each in results], results[-1].summary]))
"""


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    try:
        cluster.start_nodes()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def folder(cluster, request):
    folder = cluster.files / request.node.originalname
    folder.mkdir(exist_ok=True)
    return folder


def write_inputs(folder, **inputs):
    for kind, rows in inputs.items():
        (folder / f"{kind}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {kind: str(folder / f"{kind}.jsonl") for kind in inputs}


def mixed_inputs(folder):
    def programs(task_id, right, wrong):
        labelled = [*((each, "correct") for each in right), *((each, "wrong") for each in wrong)]
        return [{"task_id": task_id, "solution": source, "label": label} for source, label in labelled]

    wrong = ["def f(x): return x * x", "def f(x): return abs(2 * x)", "def f(x): return '\\ud800'"]
    return write_inputs(
        folder,
        tasks=[{"task_id": "asserts", "entry_point": "f"}, {"task_id": "pytest", "entry_point": "f"}, {"task_id": 3}],
        suites=[
            {"task_id": "asserts", "test": "assert f(1) == 2  # é\nassert f(4) == 9\nassert f(0.5) == 1.0"},
            {"task_id": "pytest", "test": PYTEST},
            {"task_id": 3, "input_output": {"inputs": ["1\n", "2\n", "5\n"], "outputs": ["2\n", "5\n", "10\n"]}},
        ],
        programs=[
            *programs("asserts", FUNCTIONS, wrong),
            *programs("pytest", FUNCTIONS, wrong),
            *programs(3, SCRIPTS, ["print(int(input()) + 1)"]),
        ],
    )


def slow_inputs(folder, count, seconds):
    """One batch for each task, long enough to be caught under way."""
    slow = f"import time\ndef f(x):\n    time.sleep({seconds})\n    return 2 * x"
    return write_inputs(
        folder,
        tasks=[{"task_id": n, "entry_point": "f", "test": f"assert f({n}) == {2 * n}"} for n in range(count)],
        programs=[{"task_id": n, "solution": each} for n in range(count) for each in (slow, "def f(x): return 2")],
    )


def write_package(folder):
    """A package of running totals. One of its answers is wrong, and another takes several chunks to send."""
    files = {
        "problem.yaml": "problem_format_version: 2025-09\nname: Totals\nlimits:\n  time_limit: 5\n",
        "submissions/accepted/wide.cpp": SUM_CPP.replace("TYPE", "long long"),
        "submissions/accepted/totals.py": SUM_PYTHON,
        "submissions/wrong_answer/narrow.cpp": SUM_CPP.replace("TYPE", "unsigned"),
    }
    for name, count in (("sample/1", 3), ("secret/1", 1000), ("secret/2", 400_000)):
        files[f"data/{name}.in"] = " ".join(map(str, range(count))) + "\n"
        files[f"data/{name}.ans"] = "".join(f"{total}\n" for total in accumulate(range(count)))
    files["data/secret/3.in"], files["data/secret/3.ans"] = "1 " * 2000 + "\n", "1\n" * 2000
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def start_command(cluster, *arguments):
    return cluster.start([sys.executable, "-m", "keyvet", *arguments, "--ray", ADDRESS, "--json"])


def start_grading(cluster, inputs, out, *flags, address=ADDRESS, environment=None):
    arguments = [inputs["tasks"], "--programs", inputs["programs"], "--out", out, "--ray", address, "--json", *flags]
    return cluster.start([sys.executable, "-m", "keyvet", "grade", *arguments], environment)


def outcome(started):
    printed, said = started.communicate(timeout=600)
    return started.returncode, printed, said


def files_in(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != "observations.sqlite"]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def caught_mid_batch(node):
    """A worker, frozen inside a batch while a program runs in its sandbox; and that sandbox's processes."""
    for worker in node.workers(AT_WORK):
        worker.suspend()
        sandbox = worker.children(recursive=True)
        if len(sandbox) >= 2 and worker in node.workers(AT_WORK):
            return worker, sandbox
        worker.resume()
    return None


def test_every_command_writes_the_same_files_as_here(cluster, folder):
    inputs, commands = mixed_inputs(folder), {"grade": {}, "audit": {}, "harden": {"budget": 100}}
    calls = [(name, {**inputs, **more, "out": str(folder / name)}) for name, more in commands.items()]
    calls += [calls[-1], ("verify", {"folder": str(folder / "audit")})]
    caller = cluster.start([sys.executable, "-c", CALLER, json.dumps([ADDRESS, calls])])
    for name, more in commands.items():
        getattr(keyvet, name)(**inputs, **more, out=folder / f"{name}-here")
    status, printed, said = outcome(caller)
    assert status == 0, said
    is_connected, processes, verified = json.loads(printed.splitlines()[-1])
    for name in commands:
        assert files_in(folder / name) == files_in(folder / f"{name}-here")
    assert is_connected
    assert [bool(count) for count in processes] == [True, True, True, False, True]
    assert verified["drift"] == []


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_a_package_that_the_nodes_cannot_see_gets_the_same_results_as_here(cluster, folder):
    package, head, second = write_package(folder / "totals"), cluster.head, cluster.second
    grade = "grade", package, "--out", folder / "grade"
    _, printed, said = outcome(start_command(cluster, *grade))
    assert json.loads(printed)["verdicts"]["none"] == 2, said

    with head.with_tools(*TOOLS):
        status, printed, said = outcome(start_command(cluster, *grade))
        assert (status, printed) == (2, "")
        assert "needs C++" in said
        assert SECOND in said.partition("missing on")[2]

        with second.with_tools(*TOOLS):
            started = start_command(cluster, *grade)
            kill([until(lambda: next((node for node in cluster.nodes if node.nameless_files()), None)).workers()[0]])
            keyvet.grade(package, out=folder / "grade-here")
            _, printed, said = outcome(started)
            assert json.loads(printed)["verdicts"] == {"pass": 0, "fail": 3, "none": 0}, said
            assert files_in(folder / "grade") == files_in(folder / "grade-here")
            for left in (*head.scratch_folders(), *second.scratch_folders()):
                left.rmdir()  # the killed worker's, which must be empty

            started = start_command(cluster, "audit", package, "--out", folder / "audit")
            keyvet.audit(package, out=folder / "audit-here")
            assert outcome(started)[2] == ""
            assert files_in(folder / "audit") == files_in(folder / "audit-here")
            [answer] = (folder / "audit").rglob("3.ans")
            assert answer.read_text().split() == [str(number) for number in range(1, 2001)]

            status, printed, said = outcome(start_command(cluster, "verify", folder / "audit"))
            assert (status, json.loads(printed)["drift"]) == (0, []), said
    until(lambda: not any(node.workers() for node in cluster.nodes))
    assert not any(node.scratch_folders() for node in cluster.nodes)


def test_a_closed_port_is_named(cluster, folder):
    started = start_grading(cluster, slow_inputs(folder, 1, 0), folder / "out", address=f"{HEAD}:9")
    assert outcome(started) == (2, "", f"keyvet: cannot reach a Ray cluster at {HEAD}:9: Connection refused\n")


def test_a_node_without_keyvet_is_named(cluster, folder):
    with cluster.second.shadowing("keyvet", "raise ModuleNotFoundError(\"No module named 'keyvet'\")"):
        status, printed, said = outcome(start_grading(cluster, slow_inputs(folder, 1, 0), folder / "out"))
    assert (status, printed) == (2, "")
    assert SECOND in said
    assert "No module named 'keyvet'" in said
    assert not (folder / "out").exists()


def test_a_node_that_cannot_isolate_is_named(cluster, folder):
    if keyvet.doctor()["isolation"] != "bubblewrap":
        pytest.skip("bubblewrap does not work here, so both nodes would lack it")
    with cluster.second.without_bubblewrap():
        started = start_grading(cluster, slow_inputs(folder, 1, 0), folder / "out", "--isolation", "bubblewrap")
        status, printed, said = outcome(started)
    assert (status, printed) == (3, "")
    assert SECOND in said
    assert "cannot isolate with bubblewrap" in said


def test_ctrl_c_ends_the_batches_under_way(cluster, folder):
    flags = "--isolation", "landlock", "--wall-seconds", "600", "--jobs", "1"
    started, nodes = start_grading(cluster, slow_inputs(folder, 3, 500), folder / "out", *flags), cluster.nodes
    worker, sandbox = until(lambda: caught_mid_batch(cluster.head) or caught_mid_batch(cluster.second))
    worker.resume()
    assert [each for node in nodes for each in node.workers()] == [worker]
    assert any(node.scratch_folders() for node in nodes)
    started.send_signal(signal.SIGINT)
    assert outcome(started) == (130, "", "keyvet: stopped; run the same command again to resume\n")
    until(lambda: not any(map(is_alive, [worker, *sandbox])))
    assert not any(node.scratch_folders() for node in nodes)


def test_nothing_is_lost_or_counted_twice_when_a_worker_and_then_a_node_is_killed(cluster, folder):
    """It is last, since it leaves one node."""
    inputs, head, second = slow_inputs(folder, 16, 0.5), cluster.head, cluster.second
    with second.without_bubblewrap():
        started = start_grading(cluster, inputs, folder / "out", environment={"PATH": ""})
        worker, sandbox = until(lambda: caught_mid_batch(second))
        other, other_sandbox = until(lambda: caught_mid_batch(head))  # which also keeps work back for later
        assert second.scratch_folders()
        kill([worker])
        until(lambda: not any(map(is_alive, sandbox)))
        assert not second.scratch_folders()

        successor, _ = until(lambda: caught_mid_batch(second))
        assert successor != worker
        second.kill()
        other.resume()
    here = keyvet.grade(**inputs, out=folder / "here", options=keyvet.Options(isolation="landlock", jobs=4))
    status, printed, said = outcome(started)
    assert (status, said) == (0, "")
    assert json.loads(printed) == here.summary
    assert here.summary["verdicts"] == {"pass": 17, "fail": 15, "none": 0}
    assert files_in(folder / "out") == files_in(folder / "here")
    until(lambda: not any(map(is_alive, [other, *other_sandbox])))
