"""Everything that a suite's text says about how to run it and what its cases are."""

import ast
import builtins
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from keyvet._core.tasks import Pairs, Task
from keyvet._guest.sources import ASSUMED_MODULES
from keyvet._languages.python.parsing import Function, compile_strictly, described, parse_strictly
from keyvet._languages.python.programs.purity import Traits, traits_of_tree
from keyvet._languages.python.prompt import Prompt, asked_for, read_prompt
from keyvet._languages.python.suites import doctests
from keyvet._languages.python.suites.binding import Binding, bind, live_nodes, required_parameters
from keyvet._languages.python.suites.comprehensions import spell_out_loops
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.instrument import instrument
from keyvet._languages.python.suites.rows import Row, find_rows
from keyvet._languages.python.suites.salvage import Salvage, salvage
from keyvet._languages.python.suites.sharing import Sharing, find_sharing, needs_shared_process, outer_names
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import Step, find_steps
from keyvet._languages.python.suites.table import Entry, as_table
from keyvet._languages.python.syntax import binds, bound_by, dotted, last_part, walk

_LISTENS = re.compile(r"\b(stdout|stderr|redirect_stdout|redirect_stderr|capsys|capfd)\b")
_TIMES = re.compile(r"\b(time|timeit|datetime)\b")
_BUILTINS = frozenset(vars(builtins))
# Most suites hold only these. They bind no name and always compile, which spares several analyses.
_FLAT = frozenset(
    {ast.Module, ast.Assert, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set}
    | {ast.UnaryOp, ast.BinOp}
)
# Deep enough for any suite that a person could read, and shallow enough for analyses that recurse.
MAX_DEPTH = 100


@dataclass(eq=False)
class Plan:
    source: Source
    entry_point: str | None
    tree: ast.Module
    binding: Binding
    prompt: Prompt
    steps: list[Step]
    rows: dict[int, Row]
    table: list[Entry] | None
    # Names that only the program can supply, besides the entry point.
    program_names: list[str]
    sharing: Sharing = field(default_factory=Sharing)
    # Why the suite cannot run apart from the program, and why it cannot run at all.
    needs_shared: str = ""
    unsupported: str = ""
    # "pytest" or "unittest", if one of them runs its tests.
    framework: str = ""
    pairs: Pairs | None = None
    # Modules that it uses without importing them.
    assumed_modules: list[str] = field(default_factory=list)
    # The attributes and keyword parameters that it expects of the program's modules, objects and functions.
    members: set[str] = field(default_factory=set)
    # If it does not parse, the rest of the plan is of the lines that do.
    syntax_error: str = ""
    salvage: Salvage = field(default_factory=lambda: Salvage([]))

    def unstated_names(self, text: str) -> list[str]:
        """The names that the suite takes from the program and that the task's text never gives."""
        aliases = self.binding.module_aliases
        imported = {a.name for node in self.binding.imports for a in node.names if (a.asname or a.name) not in aliases}
        entry = [self.entry_point] if text and self.entry_point and self.cases else []
        needed = {*self.program_names, *imported, *self.members, *entry} - {"*", *([] if text else [self.entry_point])}
        return sorted(
            name for name in needed if name[:2] not in ("", "__") and not re.search(rf"\b{re.escape(name)}\b", text)
        )

    @cached_property
    def is_for_scripts(self) -> bool:
        return self.pairs is not None and self.pairs.fn_name is None

    @cached_property
    def cases(self) -> list[Step]:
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
        """Whether the suite may look at what the program prints."""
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
        return hashlib.sha256(
            ascii((self.source.text, self.prompt.statements, self.pairs, self.sharing)).encode()
        ).hexdigest()


def plan_suite(text: str, task: Task) -> Plan:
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


def _plan(source: Source, tree: ast.Module, task: Task) -> Plan:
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
    return Plan(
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
