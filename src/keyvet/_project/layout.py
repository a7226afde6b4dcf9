"""Where a project starts, and under what name its tests import the module."""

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
from keyvet._project.files import PythonFile, read_file

_SIGNS_OF_A_ROOT = (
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
_MADE_BY_TOOLS = ("build", "dist", "node_modules", "site-packages", "__pycache__")
MAX_DEPTH = 3
_DEFINITION = r"(?:async +)?(?:def|class) +(?!__)(\w+)"
_METHOD, _CONSTANT = rf"\s+{_DEFINITION}", r"(?!__)(\w+) *(?::.*)?="


@dataclass(frozen=True)
class Layout:
    """Tests run in `folder`, and can read `visible`. The likeliest of the `module_names` comes first."""

    root: Path
    folder: Path
    visible: Path
    tests: Path
    module: Path
    module_names: list[str]
    import_root: Path

    @property
    def packages(self) -> set[str]:
        return {name.partition(".")[0] for name in self.module_names}


def find_layout(tests: PythonFile, programs: Sequence[PythonFile]) -> Layout:
    """The module is at the place of the first of the `programs` that the tests import. The others stand in for it."""
    imported = _imported_by(tests)
    parts, tops = {part for name in imported for part in name.split(".")}, {name.split(".")[0] for name in imported}
    places = [program.path for program in programs if program.path.is_file()]
    places = places or [guess_module(tests)]  # it has been moved since those revisions
    if tests.path in places:
        raise InputError(f"{tests.name}: it is given both as the tests and as the code")
    module = max(places, key=lambda path: (_own_name(path) in parts, not tops.isdisjoint(path.parts[1:-1])))
    visible = _visible(tests.path, module)
    roots = [folder for folder in module.parents if folder.is_relative_to(visible) or folder == _above_package(module)]
    usual = _above_package(module)
    import_root = max((usual, *reversed(roots)), key=lambda folder: _parts_shared(_dotted(module, folder), imported))
    # Tests may say `src.pkg` where the package calls itself `pkg`. Under any other folder, it is in a namespace.
    folders = (import_root, usual) if usual.name in _IMPORT_ROOTS else (import_root,)
    names = list(dict.fromkeys(_dotted(module, folder) for folder in folders))
    root = found if (found := _root_of(tests.path)) and found.is_relative_to(visible) else visible
    folder = Path.cwd() if Path.cwd().is_relative_to(root) else root
    return Layout(root, folder, visible, tests.path, module, names, import_root)


def guess_module(tests: PythonFile) -> Path:
    """In the packages that the tests import: the module that the file is named after, or the one that it uses most."""
    root = _root_of(tests.path) or tests.path.parent
    stem = re.sub(r"^tests?_|_tests?$", "", tests.path.stem)
    bases = dict.fromkeys((*(root / name for name in _IMPORT_ROOTS), tests.path.parent, _above_package(tests.path)))
    bases[tests.path.parents[:2][-1]] = None
    imported = _imported_from(bases, tests, root) or _imported_from(_folders_in(root, MAX_DEPTH), tests, root)
    packages = (file.parent for file in imported if file.name == "__init__.py")
    inside = (file for folder in packages for file in sorted(folder.rglob("*.py")) if not _is_for_testing(file, root))
    modules, words = list(dict.fromkeys((*imported, *inside))), _words_in(tests)
    # It may only run the module, in another process.
    namesakes = (file for base in bases for pattern in ("", "*/") for file in sorted(base.glob(f"{pattern}*.py")))
    modules = modules or [file for file in namesakes if file.stem == stem and not _is_for_testing(file, root)][:1]
    if not modules:
        raise InputError(
            f"{tests.name}: it imports no module of the project that keyvet can find; name it with --reference"
        )
    named = [file for file in modules if _own_name(file).lstrip("_") == stem]

    def uses(file: Path) -> list[int]:
        """The file may be named after a function, or a side of a module. Methods are alike in many classes."""
        own = _defined_in(file, _CONSTANT if file in named else _DEFINITION)
        is_prefix = stem.startswith(f"{_own_name(file).lstrip('_')}_") and file.stem != "__init__"
        ranks = own & {stem}, own if is_prefix else (), own, _defined_in(file, _METHOD)
        return [sum(words[name] for name in names) for names in ranks]

    return next((file for file in named if _defined_in(file, _DEFINITION)), None) or max(modules, key=uses)


def _words_in(tests: PythonFile) -> Counter[str]:
    """Not those of strings and comments, nor builtins. What is imported under another name counts under its own."""
    if (tree := parse(tests.text)) is None:
        return Counter(re.findall(r"\w+", tests.text))
    nodes = list(ast.walk(tree))
    imported = {node.asname or node.name: node.name for node in nodes if isinstance(node, ast.alias)}
    names = (node.id for node in nodes if isinstance(node, ast.Name))
    words = Counter(imported.get(name, name) for name in names if name in imported or name not in vars(builtins))
    return words + Counter(node.attr for node in nodes if isinstance(node, ast.Attribute))


def _imported_from(bases: Iterable[Path], tests: PythonFile, root: Path) -> list[Path]:
    files = (file for name, base in product(_imported_by(tests), bases) for file in _files_for(base, name))
    return [file for file in files if file != tests.path and not _is_for_testing(file, root)]


def _folders_in(top: Path, depth: int) -> Iterator[Path]:
    """Those that a project's configuration might put on the path."""
    with suppress(OSError):
        for folder in sorted(top.iterdir()) if depth else ():
            is_own = folder.is_dir() and not folder.name.startswith(".") and folder.name not in _MADE_BY_TOOLS
            if is_own and not any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "__init__.py")):
                yield from (folder, *_folders_in(folder, depth - 1))


