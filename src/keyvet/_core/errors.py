"""The errors that keyvet raises on purpose. Findings about suites and programs are results, not errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class KeyvetError(Exception):
    """keyvet could not finish."""


class InputError(KeyvetError):
    """An input or an option is unusable. The message names it."""


class SandboxError(KeyvetError):
    """Isolation could not be had, or the sandbox itself failed. No program is ever blamed for this."""


class ProposerError(KeyvetError):
    """A proposer gave no reply, even when it was tried again. The run can be resumed."""


class Unavailable(KeyvetError):
    """A program cannot be run on this machine, through no fault of its own. It becomes a result: no verdict."""


@contextmanager
def reading(path: Path | None = None, remedy: str = "") -> Iterator[None]:
    """A block that reads input, in which an OSError becomes an InputError.

    The message names `path`, or else the file that the error names, and ends with the `remedy`.
    """
    try:
        yield
    except OSError as error:
        message = f"{path or error.filename}: cannot be read: {error.strerror or error}"
        raise InputError(f"{message}; {remedy}" if remedy else message) from None
