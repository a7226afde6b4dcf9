"""Divide a suite into steps: its cases, the statements that set them up, and the blocks that hold them.

Steps are numbered in source order. A compound statement is divided only if it is a test, runs tests or holds a case;
any other is one step of set-up. Each case is then given its support: the blocks round it, and the earlier steps that
its values come from, which are found by going backwards from the variables that it reads.
"""

import ast
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from keyvet._core.plans import Step
from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.suites import vacuity
from keyvet._languages.python.suites.binding import Binding, live_nodes
from keyvet._languages.python.suites.checks import PythonCheck, check_in, folded_check, is_failure
from keyvet._languages.python.suites.collectors import Collector, collectors_in
from keyvet._languages.python.suites.flow import Flow, Influence
from keyvet._languages.python.suites.frameworks import is_excused
from keyvet._languages.python.suites.skips import find_skips
from keyvet._languages.python.syntax import (
    binds,
    blocks,
    called_name,
    header,
    is_inert,
    is_output,
    last_part,
    names_in,
    walk,
)

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_SIDE_CHANNELS = ("open", "read", "read_text", "readouterr", "exists", "getvalue", "listdir", "eval", "exec", "globals")
_CLOCKS = ("time", "perf_counter", "process_time", "monotonic", "timeit", "now")


@dataclass(eq=False, kw_only=True)
class PythonStep(Step):
    """A step that is one statement."""

    node: ast.stmt
    # The steps of its own block, itself among them.
    siblings: list["PythonStep"]
    check: PythonCheck | None = None
    # For a loop: whether what it runs over comes from the program.
    has_programs_rows: bool = False
    # An assertion that only passes on the failures which a loop has collected.
    is_report: bool = False

    @property
    def expects_exception(self) -> bool:
        """Whether it awaits an error, or looks at a flag which an earlier `try` has set."""
        tried = any(step.awaits_error or (step.is_setup and isinstance(step.node, ast.Try)) for step in self.support)
        return tried or self.awaits_error

    @property
    def caught_names(self) -> set[str]:
        return {name for step in self.support if step.awaits_error for name in binds(step.node)}

    def predecessors(self) -> Iterator["PythonStep"]:
        """The steps that may run before it, nearest first. A function also sees what its module defines after it."""
        for step in (self, *self.ancestors()):
            at = bisect_left(step.siblings, step.number, key=lambda sibling: sibling.number)
            for earlier in reversed(range(at)):
                yield step.siblings[earlier]
            if isinstance(step.node, Definition):
                yield from step.siblings[at + 1 :]

    def setting_of(self, name: str) -> "tuple[ast.expr, PythonStep] | None":
        """What the nearest earlier assignment gives a variable, and its step."""
        for step in self.predecessors():
            if step.number < self.number and isinstance(step.node, ast.Assign) and name in binds(step.node):
                if not isinstance(step.node.targets[0], ast.Name):
                    return None
                return step.node.value, step
        return None


def find_steps(tree: ast.Module, binding: Binding, flow: Flow) -> list[PythonStep]:
    """A suite's steps, in order. The expressions that can skip a test are added to the binding's guards."""
    finder = _StepFinder(binding, flow)
    finder.add_block(tree.body, None, in_helper=False)
    for step in finder.steps:
        finder.analyse(step)
    if not binding.is_in_project:
        finder.add_smoke_tests()
        if flow.variables or binding.imports:  # a flat suite has neither
            binding.guards.update(find_skips(tree, live_nodes(tree, binding), flow))
    return finder.steps


class _Effect(NamedTuple):
    """What a step does with the suite's variables, and whether the program can make it jump."""

    changes: set[str]
    reads: set[str]
    may_jump: bool


