"""What the original key would teach, on groups of rollouts."""

import json

import pytest

import keyvet
from keyvet._audit.command import SUITES_IN_A_BATCH
from keyvet._audit.rollouts import RolloutVerdicts, group_rows
from keyvet._core.tasks import Label, Program, Rollout
from keyvet._datasets.dataset import read_dataset
from keyvet._execution.verdicts import Verdict
from tests.helpers import DOUBLE, cli, read_rows, write_rows

ONE_JOB = keyvet.Options(jobs=1)
TASK = {"task_id": "t", "entry_point": "f", "canonical_solution": DOUBLE[0]}
SOUND = "assert f(2) == 4\nassert f(3) == 6"
FAULTY = "assert f(2) == 4\nassert f(3) == 9"
RIGHT, SQUARE, ZERO = (
    "Sure:\n```python\ndef f(x):\n    return x + x\n```",
    "def f(x): return x * x",
    "def f(x): return 0",
)
# The faulty suite pays only the square: it misranks the first group, and starves the first two.
GROUPS = {"a": [RIGHT, SQUARE], "b": [RIGHT, ZERO], "c": [SQUARE, ZERO]}


def rollouts(labelled):
    return [
        {"task_id": "t", "group_id": group, "program_id": at, "completion": reply}
        | ({"label": "correct" if reply == RIGHT else "wrong"} if labelled else {})
        for group, replies in GROUPS.items()
        for at, reply in enumerate(replies)
    ]


def k_of_n(result):
    return [(rate["k"], rate["n"]) for rate in result.summary["rollouts"]["original_key"].values()]


@pytest.mark.parametrize("labelled", [True, False])
def test_the_faults_are_counted_and_listed(tmp_path, labelled):
    result = keyvet.audit([TASK | {"test": FAULTY}], rollouts=rollouts(labelled), out=tmp_path, trust_reference=True)
    figures = result.summary["rollouts"]
    assert k_of_n(result) == [(1, 3), (2, 3), (2, 3)]
    assert figures["correctness_from"] == {"label": 6 * labelled, "repaired_suites": 6 * (not labelled), "unknown": 0}
    assert (figures["groups"], figures["groups_with_a_correct_one"]) == (3, 2)
    first, *_ = read_rows(tmp_path / "groups.jsonl")
    assert (first["group_id"], first["correct"], first["wrong"]) == ("a", [0], [1])
    assert [(each["paid_wrong"], each["refused_correct"]) for each in first["suites"]] == [([1], [0])]
    assert "2 of 3" in (tmp_path / "report.html").read_text().partition("What the original key would teach")[2]


def test_rollouts_take_no_part_in_the_rest(fresh):
    liars = [{"task_id": "t", "solution": SQUARE, "label": "correct"}]
    without, beside = (keyvet.audit([TASK | {"test": FAULTY}], rollouts=each, out=fresh()) for each in (None, liars))
    files = beside.summary["certificate"]["files"]
    assert without.summary["certificate"]["files"] == {name: files[name] for name in files if name != "groups.jsonl"}
    assert beside.summary.keys() - without.summary.keys() == {"rollouts"}
    assert without.summary["measured"] == beside.summary["measured"]


def test_a_key_is_not_found_flawless_by_its_own_word(tmp_path):
    tasks = [TASK | {"test": SOUND}]
    unlabelled = keyvet.audit(tasks, rollouts=rollouts(False), out=tmp_path).summary["rollouts"]
    assert unlabelled["pairs"]["self_judged"] == 3
    assert all(rate["rate"] is None and "itself" in rate["note"] for rate in unlabelled["original_key"].values())
    assert k_of_n(keyvet.audit(tasks, rollouts=rollouts(True), out=tmp_path)) == [(0, 3)] * 3


