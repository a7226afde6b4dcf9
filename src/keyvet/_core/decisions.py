"""A person's answers to the questions that execution could not settle."""

from enum import StrEnum

from msgspec import Struct

# The version of the rows that `--decisions` reads.
FORMAT_VERSION = 1


class DecisionKind(StrEnum):
    """What a person has decided: of an input, or in the last case of a program."""

    VALUE = "value"
    OUTSIDE = "outside"
    ANY_OF = "any_of"
    WRONG_PROGRAM = "wrong_program"


class PersonsDecision(Struct, frozen=True, omit_defaults=True):
    """One decision. An input is named by its text, by the id of its question, or by both. `values` are literals."""

    task_id: str | int
    decision: DecisionKind
    input: str = ""
    question: str = ""
    values: tuple[str, ...] = ()
    program_id: str = ""
    note: str = ""
