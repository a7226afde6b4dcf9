"""Describe a failure: where it came from, and any sign that the set-up or the sandbox is to blame for it."""

from __future__ import annotations

import dis
import errno
import os
import re
import traceback
from types import FrameType, TracebackType
from typing import Any, Iterator

from ..job import WORK, Job
from ..values import repr_of, show_value

MAX_CHARACTERS = 600
MAX_VARIABLES = 30
MAX_CAUSES = 20
_REFUSALS = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENETUNREACH, errno.ENOSYS, errno.EXDEV)
# As SQLite and the resolver put it; neither gives a number.
_REFUSED_IN_WORDS = ("readonly database", "unable to open database file")
_PYTEST_WRAPPERS = ("CollectError", "ConftestImportFailure")
# As other programs put it.
_REFUSED_IN_PRINT = re.compile(r"Read-only file system|Permission denied|Operation not permitted")
_TEMPORARY = os.path.join(os.environ.get("TMPDIR", "/tmp"), "")
_IS_ROOT = os.geteuid() == 0


def describe_failure(error: BaseException, tests: str, job: Job) -> dict[str, Any]:
    """An exception as the host's `Failure`. `tests` is the path of the file of tests."""
    error = _unwrapped(error)
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_relevant(frame)]
    failure: dict[str, Any] = {
        "error": type(error).__name__,
        "text": _text_of(error),
        "is_check": isinstance(error, AssertionError) or type(error).__name__ == "Failed",
        "through_source": any(map(job.is_source, {frame.f_code.co_filename for frame, _ in frames} - {tests})),
        "file": tests,
    }
    if frames:
        frame, line = frames[-1]
        failure["raised_at"] = [frame.f_code.co_filename, line]
    in_tests = [(frame, line) for frame, line in frames if frame.f_code.co_filename == tests]
    if in_tests:
        frame, line = in_tests[-1]
        failure.update(line=line, variables=variables_of(frame))
    importing = [frame.f_code.co_filename for frame, _ in frames if frame.f_code.co_name == "<module>"]
    if isinstance(error, SyntaxError):
        importing.append(str(error.filename))
        failure.update(raised_at=[str(error.filename), error.lineno or 1], text=str(error.msg))
    if importing and importing[-1] != tests:
        failure["importing"] = importing[-1]
    for cause in _error_chain(error):
        failure.update(_missing_resources(cause))
    failure.update(_missing_imports(error))
    return failure


def refusal_in(error: BaseException, printed: str) -> str | None:
    """A line in which another program says that it was refused. A test may have caught it in a variable."""
    held = [value for frame, _ in traceback.walk_tb(error.__traceback__) for value in frame.f_locals.values()]
    processes = [each for each in (*_error_chain(error), *held) if type(each).__module__ == "subprocess"]
    outputs = [getattr(each, name, None) for each in processes for name in ("stderr", "stdout")]
    texts = [printed, *(os.fsdecode(each) for each in outputs if isinstance(each, (str, bytes)))]
    lines = (line for text in texts for line in text.splitlines())
    return next((line[:MAX_CHARACTERS] for line in lines if _REFUSED_IN_PRINT.search(line)), None)


def variables_of(frame: FrameType) -> dict[str, Any]:
    own = [(name, value) for name, value in frame.f_locals.items() if name.isidentifier() and name[:2] != "__"]
    return {name: show_value(value) for name, value in own[-MAX_VARIABLES:]}


def is_deliberate(error: BaseException) -> bool:
    """Whether a `raise` statement, and not an `assert` or built-in code, raised an exception."""
    last: TracebackType | None = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    is_raise = last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and not isinstance(error, AssertionError)


def _unwrapped(error: BaseException) -> BaseException:
    """The project's own exception, where pytest has wrapped it."""
    while type(error).__name__ in _PYTEST_WRAPPERS:
        cause = error.__cause__ or getattr(error, "cause", None)
        if not cause:
            break
        error = cause
    return error


def _is_relevant(frame: FrameType) -> bool:
    return not (frame.f_code.co_filename.startswith(("<frozen", WORK)) or "__unittest" in frame.f_globals)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)[:MAX_CHARACTERS]
    except Exception:
        return repr_of(error)


def _error_chain(error: BaseException) -> Iterator[BaseException]:
    """An exception and those behind it, since libraries wrap the error of a refused call in one of their own."""
    found = [error]
    for each in found:
        yield each
        inner = (each.__cause__, each.__context__, *each.args)
        found += [other for other in inner if isinstance(other, BaseException) and len(found) < MAX_CAUSES]


def _missing_imports(error: BaseException) -> Iterator[tuple[str, str]]:
    """The fields of a failure that say what is not installed."""
    # Code may catch an ImportError, and raise another error in words of its own.
    while not (isinstance(error, ImportError) and error.name) and is_deliberate(error):
        cause = error.__cause__ or error.__context__
        if not isinstance(cause, ImportError):
            return
        error = cause
    # With None in `sys.modules`, a test has hidden the module on purpose.
    if not isinstance(error, ImportError) or not error.name or "None in sys.modules" in _text_of(error):
        return
    name = re.match(r"cannot import name '(\w+)'", _text_of(error))
    if type(error).__name__ == "PackageNotFoundError":
        yield "missing_distribution", error.name
    elif isinstance(error, ModuleNotFoundError):
        yield "missing_module", error.name
    elif error.path and name:
        yield "missing_name", f"{error.name}.{name[1]}"
        yield "missing_from", error.path


def _missing_resources(error: BaseException) -> Iterator[tuple[str, str]]:
    """The fields of a failure that say what the test could not get. An error that a mock raises is no refusal."""
    kind = type(error).__name__
    is_real = not is_deliberate(error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    raiser = frames[-1].f_globals.get("__name__") if frames else None
    if kind == "FixtureLookupError":
        yield "missing_fixture", str(getattr(error, "argname", ""))
    elif isinstance(error, FileNotFoundError) and isinstance(error.filename, (str, os.PathLike)):
        yield "missing_file", os.fsdecode(error.filename)
    elif isinstance(error, KeyError) and is_real and re.match(r".get(pw|gr)\w+\(\)", _text_of(error)):
        yield "refused", "the list of users and groups"
    elif isinstance(error, KeyError) and raiser == "os":
        yield "missing_variable", str(error.args[0])
    elif isinstance(error, OSError) and (error.errno in _REFUSALS or kind == "gaierror"):
        if (is_real or raiser in ("socket", "subprocess")) and not _is_denied_by_file_mode(error):
            yield "refused", _text_of(error) if error.filename else f"{_text_of(error)}, in {raiser}"
    elif kind == "OperationalError" and is_real and any(words in str(error) for words in _REFUSED_IN_WORDS):
        yield "refused", _text_of(error)


def _is_denied_by_file_mode(error: OSError) -> bool:
    """Whether a file's own mode, and not the sandbox, denied access.

    That is so for any file in the test's own folder, unless the user is root, whom no mode would stop outside.
    """
    is_named = error.errno == errno.EACCES and isinstance(error.filename, (str, os.PathLike))
    return is_named and not _IS_ROOT and os.path.realpath(error.filename).startswith(_TEMPORARY)
