"""Exceptions cross as descriptions, and are raised again as a class of the same name and ancestry."""

import builtins
import opcode
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

PROGRAM_FILE = "<program>"
MAX_TEXT = 10_000
# A loaded library's classes may be raised as themselves, but not these, or a program could skip a test.
FRAMEWORKS = ("unittest", "doctest", "bdb", "pytest", "_pytest", "hypothesis", "keyvet")
_OWN_MODULES = ("__main__", "prompt", "solution")
_RAISE = opcode.opmap["RAISE_VARARGS"]

Lineage = tuple[tuple[str, str], ...]


def lineage(kind: type) -> Lineage:
    return tuple((str(base.__module__), base.__name__) for base in kind.__mro__ if issubclass(base, BaseException))


def text_of(error: BaseException) -> str:
    try:
        return str(error)[:MAX_TEXT]
    except Exception:
        return ""


def is_on_purpose(error: BaseException, file: str = PROGRAM_FILE) -> bool:
    """Whether a `raise` or `assert` of the program's own made it, and not an operation that went wrong."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None:
        return False
    code = last.tb_frame.f_code
    return code.co_filename == file and code.co_code[last.tb_lasti] == _RAISE


def is_foreign(error: BaseException) -> bool:
    return "_keyvet_foreign" in vars(error)


def mark_foreign(error: BaseException) -> None:
    vars(error)["_keyvet_foreign"] = True


class Mirrors:
    """Local stand-ins for the other side's exception classes. `own` finds a class that this side defined too."""

    def __init__(self, own: Callable[[str], object]) -> None:
        self._own = own
        self._made: dict[str, type[BaseException]] = {}

    def kind(self, names: Lineage) -> type[BaseException]:
        bases: list[type[BaseException]] = []
        for module, name in reversed(names):
            found = self._known(module, name) or self._made.get(name)
            if found is None:
                found = self._made[name] = _subclass(name, bases)
            bases = [found, *(base for base in bases if not issubclass(found, base))]
        return bases[0]

    def error(self, names: Lineage, text: str, arguments: tuple[Any, ...], fields: dict[str, Any]) -> BaseException:
        kind = self.kind(names)
        error = _instance(kind, text, arguments)
        vars(error).update({name: value for name, value in fields.items() if not name.startswith("_")})
        mark_foreign(error)
        return error

    def _known(self, module: str, name: str) -> type[BaseException] | None:
        package = module.partition(".")[0]
        is_known = package not in (*FRAMEWORKS, *_OWN_MODULES)
        found = getattr(sys.modules.get(module), name, None) if is_known else self._own(name)
        return found if isinstance(found, type) and issubclass(found, BaseException) else None


def _subclass(name: str, bases: list[type[BaseException]]) -> type[BaseException]:
    try:
        return type(name, tuple(bases or [Exception]), {"__module__": "solution"})
    except TypeError:
        return type(name, (Exception,), {"__module__": "solution"})


def _instance(kind: type[BaseException], text: str, arguments: tuple[Any, ...]) -> BaseException:
    """An exception that reads as the original did, made without running any constructor but a builtin's."""
    with suppress(Exception):
        error = kind(*arguments) if getattr(builtins, kind.__name__, None) is kind else kind.__new__(kind, *arguments)
        if text_of(error) == text:
            return error
    base = Exception if issubclass(kind, BaseExceptionGroup) else kind  # a group cannot be made without members
    told: type[BaseException] = type(kind.__name__, (base,), {"__str__": lambda _: text})
    error = told.__new__(told)
    error.args = arguments
    return error
