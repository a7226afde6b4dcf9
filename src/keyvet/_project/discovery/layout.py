"""Find a project's layout: its root, its packages, and the folders from which the tests import them.

Nothing is imported to find these. It all comes from the files on disk and the import statements of the tests. Which
code a test is about is not decided here, since only running it can show that.
"""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._project.discovery.contents import ProjectContents
from keyvet._project.discovery.files import PythonFile, read_file
from keyvet._project.guest.job import is_for_testing

_ROOT_MARKERS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "manage.py",
    ".git",
)
_IMPORT_ROOTS = ("src", "", "lib")
_GENERATED_FOLDERS = ("build", "dist")
MAX_DEPTH = 3
# Of the files of tests, this many are read for their imports.
MAX_FILES_READ = 200
_IMPORT = re.compile(
    r"""^\s*(?:from|import) +(\w[\w.]*)|(?:import_module|importorskip)\(\s*["'](\w[\w.]*)""", re.MULTILINE
)
_TOP_LEVEL_NAME = re.compile(r"^(?:(?:async +)?(?:def|class) +(\w+)|(\w+) *(?::.*)?=)", re.MULTILINE)
_DEFINES_TESTS = re.compile(r"^(async +)?def +test|^class +(Test|.*TestCase\b)|^assert\b", re.MULTILINE)


@dataclass(frozen=True)
class ProjectLayout:
    """Where the parts of a project are.

    The sandbox can read `visible`. The `import_roots` go on the path, and `packages` are the top-level names in them.
    `module` is the source file that the user gave as a reference, if any.
    """

    root: Path
    visible: Path
    import_roots: list[Path]
    packages: frozenset[str]
    module: Path | None

    def is_for_testing(self, path: Path) -> bool:
        return path != self.module and is_for_testing(os.path.relpath(path, self.root))

    def is_shipped(self, path: Path, tests: Collection[Path]) -> bool:
        """Whether a module that is named like tests is source: it is in a package, and no `tests` are beside it."""
        if path.suffix != ".py" or path.name == "conftest.py" or not self.is_for_testing(path):
            return False
        folders = [folder for folder in path.parents if is_for_testing(f"{os.path.relpath(folder, self.root)}/")]
        if any(test.is_relative_to(folders[-1]) if folders else test.parent == path.parent for test in tests):
            return False
        holder = (folders[-1] if folders else path).parent
        return (holder / "__init__.py").is_file() and top_package(self.module_name(path)) in self.packages

    def module_name(self, path: Path) -> str:
        """The dotted name under which a source file is most likely imported."""
        roots = [root for root in self.import_roots if path.is_relative_to(root)]
        return _dotted_name(path, roots[0] if roots else _above_package(path))


def top_package(dotted_name: str) -> str:
    return dotted_name.partition(".")[0]


def by_project(paths: Sequence[Path]) -> list[list[Path]]:
    """Some paths in groups, one for each project that they are in."""
    groups: dict[Path, list[Path]] = {}
    for path in paths:
        groups.setdefault(find_root(path.resolve()), []).append(path)
    return list(groups.values())


def find_root(path: Path) -> Path:
    """The root of the project that holds a file or a folder."""
    folder = path if path.is_dir() else path.parent
    marked = _marked_folder(folder, _ROOT_MARKERS)
    if marked:
        return marked
    if folder.is_relative_to(Path.cwd()) and Path.cwd() not in (Path.home(), Path(folder.anchor)):
        folder = Path.cwd()
    folder = _above_package(folder / "any.py")
    if folder.name in ("test", "tests"):
        folder = folder.parent
    if folder in (Path.home(), folder.parent) and path.is_dir():
        raise InputError(f"{path}: it is no project, since it has no pyproject.toml or the like; name the tests")
    return folder


def find_visible(root: Path, references: Sequence[PythonFile]) -> Path:
    """The folder that the sandbox can read: the whole repository, since one project in it may read another's files."""
    folders = [root, *(find_root(each.path) for each in references[:1] if not each.path.is_relative_to(root))]
    visible = Path(os.path.commonpath([_marked_folder(folder, [".git"]) or folder for folder in folders]))
    if visible == visible.parent:
        raise InputError(
            f"{root} and the reference are not in one project; give the module that the tests import first"
        )
    return visible


def find_layout(
    root: Path, contents: ProjectContents, named: Sequence[Path], references: Sequence[PythonFile]
) -> ProjectLayout:
    """The layout for some `named` files of tests, or for all of them. The tests import one of the `references`."""
    python_files = contents.python_files(root)
    for_testing = [path for path in python_files if is_for_testing(os.path.relpath(path, root))]
    sources = sorted(set(python_files) - {*for_testing, *named})
    imported = _imported_by([*named, *(path for path in for_testing if not named or path.name == "conftest.py")])
    roots = _import_roots(root, sources, {top_package(name) for name in imported})
    module = _module_path(references, imported, sources) if references else None
    if module and module in named:
        raise InputError(f"{os.path.relpath(module)}: it is given both as the tests and as the code")
    if module:
        roots = [*_roots_of(module, contents.top, imported), *roots]
        sources.append(module)
    roots = list(dict.fromkeys(roots))
    packages = {name for path in sources for name in _packages_of(path, roots, imported)}
    return ProjectLayout(root, contents.top, roots, frozenset(packages - sys.stdlib_module_names), module)


