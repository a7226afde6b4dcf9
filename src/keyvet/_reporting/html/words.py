"""The page's words for keyvet's terms and figures."""

import json
from collections.abc import Iterator

from keyvet._core.rates import NOT_MEASURED, Rate, SuiteRates, percent
from keyvet._reporting.certified_summaries import RolloutFigures
from keyvet._reporting.text import count, interval

# Best first, which is the order on the page.
STATUSES = {
    "vetted": "two or more distinct trusted programs confirm every case",
    "provisional": "fewer than two trusted programs, or the panel contradicts the task's text",
    "consensus": "checked only by untrusted programs that agree",
    "weak": "a program that always gives one answer passes",
    "unusable": "no case is left",
    "unproven": "it could not be checked, and is left as it came",
}
DIAGNOSES = {
    "sound": "the panel passes it",
    "wrong_value": "the panel agrees on another value",
    "invalid_input": "the task does not allow its input",
    "invented": "it demands a property or an exception that the task does not",
    "disputed": "the panel's programs differ, or only one reference speaks against it",
    "spec_conflict": "it repeats an example of the task's, which the panel contradicts",
    "flaky": "a program differs from itself on a rerun or on another date",
    "vacuous": "it cannot fail",
    "broken": "it does not parse, or fails in its own code",
}
TERMS = {
    "false rejection": "the share of correct programs that a suite fails",
    "catch": "the share of wrong programs that a suite fails",
    "held out": "said of programs and mutants that only measure a suite, and had no part in making it",
    "panel": "up to three distinct trusted programs, whose agreement settles an expected value",
    "attempt": "a program with no label",
    "suspect": "a reference that is probably wrong itself",
    "mutant": "a correct program with one small change, which stands in for a bug",
    "undecided": "said of a mutant that passes and that no input tells from the panel, so it may be correct",
    "survivor": "a wrong program or mutant that still passes",
}
# Why something that is no case was changed.
EDIT_REASONS = {
    "unused": "removed, since it served only cases that are gone",
    "failing_statement": "removed, since it belongs to no case and fails a correct program",
    "indentation": "its indentation was mended, so that the suite parses",
    "tolerance_helper": "added, so that floats are compared with a tolerance",
}
TREATMENTS = {
    "as_written": "the suites as they came",
    "gated": "only those that one reference passes",
    "one_reference": "with one reference trusted alone",
    "panel": "repaired by the panel",
    "repaired": "each repaired by the panel",
    "pooled": "all of a task's repaired cases",
    "hardened": "with new inputs",
}
FAULTS = {
    "ranks_wrong_first": "ranks a wrong program above a correct one",
    "pays_no_correct": "pays no correct program, though there is one",
    "either": "does either",
}
ORIGINS = {
    "example": "from examples in the tasks' text",
    "pooled": "pooled from the input suites",
    "proposed": "on new inputs",
    "supplied": "on inputs that were supplied",
    "shrunk": "on new inputs, shrunk",
    "carried": "carried over as code",
    "decided": "decided by a person",
}


def as_json(name: str) -> str:
    """A name as the page's filters take it, since an attribute or a link cannot hold every character."""
    return json.dumps(name)


def k_of_n(rate: Rate) -> str:
    if not rate.n:
        return NOT_MEASURED
    return f"{rate.k:,} of {rate.n:,} ({interval(rate)})"


def columns(rates: SuiteRates) -> dict[str, Rate]:
    """The rates of one row of a table, by the heading of their column."""
    both = {"false rejection": rates.false_rejection, "catch": rates.catch}
    if rates.kept is None:
        return both
    return {"kept": rates.kept, **both}


def on_rollouts(figures: RolloutFigures) -> Iterator[str]:
    """The sentences that a reader needs beside the rates on rollouts."""
    sources = figures.correctness_from
    text = (
        f"Right and wrong come from a label for {count(sources.label, 'rollout')}, "
        f"and from the repaired suites for {sources.repaired_suites:,}"
    )
    if sources.unknown:
        text += f"; for {sources.unknown:,} neither says"
    yield f"{text}."
    if sources.repaired_suites:
        yield "A fault that the repair left in cannot be seen without labels."
    if figures.pairs.self_judged:
        yield f"In {count(figures.pairs.self_judged, 'pair')} an unchanged suite judged itself, so no fault could show."
    if figures.pairs.without_verdict:
        yield f"{count(figures.pairs.without_verdict, 'pair')} had no verdict to count."
    if figures.groups_without_suites:
        yield f"{count(figures.groups_without_suites, 'group')} had no suite."


def signed_percent(share: float | None) -> str:
    if share is None:
        return NOT_MEASURED
    sign = "\N{MINUS SIGN}" if share < 0 else ""
    return sign + _any_percent(abs(share))


def points(gain: float | None) -> str:
    if gain is None:
        return NOT_MEASURED
    sign = "\N{MINUS SIGN}" if gain < 0 else "+"
    return sign + _any_percent(abs(gain)).replace("%", " points")


def _any_percent(share: float) -> str:
    """A percentage that may be over 100, since more than all of a gain can be gone."""
    return percent(share) if share <= 1 else f"{share:.1%}"
