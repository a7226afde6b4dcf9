"""The user's own program as a proposer. It is trusted, so it runs outside the sandbox."""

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
from typing import IO, Any

from keyvet._core.errors import InputError
from keyvet._models.proposers.protocol import (
    DEFAULT_TIMEOUT,
    Ending,
    ProposerError,
    Reply,
    Request,
    SettingError,
    check_number,
)
from keyvet._models.proposers.secrets import without_secrets

DEFAULT_MAX_BYTES = 1 << 20
# More is kept than is quoted, so that a key is hidden before it can be cut in two.
KEPT_ERROR_BYTES, MAX_QUOTED = 1 << 16, 2000
# How soon a command's end is noticed when a child of its own holds the pipes open.
POLL_SECONDS = 0.05
_SCRIPTS = (".py", ".sh", ".js", ".rb", ".pl")


class Command:
    """Runs once for each request, with the conversation on standard input. What it prints is the reply.

    Text is split as a shell would split it, but no shell runs. With `as_json` the input is a list of messages.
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
            self._words = shlex.split(command) if isinstance(command, str) else [os.fspath(w) for w in command]
        except (ValueError, TypeError) as error:
            raise InputError(f"the command cannot be split into words: {error}") from None
        if not self._words:
            raise InputError("the command is empty")
        if shutil.which(self._words[0]) is None:
            raise InputError(f"the command {self._words[0]!r} is not found, or cannot be run; no shell is used")
        self._as_json, self._timeout, self._max_bytes = as_json, timeout, max_bytes
        self.identity: dict[str, Any] = {"kind": "command", "command": self._words, "as_json": as_json}
        # An edited script is another proposer, whose old replies must not be used again.
        script = next(filter(_is_script, self._words), None)
        self.identity["model"] = Path(script or self._words[0]).name
        self.identity["sha256"] = script and hashlib.sha256(Path(script).read_bytes()).hexdigest()

    def propose(self, request: Request) -> Reply:
        seconds = min(self._timeout, request.seconds or self._timeout)
        with self._started(request) as process:
            # Also called when Python exits, as it may while another thread waits here.
            end = weakref.finalize(process, _end_group, process.pid)
            try:
                printed, errors, status = self._listen(process, time.monotonic() + seconds)
            finally:
                end()
        text = printed[: self._max_bytes].decode(errors="replace")
        if len(printed) > self._max_bytes:
            return Reply(text, Ending.CUT_OFF)
        if status == 0:
            return Reply(text)
        how = f"did not end in {seconds:g} s" if status is None else _ending(status)
        tail = without_secrets(errors.decode(errors="replace")).strip()[-MAX_QUOTED:]
        raise ProposerError(f"the command {self.identity['model']} {how}\n{tail}".rstrip())

    def _started(self, request: Request) -> subprocess.Popen[bytes]:
        told = {"KEYVET_REQUEST": ascii(request.key)[1:-1], "KEYVET_NUMBER": str(request.number)}
        told["KEYVET_MAX_TOKENS"] = str(request.max_tokens or "")
        with tempfile.TemporaryFile() as conversation:
            conversation.write(self._conversation(request).encode(errors="backslashreplace"))
            conversation.seek(0)
            try:
                return subprocess.Popen(
                    self._words,
                    stdin=conversation,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env={**os.environ, **told},
                    start_new_session=True,
                )
            except OSError as error:
                raise SettingError(f"the command {self._words[0]!r} cannot be run: {error.strerror}") from None

    def _conversation(self, request: Request) -> str:
        if self._as_json:
            return json.dumps([*map(dict, request.messages)]) + "\n"
        if len(request.messages) == 1:
            return request.messages[0]["content"] + "\n"
        return "\n".join(f"[{each['role']}]\n{each['content']}\n" for each in request.messages)

    def _listen(self, process: subprocess.Popen[bytes], deadline: float) -> tuple[bytearray, bytearray, int | None]:
        """What it wrote to each stream, and its exit status if it has ended."""
        printed, errors = bytearray(), bytearray()
        streams: list[tuple[IO[bytes] | None, bytearray]] = [(process.stdout, printed), (process.stderr, errors)]
        with selectors.DefaultSelector() as selector:
            for stream, kept in streams:
                assert stream
                selector.register(stream, selectors.EVENT_READ, kept)
            while selector.get_map() and len(printed) <= self._max_bytes and time.monotonic() < deadline:
                has_ended = process.poll() is not None
                ready = selector.select(0 if has_ended else POLL_SECONDS)
                if has_ended and not ready:
                    break
                for key, _ in ready:
                    if data := os.read(key.fd, 1 << 16):
                        key.data.extend(data)
                    else:
                        selector.unregister(key.fileobj)
                del errors[:-KEPT_ERROR_BYTES]
        if len(printed) <= self._max_bytes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
        return printed, errors, process.returncode


def _is_script(word: str) -> bool:
    with suppress(OSError, ValueError):
        if Path(word).is_file():
            with open(word, "rb") as file:
                return word.endswith(_SCRIPTS) or file.read(2) == b"#!"
    return False


def _end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _ending(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
