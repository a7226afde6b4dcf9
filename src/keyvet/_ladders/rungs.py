"""The three kinds of rung."""

import re
import signal
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError, SandboxError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Task
from keyvet._datasets.keys import key_in_row
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, failing_case, ruling_on, ruling_without_running
from keyvet._ladders.attempt import Attempt, Command, words_of
from keyvet._ladders.candidates import Candidate
from keyvet._ladders.fingerprint import UNMARKED
from keyvet._ladders.judgement import FAIL, INCONCLUSIVE, PASS, Judgement
from keyvet._languages.python.naming import with_entry_point
from keyvet._reporting.text import unified_diff
from keyvet._sandbox.commands import Ran
from keyvet._sandbox.sandbox import Sandbox

MAX_BYTES_SHOWN = 20_000
# How the command line ends on a signal. Any other exit is the function's own, and must not end a loop.
_INTERRUPTED = tuple(128 + number for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))

# Gives the sandbox for programs that has these limits.
Sandboxes = Callable[[Limits], Sandbox]


@dataclass(frozen=True)
class Rung:
    """`rejects` are known-bad candidates that must fall here. Without `reveal`, a proposer never sees the evidence.

    `needs` names earlier rungs, without which `score` does not reach this one.
    """

    name: str
    _: KW_ONLY
    rejects: Sequence[Candidate] = ()
    reveal: bool = True
    # It cannot change a verdict, so a loop's folder still resumes when it is added.
    needs: Sequence[str] = field(default=(), metadata={UNMARKED: True})

    def _judge(self, attempt: Attempt, sandboxes: Sandboxes) -> Judgement:
        raise NotImplementedError


@dataclass(frozen=True)
class CommandRung(Rung):
    """`forbid` is a regular expression that neither stream of output may match, and `require` one that one must."""

    command: Command
    _: KW_ONLY
    stdin: str | bytes = b""
    environment: Mapping[str, str] = field(default_factory=dict)
    expect_exit: int = 0
    expect_stdout: str | bytes | None = None
    forbid: str | None = None
    require: str | None = None
    inconclusive_exits: Collection[int] = ()
    limits: Limits | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "command", words_of(self.command))
        for name, pattern in (("forbid", self.forbid), ("require", self.require)):
            try:
                re.compile(pattern or "")
            except re.error as error:
                raise InputError(f"rung {self.name!r}: `{name}` is not a regular expression: {error}") from None

    def _judge(self, attempt: Attempt, sandboxes: Sandboxes) -> Judgement:
        ran = attempt.run(self.command, stdin=self.stdin, environment=self.environment, limits=self.limits)
        output = (ran.stdout + ran.stderr).decode(errors="replace")
        told = f"{self.command[0]} {ran.ending}\n{output}".rstrip()
        if self.forbid and (found := re.search(self.forbid, output, re.MULTILINE)):
            return Judgement(FAIL, f"it printed {found[0]!r:.200}, and {told}")
        if self._is_undecided(ran):
            return Judgement(INCONCLUSIVE, told)
        if ran.stopped or ran.exit_code != self.expect_exit:
            return Judgement(FAIL, told)
        if self.require and not re.search(self.require, output, re.MULTILINE):
            return Judgement(FAIL, f"it printed nothing that matches {self.require!r}, and {told}")
        wanted = self.expect_stdout.encode() if isinstance(self.expect_stdout, str) else self.expect_stdout
        if wanted is not None and ran.stdout != wanted:
            texts = (each[:MAX_BYTES_SHOWN].decode(errors="backslashreplace") for each in (wanted, ran.stdout))
            return Judgement(FAIL, f"its output is not the expected one\n{unified_diff('output', *texts)}")
        return Judgement(PASS, told)

    def _is_undecided(self, ran: Ran) -> bool:
        if ran.stopped == "not_started":  # a missing tool is not the candidate's doing, but a missing binary is
            return not re.match(r"(?!/|\.\./).*/", str(self.command[0]))
        return not ran.stopped and ran.exit_code in self.inconclusive_exits


@dataclass(frozen=True)
class FunctionRung(Rung):
    """The function is the owner's, and is not sandboxed. It must run the candidate only through `Attempt.run`."""

    function: Callable[[Attempt], Judgement | bool]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"rung {self.name!r}: {self.function!r:.60} is not a function")

    def _judge(self, attempt: Attempt, sandboxes: Sandboxes) -> Judgement:
        try:
            said = self.function(attempt)
        except SandboxError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and error.code in _INTERRUPTED:
                raise
            lines = traceback.format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
            return Judgement(INCONCLUSIVE, f"the rung's own function raised:\n{''.join(lines)}")
        if isinstance(said, bool):
            return Judgement(PASS if said else FAIL)
        if isinstance(said, Judgement):
            return said
        return Judgement(INCONCLUSIVE, f"the rung's function gave a {type(said).__name__}, not a Judgement or a bool")


@dataclass(frozen=True)
class SuiteRung(Rung):
    """`suite` is Python source, or a task's row. `program` is the file to grade; by default the editable one."""

    suite: str | Mapping[str, Any]
    _: KW_ONLY
    program: str | None = None
    entry_point: str | None = None
    limits: Limits | None = None

    def __post_init__(self) -> None:
        self._task()

    def _task(self) -> Task:
        row = dict(self.suite) if isinstance(self.suite, Mapping) else {"test": self.suite}
        try:
            return with_entry_point(key_in_row({"entry_point": self.entry_point} | row, {}).task)
        except InputError as error:
            raise InputError(f"rung {self.name!r}: {error}") from None

    def _judge(self, attempt: Attempt, sandboxes: Sandboxes) -> Judgement:
        task, sandbox = self._task(), sandboxes(self.limits or Limits())
        reference = task.canonical.source if task.canonical else None
        if (source := attempt.read(self.program or "")) is None:
            return Judgement(FAIL, f"there is no file {self.program}")
        with Cache(None) as store, Executor(sandbox, store, task, reference) as executor:
            plan = executor.plan(next((suite.pairs or suite.test for suite in task.suites), ""))
            run = None if ruling_without_running(plan) else executor.grade(source.decode(errors="replace"), plan)
        verdict, reason, detail = ruling_on(plan, run)
        case = (run and failing_case(plan, run)) or {}
        lines = [": ".join(filter(None, (reason, detail)))]
        lines += [f"{name}: {case[name]}" for name in ("source", "input", "expected", "got") if case.get(name)]
        return Judgement(INCONCLUSIVE if verdict is Verdict.NONE else verdict.value, "\n".join(lines))
