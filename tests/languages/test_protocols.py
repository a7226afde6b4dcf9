"""Toy languages, defined here, are graded and audited through the protocols alone.

Their programs only say how long they took, so the rules for time limits are tested with no clock.
"""

import ast
import hashlib
import operator

import pytest

from keyvet._audit.batch import audit_suites, choose_panel
from keyvet._audit.panel import Trust
from keyvet._core.cache import Cache
from keyvet._core.limits import Limits
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._core.pair_rules import Rules
from keyvet._core.tasks import Code, Label, Package, Pairs, Program, Suite, Task
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import failing_case, ruling_on
from keyvet._languages import registry
from keyvet._languages.protocols import Language
from keyvet._languages.python.runner.encoding import encode_text
from keyvet._sandbox.sandbox import Sandbox, layers_named

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
# Each prints twice the number that it reads.
DOUBLERS = ["read 2 *", "2 read *", "read 4 * 2 /"]
PAIRS = Pairs(["1\n", "2\n", "3\n", "10\n"], ["2\n", "4\n", "6\n", "20\n"])


class StackRunner:
    """Words work on a stack of integers, which is printed at the end.

    A word such as `wait:2,0.5` gives the seconds of the first run and of the second. The last stands for all later.
    """

    def __init__(self, source, language):
        self.environment = language.name
        self._words = [word for word in source.split() if not word.startswith("wait:")]
        self._times = [float(each) for word in source.split() if "wait:" in word for each in word[5:].split(",")] or [0]
        self._runs = language.runs

    def build(self):
        for word in self._words:
            if not (word.isdigit() or word in ("read", *OPERATORS)):
                return Outcome(OutcomeKind.SYNTAX_ERROR, f"unknown word {word}".encode())
        return Outcome(OutcomeKind.RETURNED)

    def run(self, given, limits, variant):
        self._runs.append(given.stdin)
        seconds = self._times.pop(0) if len(self._times) > 1 else self._times[0]
        if seconds > limits.cpu_seconds:
            return Outcome(OutcomeKind.TIMEOUT, seconds=limits.cpu_seconds)
        numbers, stack = given.stdin.split(), []
        try:
            for word in self._words:
                if word in OPERATORS:
                    right = stack.pop()
                    stack.append(OPERATORS[word](stack.pop(), right))
                else:
                    stack.append(int(numbers.pop(0) if word == "read" else word))
        except (IndexError, ValueError, ZeroDivisionError):
            return Outcome(OutcomeKind.CRASHED, b"exited with status 1")
        return Outcome(OutcomeKind.RETURNED, encode_text(" ".join(map(str, stack)) + "\n"), seconds)


class Stack(Language):
    def __init__(self, name, slowness):
        self.name, self.slowness, self.runs = name, slowness, []

    def fingerprint(self, source, entry_point):
        return hashlib.sha256(" ".join(source.split()).encode()).hexdigest()

    def prepare(self, code, sandbox, texts):
        return StackRunner(code.source, self)


def fast(source):
    return Code(source, "fast")


def taking(seconds, language="fast"):
    return Code(f"wait:{seconds} read 2 *", language)


@pytest.fixture
def executor_for(monkeypatch):
    """Makes executors for the toy languages, and checks afterwards that no Python was started or parsed."""
    parsed, parse = [], ast.parse
    for name, slowness in (("fast", 1), ("slow", 10)):
        monkeypatch.setitem(registry.LANGUAGES, name, Stack(name, slowness))
    with Sandbox(layers_named("auto"), Limits()) as sandbox, Cache(None) as cache:
        monkeypatch.setattr(ast, "parse", lambda source, *rest: parsed.append(source) or parse(source, *rest))
        yield lambda task, reference=None: Executor(sandbox, cache, task, reference)
        assert sandbox.children_started == 0
    assert [source for source in parsed if "read" in source] == []


@pytest.fixture
def verdict_of(executor_for):
    def run(code, **task):
        with executor_for(Task("t", **task)) as executor:
            plan = executor.plan(PAIRS)
            return ruling_on(plan, executor.grade(code, plan)).verdict

    return run


@pytest.mark.parametrize(
    ("source", "verdict", "reason"),
    [
        ("read 2 *", "pass", None),
        ("read 2 +", "fail", "wrong_answer"),
        ("read 0 /", "fail", "crashed"),
        ("read twice", "fail", "syntax_error"),
        ("wait:2 read 2 *", "fail", "timeout"),
    ],
)
def test_its_programs_get_verdicts(executor_for, source, verdict, reason):
    with executor_for(Task("t"), fast(DOUBLERS[0])) as executor:
        plan = executor.plan(PAIRS)
        assert ruling_on(plan, executor.grade(fast(source), plan))[:2] == (verdict, reason)


def test_a_failure_names_its_case(executor_for):
    with executor_for(Task("t")) as executor:
        plan = executor.plan(PAIRS)
        case = failing_case(plan, executor.grade(fast("read 1 +"), plan))
    assert (case["line"], case["input"], case["expected"], case["got"]) == (2, r"'2\n'", r"'4\n'", r"'3\n'")


