"""Find what a mutant changes in the observations of a scenario, and narrow each change down to a short literal."""

from __future__ import annotations

import re
from typing import Any, Iterator, NamedTuple

from ..forks import Event
from ..values import is_close, literal_of, value_of
from .observing import MASK
from .steps import ENDING, INSIDE, RETURNS, VALUE

MAX_DIFFERENCES = 25
MAX_LITERAL = 100
MIN_FRAGMENT = 6
MAX_FRAGMENT = 80
# How much of a long line is kept before the place at which it differs.
LEAD = 25


class Narrowed(NamedTuple):
    """An `expression`, and the texts of its values on the code and on the mutant.

    If it `is_fragment`, the values are long texts, and each of the two is a part that only that text has, or is empty.
    """

    expression: str
    code: str
    mutant: str
    is_fragment: bool = False


def differences_between(code: Event, again: Event, mutant: Event) -> Iterator[Event]:
    """The host's `Difference` for each observation that the mutant changes, or does not get to since it raises."""
    repeated, mutated = (
        {(step, expression): text for step, expression, text in trace["seen"]} for trace in (again, mutant)
    )
    reported: set[object] = set()
    raising: dict[int, str] = {}
    for step, expression, text in code["seen"]:
        key = step, expression
        other = mutated.get(key, text)
        if key not in mutated and raising and is_short(text) and (step in raising or expression == VALUE):
            [other] = raising.values()
        if key not in repeated or other == text:
            continue
        if expression == ENDING:
            # The first is the same exception on its way out of a block, and the second is nonsense to both.
            if raising or (text in code["library_errors"] and other != RETURNS):
                continue
            if text == RETURNS:
                raising[step] = other
        if expression == ENDING or step == INSIDE or key not in mutated:
            found = Narrowed(expression, text, other) if repeated[key] == text else None
        else:
            found = narrow(expression, text, repeated[key], other)
        if found and found not in reported and (len(reported) < MAX_DIFFERENCES or expression in (ENDING, VALUE)):
            reported.add(found)
            yield {"step": step, **found._asdict()}


def narrow(expression: str, code: str, again: str, mutant: str) -> Narrowed | None:
    """The difference between two observations, if it is in a part that the code gave `again` in a second run."""
    if not any(text.startswith("<") for text in (code, again, mutant)):
        return _narrow(expression, value_of(code), value_of(again), value_of(mutant))
    if code != again or code == mutant:
        return None
    if is_short(code):
        return Narrowed(expression, code, mutant)
    if mutant == "None":
        return Narrowed(f"{expression} is None", "False", "True")
    return None


def _narrow(expression: str, code: Any, again: Any, mutant: Any) -> Narrowed | None:
    if is_close(mutant, code) or type(code) is not type(again):
        return None
    ours, theirs = literal_of(code) or "<long>", literal_of(mutant) or f"<{type(mutant).__name__}>"
    is_whole = code == again and is_short(ours)
    if is_whole and (is_short(theirs) or type(code) is not type(mutant)):
        return Narrowed(expression, ours, theirs)
    if mutant is None:
        return Narrowed(f"{expression} is None", "False", "True")
    part = None
    if type(code) is type(mutant) and isinstance(code, (str, bytes)):
        part = _in_text(expression, code, again, mutant)
    elif type(code) is type(mutant) and isinstance(code, (list, tuple, dict, set)):
        part = _in_container(expression, code, again, mutant)
    if part is None and is_whole:
        return Narrowed(expression, ours, theirs)
    return part


