"""What a loop writes: a row for each attempt, the files of what it accepted, and its summary."""

import json
from typing import Any

import msgspec
from msgspec import Struct, field

from keyvet._core.bigint_json import json_line
from keyvet._ladders.judgement import FAIL, INCONCLUSIVE, PASS, READING, Advice, AdviceCounts, ClimbStep
from keyvet._ladders.ladder import Ladder, LadderIdentity
from keyvet._ladders.loop.history import ACCEPTED_FOLDER
from keyvet._ladders.loop.judging import JudgedReply
from keyvet._models.proposers.recording import Exchange
from keyvet._models.proposers.session import Spending, tokens_in
from keyvet._reporting.folder import OutputFolder
from keyvet._reporting.summary import Summary
from keyvet._reporting.text import plain_text

# The outcome of an attempt that passed with something new. It is also a summary's status, and one of its exits.
ACCEPTED = "accepted"
# It passed, with the signature of an attempt that was already accepted.
MERGED = "merged"
# It made the same changes as an earlier attempt, so it was not judged again.
REPEATED = "repeated"
OUTCOMES = (ACCEPTED, MERGED, REPEATED, FAIL, INCONCLUSIVE)


class AdviceRow(Struct):
    """The adviser's review of one attempt."""

    opinion: str
    review: str


class AttemptRow(Struct, kw_only=True):
    """A row of attempts.jsonl. `same_as` is the earlier attempt that this one repeats or was merged with."""

    attempt: int
    outcome: str
    same_as: int | None
    verdict: str
    fell_at: str | None
    signature: str | None
    steps: list[ClimbStep]
    diff: str
    tokens: int
    proposer_seconds: float
    advice: AdviceRow | None


class AcceptedAttempt(Struct, kw_only=True):
    """An accepted candidate. `merged` counts later ones with its signature, and `diff` and `files` are paths."""

    attempt: int
    signature: str | None
    merged: int = 0
    diff: str
    files: str


class FunnelRow(Struct):
    """How many candidates reached a rung, how they fared, and the tokens that went on those which did not pass."""

    rung: str
    reached: int = 0
    passed: int = field(default=0, name="pass")
    failed: int = field(default=0, name="fail")
    inconclusive: int = 0
    seconds: float = 0.0
    tokens_lost: int = 0

    def add(self, step: ClimbStep, tokens: int) -> None:
        self.reached += 1
        self.seconds = round(self.seconds + step.seconds, 4)
        if step.verdict == PASS:
            self.passed += 1
            return
        self.tokens_lost += tokens
        if step.verdict == FAIL:
            self.failed += 1
        else:
            self.inconclusive += 1


class LoopSettings(Struct):
    """The exits that the user set, besides the budget."""

    accept: int | None
    patience: int | None


class LoopSummary(Summary, kw_only=True):
    """A loop's summary.json."""

    isolation: str
    status: str
    exit: str
    run: int
    changed: dict[str, bool] | None
    ladder: LadderIdentity
    prompt_sha256: str
    proposer: dict[str, Any]
    answered_as: list[str]
    adviser: dict[str, Any] | None
    settings: LoopSettings
    spent: Spending
    spent_on_advice: Spending | None
    attempts: int
    outcomes: dict[str, int]
    funnel: list[FunnelRow]
    accepted: list[AcceptedAttempt]
    advice: AdviceCounts | None


class LoopResults:
    """The results of a loop so far. An accepted candidate is written to the folder at once."""

    def __init__(self, ladder: Ladder, identity: LadderIdentity, folder: OutputFolder) -> None:
        self.rows = folder.spool()
        self.outcomes = dict.fromkeys(OUTCOMES, 0)
        self.funnel = {name: FunnelRow(name) for name in (READING, *(rung.name for rung in ladder.rungs))}
        self.accepted: list[AcceptedAttempt] = []
        # The ladder's verdict and the adviser's review, for each candidate that had one.
        self.reviews: list[tuple[str, Advice]] = []
        # The names under which the proposer has answered.
        self.model_names: set[str] = set()
        self._identity = identity
        self._folder = folder

    def add(self, number: int, exchange: Exchange, judged: JudgedReply, advice: Advice | None) -> str:
        """Record an attempt, and give its outcome."""
        climb = judged.climb
        tokens = tokens_in(exchange)
        if exchange.reply and exchange.reply.model:
            self.model_names.add(exchange.reply.model)
        outcome, same_as = self._settle_outcome(number, exchange, judged)
        self.outcomes[outcome] += 1
        if outcome != REPEATED:
            for step in climb.steps:
                self.funnel[step.rung].add(step, tokens)
        advice_row = None
        if advice is not None:
            self.reviews.append((climb.verdict, advice))
            advice_row = AdviceRow(advice.opinion, advice.review)
        row = AttemptRow(
            attempt=number,
            outcome=outcome,
            same_as=same_as,
            verdict=climb.verdict,
            fell_at=climb.fell_at,
            signature=climb.signature,
            steps=list(climb.steps),
            diff=climb.diff.encode(errors="backslashreplace").decode(),
            tokens=tokens,
            proposer_seconds=exchange.seconds,
            advice=advice_row,
        )
        self.rows.add(number, json_line(msgspec.to_builtins(row)))
        return outcome

    def _settle_outcome(self, number: int, exchange: Exchange, judged: JudgedReply) -> tuple[str, int | None]:
        """Accept or merge an attempt that passed. Gives its outcome, and any earlier attempt that it is the same as."""
        climb = judged.climb
        if judged.repeats:
            return REPEATED, judged.repeats
        if climb.verdict != PASS:
            return climb.verdict, None
        for earlier in self.accepted:
            if climb.signature and earlier.signature == climb.signature:
                earlier.merged += 1
                return MERGED, earlier.attempt
        self._accept(number, exchange, judged)
        return ACCEPTED, None

    def _accept(self, number: int, exchange: Exchange, judged: JudgedReply) -> None:
        """Write a candidate's whole files, and its diff under comments that say where it came from."""
        signature = judged.climb.signature
        name = f"{ACCEPTED_FOLDER}/{number:04}"
        accepted = AcceptedAttempt(attempt=number, signature=signature, diff=f"{name}.diff", files=name)
        comments = [
            f"Passed {self._identity}. Nobody has read it yet.",
            f"Proposed by {_proposer_name(exchange.proposer):.300}",
        ]
        if signature:
            comments.append(signature)
        diff = "".join(f"# {plain_text(comment)}\n" for comment in comments) + judged.climb.diff
        files = {f"{name}/{path}": [data] for path, data in judged.changes.items()}
        self._folder.replace({**files, accepted.diff: [diff.encode(errors="surrogateescape")]})
        self.accepted.append(accepted)


def _proposer_name(identity: dict[str, Any]) -> str:
    words = [str(identity[key]) for key in ("kind", "model") if identity.get(key)]
    return " ".join(words) or json.dumps(identity)
