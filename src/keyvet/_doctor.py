"""`keyvet doctor`: which layers of isolation and which languages work here, found by using them."""

import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core.cache import Cache
from keyvet._core.errors import SandboxError, Unavailable
from keyvet._core.limits import Limits, in_bytes
from keyvet._core.tasks import PYTHON_NAME
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.messages import program_job
from keyvet._languages.python.runner.session import parse_reply
from keyvet._languages.registry import Languages
from keyvet._languages.toolchains.definitions import read_toolchains
from keyvet._languages.toolchains.installation import version_of
from keyvet._languages.toolchains.running import why_toolchain_fails
from keyvet._sandbox.child import ChildStopped, TimeBudget
from keyvet._sandbox.isolation import Layers, find_bubblewrap
from keyvet._sandbox.sandbox import Sandbox, layers_named, why_unusable
from keyvet._version import __version__

PROBE_SECONDS = 30
# Each attempt is harmless, and is aimed only at a file that the doctor made or at the child itself.
PROBE = """
import os, socket

def is_refused(attempt):
    try:
        attempt()
    except (OSError, MemoryError):
        return True
    return False

def probe(path, too_much):
    attempts = (lambda: open(path).close(), lambda: socket.socket().close(), lambda: bytes(too_much))
    return [is_refused(attempt) for attempt in attempts]
"""
# What each attempt shows, in order, by the layer that refuses it.
PROBED = {
    "landlock": "a file outside the scratch folder cannot be opened",
    "seccomp": "a socket cannot be made",
    "rlimits": "memory over the limit is refused",
}


class LayerCheck(Struct):
    """Whether a layer of isolation, or a language, works. `detail` says what showed that, or what went wrong."""

    works: bool
    detail: str


class DoctorReport(Struct):
    """This machine, its layers of isolation, and the isolation that a run would use."""

    keyvet: str
    python: str
    system: str
    root: bool
    layers: dict[str, LayerCheck]
    isolation: str | None
    languages: dict[str, LayerCheck]


def doctor(toolchains: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Try each layer of isolation, and each language, with any that the file `toolchains` adds.

    `isolation` is what a run would use by default: None if it would refuse.
    """
    languages = Languages(read_toolchains(Path(toolchains)) if toolchains else ())
    limits = Limits()
    why_not_locked = why_unusable(Layers(locked=True), limits)
    layers = _check_kernel_layers(why_not_locked, limits)
    layers["bubblewrap"] = _check_bubblewrap(not why_not_locked, limits)
    if why_not_locked:
        isolation = None
    elif layers["bubblewrap"].works:
        isolation = "bubblewrap"
    else:
        isolation = "landlock"
    report = DoctorReport(
        keyvet=__version__,
        python=platform.python_version(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        root=os.geteuid() == 0,
        layers=layers,
        isolation=isolation,
        languages=_check_languages(languages, isolation),
    )
    plain: dict[str, Any] = msgspec.to_builtins(report)
    return plain


def _check_languages(languages: Languages, isolation: str | None) -> dict[str, LayerCheck]:
    """Build and run each toolchain's sample in the sandbox."""
    checks = {PYTHON_NAME: LayerCheck(True, f"keyvet's own Python {platform.python_version()}")}
    with Sandbox(layers_named(isolation or "none"), Limits()) as sandbox, Cache(None) as cache:
        for name, toolchain in languages.toolchains.items():
            try:
                problem = languages.get(name).why_unavailable() or why_toolchain_fails(toolchain, sandbox, cache.texts)
            except Unavailable as error:
                problem = str(error)
            checks[name] = LayerCheck(not problem, problem or version_of(toolchain))
    return checks


def _check_kernel_layers(why_not_locked: str, limits: Limits) -> dict[str, LayerCheck]:
    refusals = _probe(Layers(locked=not why_not_locked), limits)
    layers = {}
    for (name, shown), was_refused in zip(PROBED.items(), refusals, strict=True):
        if why_not_locked and name != "rlimits":
            layers[name] = LayerCheck(False, why_not_locked)
        elif was_refused:
            layers[name] = LayerCheck(True, shown)
        else:
            layers[name] = LayerCheck(False, f"it is not so that {shown}")
    if layers["landlock"].works:
        from keyvet._guest.lockdown.kernel import landlock_abi

        layers["landlock"].detail += f" (ABI {landlock_abi()})"
    return layers


def _check_bubblewrap(can_lock: bool, limits: Limits) -> LayerCheck:
    bubblewrap = find_bubblewrap()
    if not bubblewrap:
        return LayerCheck(False, "bwrap is not on PATH; it is optional")
    problem = why_unusable(Layers(can_lock, bubblewrap), limits)
    if problem:
        return LayerCheck(False, problem)
    return LayerCheck(True, "workers get their own namespaces")


def _probe(layers: Layers, limits: Limits) -> list[bool]:
    """Run the attempts in a sandbox with these layers, and say of each whether it was refused."""
    with tempfile.TemporaryDirectory(prefix="keyvet-") as folder, Sandbox(layers, limits) as sandbox:
        marker = Path(folder, "marker")
        marker.touch()
        child = sandbox.start_child()
        try:
            request = requests.for_call("probe", [str(marker), 2 * in_bytes(limits.memory_mb)])
            child.send(program_job("program", PROBE, limits, entry_point="probe"), request)
            replies = [child.receive(TimeBudget(PROBE_SECONDS, PROBE_SECONDS)) for _ in ("load", "call")]
        except ChildStopped:
            raise SandboxError(f"a sandboxed {sys.executable} ended while it was being checked") from None
        finally:
            child.close()
    return [answer is True for answer in encoding.as_json(parse_reply(replies[-1]).value)]
