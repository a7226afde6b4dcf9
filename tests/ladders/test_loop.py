"""`keyvet loop`: its feedback, exits, output, resuming and screen."""

import json
import os
import signal
import subprocess
import sys

import pytest

from keyvet import InputError
from keyvet.ladders import FunctionRung, Ladder
from keyvet.proposers import Budget, ProposerError, Recording, Reply
from tests.helpers import ROOT, cli, code, read_rows
from tests.ladders.helpers import REPLIES, Scripted, ladder, run_loop


def test_a_run_gives_its_funnel_its_feedback_and_its_diffs(tmp_path):
    proposer = Scripted(*REPLIES)
    summary = run_loop(tmp_path, proposer, accept=2).summary
    assert (summary["status"], summary["exit"], summary["changed"]) == ("accepted", "accepted", None)
    assert summary["outcomes"] == {"accepted": 2, "merged": 1, "repeated": 1, "fail": 5, "inconclusive": 1}
    funnel = [(row["rung"], row["reached"], row["fail"], row["inconclusive"]) for row in summary["funnel"]]
    assert funnel == [("reading", 9, 2, 0), ("number", 7, 1, 0), ("even", 6, 1, 1), ("large", 4, 1, 0)]
    assert all(row["tokens_lost"] > 0 for row in summary["funnel"])

    told = [request.messages[-1]["content"] for request in proposer.requests]
    assert "failed the check 'even'" in told[2]
    assert "it is 3" in told[2]
    assert "secret" not in "".join(told)
    assert "Found so far: 2 digits" in told[9]

    first = summary["accepted"][0]
    assert "Nobody has read it yet" in (tmp_path / first["diff"]).read_text()
    subprocess.run(["git", "apply", tmp_path / first["diff"]], cwd=tmp_path, check=True)
    assert (tmp_path / "n.txt").read_text() == (tmp_path / first["files"] / "n.txt").read_text() == "12\n"
    assert [row["same_as"] for row in read_rows(tmp_path / "attempts.jsonl")[6:]] == [2, None, 8, None]


@pytest.mark.parametrize(
    ("settings", "exit", "attempts"),
    [
        ({}, "calls", 20),
        ({"budget": Budget(calls=3)}, "calls", 3),
        ({"budget": Budget(tokens=25)}, "tokens", 3),
        ({"budget": Budget(seconds=1e-9)}, "seconds", 1),
        ({"budget": Budget(calls=99)}, "proposals", 30),
        ({"patience": 2}, "stalled", 2),
    ],
)
def test_finding_nothing_is_unproven(tmp_path, settings, exit, attempts):
    summary = run_loop(tmp_path, Scripted(*[Reply("1", prompt_tokens=9, reply_tokens=1)] * 30), **settings).summary
    assert (summary["status"], summary["exit"], summary["attempts"]) == ("unproven", exit, attempts)


def test_a_ladder_that_misjudges_is_never_run(tmp_path):
    proposer = Scripted("10")
    lenient = Ladder(**vars(ladder()) | {"rungs": ladder().rungs[:1]})
    with pytest.raises(InputError, match=r"known_bad\[0\] should fail"):
        run_loop(tmp_path / "out", proposer, lenient)
    assert proposer.requests == []


def test_it_resumes_after_a_kill_and_replays_offline(tmp_path):
    script = f"""
        import os, sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.ladders.helpers import REPLIES, Scripted, run_loop
        progress = lambda attempts, accepted: attempts == 4 and os.kill(os.getpid(), 9)
        run_loop({str(tmp_path / "killed")!r}, Scripted(*REPLIES), progress=progress)
    """
    assert subprocess.run([sys.executable, "-c", code(script)], timeout=60).returncode == -signal.SIGKILL
    with (tmp_path / "killed/exchanges.jsonl").open("a") as record:
        record.write('{"format_version": 1, "propo')
    proposer = Scripted(*REPLIES)
    resumed = run_loop(tmp_path / "killed", proposer).summary
    assert [request.number for request in proposer.requests] == [4, 5, 6, 7]
    replayed = run_loop(tmp_path / "replayed", Recording(tmp_path / "killed")).summary
    for name in ("outcomes", "accepted", "proposer", "changed"):
        assert resumed[name] == replayed[name]
    assert resumed["spent"]["calls"] == 8


def test_a_proposer_that_fails_loses_nothing(tmp_path):
    with pytest.raises(ProposerError, match="down"):
        run_loop(tmp_path, Scripted("1", ProposerError("down")))
    summary = run_loop(tmp_path, Scripted("never asked", "10")).summary
    assert (summary["status"], summary["spent"]["new_calls"]) == ("accepted", 1)


def test_it_says_what_changed_since_the_last_run(tmp_path):
    def changed(*arguments, **settings):
        return [
            name for name, differs in run_loop(tmp_path, *arguments, **settings).summary["changed"].items() if differs
        ]

    run_loop(tmp_path, Scripted("10"))
    assert changed(Scripted()) == []
    assert changed(Scripted("12"), ladder("you")) == ["ladder"]
    assert changed(Scripted(Reply("14", model="m1"), name="m"), ladder("you"), "Even.") == ["prompt", "model"]
    assert changed(Scripted(0, Reply("100", model="m2"), name="m"), ladder("you"), "Even.", accept=2) == ["model"]
    kept = [(tmp_path / folder / "accepted/0001/n.txt").read_text() for folder in ("earlier/1", "earlier/2", ".")]
    assert kept == ["10", "12", "14"]


