"""Replies in the forms that models give, as a study reads them."""

import pytest

from keyvet._studies.answers import ItemReader, verdict_in
from keyvet._studies.assertions import assertions_in
from keyvet._studies.cases import _records_in
from keyvet._studies.design import Arm, Records
from keyvet._studies.refusals import unasked_reasoning

NUMBERS, WORDS = ItemReader(range(1, 13)), ItemReader(["level", "café", "a[0]", "moon"])


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("9 / 3 leaves no remainder, so yes.", True),
        ("No remainder is left. **Yes**", True),
        ("Is it odd? Yes. Is it prime? No.", False),
        ("Yes and then again... The answer is: no", False),
        ("No, though for 9 it would be yes.", False),
        ("no it does not", False),
        ("Answer yes or no.", None),
        ("There is no way to tell", None),
    ],
)
def test_a_verdict(answer, verdict):
    assert verdict_in(answer) is verdict


@pytest.mark.parametrize(
    ("reader", "answer", "items"),
    [
        (NUMBERS, "```json\n[3, 6]\n```\nAll lie in [1, 12].", [3, 6]),
        (NUMBERS, "Candidates: [1, 2, 3]\nAnswer: [3.0, 6, 4.5, 15", [3, 6, 15]),
        (NUMBERS, "[\n  3, // 3 * 1\n  6 // 3 * 2\n]", [3, 6]),
        (NUMBERS, "From 1 to 12 they are 3, 6, and 9.", [3, 6, 9]),
        (NUMBERS, "Of 1 to 12:\n1. **3** (3 x 1)\n2. 6", [3, 6]),
        (NUMBERS, "3\n6\n9", [3, 6, 9]),
        (NUMBERS, "[]", []),
        (NUMBERS, "I cannot say.", None),
        (WORDS, '["Level", "caf\\u00e9", "a[0]", "sun"]', ["level", "café", "a[0]", "sun"]),
    ],
)
def test_a_list(reader, answer, items):
    assert reader.list_in(answer) == items


@pytest.mark.parametrize(
    ("reader", "answer", "review"),
    [
        (NUMBERS, "**REMOVE:**\n```json\n[4]\n```\n\n**ADD:**\n\n- 6\n- 9\n\nSo 2 were missing.", ({4}, {6, 9}, True)),
        (NUMBERS, "REMOVE: none ADD: 3", (set(), {3}, True)),
        (NUMBERS, "REMOVE: []\n\nADD: []\n\nThe key [3, 6] is right.", (set(), set(), True)),
        (NUMBERS, '{"remove": [4], "add": []}', ({4}, set(), True)),
        (NUMBERS, "Answer in two lines, REMOVE: and ADD:, each followed by a list.", (set(), set(), False)),
        (WORDS, "REMOVE: moon, as it is wrong\nADD: Nothing to add", ({"moon"}, set(), True)),
    ],
)
def test_a_review(reader, answer, review):
    assert reader.review_in(answer) == review


@pytest.mark.parametrize(
    "answer",
    [
        '{"records": [A, B], "notes": [{"on": "zero"}]}',
        "Small:\n```json\n[A]\n```\nLarge:\n```json\n[B]\n```",
        '[{"group": "g", "records": [A, B]}]',
        '{"records": [A, B, {"x',
        "A\nB",
    ],
)
def test_records(answer):
    text = answer.replace("A", '{"x": 0, "y": 0}').replace("B", '{"x": 5, "y": 1}')
    assert _records_in(text, Records(input="x", label="y")) == [{"x": 0, "y": 0}, {"x": 5, "y": 1}]


@pytest.mark.parametrize(
    "line",
    [
        "1. assert f(1) == 2",
        "- `assert f(1) == 2` checks one",
        "def test():\n    assert f(1) == 2, 'why'",
        "        self.assertEqual(f(1), 2, 'why')",
    ],
)
def test_assertions(line):
    assert list(assertions_in(f"Here's one:\n{line}\n")) == ["assert f(1) == 2"]


@pytest.mark.parametrize(
    ("reply", "is_refused"),
    [("<think>hm", True), ("hm\n</think>\nyes", True), ("<think>\n\n</think>yes", False), ("Drop `</think>`.", False)],
)
def test_reasoning_that_was_not_asked_for(reply, is_refused):
    assert bool(unasked_reasoning(Arm(name="a", reasoning=False, temperature=1), reply)) == is_refused
