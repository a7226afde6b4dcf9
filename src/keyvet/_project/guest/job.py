"""What the host asks for."""

from __future__ import annotations

from typing import Any, NamedTuple

# Importing a project can take far longer than any of its tests.
COLLECTING_FACTOR = 6


class Job(NamedTuple):
    """`tests` and `module` are real paths, and their texts stand in for those files. The limits are for one test.

    The project's own files are under `root`, and pytest starts in `folder`.
    """

    task: str
    root: str
    folder: str
    tests: str
    tests_text: str
    module: str
    module_text: str
    module_names: list[str]
    seed: int
    cpu_seconds: float
    wall_seconds: float
    # Tests that must not be run, since they do not come to an end.
    endless: list[str]
    details: dict[str, Any]

    @property
    def limits_to_collect(self) -> tuple[float, float]:
        return COLLECTING_FACTOR * self.cpu_seconds, COLLECTING_FACTOR * self.wall_seconds
