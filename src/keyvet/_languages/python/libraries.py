"""Which libraries a task imports, and which of them keyvet's Python lacks."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import PathFinder

from keyvet._guest.program.loading import MODULE_NAME
from keyvet._languages.python.parsing import Definition, parse
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.syntax import blocks, bound_by, is_main_guard, names_in
from keyvet._sandbox.isolation import import_path

Import = ast.Import | ast.ImportFrom

# Libraries that are installed under another name than they are imported by.
DISTRIBUTIONS = {
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",
    "docx": "python-docx",
    "dateutil": "python-dateutil",
    "mpl_toolkits": "matplotlib",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
}


def installed(packages: Iterable[str]) -> list[float | None]:
    """Changes when one of the packages is installed, upgraded or removed."""
    specs = [PathFinder.find_spec(name.partition(".")[0], import_path()) for name in packages]
    return [(os.path.getmtime(spec.origin) if spec.origin else 0.0) if spec else None for spec in specs]


def not_installed(modules: Iterable[str]) -> list[str]:
    others = sorted(set(modules) - sys.stdlib_module_names - {MODULE_NAME})
    return [name for name, found in zip(others, installed(others), strict=True) if found is None]


@lru_cache(maxsize=64)
def imported_by_prompt(prompt: str) -> frozenset[str]:
    tree = parse(prompt_code(prompt)) if "import" in prompt else None
    return _packages_of(each for each in tree.body if isinstance(each, Import)) if tree else frozenset()


def needed_by_suite(tree: ast.Module, binding: Binding) -> frozenset[str]:
    """Not one that it never uses, which an audit can simply remove, nor a name that it has for the program."""
    used, own = names_in(tree), {*binding.imports, *binding.skipped}
    imports = (each for each in _sure_imports(tree.body) if each not in own)
    needed = (each for each in imports if any(used.intersection(bound_by(alias)) for alias in each.names))
    return _packages_of(needed) - {name.partition(".")[0] for name in binding.modules}


def _packages_of(imports: Iterable[Import]) -> frozenset[str]:
    paths: list[str] = []
    for statement in imports:
        if isinstance(statement, ast.Import):
            paths += (alias.name for alias in statement.names)
        elif statement.module and not statement.level:
            paths.append(statement.module)
    return frozenset(path.partition(".")[0] for path in paths)


def _sure_imports(block: list[ast.stmt]) -> Iterator[Import]:
    """Not those under a `try` or an `if`, which may be optional."""
    for statement in block:
        if isinstance(statement, Import):
            yield statement
        elif isinstance(statement, Definition) or is_main_guard(statement):
            for inner in blocks(statement):
                yield from _sure_imports(inner)
