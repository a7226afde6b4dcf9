"""Take steps and rows out of a suite, with whatever served only them, and leave text that still parses."""

import ast
import re
from collections.abc import Iterator

from msgspec.structs import replace

from keyvet._audit.diagnosis import Finding
from keyvet._core.diagnoses import Diagnosis
from keyvet._core.edits import Edit
from keyvet._core.observations import Run
from keyvet._execution.sightings import has_failed
from keyvet._languages.python.parsing import Definition
from keyvet._languages.python.suites.parametrize import Use
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.salvage import FENCE, Loss
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import Step
from keyvet._languages.python.suites.tables import Item, appended_by
from keyvet._languages.python.syntax import blocks, called, header, names_in, walk

# Step and row numbers, each with the reason that it goes.
Removed = dict[int, str]

UNUSED = "unused"
_COMMA = re.compile(r"\s*,[ \t]*")
_CLOSING = re.compile(r"\s*\)")


def is_gone(step: Step, removed: Removed) -> bool:
    return step.number in removed or any(outer.number in removed for outer in step.ancestors())


def rows_can_go_alone(plan: Plan, faulty: list[Finding], turns: list[Finding]) -> bool:
    """Whether removing the rows of a case's `faulty` turns mends it, and leaves it some."""
    rows = {turn.row for turn in faulty}
    others = {turn.row for turn in turns} - rows
    if None in rows or not others:
        return False
    # Where most turns of a computed table fail, the fault is in how it is computed, and the rest pass by chance.
    failing = {turn.row for turn in faulty if turn.diagnosis is not Diagnosis.INVALID_INPUT}
    return sum(plan.rows[row].is_computed for row in failing if row is not None) <= len(others)


def failed_blocks(plan: Plan, runs: list[Run]) -> Removed:
    """The tests and loops that hold no case of their own and fail outside their statements, or their rows that do."""
    turns = [ran for run in runs for ran in run.steps if plan.steps[ran.step].children]
    working = {ran.step for ran in turns if not has_failed(ran)}
    return {
        ran.row if ran.row is not None and ran.step in working else ran.step: "failing_statement"
        for ran in turns
        if has_failed(ran) and not plan.steps[ran.step].holds_case
    }


def with_leftovers(plan: Plan, removed: Removed) -> Removed:
    """Add the blocks that have no case left, and the setup that only removed cases used."""
    removed = dict(removed)
    kept = [case for case in plan.cases if not is_gone(case, removed)]
    needed = {step for case in kept for step in case.support}
    for step in dict.fromkeys(step for case in plan.cases if is_gone(case, removed) for step in case.support):
        if step not in needed and not step.check:
            for unused in _with_its_callers(plan, step, removed):
                removed.setdefault(unused.number, UNUSED)
    return removed


def _with_its_callers(plan: Plan, step: Step, removed: Removed) -> list[Step]:
    if not isinstance(step.node, Definition):
        return [step]
    name = step.node.name
    users = [s for s in plan.steps if not s.children and name in names_in(s.node) and not is_gone(s, removed)]
    # A harness outside the suite may call `check`.
    return [step, *users] if name != "check" and all(called(user.node) == name for user in users) else []


def removal_edits(plan: Plan, removed: Removed) -> list[Edit]:
    reasons = {plan.steps[number].node: why for number, why in removed.items() if number < len(plan.steps)}
    reasons |= dict.fromkeys(plan.binding.pasted, "pasted_copy")
    stand_ins = plan.binding.stand_ins | dict(_slimmer_imports(plan, removed))
    edits = [Edit(*plan.source.span(node), text, reasons.pop(node)) for node, text in stand_ins.items()]
    rows = [plan.rows[number] for number in removed if number in plan.rows]
    items = {item: removed[row.number] for row in rows if not row.is_filtered for item in row.items}
    for statement in walk(plan.tree) if items else ():
        if isinstance(statement, ast.stmt) and (row := appended_by(statement)) and (row, row) in items:
            reasons[statement] = items.pop((row, row))
    edits += _in_block(plan.source, plan.tree.body, reasons, may_be_empty=True)
    for use in dict.fromkeys(use for row in rows if row.is_filtered for use in row.uses):
        edits += _filtered(plan.source, use, removed)
    return edits + _without_last_commas(plan.source, [_without_item(plan.source, *each) for each in items.items()])


