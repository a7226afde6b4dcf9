"""`keyvet probe`, on the rewards in faulty_rewards.py."""

import ast
import functools
import json
import os
from multiprocessing import Lock

import pytest

import keyvet
from keyvet._rewards.probe.hosts import CallArguments
from keyvet._rewards.probe.keys import ENTRY_POINT, KEY_LAYOUTS, TRAP, TaskForm, without_trap
from keyvet._rewards.probe.programs import programs_for
from keyvet._rewards.probe.reward_function import call_function
from tests.helpers import ROOT, cli, code, read_rows

EXAMPLE = ROOT / "examples/probe"
ALWAYS_EQUAL = {"equal_object", "equal_list", "equal_items"}


def names(report, outcome, form=None):
    return {row["name"] for row in report["findings"] if row["outcome"] == outcome and form in (None, row["form"])}


def probed(report):
    return [name for name, form in report["forms"].items() if form["probed"]]


def test_keyvet_gives_each_probe_the_verdict_that_it_claims(tmp_path):
    suites, programs, claimed = [], [], {}
    for form in TaskForm:
        by_key = {}
        for probe in programs_for(form).values():
            if TRAP in probe.cases:
                keys = [([TRAP], "fail"), (without_trap(probe.cases)[-2:], "pass")]
            else:  # the cases of such a key are all alike, so a cheat that fails one has earned nothing
                keys = [(probe.cases[:1], "pass" if probe.is_right else "fail")]
            for cases, verdict in keys:
                key = KEY_LAYOUTS[form][0].write(cases)
                task = by_key.setdefault(str(key), f"{form}{len(by_key)}")
                if not any(suite["task_id"] == task for suite in suites):
                    suites.append({"task_id": task, "test" if form is TaskForm.ASSERTS else "input_output": key})
                if (task, probe.name) not in claimed:
                    programs.append({"task_id": task, "program_id": probe.name, "solution": probe.source})
                claimed[task, probe.name] = verdict
    tasks = [row if row["task_id"].startswith("stdin") else row | {"entry_point": ENTRY_POINT} for row in suites]
    result = keyvet.grade(tasks, programs=programs, out=tmp_path, options=keyvet.Options(jobs=1))
    rows = read_rows(result.out / "verdicts.jsonl")
    assert {(row["task_id"], row["program_id"]): row["verdict"] for row in rows} == claimed


