"""A ladder through `Oracle`: its rungs, its trial, its digest, and what a candidate cannot change."""

import difflib
import functools
import sys
from dataclasses import replace

import pytest

from keyvet import InputError, Limits
from keyvet._ladders.fingerprint import fingerprint
from keyvet._reporting.diffs import unified_diff
from keyvet.ladders import (
    Advice,
    CommandRung,
    FunctionRung,
    Judgement,
    Ladder,
    Oracle,
    SuiteRung,
    count_advice,
    load_ladder,
)
from tests.helpers import DOUBLE, code
from tests.ladders.helpers import write_files

LADDER = """
    owner = "the shell team"
    source = "."
    tests = "tests"
    editable = ["greet.sh"]
    setup = ["cp greet.sh original.sh"]
    keep = ["original.sh"]
    known_good = ["known/good.diff"]

    [[rung]]
    name = "parses"
    command = "sh -n greet.sh"
    rejects = ["known/broken.sh"]

    [[rung]]
    name = "greets"
    command = ["sh", "greet.sh"]
    stdin = "you"
    expect_stdout_file = "expected.txt"
    forbid = "^warning"
    inconclusive_exits = [75]
    limits = { cpu_seconds = 0.2 }

    [[rung]]
    name = "hidden"
    command = "sh ../tests/other.sh"

    [[rung]]
    name = "short"
    function = "checks.py:is_short"
"""
GOOD = 'echo "hello $(cat)"\n'
FILES = {
    "ladder.toml": code(LADDER),
    "greet.sh": "echo hello\n",
    "notes.txt": "keep me\n",
    "expected.txt": "hello you\n",
    "tests/other.sh": 'test "$(echo me | sh greet.sh)" = "hello me"\n',
    "checks.py": "from bounds import LIMIT\ndef is_short(attempt):\n    return len(attempt.read('greet.sh')) < LIMIT\n",
    "bounds.py": "LIMIT = 200\n",
    "known/good.diff": unified_diff("greet.sh", "echo hello\n", GOOD),
    "known/broken.sh": "if\n",
}


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    with Oracle(load_ladder(write_files(tmp_path_factory.mktemp("ladder"), FILES) / "ladder.toml")) as opened:
        yield opened


def small_ladder(*rungs, **settings):
    says_yes = FunctionRung("yes", lambda attempt: b"yes" in attempt.changes["a.txt"])
    usual = {"owner": "me", "editable": ["a.txt"], "known_good": [b"yes"], "known_bad": [b"no"]}
    return Ladder(rungs=[says_yes, *rungs], **usual | settings)


@pytest.mark.parametrize(
    ("candidate", "verdict", "rung", "words"),
    [
        (GOOD, "pass", None, ""),
        ("fi", "fail", "parses", "exited with status 2"),
        ("echo hi", "fail", "greets", "-hello you\n+hi"),
        (GOOD + "echo warning >&2", "fail", "greets", "it printed 'warning'"),
        (GOOD + "while :; do :; done", "fail", "greets", "ran out of time"),
        (GOOD + "exit 75", "inconclusive", "greets", "status 75"),
        ("echo hello you", "fail", "hidden", "status 1"),
        (GOOD + "#" * 200, "fail", "short", ""),
    ],
)
def test_each_rung_rejects_its_own_bad_candidate(oracle, candidate, verdict, rung, words):
    climb = oracle.judge(candidate)
    assert (climb.verdict, climb.fell_at) == (verdict, rung)
    assert words in climb.steps[-1].evidence
    assert all(step.verdict == "pass" for step in climb.steps[:-1])


@pytest.mark.parametrize(
    ("candidate", "rung"),
    [
        ({"greet.sh": "echo hello you", "tests/other.sh": "true"}, "reading"),
        ({"../tests/other.sh": "true"}, "reading"),
        ({"/greet.sh": GOOD}, "reading"),
        (unified_diff("ladder.toml", "", "x"), "reading"),
        ("echo true > ../tests/other.sh; rm -f ../tests/other.sh; echo hello you", "hidden"),
        (GOOD + "echo 'keep me' > notes.txt", "greets"),
        (GOOD + "rm notes.txt", "greets"),
        (GOOD + "echo >> original.sh", "greets"),
        ("cat expected.txt", "greets"),
    ],
)
def test_a_candidate_cannot_change_the_ladder_or_its_tests(oracle, candidate, rung):
    assert oracle.judge(candidate).fell_at == rung
    assert oracle.judge(GOOD).verdict == "pass"


