"""Vetting: repairing one suite with one panel, and giving it a status.

Cases are not always independent. One may change a variable or a program's state for the next, or hang and hide all that
follow it. So the repair is a loop, which never edits the text until it ends:

1. Run the panel on the suite, skipping whatever has been removed so far.
2. Diagnose each turn of each case, and review the findings: they must hold under other conditions, have two witnesses,
   and meet no safeguard. Work out a new value for each `wrong_value` that can take one.
3. Remove the other faulty cases, or only their faulty rows. Where cases may share state, remove just the one that ran
   first, since the later failures may be its effect. If no case is faulty, remove the failing statements between them.
4. Go round again, unless nothing was removed or the cases are plain data that cannot affect each other.

Then the edits are made, and the panel is graded on the written suite just as any program would be. If a member fails,
the added tolerances are given up, or else the case at fault is, and the loop starts again. So a suite is only ever
written if the whole panel passes it.

There are two sets of edits. The written suite leaves out the cases that are *set aside* as questions, but the data that
is written back keeps them. It gets only the `corrections`, which mend faults that were proven.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from keyvet._audit.decided import any_of_edits, apply_decisions
from keyvet._audit.diagnosis import TaskFacts, diagnose, diagnose_unreached, is_over_a_limit
from keyvet._audit.panel import Panel
from keyvet._audit.rows import RANK, Decision
from keyvet._core.diagnoses import Action, Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import Ending, Run, has_failed
from keyvet._core.plans import Plan, Removed, Step
from keyvet._execution.case_results import results_by_case
from keyvet._languages.suite_kinds import editor_for

# Where cases may share state they are removed one at a time, but each removal costs a run of the whole panel.
MAX_CAREFUL_ROUNDS = 16
# The reason for removing a statement that belongs to no case.
FAILING_STATEMENT = "failing_statement"


class Status(StrEnum):
    """How far a written suite can be trusted. A suite gets the first that fits."""

    UNPROVEN = "unproven"
    UNUSABLE = "unusable"
    WEAK = "weak"
    CONSENSUS = "consensus"
    PROVISIONAL = "provisional"
    VETTED = "vetted"

    @property
    def is_usable(self) -> bool:
        return self not in (Status.UNPROVEN, Status.UNUSABLE)


@dataclass
class VettedSuite:
    """A suite after vetting: its status, its new text, and what was done to each case."""

    status: Status
    why: str
    written: Plan
    # The edits that make the written suite.
    edits: list[Edit] = field(default_factory=list)
    decisions: dict[Step, list[Decision]] = field(default_factory=dict)
    # The edits that mend a proven fault, and so go back into the data.
    corrections: list[Edit] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [decision.finding for decisions in self.decisions.values() for decision in decisions]

    @property
    def faults(self) -> list[Finding]:
        """The findings that were acted on as proven."""
        return [each for each in self.findings if each.diagnosis is not Diagnosis.SOUND and not each.is_set_aside]


def vet(plan: Plan, panel: Panel, *, is_for_comparison: bool = False) -> VettedSuite:
    """Repair a suite until the panel passes it, or no case is left.

    One that `is_for_comparison` is never written, so it is not tried for weakness.
    """
    if not panel.members:
        return VettedSuite(Status.UNPROVEN, panel.consensus or "no trusted program could be run", plan)
    if plan.unsupported:
        return VettedSuite(Status.UNPROVEN, f"it cannot be run: {plan.unsupported}", plan)
    if not (plan.cases or plan.syntax_error):
        return VettedSuite(Status.UNUSABLE, "it has no case, and is left as it came", plan)
    repair = _Repair(plan, panel)
    while True:
        edits = repair.find_edits()
        written = _apply_edits(plan, edits, panel) if edits else plan
        if not repair.kept_cases():
            return VettedSuite(
                Status.UNUSABLE, "no case is left", written, edits, repair.outcomes(), repair.proven_edits()
            )
        failure = panel.first_failure(written)
        if failure is None:
            break
        repair.back_off(written, *failure)
    corrections = repair.proven_edits()
    if is_for_comparison:
        return VettedSuite(Status.PROVISIONAL, "", written, edits, repair.outcomes(), corrections)
    with_questions = None
    if panel.attempts and repair.has_questions:
        with_questions = _apply_edits(plan, corrections, panel)
    status, why = status_of(written, with_questions, panel)
    return VettedSuite(status, why, written, edits, repair.outcomes(), corrections)


def _apply_edits(plan: Plan, edits: list[Edit], panel: Panel) -> Plan:
    return panel.executor.plan(editor_for(plan).edited(edits))


def status_of(written: Plan, with_questions: Plan | None, panel: Panel) -> tuple[Status, str]:
    """The status of a suite that the panel passes, with the reason.

    `with_questions` still holds the cases that the only reference disputes. Its word alone cannot make a suite weak.
    """
    constant = panel.constant_that_passes(written)
    if constant:
        why = f"a program that always returns {constant} passes"
        if with_questions and not panel.constant_that_passes(with_questions):
            return Status.PROVISIONAL, f"the only reference disputes a case, and until that is settled {why}"
        return Status.WEAK, why
    if panel.consensus:
        return Status.CONSENSUS, panel.consensus
    if len(panel.members) < 2:
        return Status.PROVISIONAL, "only one distinct trusted program confirms it"
    if panel.task_facts.contradicted:
        example = next(iter(panel.task_facts.contradicted.values()))
        return Status.PROVISIONAL, f"the panel contradicts the task's example {example}"
    return Status.VETTED, f"{len(panel.members)} distinct trusted programs confirm every case"


class _Removal(NamedTuple):
    """A faulty turn, with the number of the row or the case that must go for it."""

    finding: Finding
    number: int


class _Repair:
    """The state of the repair loop for one suite."""

    def __init__(self, plan: Plan, panel: Panel) -> None:
        self._plan = plan
        self._panel = panel
        self._editor = editor_for(plan)
        self._rounds = 0
        # The latest finding for each turn of each case.
        self._turns: dict[Step, list[Finding]] = {}
        # Every step and row that is removed, and by case, the findings that it was removed for.
        self._removed: Removed = {}
        self._removed_for: dict[Step, list[Finding]] = {}
        # What was removed for a proven fault. After a question has been set aside, a fault may be only its effect.
        self._proven: Removed = {}
        self.has_questions = False
        # The edits that give a turn a new expected value, and those that give a sound one a tolerance.
        self._value_edits: dict[Finding, list[Edit]] = {}
        self._tolerance_edits: dict[Finding, list[Edit]] = {}
        self._adds_tolerances = not panel.trust.trust_reference

    def kept_cases(self) -> list[Step]:
        return [case for case in self._plan.cases if not case.is_gone(self._removed)]

    def find_edits(self) -> list[Edit]:
        """Run rounds until the suite settles, and give the edits that make the written suite."""
        while self.kept_cases() and self._run_round():
            self._rounds += 1
        self._tolerance_edits = {}
        if self._adds_tolerances:
            panel = self._panel
            for case in self.kept_cases():
                turns = self._turns[case]
                rewritten = [edit for turn in turns for edit in self._value_edits.get(turn, ())]
                self._tolerance_edits |= self._editor.tolerances(turns, rewritten, panel.members, panel.task_facts.atol)
        return self._combine_edits(self._removed, self._value_edits, self._tolerance_edits)

    def proven_edits(self) -> list[Edit]:
        """The edits without those that only set a question aside or add a tolerance."""
        trust = self._panel.trust
        # Trusted programs that differ have decided nothing, and one that does no work would cut a key down to the
        # few cases that it passes.
        is_undecided = trust.has_own_keys and Diagnosis.DISPUTED in self._removed.values()
        if (trust.trust_reference and not is_undecided) or not self.has_questions:
            return self._combine_edits(self._removed, self._value_edits)
        removed = self._editor.with_leftovers(self._proven)
        if self._may_share_state():  # the new values were found with the questions gone
            return self._combine_edits(removed)
        return self._combine_edits(removed, self._value_edits)

    def outcomes(self) -> dict[Step, list[Decision]]:
        """What was done about each turn of each case."""
        kept = set(self.kept_cases())
        return {case: self._decisions_for(case, is_kept=case in kept) for case in self._plan.cases}

    def back_off(self, written: Plan, step: int | None, why: str) -> None:
        """Give something up, because the panel failed the written suite after all, at `step` if that is known."""
        if self._tolerance_edits:  # no case is lost for the sake of a tolerance
            self._adds_tolerances = False
            return
        for case in self._suspects(written, step):
            turn = _worst(self._turns[case])
            if self._panel.attempts:
                diagnosis = Diagnosis.DISPUTED
            elif turn.diagnosis is Diagnosis.SOUND:
                diagnosis = Diagnosis.FLAKY
            else:
                diagnosis = turn.diagnosis
            finding = Finding(case, diagnosis, f"when the written suite was run again, {why}", turn.views)
            self._remove([_Removal(finding, case.number)])
        self._removed = self._editor.with_leftovers(self._removed)

    def _suspects(self, written: Plan, step: int | None) -> list[Step]:
        """The case at which the written suite failed. If that is unknown, those that were edited, or else all."""
        kept = self.kept_cases()
        if len(kept) == len(written.cases):
            for original, rewritten in zip(kept, written.cases, strict=True):
                if rewritten.number == step:
                    return [original]
        return [case for case in kept if self._was_edited(case)] or kept

    def _was_edited(self, case: Step) -> bool:
        return case in self._removed_for or any(turn in self._value_edits for turn in self._turns[case])

    def _combine_edits(self, removed: Removed, *changes: dict[Finding, list[Edit]]) -> list[Edit]:
        """The edits that take out `removed`, with those of the `changes` that are to cases which are kept."""
        rewrites = []
        for by_turn in changes:
            for turn, edits in by_turn.items():
                if not turn.case.is_gone(self._removed):
                    rewrites += edits
        return self._editor.all_edits(removed, rewrites)

    def _decisions_for(self, case: Step, is_kept: bool) -> list[Decision]:
        gone = self._removed_for.get(case, [])
        if not (gone or is_kept):
            gone = [Finding(case, Diagnosis.VACUOUS, "it never runs once the faulty code round it is gone", [])]
        decisions = [Decision(each, Action.SET_ASIDE if each.is_set_aside else Action.DROPPED) for each in gone]
        if is_kept:
            for turn in self._turns[case]:
                edits = self._value_edits.get(turn) or self._tolerance_edits.get(turn, [])
                decisions.append(Decision(turn, Action.REWRITTEN if edits else Action.KEPT, edits))
        return decisions

    # One round.

    def _run_round(self) -> bool:
        """Diagnose what is left and remove what must go. Gives whether what is then left needs diagnosing again."""
        removed_before = frozenset(self._removed)
        by_member = self._panel.run_suite(self._plan, removed_before)
        runs = [run for member in by_member for run in member]
        timed_out = any(run.timed_out for run in runs)
        stopped_early = timed_out or any(run.ending is not Ending.PASSED for run in runs)
        self._diagnose(by_member, timed_out, stopped_early)

        removals = [removal for case in self.kept_cases() for removal in self._removals_for(case)]
        if timed_out:  # nothing was rerun, so the cases that did finish wait for a round that is
            removals = list(filter(_did_not_finish, removals)) or removals
        shares_state = self._may_share_state()
        if removals and shares_state and self._rounds < MAX_CAREFUL_ROUNDS:
            removals = _earliest(removals, step_count=len(runs[0].steps))
        if removals:
            self._remove(removals)
        else:
            self._remove_what_is_not_a_case(runs, stopped_early)

        if len(self._removed) == len(removed_before):
            return False
        self._removed = self._editor.with_leftovers(self._removed)
        return shares_state or stopped_early or self._plan.table is None

    def _diagnose(self, by_member: list[list[Run]], timed_out: bool, stopped_early: bool) -> None:
        plan = self._plan
        cases = self.kept_cases()
        facts = replace(self._panel.task_facts, results_agree=plan.results_agree)
        # By member, then by run, then by case, then by turn.
        grid = [[results_by_case(plan, run, cases) for run in runs] for runs in by_member]
        every_run = [run for runs in grid for run in runs]
        for case in cases:
            turns = []
            for number in sorted({turn for run in every_run for turn in run[case]}):
                results = [[run[case].get(number) for run in runs] for runs in grid]
                turns.append(replace(diagnose(case, results, facts, plan.rows), turn=number))
            if not turns and stopped_early:  # it is kept for now, since a later round may reach it
                turns.append(Finding(case, Diagnosis.SOUND, "the panel passes it", []))
            elif not turns:
                turns.append(diagnose_unreached(case))
            self._turns[case] = turns

        findings = [turn for case in cases for turn in self._turns[case]]
        self._review(findings, facts, timed_out)
        self._value_edits = self._editor.new_values({case: self._turns[case] for case in cases}, facts.atol)
        for case in cases:
            edits = any_of_edits(plan, self._turns[case])
            if edits:
                self._value_edits[self._turns[case][0]] = edits
        if self._panel.trust.defers_to_key:
            for finding in findings:
                if finding.diagnosis is Diagnosis.WRONG_VALUE and not (
                    finding in self._value_edits or finding.is_decided
                ):
                    finding.set_aside("that value cannot be written in its place")

    def _review(self, findings: list[Finding], facts: TaskFacts, timed_out: bool) -> None:
        """Before a finding is acted on, see that it holds under other conditions, and that it has two witnesses."""
        plan = self._plan
        panel = self._panel
        removed = frozenset(self._removed)
        if not timed_out:
            panel.mark_flaky(plan, removed, findings, facts)
        apply_decisions(findings, panel.executor.decisions, plan.has_checker)
        if panel.trust.trust_reference:
            return
        findings = [finding for finding in findings if not finding.is_decided]
        for finding in findings:
            if finding.rests_on_panel and is_over_a_limit(finding):
                finding.is_question = True
        if panel.attempts:
            is_table = plan.table is not None and not self._may_share_state()
            panel.attempts.settle(plan, removed, findings, facts, is_table)
        panel.apply_safeguards(plan, removed, findings)
        refused = plan.refused_outputs
        for finding in findings:
            if finding.diagnosis is Diagnosis.SOUND and finding.case.number in refused:
                finding.diagnosis = Diagnosis.DISPUTED
                finding.why = "the task's checker refuses the expected output"

    def _removals_for(self, case: Step) -> list[_Removal]:
        """The removals needed for those turns of a case that are faulty and cannot be given a new value."""
        turns = self._turns[case]
        faulty = [turn for turn in turns if turn.diagnosis is not Diagnosis.SOUND and turn not in self._value_edits]
        if not faulty:
            return []
        if any(turn.row is None for turn in faulty):
            return [_Removal(_worst(faulty), case.number)]
        if _rows_can_go_alone(self._plan, faulty, turns):
            return [_Removal(turn, turn.row) for turn in faulty if turn.row is not None]
        return [_Removal(turn, case.number) for turn in faulty]

    def _remove(self, removals: list[_Removal]) -> None:
        questions = {number for finding, number in removals if finding.is_set_aside}
        for finding, number in removals:
            self._removed_for.setdefault(finding.case, []).append(finding)
            self._removed.setdefault(number, finding.diagnosis)
            if not self.has_questions and number not in questions:
                self._proven.setdefault(number, finding.diagnosis)
        if questions:
            self.has_questions = True

    def _remove_what_is_not_a_case(self, runs: list[Run], stopped_early: bool) -> None:
        """Remove the failing statements between the cases or, if there are none, the rows that never run."""
        failing = self._failing_statements(runs)
        if not failing:
            if not stopped_early:
                self._removed |= self._skipped_rows(runs)
            return
        self._removed |= failing
        # One reference that fails a call does not show that the call is wrong.
        if self._panel.attempts and any(ran.calls and ran.step in failing for run in runs for ran in run.steps):
            self.has_questions = True
        # In a task's own key, the statement may call a helper that is missing.
        if self._panel.trust.defers_to_key:
            self.has_questions = True

    def _failing_statements(self, runs: list[Run]) -> Removed:
        """Statements that belong to no case, yet would fail a correct program."""
        needed = {step.number for case in self.kept_cases() for step in case.support}
        refuses = self._panel.task_facts.refuses
        failing = _failing_blocks(self._plan, runs)
        for run in runs:
            for ran in run.steps:
                if not self._plan.steps[ran.step].is_setup:
                    continue
                if has_failed(ran) or (ran.step not in needed and any(refuses(call.request) for call in ran.calls)):
                    failing[ran.step] = FAILING_STATEMENT
        return failing

    def _skipped_rows(self, runs: list[Run]) -> Removed:
        """The rows that are cases of a test which is kept, and that no run came to."""
        reached = {step.row for run in runs for step in run.steps if has_failed(step)}
        for turns in self._turns.values():
            reached.update(result.row for turn in turns for result in turn.seen)
        skipped: Removed = {}
        for row in self._plan.rows.values():
            if not row.is_case or row.number in reached or row.number in self._removed:
                continue
            if not all(test.is_gone(self._removed) for test in row.readers):
                skipped[row.number] = Diagnosis.VACUOUS
        return skipped

    def _may_share_state(self) -> bool:
        """Whether one case could affect another, through the program or through the suite's own variables."""
        if self._plan.is_for_scripts:
            return False
        if not self._panel.is_stateless:
            return True
        if self._plan.table is not None:
            return False
        setup = [step for case in self._plan.cases for step in case.support if step.is_setup]
        shares_setup = len(set(setup)) < len(setup)
        return not self._plan.is_contained or shares_setup


