"""Find where a change makes a test accept more than it did.

The checks of the two versions, with those of the file's helpers that they call, are paired: first those that are the
same, and then those that are about the same value. A pair may have become weaker, and a check with no partner is gone.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.vacuity import why_always_true
from keyvet._languages.python.syntax import (
    argument,
    blocks,
    called_name,
    is_literal,
    last_part,
    literal,
    names_in,
    parametrization,
    walk,
)
from keyvet._project.change.skips import row_code
from keyvet._project.change.test_files import TestFunction, code_of
from keyvet._project.checks import (
    BROAD_ERRORS,
    Loop,
    always_fails,
    assigned_values,
    calls_made_by,
    condition_of,
    conjuncts,
    expected_errors,
    expected_message,
    has_checking_name,
    is_check,
    parameters_of,
    raises_call,
    statements_in,
    swallowed_checks,
    value_of,
)
from keyvet._project.plan import name_or_attribute

_MAX_QUOTE = 60
# How much a condition says about its subject.
_ANYTHING, _PRESENT, _PARTIAL, _EXACT = range(4)
_BASE_ERRORS = {
    "LookupError": {"KeyError", "IndexError"},
    "ArithmeticError": {"ZeroDivisionError", "OverflowError"},
    "OSError": {"FileNotFoundError", "FileExistsError", "PermissionError", "TimeoutError", "ConnectionError"},
    "ValueError": {"JSONDecodeError", "UnicodeDecodeError", "UnicodeEncodeError"},
}
# For each function that compares within a tolerance: each parameter's place, and its value if none is given.
_TOLERANCES: dict[str, dict[str, tuple[int | None, float]]] = {
    "approx": {"rel": (1, 1e-6), "abs": (2, 1e-12)},
    "isclose": {"rel_tol": (None, 1e-9), "abs_tol": (None, 0), "rtol": (2, 1e-5), "atol": (3, 1e-8)},
    "allclose": {"rtol": (2, 1e-5), "atol": (3, 1e-8)},
    "assert_allclose": {"rtol": (2, 1e-7), "atol": (3, 0)},
    "assertAlmostEqual": {"places": (2, 7), "delta": (None, 5e-8)},
    "assert_almost_equal": {"decimal": (2, 7)},
    "assert_array_almost_equal": {"decimal": (2, 6)},
    "round": {"ndigits": (1, 0)},
}
_COUNTS_OF_DIGITS = ("places", "decimal", "ndigits")
# A mock's assertions, each with those that demand less.
_WEAKER_METHODS = {
    "assert_called_once_with": ("assert_called_with", "assert_called_once", "assert_called", "assert_any_call"),
    "assert_called_with": ("assert_called", "assert_called_once", "assert_any_call"),
    "assert_called_once": ("assert_called",),
}


class Loosening(NamedTuple):
    line: int
    why: str


@dataclass(eq=False)
class Check:
    """One thing that a test demands: a part of an assertion's condition, or else the call that checks."""

    statement: ast.stmt
    node: ast.expr
    # What the variables round it are given.
    values: dict[str, list[ast.expr]]
    is_swallowed: bool
    is_conditional: bool

    @cached_property
    def code(self) -> str:
        return code_of(self.node)

    @cached_property
    def subjects(self) -> set[str]:
        """The code of the values that it is about."""
        found = [each for node in _subjects_of(self.node) for each in (node, value_of(node, self.values))]
        return {code_of(node) for node in found if not is_literal(node)}

    @property
    def quote(self) -> str:
        text = ast.unparse(self.node)
        if len(text) > _MAX_QUOTE:
            text = f"{text[: _MAX_QUOTE - 3]}..."
        return f"`{text}`"


