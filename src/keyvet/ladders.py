"""Ladders: ordered checks, cheapest first, that decide whether a candidate is accepted."""

from keyvet._ladders.judgement import Advice, Climb, Judgement, count_advice
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.oracle import Oracle
from keyvet._ladders.rungs import CommandRung, FunctionRung, SuiteRung
from keyvet._ladders.toml_file import load_ladder
from keyvet._ladders.workspace import Attempt
from keyvet._sandbox.commands import Ran

__all__ = [
    "Advice",
    "Attempt",
    "Climb",
    "CommandRung",
    "FunctionRung",
    "Judgement",
    "Ladder",
    "Oracle",
    "Ran",
    "SuiteRung",
    "count_advice",
    "load_ladder",
]
