"""The validators and generators that `keyvet propose` asks for, and how `harden --inputs` reads them."""

from contextlib import closing

import pytest

import keyvet
from keyvet import InputError, Options
from keyvet._datasets.dataset import read_dataset
from keyvet._hardening.supplied import read_supplied
from keyvet.proposers import Reply
from tests.contests import ADD, SUMS, write_package
from tests.helpers import read_rows
from tests.models.helpers import Scripted

QUICK = Options(jobs=1, isolation="landlock")
ROW = {"task_id": "sum", "prompt": "Add two numbers.", "input_output": SUMS, "canonical_solution": ADD}
PACKAGE = {
    "problem_statement/problem.en.tex": "Add two numbers.",
    "submissions/accepted/add.py": ADD,
    "data/secret/long.in": "7" * 2000 + " 0\n",
    "data/secret/long.ans": "7" * 2000 + "\n",
}
TWO_NUMBERS = "a, b = map(int, input().split())\n"
SEEDED = "seed, size = input().split()\n"


def fenced(source):
    return f"Here it is:\n\n```python\n{source}```\n"


def propose(tasks, ask, out, *replies):
    """The written rows, the outcome and reason of each sample, and the first prompt."""
    model = Scripted(*replies)
    result = keyvet.propose(tasks, proposer=model, ask=ask, samples=len(replies), out=out, options=QUICK)
    samples = [(row["outcome"], row["why"]) for row in read_rows(result.out / "samples.jsonl")]
    prompt = model.requests[0].messages[0]["content"] if model.requests else None
    return read_rows(result.out / result.summary["file"]), samples, prompt


def test_a_validator_must_accept_every_test_and_refuse_garbage(tmp_path):
    replies = [
        fenced(f"def validate():\n    {TWO_NUMBERS}    exit(42)\nvalidate()\n"),
        fenced(f"{TWO_NUMBERS}assert b >= 0\n"),
        fenced("import sys\nsys.stdin.read()\n"),
        fenced("assert input()\n"),
        fenced(f"try:\n    {TWO_NUMBERS}except Exception:\n    sys.exit(1)\n"),
        "I would rather not say.",
        Reply(fenced(TWO_NUMBERS), "cut_off"),
    ]
    [row], samples, prompt = propose([ROW], "validators", tmp_path, *replies)
    assert [(outcome, why.partition(" (")[0]) for outcome, why in samples] == [
        ("usable", ""),
        ("rejected", r"it refuses the test '10 -3\n'"),
        ("rejected", "it accepts an empty input"),
        ("rejected", "it accepts an unrelated text"),
        ("rejected", "it fails on an empty input"),
        ("unreadable", "it has no Python script that compiles"),
        ("cut_off", ""),
    ]
    assert row.pop("validator").startswith("# model-written by toy\ndef validate_stdin():")
    assert row == {"task_id": "sum", "author": "toy", "model_written": True, "asked_for": "validators"}
    assert "10 -3" not in prompt


def test_a_generator_must_print_something(tmp_path):
    sources = ["print(seed, 1)", "assert size != 'large'\nprint(1, 2)", "print()", "print(1, 2)\nexit(3)"]
    rows, samples, _ = propose([ROW], "generators", tmp_path, *(fenced(f"{SEEDED}{each}\n") for each in sources))
    assert [(outcome, why.partition(" (")[0]) for outcome, why in samples] == [
        ("usable", ""),
        ("usable", "it fails for the size large"),
        ("rejected", "it prints nothing for the size small"),
        ("rejected", "it fails for the size small"),
    ]
    assert [row["generator"] for row in rows] == [f"# model-written by toy\n{SEEDED}{each}\n" for each in sources[:2]]


def test_a_model_sees_only_the_statement_and_samples_of_a_package(tmp_path):
    package = write_package(tmp_path / "sum", PACKAGE)
    replies = fenced(TWO_NUMBERS), fenced(f"{TWO_NUMBERS}assert a < 100\n")
    rows, samples, prompt = propose(package, "validators", tmp_path / "out", *replies)
    assert "\n\nAdd two numbers.\n\nSample Input 1\n2 2\n\nSample Output 1\n4\n\nDo not solve it." in prompt
    assert len(rows) == 1 and samples[1][1].startswith("it refuses the test secret/long ")
    with pytest.raises(InputError, match="use --ask validators"):
        propose(package, "contract", tmp_path / "other", "")


def test_the_inputs_proposed_for_a_package_get_their_outputs_from_an_audit(tmp_path):
    package = write_package(tmp_path / "sum", PACKAGE)
    rows, _, _ = propose(package, "inputs", tmp_path / "out", "```input\n3 4\n```")
    result = keyvet.audit(package, suites=rows, out=tmp_path / "audited", options=QUICK)
    assert read_rows(result.out / "suites.jsonl")[0]["input_output"] == {"inputs": ["3 4\n"], "outputs": ["7\n"]}


def test_no_script_is_asked_for_where_none_could_be_used(tmp_path):
    tasks = [{"task_id": "f", "prompt": "def f(x): ...", "entry_point": "f"}, {"task_id": "s", "prompt": "Read stdin."}]
    rows, samples, prompt = propose(tasks, "validators", tmp_path, "")
    assert (rows, prompt, [outcome for outcome, _ in samples]) == ([], None, ["skipped"] * 2)


def test_scripts_and_suites_are_read_from_one_file():
    rows = [
        {"task_id": "sum", "validator": TWO_NUMBERS},
        {"task_id": "sum", "generator": SEEDED},
        {"task_id": "sum", "generator": SEEDED},
        {"task_id": "sum", "input_output": {"inputs": ["1 1\n"]}, "generator": "def generate(rng): ..."},
    ]
    with closing(read_dataset([ROW], None, None)) as dataset:
        supplied = read_supplied(rows, dataset, False).by_task["sum"]
        assert (len(supplied.suites), supplied.validators, supplied.generators) == (1, [TWO_NUMBERS], [SEEDED])
        with pytest.raises(InputError, match="does not compile"):
            read_supplied([{"task_id": "sum", "validator": "int main() {}"}], dataset, False)
