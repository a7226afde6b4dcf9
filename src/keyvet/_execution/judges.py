"""Checkers and input validators that are whole programs, in any language, and answer by their exit status.

There are two conventions. A Kattis checker is run as `checker input answer feedback/ < output`, and exits with 42 for a
right output and 43 for a wrong one. A testlib checker is run as `checker input output answer`, and exits with 0 for a
right one. A validator reads the input, and exits with 42 (Kattis) or 0 (testlib) if that is valid.

A checker is first tried on the task's own answers. That shows its convention, and that it works at all. From then on,
an output that makes it crash is a wrong one, so a graded program cannot bring about "no verdict".
"""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import msgpack

from keyvet._core.cache import Cache, CacheBucket
from keyvet._core.errors import Unavailable
from keyvet._core.limits import Limits
from keyvet._core.observations import printable
from keyvet._core.run_options import FIRST
from keyvet._core.tasks import FileCase, Judge, ProgramInput
from keyvet._core.texts import Text, digest_of, size_of
from keyvet._execution.runtimes import Runtimes
from keyvet._languages.caching import bucket_for
from keyvet._languages.protocols import TextChecker
from keyvet._languages.python.runner import encoding
from keyvet._languages.toolchains.definitions import CHECKTESTDATA
from keyvet._languages.toolchains.running import BuiltProgram
from keyvet._sandbox.sandbox import Sandbox

# What the Kattis format calls typical.
JUDGE_LIMITS = Limits(cpu_seconds=60, wall_seconds=180, memory_mb=2048, output_mb=64)
# A judge may never end on an input that a search has made up. It then gets these seconds, and more for each megabyte.
HURRIED_SECONDS = 2
HURRIED_SECONDS_PER_MB = 3
# One that is a Python function gets this multiple of the limits of a program.
HURRIED_SCALE = 2
MAX_MESSAGE_BYTES = 300
KATTIS_YES, KATTIS_NO = 42, 43
TESTLIB_YES, TESTLIB_NO = 0, (1, 2)
# Errors that say the task's own code is at fault, and not the input.
BROKEN_CODE_ERRORS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError")
_FEEDBACK = "feedback"
# For each worker, the judges that do not build, so that it does not try again for every batch.
_build_errors: WeakKeyDictionary[Sandbox, dict[str, str]] = WeakKeyDictionary()


class Answer(NamedTuple):
    """How a judge ended. `status` is None if it was stopped or died, and `ending` then says how."""

    status: int | None
    ending: str
    message: str


class JudgeProgram:
    """One checker or validator, whose answers are cached. Any use of it may raise `Unavailable`."""

    def __init__(self, judge: Judge, runtimes: Runtimes, sandbox: Sandbox, cache: Cache) -> None:
        self.judge = judge
        self.is_hurried = False
        self._runtimes = runtimes
        self._sandbox = sandbox
        self._cache = cache
        self._bucket: CacheBucket | None = None

    def close(self) -> None:
        self._bucket = None

    def ask(self, given: ProgramInput, files: Sequence[Text] = ()) -> Answer:
        """Run it on `given`. The paths of copies of `files` come before its other arguments."""
        program = self._program
        if self._bucket is None:
            self._bucket = bucket_for(self._cache, self._sandbox, "", "judge", FIRST, 0, program.identity)
        texts = [given.stdin, *files, *(text for _, text in given.files)]
        key = msgpack.encode(
            (list(map(digest_of, texts)), len(files), given.arguments, [name for name, _ in given.files])
        )
        limits, key_if_stopped = JUDGE_LIMITS, key
        if self.is_hurried:
            seconds = HURRIED_SECONDS + HURRIED_SECONDS_PER_MB * (sum(map(size_of, texts)) >> 20)
            limits = replace(limits, cpu_seconds=seconds, wall_seconds=3 * seconds)
            key_if_stopped = key + b"hurried"
        stored = self._bucket.get(key) or (self._bucket.get(key_if_stopped) if self.is_hurried else None)
        if stored is not None:
            return Answer(*msgpack.decode(stored))
        answer = self._sandbox.retry_if_killed(lambda: self._run(given, files, limits))
        self._bucket.put(key_if_stopped if answer.status is None else key, msgpack.encode(answer))
        return answer

    @cached_property
    def _program(self) -> BuiltProgram:
        toolchain = self._runtimes.toolchain_for_judge(self.judge.code)
        if isinstance(toolchain, str):
            raise Unavailable(toolchain)
        return BuiltProgram(toolchain, self.judge.code, self._sandbox, self._cache.texts, is_judge=True)

    def _run(self, given: ProgramInput, files: Sequence[Text], limits: Limits) -> Answer:
        program = self._program
        errors = _build_errors.setdefault(self._sandbox, {})
        error = errors.get(program.identity) or program.build_error
        if error:
            errors[program.identity] = error
            if ".h: No such file" in error:
                error += "; put the header beside it, or give its folder with --headers"
            raise Unavailable(f"it does not build: {error}")
        commands = program.builder.commands
        paths = [commands.root / f"file-{number}" for number in range(len(files))]
        for text, path in zip(files, paths, strict=True):
            self._cache.texts.copy(text, path)
        with_paths = ProgramInput(given.stdin, (*map(str, paths), *given.arguments), given.files)
        ran = program.execute(with_paths, limits, FIRST, paths, folders=[_FEEDBACK])
        said = _start_of(commands.work / _FEEDBACK / "judgemessage.txt") or _complaint_in(ran.stderr)
        message = " ".join(printable(said or _start_of(commands.stdout)).replace(f"{commands.root}/", "").split())
        status = None if ran.stopped or ran.exit_code < 0 else ran.exit_code
        return Answer(status, ran.ending, message)


