"""A cautious check of whether code can carry anything from one use to the next, so that a process can be reused.

There are three levels, and each includes the one before:

- *Contained* code changes nothing outside its own names and the values that it is given. It takes only listed members
  from listed modules, sets no attribute, and uses no name that leads into the interpreter.
- *Stateless* code also keeps nothing between calls: its top level has only imports, immutable constants, and
  definitions with no decorator and no mutable default. So one process can serve many calls.
- *Traceless* code is also so plain that nothing of it outlasts its module. So another program can follow it in the
  same process.

A script is *repeatable* if it is contained but for its standard streams, its own globals and its exit. One process can
then run it on many inputs, each time as a new module.

The check decides speed only. Code that it turns down gets a fresh process each time, and the same verdict.
"""

import ast
import bisect
import builtins
import cmath
import itertools
import marshal
import math
import re
import sys
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from keyvet._guest import PROGRAM_FILE
from keyvet._languages.python.parsing import compile_strictly, describe_syntax_error, parse, parse_strictly
from keyvet._languages.python.syntax import binds, is_inert, is_literal, is_main_guard, literal, nodes_within, walk
from keyvet._sandbox.interpreter import python_in_use


def _name_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _public_members(module: ModuleType) -> frozenset[str]:
    return frozenset(name for name in dir(module) if not name.startswith("_"))


def _is_exception_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


# What may be taken from each module: functions and constants through which no shared state can be reached.
SAFE_MEMBERS = {
    **{module.__name__: _public_members(module) for module in (bisect, cmath, itertools, math)},
    "__future__": _name_set("annotations"),
    "collections": _name_set("Counter OrderedDict defaultdict deque"),
    "copy": _name_set("copy deepcopy"),
    "fractions": _name_set("Fraction"),
    "functools": _name_set("cmp_to_key partial reduce"),
    "hashlib": _name_set("md5 sha1 sha256 sha512"),
    "heapq": _name_set("heapify heappop heappush heappushpop heapreplace merge nlargest nsmallest"),
    "operator": _name_set("add and_ floordiv itemgetter mod mul neg or_ pow sub truediv xor"),
    "re": _name_set(
        "I IGNORECASE M MULTILINE S DOTALL compile escape findall finditer fullmatch match search split sub"
    ),
    "statistics": _name_set("fmean mean median mode"),
    "string": _name_set("ascii_letters ascii_lowercase ascii_uppercase digits hexdigits punctuation whitespace"),
    "typing": _name_set("Any Callable Dict FrozenSet Iterable Iterator List Mapping Optional Sequence Set Tuple Union"),
}
UNSAFE_NAMES = _name_set(
    "breakpoint compile delattr dir eval exec exit getattr globals help id input locals open quit setattr vars"
)
# Attributes that are private, that lead to frames and code, or that register something with a class.
UNSAFE_PREFIXES = ("_", "gi_", "cr_", "ag_", "f_", "tb_", "co_", "register")
# `str.format` follows any attributes, and an AttributeError then gives up the object that it had reached.
UNSAFE_ATTRIBUTES = _name_set("obj")
_OPENS_OR_IMPORTS = re.compile(r"\b(open|__import__)\b")
# Anything that can build a set, whose order changes with the hash seed.
SET_WORDS = _name_set("set frozenset hash keys items eval exec")

# A plain program has only functions over built-in data. It has no class, generator function or reflection, so it
# can neither reach shared state nor leave code that would run later. `format` is left out: it follows attributes.
PLAIN_MODULES = _name_set("bisect hashlib heapq math re string typing")
PLAIN_ATTRIBUTES = frozenset(
    [name for kind in (str, bytes, int, float, complex, list, dict, set) for name in dir(kind) if "format" not in name]
).union(_name_set("digest end group groups hexdigest span start"), *(SAFE_MEMBERS[module] for module in PLAIN_MODULES))
PLAIN_BUILTINS = _name_set(
    "abs all any ascii bin bool bytes chr complex dict divmod enumerate filter float format frozenset hash hex int"
    " isinstance iter len list map max min next oct ord pow print range repr reversed round set slice sorted str sum"
    " tuple type zip"
)
NON_PLAIN_BUILTINS = {name for name, value in vars(builtins).items() if not _is_exception_class(value)} - PLAIN_BUILTINS
NON_PLAIN_NODES = frozenset({ast.ClassDef, ast.Yield, ast.YieldFrom})


