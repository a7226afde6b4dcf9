"""The page's words for keyvet's terms and figures."""

from keyvet._judge.rates import NOT_MEASURED, percent
from keyvet._read.records import Row

# Best first, which is the order on the page.
STATUSES = {
    "vetted": "two or more distinct trusted programs confirm every case",
    "provisional": "fewer than two trusted programs, or the panel contradicts the task's text",
    "consensus": "checked only by untrusted programs that agree",
    "weak": "a program that always gives one answer passes",
    "unusable": "no case is left",
    "unproven": "it could not be checked",
}
DIAGNOSES = {
    "sound": "the panel passes it",
    "wrong_value": "the panel agrees on another value",
    "invalid_input": "the task does not allow its input",
    "invented": "it demands a property or an exception that the task does not",
    "disputed": "the panel's programs differ",
    "spec_conflict": "it repeats an example of the task's, which the panel contradicts",
    "flaky": "a program differs from itself on a rerun",
    "vacuous": "it cannot fail",
    "broken": "it does not parse, or fails in its own code",
}
TREATMENTS = {
    "as_written": "the suites as they came",
    "gated": "only those that one reference passes",
    "one_reference": "with one reference for a panel",
    "panel": "repaired by the panel",
    "repaired": "each repaired by the panel",
    "pooled": "all of a task's repaired cases",
    "hardened": "with new inputs",
}
ORIGINS = {
    "example": "from examples in the tasks' text",
    "pooled": "pooled from the input suites",
    "proposed": "on new inputs",
    "shrunk": "on new inputs, shrunk",
    "carried": "carried over as code",
}


def spaced(term: str) -> str:
    return term.replace("_", " ")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def interval(rate: Row) -> str:
    return f"{percent(rate['low']).rstrip('%')}\N{EN DASH}{percent(rate['high'])}"


def k_of_n(rate: Row) -> str:
    return f"{rate['k']:,} of {rate['n']:,} ({interval(rate)})" if rate["n"] else NOT_MEASURED


def signed_percent(share: float | None) -> str:
    return NOT_MEASURED if share is None else "\N{MINUS SIGN}" * (share < 0) + _any_percent(abs(share))


def points(gain: float | None) -> str:
    if gain is None:
        return NOT_MEASURED
    return ("\N{MINUS SIGN}" if gain < 0 else "+") + _any_percent(abs(gain)).replace("%", " points")


def _any_percent(share: float) -> str:
    """More than all of a gain can be gone."""
    return percent(share) if share <= 1 else f"{share:.1%}"
