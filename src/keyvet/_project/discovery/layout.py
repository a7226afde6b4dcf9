"""Find a project's layout: its root, the module under test, and the name under which the tests import that module.

Nothing is imported to find these. It all comes from the files on disk and the import statements of the tests.
"""

import ast
import builtins
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import parse
from keyvet._project.discovery.files import PythonFile, read_file

_ROOT_MARKERS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    ".git",
)
_IMPORT_ROOTS = ("src", "", "lib")
_GENERATED_FOLDERS = ("build", "dist", "node_modules", "site-packages", "__pycache__")
MAX_DEPTH = 3
_DEFINITION = r"(?:async +)?(?:def|class) +(?!__)(\w+)"
_METHOD = rf"\s+{_DEFINITION}"
_CONSTANT = r"(?!__)(\w+) *(?::.*)?="


@dataclass(frozen=True)
class ProjectLayout:
    """Where the parts of a project are.

    pytest starts in `folder`, and the sandbox can read `visible`. `module_names` are the dotted names that the module
    may have, the likeliest first, and `import_root` is the folder that must be on the path for that one.
    """

    root: Path
    folder: Path
    visible: Path
    tests: Path
    module: Path
    module_names: list[str]
    import_root: Path

    @property
    def packages(self) -> set[str]:
        return {top_package(name) for name in self.module_names}


def top_package(dotted_name: str) -> str:
    return dotted_name.partition(".")[0]


def find_layout(tests: PythonFile, programs: Sequence[PythonFile]) -> ProjectLayout:
    """Find the layout in which the first of the `programs` that the tests import is the module under test."""
    imported = _imported_by(tests)
    module = _module_path(tests, programs, imported)
    visible = _visible_folder(tests.path, module)

    usual_root = _above_package(module)
    roots = [folder for folder in module.parents if folder.is_relative_to(visible) or folder == usual_root]
    import_root = max(
        (usual_root, *reversed(roots)), key=lambda folder: _parts_shared(_dotted_name(module, folder), imported)
    )
    names = [_dotted_name(module, import_root)]
    # Tests may say `src.pkg` where the package calls itself `pkg`. Under any other folder, it is in a namespace.
    if usual_root.name in _IMPORT_ROOTS and _dotted_name(module, usual_root) not in names:
        names.append(_dotted_name(module, usual_root))

    root = _root_of(tests.path)
    if root is None or not root.is_relative_to(visible):
        root = visible
    folder = Path.cwd() if Path.cwd().is_relative_to(root) else root
    return ProjectLayout(root, folder, visible, tests.path, module, names, import_root)


def _module_path(tests: PythonFile, programs: Sequence[PythonFile], imported: list[str]) -> Path:
    """The path of the program that best fits the `imported` names. The other programs will stand in for it."""
    paths = [program.path for program in programs if program.path.is_file()]
    if not paths:  # the module has been moved since those revisions
        paths = [guess_module(tests)]
    if tests.path in paths:
        raise InputError(f"{tests.name}: it is given both as the tests and as the code")
    parts = {part for name in imported for part in name.split(".")}
    packages = {top_package(name) for name in imported}
    return max(paths, key=lambda path: (_own_name(path) in parts, not packages.isdisjoint(path.parts[1:-1])))


def guess_module(tests: PythonFile) -> Path:
    """Guess the module under test: the one that the file is named after, or else the one whose names it uses most."""
    stem = re.sub(r"^tests?_|_tests?$", "", tests.path.stem)
    modules = _possible_modules(tests, stem)
    if not modules:
        raise InputError(
            f"{tests.name}: it imports no module of the project that keyvet can find; name it with --reference"
        )
    namesakes = [file for file in modules if _own_name(file).lstrip("_") == stem]
    for file in namesakes:
        if _defined_in(file, _DEFINITION):
            return file
    counts = _name_counts(tests)

    def rank(file: Path) -> list[int]:
        """How often the tests use a module's names, from the strongest evidence to the weakest."""
        defined = _defined_in(file, _CONSTANT if file in namesakes else _DEFINITION)
        # The tests may be named after one function, or after one side of a module, as in test_parser_errors.py.
        is_prefix = stem.startswith(f"{_own_name(file).lstrip('_')}_") and file.stem != "__init__"
        # Methods come last, since many classes have the same ones.
        groups = defined & {stem}, defined if is_prefix else (), defined, _defined_in(file, _METHOD)
        return [sum(counts[name] for name in names) for names in groups]

    return max(modules, key=rank)


def _possible_modules(tests: PythonFile, stem: str) -> list[Path]:
    """The project's modules that the tests import, and all those in the packages that they import."""
    root = _root_of(tests.path) or tests.path.parent
    near_the_tests = (tests.path.parent, _above_package(tests.path), tests.path.parents[:2][-1])
    bases = dict.fromkeys((*(root / name for name in _IMPORT_ROOTS), *near_the_tests))
    imported = _imported_files(bases, tests, root) or _imported_files(_folders_in(root, MAX_DEPTH), tests, root)
    modules = list(imported)
    for file in imported:
        if file.name == "__init__.py":
            modules += (inner for inner in sorted(file.parent.rglob("*.py")) if not _is_for_testing(inner, root))
    if modules:
        return list(dict.fromkeys(modules))
    # The tests may only run the module, in another process.
    for base, pattern in product(bases, ("*.py", "*/*.py")):
        for file in sorted(base.glob(pattern)):
            if file.stem == stem and not _is_for_testing(file, root):
                return [file]
    return []