def _start_of(path: Path) -> str:
    """The start of a file that untrusted code may have written, or have put a link or a pipe in place of."""
    with suppress(OSError):
        if not path.parent.is_symlink() and stat.S_ISREG(os.lstat(path).st_mode):
            with path.open("rb") as file:
                return file.read(MAX_MESSAGE_BYTES).decode(errors="replace").strip()
    return ""


def _complaint_in(errors: bytes) -> str:
    """The line of a judge's standard error that says what is wrong. A bare assertion needs its source too."""
    lines = [line for line in errors.decode(errors="replace").split("\n") if line.strip(" ^~")]
    telling = lines[:1]
    if "Traceback (most recent call last):" in lines:
        telling = lines[-2:] if lines[-1] == "AssertionError" else lines[-1:]
    return ": ".join(line.strip() for line in reversed(telling))[:MAX_MESSAGE_BYTES]


class CommandChecker(TextChecker):
    """A task's own checkers, all of which must accept an output."""

    def __init__(self, programs: list[JudgeProgram]) -> None:
        self._programs = programs
        self._follows_testlib: dict[JudgeProgram, bool] = {}

    def fault(self, samples: Sequence[tuple[Text, Text]], arguments: Sequence[str]) -> str:
        for program in self._programs:
            try:
                if samples and program not in self._follows_testlib:
                    self._follows_testlib[program] = _find_convention(program, samples, arguments)
            except Unavailable as error:
                return f"the checker {program.judge.name} cannot be used: {error}"
        return ""

    def objection(self, given: Text, answer: Text, output: Text, arguments: Sequence[str]) -> str | None:
        for program in self._programs:
            follows_testlib = self._follows_testlib.get(program, False)
            reply = _ask_checker(program, follows_testlib, given, answer, output, arguments)
            if reply.status == (TESTLIB_YES if follows_testlib else KATTIS_YES):
                continue
            if reply.status in (TESTLIB_NO if follows_testlib else (KATTIS_NO,)):
                return reply.message
            return ": ".join(filter(None, (f"the checker {reply.ending}", reply.message)))
        return None


def _ask_checker(
    program: JudgeProgram, as_testlib: bool, given: Text, answer: Text, output: Text, arguments: Sequence[str]
) -> Answer:
    if as_testlib:
        return program.ask(ProgramInput(""), (given, output, answer))
    return program.ask(ProgramInput(output, (f"{_FEEDBACK}/", *arguments)), (given, answer))


def _find_convention(program: JudgeProgram, samples: Sequence[tuple[Text, Text]], arguments: Sequence[str]) -> bool:
    """Whether a checker follows testlib's convention. Raises `Unavailable` if it gives no judgement in either."""
    testlib_statuses = [TESTLIB_YES]
    if "testlib" in program.judge.code.source:  # it may refuse an answer that is only a hint
        testlib_statuses += TESTLIB_NO
    for given, answer in samples:
        reply = _ask_checker(program, False, given, answer, answer, arguments)
        if reply.status in (KATTIS_YES, KATTIS_NO):
            return False
        if not program.judge.is_kattis:
            reply = _ask_checker(program, True, given, answer, answer, arguments)
            if reply.status in testlib_statuses:
                return True
    raise Unavailable(": ".join(filter(None, (f"given the task's own answer, it {reply.ending}", reply.message))))


class PairsChecker:
    """A `TextChecker` as the `Checker` of a suite of pairs."""

    def __init__(self, checker: TextChecker, arguments: Sequence[str]) -> None:
        self._checker = checker
        self._arguments = arguments

    def fault(self, samples: Sequence[tuple[str, bytes]]) -> str:
        return self._checker.fault([(given, encoding.text_in(answer)) for given, answer in samples], self._arguments)

    def accepts(self, given: str, expected: bytes, output: bytes) -> bool:
        answer = encoding.text_in(expected)
        return self._checker.objection(given, answer, encoding.text_in(output), self._arguments) is None


def validator_objection(program: JudgeProgram, case: FileCase) -> str | None:
    """None if a validator accepts a case's input, and otherwise what it said. It raises if it could not decide."""
    by_name = dict(case.validator_arguments)
    name = program.judge.name
    arguments = by_name.get(name) or by_name.get(name.rpartition(".")[0]) or by_name.get("", ())
    arguments += case.given.arguments
    if program.judge.code.language == CHECKTESTDATA.name:  # which would take an argument for the input's path
        arguments = ()
    reply = program.ask(ProgramInput(case.given.stdin, arguments, case.given.files))
    if reply.status == KATTIS_YES or (reply.status == TESTLIB_YES and not program.judge.is_kattis):
        return None
    # A failed assertion ends a C program by a signal, so only a limit shows that it did not decide.
    if reply.status is None and not reply.ending.startswith("died"):
        raise Unavailable(f"it {reply.ending}")
    if reply.message.partition(":")[0] in (*BROKEN_CODE_ERRORS, "MemoryError", "RecursionError"):
        raise Unavailable(reply.message)
    return reply.message or f"it {reply.ending}"
