"""What is said about a candidate: one rung's judgement, a whole ladder's result, and a model's advice."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._core.rates import Rate, within_suite
from keyvet._core.tasks import Row
from keyvet._languages.replies.blocks import answer_of

PASS, FAIL, INCONCLUSIVE = VERDICTS = ("pass", "fail", "inconclusive")
# No rung gives this verdict. It marks a rung that was not run, as when one that it needs did not pass.
NOT_REACHED = "not_reached"
# The name of the step before the first rung, at which a candidate becomes files.
READING = "reading"
MAX_EVIDENCE = 8000

ACCEPT, REJECT, UNCLEAR = "accept", "reject", "unclear"
_OPINION = re.compile(r"^\W*(?:\w+\W*:\W*)?(accept|reject)(?:ed)?\b", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Judgement:
    """What one rung says about a candidate.

    `verdict` is "pass", "fail" or "inconclusive". Accepted candidates with the same `signature` count as one.
    """

    verdict: str
    evidence: str = ""
    signature: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.verdict, str) or self.verdict not in VERDICTS:
            raise InputError(f"a verdict must be one of {', '.join(VERDICTS)}, not {self.verdict!r:.60}")
        if not isinstance(self.evidence, str) or not isinstance(self.signature, str | None):
            raise InputError("evidence and a signature must be text")


@dataclass(frozen=True)
class Advice:
    """A model's review of a candidate. It has its own type and its own words, so that nobody takes it for a verdict."""

    review: str

    @property
    def opinion(self) -> str:
        """The word "accept" or "reject", if lines of the review start with it and never the other; else "unclear"."""
        opinions = {word.lower() for word in _OPINION.findall(answer_of(self.review))}
        if len(opinions) != 1:
            return UNCLEAR
        return str(opinions.pop())

    def __bool__(self) -> NoReturn:
        raise TypeError("advice is neither true nor false: only a rung decides")


@dataclass(frozen=True)
class ClimbStep:
    """The result of one rung, or of reading the candidate. Its fields are stored in caches and in output files."""

    rung: str
    verdict: str
    evidence: str
    seconds: float


@dataclass(frozen=True)
class Climb:
    """A candidate's result on a ladder, as far as the first rung that it did not pass. `diff` is what it changes."""

    steps: tuple[ClimbStep, ...]
    diff: str = ""
    signature: str | None = None
    advice: Advice | None = None

    @property
    def verdict(self) -> str:
        return self.steps[-1].verdict

    @property
    def fell_at(self) -> str | None:
        """The name of the rung that it did not pass, or None if it passed them all."""
        if self.verdict == PASS:
            return None
        return self.steps[-1].rung


class OpinionCounts(Struct):
    """How many reviews gave each opinion."""

    accept: int
    reject: int
    unclear: int


class AdviceCounts(Struct):
    """An adviser's opinions for each of the ladder's verdicts, and the rate at which the two agreed."""

    by_verdict: dict[str, OpinionCounts]
    agreement: Rate


def compare_advice(reviews: Iterable[tuple[str, Advice]]) -> AdviceCounts:
    """Count pairs of a ladder's verdict and the advice on the same candidate."""
    counts = Counter((verdict, advice.opinion) for verdict, advice in reviews)
    by_verdict = {
        verdict: OpinionCounts(counts[verdict, ACCEPT], counts[verdict, REJECT], counts[verdict, UNCLEAR])
        for verdict in VERDICTS
    }
    agreed = counts[PASS, ACCEPT] + counts[FAIL, REJECT]
    disagreed = counts[PASS, REJECT] + counts[FAIL, ACCEPT]
    return AdviceCounts(by_verdict, within_suite(agreed, agreed + disagreed))


def count_advice(climbs: Iterable[Climb]) -> Row:
    """Count the advice for and against these candidates, by the oracle's verdict, and how often the two agreed."""
    reviews = [(climb.verdict, climb.advice) for climb in climbs if climb.advice is not None]
    counts: Row = msgspec.to_builtins(compare_advice(reviews))
    return counts


def abridge(text: str, max_length: int = MAX_EVIDENCE) -> str:
    """Cut the middle out of long text. A compiler's first error is at the start, and a test's failure at the end."""
    text = text.encode(errors="backslashreplace").decode()
    if len(text) <= max_length:
        return text
    start = text[: max_length * 2 // 3]
    end = text[-(max_length // 3) :]
    return f"{start}\n[...]\n{end}"