class Allowed(NamedTuple):
    """What contained code may use: the `members` of each module, any name that is not `unsafe`, and maybe `global`."""

    members: dict[str, frozenset[str]] = SAFE_MEMBERS
    unsafe: frozenset[str] = UNSAFE_NAMES
    has_globals: bool = False


FOR_FUNCTIONS = Allowed()
FOR_PYTEST = Allowed(SAFE_MEMBERS | {"pytest": _name_set("approx fail fixture mark param raises")})
# A script's streams and limits are made anew for each input, and a cache goes with the function that it wraps.
FOR_SCRIPTS = Allowed(
    SAFE_MEMBERS
    | {
        "functools": SAFE_MEMBERS["functools"] | _name_set("cache lru_cache"),
        "sys": _name_set("exit float_info maxsize set_int_max_str_digits setrecursionlimit stdin stdout"),
    },
    # With `type`, a stream gives the class that opens files.
    UNSAFE_NAMES - _name_set("exit input quit") | {"type"},
    has_globals=True,
)


class CodeAnalysis(Struct, frozen=True):
    """What the text of a program or a suite shows about how it can be run."""

    syntax_error: str = ""
    # The three levels that the top of this file explains.
    contained: bool = False
    stateless: bool = False
    traceless: bool = False
    # It may build a set, so its results may change with the hash seed.
    uses_sets: bool = False
    # All that it imports, and what it imports from outside the standard library.
    imports: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    # A program, compiled. That is quicker here than in a fresh fork, where it would copy many pages.
    code: bytes = b""


@lru_cache(maxsize=512)
def analysis_of(source: str) -> CodeAnalysis:
    """Analyse a program as it is when imported, and so without what its main guard holds."""
    source = source.removeprefix("\ufeff")
    try:
        tree = parse_strictly(source)
        code = marshal.dumps(compile_strictly(source, PROGRAM_FILE))
    except SyntaxError as error:
        return CodeAnalysis(syntax_error=describe_syntax_error(error))
    running = [statement for statement in tree.body if not is_main_guard(statement) or _has_else(statement)]
    return replace(analysis_of_tree(ast.Module(running, [])), code=code)


@lru_cache(maxsize=512)
def is_repeatable_script(source: str) -> bool:
    tree = parse(source.removeprefix("\ufeff"))
    return tree is not None and analysis_of_tree(tree, allowed=FOR_SCRIPTS).contained


def only_computes(source: str) -> bool:
    """Whether a program imports only modules that compute and opens no file, so that it needs nothing of the system."""
    return SAFE_MEMBERS.keys() >= set(analysis_of(source).imports) and not _OPENS_OR_IMPORTS.search(source)


def code_to_send(source: str) -> bytes | str:
    """A program as its process takes it: compiled, or as source if the Python in use has other bytecode."""
    if python_in_use().takes_compiled_code:
        return analysis_of(source).code
    return source.removeprefix("\ufeff")


def analysis_of_tree(
    tree: ast.Module, own_modules: frozenset[str] = frozenset(), allowed: Allowed = FOR_FUNCTIONS
) -> CodeAnalysis:
    """Analyse parsed code. An import from one of `own_modules`, which stand for the program, is not counted."""
    members = allowed.members
    names: list[str] = []
    attributes: list[ast.Attribute] = []
    modules: dict[str, str] = {}  # by the name that each is imported as
    imported: set[str] = set()
    contained = True
    has_sets = False
    nodes = walk(tree)
    for node in nodes:
        if type(node) is ast.Name:
            names.append(node.id)
        elif type(node) is ast.Attribute:
            attributes.append(node)
        elif type(node) is ast.Import:
            imported.update(alias.name for alias in node.names)
            for alias in node.names:
                # If one name stands for two modules, we cannot tell whose member is taken.
                contained &= modules.setdefault(alias.asname or alias.name, alias.name) == alias.name
        elif type(node) is ast.ImportFrom:
            module = node.module or ""
            if module not in own_modules:
                imported.add(module)
                contained &= all(alias.name in members.get(module, ()) for alias in node.names)
        elif type(node) is ast.ClassDef:
            contained &= not _has_special_methods(node)
        elif type(node) in (ast.AsyncFunctionDef, ast.MatchClass) or (
            type(node) is ast.Global and not allowed.has_globals
        ):
            contained = False
        elif type(node) in (ast.Set, ast.SetComp):
            has_sets = True
    contained &= imported <= members.keys() and allowed.unsafe.isdisjoint(names)
    contained = contained and _reaches_no_shared_state(
        names, attributes, {name: members[each] for name, each in modules.items()}
    )
    stateless = contained and all(map(_holds_no_state, tree.body))
    return CodeAnalysis(
        contained=contained,
        stateless=stateless,
        traceless=stateless and imported <= PLAIN_MODULES and _is_plain(nodes, names, attributes),
        uses_sets=has_sets or not SET_WORDS.isdisjoint([*names, *(node.attr for node in attributes)]),
        imports=tuple(imported),
        packages=tuple(sorted(name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names)),
    )


