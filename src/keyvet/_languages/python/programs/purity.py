"""A cautious check that code cannot carry anything from one use to the next, so that a process can be reused.

It decides speed only. Code that it turns down gets a fresh process each time, and the same verdict.
"""

import ast
import bisect
import builtins
import cmath
import itertools
import marshal
import math
import sys
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from keyvet._guest.values.errors import PROGRAM_FILE
from keyvet._languages.python.parsing import compile_strictly, described, parse_strictly
from keyvet._languages.python.syntax import binds, is_inert, is_literal, is_main_guard, literal, walk


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What may be taken from each module: functions and constants through which no shared state can be reached.
SAFE_MEMBERS = {
    **{
        module.__name__: frozenset(n for n in dir(module) if n[0] != "_") for module in (bisect, cmath, itertools, math)
    },
    "__future__": _names("annotations"),
    "collections": _names("Counter OrderedDict defaultdict deque"),
    "copy": _names("copy deepcopy"),
    "fractions": _names("Fraction"),
    "functools": _names("cmp_to_key partial reduce"),
    "hashlib": _names("md5 sha1 sha256 sha512"),
    "heapq": _names("heapify heappop heappush heappushpop heapreplace merge nlargest nsmallest"),
    "operator": _names("add and_ floordiv itemgetter mod mul neg or_ pow sub truediv xor"),
    "re": _names("I IGNORECASE M MULTILINE S DOTALL compile escape findall finditer fullmatch match search split sub"),
    "statistics": _names("fmean mean median mode"),
    "string": _names("ascii_letters ascii_lowercase ascii_uppercase digits hexdigits punctuation whitespace"),
    "typing": _names("Any Callable Dict FrozenSet Iterable Iterator List Mapping Optional Sequence Set Tuple Union"),
}
UNSAFE_NAMES = _names(
    "breakpoint compile delattr dir eval exec exit getattr globals help id input locals open quit setattr vars"
)
UNSAFE_PREFIXES = ("_", "gi_", "cr_", "ag_", "f_", "tb_", "co_", "register")
# Anything that can build a set, whose order changes with the hash seed.
SET_WORDS = _names("set frozenset hash keys items eval exec")

# A traceless program has only functions over built-in data. It has no class, generator function or reflection, so it
# can neither reach shared state nor leave code that would run later. `format` is left out: it follows attributes.
PLAIN_MODULES = _names("bisect heapq math string typing")
PLAIN_ATTRIBUTES = frozenset(
    [name for kind in (str, bytes, int, float, complex, list, dict, set) for name in dir(kind) if "format" not in name]
).union(*(SAFE_MEMBERS[module] for module in PLAIN_MODULES))
UNPLAIN_BUILTINS = frozenset(
    name for name, value in vars(builtins).items() if not (isinstance(value, type) and issubclass(value, BaseException))
) - _names(
    "abs all any ascii bin bool bytes chr complex dict divmod enumerate filter float format frozenset hash hex int"
    " isinstance iter len list map max min next oct ord pow print range repr reversed round set slice sorted str sum"
    " tuple type zip"
)
UNPLAIN_NODES = frozenset({ast.ClassDef, ast.Yield, ast.YieldFrom})


class Traits(Struct, frozen=True):
    syntax_error: str = ""
    # It changes nothing outside its own names and the values that it is given.
    contained: bool = False
    # It is contained, and no call can affect a later one.
    stateless: bool = False
    # It is stateless, and so plain that nothing of it outlasts its module. Another program may follow it.
    traceless: bool = False
    uses_sets: bool = False
    packages: tuple[str, ...] = ()
    # A program, compiled. That is quicker here than in a fresh fork, where it would copy many pages.
    code: bytes = b""


@lru_cache(maxsize=512)
def traits_of(source: str) -> Traits:
    source = source.removeprefix("\ufeff")
    try:
        tree = parse_strictly(source)
        code = marshal.dumps(compile_strictly(source, PROGRAM_FILE))
    except SyntaxError as error:
        return Traits(syntax_error=described(error))
    running = [statement for statement in tree.body if not is_main_guard(statement) or _has_else(statement)]
    return replace(traits_of_tree(ast.Module(running, [])), code=code)


