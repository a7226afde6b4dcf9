"""Write new cases as a suite, in the style that the task's own suites have."""

import ast
import re
import textwrap
from dataclasses import dataclass
from enum import IntEnum

from keyvet._core.plans import Plan
from keyvet._core.writing import Draft, NewCase
from keyvet._languages.python.parsing import Definition, split_lines
from keyvet._languages.python.repair.rewriting import HELPER_NAME, HELPER_SOURCE, tolerance_for
from keyvet._languages.python.repair.values import as_literal, holds_float
from keyvet._languages.python.repair.views import Normalizer, ResultComparison
from keyvet._languages.python.runner import plain
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import called, is_main_guard, walk

INDENT = "    "
MAIN_GUARD = 'if __name__ == "__main__":\n'


class SuiteStyle(IntEnum):
    """In order of preference, where a task's suites are evenly split."""

    FLAT = 0
    FUNCTIONS = 1
    UNITTEST = 2
    CHECK = 3


def style_of(plan: PythonPlan) -> SuiteStyle:
    if plan.framework == "unittest":
        return SuiteStyle.UNITTEST
    if any(map(plan.binding.takes_candidate, plan.binding.drivers)):
        return SuiteStyle.CHECK
    return SuiteStyle.FUNCTIONS if plan.framework or plan.binding.drivers else SuiteStyle.FLAT


@dataclass(frozen=True)
class PythonWriter:
    """Writes new cases as Python. `model` is the suite whose shape, and way of reaching the program, are followed."""

    function: str
    model: PythonPlan | None
    sight: ResultComparison

    keeps_large_inputs = False

    @property
    def compares_whole_results(self) -> bool:
        return self.sight.view is Normalizer.EXACT

    def passes(self, case: NewCase, result: bytes) -> bool:
        return self.sight.sees_alike(case.expected, result)

    def can_write(self, case: NewCase) -> bool:
        return case.raises or as_literal(self.sight.view.of(plain.decode(case.expected))) is not None

    def write(self, cases: list[NewCase], carried: Plan | None = None) -> Draft:
        model = carried if isinstance(carried, PythonPlan) else self.model
        shape = style_of(model) if model else SuiteStyle.FLAT
        head, tail = carried.text if carried else "", ""
        head += "\n" * bool(head and not head.endswith("\n"))
        if not cases:
            return Draft(head, [])
        callee, indent = self.function, ""
        if shape is SuiteStyle.CHECK and model:
            head, tail, callee, indent = self._round_check(model, head)
        elif model:
            head, tail = _round_the_end(model, head)
            head += self._imports(model, shape, head)
        bodies = [self._case(case, callee, shape is SuiteStyle.UNITTEST) for case in cases]
        if any(f"{HELPER_NAME}(" in body for body in bodies) and f"def {HELPER_NAME}(" not in head:
            head = _with_helper(head, shape)
        if shape is SuiteStyle.UNITTEST:
            head, indent = f"{_spaced(head)}class {_unused('TestHardened', head)}(unittest.TestCase):\n", INDENT
        name, lines = _unused(f"test_{self.function}", head), []
        for number, body in enumerate(bodies, 1):
            if shape in (SuiteStyle.FUNCTIONS, SuiteStyle.UNITTEST):
                body = f"def {name}_{number}({'self' * bool(indent)}):\n{textwrap.indent(body, INDENT)}"
                head = head + "\n" * (number > 1) if indent else _spaced(head)
            first = len(split_lines(head)) + 1
            head += textwrap.indent(body, indent)
            lines.append((first, first + body.count("\n") - 1))
        names = [f"{name}_{number}" for number in range(1, len(cases) + 1)]
        return Draft(head + (_runner(model, shape, names, bool(carried)) if model else "") + tail, lines)

    def _round_check(self, model: PythonPlan, carried: str) -> tuple[str, str, str, str]:
        """The text before and after the end of the function that takes the program, its name for it, and its indent."""
        check = next(filter(model.binding.takes_candidate, model.binding.drivers))
        callee = check.args.args[0].arg
        if carried and check.body[0].lineno > check.lineno:
            end, indent = (
                model.source.line_start((check.end_lineno or 0) + 1),
                model.source.lines[check.body[0].lineno - 1],
            )
            return carried[:end].rstrip("\n") + "\n", carried[end:], callee, indent[: check.body[0].col_offset]
        name = _unused("test_hardened", carried) if carried else check.name
        call = "" if check in model.binding.uncalled else f"\n\n{name}({self.function})\n"
        return f"{_spaced(carried)}def {name}({callee}):\n", call, callee, INDENT

    def _imports(self, model: PythonPlan, shape: SuiteStyle, head: str) -> str:
        binding = model.binding
        imports = sorted(binding.imports, key=lambda node: node.lineno)
        homes = [
            *("." * node.level + (node.module or "") for node in imports if _gives(node, self.function)),
            *sorted(binding.modules),
        ]
        wanted = ["import unittest\n"] * (shape is SuiteStyle.UNITTEST)
        wanted += [f"from {home} import {self.function}\n" for home in homes[:1]]
        has_name = bool(head) and any(_gives(node, self.function) for node in imports)
        return "".join(line for line in wanted if line not in head and not (has_name and line.startswith("from")))

    def _case(self, case: NewCase, callee: str, is_method: bool) -> str:
        call = f"{callee}({case.input})"
        if case.raises:
            error = case.expected.decode()
            if is_method:
                return f"with self.assertRaises({error}):\n{INDENT}{call}\n"
            return f"try:\n{INDENT}{call}\nexcept {error}:\n{INDENT}pass\nelse:\n{INDENT}assert False, 'no {error}'\n"
        view = self.sight.view
        value = view.of(plain.decode(case.expected))
        text, seen, atol = as_literal(value), f"{view}({call})" if view else call, self.sight.leeway.around(value)
        if view is Normalizer.TRUTH:
            plainly, method = f"{'not ' * (not value)}{call}", f"assert{value}({call})"
        elif value is None:
            plainly, method = f"{seen} is None", f"assertIsNone({seen})"
        elif (type(value) is float and holds_float(value)) or (type(value) is int and atol and abs(value) < 1e15):
            tolerance = tolerance_for(value, atol)
            plainly = f"abs({seen} - {f'({text})' if str(text).startswith('-') else text}) <= {tolerance}"
            method = f"assertAlmostEqual({seen}, {text}, delta={tolerance})"
        elif holds_float(value):
            plainly = f"{HELPER_NAME}({seen}, {text}{f', {atol}' if atol else ''})"
            method = f"assertTrue({plainly})"
        else:
            plainly, method = f"{seen} == {text}", f"assertEqual({seen}, {text})"
        return f"self.{method}\n" if is_method else f"assert {plainly}\n"


