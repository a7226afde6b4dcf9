"""Small questions about syntax trees that several analyses ask."""

import ast
from collections.abc import Container, Iterable, Iterator

from keyvet._languages.python.parsing import Definition

NOT_LITERAL = object()
EXITS = ("exit", "quit", "sys.exit")
# For each kind of node that `walk` has met, the fields that it goes into.
_CHILD_FIELDS: dict[type[ast.AST], tuple[str, ...]] = {}
_BINDING_NODES = frozenset(
    {ast.Name, ast.arg, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.alias, ast.ExceptHandler}
    | {ast.MatchAs, ast.MatchStar}
)
_LEAF_FIELDS = frozenset(
    {"arg", "attr", "conversion", "ctx", "id", "is_async", "is_lazy", "kwd_attrs", "level", "module", "name", "op"}
    | {"ops", "rest", "simple", "str", "type_comment", "type_ignores"}
)


def walk(node: ast.AST, closed: Container[type[ast.AST]] = ()) -> list[ast.AST]:
    """As `ast.walk`, but without operators and contexts. It is several times as fast, and every program is walked.

    Inner nodes of the `closed` kinds are listed, but not what they hold.
    """
    found = [node]
    for item in found:
        kind = type(item)
        if kind is ast.Name or kind is ast.Constant or (kind in closed and item is not node):
            continue
        if kind not in _CHILD_FIELDS:
            _CHILD_FIELDS[kind] = _child_fields(kind)
        for name in _CHILD_FIELDS[kind]:
            child = getattr(item, name, None)
            if type(child) is list:
                found += filter(None, child)
            elif isinstance(child, ast.AST):
                found.append(child)
    return found


def _child_fields(kind: type[ast.AST]) -> tuple[str, ...]:
    if kind in (ast.Constant, ast.MatchSingleton, ast.Global, ast.Nonlocal, ast.alias):
        return ()
    is_named_by_node = kind.__name__ == "TypeAlias"
    return tuple(name for name in kind._fields if name not in _LEAF_FIELDS or (name == "name" and is_named_by_node))


def nodes_within(roots: Iterable[ast.AST]) -> set[ast.AST]:
    """These nodes and all that they hold."""
    return {node for root in roots for node in walk(root)}


def names_in(*nodes: ast.AST | None) -> set[str]:
    """The variable names that are read or assigned anywhere in the nodes."""
    if len(nodes) == 1 and type(nodes[0]) is ast.Constant:  # as most expected values are
        return set()
    return {inner.id for node in filter(None, nodes) for inner in walk(node) if type(inner) is ast.Name}


def has_return_value(definition: ast.AST) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in walk(definition))


def bound_by(node: ast.AST) -> list[str]:
    """The names that this one node binds."""
    if type(node) not in _BINDING_NODES:
        return []
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return [name]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [node.name]
        case ast.alias(name=name, asname=alias):
            return [alias or name.partition(".")[0]]
        case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            return [name]
    return []


def binds(statement: ast.stmt) -> set[str]:
    """The names that a statement leaves behind in its own scope."""
    if isinstance(statement, Definition):
        return {statement.name}
    return {name for node in walk(statement) for name in bound_by(node)}


def literal(node: ast.expr | None) -> object:
    """The value of a literal, or `NOT_LITERAL` for any other node."""
    if isinstance(node, ast.Constant):
        return node.value
    if node is None or isinstance(node, ast.Compare | ast.Name):
        return NOT_LITERAL  # most of what is asked, and slow to refuse
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return NOT_LITERAL


def is_literal(node: ast.expr | None) -> bool:
    return literal(node) is not NOT_LITERAL


