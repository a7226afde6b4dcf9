"""Audit some suites of one task: choose the panel, repair with it, freeze, and only then run the held-out programs."""

from msgspec import Struct

from keyvet._audit.attempts import Attempts
from keyvet._audit.consensus import seek_consensus
from keyvet._audit.groups import Marks
from keyvet._audit.measure import HeldOut, Trial, Verdicts
from keyvet._audit.panel import Panel, Trust
from keyvet._audit.rows import case_rows
from keyvet._audit.split import PANEL_SIZE, Split, split_programs
from keyvet._audit.vetting import Status, Vetted, vet
from keyvet._core.cache import Cache
from keyvet._core.diagnoses import Diagnosis
from keyvet._core.edits import UNUSED, Edit
from keyvet._core.plans import Plan
from keyvet._core.tasks import Label, Program, Row, Suite, Task
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on, ruling_without_running
from keyvet._languages.python.runner.wording import show_outcome
from keyvet._languages.suite_kinds import editor_for
from keyvet._reporting.text import unified_diff
from keyvet._sandbox.sandbox import Sandbox


class AuditBatch(Struct):
    task: Task
    shared_process: bool
    consensus: bool
    trust: Trust
    rollouts: list[Program] = []


class Audited(Struct):
    """`suites`, `corrected` and `trials` are in the order of the batch's suites; so are `marks`, if it has rollouts.

    `corrected` holds each suite as it goes back into the data.
    """

    task: Row
    suites: list[Row]
    corrected: list[Row]
    trials: list[Trial]
    held_out: list[HeldOut]
    marks: list[Marks] = []


def audit_batch(batch: AuditBatch, sandbox: Sandbox, cache: Cache) -> Audited:
    with Executor(sandbox, cache, batch.task) as executor:
        audited, repairs = audit_suites(*convene(executor, batch.consensus, batch.trust), batch.shared_process)
        if batch.rollouts:
            audited.marks = _mark_rollouts(executor, batch, {plan: each[-1] for plan, each in repairs.items()})
        return audited


def convene(executor: Executor, by_consensus: bool, trust: Trust) -> tuple[Split, Panel]:
    split = split_programs(executor.task, lambda program: executor.loads(program.source), executor.language)
    if by_consensus and not split.panel:
        seek_consensus(executor, split)
    if split.panel:
        executor.reference = split.panel[0].source
    if trust.defers_to_key and len(split.panel) == PANEL_SIZE and not split.consensus:
        _leave_out_misfit(executor, split, trust)
    attempts = Attempts(executor) if len(split.panel) == 1 and not trust.trust_reference else None
    reserves = [program for program in split.build if program.label is Label.CORRECT]
    return split, Panel(executor, split.panel, trust, split.consensus, attempts, reserves)


def _leave_out_misfit(executor: Executor, split: Split, trust: Trust) -> None:
    """Where one member alone fails half of a task's own key, the fault is that member's."""
    plans = [executor.plan(suite) for suite in executor.task.suites]
    misfits = [member for member in split.panel if any(map(Panel(executor, [member], trust).misfit, plans))]
    if len(misfits) == 1:
        split.outvoted = misfits
        split.panel.remove(misfits[0])
        executor.reference = split.panel[0].source


def audit_suites(split: Split, jury: Panel, may_share: bool) -> tuple[Audited, dict[Plan, list[Vetted]]]:
    """Also gives each suite as repaired by a panel of one, of two and so on. The last is the one that is written."""
    executor, task = jury.executor, jury.executor.task
    # The first of these shows what trusting one reference would do, so it needs no second witness.
    sizes = [1] if jury.attempts else range(1, len(split.panel))
    smaller = [Panel(executor, split.panel[:size], jury.trust) for size in sizes]
    originals = [executor.plan(suite) for suite in task.suites]
    jury.warm_up(list(dict.fromkeys(originals)))
    repairs = {plan: _repairs_of(plan, smaller, jury) for plan in dict.fromkeys(originals)}

    usable = [vetted.written for each in repairs.values() for vetted in each if vetted.status.is_usable]
    verdicts, shared = try_programs(executor, split.held_out, [*originals, *usable], may_share)
    held_out = [HeldOut(program.label, program.author) for program in split.held_out if program.label]
    rows, corrected, trials = [], [], []
    for suite, plan in zip(task.suites, originals, strict=True):
        gate, gate_shared = _gate(executor, split.panel, plan)
        repaired = [verdicts[v.written] if v.status.is_usable else None for v in repairs[plan] if split.panel]
        trials.append(Trial(suite.author, verdicts[plan], gate is Verdict.PASS, repaired, len(split.panel)))
        vetted = repairs[plan][-1]
        if jury.trust.defers_to_key and vetted.corrections:
            _spare_key(vetted, split.held_out, verdicts[plan])
        corrected.append(_edited(plan, vetted.corrections, vetted.status))
        rows.append(
            _suite_row(task, suite, plan, vetted, jury)
            | {"gate": gate, "shared_process": gate_shared or not shared.isdisjoint({plan, vetted.written})}
        )
    return Audited(_task_row(executor, split, jury), rows, corrected, trials, held_out), repairs


def _repairs_of(plan: Plan, smaller: list[Panel], jury: Panel) -> list[Vetted]:
    vetted = _vet_given(plan, jury)
    if jury.attempts and plan.table is not None and vetted.status.is_usable and not vetted.edits:
        return [vetted, vetted]  # the reference passes it all, so trusting it changes nothing
    return [*(vet(plan, each) for each in smaller), vetted]


