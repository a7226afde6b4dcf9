"""The mutants of a change: those of its changed lines, and each of its hunks undone alone."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from keyvet._core.edits import Edit, apply
from keyvet._languages.python.parsing import Definition, parse, split_lines
from keyvet._project.change.behaviour import Import, behaviour
from keyvet._project.change.moves import Symbol
from keyvet._project.discovery.git import Hunk
from keyvet._project.mutation.mutants import HUNK, Mutant, MutantNamer
from keyvet._project.mutation.noise import NoiseFilter
from keyvet._project.parsed import ParsedFile
from keyvet._project.plan import last_line_of


def mutants_of_change(
    file: ParsedFile,
    name: str,
    old_text: str,
    hunks: Sequence[Hunk],
    moved: Mapping[Symbol, Symbol],
    mutants: Sequence[Mutant],
) -> tuple[list[Mutant], list[Mutant]]:
    """The undone hunks of a file, and those of its `mutants` that are on changed lines.

    The `hunks` lead from its `old_text`. What has `moved` into it from another file is compared with its origin.
    """
    namer = MutantNamer(file, name)
    undone = list(_undone_hunks(file, namer, old_text, hunks)) if old_text else []
    changed = {line + 1 for hunk in hunks for line in hunk.new}
    for new, old in moved.items():
        # Where git has seen the move, its hunks are right already.
        if new.file is file and changed.issuperset(new.lines):
            own = _hunks_between(old, new)
            changed.difference_update(new.lines)
            changed.update(line + 1 for hunk in own for line in hunk.new)
            known = {mutant.shown for mutant in undone}
            undone += (each for each in _undone_hunks(file, namer, old.file.text, own) if each.shown not in known)
    return undone, [mutant for mutant in mutants if not changed.isdisjoint(_lines_of(mutant))]


def _hunks_between(old: Symbol, new: Symbol) -> list[Hunk]:
    before, after = ([each.file.source.lines[line - 1].strip() for line in each.lines] for each in (old, new))
    old_start, new_start = old.lines.start - 1, new.lines.start - 1
    return [
        Hunk(range(old_start + old_from, old_start + old_to), range(new_start + new_from, new_start + new_to))
        for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, before, after, False).get_opcodes()
        if tag != "equal"
    ]


def _undone_hunks(file: ParsedFile, namer: MutantNamer, old_text: str, hunks: Sequence[Hunk]) -> Iterator[Mutant]:
    """A mutant for each hunk that can be undone alone, and that changes what the code does.

    A hunk that only adds whole functions or imports gets none. Undoing it would show no more than that they are used.
    """
    old_lines = split_lines(old_text)
    noise = NoiseFilter(file)
    for hunk in hunks:
        start, end = (file.source.line_start(line + 1) for line in (hunk.new.start, hunk.new.stop))
        old = "".join(old_lines[hunk.old.start : hunk.old.stop])
        if old and not old.endswith(("\n", "\r")):
            old += "\n"
        edit = Edit(start, end, old, HUNK)
        undone = parse(apply(file.text, [edit]), whole=True)
        if undone is None or noise.is_exempt(edit) or not _may_behave_otherwise(file.tree, undone, hunk):
            continue
        lines = list(range(hunk.new.start + 1, hunk.new.stop + 1)) or [hunk.new.start, hunk.new.start + 1]
        yield Mutant(namer.id_of(edit), file, edit, lines)


def _lines_of(mutant: Mutant) -> range:
    return range(mutant.line, mutant.file.source.line_of(max(mutant.shown.start, mutant.shown.end - 1)) + 1)


def _may_behave_otherwise(now: ast.Module, undone: ast.Module, hunk: Hunk) -> bool:
    """Compare only the statements that the hunk touches, so that a long file is not compared for each."""
    first = hunk.new.start
    new = _touching(now.body, first, hunk.new.stop + 1)
    old = _touching(undone.body, first, first + len(hunk.old) + 1)
    was, is_now = behaviour(old), behaviour(new)
    removed = [statement for statement, text in zip(old, was, strict=True) if text and text not in is_now]
    added = [statement for statement, text in zip(new, is_now, strict=True) if text and text not in was]
    if removed and added:
        return True
    if not removed and not added:
        return list(filter(None, was)) != list(filter(None, is_now))
    # Nothing can still call a function that is gone, and a new one has mutants of its own.
    return not all(isinstance(statement, Import | Definition) for statement in (*removed, *added))


def _touching(block: list[ast.stmt], first: int, last: int) -> list[ast.stmt]:
    """The statements of a module, or of its classes, that have any of some lines. A class stands for its header."""
    found: list[ast.stmt] = []
    for statement in block:
        decorators = getattr(statement, "decorator_list", ())
        if min(node.lineno for node in (statement, *decorators)) <= last and last_line_of(statement) >= first:
            if isinstance(statement, ast.ClassDef):
                found += [ast.ClassDef(**{**vars(statement), "body": []}), *_touching(statement.body, first, last)]
            else:
                found.append(statement)
    return found
