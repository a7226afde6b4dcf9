"""Turn a module that is already imported into one of its mutants, by giving its functions other code objects."""

from __future__ import annotations

import gc
import os
import sys
from collections import Counter
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Tuple

# A function's name, its first line, and its rank among those that share both. A mutant keeps the lines of its
# original, so a key finds the same function in each.
Key = Tuple[str, int, int]


class LiveCode:
    """The functions of the module that exist in this process.

    Swapping their code is the same as importing a mutant only if what it changes did not run during the import.
    """

    def __init__(self, original: CodeType) -> None:
        path = original.co_filename
        objects = gc.get_objects()
        keys = {id(code): key for key, code in _codes_in(original).items()}
        functions = [each for each in objects if type(each) is FunctionType and each.__code__.co_filename == path]
        self._functions = [(function, keys.get(id(function.__code__))) for function in functions]
        self._has_live_generator = any(
            type(each) is GeneratorType and each.gi_code.co_filename == path for each in objects
        )

    def swaps_for(self, mutant: CodeType) -> list[tuple[FunctionType, CodeType]] | None:
        """Each function with its code in the mutant.

        It is None if any code cannot be swapped: a decorator has rebuilt it, it closes over other names, or a generator
        is part-way through it.
        """
        codes = _codes_in(mutant)
        swaps = []
        for function, key in self._functions:
            if key is None or key not in codes or codes[key].co_freevars != function.__code__.co_freevars:
                return None
            swaps.append((function, codes[key]))
        return None if self._has_live_generator else swaps


def modules_from(path: str) -> list[ModuleType]:
    """The imported modules whose file is `path`. There are several if it was imported under several names."""
    loaded = {id(each): each for each in list(sys.modules.values()) if isinstance(each, ModuleType)}
    files = ((each, vars(each).get("__file__")) for each in loaded.values())
    name = os.path.basename(path)
    return [each for each, file in files if file and file.endswith(name) and os.path.realpath(file) == path]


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