def _vet_given(plan: Plan, jury: Panel) -> Vetted:
    if why := jury.misfit(plan):
        return Vetted(Status.UNPROVEN, why, plan)
    vetted = vet(plan, jury)
    # An emptied key would pass every program, and a case that cannot fail does no harm where it is.
    reasons = {*(edit.reason for edit in vetted.corrections), *(fault.diagnosis for fault in vetted.faults)}
    is_harmless = reasons <= {Diagnosis.VACUOUS, UNUSED}
    if jury.trust.defers_to_key and (vetted.status is Status.UNUSABLE or is_harmless):
        vetted.corrections = []
    return vetted


def _spare_key(vetted: Vetted, held_out: list[Program], verdicts: Verdicts) -> None:
    """Keep a task's own key in the data, if a held-out correct program passes it. What is measured does not change."""
    graded = zip(held_out, verdicts or (), strict=False)
    passing = [program for program, verdict in graded if program.label is Label.CORRECT and verdict is Verdict.PASS]
    if passing and any(fault.rests_on_panel for fault in vetted.faults):
        vetted.corrections = []
        vetted.why += f"; but {passing[0].program_id} passes the key as it came, so the data keeps that"


def _gate(executor: Executor, panel: list[Program], plan: Plan) -> tuple[Verdict, bool]:
    if not panel or ruling_without_running(plan):
        return Verdict.NONE, False
    run = executor.grade_trusted(panel[0].source, plan)
    return ruling_on(plan, run).verdict, run.shared_process


def try_programs(
    executor: Executor, programs: list[Program], plans: list[Plan], may_share: bool
) -> tuple[dict[Plan, Verdicts], set[Plan]]:
    """The verdicts of each suite that can give any, and the suites that shared a process for them."""
    runnable = [plan for plan in dict.fromkeys(plans) if not ruling_without_running(plan)]
    runs = executor.grade_all([program.source for program in programs], runnable, may_share)
    verdicts: dict[Plan, Verdicts] = dict.fromkeys(plans)
    verdicts.update({plan: [ruling_on(plan, each[plan]).verdict for each in runs] for plan in runnable})
    return verdicts, {plan for plan in runnable if any(each[plan].shared_process for each in runs)}


def _mark_rollouts(executor: Executor, batch: AuditBatch, repairs: dict[Plan, Vetted]) -> list[Marks]:
    """Only a rollout that has no label is run on the repaired suites."""
    labelled, unlabelled = ([p for p in batch.rollouts if bool(p.label) is has_label] for has_label in (True, False))
    usable = [vetted.written for vetted in repairs.values() if vetted.status.is_usable]
    on_labelled, _ = try_programs(executor, labelled, [*repairs], batch.shared_process)
    on_unlabelled, _ = try_programs(executor, unlabelled, [*repairs, *usable], batch.shared_process)

    def in_order(of_labelled: Verdicts, of_unlabelled: Verdicts) -> list[Verdict]:
        first, second = iter(of_labelled or ()), iter(of_unlabelled or ())
        return [next(first if program.label else second, Verdict.NONE) for program in batch.rollouts]

    def marks(plan: Plan) -> Marks:
        vetted = repairs[plan]
        return Marks(
            as_written=in_order(on_labelled[plan], on_unlabelled[plan]),
            repaired=in_order(None, on_unlabelled[vetted.written] if vetted.status.is_usable else None),
            is_weak=vetted.status is Status.WEAK,
            is_unchanged=vetted.status.is_usable and not vetted.edits,
        )

    return [marks(executor.plan(suite)) for suite in batch.task.suites]


def _suite_row(task: Task, suite: Suite, plan: Plan, vetted: Vetted, jury: Panel) -> Row:
    is_proven = vetted.status is not Status.UNPROVEN
    return {
        "task_id": task.task_id,
        "suite_id": suite.suite_id,
        "status": vetted.status,
        "why": vetted.why,
        **_edited(plan, vetted.edits, vetted.status),
        "cases": case_rows(plan, vetted.decided, jury.members) if is_proven else [],
        "diff": unified_diff(suite.suite_id, plan.text, vetted.written.text),
        "panel": [member.program_id for member in jury.members],
        "unstated_names": vetted.written.unstated_names(task.prompt),
    }


def _edited(plan: Plan, edits: list[Edit], status: Status) -> Row:
    """The suite after the edits, as its `test` or its `outputs`, and the edits themselves."""
    return editor_for(plan).as_row(edits, is_proven=status is not Status.UNPROVEN)


def _task_row(executor: Executor, split: Split, jury: Panel) -> Row:
    notes = [
        *(
            f"{p.program_id} is trusted, but {show_outcome(executor.load(p.source))} while loading"
            for p in split.unloadable
        ),
        *(f"{p.program_id} is left out: a copy of it has the other label" for p in split.contradicted),
        *(f"{p.program_id} is left out: it alone fails half of the task's own key" for p in split.outvoted),
        *(f"the panel contradicts the example {example}" for example in jury.spec.contradicted.values()),
        *(f"the {who} could not always be used: {why}" for who, why in executor.validator.faults.items()),
        *executor.task.notes,
    ]
    parts = {"panel": split.panel, "build": split.build, "held_out": split.held_out, "copies": split.copies}
    parts |= {"agreeing": split.agreeing, "dissenting": split.dissenting} if split.consensus else {}
    return {
        "task_id": executor.task.task_id,
        **{name: [program.program_id for program in programs] for name, programs in parts.items()},
        "notes": notes,
    }
