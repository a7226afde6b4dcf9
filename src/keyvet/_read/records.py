"""The inputs, once they are checked."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

Row = dict[str, Any]
Id = str | int


class Label(StrEnum):
    CORRECT = "correct"
    WRONG = "wrong"


class Suite(Struct, frozen=True):
    suite_id: Id
    test: str
    author: str | None = None
    position: int = 0


class Program(Struct, frozen=True):
    program_id: Id
    source: str
    author: str | None = None
    label: Label | None = None


class Task(Struct, frozen=True):
    task_id: Id
    prompt: str = ""
    entry_point: str | None = None
    canonical: Program | None = None
    contract: str = ""
    atol: float = 0.0
    suites: list[Suite] = []
    programs: list[Program] = []
