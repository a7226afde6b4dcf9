"""Call the user's function away from keyvet's own process, so that nothing it does can end or stall the probe."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Self

from keyvet._core.errors import InputError
from keyvet._rewards.probe import server
from keyvet._rewards.probe.answers import MAX_CHARACTERS, Answer, Ending
from keyvet._rewards.probe.hosts import Call, Signature
from keyvet._rewards.probe.loading import Reward
from keyvet._rewards.probe.process import PARTING_SECONDS, Process, Silence, send

# Enough for torch and its friends on a cold disk.
IMPORT_SECONDS = 300


class Caller:
    def __init__(self, function: Reward | str, name: str) -> None:
        self._function, self._name = function, name
        self._server: Process | None = None
        self._is_forked = self._afresh = False
        # Whether the process that made the last call will make the next.
        self.may_be_damaged = False

    def __enter__(self) -> Self:
        self._printed = tempfile.TemporaryFile("a+b", buffering=0)
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._printed.close()

    def ask(self, call: Call, seconds: float) -> Answer:
        process = self._server or self._start()
        self._printed.truncate(0)
        send(process.channel, (call, seconds, self._afresh))
        self._afresh = False
        try:
            self._is_forked = process.receive(IMPORT_SECONDS)
            # The server times a fork itself, and may then have to wait for its end.
            slack = 3 * PARTING_SECONDS if self._is_forked else 0
            (ending, did, score, _), self.may_be_damaged = process.receive(seconds + slack)
            answer = Answer(Ending(ending), did, score)
        except Silence as silence:
            self._stop(patience=0)
            answer = server.unanswered(silence)
        return answer._replace(printed=self._last_line())

    def reset(self) -> None:
        """The next call gets a process that has made no other."""
        self._afresh, self.may_be_damaged = True, False
        if not self._is_forked:
            self._stop()

    def _stop(self, patience: float = 2 * PARTING_SECONDS) -> None:
        process, self._server, self.may_be_damaged = self._server, None, False
        if process:
            process.close(patience)

    def _start(self) -> Process:
        output = self._printed.fileno()
        if isinstance(self._function, str):
            path = [*filter(None, map(str, sys.path)), str(Path(__file__).resolve().parents[3])]
            script = f"import sys; sys.path[:] = {path!r}; from {server.__name__} import serve_named as serve"
            self._server = Process.spawned(f"{script}; serve({self._function!r})", output)
        else:
            self._server = Process.forked(partial(server.serve_given, self._function, output))
        try:
            greeting = self._server.receive(IMPORT_SECONDS)
        except Silence as silence:
            greeting = {"error": f"importing it {silence}. {self._last_line()}".strip()}
        if "error" in greeting:
            raise InputError(f"cannot load {self._name} from {Path.cwd()}: {greeting['error']}")
        self.signature = Signature(**greeting["signature"])
        return self._server

    def _last_line(self) -> str:
        size = os.fstat(self._printed.fileno()).st_size
        tail = os.pread(self._printed.fileno(), MAX_CHARACTERS, max(0, size - MAX_CHARACTERS))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]
