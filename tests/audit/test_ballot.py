"""The rules of a consensus."""

import operator
from collections import Counter

from keyvet._audit.ballot import ProgramOutputs, count
from keyvet._core.tasks import Program

INPUTS = range(20)


def agreeing(*readings):
    """Each reading has the inputs on which a program leaves the tests' answer: with its own, or None if it raises."""
    ballots = []
    for number, reading in enumerate(readings):
        answers = {given: answer for given in INPUTS if (answer := reading.get(given, b"0"))}
        passed = Counter(given for given, answer in answers.items() if answer == b"0")
        ballots.append(ProgramOutputs(Program(number, ""), answers, passed))
    return [program.program_id for program in count(ballots, Counter(INPUTS), 0, operator.eq).agreeing]


def test_a_lone_member_that_a_test_and_the_rest_contradict_is_put_out():
    assert agreeing({}, {}, {}, {7: b"1"}) == [0, 1, 2]


def test_it_stays_if_it_raises_or_if_the_rest_are_few():
    assert agreeing({}, {}, {}, {7: None}) == [0, 1, 2, 3]
    assert agreeing({}, {}, {7: b"1"}) == [0, 1, 2]


def test_a_sizeable_minority_is_heard():
    other = dict.fromkeys(range(3), b"1")
    assert agreeing({}, {}, {}, {}, other, other, other) == [0, 1, 2, 3, 4, 5, 6]
    assert agreeing({}, {}, {}, {}, other, other) == [0, 1, 2, 3]


def test_inputs_that_most_programs_raise_on_give_no_lead_to_one_that_answers():
    raising = dict.fromkeys(range(8))
    assert agreeing({}, raising, raising) == [0, 1, 2]
