"""Tasks, suites and programs, as they are once a data set has been read and checked."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from keyvet._core.pair_rules import Rules

UNKNOWN_AUTHOR = "(no author)"
Row = dict[str, Any]
Id = str | int
# Starts a contract or a validator. It is in the text, so that it goes wherever that is copied.
MODEL_WRITTEN = "# model-written"
# In place of the JSON of a reference's result that cannot be written.
NO_JSON = ""


class Label(StrEnum):
    """What the user knows about a program from another source."""

    CORRECT = "correct"
    WRONG = "wrong"


class Pairs(Struct, frozen=True):
    """Inputs and their expected outputs, all as text.

    Without `fn_name` they are a program's standard input and output. With it, an input is the JSON of a list of
    arguments and an output is the JSON of the result. With no `outputs`, the reference gives them.
    """

    inputs: list[str]
    outputs: list[str] | None
    fn_name: str | None = None


class Suite(Struct, frozen=True):
    """One suite of a task. It is either source code in `test`, or `pairs` with `test` left empty."""

    suite_id: Id
    test: str
    author: str | None = None
    position: int = 0
    pairs: Pairs | None = None


class Program(Struct, frozen=True):
    """One solution to a task."""

    program_id: Id
    source: str
    author: str | None = None
    label: Label | None = None
    # Unchecked, since only `score` reads it.
    date: str | None = None


class Rollout(Struct, frozen=True):
    """A program that a policy wrote. Those of one task that have no `group_id` are one group."""

    program: Program
    group_id: Id | None = None


class Task(Struct, frozen=True):
    """A problem to solve, with its suites, its programs, and whatever it brings to judge them by."""

    task_id: Id
    prompt: str = ""
    entry_point: str | None = None
    canonical: Program | None = None
    contract: str = ""
    atol: float = 0.0
    suites: list[Suite] = []
    programs: list[Program] = []
    # Programs that judge an output, and that say whether an input is allowed.
    checker: str = ""
    validator: str = ""
    # What the layout says of the task, for the audit to pass on.
    notes: list[str] = []
    rules: Rules = Rules()

    @property
    def has_model_written_rule(self) -> bool:
        return any(rule.startswith(MODEL_WRITTEN) for rule in (self.contract, self.validator))
