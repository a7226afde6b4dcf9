"""Read the literal table that a loop or a `parametrize` runs over, in place or through the name that holds it.

An edit to a row changes every use of its table. So a name is followed to its table only where it is certain which
assignment it reads, and that nothing else reads the same one, apart from other loops and marks whose rows are known.
"""

import ast
from collections.abc import Container, Iterator
from typing import NamedTuple

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import (
    blocks,
    called_name,
    class_attributes,
    dotted_name,
    is_output,
    last_part,
    literal,
    walk,
)

# The first and last node of what stands between two commas.
Item = tuple[ast.expr, ast.expr]


class WrittenRow(NamedTuple):
    """A row as the text has it: its value, and the items of text that go if the row does."""

    value: ast.expr
    items: list[Item]


class TableReader:
    """Reads the tables of one suite. `sources` are the expressions that its loops and marks run over."""

    def __init__(self, live: list[ast.AST], sources: list[ast.expr]) -> None:
        self._class_attributes = class_attributes(live)
        self._assigned = assignments(live)
        self._returned = {node.name: returned_by(node) for node in live if isinstance(node, Function)}
        self._definitions = [node for node in live if isinstance(node, Definition)]
        self._known_uses = {_unwrapped(source) for source in sources}

        # The mentions of each variable, in source order.
        self._mentions: dict[str, list[ast.expr]] = {}
        ignored = {node for part in filter(_only_describes, live) for node in walk(part)}
        names = (node for node in live if isinstance(node, ast.Name | ast.Attribute) and node not in ignored)
        for name in sorted(names, key=lambda node: (node.lineno, node.col_offset)):
            self._mentions.setdefault(variable_name(name, self._class_attributes), []).append(name)

        self._block_of: dict[ast.stmt, list[ast.stmt]] = {}
        for node in live:
            if isinstance(node, ast.Module | ast.stmt):
                for block in blocks(node):
                    self._block_of |= dict.fromkeys(block, block)
        # The statement of each mention that sets a variable or adds to it.
        self._statement_of = {_changed_name(statement): statement for statement in self._block_of}

    def rows_of(self, source: ast.expr, within: Container[ast.AST] = ()) -> list[WrittenRow]:
        """A table's rows, or none if it cannot be read. Mentions `within` a loop that indexes it are not other uses."""
        match self._resolve(source, within):
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._rows_of_items(items)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._rows_of_items([ast.Starred(left), ast.Starred(right)])
            case ast.Call(func=ast.Name(id="enumerate"), args=[inner, *_]):
                rows = self.rows_of(inner, within)
                return [WrittenRow(ast.Tuple([ast.Name(""), row.value]), row.items) for row in rows]
            case ast.Call(func=ast.Name(id="list" | "tuple"), args=[inner]):
                return self.rows_of(inner)
            case ast.Call(func=ast.Name(id="zip"), args=columns):
                return zipped([self.rows_of(column) for column in columns])
            case ast.Call(func=ast.Attribute(value=mapping, attr="items"), args=[]):
                return _rows_of_dict(self._resolve(mapping))
        return []

    def builder_of(self, source: ast.expr) -> ast.ListComp | None:
        """The comprehension that gives a table one row for each of its inputs."""
        match self._resolve(source):
            case ast.ListComp(generators=[ast.comprehension(ifs=[])]) as builder:
                return builder
        return None

    def _rows_of_items(self, items: list[ast.expr]) -> list[WrittenRow]:
        rows = []
        for item in items:
            if isinstance(item, ast.Starred):
                inner = self.rows_of(item.value)
                if not inner:
                    return []
                rows += inner
            else:
                rows.append(WrittenRow(item, [(item, item)]))
        return rows

    def _resolve(self, node: ast.expr, within: Container[ast.AST] = ()) -> ast.expr:
        """The expression that a variable, or a call with no arguments, certainly stands for; or else the node."""
        use = node
        if isinstance(node, ast.Call) and not node.args:
            use = node.func
        name = variable_name(use, self._class_attributes)
        every_mention = self._mentions.get(name, [])
        if not name or use not in every_mention:
            return node
        additions = [each for each in every_mention if each in self._statement_of and each not in self._assigned]
        mentions = [each for each in every_mention if each is use or not (each in additions or each in within)]
        settings = [mention for mention in mentions if mention in self._assigned]
        reads = [mention for mention in mentions if mention not in self._assigned]
        all_reads_are_known = len(reads) == 1 or (not within and self._known_uses.issuperset(reads))

        if not settings:  # a function or a fixture may give it
            returned = self._returned.get(last_part(name))
            if returned and all_reads_are_known and not additions:
                return returned
            return node
        if use is not node or name in self._parameters_at(node):
            return node
        if len(settings) == 1 and all_reads_are_known:
            return self._with_additions(settings[0], additions, node)

        # The name may be used for one table after another. Then this use must be the only one of its setting.
        at = mentions.index(node)
        if at == 0 or mentions[at - 1] not in self._assigned:
            return node
        setting = mentions[at - 1]
        if name.startswith("self.") and not self._are_of_one_class(setting, node):
            return node
        end = len(every_mention)
        if at + 1 < len(mentions):
            if mentions[at + 1] not in self._assigned:
                return node
            end = every_mention.index(mentions[at + 1])
        stretch = every_mention[every_mention.index(setting) : end]
        return self._with_additions(setting, [each for each in additions if each in stretch], node)

    def _with_additions(self, setting: ast.expr, additions: list[ast.expr], use: ast.expr) -> ast.expr:
        """The whole table, if each addition is made once, between the setting and the use; or else the use."""
        first = self._assigned[setting]
        if not additions:
            return first
        block = self._block_of[self._statement_of[setting]]
        statements = [self._statement_of[addition] for addition in additions]
        if not all(each in block and setting.lineno <= each.lineno < use.lineno for each in statements):
            return use
        items = [_added_by(statement) for statement in statements]
        if literal(first) != []:
            items.insert(0, ast.Starred(first))
        return ast.List(items)

    def _parameters_at(self, node: ast.expr) -> set[str]:
        around = (each for each in self._definitions if isinstance(each, Function) and _spans(each, node))
        return {parameter.arg for function in around for parameter in function.args.args}

    def _are_of_one_class(self, setting: ast.expr, use: ast.expr) -> bool:
        """Whether both are in one class. No other may derive from it, since that could set the attribute too."""
        classes = [each for each in self._definitions if isinstance(each, ast.ClassDef)]
        bases = {dotted_name(base) for each in classes for base in each.bases}
        return any(_spans(each, setting) and _spans(each, use) and each.name not in bases for each in classes)


