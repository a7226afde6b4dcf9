"""A loop's attempts, its funnel, and the changes that it accepted."""

import json
from collections import Counter
from dataclasses import asdict

from keyvet._core.jsontext import json_line
from keyvet._core.tasks import Row
from keyvet._ladders.advice import Advice, counted
from keyvet._ladders.judgement import PASS, READING, VERDICTS
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.loop.history import ACCEPTED
from keyvet._ladders.loop.judging import Judged
from keyvet._models.proposers.recording import Exchange
from keyvet._models.proposers.session import tokens_in
from keyvet._reporting.folder import Folder
from keyvet._reporting.text import plain_text

MERGED, REPEATED = "merged", "repeated"


class LoopLedger:
    def __init__(self, ladder: Ladder, folder: Folder) -> None:
        self.spool = folder.spool()
        self.accepted: list[Row] = []
        self.models: set[str] = set()
        self._ladder = ladder
        self._folder = folder
        self._outcomes: Counter[str] = Counter()
        self._reviews: list[tuple[str, Advice]] = []
        self._funnel: dict[str, Row] = {
            name: {"rung": name, "reached": 0, **dict.fromkeys(VERDICTS, 0), "seconds": 0.0, "tokens_lost": 0}
            for name in (READING, *(rung.name for rung in ladder.rungs))
        }

    def take(self, number: int, exchange: Exchange, judged: Judged, advice: Advice | None) -> bool:
        """Gives whether it is a new acceptance."""
        climb, tokens = judged.climb, tokens_in(exchange)
        self.models.update([exchange.reply.model] if exchange.reply and exchange.reply.model else [])
        outcome, same_as = (REPEATED, judged.repeats) if judged.repeats else self._outcome(number, judged, exchange)
        self._outcomes[outcome] += 1
        for step in () if judged.repeats else climb.steps:
            row = self._funnel[step.rung]
            row["reached"] += 1
            row[step.verdict] += 1
            row["seconds"] = round(row["seconds"] + step.seconds, 4)
            row["tokens_lost"] += tokens * (step.verdict != PASS)
        if advice is not None:
            self._reviews.append((climb.verdict, advice))
        row = {"attempt": number, "outcome": outcome, "same_as": same_as, "verdict": climb.verdict}
        row |= {"fell_at": climb.fell_at, "signature": climb.signature, "steps": [*map(asdict, climb.steps)]}
        row |= {
            "diff": climb.diff.encode(errors="backslashreplace").decode(),
            "tokens": tokens,
            "proposer_seconds": exchange.seconds,
        }
        row["advice"] = None if advice is None else {"opinion": advice.opinion, "review": advice.review}
        self.spool.add(number, json_line(row))
        return outcome == ACCEPTED

    def figures(self, is_advised: bool) -> Row:
        return {
            "attempts": self._outcomes.total(),
            "outcomes": {name: self._outcomes[name] for name in (ACCEPTED, MERGED, REPEATED, *VERDICTS[1:])},
            "funnel": [*self._funnel.values()],
            "accepted": self.accepted,
            "advice": counted(self._reviews) if is_advised else None,
        }

    def _outcome(self, number: int, judged: Judged, exchange: Exchange) -> tuple[str, int | None]:
        climb = judged.climb
        if climb.verdict != PASS:
            return climb.verdict, None
        if first := next(
            (each for each in self.accepted if climb.signature and each["signature"] == climb.signature), None
        ):
            first[MERGED] += 1
            return MERGED, first["attempt"]
        name = f"{ACCEPTED}/{number:04}"
        heading = f"Passed the ladder {self._ladder.name!r} (owner: {self._ladder.owner}). Nobody has read it yet."
        named = [str(exchange.proposer[field]) for field in ("kind", "model") if exchange.proposer.get(field)]
        origin = f"Proposed by {' '.join(named) or json.dumps(exchange.proposer):.300}"
        notes = "".join(f"# {plain_text(line)}\n" for line in (heading, origin, climb.signature) if line)
        files = {f"{name}/{path}": [data] for path, data in judged.changes.items()}
        self._folder.replace({**files, f"{name}.diff": [(notes + climb.diff).encode(errors="surrogateescape")]})
        self.accepted.append(
            {"attempt": number, "signature": climb.signature, MERGED: 0, "diff": f"{name}.diff", "files": name}
        )
        return ACCEPTED, None
