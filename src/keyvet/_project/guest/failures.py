"""Where a failure came from, and the signs that the set-up or the sandbox is to blame for it."""

from __future__ import annotations

import dis
import errno
import os
import re
import traceback
from types import FrameType, TracebackType
from typing import Any, Iterator

from .values import repr_of, shown

MAX_CHARACTERS, MAX_VARIABLES, MAX_CAUSES = 600, 30, 20
_REFUSALS = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENETUNREACH, errno.ENOSYS, errno.EXDEV)
# As SQLite and the resolver put it; neither gives a number.
_REFUSED_IN_WORDS = ("readonly database", "unable to open database file")
_PYTESTS_OWN = ("CollectError", "ConftestImportFailure")
# As other programs put it.
_REFUSED_IN_PRINT = re.compile(r"Read-only file system|Permission denied|Operation not permitted")
_TEMPORARY, _IS_ROOT = os.path.join(os.environ.get("TMPDIR", "/tmp"), ""), os.geteuid() == 0


def described(error: BaseException, tests: str, module: str) -> dict[str, Any]:
    while type(error).__name__ in _PYTESTS_OWN and (cause := error.__cause__ or getattr(error, "cause", None)):
        error = cause
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_told(frame)]
    in_tests = [(frame, line) for frame, line in frames if frame.f_code.co_filename == tests]
    frame, line = in_tests[-1] if in_tests else (None, 0)
    imports = [frame.f_code.co_filename for frame, _ in frames if frame.f_code.co_name == "<module>"]
    imports += [str(error.filename)] if isinstance(error, SyntaxError) else []
    return {
        "error": type(error).__name__,
        "text": _text_of(error),
        "is_check": isinstance(error, AssertionError) or type(error).__name__ == "Failed",
        "line": line,
        "raised_at": [frames[-1][0].f_code.co_filename, frames[-1][1]] if frames else None,
        "through_module": any(frame.f_code.co_filename == module for frame, _ in frames),
        "importing": next((file for file in imports[-1:] if file != tests), None),
        "variables": variables_of(frame) if frame else {},
        **{name: value for each in _chain(error) for name, value in _needs(each)},
        **dict(_lacks(error)),
    }


def refusal_in(error: BaseException, printed: str) -> str | None:
    """A line in which another program says that it was refused. A test may have caught it in a variable."""
    held = [value for frame, _ in traceback.walk_tb(error.__traceback__) for value in frame.f_locals.values()]
    ended = [each for each in (*_chain(error), *held) if type(each).__module__ == "subprocess"]
    said = [getattr(each, name, None) for each in ended for name in ("stderr", "stdout")]
    texts = [printed, *(os.fsdecode(each) for each in said if isinstance(each, (str, bytes)))]
    lines = (line for text in texts for line in text.splitlines())
    return next((line[:MAX_CHARACTERS] for line in lines if _REFUSED_IN_PRINT.search(line)), None)


def variables_of(frame: FrameType) -> dict[str, Any]:
    own = [(name, value) for name, value in frame.f_locals.items() if name.isidentifier() and name[:2] != "__"]
    return {name: shown(value) for name, value in own[-MAX_VARIABLES:]}


def is_on_purpose(error: BaseException) -> bool:
    """Whether a `raise` statement made it."""
    last: TracebackType | None = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    is_raise = last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and not isinstance(error, AssertionError)


def _is_told(frame: FrameType) -> bool:
    return not (frame.f_code.co_filename.startswith("<frozen") or "__unittest" in frame.f_globals)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)[:MAX_CHARACTERS]
    except Exception:
        return repr_of(error)


def _chain(error: BaseException) -> Iterator[BaseException]:
    """Libraries wrap the error of a refused call in one of their own."""
    found = [error]
    for each in found:
        yield each
        inner = (each.__cause__, each.__context__, *each.args)
        found += [other for other in inner if isinstance(other, BaseException) and len(found) < MAX_CAUSES]


def _lacks(error: BaseException) -> Iterator[tuple[str, str]]:
    """What is not installed. Code may say so in words of its own, and a test may hide a module on purpose."""
    while not (isinstance(error, ImportError) and error.name) and is_on_purpose(error):
        if not isinstance(inner := error.__cause__ or error.__context__, ImportError):
            return
        error = inner
    if not isinstance(error, ImportError) or not error.name or "None in sys.modules" in _text_of(error):
        return
    if type(error).__name__ == "PackageNotFoundError":
        yield "missing_distribution", error.name
    elif isinstance(error, ModuleNotFoundError):
        yield "missing_module", error.name
    elif error.path and (name := re.match(r"cannot import name '(\w+)'", _text_of(error))):
        yield from (("missing_name", f"{error.name}.{name[1]}"), ("missing_from", error.path))


def _needs(error: BaseException) -> Iterator[tuple[str, str]]:
    """What the test could not have. A mock's error has no file, and is no refusal."""
    kind, last = type(error).__name__, [*traceback.walk_tb(error.__traceback__)][-1:]
    is_real, raiser = not is_on_purpose(error), last[0][0].f_globals.get("__name__") if last else None
    if kind == "FixtureLookupError":
        yield "missing_fixture", str(getattr(error, "argname", ""))
    elif isinstance(error, FileNotFoundError) and isinstance(error.filename, (str, os.PathLike)):
        yield "missing_file", os.fsdecode(error.filename)
    elif isinstance(error, KeyError) and is_real and re.match(r".get(pw|gr)\w+\(\)", _text_of(error)):
        yield "refused", "the list of users and groups"
    elif isinstance(error, KeyError) and raiser == "os":
        yield "missing_variable", str(error.args[0])
    elif isinstance(error, OSError) and (error.errno in _REFUSALS or kind == "gaierror"):
        if (is_real or raiser in ("socket", "subprocess")) and not _is_by_a_mode(error):
            yield "refused", _text_of(error) if error.filename else f"{_text_of(error)}, in {raiser}"
    elif kind == "OperationalError" and is_real and any(words in str(error) for words in _REFUSED_IN_WORDS):
        yield "refused", _text_of(error)


def _is_by_a_mode(error: OSError) -> bool:
    """In its own folder, a test is denied only what a file's mode denies it. Root would not be, outside."""
    is_named = error.errno == errno.EACCES and isinstance(error.filename, (str, os.PathLike))
    return is_named and not _IS_ROOT and os.path.realpath(error.filename).startswith(_TEMPORARY)
