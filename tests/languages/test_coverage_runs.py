"""Runs with coverage give the same replies whether those are gathered or sent one at a time."""

import marshal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keyvet._core.cache import Cache
from keyvet._core.limits import Limits
from keyvet._languages.coverage import CoverageProgram
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.runner.coverage import CoverageRunner
from keyvet._sandbox.isolation import Isolation
from keyvet._sandbox.sandbox import Sandbox, choose_layers

STATELESS = """
def f(way, n):
    if way == "loop":
        while n > 1: pass
    if way == "raise":
        return 1 // n
    if way == "text":
        return "a\\n" * 1000 * n
    if way == "hang":
        return 9 ** 999999999
    return [each for each in range(n) if each % 2]
"""
calls = st.tuples(st.sampled_from(["loop", "raise", "text", "list"]), st.integers(0, 3))


@pytest.fixture(scope="module")
def run():
    with Sandbox(choose_layers(Isolation.AUTO, Limits()), Limits()) as sandbox, Cache(None) as cache:
        runner = CoverageRunner(sandbox, cache)

        def replies(source, inputs, patience=0):
            return runner.run(CoverageProgram(source, "f", True), list(map(marshal.dumps, inputs)), 500, patience)

        yield replies
        runner.close()


@settings(max_examples=30)
@given(st.lists(calls, max_size=12), st.integers(0, 3))
@example([("list", 3), ("text", 1), ("raise", 0)] * 150, 0)
@example([("list", 3), ("loop", 2), ("hang", 0), ("raise", 0), ("loop", 3), ("list", 2)], 3)
def test_gathered_replies_are_those_of_single_runs(run, inputs, patience):
    with_state = STATELESS + "state = []\n"
    assert analysis_of(STATELESS).stateless and not analysis_of(with_state).stateless
    assert run(STATELESS, inputs, patience) == run(with_state, inputs, patience)


def test_only_the_input_that_hangs_is_blamed(run):
    replies = run(STATELESS, [("list", 2), ("hang", 0), ("list", 4)])
    assert [(each.is_costly, each.value) for each in replies] == [(False, b"[1]"), (True, b""), (False, b"[1,3]")]


def test_the_name_of_an_exception_cannot_pass_for_more_replies(run):
    [reply] = run("def f(): raise type('a\\nr\\n1\\n\\n2', (Exception,), {})", [()])
    assert not reply.returned and reply.value.startswith(b"a r")
