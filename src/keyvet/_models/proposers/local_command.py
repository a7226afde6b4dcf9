"""The proposer that runs a program of the user's. That program is trusted, so it runs outside the sandbox."""

import hashlib
import json
import os
import selectors
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from keyvet._core.errors import InputError, ProposerError
from keyvet._models.proposers.protocol import (
    DEFAULT_TIMEOUT,
    Reply,
    ReplyEnding,
    Request,
    SettingError,
    check_number,
)
from keyvet._models.proposers.secrets import without_secrets

DEFAULT_MAX_BYTES = 1 << 20
# More is kept than is quoted, so that a key is hidden before it can be cut in two.
MAX_ERROR_BYTES = 1 << 16
MAX_QUOTED = 2000
# How soon a command's end is noticed when a child of its own holds the pipes open.
POLL_SECONDS = 0.05
_SCRIPT_SUFFIXES = (".py", ".sh", ".js", ".rb", ".pl")


class Command:
    """A proposer that runs a program once for each request.

    The program gets the conversation on standard input, and what it prints is the reply. With `as_json` the input is a
    list of messages. A `command` given as text is split as a shell would split it, but no shell runs.
    """

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        as_json: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        check_number("timeout", timeout)
        check_number("max_bytes", max_bytes, whole=True)
        try:
            if isinstance(command, str):
                self._words = shlex.split(command)
            else:
                self._words = [os.fspath(word) for word in command]
        except (ValueError, TypeError) as error:
            raise InputError(f"the command cannot be split into words: {error}") from None
        if not self._words:
            raise InputError("the command is empty")
        if shutil.which(self._words[0]) is None:
            raise InputError(f"the command {self._words[0]!r} is not found, or cannot be run; no shell is used")
        self._as_json = as_json
        self._timeout = timeout
        self._max_bytes = max_bytes
        script = next(filter(_is_script, self._words), None)
        self.identity: dict[str, Any] = {
            "kind": "command",
            "command": self._words,
            "as_json": as_json,
            "model": Path(script or self._words[0]).name,
            # An edited script is another proposer, whose old replies must not be used again.
            "sha256": hashlib.sha256(Path(script).read_bytes()).hexdigest() if script else None,
        }

    def propose(self, request: Request) -> Reply:
        seconds = min(self._timeout, request.seconds or self._timeout)
        with self._start(request) as process:
            # Also called when Python exits, as it may while another thread waits here.
            kill = weakref.finalize(process, _kill_group, process.pid)
            try:
                stdout, stderr, status = self._read_output(process, time.monotonic() + seconds)
            finally:
                kill()
        text = stdout[: self._max_bytes].decode(errors="replace")
        if len(stdout) > self._max_bytes:
            return Reply(text, ReplyEnding.CUT_OFF)
        if status == 0:
            return Reply(text)
        if status is None:
            failure = f"did not end in {seconds:g} s"
        elif status < 0:
            failure = f"was ended by signal {-status}"
        else:
            failure = f"exited with status {status}"
        tail = without_secrets(stderr.decode(errors="replace")).strip()[-MAX_QUOTED:]
        raise ProposerError(f"the command {self.identity['model']} {failure}\n{tail}".rstrip())

    def _start(self, request: Request) -> subprocess.Popen[bytes]:
        variables = {
            "KEYVET_REQUEST": ascii(request.key)[1:-1],
            "KEYVET_NUMBER": str(request.number),
            "KEYVET_MAX_TOKENS": str(request.max_tokens or ""),
        }
        with tempfile.TemporaryFile() as conversation:
            conversation.write(self._format_conversation(request).encode(errors="backslashreplace"))
            conversation.seek(0)
            try:
                return subprocess.Popen(
                    self._words,
                    stdin=conversation,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env={**os.environ, **variables},
                    start_new_session=True,
                )
            except OSError as error:
                raise SettingError(f"the command {self._words[0]!r} cannot be run: {error.strerror}") from None

    def _format_conversation(self, request: Request) -> str:
        if self._as_json:
            return json.dumps([dict(message) for message in request.messages]) + "\n"
        if len(request.messages) == 1:
            return request.messages[0]["content"] + "\n"
        return "\n".join(f"[{each['role']}]\n{each['content']}\n" for each in request.messages)

    def _read_output(
        self, process: subprocess.Popen[bytes], deadline: float
    ) -> tuple[bytearray, bytearray, int | None]:
        """Return what the command wrote to each stream, and its exit status if it has ended."""
        assert process.stdout and process.stderr
        stdout, stderr = bytearray(), bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ, stdout)
            selector.register(process.stderr, selectors.EVENT_READ, stderr)
            while selector.get_map() and len(stdout) <= self._max_bytes and time.monotonic() < deadline:
                has_ended = process.poll() is not None
                ready = selector.select(0 if has_ended else POLL_SECONDS)
                if has_ended and not ready:
                    break
                for key, _ in ready:
                    data = os.read(key.fd, 1 << 16)
                    if data:
                        key.data.extend(data)
                    else:
                        selector.unregister(key.fileobj)
                del stderr[:-MAX_ERROR_BYTES]
        if len(stdout) <= self._max_bytes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
        return stdout, stderr, process.returncode


def _is_script(word: str) -> bool:
    with suppress(OSError, ValueError):
        if Path(word).is_file():
            with open(word, "rb") as file:
                return word.endswith(_SCRIPT_SUFFIXES) or file.read(2) == b"#!"
    return False


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
