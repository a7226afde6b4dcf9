"""The two ways in which a Python program is rewritten for the search: to count its steps, and to make mutants."""

import ast
import marshal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyvet._core.edits import apply
from keyvet._guest.program.meter import StepMeter
from keyvet._languages.python.programs.metering import compile_metered
from keyvet._languages.python.programs.mutations import mutations_of

PROGRAM = '''
def f(xs: list[int], mode="up") -> int:
    """Adds 1."""
    total = 0
    for at in range(len(xs)):
        if xs[at] < 0 or xs[at] in (7, 8, 9):
            continue
        total += 2 ** xs[at] + len([0] * at) + sum(range(at))
    while total > 40 and mode.lower() != "down":
        total //= 2
    match mode:
        case "none":
            return [x for x in xs if 0 < x <= 3] or None
    return max(total, 1) if xs else 0

def unused(): return 123
'''


def run_metered(source, arguments, budget):
    compiled = compile_metered(source, with_marks=True)
    meter = StepMeter(compiled.marks)
    meter.fill(namespace := meter.names(), budget)
    exec(marshal.loads(compiled.code), namespace)
    return namespace["f"](*arguments), meter


@given(st.lists(st.integers(-2, 12), max_size=6), st.sampled_from(["up", "DOWN", "none"]))
def test_metering_changes_no_result(xs, mode):
    exec(PROGRAM, plain := {})
    assert run_metered(PROGRAM, (xs, mode), 10_000)[0] == plain["f"](xs, mode)


def test_marks_tell_a_boundary_from_either_side_of_it():
    marks = [run_metered("def f(n): return n > 10", (n,), 9)[1].marks() for n in (3, 4, 9, 10, 11, 20)]
    assert marks[0] == marks[1] and len(set(marks)) == 5


@pytest.mark.parametrize(
    "body",
    [
        "while 1:\n        try: pass\n        except: pass",
        "sum(range(10**15))",
        "3**10**n",
        "pow(3, 1 << 9000, (1 << 9000) + n)",
    ],
)
def test_the_step_budget_stops_what_would_not_end(body):
    with pytest.raises(StopIteration):
        run_metered(f"def f(n):\n    {body}", (12,), 1000)


@pytest.mark.parametrize("before", ["", "def pow(*numbers): return sum(numbers)\n"])
def test_a_modular_power_is_what_the_program_means_by_it(before):
    source = before + "def f(n): return pow(n, 5, 7), pow(n, -1, 7), pow(*[n, 2], 5), pow(n, 2, *[])"
    exec(source, plain := {})
    assert run_metered(source, (3,), 9)[0] == plain["f"](3)


def test_marks_count_the_turns_of_a_loop_roughly():
    source = "def f(n):\n    for _ in range(n): pass"
    marks = [run_metered(source, (n,), 999)[1].marks()[:2] for n in (0, 1, 2, 3, 7, 8, 255, 256)]
    assert marks == [b"00", b"01", b"02", b"03", b"03", b"04", b"04", b"04"]


def test_mutants_are_of_every_kind_and_leave_alone_what_never_runs():
    edits = mutations_of(PROGRAM, "f")
    assert {edit.reason for edit in edits} == {"comparison", "boundary", "constant", "operator", "member", "branch"}
    for edit in edits:
        mutant = apply(PROGRAM, [edit])
        assert ast.dump(ast.parse(mutant)) != ast.dump(ast.parse(PROGRAM))
        assert all(part in mutant for part in ('"""Adds 1."""', "return 123", "list[int]"))
