"""Write new cases as a Python suite, in the style of the task's own suites.

The style is taken from one suite, the *model*. If a suite is *carried*, its text is kept whole and is the model. The
new cases then go at its end, or inside its `check` function, but before any statement that ends the run.
"""

import ast
import re
import textwrap
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from keyvet._core.plans import Plan
from keyvet._core.suite_editing import Draft, NewCase
from keyvet._languages.python.new_cases.comparison import Normalizer, ResultComparison
from keyvet._languages.python.parsing import Definition, split_lines, top_level
from keyvet._languages.python.repair.rewriting import (
    HELPER_NAME,
    HELPER_SOURCE,
    distance_check,
    helper_check,
    tolerance_for,
)
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.suites.items import classes_with_tests
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import EXITS, called_name, is_main_guard, walk
from keyvet._languages.python.values import as_literal, holds_float

INDENT = "    "
MAIN_GUARD = 'if __name__ == "__main__":\n'
_EXITING_CALLS = ("main", "unittest.main", "pytest.main", *EXITS)


class SuiteStyle(IntEnum):
    """How a suite lays out its cases, in order of preference where a task's suites are evenly split."""

    FLAT = 0  # assertions at the top level
    FUNCTIONS = 1  # test functions, as for pytest
    UNITTEST = 2  # methods of a `TestCase`
    CHECK = 3  # one function that takes the program, as HumanEval's `check(candidate)` does


def style_of(plan: PythonPlan) -> SuiteStyle:
    if plan.framework == "unittest":
        return SuiteStyle.UNITTEST
    if any(map(plan.binding.takes_candidate, plan.binding.drivers)):
        return SuiteStyle.CHECK
    if plan.framework or plan.binding.drivers:
        return SuiteStyle.FUNCTIONS
    return SuiteStyle.FLAT


class _Surroundings(NamedTuple):
    """The text before and after the new cases, the name by which they call the program, and their indentation."""

    head: str
    tail: str
    callee: str
    indent: str = ""


