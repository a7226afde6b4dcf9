"""Turn the differences that replayed tests showed into calls that a person can read, and put the best first."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from keyvet._languages.python.parsing import parse_expression
from keyvet._languages.python.syntax import names_in, walk
from keyvet._project.assertions import parse_literal
from keyvet._project.edits.values import is_round
from keyvet._project.guest.new_cases.differences import Narrowed
from keyvet._project.guest.new_cases.steps import ENDING, INSIDE, RAISES, RETURNS, VALUE
from keyvet._project.new_cases.names import unused_name
from keyvet._project.new_cases.nearby import ODD
from keyvet._project.new_cases.scenarios import Scenario, Step, StepKind, called_in, source_of
from keyvet._project.new_cases.shortening import shorter_forms
from keyvet._project.parsed import ParsedFile
from keyvet._project.summary import DistinguishingCall

MAX_DIFFERENCES_TO_CONFIRM = 3
MAX_INLINE_CHARACTERS = 60
MAX_SHOWN_LINES = 14
# A longer case repeats too much of the test that it is made from.
MAX_CASE_LINES = 30
_ATTRIBUTE = re.compile(r"\.(\w+)")
_EMPTY = ("None", "[]", "{}", "()", "set()", "''")
# A query reads about as easily as three familiar attributes do, however long it is.
_QUERY = re.compile(r"\.execute\(.*\)\.fetch\w+\(\)")
_PRIVATE = re.compile(r"\._[^\W_]")


class Difference(msgspec.Struct, frozen=True):
    """An observation after a `step` that a mutant changes. See the guest's `Narrowed` for the other fields."""

    step: int
    expression: str
    code: str
    mutant: str
    is_fragment: bool


class ReplayRun(msgspec.Struct, frozen=True):
    """What one scenario showed. Of the steps that `ran`, the `reaching` ones ran the mutant's statement.

    `parameters` is for `Scenario.with_parameters`, and `errors` has the module of each class of exception that it
    met. `lines` are those of the mutated function that ran, and it `is_infected` if the mutant took another course
    through them. See the guest's `FunctionTracer` for `callees` and `values`, and its `StepRecorder` for `is_sound`.
    """

    scenario: int
    ran: list[int]
    reaching: list[int]
    lines: list[int]
    parameters: dict[str, str | int | None]
    callees: dict[str, tuple[str, int]]
    values: list[str]
    errors: dict[str, str]
    is_sound: bool
    is_infected: bool
    differences: list[Difference]


class Trial(NamedTuple):
    """A scenario that has reached a mutant, and its run."""

    scenario: Scenario
    run: ReplayRun

    def with_parameters(self) -> "Trial":
        """The trial as it would be if its first steps assigned the test's parameters."""
        if self.scenario.inlined:
            return self
        scenario, run, replace = self.scenario.with_parameters(self.run.parameters), self.run, msgspec.structs.replace
        added = len(scenario.inlined)
        run = replace(
            run,
            ran=[*range(added), *(step + added for step in run.ran)],
            reaching=[step + added for step in run.reaching],
            differences=[
                each if each.step == INSIDE else replace(each, step=each.step + added) for each in run.differences
            ],
        )
        return Trial(scenario, run)


