"""How time and memory grow with the number of tasks: each command on a corpus, then on several times as much.

python benchmarks/scale.py CORPUS [--times 10] [--every 16] [--commands grade] [--without-endless]
"""

import argparse
import gzip
import json
import re
import sqlite3
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from memory import Usage, measure

COMMANDS = ("grade", "audit", "harden")
KINDS = ("tasks", "suites", "programs")
CODE_FIELDS = ("prompt", "entry_point", "canonical_solution", "contract", "test", "solution", "completion")
PLAIN_VERDICTS = "plain_verdicts.jsonl.gz"

Row = dict[str, Any]
Corpus = dict[str, list[Row]]


def rows_in(path: Path) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_corpus(folder: Path, every: int, without_endless: bool) -> Corpus:
    corpus = {kind: rows_in(folder / f"{kind}.jsonl.gz") for kind in KINDS}
    chosen = {task["task_id"] for task in corpus["tasks"][::every]}
    endless = {name for row in rows_in(folder / PLAIN_VERDICTS) for name in row["timeout"]} if without_endless else ()
    return {
        kind: [row for row in rows if row["task_id"] in chosen and row.get("program_id") not in endless]
        for kind, rows in corpus.items()
    }


def distinct(row: Row, entry_point: str, copy: int) -> Row:
    """The row in a task of its own. Every observation is stored under the function's name, so that is changed."""
    name = re.compile(rf"""(?<![\w.'"]){re.escape(entry_point)}(?![\w'"])""")
    made = row | {field: name.sub(f"{entry_point}_v{copy}", row[field]) for field in CODE_FIELDS if row.get(field)}
    # Caches go by text, and some suites and programs never name the function.
    made |= {field: f"{made[field]}\n# copy {copy}\n" for field in ("test", "solution") if row.get(field)}
    if row.get("contract"):  # it is run under a name of keyvet's
        made["contract"] = f"{textwrap.dedent(made['contract'])}\nassert True, 'v{copy}'\n"
    return made | {field: f"{copy}/{row[field]}" for field in ("task_id", "suite_id", "program_id") if field in row}


def write_copies(corpus: Corpus, times: int, folder: Path) -> None:
    entry_points = {task["task_id"]: task["entry_point"] for task in corpus["tasks"]}
    folder.mkdir()
    for kind, rows in corpus.items():
        with (folder / f"{kind}.jsonl").open("w", encoding="utf-8") as lines:
            for copy in range(times):
                lines.writelines(json.dumps(distinct(row, entry_points[row["task_id"]], copy)) + "\n" for row in rows)


def run(command: str, folder: Path) -> tuple[Usage, int]:
    """Also gives how many distinct programs were run, which shows whether work was reused."""
    tasks, suites, programs = (folder / f"{kind}.jsonl" for kind in KINDS)
    with tempfile.TemporaryDirectory(dir=folder) as out:
        inputs = [tasks, "--suites", suites, "--programs", programs, "--out", out]
        usage = measure([sys.executable, "-m", "keyvet", command, *map(str, inputs), "--json"])
        with closing(sqlite3.connect(Path(out, "observations.sqlite"))) as store:
            return usage, store.execute("SELECT count(DISTINCT program) FROM conditions").fetchone()[0]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a folder of tasks.jsonl.gz, suites.jsonl.gz and programs.jsonl.gz")
    parser.add_argument("--times", type=int, default=10, help="how many distinct copies the larger run has")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth task")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--without-endless", action="store_true", help=f"leave out what timed out in {PLAIN_VERDICTS}")
    parser.add_argument("--scratch", type=Path, help="where the copies and results go for now; best not in memory")
    given = parser.parse_args(argv)
    if given.times < 2 or given.every < 1:
        parser.error("--times must be at least 2, and --every at least 1")
    try:
        corpus = read_corpus(given.corpus, given.every, given.without_endless)
    except OSError as error:
        parser.error(str(error))
    print(", ".join(f"{len(rows):,} {kind}" for kind, rows in corpus.items()), "at 1x. Memory is the peak, in MB.")
    print(f"{'':14}{'seconds':>12}{'all keyvet':>12}{'main alone':>12}{'programs run':>14}", flush=True)
    with tempfile.TemporaryDirectory(dir=given.scratch) as scratch:
        folders = {f"{times}x": Path(scratch, str(times)) for times in (1, given.times)}
        for folder in folders.values():
            write_copies(corpus, int(folder.name), folder)
        for command in given.commands:
            figures = []
            for size, folder in folders.items():
                usage, stored = run(command, folder)
                figures.append((usage.seconds, usage.own_peak, usage.main_peak, stored))
                print(f"{command:8}{size:6}" + "{:12.1f}{:12.0f}{:12.0f}{:14,}".format(*figures[-1]), flush=True)
            ratios = (large / small for small, large in zip(*figures, strict=True))
            print(f"{command:8}{'ratio':6}" + "{:12.2f}{:12.2f}{:12.2f}{:14.2f}".format(*ratios), flush=True)


if __name__ == "__main__":
    main()
