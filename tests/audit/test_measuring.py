"""Which programs are held out, and what the audit measures on them."""

import json
import subprocess

import pytest

import keyvet
from keyvet._audit.split import split_programs
from keyvet._core.tasks import Label, Program, Task
from keyvet._languages.python.programs.fingerprint import fingerprint_of
from tests.helpers import cli, command, read_rows, write_rows

PLAIN = "def f(xs):\n    total = 0\n    for x in xs:\n        total += abs(x)\n    return total"


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        (PLAIN.replace("total", "t").replace("xs", "numbers"), True),
        ("from typing import List\n" + PLAIN.replace("(xs):", "(xs: List[int]) -> int:  # sum\n    'Doc.'\n"), True),
        (
            'def f(xs):\n    """The prompt."""\ndef unused(): pass\n' + PLAIN + "\nif __name__ == '__main__': f([])",
            True,
        ),
        (PLAIN.replace("abs", "int"), False),
        (PLAIN.replace("= 0", "= 0.0"), False),
        (PLAIN.replace("return total", "return x"), False),
        (PLAIN.replace("(xs):", "(xs: List):"), False),
    ],
)
def test_which_programs_count_as_one(other, is_same):
    assert (fingerprint_of(other, "f") == fingerprint_of(PLAIN, "f")) is is_same


def program(number, author=None, label=Label.CORRECT, name="x"):
    return Program(f"{name}{number}", f"def f({name}): return {name} + {number}", author, label)


def test_the_panel_prefers_other_authors_and_skips_what_does_not_load():
    programs = [program(1, "a"), program(2, "a"), program(3, "b"), program(4, "c"), program(5, "d", Label.WRONG)]
    split = split_programs(
        Task("t", entry_point="f", canonical=program(0), programs=programs), lambda p: p.author != "b"
    )
    assert [member.program_id for member in split.panel] == ["x0", "x1", "x4"]
    assert split.unloadable == [programs[2]]


def test_the_split_is_about_half_and_keeps_copies_together():
    programs = [program(number) for number in range(203)]
    copies = [program(number, name="y") for number in range(203)]
    split = split_programs(Task("t", entry_point="f", programs=programs + copies), lambda _: True)
    shuffled = split_programs(Task("t", entry_point="f", programs=programs[:3] + programs[:2:-1]), lambda _: True)
    assert 80 < len(split.held_out) < 120
    assert set(split.held_out) == set(shuffled.held_out)
    assert set(split.copies) == set(copies)


@pytest.fixture
def labelled(tmp_path):
    """The canonical solution alone gives 0 for -1, and the wrong programs are wrong only at 2."""
    task = {"task_id": 1, "entry_point": "f", "canonical_solution": "def f(x): return max(x, 0)"}
    tests = {
        "right": "assert f(0) == 0\nassert f(1) == 1",
        "off": "assert f(2) == 3\nassert f(1) == 1\nassert f(-1) == 9",
    }
    programs = [
        {"task_id": 1, "label": label, "author": label, "solution": f"def f(x): return {body} + 0 * {n}"}
        for label, body in (("correct", "x"), ("wrong", "x % 2"))
        for n in range(20)
    ]
    suites = [{"task_id": 1, "author": author, "test": test} for author, test in tests.items()]
    return [
        *("audit", write_rows(tmp_path / "t.jsonl", [task]), "--suites", write_rows(tmp_path / "s.jsonl", suites)),
        *("--out", tmp_path / "out", "--programs", write_rows(tmp_path / "p.jsonl", programs)),
    ]


def rates(figures):
    return {name: tuple(rate["rate"] for rate in each.values()) for name, each in figures.items()}


def test_four_treatments_side_by_side(labelled, tmp_path):
    done = cli(*labelled, "--json")
    summary = json.loads(done.stdout)
    assert (summary, done.stderr) == (json.loads((tmp_path / "out/summary.json").read_text()), "")
    measured = summary["measured"]
    assert rates(measured["overall"]) == {
        "as_written": (1, 0.5, 0.5),
        "gated": (0.5, 0, 0),
        "one_reference": (1, 0.5, 0.5),
        "panel": (1, 0, 0.5),
    }
    assert set(rates(measured["kept_by_all"]).values()) == {(1, 0, 0)}
    assert rates(measured["by_panel_size"]) == {"1": (1, 0.5, 0.5), "2": (1, 0, 0.5), "3": (1, 0, 0.5)}
    assert rates(measured["by_suite_author"]["off"])["panel"] == (1, 0, 1)
    assert rates(measured["by_program_author"]["wrong"])["panel"] == (None, 0.5)

    [split] = read_rows(tmp_path / "out/panels.jsonl")
    assert set(split["held_out"]).isdisjoint(split["panel"])
    own = read_rows(tmp_path / "out/suites.jsonl")[1]["measured"]["repaired"]["false_rejection"]
    assert (own["k"], own["n"]) == (0, summary["split"]["held_out_correct"])
    assert own["high"] == pytest.approx(1 - 0.025 ** (1 / own["n"]))


def test_thresholds_are_tested_on_the_worse_end(labelled):
    assert cli(*labelled, "--max-false-rejection", "0.6", "--min-catch", "0.1").returncode == 0
    assert cli(*labelled, "--min-catch", "0.45").returncode == 1
    missed = cli(*labelled, "--max-false-rejection", "0.01")
    assert (missed.returncode, "MISSED" in missed.stdout) == (1, True)


def test_with_nothing_held_out_it_is_not_measured(labelled):
    done = cli(*labelled[:-2])
    assert (done.returncode, "not measured" in done.stdout) == (0, True)
    assert cli(*labelled[:-2], "--max-false-rejection", "1").returncode == 1


def test_pass_at_k(tmp_path):
    tasks = [{"task_id": task, "entry_point": "f", "test": "assert f()"} for task in "ab"]
    right = {"a": 1, "b": 3}
    programs = [{"task_id": t, "solution": f"def f(): return {n < right[t]}"} for t in "ab" for n in range(6)]
    at = keyvet.grade(tasks, programs=programs, out=tmp_path / "out").summary["pass_at_k"]
    assert {k: rate["rate"] for k, rate in at.items()} == pytest.approx({"1": 4 / 12, "5": (5 / 6 + 1) / 2})
    files = write_rows(tmp_path / "t.jsonl", tasks), "--programs", write_rows(tmp_path / "p.jsonl", programs)
    assert "pass@1: 33.3%" in cli("grade", *files, "--out", tmp_path / "out").stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_not_a_missed_threshold(labelled, flags):
    with subprocess.Popen(command(*labelled, *flags), stdout=subprocess.PIPE) as run:
        run.stdout.close()
    assert run.returncode == 0
