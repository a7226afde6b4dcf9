"""Can this key be trusted? The answer claims no more than the statuses and the certificate show."""

from typing import Literal, NamedTuple

from keyvet._core.rates import percent_at_least
from keyvet._core.tasks import Row
from keyvet._reporting.text import count

# A bound this far under its rate says more of the sample than of the suites.
WIDE_MARGIN = 0.2
Tone = Literal["good", "caution", "bad"]


class Answer(NamedTuple):
    tone: Tone
    headline: str
    grounds: list[str]


def answer_in(summary: Row) -> Answer:
    return Answer(*_ruling(summary), grounds=[_vetted(summary["statuses"]), *_shown(summary)])


def _ruling(summary: Row) -> tuple[Tone, str]:
    statuses, certificate = summary["statuses"], summary["certificate"]
    vetted, provisional, consensus = (statuses.get(name, 0) for name in ("vetted", "provisional", "consensus"))
    if not (vetted or provisional or consensus):
        return "bad", "No: no suite could be vetted."
    if not all(threshold["met"] for threshold in summary["thresholds"]):
        return "bad", "Not by your standard: a threshold was missed."
    if consensus >= vetted + provisional:
        return "caution", "Not shown: it rests on untrusted programs that agree."
    if None in (certificate["bounds"]["accept"], certificate["bounds"]["catch"]):
        return "caution", "Not shown: it could not be measured in full."
    if certificate["review_depth"] == "FULL":
        return "bad", "Not yet: review it in full."
    if certificate["review_depth"] == "STANDARD":
        return "caution", "In part: give it a standard review."
    if 2 * vetted <= sum(statuses.values()):
        return "caution", "In part: too few of its suites are vetted."
    return "good", f"Yes, once {'hardened' if summary['command'] == 'harden' else 'repaired'}, with a light review."


def _vetted(statuses: dict[str, int]) -> str:
    vetted = statuses.get("vetted", 0)
    said = f"{vetted:,} of {count(sum(statuses.values()), 'suite')} {'is' if vetted == 1 else 'are'} vetted."
    said = said if vetted else "No suite is vetted."
    if consensus := statuses.get("consensus"):
        said += f" {consensus:,} {'rests' if consensus == 1 else 'rest'} on untrusted programs, which can all be wrong."
    return said


def _shown(summary: Row) -> list[str]:
    bounds, rates = summary["certificate"]["bounds"], summary["certificate"]["figures"]
    on_mutants = bounds["catch_on"] == "mutants"
    claims, gaps = [], []
    if bounds["accept"] is None:
        gaps.append("No held-out correct program had a verdict, so false rejection is not measured.")
    else:
        claims.append(f"accept at least {percent_at_least(bounds['accept'])} of correct programs")
    if bounds["catch"] is None:
        gaps.append("No held-out wrong program had a verdict, so catch is not measured.")
    else:
        claims.append(
            f"catch at least {percent_at_least(bounds['catch'])} of {'mutants' if on_mutants else 'wrong programs'}"
        )
    shown = [f"By the lower 95% bounds, the suites that are kept {' and '.join(claims)}."] if claims else []
    if not gaps and not on_mutants and _is_short_of_programs(bounds, rates):
        gaps.append("The rates themselves are better; more labelled programs would narrow the intervals.")
    return shown + gaps


def _is_short_of_programs(bounds: Row, rates: Row) -> bool:
    worse_rate = min(1 - rates["false_rejection"]["rate"], rates["catch"]["rate"])
    return bool(worse_rate - min(bounds["accept"], bounds["catch"]) > WIDE_MARGIN)
