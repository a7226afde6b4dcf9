import json
import random
import signal
import subprocess
import time

import pytest

import keyvet
from keyvet import InputError, Limits
from keyvet._core.rates import mean_share, within_suite
from keyvet._datasets.dates import day_of
from keyvet.ladders import CommandRung, FunctionRung, Ladder, Oracle, SuiteRung
from tests.helpers import cli, code, command, read_rows, write_rows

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


def marks(result):
    letters = {"met": "+", "failed": "x", "inconclusive": "?", "not_reached": "."}
    rows = read_rows(result.out / "scores.jsonl")
    return {row["attempt_id"]: "".join(letters[each["outcome"]] for each in row["requirements"]) for row in rows}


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


def test_dates_are_read_as_people_and_databases_write_them():
    days = {"2025": "2025", "2025/3": "2025-03", "20250314": "2025-03-14", "2025-03-14 9:30": "2025-03-14"}
    days |= {"2025-03-14 09:30:00 UTC": "2025-03-14", "2025.3.14T23:30:00.5-01:00": "2025-03-15"}
    assert {text: day_of(text) for text in days} == days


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


SUITE = code("""
    assert True
    assert f(1) == 2
    for x, y in [(2, 4), (3, 6)]:
        assert f(x) == y
    assert f(0) == 7
    """)
PROGRAMS = {"double": "def f(x): return 2 * x", "square": "def f(x): return x * x", "cut off": "def f(x"}


@pytest.fixture
def graded(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [{"task_id": name, "entry_point": "f"} for name in "tu"])
    suites = [{"task_id": "t", "test": SUITE}, {"task_id": "t", "test": ""}]
    suites += [{"task_id": "u", "input_output": {"fn_name": "f", "inputs": [[2], [5]], "outputs": [4, 10]}}]
    programs = [
        {"task_id": task, "program_id": f"{task} {name}", "by": name, "date": f"2025-0{9 - at}", "solution": source}
        for at, (name, source) in enumerate(PROGRAMS.items())
        for task in "tu"
    ]
    suites, programs = write_rows(tmp_path / "suites.jsonl", suites), write_rows(tmp_path / "programs.jsonl", programs)
    options = keyvet.Options(fields={"author": "by"}, jobs=1)
    return keyvet.grade(tasks, suites=suites, programs=programs, out=tmp_path / "graded", options=options).out


def test_graded_cases_are_requirements(graded, tmp_path):
    done = cli("score", graded, "--out", tmp_path / "out")
    result = keyvet.score(graded, out=tmp_path / "out")
    assert (done.returncode, result.processes) == (0, 0)
    assert "2 are met by all that reach them, and 1 by none" in done.stdout
    assert marks(result) == {
        "t double": "+++x",
        "t square": "x+xx",
        "t cut off": "....",
        "u double": "++",
        "u square": "+x",
        "u cut off": "..",
    }
    summary = result.summary
    figures = [(r["author"], r["requirements_met"]["rate"], r["all_or_nothing"]["rate"]) for r in summary["by_author"]]
    assert figures == [("cut off", 0, 0), ("square", 0.375, 0), ("double", 0.875, 0.5)]
    assert (summary["unit"], summary["left_out"], summary["overall"]["requirements_met"]["n"]) == ("tasks", 3, 2)
    idle = [(r["name"], r["source"]) for r in read_rows(result.out / "requirements.jsonl") if not r["tells_apart"]]
    assert idle[:2] == [("line 3", "(2, 4)"), ("line 5", "assert f(0) == 7")]
    assert summary["requirements"] == {"total": 6, "tell_apart": 3, "all_meet": 2, "none_meets": 1, "none_decided": 0}


def test_a_case_that_never_runs_is_not_met_by_a_program_that_passes(tmp_path):
    test = "if f(2) > 100:\n    assert f(5) == 0\nassert f(1) == 2\nassert f(2) == 4"
    given = {"tasks": [{"task_id": "t", "entry_point": "f", "test": test}]}
    given["programs"] = [{"task_id": "t", "program_id": name, "solution": text} for name, text in PROGRAMS.items()]
    keyvet.grade(**given, out=tmp_path / "graded", options=keyvet.Options(jobs=1))
    result = keyvet.score(tmp_path / "graded", **given, out=tmp_path / "out", jobs=1)
    assert marks(result) == {"double": ".++", "square": ".x+", "cut off": "..."}
    assert result.summary["requirements"]["none_decided"] == 1


def test_a_folder_is_scored_only_with_the_inputs_that_were_graded(graded, tmp_path):
    with pytest.raises(InputError, match="holds the results of 'grade'"):
        keyvet.score(graded, out=graded)
    programs = [{"author": row.pop("by")} | row for row in read_rows(tmp_path / "programs.jsonl")]
    write_rows(tmp_path / "programs.jsonl", programs)
    with pytest.raises(InputError, match="not the file that was graded"):
        keyvet.score(graded, out=tmp_path / "out")

    unrecorded = json.loads((graded / "summary.json").read_text())
    del unrecorded["inputs"], unrecorded["options"]
    (graded / "summary.json").write_text(json.dumps(unrecorded))
    with pytest.raises(InputError, match="give --tasks"):
        keyvet.score(graded, out=tmp_path / "out")
    given = {"tasks": tmp_path / "tasks.jsonl", "suites": tmp_path / "suites.jsonl", "out": tmp_path / "out", "jobs": 1}
    for others in (programs[:-1], programs[::-1]):
        with pytest.raises(InputError, match="not made from these inputs"):
            keyvet.score(graded, programs=others, **given)
    assert marks(keyvet.score(graded, programs=programs, **given))["t square"] == "x+xx"


def test_the_interval_for_a_mean_share_holds_for_a_few_skewed_units():
    draw = random.Random(0)
    samples = [tuple(sorted(draw.choices([0.0, 0.9, 1.0], [1, 4, 5], k=5))) for _ in range(1000)]
    rates = {sample: mean_share(sample) for sample in set(samples)}
    assert sum(rates[sample]["low"] <= 0.86 <= rates[sample]["high"] for sample in samples) >= 950
    nearly, exact = mean_share([1e-6, 1e-6, 1, 1, 1]), within_suite(3, 5)
    assert (nearly["low"], nearly["high"]) == pytest.approx((exact["low"], exact["high"]), abs=0.01)
    assert mean_share([0.5] * 20)["low"] > within_suite(10, 20)["low"] + 0.1