def traits_of_tree(tree: ast.Module, own_modules: frozenset[str] = frozenset()) -> Traits:
    names: list[str] = []
    attributes: list[ast.Attribute] = []
    modules: dict[str, str] = {}
    imported: set[str] = set()
    contained, has_sets = True, False
    nodes = walk(tree)
    for node in nodes:
        if type(node) is ast.Name:
            names.append(node.id)
        elif type(node) is ast.Attribute:
            attributes.append(node)
        elif type(node) is ast.Import:
            imported.update(alias.name for alias in node.names)
            for alias in node.names:
                contained &= modules.setdefault(alias.asname or alias.name, alias.name) == alias.name
        elif type(node) is ast.ImportFrom and (module := node.module or "") not in own_modules:
            imported.add(module)
            contained &= all(alias.name in SAFE_MEMBERS.get(module, ()) for alias in node.names)
        elif type(node) is ast.ClassDef:
            # Methods such as __reduce__ and __del__ get library code to act for them.
            contained &= all(name == "__init__" or not name.startswith("__") for s in node.body for name in binds(s))
        elif type(node) in (ast.Global, ast.AsyncFunctionDef, ast.MatchClass):
            contained = False
        elif type(node) in (ast.Set, ast.SetComp):
            has_sets = True
    contained = contained and imported <= SAFE_MEMBERS.keys() and _reaches_nothing(names, attributes, modules)
    stateless = contained and all(map(_holds_no_state, tree.body))
    return Traits(
        contained=contained,
        stateless=stateless,
        traceless=stateless and imported <= PLAIN_MODULES and _is_plain(nodes, names, attributes),
        uses_sets=has_sets or not SET_WORDS.isdisjoint([*names, *(node.attr for node in attributes)]),
        packages=tuple(sorted(name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names)),
    )


def _has_else(statement: ast.stmt) -> bool:
    return bool(getattr(statement, "orelse", None))


def _reaches_nothing(names: list[str], attributes: list[ast.Attribute], modules: dict[str, str]) -> bool:
    distinct = set(names) - {"__name__"}
    if not UNSAFE_NAMES.isdisjoint(distinct) or any(name.startswith("__") and name.strip("_") for name in distinct):
        return False
    member_uses = 0
    for node in attributes:
        if not isinstance(node.ctx, ast.Load) or node.attr.startswith(UNSAFE_PREFIXES):
            return False
        if isinstance(node.value, ast.Name) and node.value.id in modules:
            member_uses += node.attr in SAFE_MEMBERS[modules[node.value.id]]
    # A module that is passed round under another name could give up any member.
    return not modules or member_uses == sum(name in modules for name in names)


def _is_plain(nodes: list[ast.AST], names: list[str], attributes: list[ast.Attribute]) -> bool:
    if not (UNPLAIN_NODES.isdisjoint(map(type, nodes)) and UNPLAIN_BUILTINS.isdisjoint(names)):
        return False
    # `type` makes classes, so it may only be called with one argument, for a comparison.
    operands = (side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators))
    compared = sum(map(_asks_a_type, operands)) if "type" in names else 0
    return compared == names.count("type") and all(node.attr in PLAIN_ATTRIBUTES for node in attributes)


def _asks_a_type(node: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="type"), args=[argument], keywords=[]):
            return not isinstance(argument, ast.Starred)
    return False


def _holds_no_state(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(decorator_list=[], args=arguments):
            annotations = (statement.returns, *(getattr(node, "annotation", None) for node in walk(arguments)))
            return all(map(_is_frozen, (*arguments.defaults, *filter(None, arguments.kw_defaults)))) and not any(
                isinstance(node, ast.NamedExpr) for part in annotations if part for node in walk(part)
            )
        case ast.ClassDef(bases=[], keywords=[], decorator_list=[]):
            return all(map(_holds_no_state, statement.body))
        case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value, annotation=ast.Name()):
            return _is_frozen(value)
    return isinstance(statement, ast.Import | ast.ImportFrom) or is_inert(statement)


def _is_frozen(node: ast.expr) -> bool:
    operands = [node]
    while operands:  # a sum may be too long to recurse through
        operand = operands.pop()
        if isinstance(operand, ast.BinOp):
            operands += (operand.left, operand.right)
        elif not _is_frozen_literal(operand):
            return False
    return True


def _is_frozen_literal(node: ast.expr) -> bool:
    try:
        hash(literal(node))
    except TypeError:
        return False
    return is_literal(node)