def zipped(columns: list[list[WrittenRow]]) -> list[WrittenRow]:
    """The rows that `zip` makes of some columns, or none if the columns differ in length."""
    if len({len(column) for column in columns}) != 1:
        return []
    rows = []
    for cells in zip(*columns, strict=True):
        items = [item for cell in cells for item in cell.items]
        rows.append(WrittenRow(ast.Tuple([cell.value for cell in cells]), items))
    return rows


def variable_name(node: ast.AST, of_classes: Container[str] = ()) -> str:
    """A variable's name, or nothing for another node. `cls.cases` and a class's own `cases` are named `self.cases`."""
    holder, _, name = dotted_name(node).rpartition(".")
    if holder in ("self", "cls") or (not holder and name in of_classes):
        return f"self.{name}"
    return "" if holder else name


def cell_name(node: ast.AST) -> str:
    """`xs[i]`, for the member of a list that a loop's index picks; otherwise nothing."""
    match node:
        case ast.Subscript(value=column, slice=ast.Name(id=index)) if dotted_name(column):
            return f"{dotted_name(column)}[{index}]"
    return ""


def appended_by(statement: ast.AST) -> ast.expr | None:
    """What a statement such as `rows.append(row)` appends."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="append"), args=[row])) if not isinstance(row, ast.Starred):
            return row
    return None


def assignments(nodes: list[ast.AST]) -> dict[ast.expr, ast.expr]:
    """The value that each plain target is given."""
    plain = {node.targets[0]: node.value for node in nodes if isinstance(node, ast.Assign) and len(node.targets) == 1}
    annotated = {node.target: node.value for node in nodes if isinstance(node, ast.AnnAssign) and node.value}
    return plain | annotated


def returned_by(function: Function) -> ast.expr | None:
    """What a function returns or yields, if it does nothing else."""
    body = function.body
    if ast.get_docstring(function) is not None:
        body = body[1:]
    match body:
        case [ast.Return(value=value) | ast.Expr(value=ast.Yield(value=value))]:
            return value
    return None


def unpack(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    """Each name of a target with the part of a value that it would get, as far as the text shows."""
    match target, value:
        case ast.Name(id=name), _:
            yield name, value
        case (ast.Tuple(elts=names) | ast.List(elts=names), ast.Tuple(elts=parts) | ast.List(elts=parts)):
            if _can_unpack(names, parts):
                for at, inner in places(names):
                    yield from unpack(inner, parts[at])


def places(names: list[ast.expr]) -> Iterator[tuple[int, ast.expr]]:
    """The index that each name of an unpacking takes. Those after a star count from the end."""
    offset = 0
    for at, name in enumerate(names):
        if isinstance(name, ast.Starred):
            offset = len(names)
        else:
            yield at - offset, name


def _can_unpack(names: list[ast.expr], parts: list[ast.expr]) -> bool:
    if any(isinstance(part, ast.Starred) for part in parts):
        return False
    if any(isinstance(name, ast.Starred) for name in names):
        return len(parts) >= len(names) - 1
    return len(parts) == len(names)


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
    """Whether a node only labels, prints or counts a table, so that an edit to a row cannot upset it."""
    is_labels = isinstance(node, ast.keyword) and node.arg == "ids" and isinstance(node.value, ast.ListComp)
    return is_labels or (isinstance(node, ast.Expr) and is_output(node)) or called_name(node) == "len"


def _unwrapped(source: ast.expr) -> ast.expr:
    """The `cases` of `enumerate(cases)`, `cases.items()`, `cases()` and the like."""
    match source:
        case ast.Call(func=ast.Attribute(value=inner, attr="items"), args=[]):
            return _unwrapped(inner)
        case ast.Call(args=[inner, *_]) if last_part(called_name(source)) in ("enumerate", "list", "tuple"):
            return _unwrapped(inner)
        case ast.Call(func=function, args=[]):
            return function
    return source


def _rows_of_dict(mapping: ast.expr) -> list[WrittenRow]:
    """The items of a dict as rows, if its keys are distinct literals."""
    if not isinstance(mapping, ast.Dict) or None in mapping.keys:
        return []
    keys = [key for key in mapping.keys if key]
    distinct = literal(ast.Set(keys))
    if not (isinstance(distinct, set) and len(distinct) == len(keys)):
        return []
    pairs = zip(keys, mapping.values, strict=True)
    return [WrittenRow(ast.Tuple([key, value]), [(key, value)]) for key, value in pairs]
