"""Small questions about syntax trees that several analyses ask."""

import ast
from collections.abc import Iterable, Iterator

from keyvet._languages.python.parsing import Definition

NOT_LITERAL = object()
EXITS = ("exit", "quit", "sys.exit")
_BRANCHES: dict[type[ast.AST], tuple[str, ...]] = {}
_LEAF_FIELDS = frozenset(
    {"arg", "attr", "conversion", "ctx", "id", "is_async", "is_lazy", "kwd_attrs", "level", "module", "name", "op"}
    | {"ops", "rest", "simple", "str", "type_comment", "type_ignores"}
)


def walk(node: ast.AST) -> list[ast.AST]:
    """As `ast.walk` without operators and contexts, and several times as fast; every program is walked."""
    found = [node]
    for item in found:
        kind = type(item)
        for name in _BRANCHES[kind] if kind in _BRANCHES else _BRANCHES.setdefault(kind, _branches(kind)):
            child = getattr(item, name, None)
            if type(child) is list:
                found += filter(None, child)
            elif isinstance(child, ast.AST):
                found.append(child)
    return found


def _branches(kind: type[ast.AST]) -> tuple[str, ...]:
    if kind in (ast.Constant, ast.MatchSingleton, ast.Global, ast.Nonlocal, ast.alias):
        return ()
    is_named_by_node = kind.__name__ == "TypeAlias"
    return tuple(name for name in kind._fields if name not in _LEAF_FIELDS or (name == "name" and is_named_by_node))


def names_in(*nodes: ast.AST | None) -> set[str]:
    return {inner.id for node in nodes if node for inner in walk(node) if type(inner) is ast.Name}


def bound_by(node: ast.AST) -> list[str]:
    """The names that this one node binds."""
    if type(node) is ast.Constant:  # most of a suite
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
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Compare | ast.Name):
        return NOT_LITERAL  # most of what is asked, and slow to refuse
    try:
        return NOT_LITERAL if node is None else ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return NOT_LITERAL


def is_literal(node: ast.expr | None) -> bool:
    return literal(node) is not NOT_LITERAL


def dotted(node: ast.AST | None) -> str:
    """`a.b.c` for a chain of attributes on a name, else nothing."""
    if isinstance(node, ast.Attribute):
        return f"{base}.{node.attr}" if (base := dotted(node.value)) else ""
    return node.id if isinstance(node, ast.Name) else ""


def called(node: ast.AST | None) -> str:
    """The dotted name that a call, or a statement which is only a call, calls."""
    call = node.value if isinstance(node, ast.Expr) else node
    return dotted(call.func) if isinstance(call, ast.Call) else ""


def argument(call: ast.AST, place: int | None, name: str) -> ast.expr | None:
    """An argument of a call, whether it is given by place or by name."""
    if not isinstance(call, ast.Call):
        return None
    if place is not None and place < len(call.args):
        return call.args[place]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def parametrization(mark: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """A `parametrize` mark as a loop would have it: the target that a row is unpacked into, and the table."""
    if last_part(called(mark)) != "parametrize":
        return None
    given, table = literal(argument(mark, 0, "argnames")), argument(mark, 1, "argvalues")
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    if isinstance(given, str) and given.rstrip().endswith(",") and given.count(",") == 1:
        return None  # versions of pytest differ on whether such a row is one bare value
    if not (table and names and isinstance(names, list | tuple)):
        return None
    targets: list[ast.expr] = [ast.Name(str(name)) for name in names]
    return targets[0] if isinstance(given, str) and len(names) == 1 else ast.Tuple(targets), table


def last_part(name: str) -> str:
    return name.rpartition(".")[2]


def blocks(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    """The statement lists directly inside, in source order."""
    if body := getattr(statement, "body", None):
        yield body
    for clause in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield clause.body
    for name in ("orelse", "finalbody"):
        if block := getattr(statement, name, None):
            yield block


def header(statement: ast.stmt) -> list[ast.AST]:
    """The parts of a statement that are outside its blocks."""
    inner = ast.stmt | ast.ExceptHandler | ast.match_case
    return [child for child in ast.iter_child_nodes(statement) if not isinstance(child, inner)]


def class_attributes(nodes: Iterable[ast.AST]) -> dict[str, ast.expr]:
    """What the bodies of classes assign."""
    members = (member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body)
    settings = (member for member in members if isinstance(member, ast.Assign | ast.AnnAssign))
    return {name: setting.value for setting in settings for name in binds(setting) if setting.value}


def is_inert(statement: ast.stmt) -> bool:
    """It does nothing that a verdict could depend on."""
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def is_output(statement: ast.stmt) -> bool:
    name = called(statement)
    return name == "print" or name.startswith(("logging.", "logger.", "traceback.", "warnings."))


def jumps(node: ast.AST, in_loop: bool = False) -> bool:
    """Whether running it can keep the statements after it from running, otherwise than by a failure."""
    if isinstance(node, ast.Break | ast.Continue):
        return not in_loop
    if isinstance(node, ast.Return) or called(node) in (*EXITS, "SystemExit") or dotted(node) == "SystemExit":
        return True
    in_loop = in_loop or isinstance(node, ast.For | ast.While)
    return not isinstance(node, Definition) and any(jumps(child, in_loop) for child in ast.iter_child_nodes(node))


def is_main_guard(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test=ast.Compare(ops=[ast.Eq()], left=left, comparators=[right])):
            return {ast.unparse(left), ast.unparse(right)} == {"__name__", "'__main__'"}
    return False


def with_preamble(tree: ast.Module, preamble: str) -> str | None:
    """The text of a module with more code at its start, if it can be written."""
    futures = [at for at, node in enumerate(tree.body, 1) if getattr(node, "module", None) == "__future__"]
    start = max(futures, default=0)
    try:
        return ast.unparse(ast.Module([*tree.body[:start], *ast.parse(preamble).body, *tree.body[start:]], []))
    except (RecursionError, ValueError):
        return None
