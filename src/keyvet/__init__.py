"""Vet answer keys by running them."""

from importlib import import_module
from typing import TYPE_CHECKING

from keyvet._errors import InputError, KeyvetError, SandboxError
from keyvet._version import __version__

if TYPE_CHECKING:
    from keyvet._commands.audit import audit
    from keyvet._commands.demo import demo
    from keyvet._commands.doctor import doctor
    from keyvet._commands.frame import Options, Result
    from keyvet._commands.grade import grade
    from keyvet._commands.harden import harden
    from keyvet._commands.loop import loop
    from keyvet._commands.probe import probe
    from keyvet._commands.propose import propose
    from keyvet._commands.score import score
    from keyvet._commands.study import study
    from keyvet._commands.verify import verify
    from keyvet._commands.vet_list import vet_list
    from keyvet._rewards.grader import Grader
    from keyvet._rewards.marking import Grade
    from keyvet._run.limits import Limits

__all__ = [
    "Grade",
    "Grader",
    "InputError",
    "KeyvetError",
    "Limits",
    "Options",
    "Result",
    "SandboxError",
    "__version__",
    "audit",
    "demo",
    "doctor",
    "grade",
    "harden",
    "loop",
    "probe",
    "propose",
    "score",
    "study",
    "verify",
    "vet_list",
]

_COMMANDS = [name for name in __all__ if name[0].islower()]
# Loaded on first use: the sandbox's warm parent imports this package, and every fork pays for what it holds.
_HOMES = {
    **{name: f"_commands.{name}" for name in _COMMANDS},
    "Grade": "_rewards.marking",
    "Grader": "_rewards.grader",
    "Limits": "_run.limits",
    "Options": "_commands.frame",
    "Result": "_commands.frame",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'keyvet' has no attribute {name!r}")
    return getattr(import_module(f"keyvet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
