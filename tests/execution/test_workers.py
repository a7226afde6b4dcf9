"""Worker processes: what a run does when one dies, and the channel to a trusted child."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import keyvet
from keyvet._execution.workers import child
from keyvet._execution.workers.child import ChildLost, ChildProcess, ChildTimedOut
from tests.execution.processes import children, descendants, is_running, wait_until
from tests.helpers import command, read_rows, write_rows


def busy_workers(run):
    """The workers whose sandbox is running the program that waits."""
    return [
        pid for pid in children(run.pid) if any(Path(f"/proc/{each}/cwd/left").exists() for each in descendants(pid))
    ]


def start_two_workers(tmp_path, solution):
    tasks = write_rows(tmp_path / "t.jsonl", [{"task_id": n, "entry_point": "f", "test": "assert f()"} for n in (1, 2)])
    programs = [{"task_id": 1, "solution": "def f(): return 1"}, {"task_id": 2, "solution": solution}]
    flags = ["--out", tmp_path / "out", "--jobs", 2, "--wall-seconds", 600]
    arguments = command("grade", tasks, "--programs", write_rows(tmp_path / "p.jsonl", programs), *flags)
    return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)


WAITS = """
import os, time
def f():
    open('left', 'w').close()
    while os.path.exists('left'):
        time.sleep(0.02)
    return 1
"""


def wait_for_busy_worker(run, other_than=None):
    wait_until(lambda: set(busy_workers(run)) - {other_than})
    [worker] = set(busy_workers(run)) - {other_than}
    return worker


def test_work_whose_worker_is_killed_is_done_again(tmp_path):
    with start_two_workers(tmp_path, WAITS) as run:
        try:
            os.kill(first := wait_for_busy_worker(run), signal.SIGKILL)
            for pid in descendants(wait_for_busy_worker(run, other_than=first)):
                Path(f"/proc/{pid}/cwd/left").unlink(missing_ok=True)
            assert run.wait(60) == 0
        finally:
            run.kill()
    assert [row["verdict"] for row in read_rows(tmp_path / "out/verdicts.jsonl")] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (signal.SIGKILL, "signal 9 (Killed), most likely because the machine ran out of memory"),
        (signal.SIGTERM, "signal 15 (Terminated)"),
        (signal.SIGSEGV, "signal 11 (Segmentation fault); it last printed:\n  | Fatal Python error"),
    ],
)
def test_a_worker_that_dies_twice_says_why(tmp_path, number, cause):
    with start_two_workers(tmp_path, WAITS) as run:
        try:
            os.kill(first := wait_for_busy_worker(run), number)
            os.kill(wait_for_busy_worker(run, other_than=first), number)
            assert cause in run.communicate(timeout=60)[1]
        finally:
            run.kill()
    assert (run.returncode, (tmp_path / "out/verdicts.jsonl").exists()) == (3, False)


@pytest.mark.parametrize(("tasks", "jobs", "workers"), [(1, 2, 0), (3, 1, 0), (2, 3, 2), (3, 2, 2)])
def test_workers_start_while_the_rows_are_read_and_end_if_one_is_bad(tasks, jobs, workers, tmp_path):
    before = set(children())
    started = set()

    def programs():
        started.update(set(children()) - before)
        yield {"task_id": "no such task", "solution": ""}

    rows = [{"task_id": number, "entry_point": "f", "test": "assert f()"} for number in range(tasks)]
    with pytest.raises(keyvet.InputError, match="no task has that id"):
        keyvet.grade(rows, programs=programs(), out=tmp_path, options=keyvet.Options(jobs=jobs))
    assert len(started) == workers
    assert not any(map(is_running, started))


@pytest.fixture
def fork():
    started = []

    def start(main):
        started.append(ChildProcess.fork(main))
        return started[-1]

    yield start
    for process in started:
        process.close(0)


def send_half_a_message(channel):
    os.write(channel.fileno(), (100).to_bytes(4) + b"[1, 2")


def test_a_long_message_with_a_lone_surrogate_crosses_whole(fork):
    echo = fork(lambda channel: child.send(channel, child.receive(channel, str)))
    text = "\n\ud800é" * 100_000
    echo.send(text)
    assert echo.receive(str, seconds=60) == text


@pytest.mark.parametrize("seconds", [None, 60])
def test_a_child_that_dies_part_way_through_a_message_is_lost(fork, seconds):
    process = fork(lambda channel: (send_half_a_message(channel), os._exit(7)))
    with pytest.raises(ChildLost):
        process.receive(list, seconds)
    assert process.wait(60)
    assert process.status == 7


def test_a_child_that_hangs_part_way_through_a_message_times_out(fork, monkeypatch):
    monkeypatch.setattr(child, "MAX_STALL_SECONDS", 1)
    process = fork(lambda channel: (send_half_a_message(channel), time.sleep(600)))
    with pytest.raises(ChildTimedOut):
        process.receive(list, seconds=60)


def test_a_dead_child_is_noticed_though_its_own_child_holds_the_channel(fork):
    def leave_a_child(channel):
        pid = os.fork()
        if pid == 0:
            time.sleep(600)
        child.send(channel, pid)

    process = fork(leave_a_child)
    grandchild = process.receive(int, seconds=60)
    with pytest.raises(ChildLost):
        process.receive(int, seconds=60)
    assert is_running(grandchild)
    process.close(0)
    wait_until(lambda: not is_running(grandchild))
