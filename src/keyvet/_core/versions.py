"""The versions of keyvet, Python and the libraries that can bear on a result."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata

from keyvet._version import __version__

# pytest runs suites, and the others give the intervals.
_LIBRARIES = ("pytest", "numpy", "scipy")


@cache
def versions() -> dict[str, str]:
    """The versions by name. Every caller gets the same dictionary, so it must not be changed."""
    found = {"keyvet": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"system": f"{platform.system()} {platform.machine()}"}