class ReplayedCall(NamedTuple):
    """A scenario whose last step shows a `difference`, unless that is inside the mutated function.

    `subject` is the name of what it tests. As a case, it may also check the last steps of some `further` calls, whose
    other steps are the same.
    """

    scenario: Scenario
    difference: Difference
    errors: Mapping[str, str]
    subject: str
    is_unittest: bool
    further: tuple["ReplayedCall", ...] = ()

    @property
    def is_inside(self) -> bool:
        return self.difference.step == INSIDE

    @property
    def claim(self) -> Narrowed:
        """What a run of the scenario must show."""
        _, expression, code, mutant, is_fragment = msgspec.structs.astuple(self.difference)
        return Narrowed(expression if self.is_inside or expression == ENDING else VALUE, code, mutant, is_fragment)

    @property
    def makes_a_good_case(self) -> bool:
        """Whether it makes a short test of a sensible call, which says what is right and not only what is wrong."""
        scenario, difference = self.scenario, self.difference
        if self.is_inside or scenario.oddness >= ODD or (self.is_unittest and scenario.new_fixtures):
            return False
        if difference.code in (RETURNS, "") or difference.expression.endswith(" is None"):
            return False
        if difference.is_fragment and difference.code.count("<") != difference.code.count(">"):  # half a tag
            return False
        # The size of something that the tests never look at says little about what the code should do.
        if difference.expression.startswith("len(") and _new_attributes(self):
            return False
        # If the mutant raises, any check catches it, and one of an idle attribute would only seem to test that.
        is_idle = "." in difference.expression and (difference.code in _EMPTY or _new_attributes(self))
        if is_idle and difference.mutant.startswith(RAISES):
            return False
        if sum(step.text.count("\n") + 1 for step in scenario.steps) > MAX_CASE_LINES:
            return False
        # Without a call of its own, it would only repeat a constant of the source.
        nodes = [node for step in scenario.steps for node in walk(step.tree)]
        if not any(isinstance(node, ast.Call) and ast.unparse(node.func) not in ("len", "str") for node in nodes):
            return False
        # A `try` holds its test's own way of checking, which has no place in another.
        if any(isinstance(node, ast.Try) for node in nodes):
            return False
        value = parse_literal(difference.code)
        return difference.expression == ENDING or isinstance(value, float) or is_round(value)

    def shown(self) -> DistinguishingCall:
        scenario, difference = self.scenario, self.difference
        code, mutant = _in_words(difference.code), _in_words(difference.mutant)
        if self.is_inside:
            return DistinguishingCall(difference.expression, code, mutant, scenario.test)
        if difference.is_fragment:
            ours, theirs = difference.code, difference.mutant
            code = f"gives a text with {ours}" if ours else f"gives a text without {theirs}"
            mutant = f"gives a text with {theirs}" if theirs else "gives a text without that"
        steps = list(scenario.steps)
        if len(steps) > 1 and steps[-2].text.startswith(f"{steps[-1].text} = ") and steps[-2].depth == steps[-1].depth:
            name = steps.pop().text
            steps[-1] = steps[-1]._replace(text=steps[-1].text.removeprefix(f"{name} = "))
        lines = "\n".join(source_of(steps)).split("\n")
        if scenario.variation:
            origin = f"# as in {scenario.test}, but {scenario.variation}"
            return DistinguishingCall("\n".join([origin, *lines]), code, mutant)
        if len(lines) > MAX_SHOWN_LINES:
            lines = ["...", *lines[-MAX_SHOWN_LINES:]]
        return DistinguishingCall("\n".join(lines), code, mutant, scenario.test)


class CallFinder:
    """Collects the calls that the trials of one mutant show. `function` is the mutated one's dotted name, if public.

    A call is better if its test is in one of the `preferred` files.
    """

    def __init__(self, function: str, preferred: Collection[str]) -> None:
        self._function = function
        self._preferred = preferred
        self._found: list[tuple[int, ReplayedCall, Sequence[int]]] = []
        self._inside: list[ReplayedCall] = []

    def add(self, trial: Trial, is_unittest: bool) -> None:
        scenario, run = trial
        for difference in run.differences:
            if _is_telling(scenario, difference):
                subject = self._subject_of(trial, difference.step)
                call = ReplayedCall(scenario, difference, run.errors, subject, is_unittest)
                if call.is_inside:
                    self._inside.append(call)
                else:
                    self._found.append((self._cost_of(call), call, run.ran))

    def has_a_call(self, for_a_case: bool) -> bool:
        return any(call.makes_a_good_case or not for_a_case for _, call, _ in self._found)

    def claims(self) -> list[ReplayedCall]:
        """The calls to confirm, the best first: the forms of a few differences, and then one inside the function."""
        best: dict[object, list[ReplayedCall]] = {}
        for _, call, ran in sorted(self._found, key=lambda each: each[0]):
            key = call.scenario, call.difference.expression.partition(".")[0]
            if key not in best and len(best) < MAX_DIFFERENCES_TO_CONFIRM:
                best[key] = _plain_forms(call, ran)
        inside = sorted(self._inside, key=lambda call: len(call.difference.expression))
        return [*(form for forms in best.values() for form in forms), *inside[:1]]

    def _subject_of(self, trial: Trial, number: int) -> str:
        """The mutated function if the test calls it, or else the one through which a step gets to it."""
        scenario, run = trial
        name = self._function.rpartition(".")[2]
        if name and name in scenario.called:
            return name
        for step in (scenario.steps[each] for each in sorted(run.reaching, reverse=True) if each <= number):
            names = [each for each in sorted(called_in(step)) if each in run.callees and not each.startswith("_")]
            if names:
                return max(names, key=lambda each: step.text.rfind(f"{each}("))
        return self._function

    def _cost_of(self, call: ReplayedCall) -> int:
        """How hard a difference is to read. What the file's tests already look at is the easiest."""
        difference, scenario = call.difference, call.scenario
        expression = _QUERY.sub("." * 3, difference.expression.replace(VALUE, ""))
        cost = 15 * expression.count(".") + 60 * len(_new_attributes(call))
        cost += 50 * expression.startswith("len(") + 40 * difference.is_fragment
        if difference.mutant.startswith(RAISES) and difference.expression != ENDING:
            # Any check would do, so the best is one that the test has itself.
            is_own = scenario.steps[difference.step].is_check and difference.expression == VALUE
            cost += 60 * (not is_own) + 60 * (" is " in expression or difference.code in _EMPTY)
        cost += 300 * (not call.makes_a_good_case) + 100 * (str(scenario.file.path) not in self._preferred)
        cost += 40 * scenario.oddness + 40 * scenario.variation.count(" and ") + 20 * bool(scenario.variation)
        return cost + len(expression) + sum(len(step.text) for step in scenario.steps[: difference.step + 1]) // 8


