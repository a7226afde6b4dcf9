"""Whose a path is."""

import os

# The folder that holds this package, and that the host can read.
WORK = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_STANDARD = os.path.dirname(os.__file__)


def is_standard(path: str) -> bool:
    return path.startswith((_STANDARD, "<frozen")) and not is_installed(path)


def is_installed(path: str) -> bool:
    return "/site-packages" in path or "/dist-packages" in path
