"""Grade programs with the human-eval package's `check_correctness`: with_human_eval.py TASKS PROGRAMS OUT JOBS SECONDS

It isolates little, so give it only programs that you would run yourself.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from human_eval.execution import check_correctness

Row = dict[str, Any]


def main(tasks: str, programs: str, out: str, jobs: str, seconds: str) -> None:
    # A program is whole, so no prompt is put before it.
    problems = {
        task["task_id"]: task | {"prompt": ""} for task in map(json.loads, Path(tasks).read_text().splitlines())
    }

    def grade(line: str) -> Row:
        program = json.loads(line)
        result = check_correctness(problems[program["task_id"]], program["solution"], float(seconds))
        return {"task_id": program["task_id"], "program_id": program["program_id"], "passed": result["passed"]}

    with ThreadPoolExecutor(int(jobs)) as pool:  # as the package's own command does
        rows = list(pool.map(grade, Path(programs).read_text().splitlines()))
    Path(out).write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
