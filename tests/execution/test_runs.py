"""Whole runs: stopping, resuming, repeating, and what they leave behind."""

import gc
import os
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

import keyvet
from tests.execution.processes import descendants, is_running, wait_until
from tests.helpers import cli, command, read_rows, write_rows

OUTPUTS = ("suites.jsonl", "summary.json", "changes.diff", "questions.txt", "panels.jsonl")


def stored(out):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{out}/observations.sqlite?mode=ro", uri=True)) as cache,
    ):
        return cache.execute("SELECT count(*) FROM observations").fetchone()[0]
    return 0


@pytest.mark.parametrize("isolation", ["auto", "landlock"])
@pytest.mark.parametrize(
    ("number", "jobs"),
    [(signal.SIGINT, 1), (signal.SIGINT, 2), (signal.SIGTERM, 2), (signal.SIGKILL, 1), (signal.SIGKILL, 2)],
)
def test_a_stopped_run_leaves_nothing_behind(tmp_path, number, jobs, isolation):
    tasks = write_rows(tmp_path / "t.jsonl", [{"task_id": n, "entry_point": "f", "test": "assert f()"} for n in (1, 2)])
    sleeper = "import time\nopen('left', 'w').close()\ndef f(): time.sleep(600)"
    programs = write_rows(tmp_path / "p.jsonl", [{"task_id": n, "solution": sleeper} for n in (1, 2)])
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    flags = ["--out", tmp_path / "out", "--jobs", jobs, "--isolation", isolation, "--wall-seconds", 600]
    with subprocess.Popen(
        command("grade", tasks, "--programs", programs, *flags),
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        wait_until(lambda: any(Path(f"/proc/{pid}/cwd/left").exists() for pid in descendants(run.pid)))
        family = descendants(run.pid)
        run.send_signal(number)
        said = run.communicate(timeout=60)[1]
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(is_running, family)))
    else:
        assert (run.returncode, said) == (128 + number, "keyvet: stopped; run the same command again to resume\n")
        assert sorted(os.listdir(tmp_path / "out")) == [".keyvet.json", "observations.sqlite"]
    assert not any(map(is_running, family))
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_call_leaves_no_descriptor_or_process(tmp_path, jobs):
    def held():
        return set(os.listdir("/proc/self/fd")), set(descendants(os.getpid()))

    gc.collect()  # what earlier tests dropped would otherwise be closed at some point during this one
    descriptors, processes = held()
    keyvet.demo(out=tmp_path, options=keyvet.Options(jobs=jobs))
    assert held()[0] <= descriptors
    assert held()[1] <= processes


def test_results_depend_on_neither_jobs_nor_the_cache(tmp_path):
    def outputs(name, jobs, hash_seed):
        done = cli("demo", "--out", tmp_path / name, "--jobs", jobs, env={**os.environ, "PYTHONHASHSEED": hash_seed})
        return [(tmp_path / name / file).read_bytes() for file in OUTPUTS], "nothing to run" in done.stdout

    first, was_stored = outputs("one", 1, "1")
    assert not was_stored
    assert outputs("three", 3, "2") == (first, False)
    assert outputs("one", 2, "3") == (first, True)


def test_a_killed_run_resumes(tmp_path):
    tasks = [{"task_id": n, "entry_point": "f", "test": f"assert f() == {n}"} for n in range(12)]
    programs = [{"task_id": n, "solution": f"import time\ndef f(): return time.sleep(0.2) or {n}"} for n in range(12)]
    files = write_rows(tmp_path / "t.jsonl", tasks), "--programs", write_rows(tmp_path / "p.jsonl", programs)
    with subprocess.Popen(command("grade", *files, "--out", tmp_path / "out", "--jobs", 1)) as run:
        wait_until(lambda: stored(tmp_path / "out"))
        run.kill()
    with pytest.raises(keyvet.InputError, match="holds an unfinished run of 'grade', not of 'audit'"):
        keyvet.audit(tasks, out=tmp_path / "out")
    result = keyvet.grade(tasks, programs=programs, out=tmp_path / "out")
    whole = keyvet.grade(tasks, programs=programs, out=tmp_path / "whole")
    assert 0 < result.processes < whole.processes
    assert result.summary["verdicts"]["pass"] == 12


def test_only_what_changed_is_run_again(tmp_path):
    def run(test, **limits):
        tasks = [{"task_id": 1, "entry_point": "f", "test": test}]
        options = keyvet.Options(limits=keyvet.Limits(**limits))
        result = keyvet.grade(
            tasks, programs=[{"task_id": 1, "solution": "def f(x): return x"}], out=tmp_path, options=options
        )
        return result.processes, read_rows(tmp_path / "verdicts.jsonl")[0]["verdict"]

    assert run("assert f(1) == 1") == (1, "pass")
    assert run("assert f(1) == 2") == (0, "fail")
    assert run("assert f(2) == 2") == (1, "pass")
    assert run("assert f(1) == 1", memory_mb=512) == (1, "pass")


def test_a_cache_that_cannot_be_used_is_named_and_left_alone(tmp_path):
    cache = tmp_path / "observations.sqlite"
    with closing(sqlite3.connect(cache)) as newer:
        newer.execute("PRAGMA user_version = 99")
    with pytest.raises(keyvet.InputError, match="newer keyvet"):
        keyvet.demo(out=tmp_path)
    cache.write_text("not a database, though long enough to be read as one" * 9)
    with pytest.raises(keyvet.InputError, match=r"observations\.sqlite.*delete it"):
        keyvet.demo(out=tmp_path)
    assert cache.read_text().startswith("not a database")


def test_one_run_at_a_time_in_a_folder(tmp_path):
    def meanwhile(done, total):
        with pytest.raises(keyvet.InputError, match="another keyvet run"):
            keyvet.demo(out=tmp_path)
        tried.append(done)

    tried = []
    keyvet.demo(out=tmp_path, options=keyvet.Options(progress=meanwhile))
    assert tried == [0, 1, 2, 3]


def test_a_dead_fork_server_is_never_the_programs_fault(tmp_path):
    tasks = write_rows(tmp_path / "t.jsonl", [{"task_id": 1, "entry_point": "f", "test": "assert f()"}])
    programs = write_rows(
        tmp_path / "p.jsonl", [{"task_id": 1, "solution": "import os, time\nos.kill(os.getppid(), 9)\ntime.sleep(5)"}]
    )
    done = cli("grade", tasks, "--programs", programs, "--out", tmp_path / "out", "--isolation", "none")
    assert (done.returncode, "Traceback" in done.stderr) == (3, False)
    assert not (tmp_path / "out/verdicts.jsonl").exists()
