"""Run one job through one of keyvet's interfaces, and write its time and its results to timed.json.

    python benchmarks/interfaces.py INTERFACE FOLDER

`paths.py` runs this with each Python that it compares, so it uses only names that every release has.
"""

import json
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path

from serving import serving
from workload import Row, rows_in

# The fields of a command's rows on which two releases should agree.
RESULTS = {
    "grade": ("verdicts.jsonl", ("suite_id", "program_id", "verdict")),
    "audit": ("suites.jsonl", ("suite_id", "status")),
    "harden": ("suites.jsonl", ("task_id", "status")),
}
# The folder of a job that is a project or a problem package.
SUBJECT = "subject"
Timed = tuple[float, list[object]]


def _warm(grade: Callable[[list[str]], list[float]], replies: list[str]) -> Timed:
    """The workers start, and learn the task, on other replies."""
    grade([reply.replace("VERSION", "EARLIER") for reply in replies[:8]])
    started = time.perf_counter()
    rewards = grade(replies)
    return time.perf_counter() - started, list(rewards)


def through_grader(folder: Path) -> Timed:
    import keyvet

    [task] = rows_in(folder / "tasks.jsonl")
    with keyvet.Grader([task]) as grader:
        return _warm(
            lambda replies: [grade.reward for grade in grader.grade(task["task_id"], replies)], _job(folder)["replies"]
        )


def through_server(folder: Path) -> Timed:
    def grade(url: str, replies: list[str]) -> list[float]:
        body = json.dumps({"tasks": task["task_id"], "replies": replies}).encode()
        request = urllib.request.Request(f"{url}/grade", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)["rewards"]

    [task] = rows_in(folder / "tasks.jsonl")
    with serving(folder / "tasks.jsonl") as server:
        return _warm(partial(grade, server.url), _job(folder)["replies"])


def through_command_line(folder: Path) -> Timed:
    job = _job(folder)
    flags = [f"--{name}={folder / name}.jsonl" for name in job["inputs"] if name != "tasks"]
    subject = folder / ("tasks.jsonl" if job["inputs"] else SUBJECT)
    command = [sys.executable, "-m", "keyvet", job["command"], subject, *flags, "--out", "out", "--json"]
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started, _results(job)


def through_python(folder: Path) -> Timed:
    import keyvet

    job = _job(folder)
    command = getattr(keyvet, job["command"])
    inputs = {name: rows_in(folder / f"{name}.jsonl") for name in job["inputs"]}
    started = time.perf_counter()
    command(inputs.pop("tasks", folder / SUBJECT), **inputs, out="out")
    return time.perf_counter() - started, _results(job)


def _job(folder: Path) -> Row:
    return json.loads((folder / "job.json").read_bytes())


def _results(job: Row) -> list[object]:
    if not job["inputs"]:
        return []
    name, fields = RESULTS[job["command"]]
    return [[row[field] for field in fields] for row in rows_in(Path("out", name))]


INTERFACES = {
    "Grader": through_grader,
    "server": through_server,
    "command": through_command_line,
    "Python": through_python,
}

if __name__ == "__main__":
    Path("timed.json").write_text(json.dumps(INTERFACES[sys.argv[1]](Path(sys.argv[2]))))
