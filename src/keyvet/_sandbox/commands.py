"""The sandbox for whole commands, such as a compiler and what it builds."""

import json
import os
import shlex
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from keyvet._core.errors import SandboxError
from keyvet._core.limits import WALL_FACTOR, Limits, in_bytes
from keyvet._guest.lockdown import scratch
from keyvet._guest.wire import HEADER_BYTES, frame
from keyvet._sandbox import isolation
from keyvet._sandbox.fork_server import ANSWER_SECONDS, ServerProcess
from keyvet._sandbox.interpreter import Interpreter, own_python
from keyvet._sandbox.isolation import Layers

# A compiler needs more than one call of a function does.
COMMAND_LIMITS = Limits(cpu_seconds=10, wall_seconds=60, memory_mb=2048, scratch_mb=256)
MAX_ENTRIES = 20_000
# A wall limit that is below the usual one leaves out this much waiting for a CPU, which keeps within ANSWER_SECONDS.
MAX_EXCUSED_SECONDS = 60
# Not all of /usr: containers often keep the user's own project in /usr/src.
TOOL_PATHS = (
    *("/bin", "/sbin", "/usr/sbin"),
    *(f"{top}/{name}" for top in ("/usr", "/usr/local") for name in ("bin", "include", "libexec", "share")),
)
# The C library keeps named semaphores here, and `multiprocessing` makes its locks, queues and pools of those.
SHARED_MEMORY = "/dev/shm"
_SEARCH_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_STOP_DESCRIPTIONS = {
    "timeout": "ran out of time",
    "memory": "ran out of memory",
    "oversized": "printed too much",
    "quota": "went over its limit on files or processes",
}


@dataclass(frozen=True)
class Ran:
    """The result of one command.

    `exit_code` is minus the signal, if one ended it. `stopped` is the limit that it passed, or "not_started".
    """

    exit_code: int
    stdout: bytes
    stderr: bytes
    cpu_seconds: float
    stopped: str | None = None
    wall_seconds: float = field(default=0.0, compare=False)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.stopped

    @property
    def ending(self) -> str:
        """How the command ended, as words that can follow its name."""
        if self.stopped:
            return _STOP_DESCRIPTIONS.get(self.stopped, "could not be started")
        if self.exit_code < 0:
            return f"died of signal {-self.exit_code} ({signal.strsignal(-self.exit_code)})"
        return f"exited with status {self.exit_code}"


