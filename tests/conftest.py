"""Fixtures that every test can use."""

import os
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


@pytest.fixture(scope="session", autouse=True)
def own_build_cache(tmp_path_factory):
    """Keeps the tests' builds out of the user's cache. The workers of one test run share theirs."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        yield
