"""A list of members against a predicate, which runs in the sandbox."""

import json
from collections.abc import Iterable, Sequence

from keyvet._core import jsontext
from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.observations import Kind, Outcome
from keyvet._core.tasks import Pairs, Row, Task
from keyvet._execution.executor import Executor
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.runner.wording import show_outcome
from keyvet._sandbox.sandbox import Sandbox

Item = int | str
FUNCTION = "member"


def as_program(predicate: str) -> str:
    """An expression in `x`, which may use `math` and `re`, or source that defines `member(x)`."""
    if parse(f"(\n{predicate}\n)"):
        return f"import math, re\ndef {FUNCTION}(x):\n    return (\n{predicate}\n    )\n"
    return predicate


def outcomes_of(source: str, items: Sequence[Item], sandbox: Sandbox, store: Cache) -> list[Outcome]:
    """For each item, an outcome whose value is true or false, or else what went wrong."""
    source = f"{source}\n_keyvet_member = {FUNCTION}\ndef {FUNCTION}(x): return bool(_keyvet_member(x))\n"
    pairs = Pairs([jsontext.dumps([item], True) for item in items], [json.dumps(True)] * len(items), FUNCTION)
    with Executor(sandbox, store, Task("", entry_point=FUNCTION)) as executor:
        run = executor.grade_fully(source, executor.plan(pairs), may_share=False)
    given = [step.calls[0].outcome for step in run.steps if step.calls]
    return given if len(given) == len(items) else [run.fault or Outcome(Kind.CRASHED, b"gave no answer")] * len(items)


def members_by(predicate: str, items: Sequence[Item], sandbox: Sandbox, store: Cache) -> list[Item]:
    """The predicate is the truth, so it must answer for every item."""
    outcomes = outcomes_of(as_program(predicate), items, sandbox, store)
    for item, outcome in zip(items, outcomes, strict=True):
        if outcome.kind is not Kind.RETURNED:
            raise InputError(f"the predicate {show_outcome(outcome)} on {item!r:.60}")
    return [item for item, outcome in zip(items, outcomes, strict=True) if outcome.value == b"true"]


def compared(listed: Iterable[Item], members: Sequence[Item]) -> Row:
    """Every item is checked, so these are exact and have no interval."""
    given, truth = dict.fromkeys(listed), set(members)
    omissions, wrong = [item for item in members if item not in given], [item for item in given if item not in truth]
    right = len(given) - len(wrong)
    return {
        "precision": _exact(right, len(given)),
        "recall": _exact(right, len(members)),
        "f1": _exact(2 * right, len(given) + len(members)),
        "omissions": omissions,
        "wrong_inclusions": wrong,
    }


def _exact(k: int, n: int) -> Row:
    return {"k": k, "n": n, "rate": k / n if n else None}
