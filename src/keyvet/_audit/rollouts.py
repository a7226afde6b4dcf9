"""What a key would teach: how it pays the rollouts of a group, beside which of them are correct.

A policy learns from how the rollouts of one group are ranked. So each suite, as it came, is taken as a key that pays 1
or 0, and is checked on each group for two faults: paying a wrong rollout while it refuses a correct one, and paying no
correct rollout though there is one. A rollout is correct or wrong by its label, or else by the repaired suites.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.rates import Share, over_tasks, unmeasured
from keyvet._core.tasks import Id, Label, Rollout, Task
from keyvet._execution.verdicts import Verdict
from keyvet._reporting.certified_summaries import CorrectnessSources, GroupPairCounts, RolloutFigures
from keyvet._reporting.rows import json_lines
from keyvet._reporting.run_context import RunContext

GROUPS = "groups.jsonl"
# The fields of `SuitePayment` that have a rate in the summary.
FAULTS = ("ranks_wrong_first", "pays_no_correct", "either")
SELF_JUDGED = "not measured: every suite is unchanged, and without labels would only be judged against itself"


class RolloutVerdicts(Struct):
    """One suite's verdict on each rollout of its task, before and after its repair."""

    as_written: list[Verdict]
    repaired: list[Verdict]
    is_weak: bool
    is_unchanged: bool


class SuitePayment(Struct, kw_only=True):
    """How one suite pays one group. The faults are None if no rollout that is known right or wrong had a verdict."""

    suite_id: Id
    ranks_wrong_first: bool | None = None
    pays_no_correct: bool | None = None
    either: bool | None = None
    self_judged: bool
    paid_wrong: list[Id]
    refused_correct: list[Id]
    no_verdict: list[Id]


class GroupRow(Struct):
    """A row of groups.jsonl. `by_repaired_suites` lists the rollouts that are called right or wrong with no label."""

    task_id: Id
    group_id: Id | None
    correct: list[Id]
    wrong: list[Id]
    unknown: list[Id]
    by_repaired_suites: list[Id]
    suites: list[SuitePayment]


class _GroupMember(NamedTuple):
    """A rollout in its group. `position` is its place among all the rollouts of its task."""

    position: int
    program_id: Id
    label: Label | None
    has_own_label: bool


def group_rows(
    task_id: Id, rollouts: Sequence[Rollout], suites: Sequence[tuple[Id, RolloutVerdicts]]
) -> list[GroupRow]:
    """A row for each group, in the order of its first rollout."""
    groups: dict[str | None, tuple[Id | None, list[_GroupMember]]] = {}
    for position, rollout in enumerate(rollouts):
        program = rollout.program
        label = program.label or _label_by_repaired_suites(position, [verdicts for _, verdicts in suites])
        key = None if rollout.group_id is None else str(rollout.group_id)
        _, members = groups.setdefault(key, (rollout.group_id, []))
        members.append(_GroupMember(position, program.program_id, label, bool(program.label)))
    return [
        GroupRow(
            task_id,
            group_id,
            correct=[member.program_id for member in members if member.label is Label.CORRECT],
            wrong=[member.program_id for member in members if member.label is Label.WRONG],
            unknown=[member.program_id for member in members if member.label is None],
            by_repaired_suites=[member.program_id for member in members if member.label and not member.has_own_label],
            suites=[_payment(suite_id, verdicts, members) for suite_id, verdicts in suites],
        )
        for group_id, members in groups.values()
    ]


def _label_by_repaired_suites(position: int, suites: list[RolloutVerdicts]) -> Label | None:
    if any(suite.repaired[position] is Verdict.FAIL for suite in suites):
        return Label.WRONG
    # A weak suite can show a program to be wrong, but not to be correct.
    if any(suite.repaired[position] is Verdict.PASS and not suite.is_weak for suite in suites):
        return Label.CORRECT
    return None


