"""The rules that are read from a task's text, and the trees that are made."""

import pytest

from keyvet._generation.argument_rules import Parameter, read_rules
from keyvet._generation.trees import Tree

CONSTRAINTS = """Find the k-th pair.

Constraints:

2 <= nums.length <= 10^4
-50 <= nums[i] <= 50
1 <= k <= nums.length
"""


def rules_of(text, names, *sure):
    parameters = [Parameter(name, f".{position}") for position, name in enumerate(names.split())]
    return read_rules(text, parameters, list(sure), list(sure))


@pytest.mark.parametrize(
    ("text", "names", "sure", "inside", "outside"),
    [
        (CONSTRAINTS, "nums k", ([1, 2, 3], 2), ([-50, 50], 2), [([1], 1), ([1, 51], 1), ([1, 2], 3), ([1, 2], 0)]),
        ("Given a non-empty list xs, add it up.", "xs", ([1, 2],), ([-4],), [([],)]),
        ("Given a positive integer n, halve it.", "n", (4,), (1,), [(0,), (-2,)]),
        (
            "You are given a sorted list xs of distinct integers.",
            "xs",
            ([1, 5],),
            ([2, 3, 9],),
            [([2, 2],), ([2, 9, 3],)],
        ),
        ("Constraints:\ns consists of lowercase English letters.", "s", ("ab",), ("zq",), [("aB",), ("a1",)]),
    ],
)
def test_a_stated_rule_keeps_inputs_out(text, names, sure, inside, outside):
    rules = rules_of(text, names, sure)
    assert rules.allows(inside)
    assert [each for each in outside if rules.allows(each)] == []


def test_a_rule_that_an_example_breaks_was_misread():
    assert rules_of("Given a positive integer n, halve it.", "n", (4,), (-2,)).allows((-7,))


def test_a_condition_of_the_answer_is_no_rule():
    assert rules_of("Check whether the list xs is sorted.", "xs", ([1, 2],)).allows(([2, 9, 3],))


def test_a_demand_that_is_in_no_rule_is_noticed():
    assert rules_of(CONSTRAINTS, "nums k", ([1, 2, 3], 2)).unread == []
    [sentence] = rules_of(CONSTRAINTS + "Only one valid answer exists.\n", "nums k", ([1, 2, 3], 2)).unread
    assert "one valid answer" in sentence


@pytest.mark.parametrize(
    ("levels", "shapes"),
    [
        ([2, 1, 3], {"search_tree", "balanced", "complete", "full", "perfect"}),
        ([1, None, 2, None, 3], {"search_tree"}),
        ([5, 1, 6, None, None, 4, 7], {"balanced", "full"}),
        ([1, 2], {"balanced", "complete"}),
    ],
)
def test_a_tree_knows_its_shape(levels, shapes):
    tree = Tree.from_levels(levels)
    every = ("search_tree", "balanced", "complete", "full", "perfect")
    assert {shape for shape in every if getattr(tree, f"is_{shape}")} == shapes
    assert len(tree) == sum(value is not None for value in levels)
