"""The frame of a study, and studies of repeated authoring."""

import gzip
import json
import random
import shutil
import subprocess
import sys

import pytest

import keyvet
from keyvet import InputError
from keyvet._core.rates import clopper_pearson, paired_gain
from keyvet.proposers import ProposerError, Reply
from tests.helpers import ROOT, SHARED_DATA, cli, code, read_rows, write_rows

POLICY = ROOT / "examples/policy"
RUNS = SHARED_DATA / "policy_study/runs.jsonl.gz"
STUDY = """
    kind = "authoring"
    name = "signs <b>"
    runs = 5
    prompt = "prompt.txt"
    reference = "sign.py"
    entry_point = "sign"
    author = { model = "m" }
    arm = [{ name = "a", reasoning = false, temperature = 1.0 }]
    class = [{ name = "zero", predicate = "x == 0" }, { name = "negative", predicate = "x < 0" }]
    defect = [{ name = "zero is positive", old = "x > 0", new = "x >= 0" }]
"""
ALL = "```python\nassert sign(0) == 0\nfor x in (-1, -2):\n    assert sign(x) == -1\nassert True\n```"


class Scripted:
    def __init__(self, *replies, model="m"):
        self.identity, self.replies, self.requests = {"model": model}, replies, []

    def propose(self, request):
        self.requests.append(request)
        if isinstance(reply := self.replies[request.number], Exception):
            raise reply
        return reply


@pytest.fixture
def study(tmp_path):
    (tmp_path / "prompt.txt").write_text("Test sign.")
    (tmp_path / "sign.py").write_text("def sign(x): return (x > 0) - (x < 0)")
    (tmp_path / "study.toml").write_text(code(STUDY))

    def act(action, **given):
        return keyvet.study(
            action, tmp_path / "study.toml", out=tmp_path / "out", isolation="landlock", **given
        ).summary

    return act


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def counts(figure):
    return figure["k"], figure["n"]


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
def test_the_review_depth(study, tmp_path, right, wrong, absent, depth):
    replies = ["assert sign(0) == 0"] * right + ["assert sign(0) == 1"] * wrong + ["assert sign(1) == 1"] * absent
    edit(tmp_path / "study.toml", "runs = 5", f"runs = {len(replies)}")
    edit(tmp_path / "study.toml", '"x < 0"', '"x <= 0"')
    (tmp_path / "new.py").write_text("assert sign(0) == 0\nassert sign(-1) == -1\nassert sign(1) == 1")
    study("freeze")
    summary = study("import", replies=[{"reply": reply} for reply in replies], cases=tmp_path / "new.py")
    assert summary["arms"]["a"]["classes"]["zero"]["review_depth"] == depth
    assert [case["review_depth"]["a"] for case in summary["new_cases"]] == [depth, depth, "FULL"]
    assert summary["preregistered"] is False


@pytest.mark.parametrize("name", ["study.toml", "prompt.txt", "sign.py"])
def test_an_edited_study_is_refused(study, tmp_path, name):
    with pytest.raises(InputError, match="freeze` first"):
        study("run", author=Scripted())
    study("freeze")
    study("run", author=Scripted(*[""] * 5))
    (tmp_path / name).write_text((tmp_path / name).read_text() + "\n")
    for action in ("run", "report", "freeze"):
        with pytest.raises(InputError, match=f"{name} has changed"):
            study(action)


def test_a_run_resumes_and_no_reply_is_drawn_twice(study):
    study("freeze")
    with pytest.raises(ProposerError):
        study("run", author=Scripted("", "", ProposerError("down")))
    assert study("report")["replies"]["missing"] == 3
    author = Scripted(*[ALL] * 5)
    summary = study("run", author=author)
    assert [request.number for request in author.requests] == [2, 3, 4]
    assert counts(summary["arms"]["a"]["classes"]["zero"]["covered"]) == (3, 5)
    assert study("report") == summary
    with pytest.raises(InputError, match="other replies"):
        study("import", replies=[{"reply": ALL}])


def test_a_run_that_differs_from_the_pins_is_refused_unread(study, tmp_path):
    edit(tmp_path / "study.toml", "runs = 5", "runs = 8")
    study("freeze")
    replies = [Reply(ALL, model="m-2026-01-31"), Reply(ALL, model="m-mini"), f"<think>hm</think>{ALL}", *[ALL] * 4]
    study("run", author=Scripted(*replies, Reply("No.", "refused")))
    rows = read_rows(tmp_path / "out/exchanges.jsonl")
    rows[3]["messages"][0]["content"] += " Try zero."
    rows[4]["messages"].insert(0, {"role": "system", "content": "Try zero."})
    rows[5]["proposer"]["settings"]["temperature"] = 0
    rows[6]["proposer"]["model"] = "other"
    write_rows(tmp_path / "out/exchanges.jsonl", rows)
    summary = study("run", author=Scripted())
    assert summary["replies"]["refusals"] == {"context": 1, "model": 2, "prompt": 1, "reasoning": 1, "settings": 1}
    arm = summary["arms"]["a"]
    assert (counts(arm["refused"]), counts(arm["classes"]["zero"]["covered"])) == ((6, 8), (1, 2))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("reasoning = false, ", "", "reasoning"),
        ("runs", "rnus", "unknown field `rnus`"),
        ('"authoring"', '"other"', "kind"),
        ('"x == 0"', '"x =="', "not a Python expression"),
        ('"x == 0"', '"y == 0"', "uses 'y'"),
        ('"negative"', '"zero"', "two of"),
        ('"x > 0"', '"x"', "just once"),
        ('"x >= 0"', '"x >"', "while loading"),
        ('"sign"', '"f"', "no function f"),
        ("temperature = 1.0", "temperature = 1.0, extra.temperature = 0", "'temperature' twice"),
        ("temperature = 1.0", "temperature = 1.0, extra.day = 2026-01-01", "a date"),
        ('model = "m"', 'model = "m", command = ["echo", "{seed}"]', "needs a `seed`"),
        ("prompt.txt", "lost.txt", "lost.txt: cannot be read"),
    ],
)
def test_a_faulty_study_is_not_frozen(study, tmp_path, old, new, words):
    edit(tmp_path / "study.toml", old, new)
    with pytest.raises(InputError, match=words):
        study("freeze")


