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
from keyvet._languages.python.syntax import blocks, called_name, header, names_in, walk

_COMMA = re.compile(r"\s*,[ \t]*")
_CLOSING = re.compile(r"\s*\)")


def with_leftovers(plan: PythonPlan, removed: Removed) -> Removed:
    """The removed steps, with the blocks that have no case left and the setup that only removed cases used."""
    removed = dict(removed)
    needed: set[PythonStep] = set()
    orphaned: list[PythonStep] = []
    for case in plan.cases:
        if case.is_gone(removed):
            orphaned += case.support
        else:
            needed.update(case.support)
    for step in dict.fromkeys(orphaned):
        if step not in needed and not step.check:
            for unused in _with_its_callers(plan, step, removed):
                removed.setdefault(unused.number, UNUSED)
    return removed


def _with_its_callers(plan: PythonPlan, step: PythonStep, removed: Removed) -> list[PythonStep]:
    """The steps to remove with an unused one. A definition goes with its bare calls, and stays if it has other uses."""
    if not isinstance(step.node, Definition):
        return [step]
    name = step.node.name
    users = [s for s in plan.steps if not s.children and name in names_in(s.node) and not s.is_gone(removed)]
    # A harness outside the suite may call `check`.
    if name == "check" or any(called_name(user.node) != name for user in users):
        return []
    return [step, *users]


def removal_edits(plan: PythonPlan, removed: Removed) -> list[Edit]:
    """The edits that take out the removed steps and rows, and any copy of the program that was pasted in."""
    source = plan.source
    reasons = {plan.steps[number].node: why for number, why in removed.items() if number < len(plan.steps)}
    reasons |= dict.fromkeys(plan.binding.pasted, "pasted_copy")
    replacements = plan.binding.stand_ins | dict(_trimmed_imports(plan, removed))
    edits = [Edit(*source.span(node), text, reasons.pop(node)) for node, text in replacements.items()]

    # A row that is written out is deleted. One that is computed can only be filtered out as the table is read.
    items: dict[Item, str] = {}
    filtered: list[Use] = []
    for row in [plan.rows[number] for number in removed if number in plan.rows]:
        if row.is_filtered:
            filtered += row.uses
        else:
            items |= dict.fromkeys(row.items, removed[row.number])
    for statement, item in _appending_statements(plan, items):
        reasons[statement] = items.pop(item)

    edits += _statement_removals(source, plan.tree.body, reasons, may_be_empty=True)
    for use in dict.fromkeys(filtered):
        edits += _row_filter_edits(source, use, removed)
    item_removals = [_item_removal(source, item, why) for item, why in items.items()]
    return edits + _without_last_commas(source, item_removals)


def _appending_statements(plan: PythonPlan, items: dict[Item, str]) -> Iterator[tuple[ast.stmt, Item]]:
    """The statements such as `rows.append(item)` that add one of the items, and so must go whole."""
    if not items:
        return
    for node in walk(plan.tree):
        if isinstance(node, ast.stmt):
            appended = appended_by(node)
            if appended and (appended, appended) in items:
                yield node, (appended, appended)


def _row_filter_edits(source: Source, use: Use, removed: Removed) -> Iterator[Edit]:
    """Put a comprehension round a table, or what it is built from, that leaves out the removed rows by their places."""
    places = [at for at, number in enumerate(use.rows) if number in removed]
    why = removed[use.rows[places[0]]]
    opening, closing = "[", "]"
    if use.width is None:  # a loop may break out of an endless table, so it gets a generator
        opening, closing = "(", ")"
    tables = [use.builder.generators[0].iter if use.builder else use.source]
    if isinstance(use.ids, ast.List | ast.ListComp):
        tables.append(use.ids)
    for table in tables:
        start, end = source.span(table)
        before, after = "", ""
        if isinstance(table, ast.Tuple):  # it may have no brackets of its own
            before, after = "(", ")"
        yield Edit(start, start, f"{opening}row for at, row in enumerate({before}", why)
        yield Edit(end, end, f"{after}) if at not in {places}{closing}", why)


