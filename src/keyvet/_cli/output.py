"""Printing a command's result."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def output() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`: the work is done, and the exit status must still say how it went
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(summary: dict[str, Any]) -> None:
    json.dump(summary, sys.stdout, indent=2)
    print()
