"""The imports that a data set's own harness has in scope, so that its programs and tests never make them."""

import ast
import re

from keyvet._languages.python.parsing import Definition, parse

_MODULES = "bisect collections copy functools heapq itertools math operator random re string sys"
_NAMES = {
    "typing": "Any Callable Dict Iterable Iterator List Optional Set Tuple Union",
    "collections": "ChainMap Counter OrderedDict defaultdict deque",
    "functools": "cache cmp_to_key lru_cache reduce",
    "itertools": "accumulate combinations permutations product",
    "heapq": "heapify heappop heappush",
    "bisect": "bisect_left bisect_right",
    "math": "ceil cos exp fabs floor gcd inf log log2 sin sqrt tan",
}
_IMPORTS = {
    **{module: f"import {module}" for module in _MODULES.split()},
    **{name: f"from {module} import {name}" for module, names in _NAMES.items() for name in names.split()},
}


def with_preloaded(source: str) -> str:
    """The program, after a line that imports those of the preloaded names which it lacks."""
    lacking = sorted(_unbound(source) & _IMPORTS.keys())
    if not lacking:
        return source
    whole = "; ".join(_IMPORTS[name] for name in lacking) + "\n" + source
    return whole if parse(whole, whole=True) else source


def imports_for(test: str) -> list[str]:
    """The imports of the preloaded modules that a test lacks. Any other name that it lacks is the program's to give."""
    used = [module for module in _MODULES.split() if re.search(rf"\b{module}\.\w", test)]
    if not used:
        return []
    unbound = _unbound(test)
    return [_IMPORTS[module] for module in used if module in unbound]


def _unbound(source: str) -> set[str]:
    used, bound = names_used_and_bound(source)
    return used - bound


def names_used_and_bound(source: str) -> tuple[set[str], set[str]]:
    """The names that some source reads, and those that it binds, in any scope."""
    used: set[str] = set()
    bound: set[str] = set()
    for node in ast.walk(parse(source) or ast.Module([], [])):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            used.add(node.id)
        elif isinstance(node, ast.Name):
            bound.add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, Definition):
            bound.add(node.name)
    return used, bound
