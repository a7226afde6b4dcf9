"""Turn a suite that only compares literal calls with literals into data, so that it needs no process of its own.

A plan calls this data its `table`. It has nothing to do with the tables of rows that a suite's own loops run over.
A suite that has a table's form, but computes some of its values, is *nearly* one.
"""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from keyvet._core.plans import TableEntry
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.programs.static_analysis import SAFE_MEMBERS
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.encoding import encode, holds_dtype, holds_library_number
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import NOT_LITERAL, binds, called_name, is_literal, literal, names_in, walk

_COMPARISONS: dict[type, Callable[[object, object], object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
# What a suite that is nearly a table may compute with. None of these can tell a value from its copy.
PLAIN_FUNCTIONS = frozenset({"abs", "float", "int", "len", "list", "max", "min", "round", "sorted", "str", "sum"})
_PLAIN_NODES = frozenset(
    {
        ast.BinOp,
        ast.Call,
        ast.Compare,
        ast.Constant,
        ast.Dict,
        ast.List,
        ast.Name,
        ast.Subscript,
        ast.Tuple,
        ast.UnaryOp,
    }
)
_Entry = TypeVar("_Entry")
# However a value is spelt, it cannot be as long as the second if it equals a literal as short as the first.
MAX_SMALL_LITERAL_BYTES, MIN_HUGE_BYTES = 1 << 10, 1 << 16


@dataclass(slots=True)
class LiteralEntry(TableEntry):
    """An assertion that compares a call of literals with a literal, or tests its truth."""

    step: int
    request: bytes
    holds: Callable[[object, object], object] = operator.eq
    expected: object = None
    # The expected value as a program would send it; None for a test of truth.
    encoded: bytes | None = None

    @property
    def names_value(self) -> bool:
        return self.holds not in (operator.ne, operator.is_not)

    def is_met(self, result: bytes) -> bool | None:
        if result == self.encoded:
            return bool(self.holds(self.expected, self.expected))
        if len(result) > MIN_HUGE_BYTES and encoding.is_untagged(result):
            is_met = self.is_met_by_huge()
            if is_met is not None:
                return is_met
        if holds_library_number(result) or holds_dtype(result):
            return None
        value = encoding.decode(result)
        if value is encoding.NOT_PLAIN:
            return None
        try:
            return bool(self.holds(value, self.expected))
        except (TypeError, ValueError, ArithmeticError, RecursionError):
            return None

    def is_met_by_huge(self) -> bool | None:
        if len(self.encoded or b"") > MAX_SMALL_LITERAL_BYTES:
            return None
        return bool(self.holds(object(), self.expected))  # which is true, and equals nothing


class _NotATable(Exception):
    """The suite holds something that only running it could settle."""


def as_table(steps: list[PythonStep], binding: Binding, entry_point: str | None) -> list[LiteralEntry] | None:
    """A suite's assertions as data, in the order that they run. None if the suite does anything more."""
    if not entry_point:
        return None
    try:
        return _entries(steps, binding, entry_point, partial(_entry, entry_point=entry_point))
    except _NotATable:
        return None


def is_nearly_a_table(steps: list[PythonStep], binding: Binding, entry_point: str) -> bool:
    """Whether a suite would be a table but for some arithmetic, or calls of `PLAIN_FUNCTIONS`, in its assertions."""
    try:
        return all(_entries(steps, binding, entry_point, _is_plain_assertion))
    except _NotATable:
        return False


def _is_plain_assertion(step: PythonStep, callee: str) -> bool:
    if not isinstance(step.node, ast.Assert):
        return False
    nodes = walk(step.node.test)
    names = {node for node in nodes if isinstance(node, ast.Name)}
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    operators = {type(op) for node in nodes if isinstance(node, ast.Compare) for op in node.ops}
    return (
        _PLAIN_NODES.issuperset(map(type, nodes))
        and called == names
        and {name.id for name in names} - PLAIN_FUNCTIONS == {callee}
        and operators.isdisjoint((ast.Is, ast.IsNot))
    )


def _entries(
    steps: list[PythonStep], binding: Binding, entry_point: str, read: Callable[[PythonStep, str], _Entry]
) -> list[_Entry]:
    """What `read` makes of each assertion, given the name that the entry point has there."""
    entries: list[_Entry] = []
    entered: set[Function] = set()
    # The drivers that have been defined so far, each with its entries.
    drivers: dict[str, tuple[Function, list[_Entry]]] = {}
    for step in steps:
        if step.parent is not None:
            continue
        node = step.node
        if isinstance(node, ast.Assert):
            entries.append(read(step, entry_point))
        elif isinstance(node, ast.FunctionDef) and step.children and _is_plain_driver(node, binding):
            callee = node.args.args[0].arg if node.args.args else entry_point
            drivers[node.name] = node, [read(child, callee) for child in step.children]
        elif isinstance(node, ast.Expr) and called_name(node) in drivers:
            driver, body = drivers[called_name(node)]
            argument = entry_point if driver.args.args else ""
            if ast.unparse(node) != f"{driver.name}({argument})":
                raise _NotATable
            entries += body
            entered.add(driver)
        elif node in binding.imports and ast.unparse(node).endswith(f" import {entry_point}"):
            continue
        elif not _is_idle(node) or not binds(node).isdisjoint([*drivers, entry_point]):
            raise _NotATable
    for driver in binding.drivers:
        if driver in entered:
            continue
        if driver.name not in drivers:
            raise _NotATable
        _, body = drivers[driver.name]
        entries += body
    return entries


def _is_plain_driver(function: ast.FunctionDef, binding: Binding) -> bool:
    """Whether it is a driver that takes at most the function under test, and whose definition runs no code."""
    if function not in binding.drivers:
        return False
    parameters = ast.unparse(function.args)
    is_bare = not parameters or (binding.takes_candidate(function) and parameters.isidentifier())
    return is_bare and not function.decorator_list and not names_in(function.returns)


def _is_idle(statement: ast.stmt) -> bool:
    """Whether a statement cannot fail, and does nothing that an entry could see."""
    match statement:
        case ast.Import(names=aliases):
            return all(alias.name in (*SAFE_MEMBERS, "pytest") for alias in aliases)
        case ast.ImportFrom(module="typing", names=aliases, level=0):
            return all(alias.name in SAFE_MEMBERS["typing"] for alias in aliases)
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return name.isupper() and is_literal(value)
    return False


def _entry(step: PythonStep, callee: str, entry_point: str) -> LiteralEntry:
    """One assertion as data. `callee` is the name that the entry point has there."""
    match step.node:
        case ast.Assert(test=ast.Compare(left=call, ops=[op], comparators=[other])) if type(op) in _COMPARISONS:
            if called_name(call) != callee:
                call, other = other, call
            expected = literal(other)
            is_singleton = expected is None or isinstance(expected, bool)
            if expected is NOT_LITERAL or (isinstance(op, ast.Is | ast.IsNot) and not is_singleton):
                raise _NotATable
            encoded = encode(expected)
            request = _request(call, callee, entry_point)
            return LiteralEntry(step.number, request, _COMPARISONS[type(op)], expected, encoded)
        case ast.Assert(test=ast.UnaryOp(op=ast.Not(), operand=call)):
            return LiteralEntry(step.number, _request(call, callee, entry_point), lambda value, _: not value)
        case ast.Assert(test=call):
            return LiteralEntry(step.number, _request(call, callee, entry_point), lambda value, _: value)
    raise _NotATable


def _request(call: ast.expr, callee: str, entry_point: str) -> bytes:
    if not isinstance(call, ast.Call) or called_name(call) != callee:
        raise _NotATable
    keywords = [keyword.arg for keyword in call.keywords if keyword.arg]
    values = [literal(node) for node in (*call.args, *(keyword.value for keyword in call.keywords))]
    if len(keywords) < len(call.keywords) or any(value is NOT_LITERAL for value in values):
        raise _NotATable
    request = requests.for_literal_call(entry_point, values, keywords)
    # Only a sandbox has the hash seed that orders a set.
    if encoding.may_hold_set(request) and any(isinstance(node, ast.Set) for node in walk(call)):
        raise _NotATable
    return request
