"""The three kinds of rung: a command, a function of the ladder's owner, and a test suite.

The names of these classes and of their fields are part of a ladder's digest; see `fingerprint.py`.
"""

import re
import signal
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError, SandboxError
from keyvet._core.limits import Limits
from keyvet._core.tasks import PYTHON_NAME, Code, Task
from keyvet._datasets.keys import key_in_row
from keyvet._datasets.reading_options import ReadOptions
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, failing_case, ruling_on, ruling_without_running
from keyvet._ladders.candidates import Candidate
from keyvet._ladders.fingerprint import NOT_IN_FINGERPRINT
from keyvet._ladders.judgement import FAIL, INCONCLUSIVE, PASS, Judgement
from keyvet._ladders.workspace import Attempt, Command, split_command
from keyvet._languages.python.entry_point import with_entry_point
from keyvet._reporting.diffs import unified_diff
from keyvet._sandbox.commands import Ran
from keyvet._sandbox.sandbox import Sandbox

MAX_BYTES_SHOWN = 20_000
# The command line exits with these on a signal. Any other exit is a rung function's own, and must not end a loop.
_SIGNAL_EXIT_CODES = tuple(128 + number for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))

# Gives the sandbox for programs that has these limits.
SandboxFactory = Callable[[Limits], Sandbox]


@dataclass(frozen=True)
class Rung:
    """One check of a ladder.

    `rejects` are known-bad candidates that must fail at this rung. Without `reveal`, a proposer never sees its
    evidence. `needs` names earlier rungs that must pass before `score` runs this one.
    """

    name: str
    _: KW_ONLY
    rejects: Sequence[Candidate] = ()
    reveal: bool = True
    # It cannot change a verdict, so a loop's folder still resumes when it is added.
    needs: Sequence[str] = field(default=(), metadata={NOT_IN_FINGERPRINT: True})

    def judge(self, attempt: Attempt, sandbox_for: SandboxFactory) -> Judgement:
        """Run the check. This is for keyvet's own runner; use `Oracle.judge` to judge a candidate."""
        raise NotImplementedError


@dataclass(frozen=True)
class CommandRung(Rung):
    """A rung that runs a command in the sandbox, and checks its exit status and output.

    `forbid` and `require` are regular expressions. What the command prints, on both streams, must not match the first
    and must match the second.
    """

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
        object.__setattr__(self, "command", split_command(self.command))
        for name, pattern in (("forbid", self.forbid), ("require", self.require)):
            try:
                re.compile(pattern or "")
            except re.error as error:
                raise InputError(f"rung {self.name!r}: `{name}` is not a regular expression: {error}") from None

    def judge(self, attempt: Attempt, sandbox_for: SandboxFactory) -> Judgement:
        ran = attempt.run(self.command, stdin=self.stdin, environment=self.environment, limits=self.limits)
        output = (ran.stdout + ran.stderr).decode(errors="replace")
        evidence = f"{self.command[0]} {ran.ending}\n{output}".rstrip()
        if self.forbid:
            forbidden = re.search(self.forbid, output, re.MULTILINE)
            if forbidden:
                return Judgement(FAIL, f"it printed {forbidden[0]!r:.200}, and {evidence}")
        if self._is_inconclusive(ran):
            return Judgement(INCONCLUSIVE, evidence)
        if ran.stopped or ran.exit_code != self.expect_exit:
            return Judgement(FAIL, evidence)
        if self.require and not re.search(self.require, output, re.MULTILINE):
            return Judgement(FAIL, f"it printed nothing that matches {self.require!r}, and {evidence}")
        expected = self.expect_stdout
        if isinstance(expected, str):
            expected = expected.encode()
        if expected is not None and ran.stdout != expected:
            diff = unified_diff("output", _readable(expected), _readable(ran.stdout))
            return Judgement(FAIL, f"its output is not the expected one\n{diff}")
        return Judgement(PASS, evidence)

    def _is_inconclusive(self, ran: Ran) -> bool:
        if ran.stopped == "not_started":
            # A missing tool is not the candidate's doing, but a binary that is missing from the workspace is.
            is_in_workspace = re.match(r"(?!/|\.\./).*/", str(self.command[0]))
            return not is_in_workspace
        return not ran.stopped and ran.exit_code in self.inconclusive_exits


def _readable(output: bytes) -> str:
    return output[:MAX_BYTES_SHOWN].decode(errors="backslashreplace")


@dataclass(frozen=True)
class FunctionRung(Rung):
    """A rung that calls a function of the ladder's owner.

    The function is not sandboxed. It must run the candidate only through `Attempt.run`.
    """

    function: Callable[[Attempt], Judgement | bool]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"rung {self.name!r}: {self.function!r:.60} is not a function")

    def judge(self, attempt: Attempt, sandbox_for: SandboxFactory) -> Judgement:
        try:
            result = self.function(attempt)
        except SandboxError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and error.code in _SIGNAL_EXIT_CODES:
                raise
            return Judgement(INCONCLUSIVE, f"the rung's own function raised:\n{_traceback_below_caller(error)}")
        if result is True:
            return Judgement(PASS)
        if result is False:
            return Judgement(FAIL)
        if isinstance(result, Judgement):
            return result
        return Judgement(INCONCLUSIVE, f"the rung's function gave a {type(result).__name__}, not a Judgement or a bool")


def _traceback_below_caller(error: BaseException) -> str:
    """The traceback without the frame that caught the error, which is keyvet's own."""
    frames = error.__traceback__
    if frames:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


@dataclass(frozen=True)
class SuiteRung(Rung):
    """A rung that grades one file against a test suite, as `keyvet grade` does.

    `suite` is Python source, or a task's row. `program` is the file to grade; by default it is the editable one.
    """

    suite: str | Mapping[str, Any]
    _: KW_ONLY
    program: str | None = None
    entry_point: str | None = None
    limits: Limits | None = None

    def __post_init__(self) -> None:
        self._read_task()  # so that a bad suite is refused at once

    def judge(self, attempt: Attempt, sandbox_for: SandboxFactory) -> Judgement:
        task = self._read_task()
        sandbox = sandbox_for(self.limits or Limits())
        reference = task.canonical.code if task.canonical else None
        source = attempt.read(self.program or "")
        if source is None:
            return Judgement(FAIL, f"there is no file {self.program}")
        with Cache(None) as cache, Executor(sandbox, cache, task, reference) as executor:
            plan = executor.plan(next(iter(task.suites), ""))
            run = None
            if not ruling_without_running(plan):
                run = executor.grade(Code(source.decode(errors="replace")), plan)
        verdict, reason, detail = ruling_on(plan, run)
        lines = [": ".join(filter(None, (reason, detail)))]
        if run:
            case = failing_case(plan, run) or {}
            lines += [f"{name}: {case[name]}" for name in ("source", "input", "expected", "got") if case.get(name)]
        if verdict is Verdict.NONE:
            return Judgement(INCONCLUSIVE, "\n".join(lines))
        return Judgement(verdict.value, "\n".join(lines))

    def _read_task(self) -> Task:
        row: dict[str, Any] = {"entry_point": self.entry_point}
        if isinstance(self.suite, Mapping):
            row.update(self.suite)
        else:
            row["test"] = self.suite
        try:
            return with_entry_point(key_in_row(row, ReadOptions(only=(PYTHON_NAME,))).task)
        except InputError as error:
            raise InputError(f"rung {self.name!r}: {error}") from None
