"""`keyvet propose`, and what `audit` and `harden` make of its files."""

import json
import shlex
import signal
import subprocess
import threading

import pytest

import keyvet
from keyvet import InputError, Options
from keyvet.proposers import Budget, ProposerError, Recording, Reply
from tests.helpers import cli, code, command, read_rows, write_rows
from tests.models.helpers import Reordering, Scripted, untimed_record

QUICK = Options(jobs=1, isolation="landlock")
HALF = {
    "task_id": "half",
    "prompt": 'def half(n):\n    """Half of n, which is not negative, rounded down.\n    >>> half(4)\n    2\n    """\n',
    "canonical_solution": "    return n // 2  # SECRET\n",
    "test": "assert half(77777) == 38888\nassert half(0) == 0\n",
}
ADD = {
    "task_id": "add",
    "prompt": "Print the sum.\n\nSample Input\n1 2\n\nSample Output\n3\n",
    "canonical_solution": "print(sum(map(int, input().split())))",
}
PAIR = {"task_id": "pair", "prompt": "def f(a, b=1):\n    'Both.'\n", "canonical_solution": "    return [a, b]\n"}


def fenced(text):
    return f"Here you are:\n\n```python\n{code(text).rstrip()}\n```\n"


@pytest.fixture
def propose(fresh):
    """The result, the written rows, and what came of each sample."""

    def run(task, *replies, options=QUICK, **settings):
        tasks = [task] if isinstance(task, dict) else task
        settings = {"proposer": Scripted(*replies), "samples": len(replies), "out": fresh()} | settings
        result = keyvet.propose(tasks, options=options, **settings)
        return result, read_rows(result.out / result.summary["file"]), read_rows(result.out / "samples.jsonl")

    return run


@pytest.mark.parametrize(
    ("test", "asked_for"),
    [
        ("def check(candidate):\n    assert candidate(n=4) == 2\n\ncheck(Solution().half)", "whole class `Solution`"),
        ("assert Solution().half(4) == 2", "whole class `Solution`"),
        ("assert half(4) == 2", "whole function `half("),
    ],
)
def test_a_class_is_asked_for_where_the_key_would_fail_a_bare_function(propose, test, asked_for):
    text = "Halve n.\n```python\nclass Solution:\n    def half(self, n):\n```"
    row = {"prompt": [{"role": "user", "content": text}], "reward_model": {"ground_truth": test}}
    proposer = Scripted(fenced("class Solution:\n    def half(self, n):\n        return n // 2"))
    propose(row, ask="programs", proposer=proposer, samples=1)
    assert asked_for in str(proposer.requests[0])


def audited(task, suites, out):
    return read_rows(keyvet.audit([task], suites=suites, out=out, options=QUICK).out / "suites.jsonl")


