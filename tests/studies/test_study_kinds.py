"""Studies of feedback and of sets, with scripted authors whose behaviour is known."""

import json
import random
import re

import pytest

import keyvet
from keyvet import InputError
from tests.helpers import ROOT, read_rows, write_rows

TASKS, WRONG = 20, 10
SETS = ROOT / "examples/judge_list_rule/study.toml"


def write_study(folder, arms, compare, tasks=TASKS, keep=12, runs=1):
    """Each task's wrong programs fail near one place, each on a stretch of its own."""
    dice, rows, programs = random.Random(0), [], []
    for number in range(tasks):
        place = dice.randrange(15, 85)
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


def run(study, out, author):
    keyvet.study("freeze", study, out=out, isolation="landlock")
    return keyvet.study("run", study, out=out, author=author, isolation="landlock").summary


class Writer:
    """It guesses. If it `listens`, it then looks near each input that was said to catch something."""

    def __init__(self, listens, inputs=range(100), seed=""):
        self.identity, self.listens, self.inputs, self.seed = {"model": "m"}, listens, inputs, seed

    def propose(self, request):
        # As with a pinned seed, the arms' first replies are the same.
        dice = random.Random(self.seed + (request.key if request.number % 2 else request.key.partition("/")[2]))
        told = "\n".join(each["content"] for each in request.messages[2::2])
        hits = [int(x) for x in re.findall(r"f\((-?\d+)\).*# catches \d", told)] if self.listens else []
        inputs = [
            max(dice.choice(hits) + dice.randint(-9, 9), 0) if hits else dice.choice(self.inputs) for _ in range(30)
        ]
        return "\n".join(f"assert f({x}) == {2 * x}, 'why'" for x in inputs)


@pytest.mark.parametrize(("listens", "conclusion"), [(True, "feedback is better"), (False, "inconclusive")])
def test_the_design_finds_an_effect_of_feedback_only_if_there_is_one(tmp_path, listens, conclusion):
    study = write_study(tmp_path, [("feedback", 2, 6), ("placebo", 2, 6)], [["feedback", "placebo"]], runs=3)
    summary = run(study, tmp_path / "out", Writer(listens))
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
    summary = run(study, tmp_path / "out", Writer(False, range(-50, 0)))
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


class Namer:
    """For multiples of 3 up to 12. It misses 12 as a judge, lists 4 and 15 besides, and never sees what is missing."""

    identity = {"model": "m"}  # noqa: RUF012

    def propose(self, request):
        topic, asked = request.key.split("/")[2], request.messages[0]["content"]
        if topic.startswith("judge"):
            return {"3": "Yes.", "6": "yes, no doubt", "9": "<think></think>**Yes**", "1": "Hm"}.get(topic[6:], "No")
        if topic.endswith("key"):
            key = json.loads(re.search(r"\[.*?\]", asked)[0])
            return f"**REMOVE:** {[x for x in key if x % 3]}\nADD: [7]"
        return {"list": "They are [3, 4, 6, 9, 12, 15].", "rule": "```python\ndef member(x): return not x % 3\n```"}[
            topic
        ]


def test_judging_listing_and_a_rule_are_scored_by_the_predicate(tmp_path):
    text = SETS.read_text().replace("HuggingFaceTB/SmolLM2-135M-Instruct", "m")
    (tmp_path / "study.toml").write_text(text[: text.index('[[set]]\nname = "primes"')])
    [arm] = run(tmp_path / "study.toml", tmp_path / "out", Namer())["arms"].values()
    ways = {
        way: (each["omissions"], each["wrong_inclusions"], each["unreadable"]["k"]) for way, each in arm["ways"].items()
    }
    assert ways == {"judge": (1, 0, 1), "list": (0, 2, 0), "rule": (0, 0, 0)}
    assert arm["ways"]["list"]["f1"]["rate"] == 0.8
    review = {name: (each["k"], each["n"]) for name, each in arm["review"].items()}
    assert (review["extra_found"], review["missing_found"], review["added_to_right_keys"]) == ((2, 2), (0, 2), (1, 8))
    assert keyvet.study("freeze", SETS, out=tmp_path / "whole").summary["study"]["kind"] == "sets"


@pytest.mark.parametrize("predicate", ["x % 3 == 0", "def member(x):\n    return not x % 3", lambda x: x % 3 == 0])
def test_a_list_is_vetted_against_a_predicate(predicate):
    found = keyvet.vet_list([3, 4, 6, 6, 15], predicate, among=range(1, 11))
    assert (found["omissions"], found["wrong_inclusions"], found["outside"], found["repeated"]) == (
        [9],
        [4, 15],
        [15],
        [6],
    )
    assert (found["precision"]["rate"], found["recall"]["rate"], found["f1"]["rate"]) == (2 / 4, 2 / 3, 4 / 7)


def test_a_predicate_that_fails_is_an_error():
    with pytest.raises(InputError, match=r"ZeroDivisionError.* on 0"):
        keyvet.vet_list([], "1 / x", among=range(3))