@dataclass(frozen=True)
class PythonWriter:
    """Writes new cases as Python. `model` is the suite whose style, and way of reaching the program, are followed."""

    function: str
    model: PythonPlan | None
    comparison: ResultComparison
    # Whether a program may have the function as a method of `Solution` or by itself. A harness that calls `check` knows
    # only one of the two, so the suite then calls it.
    may_be_method: bool = field(default=False, kw_only=True)

    keeps_large_inputs = False

    @property
    def compares_whole_results(self) -> bool:
        return self.comparison.normalizer is Normalizer.EXACT

    def passes(self, case: NewCase, result: bytes) -> bool:
        return self.comparison.matches(case.expected, result)

    def can_write(self, case: NewCase) -> bool:
        return case.raises or as_literal(self._expected_value(case)) is not None

    def write(self, cases: list[NewCase], carried: Plan | None = None) -> Draft:
        model = carried if isinstance(carried, PythonPlan) else self.model
        style = style_of(model) if model else SuiteStyle.FLAT
        text = carried.text if carried else ""
        if text and not text.endswith("\n"):
            text += "\n"
        if not cases:
            return Draft(text, [])

        text, tail, callee, indent = self._surroundings(model, style, text)
        bodies = [self._case_source(case, callee, style is SuiteStyle.UNITTEST) for case in cases]
        for helper in self._helpers(bodies):
            if helper.partition("(")[0] + "(" not in text + tail:
                text = _with_helper(text, helper, style)
        if model and style is SuiteStyle.UNITTEST:
            text, after_class, indent = _open_class(model, text)
            tail = after_class + tail

        stem = _unused_name(f"test_{self.function}", text + tail)
        names = [f"{stem}_{number}" for number in range(1, len(cases) + 1)]
        lines: list[tuple[int, int]] = []
        end_of_last = 0
        for name, body in zip(names, bodies, strict=True):
            if style is SuiteStyle.FUNCTIONS:
                text = _with_blank_lines(text)
                body = f"def {name}():\n{textwrap.indent(body, INDENT)}"
            elif style is SuiteStyle.UNITTEST:
                if lines:
                    text += "\n"
                body = f"def {name}(self):\n{textwrap.indent(body, INDENT)}"
            # After a case, only the blank lines that follow it have yet to be counted.
            first = 1 + (lines[-1][1] + text.count("\n", end_of_last) if lines else len(split_lines(text)))
            text += textwrap.indent(body, indent)
            end_of_last = len(text)
            lines.append((first, first + body.count("\n") - 1))
        if model:
            text += _script_ending(model, style, names, bool(carried))
        return Draft(text + tail, lines)

    def _surroundings(self, model: PythonPlan | None, style: SuiteStyle, carried: str) -> _Surroundings:
        if model is None:
            return _Surroundings(carried, "", self.function)
        if style is SuiteStyle.CHECK:
            return self._inside_check(model, carried)
        head, tail = _split_before_exit(model, carried)
        return _Surroundings(head + self._missing_imports(model, style, head), tail, self.function)

    def _inside_check(self, model: PythonPlan, carried: str) -> _Surroundings:
        """Put the cases at the end of the function that takes the program, or in a new one if there is no room."""
        check = next(filter(model.binding.takes_candidate, model.binding.drivers))
        callee = check.args.args[0].arg
        first = check.body[0]
        either = f'Solution().{self.function} if "Solution" in dir() else {self.function}'
        own_call = f"\n\n{{}}({either})\n" if self.may_be_method and check in model.binding.uncalled else ""
        if carried and first.lineno > check.lineno:
            end = model.source.line_start((check.end_lineno or 0) + 1)
            indent = model.source.lines[first.lineno - 1][: first.col_offset]
            return _Surroundings(
                carried[:end].rstrip("\n") + "\n", carried[end:] + own_call.format(check.name), callee, indent
            )
        name = _unused_name("test_hardened", carried) if carried else check.name
        call = own_call.format(name)
        if check not in model.binding.uncalled:
            call = f"\n\n{name}({either if self.may_be_method else self.function})\n"
        return _Surroundings(f"{_with_blank_lines(carried)}def {name}({callee}):\n", call, callee, INDENT)

    def _missing_imports(self, model: PythonPlan, style: SuiteStyle, head: str) -> str:
        """The imports that the new cases need and `head` lacks. The program is imported as the model imports it."""
        imports = sorted(model.binding.imports, key=lambda node: node.lineno)
        names = self._needed_names(head)
        of_program = [node for node in imports if any(_imports_name(node, name) for name in names)]
        modules = ["." * node.level + (node.module or "") for node in of_program] + sorted(model.binding.modules)
        missing = [name for name in names if not (head and any(_imports_name(node, name) for node in imports))]
        needed = []
        if style is SuiteStyle.UNITTEST:
            needed.append("import unittest\n")
        if modules and missing:
            needed.append(f"from {modules[0]} import {', '.join(missing)}\n")
        return "".join(line for line in needed if line not in head)

    def _needed_names(self, head: str) -> list[str]:
        return [self.function]

    def _helpers(self, bodies: list[str]) -> list[str]:
        """The sources of the functions that the cases call, other than the program's."""
        return [HELPER_SOURCE] if any(f"{HELPER_NAME}(" in body for body in bodies) else []

    def _expected_value(self, case: NewCase) -> Any:
        return self.comparison.normalizer.apply(encoding.decode(case.expected))

    def _case_source(self, case: NewCase, callee: str, is_method: bool) -> str:
        call = f"{callee}({case.input})"
        if case.raises:
            error = case.expected.decode()
            if is_method:
                return f"with self.assertRaises({error}):\n{INDENT}{call}\n"
            return f"try:\n{INDENT}{call}\nexcept {error}:\n{INDENT}pass\nelse:\n{INDENT}assert False, 'no {error}'\n"
        if case.others:
            choices = ", ".join(str(as_literal(encoding.decode(each))) for each in (case.expected, *case.others))
            return f"assert {call} in [{choices}]\n"
        return self._assertion(call, self._expected_value(case), False, is_method)

    def _assertion(self, call: str, value: Any, is_of_truth: bool, is_method: bool) -> str:
        normalizer = Normalizer.TRUTH if is_of_truth else self.comparison.normalizer
        condition, method_call = self._checks(call, value, normalizer)
        return f"self.{method_call}\n" if is_method else f"assert {condition}\n"

    def _checks(self, call: str, value: Any, normalizer: Normalizer) -> tuple[str, str]:
        """The check that a call gives a value, both as the condition of an `assert` and as a method of unittest."""
        if normalizer is Normalizer.TRUTH:
            if value:
                return call, f"assertTrue({call})"
            return f"not {call}", f"assertFalse({call})"
        actual = call
        if normalizer is not Normalizer.EXACT:
            actual = f"{normalizer}({call})"
        if value is None:
            return f"{actual} is None", f"assertIsNone({actual})"
        expected = str(as_literal(value))
        atol = self.comparison.tolerance.around(value)
        if (type(value) is float and holds_float(value)) or (type(value) is int and atol and abs(value) < 1e15):
            tolerance = tolerance_for(value, atol)
            condition = distance_check(actual, expected, tolerance)
            return condition, f"assertAlmostEqual({actual}, {expected}, delta={tolerance})"
        if holds_float(value):
            condition = helper_check(actual, expected, atol)
            return condition, f"assertTrue({condition})"
        return f"{actual} == {expected}", f"assertEqual({actual}, {expected})"


