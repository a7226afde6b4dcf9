"""`keyvet harden` from the command line, and its settings."""

import json

import pytest

import keyvet
from tests.hardening.helpers import (
    LARGEST,
    SHIPPING,
    SHIPPING_BUGS,
    SHIPPING_TEST,
    rows_for,
)
from tests.helpers import cli, write_rows


def test_the_command_line_repeats_itself_resumes_and_verifies(tmp_path):
    rows = rows_for(SHIPPING_TEST, SHIPPING, SHIPPING_BUGS)
    other = rows_for("assert f([1, 5]) == 5\nassert f(['b', 'a']) == 'b'\n", LARGEST)
    paths = {
        kind: write_rows(tmp_path / f"{kind}.jsonl", rows[kind] + [row | {"task_id": "u"} for row in other[kind]])
        for kind in rows
    }
    arguments = [
        "harden",
        paths["tasks"],
        "--suites",
        paths["suites"],
        "--programs",
        paths["programs"],
        "--budget",
        200,
    ]
    first = cli(*arguments, "--out", tmp_path / "a", "--jobs", 1, "--min-catch", 0.999)
    assert first.returncode == 1 and "Hardened 2 tasks" in first.stdout and "MISSED" in first.stdout
    assert cli(*arguments, "--out", tmp_path / "b", "--jobs", 2).returncode == 0
    assert "nothing to run" in cli(*arguments, "--out", tmp_path / "b").stdout
    reseeded = cli(*arguments, "--out", tmp_path / "c", "--seed", 1, "--json")
    assert json.loads(reseeded.stdout)["settings"]["seed"] == 1
    a, b, c = ((tmp_path / name / "suites.jsonl").read_bytes() for name in "abc")
    assert a == b != c
    assert cli("verify", tmp_path / "c").returncode == 0
    graded = keyvet.grade(
        paths["tasks"], suites=tmp_path / "a/suites.jsonl", programs=paths["programs"], out=tmp_path / "g"
    )
    assert graded.summary["verdicts"] == {"pass": 2, "fail": 3, "none": 0}


@pytest.mark.parametrize("setting", [{"budget": -1}, {"max_cases": 0}, {"seed": "one"}])
def test_a_bad_setting_is_named(harden, setting):
    with pytest.raises(keyvet.InputError, match=f"{next(iter(setting))} must be a whole number"):
        harden(SHIPPING_TEST, SHIPPING, settings=setting)
