"""A worker's part of a hardening: one task, from its audit to its hardened suite.

The task's suites are audited, and their inputs are pooled. The search adds inputs that expose wrong programs and
mutants. The best of them are written as a suite, which is then frozen. Only after that do the held-out programs and
mutants run, so they have no say in the suite that they measure. A task that reads standard input is passed on to
`stdin` after its audit.
"""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from keyvet._audit.batch import AuditBatchResult, audit_suites, choose_panel, prepare_contest, try_programs
from keyvet._audit.panel import Panel
from keyvet._audit.split import Split
from keyvet._core.cache import Cache
from keyvet._core.tasks import PYTHON_NAME, Label, Program
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict
from keyvet._generation.inputs import Input, Origin
from keyvet._generation.selection import CandidateInput, RiskyFeatures, choose_cases
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening import rows
from keyvet._hardening.corpus import SeedCorpus, build_corpus
from keyvet._hardening.differential import DifferentialTester, Target
from keyvet._hardening.domain import InputDomain
from keyvet._hardening.freezing import Freezer
from keyvet._hardening.messages import HardenBatch, HardenBatchResult
from keyvet._hardening.mutants import Mutant, classify_mutants, make_mutants, run_survivors
from keyvet._hardening.search import InputSearch
from keyvet._hardening.stdin.batch import harden_stdin_task, reads_stdin
from keyvet._hardening.supplied import SUPPLIED_COUNTS, inputs_in
from keyvet._languages.coverage import CoverageProgram
from keyvet._languages.python.language import PYTHON
from keyvet._reporting.certified_summaries import HardenSettings
from keyvet._sandbox.sandbox import Sandbox

# Large pairs test speed and overflow, which no small input can, so this share of a suite is kept for them.
LARGE_SHARE = 0.1
# A pair whose input is longer than this is large.
LARGE_CHARACTERS = 300
# A longer input would make a suite hard to read.
MAX_CHARACTERS = 1200


@dataclass
class _ChosenCases:
    """The cases that were chosen for a suite, and what the search learned on the way."""

    chosen: list[CandidateInput]
    # The pooled inputs that can be cases.
    usable: set[Input]
    # The cases that would be chosen if one reference were trusted alone.
    by_one_reference: list[CandidateInput] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    mutants: list[Mutant] = field(default_factory=list)
    # None if there was no search, for want of any input that the programs agree on.
    domain: InputDomain | None = None
    inputs_tried: int = 0
    # What became of the supplied inputs.
    supplied: Counter[str] = field(default_factory=Counter)


def harden_batch(batch: HardenBatch, sandbox: Sandbox, cache: Cache) -> HardenBatchResult:
    task = batch.task
    if not reads_stdin(task):  # only a Python program has functions to call
        task = replace(task, programs=[program for program in task.programs if program.language == PYTHON_NAME])
    with Executor(sandbox, cache, task) as executor:
        prepare_contest(executor, batch.trust)
        split, panel = choose_panel(executor, batch.settings.consensus, batch.trust)
        audit, repairs = audit_suites(split, panel, batch.shared_process)
        if not split.panel:
            why = split.consensus or task.rules.not_by_output or "no trusted program could be run"
            return HardenBatchResult(audit, rows.unproven_row(task, why))
        misfits = {plan: panel.why_leave_suite(plan) for plan in repairs}
        if misfits and all(misfits.values()):  # new cases would come from programs that the key speaks against
            key, misfit = next(iter(misfits.items()))
            return HardenBatchResult(audit, rows.unproven_row(task, misfit or "", key))
        if not reads_stdin(task):
            return _harden_task(batch, split, panel, build_corpus(panel, repairs), audit)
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
    budget = settings.budget
    others = _other_correct_programs(panel, split, audit.task.notes)
    wrong = [program for program in split.build if program.label is Label.WRONG]
    oracle = DifferentialTester(executor, corpus, [*split.panel, *others])
    supplied = list(inputs_in(batch.supplied.suites, task, corpus.input_format, split.panel[0]))

    cases = _choose_cases(oracle, corpus, split, wrong, settings, budget, [given for given in supplied if given])
    freezer = Freezer(panel, corpus, others, wrong, settings.max_cases)
    frozen = freezer.freeze(cases.chosen, corpus.irreplaceable(cases.usable))

    if cases.domain:
        classify_mutants(cases.mutants, cases.domain, frozen, budget, StableRandom(f"deciding {settings.seed}"))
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
    suite.disputed = rows.disputed_inputs(corpus.input_format, oracle)
    if batch.supplied.suites:
        chosen = sum(case.input.origin is Origin.SUPPLIED for case in frozen.cases)
        counts = cases.supplied + Counter(given=len(supplied), unfit=supplied.count(None), chosen=chosen)
        suite.supplied = {outcome: counts[outcome] for outcome in SUPPLIED_COUNTS}
    mutants = [rows.mutant_row(task, mutant) for mutant in cases.mutants]
    return HardenBatchResult(audit, suite, mutants, verdicts[frozen.plan], verdicts[one_reference])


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


