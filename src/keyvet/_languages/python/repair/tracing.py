"""Trace an expected value back to the literal that it comes from, so that a repair can rewrite it there.

In `assert f(x) == case["want"]`, the value to rewrite is not in the assertion. The trace goes from `case` to where it
is set: a row of a table, an argument of a helper, a fixture or an assignment. On the way it keeps a path of the keys,
indexes and fields that were taken, here `("want",)`, and follows that path into the container that it finds.

At each step, nothing else in the suite may read the same value, or rewriting it would change another check. If
something does, or the trace ends at anything but a literal, there is no result, and the case is not rewritten.
"""

import ast
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.mentions import is_apart, mentions_of, notes_of, outside_branch
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import assignments, cell_name, places, returned_by, variable_name
from keyvet._languages.python.syntax import (
    NOT_LITERAL,
    called_name,
    class_attributes,
    dotted_name,
    is_literal,
    last_part,
    literal,
    split_names,
    walk,
)

# Keys, indexes and field names, outermost container first.
KeyPath = tuple[object, ...]

_CONSTRUCTORS = ("float", "list", "tuple", "set", "frozenset", "dict")
# More than any suite needs, and it ends a chain of names that leads back to itself.
MAX_HOPS = 12


def trace_literal(plan: PythonPlan, case: PythonStep, expected: ast.expr, row: PythonRow | None) -> ast.expr | None:
    """The literal that `expected` comes from in this row, if no other part of the suite uses it."""
    return _Tracer(plan, row, notes_of(case)).origin(expected, (), case)


def is_within_approx(plan: PythonPlan, target: ast.expr) -> bool:
    return any(last_part(called_name(node)) == "approx" and target in walk(node) for node in walk(plan.tree))


def enclosing_function(step: PythonStep) -> Function | None:
    """The innermost function that a step is in."""
    return next((outer.node for outer in step.ancestors() if isinstance(outer.node, Function)), None)


def _is_spelled_out(node: ast.expr) -> bool:
    """Whether a node is a literal, or as near to one as Python allows: `float("inf")`, `set([1])`, `list()`."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[] | [ast.List() | ast.Set() | ast.Tuple()], keywords=[]):
            return name in _CONSTRUCTORS and all(map(is_literal, node.args))
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant()]):
            return True
        case ast.UnaryOp(op=ast.USub(), operand=ast.Call() as operand):
            return _is_spelled_out(operand)
    return is_literal(node)


class _Assignment(NamedTuple):
    """An assignment to one variable. If it unpacks `value`, `path` leads to the variable's part."""

    step: PythonStep
    value: ast.expr
    path: KeyPath


