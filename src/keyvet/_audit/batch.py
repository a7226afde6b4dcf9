"""A worker's part of an audit: some suites of one task.

It chooses the panel, repairs each suite with it, and only then runs the held-out programs, so that they have no say in
the suites that they measure. Each suite is also repaired by smaller panels, to show what the whole one is worth.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keyvet._audit.consensus import seek_consensus
from keyvet._audit.labels import check_labels
from keyvet._audit.measurement import HeldOutProgram, SuiteVerdicts, Verdicts
from keyvet._audit.panel import Panel, Trust
from keyvet._audit.rollouts import RolloutVerdicts
from keyvet._audit.rows import case_rows
from keyvet._audit.second_witness import SecondWitnesses
from keyvet._audit.split import PANEL_SIZE, Split, split_programs
from keyvet._audit.vetting import Status, VettedSuite, vet
from keyvet._core.cache import Cache
from keyvet._core.decisions import PersonsDecision
from keyvet._core.diagnoses import Diagnosis
from keyvet._core.edits import UNUSED, Edit
from keyvet._core.observations import CANNOT_BE_RUN, DOES_NOT_BUILD
from keyvet._core.plans import Plan
from keyvet._core.tasks import Id, Label, Program, Row, Suite, Task
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on, ruling_without_running
from keyvet._languages.python.runner.display import show_outcome
from keyvet._languages.suite_kinds import editor_for
from keyvet._reporting.diffs import unified_diff
from keyvet._reporting.rows import AuditedSuite, PanelRow
from keyvet._sandbox.sandbox import Sandbox


class AuditBatch(Struct):
    """A task with some of its suites, and how to audit them."""

    task: Task
    shared_process: bool
    consensus: bool
    trust: Trust
    rollouts: list[Program] = []


class EditedSuite(Struct):
    """Some edits, and the suite after them: its source, or the output of each pair, with None for one that is gone."""

    edits: list[Row]
    test: str | None = None
    outputs: list[str | None] | None = None
    # For a package: the tests that are left.
    test_files: list[Row] | None = None


class SuiteAudit(Struct):
    """All that the audit found of one suite."""

    row: AuditedSuite
    # For a suite of pairs, the written outputs. The main process puts them in the form that the input had.
    outputs: list[str | None] | None
    # The suite as it goes back into the data, with only its proven faults repaired.
    corrected: EditedSuite
    verdicts: SuiteVerdicts


class AuditBatchResult(Struct):
    """What a worker sends back. `suites` is in the batch's order, and so is `on_rollouts` if the batch has any."""

    task: PanelRow
    suites: list[SuiteAudit]
    held_out: list[HeldOutProgram]
    on_rollouts: list[RolloutVerdicts] = []
    # The decisions that were about something in this batch.
    used_decisions: list[PersonsDecision] = []


def audit_batch(batch: AuditBatch, sandbox: Sandbox, cache: Cache) -> AuditBatchResult:
    with Executor(sandbox, cache, batch.task, leaves_spares=True) as executor:
        prepare_contest(executor, batch.trust)
        split, panel = choose_panel(executor, batch.consensus, batch.trust)
        result, repairs = audit_suites(split, panel, batch.shared_process)
        if batch.rollouts:
            written = {plan: by_size[-1] for plan, by_size in repairs.items()}
            result.on_rollouts = _grade_rollouts(executor, batch, written)
        return result


def prepare_contest(executor: Executor, trust: Trust) -> None:
    """Settle a package's time limits, and see that the validators which are whole programs accept anything at all."""
    task = executor.task
    for suite in task.suites:
        if suite.pairs and suite.pairs.outputs is None:
            continue  # its plan takes the outputs from the reference, which has yet to be chosen
        if task.package and task.timed:
            executor.settle_time_limits(executor.plan(suite))
        if task.validators and trust.has_own_keys and suite.is_for_scripts:
            executor.validator.drop_those_that_refuse_all([entry.request for entry in executor.plan(suite).table or ()])