def loosenings(old: TestFunction, new: TestFunction, moved: set[str]) -> Iterator[Loosening]:
    """The ways in which a test became looser. `moved` has the code of the checks that other tests have gained."""
    yield from _lost_rows(old, new)
    before, after = checks_of(old), checks_of(new)
    gone = []
    for check in before:
        same = [other for other in after if other.code == check.code]
        if same:
            partner = min(same, key=lambda other: (other.is_swallowed, other.is_conditional != check.is_conditional))
            after.remove(partner)
            yield from _compare(check, partner)
        else:
            gone.append(check)
    lost = []
    for check in gone:
        related = [other for other in after if _are_related(check, other)]
        if related:
            partner = min(related, key=lambda other: (bool(_why_weaker(check, other)), not _is_alike(check, other)))
            after.remove(partner)
            yield from _compare(check, partner)
        elif check.code not in moved and not check.is_swallowed and _strength(check.node) > _ANYTHING:
            lost.append(check)
    if lost and not _may_be_replaced(lost, after, old, new):
        why = f"the check {lost[0].quote} is gone"
        if len(lost) > 1:
            why = f"it has lost checks, such as {lost[0].quote}"
        yield Loosening(new.node.lineno, why)


def checks_of(test: TestFunction) -> list[Check]:
    """The checks of a test, and of the helpers and fixtures of its file that it uses."""
    used = (each for statements in test.used.values() for each in statements if isinstance(each, Function))
    checks = []
    for function in dict.fromkeys((test.node, *sorted(used, key=lambda each: each.lineno))):
        statements = list(statements_in(function))
        values = test.file.values | assigned_values(statements)
        swallowed = set(swallowed_checks(function))
        conditional = {inner for each in statements if _may_check_nothing(each) for inner in statements_in(each)}
        for statement in statements:
            for node in _demands_of(statement):
                checks.append(Check(statement, node, values, statement in swallowed, statement in conditional))
    return checks


def _demands_of(statement: ast.stmt) -> list[ast.expr]:
    if always_fails(statement) and not isinstance(statement, ast.Raise):
        return [ast.Call(ast.Name("fail"), [], [])]
    if not is_check(statement):
        return [call for call in calls_made_by(statement) if name_or_attribute(call.func).startswith("check_")]
    condition = condition_of(statement)
    if condition:
        return conjuncts(condition)
    return [raises_call(statement) or calls_made_by(statement)[0]]


def _may_check_nothing(statement: ast.stmt) -> bool:
    """Whether it is an `if` that has a way through it with no check."""
    if not isinstance(statement, ast.If):
        return False
    return not statement.orelse or not all(
        any(is_check(each) or always_fails(each) for each in statements_in(ast.Module(block, [])))
        for block in blocks(statement)
    )


def _may_be_replaced(lost: list[Check], added: list[Check], old: TestFunction, new: TestFunction) -> bool:
    """Whether something new may do the work of the checks that are gone."""
    weakest = min(_PARTIAL, *(_strength(check.node) for check in lost))
    real = [check for check in added if _strength(check.node) >= weakest and not check.is_swallowed]
    # A check of an exception's text may have become its `match`.
    if len(real) + max(0, _count_messages(new) - _count_messages(old)) >= len(lost):
        return True
    # One comparison of whole containers may stand for many of their parts.
    if any(_compares_containers(check) for check in real):
        return True
    if _count_repeaters(new) > _count_repeaters(old):
        return True
    return any(map(has_checking_name, _called_by(new) - _called_by(old) - _framework_calls(new)))


def _count_messages(test: TestFunction) -> int:
    calls = filter(None, map(raises_call, statements_in(test.node)))
    return sum(expected_message(call) is not None for call in calls)


def _called_by(test: TestFunction) -> set[str]:
    return {name_or_attribute(node.func) for node in walk(test.node) if isinstance(node, ast.Call)}


def _framework_calls(test: TestFunction) -> set[str]:
    """The assertion methods of a test whose demands are known."""
    return {last_part(called_name(each)) for each in statements_in(test.node) if condition_of(each)}


def _compares_containers(check: Check) -> bool:
    if _strength(check.node) != _EXACT or not isinstance(check.node, ast.Compare):
        return False
    sides = [value_of(side, check.values) for side in (check.node.left, *check.node.comparators)]
    return any(
        isinstance(side, ast.Dict | ast.List | ast.Tuple | ast.Set) or "snapshot" in names_in(side) for side in sides
    )


def _count_repeaters(test: TestFunction) -> int:
    """How many loops and tables repeat its checks."""
    loops = [each for each in statements_in(test.node) if isinstance(each, Loop)]
    tables = list(filter(None, map(parametrization, test.node.decorator_list)))
    return len(tables) + sum(map(_holds_check, loops))


