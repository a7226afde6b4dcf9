"""Read what a test replaces with `patch`, `monkeypatch` or an assignment, and for which of its lines."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import called_name, dotted_name, last_part
from keyvet._project.checks import With, calls_made_by, statements_in
from keyvet._project.diagnosis.outline import makes_mock
from keyvet._project.discovery.layout import top_package
from keyvet._project.plan import last_line_of


class Patch(NamedTuple):
    """A replaced attribute, by its full dotted name, and the lines for which it is replaced."""

    target: str
    lines: range
    call: ast.expr


def is_setattr(call: ast.Call) -> bool:
    return called_name(call) == "monkeypatch.setattr"


def full_name(name: str, imports: dict[str, str]) -> str:
    root = top_package(name)
    return imports.get(root, root) + name.removeprefix(root)


def patches_by(definition: Definition, imports: dict[str, str]) -> Iterator[Patch]:
    """The patches that decorators make."""
    for mark in definition.decorator_list:
        if isinstance(mark, ast.Call) and (target := _target_of(mark, imports)):
            yield Patch(target, range(definition.lineno, last_line_of(definition) + 1), mark)


def patches_in(function: Function, imports: dict[str, str]) -> Iterator[Patch]:
    """The patches that a function's decorators and statements make."""
    yield from patches_by(function, imports)
    statements = list(statements_in(function, nested=False))
    undone = (each.lineno for each in statements if last_part(called_name(each)) in ("undo", "stop", "stopall"))
    end = next(undone, last_line_of(function))
    for statement in statements:
        last = last_line_of(statement) if isinstance(statement, With) else end
        lines = range(statement.lineno, last + 1)
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Attribute):
            name = dotted_name(statement.targets[0])
            if name and makes_mock(statement.value):
                yield Patch(full_name(name, imports), lines, statement.value)
        for call in calls_made_by(statement):
            target = _target_of(call, imports)
            if target:
                yield Patch(target, lines, call)


def _target_of(call: ast.Call, imports: dict[str, str]) -> str:
    """The full name of what a call patches, or an empty string."""
    if not (is_setattr(call) or (makes_mock(call) and "patch" in called_name(call))):
        return ""
    match call.args:
        case [ast.Constant(str(target)), *_]:
            return target
        case [holder, ast.Constant(str(attribute)), *_] if dotted_name(holder):
            return f"{full_name(dotted_name(holder), imports)}.{attribute}"
    return ""
