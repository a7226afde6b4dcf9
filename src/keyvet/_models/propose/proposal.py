"""What can be asked for, and what can come of a sample."""

import ast
from enum import StrEnum

from msgspec import Struct

from keyvet._core.tasks import Row, Task
from keyvet._languages.python.prompt import signature


class Ask(StrEnum):
    INPUTS = "inputs"
    GENERATOR = "generator"
    PROPERTY = "property"
    CONTRACT = "contract"
    ASSERTIONS = "assertions"
    PROGRAMS = "programs"

    @property
    def is_rule(self) -> bool:
        """A rule is code that has to be run, and is no use unless it is whole."""
        return self in (Ask.GENERATOR, Ask.PROPERTY, Ask.CONTRACT)

    @property
    def file(self) -> str:
        return {Ask.CONTRACT: "tasks.jsonl", Ask.PROGRAMS: "programs.jsonl"}.get(self, "suites.jsonl")


class Outcome(StrEnum):
    USABLE = "usable"
    EMPTY = "empty"
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    UNREADABLE = "unreadable"
    # It was run, and was found wanting.
    REJECTED = "rejected"
    # The budget or the recording had ended.
    UNASKED = "unasked"
    SKIPPED = "skipped"


class Proposal(Struct):
    """`fields` are what is to be written, if anything is. `facts` are for the list of samples."""

    outcome: Outcome
    why: str = ""
    fields: Row = {}
    facts: Row = {}


def parameters_of(task: Task) -> ast.arguments | None:
    return signature(task, reference_of(task))


def reference_of(task: Task) -> str:
    """It gives the parameters' names where the task's text does not. No more of it reaches a proposer."""
    trusted = task.canonical or next((each for each in task.programs if each.label == "correct"), None)
    return trusted.source if trusted else ""


def names_of(task: Task) -> list[str] | None:
    parameters = parameters_of(task)
    return [each.arg for each in (*parameters.posonlyargs, *parameters.args)] if parameters else None
