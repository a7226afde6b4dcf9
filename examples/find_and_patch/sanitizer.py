"""Run a sanitized binary in the sandbox, and read what AddressSanitizer reports."""

import posixpath
import re
from dataclasses import dataclass

from target import Target

from keyvet import Limits
from keyvet.ladders import Attempt, Ran

# The report says what happened. This status only confirms that the sanitizer wrote it, and was not echoed input.
REPORTED = 86
OPTIONS = (
    f"exitcode={REPORTED}",
    "detect_leaks=0",  # a leak is not a crash
    "symbolize=0",  # the sanitizer would read all of libc's symbols, which costs as much as twenty runs
    "handle_abort=1",
    "handle_sigill=1",
    "allow_user_segv_handler=0",
    "allocator_may_return_null=1",
)
LIMITS = Limits(cpu_seconds=2, memory_mb=2048)
MAX_FRAMES = 8

_START = re.compile(r"==\d+==ERROR: AddressSanitizer")
_KIND = re.compile(r"^SUMMARY: AddressSanitizer: ([\w-]+)", re.MULTILINE)
_ACCESS = re.compile(r"^(?:READ|WRITE) of size \d+", re.MULTILINE)
_FIRST_STACK = re.compile(r"(?:^ +#\d+ .*\n)+", re.MULTILINE)


@dataclass(frozen=True)
class Crash:
    """`signature` is the kind and the top frame. It has no line number, since a patch moves lines.

    A run that hung, or died with no report, has only its ending for a signature.
    """

    signature: str
    evidence: str
    is_reported: bool = True


class Binary:
    """One build of a target, in the workspace of an attempt."""

    def __init__(self, attempt: Attempt, target: Target, name: str) -> None:
        self._attempt = attempt
        self._target = target
        self._name = name
        self._frames: dict[tuple[str, ...], list[tuple[str, str, str]]] = {}

    def run(self, data: bytes) -> Ran:
        environment = {"ASAN_OPTIONS": ":".join(OPTIONS)}
        return self._attempt.run(self._target.start(self._name), stdin=data, environment=environment, limits=LIMITS)

    def crash_on(self, data: bytes) -> Crash | None:
        """In a fresh process. A program that refuses its input with a status of its own has not crashed."""
        ran = self.run(data)
        _, *reports = _START.split(ran.stderr.decode(errors="replace"))
        kind = _KIND.search(reports[-1]) if reports else None
        if kind and ran.exit_code == REPORTED:
            return self._reported(kind[1], reports[-1])
        if kind or ran.stopped or ran.exit_code < 0 or ran.exit_code == REPORTED:
            trouble = "printed a report that did not end it" if kind else f"{ran.ending}, with no report"
            return Crash(trouble, f"it {trouble}", is_reported=False)
        return None

    def _reported(self, kind: str, report: str) -> Crash:
        stack = "".join(_FIRST_STACK.findall(report)[:1])
        offsets = tuple(re.findall(rf"{re.escape(self._name)}\+(0x[0-9a-f]+)\)", stack))
        if offsets not in self._frames:
            self._frames[offsets] = self._own_frames(offsets) if offsets else []
        frames = self._frames[offsets]
        top = "{} ({})".format(*frames[0]) if frames else "unknown code"
        heading = ", ".join([kind, *_ACCESS.findall(report)[:1]])
        lines = [f"  in {function}, {file}:{line}" for function, file, line in frames[:MAX_FRAMES]]
        return Crash(f"{kind} in {top}", "\n".join([heading, *lines]))

    def _own_frames(self, offsets: tuple[str, ...]) -> list[tuple[str, str, str]]:
        """The function, file and line of those in the target's own code, innermost first."""
        ran = self._attempt.run(["addr2line", "--functions", "--inlines", "-e", self._name, *offsets])
        if not ran.ok:
            raise OSError(f"addr2line {ran.ending}: {ran.stderr.decode(errors='replace')}")
        found = re.findall(r"^(.+)\n(.+):(\d+)", ran.stdout.decode(errors="replace"), re.MULTILINE)
        # An optimiser names its copies of a function as in parse.part.0.
        frames = [(name.partition(".")[0], posixpath.normpath(file), line) for name, file, line in found]
        return [frame for frame in frames if frame[1] in self._target.code]
