"""The split of a task's labelled programs into a panel, a build side, and those that are held out to measure on.

Programs with one fingerprint are copies, and count once. The fingerprint also decides which side a program is on, so
neither the order of the input nor a renamed copy can move a program from one side to the other.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from keyvet._core.tasks import Label, Program, Task
from keyvet._languages.registry import Languages

PANEL_SIZE = 3


@dataclass
class Split:
    """A task's programs, by the part that each plays."""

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


def split_programs(task: Task, loads: Callable[[Program], bool]) -> Split:
    """Divide a task's labelled programs. `loads` says whether a program can be run at all."""
    labelled = (program for program in (task.canonical, *task.programs) if program and program.label)
    by_fingerprint = group_by_fingerprint(labelled, task)
    split = Split()
    for fingerprint, copies in list(by_fingerprint.items()):
        if len({program.label for program in copies}) > 1:
            split.contradicted += [program for program in copies if program is not task.canonical]
            by_fingerprint[fingerprint] = [program for program in copies if program is task.canonical]

    while len(split.panel) < PANEL_SIZE:
        chosen = _next_for_panel(by_fingerprint, split.panel)
        if chosen is None:
            break
        # Copies can differ in their imports, so one may load where another does not.
        candidate = by_fingerprint[chosen].pop(0)
        if loads(candidate):
            split.panel.append(candidate)
            split.copies += by_fingerprint.pop(chosen)
        else:
            split.unloadable.append(candidate)

    for fingerprint, copies in by_fingerprint.items():
        if is_held_out(fingerprint):
            split.held_out += copies[:1]
        else:
            split.build += copies[:1]
        split.copies += copies[1:]
    return split


def fingerprint_of(program: Program, task: Task) -> str:
    return Languages.including(task.toolchains).get(program.language).fingerprint(program.source, task.entry_point)


def group_by_fingerprint(programs: Iterable[Program], task: Task) -> dict[str, list[Program]]:
    by_fingerprint: dict[str, list[Program]] = {}
    for program in programs:
        by_fingerprint.setdefault(fingerprint_of(program, task), []).append(program)
    return by_fingerprint


def distinct_unlabelled(task: Task) -> list[Program]:
    """One program for each fingerprint that no labelled program has, so that none is a copy of a labelled one."""
    by_fingerprint = group_by_fingerprint(filter(None, (task.canonical, *task.programs)), task)
    return [copies[0] for copies in by_fingerprint.values() if not any(program.label for program in copies)]


def is_held_out(fingerprint: str) -> bool:
    return int(fingerprint, 16) % 2 == 1


def _next_for_panel(by_fingerprint: dict[str, list[Program]], panel: list[Program]) -> str | None:
    """The fingerprint of the next trusted program. One in a new language comes first, and then one by a new author."""
    authors = {member.author for member in panel} - {None}
    languages = {member.language for member in panel}

    def likeness(fingerprint: str) -> tuple[bool, bool]:
        program = by_fingerprint[fingerprint][0]
        return program.language in languages, program.author in authors

    trusted = [key for key, copies in by_fingerprint.items() if copies and copies[0].label is Label.CORRECT]
    return min(trusted, key=likeness, default=None)
