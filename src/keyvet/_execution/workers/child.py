"""A trusted child process, and the channel over which its parent exchanges messages with it.

The channel is a socket pair. `multiprocessing.connection` frames the messages, and each message is JSON, never a
pickle, because some children run a user's code. `multiprocessing.Process` is not used: it would run the caller's main
module again, or fork its threads, and it leaves a tracker process behind.

A child leads a session of its own. So Ctrl-C reaches only the parent, which then closes things in order, and whatever
the child starts is ended with it. A child should end when its channel does, which also happens if the parent is killed.
"""

import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import IO, Any, Self

import msgspec

from keyvet._core import errors
from keyvet._core.errors import KeyvetError
from keyvet._sandbox.isolation import PACKAGE

# A dead child's own children may hold its channel open, so a wait with a deadline also looks this often for its end.
POLL_SECONDS = 0.05
# How long a child with a deadline may stall part-way through a message.
MAX_STALL_SECONDS = 10
# Time for the kernel to take down a child that has been killed.
KILL_SECONDS = 2

ChildMain = Callable[[Connection], None]
# The name of one of keyvet's errors and its message; or None, and what was asked for.
Response = tuple[str | None, Any]


class ChildLost(Exception):
    """The child ended, or closed its channel, before it had sent a whole message."""


class ChildTimedOut(Exception):
    """The child sent no whole message in the time that it had."""


def encode(message: object) -> bytes:
    """Gives a message as JSON. msgspec's own encoders refuse a lone surrogate, which a suite's text may hold."""
    return json.dumps(msgspec.to_builtins(message)).encode()


def decode(data: bytes, kind: Any) -> Any:
    """Reads what `encode` wrote, as the type `kind`."""
    return msgspec.convert(json.loads(data), kind)


def send(channel: Connection, message: object) -> None:
    """Sends a message. If the other end has gone, the next read says so."""
    with suppress(ConnectionError):
        channel.send_bytes(encode(message))


def receive(channel: Connection, kind: Any) -> Any:
    """Waits for a message of the type `kind`. Raises EOFError if the other end has gone."""
    return decode(receive_bytes(channel), kind)


def receive_bytes(channel: Connection) -> bytes:
    """Waits for a message, and gives it undecoded. Raises EOFError if the other end has gone."""
    try:
        return channel.recv_bytes()
    except BlockingIOError:  # see ChildProcess._wait_for_message
        raise ChildTimedOut from None
    except OSError:  # the channel was reset, or ended part-way through the message
        raise EOFError from None


def error_response(error: Exception, unexpected: str = "a fault in keyvet itself") -> Response:
    """Describes an error for another process. One that keyvet did not raise on purpose goes with its traceback."""
    if isinstance(error, KeyvetError):
        return type(error).__name__, str(error)
    return KeyvetError.__name__, f"{unexpected}:\n{''.join(traceback.format_exception(error))}"


def content_of(response: Response, prefix: str = "") -> Any:
    """Gives what a response holds, or raises the error that it describes, with `prefix` before its message."""
    error_name, content = response
    if error_name:
        raise getattr(errors, error_name)(prefix + content)
    return content


