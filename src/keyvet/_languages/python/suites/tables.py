"""Read the literal table that a loop or a `parametrize` runs over, in place or through the name that holds it."""

import ast
from collections.abc import Container, Iterator

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import (
    blocks,
    called,
    class_attributes,
    dotted,
    is_output,
    last_part,
    literal,
    walk,
)

# The first and last node of what stands between two commas.
Item = tuple[ast.expr, ast.expr]
# A row's value, and the text that goes if the row does.
Entry = tuple[ast.expr, list[Item]]


class Tables:
    """A table is read only if all that uses it is among `sources`, since an edit to a row changes every use."""

    def __init__(self, live: list[ast.AST], sources: list[ast.expr]) -> None:
        shown = {node for aside in filter(_only_describes, live) for node in walk(aside)}
        self._of_classes = class_attributes(live)
        self._mentions: dict[str, list[ast.expr]] = {}
        named = (node for node in live if isinstance(node, ast.Name | ast.Attribute) and node not in shown)
        for node in sorted(named, key=lambda node: (node.lineno, node.col_offset)):
            self._mentions.setdefault(variable_name(node, self._of_classes), []).append(node)
        self._assigned = assignments(live)
        self._block_of = {s: block for node in live if _has_blocks(node) for block in blocks(node) for s in block}
        self._statement_of = {_changed_name(s): s for s in self._block_of}
        self._returned = {node.name: returned_by(node) for node in live if isinstance(node, Function)}
        self._scopes = [node for node in live if isinstance(node, Definition)]
        self._readers = {_unwrapped(source) for source in sources}

    def entries(self, source: ast.expr, within: Container[ast.AST] = ()) -> list[Entry]:
        """The mentions `within` a loop that indexes the table are not other uses of it."""
        match self._followed(source, within):
            case ast.List(elts=items) | ast.Tuple(elts=items):
                parts = [self.entries(i.value) if isinstance(i, ast.Starred) else [(i, [(i, i)])] for i in items]
                return [entry for part in parts for entry in part] if all(parts) else []
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self.entries(ast.List([ast.Starred(left), ast.Starred(right)]))
            case ast.Call(func=ast.Name(id="enumerate"), args=[inner, *_]):
                return [(ast.Tuple([ast.Name(""), value]), items) for value, items in self.entries(inner, within)]
            case ast.Call(func=ast.Name(id="list" | "tuple"), args=[inner]):
                return self.entries(inner)
            case ast.Call(func=ast.Name(id="zip"), args=columns):
                return zipped([self.entries(column) for column in columns])
            case ast.Call(func=ast.Attribute(value=mapping, attr="items"), args=[]):
                return _pairs(self._followed(mapping))
        return []

    def builder_of(self, source: ast.expr) -> ast.ListComp | None:
        """The comprehension that gives a table one row for each of its inputs."""
        match self._followed(source):
            case ast.ListComp(generators=[ast.comprehension(ifs=[])]) as builder:
                return builder
        return None

    def _followed(self, node: ast.expr, within: Container[ast.AST] = ()) -> ast.expr:
        name = node.func if isinstance(node, ast.Call) and not node.args else node
        word = variable_name(name, self._of_classes)
        every_mention = self._mentions.get(word, []) if word else []
        if name not in every_mention:
            return node
        additions = [each for each in every_mention if each in self._statement_of and each not in self._assigned]
        mentions = [each for each in every_mention if each is name or not (each in additions or each in within)]
        settings = [mention for mention in mentions if mention in self._assigned]
        uses = [mention for mention in mentions if mention not in self._assigned]
        is_only_read = len(uses) == 1 or (not within and self._readers.issuperset(uses))
        if not settings:  # a function or a fixture may give it
            return (self._returned.get(last_part(word)) if is_only_read and not additions else None) or node
        if name is not node or word in self._parameters_at(node):
            return node
        if len(settings) == 1 and is_only_read:
            return self._with_additions(settings[0], additions, node)
        at = mentions.index(node)
        is_private = all(mention in self._assigned for mention in mentions[at + 1 : at + 2])
        is_sure = at > 0 and (not word.startswith("self.") or self._are_of_one_class(mentions[at - 1], node))
        if not (is_sure and is_private and mentions[at - 1] in self._assigned):
            return node
        end = every_mention.index(mentions[at + 1]) if mentions[at + 1 :] else None
        stretch = every_mention[every_mention.index(mentions[at - 1]) : end]
        return self._with_additions(mentions[at - 1], [each for each in additions if each in stretch], node)

    def _with_additions(self, setting: ast.expr, additions: list[ast.expr], use: ast.expr) -> ast.expr:
        """The whole table, if each addition is made once, between the setting and the use; or else the use."""
        first = self._assigned[setting]
        if not additions:
            return first
        block = self._block_of[self._statement_of[setting]]
        statements = [self._statement_of[addition] for addition in additions]
        if not all(s in block and setting.lineno <= s.lineno < use.lineno for s in statements):
            return use
        return ast.List([*([] if literal(first) == [] else [ast.Starred(first)]), *map(_added_by, statements)])

    def _parameters_at(self, node: ast.expr) -> set[str]:
        around = (scope for scope in self._scopes if isinstance(scope, Function) and _spans(scope, node))
        return {parameter.arg for function in around for parameter in function.args.args}

    def _are_of_one_class(self, setting: ast.expr, use: ast.expr) -> bool:
        """And of one that no other class derives from, which could set the attribute differently."""
        classes = [scope for scope in self._scopes if isinstance(scope, ast.ClassDef)]
        bases = {dotted(base) for each in classes for base in each.bases}
        return any(_spans(each, setting) and _spans(each, use) and each.name not in bases for each in classes)