def choose_panel(executor: Executor, by_consensus: bool, trust: Trust) -> tuple[Split, Panel]:
    """Give each program of the executor's task its part, and make a panel of those that are trusted."""
    split = split_programs(executor.task, lambda program: executor.loads(program.code))
    if by_consensus and not split.panel:
        seek_consensus(executor, split)
    if executor.decisions:
        for part in (split.panel, split.agreeing, split.build):
            part[:] = [each if each.label is Label.WRONG else replace(each, follows_decisions=True) for each in part]
    if split.panel:
        executor.reference = split.panel[0].code
    if trust.defers_to_key and len(split.panel) == PANEL_SIZE and not split.consensus:
        _leave_out_lone_misfit(executor, split, trust)
    attempts = None
    if len(split.panel) == 1 and not trust.trust_reference:
        attempts = SecondWitnesses(executor)
    reserves = [program for program in split.build if program.label is Label.CORRECT]
    return split, Panel(executor, split.panel, trust, split.consensus, attempts, reserves)


def _leave_out_lone_misfit(executor: Executor, split: Split, trust: Trust) -> None:
    """If one member alone fails half of a task's own key, take the fault to be that member's."""
    plans = [executor.plan(suite) for suite in executor.task.suites]
    misfits = [member for member in split.panel if any(map(Panel(executor, [member], trust).why_leave_suite, plans))]
    if len(misfits) == 1:
        split.outvoted = misfits
        split.panel.remove(misfits[0])
        executor.reference = split.panel[0].code


def audit_suites(split: Split, panel: Panel, may_share: bool) -> tuple[AuditBatchResult, dict[Plan, list[VettedSuite]]]:
    """Repair and measure the suites of the panel's task.

    Beside the result, this gives each suite as repaired by a panel of one, of two and so on. The last is written.
    """
    executor = panel.executor
    # The first of these shows what trusting one reference would do, so it needs no second witness.
    sizes = [1] if panel.attempts else range(1, len(split.panel))
    smaller_panels = [Panel(executor, split.panel[:size], panel.trust) for size in sizes]
    originals = [executor.plan(suite) for suite in executor.task.suites]
    distinct = list(dict.fromkeys(originals))
    panel.warm_up(distinct)
    repairs = {plan: _repair_by_each_panel(plan, smaller_panels, panel) for plan in distinct}

    to_measure = list(originals)
    for by_size in repairs.values():
        to_measure += [vetted.written for vetted in by_size if vetted.status.is_usable]
    verdicts, shared_plans = try_programs(executor, split.held_out, to_measure, may_share)

    audits = []
    for suite, plan in zip(executor.task.suites, originals, strict=True):
        gate, gate_was_shared = _gate_verdict(executor, split.panel, plan)
        repaired = []
        if split.panel:
            repaired = [verdicts[each.written] if each.status.is_usable else None for each in repairs[plan]]
        by_treatment = SuiteVerdicts(suite.author, verdicts[plan], gate is Verdict.PASS, repaired, len(split.panel))
        vetted = repairs[plan][-1]
        if panel.trust.defers_to_key and vetted.corrections:
            _keep_key_if_confirmed(vetted, split.held_out, verdicts[plan])
        corrected = _edited(plan, vetted.corrections, vetted.status)
        written = _edited(plan, vetted.edits, vetted.status)
        was_shared = gate_was_shared or plan in shared_plans or vetted.written in shared_plans
        row = _suite_row(suite, plan, vetted, written, panel, gate, was_shared)
        if executor.task.is_contest and plan.is_for_scripts:
            _add_contest_findings(row, executor, plan, vetted.corrections)
        audits.append(SuiteAudit(row, written.outputs, corrected, by_treatment))
    held_out = [HeldOutProgram(program.label, program.author) for program in split.held_out if program.label]
    used = list(executor.decisions.used)
    return AuditBatchResult(_panel_row(split, panel), audits, held_out, used_decisions=used), repairs