def _are_related(old: Check, new: Check) -> bool:
    if raises_call(old.statement) or raises_call(new.statement):
        return bool(raises_call(old.statement) and raises_call(new.statement))
    return not old.subjects.isdisjoint(new.subjects)


def _is_alike(old: Check, new: Check) -> bool:
    return type(old.node) is type(new.node) and _strength(old.node) == _strength(new.node)


def _subjects_of(node: ast.expr) -> list[ast.expr]:
    """The values that a condition is about, with and without such wrappers as `len`."""
    match node:
        case ast.BoolOp(values=parts):
            return [subject for part in parts for subject in _subjects_of(part)]
        case ast.UnaryOp(ast.Not(), operand) | ast.Await(operand):
            return _subjects_of(operand)
        case ast.Compare(left, _, others):
            return [subject for side in (left, *others) for subject in _subjects_of(side)]
        case ast.Call(ast.Name("len" | "isinstance" | "bool" | "abs" | "round" | "str"), [first, *_]):
            return [node, *_subjects_of(first)]
        case ast.BinOp(left, ast.Sub(), right):
            return [node, left, right]
        case ast.Call(ast.Attribute(holder, name), given):
            if name in _TOLERANCES or name in ("assertRegex", "assertCountEqual"):
                return given[:2]
            if name in ("startswith", "endswith") or name.startswith("assert_"):
                return [holder]
    return [node]


def _strength(node: ast.expr) -> int:
    if why_always_true(node, set()):
        return _ANYTHING
    match node:
        case ast.BoolOp(ast.Or(), parts):
            return min(_PARTIAL, *map(_strength, parts))
        case ast.Compare(_, [ast.IsNot() | ast.NotEq()], [ast.Constant(None)]) | ast.Call(ast.Name("isinstance")):
            return _PRESENT
        case ast.Compare(ops=[ast.Eq() | ast.Is()]):
            return _EXACT
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return _PRESENT
    return _PARTIAL


def _compare(old: Check, new: Check) -> Iterator[Loosening]:
    line = new.statement.lineno
    if new.is_swallowed and not old.is_swallowed:
        yield Loosening(line, f"a failure of {new.quote} is now caught")
    elif new.is_conditional and not old.is_conditional and not always_fails(new.statement):
        yield Loosening(line, f"{new.quote} is now checked only under a condition")
    else:
        why = _why_weaker(old, new)
        if why:
            yield Loosening(line, why)


def _why_weaker(old: Check, new: Check) -> str:
    old_raises, new_raises = raises_call(old.statement), raises_call(new.statement)
    if old_raises and new_raises:
        return _why_error_is_broader(old_raises, new_raises)
    if _has_wider_tolerance(old, new):
        return f"the tolerance of {new.quote} is wider"
    if old.code != new.code and (_has_wider_bound(old, new) or _demands_less(old, new)):
        return f"{old.quote} became {new.quote}"
    return ""


def _why_error_is_broader(old: ast.Call, new: ast.Call) -> str:
    before, after = expected_errors(old), expected_errors(new)
    is_base = any(before & _BASE_ERRORS.get(name, set()) for name in after - before)
    if before and (before < after or is_base or (after & BROAD_ERRORS and not before & BROAD_ERRORS)):
        return f"it expected {' or '.join(sorted(before))}, and now accepts {' or '.join(sorted(after))}"
    if expected_message(old) and (not expected_message(new) or literal(expected_message(new)) in ("", ".*")):
        return "it no longer checks the exception's message"
    return ""


def _demands_less(old: Check, new: Check) -> bool:
    before, after = old.node, new.node
    if isinstance(before, ast.Call) and isinstance(after, ast.Call):
        old_name, new_name = (name_or_attribute(call.func).replace("awaited", "called") for call in (before, after))
        if new_name in _WEAKER_METHODS.get(old_name, ()):
            return True
    if isinstance(after, ast.BoolOp) and old.code in map(code_of, after.values):
        return True
    if _strength(after) == _ANYTHING:
        return _strength(before) != _ANYTHING
    if not isinstance(before, ast.Compare) or _strength(before) == _PRESENT:
        return False
    sides = (before.left, *before.comparators)
    if _strength(before) == _EXACT and _strength(after) == _EXACT:
        # Only the length is left of what was compared.
        measured = {code_of(node.args[0]) for node in walk(after) if isinstance(node, ast.Call) and _is_len(node)}
        return any(code_of(side) in measured and not _is_empty(sides) for side in sides)
    is_truth = not isinstance(after, ast.Compare | ast.BoolOp)
    if is_truth and (_is_empty(sides) or any(literal(side) is True for side in sides)):
        return False  # `x == []` and `not x` are two styles
    if _strength(before) == _EXACT:
        # A method such as `assertQuerysetEqual` may be as exact as `==`.
        is_lenient_method = last_part(called_name(after)) in ("assertRegex", "assertCountEqual")
        return is_lenient_method or condition_of(new.statement) is not None
    return _strength(after) == _PRESENT


