"""Time each of keyvet's commands on the corpus beside plain.py, and watch their memory."""

from memory import measure
from workload import PROGRAMS, SUITES, TASKS, Workload

COMMANDS = ("grade", "audit", "harden")


def time_commands(work: Workload) -> None:
    """The time and memory of grade, audit and harden, with the programs that never end."""
    named = {"tasks": TASKS, "suites": SUITES, "programs": PROGRAMS}
    tasks, suites, programs = (work.write(name, work.rows(data)) for name, data in named.items())
    baseline = measure(work.plain_python(suites, programs, work.folder / "theirs.jsonl")).seconds
    print(f"plain.py {baseline:6.1f} s")
    for name in COMMANDS:
        used = measure(work.keyvet(name, tasks, "--suites", suites, "--programs", programs))
        memory = f"{used.peak:.0f} MB, {used.own_peak:.0f} MB outside the sandbox"
        print(f"{name:8} {used.seconds:6.1f} s, {used.seconds / baseline:.2f} of plain.py's; {memory}")
