"""The child that holds a suite, and so the expected values. It runs one suite after another until it is stopped."""

import builtins
import marshal
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

from keyvet._guest import codec, loading, recorder
from keyvet._guest.recorder import Recorder
from keyvet._guest.sources import Local, Remote, Source
from keyvet._guest.wire import Wire

SUITE_FILE, PROMPT_FILE = "<suite>", "<prompt>"
SUITE_MODULE, PROMPT_MODULE = "__main__", "prompt"
# Suites that draw inputs at random must draw the same ones for every program.
RANDOM_SEED = 0


class Fallback(dict[str, Any]):
    """Serves as `__builtins__`, so that a name which nothing else defines is asked of the program."""

    def __init__(self, find: Callable[[str], object]) -> None:
        super().__init__(vars(builtins))
        self._find = find

    def __missing__(self, name: str) -> object:
        if name.startswith("__"):
            raise KeyError(name)
        return self._find(name)


@lru_cache(maxsize=256)
def _compiled(source: str, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


class Setting:
    """The names that one run of a suite sees: its own, the entry point, the prompt's, builtins, the program's."""

    def __init__(self, wire: Wire, job: dict[str, Any]) -> None:
        self._job = job
        self.source: Source
        self.module = ModuleType(SUITE_MODULE)
        self.fallback = Fallback(lambda name: self.source.name(name))
        sys.modules[SUITE_MODULE] = self.module
        self.source = Remote(wire, job, self._own_class) if job["program"] is None else Local(wire, job["program"])
        if job["entry_point"]:
            self.fallback[job["entry_point"]] = self.source.entry(job["entry_point"])
        for name in job["modules"]:
            self._pretend_module(name)
        self._run_prompt()
        self.fallback[recorder.NAME] = Recorder(wire, job["keep_going"], job["removed"])
        vars(self.module)["__builtins__"] = self.fallback

    def _run_prompt(self) -> None:
        module = sys.modules[PROMPT_MODULE] = ModuleType(PROMPT_MODULE)
        names = vars(module)
        names["__builtins__"] = self.fallback
        for statement in self._job["prompt"]:
            try:
                exec(_compiled(statement, PROMPT_FILE), names)
            except Exception:
                continue  # a name that it fails to define is the program's to supply
        own = {name: value for name, value in names.items() if not name.startswith("__")}
        own.pop(self._job["entry_point"], None)
        if isinstance(self.source, Local):  # objects of the program's classes must be the program's own
            program = vars(self.source.module(""))
            own |= {name: program[name] for name, value in own.items() if isinstance(value, type) and name in program}
        self.fallback.update(own)

    def _pretend_module(self, name: str) -> None:
        module = sys.modules[name] = self.source.module(name)
        while "." in name:
            name, _, last = name.rpartition(".")
            if name not in sys.modules:
                sys.modules[name] = ModuleType(name)
            vars(sys.modules[name])[last] = module
            module = sys.modules[name]

    def _own_class(self, name: str) -> object:
        found = vars(self.module).get(name, self.fallback.get(name))
        return found if getattr(found, "__module__", None) in (SUITE_MODULE, PROMPT_MODULE) else None


def _run(wire: Wire, job: dict[str, Any]) -> list[str]:
    try:
        if job["random"]:
            loading.seed_random(RANDOM_SEED)
        exec(_compiled(job["source"], SUITE_FILE), vars(Setting(wire, job).module))
    except BaseException as error:
        if not recorder.is_clean_exit(error):
            return [recorder.ending_of(error), recorder.summary_of(error)]
    return ["passed", ""]


def serve(wire: Wire, message: bytes) -> None:
    while True:
        wire.send(b"done", codec.dump(_run(wire, marshal.loads(message))))
        message = wire.receive().partition(b"\n")[2]
