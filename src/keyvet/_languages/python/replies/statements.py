"""Split code that may not parse into top-level statements, and say which names each one gives and takes."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from keyvet._languages.python.parsing import Definition, Function, parse
from keyvet._languages.python.replies.lines import logical_lines, masked

_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_DEFINED = re.compile(r"^(?:async +)?(?:def|class) +(\w+)", re.MULTILINE)
_ASSIGNED = re.compile(r"^[ \t]*+(\w++) ?(?:[.\[]|[-+*/|]?=(?!=))", re.MULTILINE)
_SCOPES = (Definition, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True, slots=True, eq=False)
class Statement:
    """A top-level statement, which may not parse, with the names that it defines, changes and needs."""

    source: str
    node: ast.stmt | None  # None if it does not parse
    binds: frozenset[str]
    changes: frozenset[str]  # as `table[0] = 1` and `table.append(1)` change `table`
    uses: frozenset[str]  # names that it expects to find in the module
    words: frozenset[str]  # every name and attribute in it

    @property
    def touches(self) -> frozenset[str]:
        return self.binds | self.changes

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, Definition) if self.node else bool(self.binds)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def runs(self) -> bool:
        """It does something when the module is loaded, beyond making names."""
        return not (self.is_definition or self.is_import)


def split_statements(code: str) -> list[Statement]:
    """The top-level statements of the code, each with the comments above it. Their sources add up to `code`."""
    sources: list[list[str]] = [[]]
    comments: list[str] = []
    continues = True
    for line in logical_lines(code):
        if not line.bare:
            comments.append(line.text)
            continue
        if not (continues or line.margin or _CLAUSE.match(line.bare)):
            sources.append([])
        sources[-1] += [*comments, line.text]
        comments = []
        continues = line.bare.startswith("@")
    sources[-1] += comments
    return [_analyse("".join(lines)) for lines in sources]


@lru_cache(maxsize=64)
def statements_of(code: str) -> tuple[Statement, ...]:
    """`split_statements`, cached: a prompt is looked at several times for each of its replies."""
    return tuple(split_statements(code)) if code else ()


def joined(statements: Iterable[Statement]) -> str:
    return "".join(statement.source for statement in statements)


def bound_names(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.binds}


def free_names(statements: Sequence[Statement]) -> frozenset[str]:
    """The names that they use and none of them defines."""
    used = frozenset(name for each in statements for name in each.uses)
    return used - bound_names(statements)


def futures_first(statements: Iterable[Statement]) -> list[Statement]:
    return sorted(statements, key=lambda each: not (each.is_import and "__future__" in each.source))


def always_exits(block: Sequence[ast.stmt]) -> bool:
    """Whether every path through the block ends in a `return` or a `raise`."""
    pending = [block]
    while pending:  # a chain of `elif` may be too long to recurse through
        match pending.pop():
            case [*_, ast.Return() | ast.Raise()]:
                pass
            case [*_, ast.If(body=body, orelse=orelse)]:
                pending += [body, orelse]
            case [*_, ast.With(body=body)]:
                pending.append(body)
            case [*_, ast.Try(body=body, handlers=handlers, orelse=orelse)]:
                pending += [orelse or body, *(handler.body for handler in handlers)]
            case _:
                return False
    return True


def is_stub(node: ast.AST | None) -> bool:
    """Whether it is a function with nothing in it but a docstring, `pass`, `...` or a `raise NotImplementedError`."""
    return isinstance(node, Function) and all(
        isinstance(line, ast.Pass)
        or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
        or (isinstance(line, ast.Raise) and "NotImplementedError" in _words(line))
        for line in node.body
    )


def is_method(node: ast.AST | None) -> bool:
    return isinstance(node, Function) and [parameter.arg for parameter in node.args.args[:1]] == ["self"]


def leaves_function(statement: Statement) -> bool:
    """Whether the statement holds a `return` or `yield` of a function whose header is elsewhere."""
    if statement.node is None:
        return statement.runs and bool(re.search(r"^[ \t]*+(?:return|yield)\b", statement.source, re.MULTILINE))
    return any(isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) for node in _outer_nodes(statement.node))


def _analyse(source: str) -> Statement:
    tree = parse(source)
    if not tree or not tree.body:
        return _analyse_unparsed(source)
    outer = list(_outer_nodes(tree))
    updated = {node.target for node in outer if isinstance(node, ast.AugAssign)}
    binds = _names(_name_bound_by, (node for node in outer if node not in updated))
    changes = _names(_name_changed_by, outer)

    nodes = list(ast.walk(tree))
    declared_global = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    loaded = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    uses = (loaded - _names(_name_bound_by, nodes)) | declared_global | (changes - binds)
    return Statement(source, tree.body[-1], binds, changes, frozenset(uses), _words(tree))


def _analyse_unparsed(source: str) -> Statement:
    """Guess the names from the text. Any word in it may be one that it needs."""
    mask = masked(source)
    words = frozenset(re.findall(r"\w+", mask))
    defined = frozenset(_DEFINED.findall(mask))
    changed = frozenset(() if defined else _ASSIGNED.findall(mask))
    return Statement(source, None, binds=defined, changes=changed, uses=words, words=words)


def _names(name_in: Callable[[ast.AST], str | None], nodes: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(filter(None, map(name_in, nodes)))


def _outer_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """The nodes that are in the module's own scope."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return name
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
    return node.name if isinstance(node, Definition) else None


def _name_changed_by(node: ast.AST) -> str | None:
    match node:
        case ast.AugAssign(target=target) | ast.Expr(value=ast.Call(func=ast.Attribute(value=target))):
            part: ast.expr = target
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            part = node
        case _:
            return None
    while isinstance(part, ast.Attribute | ast.Subscript):
        part = part.value
    return part.id if isinstance(part, ast.Name) else None


def _words(root: ast.AST) -> frozenset[str]:
    named = (node for node in ast.walk(root) if isinstance(node, ast.Name | ast.Attribute))
    return frozenset(node.id if isinstance(node, ast.Name) else node.attr for node in named)
