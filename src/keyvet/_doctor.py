"""`keyvet doctor`: which layers of isolation work here, found by using them."""

import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

from keyvet._core.errors import SandboxError
from keyvet._core.limits import Limits, in_bytes
from keyvet._core.tasks import Row
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.jobs import program_job
from keyvet._languages.python.runner.session import parse_reply
from keyvet._sandbox.child import Allowance, Ended
from keyvet._sandbox.isolation import Layers, find_bubblewrap
from keyvet._sandbox.sandbox import Sandbox, why_not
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
PROBED = {
    "landlock": "a file outside the scratch folder cannot be opened",
    "seccomp": "a socket cannot be made",
    "rlimits": "memory over the limit is refused",
}


def doctor() -> dict[str, Any]:
    """Try each layer of isolation. `isolation` is what a run would use by default: None if it would refuse."""
    limits, layers = Limits(), {}
    problem = why_not(Layers(locked=True), limits)
    held = _probe(Layers(locked=not problem), limits)
    for (name, shown), holds in zip(PROBED.items(), held, strict=True):
        is_untried = bool(problem) and name != "rlimits"
        layers[name] = _layer(holds and not is_untried, shown, problem if is_untried else f"it is not so that {shown}")
    if layers["landlock"]["works"]:
        from keyvet._guest.lockdown.kernel import landlock_abi

        layers["landlock"]["detail"] += f" (ABI {landlock_abi()})"

    bubblewrap = find_bubblewrap()
    trouble = why_not(Layers(not problem, bubblewrap), limits) if bubblewrap else "bwrap is not on PATH; it is optional"
    layers["bubblewrap"] = _layer(not trouble, "workers get their own namespaces", trouble)
    return {
        "keyvet": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "root": os.geteuid() == 0,
        "layers": layers,
        "isolation": None if problem else "landlock" if trouble else "bubblewrap",
    }


def _layer(works: bool, shown: str, problem: str) -> Row:
    return {"works": works, "detail": shown if works else problem}


def _probe(layers: Layers, limits: Limits) -> list[bool]:
    with tempfile.TemporaryDirectory(prefix="keyvet-") as folder, Sandbox(layers, limits) as sandbox:
        marker = Path(folder, "marker")
        marker.touch()
        child = sandbox.child()
        try:
            asked = requests.for_call("probe", [str(marker), 2 * in_bytes(limits.memory_mb)])
            child.send(program_job("program", PROBE, limits, entry_point="probe"), asked)
            replies = [child.receive(Allowance(PROBE_SECONDS, PROBE_SECONDS)) for _ in ("load", "call")]
        except Ended:
            raise SandboxError(f"a sandboxed {sys.executable} ended while it was being checked") from None
        finally:
            child.close()
    return [answer is True for answer in encoding.as_json(parse_reply(replies[-1]).value)]
