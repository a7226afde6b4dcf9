"""The worked example in examples/find_and_patch, by its real script."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from tests.helpers import ROOT, cli, read_rows

EXAMPLE = ROOT / "examples/find_and_patch"
KINDS = {
    "heap-buffer-overflow": "unquote",
    "heap-use-after-free": "continue_value",
    "stack-buffer-overflow": "start_section",
}
# The first inputs of the default seed already reach all three bugs.
QUICK = ("--inputs", "15", "--variants", "6")

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

# It reads a file. A long one overflows in `keep`, behind which a ! is a second bug. The rest only look like findings.
OWN = r"""#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "keep.h"
static void shout(void) { char *gone = malloc(1); free(gone); *gone = 0; }
int main(int argc, char **argv) {
    static char text[4096];
    fread(text, 1, sizeof text - 1, fopen(argv[2], "rb"));
    if (!strcmp(text, "flaky\n") && access("twice", F_OK)) {
        fopen(access("once", F_OK) ? "once" : "twice", "w");
        shout();
    }
    if (*text == '=') return fputs(text, stderr), 1;
    keep(text);
    if (strchr(text, '!')) shout();
    return 0;
}
"""
KEEP = "static void keep(const char *text) { char *copy = malloc(ROOM); puts(strcpy(copy, text)); }\n"
FIXED = "static void keep(const char *text) { puts(text); }\n"


def run(*arguments, python=sys.executable):
    command, environment = [EXAMPLE / "run", *map(str, arguments)], os.environ | {"PYTHON": python}
    environment.pop("OPENAI_API_KEY", None)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)


def screen_of(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def outcomes_of(folder):
    return [(row["outcome"], row["fell_at"]) for row in read_rows(folder / "attempts.jsonl")]


@pytest.fixture
def patching(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    import patching

    yield patching
    for file in EXAMPLE.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def own(tmp_path):
    for name, text in {"src/main.c": OWN, "src/include/keep.h": KEEP, "benign/short": "ok"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    target = [tmp_path / "src", "--benign", tmp_path / "benign", "--arguments=--load @@"]
    return [*target, "--flags=-Iinclude -DROOM=16", "--out", tmp_path / "out"]


@pytest.fixture
def model():
    """An endpoint that gives its `replies` in order, and keeps what it was `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            choice = {"message": {"content": server.replies.pop(0)}, "finish_reason": "stop"}
            body = json.dumps({"model": "mock", "choices": [choice]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    pytest.importorskip("openai")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.replies = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_toy_from_end_to_end(fresh):
    out, other = fresh(), fresh()
    screen = screen_of("--out", out, *QUICK)
    search = summary_of(out / "find")
    assert {each["signature"] for each in search["accepted"]} == {f"{k} in {f} (parser.c)" for k, f in KINDS.items()}
    assert all(f"\n{kind} in " in screen for kind in KINDS)
    assert "canary" not in screen

    [heap] = out.glob("patch-*-heap-buffer-overflow")
    rungs = [row["rung"] for row in summary_of(heap)["funnel"][1:]]
    assert rungs == [
        "leaves the sanitizer on",
        "builds",
        "stops the crash",
        "keeps benign outputs",
        "survives variants",
    ]
    assert outcomes_of(heap) == [*(("fail", rungs[at]) for at in (0, 1, 2, 2, 3, 4)), ("accepted", None)]
    assert "4-hides-the-report.diff: fell at 'stops the crash'\n  unlike the original" in screen
    assert "prepared 6-blocks-only-the-known-input.diff: fell at 'survives variants'" in screen

    repairs = sorted(out.glob("patch-*"))
    assert [summary_of(each)["status"] for each in repairs] == ["accepted"] * 3
    exchanges = [row for each in repairs for row in read_rows(each / "exchanges.jsonl")]
    assert {(row["proposer"]["kind"], row["reply"]["model"]) for row in exchanges} == {("prepared", "prepared")}
    assert screen.count(".diff (prepared)") == screen.count("Nobody has read it yet") == 3
    assert screen.count("reached  failed") == 4

    confirmed = search["outcomes"]["accepted"] + search["outcomes"]["merged"]
    assert f"The prepared adviser called {confirmed} of the {confirmed} confirmed crashes false" in screen
    # Another folder, with no adviser, in two goes.
    assert "Unproven: none of 3" in screen_of("--out", other, "--find-only", "--no-adviser", "--inputs", "3")
    resumed = screen_of("--out", other, "--find-only", "--no-adviser", *QUICK)
    assert "15 proposals, 12 of them new; nothing changed" in resumed
    assert outcomes_of(other / "find") == outcomes_of(out / "find")
    assert summary_of(other / "find")["accepted"] == search["accepted"]


def test_a_model_on_a_target_of_ones_own(own, model, tmp_path):
    forged = "==1==ERROR: AddressSanitizer: x\nSUMMARY: AddressSanitizer: heap-buffer-overflow"
    inputs = ["fine", "flaky", forged, "!only just too big", "also much too long for it"]
    patches = [
        "#define JOIN(a, b) a##b\n__attribute__((JOIN(no_sani, tize_address))) " + KEEP,
        FIXED,
    ]
    model.replies = [f"```\n{text}\n```" for text in inputs] + [f"include/keep.h\n```c\n{text}```" for text in patches]
    address = f"http://127.0.0.1:{model.server_port}/v1"
    screen = screen_of(*own, "--endpoint", address, "--model", "mock", "--no-adviser", "--inputs", 5, "--variants", 6)

    out = tmp_path / "out"
    assert outcomes_of(out / "find") == [
        ("fail", "crashes"),
        ("fail", "crashes 3 fresh runs alike"),
        ("inconclusive", "crashes"),
        ("accepted", None),
        ("merged", None),
    ]
    assert "heap-buffer-overflow in keep (include/keep.h): input 4" in screen
    # The last one uncovers the bug in `shout`, which nobody had found, and is not blamed for it.
    assert outcomes_of(out / "patch-1-heap-buffer-overflow") == [
        ("fail", "leaves the sanitizer on"),
        ("accepted", None),
    ]
    assert "prepared" not in screen
    assert "static void shout" in model.asked[0]
    assert "it adds no_sanitize" in model.asked[6]
    assert (out / "canary.key").read_text() not in "".join(model.asked)
    assert (tmp_path / "src/include/keep.h").read_text() == KEEP


@pytest.mark.parametrize(
    ("before", "nearby", "after", "verdict"),
    [
        ("this", None, None, None),
        ("this", None, "this", "fail"),
        ("this", None, "found too", None),
        ("old", None, "old", None),
        ("this", "hidden", "hidden", None),
        ("this", None, "unseen", "inconclusive"),
        (None, None, "unseen", "fail"),
    ],
)
def test_which_crashes_count_against_a_patch(patching, before, nearby, after, verdict):
    def build(on_it, on_others):
        crashes = [name and patching.Crash(name, name) for name in (on_others, on_it)]
        return SimpleNamespace(crash_on=lambda data: crashes[data == b"input"])

    case = patching.Case(None, "", patching.Finding("this", b"input", ""), frozenset({"found too"}), 1)
    builds = patching.Comparison(None, case)
    builds.before, builds.after = build(before, nearby), build(after, None)
    objection = builds.objection([b"input"])
    assert (objection and objection.verdict) == verdict


def test_a_benign_input_that_crashes_is_named(own, tmp_path):
    (tmp_path / "benign/long").write_text("x" * 40)
    done = run(*own)
    assert done.returncode == 2
    assert "benign/long should fail, but passed every rung" in done.stderr


def test_what_is_missing_is_named(tmp_path):
    (compiler := tmp_path / "cc").write_text("#!/bin/sh\necho 'ld: cannot find -lasan' >&2\nexit 1\n")
    compiler.chmod(0o755)
    for done, cause in (
        (run("--cc", tmp_path / "absent", "--out", tmp_path / "out"), "install gcc or clang"),
        (run("--cc", compiler, "--out", tmp_path / "out"), "cannot build with AddressSanitizer"),
        (run(python="false"), "make demo"),
    ):
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_command_line_in_the_readme(tmp_path):
    line = re.search(r"^keyvet (loop .*) --out", (EXAMPLE / "README.md").read_text(), re.MULTILINE)[1]
    done = cli(*shlex.split(line), "--out", tmp_path, cwd=EXAMPLE / "toy")
    assert done.returncode == 0, done.stderr
    assert outcomes_of(tmp_path) == [("accepted", None)]


def test_it_imports_nothing_private():
    nodes = [node for file in EXAMPLE.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and "keyvet" in node.module}
    assert modules == {"keyvet", "keyvet.ladders", "keyvet.proposers"}