def _name_counts(tests: PythonFile) -> Counter[str]:
    """How often the tests' code uses each name, other than a builtin. An alias counts as the name it stands for."""
    tree = parse(tests.text)
    if tree is None:
        return Counter(re.findall(r"\w+", tests.text))
    nodes = list(ast.walk(tree))
    imported = {node.asname or node.name: node.name for node in nodes if isinstance(node, ast.alias)}
    names = (node.id for node in nodes if isinstance(node, ast.Name))
    words = Counter(imported.get(name, name) for name in names if name in imported or name not in vars(builtins))
    return words + Counter(node.attr for node in nodes if isinstance(node, ast.Attribute))


def _imported_files(bases: Iterable[Path], tests: PythonFile, root: Path) -> list[Path]:
    files = (file for name, base in product(_imported_by(tests), bases) for file in _files_for(base, name))
    return [file for file in files if file != tests.path and not _is_for_testing(file, root)]


def _folders_in(top: Path, depth: int) -> Iterator[Path]:
    """The folders that a project's configuration might put on the path."""
    if not depth:
        return
    with suppress(OSError):
        for folder in sorted(top.iterdir()):
            is_own = folder.is_dir() and not folder.name.startswith(".") and folder.name not in _GENERATED_FOLDERS
            if is_own and not any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "__init__.py")):
                yield folder
                yield from _folders_in(folder, depth - 1)


def _parts_shared(dotted: str, names: Sequence[str]) -> int:
    """The most leading parts that a dotted name has in common with one of the `names`."""
    parts = dotted.split(".")
    counts = range(1, len(parts) + 1)
    return sum(any(name.split(".")[:count] == parts[:count] for name in names) for count in counts)


def _defined_in(file: Path, pattern: str) -> set[str]:
    with suppress(InputError):
        return set(re.findall(f"^{pattern}", read_file(file).text, re.MULTILINE))
    return set()


def _files_for(base: Path, name: str) -> Iterator[Path]:
    place = base.joinpath(*name.split("."))
    return (file.resolve() for file in (place.with_name(f"{place.name}.py"), place / "__init__.py") if file.is_file())


def _is_for_testing(file: Path, root: Path) -> bool:
    words = Path(os.path.relpath(file, root)).with_suffix("").parts
    return any(re.match(r"(tests?|conftest)(_|$)", word) for word in words)


def _imported_by(tests: PythonFile) -> list[str]:
    """The dotted names that the file imports, and then those of its conftest.py files, but for the standard library."""
    names = _imports_in(tests)
    root = _root_of(tests.path) or tests.path.parent
    for folder in tests.path.parents:
        if folder.is_relative_to(root):
            with suppress(InputError):
                names += _imports_in(read_file(folder / "conftest.py"))
    return [name for name in dict.fromkeys(names) if name and top_package(name) not in sys.stdlib_module_names]


def _imports_in(file: PythonFile) -> list[str]:
    tree = parse(file.text)
    if tree is None:
        return re.findall(r"^(?:from|import) +(\w[\w.]*)", file.text, re.MULTILINE)
    package = file.path.relative_to(_above_package(file.path)).parts
    names: list[str] = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names += (alias.name for alias in node.names)
            case ast.Call(args=[ast.Constant(str(name)), *_]):
                if ast.unparse(node.func).endswith(("import_module", "importorskip")):
                    names.append(name)
            case ast.ImportFrom():
                base = list(package[: -node.level]) if node.level else []
                if node.module:
                    base.append(node.module)
                names += (".".join([*base, alias.name]) for alias in node.names if alias.name != "*")
                names.append(".".join(base))
    return names


def _own_name(module: Path) -> str:
    return module.parent.name if module.stem == "__init__" else module.stem


def _above_package(file: Path) -> Path:
    """The nearest folder above a file that is not a package."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parents[-1])


def _dotted_name(module: Path, import_root: Path) -> str:
    return ".".join(module.relative_to(import_root).with_suffix("").parts).removesuffix(".__init__")


def _root_of(file: Path, markers: Sequence[str] = _ROOT_MARKERS) -> Path | None:
    """The nearest folder above a file that has one of the `markers`.

    A home folder never counts, though it may be kept in git. A folder of tests counts only if there is no other.
    """
    folders = (folder for folder in file.parents[:-1] if folder != Path.home())
    marked = [folder for folder in folders if any(os.path.exists(folder / name) for name in markers)]
    return min(marked, key=lambda folder: folder.name in ("test", "tests"), default=None)


def _visible_folder(tests: Path, module: Path) -> Path:
    """The folder that the sandbox can read: the whole repository, since one project in it may read another's files."""
    starts = (_root_of(file, [".git"]) or _root_of(file) or _above_package(file) for file in (tests, module))
    visible = Path(os.path.commonpath([*starts]))
    if visible == visible.parent:
        raise InputError(f"{tests} and {module} are not in one project; give the module that the tests import first")
    return visible
