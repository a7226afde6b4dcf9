"""The host's end of a warm parent: it starts, inspects and stops locked-down children."""

import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from keyvet._core.errors import SandboxError
from keyvet._core.limits import Limits, in_bytes
from keyvet._guest.lockdown import scratch
from keyvet._guest.wire import CHILD_REPORT, CONTROL_REQUEST, OWN_FOLDER, RELEASE, START, frame
from keyvet._sandbox import isolation
from keyvet._sandbox.isolation import Layers

# A worker answers in milliseconds. This only keeps a stuck one from hanging the run.
ANSWER_SECONDS = 120


class Report(NamedTuple):
    cpu_seconds: float
    over_quota: bool
    exit_code: int


class Guest:
    """A warm parent's process and its channel. `folder` is removed when it ends."""

    def __init__(self, command: list[str], hash_seed: int, settings: Mapping[str, object], folder: str | None) -> None:
        self.is_lost = False
        self._folder = folder
        self._exit_code = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._control, theirs = socket.socketpair()
        self._control.settimeout(ANSWER_SECONDS)
        try:
            with theirs:
                if folder:  # made only here, where a signal that comes at any moment still has it removed
                    os.makedirs(folder, 0o700, exist_ok=True)
                theirs.setblocking(True)  # whatever default the caller's libraries have set
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    env=isolation.environment(hash_seed),
                    cwd="/",
                    start_new_session=True,  # Ctrl-C is for the host, which then closes things in order
                )
            self._control.sendall(frame(json.dumps(settings).encode()))
            self._read(len(frame(b"ready")))
        except (OSError, subprocess.SubprocessError) as error:
            raise self._failure(error) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> str:
        """Closing the channel makes the worker end its children and clean up. Gives the last thing it said."""
        self._control.close()
        said = b""
        if process := self._process:
            try:
                said = process.communicate(timeout=ANSWER_SECONDS / 10)[1]
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            self._process, self._exit_code = None, process.returncode
        if self._folder:
            scratch.remove(self._folder)
        return said.decode(errors="replace").strip().rpartition("\n")[2]

    def interrupt(self) -> None:
        """Tell it to end. Another thread's wait for it ends at once, with an error."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := self._control.recv(size - len(data))):
                raise ConnectionError("the sandbox worker ended")
            data += chunk
        return bytes(data)

    def _failure(self, error: Exception) -> SandboxError:
        self.is_lost = True
        said = self.close()
        if isinstance(error, TimeoutError):
            return SandboxError("a sandbox worker stopped answering")
        return SandboxError(said or _ending(self._exit_code) or str(error))


def _ending(exit_code: int) -> str:
    number = -exit_code if exit_code < 0 else exit_code - 128  # as bubblewrap passes on a signal
    if number not in signal.valid_signals():
        return f"a sandbox worker ended with status {exit_code}" if exit_code else ""
    likely = ", as happens when the machine runs out of memory" if number == signal.SIGKILL else ""
    return f"a sandbox worker was ended by signal {number} ({signal.strsignal(number)}){likely}"


class ForkServer(Guest):
    def __init__(self, layers: Layers, limits: Limits, hash_seed: int, frameworks: bool) -> None:
        self._tokens = count()
        try:
            command = isolation.worker_command(layers, in_bytes(limits.scratch_mb))
            root = None if layers.bubblewrap else os.path.join(tempfile.gettempdir(), f"keyvet-{os.urandom(16).hex()}")
        except (OSError, subprocess.SubprocessError) as error:
            raise SandboxError(str(error)) from None
        settings = {
            "locked": layers.locked,
            "frameworks": frameworks,
            "root": root or isolation.PRIVATE_ROOT,
            "import_path": isolation.import_path(),
            "readable": [*isolation.readable_paths(), *isolation.DEVICES],
            "memory_bytes": in_bytes(limits.memory_mb),
            "scratch_bytes": in_bytes(limits.scratch_mb),
        }
        super().__init__(command, hash_seed, settings, root)

    def start_child(self, beside: int | None, with_extras: bool, output: int | None) -> tuple[int, socket.socket]:
        """`beside` is the token of a child whose folder it shares, and `output` becomes its standard output."""
        token, (ours, theirs) = next(self._tokens), socket.socketpair()
        with theirs:
            try:
                request = CONTROL_REQUEST.pack(START, token, OWN_FOLDER if beside is None else beside, with_extras)
                socket.send_fds(self._control, [request], [theirs.fileno(), *([] if output is None else [output])])
            except OSError as error:
                ours.close()
                raise self._failure(error) from None
        return token, ours

    def report(self, action: bytes, token: int) -> Report:
        try:
            self._control.sendall(CONTROL_REQUEST.pack(action, token, OWN_FOLDER, False))
            return Report(*CHILD_REPORT.unpack(self._read(CHILD_REPORT.size)))
        except OSError as error:
            raise self._failure(error) from None

    def release(self, token: int) -> None:
        with suppress(OSError):  # a worker that has gone took its children with it
            self._control.sendall(CONTROL_REQUEST.pack(RELEASE, token, OWN_FOLDER, False))
