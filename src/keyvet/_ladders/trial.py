"""A ladder is trusted only once it has judged its known candidates rightly."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from keyvet._core.errors import InputError
from keyvet._ladders.candidates import Candidate
from keyvet._ladders.climber import MAX_QUOTED, TAMPERED, Climber
from keyvet._ladders.fingerprint import fingerprint
from keyvet._ladders.judgement import FAIL, PASS, READING, Climb, abridged
from keyvet._ladders.ladder import Ladder


class Trial(NamedTuple):
    """`digest` changes when anything that the ladder is made of does. `passed` are the known-good candidates."""

    digest: str
    passed: list[tuple[Mapping[str, bytes], Climb]]


class _Known(NamedTuple):
    name: str
    candidate: Candidate
    verdict: str
    # Where it must fall.
    rung: str | None = None


def try_on_known(climber: Climber) -> Trial:
    ladder, contents, passed = climber.ladder, list[Mapping[str, bytes] | None](), []
    has_fallen = False
    for known in _known(ladder):
        contents.append(changes := climber.changes_in(known.candidate))
        climb = climber.climb(known.candidate if changes is None else changes)
        if climb.verdict != known.verdict or (known.rung and climb.fell_at != known.rung):
            raise InputError(_misjudged(ladder, known, climb))
        has_fallen |= climb.fell_at not in (None, READING)
        passed += [(changes or {}, climb)] if climb.verdict == PASS else []
    if not has_fallen:
        raise InputError(f"no known-bad candidate reaches a rung of {ladder.name!r}: {climb.steps[-1].evidence}")
    rungs = [replace(rung, rejects=()) for rung in ladder.rungs]
    parts = (ladder.owner, ladder.editable, ladder.setup, ladder.keep, [*map(str, ladder.tools)], rungs, contents)
    return Trial(hashlib.sha256(f"{climber.workspace.digest} {fingerprint(parts)}".encode()).hexdigest(), [*passed])


def _known(ladder: Ladder) -> Iterator[_Known]:
    groups = [("known_good", ladder.known_good, PASS, None), ("known_bad", ladder.known_bad, FAIL, None)]
    for field, candidates, verdict, rung in (*groups, *(("rejects", r.rejects, FAIL, r.name) for r in ladder.rungs)):
        for at, candidate in enumerate(candidates):
            name = os.fspath(candidate) if isinstance(candidate, os.PathLike) else f"{field}[{at}]"
            yield _Known(name, candidate, verdict, rung)


def _misjudged(ladder: Ladder, known: _Known, climb: Climb) -> str:
    last = climb.steps[-1]
    wanted = "pass" if known.verdict == PASS else f"fail at {known.rung!r}" if known.rung else "fail"
    got = "passed every rung" if climb.verdict == PASS else f"got {last.verdict!r} at {last.rung!r}"
    evidence = "" if climb.verdict == PASS else f"\n{abridged(last.evidence, MAX_QUOTED)}".rstrip()
    if known.verdict == PASS and last.evidence.endswith(TAMPERED):
        evidence += "\nIf it is left from an earlier build, remove it or list it in `private`."
    refusal = f"the ladder {ladder.name!r} misjudges a known candidate, so it will not run (owner: {ladder.owner})"
    return f"{refusal}: {known.name} should {wanted}, but {got}{evidence}"
