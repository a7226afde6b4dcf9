"""The plan of a suite that is Python source: all that its text says about its cases and how to run them."""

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
from keyvet._languages.python.parsing import Function, compile_strictly, described, parse_strictly
from keyvet._languages.python.programs.purity import Traits, traits_of_tree
from keyvet._languages.python.prompt import Prompt, asked_for, read_prompt
from keyvet._languages.python.repair.values import all_agree
from keyvet._languages.python.suites import doctests
from keyvet._languages.python.suites.binding import Binding, bind, live_nodes, required_parameters
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.comprehensions import spell_out_loops
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.instrument import instrument
from keyvet._languages.python.suites.rows import PythonRow, find_rows
from keyvet._languages.python.suites.salvage import Salvage, salvage
from keyvet._languages.python.suites.sharing import (
    Sharing,
    find_sharing,
    may_need_shared_process,
    needs_shared_process,
    outer_names,
)
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import PythonStep, find_steps
from keyvet._languages.python.suites.table import LiteralEntry, as_table
from keyvet._languages.python.syntax import binds, bound_by, dotted, jumps, last_part, walk

_LISTENS = re.compile(r"\b(stdout|stderr|redirect_stdout|redirect_stderr|capsys|capfd)\b")
_TIMES = re.compile(r"\b(time|timeit|datetime)\b")
_LIBRARY_STATE = re.compile(
    r"\bplt\.(close|cl[af]|gc[af]|get_fignums|fignum_exists)|\b(addHandler|getLogger|setlocale|getcontext|freeze_time|tzset)\b"
)
_BUILTINS = frozenset(vars(builtins))
# Most suites hold only these. They bind no name and always compile, which spares several analyses.
_FLAT = frozenset(
    {ast.Module, ast.Assert, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set}
    | {ast.UnaryOp, ast.BinOp}
)
# Deep enough for any suite that a person could read, and shallow enough for analyses that recurse.
MAX_DEPTH = 100


@dataclass(eq=False)
class PythonPlan(Plan):
    """A Python suite with its syntax tree."""

    can_share_process = True

    source: Source
    entry_point: str | None
    tree: ast.Module
    binding: Binding
    prompt: Prompt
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
        return _quoted(self.source, self.steps[part.number].node)  # a call to a helper is both a step and a row

    def expectation_of(self, case: Step, claim: Claim) -> str:
        assert isinstance(claim, PythonClaim)
        if claim.expected:
            return self.source.of(claim.expected)
        return f"not {self.source.of(claim.node)}" if claim.negated else self.source.of(claim.node)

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
        return any(step.conditional or (step.is_setup and jumps(step.node)) for step in self.steps)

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
        return self.traits.contained

    def needed_libraries(self) -> frozenset[str]:
        return needed_by_suite(self.tree, self.binding) if self.traits.packages else frozenset()

    def why_may_need_shared(self) -> str:
        if self.needs_shared or self.table is not None or not self.text:
            return self.needs_shared
        if found := _LIBRARY_STATE.search(self.text):
            return f"it shares a library's state with the program ({found[0]})"
        names = {*self.binding.names, *self.program_names} - set(self.assumed_modules)
        return may_need_shared_process(self.tree, names, self.sharing)

    def _other_names_needed(self) -> set[str]:
        aliases = self.binding.module_aliases
        imported = {a.name for node in self.binding.imports for a in node.names if (a.asname or a.name) not in aliases}
        return {*self.program_names, *imported, *self.members} - {"*"}

    @cached_property
    def cases(self) -> list[PythonStep]:
        return [step for step in self.steps if step.check]

    @cached_property
    def traits(self) -> Traits:
        running = [statement for statement in self.tree.body if statement not in self.binding.skipped]
        traits = traits_of_tree(ast.Module(running, []), frozenset(self.binding.modules))
        return replace(traits, contained=False) if self.framework else traits

    @cached_property
    def tests(self) -> dict[str, int]:
        """The step that defines each function, by its qualified name."""
        return {
            ".".join(
                getattr(outer.node, "name", "") for outer in (*reversed(list(step.ancestors())), step)
            ): step.number
            for step in self.steps
            if isinstance(step.node, Function)
        }

    @cached_property
    def listens(self) -> bool:
        return bool(_LISTENS.search(self.source.text))

    @cached_property
    def watches_time(self) -> bool:
        """Whether the suite may time the program, which must then really do each call."""
        return self.table is None and bool(_TIMES.search(self.source.text))

    @cached_property
    def value_packages(self) -> tuple[str, ...]:
        """The libraries whose values it may hand to the program by copy."""
        spelled = {"numpy": ("numpy", "np"), "pandas": ("pandas", "pd")}
        return tuple(name for name, words in spelled.items() if any(word in self.sharing.words for word in words))

    @cached_property
    def instrumented(self) -> tuple[str, str]:
        return instrument(self.tree, self.steps, self.rows, self.binding, bool(self.framework))

    @cached_property
    def digest(self) -> str:
        return suite_digest(self.text, self.prompt.statements, None, self.sharing)