def test_an_input_that_two_suites_hold_is_run_once(executor_for):
    with executor_for(Task("t")) as executor:
        plans = [executor.plan(PAIRS), executor.plan(Pairs(["2\n", "7\n"], ["4\n", "14\n"]))]
        executor.grade_all([fast(DOUBLERS[0])], plans, may_share=False)
    assert registry.LANGUAGES["fast"].runs == ["1\n", "2\n", "3\n", "10\n", "7\n"]


def test_a_panel_of_its_programs_repairs_a_suite(executor_for):
    sources = [*DOUBLERS, "read   2 *"]
    trusted = [Program(f"p{at}", source, label=Label.CORRECT, language="fast") for at, source in enumerate(sources)]
    suite = Suite("s", "", pairs=Pairs([*PAIRS.inputs, "5\n", "five\n"], [*PAIRS.outputs, "11\n", "ten\n"]))
    with executor_for(Task("t", suites=[suite], programs=trusted)) as executor:
        audited, _ = audit_suites(*choose_panel(executor, False, Trust()), may_share=False)
    [suite] = audited.suites
    assert (audited.task.panel, audited.task.copies) == (["p0", "p1", "p2"], ["p3"])
    assert [case.diagnosis for case in suite.row.cases] == [*["sound"] * 4, "wrong_value", "invalid_input"]
    assert (suite.row.status, suite.outputs) == ("vetted", [*PAIRS.outputs, "10\n", None])


def test_a_panel_takes_a_program_in_a_new_language_first(executor_for):
    named = zip("abcd", [*DOUBLERS, "read 6 * 3 /"], ["fast", "fast", "fast", "slow"], strict=True)
    trusted = [Program(name, source, label=Label.CORRECT, language=language) for name, source, language in named]
    with executor_for(Task("t", suites=[Suite("s", "", pairs=PAIRS)], programs=trusted)) as executor:
        split, _ = choose_panel(executor, False, Trust())
    assert [member.program_id for member in split.panel] == ["a", "d", "b"]


def test_programs_that_agree_form_a_consensus(executor_for):
    programs = [Program(each, each, language="fast") for each in (*DOUBLERS, "read 1 +")]
    with executor_for(Task("t", suites=[Suite("s", "", pairs=PAIRS)], programs=programs)) as executor:
        split, _ = choose_panel(executor, True, Trust())
    assert [[each.source for each in side] for side in (split.panel, split.dissenting)] == [DOUBLERS, ["read 1 +"]]


def package(multiplier=5.0, resolution=1.0, **more):
    return Package("", True, multiplier, resolution, 0.0, **more)


@pytest.mark.parametrize(
    ("task", "language", "limit"),
    [
        ({}, "fast", 1),
        ({"timed": [taking(0.5)]}, "fast", 3),
        ({"timed": [taking(0.5), taking(0.7)], "package": package(2, 0.5)}, "fast", 1.5),
        # A slow language makes no room for a fast one.
        ({"timed": [taking(0.1), taking(2, "slow")], "package": package()}, "fast", 1),
        ({"timed": [taking(3, "slow")], "package": package()}, "fast", 2),
        # A fast language leaves room for a slow one.
        ({"timed": [taking(0.1), taking(2, "slow")], "package": package()}, "slow", 10),
        ({"timed": [taking(0.1)], "package": package()}, "slow", 5),
        ({"timed": [taking(0.8), taking(0.1, "slow")], "package": package()}, "slow", 4),
        # An accepted program that never ends sets no limit.
        ({"timed": [taking(0.3), taking(999)], "package": package()}, "fast", 2),
        # What the task states holds as it is.
        ({"timed": [taking(2)], "rules": Rules(time_limit=2.5)}, "fast", 2.5),
        ({"timed": [taking(0.1)], "rules": Rules(time_limit=0.5), "package": package()}, "slow", 0.5),
        ({"rules": Rules(time_limit=9), "package": package(time_limits={"fast": 2.0})}, "fast", 2),
    ],
)
def test_the_time_limit_of_a_language(verdict_of, task, language, limit):
    assert verdict_of(taking(limit * 0.99, language), **task) == "pass"
    assert verdict_of(taking(limit * 1.01, language), **task) == "fail"


@pytest.mark.parametrize(
    ("times", "verdict", "runs"), [("1.1,1.2,0.9", "pass", 6), ("1.1,1.1,1.1,0.9", "fail", 3), ("2,0.9", "fail", 1)]
)
def test_a_run_near_the_limit_is_repeated(verdict_of, times, verdict, runs):
    assert verdict_of(taking(times), rules=Rules(time_limit=1)) == verdict
    assert len(registry.LANGUAGES["fast"].runs) == runs


def test_accepted_programs_are_timed_only_once_a_program_runs_out_of_time(verdict_of):
    timed = [taking(2, "slow")]
    assert verdict_of(taking(0.5), timed=timed) == "pass"
    assert registry.LANGUAGES["slow"].runs == []


def test_a_contest_limits_each_case_and_not_their_sum(executor_for):
    many = Pairs([f"{n}\n" for n in range(100)], [f"{2 * n}\n" for n in range(100)])
    with executor_for(Task("t")) as executor:
        plan = executor.plan(many)
        assert ruling_on(plan, executor.grade(taking(0.9), plan)).verdict == "pass"