@pytest.mark.parametrize(
    ("reply", "inputs", "unread"),
    [
        ("assert f(1, 2) == 99\nprint(f(b='a)', a=[true]))  # 98", [[1, 2], [[True], "a)"]], 0),
        ("Try `f(1)`, then f(1.0), f(1) and f(\n  {'k': None},  # it's (odd\n)", [[1], [1.0], [{"k": None}]], 0),
        ("def f(a):\n    return f(a - 1)\nf(1, 2, 3)\nf(open('x'))\nf(c=1)\nf(-5)\nf([1,", [[-5]], 5),
        ("<think>f(0)</think>\nf(7)", [[7]], 0),
        ('```json\n{"inputs": [[1, 2], [1, 2, 3]], "outputs": [99, 98]}\n```', [[1, 2]], 1),
        ("using typing import List\n\nxs = [\n    1,\n    'a',\n]\nfor x in xs:\n    print(f(x))", [[1], ["a"]], 0),
        (fenced("a = [1]\nb = 2\nassert f(a, b=b) == 99\na = f(a)\nf(a)\nf(0)"), [[0], [[1], 2], [[1]]], 1),
        (fenced("for args, want in [([1, 2], 99), ([1, 2, 3], 98)]:\n    assert f(*args) == want"), [[1, 2]], 1),
        (fenced("def test():\n    for c in [{'x': 5, 'y': 99}]:\n        assert f(c['x']) == c['y']"), [[5]], 0),
        (fenced("a = [1]\na.append(2)\nf(a)\nb = 1\nb += 1\nf(b)\nc = 3\n[f(c) for c in d]\nf(0)"), [[0]], 3),
        (fenced("a = 1\ndef f(n):\n    return f(a)\ndef g(a):\n    f(a)\nif __name__:\n    f(a, 2)"), [[1, 2]], 2),
    ],
)
def test_only_arguments_are_taken_from_a_reply(propose, reply, inputs, unread):
    _, [row], [sample] = propose(PAIR, reply)
    assert json.dumps(row.pop("input_output")) == json.dumps({"fn_name": "f", "inputs": inputs})
    marks = {"author": "toy", "model_written": True, "asked_for": "inputs"}
    assert (row, sample["unread_inputs"]) == ({"task_id": "pair", "suite_id": "pair:toy:inputs:0", **marks}, unread)


def test_assertions_inside_a_models_own_solution_are_no_suite(propose):
    solution = "def half(n):\n    assert n >= 0\n    return n // 2\n"
    _, _, samples = propose(HALF, fenced(solution), fenced(f"{solution}assert half(2) == 1"), ask="assertions")
    assert [sample["outcome"] for sample in samples] == ["unreadable", "usable"]


def test_loops_in_a_reply_are_followed_only_so_far(propose):
    loops = "".join(f"{'    ' * depth}for x{depth} in digits:\n" for depth in range(12))
    _, [row], _ = propose(PAIR, fenced(f"digits = {[*range(10)]}\n{loops}{'    ' * 12}f(x11)"))
    assert row["input_output"]["inputs"] == [[digit] for digit in range(10)]


def test_the_panel_gives_the_values_even_where_json_cannot_hold_the_arguments(propose, fresh):
    _, rows, _ = propose(PAIR, "assert f(3) == 99", "f((1, 2), {3: b'x'}) == 99\nf(set(), float('inf'))")
    plain, other = audited(PAIR, rows, fresh())
    assert (plain["input_output"]["outputs"], plain["model_written"]) == ([[3, 1]], True)
    assert other["test"].splitlines()[0] == "assert f((1, 2), {3: b'x'}) == [(1, 2), {3: b'x'}]"
    assert [case["action"] for case in other["cases"]] == ["rewritten"] * 2


def test_inputs_and_pairs_for_standard_input(propose, fresh):
    reply = "```input\n5 5\n```\n```output\n99\n```\nNext input:\n```\n2 2\n```\nExpected output:\n```\n4\n```\n"
    reply += "```python\nprint(1)\n```\n```text\nInput:\n0 0\nOutput: 98\n```\n```input\n7"
    _, rows, _ = propose(ADD, reply)
    assert rows[0]["input_output"] == {"inputs": ["5 5\n", "2 2\n", "0 0\n"]}
    assert audited(ADD, rows, fresh())[0]["input_output"]["outputs"] == ["10\n", "4\n", "0\n"]
    assert propose(ADD, reply, ask="assertions")[1][0]["input_output"]["outputs"] == ["99\n", "4\n", "98\n"]


@pytest.mark.parametrize("ask", ["inputs", "generator", "property", "contract", "assertions", "programs"])
def test_no_answer_is_shown_and_no_reply_goes_uncounted(propose, ask):
    proposer = Scripted("", Reply("Well,", "cut_off"), Reply("I won't.", "refused"), "That's hard to say.")
    result, rows, samples = propose(HALF, proposer=proposer, samples=4, ask=ask)
    shown = proposer.requests[0].messages[0]["content"]
    assert ("rounded down" in shown, "SECRET" in shown, "38888" in shown) == (True, False, False)
    assert [sample["outcome"] for sample in samples] == ["empty", "cut_off", "refused", "unreadable"]
    assert sum(result.summary["outcomes"].values()) == 4
    assert result.summary["written"] == (4 if ask == "programs" else 0)
    assert rows == [HALF] if ask == "contract" else len(rows) == result.summary["written"]


