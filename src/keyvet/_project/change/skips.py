"""Find where a change newly skips a test that existed, or lets it fail."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.syntax import argument, called_name, last_part, literal, parametrization
from keyvet._project.change.test_files import TestFunction, code_of
from keyvet._project.checks import calls_made_by, decorator_name, is_check, is_skip, statements_in, value_of

_SKIPPING_MARK = re.compile(r"_?(skip|xfail|expectedFailure|requires?_|needs_)")


class Skip(NamedTuple):
    """One thing that may keep a test from failing. `what` names it for the user."""

    what: str
    line: int
    is_conditional: bool


def new_skip(old: TestFunction, new: TestFunction) -> Skip | None:
    """A skip that the new test has and the old one lacked. One that is only spelled another way is not new."""
    after = list(_skips_of(new))
    if after:
        before = list(_skips_of(old))
        certain = [skip for skip in after if not skip.is_conditional]
        if not all(skip.is_conditional for skip in before):
            return None
        if certain:
            return certain[0]
        if len(after) > len(before):
            known = {skip.what for skip in before}
            return next((skip for skip in after if skip.what not in known), after[-1])
    rows = [(row, skip) for row, skip in _rows_of(new) if skip]
    if not rows:
        return None
    unmarked = {row for row, skip in _rows_of(old) if not skip}
    return next((skip for row, skip in rows if row in unmarked), None)


def _skips_of(test: TestFunction) -> Iterator[Skip]:
    for place, marks in (("it", test.node.decorator_list), ("its class or module", test.shared_marks)):
        for mark in marks:
            skip = _skip_by_mark(mark, test, place)
            if skip:
                yield skip
    for holder in (test.node, *test.set_ups):
        if isinstance(holder, Function):
            yield from _skip_calls(list(statements_in(holder, nested=False)), holder.body, holder is test.node)
    for statement in test.file.skips:
        yield Skip(f"its module now calls {_name_of(statement)}", statement.lineno, True)
    for statement in (*test.members.get("__test__", ()), *test.file.symbols.get("__test__", ())):
        if isinstance(statement, ast.Assign) and literal(statement.value) is False:
            yield Skip("`__test__ = False` now hides it", statement.lineno, False)
    yield from _early_returns(test.node)


def _skip_by_mark(mark: ast.expr, test: TestFunction, place: str) -> Skip | None:
    value = value_of(mark, test.file.values)
    name = last_part(decorator_name(value))
    if not _SKIPPING_MARK.match(name):
        return None
    condition = argument(value, 0, "condition")
    if name in ("skip", "expectedFailure") or (name == "xfail" and condition is None):
        is_conditional = False
    else:
        is_conditional = literal(condition) is not (name != "skipUnless")
    return Skip(f"{place} is now marked {name}", mark.lineno, is_conditional)


def _skip_calls(statements: list[ast.stmt], outermost: list[ast.stmt], is_in_test: bool) -> Iterator[Skip]:
    place = "it" if is_in_test else "its set-up"
    for statement in filter(is_skip, statements):
        name = _name_of(statement)
        is_conditional = statement not in outermost or name == "importorskip"
        yield Skip(f"{place} now calls {name}", statement.lineno, is_conditional)


def _name_of(skip: ast.stmt) -> str:
    return next((last_part(called_name(call)) for call in calls_made_by(skip)), "SkipTest")


def _early_returns(function: Function) -> Iterator[Skip]:
    """The `return` statements that come before a check, other than those that end a branch with its own checks."""
    statements = list(statements_in(function, nested=False))
    for at, statement in enumerate(statements):
        if isinstance(statement, ast.Return) and any(map(is_check, statements[at:])):
            holders = [each for each in statements if statement in getattr(each, "body", ())]
            if not any(is_check(inner) for holder in holders for inner in statements_in(holder)):
                yield Skip("it now returns before its checks", statement.lineno, statement not in function.body)


def _rows_of(test: TestFunction) -> Iterator[tuple[str, Skip | None]]:
    """The values of each row of its tables, with the mark that skips the row."""
    for _, table in filter(None, map(parametrization, test.node.decorator_list)):
        for row in getattr(value_of(table, test.file.values), "elts", ()):
            marks = argument(row, None, "marks")
            skips = [_skip_by_mark(mark, test, "a row") for mark in getattr(marks, "elts", [marks]) if mark]
            yield row_code(row), next(filter(None, skips), None)


def row_code(row: ast.expr) -> str:
    """The code of a row's values, whether it is a tuple, a list or a `pytest.param`."""
    values = [row]
    if isinstance(row, ast.Tuple | ast.List):
        values = row.elts
    elif isinstance(row, ast.Call) and last_part(called_name(row)) == "param":
        values = row.args
        if len(values) == 1:
            return row_code(values[0])
    return code_of(ast.Tuple(values))