def _worst(turns: list[Finding]) -> Finding:
    return min(turns, key=lambda turn: RANK[turn.diagnosis])


def _did_not_finish(removal: _Removal) -> bool:
    return any(result.ending in (Ending.STOPPED, Ending.HUNG) for result in removal.finding.seen)


def _earliest(removals: list[_Removal], step_count: int) -> list[_Removal]:
    """The removals of the one row or case that ran first. One that never ran comes after all `step_count` steps."""

    def position(removal: _Removal) -> int:
        return min((result.order for result in removal.finding.seen), default=step_count)

    first = min(removals, key=position)
    return [removal for removal in removals if removal.number == first.number]


def _rows_can_go_alone(plan: Plan, faulty: list[Finding], turns: list[Finding]) -> bool:
    """Whether removing the rows of a case's `faulty` turns mends it, and leaves it some."""
    other_rows = {turn.row for turn in turns} - {turn.row for turn in faulty}
    if not other_rows:
        return False
    # Where most turns of a computed table fail, the fault is in how it is computed, and the rest pass by chance.
    failing = {turn.row for turn in faulty if turn.diagnosis is not Diagnosis.INVALID_INPUT}
    return sum(plan.rows[row].is_computed for row in failing if row is not None) <= len(other_rows)


def _failing_blocks(plan: Plan, runs: list[Run]) -> Removed:
    """The tests and loops that hold no case of their own and fail outside their statements, or their rows that do."""
    turns = [ran for run in runs for ran in run.steps if plan.steps[ran.step].children]
    sometimes_work = {ran.step for ran in turns if not has_failed(ran)}
    failing = {}
    for ran in turns:
        if not has_failed(ran) or plan.steps[ran.step].holds_case:
            continue
        if ran.row is not None and ran.step in sometimes_work:
            failing[ran.row] = FAILING_STATEMENT
        else:
            failing[ran.step] = FAILING_STATEMENT
    return failing
