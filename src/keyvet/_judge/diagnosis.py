"""Give one turn of a case its diagnosis, from what each panel program did on each of its runs."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from keyvet._cases.checks import Check
from keyvet._cases.claims import Claim, Style
from keyvet._cases.pairs import STDIN
from keyvet._cases.rows import Row
from keyvet._cases.steps import Step
from keyvet._cases.syntax import binds, called, last_part
from keyvet._guest import codec
from keyvet._judge.sightings import Sighting
from keyvet._judge.values import all_agree
from keyvet._judge.wording import deciding_call
from keyvet._run.observations import Call, Ending, Kind, Reading


class Diagnosis(StrEnum):
    """In order: a case gets the first that fits."""

    BROKEN = "broken"
    VACUOUS = "vacuous"
    SPEC_CONFLICT = "spec_conflict"
    INVALID_INPUT = "invalid_input"
    FLAKY = "flaky"
    DISPUTED = "disputed"
    WRONG_VALUE = "wrong_value"
    INVENTED = "invented"
    SOUND = "sound"


SET_ASIDE = (Diagnosis.SPEC_CONFLICT, Diagnosis.DISPUTED)
_OWN_FAULTS = (Ending.ERRORED, Ending.MISSING_NAME, Ending.HUNG, Ending.DIED)
_NO_VALUE = (Ending.RAISED, Ending.STOPPED)
_PROMISES_AN_ERROR = re.compile(r"\b(raise|throw)s?\b(?! NotImplemented)", re.IGNORECASE)

# By panel program, then by run of it. None where that run never came to this turn.
Views = list[list[Sighting | None]]


@dataclass(frozen=True)
class Spec:
    """What the task itself says."""

    text: str
    atol: float
    refuses: Callable[[bytes], bool]
    # The calls whose example in the text the panel contradicts, each with that example.
    contradicted: dict[bytes, str]
    parameters: tuple[str, ...] = ()
    # For pairs, which have their own idea of the same output: given the case, outputs, and whether to be exact.
    same_output: Callable[[int, list[bytes], bool], bool] | None = None
    has_model_written_rule: bool = False

    def example_among(self, questions: list[bytes]) -> str | None:
        keys = (by_position(question, self.parameters) for question in questions if self.contradicted)
        return next(filter(None, map(self.contradicted.get, keys)), None)

    def agree(self, case: Step, values: list[bytes], exactly: bool) -> bool:
        if len(set(values)) > 1 and self.same_output:
            return self.same_output(case.number, values, exactly)
        return all_agree(values, None if exactly else self.atol)


@dataclass(eq=False)
class Finding:
    case: Step
    diagnosis: Diagnosis
    why: str
    views: Views

    @property
    def seen(self) -> list[Sighting]:
        return [sighting for runs in self.views for sighting in runs if sighting]

    @property
    def row(self) -> int | None:
        return next((sighting.row for sighting in self.seen), None)


def by_position(question: bytes, parameters: tuple[str, ...]) -> bytes:
    """The same for `f(2)` and `f(x=2)`, and for inputs to a script that differ only in white space."""
    *start, names, trees = question.split(b"\n")
    with suppress(codec.Undecodable, TypeError, KeyError, AttributeError):
        if start[1] == STDIN.encode():
            return b"\n".join((*start, names, codec.dump(codec.load(trees)[0].split())))
        if keywords := codec.load(names):
            values = codec.load(trees)
            given, named = values[: -len(keywords)], dict(zip(keywords, values[-len(keywords) :], strict=False))
            rest = [named[name] for name in parameters[len(given) : len(values)]]
            return b"\n".join((*start, b"[]", codec.dump(given + rest))) if len(rest) == len(named) else question
    return question


def diagnose_unreached(case: Step) -> Finding:
    if case.conditional and not (case.check and case.check.why_vacuous):
        return Finding(case, Diagnosis.SOUND, "the panel passes without reaching it", [])
    return Finding(case, Diagnosis.VACUOUS, "it never runs", [])


def diagnose(case: Step, views: Views, spec: Spec, rows: dict[int, Row]) -> Finding:
    if any(seen and seen.row is not None and rows[seen.row].is_excused for runs in views for seen in runs):
        return Finding(case, Diagnosis.VACUOUS, "its row is marked as expected to fail", views)
    assert case.check is not None
    row = next((rows[seen.row] for runs in views for seen in runs if seen and seen.row is not None), None)
    expects_exception = case.expects_exception and not _gives_quiet_context(row, case.check)
    return Finding(case, *_first_that_fits(case, case.check, views, spec, expects_exception), views)


def _gives_quiet_context(row: Row | None, check: Check) -> bool:
    contexts = [values[check.context] for values in (row.values.values() if row else ()) if check.context in values]
    return any(last_part(called(context)) not in ("", "raises") for context in contexts)


def _first_that_fits(
    case: Step, check: Check, views: Views, spec: Spec, expects_exception: bool
) -> tuple[Diagnosis, str]:
    firsts = [runs[0] for runs in views]
    seen = [sighting for runs in views for sighting in runs if sighting]
    calls = [call for sighting in seen for call in sighting.calls]
    all_pass = all(sighting.passed for sighting in seen)

    if all(first and first.ending in _OWN_FAULTS for first in firsts):
        if _reads_uncaught(case, seen[0].error):
            return Diagnosis.INVENTED, "it looks at an exception that the panel does not raise"
        return Diagnosis.BROKEN, f"it fails in its own code: {seen[0].error}"
    if check.why_vacuous:
        return Diagnosis.VACUOUS, check.why_vacuous
    if case.independent and not calls:
        if all_pass:
            return Diagnosis.VACUOUS, "it does not depend on the program"
        return Diagnosis.BROKEN, "it fails whatever the program does"

    questions = list(dict.fromkeys(call.question for call in calls))
    if not all_pass and (example := spec.example_among(questions)):
        return Diagnosis.SPEC_CONFLICT, f"the task's text gives {example}, and the panel contradicts it"

    raised = [call for call in calls if call.outcome.kind is Kind.RAISED and call.question.startswith(b"ask\ncall\n")]
    wants_exception = bool(raised) if all_pass else expects_exception
    if not wants_exception:
        if any(map(spec.refuses, questions)):
            return (
                Diagnosis.INVALID_INPUT,
                f"the task's {'model-written ' * spec.has_model_written_rule}contract refuses this input",
            )
        if all(first and _got_no_value(first) for first in firsts):
            return Diagnosis.INVALID_INPUT, "no panel program gives a value for this input"
    if all_pass:
        if raised and not _is_promised(check, raised, spec.text):
            return Diagnosis.INVENTED, "the task names no such exception, and the panel raises it only by accident"
        return Diagnosis.SOUND, "the panel passes it"

    if not all(
        _alike(check, runs, partial(spec.agree, case, exactly=True))
        and len({not run or run.passed for run in runs}) == 1
        for runs in views
    ):
        return Diagnosis.FLAKY, "a panel program differs from itself on a rerun or under another hash seed"
    if not _alike(check, firsts, partial(spec.agree, case, exactly=False)):
        return Diagnosis.DISPUTED, "the panel programs differ"
    failing = [claim for sighting in seen for claim, reading in paired(check, sighting) if not reading.holds]
    if failing and not wants_exception and all(claim.style is not Style.PROPERTY for claim in failing):
        is_near = any(sighting.passed for sighting in seen)
        return (
            Diagnosis.WRONG_VALUE,
            "it demands one rounding of a float" if is_near else "the panel agrees on another value",
        )
    if any(sighting.passed for sighting in seen):
        return Diagnosis.DISPUTED, "some panel programs pass it and some do not"
    if wants_exception:
        return Diagnosis.INVENTED, "it demands an exception that the panel does not raise"
    return Diagnosis.INVENTED, "it demands a property that the panel lacks"


def _reads_uncaught(case: Step, error: str) -> bool:
    caught = {name for step in case.support if step.awaits_error for name in binds(step.node)}
    return error.startswith(("UnboundLocalError", "NameError")) and any(repr(name) in error for name in caught)


def _got_no_value(sighting: Sighting) -> bool:
    call = deciding_call(sighting.calls)
    was_caught = sighting.ending is Ending.FAILED and call is not None and call.outcome.kind is Kind.RAISED
    return was_caught or sighting.ending in _NO_VALUE


def paired(check: Check, sighting: Sighting) -> list[tuple[Claim, Reading]]:
    return list(zip(check.claims, sighting.readings, strict=False))


def _alike(check: Check, sightings: list[Sighting | None], agree: Callable[[list[bytes]], bool]) -> bool:
    """Whether the runs did the same, so far as this case looks."""
    seen = [sighting for sighting in sightings if sighting]
    if len(seen) < len(sightings):
        return all(sighting.passed for sighting in seen)
    if len({Ending.FAILED if sighting.passed else sighting.ending for sighting in seen}) > 1:
        return False
    observed = [_observed(check, sighting) for sighting in seen]
    return len(set(map(len, observed))) == 1 and all(agree(list(values)) for values in zip(*observed, strict=True))


def _observed(check: Check, sighting: Sighting) -> list[bytes]:
    values = []
    for claim, reading in paired(check, sighting):
        if claim.style in (Style.TRUE, Style.FALSE):
            values.append(b"true" if reading.holds else b"false")
        elif claim.style is not Style.PROPERTY and reading.actual is not None:
            is_unordered = last_part(called(claim.method)) == "assertCountEqual"
            values += [_in_order(reading.actual) if is_unordered else reading.actual, reading.expected or b"null"]
        else:
            return [*values, *map(_result, sighting.calls)]
    return values or list(map(_result, sighting.calls))


def _in_order(value: bytes) -> bytes:
    return codec.dump(sorted(codec.load(value), key=codec.dump)) if value.startswith(b"[") else value


def _result(call: Call) -> bytes:
    if call.outcome.kind is not Kind.RETURNED:
        return b'{"opaque":"no value"}'
    # Objects that stay with the program show what they are through the calls made on them.
    return b'{"opaque":"object"}' if call.outcome.value.startswith(b'{"handle"') else call.outcome.value


def _is_promised(check: Check, raised: list[Call], text: str) -> bool:
    if all(call.outcome.raised.on_purpose for call in raised):
        return True
    caught = check.raises or ()
    if not {"Exception", "BaseException"}.isdisjoint(caught) and _PROMISES_AN_ERROR.search(text):
        return True
    names = [{call.outcome.raised.name, *(caught if len(caught) == 1 else ())} for call in raised]
    return all(any(re.search(rf"\b{re.escape(name)}\b", text) for name in each if name) for each in names)
