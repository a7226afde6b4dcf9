"""Find the project's own Python, the paths that it must be able to read, and what is installed in it."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

from keyvet._core.errors import InputError
from keyvet._project.discovery.contents import ProjectContents, digest_of, installed_in
from keyvet._project.discovery.layout import ProjectLayout
from keyvet._project.guest.job import is_installed
from keyvet._sandbox.interpreter import MIN_VERSION_TO_BORROW_PYTEST, ask_python, executable_named
from keyvet._version import __version__

MIN_VERSION = (3, 8)
_INSPECTION_SCRIPT = """
import json, sys
from importlib.util import find_spec
prefixes = [sys.prefix, sys.base_prefix, sys.base_exec_prefix]
print(); print(json.dumps([sys.version_info[:3], sys.executable, prefixes, sys.path, bool(find_spec("pytest"))]))
"""
_PREFIX_ENTRIES = ("bin", "lib", "lib64", "pyvenv.cfg")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# Read by the standard library.
_SYSTEM_FILES = ("/etc/mime.types", "/etc/os-release", "/etc/localtime", "/etc/ssl/certs", "/etc/ssl/openssl.cnf")


class _Answer(NamedTuple):
    """What the inspection prints."""

    version: list[int]
    executable: str
    prefixes: list[str]
    path: list[str]
    has_pytest: bool


@dataclass(frozen=True)
class Interpreter:
    """A Python that can run the tests. `path` is its own `sys.path`, and `extra_path` is the user's PYTHONPATH.

    `editable` has the source folders of its editable installs.
    """

    executable: str
    version: tuple[int, ...]
    has_pytest: bool
    readable: list[Path]
    path: list[str]
    extra_path: list[str]
    editable: list[str]

    @property
    def name(self) -> str:
        return f"{self.executable} (Python {'.'.join(map(str, self.version))})"

    @property
    def search_path(self) -> str:
        """The PATH that the tests get."""
        return os.pathsep.join((os.path.dirname(self.executable), *_SYSTEM_PATH))

    def digest(self, project: Path) -> str:
        """The digest of this Python and of all that is installed in it, but for the project's own source."""
        installed = (part for entry in self.path if is_installed(entry) for part in installed_in(Path(entry)))
        others = (Path(folder) for folder in (*self.extra_path, *self.editable))
        elsewhere = (ProjectContents(folder).digest for folder in others if not folder.is_relative_to(project))
        return digest_of([self.name, __version__, *installed, *elsewhere])


def find_interpreter(given: str | os.PathLike[str] | None, root: Path) -> Interpreter:
    """The one `given`, or else that of the active environment, the project's .venv, PATH or keyvet, in that order."""
    found = _default_interpreter(root) if given is None else _inspect(executable_named(given))
    if found.version < MIN_VERSION:
        raise InputError(
            f"{found.name} is too old; keyvet runs tests on Python {'.'.join(map(str, MIN_VERSION))} or later"
        )
    if not found.has_pytest and found.version < MIN_VERSION_TO_BORROW_PYTEST:
        raise InputError(f"{found.name} has no pytest; install it there, or name another with --python")
    return found


def _default_interpreter(root: Path) -> Interpreter:
    for environment in _environments(root):
        if (environment / "bin/python").exists():
            return _inspect(str(environment / "bin/python"))
    return _on_path() or _inspect(sys.executable)


def _environments(root: Path) -> Iterator[Path]:
    """The active environments, and then the usual places for the project's own."""
    active = [os.environ.get("VIRTUAL_ENV")]
    # conda's base is active in every shell, so it says less than a project's own environment does.
    if os.environ.get("CONDA_DEFAULT_ENV") != "base":
        active.append(os.environ.get("CONDA_PREFIX"))
    for folder in active:
        if folder and not _is_pre_commit_environment(Path(folder)):
            yield Path(folder)
    yield from (root / ".venv", root / "venv")


def _is_pre_commit_environment(environment: Path) -> bool:
    """Whether it is the environment that pre-commit makes, and activates, for keyvet alone."""
    return any(environment.glob(".install_state_v*"))


def _on_path() -> Interpreter | None:
    """The Python on PATH, if it works and has pytest."""
    folders = (
        folder for folder in os.get_exec_path() if folder and not _is_pre_commit_environment(Path(folder).parent)
    )
    path = os.pathsep.join(folders)
    with suppress(InputError):
        executable = shutil.which("python3", path=path) or shutil.which("python", path=path)
        if executable:
            found = _inspect(executable)
            return found if found.has_pytest else None
    return None


def _inspect(executable: str) -> Interpreter:
    version, real, prefixes, path, has_pytest = ask_python(executable, _INSPECTION_SCRIPT, _Answer)
    extra = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    in_prefixes = [os.path.join(prefix, name) for prefix in prefixes for name in _PREFIX_ENTRIES]
    editable = [folder for entry in path for folder in _editable_installs(Path(entry))]
    readable = [*in_prefixes, *_symlink_chain(real), *path, *extra, *editable, *_SYSTEM_FILES]
    return Interpreter(real, tuple(version), has_pytest, list(map(Path, readable)), path, extra, editable)


def _symlink_chain(executable: str) -> Iterator[str]:
    yield executable
    while os.path.islink(executable):
        executable = os.path.normpath(os.path.join(os.path.dirname(executable), os.readlink(executable)))
        yield executable


def _editable_installs(packages: Path) -> Iterator[str]:
    """The source folders of the editable installs in a site-packages folder."""
    for record in packages.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            origin = json.loads(record.read_bytes())
            if origin["dir_info"]["editable"]:
                yield unquote(urlparse(origin["url"]).path)


def installed_module(name: str, layout: ProjectLayout, interpreter: Interpreter) -> Path | None:
    """The file that an installed copy of the project has for a module, such as one that a build makes."""
    *package, own = name.split(".")
    is_named = layout.module and f"{layout.module_name(layout.module)}.".startswith(f"{name}.")
    if is_named or not package or package[0] not in layout.packages or not own.isidentifier():
        return None
    patterns = (f"{own}/__init__.py", f"{own}.*.so", f"{own}.so", f"{own}.py")
    folders = _installed_copies(Path(*package), layout, interpreter)
    for folder, pattern in product(folders, patterns):
        files = sorted(folder.glob(pattern))
        if files:
            return files[0]
    return None


def installed_file(path: Path, layout: ProjectLayout, interpreter: Interpreter) -> Path | None:
    """The installed copy's version of a file in the project's packages, if there is one."""
    for root in layout.import_roots:
        if any(path.is_relative_to(root / package) for package in layout.packages):
            return next(_installed_copies(path.relative_to(root), layout, interpreter), None)
    return None


def _installed_copies(inside: Path, layout: ProjectLayout, interpreter: Interpreter) -> Iterator[Path]:
    folders = (Path(entry) for entry in interpreter.path if Path(entry).resolve() not in layout.import_roots)
    return (folder / inside for folder in folders if os.path.exists(folder / inside))
