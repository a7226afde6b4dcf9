"""A loop's judgements, stored so that a resumed run gives the same feedback and judges nothing twice."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import msgspec

from keyvet._core.cache import Cache, Conditions, digest
from keyvet._ladders.climber import Climber
from keyvet._ladders.judgement import FAIL, INCONCLUSIVE, READING, Climb, Step, abridged
from keyvet._models.proposers.protocol import Ending, Reply

_NO_CANDIDATE = {
    Ending.EMPTY: "the reply was empty",
    Ending.CUT_OFF: "the reply was cut off before its end; a shorter one is needed",
    Ending.REFUSED: "the proposer refused",
}


class Judged(NamedTuple):
    """`repeats` is the earlier attempt that had just these `changes`, whose result this is."""

    climb: Climb
    changes: Mapping[str, bytes]
    repeats: int | None = None


class Judge:
    def __init__(self, climber: Climber, ladder_digest: str, store: Cache, run: int) -> None:
        self._climber = climber
        self._store = store
        # A command's result depends on the machine's tools too, so it is kept for one run only.
        self._shelf = store.shelf(Conditions(ladder_digest, "", "", 0, run, f"ladder under {climber.isolation}"))
        self._decided: dict[bytes, tuple[int, Climb]] = {}

    def judge(self, number: int, reply: Reply) -> Judged:
        if reply.ending != Ending.WHOLE:
            cause = f": {abridged(reply.text)}" if reply.ending == Ending.REFUSED and reply.text else ""
            return _unread(_NO_CANDIDATE[Ending(reply.ending)] + cause)
        if (changes := self._climber.changes_in(reply.text)) is None:
            return Judged(self._climber.climb(reply.text), {})
        if not changes:
            return _unread("it changes nothing")
        key = digest(ascii(changes).encode())
        if key in self._decided:
            first, climb = self._decided[key]
            return Judged(replace(climb, steps=tuple(replace(s, seconds=0.0) for s in climb.steps)), changes, first)
        if (stored := self._shelf.get(asked := b"%d %s" % (number, key))) is None:
            stored = json.dumps(msgspec.to_builtins(self._climber.climb(changes))).encode()
            self._shelf.put(asked, stored)
            self._store.save()
        climb = msgspec.convert(json.loads(stored), Climb)
        if climb.verdict != INCONCLUSIVE:
            self._decided[key] = number, climb
        return Judged(climb, changes)


def _unread(why: str) -> Judged:
    return Judged(Climb((Step(READING, FAIL, why, 0.0),)), {})
