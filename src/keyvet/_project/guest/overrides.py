"""Make every Python of a run find the project, and import a given text in place of one of its files.

The project is read-only, so a reference, a mutant or an edited file of tests cannot be written into it. Instead the
import system is patched to give other code for that path. `prepare` runs as `sitecustomize`, so this also holds in
the processes that tests start.
"""

from __future__ import annotations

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

from .job import WORK, is_standard
from .running.access_log import AccessLog

# The module's path and text, for the processes that a test starts.
SHARED = os.path.join(WORK, "overrides.marshal")
# Such a process makes this file when it imports the module.
IMPORTED = os.path.join(WORK, "imported")


def compile_quietly(source: Any, path: str) -> CodeType:
    with warnings.catch_warnings():  # an ordinary import is mostly from bytecode, which warns of nothing
        warnings.simplefilter("ignore")
        code: CodeType = compile(source, path, "exec", dont_inherit=True)
    return code


class SourceOverrides:
    """Patches `import` and `runpy` to use the `codes`, which are by real path, in place of those files.

    `on_load` is called with each such path as it is loaded. `files_read` has every path that was loaded, and `loaded`
    has the name and path of every module.
    """

    def __init__(self) -> None:
        self.codes: dict[str, CodeType] = {}
        self.files_read: list[str] = []
        self.loaded: list[tuple[str, str]] = []
        self.on_load: Callable[[str], object] = lambda path: None
        usual_get_code = SourceFileLoader.get_code
        usual_get_script = vars(runpy)["_get_code_from_file"]
        realpath = os.path.realpath  # taken now, since a test may mock it

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = realpath(loader.path)
            self.loaded.append((name, path))
            return self.code_for(path) or usual_get_code(loader, name)

        def get_script(*arguments: str) -> Any:
            found = usual_get_script(*arguments)
            code = self.code_for(realpath(arguments[-1]))
            if isinstance(found, tuple):  # as it is in some versions of Python
                return (code or found[0], *found[1:])
            return code or found

        SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
        vars(runpy)["_get_code_from_file"] = get_script

    def code_for(self, path: str) -> CodeType | None:
        self.files_read.append(path)
        if path in self.codes:
            self.on_load(path)
        return self.codes.get(path)

    def share(self, path: str, source: str) -> None:
        """Make the processes that tests start from now on import `source` in place of `path`."""
        with open(SHARED, "wb") as file:
            marshal.dump((path, source), file, 2)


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

    Without it, that Python would import an installed copy of the module.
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
    """In a process that a test has started, use the text of the module that its parent shared."""
    with open(SHARED, "rb") as file:
        path, source = marshal.load(file)
    overrides = SourceOverrides()
    overrides.codes[path] = compile_quietly(source, path)
    overrides.on_load = lambda _: os.close(os.open(IMPORTED, os.O_CREAT | os.O_WRONLY))

    def run_instead(frame: FrameType, _event: str, _value: object) -> None:
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__":
            sys.settrace(None)
            exec(overrides.code_for(path) or "", frame.f_globals)
            sys.exit()

    # Python runs a script with no loader.
    if os.path.realpath(sys.argv[0]) == path:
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