class CommandSandbox(ServerProcess):
    """A sandbox with a folder of its own, in which commands run one after another.

    Commands run in `work`, and can write only there and in a folder for temporary files. Under bubblewrap, a command
    that is no graded program also has a folder of its own as /dev/shm. The rest of `root` is the caller's, and is
    hidden from a command unless it is named as `readable`, as the folder above `work` can be.
    `tools` are more paths to read and run. `hidden` are folders of which a command can read the parts that it is given.
    """

    def __init__(self, layers: Layers, tools: Sequence[Path] = (), hidden: Sequence[Path] = ()) -> None:
        self.started = 0
        self.root = Path(tempfile.mkdtemp(prefix="keyvet-")).resolve()
        self.work = self.root / "open" / "work"
        self._temporary = self.root / "tmp"
        # The input is a real file, since fast readers ask for its size. The output may be too large to hold.
        self.stdin = self.root / "stdin"
        self.stdout = self.root / "stdout"
        self._shared_memory = self.root / "shm"
        for folder in (self.work, self._temporary, self._shared_memory):
            folder.mkdir(parents=True)
        self._writable = [str(self.work), str(self._temporary)]
        self._readable = _readable_paths(tools)
        self._tools = tools
        self._search_path = _search_path(tools, sys.executable)
        root = str(self.root)
        mounted = [*self._readable, *map(str, hidden)]
        mounts = ["--bind", root, root]
        # The machine's own is shared with other programs, so it is never given. Ours would hide whatever is in that.
        is_in_the_way = any(Path(path).is_relative_to(SHARED_MEMORY) for path in (root, *mounted))
        self._has_shared_memory = bool(layers.bubblewrap) and not is_in_the_way
        if self._has_shared_memory:
            mounts += ["--bind", str(self._shared_memory), SHARED_MEMORY]
        command = isolation.guest_command(layers, own_python(), "command_server", mounted, mounts)
        super().__init__(command, 0, {**layers.server_settings, "root": root}, root)

    @staticmethod
    def clear(folder: Path) -> None:
        """Empty a folder. With no isolation, a command may have removed the folder itself, or changed its mode."""
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        scratch.empty(str(folder))

    def put_on_path(self, python: Interpreter) -> None:
        """Have `python` and `python3` start this interpreter, which must be among what commands may read.

        Its own folder may lack those names, or give them to another version. A link would lose its virtual environment.
        """
        folder = self.root / "bin"
        if folder.is_dir():
            return
        folder.mkdir()
        for name in ("python", "python3"):
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(python.executable)} "$@"\n')
            (folder / name).chmod(0o755)
        self._readable.append(str(folder))
        self._search_path = _search_path([folder, *self._tools], python.executable)

    def run(
        self,
        command: Sequence[str],
        stdin: bytes = b"",
        environment: Mapping[str, str] | None = None,
        limits: Limits = COMMAND_LIMITS,
        readable: Sequence[Path] = (),
    ) -> Ran:
        """Run one command to its end. The limits bind it together with every process that it starts."""
        self.stdin.write_bytes(stdin)
        settings = {}
        if self._has_shared_memory:
            self.clear(self._shared_memory)
            settings["writable"] = [*self._writable, SHARED_MEMORY]
        all_readable = [*self._readable, "/proc", *map(str, readable)]
        return self._run(command, environment or {}, limits, all_readable, settings)

    def run_program(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        limits: Limits,
        readable: Sequence[str],
        single_process: bool,
        kept_error_bytes: int,
        preload: Sequence[str] = (),
    ) -> Ran:
        """Run a graded program from the file `stdin` to the file `stdout`. It can read only what is `readable`.

        Its stack may grow as large as its memory, as on a contest's judge. With modules to `preload`, the command is a
        Python and its script, and the process is forked from a warm one that has imported them. Of its standard
        error, `kept_error_bytes` at each end are kept.
        """
        self.stdout.write_bytes(b"")
        settings = {
            "stdout": str(self.stdout),
            "single_process": single_process,
            "kept_error_bytes": kept_error_bytes,
            "stack_bytes": in_bytes(limits.memory_mb),
            "preload": list(preload),
        }
        return self._run(command, environment, limits, list(readable), settings)

    @property
    def tool_paths(self) -> list[str]:
        """What every command may read."""
        return self._readable

    def _run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        limits: Limits,
        readable: list[str],
        settings: Mapping[str, object],
    ) -> Ran:
        self.clear(self._temporary)
        places = {"PATH": self._search_path, "HOME": str(self._temporary), "TMPDIR": str(self._temporary)}
        job = {
            "command": list(command),
            "environment": isolation.environment(0) | places | dict(environment),
            "stdin": str(self.stdin),
            "stdout": None,
            "single_process": False,
            "preload": [],
            "readable": [*readable, *isolation.DEVICES, str(self.stdin)],
            "writable": self._writable,
            "scratch_entries": MAX_ENTRIES,
            "cpu_seconds": limits.cpu_seconds,
            "wall_seconds": limits.wall_seconds,
            "excused_seconds": min(WALL_FACTOR * limits.cpu_seconds - limits.wall_seconds, MAX_EXCUSED_SECONDS),
            "memory_bytes": in_bytes(limits.memory_mb),
            "output_bytes": in_bytes(limits.output_mb),
            "scratch_bytes": in_bytes(limits.scratch_mb),
            **settings,
        }
        try:
            self._control.settimeout(ANSWER_SECONDS + 2 * limits.wall_seconds)
            self._control.sendall(frame(json.dumps(job).encode()))
            report_json = self._read_message()
            stdout = self._read_message()
            stderr = self._read_message()
        except OSError as error:
            raise self._give_up(error) from None
        self.started += 1
        report = json.loads(report_json)
        if "refused" in report:
            raise SandboxError(f"cannot isolate a command: {report['refused']}")
        if "not_started" in report:
            why = f"{command[0]}: {report['not_started']}\n".encode(errors="replace")
            return Ran(report["exit_code"], b"", why, 0.0, "not_started")
        return Ran(report["exit_code"], stdout, stderr, report["seconds"], report["stopped"], report["wall_seconds"])

    def _read_message(self) -> bytes:
        size = int.from_bytes(self._read(HEADER_BYTES))
        return self._read(size)


def readable_by_commands() -> list[str]:
    """What every command may read, whatever its tools."""
    return _readable_paths(())


def _readable_paths(tools: Sequence[Path]) -> list[str]:
    """What every command may read: the system's tools, keyvet's own Python, and these tools."""
    usual = [*isolation.readable_paths(), *TOOL_PATHS, *own_python().command_paths]
    paths = list(usual)
    for tool in tools:
        # A link cannot be mounted over, so one that is inside a usual path is left as it is.
        if not (tool.is_symlink() and any(map(tool.is_relative_to, usual))):
            paths.append(str(tool))
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]


def _search_path(tools: Sequence[Path], python: str) -> str:
    """The PATH of a command, on which these tools come first."""
    folders: list[str] = []
    for tool in tools:
        folders += [str(folder) for folder in (tool / "bin", tool) if folder.is_dir()]
    return os.pathsep.join((*folders, os.path.dirname(python), *_SEARCH_PATH))
