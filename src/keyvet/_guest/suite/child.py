"""The child that runs suites, and so holds the expected values."""

import marshal
import os
import resource
import socket
import sys
from functools import lru_cache
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

from keyvet._guest.program import loading
from keyvet._guest.suite import recorder
from keyvet._guest.suite.peer import SuitePeer
from keyvet._guest.suite.program_access import ASSUMED_MODULES, FallbackBuiltins, InProcessProgram, ProgramAccess
from keyvet._guest.suite.recorder import SUITE_FILE, Recorder
from keyvet._guest.values import codec
from keyvet._guest.values.suite_classes import PROMPT_MODULE, SUITE_MODULE
from keyvet._guest.wire import MAXRSS_BYTES, Wire

PROMPT_FILE = "<prompt>"
# The audit events of what the sandbox denies.
_STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.exec")
_LOOKS_UP_A_HOST = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
# What earlier suites leave in memory counts against a later one's limit, so a process that grows by this much retires.
MAX_GROWTH_BYTES = 16 << 20


@lru_cache(maxsize=256)
def _compiled(source: str, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


class SuiteNamespace:
    """The names that one run of a suite sees: its own, then the entry point, the prompt's, builtins, the program's."""

    def __init__(self, wire: Wire, job: dict[str, Any]) -> None:
        self._job = job
        self.module = sys.modules[SUITE_MODULE] = ModuleType(SUITE_MODULE)
        self.module.__file__ = os.path.abspath("test_suite.py")
        self._fallback = FallbackBuiltins(self._from_program, job)
        self._from_prompt: dict[str, object] = {}
        self.program: ProgramAccess
        if job["program"] is None:
            self.program = SuitePeer(wire, job, self._find_global)
        else:
            self.program = InProcessProgram(wire, job, self._find_global)
            _report_denials(wire)
        if job["entry_point"]:
            entry = self._fallback[job["entry_point"]] = self.program.entry_point(job["entry_point"])
            if not job["framework"]:  # which would take it for a test if its name began so
                vars(self.module)[job["entry_point"]] = entry
        for name in job["modules"]:
            self._install_program_as(name)
        self._run_prompt()
        self.recorder = self._fallback[recorder.NAME] = Recorder(wire, job["keep_going"], job["removed"])
        vars(self.module)["__builtins__"] = self._fallback

    def _from_program(self, name: str) -> object:
        found = self.program.look_up(name)
        if name in self._job["assumed_modules"]:
            # The suite's own copy, or the program could answer for `math.isclose`.
            return import_module(ASSUMED_MODULES[name])
        return found

    def _run_prompt(self) -> None:
        """Run the prompt's statements, and let the suite see the names that they define."""
        module = sys.modules[PROMPT_MODULE] = ModuleType(PROMPT_MODULE)
        names = vars(module)
        names["__builtins__"] = self._fallback
        for statement in self._job["prompt"]:
            try:
                exec(_compiled(statement, PROMPT_FILE), names)
            except Exception:
                continue  # a name that it fails to define is the program's to supply
        defined = {name: value for name, value in names.items() if not name.startswith("__")}
        defined.pop(self._job["entry_point"], None)
        if isinstance(self.program, InProcessProgram):
            # The suite must see the classes and the variables that the program uses.
            program_names = vars(self.program.module(""))
            for name in defined.keys() & program_names:
                if type(defined[name]) is not FunctionType:  # `isinstance` would make a lazy object load itself
                    defined[name] = program_names[name]
        self._from_prompt = defined
        self._fallback.update(defined)

    def _install_program_as(self, name: str) -> None:
        """Make the program importable under a name, which may have dots."""
        module = sys.modules[name] = self.program.module(name)
        while "." in name:
            name, _, last = name.rpartition(".")
            if name not in sys.modules:
                sys.modules[name] = ModuleType(name)
            vars(sys.modules[name])[last] = module
            module = sys.modules[name]

    def _find_global(self, name: str, default: object) -> object:
        return vars(self.module).get(name, self._from_prompt.get(name, default))


def _run(wire: Wire, job: dict[str, Any]) -> list[str]:
    """Run one suite. Gives its ending, and a summary of the error that ended it, if one did."""
    namespace = None
    try:
        loading.import_early(job["sharing"]["submodules"])
        loading.prepare(job)
        namespace = SuiteNamespace(wire, job)
        if job["framework"]:
            from keyvet._guest.suite import frameworks  # only a fork server for such suites has it loaded

            tracker = frameworks.TestTracker(namespace.recorder, namespace.program, job)
            frameworks.take_over_runners(tracker)
        for source in job["sources"]:
            try:
                exec(_compiled(source, SUITE_FILE), vars(namespace.module))
            except SystemExit as ending:  # tests that it has not run yet are still to be run
                if not recorder.is_clean_exit(ending):
                    raise
        if not job["framework"]:
            return ["passed", ""]
        tracker.loaded()
        frameworks.RUNNERS[job["framework"]](namespace.module, tracker)
        return tracker.ending()
    except BaseException as error:
        if not recorder.is_skip(error):
            how = recorder.ending_of(error)
        elif namespace:
            how = namespace.recorder.ending_after_skip(has_called=namespace.program.calls > 0)
        else:
            how = "skipped"
        return [how, recorder.summary_of(error)]


def serve(wire: Wire, message: bytes) -> None:
    """Run one suite after another, until the process is stopped."""
    peak_at_start = _peak_bytes()
    while True:
        ending = _run(wire, marshal.loads(message))
        wire.send(b"done" if _peak_bytes() - peak_at_start < MAX_GROWTH_BYTES else b"retired", codec.dump(ending))
        message = wire.receive().partition(b"\n")[2]


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_BYTES


def _report_denials(wire: Wire) -> None:
    """From now on, tell the host when code in this process tries something that the sandbox denies.

    A reference that fails after such a try may well be right, and so may its test.
    """
    home = os.path.join(os.getcwd(), "")

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        need = _denied_need(event, arguments, home)
        if need:
            wire.send(b"denied", need)

    sys.addaudithook(listen)


def _denied_need(event: str, arguments: tuple[Any, ...], home: str) -> bytes:
    """What an audit event shows that the code needs and cannot have, in words for the user. Empty if nothing."""
    if event in _STARTS_A_PROCESS:
        return b"to start a process"
    if event in _LOOKS_UP_A_HOST or (event == "socket.__new__" and arguments[1] != socket.AF_UNIX):
        return b"the network"
    is_writing = event == "os.mkdir" or (event == "open" and arguments[2] & _WRITE_FLAGS)
    if is_writing and _is_outside(arguments[0], home):
        return b"to write outside its own folder"
    return b""


def _is_outside(path: object, home: str) -> bool:
    if not isinstance(path, str | os.PathLike):
        return False
    if os.path.join(os.path.abspath(path), "").startswith(home):
        return False
    return os.fspath(path) != os.devnull and "__pycache__" not in os.fspath(path)