def _parts_shared(dotted: str, names: Sequence[str]) -> int:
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
    """Dotted names, the file's own first and then those of its conftest.py files."""
    names, root = _imports_in(tests), _root_of(tests.path) or tests.path.parent
    for folder in (folder for folder in tests.path.parents if folder.is_relative_to(root)):
        with suppress(InputError):
            names += _imports_in(read_file(folder / "conftest.py"))
    return [name for name in dict.fromkeys(names) if name and name.partition(".")[0] not in sys.stdlib_module_names]


def _imports_in(file: PythonFile) -> list[str]:
    if (tree := parse(file.text)) is None:
        return re.findall(r"^(?:from|import) +(\w[\w.]*)", file.text, re.MULTILINE)
    package, names = file.path.relative_to(_above_package(file.path)).parts, list[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "importorskip")):
            names += (
                given.value
                for given in node.args[:1]
                if isinstance(given, ast.Constant) and isinstance(given.value, str)
            )
        elif isinstance(node, ast.ImportFrom):
            base = [*(package[: -node.level] if node.level else ()), *filter(None, [node.module])]
            names += [*(".".join([*base, alias.name]) for alias in node.names if alias.name != "*"), ".".join(base)]
    return names


def _own_name(module: Path) -> str:
    return module.parent.name if module.stem == "__init__" else module.stem


def _above_package(file: Path) -> Path:
    return next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parents[-1])


def _dotted(module: Path, import_root: Path) -> str:
    return ".".join(module.relative_to(import_root).with_suffix("").parts).removesuffix(".__init__")


def _root_of(file: Path, signs: Sequence[str] = _SIGNS_OF_A_ROOT) -> Path | None:
    """A home folder may be kept in git, and is still no project. Nor is a project's folder of tests."""
    folders = (folder for folder in file.parents[:-1] if folder != Path.home())
    signed = [folder for folder in folders if any(os.path.exists(folder / name) for name in signs)]
    return min(signed, key=lambda folder: folder.name in ("test", "tests"), default=None)


def _visible(tests: Path, module: Path) -> Path:
    """The whole repository, since one project in it may read another's files."""
    starts = (_root_of(file, [".git"]) or _root_of(file) or _above_package(file) for file in (tests, module))
    visible = Path(os.path.commonpath([*starts]))
    if visible == visible.parent:
        raise InputError(f"{tests} and {module} are not in one project; give the module that the tests import first")
    return visible