def suite_digest(text: str, statements: tuple[str, ...], pairs: Pairs | None, sharing: Sharing) -> str:
    """Stands for a suite in the keys of its stored runs, so the form of what is hashed must not change."""
    return hashlib.sha256(ascii((text, statements, pairs, sharing)).encode()).hexdigest()


@lru_cache(maxsize=1024)  # many programs fail the same case
def _quoted(source: Source, node: ast.stmt) -> str:
    return source.of(node)


def plan_suite(text: str, task: Task) -> PythonPlan:
    try:
        return _plan(Source(text), parse_strictly(text), task)
    except SyntaxError as error:
        problem = described(error)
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
    is_flat = _FLAT.issuperset(map(type, nodes))
    if not is_flat:
        compile_strictly(tree, "<suite>")
        spell_out_loops(tree)
        nodes = walk(tree)
    binding = Binding(task.entry_point) if is_flat else bind(tree, task.entry_point, asked_for(task))
    live = live_nodes(tree, binding) if binding.skipped else nodes
    prompt = read_prompt(task.prompt, task.entry_point)
    bound = set() if is_flat else {name for node in live for name in bound_by(node)}
    free = {node.id for node in live if isinstance(node, ast.Name)} - bound
    free -= {task.entry_point or ""}
    if free.isdisjoint(prompt.names):
        prompt = Prompt()
    unknown = free - prompt.names - _BUILTINS
    assumed = {node.value.id for node in live if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)}
    assumed &= unknown & ASSUMED_MODULES.keys()
    flow = Flow([] if is_flat else live, binding, (unknown - assumed) | prompt.callers)
    steps = find_steps(tree, binding, flow)
    framework = "" if is_flat else _framework(tree, live, binding)
    sets_variables = bool(bound) and not bound.isdisjoint(outer_names(task, live))
    table = None if framework or sets_variables else as_table(steps, binding, task.entry_point)
    sharing = Sharing() if table is not None else find_sharing(tree, live, binding, prompt, unknown - assumed, task)
    return PythonPlan(
        source=source,
        entry_point=task.entry_point,
        tree=tree,
        binding=binding,
        prompt=prompt,
        steps=steps,
        rows={} if is_flat else find_rows(steps, live, binding),
        table=table,
        program_names=sorted(unknown),
        sharing=sharing,
        needs_shared="" if is_flat else needs_shared_process(live, flow, sharing),
        framework=framework,
        unsupported=doctests.WHY if doctests.rests_on_doctests(source.text, tree, steps) else "",
        assumed_modules=sorted(assumed),
        members=flow.members(nodes if is_flat else live),
    )


def _is_too_deep(tree: ast.Module) -> bool:
    level: list[ast.AST] = [
        statement for statement in tree.body if _may_be_deep(statement) and len(walk(statement)) > MAX_DEPTH
    ]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _may_be_deep(statement: ast.stmt) -> bool:
    return statement.end_lineno != statement.lineno or (statement.end_col_offset or 0) > MAX_DEPTH


def _framework(tree: ast.Module, live: list[ast.AST], binding: Binding) -> str:
    """Plain test functions need none, and are run much faster without."""
    classes = [
        node
        for node in live
        if isinstance(node, ast.ClassDef) and any(n.startswith("test") for m in node.body for n in binds(m))
    ]
    tests = [
        function for function in binding.drivers if function.name != "check" and not binding.takes_candidate(function)
    ]
    mentions_pytest = any("pytest" in (dotted(node), getattr(node, "module", None)) for node in live)
    has_hooks = any(isinstance(s, Function) and s.name.startswith(("setup_", "teardown_")) for s in tree.body)
    needs_pytest = mentions_pytest or has_hooks or any(t.decorator_list or required_parameters(t) for t in tests)
    if not classes:
        return "pytest" if needs_pytest and any(test in binding.uncalled for test in tests) else ""
    is_unittest = all(any(last_part(dotted(base)).endswith("TestCase") for base in each.bases) for each in classes)
    return "unittest" if is_unittest and not (needs_pytest or tests) else "pytest"
