"""Choose the layers of isolation, and build the command that starts a worker inside them."""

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
# Where a worker under bubblewrap keeps scratch folders: in memory, and gone with its namespace.
PRIVATE_ROOT = "/keyvet-scratch"
# A hard bound on that memory, in scratch folders; a worker seldom has more than two in use.
PRIVATE_ROOT_FOLDERS = 8

SYSTEM_PATHS = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/etc/ld.so.cache"),
    *("/nix/store", "/gnu/store"),
)
DEVICES = ("/dev/zero", "/dev/random", "/dev/urandom")


class Isolation(StrEnum):
    AUTO = "auto"
    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    NONE = "none"


class Layers(Struct, frozen=True):
    """What a run really uses."""

    locked: bool
    bubblewrap: str | None = None

    @property
    def isolation(self) -> Isolation:
        if not self.locked:
            return Isolation.NONE
        return Isolation.BUBBLEWRAP if self.bubblewrap else Isolation.LANDLOCK


def find_bubblewrap() -> str | None:
    return shutil.which("bwrap")


@cache
def import_path() -> list[str]:
    """The standard library and installed packages. Not the current folder, PYTHONPATH or editable checkouts."""
    standard = sysconfig.get_path("stdlib")
    extensions = [entry for entry in sys.path if os.path.basename(entry) == "lib-dynload"]
    installed = {*site.getsitepackages([sys.prefix, sys.base_prefix]), site.getusersitepackages()}
    return [standard, *extensions, *(entry for entry in sys.path if entry in installed)]


def readable_paths() -> list[str]:
    libraries = [os.path.join(prefix, "lib") for prefix in (sys.base_prefix, sys.prefix)]
    return [path for path in dict.fromkeys((*SYSTEM_PATHS, *libraries, *import_path())) if os.path.exists(path)]


def environment(hash_seed: int) -> dict[str, str]:
    single_threaded = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # Some builds of Python cannot start without this. The worker forgets it before it forks.
    loader = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    # Each thread's own malloc arena would take 64 MB of the address space that the memory limit counts.
    fixed = {"PYTHONHASHSEED": str(hash_seed), "LC_ALL": "C.UTF-8", "TZ": "UTC", "MALLOC_ARENA_MAX": "1"}
    return {**fixed, **single_threaded, **loader}


def worker_command(layers: Layers, scratch_bytes: int) -> list[str]:
    can_size = layers.bubblewrap and _can_size(layers.bubblewrap)
    size = ["--size", str(PRIVATE_ROOT_FOLDERS * scratch_bytes)] if can_size else []
    return guest_command(layers, "fork_server", readable_paths(), [*size, "--tmpfs", PRIVATE_ROOT])


def guest_command(layers: Layers, module: str, readable: list[str], mounts: list[str]) -> list[str]:
    """Starts the `main` of a module of `_guest`. `mounts` are more arguments for bubblewrap."""
    # Importing leaves little garbage, so the collector waits until the worker is ready.
    setup = f"import gc, sys; gc.disable(); sys.path.append({str(PACKAGE.parent)!r})"
    start = f"{setup}; from keyvet._guest.{module} import main; main()"
    executable = os.path.realpath(sys.executable)
    python = [executable, "-S", "-P", "-X", "utf8", "-c", start]
    if not layers.bubblewrap:
        return python
    return [
        *(layers.bubblewrap, "--unshare-all", "--as-pid-1", "--new-session", "--dev", "/dev", "--proc", "/proc"),
        *(part for path in (*readable, str(PACKAGE), executable) for part in ("--ro-bind", path, path)),
        *(*mounts, "--chdir", "/", "--", *python),
    ]


@cache
def _can_size(bubblewrap: str) -> bool:
    done = subprocess.run(
        [bubblewrap, "--help"], capture_output=True, stdin=subprocess.DEVNULL, timeout=10, check=False
    )
    return b"--size" in done.stdout