def holds_tests(path: Path, root: Path, contents: ProjectContents) -> bool:
    """Whether a file or a folder that the user named has tests, and not only source."""
    if is_for_testing(f"{os.path.relpath(path, root)}{'/' if path.is_dir() else ''}"):
        return True
    if path.is_dir():
        return any(is_for_testing(os.path.relpath(file, path)) for file in contents.python_files(path))
    # A module of a package may well have a method such as `test_client`.
    is_in_source = (path.parent / "__init__.py").is_file()
    return not is_in_source and bool(_DEFINES_TESTS.search(read_file(path).text))


def top_level_names(text: str) -> set[str]:
    return {defined or assigned for defined, assigned in _TOP_LEVEL_NAME.findall(text)}


def file_it_stands_for(program: PythonFile, sources: Iterable[Path]) -> Path:
    """The source file of which a program is another version: the one that defines the most of the same names."""
    names = top_level_names(program.text)
    shared = {}
    for path in sources:
        with suppress(InputError):
            if path != program.path:
                shared[path] = len(names & top_level_names(read_file(path).text)), path.name == program.path.name
    best = sorted(shared, key=shared.__getitem__, reverse=True)[:2]
    if not best or not shared[best[0]][0]:
        raise InputError(f"{program.name}: no file of the project defines its names; say which it is with --reference")
    if len(best) > 1 and shared[best[0]] == shared[best[1]]:
        both = " or ".join(map(os.path.relpath, best))
        raise InputError(f"{program.name}: it could be a version of {both}; say which with --reference")
    return best[0]


def _module_path(references: Sequence[PythonFile], imported: list[str], sources: list[Path]) -> Path:
    """The path of the reference that best fits the `imported` names. The others will stand in for it."""
    paths = [program.path for program in references if program.path.is_file()]
    if not paths:  # the module has been moved since those revisions
        return file_it_stands_for(references[0], sources)
    parts = {part for name in imported for part in name.split(".")}
    packages = {top_package(name) for name in imported}
    return max(paths, key=lambda path: (_own_name(path) in parts, not packages.isdisjoint(path.parts[1:-1])))


def _import_roots(root: Path, sources: list[Path], imported: set[str]) -> list[Path]:
    """The usual folders for a project's packages. If the tests import nothing from those, then any near the root."""
    usual = [root / name for name in _IMPORT_ROOTS if not name or not (root / name / "__init__.py").exists()]
    usual = [folder for folder in usual if any(path.is_relative_to(folder) for path in sources)]
    found: dict[Path, None] = {}
    for path in sources:
        if not any(part in _GENERATED_FOLDERS for part in path.relative_to(root).parts):
            above = _above_package(path)
            if top_package(_dotted_name(path, above)) in imported and len(above.parts) <= len(root.parts) + MAX_DEPTH:
                found[above] = None
    if not found.keys().isdisjoint(usual):
        return usual
    return [*found, *usual]


def _roots_of(module: Path, visible: Path, imported: list[str]) -> list[Path]:
    usual = _above_package(module)
    folders = [folder for folder in module.parents if folder.is_relative_to(visible)]
    best = max((usual, *reversed(folders)), key=lambda folder: _parts_shared(_dotted_name(module, folder), imported))
    # Tests may say `src.pkg` where the package calls itself `pkg`. Under any other folder, it is in a namespace.
    return [best, usual] if usual.name in _IMPORT_ROOTS else [best]


def _packages_of(path: Path, roots: list[Path], imported: list[str]) -> Iterator[str]:
    """The top-level names under which a source file can be imported. A folder with no __init__.py must be asked for."""
    for root in filter(path.is_relative_to, roots):
        name = top_package(_dotted_name(path, root))
        is_plain = path.parent == root or (root / name / "__init__.py").is_file()
        if is_plain or _parts_shared(_dotted_name(path, root), imported) > 1:
            yield name


def _parts_shared(dotted: str, names: Sequence[str]) -> int:
    """The most leading parts that a dotted name has in common with one of the `names`."""
    parts = dotted.split(".")
    counts = range(1, len(parts) + 1)
    return sum(any(name.split(".")[:count] == parts[:count] for name in names) for count in counts)


def _imported_by(paths: Iterable[Path]) -> list[str]:
    """The dotted names that some files import, but for the standard library."""
    names: dict[str, None] = {}
    for path in islice(paths, MAX_FILES_READ):
        with suppress(InputError):
            text = read_file(path).text
            names.update((plain or by_call, None) for plain, by_call in _IMPORT.findall(text))
            for package, members in re.findall(r"^\s*from +(\w[\w.]*) +import +\(?([\w, ]+)", text, re.MULTILINE):
                names.update((f"{package}.{member}", None) for member in re.findall(r"\w+", members))
    return [name for name in names if top_package(name) not in sys.stdlib_module_names]


def _own_name(module: Path) -> str:
    return module.parent.name if module.stem == "__init__" else module.stem


def _above_package(file: Path) -> Path:
    """The nearest folder above a file that is not a package."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parents[-1])


def _dotted_name(module: Path, import_root: Path) -> str:
    return ".".join(module.relative_to(import_root).with_suffix("").parts).removesuffix(".__init__")


def _marked_folder(start: Path, markers: Sequence[str]) -> Path | None:
    """The nearest folder, from this one up, that has one of the `markers`.

    A home folder never counts, though it may be kept in git. A folder of tests counts only if there is no other.
    """
    folders = (folder for folder in (start, *start.parents)[:-1] if folder != Path.home())
    marked = [folder for folder in folders if any(os.path.exists(folder / name) for name in markers)]
    return min(marked, key=lambda folder: folder.name in ("test", "tests"), default=None)
