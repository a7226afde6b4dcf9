"""Grade programs on HumanEval+ with EvalPlus's `untrusted_check`: with_evalplus.py TASKS PROGRAMS OUT JOBS SECONDS

It isolates little, so give it only programs that you would run yourself.
"""

import json
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from evalplus.eval import PASS, untrusted_check
from evalplus.gen.util import trusted_exec

Row = dict[str, Any]


def grade_task(task_line: str, programs: list[Row], seconds: float) -> list[Row]:
    task = json.loads(task_line)
    inputs, entry_point = task["base_input"] + task["plus_input"], task["entry_point"]
    expected, times = trusted_exec(task["prompt"] + task["canonical_solution"], inputs, entry_point, record_time=True)
    rows = []
    for program in programs:
        status, _ = untrusted_check(
            *("humaneval", program["solution"], inputs, entry_point, expected, task["atol"], times),
            fast_check=True,
            min_time_limit=seconds,
        )
        rows.append({"task_id": task["task_id"], "program_id": program["program_id"], "passed": status == PASS})
    return rows


def main(tasks: str, programs: str, out: str, jobs: str, seconds: str) -> None:
    with ProcessPoolExecutor(int(jobs)) as pool, open(out, "w") as written:
        pool.submit(int).result()  # workers that start before the data is read stay small, and fork quickly
        by_task = defaultdict(list)
        for program in map(json.loads, Path(programs).read_text().splitlines()):
            by_task[program["task_id"]].append(program)
        lines = Path(tasks).read_text().splitlines()
        shares = (by_task[json.loads(line)["task_id"]] for line in lines)
        for rows in pool.map(partial(grade_task, seconds=float(seconds)), lines, shares):
            written.writelines(json.dumps(row) + "\n" for row in rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
