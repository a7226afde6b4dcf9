"""Turn a module that is already imported into one of its mutants, by giving its functions other code."""

from __future__ import annotations

import gc
import os
import sys
from collections import Counter
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Tuple

# A mutant has the lines of its original, so this finds the same function in both.
Key = Tuple[str, int, int]


class LiveCode:
    """This is the same as importing the mutant only if what it changes did not run while the module was imported."""

    def __init__(self, original: CodeType) -> None:
        path, objects = original.co_filename, gc.get_objects()
        keys = {id(code): key for key, code in _codes_in(original).items()}
        functions = [each for each in objects if type(each) is FunctionType and each.__code__.co_filename == path]
        self._functions = [(function, keys.get(id(function.__code__))) for function in functions]
        self._is_under_way = any(type(each) is GeneratorType and each.gi_code.co_filename == path for each in objects)

    def swaps_for(self, mutant: CodeType) -> list[tuple[FunctionType, CodeType]] | None:
        """None if some code cannot be swapped: a decorator has rebuilt it, or it closes over other names."""
        codes, swaps = _codes_in(mutant), []
        for function, key in self._functions:
            if key is None or key not in codes or codes[key].co_freevars != function.__code__.co_freevars:
                return None
            swaps.append((function, codes[key]))
        return None if self._is_under_way else swaps


def modules_from(path: str) -> list[ModuleType]:
    loaded = {id(each): each for each in list(sys.modules.values()) if isinstance(each, ModuleType)}
    files = ((each, vars(each).get("__file__")) for each in loaded.values())
    name = os.path.basename(path)
    return [each for each, file in files if file and file.endswith(name) and os.path.realpath(file) == path]


def _codes_in(module: CodeType) -> dict[Key, CodeType]:
    seen: Counter[tuple[str, int]] = Counter()
    found, pending = {}, [module]
    for code in pending:
        place = code.co_name, code.co_firstlineno
        found[(*place, seen[place])] = code
        seen[place] += 1
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return found
