"""Everything that a suite's text says about how to run it and what its cases are."""

import ast
import builtins
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property

from keyvet._cases.binding import Binding, bind, live_nodes, needs_shared_process, required_parameters, takes_candidate
from keyvet._cases.flow import Flow
from keyvet._cases.instrument import instrument
from keyvet._cases.prompt import Prompt, read_prompt
from keyvet._cases.purity import Traits, traits_of_tree
from keyvet._cases.rows import Row, find_rows
from keyvet._cases.salvage import Loss, salvage
from keyvet._cases.source import Source
from keyvet._cases.steps import Step, find_steps
from keyvet._cases.syntax import bound_by, walk
from keyvet._cases.table import Entry, as_table
from keyvet._guest.sources import SHARED_MODULES
from keyvet._read.python import compile_strictly, described, parse_strictly
from keyvet._read.records import Task

_LISTENS = re.compile(r"\b(stdout|stderr|redirect_stdout|redirect_stderr|capsys|capfd)\b")
_BUILTINS = frozenset(vars(builtins))
# Most suites hold only these. They bind no name and always compile, which spares several analyses.
_FLAT = frozenset(
    {ast.Module, ast.Assert, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set}
    | {ast.UnaryOp, ast.BinOp}
)
# Deep enough for any suite that a person could read, and shallow enough for analyses that recurse.
MOST_DEPTH = 100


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
    # Why the suite cannot run apart from the program, and why it cannot run at all.
    needs_shared: str = ""
    unsupported: str = ""
    # If it does not parse, the rest of the plan is of the lines that do.
    syntax_error: str = ""
    losses: list[Loss] = field(default_factory=list)
    shifts: dict[int, int] = field(default_factory=dict)

    @cached_property
    def cases(self) -> list[Step]:
        return [step for step in self.steps if step.check]

    @cached_property
    def traits(self) -> Traits:
        running = [statement for statement in self.tree.body if statement not in self.binding.skipped]
        return traits_of_tree(ast.Module(running, []), frozenset(self.binding.modules))

    @cached_property
    def listens(self) -> bool:
        """Whether the suite may look at what the program prints."""
        return bool(_LISTENS.search(self.source.text))

    @cached_property
    def instrumented(self) -> str:
        return instrument(self.tree, self.steps, self.rows, self.binding, self.entry_point)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(ascii((self.source.text, self.prompt.statements)).encode()).hexdigest()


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
    plan.syntax_error, plan.losses, plan.shifts = problem, saved.losses, saved.shifts
    return plan


def _plan(source: Source, tree: ast.Module, task: Task) -> Plan:
    nodes = walk(tree)
    if len(nodes) > MOST_DEPTH and _is_too_deep(tree):
        raise SyntaxError("it is nested too deeply to analyse")
    is_flat = _FLAT.issuperset(map(type, nodes))
    if not is_flat:
        compile_strictly(tree, "<suite>")
    binding = Binding(task.entry_point) if is_flat else bind(tree, task.entry_point)
    live = live_nodes(tree, binding) if binding.skipped else nodes
    prompt = read_prompt(task.prompt, task.entry_point)
    bound = set() if is_flat else {name for node in live for name in bound_by(node)}
    free = {node.id for node in live if isinstance(node, ast.Name)} - bound
    free -= {task.entry_point or ""}
    if free.isdisjoint(prompt.names):
        prompt = Prompt()
    unknown = free - prompt.names - _BUILTINS
    flow = Flow([] if is_flat else live, binding, (unknown - SHARED_MODULES) | prompt.callers)
    steps = find_steps(tree, binding, flow)
    return Plan(
        source=source,
        entry_point=task.entry_point,
        tree=tree,
        binding=binding,
        prompt=prompt,
        steps=steps,
        rows={} if is_flat else find_rows(steps, live, binding),
        table=as_table(steps, binding, task.entry_point),
        program_names=sorted(unknown),
        needs_shared="" if is_flat else needs_shared_process(live, binding),
        unsupported=_needs_a_framework(steps, binding),
    )


def _is_too_deep(tree: ast.Module) -> bool:
    level: list[ast.AST] = [
        statement for statement in tree.body if _may_be_deep(statement) and len(walk(statement)) > MOST_DEPTH
    ]
    for _ in range(MOST_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _may_be_deep(statement: ast.stmt) -> bool:
    return statement.end_lineno != statement.lineno or (statement.end_col_offset or 0) > MOST_DEPTH


def _needs_a_framework(steps: list[Step], binding: Binding) -> str:
    for function in binding.uncalled:
        if function.decorator_list or (required_parameters(function) and not takes_candidate(function)):
            return f"{function.name} needs pytest to run it"
    for step in steps:
        if isinstance(step.node, ast.ClassDef) and step.children and "Test" in ast.unparse(step.node).partition(":")[0]:
            return f"{step.node.name} needs pytest or unittest to run it"
    return ""