class _StepFinder:
    """Makes the steps of one suite, and works out how they bear on each other."""

    def __init__(self, binding: Binding, flow: Flow) -> None:
        self.steps: list[PythonStep] = []
        self._binding = binding
        self._flow = flow
        # The variables that carry values from one step to another.
        self._state = flow.variables - flow.program_names - (flow.functions - flow.parameters) - {"self"}
        self._asserting = flow.asserting | {driver.name for driver in binding.drivers}
        self._effects: dict[PythonStep, _Effect] = {}
        self._collectors: list[Collector] = []
        self._collected_checks: dict[ast.stmt, PythonCheck] = {}

    def add_block(self, block: list[ast.stmt], parent: PythonStep | None, in_helper: bool) -> list[PythonStep]:
        """Add the steps of a block and of the blocks inside it, and give the former."""
        reports = set()
        if not self._binding.is_in_project:
            for collector in collectors_in(block, self._flow):
                self._collectors.append(collector)
                self._collected_checks |= collector.checks
                reports.add(collector.report)
        siblings: list[PythonStep] = []
        for statement in block:
            if statement in self._binding.skipped or _needs_no_step(statement):
                continue
            step = PythonStep(len(self.steps), statement.lineno, parent, node=statement, siblings=siblings)
            self.steps.append(step)
            siblings.append(step)
            if statement in reports:
                step.is_report = True
                continue
            if not _only_passes_on_failure(statement, parent, block):
                step.check = self._check_of(statement, siblings, in_helper)
            if not step.check:
                self._add_children(step, in_helper)
        return siblings

    def _check_of(self, statement: ast.stmt, siblings: list[PythonStep], in_helper: bool) -> PythonCheck | None:
        """What a statement demands. It is the last of `siblings`."""
        if statement in self._collected_checks:
            return self._collected_checks[statement]
        if len(siblings) > 1:
            folded = folded_check(siblings[-2].node, statement, self._flow)
            if folded:
                return folded
        return check_in(statement, self._flow, in_helper)

    def _add_children(self, step: PythonStep, in_helper: bool) -> None:
        if isinstance(step.node, Function):
            in_helper = not self._is_test(step.node)
        children = [child for block in blocks(step.node) for child in self.add_block(block, step, in_helper)]
        is_test = isinstance(step.node, Function) and not in_helper
        # A block that runs tests is divided too, so that one bad line in it does not take the others along.
        runs_tests = any(called_name(child.node).removeprefix("self.") in self._asserting for child in children)
        if is_test or runs_tests or any(not child.is_setup for child in children):
            step.children = children
        else:
            del self.steps[step.number + 1 :]

    def add_smoke_tests(self) -> None:
        """Where no assertion can fail a program, make cases of the tests' calls, which claim that it does not raise."""
        if any(step.check and not (step.check.why_vacuous or step.independent) for step in self.steps):
            return
        tests = [step for step in self.steps if isinstance(step.node, Function) and self._is_test(step.node)]
        for test in tests:
            has_assertion = test.holds_case
            for step in test.children:
                calls = (node for node in walk(step.node) if isinstance(node, ast.Call))
                is_bare = isinstance(step.node, ast.Expr) or not has_assertion
                if step.is_setup and is_bare and any(map(self._flow.is_program_result, calls)):
                    step.check = PythonCheck()
                    self.analyse(step)

    def _is_test(self, function: Function) -> bool:
        return function.name.startswith("test") or function in self._binding.drivers

    def analyse(self, step: PythonStep) -> None:
        """Fill in a step's support, what say the program has in it, and whether its surroundings make it vacuous."""
        ancestors = list(step.ancestors())
        sources = self._sources_of(step) if step.check else []
        step.support = [*sources, *ancestors]
        is_in_steered_block = any(map(self._may_be_bypassed, ancestors))
        step.conditional = is_in_steered_block or any(self._effect_of(source).may_jump for source in sources)
        step.has_programs_rows = isinstance(step.node, ast.For) and self._flow.is_derived(step.node.iter)
        is_affected = step.conditional or self._flow.influence_on(step.node)
        step.independent = not (is_affected or any(_reads_outside(other.node) for other in (step, *sources)))
        if not step.check:
            return

        for collector in self._collectors:
            if any(outer.node in collector.sources for outer in (step, *ancestors)):
                step.support += [other for other in self.steps if other.node is collector.report]
        if step.conditional:
            for other in step.support:
                if self._can_prevent(other) and (is_failure(step.node) or _may_rightly_pass_over(other, step)):
                    other.decides = True
        if step.support:
            step.check.why_vacuous = self._why_vacuous_here(step, sources, ancestors) or step.check.why_vacuous

    def _why_vacuous_here(self, case: PythonStep, sources: list[PythonStep], ancestors: list[PythonStep]) -> str:
        """Why a case cannot fail where it stands, whatever it asserts."""
        if any(is_excused(getattr(outer.node, "decorator_list", [])) for outer in ancestors):
            return "its test is marked as expected to fail"
        if any(outer.node in self._binding.drivers and outer.node in self._flow.swallowed for outer in ancestors):
            return "the block that calls its test catches its failure and carries on"
        if any(vacuity.swallows_assertions(outer.node) and _is_in_body(case, outer) for outer in ancestors):
            return "the block round it catches its failure and carries on"
        if sources and vacuity.expects_own_result(case.node, [source.node for source in sources]):
            return "its expected value is the program's own result"
        return ""

    def _sources_of(self, case: PythonStep) -> list[PythonStep]:
        """The earlier steps that a case's values come from, nearest first."""
        if not self._state and self._flow.starts_with_program_call(case.node):
            return []
        names = names_in(case.node)
        needed = names & self._state
        for outer in case.ancestors():
            if not isinstance(outer.node, Definition):
                needed |= names_in(*header(outer.node)) & self._state
        has_own_result = not names.isdisjoint(self._flow.derived)
        sources = []
        if needed or not has_own_result:
            sources = self._trace_back(case, needed, has_own_result)
        if has_own_result and not any(map(self._calls_program, (case, *sources))):
            # It looks at an effect, such as printed text, of the call before it.
            before = (step for step in case.predecessors() if step.siblings is case.siblings and step.is_setup)
            sources += islice(filter(self._calls_program, before), 1)
        return sources

    def _trace_back(self, case: PythonStep, needed: set[str], has_own_result: bool) -> list[PythonStep]:
        """The steps before a case that may change the `needed` variables, or what those come from, or jump over it."""
        sources = []
        for step in case.predecessors():
            if step.awaits_error:  # only for the exception that it caught
                changes, reads, may_jump = _Effect(binds(step.node), set(), False)
            elif step.check:
                continue
            else:
                changes, reads, may_jump = self._effect_of(step)
            replaced = _replaced_names(step.node)
            if has_own_result and replaced:
                changes = replaced  # a case with a result of its own is not about another's arguments
            if not changes.isdisjoint(needed) or (may_jump and step.siblings is case.siblings):
                sources.append(step)
                needed = (needed - replaced) | reads
                if not needed:
                    break
        return sources

    def _calls_program(self, step: PythonStep) -> bool:
        return any(map(self._flow.is_program_call, walk(step.node)))

    def _effect_of(self, step: PythonStep) -> _Effect:
        if step not in self._effects:
            self._effects[step] = self._find_effect(step.node)
        return self._effects[step]

    def _find_effect(self, statement: ast.stmt) -> _Effect:
        if isinstance(statement, Definition | ast.Import | ast.ImportFrom) or is_output(statement):
            return _Effect(set(), set(), False)
        nodes = walk(statement)
        reads = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        changes = binds(statement)
        if _may_change_what_it_reads(statement):
            changes |= reads
        may_jump = self._flow.is_derived(statement) and any(isinstance(node, _JUMPS) for node in nodes)
        return _Effect(changes & self._state, reads & self._state, may_jump)

    def _can_prevent(self, step: PythonStep) -> bool:
        """Whether the program can use this step to keep the steps inside it, or after it, from running."""
        if step.children:
            return self._may_be_bypassed(step)
        return self._effect_of(step).may_jump

    def _may_be_bypassed(self, block: PythonStep) -> bool:
        """Whether the program can decide which steps of a block run."""
        node = block.node
        if isinstance(node, Function):
            return node.name in self._flow.passed
        if isinstance(node, ast.For):
            return self._flow.is_derived(node.iter)
        if isinstance(node, ast.If | ast.While | ast.Match):
            return any(self._flow.influence_on(part) >= Influence.PASSED for part in header(node))
        return isinstance(node, ast.Try) and self._flow.is_derived(*node.body)