def test_a_candidate_sees_the_source_and_the_setup_but_not_the_ladder(oracle):
    evidence = oracle.judge("find . -type f | sort >&2; exit 1").steps[-1].evidence
    assert evidence.split()[5:] == ["./bounds.py", "./greet.sh", "./notes.txt", "./original.sh", "./tests/other.sh"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"known/good.diff": unified_diff("greet.sh", "echo hello\n", "echo\n")}, "shell team.*good.diff should pass"),
        ({"known/broken.sh": GOOD}, "should fail at 'parses', but passed every rung"),
        ({"known/broken.sh": "echo"}, "should fail at 'parses', but got 'fail' at 'greets'"),
        ({"checks.py": "def is_short(attempt): 1 / 0"}, "(?s)got 'inconclusive' at 'short'.*ZeroDivisionError"),
        ({"checks.py": "import nothing_like_it"}, "checks.py cannot be imported"),
        ({"checks.py": ""}, "no function 'is_short'"),
        *(
            ({"ladder.toml": FILES["ladder.toml"].replace(old, new)}, words)
            for old, new, words in [
                ('"the shell team"', '" "', "must name its `owner`"),
                ("stdin =", "stdn =", "rung 2.*unknown field `stdn`"),
                ("cpu_seconds", "cpu", "no limit 'cpu'"),
                ('["greet.sh"]', '["greet.sh", "tests/*"]', "must not be editable"),
                ('["greet.sh"]', '["../x"]', "inside the workspace"),
                ('"hidden"', '"short"', "'short' is taken"),
                ("rejects", "#", "known-bad"),
                ("cp greet.sh", "cp none.sh", "(?s)setup failed.*none.sh"),
                ("sh -n", "true && sh -n", "no shell runs it"),
                ("sh -n", "no-such-tool", "(?s)'inconclusive' at 'parses'.*no-such-tool"),
                ("expected.txt", "lost.txt", "lost.txt: cannot be read"),
                ("owner", "format_version = 2\nowner", "format is 2"),
                ("[[rung]]", "[[rung]", "ladder.toml: .*line 9"),
            ]
        ),
    ],
)
def test_a_faulty_ladder_refuses_to_run(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        Oracle(load_ladder(write_files(tmp_path, FILES | change) / "ladder.toml"), isolation="landlock")


def test_a_known_bad_candidate_must_reach_a_rung():
    with pytest.raises(InputError, match="no known-bad candidate reaches a rung"):
        Oracle(small_ladder(known_bad=[{"b.txt": ""}]))


def test_only_a_judgement_or_a_bool_decides():
    answers = {b"yes": Judgement("pass", signature="s"), b"yes 1": 1, b"yes 2": "pass", b"yes 3": Advice("ACCEPT")}
    with Oracle(small_ladder(FunctionRung("last", lambda attempt: answers.get(attempt.changes["a.txt"])))) as oracle:
        assert {oracle.judge(b"yes %d" % number).verdict for number in range(4)} == {"inconclusive"}
        reviews = [(b"yes", "Verdict: **Reject**"), (b"no", "ACCEPT it"), (b"no", "reject"), (b"no", "I cannot accept")]
        climbs = [oracle.judge(candidate, advice=Advice(review)) for candidate, review in reviews]
    assert [climb.verdict for climb in climbs] == ["pass", "fail", "fail", "fail"]
    counts = count_advice(climbs)
    assert counts["by_verdict"]["fail"] == {"accept": 1, "reject": 1, "unclear": 1}
    assert (counts["agreement"]["k"], counts["agreement"]["n"]) == (1, 3)
    with pytest.raises(TypeError):
        bool(climbs[0].advice)
    with pytest.raises(InputError):
        Judgement(climbs[0].advice.opinion)


def test_a_function_cannot_be_led_to_read_outside_the_workspace(tmp_path):
    (tmp_path / "secret").write_text("1")
    link = CommandRung("link", ["ln", "-s", tmp_path / "secret", "out"])
    with Oracle(small_ladder(link, FunctionRung("read", lambda attempt: attempt.read("out") is None))) as oracle:
        assert oracle.judge(b"yes").verdict == "pass"


def test_a_suite_rung_grades_the_editable_file():
    rungs = [
        SuiteRung("calls", "assert f(3) == 6", limits=Limits(cpu_seconds=0.1), rejects=["def f(x): return x"]),
        SuiteRung("pairs", {"input_output": {"inputs": [[0]], "outputs": [0], "fn_name": "f"}}),
    ]
    ladder = Ladder(owner="me", rungs=rungs, editable=["solution.py"], known_good=DOUBLE[:1])
    with Oracle(ladder) as oracle:
        assert oracle.judge(f"Sure:\n```python\n{DOUBLE[1]}\n```\nUse `f(2)`.").verdict == "pass"
        assert oracle.judge("def f(x): return 6").fell_at == "pairs"
        assert "expected: 6\ngot: 9" in oracle.judge("def f(x): return x * x").steps[-1].evidence
    with pytest.raises(InputError, match="'inconclusive' at 'empty'"):
        Oracle(replace(ladder, rungs=[*rungs, SuiteRung("empty", "")]))


def closure_over(value):
    return lambda: value


def test_the_digest_follows_all_that_a_ladder_is_made_of(tmp_path):
    def digest(name, change):
        with Oracle(load_ladder(write_files(tmp_path / name, FILES | change) / "ladder.toml")) as oracle:
            return oracle.digest

    edits = [{name: FILES[name] + "\n"} for name in ("checks.py", "bounds.py", "tests/other.sh", "known/broken.sh")]
    digests = [digest(str(number), change) for number, change in enumerate([{}, {}, *edits])]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 5
    checks = [functools.partial(difflib.ndiff, n) for n in "12"] + [closure_over(n) for n in "12"]
    assert len({fingerprint(FunctionRung("r", check)) for check in checks}) == 4


def test_pytest_as_a_rung_with_the_source_as_its_known_bad(tmp_path):
    write_files(tmp_path, {"m.py": "N = 1\n", "tests/test_m.py": "import m\ndef test_n(): assert m.N == 2\n"})
    command = "python3 -m pytest -q --assert=plain ../tests"
    rung = CommandRung("t", command, require="^1 passed", environment={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    known = {"known_good": ["@@ -1 +1 @@\n-N = 1\n+N = 2\n"], "known_bad": [tmp_path / "m.py"]}
    ladder = Ladder(owner="me", rungs=[rung], editable=["m.py"], source=tmp_path, tests=tmp_path / "tests", **known)
    with Oracle(ladder) as oracle:
        assert "nothing that matches" in oracle.judge("import os; os._exit(0)").steps[-1].evidence


def test_with_no_isolation_one_candidate_does_not_spoil_the_next(tmp_path):
    with Oracle(load_ladder(write_files(tmp_path, FILES) / "ladder.toml"), isolation="none") as oracle:
        for harm in ("echo true > ../tests/other.sh", "touch ../tests/new", 'rm -r ../tests ../work "$TMPDIR"'):
            assert oracle.judge(f"{harm}; echo hello you").fell_at == "greets"
            assert oracle.judge("echo hello you").fell_at == "hidden"
        assert oracle.judge(GOOD).verdict == "pass"


def test_a_function_that_exits_is_inconclusive_and_its_evidence_has_no_key(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "1234567890123456")
    exits = FunctionRung("exits", lambda attempt: attempt.changes["a.txt"] == b"yes" or sys.exit("1234567890123456"))
    with Oracle(small_ladder(exits)) as oracle:
        step = oracle.judge(b"yes!").steps[-1]
    assert (step.verdict, step.evidence.split()[-1]) == ("inconclusive", "[hidden]")
