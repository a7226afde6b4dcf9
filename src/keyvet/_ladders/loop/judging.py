"""Judge a proposer's replies. Results are cached, so a resumed run gives the same feedback and judges nothing twice."""

import json
from dataclasses import replace
from typing import NamedTuple

import msgspec

from keyvet._core.cache import Cache, Conditions
from keyvet._ladders.candidates import Changes, digest_of_changes
from keyvet._ladders.judgement import FAIL, INCONCLUSIVE, READING, Climb, ClimbStep, abridge
from keyvet._ladders.runner import LadderRunner
from keyvet._models.proposers.protocol import Reply, ReplyEnding

_WHY_NO_CANDIDATE = {
    ReplyEnding.EMPTY: "the reply was empty",
    ReplyEnding.CUT_OFF: "the reply was cut off before its end; a shorter one is needed",
    ReplyEnding.REFUSED: "the proposer refused",
}


class JudgedReply(NamedTuple):
    """A reply's changes and their result. If an earlier attempt made the same changes, `repeats` is its number."""

    climb: Climb
    changes: Changes
    repeats: int | None = None


class ReplyJudge:
    """Runs the ladder on the replies of one run of a loop."""

    def __init__(self, runner: LadderRunner, ladder_digest: str, cache: Cache, run_number: int) -> None:
        self._runner = runner
        self._cache = cache
        # A command's result depends on the machine's tools too, so it is kept for one run only.
        self._bucket = cache.bucket(
            Conditions(ladder_digest, "", "", 0, run_number, f"ladder under {runner.isolation}")
        )
        # The number and result of the first attempt that passed or failed with each set of changes.
        self._decided: dict[bytes, tuple[int, Climb]] = {}

    def judge(self, number: int, reply: Reply) -> JudgedReply:
        """Judge the reply of the attempt with this number."""
        if reply.ending != ReplyEnding.WHOLE:
            why = _WHY_NO_CANDIDATE[ReplyEnding(reply.ending)]
            if reply.ending == ReplyEnding.REFUSED and reply.text:
                why += f": {abridge(reply.text)}"
            return _failed_at_reading(why)
        changes = self._runner.changes_in(reply.text)
        if changes is None:  # the climb ends at once, and says why
            return JudgedReply(self._runner.climb(reply.text), {})
        if not changes:
            return _failed_at_reading("it changes nothing")

        digest = digest_of_changes(changes)
        if digest in self._decided:
            earlier_number, climb = self._decided[digest]
            untimed_steps = tuple(replace(step, seconds=0.0) for step in climb.steps)
            return JudgedReply(replace(climb, steps=untimed_steps), changes, earlier_number)
        climb = self._cached_climb(b"%d %s" % (number, digest), changes)
        if climb.verdict != INCONCLUSIVE:
            self._decided[digest] = number, climb
        return JudgedReply(climb, changes)

    def _cached_climb(self, key: bytes, changes: Changes) -> Climb:
        stored = self._bucket.get(key)
        if stored is None:
            stored = json.dumps(msgspec.to_builtins(self._runner.climb(changes))).encode()
            self._bucket.put(key, stored)
            self._cache.save()
        return msgspec.convert(json.loads(stored), Climb)


def _failed_at_reading(why: str) -> JudgedReply:
    return JudgedReply(Climb((ClimbStep(READING, FAIL, why, 0.0),)), {})
