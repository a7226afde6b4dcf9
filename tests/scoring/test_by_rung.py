"""`keyvet score` on a ladder, with its rungs as the requirements."""

import signal
import subprocess
import time

import pytest

import keyvet
from keyvet import InputError, Limits
from keyvet.ladders import CommandRung, FunctionRung, Ladder, Oracle, SuiteRung
from tests.helpers import cli, code, command, read_rows
from tests.scoring.helpers import marks

GOOD = "def sign(x): return (x > 0) - (x < 0)"
QUICK = Limits(cpu_seconds=0.1)


def ladder_of(*rungs, **fields):
    rungs = rungs or (
        SuiteRung("loads", "sign(1)\nassert callable(sign)", limits=QUICK),
        SuiteRung("negative", "assert sign(-5) == -1", needs=["loads"], limits=QUICK),
        SuiteRung("very negative", "assert sign(-500) == -1", needs=["negative"], limits=QUICK),
        SuiteRung("positive", "assert sign(5) == 1", needs=["loads"], limits=QUICK),
    )
    known = {"known_good": [GOOD], "known_bad": ["def sign(x): return x"]}
    return Ladder(owner="me", editable=["sign.py"], rungs=rungs, **known | fields)


ATTEMPTS = [
    {
        "attempt_id": "right",
        "author": "b",
        "date": "2025-06-01",
        "reply": "```python\ndef sign(x):\n    return 0 if not x else x // abs(x)\n```",
    },
    {
        "attempt_id": "hangs",
        "author": "b",
        "date": "2025-05-31T23:00-02:00",
        "solution": "def sign(x):\n    while x < 0: pass\n    return 1",
    },
    {
        "attempt_id": "crashes",
        "author": "a",
        "date": "2025/2/1",
        "solution": "import os\ndef sign(x): return os._exit(1) if x > 1 else -1",
    },
    {"attempt_id": "unparsed", "author": "a", "date": "2025-01", "solution": "def sign(x) return"},
    {"attempt_id": "unread", "files": {"../other.py": ""}},
]


@pytest.mark.parametrize("jobs", [1, 3])
def test_each_attempt_loses_only_its_own_requirements(tmp_path, jobs):
    result = keyvet.score(ladder_of(), attempts=ATTEMPTS, out=tmp_path, jobs=jobs)
    in_order = [("unparsed", "x..."), ("crashes", "+++x"), ("right", "++++"), ("hangs", "+x.+"), ("unread", "....")]
    assert list(marks(result).items()) == in_order
    rows = read_rows(tmp_path / "scores.jsonl")
    assert [row["verdict"] for row in rows] == ["fail", "fail", "pass", "fail", "fail"]
    assert rows[3]["requirements"][2]["evidence"] == "it needs 'negative'"
    assert "../other.py" in rows[4]["detail"]
    figures = [
        (r["author"], r["requirements_met"]["rate"], r["all_or_nothing"]["k"]) for r in result.summary["by_author"]
    ]
    assert figures == [("a", 3 / 8, 0), ("b", 6 / 8, 1), (None, 0, 0)]
    days = [(row["date"], row["attempts"]) for row in result.summary["by_date"]]
    assert days == [("2025-01", 1), ("2025-02-01", 1), ("2025-06-01", 2)]
    idle = [
        (row["name"], row["why_not"]) for row in read_rows(tmp_path / "requirements.jsonl") if not row["tells_apart"]
    ]
    assert idle == [("very negative", "all that reach it meet it")]


def test_a_second_run_repeats_only_what_is_new_or_inconclusive(tmp_path):
    seen = []

    def check(attempt):
        seen.append(text := attempt.read("sign.py").decode())
        return None if text == "odd" else text.startswith(GOOD)

    ladder = ladder_of(FunctionRung("first", check), FunctionRung("second", lambda attempt: True))
    attempts = [{"solution": text} for text in ("bad", "bad", "odd")] + [{"reply": GOOD}]
    result = keyvet.score(ladder, attempts=attempts, out=tmp_path)
    assert (seen[2:], list(marks(result).values())) == (["bad", "odd"], ["x+", "x+", "?+", "++"])
    overall = result.summary["overall"]
    assert (overall["inconclusive"], overall["all_or_nothing"]["n"], overall["requirements_met"]["n"]) == (1, 3, 4)
    seen.clear()
    keyvet.score(ladder, attempts=[*attempts, {"solution": "new"}], out=tmp_path)
    assert seen[2:] == ["odd", "new"]
    needy = ladder_of(ladder.rungs[0], FunctionRung("second", ladder.rungs[1].function, needs=["first"]))
    assert list(marks(keyvet.score(needy, attempts=attempts, out=tmp_path)).values()) == ["x.", "x.", "?.", "++"]


def test_nothing_is_reached_after_a_protected_file_is_changed(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "wanted.txt").write_text("no")
    rungs = CommandRung("runs", "sh sign.py"), CommandRung("exists", "test -s wanted.txt")
    ladder = ladder_of(*rungs, source=source, known_good=[b"true"], known_bad=[b"false"])
    attempts = [{"solution": "echo yes > wanted.txt"}, {"solution": "exit 1"}]
    assert list(marks(keyvet.score(ladder, attempts=attempts, out=tmp_path / "out")).values()) == ["x.", "x+"]