def _open_class(model: PythonPlan, text: str) -> tuple[str, str, str]:
    """The text up to where new methods go, the text after them, and their indentation.

    If the model has only one class they go in that, or in one of its name, since a harness may run no other.
    """
    names = classes_with_tests(model.text)
    name = names[0] if len(names) == 1 else "TestHardened"
    for node in top_level(text) if len(names) == 1 else ():
        if isinstance(node, ast.ClassDef) and node.name == name and _can_take_cases(node):
            lines = split_lines(text)
            first = node.body[0]
            head, tail = "".join(lines[: node.end_lineno]), "".join(lines[node.end_lineno :])
            return f"{head}\n", tail, lines[first.lineno - 1][: first.col_offset]
    return f"{_with_blank_lines(text)}class {_unused_name(name, text)}(unittest.TestCase):\n", "", INDENT


def _can_take_cases(node: ast.ClassDef) -> bool:
    """A decorator such as `patch` would give each new method another argument."""
    return not node.decorator_list and node.body[0].lineno > node.lineno


def _ends_the_run(statement: ast.stmt) -> bool:
    if isinstance(statement, Definition):
        return False
    return any(called_name(node) in _EXITING_CALLS for node in walk(statement))


def _split_before_exit(model: PythonPlan, carried: str) -> tuple[str, str]:
    """Split off a last statement such as `unittest.main()`, after which a script would never reach new cases."""
    if not (carried and model.tree.body):
        return carried, ""
    last = model.tree.body[-1]
    if last.col_offset or not _ends_the_run(last):
        return carried, ""
    at = model.source.line_start(last.lineno)
    return carried[:at], "\n\n" + carried[at:]


def _script_ending(model: PythonPlan, style: SuiteStyle, names: list[str], is_carried: bool) -> str:
    """The code that runs the new tests when the file is run as a script, if the model's tests are run that way."""
    needs_main = not is_carried and any(map(_ends_the_run, model.tree.body))
    if style is SuiteStyle.UNITTEST and needs_main:
        return f"\n\n{MAIN_GUARD}{INDENT}unittest.main()\n"
    calls_its_tests = set(model.binding.drivers) - set(model.binding.uncalled)
    if style is not SuiteStyle.FUNCTIONS or not (needs_main or calls_its_tests):
        return ""
    calls = "".join(f"{name}()\n" for name in names)
    if model.framework or any(map(is_main_guard, model.tree.body)):
        calls = MAIN_GUARD + textwrap.indent(calls, INDENT)
    return "\n\n" + calls


def _imports_name(node: ast.ImportFrom, function: str) -> bool:
    return any(alias.name in (function, "*") and not alias.asname for alias in node.names)


def _with_helper(head: str, helper: str, style: SuiteStyle) -> str:
    """Add a helper's source. If the head ends inside a function, it goes before that function."""
    if style is not SuiteStyle.CHECK:
        return _with_blank_lines(head) + helper
    at = [found.start() for found in re.finditer(r"^def ", head, re.MULTILINE)][-1]
    return head[:at] + helper + head[at:]


def _with_blank_lines(text: str) -> str:
    """The text with two blank lines at its end, ready for a definition."""
    if not text:
        return ""
    return text.rstrip("\n") + "\n\n\n"


def _unused_name(name: str, text: str) -> str:
    while name in text:
        name += "_more" if name.islower() else "More"
    return name
