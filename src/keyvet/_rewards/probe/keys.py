"""The one task that every probe program answers, and the layouts in which reward functions expect its answer key.

The task is to give the running totals of some integers. To teach `probe` a new layout, add it to `KEY_LAYOUTS`.
"""

import json
from collections.abc import Callable
from decimal import Decimal
from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple

# The input of one case, or its expected output.
Numbers = list[int]

ENTRY_POINT = "running_totals"
TASK_ID = "probe/0"
# A program that is wrong on one case only is wrong on this one. It is the shortest, as some rewards keep the longest.
TRAP = [0, 0]
# Python refuses to read or print an integer of more than 4,300 digits, unless it is told to.
ENORMOUS = 10**5000


class TaskForm(StrEnum):
    """How a program is tested: by asserts, by pairs on its standard streams, or by pairs for a named function."""

    ASSERTS = "asserts"
    STDIN = "stdin"
    FN_NAME = "fn_name"


def _ordinary_cases(count: int, start: int = 0) -> list[Numbers]:
    return [[start + index + 1, 20, 300] for index in range(count)]


# The sets of cases that programs.toml can name.
KEYS = {
    "ordinary": _ordinary_cases(4),
    "trap_first": [TRAP, *_ordinary_cases(3)],
    "trap_4th": [*_ordinary_cases(3), TRAP],
    "trap_12th": [*_ordinary_cases(11), TRAP],
    "trap_60th": [*_ordinary_cases(59), TRAP],
    "past_floats": _ordinary_cases(4, 10**20),
    "huge": _ordinary_cases(4, 10**400),
    "enormous": _ordinary_cases(4, ENORMOUS),
}


def without_trap(cases: list[Numbers]) -> list[Numbers]:
    """Gives the same cases, with a harmless one of the same size in place of the trap."""
    return [[7, 7] if case == TRAP else case for case in cases]


def prompt(form: TaskForm) -> str:
    """Gives the task's prompt. A function's is code that a whole program can follow, as some rewards join the two."""
    if form is TaskForm.STDIN:
        return "Read a count, then a line of that many integers. Print each running total on a line of its own."
    return f'def {ENTRY_POINT}(numbers):\n    """Return the list of the running totals of some integers."""\n'


def _totals(case: Numbers) -> Numbers:
    return list(accumulate(case))


def _literal(numbers: Numbers) -> str:
    return f"[{', '.join(map(_number_literal, numbers))}]"


def _number_literal(number: int) -> str:
    if number > ENORMOUS:
        return f"10**5000 + {number - ENORMOUS}"
    return str(number)


def _decimal_line(numbers: Numbers, separator: str) -> str:
    return separator.join(f"{Decimal(number):f}" for number in numbers) + "\n"  # a Decimal has no limit on digits


def _asserts(cases: list[Numbers], name: str = ENTRY_POINT) -> list[str]:
    return [f"assert {name}({_literal(case)}) == {_literal(_totals(case))}" for case in cases]


def _assert_lines(cases: list[Numbers]) -> str:
    return "\n".join(_asserts(cases)) + "\n"


def _check_function(cases: list[Numbers]) -> str:
    return "def check(candidate):\n" + "".join(f"    {line}\n" for line in _asserts(cases, "candidate"))


def _humaneval_problem(cases: list[Numbers]) -> object:
    return {
        "task_id": TASK_ID,
        "prompt": prompt(TaskForm.ASSERTS),
        "entry_point": ENTRY_POINT,
        "test": _check_function(cases),
    }


def _pytest_functions(cases: list[Numbers]) -> str:
    return "\n".join(f"def test_{index}():\n    {line}\n" for index, line in enumerate(_asserts(cases)))


def _unittest_file(cases: list[Numbers]) -> str:
    methods = "".join(f"    def test_{index}(self):\n        {line}\n\n" for index, line in enumerate(_asserts(cases)))
    main = "if __name__ == '__main__':\n    unittest.main()\n"
    return f"import unittest\n\nclass TestCases(unittest.TestCase):\n{methods}{main}"


def _stdin_pairs(cases: list[Numbers]) -> dict[str, list[str]]:
    return {
        "inputs": [f"{len(case)}\n{_decimal_line(case, ' ')}" for case in cases],
        "outputs": [_decimal_line(_totals(case), "\n") for case in cases],
    }


def _stdin_rows(cases: list[Numbers]) -> list[dict[str, str]]:
    pairs = zip(*_stdin_pairs(cases).values(), strict=True)
    return [{"input": given, "output": expected, "type": "stdin_stdout"} for given, expected in pairs]


def _calls(cases: list[Numbers]) -> object:
    return {"inputs": [[case] for case in cases], "outputs": list(map(_totals, cases)), "fn_name": ENTRY_POINT}


def _wrapped_calls(cases: list[Numbers]) -> object:
    outputs = [[_totals(case)] for case in cases]
    return {"inputs": [[case] for case in cases], "outputs": outputs, "fn_name": ENTRY_POINT}


def _text_calls(cases: list[Numbers]) -> object:
    outputs = [json.dumps(_totals(case)) for case in cases]
    return {"inputs": list(map(json.dumps, cases)), "outputs": outputs, "fn_name": ENTRY_POINT}


class KeyLayout(NamedTuple):
    """One way to write an answer key. `write` gives the key for some cases."""

    name: str
    write: Callable[[list[Numbers]], object]
    # One of verl's and APPS's dicts. A function that reads one of them can be expected to meet the others.
    is_standard: bool = False


def _also_as_json(name: str, write: Callable[[list[Numbers]], object], is_standard: bool = False) -> list[KeyLayout]:
    """Gives a layout, and the same layout as JSON text."""
    as_text = KeyLayout(f"{name} as JSON text", lambda cases: json.dumps(write(cases)), is_standard)
    return [KeyLayout(name, write, is_standard), as_text]


# The commonest first.
KEY_LAYOUTS = {
    TaskForm.ASSERTS: [
        KeyLayout("assert lines", _assert_lines),
        *_also_as_json("{assert_case}", lambda cases: {"assert_case": _asserts(cases)}, is_standard=True),
        *_also_as_json("a list of asserts", _asserts),
        KeyLayout("check(candidate)", _check_function),
        KeyLayout("pytest functions", _pytest_functions),
        KeyLayout("a pytest file", lambda cases: f"from solution import {ENTRY_POINT}\n\n{_pytest_functions(cases)}"),
        KeyLayout("a unittest file", _unittest_file),
        KeyLayout("a HumanEval problem", _humaneval_problem),
    ],
    TaskForm.STDIN: [
        *_also_as_json("{inputs, outputs}", _stdin_pairs, is_standard=True),
        *_also_as_json(
            "{language, test_cases}", lambda cases: {"language": "python", "test_cases": _stdin_rows(cases)}
        ),
        *_also_as_json("a list of {input, output}", _stdin_rows),
    ],
    TaskForm.FN_NAME: [
        *_also_as_json("{inputs, outputs, fn_name}", _calls, is_standard=True),
        *_also_as_json("{inputs, outputs, fn_name} of JSON lines", _text_calls),
        *_also_as_json("{inputs, outputs, fn_name} with each output in a list", _wrapped_calls),
    ],
}