def test_the_command_line_with_a_command_as_the_author(study, tmp_path):
    (tmp_path / "author.sh").write_text('echo "assert sign(0) == 0  # $1"')
    edit(tmp_path / "study.toml", 'model = "m"', 'model = "m", command = ["sh", "author.sh", "{seed}", "LONG"]')
    edit(tmp_path / "study.toml", "LONG", "x" * 300)
    edit(tmp_path / "study.toml", "temperature = 1.0", "temperature = 1.0, seed = 3")
    assert "author.sh" in study("freeze")["study"]["files"]
    done = cli("study", "run", tmp_path / "study.toml", "--out", tmp_path / "out")
    assert "5/5 [0.4782, 1.0000]" in done.stdout
    assert [row["reply"]["text"].split()[-1] for row in read_rows(tmp_path / "out/exchanges.jsonl")] == [*"34567"]


def test_another_author_is_found_out_before_a_study_is_paid_for(study):
    study("freeze")
    cold = Scripted()
    cold.identity["settings"] = {"temperature": 0, "max_tokens": 4096}
    for author, words in ((Scripted(model="other"), "pins 'm'"), (cold, "temperature = 0")):
        with pytest.raises(InputError, match=words):
            study("run", author=author)
    with pytest.raises(InputError, match=r"m\.gguf.*answers_as"):
        study("run", author=Scripted(Reply("", model="m.gguf")))
    assert study("run", author=Scripted(*[""] * 5))["replies"]["refusals"] == {"model": 1}


def test_keys_in_the_environment_do_not_change_a_report(study, tmp_path, monkeypatch):
    (tmp_path / "prompt.txt").write_text("Test sign for the-billing-team.")
    edit(tmp_path / "study.toml", "temperature = 1.0", 'temperature = 1.0, extra.user = "the-billing-team"')
    study("freeze")
    monkeypatch.setenv("PROJECT_KEY", "the-billing-team")
    summary = study("run", author=Scripted(*[""] * 5))
    monkeypatch.delenv("PROJECT_KEY")
    assert summary["replies"]["refusals"] == {}
    assert study("report") == summary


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


def test_an_imported_reply_counts_once_and_none_is_left_out(study, tmp_path):
    edit(tmp_path / "study.toml", "arm = [", 'arm = [{ name = "b", reasoning = false, temperature = 0 }, ')
    study("freeze")
    with pytest.raises(InputError, match="none may be left out"):
        study("import", replies=[{"reply": ""}] * 6)
    log = [{"role": "user", "content": "Test sign."}, {"role": "assistant", "content": "Hm"}]
    rows = [{"reply": "Hm", "messages": log}, *({"reply": "", "refused": word} for word in ("False", "0", "", "TRUE"))]
    replies = study("import", replies=rows)["replies"]
    assert (counts(replies["refused"]), replies["endings"]["empty"]) == ((1, 5), 3)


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
    ("k", "n", "bounds"),
    [(49, 49, (0.9275, 1)), (1, 50, (0.0005, 0.1065)), (0, 10, (0, 0.3085)), (5, 10, (0.1871, 0.8129))],
)
def test_exact_intervals_match_known_values(k, n, bounds):
    assert clopper_pearson(k, n) == pytest.approx(bounds, abs=5e-5)


def test_the_intervals_cover_the_truth_in_a_simulation():
    dice = random.Random(0)
    for truth in (0.02, 0.5, 0.9):
        intervals = [clopper_pearson(sum(dice.random() < truth for _ in range(49)), 49) for _ in range(2000)]
        assert sum(low <= truth <= high for low, high in intervals) >= 0.945 * len(intervals)
    # Three tasks in ten gain or lose, by a mean of 0.03 over all.
    steps, weights = (0, 0.25, 0.5, -0.25), (0.7, 0.14, 0.0467, 0.1133)
    gains = [paired_gain(dice.choices(steps, weights, k=40)) for _ in range(300)]
    assert sum(gain["low"] <= 0.03 <= gain["high"] for gain in gains) >= 0.92 * len(gains)
    assert paired_gain([0.0] * 30)["high"] > 0.1
