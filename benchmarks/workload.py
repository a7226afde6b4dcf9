"""What a benchmark is given: the data, cut down and written where each contestant can read it."""

import gzip
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

Row = dict[str, Any]

TASKS, SUITES, PROGRAMS = (f"humaneval/{kind}.jsonl.gz" for kind in ("tasks", "suites", "programs"))
PLAIN_VERDICTS = "humaneval/plain_verdicts.jsonl.gz"
HUMANEVAL, HUMANEVAL_PLUS = "native/HumanEval.jsonl.gz", "native/HumanEvalPlus-NoExtreme.jsonl.gz"


def rows_in(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@dataclass(frozen=True)
class Workload:
    """`folder` is new, so nothing in it can be reused."""

    data: Path
    every: int
    jobs: int
    cpu_seconds: float
    plain: Path | None
    folder: Path

    @cached_property
    def _task_ids(self) -> set[str]:
        return {task["task_id"] for task in rows_in(self.data / TASKS)[:: self.every]}

    def rows(self, name: str) -> list[Row]:
        return [row for row in rows_in(self.data / name) if row["task_id"] in self._task_ids]

    def write(self, name: str, rows: Iterable[Row]) -> Path:
        path = self.folder / f"{name}.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    def keyvet(self, command: str, *inputs: str | Path) -> list[str]:
        """It writes to a folder that is named for the command."""
        flags = ("--out", self.folder / command, "--jobs", self.jobs, "--cpu-seconds", self.cpu_seconds, "--json")
        return [sys.executable, "-m", "keyvet", command, *map(str, (*inputs, *flags))]

    def plain_python(self, suites: Path, programs: Path, out: Path) -> list[str]:
        flags = ("--out", out, "--jobs", self.jobs, "--cpu-seconds", self.cpu_seconds)
        return [sys.executable, *map(str, (self.plain, suites, programs, *flags))]

    def rival(self, script: str, tasks: Path, programs: Path, out: Path) -> list[str]:
        path = Path(__file__).with_name("rivals") / script
        return [sys.executable, *map(str, (path, tasks, programs, out, self.jobs, self.cpu_seconds))]
