"""Studies of feedback, with scripted authors whose behaviour is known."""

import json
import random
import re

import pytest

import keyvet
from keyvet import InputError
from keyvet._languages.python.replies.assertions import assertions_in
from tests.helpers import read_rows, write_rows
from tests.studies.helpers import freeze_and_run

TASKS, WRONG = 20, 10


def write_study(folder, arms, compare, tasks=TASKS, keep=12, runs=1):
    """Each task's wrong programs fail near one place, each on a stretch of its own."""
    rng, rows, programs = random.Random(0), [], []
    for number in range(tasks):
        place = rng.randrange(15, 85)
        rows.append({"task_id": number, "prompt": f"Task {number}: double x.", "entry_point": "f"})
        rows[-1]["canonical_solution"] = "def f(x): return 2 * x"
        programs.append({"task_id": number, "label": "correct", "solution": "def f(x): return x + x if x >= 0 else 0"})
        for start in range(place - WRONG, place + WRONG, 2):
            source = f"def f(x): return 2 * x + ({start} <= x < {start + 5})"
            programs.append({"task_id": number, "label": "wrong", "solution": source})
    write_rows(folder / "tasks.jsonl", rows)
    write_rows(folder / "programs.jsonl", programs)
    (folder / "prompt.txt").write_text("$prompt Write $count tests.")
    lines = [
        f'kind = "feedback"\nname = "n"\nruns = {runs}\nauthor.model = "m"',
        f"rules = {{ compare = {compare}, keep = {keep} }}",
        'prompt = "prompt.txt"\ntasks = "tasks.jsonl"\nprograms = "programs.jsonl"',
        *(
            f'[[arm]]\nname = "{method}"\nmethod = "{method}"\nrounds = {rounds}\ntests_in_a_round = {tests}\n'
            "reasoning = false\ntemperature = 1"
            for method, rounds, tests in arms
        ),
    ]
    (folder / "study.toml").write_text("\n".join(lines))
    return folder / "study.toml"


class Writer:
    """It guesses. If it `listens`, it then looks near each input that was said to catch something."""

    def __init__(self, listens, inputs=range(100), seed=""):
        self.identity, self.listens, self.inputs, self.seed = {"model": "m"}, listens, inputs, seed

    def propose(self, request):
        # As with a pinned seed, the arms' first replies are the same.
        rng = random.Random(self.seed + (request.key if request.number % 2 else request.key.partition("/")[2]))
        told = "\n".join(each["content"] for each in request.messages[2::2])
        hits = [int(x) for x in re.findall(r"f\((-?\d+)\).*# catches \d", told)] if self.listens else []
        inputs = [max(rng.choice(hits) + rng.randint(-9, 9), 0) if hits else rng.choice(self.inputs) for _ in range(30)]
        return "\n".join(f"assert f({x}) == {2 * x}, 'why'" for x in inputs)


@pytest.mark.parametrize(("listens", "conclusion"), [(True, "feedback is better"), (False, "inconclusive")])
def test_the_design_finds_an_effect_of_feedback_only_if_there_is_one(tmp_path, listens, conclusion):
    study = write_study(tmp_path, [("feedback", 2, 6), ("placebo", 2, 6)], [["feedback", "placebo"]], runs=3)
    summary = freeze_and_run(study, tmp_path / "out", Writer(listens))
    [comparison] = summary["comparisons"]
    assert (comparison["conclusion"], comparison["audited"]["tasks"]) == (conclusion, TASKS)
    assert {arm["used"]["k"] for arm in summary["arms"].values()} == {TASKS * 3 * 12}
    assert "def f" not in json.dumps(read_rows(tmp_path / "out/exchanges.jsonl"))
    assert keyvet.study("report", study, out=tmp_path / "out", isolation="landlock").summary == summary


def test_what_the_panel_disputes_counts_only_in_the_apparent_figure(tmp_path):
    arms = [("one_shot", 1, 6), ("resampling", 2, 3), ("mutation", 2, 3)]
    study = write_study(tmp_path, arms, [["mutation", "resampling"], ["one_shot", "resampling"]], tasks=2, keep=6)
    programs = [
        {"task_id": 0, "label": "wrong", "solution": f"def f(x): return 2 * abs(x) + {n} * (x == 99)"}
        for n in range(1, 7)
    ]
    write_rows(tmp_path / "programs.jsonl", [read_rows(tmp_path / "programs.jsonl")[0], *programs])
    summary = freeze_and_run(study, tmp_path / "out", Writer(False, range(-50, 0)))
    assert summary["tasks_left_out"] == {"fewer than two trusted programs": 1}
    for arm in summary["arms"].values():
        assert (arm["apparent"]["rate"], arm["audited"]["rate"], arm["used"]["k"]) == (1, 0, 6)
    assert {each["conclusion"] for each in summary["comparisons"]} == {"inconclusive"}
    assert len(read_rows(tmp_path / "out/exchanges.jsonl")) == 4


@pytest.mark.parametrize(
    ("arms", "words"),
    [
        ([("feedback", 2, 3), ("placebo", 2, 4)], "budgets are 6 and 8"),
        ([("feedback", 2, 3), ("placebo", 3, 2)], "same rounds"),
        ([("feedback", 1, 6), ("placebo", 1, 6)], "needs more"),
        ([("feedback", 2, 1), ("placebo", 2, 1)], "none can be shuffled"),
        ([("feedback", 2, 3)], "no such arm"),
    ],
)
def test_an_unfair_comparison_is_refused(tmp_path, arms, words):
    with pytest.raises(InputError, match=words):
        keyvet.study("freeze", write_study(tmp_path, arms, [["feedback", "placebo"]], tasks=1), out=tmp_path / "out")


def test_a_placebo_must_sample_as_its_feedback_arm_does(tmp_path):
    study = write_study(tmp_path, [("feedback", 2, 3), ("placebo", 2, 3)], [["feedback", "placebo"]], tasks=1)
    study.write_text(study.read_text() + "\nmax_tokens = 9")
    with pytest.raises(InputError, match="same max_tokens"):
        keyvet.study("freeze", study, out=tmp_path / "out")


@pytest.mark.parametrize(
    "line",
    [
        "1. assert f(1) == 2",
        "- `assert f(1) == 2` checks one",
        "def test():\n    assert f(1) == 2, 'why'",
        "        self.assertEqual(f(1), 2, 'why')",
    ],
)
def test_an_assertion_is_found_wherever_it_stands(line):
    assert list(assertions_in(f"Here's one:\n{line}\n")) == ["assert f(1) == 2"]
