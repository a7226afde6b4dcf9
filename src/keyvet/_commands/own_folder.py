"""Some commands write names that a user's own files may have, so they replace only what they wrote."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keyvet._errors import InputError
from keyvet._ladders.ladder import Ladder
from keyvet._read.records import Row
from keyvet._write.folder import OBSERVATIONS, SUMMARY


def own_summary(out: Path, command: str) -> Row:
    """Empty if the folder has none. Anyone else's is refused."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        summary: Row = json.loads((out / SUMMARY).read_bytes())
        if summary["command"] != command:
            raise InputError(f"{out}: it holds the results of {summary['command']!r:.40}; choose another --out")
        return summary
    refuse_to_replace(out, [SUMMARY], command)
    return {}


def refuse_to_replace(out: Path, names: Iterable[str], command: str) -> None:
    if taken := next((out / name for name in names if os.path.lexists(out / name)), None):
        raise InputError(f"{taken}: {command} did not write it, and would replace it; choose another --out")


def check_apart_from(ladder: Ladder, out: Path) -> None:
    """The output is left out of the ladder's copies, so it must hold nothing of theirs."""
    for field, place in (("source", ladder.source), ("tests", ladder.tests)):
        if place is not None and out.resolve().is_relative_to(top := Path(place).resolve()):
            if out.resolve() == top:
                raise InputError(f"{out}: it is the ladder's `{field}`; choose another --out, which may be inside it")
            is_private = any(out.resolve().is_relative_to(Path(each).resolve()) for each in ladder.private)
            if out.is_dir() and any(out.iterdir()) and not (is_private or (out / OBSERVATIONS).exists()):
                raise InputError(f"{out}: it holds files of the ladder's `{field}`; choose another --out")