def test_programs_and_assertions_are_read_by_the_other_commands(propose, fresh):
    _, programs, _ = propose(HALF, fenced("def half(n):\n    return n >> 1"), "", ask="programs")
    graded = keyvet.grade([HALF], programs=programs, out=fresh(), options=QUICK)
    assert graded.summary["verdicts"] == {"pass": 1, "fail": 1, "none": 0}
    cut = Reply("```python\nassert half(8) == 4\nassert half(9) == 5\nassert half(1", "cut_off")
    [suite] = audited(HALF, propose(HALF, cut, ask="assertions")[1], fresh())
    assert [case["diagnosis"] for case in suite["cases"]] == ["sound", "disputed", "broken"]


def test_a_generator_is_run_seeded_and_in_the_sandbox(propose, tmp_path):
    good = fenced("def generate(rng):\n    return (rng.randrange(1000), random.choice('ab'))\nprint(f(*generate(1)))")
    writes = fenced(f"def generate(rng):\n    open({str(tmp_path / 'mark')!r}, 'w')\n    return (1,)")
    endless, misfit = (fenced(f"def generate(rng):\n    {body}") for body in ("while 1: pass", "return 1, 2, 3"))
    _, rows, samples = propose(PAIR, good, good, writes, endless, misfit, ask="generator", count=4)
    first, second = (row["input_output"]["inputs"] for row in rows)
    assert (len(first), first != second) == (4, True)
    assert propose(PAIR, good, ask="generator", count=4)[1] == rows[:1]
    assert [sample["why"].split()[1:3] for sample in samples[2:]] == [
        ["met", "PermissionError"],
        ["did", "not"],
        ["gave", "nothing"],
    ]
    assert not (tmp_path / "mark").exists()
    script = fenced("def generate(rng):\n    return '1 2'")
    assert propose(ADD, script, ask="generator")[1][0]["input_output"] == {"inputs": ["1 2\n"]}


def test_a_property_becomes_a_suite_for_the_audit_to_vet(propose, fresh):
    reply = "def holds(result, n):\n    return 2 * result == n\n\ndef generate(rng):\n    return (rng.choice([5]),)"
    _, rows, samples = propose(HALF, fenced(reply), fenced("def holds(result):\n    return result"), ask="property")
    assert [sample["outcome"] for sample in samples] == ["usable", "rejected"]
    [suite] = audited(HALF, rows, fresh())
    assert {case["source"]: case["diagnosis"] for case in suite["cases"]} == {
        "assert holds(half(4), 4)": "sound",
        "assert holds(half(5), 5)": "disputed",
    }


def test_a_contract_must_accept_the_examples_and_refuse_something(propose, fresh):
    wrapped = "import math\ndef check(n):\n    assert math.floor(n) >= 0\n    return True\nn = 3\nassert half(n) == 99"
    replies = {
        "assert n > 5": "it refuses the example 4 (AssertionError)",
        "assert n is n": "it refuses none of 10 odd inputs, so it says nothing",
        "assert n > least": "it is broken by the example 4 (NameError)",
        "while n: assert n": "it does not end on the example 4",
        "assert half(4) == 2": "it has no assertion over the parameters",
        "def big(x):\n    assert x > 9\nn = int(n)\nbig(n)": "it refuses the example 4 (AssertionError)",
        "assert n == 4": "",
        wrapped: "",
    }
    _, [task], samples = propose(HALF, *map(fenced, replies), ask="contract")
    assert [sample["why"] for sample in samples] == [*replies.values()]
    assert [(each["own_inputs_refused"], each["written"]) for each in samples[-2:]] == [(2, False), (0, True)]
    contract = "# model-written by toy\nimport math\nassert math.floor(n) >= 0"
    assert task == HALF | {"contract": contract, "contract_author": "toy"}
    [suite] = audited(task, [{"task_id": "half", "test": "assert half(-2) == -1\nassert half(2) == 1"}], fresh())
    assert [case["diagnosis"] for case in suite["cases"]] == ["invalid_input", "sound"]


