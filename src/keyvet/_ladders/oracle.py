"""The trial of a ladder on its known candidates, and the `Oracle`, which is a ladder that has passed it."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from keyvet._core.errors import InputError
from keyvet._ladders.candidates import Candidate, Changes
from keyvet._ladders.fingerprint import fingerprint
from keyvet._ladders.judgement import FAIL, PASS, READING, Advice, Climb, abridge
from keyvet._ladders.ladder import Ladder, LadderIdentity
from keyvet._ladders.runner import MAX_QUOTED, TAMPERED, LadderRunner


class Oracle:
    """A ladder that has judged its known candidates rightly, and now judges others, one at a time.

    `digest` changes when anything that decides its verdicts does.
    """

    def __init__(self, ladder: Ladder, *, isolation: str = "auto") -> None:
        self.ladder = ladder
        self._runner = LadderRunner(ladder, isolation)
        self.isolation = self._runner.isolation
        try:
            self.digest = run_trial(self._runner).ladder.sha256
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._runner.close()

    def judge(self, candidate: Candidate, *, advice: Advice | None = None) -> Climb:
        """Judge a candidate, which passes only if every rung does. `advice` goes in the result; no rung sees it."""
        return replace(self._runner.climb(candidate), advice=advice)


class LadderTrial(NamedTuple):
    """What a passed trial gives: the ladder's identity, and the changes and result of each known-good candidate."""

    ladder: LadderIdentity
    known_good: list[tuple[Changes, Climb]]


class _KnownCandidate(NamedTuple):
    """A candidate with the verdict that it must get, and the rung at which it must fail if the ladder names one."""

    name: str
    candidate: Candidate
    verdict: str
    rung: str | None


def run_trial(runner: LadderRunner) -> LadderTrial:
    """Judge every known candidate, and raise `InputError` if the ladder gets one wrong."""
    ladder = runner.ladder
    known_changes: list[Changes | None] = []
    known_good: list[tuple[Changes, Climb]] = []
    a_rung_has_rejected = False
    for known in _known_candidates(ladder):
        changes = runner.changes_in(known.candidate)
        known_changes.append(changes)
        climb = runner.climb(known.candidate if changes is None else changes)
        if climb.verdict != known.verdict or (known.rung and climb.fell_at != known.rung):
            raise InputError(_describe_misjudgement(ladder, known, climb))
        if climb.verdict == PASS:
            known_good.append((changes or {}, climb))
        elif climb.fell_at != READING:
            a_rung_has_rejected = True
    if not a_rung_has_rejected:
        raise InputError(f"no known-bad candidate reaches a rung of {ladder.name!r}: {climb.steps[-1].evidence}")
    identity = LadderIdentity(ladder.name, ladder.owner, _ladder_digest(runner, known_changes))
    return LadderTrial(identity, known_good)


def _ladder_digest(runner: LadderRunner, known_changes: Sequence[Changes | None]) -> str:
    """A hash of all that the ladder is made of. Known candidates count by their contents, and not by their paths."""
    ladder = runner.ladder
    rungs = [replace(rung, rejects=()) for rung in ladder.rungs]
    tools = [str(tool) for tool in ladder.tools]
    parts = (ladder.owner, ladder.editable, ladder.setup, ladder.keep, tools, rungs, known_changes)
    return hashlib.sha256(f"{runner.workspace.digest} {fingerprint(parts)}".encode()).hexdigest()


def _known_candidates(ladder: Ladder) -> Iterator[_KnownCandidate]:
    yield from _label("known_good", ladder.known_good, PASS)
    yield from _label("known_bad", ladder.known_bad, FAIL)
    for rung in ladder.rungs:
        yield from _label("rejects", rung.rejects, FAIL, rung.name)


def _label(
    field: str, candidates: Sequence[Candidate], verdict: str, rung: str | None = None
) -> Iterator[_KnownCandidate]:
    for index, candidate in enumerate(candidates):
        name = os.fspath(candidate) if isinstance(candidate, os.PathLike) else f"{field}[{index}]"
        yield _KnownCandidate(name, candidate, verdict, rung)


def _describe_misjudgement(ladder: Ladder, known: _KnownCandidate, climb: Climb) -> str:
    message = f"the ladder {ladder.name!r} misjudges a known candidate, so it will not run (owner: {ladder.owner}): "
    message += f"{known.name} should {known.verdict}"
    if known.rung:
        message += f" at {known.rung!r}"
    if climb.verdict == PASS:
        return f"{message}, but passed every rung"
    last = climb.steps[-1]
    message += f", but got {last.verdict!r} at {last.rung!r}\n{abridge(last.evidence, MAX_QUOTED)}".rstrip()
    if known.verdict == PASS and last.evidence.endswith(TAMPERED):
        message += "\nIf it is left from an earlier build, remove it or list it in `private`."
    return message
