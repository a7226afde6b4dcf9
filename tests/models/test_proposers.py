"""Endpoints, through the real `openai` package and a server on loopback; commands; and the flags that choose them."""

import json
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from keyvet import InputError
from keyvet._cli.app import build_app
from keyvet._models.proposers.session import BudgetMeter, Exhausted, ProposerSession
from keyvet.proposers import Budget, Command, Endpoint, ProposerError, Recording, Reply, Request
from tests.helpers import cli, code, read_rows, write_rows
from tests.models.chat_server import HANG, SOON, completion, failure

HELLO = ({"role": "user", "content": "hello"},)
ASK = Request("greeting", HELLO)
KEY = "sk-made-up-0123456789"


def session(proposer, folder, **budget):
    return ProposerSession(proposer, folder / "exchanges.jsonl", BudgetMeter(Budget(**budget)))


def test_settings_reach_the_server_and_no_key_is_needed(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/other")
    endpoint = Endpoint(f"{server.url}/chat/completions", "m", temperature=0, seed=7, extra={"top_k": 5}, max_tokens=90)
    assert endpoint.propose(Request("k", HELLO, number=2)) == Reply("hi", "whole", 3, 2, "m-1")
    endpoint.propose(Request("k", HELLO, max_tokens=40))
    (path, headers, first), (_, _, second) = server.seen
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", None)
    assert first == {"model": "m", "messages": [*HELLO], "temperature": 0, "seed": 9, "top_k": 5, "max_tokens": 90}
    assert (second["seed"], second["max_tokens"]) == (7, 40)


@pytest.mark.parametrize(
    ("url", "settings", "said"),
    [
        *((url, {}, "no default") for url in (None, "", "localhost:8000", "ftp://me:hunter2@h", "http://h:hunter2")),
        ("http://h", {"key_variable": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
        ("http://h", {"key_variable": "sk-hunter2"}, "is not set"),
        ("http://h", {"extra": {"stream": True}}, "'stream'"),
        ("http://h", {"retries": -1}, "retries"),
        ("http://h", {"temperature": float("nan")}, "temperature"),
    ],
)
def test_bad_settings_are_refused_before_any_call(server, url, settings, said):
    with pytest.raises(InputError, match=said) as caught:
        Endpoint(url, "m", **settings)
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(InputError, match="pip install openai"):
        Endpoint("http://h", "m")


@pytest.mark.parametrize(
    ("answer", "text", "ending"),
    [
        (completion(None), "", "empty"),
        (completion(" \n"), " \n", "empty"),
        (completion("def f(", "length"), "def f(", "cut_off"),
        (completion(None, "length", reasoning_content="hm"), "", "cut_off"),
        (completion("so", "content_filter"), "so", "refused"),
        (completion(None, refusal="I will not"), "I will not", "refused"),
        (completion([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "a"}], None), "a", "whole"),
        (failure(400, "over the maximum context length"), "maximum context length", "refused"),
    ],
)
def test_a_reply_says_how_it_ended(server, answer, text, ending):
    server.answers = [answer]
    reply = Endpoint(server.url, "m").propose(ASK)
    assert (reply.text.endswith(text), bool(reply.text), reply.ending) == (True, bool(text), ending)


@pytest.mark.parametrize(
    ("answer", "said", "tries", "is_a_setting"),
    [
        (failure(429, "slow down", SOON), "429: slow down", 3, False),
        (failure(429, "tomorrow", {"Retry-After": "86400"}), "429: tomorrow", 1, False),
        (failure(503, "busy", SOON), "503: busy", 3, False),
        (failure(400, "no such field"), "400: no such field", 1, True),
        (failure(401), "OPENAI_API_KEY is not set", 1, True),
        ((404, "<html>lost</html>"), "lost.*/v1", 1, True),
        ((200, "<html>log in</html>"), "no chat completion, but: <html>log in", 1, False),
        ((200, {"choices": "x"}), "no chat completion", 1, False),
        ((200, {"choices": [], "error": "upstream"}), "no choices.*upstream", 1, False),
    ],
)
def test_only_faults_that_may_pass_are_tried_again(server, answer, said, tries, is_a_setting):
    server.answers = [answer]
    with pytest.raises(ProposerError, match=said) as caught:
        Endpoint(server.url, "m", retries=2).propose(ASK)
    assert (len(server.seen), isinstance(caught.value, InputError)) == (tries, is_a_setting)


def test_a_reply_comes_after_a_rate_limit_and_a_time_out(server):
    server.answers = [failure(429, headers=SOON), HANG, completion()]
    assert Endpoint(server.url, "m", timeout=0.5).propose(ASK).text == "hi"


def test_a_server_that_has_gone_is_reported(server):
    server.shutdown()
    server.socket.shutdown(2)
    with pytest.raises(ProposerError, match="could not be reached"):
        Endpoint(server.url, "m", retries=0).propose(ASK)


def test_a_model_that_wants_the_newer_name_for_the_limit_gets_it_from_then_on(server):
    server.answers = [failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."), completion()]
    endpoint = Endpoint(server.url, "m")
    assert [endpoint.propose(ASK).text for _ in range(2)] == ["hi", "hi"]
    names = [name for *_, body in server.seen for name in body if name.startswith("max_")]
    assert names == ["max_tokens", "max_completion_tokens", "max_completion_tokens"]


@pytest.mark.parametrize("answer", [HANG, failure(429, headers={"Retry-After": "100"})])
def test_the_budget_of_time_ends_a_call_and_its_waits(server, tmp_path, answer):
    server.answers = [answer]
    with pytest.raises(Exhausted, match="seconds"):
        session(Endpoint(server.url, "m"), tmp_path, seconds=0.2).ask(ASK)


def test_no_credential_is_recorded_or_quoted(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_PASS", KEY)
    server.answers = [completion(f"you sent {KEY}"), failure(401, f"bad: {KEY}, hunter2, q123")]
    asking = session(Endpoint(server.url, "m", key_variable="MY_PASS"), tmp_path)
    assert asking.ask(ASK)[0].text == "you sent [hidden]"
    url = server.url.replace("//", "//me:hunter2@") + "?code=q123"
    with pytest.raises(InputError, match="came from MY_PASS") as caught:
        session(Endpoint(url, "m", key_variable="MY_PASS"), tmp_path).ask(Request("other", HELLO))
    assert server.seen[0][1]["Authorization"] == f"Bearer {KEY}"
    assert (server.seen[1][0], server.seen[1][1]["Authorization"][:5]) == ("/v1/chat/completions?code=q123", "Basic")
    kept = (tmp_path / "exchanges.jsonl").read_text() + str(caught.value)
    assert [secret for secret in (KEY, "hunter2", "q123") if secret in kept] == []


def shell(script, **settings):
    return Command(["sh", "-c", script], **settings)


def has_ended(pid):
    for _ in range(500):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_a_command_gets_the_conversation_and_no_shell():
    talk = Request("k", (*HELLO, {"role": "assistant", "content": "x" * 200_000}), number=3)
    assert Command("cat").propose(ASK).text == "hello\n"
    assert Command("cat").propose(talk).text.startswith("[user]\nhello\n\n[assistant]\nxx")
    assert json.loads(Command("cat", as_json=True).propose(talk).text) == [*talk.messages]
    assert Command("echo '$HOME' ; *").propose(talk).text == "$HOME ; *\n"
    assert shell("echo $KEYVET_NUMBER $KEYVET_REQUEST").propose(talk).text == "3 k\n"
    assert Command("true").propose(ASK).ending == "empty"
    assert Command("yes", max_bytes=4).propose(ASK) == Reply("y\ny\n", "cut_off")
    for line in ("", "no-such-program", "echo 'open"):
        with pytest.raises(InputError, match="command"):
            Command(line)


def test_a_failed_command_is_quoted_by_its_last_words(monkeypatch):
    monkeypatch.setenv("SOME_KEY", KEY)
    with pytest.raises(ProposerError, match=r"(?s)status 7\n.*\n30000\n\[hidden\]$") as caught:
        shell("seq 30000 >&2; echo $SOME_KEY >&2; exit 7").propose(ASK)
    assert len(str(caught.value)) < 2100


def test_a_command_leaves_no_process_behind():
    assert has_ended(int(shell("sleep 60 & echo $!").propose(ASK).text))
    with pytest.raises(ProposerError, match="did not end") as caught:
        shell("sleep 60 & echo $! >&2; wait", timeout=0.5).propose(ASK)
    assert has_ended(int(str(caught.value).split()[-1]))


def test_an_edited_script_is_another_proposer(tmp_path):
    script, replies = tmp_path / "model.sh", []
    for word in ("one", "two"):
        script.write_text(f"echo {word}")
        replies.append(session(Command(["sh", script]), tmp_path).ask(ASK)[0].text)
    assert replies == ["one\n", "two\n"]


def test_a_record_that_was_cut_short_resumes_and_replays(tmp_path):
    session(Command("cat"), tmp_path).ask(ASK)
    with (tmp_path / "exchanges.jsonl").open("a") as file:
        file.write('{"format_version": 1, "propo')
    again = session(Command("cat"), tmp_path)
    for request in (ASK, Request("other", HELLO)):
        again.ask(request)
    assert (again.new_calls, len(read_rows(tmp_path / "exchanges.jsonl"))) == (1, 2)
    recording = Recording(tmp_path)
    assert (recording.propose(ASK).text, recording.propose(Request("third", HELLO))) == ("hello\n", None)
    with pytest.raises(InputError, match="another prompt"):
        recording.propose(Request("greeting", ({"role": "user", "content": "bye"},)))


@pytest.mark.parametrize(
    ("change", "said"),
    [({"reply": {"text": "", "ending": "lost"}}, "damaged"), ({"key": 1}, "damaged"), ({"format_version": 2}, "newer")],
)
def test_a_line_of_a_record_that_cannot_be_read_is_named(tmp_path, change, said):
    session(Command("cat"), tmp_path).ask(ASK)
    [row] = read_rows(tmp_path / "exchanges.jsonl")
    write_rows(tmp_path / "exchanges.jsonl", [row, row | change])
    with pytest.raises(InputError, match=rf"exchanges\.jsonl:2: .*{said}"):
        Recording(tmp_path)


LOOP = "loop ladder.toml --prompt prompt.txt --isolation landlock"
LADDER = """
    owner = "me"
    editable = ["n.txt"]
    known_good = ["good.txt"]
    known_bad = ["bad.txt"]

    [[rung]]
    name = "is ten"
    command = "grep -qx 10 n.txt"
"""


@pytest.fixture
def loop(tmp_path, monkeypatch):
    """In this process, where `openai` is imported already."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"ladder.toml": code(LADDER), "good.txt": "10\n", "bad.txt": "1\n", "prompt.txt": "Ten."}.items():
        (tmp_path / name).write_text(text)
    return lambda line: CliRunner().invoke(build_app(), f"{LOOP} {line}")


def test_a_loop_with_an_endpoint_and_its_replay(server, loop):
    server.answers = [completion(text) for text in ("```\n3\n```", "ACCEPT", "```\n10\n```", "REJECT")]
    done = loop(f"--out one --endpoint {server.url} --model m --adviser-model judge --extra top_k=5 --check")
    assert (done.exit_code, done.stdout[:24]) == (0, "1 accepted in 2 attempts")
    assert [(body["model"], body["top_k"]) for *_, body in server.seen] == [("m", 5), ("judge", 5)] * 2
    done = loop("--out two --replay one --adviser-replay one --max-calls 1 --check --json")
    summary = json.loads(done.stdout)
    assert (done.exit_code, summary["exit"], summary["advice"]["by_verdict"]["fail"]["accept"]) == (1, "calls", 1)


def test_an_error_of_several_lines_is_readable_and_inert(loop):
    Path("model.sh").write_text(r"printf 'a.c:1: error\n\t\033[2J^' >&2; exit 1")
    done = cli(*LOOP.split(), "--out", "out", "--command", "sh model.sh")
    assert done.returncode == 3
    assert "status 1\n  | a.c:1: error\n  |         \\x1b[2J^\n" in done.stderr


@pytest.mark.parametrize(
    ("line", "said"),
    [("--command cat --replay x", "exactly one"), ("--command cat --temperature 1", "--temperature is for --endpoint")],
)
def test_flags_that_do_not_go_together_are_refused(loop, line, said):
    error = loop(f"--out out {line}").exception
    assert (type(error), said in str(error)) == (InputError, True)