def test_tasks_keep_their_own_layout_and_contracts(propose, tmp_path):
    tasks = {
        "mine": {"prompt": HALF["prompt"], "rule": "assert n < 9"},
        "bad": {"prompt": 5},
        "no example": {"prompt": PAIR["prompt"]},
        "prose": {"text": "Halve it.", "code": "def half(n): return n // 2", "test_list": ["assert half(4) == 2"]},
        "add": {"prompt": ADD["prompt"]},
    }
    (tmp_path / "given.json").write_text(json.dumps(tasks))
    reply = fenced("assert n >= 0") + fenced("def validate(text):\n    return len(text.split()) == 2")
    options = Options(jobs=1, isolation="landlock", skip_bad_rows=True, fields={"contract": "rule"})
    result, rows, samples = propose(tmp_path / "given.json", reply, ask="contract", options=options)
    assert [each.get("examples_from", each["outcome"]) for each in samples] == ["skipped", "skipped", "suite", "text"]
    assert rows[:2] == [tasks[name] | {"task_id": name} for name in ("mine", "no example")]
    assert (rows[2]["contract"], rows[3]["validator_author"]) == ("# model-written by toy\nassert n >= 0", "toy")
    assert result.summary["spent"]["calls"] == 2


def test_the_users_own_template_is_filled_in(propose):
    proposer = Scripted("half(1)")
    propose(HALF, proposer=proposer, samples=1, count=3, prompt="$task_id: {$count} of $signature, $$5 or $5")
    assert proposer.requests[0].messages[0]["content"] == "half: {3} of half(n), $5 or $5"
    for prompt, said in (("$prompt $canonical_solution", "only \\$prompt"), ("Test it.", "same for every task")):
        with pytest.raises(InputError, match=said):
            propose(HALF, "", prompt=prompt)


def test_the_budget_is_spread_over_the_tasks_and_holds_across_runs(propose, tmp_path):
    replies, out = ("half(1) f(1)", "half(2) f(2)"), tmp_path / "out"
    for new_calls in (3, 0):
        result, _, samples = propose([HALF, PAIR], *replies, out=out, budget=Budget(calls=3))
        assert [sample["outcome"] for sample in samples] == ["usable", "usable", "usable", "unasked"]
        assert (result.summary["ran_out_of"], result.summary["spent"]["new_calls"]) == ("calls", new_calls)
    assert propose([HALF, PAIR], *replies, out=out)[0].summary["spent"]["new_calls"] == 1


def test_requests_made_at_once_resume_after_an_error_and_replay_to_the_same_bytes(propose, tmp_path):
    together = threading.Barrier(3, timeout=30)

    class Crowded(Scripted):
        def propose(self, request):
            together.wait()
            return super().propose(request)

    replies, first = ["half(1)", "half(2)", "half(3)"], tmp_path / "first"
    with pytest.raises(ProposerError, match="down"):
        propose(HALF, *replies, proposer=Crowded(ProposerError("down"), *replies[1:]), concurrency=3, out=first)
    assert propose(HALF, *replies, out=first)[0].summary["spent"]["new_calls"] == 1
    again, rows, _ = propose(HALF, *replies, proposer=Recording(first), budget=Budget(tokens=1))
    assert [row["input_output"]["inputs"] for row in rows] == [[[1]], [[2]], [[3]]]
    for name in ("suites.jsonl", "samples.jsonl"):
        assert (again.out / name).read_bytes() == (first / name).read_bytes()


