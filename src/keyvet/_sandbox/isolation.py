"""The layers of isolation, and the command and environment that start a server inside them."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
from enum import StrEnum
from functools import cache
from pathlib import Path

from msgspec import Struct

PACKAGE = Path(__file__).resolve().parents[1]
# Where a fork server under bubblewrap keeps scratch folders: in memory, and gone with its namespace.
PRIVATE_ROOT = "/keyvet-scratch"
# A hard bound on that memory, in scratch folders; a fork server seldom has more than two in use.
PRIVATE_ROOT_FOLDERS = 8

SYSTEM_PATHS = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/etc/ld.so.cache"),
    *("/nix/store", "/gnu/store"),
)
DEVICES = ("/dev/zero", "/dev/random", "/dev/urandom")


class Isolation(StrEnum):
    """The isolation that a user can ask for. `AUTO` takes the strongest that works, and never `NONE`."""

    AUTO = "auto"
    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    NONE = "none"


class Layers(Struct, frozen=True):
    """The layers that a run really uses: whether Landlock and seccomp lock each child, and the path of bubblewrap."""

    locked: bool
    bubblewrap: str | None = None

    @property
    def isolation(self) -> Isolation:
        if not self.locked:
            return Isolation.NONE
        if self.bubblewrap:
            return Isolation.BUBBLEWRAP
        return Isolation.LANDLOCK


def find_bubblewrap() -> str | None:
    return shutil.which("bwrap")


@cache
def import_path() -> list[str]:
    """Where sandboxed code imports from: the standard library and installed packages.

    The current folder, PYTHONPATH and editable checkouts are left out.
    """
    standard = sysconfig.get_path("stdlib")
    extensions = [entry for entry in sys.path if os.path.basename(entry) == "lib-dynload"]
    installed = {*site.getsitepackages([sys.prefix, sys.base_prefix]), site.getusersitepackages()}
    return [standard, *extensions, *(entry for entry in sys.path if entry in installed)]


def readable_paths() -> list[str]:
    """What sandboxed code may read, which is Python and the libraries that it loads."""
    libraries = [os.path.join(prefix, "lib") for prefix in (sys.base_prefix, sys.prefix)]
    return [path for path in dict.fromkeys((*SYSTEM_PATHS, *libraries, *import_path())) if os.path.exists(path)]


def environment(hash_seed: int) -> dict[str, str]:
    """The whole environment of a server. Of the user's variables, only the loader's search path is passed on."""
    single_threaded = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # Some builds of Python cannot start without this. The fork server forgets it before it forks.
    loader = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    # Each thread's own malloc arena would take 64 MB of the address space that the memory limit counts.
    fixed = {"PYTHONHASHSEED": str(hash_seed), "LC_ALL": "C.UTF-8", "TZ": "UTC", "MALLOC_ARENA_MAX": "1"}
    return {**fixed, **single_threaded, **loader}


def fork_server_command(layers: Layers, scratch_bytes: int) -> list[str]:
    size = []
    if layers.bubblewrap and _can_size_tmpfs(layers.bubblewrap):
        size = ["--size", str(PRIVATE_ROOT_FOLDERS * scratch_bytes)]
    return guest_command(layers, "fork_server", readable_paths(), [*size, "--tmpfs", PRIVATE_ROOT])


def guest_command(layers: Layers, module: str, readable: list[str], mounts: list[str]) -> list[str]:
    """The command that runs the `main` of a module of `_guest`. `mounts` are more arguments for bubblewrap."""
    # Importing leaves little garbage, so the collector waits until the server is ready.
    setup = f"import gc, sys; gc.disable(); sys.path.append({str(PACKAGE.parent)!r})"
    start = f"{setup}; from keyvet._guest.{module} import main; main()"
    executable = os.path.realpath(sys.executable)
    python = [executable, "-S", "-P", "-X", "utf8", "-c", start]
    if not layers.bubblewrap:
        return python
    command = [layers.bubblewrap, "--unshare-all", "--as-pid-1", "--new-session", "--dev", "/dev", "--proc", "/proc"]
    for path in (*readable, str(PACKAGE), executable):
        command += ["--ro-bind", path, path]
    return [*command, *mounts, "--chdir", "/", "--", *python]


@cache
def _can_size_tmpfs(bubblewrap: str) -> bool:
    done = subprocess.run(
        [bubblewrap, "--help"], capture_output=True, stdin=subprocess.DEVNULL, timeout=10, check=False
    )
    return b"--size" in done.stdout
