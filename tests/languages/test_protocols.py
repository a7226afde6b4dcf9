"""A toy language, defined here, is graded and audited through the protocols alone."""

import ast
import hashlib
import operator

import pytest

from keyvet._audit.batch import audit_suites, choose_panel
from keyvet._audit.panel import Trust
from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._core.tasks import Label, Pairs, Program, Suite, Task
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import failing_case, ruling_on
from keyvet._languages.protocols import Language
from keyvet._sandbox.sandbox import Sandbox, layers_named

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
# Each prints twice the number that it reads.
DOUBLERS = ["read 2 *", "2 read *", "read 4 * 2 /"]
PAIRS = Pairs(["1\n", "2\n", "3\n", "10\n"], ["2\n", "4\n", "6\n", "20\n"])


class StackRunner:
    """Words work on a stack of integers, which is printed at the end. `wait` stands for two seconds of work."""

    environment = "stack 1.0"

    def __init__(self, source, runs):
        self._words = source.split()
        self._runs = runs

    def build(self):
        for word in self._words:
            if not (word.isdigit() or word in ("read", "wait", *OPERATORS)):
                return Outcome(OutcomeKind.SYNTAX_ERROR, f"unknown word {word}".encode())
        return Outcome(OutcomeKind.RETURNED)

    def run(self, stdin, limits, variant):
        self._runs.append(stdin)
        seconds = 2.0 * self._words.count("wait")
        if seconds > limits.cpu_seconds:
            return Outcome(OutcomeKind.TIMEOUT)
        numbers, stack = stdin.split(), []
        try:
            for word in self._words:
                if word in OPERATORS:
                    right = stack.pop()
                    stack.append(OPERATORS[word](stack.pop(), right))
                elif word != "wait":
                    stack.append(int(numbers.pop(0) if word == "read" else word))
        except (IndexError, ValueError, ZeroDivisionError):
            return Outcome(OutcomeKind.CRASHED, b"exited with status 1")
        return Outcome(OutcomeKind.RETURNED, " ".join(map(str, stack)).encode() + b"\n", seconds)


class Stack(Language):
    name = "stack"

    def __init__(self):
        self.runs = []

    def extract(self, reply, prompt, entry_point, is_script):
        return reply

    def fingerprint(self, source, entry_point):
        return hashlib.sha256(" ".join(source.split()).encode()).hexdigest()

    def prepare(self, source, sandbox):
        return StackRunner(source, self.runs)


@pytest.fixture
def executor_for(monkeypatch):
    """Makes executors for the toy language, and checks afterwards that no Python was started or parsed."""
    parsed, parse = [], ast.parse
    with Sandbox(layers_named("auto"), Limits()) as sandbox, Cache(None) as cache:
        monkeypatch.setattr(ast, "parse", lambda source, *rest: parsed.append(source) or parse(source, *rest))
        yield lambda task, reference=None: Executor(sandbox, cache, task, reference, Stack())
        assert sandbox.children_started == 0
    assert [source for source in parsed if "read" in source] == []


@pytest.mark.parametrize(
    ("source", "verdict", "reason"),
    [
        ("read 2 *", "pass", None),
        ("read 2 +", "fail", "wrong_answer"),
        ("read 0 /", "fail", "crashed"),
        ("read twice", "fail", "syntax_error"),
        ("wait read 2 *", "fail", "timeout"),
    ],
)
def test_its_programs_get_verdicts(executor_for, source, verdict, reason):
    with executor_for(Task("t"), DOUBLERS[0]) as executor:
        plan = executor.plan(PAIRS)
        assert ruling_on(plan, executor.grade(source, plan))[:2] == (verdict, reason)


def test_a_failure_names_its_case(executor_for):
    with executor_for(Task("t")) as executor:
        plan = executor.plan(PAIRS)
        case = failing_case(plan, executor.grade("read 1 +", plan))
    assert (case["line"], case["input"], case["expected"], case["got"]) == (2, r"'2\n'", r"'4\n'", r"'3\n'")


def test_its_time_limits_grow_with_a_slow_reference(executor_for):
    with executor_for(Task("t"), "wait 2 read *") as executor:
        plan = executor.plan(PAIRS)
        assert ruling_on(plan, executor.grade("wait read 2 *", plan)).verdict == "pass"


def test_an_input_that_two_suites_hold_is_run_once(executor_for):
    with executor_for(Task("t")) as executor:
        plans = [executor.plan(PAIRS), executor.plan(Pairs(["2\n", "7\n"], ["4\n", "14\n"]))]
        executor.grade_all(DOUBLERS[:1], plans, may_share=False)
        assert executor.language.runs == [b"1\n", b"2\n", b"3\n", b"10\n", b"7\n"]


def test_a_panel_of_its_programs_repairs_a_suite(executor_for):
    sources = [*DOUBLERS, "read   2 *"]
    trusted = [Program(f"p{at}", source, label=Label.CORRECT) for at, source in enumerate(sources)]
    suite = Suite("s", "", pairs=Pairs([*PAIRS.inputs, "5\n", "five\n"], [*PAIRS.outputs, "11\n", "ten\n"]))
    with executor_for(Task("t", suites=[suite], programs=trusted)) as executor:
        audited, _ = audit_suites(*choose_panel(executor, False, Trust()), may_share=False)
    [suite] = audited.suites
    assert (audited.task.panel, audited.task.copies) == (["p0", "p1", "p2"], ["p3"])
    assert [case.diagnosis for case in suite.row.cases] == [*["sound"] * 4, "wrong_value", "invalid_input"]
    assert (suite.row.status, suite.outputs) == ("vetted", [*PAIRS.outputs, "10\n", None])


def test_a_consensus_says_that_it_needs_coverage(executor_for):
    task = Task("t", suites=[Suite("s", "", pairs=PAIRS)], programs=[Program(each, each) for each in DOUBLERS])
    with executor_for(task) as executor, pytest.raises(InputError, match="programs in stack cannot be run with cover"):
        choose_panel(executor, True, Trust())
