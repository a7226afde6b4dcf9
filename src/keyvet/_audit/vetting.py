"""Vet one suite with one panel: run, diagnose and remove until nothing changes; then rewrite, and run it again."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum

from keyvet._audit.diagnosis import Spec, diagnose, diagnose_unreached, is_over_a_limit
from keyvet._audit.panel import Panel
from keyvet._audit.rows import RANK, Decision
from keyvet._core.diagnoses import Action, Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import Ending, Run, has_failed
from keyvet._core.plans import Plan, Removed, Step
from keyvet._execution.sightings import sightings_in
from keyvet._languages.suite_kinds import editor_for

# Where cases may share state they are removed one at a time, but each removal costs a run of the whole panel.
MAX_CAREFUL_ROUNDS = 16


class Status(StrEnum):
    """In order: a suite gets the first that fits."""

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
class Vetted:
    """`edits` make the `written` suite. `corrections` are those that mend a proven fault, and go back into the data."""

    status: Status
    why: str
    written: Plan
    edits: list[Edit] = field(default_factory=list)
    decided: dict[Step, list[Decision]] = field(default_factory=dict)
    corrections: list[Edit] = field(default_factory=list)

    @property
    def faults(self) -> list[Finding]:
        """The findings that were acted on as proven."""
        findings = (decision.finding for decisions in self.decided.values() for decision in decisions)
        return [each for each in findings if each.diagnosis is not Diagnosis.SOUND and not each.is_set_aside]


def vet(plan: Plan, jury: Panel) -> Vetted:
    if not jury.members:
        return Vetted(Status.UNPROVEN, jury.consensus or "no trusted program could be run", plan)
    if plan.unsupported:
        return Vetted(Status.UNPROVEN, f"it cannot be run: {plan.unsupported}", plan)
    if not (plan.cases or plan.syntax_error):
        return Vetted(Status.UNUSABLE, "it has no case, and is left as it came", plan)
    repair = _Repair(plan, jury)
    while True:
        edits = repair.edits()
        written = _edited(plan, edits, jury) if edits else plan
        if not repair.kept_cases():
            return Vetted(Status.UNUSABLE, "no case is left", written, edits, repair.decided(), repair.corrections())
        if not (objection := jury.objection(written)):
            corrections = repair.corrections()
            with_questions = None
            if jury.attempts and repair.has_questions:
                with_questions = _edited(plan, corrections, jury)
            return Vetted(*_status(written, with_questions, jury), written, edits, repair.decided(), corrections)
        repair.withdraw(written, *objection)


def _edited(plan: Plan, edits: list[Edit], jury: Panel) -> Plan:
    return jury.executor.plan(editor_for(plan).edited(edits))


def _status(written: Plan, with_questions: Plan | None, jury: Panel) -> tuple[Status, str]:
    """`with_questions` still holds the cases that the only reference disputes. Its word cannot make a suite weak."""
    if constant := jury.constant_that_passes(written):
        why = f"a program that always returns {constant} passes"
        if with_questions and not jury.constant_that_passes(with_questions):
            return Status.PROVISIONAL, f"the only reference disputes a case, and until that is settled {why}"
        return Status.WEAK, why
    if jury.consensus:
        return Status.CONSENSUS, jury.consensus
    if len(jury.members) < 2:
        return Status.PROVISIONAL, "only one distinct trusted program confirms it"
    if jury.spec.contradicted:
        return (
            Status.PROVISIONAL,
            f"the panel contradicts the task's example {next(iter(jury.spec.contradicted.values()))}",
        )
    return Status.VETTED, f"{len(jury.members)} distinct trusted programs confirm every case"


class _Repair:
    def __init__(self, plan: Plan, jury: Panel) -> None:
        self._plan = plan
        self._jury = jury
        self._editor = editor_for(plan)
        self._removed: Removed = {}
        self._taken_out: dict[Step, list[Finding]] = {}
        self._turns: dict[Step, list[Finding]] = {}
        self._mended: dict[Finding, list[Edit]] = {}
        self._rounds = 0
        # What was removed for a proven fault. After a question has been set aside, a fault may be only its effect.
        self._proven: Removed = {}
        self.has_questions = False
        self._adds_tolerance = not jury.trust.trust_reference
        self._loosened: dict[Finding, list[Edit]] = {}

    def kept_cases(self) -> list[Step]:
        return [case for case in self._plan.cases if not case.is_gone(self._removed)]

    def edits(self) -> list[Edit]:
        while self.kept_cases() and self._round():
            self._rounds += 1
        self._loosened = {}
        for case in self.kept_cases() if self._adds_tolerance else ():
            turns = self._turns[case]
            rewritten = [edit for turn in turns for edit in self._mended.get(turn, ())]
            self._loosened |= self._editor.tolerances(turns, rewritten, self._jury.members, self._jury.spec.atol)
        return self._edits_for(self._removed, [*self._mended.items(), *self._loosened.items()])

    def corrections(self) -> list[Edit]:
        """The edits without those that only set a question aside or add a tolerance."""
        if self._jury.trust.trust_reference or not self.has_questions:
            return self._edits_for(self._removed, [*self._mended.items()])
        mended = [] if self._may_share_state() else [*self._mended.items()]
        return self._edits_for(self._editor.with_leftovers(self._proven), mended)

    def _edits_for(self, removed: Removed, changed: list[tuple[Finding, list[Edit]]]) -> list[Edit]:
        values = [edit for turn, edits in changed if not turn.case.is_gone(self._removed) for edit in edits]
        return self._editor.all_edits(removed, values)

    def decided(self) -> dict[Step, list[Decision]]:
        decided, kept = {}, set(self.kept_cases())
        for case in self._plan.cases:
            gone = self._taken_out.get(case) or ([] if case in kept else [_swept_along(case)])
            decided[case] = [Decision(f, Action.SET_ASIDE if f.is_set_aside else Action.DROPPED) for f in gone]
            for turn in self._turns[case] if case in kept else ():
                edits = self._mended.get(turn) or self._loosened.get(turn, [])
                decided[case].append(Decision(turn, Action.REWRITTEN if edits else Action.KEPT, edits))
        return decided

    def withdraw(self, written: Plan, step: int | None, why: str) -> None:
        """The panel failed the written suite after all. Drop the case at fault, or else every doubtful one."""
        if self._loosened:  # no case is lost for the sake of a tolerance
            self._adds_tolerance = False
            return
        kept = self.kept_cases()
        at_fault = [old for old, new in zip(kept, written.cases, strict=False) if new.number == step]
        touched = [
            case for case in kept if case in self._taken_out or any(t in self._mended for t in self._turns[case])
        ]
        for case in (at_fault if len(kept) == len(written.cases) else []) or touched or kept:
            turn = min(self._turns[case], key=lambda turn: RANK[turn.diagnosis])
            diagnosis = Diagnosis.FLAKY if turn.diagnosis is Diagnosis.SOUND else turn.diagnosis
            finding = Finding(case, diagnosis, f"when the written suite was run again, {why}", turn.views)
            if self._jury.attempts:
                finding.diagnosis = Diagnosis.DISPUTED
            self._take_out([(finding, case.number)])
        self._removed = self._editor.with_leftovers(self._removed)

    def _round(self) -> bool:
        """Diagnose what is left and remove what must go. Gives whether what is then left needs diagnosing again."""
        plan, removed = self._plan, frozenset(self._removed)
        runs = self._jury.runs(plan, removed)
        every_run = [run for member in runs for run in member]
        is_partial = any(run.timed_out or run.ending is not Ending.PASSED for run in every_run)
        self._diagnose(runs, is_partial)
        doomed = list(self._doomed())
        if any(run.timed_out for run in every_run):  # these were not rerun, so the others wait for a round that is
            doomed = [d for d in doomed if any(s.ending in (Ending.STOPPED, Ending.HUNG) for s in d[0].seen)] or doomed
        shares_state = self._may_share_state()
        if doomed and shares_state and self._rounds < MAX_CAREFUL_ROUNDS:
            first = min(doomed, key=lambda d: min((s.order for s in d[0].seen), default=len(every_run[0].steps)))
            doomed = [d for d in doomed if d[1] == first[1]]
        self._take_out(doomed)
        if not doomed:
            loose = self._loose_faults(every_run)
            self._removed |= loose or self._skipped_rows(every_run, is_partial)
            # One reference that fails a call does not show that the call is wrong.
            calling = {ran.step for run in every_run for ran in run.steps if ran.calls}
            self.has_questions |= bool(self._jury.attempts) and not calling.isdisjoint(loose)
            # In a task's own key, the statement may call a helper that is missing.
            self.has_questions |= bool(loose) and self._jury.trust.defers_to_key
        if len(self._removed) == len(removed):
            return False
        self._removed = self._editor.with_leftovers(self._removed)
        return shares_state or is_partial or plan.table is None

    def _diagnose(self, runs: list[list[Run]], is_partial: bool) -> None:
        plan, cases = self._plan, self.kept_cases()
        spec = replace(self._jury.spec, results_agree=plan.results_agree)
        seen = [[sightings_in(self._plan, run, cases) for run in member] for member in runs]
        for case in cases:
            numbers = sorted({turn for member in seen for run in member for turn in run[case]})
            views = {number: [[run[case].get(number) for run in member] for member in seen] for number in numbers}
            turns = [replace(diagnose(case, each, spec, plan.rows), turn=number) for number, each in views.items()]
            waiting = Finding(case, Diagnosis.SOUND, "the panel passes it", [])
            self._turns[case] = turns or [waiting if is_partial else diagnose_unreached(case)]
        findings = [turn for case in cases for turn in self._turns[case]]
        self._review(findings, spec, timed_out=any(run.timed_out for member in runs for run in member))
        self._mended = self._editor.new_values({case: self._turns[case] for case in cases}, spec.atol)
        for finding in findings if self._jury.trust.defers_to_key else ():
            if finding.diagnosis is Diagnosis.WRONG_VALUE and finding not in self._mended:
                finding.set_aside("that value cannot be written in its place")

    def _review(self, findings: list[Finding], spec: Spec, timed_out: bool) -> None:
        """Before a finding is acted on, see that it holds under other conditions, and that it has two witnesses."""
        plan, jury, removed = self._plan, self._jury, frozenset(self._removed)
        if not timed_out:
            jury.probe(plan, removed, findings, spec)
        if jury.trust.trust_reference:
            return
        for finding in findings:
            finding.is_question |= finding.rests_on_panel and is_over_a_limit(finding)
        if jury.attempts:
            is_table = plan.table is not None and not self._may_share_state()
            jury.attempts.settle(plan, removed, findings, spec, is_table)
        jury.raise_doubts(plan, removed, findings)
        refused = plan.refused_outputs
        for finding in findings:
            if finding.diagnosis is Diagnosis.SOUND and finding.case.number in refused:
                finding.diagnosis, finding.why = Diagnosis.DISPUTED, "the task's checker refuses the expected output"

    def _doomed(self) -> Iterator[tuple[Finding, int]]:
        """Each faulty turn that cannot be mended, with the row or else the case that must go for it."""
        for case in self.kept_cases():
            turns = self._turns[case]
            faulty = [turn for turn in turns if turn.diagnosis is not Diagnosis.SOUND and turn not in self._mended]
            rows = {turn.row for turn in faulty}
            if faulty and _rows_can_go_alone(self._plan, faulty, turns):
                yield from ((turn, turn.row) for turn in faulty if turn.row is not None)
            elif faulty:
                worst = min(faulty, key=lambda turn: RANK[turn.diagnosis])
                yield from ((turn, case.number) for turn in ([worst] if None in rows else faulty))

    def _loose_faults(self, runs: list[Run]) -> Removed:
        """Statements that belong to no case, yet would fail a correct program."""
        needed = {step.number for case in self.kept_cases() for step in case.support}
        return _failed_blocks(self._plan, runs) | {
            ran.step: "failing_statement"
            for run in runs
            for ran in run.steps
            if self._plan.steps[ran.step].is_setup
            and (
                has_failed(ran)
                or (ran.step not in needed and any(self._jury.spec.refuses(c.request) for c in ran.calls))
            )
        }

    def _skipped_rows(self, runs: list[Run], is_partial: bool) -> Removed:
        ran = {seen.row for turns in self._turns.values() for turn in turns for seen in turn.seen}
        ran |= {step.row for run in runs for step in run.steps if has_failed(step)}
        rows = (
            row
            for row in self._plan.rows.values()
            if row.is_case and not all(test.is_gone(self._removed) for test in row.readers)
        )
        idle = [row.number for row in rows if row.number not in ran and row.number not in self._removed]
        return {} if is_partial else dict.fromkeys(idle, Diagnosis.VACUOUS)

    def _may_share_state(self) -> bool:
        if self._plan.is_for_scripts:
            return False
        if not self._jury.is_stateless:
            return True
        if self._plan.table is not None:
            return False
        sources = [step for case in self._plan.cases for step in case.support if step.is_setup]
        return not self._plan.is_contained or len(set(sources)) < len(sources)

    def _take_out(self, doomed: list[tuple[Finding, int]]) -> None:
        asked = {number for finding, number in doomed if finding.is_set_aside}
        for finding, number in doomed:
            self._taken_out.setdefault(finding.case, []).append(finding)
            self._removed.setdefault(number, finding.diagnosis)
            if not self.has_questions and number not in asked:
                self._proven.setdefault(number, finding.diagnosis)
        self.has_questions |= bool(asked)


def _swept_along(case: Step) -> Finding:
    return Finding(case, Diagnosis.VACUOUS, "it never runs once the faulty code round it is gone", [])


def _rows_can_go_alone(plan: Plan, faulty: list[Finding], turns: list[Finding]) -> bool:
    """Whether removing the rows of a case's `faulty` turns mends it, and leaves it some."""
    rows = {turn.row for turn in faulty}
    others = {turn.row for turn in turns} - rows
    if None in rows or not others:
        return False
    # Where most turns of a computed table fail, the fault is in how it is computed, and the rest pass by chance.
    failing = {turn.row for turn in faulty if turn.diagnosis is not Diagnosis.INVALID_INPUT}
    return sum(plan.rows[row].is_computed for row in failing if row is not None) <= len(others)


def _failed_blocks(plan: Plan, runs: list[Run]) -> Removed:
    """The tests and loops that hold no case of their own and fail outside their statements, or their rows that do."""
    turns = [ran for run in runs for ran in run.steps if plan.steps[ran.step].children]
    working = {ran.step for ran in turns if not has_failed(ran)}
    return {
        ran.row if ran.row is not None and ran.step in working else ran.step: "failing_statement"
        for ran in turns
        if has_failed(ran) and not plan.steps[ran.step].holds_case
    }