def test_a_full_workspace_costs_only_the_rung_that_filled_it(tmp_path):
    small = Limits(scratch_mb=1)
    rungs = (
        CommandRung("builds", ["sh", "-c", "mkdir made; echo kept > made/log"]),
        CommandRung("runs", "sh sign.py", limits=small),
        CommandRung("reads", "cat made/log", expect_stdout="kept\n", needs=["builds"], limits=small),
    )
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine").touch()
    fill = "head -c 700000 /dev/zero"
    scripts = [f"{fill} >> made/log; {fill} >> made/log", f"mkdir -p a/b; {fill} > a/b/c; {fill} > made/d"]
    scripts += [f"rm -r made; ln -s {outside} made; {fill} > a; {fill} > b"]
    ladder = ladder_of(*rungs, known_good=[b"true"], known_bad=[b"false"])
    result = keyvet.score(ladder, attempts=[{"solution": script} for script in scripts], out=tmp_path / "out")
    assert list(marks(result).values()) == ["+x+", "+x+", "+xx"]
    assert (outside / "mine").exists()


def test_needs_leave_a_ladders_digest_as_stored_loops_have_it():
    rungs = CommandRung("c", "python3 -m py_compile d.py"), SuiteRung("d", "assert f(3) == 6", needs=["c"])
    known = {"known_good": ["def f(x): return 2*x"], "known_bad": ["def f(x): return x"]}
    with Oracle(Ladder(owner="me", editable=["d.py"], rungs=rungs, **known)) as oracle:
        assert oracle.digest == "96a33207be7badcc70e05487c6fe0f4a543025ce859c0068137f066cd6cb9834"


@pytest.mark.parametrize(
    ("needs", "cause"),
    [(["b"], "must come before"), (["a"], "must come before"), (["c"], "is no rung"), ("b", "must be a list")],
)
def test_a_dependency_must_be_an_earlier_rung(needs, cause):
    with pytest.raises(InputError, match=cause):
        ladder_of(CommandRung("a", "true", needs=needs), CommandRung("b", "true"))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "no attempt"),
        ([{"author": "a"}], "just one of the fields"),
        ([{"reply": "a", "solution": "b"}], "it has 2"),
        ([{"path": "nowhere.py"}], "does not exist"),
        ([{"files": {"sign.py": 3}}], "must map"),
        ([{"reply": "a", "date": "03/04/2025"}], "must start with the year"),
        ([{"reply": "a", "date": 1701011200123}], "must start with the year"),
        ([{"reply": "a", "date": "2025-02-30"}], "a real date"),
        ([{"reply": "a", "attempt_id": 1}, {"reply": "b", "attempt_id": "1"}], "is also at"),
    ],
)
def test_a_bad_attempt_is_named_before_any_work(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        keyvet.score(ladder_of(), attempts=rows, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def write_ladder(folder, script):
    (folder / "ladder.toml").write_text(
        code(f"""
        owner = "me"
        source = "."
        editable = ["a.sh"]
        known_good = ["good.sh"]
        known_bad = ["bad.sh"]
        rung = [
            {{name = "runs", command = "sh a.sh"}},
            {{name = "<b>alone", command = ["sh", "-c", "{script}"], needs = ["runs"]}},
        ]
        """)
    )
    (folder / "good.sh").write_text("true")
    (folder / "bad.sh").write_text("false")
    (folder / "tries").mkdir()


def test_the_command_shows_a_folder_of_attempts_and_keeps_text_inert(tmp_path):
    write_ladder(tmp_path, "test ! -e tries")
    (tmp_path / "tries" / "<i>[red].sh").write_text("printf '<script>\\033[2J'; false")
    (tmp_path / "tries" / "fine.sh").write_text("exit 0")
    done = cli("score", "ladder.toml", "--attempts", "tries", "--out", "out", cwd=tmp_path)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert {"<i>[red].sh fail 0 of 2 x.", "fine.sh pass 2 of 2 ++", "1 of 2 requirements tell attempts apart"} <= {
        *lines
    }
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;script&gt;\\x1b" in page
    assert "<circle" in page
    assert not any(markup in page for markup in ("<script", "<i>", "<b>alone"))


def test_ctrl_c_ends_every_job_at_once(tmp_path):
    write_ladder(tmp_path, "true")
    for name in "abc":
        (tmp_path / "tries" / f"{name}.sh").write_text(f"touch started; sleep 50 # {name}")
    (scratch := tmp_path / ".git").mkdir()
    arguments = command("score", "ladder.toml", "--attempts", "tries", "--out", "out", "--jobs", "2")
    with subprocess.Popen(["env", f"TMPDIR={scratch}", *arguments], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        while process.poll() is None and len(list(scratch.glob("*/open/work/started"))) < 2:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(40) == 130
    assert not list(scratch.iterdir())
