"""The one task that every probe answers, and the ways in which reward functions expect its answer key."""

import json
from collections.abc import Callable
from decimal import Decimal
from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple

Case = list[int]

ENTRY_POINT = "running_totals"
TASK_ID = "probe/0"
# A program that is wrong on one case only is wrong on this one. It is the shortest, as some rewards keep the longest.
TRAP = [0, 0]
# Python refuses to read or print an integer of more than 4,300 digits, unless it is told to.
ENORMOUS = 10**5000


class Form(StrEnum):
    ASSERTS = "asserts"
    STDIN = "stdin"
    FN_NAME = "fn_name"


def ordinary(count: int, start: int = 0) -> list[Case]:
    return [[start + at + 1, 20, 300] for at in range(count)]


KEYS = {
    "ordinary": ordinary(4),
    "trap_first": [TRAP, *ordinary(3)],
    "trap_4th": [*ordinary(3), TRAP],
    "trap_12th": [*ordinary(11), TRAP],
    "trap_60th": [*ordinary(59), TRAP],
    "past_floats": ordinary(4, 10**20),
    "huge": ordinary(4, 10**400),
    "enormous": ordinary(4, ENORMOUS),
}


def without_trap(cases: list[Case]) -> list[Case]:
    return [[7, 7] if case == TRAP else case for case in cases]


def prompt(form: Form) -> str:
    """For a function it is code, which a whole program can follow: some rewards join the two."""
    if form is Form.STDIN:
        return "Read a count, then a line of that many integers. Print each running total on a line of its own."
    return f'def {ENTRY_POINT}(numbers):\n    """Return the list of the running totals of some integers."""\n'


def _totals(case: Case) -> Case:
    return list(accumulate(case))


def _literal(numbers: Case) -> str:
    return f"[{', '.join(f'10**5000 + {n - ENORMOUS}' if n > ENORMOUS else str(n) for n in numbers)}]"


def _digits(numbers: Case, between: str) -> str:
    return between.join(f"{Decimal(number):f}" for number in numbers) + "\n"


def _asserts(cases: list[Case], name: str = ENTRY_POINT) -> list[str]:
    return [f"assert {name}({_literal(case)}) == {_literal(_totals(case))}" for case in cases]


def _source(cases: list[Case]) -> str:
    return "\n".join(_asserts(cases)) + "\n"


def _check(cases: list[Case]) -> str:
    return "def check(candidate):\n" + "".join(f"    {line}\n" for line in _asserts(cases, "candidate"))


def _problem(cases: list[Case]) -> object:
    return {"task_id": TASK_ID, "prompt": prompt(Form.ASSERTS), "entry_point": ENTRY_POINT, "test": _check(cases)}


def _pytest(cases: list[Case]) -> str:
    return "\n".join(f"def test_{at}():\n    {line}\n" for at, line in enumerate(_asserts(cases)))


def _unittest(cases: list[Case]) -> str:
    methods = "".join(f"    def test_{at}(self):\n        {line}\n\n" for at, line in enumerate(_asserts(cases)))
    main = "if __name__ == '__main__':\n    unittest.main()\n"
    return f"import unittest\n\nclass TestCases(unittest.TestCase):\n{methods}{main}"


def _stdin_pairs(cases: list[Case]) -> dict[str, list[str]]:
    return {
        "inputs": [f"{len(case)}\n{_digits(case, ' ')}" for case in cases],
        "outputs": [_digits(_totals(case), "\n") for case in cases],
    }


def _stdin_rows(cases: list[Case]) -> list[dict[str, str]]:
    pairs = zip(*_stdin_pairs(cases).values(), strict=True)
    return [{"input": given, "output": expected, "type": "stdin_stdout"} for given, expected in pairs]


def _calls(cases: list[Case]) -> object:
    return {"inputs": [[case] for case in cases], "outputs": list(map(_totals, cases)), "fn_name": ENTRY_POINT}


def _wrapped_calls(cases: list[Case]) -> object:
    outputs = [[_totals(case)] for case in cases]
    return {"inputs": [[case] for case in cases], "outputs": outputs, "fn_name": ENTRY_POINT}


def _text_calls(cases: list[Case]) -> object:
    outputs = [json.dumps(_totals(case)) for case in cases]
    return {"inputs": list(map(json.dumps, cases)), "outputs": outputs, "fn_name": ENTRY_POINT}


class Layout(NamedTuple):
    name: str
    write: Callable[[list[Case]], object]
    # One of verl's and APPS's dicts. A function that reads one of them can be expected to meet the others.
    is_standard: bool = False


def _also_as_json(name: str, write: Callable[[list[Case]], object], is_standard: bool = False) -> list[Layout]:
    as_text = Layout(f"{name} as JSON text", lambda cases: json.dumps(write(cases)), is_standard)
    return [Layout(name, write, is_standard), as_text]


# The commonest first.
LAYOUTS = {
    Form.ASSERTS: [
        Layout("assert lines", _source),
        *_also_as_json("{assert_case}", lambda cases: {"assert_case": _asserts(cases)}, True),
        *_also_as_json("a list of asserts", _asserts),
        Layout("check(candidate)", _check),
        Layout("pytest functions", _pytest),
        Layout("a pytest file", lambda cases: f"from solution import {ENTRY_POINT}\n\n{_pytest(cases)}"),
        Layout("a unittest file", _unittest),
        Layout("a HumanEval problem", _problem),
    ],
    Form.STDIN: [
        *_also_as_json("{inputs, outputs}", _stdin_pairs, True),
        *_also_as_json(
            "{language, test_cases}", lambda cases: {"language": "python", "test_cases": _stdin_rows(cases)}
        ),
        *_also_as_json("a list of {input, output}", _stdin_rows),
    ],
    Form.FN_NAME: [
        *_also_as_json("{inputs, outputs, fn_name}", _calls, True),
        *_also_as_json("{inputs, outputs, fn_name} of JSON lines", _text_calls),
        *_also_as_json("{inputs, outputs, fn_name} with each output in a list", _wrapped_calls),
    ],
}
