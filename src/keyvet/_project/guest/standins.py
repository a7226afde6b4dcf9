"""Have every Python of a run find the project, and import other text in place of a file of it, which is read-only."""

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

from .attempts import Attempts
from .places import WORK, is_standard

# For the processes that a test starts: the texts that stand in, and a sign that one was imported.
SHARED, IMPORTED = (os.path.join(WORK, name) for name in ("standins.marshal", "imported"))


def compiled(source: Any, path: str) -> CodeType:
    with warnings.catch_warnings():  # an ordinary import is mostly from bytecode, which warns of nothing
        warnings.simplefilter("ignore")
        code: CodeType = compile(source, path, "exec", dont_inherit=True)
    return code


class StandIns:
    """`codes` are by real path. `on_load` is told of each that is imported. `loaded` has each name with its file."""

    def __init__(self) -> None:
        self.codes: dict[str, CodeType] = {}
        self.files_read: list[str] = []
        self.loaded: list[tuple[str, str]] = []
        self.on_load: Callable[[str], object] = lambda path: None
        usual, usual_script, real = SourceFileLoader.get_code, vars(runpy)["_get_code_from_file"], os.path.realpath

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            self.loaded.append((name, path := real(loader.path)))
            return self.code_for(path) or usual(loader, name)

        def get_script(*arguments: str) -> Any:
            found, code = usual_script(*arguments), self.code_for(real(arguments[-1]))
            return (code or found[0], *found[1:]) if isinstance(found, tuple) else code or found

        SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
        vars(runpy)["_get_code_from_file"] = get_script

    def code_for(self, path: str) -> CodeType | None:
        self.files_read.append(path)
        if path in self.codes:
            self.on_load(path)
        return self.codes.get(path)

    def share(self, path: str, source: str) -> None:
        with open(SHARED, "wb") as file:
            marshal.dump((path, source), file, 2)


def prepare(packages: list[str], first: list[str], last: list[str], borrowed: dict[str, str]) -> None:
    """Run as `sitecustomize`. The `first` folders come before what is installed, but after the standard library."""
    after = 1 + max((at for at, entry in enumerate(sys.path) if is_standard(entry)), default=0)
    sys.path[after:after] = first
    sys.path += [folder for folder in last if folder not in sys.path]
    sys.meta_path.append(_Borrowed(borrowed))
    # A .pth file may have imported a copy already.
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        if not is_standard(getattr(sys.modules[name], "__file__", None) or ""):
            del sys.modules[name]
    _make_utime_miss_files()
    if os.path.exists(SHARED):
        _serve_a_child()
    hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != WORK])
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


def reach_children() -> None:
    """A Python that is given variables of its own must still be prepared, or it would import an installed copy."""
    import subprocess

    usual, programs = subprocess.Popen.__init__, os.path.dirname(sys.executable)

    @wraps(usual)
    def start(self: Any, args: Any, *more: Any, **options: Any) -> None:
        if options.get("env") is not None and ("python" in str(args) or programs in str(args)):
            path = options["env"].get("PYTHONPATH")
            options["env"] = {**options["env"], "PYTHONPATH": f"{WORK}{os.pathsep}{path}" if path else WORK}
        usual(self, args, *more, **options)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]


class _Borrowed:
    """Finds the modules that only an installed copy has, since a build makes them."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self._files[name]) if name in self._files else None


def _serve_a_child() -> None:
    with open(SHARED, "rb") as file:
        path, source = marshal.load(file)
    standins = StandIns()
    standins.codes[path] = compiled(source, path)
    standins.on_load = lambda _: os.close(os.open(IMPORTED, os.O_CREAT | os.O_WRONLY))

    def run_instead(frame: FrameType, _event: str, _value: object) -> None:
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__":
            sys.settrace(None)
            exec(standins.code_for(path) or "", frame.f_globals)
            sys.exit()

    # Python runs a script with no loader.
    if os.path.realpath(sys.argv[0]) == path:
        sys.settrace(run_instead)
    Attempts.join()


def _make_utime_miss_files() -> None:
    """The sandbox's succeeds on any path, and `Path.touch` makes a file only if it fails."""
    usual, stat = os.utime, os.stat

    def utime(path: Any, *times: Any, **options: Any) -> None:
        stat(path, **{name: value for name, value in options.items() if name in ("dir_fd", "follow_symlinks")})
        usual(path, *times, **options)

    # Older pathlibs keep it in a class, where a function would become a method.
    os.utime = wraps(usual)(partial(utime))
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able.update([os.utime] if usual in able else [])