def _payment(suite_id: Id, suite: RolloutVerdicts, members: list[_GroupMember]) -> SuitePayment:
    verdicts = suite.as_written
    counted = [member for member in members if member.label and verdicts[member.position] is not Verdict.NONE]

    def given(label: Label, verdict: Verdict) -> list[Id]:
        return [each.program_id for each in counted if each.label is label and verdicts[each.position] is verdict]

    # Both faults need a correct program that is refused, and an unchanged suite calls none such correct.
    has_labelled_correct = any(member.has_own_label and member.label is Label.CORRECT for member in counted)
    has_unlabelled = not all(member.has_own_label for member in counted)
    payment = SuitePayment(
        suite_id=suite_id,
        self_judged=suite.is_unchanged and has_unlabelled and not has_labelled_correct,
        paid_wrong=given(Label.WRONG, Verdict.PASS),
        refused_correct=given(Label.CORRECT, Verdict.FAIL),
        no_verdict=[member.program_id for member in members if verdicts[member.position] is Verdict.NONE],
    )
    if counted:
        payment.ranks_wrong_first = bool(payment.paid_wrong and payment.refused_correct)
        payment.pays_no_correct = bool(payment.refused_correct and not given(Label.CORRECT, Verdict.PASS))
        payment.either = payment.ranks_wrong_first or payment.pays_no_correct
    return payment


class RolloutResults:
    """Collects groups.jsonl and the figures on rollouts. It holds a task's rollouts until all its suites have run."""

    def __init__(self, context: RunContext) -> None:
        self.groups = context.folder.spool()
        self._tasks = context.dataset.tasks
        # By task: its rollouts, and each suite's id and verdicts by the suite's position.
        self._open: dict[str, tuple[list[Rollout], dict[int, tuple[Id, RolloutVerdicts]]]] = {}
        self._shares = {fault: Counter[Share]() for fault in FAULTS}
        self._sources = CorrectnessSources()
        self._pairs = GroupPairCounts()
        self._group_count = 0
        self._groups_with_a_correct_one = 0
        self._groups_without_suites = 0

    def expect(self, task: Task, rollouts: list[Rollout]) -> None:
        """Note a task's rollouts, before any of its batches has run."""
        if rollouts:
            self._open[str(task.task_id)] = rollouts, {}
            self._close_if_done(task)

    def add(self, task: Task, verdicts: list[RolloutVerdicts]) -> None:
        """Take the verdicts of one batch. `task` has that batch's suites."""
        if not verdicts:
            return
        _, by_position = self._open[str(task.task_id)]
        for suite, of_suite in zip(task.suites, verdicts, strict=True):
            by_position[suite.position] = suite.suite_id, of_suite
        self._close_if_done(task)

    def figures(self) -> RolloutFigures:
        if 0 < self._pairs.self_judged == self._pairs.counted:
            rates = dict.fromkeys(FAULTS, unmeasured(SELF_JUDGED))
        else:
            rates = {fault: over_tasks(shares.elements()) for fault, shares in self._shares.items()}
        return RolloutFigures(
            rollouts=self._sources.label + self._sources.repaired_suites + self._sources.unknown,
            correctness_from=self._sources,
            groups=self._group_count,
            groups_with_a_correct_one=self._groups_with_a_correct_one,
            groups_without_suites=self._groups_without_suites,
            pairs=self._pairs,
            original_key=rates,
        )

    def _close_if_done(self, task: Task) -> None:
        entry = self._tasks.entry_of(task)
        rollouts, by_position = self._open[str(task.task_id)]
        if len(by_position) == entry.suites:
            groups = group_rows(task.task_id, rollouts, [by_position[position] for position in sorted(by_position)])
            self._count_task(groups)
            self.groups.add(entry.position, json_lines(groups))
            del self._open[str(task.task_id)]

    def _count_task(self, groups: list[GroupRow]) -> None:
        payments = []
        groups_counted = 0
        for group in groups:
            counted = [payment for payment in group.suites if payment.either is not None]
            payments += counted
            groups_counted += bool(counted)
            self._pairs.without_verdict += len(group.suites) - len(counted)
            self._sources.label += len(group.correct) + len(group.wrong) - len(group.by_repaired_suites)
            self._sources.repaired_suites += len(group.by_repaired_suites)
            self._sources.unknown += len(group.unknown)
            self._groups_with_a_correct_one += bool(group.correct)
            self._groups_without_suites += not group.suites
        self._group_count += len(groups)
        self._pairs.counted += len(payments)
        self._pairs.self_judged += sum(payment.self_judged for payment in payments)
        for fault, shares in self._shares.items():
            faulty = sum(getattr(payment, fault) for payment in payments)
            shares[Share(faulty, len(payments), groups_counted)] += 1