def _has_special_methods(definition: ast.ClassDef) -> bool:
    """Whether a class has one other than `__init__`. Those such as `__del__` get library code to act for them."""
    members = {name for statement in definition.body for name in binds(statement)}
    return any(name.startswith("__") for name in members - {"__init__"})


def _has_else(statement: ast.stmt) -> bool:
    return bool(getattr(statement, "orelse", None))


def _reaches_no_shared_state(
    names: list[str], attributes: list[ast.Attribute], modules: dict[str, frozenset[str]]
) -> bool:
    """`modules` has the members that may be taken from each module, by the name that it is imported as."""
    if any(name.startswith("__") and name.strip("_") for name in set(names) - {"__name__"}):
        return False
    member_uses = 0
    for node in attributes:
        if (
            not isinstance(node.ctx, ast.Load)
            or node.attr.startswith(UNSAFE_PREFIXES)
            or node.attr in UNSAFE_ATTRIBUTES
        ):
            return False
        if isinstance(node.value, ast.Name) and node.value.id in modules:
            member_uses += node.attr in modules[node.value.id]
    # A module that is passed round under another name could give up any member.
    return not modules or member_uses == sum(name in modules for name in names)


def _is_plain(nodes: list[ast.AST], names: list[str], attributes: list[ast.Attribute]) -> bool:
    """Whether code uses only the plain kinds of node, built-in names and attributes."""
    if not (NON_PLAIN_NODES.isdisjoint(map(type, nodes)) and NON_PLAIN_BUILTINS.isdisjoint(names)):
        return False
    # `type` makes classes, so it may only be called with one argument, for a comparison.
    if "type" in names and _count_compared_types(nodes) != names.count("type"):
        return False
    return all(node.attr in PLAIN_ATTRIBUTES for node in attributes)


def _count_compared_types(nodes: list[ast.AST]) -> int:
    """How many operands of comparisons have the form `type(x)`."""
    count = 0
    for node in nodes:
        if isinstance(node, ast.Compare):
            count += sum(map(_is_type_query, (node.left, *node.comparators)))
    return count


def _is_type_query(node: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="type"), args=[argument], keywords=[]):
            return not isinstance(argument, ast.Starred)
    return False


def _holds_no_state(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(decorator_list=[], args=arguments):
            defaults = (*arguments.defaults, *filter(None, arguments.kw_defaults))
            return all(map(_is_immutable, defaults)) and not _assigns_in_annotations(statement)
        case ast.ClassDef(bases=[], keywords=[], decorator_list=[]):
            return all(map(_holds_no_state, statement.body))
        case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value, annotation=ast.Name()):
            return _is_immutable(value)
    return isinstance(statement, ast.Import | ast.ImportFrom) or is_inert(statement)


def _assigns_in_annotations(function: ast.FunctionDef) -> bool:
    annotations = [function.returns, *(getattr(node, "annotation", None) for node in walk(function.args))]
    return any(isinstance(node, ast.NamedExpr) for node in nodes_within(filter(None, annotations)))


def _is_immutable(node: ast.expr) -> bool:
    """Whether a node is an immutable literal, or arithmetic on such literals."""
    operands = [node]
    while operands:  # a sum may be too long to recurse through
        operand = operands.pop()
        if isinstance(operand, ast.BinOp):
            operands += (operand.left, operand.right)
        elif not _is_immutable_literal(operand):
            return False
    return True


def _is_immutable_literal(node: ast.expr) -> bool:
    try:
        hash(literal(node))
    except TypeError:
        return False
    return is_literal(node)