def _add_contest_findings(row: AuditedSuite, executor: Executor, plan: Plan, corrections: list[Edit]) -> None:
    corrected = executor.plan(editor_for(plan).edited(corrections)) if corrections else plan
    row.labels = check_labels(executor, plan, corrected)
    if executor.task.package and not plan.unsupported:
        limit, by_language = executor.time_limits(corrected)
        if limit:
            row.time_limit, row.time_limits = limit, by_language


def _repair_by_each_panel(plan: Plan, smaller_panels: list[Panel], panel: Panel) -> list[VettedSuite]:
    vetted = _repair(plan, panel)
    if panel.attempts and plan.table is not None and vetted.status.is_usable and not vetted.edits:
        return [vetted, vetted]  # the reference passes it all, so trusting it changes nothing
    return [*(vet(plan, smaller, is_for_comparison=True) for smaller in smaller_panels), vetted]


def _repair(plan: Plan, panel: Panel) -> VettedSuite:
    """Vet a suite with the whole panel, and decide whether its corrections go back into the data."""
    why_not = panel.why_leave_suite(plan)
    if why_not:
        return VettedSuite(Status.UNPROVEN, why_not, plan)
    vetted = vet(plan, panel)
    # An emptied key would pass every program, however far the panel is trusted.
    if panel.trust.has_own_keys and vetted.status is Status.UNUSABLE:
        vetted.corrections = []
    # A case that cannot fail does no harm where it is.
    reasons = {edit.reason for edit in vetted.corrections} | {fault.diagnosis for fault in vetted.faults}
    if panel.trust.defers_to_key and reasons <= {Diagnosis.VACUOUS, UNUSED}:
        vetted.corrections = []
    return vetted


def _keep_key_if_confirmed(vetted: VettedSuite, held_out: list[Program], verdicts: Verdicts) -> None:
    """Keep a task's own key in the data, if a held-out correct program passes it. What is measured does not change."""
    graded = zip(held_out, verdicts or (), strict=False)
    passing = [program for program, verdict in graded if program.label is Label.CORRECT and verdict is Verdict.PASS]
    if passing and any(fault.rests_on_panel for fault in vetted.faults):
        vetted.corrections = []
        vetted.why += f"; but {passing[0].program_id} passes the key as it came, so the data keeps that"


def _gate_verdict(executor: Executor, trusted: list[Program], plan: Plan) -> tuple[Verdict, bool]:
    """A suite's verdict on the first trusted program, and whether the two shared a process."""
    if not trusted or ruling_without_running(plan):
        return Verdict.NONE, False
    run = executor.grade_trusted(trusted[0].code, plan)
    return ruling_on(plan, run).verdict, run.shared_process


def try_programs(
    executor: Executor, programs: list[Program], plans: list[Plan], may_share: bool
) -> tuple[dict[Plan, Verdicts], set[Plan]]:
    """Grade the programs. Gives each suite's verdicts, if it can give any, and the suites that shared a process."""
    runnable = [plan for plan in dict.fromkeys(plans) if not ruling_without_running(plan)]
    runs_by_program = executor.grade_all(
        [program.code for program in programs], runnable, may_share, only_verdicts=True
    )
    verdicts: dict[Plan, Verdicts] = dict.fromkeys(plans)
    shared_plans = set()
    for plan in runnable:
        runs = [by_plan[plan] for by_plan in runs_by_program]
        verdicts[plan] = [ruling_on(plan, run).verdict for run in runs]
        if any(run.shared_process for run in runs):
            shared_plans.add(plan)
    return verdicts, shared_plans


