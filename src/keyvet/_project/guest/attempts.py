"""Log what the tests ask for that the sandbox may not give, since code can swallow the refusal.

The log is a file, so that it outlives a test that is stopped, and has the attempts of its processes too. It is
written while mocks are in place, so only with functions that were taken beforehand.
"""

from __future__ import annotations

import marshal
import os
import stat
import sys
from contextlib import suppress
from types import FrameType
from typing import Any, Iterator

from .places import WORK, is_installed, is_standard

_LOG = os.path.join(WORK, "attempts.marshal")
_WRITING, _APPENDING = os.O_WRONLY | os.O_RDWR, os.O_WRONLY | os.O_CREAT | os.O_APPEND
# What audit events do, and to which of their arguments.
_ON_FILES = {
    **dict.fromkeys(("os.listdir", "os.scandir"), (("read", 0),)),
    **dict.fromkeys(("os.mkdir", "sqlite3.connect"), (("make", 0),)),
    **dict.fromkeys(("os.symlink", "os.link"), (("make", 1),)),
    **dict.fromkeys(("os.remove", "os.rmdir", "os.chmod", "os.truncate"), (("change", 0),)),
    "os.rename": (("change", 0), ("write", 1)),
}
_ON_THE_NETWORK = ("socket.__new__", "socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_HEARD = frozenset({*_ON_FILES, *_ON_THE_NETWORK, "open", "os.utime", "subprocess.Popen", "os.system"})
_PYTESTS_TURN = ("_pytest.runner", "_pytest.config")
_WITH_A_FOLDER_LAST = ("os.mkdir", "os.symlink", "os.link", "os.remove", "os.rmdir", "os.chmod", "os.rename")


class Attempts:
    def __init__(self, project: str, home: str) -> None:
        self._project = project + os.sep
        self._home = home + os.sep
        self._open, self._write, self._close, self._dumps = os.open, os.write, os.close, marshal.dumps
        self._getcwd, self._fspath, self._stat = os.getcwd, os.fspath, os.stat
        self._seen: set[tuple[Any, ...]] = set()
        self._unset: set[str] = set()
        self._is_busy = False
        sys.addaudithook(self._hear)
        variables, usual = os.environ, type(os.environ).__getitem__

        def look_up(mapping: Any, name: str) -> Any:
            try:
                return usual(mapping, name)
            except KeyError:
                # A test that has cleared them all wants none.
                if mapping is variables and b"PYTHONHASHSEED" in vars(mapping)["_data"]:
                    self._miss(name, sys._getframe(1))
                raise

        type(variables).__getitem__ = look_up  # type: ignore[method-assign]

    @classmethod
    def start(cls, project: str, home: str) -> Attempts:
        with open(_LOG, "ab") as log:
            if not log.tell():
                marshal.dump((project, home), log, 2)
        return cls(project, home)

    @classmethod
    def join(cls) -> None:
        """In a process that a test has started."""
        with suppress(OSError), open(_LOG, "rb") as log:
            cls(*marshal.load(log))

    def begin(self, owner: str) -> None:
        """What follows is the doing of this test or shared fixture."""
        self._seen, self._unset = set(), set()
        self._log(("owner", owner, "", 0))

    @staticmethod
    def logged() -> Iterator[dict[str, Any]]:
        """Without what the sandbox did give. `file` and `line` are those of an import that was under way."""
        owner = ""
        with suppress(OSError, EOFError, ValueError), open(_LOG, "rb") as log:
            marshal.load(log)
            while True:
                kind, what, file, line = marshal.load(log)
                if kind == "owner":
                    owner = what
                elif not _was_given(kind, what):
                    yield {"owner": owner, "kind": kind, "what": what, "file": file, "line": line}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _HEARD and not self._is_busy:
            with suppress(Exception):
                for kind, what in self._meaning(event, arguments, caller := sys._getframe(1)):
                    self._note(kind, what, caller)

    def _meaning(self, event: str, arguments: tuple[Any, ...], caller: FrameType) -> Iterator[tuple[str, str]]:
        if event in _ON_THE_NETWORK:
            if caller.f_locals.get("fileno") is None:  # which one of a pair has
                yield "network", ""
        elif event == "os.utime":
            yield "times", ""
        elif event in ("subprocess.Popen", "os.system"):
            yield "run", self._text(arguments[0]) if event == "subprocess.Popen" else "sh"
        elif event == "open":
            if "importlib._bootstrap" not in caller.f_code.co_filename:
                yield from self._on_file("write" if arguments[2] & _WRITING else "read", arguments[0])
        elif event not in _WITH_A_FOLDER_LAST or arguments[-1] == -1:
            if event == "os.chmod" and self._locks_out(*arguments[:2]):
                yield "mode", ""
            for kind, at in _ON_FILES[event]:
                yield from self._on_file(kind, arguments[at])

    def _locks_out(self, path: Any, mode: int) -> bool:
        """The sandbox leaves these bits set, so that it can always clear its files away."""
        return bool(~mode & (stat.S_IRWXU if stat.S_ISDIR(self._stat(path).st_mode) else stat.S_IRUSR))

    def _on_file(self, kind: str, given: Any) -> Iterator[tuple[str, str]]:
        if (name := self._text(given)) and not name.startswith((":memory:", "file:")):
            path = name if name.startswith("/") else f"{self._getcwd()}/{name}"
            if not f"{path}/".startswith((self._home, WORK)):
                yield kind, path
            elif kind == "read" and path.startswith(f"{self._home}."):
                yield "read at home", path[len(self._home) :]

    def _text(self, path: Any) -> str:
        name = self._fspath(path)
        return name.decode(errors="surrogateescape") if isinstance(name, bytes) else str(name)

    def _miss(self, name: str, frame: FrameType) -> None:
        is_unsetting = False
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "posixpath"):
            frame, is_unsetting = frame.f_back, is_unsetting or frame.f_code.co_name == "pop"
        if is_unsetting or frame.f_globals.get("__name__") == "_pytest.monkeypatch":
            self._unset.add(name)
        elif name not in self._unset:
            self._note("variable" if self._is_own(frame) else "library's variable", str(name), frame)

    def _note(self, kind: str, what: str, caller: FrameType) -> None:
        """What a library does as it is imported, and what pytest does for itself, is not the test's doing."""
        frame: FrameType | None = caller
        is_asked, place = False, ("", 0)
        while frame and not frame.f_globals.get("__name__", "").startswith(_PYTESTS_TURN):
            is_asked |= self._is_own(frame)
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
                place = frame.f_code.co_filename, frame.f_lineno
                is_asked = self._is_own(frame)
                break
            frame = frame.f_back
        if (is_asked or not frame) and (attempt := (kind, what, *place)) not in self._seen:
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


def _was_given(kind: str, what: str) -> bool:
    if kind == "read":
        with suppress(OSError, ValueError):
            os.close(os.open(what, os.O_RDONLY | os.O_NONBLOCK))
            return True
    return kind == "write" and what.startswith(("/dev/null", "/dev/std", "/dev/fd/"))
