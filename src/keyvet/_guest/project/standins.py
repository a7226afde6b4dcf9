"""Import other text in place of a file of the project, which is read-only."""

from __future__ import annotations

import marshal
import os
import sys
import warnings
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from types import CodeType
from typing import Any, Callable

_HERE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# For the processes that a test starts: the texts that stand in, and a sign that one was imported.
SHARED, IMPORTED = (os.path.join(_HERE, name) for name in ("standins.marshal", "imported"))


def compiled(source: Any, path: str) -> CodeType:
    with warnings.catch_warnings():  # an ordinary import is mostly from bytecode, which warns of nothing
        warnings.simplefilter("ignore")
        code: CodeType = compile(source, path, "exec", dont_inherit=True)
    return code


class StandIns:
    """`codes` are by real path. `on_load` is told of each that is imported."""

    def __init__(self) -> None:
        self.codes: dict[str, CodeType] = {}
        self.files_read: list[str] = []
        self.on_load: Callable[[str], object] = lambda path: None
        usual, real = SourceFileLoader.get_code, os.path.realpath

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            self.files_read.append(path := real(loader.path))
            if path not in self.codes:
                return usual(loader, name)
            self.on_load(path)
            return self.codes[path]

        SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]

    def share(self, path: str, source: str) -> None:
        with open(SHARED, "wb") as file:
            marshal.dump((path, source), file, 2)


def serve_a_child() -> None:
    """Run as `sitecustomize`, in every Python that the tests start."""
    if os.path.exists(SHARED):
        with open(SHARED, "rb") as file:
            path, source = marshal.load(file)
        standins = StandIns()
        standins.codes[path] = compiled(source, path)
        standins.on_load = lambda _: os.close(os.open(IMPORTED, os.O_CREAT | os.O_WRONLY))
    hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != _HERE])
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