def _new_attributes(call: ReplayedCall) -> set[str]:
    """The attributes that a call looks at, and that the file of its test never does."""
    return set(_ATTRIBUTE.findall(_QUERY.sub("", call.difference.expression))) - _attributes_in(call.scenario.file)


@lru_cache(maxsize=256)
def _attributes_in(file: ParsedFile) -> set[str]:
    return set(_ATTRIBUTE.findall(file.text))


def _in_words(text: str) -> str:
    """What a call did, from the text of an observation."""
    if text == RETURNS:
        return "raises nothing"
    if text.startswith(RAISES):
        return text
    if text.startswith("<"):
        return f"gives another {text.strip('<>')}"
    return f"gives {text}"


def _is_telling(scenario: Scenario, difference: Difference) -> bool:
    """Whether a difference is about the step's own work, and about what users of the code can see."""
    if _PRIVATE.search(difference.expression) or difference.code.startswith("<"):
        return False
    if difference.step == INSIDE:
        return True
    step = scenario.steps[difference.step]
    if VALUE in difference.expression and _PRIVATE.search(step.text):
        return False
    if difference.expression == ENDING:
        return step.kind is not StepKind.BLOCK
    if difference.expression.startswith(f"{VALUE} is ") and not difference.expression.endswith(" is None"):
        return difference.code == "True"
    if difference.mutant.startswith(RAISES):
        return not names_in(parse_expression(difference.expression)).isdisjoint({VALUE, *step.bound})
    return True


def _plain_forms(call: ReplayedCall, ran: Sequence[int]) -> list[ReplayedCall]:
    """The scenarios that end in a difference's expression, the shortest first."""
    steps, depth = call.scenario.up_to(call.difference.step, ran)
    if call.difference.expression != ENDING:
        steps = [*_ending_in(call, steps, depth)]
    return [call._replace(scenario=call.scenario._replace(steps=form)) for form in shorter_forms(steps)]


def _ending_in(call: ReplayedCall, steps: list[Step], depth: int) -> Iterator[Step]:
    """Some steps and then a difference's expression, which takes in the last of them if it is about its value."""
    expression = call.difference.expression
    if VALUE not in expression:
        yield from (*steps, Step(expression, StepKind.EXPRESSION, depth))
        return
    yield from steps[:-1]
    value = steps[-1].text
    is_simple = isinstance(parse_expression(value), ast.Call | ast.Attribute | ast.Subscript) and "\n" not in value
    fits = is_simple and len(expression.replace(VALUE, value)) <= MAX_INLINE_CHARACTERS
    if not fits and not re.fullmatch(r"[\w.]+", value):
        name = unused_name("result", {*call.scenario.arguments, *(name for step in steps for name in step.bound)})
        yield Step(f"{name} = {value}", StepKind.STATEMENT, depth)
        value = name
    yield Step(expression.replace(VALUE, value), StepKind.EXPRESSION, depth)
