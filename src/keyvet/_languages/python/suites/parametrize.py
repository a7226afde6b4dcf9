"""Find the tables that pytest runs each test over: its own, its class's, its module's and its fixtures'."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import returned_by
from keyvet._languages.python.syntax import argument, called, dotted, last_part, names_in, parametrization, walk


@dataclass(eq=False)
class Use:
    """One place where a table is run over."""

    source: ast.expr
    target: ast.expr
    # The loop or the tests that get its values.
    readers: list[PythonStep] = field(default_factory=list)
    # For pytest: how many values a row holds, or 0 if it is one bare value. None for a loop.
    width: int | None = None
    ids: ast.expr | None = None
    # The numbers of its rows, in the order that they come.
    rows: list[int] = field(default_factory=list)
    # The comprehension that builds a computed table, one row from each of its inputs.
    builder: ast.ListComp | None = None


def parametrized(steps: list[PythonStep]) -> list[Use]:
    """A turn of a test has one row, so of stacked tables only the likeliest to hold its expectations is given."""
    functions = [step.node for step in steps if isinstance(step.node, Function)]
    helpers = {step.node.name for step in steps if isinstance(step.node, Function) and step.children}
    checking = (step for step in steps if step.check or last_part(called(step.node)) in helpers)
    holders = {outer for step in checking for outer in step.ancestors()}
    tests = [s for s in steps if s in holders and isinstance(s.node, Function) and s.node.name.startswith("test")]
    of_module = [
        node
        for step in steps
        if isinstance(step.node, ast.Assign) and dotted(step.node.targets[0]) == "pytestmark" and not step.parent
        for node in walk(step.node)
    ]
    uses: dict[ast.AST, Use] = {}
    passed_over: set[Use] = set()
    for test in tests:
        marks = [mark for step in (test, *test.ancestors()) for mark in getattr(step.node, "decorator_list", ())]
        found = [*_of_marks([*marks, *of_module]), *_of_fixtures(test.node, functions)]
        own = [uses.setdefault(use.source, use) for use in found]
        expected = _expected_names(test, steps)
        if best := max(own, key=lambda use: (len(names_in(use.target) & expected), use.width), default=None):
            best.readers.append(test)
            passed_over.update(use for use in own if use is not best)
    return [use for use in uses.values() if use not in passed_over]


def _expected_names(test: PythonStep, steps: list[PythonStep]) -> set[str]:
    checks = (step.check for step in steps[test.number :] if step.check and test in step.ancestors())
    return names_in(*(claim.expected for check in checks for claim in check.claims))


def _of_marks(marks: list[ast.AST]) -> Iterator[Use]:
    for mark in marks:
        if found := parametrization(mark):
            target, source = found
            yield Use(source, target, width=len(getattr(target, "elts", ())), ids=argument(mark, 3, "ids"))


def _of_fixtures(test: ast.stmt, functions: list[Function]) -> Iterator[Use]:
    for fixture in (function for function in functions if function.name in _parameters(test)):
        others = (other for other in functions if not other.name.startswith("test"))
        if any(fixture.name in _parameters(other) for other in others):
            continue  # its rows also reach tests that do not name it
        for mark in fixture.decorator_list:
            source = argument(mark, None, "params") if last_part(called(mark)) == "fixture" else None
            if source and not argument(mark, None, "autouse"):
                name = fixture.name if dotted(returned_by(fixture)) == "request.param" else ""
                yield Use(source, ast.Name(name), width=0, ids=argument(mark, None, "ids"))


def _parameters(function: ast.stmt) -> list[str]:
    return [parameter.arg for parameter in function.args.args] if isinstance(function, Function) else []