def zipped(columns: list[list[Entry]]) -> list[Entry]:
    lines = zip(*columns, strict=True) if len({len(column) for column in columns}) == 1 else ()
    return [(ast.Tuple([v for v, _ in line]), [i for _, items in line for i in items]) for line in lines]


def variable_name(node: ast.AST, of_classes: Container[str] = ()) -> str:
    """A plain name, or `self.cases`, which `cls.cases` and a class's own `cases` also are; otherwise nothing."""
    holder, _, name = dotted(node).rpartition(".")
    if holder in ("self", "cls") or (not holder and name in of_classes):
        return f"self.{name}"
    return "" if holder else name


def cell_name(node: ast.AST) -> str:
    """`xs[i]`, for the member of a list that a loop's index picks; otherwise nothing."""
    match node:
        case ast.Subscript(value=column, slice=ast.Name(id=index)) if dotted(column):
            return f"{dotted(column)}[{index}]"
    return ""


def appended_by(statement: ast.AST) -> ast.expr | None:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="append"), args=[row])) if not isinstance(row, ast.Starred):
            return row
    return None


def assignments(nodes: list[ast.AST]) -> dict[ast.expr, ast.expr]:
    """The value that each plain target is given."""
    found = {n.targets[0]: n.value for n in nodes if isinstance(n, ast.Assign) and len(n.targets) == 1}
    return found | {n.target: n.value for n in nodes if isinstance(n, ast.AnnAssign) and n.value}


def returned_by(function: Function) -> ast.expr | None:
    """The value of a function that does nothing else."""
    match function.body[ast.get_docstring(function) is not None :]:
        case [ast.Return(value=value) | ast.Expr(value=ast.Yield(value=value))]:
            return value
    return None


def unpack(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match target, value:
        case ast.Name(id=name), _:
            yield name, value
        case (ast.Tuple(elts=names) | ast.List(elts=names), ast.Tuple(elts=parts) | ast.List(elts=parts)):
            if not any(isinstance(part, ast.Starred) for part in parts):
                for at, name_node in places(names) if _can_take(names, parts) else ():
                    yield from unpack(name_node, parts[at])


def places(names: list[ast.expr]) -> Iterator[tuple[int, ast.expr]]:
    """The index that each name of an unpacking takes. Those after a star count from the end."""
    star = next((at for at, name in enumerate(names) if isinstance(name, ast.Starred)), len(names))
    return ((at if at < star else at - len(names), name) for at, name in enumerate(names) if at != star)


def _can_take(names: list[ast.expr], parts: list[ast.expr]) -> bool:
    has_star = any(isinstance(name, ast.Starred) for name in names)
    return len(parts) >= len(names) - 1 if has_star else len(parts) == len(names)


def _has_blocks(node: ast.AST) -> bool:
    return isinstance(node, ast.Module | ast.stmt)


def _changed_name(statement: ast.stmt) -> ast.expr | None:
    """The mention of a variable that a statement sets, or adds rows to."""
    match statement:
        case ast.Assign(targets=[name]) | ast.AnnAssign(target=name) | ast.AugAssign(target=name, op=ast.Add()):
            return name
        case ast.Expr(ast.Call(ast.Attribute(value=name, attr="append" | "extend"), args=[_])):
            return name
    return None


def _added_by(statement: ast.stmt) -> ast.expr:
    """What a statement that adds to a table adds, as an item of a list."""
    match statement:
        case ast.Expr(ast.Call(args=[rows])) | ast.AugAssign(value=rows):
            return appended_by(statement) or ast.Starred(rows)
    raise ValueError(statement)


def _spans(scope: ast.stmt, node: ast.expr) -> bool:
    return scope.lineno <= node.lineno <= (scope.end_lineno or scope.lineno)


def _only_describes(node: ast.AST) -> bool:
    is_labels = isinstance(node, ast.keyword) and node.arg == "ids" and isinstance(node.value, ast.ListComp)
    return is_labels or (isinstance(node, ast.Expr) and is_output(node)) or called(node) == "len"


def _unwrapped(source: ast.expr) -> ast.expr:
    match source:
        case ast.Call(func=ast.Attribute(value=inner, attr="items"), args=[]):
            return _unwrapped(inner)
        case ast.Call(args=[inner, *_]) if last_part(called(source)) in ("enumerate", "list", "tuple"):
            return _unwrapped(inner)
        case ast.Call(func=function, args=[]):
            return function
    return source


def _pairs(mapping: ast.expr) -> list[Entry]:
    if not isinstance(mapping, ast.Dict) or None in mapping.keys:
        return []
    keys = [key for key in mapping.keys if key]
    distinct = literal(ast.Set(keys))
    if not (isinstance(distinct, set) and len(distinct) == len(keys)):
        return []
    return [(ast.Tuple([key, value]), [(key, value)]) for key, value in zip(keys, mapping.values, strict=True)]