def test_an_adviser_is_counted_and_changes_nothing(tmp_path):
    alone, advised = Scripted(*REPLIES), Scripted(*REPLIES)
    adviser = Scripted(ProposerError("down"), *["REJECT"] * 10)
    plain = run_loop(tmp_path / "a", alone, budget=Budget(calls=8)).summary
    summary = run_loop(tmp_path / "b", advised, budget=Budget(calls=8), adviser=adviser).summary
    assert (summary["accepted"], advised.requests) == (plain["accepted"], alone.requests)
    assert summary["advice"]["by_verdict"]["pass"]["reject"] == 1
    assert (summary["advice"]["agreement"]["k"], summary["advice"]["agreement"]["n"]) == (2, 3)
    assert not any("it is" in request.messages[0]["content"] for request in adviser.requests)


def test_a_key_reaches_no_record_and_no_candidate(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "1234567890123456")
    key = os.environ["SOME_API_KEY"]
    summary = run_loop(tmp_path, Scripted(key, name=key), prompt=f"Use {key}.").summary
    assert summary["status"] == "unproven"
    assert [file for file in tmp_path.rglob("*") if key.encode() in file.read_bytes()] == []
    assert json.loads((tmp_path / "run.json").read_text())["model"] == {"model": "[hidden]"}


@pytest.mark.parametrize("settings", [{"accept": 0}, {"patience": 0}, {"prompt": " "}, {"adviser": print}])
def test_bad_settings_are_refused(tmp_path, settings):
    with pytest.raises(InputError):
        run_loop(tmp_path, Scripted("10"), **settings)


def lenient_ladder(folder, **settings):
    """Any change to its source passes, unless it says "bad"."""
    rung = FunctionRung("not bad", lambda attempt: b"bad" not in attempt.changes.values())
    known = {"known_good": [{"k": "good"}], "known_bad": [{"k": "bad"}]}
    return Ladder(owner="me", rungs=[rung], editable=["*"], source=folder, **known | settings)


def test_an_accepted_diff_applies_to_the_users_own_files(tmp_path):
    (source := tmp_path / "source").mkdir()
    for name, data in {"latin.c": b"caf\xe9\nold\n", "a b.c": b"x\ry\nold\n", "set.c": b"old\n"}.items():
        (source / name).write_bytes(data)
    reply = "".join(f"--- a/{n}\n+++ b/{n}\n@@\n-old\n+new\n" for n in ("latin.c", "a b.c", "set.c", "made.c"))
    setup = [["sh", "-c", "echo more >> set.c; echo old > made.c"]]
    proposer = Scripted(f"```diff\n{reply}```\nempty.c\n```\n```")
    run_loop(tmp_path / "out", proposer, lenient_ladder(source, setup=setup))
    subprocess.run(["git", "apply", tmp_path / "out/accepted/0001.diff"], cwd=source, check=True)
    wanted = {file.name: file.read_bytes() for file in (tmp_path / "out/accepted/0001").iterdir()}
    assert ({file.name: file.read_bytes() for file in source.iterdir()}, len(wanted)) == (wanted, 5)


def test_no_change_is_not_accepted(tmp_path):
    (tmp_path / "a.c").write_text("a\n")
    assert (
        run_loop(tmp_path / "out", Scripted("a.c\n```\na\n```"), lenient_ladder(tmp_path)).summary["status"]
        == "unproven"
    )


@pytest.mark.parametrize(
    ("file", "out"),
    [
        ("source/a.c", "source"),
        ("source/lib/a.c", "source/lib"),
        ("summary.json", "."),
        ("attempts.jsonl", "."),
        ("accepted/0001.diff", "."),
    ],
)
def test_nothing_of_the_users_is_replaced_or_hidden(tmp_path, file, out):
    (tmp_path / "source").mkdir()
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("{}")
    with pytest.raises(InputError, match="choose another --out"):
        run_loop(tmp_path / out, Scripted("a.c\n```\nb\n```"), lenient_ladder(tmp_path / "source"))
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [tmp_path / file]


def test_replies_that_are_said_to_be_free_still_spend_the_budget(tmp_path):
    proposer = Scripted(*[Reply("too long", "refused", 0, 0)] * 30)
    assert run_loop(tmp_path, proposer, budget=Budget(tokens=50)).summary["exit"] == "tokens"
    assert read_rows(tmp_path / "attempts.jsonl")[0]["steps"][0]["evidence"] == "the proposer refused: too long"


def test_the_screen_of_a_loop_inside_its_own_source(tmp_path):
    toml = """
        owner = "me"
        source = "."
        private = ["model.sh"]
        editable = ["n.txt"]
        known_good = ["good.txt"]
        known_bad = ["n.txt"]
        rung = [{ name = "is ten", command = "grep -qx 10 n.txt" }]
    """
    files = {"ladder.toml": code(toml), "n.txt": "1\n", "good.txt": "10\n", "model.sh": "echo $((9 + KEYVET_NUMBER))"}
    for name, text in (files | {"prompt.txt": "Ten."}).items():
        (tmp_path / name).write_text(text)

    def screen(out):
        flags = ["--prompt", "prompt.txt", "--command", "sh -e model.sh", "--out", out, "--check"]
        done = cli("loop", "ladder.toml", *flags, cwd=tmp_path)
        return done.returncode, " ".join(done.stdout.split())

    status, first = screen("one")
    assert status == 0
    for words in ("1 accepted in 2 attempts", "first run", "is ten 2 1 0", "@@ -1 +10", "model.sh"):
        assert words in first
    assert "Nobody has read these changes" in first
    assert first.endswith("Next: read one/accepted/0002.diff before you apply it.")
    for name, text in {"two/observations.sqlite": "", "prompt.txt": "Ten!", "model.sh": "echo 9"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    status, second = screen("one")
    assert status == 1
    for words in ("Unproven: nothing accepted in 20", "Changed the prompt and the model, since", "does not show"):
        assert words in second
