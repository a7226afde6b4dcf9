"""Find a toolchain's tools on this machine, and the folders that the sandbox must open for them.

The commands that run here, outside the sandbox, are the toolchain's own and are given nothing of any program.
"""

import glob
import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import msgspec

from keyvet._core.cache import digest
from keyvet._core.errors import Unavailable
from keyvet._core.toolchains import Toolchain

ASK_SECONDS = 30
# Tools in these are the system's own. They are what they seem, and their files are readable already.
_SYSTEM_FOLDERS = ("/usr/bin", "/usr/lib", "/usr/lib64", "/bin")
# These hold far more than one toolchain, as does any folder that holds the user's home.
_SHARED_FOLDERS = ("/usr", "/usr/local", "/opt", "/var", "/tmp", "~/.local", "~/.cargo")
# An installation has one of these beside its `bin`.
_LIBRARIES = ("lib", "lib64", "libexec", "pkg")
# The parts of an installation that are opened. Some are those of a JDK, of PyPy or of a cross-compiler.
_PARTS = ("bin", *_LIBRARIES, "include", "share", "conf", "jre", "release", "lib_pypy", "lib-python", "*-linux-*")
_PARTS_OF_GO = ("src", "go.env", "VERSION")


@dataclass(frozen=True)
class Installation:
    """A toolchain as it is on this machine.

    `tools` gives the file of each tool, and `paths` all that they need to read. `stamp` changes with any of it.
    """

    tools: dict[str, Path]
    paths: tuple[Path, ...]
    stamp: str


def installation_of(toolchain: Toolchain) -> Installation:
    """Raises `Unavailable`, with what to install, if a tool is missing."""
    found = _find(msgspec.json.encode(toolchain), os.environ.get("PATH", os.defpath))
    if isinstance(found, str):
        raise Unavailable(found)
    return found


def version_of(toolchain: Toolchain) -> str:
    """The first line that the toolchain prints about its version, or nothing."""
    return _ask(toolchain.version).partition("\n")[0]


@lru_cache(maxsize=64)
def _find(encoded: bytes, search_path: str) -> Installation | str:
    toolchain = msgspec.json.decode(encoded, type=Toolchain)
    tools = {}
    for name in toolchain.tools:
        found = shutil.which(name, path=search_path)
        if found is None:
            install = toolchain.install or name
            return f"{toolchain.title or toolchain.name} needs {name}, which is not on PATH; install {install}"
        tools[name] = _real_file(Path(found))
    paths = []
    if toolchain.locate and not all(map(_is_system, tools.values())):
        home = Path(_ask(toolchain.locate) or "/nowhere")
        tools = _behind_shims(tools, home)
        paths += _parts_of(home, (*_PARTS, *_PARTS_OF_GO) if (home / "pkg/tool").is_dir() else _PARTS)
    for tool in tools.values():
        parts = _parts_of(tool.parent.parent, _PARTS) if tool.parent.name == "bin" else []
        paths += parts or [tool, tool.resolve()]
    paths += [Path(path) for pattern in toolchain.readable for path in sorted(glob.glob(os.path.expanduser(pattern)))]
    stamps = [(str(tool), tool.stat().st_size, tool.stat().st_mtime_ns) for tool in tools.values()]
    return Installation(tools, tuple(dict.fromkeys(paths)), digest(encoded + ascii(stamps).encode()).hex())


def _real_file(found: Path) -> Path:
    """Where a tool really is. It keeps its name if it can, since one file may act as several tools."""
    real = found.resolve()
    named = real.with_name(found.name)
    return named if named.exists() else real


def _behind_shims(tools: dict[str, Path], home: Path) -> dict[str, Path]:
    """The tools in the installation's own folder. What a version manager puts on PATH cannot run in the sandbox."""
    own = {name: home / "bin" / name for name in tools}
    if all(path.is_file() for path in own.values()):
        return {name: _real_file(path) for name, path in own.items()}
    return tools


def _is_system(tool: Path) -> bool:
    return any(map(tool.is_relative_to, _SYSTEM_FOLDERS))


def _parts_of(home: Path, patterns: tuple[str, ...]) -> list[Path]:
    """The parts of an installation's folder that its tools need. The rest may be a project, with answers in it."""
    shared = [Path(folder).expanduser() for folder in _SHARED_FOLDERS]
    if home in shared or Path.home().is_relative_to(home) or not any((home / name).is_dir() for name in _LIBRARIES):
        return []
    return [path for pattern in patterns for path in sorted(home.glob(pattern))]


def _ask(command: tuple[str, ...]) -> str:
    if not command:
        return ""
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=ASK_SECONDS, cwd="/", check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return (done.stdout or done.stderr).decode(errors="replace").strip()
