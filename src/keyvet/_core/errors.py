"""The errors that keyvet raises on purpose. Findings about suites and programs are results, not errors."""


class KeyvetError(Exception):
    """keyvet could not finish."""


class InputError(KeyvetError):
    """An input or an option is unusable. The message names it."""


class SandboxError(KeyvetError):
    """Isolation could not be had, or the sandbox itself failed. No program is ever blamed for this."""


class Unavailable(KeyvetError):
    """A program cannot be run on this machine, through no fault of its own. It becomes a result: no verdict."""
