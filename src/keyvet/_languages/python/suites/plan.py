"""The plan of a suite that is Python source: all that its text says about its cases and how to run them.

The package's docstring lists the steps that `plan_suite` takes.
"""

import ast
import builtins
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from msgspec.structs import replace

from keyvet._core.plans import Claim, Plan, Step, TableRow, UnparsedLines
from keyvet._core.tasks import Pairs, Task
from keyvet._guest.suite.program_access import ASSUMED_MODULES
from keyvet._languages.python.libraries import needed_by_suite
from keyvet._languages.python.parsing import Function, compile_strictly, describe_syntax_error, parse_strictly
from keyvet._languages.python.programs.static_analysis import (
    FOR_FUNCTIONS,
    FOR_PYTEST,
    Allowed,
    CodeAnalysis,
    analysis_of_tree,
)
from keyvet._languages.python.prompt import PromptCode, read_prompt, required_names
from keyvet._languages.python.suites.as_data import PLAIN_FUNCTIONS, LiteralEntry, as_table, is_nearly_a_table
from keyvet._languages.python.suites.binding import Binding, bind, is_test_class, live_nodes, required_parameters
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.collectors import unfold_comprehensions
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.frameworks import reaches_into_pytest
from keyvet._languages.python.suites.instrument import instrument
from keyvet._languages.python.suites.rows import PythonRow, find_rows
from keyvet._languages.python.suites.salvage import Salvage, salvage
from keyvet._languages.python.suites.shared_process import why_may_need_shared_process, why_needs_shared_process
from keyvet._languages.python.suites.sharing import Sharing, find_sharing, globals_expected_of_suite
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import PythonStep, find_steps
from keyvet._languages.python.syntax import bound_by, called_name, can_jump, dotted_name, last_part, walk
from keyvet._languages.python.values import all_agree

_OUTPUT_WORDS = re.compile(r"\b(stdout|stderr|redirect_stdout|redirect_stderr|capsys|capfd)\b")
# What shows, or may show, whether pytest itself is running the tests: all but its helpers, its capture and its filters.
_NEEDS_PYTEST_RUNNING = re.compile(
    r"(?<!import )\bpytest\b(?!\.(raises|approx|fail|main)\b)|pytest as|PYTEST|\b(warnings|input|std(in|out|err))\b"
)
_CLOCK_WORDS = re.compile(r"\b(time|timeit|datetime)\b")
_LIBRARY_STATE = re.compile(
    r"\bplt\.(close|cl[af]|gc[af]|get_fignums|fignum_exists)|\b(addHandler|getLogger|setlocale|getcontext|freeze_time|tzset)\b"
)
_BUILTINS = frozenset(vars(builtins))
# Most suites hold only these. They bind no name and always compile, which spares several analyses.
_FLAT_NODES = frozenset(
    {ast.Module, ast.Assert, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set}
    | {ast.UnaryOp, ast.BinOp}
)
_LIBRARY_SPELLINGS = {"numpy": {"numpy", "np"}, "pandas": {"pandas", "pd"}}
_DOCTEST_EXAMPLE = re.compile(r"^[ \t]*>>> ", re.MULTILINE)
_DOCTEST_RUNNERS = ("testmod", "testfile", "DocTestSuite", "DocFileSuite", "DocTestRunner", "DebugRunner")
# Deep enough for any suite that a person could read, and shallow enough for analyses that recurse.
MAX_DEPTH = 100