def dotted_name(node: ast.AST | None) -> str:
    """The text of a name or of a chain of attributes on one, such as "a.b.c". Any other node gives ""."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        base = dotted_name(node.value)
        if base:
            return f"{base}.{node.attr}"
    return ""


def called_name(node: ast.AST | None) -> str:
    """The dotted name of the function in a call, or in a statement that is only a call. Any other node gives ""."""
    if isinstance(node, ast.Expr):
        node = node.value
    if isinstance(node, ast.Call):
        return dotted_name(node.func)
    return ""


def argument(call: ast.AST, place: int | None, name: str) -> ast.expr | None:
    """An argument of a call, whether it is given by place or by name."""
    if not isinstance(call, ast.Call):
        return None
    if place is not None and place < len(call.args):
        return call.args[place]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def parametrization(mark: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """A `parametrize` mark as a loop would have it: the target that a row is unpacked into, and the table."""
    if last_part(called_name(mark)) != "parametrize":
        return None
    names = literal(argument(mark, 0, "argnames"))
    table = argument(mark, 1, "argvalues")
    if table is None:
        return None
    if isinstance(names, str):
        if names.rstrip().endswith(",") and names.count(",") == 1:
            return None  # versions of pytest differ on whether such a row is one bare value
        names = split_names(names)
        if len(names) == 1:
            return ast.Name(names[0]), table
    if not (names and isinstance(names, list | tuple)):
        return None
    return ast.Tuple([ast.Name(str(name)) for name in names]), table


def split_names(text: str) -> list[str]:
    """The names in a text such as "x, y", as `parametrize` and `namedtuple` take them."""
    return text.replace(",", " ").split()


def last_part(name: str) -> str:
    """What follows the last dot of a dotted name."""
    return name.rpartition(".")[2]


def blocks(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly inside a statement, in source order."""
    body = getattr(statement, "body", None)
    if body:
        yield body
    for clause in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield clause.body
    for name in ("orelse", "finalbody"):
        block = getattr(statement, name, None)
        if block:
            yield block


def header(statement: ast.stmt) -> list[ast.AST]:
    """The parts of a statement that are outside its blocks."""
    inner = ast.stmt | ast.ExceptHandler | ast.match_case
    return [child for child in ast.iter_child_nodes(statement) if not isinstance(child, inner)]


def class_attributes(nodes: Iterable[ast.AST]) -> dict[str, ast.expr]:
    """The values that the bodies of the classes among the nodes assign, by name."""
    attributes: dict[str, ast.expr] = {}
    for node in nodes:
        if not isinstance(node, ast.ClassDef):
            continue
        for member in node.body:
            if isinstance(member, ast.Assign | ast.AnnAssign) and member.value:
                attributes |= dict.fromkeys(binds(member), member.value)
    return attributes


def is_inert(statement: ast.stmt) -> bool:
    """Whether a statement does nothing, as a docstring or `pass` does."""
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def is_output(statement: ast.stmt) -> bool:
    """Whether a statement only prints or logs."""
    name = called_name(statement)
    return name == "print" or name.startswith(("logging.", "logger.", "traceback.", "warnings."))


def can_jump(node: ast.AST, in_loop: bool = False) -> bool:
    """Whether a node can skip the statements after it without failing, as `return`, `break` and `exit()` do."""
    if isinstance(node, ast.Break | ast.Continue):
        return not in_loop
    if isinstance(node, ast.Return) or called_name(node) in (*EXITS, "SystemExit") or dotted_name(node) == "SystemExit":
        return True
    in_loop = in_loop or isinstance(node, ast.For | ast.While)
    return not isinstance(node, Definition) and any(can_jump(child, in_loop) for child in ast.iter_child_nodes(node))


def is_main_guard(statement: ast.stmt) -> bool:
    """Whether a statement is `if __name__ == "__main__":`."""
    match statement:
        case ast.If(test=ast.Compare(ops=[ast.Eq()], left=left, comparators=[right])):
            return {ast.unparse(left), ast.unparse(right)} == {"__name__", "'__main__'"}
    return False


def source_of_tree(tree: ast.Module) -> str:
    """The text of a tree that may have new nodes. Writing it needs no position but the line of each statement."""
    for node in walk(tree):
        if isinstance(node, ast.stmt) and not hasattr(node, "lineno"):
            node.lineno = 1
    return ast.unparse(tree)


def with_preamble(tree: ast.Module, preamble: str) -> str | None:
    """The text of a module with more code at its start, after any `__future__` import. None if it cannot be written."""
    futures = [at for at, node in enumerate(tree.body, 1) if getattr(node, "module", None) == "__future__"]
    start = max(futures, default=0)
    try:
        return ast.unparse(ast.Module([*tree.body[:start], *ast.parse(preamble).body, *tree.body[start:]], []))
    except (RecursionError, ValueError):
        return None