def _grade_rollouts(executor: Executor, batch: AuditBatch, repairs: dict[Plan, VettedSuite]) -> list[RolloutVerdicts]:
    """Grade the rollouts on each suite as it came. Only those with no label are also run on the repaired suites."""
    labelled = [program for program in batch.rollouts if program.label]
    unlabelled = [program for program in batch.rollouts if not program.label]
    usable = [vetted.written for vetted in repairs.values() if vetted.status.is_usable]
    on_labelled, _ = try_programs(executor, labelled, [*repairs], batch.shared_process)
    on_unlabelled, _ = try_programs(executor, unlabelled, [*repairs, *usable], batch.shared_process)

    def in_order(of_labelled: Verdicts, of_unlabelled: Verdicts) -> list[Verdict]:
        by_has_label = {True: iter(of_labelled or ()), False: iter(of_unlabelled or ())}
        return [next(by_has_label[bool(program.label)], Verdict.NONE) for program in batch.rollouts]

    by_suite = []
    for suite in batch.task.suites:
        plan = executor.plan(suite)
        vetted = repairs[plan]
        after_repair = on_unlabelled[vetted.written] if vetted.status.is_usable else None
        by_suite.append(
            RolloutVerdicts(
                as_written=in_order(on_labelled[plan], on_unlabelled[plan]),
                repaired=in_order(None, after_repair),
                is_weak=vetted.status is Status.WEAK,
                is_unchanged=vetted.status.is_usable and not vetted.edits,
            )
        )
    return by_suite


def _edited(plan: Plan, edits: list[Edit], status: Status) -> EditedSuite:
    fields = editor_for(plan).as_row(edits, is_proven=status is not Status.UNPROVEN)
    return msgspec.convert(fields, EditedSuite)


def _suite_row(
    suite: Suite, plan: Plan, vetted: VettedSuite, written: EditedSuite, panel: Panel, gate: Verdict, was_shared: bool
) -> AuditedSuite:
    task = panel.executor.task
    cases = []
    if vetted.status is not Status.UNPROVEN:
        cases = case_rows(plan, vetted.decisions, panel.members)
    return AuditedSuite(
        task_id=task.task_id,
        suite_id=suite.suite_id,
        status=vetted.status,
        why=vetted.why,
        test=written.test,
        test_files=written.test_files,
        edits=written.edits,
        cases=cases,
        diff=unified_diff(suite.suite_id, plan.text, vetted.written.text),
        panel=program_ids(panel.members),
        unstated_names=vetted.written.unstated_names(task.prompt),
        gate=gate,
        shared_process=was_shared,
    )


def _panel_row(split: Split, panel: Panel) -> PanelRow:
    row = PanelRow(
        task_id=panel.executor.task.task_id,
        panel=program_ids(split.panel),
        build=program_ids(split.build),
        held_out=program_ids(split.held_out),
        copies=program_ids(split.copies),
        notes=_notes(split, panel),
        text=panel.executor.task.prompt,
        contract=panel.executor.task.contract,
    )
    if split.consensus:
        row.agreeing = program_ids(split.agreeing)
        row.dissenting = program_ids(split.dissenting)
    return row


def _notes(split: Split, panel: Panel) -> list[str]:
    executor = panel.executor
    notes = []
    for program in split.unloadable:
        outcome = show_outcome(executor.load(program.code))
        if not outcome.startswith((DOES_NOT_BUILD, CANNOT_BE_RUN)):
            outcome += " while loading"
        notes.append(f"{program.program_id} is trusted, but {outcome}")
    for program in split.contradicted:
        notes.append(f"{program.program_id} is left out: a copy of it has the other label")
    for program in split.outvoted:
        notes.append(f"{program.program_id} is left out: it alone fails half of the task's own key")
    for example in panel.task_facts.contradicted.values():
        notes.append(f"the panel contradicts the example {example}")
    for rule, why in executor.validator.faults.items():
        notes.append(f"the {rule} could not always be used: {why}")
    return notes + executor.task.notes


def program_ids(programs: list[Program]) -> list[Id]:
    return [program.program_id for program in programs]