class _Tracer:
    """Follows a value back through variables, rows, helpers and fixtures, for as long as nothing else reads it."""

    def __init__(self, plan: PythonPlan, row: PythonRow | None, notes: set[ast.AST]) -> None:
        # Nodes that only report a failure, and so do not count as reading a value.
        self._notes = notes
        self._plan = plan
        self._row = row
        self._hops = 0

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return walk(self._plan.tree)

    def origin(self, node: ast.expr | None, path: KeyPath, at: PythonStep) -> ast.expr | None:
        """The literal that `path` leads to in the value of `node`, as that is at the step `at`."""
        self._hops += 1
        if node is None or self._hops > MAX_HOPS:
            return None
        match node:
            case ast.Name() | ast.Attribute() if variable_name(node):
                return self._from_variable(node, path, at)
            case ast.Subscript(value=holder, slice=key) if literal(key) is not NOT_LITERAL:
                return self.origin(holder, (literal(key), *path), at)
            case ast.Subscript() if self._row and cell_name(node):
                value = _value_in_row(self._row, cell_name(node), at)
                if value is None or not _is_alone_in_row(self._row, node, value, path, at):
                    return None
                return self.origin(value, path, at)
            case ast.Attribute(value=holder, attr=name):
                return self.origin(holder, (name, *path), at)
            case ast.Call(args=[inner, *_]) if last_part(called_name(node)) == "approx" and not path:
                return self.origin(inner, path, at)
        if path:
            return self.origin(self._member(node, path[0]), path[1:], at)
        if _is_spelled_out(node):
            return node
        return None

    def _from_variable(self, name: ast.expr, path: KeyPath, at: PythonStep) -> ast.expr | None:
        relays = [row for row in self._plan.rows.values() if row.is_relay and self._is_inside_row_loop(row.number)]
        for row in filter(None, (self._row, *relays)):
            value = _value_in_row(row, dotted_name(name), at)
            if value is None or not (row is self._row or self._is_only_relay(row)):
                continue
            if not _is_alone_in_row(row, name, value, path, at):
                return None
            # A row with no items is a call of a helper, so its values are those at that call.
            caller = at if row.items else self._plan.steps[row.number]
            return self.origin(value, path, caller)
        function = enclosing_function(at)
        if function and dotted_name(name) in (parameter.arg for parameter in function.args.args):
            return self._from_fixture(function, name, path, at)
        return self._from_assignment(function, name, path, at)

    def _is_inside_row_loop(self, call: int) -> bool:
        """Whether the step of this number is inside the loop or the test that reads the row."""
        return self._row is not None and any(outer in self._row.values for outer in self._plan.steps[call].ancestors())

    def _is_only_relay(self, relay: PythonRow) -> bool:
        """Whether this is the only call there that passes the row's values on to its helper."""
        others = (row for row in self._plan.rows.values() if row.is_relay and row.owner is relay.owner)
        return sum(self._is_inside_row_loop(row.number) for row in others) == 1

    def _from_fixture(self, test: Function, name: ast.expr, path: KeyPath, at: PythonStep) -> ast.expr | None:
        parameters = [node for node in self._nodes if isinstance(node, ast.arg) and node.arg == dotted_name(name)]
        fixtures = [node for node in self._nodes if isinstance(node, Function) and node.name == dotted_name(name)]
        is_alone = len(parameters) == len(fixtures) == 1 and is_apart(
            test, name, mentions_of(test, dotted_name(name)), path
        )
        if not (is_alone and fixtures[0].decorator_list):
            return None
        value = returned_by(fixtures[0])
        if not is_literal(value):
            return None
        return self.origin(value, path, at)

    def _from_assignment(
        self, function: Function | None, name: ast.expr, path: KeyPath, at: PythonStep
    ) -> ast.expr | None:
        """Follow a variable that is set just before this use, and is not used again until it is next set."""
        of_classes = class_attributes(self._nodes)
        variable = variable_name(name, of_classes)
        assigned = self._assignments_to(variable, of_classes)
        scope: ast.AST = self._plan.tree
        if function and isinstance(name, ast.Name) and not assigned.keys().isdisjoint(walk(function)):
            scope = function
        mentions = mentions_of(scope, variable, of_classes)
        if name not in mentions:
            return None
        targets = [mention for mention in mentions if mention in assigned]
        if not targets:
            return self._from_set_up(name, mentions, path, at)
        if len(targets) == 1:
            target = targets[0]
            uses = [mention for mention in mentions if mention is not target]
        else:
            earlier = [mention for mention in mentions[: mentions.index(name)] if mention in assigned]
            if not earlier or assigned[earlier[-1]].step.siblings is not at.siblings:
                return None
            target = earlier[-1]
            end = len(mentions)
            if len(targets) > len(earlier):
                next_target = targets[len(earlier)]
                next_step = assigned[next_target].step
                reads_old_value = len(mentions_of(next_step.node, variable, of_classes)) != 1
                if reads_old_value or next_step.siblings is not at.siblings:
                    return None
                end = mentions.index(next_target)
            uses = mentions[mentions.index(target) + 1 : end]
        if not is_apart(scope, name, [use for use in uses if use not in self._notes], path):
            return None
        assignment = assigned[target]
        return self.origin(assignment.value, (*assignment.path, *path), assignment.step)

    def _assignments_to(self, variable: str, of_classes: dict[str, ast.expr]) -> dict[ast.expr, _Assignment]:
        """The steps that assign a variable, by the node that names it in each."""
        found = {}
        for step in self._plan.steps:
            for targets, value in assignments([step.node]).items():
                for path, target in _unpacked_targets(targets):
                    if variable_name(target, of_classes) == variable:
                        found[target] = _Assignment(step, value, path)
        return found

    def _from_set_up(self, name: ast.expr, mentions: list[ast.expr], path: KeyPath, at: PythonStep) -> ast.expr | None:
        """Follow an attribute that a set-up method assigns. Such a method is one step, so its statements are none."""
        others = [mention for mention in mentions if mention is not name]
        if len(others) != 1 or not isinstance(name, ast.Attribute):
            return None
        value = assignments(self._nodes).get(others[0])
        if not is_literal(value):
            return None
        return self.origin(value, path, at)

    def _member(self, container: ast.expr, key: object) -> ast.expr | None:
        """The node that a key, an index or a field picks out of a container that is written out."""
        match container:
            case ast.Dict(keys=keys, values=values):
                for name, value in zip(reversed(keys), reversed(values), strict=True):  # the last of a key counts
                    if literal(name) == key:
                        return value
            case ast.Tuple(elts=items) | ast.List(elts=items) if isinstance(key, int):
                if -len(items) <= key < len(items) and not any(isinstance(item, ast.Starred) for item in items):
                    return items[key]
            case ast.Call(args=arguments, keywords=keywords) if isinstance(key, str):
                fields = self._fields(called_name(container))
                members = dict(zip(fields, arguments, strict=False))
                if fields or called_name(container) == "dict":
                    members |= {keyword.arg: keyword.value for keyword in keywords}
                return members.get(key)
        return None

    def _fields(self, record: str) -> list[str | None]:
        """The fields of the suite's own named tuple or data class."""
        for node in self._nodes:
            match node:
                case ast.ClassDef(name=name, body=body) if name == record:
                    return [dotted_name(field.target) for field in body if isinstance(field, ast.AnnAssign)]
                case ast.Assign([ast.Name(id=name)], ast.Call(args=[_, names]) as call) if name == record:
                    if last_part(called_name(call)) != "namedtuple":
                        return []
                    return _field_names(literal(names))
        return []


