"""Divide a suite into steps: its cases, the statements that set them up, and the blocks that hold them."""

import ast
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from keyvet._core.plans import Step
from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.suites import vacuity
from keyvet._languages.python.suites.binding import Binding, live_nodes
from keyvet._languages.python.suites.checks import PythonCheck, check_in, folded_check, is_failure
from keyvet._languages.python.suites.collectors import Collector, collectors_in
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.frameworks import is_excused
from keyvet._languages.python.suites.skips import find_skips
from keyvet._languages.python.syntax import (
    binds,
    blocks,
    called,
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
        """Also so for a case that looks at a flag which an earlier `try` has set."""
        tried = any(step.awaits_error or (step.is_setup and isinstance(step.node, ast.Try)) for step in self.support)
        return tried or self.awaits_error

    @property
    def caught_names(self) -> set[str]:
        return {name for step in self.support if step.awaits_error for name in binds(step.node)}

    def predecessors(self) -> Iterator["PythonStep"]:
        """Nearest first. A function also sees what its module defines after it."""
        for step in (self, *self.ancestors()):
            at = bisect_left(step.siblings, step.number, key=lambda sibling: sibling.number)
            yield from (step.siblings[earlier] for earlier in reversed(range(at)))
            if isinstance(step.node, Definition):
                yield from step.siblings[at + 1 :]

    def setting_of(self, name: str) -> "tuple[ast.expr, PythonStep] | None":
        """What the nearest earlier assignment gives a variable, and its step."""
        for step in self.predecessors():
            if step.number < self.number and isinstance(step.node, ast.Assign) and name in binds(step.node):
                return (step.node.value, step) if isinstance(step.node.targets[0], ast.Name) else None
        return None


def find_steps(tree: ast.Module, binding: Binding, flow: Flow) -> list[PythonStep]:
    finder = _Finder(binding, flow)
    finder.add_block(tree.body, None, in_helper=False)
    for step in finder.steps:
        finder.place(step)
    if not binding.is_in_project:
        finder.add_smoke_tests()
        if flow.variables or binding.imports:  # a flat suite has neither
            binding.guards.update(find_skips(tree, live_nodes(tree, binding), flow))
    return finder.steps


class _Finder:
    def __init__(self, binding: Binding, flow: Flow) -> None:
        self.steps: list[PythonStep] = []
        self._binding = binding
        self._flow = flow
        self._state = flow.variables - flow.program_names - (flow.functions - flow.parameters) - {"self"}
        self._asserting = flow.asserting | {driver.name for driver in binding.drivers}
        self._effects: dict[PythonStep, tuple[set[str], set[str], bool]] = {}
        self._collectors: list[Collector] = []
        self._collected: dict[ast.stmt, PythonCheck] = {}

    def add_block(self, block: list[ast.stmt], parent: PythonStep | None, in_helper: bool) -> list[PythonStep]:
        siblings: list[PythonStep] = []
        collectors = [] if self._binding.is_in_project else list(collectors_in(block, self._flow))
        self._collectors += collectors
        self._collected.update(pair for collector in collectors for pair in collector.checks.items())
        for statement in block:
            if statement not in self._binding.skipped and not _needs_no_step(statement):
                step = PythonStep(len(self.steps), statement.lineno, parent, node=statement, siblings=siblings)
                self.steps.append(step)
                siblings.append(step)
                if any(statement is collector.report for collector in collectors):
                    step.is_report = True
                    continue
                if not _only_reports(statement, parent, block):
                    folded = folded_check(siblings[-2].node, statement, self._flow) if len(siblings) > 1 else None
                    step.check = self._collected.get(statement) or folded or check_in(statement, self._flow, in_helper)
                if not step.check:
                    self._add_children(step, in_helper)
        return siblings

    def _add_children(self, step: PythonStep, in_helper: bool) -> None:
        if isinstance(step.node, Function):
            in_helper = not self._is_test(step.node)
        children = [child for block in blocks(step.node) for child in self.add_block(block, step, in_helper)]
        # A block that runs tests is divided too, so that one bad line in it does not take the others along.
        is_test = isinstance(step.node, Function) and not in_helper
        runs_tests = any(called(child.node).removeprefix("self.") in self._asserting for child in children)
        if is_test or runs_tests or any(not child.is_setup for child in children):
            step.children = children
        else:
            del self.steps[step.number + 1 :]

    def add_smoke_tests(self) -> None:
        """Where no assertion can fail a program, the cases are the tests' calls, which claim that it does not raise."""
        if any(step.check and not (step.check.why_vacuous or step.independent) for step in self.steps):
            return
        tests = [s for s in self.steps if isinstance(s.node, Function) and self._is_test(s.node)]
        for test in tests:
            has_assertion = test.holds_case
            for step in test.children:
                calls = (node for node in walk(step.node) if isinstance(node, ast.Call))
                is_bare = isinstance(step.node, ast.Expr) or not has_assertion
                if step.is_setup and is_bare and any(map(self._flow.is_answer, calls)):
                    step.check = PythonCheck()
                    self.place(step)

    def _is_test(self, function: Function) -> bool:
        return function.name.startswith("test") or function in self._binding.drivers

    def place(self, step: PythonStep) -> None:
        flow, ancestors = self._flow, list(step.ancestors())
        sources = self._sources(step) if step.check else []
        step.support = [*sources, *ancestors]
        for collector in self._collectors if step.check else ():
            if any(outer.node in collector.sources for outer in (step, *ancestors)):
                step.support += [other for other in self.steps if other.node is collector.report]
        step.conditional = any(map(self._may_skip, ancestors)) or any(self._effect(other)[2] for other in sources)
        step.has_programs_rows = isinstance(step.node, ast.For) and flow.gives(step.node.iter)
        is_affected = step.conditional or flow.closeness(step.node)
        step.independent = not (is_affected or any(_reads_outside(other.node) for other in (step, *sources)))
        for other in step.support if step.check and step.conditional else ():
            can_prevent = self._may_skip(other) if other.children else self._effect(other)[2]
            other.decides |= can_prevent and (is_failure(step.node) or _may_rightly_pass_over(other, step))
        if step.check and sources and vacuity.expects_own_result(step.node, [other.node for other in sources]):
            step.check.why_vacuous = "its expected value is the program's own result"
        if step.check and any(vacuity.swallows_assertions(o.node) and _is_in_body(step, o) for o in ancestors):
            step.check.why_vacuous = "the block round it catches its failure and carries on"
        if step.check and any(o.node in self._binding.drivers and o.node in flow.swallowed for o in ancestors):
            step.check.why_vacuous = "the block that calls its test catches its failure and carries on"
        if step.check and any(is_excused(getattr(outer.node, "decorator_list", [])) for outer in ancestors):
            step.check.why_vacuous = "its test is marked as expected to fail"

    def _sources(self, case: PythonStep) -> list[PythonStep]:
        around = [
            part for outer in case.ancestors() if not isinstance(outer.node, Definition) for part in header(outer.node)
        ]
        names = names_in(case.node)
        wanted, is_bare = (names | names_in(*around)) & self._state, names.isdisjoint(self._flow.derived)
        found = []
        for step in case.predecessors() if wanted or is_bare else ():
            if step.check and not step.awaits_error:
                continue
            changed, read, jumps = self._effect(step)
            if step.check:  # only for the exception that it caught
                changed, read, jumps = binds(step.node), set(), False
            if isinstance(step.node, ast.Assign) and not is_bare and _replaced(step.node):
                changed = _replaced(step.node)  # a case with a result of its own is not about another's arguments
            if not changed.isdisjoint(wanted) or (jumps and step.siblings is case.siblings):
                found.append(step)
                wanted = (wanted - _replaced(step.node)) | read
                if not wanted:
                    break
        if not any(map(self._calls_program, (case, *found))) and not names.isdisjoint(self._flow.derived):
            # It looks at an effect, such as printed text, of the call before it.
            before = (step for step in case.predecessors() if step.siblings is case.siblings and step.is_setup)
            found += islice(filter(self._calls_program, before), 1)
        return found

    def _calls_program(self, step: PythonStep) -> bool:
        return any(map(self._flow.is_program_call, walk(step.node)))

    def _effect(self, step: PythonStep) -> tuple[set[str], set[str], bool]:
        """The variables that a step may change, those that it reads, and whether the program can make it jump."""
        if step not in self._effects:
            node = step.node
            if isinstance(node, Definition | ast.Import | ast.ImportFrom) or is_output(node):
                self._effects[step] = (set(), set(), False)
            else:
                loaded = {n.id for n in walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
                changed = (binds(node) | (loaded if _may_change_what_it_reads(node) else set())) & self._state
                jumps = self._flow.gives(node) and any(isinstance(n, _JUMPS) for n in walk(node))
                self._effects[step] = (changed, loaded & self._state, jumps)
        return self._effects[step]

    def _may_skip(self, outer: PythonStep) -> bool:
        node = outer.node
        if isinstance(node, Function):
            return node.name in self._flow.passed
        if isinstance(node, ast.For):
            return self._flow.gives(node.iter)
        if isinstance(node, ast.If | ast.While | ast.Match):
            return any(self._flow.closeness(part) >= 2 for part in header(node))
        return isinstance(node, ast.Try) and self._flow.gives(*node.body)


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
    return any(last_part(called(node)) in (*_SIDE_CHANNELS, *_CLOCKS) for node in walk(statement))


def _needs_no_step(statement: ast.stmt) -> bool:
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return is_future or is_inert(statement) or isinstance(statement, ast.Global | ast.Nonlocal)


def _only_reports(statement: ast.stmt, parent: PythonStep | None, block: list[ast.stmt]) -> bool:
    """An `assert False` in a handler only passes on a failure of the cases in its `try`."""
    handlers = parent.node.handlers if parent and isinstance(parent.node, ast.Try) else []
    return any(h.body is block for h in handlers) and (is_failure(statement) or vacuity.is_harmless(statement))


def _may_change_what_it_reads(statement: ast.stmt) -> bool:
    is_plain = isinstance(statement, ast.Assign) and all(isinstance(t, ast.Name) for t in statement.targets)
    return not is_plain or any(isinstance(node, ast.Call) for node in walk(statement))


def _replaced(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, ast.Assign):
        return set()
    return {name for t in statement.targets if isinstance(t, ast.Name | ast.Tuple) for name in names_in(t)}


def _is_in_body(case: PythonStep, outer: PythonStep) -> bool:
    inner = next(step for step in (case, *case.ancestors()) if step.parent is outer)
    return inner.node in next(blocks(outer.node))
