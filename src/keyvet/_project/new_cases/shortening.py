"""Cut a scenario down to the steps that its last one may need. A run then shows which of the forms is enough."""

import ast
from collections.abc import Sequence

from keyvet._languages.python.syntax import names_in, walk
from keyvet._project.new_cases.scenarios import Step, StepKind


def shorter_forms(steps: Sequence[Step]) -> list[tuple[Step, ...]]:
    """Some steps, the shortest form first: from only those that the last one reads, up to all that do work."""
    *earlier, last = steps
    kept = []
    skipped_depth = None
    for index, step in enumerate(earlier):
        if skipped_depth is not None and step.depth > skipped_depth:
            continue
        is_closed = any(later.depth <= step.depth for later in steps[index + 1 :])
        is_read = any(step.bound & _read_by(later) for later in steps[index + 1 :] if not later.is_check)
        skipped_depth = step.depth if step.is_check and is_closed and not is_read else None
        if skipped_depth is None:
            kept.append(step)
    without_checks = (*kept, last)
    forms = [
        _only_definitions(without_checks),
        _without_unused(without_checks, True),
        _without_unused(without_checks, False),
        _without_unused([*filter(_does_work, earlier), last], False),
    ]
    return list(dict.fromkeys(forms))


def _does_work(step: Step) -> bool:
    """Whether a step is more than a value that an assertion read, which would be a useless statement in a case."""
    return step.kind is not StepKind.EXPRESSION or any(
        isinstance(node, ast.Call | ast.Await) for node in walk(step.tree)
    )


def _only_definitions(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The last step, the blocks around it, and the steps that bind the names which those read."""
    kept = [steps[-1]]
    needed = _read_by(steps[-1])
    for step in reversed(steps[:-1]):
        if step.depth < kept[-1].depth or not needed.isdisjoint(step.bound):
            kept.append(step)
            needed = (needed - step.bound) | _read_by(step)
    return tuple(reversed(kept))


def _without_unused(steps: Sequence[Step], drops_calls: bool) -> tuple[Step, ...]:
    """Drop the assignments and definitions that no later step reads. Their calls stay unless it `drops_calls`."""
    kept = [steps[-1]]
    needed = _read_by(steps[-1])
    for step in reversed(steps[:-1]):
        match step.tree.body:
            case [ast.Assign(targets=[ast.Name(id=name)], value=value)]:
                if name not in needed:
                    if drops_calls or not any(isinstance(node, ast.Call) for node in walk(value)):
                        continue
                    step = step._replace(text=step.text.partition("=")[2].strip(), kind=StepKind.EXPRESSION)
                if not step.depth:
                    needed.discard(name)
            case [ast.Import() | ast.ImportFrom() | ast.FunctionDef(decorator_list=[])] if drops_calls:
                if needed.isdisjoint(step.bound):
                    continue
        kept.append(step)
        needed |= _read_by(step)
    return tuple(reversed(kept))


def _read_by(step: Step) -> set[str]:
    match step.tree.body:
        case [ast.Assign(targets=[ast.Name()], value=value)]:
            return names_in(value)
    return names_in(step.tree)
