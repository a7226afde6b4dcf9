"""Objects, aliases and files that cross between a suite and a program in different processes.

The listed cases are in objects.toml, under the verdict that each must get. A seeded random test then holds keyvet's
verdicts to those of plain Python, which runs the suite and the program in one namespace.
"""

import random
import tomllib
from pathlib import Path

import pytest

import keyvet
from keyvet.rewards import Grader
from tests.helpers import code, read_rows

CASES = tomllib.loads(Path(__file__).with_name("objects.toml").read_text())


def grade_cases(out, cases, **options):
    """The verdict row of each case by its name, from one run. A case is a task's fields and a `solution`."""
    tasks = [{"task_id": name, "entry_point": "f", **case, "solution": None} for name, case in cases.items()]
    programs = [{"task_id": name, "solution": case["solution"]} for name, case in cases.items()]
    keyvet.grade(tasks, programs=programs, out=out, options=keyvet.Options(**options))
    return {row["task_id"]: row for row in read_rows(out / "verdicts.jsonl")}


@pytest.mark.parametrize("verdict", CASES)
def test_each_listed_case_gets_its_verdict(tmp_path, verdict):
    rows = grade_cases(tmp_path, CASES[verdict])
    assert len(rows) == len(CASES[verdict])
    assert {name: row for name, row in rows.items() if row["verdict"] != verdict} == {}


def test_a_handle_does_not_outlive_the_programs_process():
    test = "old = f(1)\nassert stop() == 1\nnew = f(7)\nassert old.v == 7\nassert new.v == 7\n"
    program = "import os\nclass Box:\n    def __init__(s, v): s.v = v\ndef f(v): return Box(v)\ndef stop(): os._exit(1)"
    with Grader([{"task_id": "t", "entry_point": "f", "test": test}], share=True) as grader:
        assert grader.grade("t", [program])[0].reward == pytest.approx(1 / 3)


# The program of the property test. Each method is a way to keep, share, copy or change an object.
PROGRAM = code("""
    import collections, copy, dataclasses, enum, os

    class Stack(list):
        def push(self, x): self.append(x)

    @dataclasses.dataclass
    class Pair:
        first: object
        rest: list

    class Side(enum.IntEnum):
        LEFT = 1

    class Box:
        def __init__(self): self.held = []

    box = Box()
    def f(): return box
    def keep(x): box.held.append(x)
    def same(x): return x
    def shallow(x): return copy.copy(x)
    def last(): return box.held[-1] if box.held else box.held
    def wrap(x): return [x, x]
    def in_tuple(x): return (x, Side.LEFT)
    def in_dict(x): return collections.defaultdict(lambda: x)
    def in_stack(x): return Stack([x])
    def in_pair(x): return Pair(x, box.held)
    def in_node(x): return Node(x)
    def through(g, x): return g(x)
    def forget(): box.held = []
    def grow(x):
        if isinstance(x, list): x.append(len(x))
        elif isinstance(x, dict): x[len(x)] = box.held
        elif isinstance(x, set): x.add(len(x))
        elif isinstance(x, Node): x.next = x.next or x
    def grow_all():
        for x in list(box.held): grow(x)
    def append_to(name):
        with open(name, 'a') as file: file.write(os.environ.get('WORD', '-'))
    def size_of(name): return os.path.getsize(name) if os.path.exists(name) else None
""")
PREAMBLE = code("""
    import os
    class Node:
        def __init__(self, val, next=None):
            self.val, self.next = val, next

    def change(x):
        if isinstance(x, list): x.insert(0, 'c')
        elif isinstance(x, dict): x['c'] = len(x)
        elif isinstance(x, Node): x.val = [x.val]
        return x

    def shape(*values):
        'All that can be seen from the values, with each mutable object numbered as it is first met.'
        seen, pending, found = [], list(values), []
        while pending:
            x = pending.pop(0)
            if isinstance(x, (int, str)) or x is None:
                found.append(x if x is None or isinstance(x, str) else int(x))
            elif not isinstance(x, tuple) and any(x is other for other in seen):
                found.append([x is other for other in seen].index(True))
            else:
                seen += [] if isinstance(x, tuple) else [x]
                parts = {'Node': lambda: [x.val, x.next], 'Pair': lambda: [x.first, x.rest]}.get(type(x).__name__)
                parts = parts() if parts else [*x, *x.values()] if isinstance(x, dict) else list(x)
                found.append(f'{type(x).__name__}{len(parts)}')
                pending += sorted(parts) if isinstance(x, set) else parts
        return found

    a, b, c = [], {}, Node([1])
""")
STEP_TEMPLATES = [
    *(f"{{0}} = {name}({{1}})" for name in ("same", "shallow", "wrap", "in_tuple", "in_dict", "in_stack", "in_pair")),
    *("{0} = in_node({1})", "{0} = last()", "{0} = f().held", "{0} = through(change, {1})", "{0} = Node({1}, {2})"),
    *("{0} = [{1}, {2}]", "{0} = {{7}}", "keep({0})", "keep({0})", "grow({0})", "grow_all()", "change({0})"),
    *("forget()", "f().held.append({0})", "f().held = [{0}]", "os.environ['WORD'] = 'word'", "append_to('x')"),
    *("open('x', 'w').close()", "{0} = [size_of('x')]", "{0} = [os.path.exists('x') and open('x').read()]"),
]


# Each makes a program copy a value that `PROGRAM` shares.
COPYING_EDITS = [("append(x)\n", "append(copy.copy(x))\n"), ("return x\n", "return copy.copy(x)\n")]


def shape_in_plain_python(program, test, folder, monkeypatch):
    """What a test finds when it follows a program in one namespace, with no file or variable left from before."""
    monkeypatch.chdir(folder)
    (folder / "x").unlink(missing_ok=True)
    monkeypatch.delenv("WORD", raising=False)
    names = {}
    exec(program + test, names)
    return names["found"]


def test_verdicts_on_objects_aliases_and_files_match_plain_python(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "")  # so that it is put back
    draw = random.Random(0)
    cases = {}
    expected = {}
    for number in range(120):
        steps = [draw.choice(STEP_TEMPLATES).format(*draw.choices("abc", k=3)) for _ in range(draw.randint(3, 14))]
        test = PREAMBLE + "\n".join([*steps, "found = shape(a, b, c, f().held)\n"])
        # Half of the programs differ from the one that gave the expected value in what they share.
        old, new = draw.choice(COPYING_EDITS)
        solution = PROGRAM.replace(old, new) if number % 2 else PROGRAM
        right_shape = shape_in_plain_python(PROGRAM, test, tmp_path, monkeypatch)
        own_shape = shape_in_plain_python(solution, test, tmp_path, monkeypatch)
        cases[str(number)] = {"test": f"{test}assert found == {right_shape}", "solution": solution}
        expected[str(number)] = "pass" if own_shape == right_shape else "fail"
    assert 5 < list(expected.values()).count("fail") < 60
    assert {name: row["verdict"] for name, row in grade_cases(tmp_path / "out", cases).items()} == expected
