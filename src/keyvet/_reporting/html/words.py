"""The page's words for keyvet's terms and figures."""

from collections.abc import Iterator

from keyvet._core.rates import NOT_MEASURED, percent
from keyvet._core.tasks import Row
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
}


def k_of_n(rate: Row) -> str:
    return f"{rate['k']:,} of {rate['n']:,} ({interval(rate)})" if rate["n"] else NOT_MEASURED


def on_rollouts(figures: Row) -> Iterator[str]:
    """What a reader must know beside the rates."""
    sources, pairs = figures["correctness_from"], figures["pairs"]
    yield (
        f"Right and wrong come from a label for {count(sources['label'], 'rollout')}, and from the repaired suites "
        f"for {sources['repaired_suites']:,}" + f"; for {sources['unknown']:,} neither says" * bool(sources["unknown"])
    ) + "."
    if sources["repaired_suites"]:
        yield "A fault that the repair left in cannot be seen without labels."
    if pairs["self_judged"]:
        yield f"In {count(pairs['self_judged'], 'pair')} an unchanged suite judged itself, so no fault could show."
    if pairs["without_verdict"]:
        yield f"{count(pairs['without_verdict'], 'pair')} had no verdict to count."
    if figures["groups_without_suites"]:
        yield f"{count(figures['groups_without_suites'], 'group')} had no suite."


def signed_percent(share: float | None) -> str:
    return NOT_MEASURED if share is None else "\N{MINUS SIGN}" * (share < 0) + _any_percent(abs(share))


def points(gain: float | None) -> str:
    if gain is None:
        return NOT_MEASURED
    return ("\N{MINUS SIGN}" if gain < 0 else "+") + _any_percent(abs(gain)).replace("%", " points")


def _any_percent(share: float) -> str:
    """More than all of a gain can be gone."""
    return percent(share) if share <= 1 else f"{share:.1%}"
