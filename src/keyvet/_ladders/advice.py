"""A model's review. It has a type of its own, and words of its own, so that it cannot be taken for a verdict."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from keyvet._core.rates import within_suite
from keyvet._core.tasks import Row
from keyvet._languages.markup import answer_of

ACCEPT, REJECT, UNCLEAR = OPINIONS = ("accept", "reject", "unclear")
_OPINION = re.compile(r"^\W*(?:\w+\W*:\W*)?(accept|reject)(?:ed)?\b", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Advice:
    review: str

    @property
    def opinion(self) -> str:
        """Either word, if lines of the review start with "accept" or "reject" and never the other; else "unclear"."""
        said = {word.lower() for word in _OPINION.findall(answer_of(self.review))}
        return said.pop() if len(said) == 1 else UNCLEAR

    def __bool__(self) -> NoReturn:
        raise TypeError("advice is neither true nor false: only a rung decides")


def counted(reviews: Iterable[tuple[str, Advice]]) -> Row:
    """From the oracle's verdicts, each with the advice on that candidate."""
    counts = Counter((verdict, advice.opinion) for verdict, advice in reviews)
    agreed, disagreed = counts["pass", ACCEPT] + counts["fail", REJECT], counts["pass", REJECT] + counts["fail", ACCEPT]
    table = {
        verdict: {each: counts[verdict, each] for each in OPINIONS} for verdict in ("pass", "fail", "inconclusive")
    }
    return {"by_verdict": table, "agreement": within_suite(agreed, agreed + disagreed)}