@dataclass(eq=False)
class PythonPlan(Plan):
    """The plan of a Python suite, with its syntax tree."""

    can_share_process = True

    source: Source
    entry_point: str | None
    tree: ast.Module
    binding: Binding
    prompt: PromptCode
    steps: list[PythonStep]
    rows: dict[int, PythonRow]
    table: list[LiteralEntry] | None
    # Names that only the program can supply, besides the entry point.
    program_names: list[str]
    sharing: Sharing = field(default_factory=Sharing)
    needs_shared: str = ""
    unsupported: str = ""
    # "pytest" or "unittest", if one of them runs its tests.
    framework: str = ""
    # Modules that it uses without importing them.
    assumed_modules: list[str] = field(default_factory=list)
    # The attributes and keyword parameters that it expects of the program's modules, objects and functions.
    members: set[str] = field(default_factory=set)
    syntax_error: str = ""
    salvage: Salvage = field(default_factory=lambda: Salvage([]))

    @property
    def suite(self) -> str:
        return self.source.text

    @property
    def text(self) -> str:
        return self.source.text

    def source_of(self, part: Step | TableRow) -> str:
        if isinstance(part, PythonRow) and part.items:
            return self.source.of(part.items[0][0])
        return _cached_source_of(
            self.source, self.steps[part.number].node
        )  # a call to a helper is both a step and a row

    def expectation_of(self, case: Step, claim: Claim) -> str:
        assert isinstance(claim, PythonClaim)
        if claim.expected:
            return self.source.of(claim.expected)
        if claim.negated:
            return f"not {self.source.of(claim.node)}"
        return self.source.of(claim.node)

    def results_agree(self, case: Step, results: list[bytes], atol: float | None) -> bool:
        return all_agree(results, atol)

    @property
    def unparsed(self) -> list[UnparsedLines]:
        found = []
        for loss in self.salvage.losses:
            text = "".join(self.source.lines[loss.first - 1 : loss.last])
            case = re.search(rf"^[\W\d]*(self\.)?assert|^\s*{self.entry_point}\(", text, re.MULTILINE)
            found.append(UnparsedLines(loss.first, text, loss.why, held_a_case=bool(case)))
        return found

    @property
    def may_be_steered(self) -> bool:
        return any(step.conditional or (step.is_setup and can_jump(step.node)) for step in self.steps)

    @property
    def may_skip_a_case(self) -> bool:
        if self.framework:
            return True
        for case in self.cases:
            if case.conditional:
                return True
            for outer in case.ancestors():
                if not isinstance(outer.node, ast.For | ast.With) and outer.node not in self.binding.drivers:
                    return True
        return False

    @property
    def needs_entry_point(self) -> bool:
        return any(map(self.binding.takes_candidate, self.binding.uncalled))

    @property
    def is_contained(self) -> bool:
        return self.analysis.contained

    def needed_libraries(self) -> frozenset[str]:
        if "import" not in self.text or not self.analysis.packages:
            return frozenset()
        return needed_by_suite(self.tree, self.binding)

    def why_may_need_shared(self) -> str:
        if self.needs_shared or self.table is not None or not self.text:
            return self.needs_shared
        found = _LIBRARY_STATE.search(self.text)
        if found:
            return f"it shares a library's state with the program ({found[0]})"
        names = {*self.binding.names, *self.program_names} - set(self.assumed_modules)
        return why_may_need_shared_process(self.tree, names, self.sharing)

    def _other_names_needed(self) -> set[str]:
        needed = {*self.program_names, *self.members}
        for statement in self.binding.imports:
            for alias in statement.names:
                if (alias.asname or alias.name) not in self.binding.module_aliases:
                    needed.add(alias.name)
        return needed - {"*"}

    @cached_property
    def cases(self) -> list[PythonStep]:
        return [step for step in self.steps if step.check]

    @cached_property
    def analysis(self) -> CodeAnalysis:
        analysis = self._analysis_with(FOR_FUNCTIONS)
        if self.framework:
            return replace(analysis, contained=False)
        return analysis

    @cached_property
    def can_reuse_process(self) -> bool:
        """Whether it sees only the program's answers, and leaves its process and any pytest there as they were."""
        # The analysis knows a module only by its import.
        if not self.prompt.contained or self.assumed_modules or self.framework == "unittest":
            return False
        if not self.framework and "pytest" not in self.analysis.packages:
            return self.analysis.contained
        return not reaches_into_pytest(walk(self.tree)) and self._analysis_with(FOR_PYTEST).contained

    @property
    def is_nearly_a_table(self) -> bool:
        if self.framework or self.needs_shared or not self.entry_point or self.prompt.names & PLAIN_FUNCTIONS:
            return False
        return is_nearly_a_table(self.steps, self.binding, self.entry_point)

    def _analysis_with(self, allowed: Allowed) -> CodeAnalysis:
        running = [statement for statement in self.tree.body if statement not in self.binding.skipped]
        return analysis_of_tree(ast.Module(running, []), frozenset(self.binding.modules), allowed)

    @cached_property
    def tests(self) -> dict[str, int]:
        """The number of the step that defines each function, by the function's qualified name."""
        numbers = {}
        for step in self.steps:
            if isinstance(step.node, Function):
                names = [getattr(each.node, "name", "") for each in (step, *step.ancestors())]
                numbers[".".join(reversed(names))] = step.number
        return numbers

    @cached_property
    def listens(self) -> bool:
        return bool(_OUTPUT_WORDS.search(self.source.text))

    @cached_property
    def only_uses_pytest_helpers(self) -> bool:
        return not _NEEDS_PYTEST_RUNNING.search(self.source.text)

    @cached_property
    def watches_time(self) -> bool:
        """Whether the suite may time the program, which must then really do each call."""
        return self.table is None and bool(_CLOCK_WORDS.search(self.source.text))

    @cached_property
    def value_packages(self) -> tuple[str, ...]:
        """The libraries whose values it may hand to the program by copy."""
        return tuple(name for name, words in _LIBRARY_SPELLINGS.items() if not words.isdisjoint(self.sharing.words))

    @cached_property
    def instrumented(self) -> tuple[str, str]:
        return instrument(self.tree, self.steps, self.rows, self.binding, bool(self.framework))

    @cached_property
    def digest(self) -> str:
        return suite_digest(self.text, self.prompt.statements, None, self.sharing)


