"""Log the tests' attempts to use what the sandbox may not give, since code can swallow the refusal.

An audit hook sees files, programs and the network, and a patch of `os.environ` sees unset variables. The log is a
file, so that it outlives a test that is stopped, and has the attempts of its processes too. It is written while mocks
are in place, so only with functions that were taken beforehand.
"""

from __future__ import annotations

import marshal
import os
import stat
import sys
from contextlib import suppress
from types import FrameType
from typing import Any, Iterator

from ..job import WORK, WRITABLE, is_installed, is_standard

_LOG = os.path.join(WORK, "attempts.marshal")
_WRITING = os.O_WRONLY | os.O_RDWR
_APPENDING = os.O_WRONLY | os.O_CREAT | os.O_APPEND
# What audit events do, and to which of their arguments.
_FILE_EVENTS = {
    **dict.fromkeys(("os.listdir", "os.scandir"), (("read", 0),)),
    **dict.fromkeys(("os.mkdir", "sqlite3.connect"), (("make", 0),)),
    **dict.fromkeys(("os.symlink", "os.link"), (("make", 1),)),
    **dict.fromkeys(("os.remove", "os.rmdir", "os.chmod", "os.truncate"), (("change", 0),)),
    "os.rename": (("change", 0), ("write", 1)),
}
_NETWORK_EVENTS = ("socket.__new__", "socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_LOGGED_EVENTS = frozenset({*_FILE_EVENTS, *_NETWORK_EVENTS, "open", "os.utime", "subprocess.Popen", "os.system"})
_PYTEST_MODULES = ("_pytest.runner", "_pytest.config")
_EVENTS_WITH_DIR_FD = ("os.mkdir", "os.symlink", "os.link", "os.remove", "os.rmdir", "os.chmod", "os.rename")


class AccessLog:
    """Logs the attempts of this process. `project` is the project's folder, and `home` is the sandbox's own."""

    def __init__(self, project: str, home: str) -> None:
        self._project = project + os.sep
        self._home = home + os.sep
        self._open, self._write, self._close, self._dumps = os.open, os.write, os.close, marshal.dumps
        self._getcwd, self._fspath, self._stat = os.getcwd, os.fspath, os.stat
        self._seen: set[tuple[Any, ...]] = set()
        self._unset: set[str] = set()
        self._is_busy = False
        self.has_started_a_process = False
        sys.addaudithook(self._on_event)
        variables = os.environ
        usual = type(os.environ).__getitem__

        def look_up(mapping: Any, name: str) -> Any:
            try:
                return usual(mapping, name)
            except KeyError:
                # If this one is gone, a test has cleared them all on purpose.
                if mapping is variables and b"PYTHONHASHSEED" in vars(mapping)["_data"]:
                    self._note_unset_variable(name, sys._getframe(1))
                raise

        type(variables).__getitem__ = look_up  # type: ignore[method-assign]

    @classmethod
    def start(cls, project: str, home: str) -> AccessLog:
        """Begin the log, in the process that runs pytest."""
        with open(_LOG, "ab") as log:
            if not log.tell():
                marshal.dump((project, home), log, 2)
        return cls(project, home)

    @classmethod
    def join(cls) -> None:
        """Add to the log, if there is one, from a process that a test has started."""
        with suppress(OSError), open(_LOG, "rb") as log:
            cls(*marshal.load(log))

    def begin(self, owner: str) -> None:
        """Count the attempts that follow as those of this test or shared fixture."""
        self._seen, self._unset = set(), set()
        self.has_started_a_process = False
        self._log(("owner", owner, "", 0, ""))

    @staticmethod
    def logged() -> Iterator[dict[str, Any]]:
        """The attempts that the sandbox did not allow, each as the host's `AccessAttempt`."""
        owner = ""
        with suppress(OSError, EOFError, ValueError), open(_LOG, "rb") as log:
            marshal.load(log)
            while True:
                kind, what, file, line, caller = marshal.load(log)
                if kind == "owner":
                    owner = what
                elif not _was_allowed(kind, what):
                    yield {"owner": owner, "kind": kind, "what": what, "file": file, "line": line, "caller": caller}

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _LOGGED_EVENTS and not self._is_busy:
            self.has_started_a_process |= event in ("subprocess.Popen", "os.system")
            with suppress(Exception):
                caller = sys._getframe(1)
                for kind, what in self._attempts_in(event, arguments, caller):
                    self._note(kind, what, caller)

    def _attempts_in(self, event: str, arguments: tuple[Any, ...], caller: FrameType) -> Iterator[tuple[str, str]]:
        """The attempts that an audit event stands for, each as its kind and what it was for."""
        if event in _NETWORK_EVENTS:
            if caller.f_locals.get("fileno") is None:  # a socket of a pair has one, and needs no network
                yield "network", ""
        elif event == "os.utime":
            yield "times", ""
        elif event == "subprocess.Popen":
            yield "run", self._text(arguments[0])
        elif event == "os.system":
            yield "run", "sh"
        elif event == "open":
            file = caller.f_code.co_filename
            if "importlib._bootstrap" not in file and not file.startswith(WORK):
                yield from self._on_file("write" if arguments[2] & _WRITING else "read", arguments[0])
        elif event not in _EVENTS_WITH_DIR_FD or arguments[-1] == -1:
            if event == "os.chmod" and self._locks_out(*arguments[:2]):
                yield "mode", ""
            for kind, index in _FILE_EVENTS[event]:
                yield from self._on_file(kind, arguments[index])

    def _locks_out(self, path: Any, mode: int) -> bool:
        """Whether a mode takes away the owner's access, which the sandbox keeps so that it can clean up."""
        is_folder = stat.S_ISDIR(self._stat(path).st_mode)
        kept_bits = stat.S_IRWXU if is_folder else stat.S_IRUSR
        return bool(~mode & kept_bits)

    def _on_file(self, kind: str, given: Any) -> Iterator[tuple[str, str]]:
        name = self._text(given)
        if name and not name.startswith((":memory:", "file:")):
            path = name if name.startswith("/") else f"{self._getcwd()}/{name}"
            if kind != "read" and os.path.normpath(path).startswith(WRITABLE):
                return
            if not f"{path}/".startswith((self._home, WORK)):
                yield kind, path
            elif kind == "read" and path.startswith(f"{self._home}."):
                yield "read at home", path[len(self._home) :]

    def _text(self, path: Any) -> str:
        name = self._fspath(path)
        return name.decode(errors="surrogateescape") if isinstance(name, bytes) else str(name)

    def _note_unset_variable(self, name: str, frame: FrameType) -> None:
        is_unsetting = False
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "posixpath"):
            is_unsetting |= frame.f_code.co_name == "pop"
            frame = frame.f_back
        if is_unsetting or frame.f_globals.get("__name__") == "_pytest.monkeypatch":
            self._unset.add(name)
        elif name not in self._unset:
            self._note("variable" if self._is_own(frame) else "library's variable", str(name), frame)

    def _note(self, kind: str, what: str, caller: FrameType) -> None:
        """Log an attempt if the project's code is behind it.

        What a library does as it is imported, and what pytest does for itself, is not the test's doing.
        """
        frame: FrameType | None = caller
        is_by_project = False
        place, nearest = ("", 0), ""
        while frame and not frame.f_globals.get("__name__", "").startswith(_PYTEST_MODULES):
            if self._is_own(frame):
                is_by_project = True
                nearest = nearest or frame.f_code.co_filename
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
                place = frame.f_code.co_filename, frame.f_lineno
                is_by_project = self._is_own(frame)
                break
            frame = frame.f_back
        attempt = (kind, what, *place, nearest)
        if (is_by_project or not frame) and attempt not in self._seen:
            self._seen.add(attempt)
            self._log(attempt)

    def _is_own(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file.startswith(self._project) and not (is_installed(file) or is_standard(file) or file.startswith(WORK))

    def _log(self, record: tuple[Any, ...]) -> None:
        self._is_busy = True
        with suppress(OSError):
            log = self._open(_LOG, _APPENDING)
            self._write(log, self._dumps(record, 2))
            self._close(log)
        self._is_busy = False


def _was_allowed(kind: str, what: str) -> bool:
    if kind == "read":
        with suppress(OSError, ValueError):
            os.close(os.open(what, os.O_RDONLY | os.O_NONBLOCK))
            return True
    return kind == "write" and what.startswith(("/dev/null", "/dev/std", "/dev/fd/"))
