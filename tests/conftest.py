"""Fixtures that every test can use."""

from itertools import count

import pytest
from hypothesis import settings

import keyvet
from tests.helpers import DOUBLE, code, read_rows

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def fresh(tmp_path):
    numbers = count()
    return lambda: tmp_path / f"out{next(numbers)}"


@pytest.fixture
def grade(fresh):
    """The verdict row of one program on one suite."""

    def run(test, solution, options=None, **task):
        result = keyvet.grade(
            [{"task_id": "t", "entry_point": "f", **task}],
            suites=[{"task_id": "t", "test": code(test)}],
            programs=[{"task_id": "t", "solution": code(solution)}],
            out=fresh(),
            options=options,
        )
        [row] = read_rows(result.out / "verdicts.jsonl")
        return row

    return run


@pytest.fixture
def audit(fresh):
    """The written row of one suite, given the trusted programs."""

    def run(test, references=DOUBLE, options=None, **task):
        canonical, *others = map(code, references)
        result = keyvet.audit(
            [{"task_id": "t", "entry_point": "f", "canonical_solution": canonical, **task}],
            suites=[{"task_id": "t", "test": code(test)}],
            programs=[{"task_id": "t", "solution": source, "label": "correct"} for source in others] or None,
            out=fresh(),
            options=options,
        )
        [row] = read_rows(result.out / "suites.jsonl")
        return row | {"diagnoses": [case["diagnosis"] for case in row["cases"]]}

    return run
