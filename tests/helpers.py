"""Helpers that the tests of several packages share. The fixtures are in conftest.py."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Public data that is not part of the project. The tests that read it skip where it is absent.
SHARED_DATA = ROOT.parent / "shared/data"
DOUBLE = ["def f(x): return 2 * x", "def f(x): return x + x"]


def read_rows(path):
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def code(text):
    return textwrap.dedent(text).lstrip("\n")


def command(*arguments):
    return [sys.executable, "-m", "keyvet", *map(str, arguments)]


def cli(*arguments, **settings):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, check=False, **settings)


def passes_plainly(program, test):
    """The verdict of an ordinary Python process, with no keyvet in it."""
    runner = "\nfor _name, _test in list(globals().items()):\n    _name.startswith('test_') and _test()\n"
    done = subprocess.run([sys.executable, "-I", "-S", "-c", f"{program}\n{test}{runner}"], timeout=30, check=False)
    return done.returncode == 0
