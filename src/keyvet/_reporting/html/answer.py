"""The page's answer to "Can this key be trusted?". It claims no more than the statuses and the certificate show."""

from typing import Literal, NamedTuple

from keyvet._core.rates import percent_at_least
from keyvet._reporting.assessment import Depth
from keyvet._reporting.certificate import Certificate
from keyvet._reporting.certified_summaries import CertifiedSummary, HardenSummary
from keyvet._reporting.text import count

# A bound this far under its rate says more of the sample than of the suites.
WIDE_MARGIN = 0.2
Tone = Literal["good", "caution", "bad"]


class ReportAnswer(NamedTuple):
    """The headline of the page, its colour, and the sentences that back it."""

    tone: Tone
    headline: str
    grounds: list[str]


def answer_for(summary: CertifiedSummary) -> ReportAnswer:
    tone, headline = _headline(summary)
    return ReportAnswer(tone, headline, [_statuses_text(summary.statuses), *_bounds_sentences(summary.certificate)])


def _headline(summary: CertifiedSummary) -> tuple[Tone, str]:
    certificate = summary.certificate
    vetted, provisional, consensus = (summary.statuses.get(name, 0) for name in ("vetted", "provisional", "consensus"))
    if not (vetted or provisional or consensus):
        return "bad", "No: no suite could be vetted."
    if not all(threshold.met for threshold in summary.thresholds):
        return "bad", "Not by your standard: a threshold was missed."
    if consensus >= vetted + provisional:
        return "caution", "Not shown: it rests on untrusted programs that agree."
    if None in (certificate.bounds.accept, certificate.bounds.catch):
        return "caution", "Not shown: it could not be measured in full."
    if certificate.review_depth == Depth.FULL:
        return "bad", "Not yet: review it in full."
    if certificate.review_depth == Depth.STANDARD:
        return "caution", "In part: give it a standard review."
    if 2 * vetted <= sum(summary.statuses.values()):
        return "caution", "In part: too few of its suites are vetted."
    treated = "hardened" if isinstance(summary, HardenSummary) else "repaired"
    return "good", f"Yes, once {treated}, with a light review."


def _statuses_text(statuses: dict[str, int]) -> str:
    vetted = statuses.get("vetted", 0)
    consensus = statuses.get("consensus", 0)
    text = "No suite is vetted."
    if vetted:
        verb = "is" if vetted == 1 else "are"
        text = f"{vetted:,} of {count(sum(statuses.values()), 'suite')} {verb} vetted."
    if consensus:
        verb = "rests" if consensus == 1 else "rest"
        text += f" {consensus:,} {verb} on untrusted programs, which can all be wrong."
    return text


def _bounds_sentences(certificate: Certificate) -> list[str]:
    """What the lower bounds show, and then what was not measured."""
    bounds = certificate.bounds
    claims = []
    gaps = []
    if bounds.accept is None:
        gaps.append("No held-out correct program had a verdict, so false rejection is not measured.")
    else:
        claims.append(f"accept at least {percent_at_least(bounds.accept)} of correct programs")
    if bounds.catch is None:
        gaps.append("No held-out wrong program had a verdict, so catch is not measured.")
    else:
        wrong = "mutants" if bounds.catch_on == "mutants" else "wrong programs"
        claims.append(f"catch at least {percent_at_least(bounds.catch)} of {wrong}")
    if _is_short_of_programs(certificate):
        gaps.append("The rates themselves are better; more labelled programs would narrow the intervals.")
    if not claims:
        return gaps
    return [f"By the lower 95% bounds, the suites that are kept {' and '.join(claims)}.", *gaps]


def _is_short_of_programs(certificate: Certificate) -> bool:
    bounds = certificate.bounds
    if bounds.accept is None or bounds.catch is None or bounds.catch_on == "mutants":
        return False
    rejected, _, _ = certificate.figures.false_rejection.with_interval()
    caught, _, _ = certificate.figures.catch.with_interval()
    return min(1 - rejected, caught) - min(bounds.accept, bounds.catch) > WIDE_MARGIN