def _may_rightly_pass_over(outer: PythonStep, case: PythonStep) -> bool:
    """Whether a block can be meant to reach its case only for some programs, as `if got != want:` is."""
    if not outer.children or isinstance(outer.node, ast.For):
        return False
    if not isinstance(outer.node, ast.If):
        return True
    test = outer.node.test
    is_denial = isinstance(test, ast.UnaryOp) or (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq))
    return is_denial or not _is_in_body(case, outer)


def _reads_outside(statement: ast.stmt) -> bool:
    """Whether it reads a file, a stream or a clock, which the program can affect without any variable."""
    return any(last_part(called_name(node)) in (*_SIDE_CHANNELS, *_CLOCKS) for node in walk(statement))


def _needs_no_step(statement: ast.stmt) -> bool:
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return is_future or is_inert(statement) or isinstance(statement, ast.Global | ast.Nonlocal)


def _only_passes_on_failure(statement: ast.stmt, parent: PythonStep | None, block: list[ast.stmt]) -> bool:
    """Whether it is like an `assert False` in a handler, which only passes on a failure of the cases in its `try`."""
    if not (parent and isinstance(parent.node, ast.Try)):
        return False
    is_in_handler = any(handler.body is block for handler in parent.node.handlers)
    return is_in_handler and (is_failure(statement) or vacuity.is_harmless(statement))


def _may_change_what_it_reads(statement: ast.stmt) -> bool:
    is_plain = isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets)
    return not is_plain or any(isinstance(node, ast.Call) for node in walk(statement))


def _replaced_names(statement: ast.stmt) -> set[str]:
    """The variables that a statement gives a whole new value."""
    if not isinstance(statement, ast.Assign):
        return set()
    return names_in(*(target for target in statement.targets if isinstance(target, ast.Name | ast.Tuple)))


def _is_in_body(case: PythonStep, outer: PythonStep) -> bool:
    """Whether a case is in the first block of a statement round it, and not in an `else` or a handler."""
    return any(step.parent is outer and step.node in next(blocks(outer.node)) for step in (case, *case.ancestors()))