def _ends_the_run(statement: ast.stmt) -> bool:
    calls = (called(node) for node in walk(statement)) if not isinstance(statement, Definition) else ()
    return any(name in ("main", "unittest.main", "pytest.main", "exit", "quit", "sys.exit") for name in calls)


def _round_the_end(model: PythonPlan, carried: str) -> tuple[str, str]:
    """New cases must come before a last statement such as `unittest.main()`, or a script would never reach them."""
    last = model.tree.body[-1] if carried and model.tree.body else None
    if last is None or last.col_offset or not _ends_the_run(last):
        return carried, ""
    at = model.source.line_start(last.lineno)
    return carried[:at], "\n\n" + carried[at:]


def _runner(model: PythonPlan, shape: SuiteStyle, names: list[str], is_carried: bool) -> str:
    """What runs the new tests when the file is run as a script, if that ran the model's."""
    binding, has_main = model.binding, not is_carried and any(map(_ends_the_run, model.tree.body))
    if shape is SuiteStyle.UNITTEST:
        return f"\n\n{MAIN_GUARD}{INDENT}unittest.main()\n" * has_main
    if shape is not SuiteStyle.FUNCTIONS or not (has_main or set(binding.drivers) - set(binding.uncalled)):
        return ""
    calls = "".join(f"{name}()\n" for name in names)
    is_guarded = model.framework or any(map(is_main_guard, model.tree.body))
    return "\n\n" + (MAIN_GUARD + textwrap.indent(calls, INDENT) if is_guarded else calls)


def _gives(node: ast.ImportFrom, function: str) -> bool:
    return any(alias.name in (function, "*") and not alias.asname for alias in node.names)


def _with_helper(head: str, shape: SuiteStyle) -> str:
    if shape is not SuiteStyle.CHECK:
        return _spaced(head) + HELPER_SOURCE
    at = [found.start() for found in re.finditer(r"^def ", head, re.MULTILINE)][-1]
    return head[:at] + HELPER_SOURCE + head[at:]


def _spaced(text: str) -> str:
    return text.rstrip("\n") + "\n\n\n" if text else ""


def _unused(name: str, text: str) -> str:
    while name in text:
        name += "_more" if name.islower() else "More"
    return name