def test_each_suite_is_a_key_and_no_verdict_is_not_counted(tmp_path):
    # The only suite that knows the square to be wrong is in another batch than the first, which pays it.
    tests = ["assert f(2) == 4\nassert f(0) == 0", *[""] * SUITES_IN_A_BATCH, FAULTY]
    tasks = [{"task_id": "bare"}, TASK, {"task_id": "unproven", "entry_point": "f"}]
    suites = [{"task_id": "unproven", "test": SOUND}, *({"task_id": "t", "test": test} for test in tests)]
    others = [{"task_id": name, "solution": ZERO} for name in ("unproven", "bare")]
    result = keyvet.audit(
        tasks, suites=suites, rollouts=others + rollouts(False), out=tmp_path, options=ONE_JOB, trust_reference=True
    )
    figures, groups = result.summary["rollouts"], read_rows(tmp_path / "groups.jsonl")
    assert k_of_n(result) == [(1, 6), (2, 6), (2, 6)]
    assert figures["pairs"] == {"counted": 6, "self_judged": 3, "without_verdict": 3 * SUITES_IN_A_BATCH + 1}
    assert (figures["groups_without_suites"], figures["correctness_from"]["unknown"]) == (1, 2)
    assert [group["task_id"] for group in groups] == ["bare", "t", "t", "t", "unproven"]
    assert (groups[1]["suites"][0]["paid_wrong"], groups[4]["unknown"]) == ([1], ["unproven:rollout:0"])


def test_a_weak_suite_can_show_a_program_wrong_but_not_correct():
    verdicts = [Verdict.PASS, Verdict.FAIL]
    [group] = group_rows(
        "t", [Rollout(Program(name, "")) for name in "ab"], [(0, RolloutVerdicts(verdicts, verdicts, True, True))]
    )
    assert (group.unknown, group.wrong, group.correct) == (["a"], ["b"], [])


def test_a_correct_program_with_no_verdict_is_not_refused():
    group = [Rollout(Program(label.value, "", label=label)) for label in Label]
    [row] = group_rows(
        "t", group, [(0, RolloutVerdicts([Verdict.NONE, Verdict.PASS], [Verdict.NONE] * 2, False, False))]
    )
    assert [(each.either, each.no_verdict) for each in row.suites] == [(False, ["correct"])]


def test_an_id_is_unique_within_its_group():
    again = rollouts(True)[0] | {"completion": ZERO}
    with pytest.raises(keyvet.InputError, match="rollouts, row 7: field 'program_id' is a duplicate: 0 is also at"):
        read_dataset([TASK | {"test": SOUND}], None, None, rollouts=[*rollouts(True), again])


def test_on_the_command_line_and_verified(tmp_path):
    tasks, out = write_rows(tmp_path / "tasks.jsonl", [TASK | {"test": FAULTY}]), tmp_path / "out"
    rows = [{"task_id": "t", "step": row["group_id"], "reply": row["completion"]} for row in rollouts(False)]
    path = write_rows(tmp_path / "rollouts.jsonl", rows)
    names = ["--field=group_id=step", "--field=rollouts.completion=reply"]
    done = cli("audit", tasks, "--rollouts", path, "--out", out, "--trust-reference", *names)
    assert (done.returncode, "2 of 3" in done.stdout, "the repaired suites for 6" in done.stdout) == (0, True, True)
    assert json.loads((out / "summary.json").read_text())["certificate"]["inputs"]["rollouts"]["sha256"]
    assert keyvet.verify(out).summary["drift"] == []

    path.unlink()
    pool = [{"task_id": "t", "solution": ZERO, "label": "wrong"}]
    assert keyvet.verify(out, programs=pool).summary["drift"] == []
    with pytest.raises(keyvet.InputError, match="say where they are with --rollouts"):
        keyvet.verify(out)
    drifted = {each["name"] for each in keyvet.verify(out, rollouts=rows[2:]).summary["drift"]}
    assert {"rollouts", "rollouts.original_key.either"} <= drifted