def suite_digest(text: str, statements: tuple[str, ...], pairs: Pairs | None, sharing: Sharing) -> str:
    """A suite's digest. It is part of the cache's keys, so the form of what is hashed must not change."""
    return hashlib.sha256(ascii((text, statements, pairs, sharing)).encode()).hexdigest()


@lru_cache(maxsize=1024)  # many programs fail the same case
def _cached_source_of(source: Source, node: ast.stmt) -> str:
    return source.of(node)


def plan_suite(text: str, task: Task) -> PythonPlan:
    """Read a suite. If it does not parse, the plan is of the lines that do."""
    try:
        return _plan(Source(text), parse_strictly(text), task)
    except SyntaxError as error:
        problem = describe_syntax_error(error)
    saved = salvage(text)
    try:
        plan = _plan(Source(text, saved.shifts), parse_strictly(saved.text), task)
    except SyntaxError as error:
        saved.lose(1, len(saved.lines), error.msg)
        plan = _plan(Source(text), ast.Module([], []), task)
    plan.syntax_error, plan.salvage = problem, saved
    return plan


def _plan(source: Source, tree: ast.Module, task: Task) -> PythonPlan:
    nodes = walk(tree)
    if len(nodes) > MAX_DEPTH and _is_too_deep(tree):
        raise SyntaxError("it is nested too deeply to analyse")

    is_flat = _FLAT_NODES.issuperset(map(type, nodes))
    if is_flat:
        binding = Binding(task.entry_point)
        live = nodes
        bound: set[str] = set()
    else:
        compile_strictly(tree, "<suite>")
        unfold_comprehensions(tree)
        binding = bind(tree, task.entry_point, required_names(task))
        live = live_nodes(tree, binding)
        bound = {name for node in live for name in bound_by(node)}

    prompt, unknown, assumed_modules = _resolve_free_names(live, bound, task)
    from_program = unknown - assumed_modules
    flow = Flow([] if is_flat else live, binding, from_program | prompt.callers)
    steps = find_steps(tree, binding, flow)
    plan = PythonPlan(
        source=source,
        entry_point=task.entry_point,
        tree=tree,
        binding=binding,
        prompt=prompt,
        steps=steps,
        rows={},
        table=None,
        program_names=sorted(unknown),
        assumed_modules=sorted(assumed_modules),
        members=flow.members(live),
    )
    if not is_flat:
        plan.framework = _choose_framework(tree, live, binding)

    sets_programs_globals = bool(bound) and not bound.isdisjoint(globals_expected_of_suite(task, live))
    if not (plan.framework or sets_programs_globals):
        plan.table = as_table(steps, binding, task.entry_point)
    if plan.table is None:
        plan.sharing = find_sharing(tree, live, binding, prompt, from_program, task)
    if not is_flat:
        plan.rows = find_rows(steps, live, binding)
        plan.needs_shared = why_needs_shared_process(live, flow, plan.sharing)
    if _rests_on_doctests(source.text, tree, steps):
        plan.unsupported = "its checks are doctests, which keyvet does not run"
    return plan


