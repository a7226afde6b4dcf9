"""The host's end of a fork server, the warm process from which locked-down children are forked."""

import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from keyvet._core.errors import SandboxError
from keyvet._core.limits import Limits, in_bytes
from keyvet._guest.lockdown import scratch
from keyvet._guest.wire import CHILD_REPORT, CONTROL_REQUEST, OWN_FOLDER, RELEASE, START, frame
from keyvet._sandbox import isolation
from keyvet._sandbox.isolation import Layers

# A server answers in milliseconds. This only keeps a stuck one from hanging the run.
ANSWER_SECONDS = 120


class ChildReport(NamedTuple):
    """What the fork server knows of one child."""

    cpu_seconds: float
    over_quota: bool
    exit_code: int


class ServerProcess:
    """A server that runs inside the sandbox, and the control channel to it.

    The server is trusted: untrusted code runs only in its children. If it ends or stops answering, it is marked
    `is_lost` and the call raises `SandboxError`. `folder` is removed when it is closed.
    """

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
            raise self._give_up(error) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> str:
        """Close the channel, which makes the server end its children and clean up. Gives its last line of errors."""
        self._control.close()
        stderr = b""
        process = self._process
        if process:
            try:
                stderr = process.communicate(timeout=ANSWER_SECONDS / 10)[1]
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            self._process = None
            self._exit_code = process.returncode
        if self._folder:
            scratch.remove(self._folder)
        return stderr.decode(errors="replace").strip().rpartition("\n")[2]

    def interrupt(self) -> None:
        """Tell the server to end. Another thread's wait for it ends at once, with an error."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            chunk = self._control.recv(size - len(data))
            if not chunk:
                raise ConnectionError("the sandbox worker ended")
            data += chunk
        return bytes(data)

    def _give_up(self, error: Exception) -> SandboxError:
        """Close a server that has failed, and give the error that best says why."""
        self.is_lost = True
        stderr = self.close()
        if isinstance(error, TimeoutError):
            return SandboxError("a sandbox worker stopped answering")
        return SandboxError(stderr or _describe_exit(self._exit_code) or str(error))


def _describe_exit(exit_code: int) -> str:
    if exit_code == 0:
        return ""
    number = -exit_code if exit_code < 0 else exit_code - 128  # as bubblewrap passes on a signal
    if number not in signal.valid_signals():
        return f"a sandbox worker ended with status {exit_code}"
    message = f"a sandbox worker was ended by signal {number} ({signal.strsignal(number)})"
    if number == signal.SIGKILL:
        message += ", as happens when the machine runs out of memory"
    return message


class ForkServer(ServerProcess):
    """Starts, inspects and stops children, each known by a token.

    It has the `libraries` loaded, and with `frameworks` pytest.
    """

    def __init__(
        self, layers: Layers, limits: Limits, hash_seed: int, frameworks: bool, libraries: Sequence[str]
    ) -> None:
        self._tokens = count()
        try:
            command = isolation.fork_server_command(layers, in_bytes(limits.scratch_mb))
            root = None
            if not layers.bubblewrap:
                root = os.path.join(tempfile.gettempdir(), f"keyvet-{os.urandom(16).hex()}")
        except (OSError, subprocess.SubprocessError) as error:
            raise SandboxError(str(error)) from None
        settings = {
            **layers.server_settings,
            "frameworks": frameworks,
            "libraries": list(libraries),
            "root": root or isolation.PRIVATE_ROOT,
            "import_path": layers.python.import_path,
            "borrowed": dict(layers.python.borrowed),
            "readable": [*isolation.readable_paths(layers.python), *isolation.DEVICES],
            "memory_bytes": in_bytes(limits.memory_mb),
            "scratch_bytes": in_bytes(limits.scratch_mb),
        }
        super().__init__(command, hash_seed, settings, root)

    def start_child(
        self, share_folder_with: int | None, with_extras: bool, output: int | None
    ) -> tuple[int, socket.socket]:
        """Fork a child, and give its token and the channel to it.

        `share_folder_with` is the token of another child, and the descriptor `output` becomes its standard output.
        """
        token = next(self._tokens)
        folder = OWN_FOLDER if share_folder_with is None else share_folder_with
        ours, theirs = socket.socketpair()
        descriptors = [theirs.fileno()]
        if output is not None:
            descriptors.append(output)
        with theirs:
            try:
                request = CONTROL_REQUEST.pack(START, token, folder, with_extras)
                socket.send_fds(self._control, [request], descriptors)
            except OSError as error:
                ours.close()
                raise self._give_up(error) from None
        return token, ours

    def report(self, action: bytes, token: int) -> ChildReport:
        """Inspect a child or stop it, as the `action` says, and give its state."""
        try:
            self._control.sendall(CONTROL_REQUEST.pack(action, token, OWN_FOLDER, False))
            return ChildReport(*CHILD_REPORT.unpack(self._read(CHILD_REPORT.size)))
        except OSError as error:
            raise self._give_up(error) from None

    def release(self, token: int) -> None:
        """End a child if it still runs, and free what it held."""
        with suppress(OSError):  # a server that has gone took its children with it
            self._control.sendall(CONTROL_REQUEST.pack(RELEASE, token, OWN_FOLDER, False))
