"""Calls an attempt's functions in the sandbox, and takes back nothing but numbers."""

import json
from io import BytesIO
from typing import Any

import numpy as np

from keyvet import Limits
from keyvet.ladders import Attempt


class Unmet(Exception):
    """Says why a requirement is not met."""


def require(holds: object, evidence: str) -> str:
    if not holds:
        raise Unmet(evidence)
    return evidence


class Asker:
    """`asked` is how many views a made-up judge was shown in the last call."""

    def __init__(self, attempt: Attempt, seed: int) -> None:
        self.attempt = attempt
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.asked = 0

    def call(self, function: str, *, cpu_seconds: float = 20, **given: Any) -> Any:
        np.savez(arrays := BytesIO(), **given)
        ran = self.attempt.run(
            ["python3", "-B", "../tests/driver.py", function, str(self.rng.integers(1 << 32))],
            stdin=arrays.getvalue(),
            limits=Limits(cpu_seconds=cpu_seconds, wall_seconds=4 * cpu_seconds, memory_mb=2048),
        )
        require(ran.ok, f"{function} {ran.ending}\n{ran.stderr[-1500:].decode(errors='replace')}".rstrip())
        try:
            said = json.loads(ran.stdout)
            self.asked = int(said["asked"])
            return said["value"]
        except (ValueError, TypeError, KeyError):
            raise Unmet(f"{function} gave no answer") from None

    def array(self, function: str, shape: tuple[int, ...], **given: Any) -> np.ndarray:
        try:
            value = np.array(self.call(function, **given), dtype=float)
        except (ValueError, TypeError):
            raise Unmet(f"{function} did not give an array of numbers") from None
        require(value.shape == shape, f"{function} gave the shape {value.shape}, not {shape}")
        require(np.isfinite(value).all(), f"{function} gave a number that is not finite")
        return value
