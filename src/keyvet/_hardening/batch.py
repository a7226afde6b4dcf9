"""A worker's part of a hardening: one task, from its audit to its hardened suite.

The task's suites are audited, and their inputs are pooled. The search adds inputs that expose wrong programs and
mutants. The best of them are written as a suite, which is then frozen. Only after that do the held-out programs and
mutants run, so they have no say in the suite that they measure. A task that reads standard input is passed on to
`stdin` after its audit.
"""

from collections import Counter

from msgspec.structs import replace

from keyvet._audit.batch import AuditBatchResult, audit_suites, choose_panel, prepare_contest, try_programs
from keyvet._audit.panel import Panel
from keyvet._audit.split import Split
from keyvet._audit.vetting import VettedSuite
from keyvet._core.cache import Cache
from keyvet._core.plans import Plan
from keyvet._core.tasks import PYTHON_NAME, Label, Program
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict
from keyvet._generation.inputs import Origin
from keyvet._hardening import rows
from keyvet._hardening.choosing import choose
from keyvet._hardening.corpus import SeedCorpus, build_corpus
from keyvet._hardening.differential import DifferentialTester
from keyvet._hardening.freezing import Freezer
from keyvet._hardening.messages import HardenBatch, HardenBatchResult
from keyvet._hardening.mutants import classify_mutants, run_survivors
from keyvet._hardening.scenarios import needs_scenarios, scenario_corpus
from keyvet._hardening.stdin.batch import harden_stdin_task, reads_stdin
from keyvet._hardening.supplied import SUPPLIED_COUNTS, inputs_in
from keyvet._hardening.suspects import suspect_by_examples
from keyvet._sandbox.sandbox import Sandbox


def harden_batch(batch: HardenBatch, sandbox: Sandbox, cache: Cache) -> HardenBatchResult:
    task = batch.task
    if not reads_stdin(task):  # only a Python program has functions to call
        task = replace(task, programs=[program for program in task.programs if program.language == PYTHON_NAME])
    with Executor(sandbox, cache, task) as executor:
        prepare_contest(executor, batch.trust)
        split, panel = choose_panel(executor, batch.settings.consensus, batch.trust)
        audit, repairs = audit_suites(split, panel, batch.shared_process)
        result = _harden_audited(batch, split, panel, repairs, audit, sandbox, cache)
        if split.panel and not (split.consensus or result.suite.suspect):
            result.suite.suspect = suspect_by_examples(panel)
        audit.used_decisions = list(executor.decisions.used)
        return result


def _harden_audited(
    batch: HardenBatch,
    split: Split,
    panel: Panel,
    repairs: dict[Plan, list[VettedSuite]],
    audit: AuditBatchResult,
    sandbox: Sandbox,
    cache: Cache,
) -> HardenBatchResult:
    task = panel.executor.task
    if not split.panel:
        why = split.consensus or task.rules.not_by_output or "no trusted program could be run"
        return HardenBatchResult(audit, rows.unproven_row(task, why))
    misfits = {plan: panel.why_leave_suite(plan) for plan in repairs}
    if misfits and all(misfits.values()):  # new cases would come from programs that the key speaks against
        key, misfit = next(iter(misfits.items()))
        return HardenBatchResult(audit, rows.unproven_row(task, misfit or "", key))
    if not reads_stdin(task):
        corpus = build_corpus(panel, repairs)
        if needs_scenarios(corpus):
            corpus = scenario_corpus(panel, corpus) or corpus
        return _harden_task(batch, split, panel, corpus, audit)
    try:
        return harden_stdin_task(batch, split, panel, repairs, audit, sandbox, cache)
    finally:
        cache.texts.take_back()


def _harden_task(
    batch: HardenBatch, split: Split, panel: Panel, corpus: SeedCorpus, audit: AuditBatchResult
) -> HardenBatchResult:
    task = batch.task
    settings = batch.settings
    executor = panel.executor
    others = _other_correct_programs(panel, split, audit.task.notes)
    wrong = [program for program in split.build if program.label is Label.WRONG]
    oracle = DifferentialTester(executor, corpus, [*split.panel, *others])
    supplied = list(inputs_in(batch.supplied.suites, task, corpus.input_format, split.panel[0]))

    cases = choose(oracle, corpus, split, wrong, settings, [given for given in supplied if given])
    freezer = Freezer(panel, corpus, others, wrong, settings.max_cases)
    frozen = freezer.freeze(cases.chosen, corpus.irreplaceable(cases.usable))

    if cases.search:
        classify_mutants(cases.mutants, cases.search, frozen, settings.budget)
        run_survivors(cases.mutants, executor, frozen)
    one_reference = frozen.plan
    if cases.by_one_reference:
        one_reference = executor.plan(corpus.write(cases.by_one_reference, frozen.carried).suite)
    verdicts, _ = try_programs(executor, split.held_out, [frozen.plan, one_reference], batch.shared_process)
    graded = zip(split.held_out, verdicts[frozen.plan] or (), strict=False)
    passing = [program for program, verdict in graded if program.label is Label.WRONG and verdict is Verdict.PASS]

    suite = rows.suite_row(task, frozen, panel, cases.inputs_tried)
    missed = freezer.missed_by(frozen)
    suite.survivors = [
        *rows.surviving_mutants(corpus.input_format, cases.mutants),
        *rows.surviving_programs(corpus.input_format, missed, "build", cases.targets),
        *rows.surviving_programs(corpus.input_format, passing, "held_out", cases.targets),
    ]
    suite.disputed = rows.disputed_inputs(corpus, oracle)
    suite.suspect = cases.suspect
    if all(case.input.origin in (Origin.EXAMPLE, Origin.POOLED) for case in frozen.cases):
        suite.why_none = cases.why_none
    if batch.supplied.suites:
        chosen = sum(case.input.origin is Origin.SUPPLIED for case in frozen.cases)
        counts = cases.supplied + Counter(given=len(supplied), unfit=supplied.count(None), chosen=chosen)
        suite.supplied = {outcome: counts[outcome] for outcome in SUPPLIED_COUNTS}
    mutants = [rows.mutant_row(task, mutant) for mutant in cases.mutants]
    result = HardenBatchResult(audit, suite, mutants, verdicts[frozen.plan], verdicts[one_reference])
    whole = freezer.with_whole_key(frozen) if batch.trust.has_own_keys else None
    result.with_whole_key = whole.suite if whole else None
    return result


def _other_correct_programs(panel: Panel, split: Split, notes: list[str]) -> list[Program]:
    """The correct programs beyond the panel. One that cannot load could agree on nothing, so it only gets a note."""
    labelled = [program for program in split.build if program.label is Label.CORRECT]
    others = []
    for program in (*split.agreeing, *labelled):
        if panel.executor.loads(program.code):
            others.append(program)
        else:
            notes.append(f"{program.program_id} is labelled correct, but does not load")
    return others
