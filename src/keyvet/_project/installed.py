"""What an installed copy of the project has and its source has not, as a build makes it."""

import os
from collections.abc import Iterator
from pathlib import Path

from keyvet._project.interpreter import Interpreter
from keyvet._project.layout import Layout


def installed_module(name: str, layout: Layout, interpreter: Interpreter) -> Path | None:
    """Never the module under test, nor a package that holds it."""
    *package, own = name.split(".")
    is_named = any(f"{each}.".startswith(f"{name}.") for each in layout.module_names)
    if is_named or not package or package[0] not in layout.packages or not own.isidentifier():
        return None
    patterns = (f"{own}/__init__.py", f"{own}.*.so", f"{own}.so", f"{own}.py")
    folders = _installed(Path(*package), layout, interpreter)
    return next((file for folder in folders for pattern in patterns for file in sorted(folder.glob(pattern))), None)


def installed_file(path: Path, layout: Layout, interpreter: Interpreter) -> Path | None:
    if any(path.is_relative_to(layout.import_root / package) for package in layout.packages):
        return next(_installed(path.relative_to(layout.import_root), layout, interpreter), None)
    return None


def _installed(inside: Path, layout: Layout, interpreter: Interpreter) -> Iterator[Path]:
    folders = (Path(entry) for entry in interpreter.path if Path(entry).resolve() != layout.import_root)
    return (folder / inside for folder in folders if os.path.exists(folder / inside))
