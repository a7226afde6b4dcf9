"""Turn a module that is already imported into one of its mutants, by giving its functions other code objects."""

from __future__ import annotations
import __future__

import gc
import os
import sys
from collections import Counter
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any, Collection, List, Tuple

from ..overrides import compile_quietly
from .edits import MutantEdit

# A function's name, its first line, and its rank among those that share both. A mutant keeps the lines of its
# original, so a key finds the same function in each.
Key = Tuple[str, int, int]
Swaps = List[Tuple[FunctionType, CodeType]]


class LiveCode:
    """The functions of some files that exist in this process. `originals` has each file's code, by its path.

    Swapping their code is the same as importing a mutant only if what it changes did not run during the import.
    """

    def __init__(self, originals: dict[str, CodeType]) -> None:
        self._originals = originals
        self._functions: dict[str, list[tuple[FunctionType, Key | None]]] = {path: [] for path in originals}
        self._suspended: list[CodeType] = []
        keys = {id(code): key for original in originals.values() for key, code in _codes_in(original).items()}
        gc.unfreeze()
        for each in gc.get_objects():
            if type(each) is FunctionType and each.__code__.co_filename in originals:
                self._functions[each.__code__.co_filename].append((each, keys.get(id(each.__code__))))
            elif type(each) is GeneratorType and each.gi_frame:
                self._suspended.append(each.gi_code)
        gc.freeze()

    def swaps_for(self, mutant: MutantEdit, text: str) -> Swaps | None:
        """Each function that the mutant changes, with its new code. Only that part of the file's `text` is compiled.

        It is None if any code cannot be swapped: a decorator has rebuilt it, it closes over other names, or a generator
        is part-way through it.
        """
        if mutant.function is None:
            return []
        header, footer, start, end, first_line, last_line = mutant.function
        lines = range(first_line, last_line + 1)
        if any(_is_within(code, mutant.path, lines) for code in self._suspended):
            return None
        header += "\n" * (first_line - 1 - header.count("\n"))
        source = header + text[start : mutant.start] + mutant.new + text[mutant.end : end] + footer
        flags = self._originals[mutant.path].co_flags & __future__.annotations.compiler_flag
        codes = _codes_in(compile_quietly(source, mutant.path, flags))
        swaps = []
        for function, key in self._functions[mutant.path]:
            if function.__code__.co_firstlineno not in lines:
                continue
            if key is None or key not in codes or codes[key].co_freevars != function.__code__.co_freevars:
                return None
            swaps.append((function, codes[key]))
        return swaps


def modules_from(path: str) -> list[ModuleType]:
    """The imported modules whose file is `path`. There are several if it was imported under several names."""
    loaded = {id(each): each for each in list(sys.modules.values()) if issubclass(type(each), ModuleType)}
    files = ((each, _namespace_of(each).get("__file__")) for each in loaded.values())
    name = os.path.basename(path)
    return [each for each, file in files if file and file.endswith(name) and os.path.realpath(file) == path]


def _namespace_of(module: ModuleType) -> Any:
    """A module's names, without waking it if it is a lazy one."""
    return object.__getattribute__(module, "__dict__")


def _is_within(code: CodeType, path: str, lines: Collection[int]) -> bool:
    return code.co_filename == path and code.co_firstlineno in lines


def _codes_in(module: CodeType) -> dict[Key, CodeType]:
    seen: Counter[tuple[str, int]] = Counter()
    found = {}
    pending = [module]
    for code in pending:
        place = code.co_name, code.co_firstlineno
        found[(*place, seen[place])] = code
        seen[place] += 1
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return found
