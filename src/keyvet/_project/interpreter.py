"""The project's own Python, and all that it must be able to read."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse

from keyvet._core.errors import InputError

OLDEST = (3, 8)
# keyvet's own pytest needs nothing compiled, and from this version on nothing that keyvet lacks.
OLDEST_TO_BORROW_PYTEST = (3, 11)
START_SECONDS = 60
_QUESTION = """
import sys
sys.path[:] = filter(None, sys.path)
import json
from importlib.util import find_spec
prefixes = [sys.prefix, sys.base_prefix, sys.base_exec_prefix]
print(); print(json.dumps([sys.version_info[:3], sys.executable, prefixes, sys.path, bool(find_spec("pytest"))]))
"""
_IN_A_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg")
# Read by the standard library.
_SYSTEM_FILES = ("/etc/mime.types", "/etc/os-release", "/etc/localtime", "/etc/ssl/certs", "/etc/ssl/openssl.cnf")


@dataclass(frozen=True)
class Interpreter:
    """`path` is its own, and `extra_path` is the user's PYTHONPATH."""

    executable: str
    version: tuple[int, ...]
    has_pytest: bool
    readable: list[Path]
    path: list[str]
    extra_path: list[str]

    @property
    def name(self) -> str:
        return f"{self.executable} (Python {'.'.join(map(str, self.version))})"


def find_interpreter(given: str | os.PathLike[str] | None, root: Path) -> Interpreter:
    """By default that of the active environment, the project's .venv, PATH or keyvet itself, in that order."""
    if given is not None:
        found = _asked(_executable(os.fspath(given)))
    elif environment := next((each for each in _environments(root) if (each / "bin/python").exists()), None):
        found = _asked(str(environment / "bin/python"))
    else:
        found = _on_path() or _asked(sys.executable)
    if found.version < OLDEST:
        raise InputError(f"{found.name} is too old; keyvet runs tests on Python {'.'.join(map(str, OLDEST))} or later")
    if not found.has_pytest and found.version < OLDEST_TO_BORROW_PYTEST:
        raise InputError(f"{found.name} has no pytest; install it there, or name another with --python")
    return found


def _environments(root: Path) -> Iterator[Path]:
    """conda's base is active in every shell, so it says less than a project's own environment does."""
    active = [
        os.environ.get("VIRTUAL_ENV"),
        os.environ.get("CONDA_DEFAULT_ENV") != "base" and os.environ.get("CONDA_PREFIX"),
    ]
    yield from (Path(each) for each in active if each and not _is_a_hooks(Path(each)))
    yield from (root / name for name in (".venv", "venv"))


def _is_a_hooks(environment: Path) -> bool:
    """pre-commit makes an environment for keyvet alone, and activates it."""
    return any(environment.glob(".install_state_v*"))


def _on_path() -> Interpreter | None:
    folders = (folder for folder in os.get_exec_path() if folder and not _is_a_hooks(Path(folder).parent))
    path = os.pathsep.join(folders)
    with suppress(InputError):
        if executable := shutil.which("python3", path=path) or shutil.which("python", path=path):
            found = _asked(executable)
            return found if found.has_pytest else None
    return None


def _executable(given: str) -> str:
    """Links are not followed, since a virtual environment is known by where its link is."""
    found = shutil.which(os.path.join(given, "bin", "python") if os.path.isdir(given) else given)
    if found is None:
        raise InputError(f"--python {given}: there is no such interpreter or virtual environment")
    return os.path.abspath(found)


def _asked(executable: str) -> Interpreter:
    """Outside the sandbox, so neither the current folder nor PYTHONPATH may supply a module."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        done = subprocess.run(
            [executable, "-B", "-c", _QUESTION],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=START_SECONDS,
            check=False,
        )
        version, real, prefixes, path, has_pytest = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{executable} cannot be run: {error}") from None
    except (ValueError, IndexError):
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{executable} does not answer as Python 3 does: {said:.200}") from None
    extra = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    places = [*(os.path.join(prefix, name) for prefix in prefixes for name in _IN_A_PREFIX), *_links_from(real)]
    places += [*path, *extra, *(folder for entry in path for folder in _editable_in(Path(entry))), *_SYSTEM_FILES]
    return Interpreter(real, tuple(version), has_pytest, [Path(place) for place in places], path, extra)


def _links_from(executable: str) -> Iterator[str]:
    yield executable
    while os.path.islink(executable):
        executable = os.path.normpath(os.path.join(os.path.dirname(executable), os.readlink(executable)))
        yield executable


def _editable_in(packages: Path) -> Iterator[str]:
    for record in packages.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            origin = json.loads(record.read_bytes())
            if origin["dir_info"]["editable"]:
                yield unquote(urlparse(origin["url"]).path)
