"""The simulation in examples/."""

import json
import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT, read_rows

EXAMPLE = ROOT / "examples/simulation"


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    import simulate

    yield simulate
    for name in ("simulate", "policy", "pools"):
        del sys.modules[name]


def run(*arguments):
    command, environment = [EXAMPLE / "run", *arguments], os.environ | {"PYTHON": sys.executable}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)


def test_on_the_demo_only_held_out_programs_are_trained_on(tmp_path):
    done = run("--out", tmp_path, "--jobs", "1", "--json")
    report = json.loads(done.stdout)
    held_out = {each for row in read_rows(tmp_path / "audit/panels.jsonl") for each in row["held_out"]}
    for key in ("original", "vetted"):
        assert {row["program_id"] for row in read_rows(tmp_path / key / "verdicts.jsonl")} == held_out
    figures = report["figures"]
    assert figures["vetted_true"]["mean"] > 0.9 > figures["original_true"]["mean"]
    assert figures["gain"]["low"] < figures["gain"]["mean"] < figures["gain"]["high"]
    assert report["suites"] + sum(report["left_out"].values()) == len(read_rows(tmp_path / "audit/suites.jsonl"))


def figures(simulation, original, tasks=3):
    truth = [True, False, False]
    pools = [simulation.Pool(str(task), truth, {"original": original, "vetted": truth}) for task in range(tasks)]
    report = simulation.simulate(pools, simulation.Training(steps=100), seed=0)
    return report, {name: each["mean"] for name, each in report["figures"].items()}


def test_a_key_that_pays_a_wrong_program_believes_what_is_false(simulation, capsys):
    report, means = figures(simulation, [False, True, False])
    assert means["original_true"] < 0.05 < 0.95 < min(means["original_believed"], means["vetted_true"])
    simulation.show(report | {"left_out": {}})
    assert capsys.readouterr().out.startswith("A simulation on 3 tasks")


def test_a_key_that_pays_nothing_teaches_nothing(simulation):
    _, means = figures(simulation, [False, False, False])
    assert (means["original_true"], means["original_believed"]) == (pytest.approx(1 / 3), 0)


def test_seeds_are_paired_so_that_equal_keys_differ_by_nothing(simulation):
    report, means = figures(simulation, [True, False, False])
    assert report["figures"]["gain"]["low"] < means["gain"] == 0 < report["figures"]["gain"]["high"]


def test_a_folder_without_the_files_is_bad_input(simulation, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["run", str(tmp_path)])
    assert simulation.main() == 2
    assert "tasks.jsonl" in capsys.readouterr().err
