"""What a key would teach: how it pays the rollouts of a group, beside which of them are correct."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.rates import Share, over_tasks
from keyvet._core.tasks import Id, Label, Rollout, Row
from keyvet._execution.verdicts import Verdict

FAULTS = ("ranks_wrong_first", "pays_no_correct", "either")
SELF_JUDGED = "not measured: every suite is unchanged, and without labels would only be judged against itself"


class Source(StrEnum):
    """What says whether a rollout is correct."""

    LABEL = "label"
    REPAIRED_SUITES = "repaired_suites"
    UNKNOWN = "unknown"


class Marks(Struct):
    """One suite's verdict on each rollout of its task, before and after its repair."""

    as_written: list[Verdict]
    repaired: list[Verdict]
    is_weak: bool
    is_unchanged: bool


class _Member(NamedTuple):
    at: int
    program_id: Id
    label: Label | None
    source: Source


def groups_of(task_id: Id, rollouts: Sequence[Rollout], suites: Sequence[tuple[Id, Marks]]) -> list[Row]:
    """A row for each group, in the order of its first rollout."""
    groups: dict[str | None, tuple[Id | None, list[_Member]]] = {}
    for at, rollout in enumerate(rollouts):
        program, group_id = rollout.program, rollout.group_id
        label = program.label or _label_by_repairs(at, [marks for _, marks in suites])
        source = Source.LABEL if program.label else Source.REPAIRED_SUITES if label else Source.UNKNOWN
        _, members = groups.setdefault(None if group_id is None else str(group_id), (group_id, []))
        members.append(_Member(at, program.program_id, label, source))
    return [
        {
            "task_id": task_id,
            "group_id": group_id,
            **{label or "unknown": [m.program_id for m in members if m.label is label] for label in (*Label, None)},
            "by_repaired_suites": [m.program_id for m in members if m.source is Source.REPAIRED_SUITES],
            "suites": [{"suite_id": suite_id} | _payment(members, marks) for suite_id, marks in suites],
        }
        for group_id, members in groups.values()
    ]


def _label_by_repairs(at: int, suites: list[Marks]) -> Label | None:
    """A weak suite can show a program to be wrong, but not to be correct."""
    if any(marks.repaired[at] is Verdict.FAIL for marks in suites):
        return Label.WRONG
    return Label.CORRECT if any(m.repaired[at] is Verdict.PASS and not m.is_weak for m in suites) else None


def _payment(members: list[_Member], marks: Marks) -> Row:
    def given(label: Label, verdict: Verdict) -> list[Id]:
        return [m.program_id for m in counted if m.label is label and marks.as_written[m.at] is verdict]

    counted = [m for m in members if m.label and marks.as_written[m.at] is not Verdict.NONE]
    paid_wrong, refused_correct = given(Label.WRONG, Verdict.PASS), given(Label.CORRECT, Verdict.FAIL)
    misranks = bool(paid_wrong and refused_correct)
    starves = bool(refused_correct and not given(Label.CORRECT, Verdict.PASS))
    # Both faults need a correct program that is refused, and an unchanged suite calls none such correct.
    has_witness = any(m.source is Source.LABEL and m.label is Label.CORRECT for m in counted)
    is_self_judged = marks.is_unchanged and not has_witness and any(m.source is not Source.LABEL for m in counted)
    faults = zip(FAULTS, (misranks, starves, misranks or starves), strict=True)
    return {
        **{name: is_found if counted else None for name, is_found in faults},
        "self_judged": is_self_judged,
        "paid_wrong": paid_wrong,
        "refused_correct": refused_correct,
        "no_verdict": [m.program_id for m in members if marks.as_written[m.at] is Verdict.NONE],
    }


class Lessons:
    """Counts the rows of `groups_of`, a task at a time."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._shares = {name: Counter[Share]() for name in FAULTS}

    def add(self, groups: list[Row]) -> None:
        counts = self._counts
        counted = [[pair for pair in group["suites"] if pair["either"] is not None] for group in groups]
        pairs = [pair for each in counted for pair in each]
        for name, shares in self._shares.items():
            shares[Share(sum(pair[name] for pair in pairs), len(pairs), sum(map(bool, counted)))] += 1
        counts.update(groups=len(groups), counted=len(pairs), self_judged=sum(pair["self_judged"] for pair in pairs))
        for group, its_pairs in zip(groups, counted, strict=True):
            known, unlabelled = len(group["correct"]) + len(group["wrong"]), len(group["by_repaired_suites"])
            counts.update({Source.LABEL: known - unlabelled, Source.REPAIRED_SUITES: unlabelled})
            counts[Source.UNKNOWN] += len(group["unknown"])
            counts["without_verdict"] += len(group["suites"]) - len(its_pairs)
            counts["groups_with_a_correct_one"] += bool(group["correct"])
            counts["groups_without_suites"] += not group["suites"]

    def figures(self) -> Row:
        counts = self._counts
        rates = {name: over_tasks(shares.elements()) for name, shares in self._shares.items()}
        if 0 < counts["self_judged"] == counts["counted"]:
            rates = {name: over_tasks([]) | {"note": SELF_JUDGED} for name in FAULTS}
        return {
            "rollouts": sum(counts[source] for source in Source),
            "correctness_from": {source.value: counts[source] for source in Source},
            **{name: counts[name] for name in ("groups", "groups_with_a_correct_one", "groups_without_suites")},
            "pairs": {name: counts[name] for name in ("counted", "self_judged", "without_verdict")},
            "original_key": rates,
        }