class ChildProcess:
    """The parent's handle on a child. Make one with `spawn` or `fork`, and always `close` it.

    Once the child has ended, `status` is its exit status, or the negated number of the signal that killed it. It stays
    None if this process ignores SIGCHLD, for then the status is lost.
    """

    def __init__(self, pid: int, end: socket.socket) -> None:
        self.has_ended = False
        self.status: int | None = None
        self.is_closed = False
        self._pid = pid
        # A Connection cannot shut its socket down or give it a time limit, so the socket is kept beside it.
        self._socket = end
        self._channel = Connection(os.dup(end.fileno()))

    @classmethod
    def spawn(cls, main: ChildMain, python_flags: Sequence[str] = (), **popen_options: Any) -> Self:
        """Starts a new interpreter, with this one's import path, which calls the module-level function `main`."""
        # The empty entry is whatever folder is current, which need not be the one that this process imported from.
        import_path = [os.path.abspath(entry) for entry in sys.path if entry] + [str(PACKAGE.parent)]
        script = (
            f"import sys; sys.path[:] = {import_path!a}; from {__name__} import take_channel; "
            f"from {main.__module__} import {main.__name__} as main; main(take_channel())"
        )
        command = [sys.executable, "-P", *python_flags, "-c", script]
        ours, theirs = _socket_pair()
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            process = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True, **popen_options)
            process.returncode = 0  # so that Popen leaves the waiting to this class, which does it for forks too
            child = cls(process.pid, ours)
            on_failure.pop_all()
        return child

    @classmethod
    def fork(cls, main: ChildMain) -> Self:
        """Forks this process. The fork calls `main`, and then ends without returning."""
        ours, theirs = _socket_pair()
        flush_streams()
        pid = os.fork()
        if pid == 0:
            try:
                os.setsid()
                ours.close()
                main(Connection(theirs.detach()))
            finally:
                os._exit(0)
        theirs.close()
        return cls(pid, ours)

    def send(self, message: object) -> None:
        send(self._channel, message)

    def receive(self, kind: Any, seconds: float | None = None, unless: Connection | None = None) -> Any:
        """Waits for a message of the type `kind`, or raises ChildLost or ChildTimedOut.

        A wait that has a limit in `seconds` can also watch another channel, `unless`. It raises EOFError if that one
        closes or has a message first.
        """
        if seconds is not None:
            self._wait_for_message(seconds, unless)
        try:
            return receive(self._channel, kind)
        except EOFError:
            raise ChildLost from None

    def wait(self, seconds: float) -> bool:
        """Waits at most this long for the child to end, and says whether it has."""
        deadline = time.monotonic() + seconds
        while not self._poll() and time.monotonic() < deadline:
            time.sleep(0.001)
        return self.has_ended

    def interrupt(self) -> None:
        """Ends the channel, whoever else has come to hold it. Another thread's `receive` returns at once."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self, grace_seconds: float) -> None:
        """Ends the channel, gives the child this long to end by itself, and then kills its process group."""
        if self.is_closed:
            return
        self.interrupt()
        self.disown()
        try:
            self.wait(grace_seconds)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
            self.wait(KILL_SECONDS)

    def disown(self) -> None:
        """Closes only this process's copy of the channel. A fork does so to leave the child to its real parent."""
        self.is_closed = True
        self._channel.close()
        self._socket.close()

    def _wait_for_message(self, seconds: float, unless: Connection | None) -> None:
        # The deadline covers only the start of the message. With this, a read of the rest cannot block for ever.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", MAX_STALL_SECONDS, 0))
        watched = [self._channel] if unless is None else [self._channel, unless]
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            has_ended = self._poll()  # before the channel is looked at, so that a last message is not missed
            ready = wait(watched, 0 if has_ended else POLL_SECONDS)
            if unless in ready:
                raise EOFError
            if ready:
                return
            if has_ended:
                raise ChildLost
        raise ChildTimedOut

    def _poll(self) -> bool:
        """Says whether the child has ended, and collects its status if so."""
        if self.has_ended:
            return True
        try:
            pid, wait_status = os.waitpid(self._pid, os.WNOHANG)
        except ChildProcessError:  # SIGCHLD is ignored
            self.has_ended = True
            return True
        if pid:
            self.has_ended = True
            self.status = os.waitstatus_to_exitcode(wait_status)
        return self.has_ended


def take_channel() -> Connection:
    """In a spawned child, moves the channel off standard input, where other code could read or inherit it."""
    channel = Connection(os.dup(0))
    empty_stdin()
    return channel


def empty_stdin() -> None:
    empty = os.open(os.devnull, os.O_RDONLY)
    if empty != 0:
        os.dup2(empty, 0)
        os.close(empty)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # a user's code may have closed or replaced it
            stream.flush()


def log_tail(log: IO[bytes], max_bytes: int) -> str:
    """Gives the end of the file that a child prints to."""
    size = os.fstat(log.fileno()).st_size
    tail = os.pread(log.fileno(), max_bytes, max(0, size - max_bytes))
    return tail.decode(errors="replace").strip()


def last_log_line(log: IO[bytes], max_bytes: int) -> str:
    return log_tail(log, max_bytes).rpartition("\n")[2]


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # whatever default the caller's libraries have set
    return pair
