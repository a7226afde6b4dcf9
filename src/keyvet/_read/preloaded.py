"""The imports that judges of call-based tasks make for a program, so that its author never wrote them."""

import ast

from keyvet._read.python import Definition, parse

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
    """The program, after a line that imports those of these names which it uses and never binds."""
    if not (tree := parse(source)):
        return source
    used, bound = set[str](), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        elif isinstance(node, Definition):
            bound.add(node.name)
    lacking = sorted((used - bound) & _IMPORTS.keys())
    whole = "; ".join(_IMPORTS[name] for name in lacking) + "\n" + source
    return whole if lacking and parse(whole, whole=True) else source