def _field_names(names: object) -> list[str | None]:
    """The fields that the second argument of `namedtuple` gives."""
    if isinstance(names, str):
        return [*split_names(names)]
    if isinstance(names, list | tuple):
        return [*names]
    return []


def _value_in_row(row: PythonRow, name: str, at: PythonStep) -> ast.expr | None:
    """What a row gives a name, in the innermost loop, test or helper round this step that reads the row."""
    for outer in at.ancestors():
        if name in row.values.get(outer, ()):
            return row.values[outer][name]
    return None


def _unpacked_targets(target: ast.expr) -> Iterator[tuple[KeyPath, ast.expr]]:
    """Each variable that an assignment's target unpacks into, with the indexes that lead to its value."""
    if not isinstance(target, ast.Tuple | ast.List):
        yield (), target
        return
    for index, part in places(target.elts):
        for path, inner in _unpacked_targets(part):
            yield (index, *path), inner


def _is_alone_in_row(row: PythonRow, name: ast.expr, value: ast.expr, path: KeyPath, at: PythonStep) -> bool:
    """Whether `name` is the only thing to read this value of a row, in all the code that reads the row."""
    elsewhere = outside_branch(at) | notes_of(at)
    for reader, values in row.values.items():
        for word, given in values.items():
            if given in walk(value) or value in walk(given):
                body = ast.Module(getattr(reader.node, "body", []), [])
                uses = [use for use in mentions_of(body, word) if use not in elsewhere]
                if not is_apart(body, name, uses, path if given is value else ()):
                    return False
    return True
