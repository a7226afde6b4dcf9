"""The mutants of a change: those of its changed lines, and each of its hunks undone alone."""

import ast
import copy
from collections.abc import Iterator, Sequence

from keyvet._core.edits import Edit, apply
from keyvet._languages.python.parsing import Definition, Function, parse, split_lines
from keyvet._languages.python.syntax import binds, blocks, is_inert, walk
from keyvet._project.discovery.git import Hunk
from keyvet._project.mutation.mutants import HUNK, Mutant, MutantNamer
from keyvet._project.mutation.noise import NoiseFilter
from keyvet._project.parsed import ParsedFile
from keyvet._project.plan import last_line_of

_VERSION_NAMES = {"__version__", "__version_info__", "VERSION"}


def on_changed_lines(mutants: Sequence[Mutant], hunks: Sequence[Hunk]) -> list[Mutant]:
    changed = {line + 1 for hunk in hunks for line in hunk.new}
    return [mutant for mutant in mutants if not changed.isdisjoint(_lines_of(mutant))]


def undone_hunks(file: ParsedFile, name: str, old_text: str, hunks: Sequence[Hunk]) -> Iterator[Mutant]:
    """A mutant for each hunk that can be undone alone, and that changes what the code does.

    A hunk that only adds whole functions or imports gets none. Undoing it would show no more than that they are used.
    """
    old_lines = split_lines(old_text)
    noise, namer = NoiseFilter(file), MutantNamer(file, name)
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


def behaves_alike(one: str, other: str) -> bool:
    """Whether two texts of a module differ only in comments, layout, docstrings and annotations."""
    trees = parse(one), parse(other)
    return trees[0] is not None and trees[1] is not None and _behaviour([trees[0]]) == _behaviour([trees[1]])


def is_only_tidied(old: str, new: str) -> bool:
    """Whether two texts of a module behave alike, but for its version and for imports that the new one has dropped."""
    trees = parse(old), parse(new)
    if trees[0] is None or trees[1] is None:
        return False
    (old_imports, old_rest), (new_imports, new_rest) = _imports_and_rest(trees[0]), _imports_and_rest(trees[1])
    return new_imports <= old_imports and old_rest == new_rest


def _imports_and_rest(tree: ast.Module) -> tuple[set[object], list[str]]:
    imports: set[object] = set()
    rest = []
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imports.update((getattr(statement, "module", ""), alias.name, alias.asname) for alias in statement.names)
        elif not isinstance(statement, ast.Assign | ast.AnnAssign) or not binds(statement) & _VERSION_NAMES:
            rest.append(statement)
    return imports, list(filter(None, _behaviour(rest)))


def _lines_of(mutant: Mutant) -> range:
    return range(mutant.line, mutant.file.source.line_of(max(mutant.shown.start, mutant.shown.end - 1)) + 1)


def _may_behave_otherwise(now: ast.Module, undone: ast.Module, hunk: Hunk) -> bool:
    """Compare only the statements that the hunk touches, so that a long file is not compared for each."""
    first = hunk.new.start
    new = _touching(now.body, first, hunk.new.stop + 1)
    old = _touching(undone.body, first, first + len(hunk.old) + 1)
    was, is_now = _behaviour(old), _behaviour(new)
    removed = [statement for statement, text in zip(old, was, strict=True) if text and text not in is_now]
    added = [statement for statement, text in zip(new, is_now, strict=True) if text and text not in was]
    if removed and added:
        return True
    imports = ast.Import | ast.ImportFrom
    if not removed and not added:
        return list(filter(None, was)) != list(filter(None, is_now))
    # Nothing can still call a function that is gone, and a new one has mutants of its own.
    return not all(isinstance(statement, imports | Definition) for statement in (*removed, *added))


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


def _behaviour(statements: Sequence[ast.stmt | ast.Module]) -> list[str]:
    """A text for each statement, which is empty if it does nothing."""
    texts = []
    for statement in copy.deepcopy(statements):
        for node in walk(statement):
            if isinstance(node, ast.arg):
                node.annotation = None
            elif isinstance(node, Function):
                node.returns = None
            elif isinstance(node, ast.AnnAssign):
                node.annotation = ast.Constant(None)
            if isinstance(node, ast.Module):
                node.body = [each for each in node.body if not is_inert(each)]
            for block in blocks(node) if isinstance(node, ast.stmt) else ():
                block[:] = [each for each in block if not is_inert(each)]
        texts.append("" if isinstance(statement, ast.stmt) and is_inert(statement) else ast.dump(statement))
    return texts
