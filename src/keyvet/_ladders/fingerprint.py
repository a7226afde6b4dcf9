"""Describe a ladder's parts as text that changes whenever they do. The ladder's digest is a hash of that text.

A dataclass is described by its class's name and its fields, and a container by its items. A function's behaviour
cannot be read off the object, so it is described by its name, the constants that it closes over, the file that defines
it, and the files beside that one which it imports.

Output folders store the digest, and resume only while it stays the same. So the text must not change between releases,
and neither may the names of the rung classes and their fields.
"""

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from keyvet._languages.python.libraries import imported_names
from keyvet._reporting.manifest import digest_of_file

# A dataclass field with this key in its metadata is left out.
NOT_IN_FINGERPRINT = "not_in_fingerprint"
_CONSTANT_TYPES = (str, bytes, int, float, tuple, frozenset, os.PathLike, type(None))


def fingerprint(value: object) -> str:
    if isinstance(value, functools.partial):
        return fingerprint((value.func, value.args, value.keywords))
    if inspect.ismethod(value):
        return fingerprint((value.__func__, value.__self__))
    if inspect.isfunction(value) or inspect.isclass(value):
        return f"{value.__qualname__} {_fingerprint_code(value)} {fingerprint(_closed_over_constants(value))}"
    if dataclasses.is_dataclass(value):
        return _fingerprint_dataclass(value)
    if isinstance(value, Mapping):
        return fingerprint({fingerprint(item) for item in value.items()})
    if isinstance(value, Set):
        return f"[{', '.join(sorted(map(fingerprint, value)))}]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(fingerprint, value))}]"
    if callable(value) and not inspect.isroutine(value):
        return fingerprint(type(value))
    if isinstance(value, _CONSTANT_TYPES):
        return ascii(value)
    return re.sub(r" at 0x\w+", "", ascii(value))  # an address differs from run to run


def defining_file(function: object) -> Path | None:
    """The source file of a function, class or callable object, if it has one."""
    while isinstance(function, functools.partial):
        function = function.func
    definition = function if inspect.isroutine(function) or inspect.isclass(function) else type(function)
    try:
        name = inspect.getsourcefile(definition)
        if name and os.path.isfile(name):
            return Path(name).resolve()
    except (TypeError, OSError):
        pass
    return None


def _fingerprint_dataclass(value: Any) -> str:
    names = [field.name for field in dataclasses.fields(value) if NOT_IN_FINGERPRINT not in field.metadata]
    fields = {name: getattr(value, name) for name in names}
    if callable(value):  # it serves as a rung's function, so its code counts
        return fingerprint((type(value), fields))
    return fingerprint((type(value).__name__, fields))


def _closed_over_constants(function: object) -> dict[str, object]:
    if not inspect.isfunction(function):
        return {}
    variables = inspect.getclosurevars(function).nonlocals
    return {name: value for name, value in variables.items() if isinstance(value, _CONSTANT_TYPES)}


def _fingerprint_code(function: object) -> str:
    file = defining_file(function)
    if file:
        return " ".join(sorted(map(digest_of_file, _with_imported_siblings(file))))
    code = getattr(function, "__code__", None)  # it was typed at a prompt, or in a notebook
    if code:
        return fingerprint((code.co_code, code.co_names, code.co_consts))
    return ""


def _with_imported_siblings(file: Path) -> set[Path]:
    """The file, and those in its folder that it imports, directly or not."""
    found = {file}
    pending = [file]
    while pending:
        source = pending.pop().read_text(encoding="utf-8", errors="replace")
        for name in imported_names(source):
            sibling = file.with_name(f"{name.rpartition('.')[2]}.py")
            if sibling not in found and sibling.is_file():
                found.add(sibling)
                pending.append(sibling)
    return found
