"""Studies of repeated authoring."""

import gzip
import json
import shutil
import subprocess
import sys

import pytest

import keyvet
from keyvet import InputError
from keyvet._studies.authoring.cases import records_in
from keyvet._studies.design import RecordPaths
from tests.helpers import ROOT, SHARED_DATA
from tests.studies.helpers import ALL, Scripted, counts, edit

POLICY = ROOT / "examples/policy"
RUNS = SHARED_DATA / "policy_study/runs.jsonl.gz"


def test_coverage_labels_and_defects_are_counted_apart(study, tmp_path):
    study("freeze")
    author = Scripted(ALL, ALL, "assert sign(0) == 1\nassert sign(-5) < 0\nassert sign(", "", "assert sign(0) >= 0")
    (tmp_path / "new.py").write_text("assert sign(0) == 0\nassert sign(9) == 1")
    study("run", author=author)
    summary = study("report", cases=tmp_path / "new.py")
    arm = summary["arms"]["a"]
    zero = arm["classes"]["zero"]
    assert [request.messages for request in author.requests] == [({"role": "user", "content": "Test sign."},)] * 5
    assert (counts(zero["covered"]), counts(zero["only_wrong_labels"])) == ((3, 5), (1, 4))
    assert counts(arm["defects"]["zero is positive"]) == (2, 5)
    assert (counts(arm["labels"]), counts(arm["unreadable"])) == ((8, 10), (1, 5))
    assert (arm["distinct_replies"], arm["distinct_probes"]) == (4, 4)
    assert (summary["preregistered"], summary["complete"]) == (True, True)
    assert [case["classes"] for case in summary["new_cases"]] == [["zero"], []]
    assert "signs &lt;b&gt;" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("right", "wrong", "absent", "depth"),
    [(17, 0, 0, "LIGHT"), (16, 0, 0, "STANDARD"), (17, 4, 0, "STANDARD"), (16, 4, 0, "FULL"), (9, 0, 8, "FULL")],
)
def test_the_review_depth_follows_coverage_and_wrong_labels(study, tmp_path, right, wrong, absent, depth):
    replies = ["assert sign(0) == 0"] * right + ["assert sign(0) == 1"] * wrong + ["assert sign(1) == 1"] * absent
    edit(tmp_path / "study.toml", "runs = 5", f"runs = {len(replies)}")
    edit(tmp_path / "study.toml", '"x < 0"', '"x <= 0"')
    (tmp_path / "new.py").write_text("assert sign(0) == 0\nassert sign(-1) == -1\nassert sign(1) == 1")
    study("freeze")
    summary = study("import", replies=[{"reply": reply} for reply in replies], cases=tmp_path / "new.py")
    assert summary["arms"]["a"]["classes"]["zero"]["review_depth"] == depth
    assert [case["review_depth"]["a"] for case in summary["new_cases"]] == [depth, depth, "FULL"]
    assert summary["preregistered"] is False


def test_a_predicate_sees_the_reference_but_not_its_variables(study, tmp_path):
    (tmp_path / "sign.py").write_text("def sign(x):\n    if x != 9: up = x > 0\n    return up - (x < 0)")
    edit(tmp_path / "study.toml", '"x < 0"', '"up"')
    with pytest.raises(InputError, match="uses 'up'"):
        study("freeze")
    edit(tmp_path / "study.toml", '"up"', '"any(sign(n) == -1 for n in [x])"')
    study("freeze")
    replies = [
        "1. `assert sign(-2) == -1`",
        "assert sign(9) == 1",
        "\ud800",
        "for _ in range(1 // (1 - sign(0))):\n  assert sign(1)",
    ]
    arm = study("import", replies=[{"reply": reply} for reply in replies])["arms"]["a"]
    assert counts(arm["classes"]["negative"]["covered"]) == (1, 4)
    assert counts(arm["defects"]["zero is positive"]) == (1, 4)


@pytest.mark.skipif(not RUNS.exists(), reason="the recorded runs are absent")
def test_the_policy_example_gives_the_published_figures_and_moves_with_the_replies(tmp_path):
    settings = {"PYTHON": sys.executable, "PATH": "/usr/bin:/bin", "PYTHONPATH": ":".join(sys.path)}
    said = subprocess.check_output([POLICY / "run", RUNS, tmp_path / "a"], env=settings, text=True, timeout=300)
    assert [line.split()[-1] for line in said.splitlines() if "49/49 [0.9275, 1.0000]" in line][:6] == ["LIGHT"] * 6
    assert all(words in said for words in ("784/784", "1/50 [0.0005, 0.1065]", "NOT PREREGISTERED"))
    assert json.loads((tmp_path / "a/summary.json").read_text())["arms"]["default"]["distinct_replies"] == 49

    with gzip.open(RUNS, "rt") as lines:
        rows = [*map(json.loads, lines)]
    for row in rows[:10]:
        records = json.loads(row["completion"])
        for record in (each for each in records if each["vendor"]["registeredCountry"] == "SY"):
            record["decision"]["outcome"] = "clear"
        row["completion"] = f"Here they are:\n```json\n{json.dumps({'records': records})}\n```"
    rows[10]["completion"] = "I would rather not."
    keyvet.study("freeze", POLICY / "study.toml", out=tmp_path / "b")
    shutil.copy(tmp_path / "a/observations.sqlite", tmp_path / "b")
    vendor = {"sanctionsHit": False, "registeredCountry": "CA", "handlesPersonalData": False, "riskScore": "70.0"}
    new = [{"vendor": vendor}, {"vendor": vendor | {"riskScore": "1"}}, {}]
    summary = keyvet.study("import", POLICY / "study.toml", replies=rows, cases=new, out=tmp_path / "b").summary
    arm = summary["arms"]["default"]
    embargo = arm["classes"].pop("country SY")
    assert (counts(embargo["covered"]), embargo["review_depth"]) == ((38, 49), "FULL")
    assert {(counts(each["covered"]), each["review_depth"]) for each in arm["classes"].values()} == {
        ((48, 49), "LIGHT")
    }
    assert counts(arm["defects"]["SY is not embargoed"])[0] <= 38
    assert [case["review_depth"]["default"] for case in summary["new_cases"]] == ["LIGHT", "FULL", "FULL"]


@pytest.mark.parametrize(
    "answer",
    [
        '{"records": [A, B], "notes": [{"on": "zero"}]}',
        "Small:\n```json\n[A]\n```\nLarge:\n```json\n[B]\n```",
        '[{"group": "g", "records": [A, B]}]',
        '{"records": [A, B, {"x',
        "A\nB",
    ],
)
def test_records_are_found_in_a_reply(answer):
    text = answer.replace("A", '{"x": 0, "y": 0}').replace("B", '{"x": 5, "y": 1}')
    assert records_in(text, RecordPaths(input="x", label="y")) == [{"x": 0, "y": 0}, {"x": 5, "y": 1}]
