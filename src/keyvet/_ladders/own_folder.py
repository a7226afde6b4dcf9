"""The rule for an output folder that lies within a ladder's own folders."""

from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._ladders.ladder import Ladder


def check_apart_from(ladder: Ladder, out: Path) -> None:
    """The output is left out of the ladder's copies, so it cannot be the whole of what they copy."""
    for field, place in (("source", ladder.source), ("tests", ladder.tests)):
        if place is not None and out.resolve() == Path(place).resolve():
            raise InputError(f"{out}: it is the ladder's `{field}`; choose another --out, which may be inside it")