@pytest.mark.parametrize(
    ("budget", "left"), [(Budget(calls=4), [None] * 4), (Budget(tokens=100), [100, 100, 100, 90, 70])]
)
def test_the_order_in_which_calls_end_changes_neither_the_spending_nor_the_record(propose, budget, left):
    costs = [10, 20, 80, 5, 5, 5, 5]
    replies = [Reply(f"half({at})", prompt_tokens=1, reply_tokens=cost - 1) for at, cost in enumerate(costs)]
    runs = []
    for is_reordered in (False, True):
        scripted = Scripted(*replies)
        proposer = Reordering(scripted, 3) if is_reordered else scripted
        result, rows, samples = propose(HALF, *replies, proposer=proposer, budget=budget, concurrency=3)
        assert [each.max_tokens for each in sorted(scripted.requests, key=lambda each: each.number)] == left
        runs.append((rows, samples, result.summary["spent"]["tokens"], untimed_record(result.out)))
    assert runs[0] == runs[1]


def test_a_request_that_gets_no_reply_leaves_its_call_to_a_later_one(propose):
    replies = [None, "half(1)", "half(2)", "half(3)"]
    proposer = Reordering(Scripted(*replies), 2)
    _, _, samples = propose(HALF, *replies, proposer=proposer, budget=Budget(calls=2), concurrency=4)
    assert [sample["outcome"] for sample in samples] == ["unasked", "usable", "usable", "unasked"]


def test_sorting_a_record_leaves_another_proposers_replies_in_place(propose, tmp_path):
    propose(HALF, "half(1)", "half(2)", out=tmp_path)
    other = Reordering(Scripted("half(3)", "half(4)", model="other"), 2)
    propose(HALF, "", "", proposer=other, concurrency=2, out=tmp_path)
    assert [row["reply"]["text"] for row in untimed_record(tmp_path)] == [f"half({n})" for n in (1, 2, 3, 4)]


def test_nothing_of_the_users_is_replaced(propose, tmp_path):
    write_rows(tmp_path / "suites.jsonl", [HALF])
    with pytest.raises(InputError, match="did not write"):
        propose(HALF, "half(1)", out=tmp_path)
    with pytest.raises(InputError, match="did not write"):
        keyvet.harden([HALF], inputs=tmp_path / "suites.jsonl", out=tmp_path, options=QUICK)
    assert read_rows(tmp_path / "suites.jsonl") == [HALF]


def test_a_killed_run_resumes_and_ends_with_a_command_that_works(tmp_path):
    write_rows(tmp_path / "my tasks.jsonl", [HALF])
    (tmp_path / "model.sh").write_text(
        'echo >> calls; [ "$(wc -l < calls)" = 2 ] && kill -9 $PPID; echo "half(1$KEYVET_NUMBER)"'
    )
    line = shlex.split("propose 'my tasks.jsonl' --command 'sh model.sh' --samples 2 --out out --isolation landlock")
    assert subprocess.run(command(*line), cwd=tmp_path, timeout=120, check=False).returncode == -signal.SIGKILL
    screen = cli(*line, cwd=tmp_path).stdout.splitlines()
    assert (screen[0], (tmp_path / "calls").read_text()) == ("Wrote 2 suites by model.sh, for 1 of 1 task", "\n" * 3)
    assert cli(*shlex.split(screen[-1].removeprefix("Next: keyvet ")), cwd=tmp_path).returncode == 0
    suites = read_rows(tmp_path / "out/audited/suites.jsonl")
    assert [suite["input_output"]["outputs"] for suite in suites] == [[5], [5]]