def _is_len(call: ast.Call) -> bool:
    return called_name(call) == "len" and bool(call.args)


def _is_empty(sides: tuple[ast.expr, ...]) -> bool:
    return any(is_literal(side) and not literal(side) for side in sides)


def _number(node: ast.expr | None, check: Check) -> float | None:
    value = literal(node and value_of(node, check.values))
    return value if isinstance(value, int | float) else None


def _has_wider_tolerance(old: Check, new: Check) -> bool:
    before, after = _tolerances_of(old), _tolerances_of(new)
    if not before:
        # An exact comparison that is now only close. `round` may be there for some other purpose.
        return _strength(old.node) == _EXACT and any(name != "round" for name, _ in after)
    return any(value > before.get(key, value) for key, value in after.items())


def _tolerances_of(check: Check) -> dict[tuple[str, str], float]:
    """The tolerances that are known, by function and parameter. A greater one accepts more."""
    found = {}
    for call in walk(check.node):
        function = last_part(called_name(call))
        for name, (place, default) in _TOLERANCES.get(function, {}).items():
            given = argument(call, place, name)
            value = default if given is None else _number(given, check)
            if value is not None:
                found[function, name] = -value if name in _COUNTS_OF_DIGITS else value
    return found


def _has_wider_bound(old: Check, new: Check) -> bool:
    if not (isinstance(old.node, ast.Compare) and isinstance(new.node, ast.Compare)):
        return False
    before, after = _number(old.node.comparators[-1], old), _number(new.node.comparators[-1], new)
    if before is None or after is None or code_of(old.node.left) != code_of(new.node.left):
        return False
    operators = (old.node.ops[-1], new.node.ops[-1])
    if all(isinstance(operator, ast.Lt | ast.LtE) for operator in operators):
        return after > before
    is_same_operator = type(operators[0]) is type(operators[1])
    return is_same_operator and isinstance(operators[0], ast.Gt | ast.GtE) and after < before


def _lost_rows(old: TestFunction, new: TestFunction) -> Iterator[Loosening]:
    before, after = _tables_of(old), _tables_of(new)
    dropped = set(parameters_of(old.node)) - set(parameters_of(new.node))
    for names, (_, rows) in before.items():
        if names in after:
            line, kept = after[names]
            lost = len(set(map(row_code, rows))) - len(kept)
            if lost > 0:
                yield Loosening(line, f"its table has lost {lost} of its {len(rows)} rows")
        elif len(rows) > 1 and names <= dropped and not _count_repeaters(new):
            yield Loosening(new.node.lineno, f"its table of {len(rows)} rows is gone")


def _tables_of(test: TestFunction) -> dict[frozenset[str], tuple[int, list[ast.expr]]]:
    """The line and the rows of each table that is written out, by the names that it gives values to."""
    statements = list(statements_in(test.node))
    pairs = list(filter(None, map(parametrization, (*test.node.decorator_list, *test.shared_marks))))
    pairs += [(each.target, each.iter) for each in statements if isinstance(each, ast.For) and _holds_check(each)]
    values = test.file.values | assigned_values(statements)
    tables = {}
    for target, source in pairs:
        table = value_of(source, values)
        is_filled_later = len(test.file.symbols.get(getattr(source, "id", ""), ())) > 1
        if is_filled_later or not isinstance(table, ast.List | ast.Tuple):
            continue
        if not any(isinstance(row, ast.Starred) for row in table.elts):
            tables[frozenset(names_in(target))] = (table.lineno, table.elts)
    return tables


def _holds_check(statement: ast.stmt) -> bool:
    return any(map(is_check, statements_in(statement)))
