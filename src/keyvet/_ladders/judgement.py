"""What a rung says of a candidate, and what a whole ladder does."""

from dataclasses import dataclass

from keyvet._core.errors import InputError
from keyvet._ladders.advice import Advice

PASS, FAIL, INCONCLUSIVE = VERDICTS = ("pass", "fail", "inconclusive")
# The step before the first rung, at which a candidate becomes files.
READING = "reading"
# No rung says this. It is for one that was not run, since a rung that it needs did not pass.
NOT_REACHED = "not_reached"
MAX_EVIDENCE = 8000


@dataclass(frozen=True)
class Judgement:
    """`verdict` is "pass", "fail" or "inconclusive". Accepted candidates with one `signature` count as one."""

    verdict: str
    evidence: str = ""
    signature: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.verdict, str) or self.verdict not in VERDICTS:
            raise InputError(f"a verdict must be one of {', '.join(VERDICTS)}, not {self.verdict!r:.60}")
        if not isinstance(self.evidence, str) or not isinstance(self.signature, str | None):
            raise InputError("evidence and a signature must be text")


@dataclass(frozen=True)
class Step:
    rung: str
    verdict: str
    evidence: str
    seconds: float


@dataclass(frozen=True)
class Climb:
    """A candidate's way up a ladder, as far as the first rung that it did not pass. `diff` is what it changes."""

    steps: tuple[Step, ...]
    diff: str = ""
    signature: str | None = None
    advice: Advice | None = None

    @property
    def verdict(self) -> str:
        return self.steps[-1].verdict

    @property
    def fell_at(self) -> str | None:
        return None if self.verdict == PASS else self.steps[-1].rung


def abridged(text: str, most: int = MAX_EVIDENCE) -> str:
    """A compiler's first error is at the start, and a test's failure at the end."""
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= most else f"{text[: most * 2 // 3]}\n[...]\n{text[-(most // 3) :]}"
