"""One task, from its audit to its hardened suite. No held-out program has a say until the suite is frozen."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec import Struct

from keyvet._audit.batch import Audited, audit_suites, convene, try_programs
from keyvet._audit.measure import Verdicts
from keyvet._audit.panel import Panel, Trust
from keyvet._audit.split import Split
from keyvet._core.cache import Cache
from keyvet._core.tasks import Label, Program, Row, Suite, Task
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict
from keyvet._generation.inputs import Input, Origin
from keyvet._generation.selection import Candidate, Doubts, choose
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening import rows
from keyvet._hardening.freezing import Freezer
from keyvet._hardening.ground import InputDomain
from keyvet._hardening.mutation import Mutant, decide_fates, make_mutants, run_survivors
from keyvet._hardening.oracle import Oracle, Target
from keyvet._hardening.pool import SeedCorpus, gather
from keyvet._hardening.search import Search
from keyvet._hardening.supplied import FATES, inputs_in
from keyvet._languages.coverage import Surveyed
from keyvet._sandbox.sandbox import Sandbox

# Large pairs test speed and overflow, which no small input can, so this share of a suite is kept for them.
LARGE_SHARE, LARGE_CHARACTERS = 0.1, 300
# A longer input would make a suite hard to read.
MAX_CHARACTERS = 1200
# A script is run afresh for every input, so it gets this share of the budget.
SCRIPT_SHARE = 0.25


class Settings(Struct, frozen=True):
    consensus: bool
    seed: int
    budget: int
    max_cases: int
    trust_reference: bool


class HardenBatch(Struct):
    task: Task
    shared_process: bool
    settings: Settings
    trust: Trust
    supplied: list[Suite] = []


class Hardened(Struct):
    audited: Audited
    suite: Row
    mutants: list[Row] = []
    # On the held-out programs: the verdicts of the suite, and of one made with a single reference.
    hardened: Verdicts = None
    one_reference: Verdicts = None


@dataclass
class _Built:
    chosen: list[Candidate]
    # The pooled inputs that can be cases.
    usable: set[Input]
    on_trust: list[Candidate] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    mutants: list[Mutant] = field(default_factory=list)
    ground: InputDomain | None = None
    tried: int = 0
    supplied: Counter[str] = field(default_factory=Counter)


def harden_batch(batch: HardenBatch, sandbox: Sandbox, cache: Cache) -> Hardened:
    task, settings = batch.task, batch.settings
    with Executor(sandbox, cache, task) as executor:
        split, jury = convene(executor, settings.consensus, batch.trust)
        audited, repairs = audit_suites(split, jury, batch.shared_process)
        if not split.panel:
            return Hardened(audited, rows.unproven_row(task, split.consensus or "no trusted program could be run"))
        misfits = {plan: jury.misfit(plan) for plan in repairs}
        if misfits and all(misfits.values()):  # new cases would come from programs that the key speaks against
            plan, why = next(iter(misfits.items()))
            return Hardened(audited, rows.unproven_row(task, why or "", plan))
        pool = gather(jury, repairs)
        budget = settings.budget if pool.form.function else int(SCRIPT_SHARE * settings.budget)
        others = _sound_others(jury, split, audited.task["notes"])
        wrong = [program for program in split.build if program.label is Label.WRONG]
        oracle = Oracle(executor, pool, [*split.panel, *others])
        supplied = [*inputs_in(batch.supplied, task, pool.form, split.panel[0])]
        built = _build(oracle, pool, split, wrong, settings, budget, [*filter(None, supplied)])
        freezer = Freezer(jury, pool, others, wrong, settings.max_cases)
        frozen = freezer.finish(built.chosen, pool.irreplaceable(built.usable))
        if built.ground:
            dice = StableRandom(f"deciding {settings.seed}")
            decide_fates(built.mutants, built.ground, frozen, budget, dice)
            run_survivors(built.mutants, executor, frozen)
        trusting = executor.plan(pool.write(built.on_trust, frozen.carried).suite) if built.on_trust else frozen.plan
        verdicts, _ = try_programs(executor, split.held_out, [frozen.plan, trusting], batch.shared_process)
        held_out = zip(split.held_out, verdicts[frozen.plan] or (), strict=False)
        passing = [program for program, verdict in held_out if program.label is Label.WRONG and verdict is Verdict.PASS]
        suite = rows.suite_row(task, frozen, jury, built.tried) | {
            "survivors": rows.survivors(pool.form, built.mutants, built.targets, freezer.missed_by(frozen), passing),
            "disputed": rows.disputed(pool.form, oracle),
        }
        if batch.supplied:
            chosen = sum(case.input.origin is Origin.SUPPLIED for case in frozen.cases)
            fates = built.supplied + Counter(given=len(supplied), unfit=supplied.count(None), chosen=chosen)
            suite["supplied"] = {fate: fates[fate] for fate in FATES}
        mutants = [rows.mutant_row(task, mutant) for mutant in built.mutants]
        return Hardened(audited, suite, mutants, verdicts[frozen.plan], verdicts[trusting])


def _sound_others(jury: Panel, split: Split, notes: list[str]) -> list[Program]:
    """The correct programs beyond the panel, but for any that cannot load: it could agree on nothing."""
    others = [*split.agreeing, *(program for program in split.build if program.label is Label.CORRECT)]
    broken = [program for program in others if not jury.executor.loads(program.source)]
    notes += [f"{program.program_id} is labelled correct, but does not load" for program in broken]
    return [program for program in others if program not in broken]


def _build(
    oracle: Oracle,
    pool: SeedCorpus,
    split: Split,
    wrong: list[Program],
    settings: Settings,
    budget: int,
    supplied: list[Input],
) -> _Built:
    pooled = oracle.try_pool()
    most, large = settings.max_cases, _large_pairs(pool, pooled)
    usable = {each.input for each in (*filter(_is_readable, pooled), *large)}
    if not any(each.is_agreed for each in pooled):
        return _Built(large[:most], usable, supplied=Counter(untried=len(supplied)))
    function, dice = pool.form.function, StableRandom(f"building {settings.seed}")
    language = oracle.executor.language
    constants = [value for program in (*oracle.programs, *wrong) for value in language.constants(program.source)]
    ground = InputDomain(oracle, pool, pooled, constants)
    mutants = make_mutants(oracle.executor, split.panel, oracle.programs, function, dice)
    targets = [
        *(Target(each.program_id, Surveyed(each.source, function, with_marks=True), is_known=True) for each in wrong),
        *(Target(each.program_id, Surveyed(each.source, function)) for each in split.dissenting),
        *(mutant.target for mutant in mutants if not mutant.is_held_out),
    ]
    for number, target in enumerate(targets):
        target.bit = 1 << number
    search = Search(ground, targets, dice, is_thorough=True)
    fates = search.offer(supplied) if supplied else Counter()
    search.run(budget)
    search.settle_the_slow()
    on_trust = choose(search.candidates, most, Doubts())
    doubts = ground.doubts(search.candidates)
    search.discount_overflows(doubts.remote)
    fit = [each for each in search.candidates if each.is_agreed and _is_readable(each)]
    chosen = search.shrink(choose(fit, most - min(len(large), int(LARGE_SHARE * most)), doubts), doubts.all)
    taken = {each.input.text for each in chosen}
    chosen += [each for each in large if each.input.text not in taken]
    return _Built(chosen[:most], usable, on_trust, targets, mutants, ground, search.tried, fates)


def _is_readable(candidate: Candidate) -> bool:
    return len(candidate.input.text) <= MAX_CHARACTERS


def _large_pairs(pool: SeedCorpus, pooled: list[Candidate]) -> list[Candidate]:
    """Those that are long, or too much work for the search; the longest first."""
    if not pool.writer.keeps_large_inputs:
        return []
    small = {each.input for each in pooled if len(each.input.text) <= LARGE_CHARACTERS}
    large = [Candidate(given, value) for given, value in pool.vetted.items() if given not in small]
    return sorted(
        (each for each in large if pool.writer.can_write(each.as_case)), key=lambda each: -len(each.input.text)
    )
