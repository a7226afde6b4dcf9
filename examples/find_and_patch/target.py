"""The C program under test: its files, how it is built, and how it takes an input."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from keyvet import InputError

# They come after the user's flags, so they win. A fortified libc would stop some overflows before the sanitizer could.
# Some versions of addr2line name the wrong file under DWARF 5.
SANITIZE = ("-gdwarf-4", "-fsanitize=address", "-fno-omit-frame-pointer", "-U_FORTIFY_SOURCE")


@dataclass(frozen=True)
class Target:
    """`code` is its .c and .h files, of which `sources` are compiled. "@@" in `arguments` is the input's path."""

    code: Mapping[str, bytes]
    sources: tuple[str, ...]
    benign: Mapping[str, bytes]
    compiler: str
    flags: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()

    def build(self, binary: str) -> list[str]:
        return [self.compiler, *self.sources, *self.flags, *SANITIZE, "-o", binary]

    def preprocess(self) -> list[str]:
        return [self.compiler, *self.sources, *self.flags, *SANITIZE, "-E", "-P", "-w"]

    def start(self, binary: str) -> list[str]:
        # The sandbox's stdin is a real file, so it can be opened by name, sought in and mapped.
        return [f"./{binary}", *(word.replace("@@", "/dev/stdin") for word in self.arguments)]


def files_in(folder: Path, pattern: str, left_out: Sequence[Path] = ()) -> dict[str, bytes]:
    """By their paths inside the folder, without hidden ones."""
    skipped = [path.resolve() for path in left_out]
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob(pattern)) if path.is_file()}
    files = {
        name: path.read_bytes()
        for name, path in paths.items()
        if "/." not in f"/{name}" and not any(map(path.resolve().is_relative_to, skipped))
    }
    if not files:
        raise InputError(f"{folder}: it is not a folder, or no file in it matches {pattern}")
    return files


def check_tools(compiler: str) -> str:
    """Gives the compiler's path. A missing tool is named here, so that it is not taken for a fault of the target."""
    for tool, package in ((compiler, "gcc or clang"), ("addr2line", "binutils")):
        if not shutil.which(tool):
            raise InputError(f"there is no program {tool!r}; install {package}")
    with tempfile.TemporaryDirectory() as folder:
        command = [compiler, *SANITIZE, "-x", "c", "-", "-o", f"{folder}/empty"]
        built = subprocess.run(command, input=b"int main(void) { return 0; }", capture_output=True, check=False)
    if built.returncode:
        raise InputError(
            f"{compiler} cannot build with AddressSanitizer; install its runtime (libasan for gcc, compiler-rt for "
            f"clang). It said:\n{built.stderr.decode(errors='replace').strip()}"
        )
    return os.path.abspath(shutil.which(compiler) or compiler)
