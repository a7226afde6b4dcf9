"""Text that changes when a rung does."""

import ast
import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path

from keyvet._languages.python.parsing import parse
from keyvet._reporting.manifest import digest_of_file

# In the metadata of a field that is left out.
UNMARKED = "unmarked"
_CONSTANTS = (str, bytes, int, float, tuple, frozenset, os.PathLike, type(None))


def fingerprint(value: object) -> str:
    """A function counts with the constants that it closes over, its file, and the neighbours that it imports."""
    if isinstance(value, functools.partial):
        return fingerprint((value.func, value.args, value.keywords))
    if inspect.ismethod(value):
        return fingerprint((value.__func__, value.__self__))
    if inspect.isfunction(value) or inspect.isclass(value):
        held = inspect.getclosurevars(value).nonlocals if inspect.isfunction(value) else {}
        constants = {name: each for name, each in held.items() if isinstance(each, _CONSTANTS)}
        return f"{value.__qualname__} {_text_of(value)} {fingerprint(constants)}"
    if dataclasses.is_dataclass(value):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if UNMARKED not in f.metadata}
        return fingerprint((type(value) if callable(value) else type(value).__name__, fields))
    if isinstance(value, Mapping):
        return fingerprint(set(map(fingerprint, value.items())))
    if isinstance(value, list | tuple | Set):
        parts = [*map(fingerprint, value)]
        return f"[{', '.join(sorted(parts) if isinstance(value, Set) else parts)}]"
    if callable(value) and not inspect.isroutine(value):
        return fingerprint(type(value))
    return ascii(value) if isinstance(value, _CONSTANTS) else re.sub(r" at 0x\w+", "", ascii(value))


def file_of(function: object) -> Path | None:
    while isinstance(function, functools.partial):
        function = function.func
    defined = function if inspect.isroutine(function) or inspect.isclass(function) else type(function)
    with suppress(TypeError, OSError):
        if (name := inspect.getsourcefile(defined)) and os.path.isfile(name):
            return Path(name).resolve()
    return None


def with_neighbours(file: Path) -> set[Path]:
    """The file, and those in its folder that it imports, directly or not."""
    found, pending = {file}, [file]
    while pending:
        text = pending.pop().read_text(encoding="utf-8", errors="replace")
        for node in ast.walk(parse(text) or ast.Module([], [])):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                paths = {file.with_name(f"{name.rpartition('.')[2]}.py") for name in names}
                pending += (new := {path for path in paths - found if path.is_file()})
                found |= new
    return found


def _text_of(function: object) -> str:
    if file := file_of(function):
        return " ".join(sorted(map(digest_of_file, with_neighbours(file))))
    code = getattr(function, "__code__", None)  # typed at a prompt, or in a notebook
    return fingerprint((code.co_code, code.co_names, code.co_consts)) if code else ""
