"""Find the literal that an expectation comes from, if no other part of the suite uses it."""

import ast
from functools import cached_property

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.mentions import is_apart, mentions_of, notes_of, outside_branch
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import assignments, cell_name, places, returned_by, variable_name
from keyvet._languages.python.syntax import (
    NOT_LITERAL,
    called,
    class_attributes,
    dotted,
    is_literal,
    last_part,
    literal,
    walk,
)

# Keys, indexes and field names, outermost container first.
Path = tuple[object, ...]

_CONSTRUCTORS = ("float", "list", "tuple", "set", "frozenset", "dict")
# More than any suite needs, and it ends a chain of names that leads back to itself.
MAX_HOPS = 12


def own_literal(plan: PythonPlan, case: PythonStep, expected: ast.expr, row: PythonRow | None) -> ast.expr | None:
    return _Trail(plan, row, notes_of(case)).origin(expected, (), case)


def is_within_approx(plan: PythonPlan, target: ast.expr) -> bool:
    return any(last_part(called(node)) == "approx" and target in walk(node) for node in walk(plan.tree))


def _is_spelled_out(node: ast.expr) -> bool:
    """A literal, or as near to one as Python allows: `float("inf")`, `set([1])`, `list()`."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[] | [ast.List() | ast.Set() | ast.Tuple()], keywords=[]):
            return name in _CONSTRUCTORS and all(map(is_literal, node.args))
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant()]):
            return True
        case ast.UnaryOp(op=ast.USub(), operand=ast.Call() as operand):
            return _is_spelled_out(operand)
    return is_literal(node)


class _Trail:
    """Follows a value back through variables, rows, helpers and fixtures, for as long as nothing else reads it."""

    def __init__(self, plan: PythonPlan, row: PythonRow | None, notes: set[ast.AST]) -> None:
        self._notes = notes
        self._plan = plan
        self._row = row
        self._hops = 0

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return walk(self._plan.tree)

    def origin(self, node: ast.expr | None, path: Path, at: PythonStep) -> ast.expr | None:
        self._hops += 1
        if node is None or self._hops > MAX_HOPS:
            return None
        match node:
            case ast.Name() | ast.Attribute() if variable_name(node):
                return self._of_variable(node, path, at)
            case ast.Subscript(value=holder, slice=key) if literal(key) is not NOT_LITERAL:
                return self.origin(holder, (literal(key), *path), at)
            case ast.Subscript() if self._row and cell_name(node):
                reader = next((o for o in at.ancestors() if cell_name(node) in self._row.values.get(o, ())), None)
                value = self._row.values[reader][cell_name(node)] if reader else None
                is_alone = value is not None and _is_alone_in_row(self._row, node, value, path, at)
                return self.origin(value, path, at) if is_alone else None
            case ast.Attribute(value=holder, attr=name):
                return self.origin(holder, (name, *path), at)
            case ast.Call(args=[inner, *_]) if last_part(called(node)) == "approx" and not path:
                return self.origin(inner, path, at)
        if path:
            return self.origin(self._member(node, path[0]), path[1:], at)
        return node if _is_spelled_out(node) else None

    def _of_variable(self, name: ast.expr, path: Path, at: PythonStep) -> ast.expr | None:
        around = list(at.ancestors())
        relays = (row for row in self._plan.rows.values() if row.is_relay and self._is_read_round(row.number))
        for row in filter(None, (self._row, *relays)):
            reader = next((outer for outer in around if dotted(name) in row.values.get(outer, ())), None)
            if reader and (row is self._row or self._is_only_relay(row)):
                value = row.values[reader][dotted(name)]
                caller = at if row.items else self._plan.steps[row.number]
                return self.origin(value, path, caller) if _is_alone_in_row(row, name, value, path, at) else None
        function = next((outer.node for outer in around if isinstance(outer.node, Function)), None)
        if function and dotted(name) in (parameter.arg for parameter in function.args.args):
            return self._of_fixture(function, name, path, at)
        return self._of_assignment(function, name, path, at)

    def _is_read_round(self, call: int) -> bool:
        return self._row is not None and any(outer in self._row.values for outer in self._plan.steps[call].ancestors())

    def _is_only_relay(self, relay: PythonRow) -> bool:
        others = (row for row in self._plan.rows.values() if row.is_relay and row.owner is relay.owner)
        return sum(self._is_read_round(row.number) for row in others) == 1

    def _of_fixture(self, test: Function, name: ast.expr, path: Path, at: PythonStep) -> ast.expr | None:
        takers = [node for node in self._nodes if isinstance(node, ast.arg) and node.arg == dotted(name)]
        makers = [node for node in self._nodes if isinstance(node, Function) and node.name == dotted(name)]
        is_alone = len(takers) == len(makers) == 1 and is_apart(test, name, mentions_of(test, dotted(name)), path)
        value = returned_by(makers[0]) if is_alone and makers[0].decorator_list else None
        return self.origin(value, path, at) if is_literal(value) else None

    def _of_assignment(self, function: Function | None, name: ast.expr, path: Path, at: PythonStep) -> ast.expr | None:
        """The variable must be set just before this use, and not be used again until it is next set."""
        of_classes = class_attributes(self._nodes)
        word = variable_name(name, of_classes)
        setters = {
            inner: (step, value, place)
            for step in self._plan.steps
            for target, value in assignments([step.node]).items()
            for place, inner in _parts(target)
            if variable_name(inner, of_classes) == word
        }
        scope: ast.AST = self._plan.tree
        if function and isinstance(name, ast.Name) and not setters.keys().isdisjoint(walk(function)):
            scope = function
        mentions = mentions_of(scope, word, of_classes)
        settings = [mention for mention in mentions if mention in setters]
        if name not in mentions:
            return None
        if not settings:  # a set-up method is one step, so what it holds is not among them
            given = assignments(self._nodes).get(next((other for other in mentions if other is not name), name))
            is_own = len(mentions) == 2 and isinstance(name, ast.Attribute) and is_literal(given)
            return self.origin(given, path, at) if is_own else None
        if len(settings) == 1:
            setting, uses = settings[0], [mention for mention in mentions if mention is not settings[0]]
        else:
            earlier = [mention for mention in mentions[: mentions.index(name)] if mention in setters]
            if not earlier:
                return None
            setting, later = earlier[-1], settings[len(earlier) :]
            uses = mentions[mentions.index(setting) + 1 : mentions.index(later[0]) if later else None]
            steps = [setters[each][0] for each in (setting, *later[:1])]
            is_reset = not later or len(mentions_of(steps[-1].node, word, of_classes)) == 1
            if not (is_reset and all(step.siblings is at.siblings for step in steps)):
                return None
        step, value, place = setters[setting]
        uses = [use for use in uses if use not in self._notes]
        return self.origin(value, (*place, *path), step) if is_apart(scope, name, uses, path) else None

    def _member(self, container: ast.expr, key: object) -> ast.expr | None:
        match container:
            case ast.Dict(keys=keys, values=values):
                return next((v for name, v in [*zip(keys, values, strict=True)][::-1] if literal(name) == key), None)
            case ast.Tuple(elts=items) | ast.List(elts=items) if isinstance(key, int):
                is_there = -len(items) <= key < len(items) and not any(isinstance(i, ast.Starred) for i in items)
                return items[key] if is_there else None
            case ast.Call(args=given, keywords=keywords):
                fields = self._fields(called(container))
                named = {word.arg: word.value for word in keywords} if fields or called(container) == "dict" else {}
                return (dict(zip(fields, given, strict=False)) | named).get(key) if isinstance(key, str) else None
        return None

    def _fields(self, record: str) -> list[str | None]:
        """The fields of the suite's own named tuple or data class."""
        for node in self._nodes:
            match node:
                case ast.ClassDef(name=name, body=body) if name == record:
                    return [dotted(field.target) for field in body if isinstance(field, ast.AnnAssign)]
                case ast.Assign([ast.Name(id=name)], ast.Call(args=[_, names]) as call) if name == record:
                    given = literal(names) if last_part(called(call)) == "namedtuple" else None
                    given = given.replace(",", " ").split() if isinstance(given, str) else given
                    return [*given] if isinstance(given, list | tuple) else []
        return []


def _parts(target: ast.expr) -> list[tuple[Path, ast.expr]]:
    if not isinstance(target, ast.Tuple | ast.List):
        return [((), target)]
    return [((at, *path), inner) for at, part in places(target.elts) for path, inner in _parts(part)]


def _is_alone_in_row(row: PythonRow, name: ast.expr, value: ast.expr, path: Path, at: PythonStep) -> bool:
    elsewhere = outside_branch(at) | notes_of(at)
    for reader, values in row.values.items():
        for word, given in values.items():
            if given in walk(value) or value in walk(given):
                body = ast.Module(getattr(reader.node, "body", []), [])
                uses = [use for use in mentions_of(body, word) if use not in elsewhere]
                if not is_apart(body, name, uses, path if given is value else ()):
                    return False
    return True