def _in_container(expression: str, code: Any, again: Any, mutant: Any) -> Narrowed | None:
    if isinstance(code, (dict, set)):
        for key in sorted(set(code) ^ set(mutant), key=repr):
            if (key in code) == (key in again) and is_short(repr(key)) and not str(key).startswith("_"):
                holder = re.sub(r"^set\((.*)\)$", r"\1", expression)
                return Narrowed(f"{key!r} in {holder}", str(key in code), str(key in mutant))
    if len(code) != len(again) or isinstance(code, set):
        return None
    keys: Any = range(len(code))
    if isinstance(code, dict):
        keys = [key for key in code if key in again and key in mutant and not str(key).startswith("_")]
    elif len(code) != len(mutant):
        return Narrowed(f"len({expression})", str(len(code)), str(len(mutant)))
    parts = (_narrow(f"{expression}[{key!r}]", code[key], again[key], mutant[key]) for key in keys)
    return next(filter(None, parts), None)


def _in_text(expression: str, code: Any, again: Any, mutant: Any) -> Narrowed | None:
    """A fragment that only one of two texts has. One that the code has is better, since it says what is right."""
    ours, theirs = _only_in(code, mutant), _only_in(mutant, code)
    steady = [fragment for fragment in ours if fragment in again]
    if steady:
        # Without a second run of the mutant, its own fragment is known to be steady only if the code's text is.
        other = repr(theirs[0]) if theirs and code == again else ""
        return Narrowed(expression, repr(steady[0]), other, True)
    if theirs and code == again:
        return Narrowed(expression, "", repr(theirs[0]), True)
    return None


def _only_in(text: Any, other: Any) -> list[Any]:
    """A short fragment of each line of a text that the other lacks."""
    known = set(other.splitlines())
    own = set(text.splitlines())
    rivals = [line.strip() for line in other.splitlines() if line not in own][:20]
    fragments = []
    for line in [line.strip() for line in text.splitlines() if line not in known][:20]:
        alike = max((_common_length(line, rival) for rival in rivals), default=0)
        for fragment in (*_in_markup(line, alike), _around(line, alike)):
            if fragment and fragment not in other and MASK not in repr(fragment):
                fragments.append(fragment)
                break
    return fragments


def _common_length(one: Any, other: Any) -> int:
    differing = (index for index, (ours, theirs) in enumerate(zip(one, other)) if ours != theirs)
    return next(differing, min(len(one), len(other)))


def _in_markup(line: Any, place: int) -> Iterator[Any]:
    """Runs of whole tags and texts about a place in a line of markup, the shortest first."""
    parts = [found.span() for found in re.finditer(r"<[^<>]*>|[^<>]+", _as_text(line).replace(MASK, "?" * len(MASK)))]
    if len(parts) < 2:
        return
    at = next((index for index, (_, end) in enumerate(parts) if place < end), len(parts) - 1)
    for before, after in ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2)):
        fragment = line[parts[max(0, at - before)][0] : parts[min(len(parts) - 1, at + after)][1]].strip()
        # A closing tag alone does not say which element is meant.
        if len(re.sub(r"</[^<>]*>", "", _as_text(fragment))) >= MIN_FRAGMENT and len(fragment) <= MAX_LITERAL:
            yield fragment


def _as_text(line: str | bytes) -> str:
    return line.decode("latin-1") if isinstance(line, bytes) else line


def _around(line: Any, place: int) -> Any:
    """The part of a line about a place. It starts and ends with whole words where it can, and has no mask."""
    plain = _as_text(line)
    start, end = 0, len(plain)
    for mask in re.finditer(MASK, plain):
        if mask.end() <= place:
            start = mask.end()
        else:
            end = min(end, mask.start())
    if end - start > MAX_FRAGMENT:
        edges = [start, *(found.start() for found in re.finditer(r"(?<![\w<])[\w<]", plain) if found.start() > start)]
        start = next((edge for edge in edges if place - LEAD <= edge <= place), max(start, place - LEAD))
        limit = start + MAX_FRAGMENT
        if end > limit:
            end = max((edge for edge in edges if place < edge <= limit), default=limit)
    return line[start : start + len(plain[start:end].rstrip(" ([{"))].strip()


def is_short(text: str) -> bool:
    return len(text) <= MAX_LITERAL and not text.startswith("<") and MASK not in text
