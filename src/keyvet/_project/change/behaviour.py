"""Compare Python by what it does, and not by its comments, layout, docstrings or annotations."""

import ast
import copy
from collections.abc import Sequence

from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.syntax import binds, blocks, is_inert, walk

_VERSION_NAMES = {"__version__", "__version_info__", "VERSION"}
Import = ast.Import | ast.ImportFrom


def behaves_alike(one: str, other: str) -> bool:
    """Whether two texts of a module differ only in comments, layout, docstrings and annotations."""
    trees = parse(one), parse(other)
    return trees[0] is not None and trees[1] is not None and behaviour([trees[0]]) == behaviour([trees[1]])


def is_only_tidied(old: str, new: str) -> bool:
    """Whether two texts of a module behave alike, but for its version and for imports that the new one has dropped."""
    before, after = parse(old), parse(new)
    if before is None or after is None:
        return False
    return _imports_of(after) <= _imports_of(before) and behaviour(work_of(before)) == behaviour(work_of(after))


def work_of(tree: ast.Module) -> list[ast.stmt]:
    """The statements of a module, but for its imports, its docstring and its version."""
    return [each for each in tree.body if not (isinstance(each, Import) or is_inert(each) or _sets_version(each))]


def behaviour(statements: Sequence[ast.stmt | ast.Module]) -> list[str]:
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


def _sets_version(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign | ast.AnnAssign) and bool(binds(statement) & _VERSION_NAMES)


def _imports_of(tree: ast.Module) -> set[tuple[str | None, str, str | None]]:
    imports = (statement for statement in tree.body if isinstance(statement, Import))
    return {(getattr(each, "module", ""), alias.name, alias.asname) for each in imports for alias in each.names}
