"""Vet answer keys by running them."""

from importlib import import_module
from typing import TYPE_CHECKING

from keyvet._core.errors import InputError, KeyvetError, SandboxError
from keyvet._version import __version__

if TYPE_CHECKING:
    from keyvet._api import audit, harden
    from keyvet._core.limits import Limits
    from keyvet._demo.command import demo
    from keyvet._doctor import doctor
    from keyvet._grading.command import grade
    from keyvet._ladders.loop.command import loop
    from keyvet._models.propose.command import propose
    from keyvet._reporting.options import Options
    from keyvet._reporting.summary import Result
    from keyvet._rewards.grader import Grader
    from keyvet._rewards.grades import Grade
    from keyvet._rewards.probe.command import probe
    from keyvet._scoring.command import score
    from keyvet._studies.command import study
    from keyvet._studies.sets.lists import vet_list
    from keyvet._verification.command import verify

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

# Loaded on first use: the sandbox's fork server imports this package, and every fork pays for what it holds.
_HOMES = {
    "Grade": "_rewards.grades",
    "Grader": "_rewards.grader",
    "Limits": "_core.limits",
    "Options": "_reporting.options",
    "Result": "_reporting.summary",
    "audit": "_api",
    "demo": "_demo.command",
    "doctor": "_doctor",
    "grade": "_grading.command",
    "harden": "_api",
    "loop": "_ladders.loop.command",
    "probe": "_rewards.probe.command",
    "propose": "_models.propose.command",
    "score": "_scoring.command",
    "study": "_studies.command",
    "verify": "_verification.command",
    "vet_list": "_studies.sets.lists",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'keyvet' has no attribute {name!r}")
    return getattr(import_module(f"keyvet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