def _choose_cases(
    oracle: DifferentialTester,
    corpus: SeedCorpus,
    split: Split,
    wrong: list[Program],
    settings: HardenSettings,
    budget: int,
    supplied: list[Input],
) -> _ChosenCases:
    """Search for inputs that expose the wrong programs and the mutants, and choose the suite's cases."""
    max_cases = settings.max_cases
    pooled = oracle.run_pooled_inputs()
    large = _large_pairs(corpus, pooled)
    usable = {candidate.input for candidate in (*filter(_is_readable, pooled), *large)}
    if not any(candidate.is_agreed for candidate in pooled):
        return _ChosenCases(large[:max_cases], usable, supplied=Counter(untried=len(supplied)))

    function = corpus.input_format.function
    random = StableRandom(f"building {settings.seed}")
    constants = []
    for program in (*oracle.programs, *wrong):
        constants += PYTHON.constants(program.source)
    domain = InputDomain(oracle, corpus, pooled, constants)
    mutants = make_mutants(oracle.executor, split.panel, oracle.programs, function, random)
    targets = _search_targets(wrong, split.dissenting, mutants, function)
    search = InputSearch(domain, targets, random, is_thorough=True)
    supplied_counts = search.try_supplied(supplied) if supplied else Counter()
    search.run(budget)
    search.retry_slow_targets()

    by_one_reference = choose_cases(search.candidates, max_cases, RiskyFeatures())
    doubts = domain.risky_features(search.candidates)
    search.discount_overflows(doubts.remote)
    eligible = [candidate for candidate in search.candidates if candidate.is_agreed and _is_readable(candidate)]
    kept_for_large = min(len(large), int(LARGE_SHARE * max_cases))
    chosen = search.shrink(choose_cases(eligible, max_cases - kept_for_large, doubts), doubts.all)
    taken = {candidate.input.text for candidate in chosen}
    chosen += [candidate for candidate in large if candidate.input.text not in taken]
    return _ChosenCases(
        chosen[:max_cases], usable, by_one_reference, targets, mutants, domain, search.tried, supplied_counts
    )


def _search_targets(
    wrong: list[Program], dissenting: list[Program], mutants: list[Mutant], function: str | None
) -> list[Target]:
    """The programs that the search tries to expose, each with a bit of its own."""
    targets = [
        *(
            Target(each.program_id, CoverageProgram(each.source, function, with_marks=True), is_known_wrong=True)
            for each in wrong
        ),
        *(Target(each.program_id, CoverageProgram(each.source, function)) for each in dissenting),
        *(mutant.target for mutant in mutants if not mutant.is_held_out),
    ]
    for number, target in enumerate(targets):
        target.bit = 1 << number
    return targets


def _is_readable(candidate: CandidateInput) -> bool:
    return len(candidate.input.text) <= MAX_CHARACTERS


def _large_pairs(corpus: SeedCorpus, pooled: list[CandidateInput]) -> list[CandidateInput]:
    """The pooled pairs that are long, or too much work for the search. The longest comes first."""
    if not corpus.writer.keeps_large_inputs:
        return []
    small = {candidate.input for candidate in pooled if len(candidate.input.text) <= LARGE_CHARACTERS}
    large = [CandidateInput(given, value) for given, value in corpus.vetted.items() if given not in small]
    writable = [candidate for candidate in large if corpus.writer.can_write(candidate.as_case)]
    return sorted(writable, key=lambda candidate: -len(candidate.input.text))
