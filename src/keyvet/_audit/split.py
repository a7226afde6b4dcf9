"""Divide a task's labelled programs: a panel to diagnose with, some to build with, and some held out to measure on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from keyvet._core.tasks import Label, Program, Task
from keyvet._languages.protocols import Language
from keyvet._languages.registry import DEFAULT_LANGUAGE

PANEL_SIZE = 3


@dataclass
class Split:
    panel: list[Program] = field(default_factory=list)
    build: list[Program] = field(default_factory=list)
    held_out: list[Program] = field(default_factory=list)
    # Left out: the same as an earlier program; labelled both ways; trusted, but it does not load.
    copies: list[Program] = field(default_factory=list)
    contradicted: list[Program] = field(default_factory=list)
    unloadable: list[Program] = field(default_factory=list)
    # Taken off the panel: it fails half of the task's own key, and the other members do not.
    outvoted: list[Program] = field(default_factory=list)
    # Where untrusted programs were asked to agree: how far they did, those beyond the panel that do, and the rest.
    consensus: str = ""
    agreeing: list[Program] = field(default_factory=list)
    dissenting: list[Program] = field(default_factory=list)


def split_programs(task: Task, loads: Callable[[Program], bool], language: Language = DEFAULT_LANGUAGE) -> Split:
    labelled = (program for program in (task.canonical, *task.programs) if program and program.label)
    by_shape = grouped_by_shape(labelled, task.entry_point, language)
    split = Split()
    for shape, alike in list(by_shape.items()):
        if len({program.label for program in alike}) > 1:
            split.contradicted += [program for program in alike if program is not task.canonical]
            by_shape[shape] = [program for program in alike if program is task.canonical]

    while len(split.panel) < PANEL_SIZE and (shape := _next_for_panel(by_shape, split.panel)):
        # Copies can differ in their imports, so one may load where another does not.
        if loads(candidate := by_shape[shape].pop(0)):
            split.panel.append(candidate)
            split.copies += by_shape.pop(shape)
        else:
            split.unloadable.append(candidate)

    for shape, alike in by_shape.items():
        (split.held_out if is_held_out(shape) else split.build).extend(alike[:1])
        split.copies += alike[1:]
    return split


def grouped_by_shape(
    programs: Iterable[Program], entry_point: str | None, language: Language
) -> dict[str, list[Program]]:
    by_shape: dict[str, list[Program]] = {}
    for program in programs:
        by_shape.setdefault(language.fingerprint(program.source, entry_point), []).append(program)
    return by_shape


def distinct_unlabelled(task: Task, language: Language) -> list[Program]:
    """One of each shape that no labelled program has. So none is a copy of a trusted or a held-out program."""
    by_shape = grouped_by_shape(filter(None, (task.canonical, *task.programs)), task.entry_point, language)
    return [alike[0] for alike in by_shape.values() if not any(program.label for program in alike)]


def is_held_out(shape: str) -> bool:
    return int(shape, 16) % 2 == 1


def _next_for_panel(by_shape: dict[str, list[Program]], panel: list[Program]) -> str:
    authors = {member.author for member in panel} - {None}
    trusted = [shape for shape, alike in by_shape.items() if alike and alike[0].label is Label.CORRECT]
    return next((shape for shape in trusted if by_shape[shape][0].author not in authors), trusted[0] if trusted else "")
