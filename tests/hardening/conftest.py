"""The fixture that hardens one task."""

import pytest

import keyvet
from tests.hardening.helpers import rows_for
from tests.helpers import read_rows


@pytest.fixture
def harden(fresh):
    """The row of one task's hardened suite, with the output folder and the summary."""

    def run(suites, references, wrong=(), settings=None, **task):
        rows = rows_for(suites, references, wrong, **task)
        result = keyvet.harden(rows.pop("tasks"), **rows, out=fresh(), **{"budget": 300, **(settings or {})})
        [row] = read_rows(result.out / "suites.jsonl")
        return row | {"out": result.out, "summary": result.summary}

    return run