def _trimmed_imports(plan: PythonPlan, removed: Removed) -> Iterator[tuple[ast.stmt, str]]:
    """Each removed import from the program that is still needed in part, with the text of that part.

    An import fails if the program lacks one of its names, but the cases that are left still need the others.
    """
    for step in plan.steps:
        node = step.node
        if isinstance(node, ast.ImportFrom) and step.number in removed and node in plan.binding.imports:
            used = _names_still_used(plan, removed)
            kept = [alias for alias in node.names if (alias.asname or alias.name) in used]
            if 0 < len(kept) < len(node.names):
                yield node, ast.unparse(ast.ImportFrom(node.module, kept, node.level))


def _names_still_used(plan: PythonPlan, removed: Removed) -> set[str]:
    used: set[str] = set()
    for step in plan.steps:
        if step.is_gone(removed):
            continue
        if step.children:
            used |= names_in(*header(step.node))
        else:
            used |= names_in(step.node)
    return used


def salvage_edits(plan: PythonPlan) -> list[Edit]:
    """The edits that were needed for the suite to parse: broken lines, stray fences and indentation."""
    line_start = plan.source.line_start
    edits = [Edit(line_start(loss.first), line_start(loss.last + 1), "", "broken") for loss in plan.salvage.losses]
    for line in plan.salvage.fenced:
        at = line_start(line) + plan.source.lines[line - 1].rindex(FENCE)
        edits.append(Edit(at, at + len(FENCE), "", "broken"))
    for line, shift in plan.salvage.shifts.items():
        edits.append(Edit(line_start(line), line_start(line) + shift, "", "indentation"))
    return edits


def _statement_removals(
    source: Source, block: list[ast.stmt], reasons: dict[ast.stmt, str], may_be_empty: bool
) -> Iterator[Edit]:
    """Remove the statements that have a reason, at any depth. `pass` stays where Python needs a statement."""
    needs_pass = not may_be_empty and all(statement in reasons for statement in block)
    for statement in block:
        if statement not in reasons:
            for inner in blocks(statement):
                yield from _statement_removals(source, inner, reasons, may_be_empty=False)
            continue
        start, end = source.span(statement)
        lines = source.whole_lines(start, end)
        if source.text.startswith("elif", start):
            yield Edit(start, end, "else: pass", reasons[statement])
        elif lines and not needs_pass:
            yield Edit(*lines, "", reasons[statement])
        else:
            yield Edit(start, end, "pass", reasons[statement])
        needs_pass = False


def _item_removal(source: Source, item: Item, why: str) -> Edit:
    """Remove one item of a table, with its brackets and the comma after it."""
    first, last = item
    start = source.span(first)[0]
    end = source.span(last)[1]
    while source.text[start - 1] == "(":  # as in `[(1), (2)]`
        closing = _CLOSING.match(source.text, end)
        if not closing:
            break
        start -= 1
        end = closing.end()
    comma = _COMMA.match(source.text, end)
    if comma:
        end = comma.end()
    span = source.whole_lines(start, end) or (start, end)
    return Edit(*span, "", why)


def _without_last_commas(source: Source, edits: list[Edit]) -> list[Edit]:
    """Widen the removals so that `[1, 2]` without its last item is `[1]`. A tuple may need its comma, and keeps it."""
    by_end = {edit.end: edit for edit in edits}
    for last in edits:
        if source.text[last.end : last.end + 1] in ("]", "}") and not source.text.endswith((",", "\n"), 0, last.end):
            first = last
            while first.start in by_end:
                first = by_end[first.start]
            if source.text.endswith(", ", 0, first.start):
                by_end[first.end] = replace(first, start=first.start - 2)
    return list(by_end.values())
