"""Other versions of a project's source: an old revision, or a file that the user knows to be wrong."""

import ast
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Definition, first_line, parse, split_lines
from keyvet._languages.python.syntax import binds
from keyvet._project.discovery.contents import ProjectContents
from keyvet._project.discovery.files import decode_file, read_program
from keyvet._project.discovery.git import ChangedFile, Repository
from keyvet._project.discovery.layout import ProjectLayout, file_it_stands_for
from keyvet._project.parsed import ParsedFiles
from keyvet._project.plan import last_line_of
from keyvet._project.running.copies import Replacements

# These say how the tests are run, so they stay as they are now.
_PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml")


class Version(NamedTuple):
    """The project with some files replaced. It `is_whole` if the files that are left belong with those."""

    name: str
    replacements: Replacements
    is_whole: bool


def wrong_version(given: str, layout: ProjectLayout, sources: Sequence[Path], tests: Collection[Path]) -> Version:
    """What `--wrong` names: a revision, `REVISION:path`, or a file that stands for one of the `sources`."""
    if not os.path.lexists(given) and ":" not in given and not given.endswith(".py"):
        repository = Repository(layout.root, f"--wrong {given}")
        return old_version(given, repository.changed_since(repository.commit_of(given)), layout, tests)
    program = read_program(given, layout.root)
    path = program.path
    if os.path.lexists(given) or not path.is_file():
        path = layout.module or file_it_stands_for(program, sources)
    if path in tests:
        raise InputError(f"--wrong {given}: it is a file of tests, and not of the source")
    return Version(given, {path: program.data}, is_whole=False)


def old_version(name: str, changed: Iterable[ChangedFile], layout: ProjectLayout, tests: Collection[Path]) -> Version:
    """The source as it was before some changes, with today's tests."""
    undone = undoing(changed, layout).items()
    return Version(name, {path: old for path, old in undone if not is_for_tests(path, layout, tests)}, True)


def undoing(changed: Iterable[ChangedFile], layout: ProjectLayout) -> Replacements:
    """The replacements that undo all of some changes."""
    replacements: dict[Path, bytes | None] = {}
    for file in changed:
        if file.path:
            replacements.setdefault(file.path, None)
        if file.old_path:
            replacements[file.old_path] = file.old
    return {
        path: old for path, old in replacements.items() if path.is_relative_to(layout.visible) and old != _content(path)
    }


def is_for_tests(path: Path, layout: ProjectLayout, tests: Collection[Path]) -> bool:
    """`tests` are the files that have tests, if those are known yet."""
    if path in tests or path.name in _PYTEST_SETTINGS:
        return True
    return layout.is_for_testing(path) and not (tests and layout.is_shipped(path, tests))


def without_new_packages(version: Version, layout: ProjectLayout, contents: ProjectContents) -> Version:
    """A version in which a top-level package that it lacks cannot be imported, even from an installed copy."""
    absent = {path for path, data in version.replacements.items() if data is None}
    present = {
        part.removesuffix(".py")
        for path in version.replacements.keys() - absent
        for part in path.relative_to(layout.visible).parts
    }
    stubs = {}
    for name in layout.packages - present:
        message = f"No module named {name!r}"
        for folder in (root / name for root in layout.import_roots):
            if absent.issuperset(contents.python_files(folder)):
                for path in absent.intersection((folder / "__init__.py", folder.with_name(f"{name}.py"))):
                    stubs[path] = f"raise ModuleNotFoundError({message!r}, name={name!r})\n".encode()
    return version._replace(replacements={**version.replacements, **stubs})


def with_new_names(version: Version, files: ParsedFiles) -> Version:
    """A version that is lent the files, and the top-level names, that only today's source has.

    Tests that import those can then load, and show whether they fail on what the old code does.
    """
    replacements = {}
    for path, data in version.replacements.items():
        if data is None:
            continue
        replacements[path] = data
        with suppress(InputError, UnicodeError):
            if path.suffix == ".py" and path.is_file():
                old = decode_file(str(path), path, data)
                lent = _statements_with_new_names(old.text, files[path].text)
                replacements[path] = f"{old.text}\n{lent}".encode(old.encoding) if lent else data
    return version._replace(replacements=replacements)


def _statements_with_new_names(old: str, new: str) -> str:
    old_tree, new_tree = parse(old), parse(new)
    if old_tree is None or new_tree is None:
        return ""
    known = {name for statement in old_tree.body for name in binds(statement)}
    lines = split_lines(new)
    lent = []
    for statement in new_tree.body:
        names = binds(statement)
        if isinstance(statement, ast.ImportFrom) and statement.module != "__future__":
            statement.names = [alias for alias in statement.names if (alias.asname or alias.name) not in known]
            lent += [ast.unparse(statement)] if statement.names else []
        elif isinstance(statement, Definition | ast.Assign | ast.AnnAssign | ast.Import) and names.isdisjoint(known):
            lent.append("".join(lines[first_line(statement) - 1 : last_line_of(statement)]))
    return "".join(f"{text}\n" for text in lent)


def _content(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()
    return None
