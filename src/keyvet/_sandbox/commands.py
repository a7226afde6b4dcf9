"""The sandbox's profile for commands, such as a compiler and what it builds."""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from keyvet._core.errors import SandboxError
from keyvet._core.limits import Limits, in_bytes
from keyvet._guest.lockdown import scratch
from keyvet._guest.wire import HEADER_BYTES, frame
from keyvet._sandbox import isolation
from keyvet._sandbox.fork_server import ANSWER_SECONDS, Guest
from keyvet._sandbox.isolation import Layers

# A compiler needs more than one call of a function does.
COMMAND_LIMITS = Limits(cpu_seconds=10, wall_seconds=60, memory_mb=2048, scratch_mb=256)
MAX_ENTRIES = 20_000
# Not all of /usr: containers often keep the user's own project in /usr/src.
TOOL_PATHS = (
    *("/bin", "/sbin", "/usr/sbin", "/etc/alternatives"),
    *(f"{top}/{name}" for top in ("/usr", "/usr/local") for name in ("bin", "include", "libexec", "share")),
)
_SEARCH_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_STOPS = {
    "timeout": "ran out of time",
    "memory": "ran out of memory",
    "oversized": "printed too much",
    "quota": "went over its limit on files or processes",
}


@dataclass(frozen=True)
class Ran:
    """`exit_code` is minus the signal, if one ended it. `stopped` is the limit that it passed, or "not_started"."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    cpu_seconds: float
    stopped: str | None = None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.stopped

    @property
    def ending(self) -> str:
        if self.stopped:
            return _STOPS.get(self.stopped, "could not be started")
        if self.exit_code < 0:
            return f"died of signal {-self.exit_code} ({signal.strsignal(-self.exit_code)})"
        return f"exited with status {self.exit_code}"


class Commands(Guest):
    """Commands run in `work`, and can write only there and in a folder for temporary files. The rest of `root` is
    the caller's, and hidden from a command unless it is named as `readable`, as the folder above `work` can be.
    `tools` are more paths to read and run.
    """

    def __init__(self, layers: Layers, tools: Sequence[Path] = ()) -> None:
        self.started = 0
        self.root = Path(tempfile.mkdtemp(prefix="keyvet-")).resolve()
        self.work, self._temporary = self.root / "open" / "work", self.root / "tmp"
        for folder in (self.work, self._temporary):
            folder.mkdir(parents=True)
        python = [os.path.join(top, name) for top in (sys.base_prefix, sys.prefix) for name in ("bin", "pyvenv.cfg")]
        usual = (*isolation.readable_paths(), *TOOL_PATHS, *python)
        # A link cannot be mounted over, so what is inside one of those is left as it is.
        more = (str(tool) for tool in tools if not (tool.is_symlink() and any(map(tool.is_relative_to, usual))))
        paths = dict.fromkeys((*usual, *more))
        self._readable = [path for path in paths if os.path.exists(path)]
        own = [str(folder) for tool in tools for folder in (tool / "bin", tool) if folder.is_dir()]
        self._search_path = os.pathsep.join((*own, os.path.dirname(sys.executable), *_SEARCH_PATH))
        command = isolation.guest_command(layers, "command_server", self._readable, ["--bind", *[str(self.root)] * 2])
        super().__init__(command, 0, {"locked": layers.locked, "root": str(self.root)}, str(self.root))

    @staticmethod
    def clear(folder: Path) -> None:
        """With no isolation, a command may have removed the folder itself, or changed its mode."""
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        scratch.empty(str(folder))

    def run(
        self,
        command: Sequence[str],
        stdin: bytes = b"",
        environment: Mapping[str, str] | None = None,
        limits: Limits = COMMAND_LIMITS,
        readable: Sequence[Path] = (),
    ) -> Ran:
        self.clear(self._temporary)
        given = self.root / "stdin"  # a real file, so that it can be opened again as /dev/stdin
        given.write_bytes(stdin)
        places = {"PATH": self._search_path, "HOME": str(self._temporary), "TMPDIR": str(self._temporary)}
        job = {
            "command": list(command),
            "environment": isolation.environment(0) | places | dict(environment or {}),
            "stdin": str(given),
            "readable": [*self._readable, *isolation.DEVICES, "/proc", *map(str, (given, *readable))],
            "writable": [str(self.work), str(self._temporary)],
            "scratch_entries": MAX_ENTRIES,
            **{name: getattr(limits, name) for name in ("cpu_seconds", "wall_seconds")},
            **{f"{name}_bytes": in_bytes(getattr(limits, f"{name}_mb")) for name in ("memory", "output", "scratch")},
        }
        try:
            self._control.settimeout(ANSWER_SECONDS + 2 * limits.wall_seconds)
            self._control.sendall(frame(json.dumps(job).encode()))
            said, stdout, stderr = (self._read(int.from_bytes(self._read(HEADER_BYTES))) for _ in range(3))
        except OSError as error:
            raise self._failure(error) from None
        self.started += 1
        report = json.loads(said)
        if "refused" in report:
            raise SandboxError(f"cannot isolate a command: {report['refused']}")
        if "not_started" in report:
            why = f"{command[0]}: {report['not_started']}\n".encode(errors="replace")
            return Ran(report["exit_code"], b"", why, 0.0, "not_started")
        return Ran(report["exit_code"], stdout, stderr, report["seconds"], report["stopped"])
