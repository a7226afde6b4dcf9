"""Make every Python of a run find the project, and import given texts in place of its files.

The project is read-only, so a reference, a mutant or an edited file of tests cannot be written into it. Instead the
import system is patched to give other code for that path. `prepare` runs as `sitecustomize`, so this also holds in
the processes that tests start.
"""

from __future__ import annotations

import ast
import marshal
import os
import runpy
import sys
import warnings
from functools import partial, wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import CodeType, FrameType
from typing import Any, Callable

from .coverage import HitMap, add_probes
from .job import WORK, is_installed, is_standard
from .running.access_log import AccessLog

# The overrides, for the processes that a test starts.
SHARED = os.path.join(WORK, "overrides.marshal")


def compile_quietly(source: Any, path: str, flags: int = 0) -> Any:
    with warnings.catch_warnings():  # an ordinary import is mostly from bytecode, which warns of nothing
        warnings.simplefilter("ignore")
        return compile(source, path, "exec", flags, dont_inherit=True)


class SourceOverrides:
    """Patches `import` and `runpy` to use the `texts`, which are by real path, in place of those files.

    The files that have `slots` get the probes of `coverage.py`, which may be only `for_functions`. `moved` is empty, or
    else has a folder and its copy, from which its files are then loaded. `on_load` is called with each path as it is
    loaded, and `loaded` has the name and path of every module.
    """

    def __init__(
        self, texts: dict[str, str], slots: dict[str, list[int]], is_for_functions: bool, moved: list[str]
    ) -> None:
        self.loaded: list[tuple[str, str]] = []
        self.on_load: Callable[[str], object] = lambda path: None
        self.hits = HitMap(max(last for _, last in slots.values()) + 1) if slots else None
        self._texts = dict(texts)
        self._slots = slots
        self._is_for_functions = is_for_functions
        self._moved = moved
        self._codes: dict[str, CodeType] = {}
        # These are taken now, since a test may mock them.
        self._open, self._exists = open, os.path.exists
        realpath = os.path.realpath
        usual_get_code = SourceFileLoader.get_code
        usual_get_script = vars(runpy)["_get_code_from_file"]

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = realpath(loader.path)
            self.loaded.append((name, path))
            return self._code_from_copy(path, name) or self.code_for(path) or usual_get_code(loader, name)

        def get_script(*arguments: str) -> Any:
            found = usual_get_script(*arguments)
            code = self.code_for(realpath(arguments[-1]))
            if isinstance(found, tuple):  # as it is in some versions of Python
                return (code or found[0], *found[1:])
            return code or found

        SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
        vars(runpy)["_get_code_from_file"] = get_script

    def changes(self, path: str) -> bool:
        return path in self._texts or path in self._slots

    def code_for(self, path: str) -> CodeType | None:
        """The code to run for a file that is being loaded, or None if it is to be loaded as usual."""
        self.on_load(path)
        if path in self._codes or self.changes(path):
            return self.compiled(path)
        return None

    def compiled(self, path: str) -> CodeType:
        """A file's code, which is kept for when it is loaded."""
        if path not in self._codes:
            source: Any = self._texts[path] if path in self._texts else self._read(path)
            if path in self._slots:
                source = compile_quietly(source, path, ast.PyCF_ONLY_AST)
                first, last = self._slots[path]
                add_probes(source, first, last, self._is_for_functions)
            self._codes[path] = compile_quietly(source, path)
        return self._codes[path]

    def set_code(self, path: str, code: CodeType) -> None:
        self._codes[path] = code

    def set_text(self, path: str, text: str) -> None:
        self._texts[path] = text
        self._codes.pop(path, None)

    def share(self) -> None:
        """Make the processes that tests start from now on import what this one would."""
        with self._open(SHARED, "wb") as file:
            marshal.dump((self._texts, self._slots, self._is_for_functions, self._moved), file, 2)

    def _code_from_copy(self, path: str, name: str) -> Any:
        """An editable install leads back to the original folder, where a file may be new or changed."""
        if not self._moved or not path.startswith(self._moved[0] + os.sep) or is_installed(path) or is_standard(path):
            return None
        copy = self._moved[1] + path[len(self._moved[0]) :]
        if not self._exists(copy):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return compile_quietly(self._read(copy), copy)

    def _read(self, path: str) -> bytes:
        with self._open(path, "rb") as file:
            return file.read()


def prepare(packages: list[str], first: list[str], last: list[str], borrowed: dict[str, str]) -> None:
    """Put the project on the path. Every Python in the sandbox runs this as its `sitecustomize`.

    The `first` folders come after the standard library and before what is installed, and the `last` ones after that.
    """
    after = 1 + max((index for index, entry in enumerate(sys.path) if is_standard(entry)), default=0)
    sys.path[after:after] = first
    sys.path += [folder for folder in last if folder not in sys.path]
    sys.meta_path.append(_BorrowedModuleFinder(borrowed))
    # A .pth file may have imported a copy already.
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        if not is_standard(getattr(sys.modules[name], "__file__", None) or ""):
            del sys.modules[name]
    _patch_utime()
    if os.path.exists(SHARED):
        _override_in_child()
    hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != WORK])
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


def patch_subprocess() -> None:
    """Keep `sitecustomize` on the path of a Python that a test starts with variables of its own.

    Without it, that Python would import an installed copy of the project.
    """
    import subprocess

    usual = subprocess.Popen.__init__
    programs = os.path.dirname(sys.executable)

    @wraps(usual)
    def start(self: Any, args: Any, *more: Any, **options: Any) -> None:
        if options.get("env") is not None and ("python" in str(args) or programs in str(args)):
            path = options["env"].get("PYTHONPATH")
            options["env"] = {**options["env"], "PYTHONPATH": f"{WORK}{os.pathsep}{path}" if path else WORK}
        usual(self, args, *more, **options)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]


class _BorrowedModuleFinder:
    """Finds the modules that only an installed copy has, since a build makes them."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self._files[name]) if name in self._files else None


def _override_in_child() -> None:
    """In a process that a test has started, use the overrides that its parent shared."""
    with open(SHARED, "rb") as file:
        overrides = SourceOverrides(*marshal.load(file))
    path = os.path.realpath(sys.argv[0])

    def run_instead(frame: FrameType, _event: str, _value: object) -> None:
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__":
            sys.settrace(None)
            exec(overrides.code_for(path) or "", frame.f_globals)
            sys.exit()

    # Python runs a script with no loader.
    if overrides.changes(path):
        sys.settrace(run_instead)
    AccessLog.join()


def _patch_utime() -> None:
    """Make `os.utime` fail on a missing file.

    The sandbox's succeeds on any path, and `Path.touch` makes a file only if it fails.
    """
    usual, stat = os.utime, os.stat

    def utime(path: Any, *times: Any, **options: Any) -> None:
        stat(path, **{name: value for name, value in options.items() if name in ("dir_fd", "follow_symlinks")})
        usual(path, *times, **options)

    # Older pathlibs keep it in a class, where a function would become a method.
    os.utime = wraps(usual)(partial(utime))
    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if usual in supported:
            supported.add(os.utime)