def test_harden_tries_supplied_inputs_like_its_own(propose, fresh):
    task = HALF | {"contract": "assert n >= 0"}
    programs = [
        {"task_id": "half", "label": "correct", "solution": "def half(n): return 0 if n == 13 else n >> 1"},
    ]
    _, rows, [sample] = propose(task, "half(4), half(-3), half(13), half(4321)")
    assert (sample["inputs"], sample["example_inputs"]) == (4, 1)
    rows.append({"task_id": "half", "test": "assert half(601) == 99\nassert half(1, 2) == 98"})
    result = keyvet.harden([task], programs=programs, inputs=rows, budget=0, out=fresh(), options=QUICK)
    [suite] = read_rows(result.out / "suites.jsonl")
    supplied = {case["source"] for case in suite["cases"] if case["origin"] == "supplied"}
    assert supplied == {"assert half(4321) == 2160", "assert half(601) == 300"}
    fates = {"given": 6, "unfit": 1, "untried": 0, "known": 1, "invalid": 1, "unagreed": 1, "agreed": 2, "chosen": 2}
    assert result.summary["supplied"] == suite["supplied"] == fates
    assert result.summary["certificate"]["inputs"]["inputs"]["rows_sha256"]
    with pytest.raises(InputError, match=r"inputs, row 1: .* no task has that id"):
        keyvet.harden([task], inputs=[{"task_id": "other", "test": ""}], out=fresh(), options=QUICK)


def test_with_no_validator_a_supplied_input_must_look_like_the_vetted_ones(fresh):
    rows = [{"task_id": "add", "input_output": {"inputs": ["2 3\n", "50 1\n", "-2 3\n", "1 2 3 4\n5\n"]}}]
    supplied = keyvet.harden([ADD], inputs=rows, budget=0, out=fresh(), options=QUICK).summary["supplied"]
    assert (supplied["invalid"], supplied["chosen"]) == (2, 2)
    bounded = ADD | {"prompt": f"The input is two integers a and b (1 <= a, b <= 9). {ADD['prompt']}"}
    supplied = keyvet.harden([bounded], inputs=rows, budget=0, out=fresh(), options=QUICK).summary["supplied"]
    assert (supplied["invalid"], supplied["chosen"]) == (3, 1)


def test_results_that_rest_on_a_models_contract_say_so(propose, fresh):
    _, tasks, _ = propose(HALF, "assert n >= 0", ask="contract")
    suites = [{"task_id": "half", "test": "assert half(-2) == -1\nassert half(2) == 1"}]
    out = keyvet.audit(tasks, suites=suites, out=fresh(), options=QUICK).out
    assert "model-written contract" in read_rows(out / "suites.jsonl")[0]["cases"][0]["why"]
    for name in ("summary.json", "panels.jsonl", "report.html"):
        assert "a contract that a model wrote" in (out / name).read_text()


def test_verify_runs_supplied_inputs_again(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [HALF])
    inputs = write_rows(tmp_path / "inputs.jsonl", [{"task_id": "half", "test": "half(9)"}])
    out = keyvet.harden(tasks, inputs=inputs, budget=0, out=tmp_path / "out", options=QUICK).out
    assert keyvet.verify(out, options=QUICK).summary["drift"] == []
    drift = keyvet.verify(out, inputs=[{"task_id": "half", "test": "half(8)"}], options=QUICK).summary["drift"]
    assert drift[0] == {"kind": "input", "name": "inputs", "detail": "its rows were changed"}


@pytest.mark.parametrize("name", ["samples.jsonl", "summary.json"])
def test_a_users_file_with_the_name_of_a_result_is_kept(propose, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"{name}, which 'propose' did not write"):
        propose(HALF, "half(1)", out=tmp_path)


def test_a_folders_record_gives_no_right_to_other_files(propose, tmp_path):
    propose(HALF, "half(1)", out=tmp_path)
    (tmp_path / "programs.jsonl").write_text("mine")
    with pytest.raises(InputError, match=r"programs\.jsonl, which 'propose' did not write"):
        propose(HALF, "half(1)", out=tmp_path, ask="programs")
