"""What every kind of study shares: freezing, the pins, and recorded or imported replies."""

import pytest

from keyvet import InputError
from keyvet._studies.design import Arm
from keyvet._studies.pins import unasked_reasoning
from keyvet.proposers import ProposerError, Reply
from tests.helpers import cli, read_rows, write_rows
from tests.studies.helpers import ALL, Scripted, counts, edit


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


def test_an_imported_reply_counts_once_and_none_is_left_out(study, tmp_path):
    edit(tmp_path / "study.toml", "arm = [", 'arm = [{ name = "b", reasoning = false, temperature = 0 }, ')
    study("freeze")
    with pytest.raises(InputError, match="none may be left out"):
        study("import", replies=[{"reply": ""}] * 6)
    log = [{"role": "user", "content": "Test sign."}, {"role": "assistant", "content": "Hm"}]
    rows = [{"reply": "Hm", "messages": log}, *({"reply": "", "refused": word} for word in ("False", "0", "", "TRUE"))]
    replies = study("import", replies=rows)["replies"]
    assert (counts(replies["refused"]), replies["endings"]["empty"]) == ((1, 5), 3)


@pytest.mark.parametrize(
    ("reply", "is_refused"),
    [("<think>hm", True), ("hm\n</think>\nyes", True), ("<think>\n\n</think>yes", False), ("Drop `</think>`.", False)],
)
def test_reasoning_that_was_not_asked_for_is_refused(reply, is_refused):
    assert bool(unasked_reasoning(Arm(name="a", reasoning=False, temperature=1), reply)) == is_refused