def _resolve_free_names(live: list[ast.AST], bound: set[str], task: Task) -> tuple[PromptCode, set[str], set[str]]:
    """Find where the names come from that a suite uses and never binds.

    Gives the prompt, or an empty one if the suite takes nothing from it; the names that are neither the prompt's nor
    builtins; and those among the latter which are modules that it uses without an import.
    """
    free = {node.id for node in live if isinstance(node, ast.Name)} - bound - {task.entry_point or ""}
    prompt = read_prompt(task.prompt, task.entry_point)
    if free.isdisjoint(prompt.names):
        prompt = PromptCode()
    unknown = free - prompt.names - _BUILTINS
    holders = {node.value.id for node in live if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)}
    return prompt, unknown, holders & unknown & ASSUMED_MODULES.keys()


def _is_too_deep(tree: ast.Module) -> bool:
    level: list[ast.AST] = [
        statement for statement in tree.body if _may_be_deep(statement) and len(walk(statement)) > MAX_DEPTH
    ]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _may_be_deep(statement: ast.stmt) -> bool:
    """Whether it is long enough to be too deep. One short line is not, and need not be walked."""
    return statement.end_lineno != statement.lineno or (statement.end_col_offset or 0) > MAX_DEPTH


def _choose_framework(tree: ast.Module, live: list[ast.AST], binding: Binding) -> str:
    """Which of pytest and unittest runs the suite, if either. Plain test functions run much faster without."""
    classes = [node for node in live if isinstance(node, ast.ClassDef) and is_test_class(node)]
    tests = [driver for driver in binding.drivers if driver.name != "check" and not binding.takes_candidate(driver)]
    mentions_pytest = any("pytest" in (dotted_name(node), getattr(node, "module", None)) for node in live)
    has_hooks = any(isinstance(each, Function) and each.name.startswith(("setup_", "teardown_")) for each in tree.body)
    has_marks_or_fixtures = any(test.decorator_list or required_parameters(test) for test in tests)
    needs_pytest = mentions_pytest or has_hooks or has_marks_or_fixtures
    if classes:
        if all(map(_is_test_case, classes)) and not (needs_pytest or tests):
            return "unittest"
        return "pytest"
    if needs_pytest and any(test in binding.uncalled for test in tests):
        return "pytest"
    return ""


def _is_test_case(definition: ast.ClassDef) -> bool:
    return any(dotted_name(base).endswith("TestCase") for base in definition.bases)


def _rests_on_doctests(text: str, tree: ast.Module, steps: list[PythonStep]) -> bool:
    """Whether its checks are doctests. Those are not cases, so such a suite gives no verdict and is not edited.

    This is not so for a suite with cases of its own and a plain `doctest.testmod()`, which prints and fails nothing.
    """
    if not _DOCTEST_EXAMPLE.search(text):
        return False
    nodes = walk(tree)
    if not any(step.check for step in steps):
        is_in_docstring = any(isinstance(node, ast.Constant) and ">>> " in str(node.value) for node in nodes)
        return "doctest" in text or not is_in_docstring
    plain = {node.value for node in nodes if isinstance(node, ast.Expr) and "raise_on_error" not in ast.dump(node)}
    calls = [node for node in nodes if isinstance(node, ast.Call) and node not in plain]
    return any(last_part(called_name(call)) in _DOCTEST_RUNNERS for call in calls)
