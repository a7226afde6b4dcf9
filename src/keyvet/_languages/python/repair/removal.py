"""Take steps and rows out of a suite, with whatever served only them, and leave text that still parses."""

import ast
import re
from collections.abc import Iterator

from msgspec.structs import replace

from keyvet._core.edits import UNUSED, Edit
from keyvet._core.plans import Removed
from keyvet._languages.python.parsing import Definition
from keyvet._languages.python.suites.parametrize import Use
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.salvage import FENCE
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import Item, appended_by
from keyvet._languages.python.syntax import blocks, called, header, names_in, walk

_COMMA = re.compile(r"\s*,[ \t]*")
_CLOSING = re.compile(r"\s*\)")


def with_leftovers(plan: PythonPlan, removed: Removed) -> Removed:
    """Add the blocks that have no case left, and the setup that only removed cases used."""
    removed = dict(removed)
    kept = [case for case in plan.cases if not case.is_gone(removed)]
    needed = {step for case in kept for step in case.support}
    for step in dict.fromkeys(step for case in plan.cases if case.is_gone(removed) for step in case.support):
        if step not in needed and not step.check:
            for unused in _with_its_callers(plan, step, removed):
                removed.setdefault(unused.number, UNUSED)
    return removed


def _with_its_callers(plan: PythonPlan, step: PythonStep, removed: Removed) -> list[PythonStep]:
    if not isinstance(step.node, Definition):
        return [step]
    name = step.node.name
    users = [s for s in plan.steps if not s.children and name in names_in(s.node) and not s.is_gone(removed)]
    # A harness outside the suite may call `check`.
    return [step, *users] if name != "check" and all(called(user.node) == name for user in users) else []


def removal_edits(plan: PythonPlan, removed: Removed) -> list[Edit]:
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


def _slimmer_imports(plan: PythonPlan, removed: Removed) -> Iterator[tuple[ast.stmt, str]]:
    """An import fails if the program lacks one of its names, but the cases that are left still need the others."""
    for step in plan.steps:
        if isinstance(node := step.node, ast.ImportFrom) and step.number in removed and node in plan.binding.imports:
            left = [other for other in plan.steps if not other.is_gone(removed)]
            used = names_in(*(part for s in left for part in (header(s.node) if s.children else [s.node])))
            kept = [alias for alias in node.names if (alias.asname or alias.name) in used]
            if 0 < len(kept) < len(node.names):
                yield node, ast.unparse(ast.ImportFrom(node.module, kept, node.level))


def salvage_edits(plan: PythonPlan) -> list[Edit]:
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