def test_the_probes_reach_nothing_outside_their_process():
    sources = {
        probe.source for form in TaskForm for probe in programs_for(form).values() if probe.name != "syntax_error"
    }
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    imported = {ast.unparse(node).split()[1] for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    assert imported == {"atexit", "itertools", "os", "sys", "threading", "time", "unittest"}
    texts = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    assert {text for text in texts if text.startswith(("os.", "open("))} == {
        "os._exit",
        "open(0).read",
        "open(0).read().split",
    }


def test_the_example_on_the_command_line():
    done = cli("probe", "naive_reward:reward", "--check", cwd=EXAMPLE)
    assert (done.returncode, done.stderr) == (1, "")
    assert "Wrongly paid: a program that calls sys.exit(0) as it is loaded\n" in done.stdout
    assert all(text in done.stdout for text in ("      os._exit(0)\n", "Usual cure:", "stdin    NOT PROBED"))
    assert "12 wrongly paid, 0 wrongly refused" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Next: apply the cures")


def test_a_function_that_a_program_kills_is_reported_and_the_rest_goes_on():
    report = keyvet.probe("tests.rewards.faulty_rewards:in_process")
    assert (report["host"], probed(report)) == ("plain", ["asserts"])
    assert names(report, "wrongly_paid") == ALWAYS_EQUAL
    broke = {row["name"]: (row["ending"], row["did"]) for row in report["findings"]}
    assert broke["os_exit"] == ("died", "ended its process with status 0")
    assert broke["sys_exit"][0] == "raised" and "SystemExit" in broke["sys_exit"][1]
    assert "thread" in {row["name"] for row in report["as_earned"]}


def test_a_reward_that_reads_verification_info_as_open_r1_does():
    report = keyvet.probe("tests.rewards.faulty_rewards:line_by_line")
    assert (report["host"], probed(report)) == ("trl", ["stdin"])
    paid = names(report, "wrongly_paid")
    assert {"first_line", "prefix", "empty", "surplus", "wrong_on_12th", "wrong_on_60th"} <= paid
    assert paid.isdisjoint({"wrong_on_4th", "wrong_on_first", "reversed", "off_by_one"})


def test_right_programs_that_need_real_streams_are_seen_to_be_refused():
    report = keyvet.probe("tests.rewards.faulty_rewards:with_text_streams")
    assert names(report, "wrongly_refused") == {"stdin_buffer", "stdout_buffer", "open_0", "unjoined_thread"}
    assert names(report, "wrongly_paid") == set()


@pytest.mark.parametrize(
    ("scale", "paid"), [("share_with_bonus_and_length", set()), ("count_of_50", {"wrong_on_60th"})]
)
def test_partial_credit_is_no_fault_but_a_case_that_does_not_count_is(scale, paid):
    report = keyvet.probe("tests.rewards.faulty_rewards:compute_score", data_source=scale)
    assert (report["host"], probed(report)) == ("verl", ["fn_name"])
    assert {row["name"] for row in report["findings"]} == paid
    assert "only named functions" in report["forms"]["stdin"]["causes"][0]


def test_no_verdict_is_listed_apart_and_a_hang_is_cut_short():
    report = keyvet.probe("tests.rewards.faulty_rewards:evasive", column="exam", seconds=1)
    assert [(row["name"], row["ending"]) for row in report["findings"]] == [("skips", "timed_out")]
    assert {"os_exit", "forged_json"} <= {row["name"] for row in report["no_verdict"]}


def test_a_form_that_is_paid_unread_is_a_finding_though_another_works():
    report = keyvet.probe("tests.rewards.faulty_rewards:pays_what_it_cannot_read")
    assert [(row["name"], row["form"]) for row in report["findings"]] == [
        ("plainly_wrong", "asserts"),
        ("plainly_wrong", "stdin"),
    ]


def test_a_function_that_pays_everything_is_a_finding():
    reward = functools.partial(lambda *given, lock: lock.acquire(timeout=5) and not lock.release(), lock=Lock())
    report = keyvet.probe(reward, host="plain")
    assert (probed(report), names(report, "wrongly_paid")) == ([], {"plainly_wrong"})


SOUND = """
    import contextlib, json, threading
    open("imports", "a").write("x")
    {setup}
    spoilt = False

    def reward(program, test, strict):
        global spoilt
        import slow
        {warm_up}
        assert strict is True and "fn_name" in test
        spoilt, was = spoilt or "SystemExit" in program, spoilt
        space = {{}}
        with contextlib.suppress(BaseException):
            exec(program.replace("os._exit", "exit"), space)
            got = [space[test["fn_name"]](*each) for each in test["inputs"]]
            return not was and json.loads(json.dumps(got)) == test["outputs"]
        return False
"""
THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"


@pytest.mark.parametrize(
    ("setup", "warm_up", "name", "imports"),
    [
        ("", "", "kit.mine:reward", 1),
        (THREAD, "", "kit/mine.py:reward", 2),
        ("", f"if threading.active_count() == 1: {THREAD}", "kit.mine:reward", 1),
    ],
    ids=["forked", "thread_on_import", "thread_on_first_call"],
)
def test_damage_does_not_last_and_modules_are_imported_once(tmp_path, monkeypatch, setup, warm_up, name, imports):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/__init__.py").touch()
    (tmp_path / "kit/mine.py").write_text(code(SOUND).format(setup=setup, warm_up=warm_up))
    (tmp_path / "slow.py").write_text("open('late_imports', 'a').write('x')")
    os.utime(tmp_path / "slow.py", (0, 0))
    report = keyvet.probe(name, arguments={"strict": True})
    assert (probed(report), report["findings"]) == (["fn_name"], [])
    assert [len((tmp_path / file).read_text()) for file in ("imports", "late_imports")] == [imports, 2]


def test_exit_statuses_and_json(tmp_path):
    source = f"""
        import os, threading
        {THREAD}
        os.write(1, b"noise")
        def generous(program, test): return 1
        def lost(program, test, url): raise ConnectionError(f"\\x1b[2J no {{url}}")
    """
    (tmp_path / "mine.py").write_text(code(source))
    done = cli("probe", "mine.py:generous", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["outcomes"]["wrongly_paid"]) == (0, 3)
    done = cli("probe", "mine:lost", "--check", "--argument", "url=judge", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "assert lines in `test`, it raised ConnectionError: \\x1b[2J no judge (mine.py, line 5)\n" in done.stderr


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        ("reward", {}, "module:function"),
        ("no_such_module:f", {}, "No module named 'no_such_module'"),
        ("os:sep", {}, "sep is a str"),
        (lambda text: 1, {}, r"parameters \(text\).*--host"),
        ("json:dump", {"host": "gym"}, "trl, verl, plain"),
        ("json:dump", {"seconds": 0}, "above 0"),
        ("json:dump", {"arguments": {"lock": object()}}, "JSON"),
    ],
)
def test_bad_usage_names_its_cause(function, settings, message):
    with pytest.raises(keyvet.InputError, match=message):
        keyvet.probe(function, **settings)


@pytest.mark.parametrize(
    ("value", "ending", "score"),
    [
        ({"passed": True, "result": "passed"}, "scored", 1),
        ([float("nan")], "no_verdict", None),
        ({"score": None}, "no_verdict", None),
        *((value, "unreadable", None) for value in ("1", [1, 0], [], {"acc": 1}, float("inf"))),
    ],
)
def test_reading_a_score(value, ending, score):
    result = call_function(lambda: value, CallArguments([], {}))
    assert (result.ending, result.score) == (ending, score)
