"""Compare a list of items with the predicate that it should meet. A predicate given as text runs in the sandbox."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core import bigint_json
from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._core.tasks import Code, Pairs, Task
from keyvet._execution.executor import Executor
from keyvet._languages.python.programs.inspection import is_expression
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import show_outcome
from keyvet._sandbox.sandbox import Sandbox, layers_named

Item = int | str
FUNCTION = "member"


class ExactRate(Struct, frozen=True):
    """k of n with no interval, since every item was checked."""

    k: int
    n: int
    rate: float | None


class ListComparison(Struct, kw_only=True):
    """How a list differs from the true members."""

    precision: ExactRate
    recall: ExactRate
    f1: ExactRate
    omissions: list[Item]
    wrong_inclusions: list[Item]


def vet_list(
    key: Iterable[Item], predicate: str | Callable[[Any], object], *, among: Iterable[Item], isolation: str = "auto"
) -> dict[str, Any]:
    """Check a key that should hold just those integers or texts `among` that meet a predicate.

    Text runs in the sandbox: an expression in `x`, or source that defines `member(x)`. A function is called as it is.
    """
    listed = _check_items("key", key)
    items = list(dict.fromkeys(_check_items("among", among)))
    if callable(predicate):
        members = [item for item in items if predicate(item)]
    else:
        with Cache(None) as cache, Sandbox(layers_named(isolation), Limits()) as sandbox:
            members = true_members(predicate, items, sandbox, cache)
    known = set(items)
    return {
        **msgspec.to_builtins(compare_list(listed, members)),
        "outside": [item for item in dict.fromkeys(listed) if item not in known],
        "repeated": [item for item, times in Counter(listed).items() if times > 1],
    }


def compare_list(listed: Iterable[Item], members: Sequence[Item]) -> ListComparison:
    distinct = dict.fromkeys(listed)
    truth = set(members)
    wrong = [item for item in distinct if item not in truth]
    right = len(distinct) - len(wrong)
    return ListComparison(
        precision=_exact_rate(right, len(distinct)),
        recall=_exact_rate(right, len(members)),
        f1=_exact_rate(2 * right, len(distinct) + len(members)),
        omissions=[item for item in members if item not in distinct],
        wrong_inclusions=wrong,
    )


def true_members(predicate: str, items: Sequence[Item], sandbox: Sandbox, cache: Cache) -> list[Item]:
    """The items that meet a predicate. It is the truth, so it must answer for every item.

    It is an expression in `x`, which may use `math` and `re`, or source that defines `member(x)`.
    """
    source = predicate
    if is_expression(predicate):
        source = f"import math, re\ndef {FUNCTION}(x):\n    return (\n{predicate}\n    )\n"
    outcomes = run_on_items(source, items, sandbox, cache)
    for item, outcome in zip(items, outcomes, strict=True):
        if outcome.kind is not OutcomeKind.RETURNED:
            raise InputError(f"the predicate {show_outcome(outcome)} on {item!r:.60}")
    return accepted_items(items, outcomes)


def run_on_items(source: str, items: Sequence[Item], sandbox: Sandbox, cache: Cache) -> list[Outcome]:
    """Call a program's `member` on each item. Each outcome is true or false, or else says what went wrong."""
    source = f"{source}\n_keyvet_member = {FUNCTION}\ndef {FUNCTION}(x): return bool(_keyvet_member(x))\n"
    inputs = [bigint_json.dumps([item], ensure_ascii=True) for item in items]
    pairs = Pairs(inputs, [json.dumps(True)] * len(items), FUNCTION)
    with Executor(sandbox, cache, Task("", entry_point=FUNCTION)) as executor:
        run = executor.grade_fully(Code(source), executor.plan(pairs), may_share=False)
    outcomes = [step.calls[0].outcome for step in run.steps if step.calls]
    if len(outcomes) == len(items):
        return outcomes
    return [run.fault or Outcome(OutcomeKind.CRASHED, b"gave no answer")] * len(items)


def accepted_items(items: Sequence[Item], outcomes: list[Outcome]) -> list[Item]:
    """The items for which `member` returned true."""
    pairs = zip(items, outcomes, strict=True)
    return [
        item
        for item, outcome in pairs
        if outcome.kind is OutcomeKind.RETURNED and encoding.decode(outcome.value) is True
    ]


def _exact_rate(k: int, n: int) -> ExactRate:
    return ExactRate(k, n, k / n if n else None)


def _check_items(name: str, values: Iterable[Any]) -> list[Item]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"`{name}` must be a list, not {type(values).__name__}")
    items = []
    for value in values:
        item = value.item() if hasattr(value, "item") else value  # numpy's scalars
        if type(item) not in (int, str):
            raise InputError(f"`{name}` must hold integers or texts, not {item!r:.60}")
        items.append(item)
    return items