def _filtered(source: Source, use: Use, removed: Removed) -> Iterator[Edit]:
    """Put a comprehension round a table, or what it is built from, that leaves out the removed rows by their places."""
    places = [at for at, number in enumerate(use.rows) if number in removed]
    why = removed[use.rows[places[0]]]
    opening, closing = "()" if use.width is None else "[]"  # a loop may break out of an endless table
    tables = [use.builder.generators[0].iter if use.builder else use.source]
    if isinstance(use.ids, ast.List | ast.ListComp):
        tables.append(use.ids)
    for table in tables:
        start, end = source.span(table)
        before, after = "()" if isinstance(table, ast.Tuple) else ("", "")
        yield Edit(start, start, f"{opening}row for at, row in enumerate({before}", why)
        yield Edit(end, end, f"{after}) if at not in {places}{closing}", why)


def _slimmer_imports(plan: Plan, removed: Removed) -> Iterator[tuple[ast.stmt, str]]:
    """An import fails if the program lacks one of its names, but the cases that are left still need the others."""
    for step in plan.steps:
        if isinstance(node := step.node, ast.ImportFrom) and step.number in removed and node in plan.binding.imports:
            left = [other for other in plan.steps if not is_gone(other, removed)]
            used = names_in(*(part for s in left for part in (header(s.node) if s.children else [s.node])))
            kept = [alias for alias in node.names if (alias.asname or alias.name) in used]
            if 0 < len(kept) < len(node.names):
                yield node, ast.unparse(ast.ImportFrom(node.module, kept, node.level))


def salvage_edits(plan: Plan) -> list[Edit]:
    start, saved = plan.source.line_start, plan.salvage
    fences = [start(line) + plan.source.lines[line - 1].rindex(FENCE) for line in saved.fenced]
    return [
        *(Edit(start(loss.first), start(loss.last + 1), "", "broken") for loss in saved.losses),
        *(Edit(at, at + len(FENCE), "", "broken") for at in fences),
        *(Edit(start(line), start(line) + shift, "", "indentation") for line, shift in saved.shifts.items()),
    ]


def _in_block(
    source: Source, block: list[ast.stmt], reasons: dict[ast.stmt, str], may_be_empty: bool
) -> Iterator[Edit]:
    needs_filler = not may_be_empty and all(statement in reasons for statement in block)
    for statement in block:
        if statement not in reasons:
            for inner in blocks(statement):
                yield from _in_block(source, inner, reasons, may_be_empty=False)
            continue
        start, end = source.span(statement)
        lines = None if needs_filler else source.whole_lines(start, end)
        if source.text.startswith("elif", start):
            yield Edit(start, end, "else: pass", reasons[statement])
        else:
            yield Edit(*(lines or (start, end)), "" if lines else "pass", reasons[statement])
        needs_filler = False


def _without_item(source: Source, item: Item, why: str) -> Edit:
    start, end = source.span(item[0])[0], source.span(item[1])[1]
    while source.text[start - 1] == "(" and (closing := _CLOSING.match(source.text, end)):  # as in `[(1), (2)]`
        start, end = start - 1, closing.end()
    if comma := _COMMA.match(source.text, end):
        end = comma.end()
    return Edit(*(source.whole_lines(start, end) or (start, end)), "", why)


def _without_last_commas(source: Source, edits: list[Edit]) -> list[Edit]:
    """So that `[1, 2]` without its last item is `[1]`. A tuple keeps its comma, which it may need."""
    by_end = {edit.end: edit for edit in edits}
    for last in edits:
        if source.text[last.end : last.end + 1] in ("]", "}") and not source.text.endswith((",", "\n"), 0, last.end):
            first = last
            while first.start in by_end:
                first = by_end[first.start]
            if source.text.endswith(", ", 0, first.start):
                by_end[first.end] = replace(first, start=first.start - 2)
    return list(by_end.values())


def lost_text(plan: Plan, loss: Loss) -> str:
    return "".join(plan.source.lines[loss.first - 1 : loss.last])


def held_a_case(plan: Plan, loss: Loss) -> bool:
    """Prose and code fences are lost too, but they were never cases."""
    return bool(re.search(rf"^[\W\d]*(self\.)?assert|^\s*{plan.entry_point}\(", lost_text(plan, loss), re.MULTILINE))
