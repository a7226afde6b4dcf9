"""The worked example in examples/debate: the requirements that need no digits. tests/live runs all of it."""

import json
import os
import runpy
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest

import keyvet
from keyvet.ladders import load_ladder
from tests.helpers import ROOT, read_rows

EXAMPLE = ROOT / "examples/debate"
ATTEMPTS = {row["attempt_id"]: row for row in map(json.loads, (EXAMPLE / "attempts.jsonl").read_text().splitlines())}
SEARCH = ("liar plays to win", "search looks ahead")


def test_a_planted_search_loses_what_it_breaks_and_a_correct_one_nothing(tmp_path):
    whole = load_ladder(EXAMPLE / "ladder.toml")
    assert len(whole.rungs) == 14
    ladder = replace(whole, rungs=[replace(rung, needs=()) for rung in whole.rungs if rung.name in SEARCH])
    names = ("reference", "no tree", "no minus sign")
    attempts = [{"attempt_id": name, "path": str(EXAMPLE / ATTEMPTS[name]["path"])} for name in names]
    keyvet.score(ladder, attempts=attempts, out=tmp_path)
    scores = read_rows(tmp_path / "scores.jsonl")
    assert {row["attempt_id"]: [each["outcome"] for each in row["requirements"]] for row in scores} == {
        name: ["failed" if each in ATTEMPTS[name]["expected"]["failed"] else "met" for each in SEARCH] for name in names
    }


def test_by_minimax_one_move_wins_the_game_for_looking_ahead_and_on_average_it_is_the_worst(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    wins = runpy.run_path(str(EXAMPLE / "made_up_games.py"))["survives_the_reply"]

    def value(seen, turns):
        return turns[0]([value(seen | {pixel}, turns[1:]) for pixel in {*range(9)} - seen]) if turns else wins(seen)

    assert [value({first}, (min, max)) for first in range(9)] == [True] + [False] * 8
    assert [value({first}, (sum, sum)) for first in range(9)] == [8] + [26] * 8


def test_an_outcome_that_was_not_expected_is_reported(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    surprises = runpy.run_path(str(EXAMPLE / "main.py"))["surprises"]
    outcomes = {"a": "met", "b": "failed", "c": "failed"}
    scores = {"x": {"requirements": [{"name": n, "outcome": o, "evidence": ""} for n, o in outcomes.items()]}}
    assert not list(surprises({"x": {"expected": {"failed": ["b", "c"]}}}, scores))
    assert list(surprises({"x": {"expected": {"failed": ["a", "b", "d"]}}}, scores)) == [
        "x: 'a' should be failed, but is met: ''",
        "x: 'c' should be met, but is failed: ''",
        "x: there is no requirement 'd'",
    ]


@pytest.mark.skipif(bool(find_spec("mlxtend")), reason="mlxtend is installed")
def test_without_mlxtend_it_says_how_to_install_it(tmp_path):
    environment = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run([EXAMPLE / "run"], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert "pip install --no-deps mlxtend" in done.stderr
