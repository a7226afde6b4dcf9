"""One task, from its audit to its hardened suite. No held-out program has a say until the suite is frozen."""

from dataclasses import dataclass, field

from msgspec import Struct

from keyvet._cases.plan import Plan
from keyvet._commands.audit_batch import Audited, audit_suites, convene, try_programs
from keyvet._commands.hardening import rows
from keyvet._commands.hardening.freezing import Frozen, freeze, worth_carrying
from keyvet._commands.hardening.mutation import Mutant, decide_fates, make_mutants
from keyvet._commands.hardening.oracle import Oracle, Target
from keyvet._commands.hardening.pool import Pool, gather
from keyvet._commands.hardening.search import Ground, Search
from keyvet._commands.jury import Jury
from keyvet._judge.measure import Verdicts
from keyvet._judge.panel import Split
from keyvet._judge.verdicts import Verdict
from keyvet._read.records import Label, Program, Row, Task
from keyvet._run.bench import Bench
from keyvet._run.sandbox import Sandbox
from keyvet._run.store import Store
from keyvet._run.survey import Surveyed
from keyvet._search.dice import Dice
from keyvet._search.selection import Candidate, Doubts, choose
from keyvet._write.styles import PairsStyle

# Large pairs test speed and overflow, which no small input can, so this share of a suite is kept for them.
LARGE_SHARE, LARGE_CHARACTERS = 0.1, 300
# A script is run afresh for every input, so it gets this share of the budget.
SCRIPT_SHARE = 0.25


class Settings(Struct, frozen=True):
    consensus: bool
    seed: int
    budget: int
    max_cases: int


class HardenBatch(Struct):
    task: Task
    shared_process: bool
    settings: Settings


class Hardened(Struct):
    audited: Audited
    suite: Row
    mutants: list[Row] = []
    # On the held-out programs: the verdicts of the suite, and of one made with a single reference.
    hardened: Verdicts = None
    one_reference: Verdicts = None


@dataclass
class _Built:
    chosen: list[Candidate] = field(default_factory=list)
    on_trust: list[Candidate] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    mutants: list[Mutant] = field(default_factory=list)
    ground: Ground | None = None
    tried: int = 0


def harden_batch(batch: HardenBatch, sandbox: Sandbox, store: Store) -> Hardened:
    task, settings = batch.task, batch.settings
    with Bench(sandbox, store, task) as bench:
        split, jury = convene(bench, settings.consensus)
        audited, repairs = audit_suites(split, jury, batch.shared_process)
        if not split.panel:
            return Hardened(audited, rows.unproven_row(task, split))
        pool = gather(jury, repairs)
        budget = settings.budget if pool.form.function else int(SCRIPT_SHARE * settings.budget)
        others = _sound_others(jury, split, audited.task["notes"])
        wrong = [program for program in split.build if program.label is Label.WRONG]
        oracle = Oracle(bench, pool, [*split.panel, *others])
        built = _build(oracle, pool, split, wrong, settings, budget)
        frozen, missed = _frozen(jury, pool, others, wrong, built.chosen, settings.max_cases)
        if built.ground:
            dice = Dice(f"deciding {settings.seed}")
            decide_fates(built.mutants, built.ground, list(frozen.cases), budget, dice)
        trusting = bench.plan(pool.style.write(built.on_trust).suite) if built.on_trust else frozen.plan
        verdicts, _ = try_programs(bench, split.held_out, [frozen.plan, trusting], batch.shared_process)
        held_out = zip(split.held_out, verdicts[frozen.plan] or (), strict=False)
        passing = [program for program, verdict in held_out if program.label is Label.WRONG and verdict is Verdict.PASS]
        suite = rows.suite_row(task, frozen, jury, built.tried) | {
            "survivors": rows.survivors(pool.form, built.mutants, built.targets, missed, passing),
            "disputed": rows.disputed(pool.form, oracle),
        }
        mutants = [rows.mutant_row(task, mutant) for mutant in built.mutants]
        return Hardened(audited, suite, mutants, verdicts[frozen.plan], verdicts[trusting])


def _sound_others(jury: Jury, split: Split, notes: list[str]) -> list[Program]:
    """The correct programs beyond the panel, but for any that cannot load: it could agree on nothing."""
    others = [*split.agreeing, *(program for program in split.build if program.label is Label.CORRECT)]
    broken = [program for program in others if not jury.bench.loads(program.source)]
    notes += [f"{program.program_id} is labelled correct, but does not load" for program in broken]
    return [program for program in others if program not in broken]


def _build(oracle: Oracle, pool: Pool, split: Split, wrong: list[Program], settings: Settings, budget: int) -> _Built:
    pooled = oracle.try_pool()
    large = _large_pairs(pool, settings.max_cases)
    if not any(each.is_agreed for each in pooled):
        return _Built(large)
    function, dice = pool.form.function, Dice(f"building {settings.seed}")
    ground = Ground(oracle, pool, pooled, [program.source for program in (*oracle.programs, *wrong)])
    mutants = make_mutants(split.panel, oracle.programs, function, dice)
    targets = [
        *(Target(each.program_id, Surveyed(each.source, function, with_marks=True), is_known=True) for each in wrong),
        *(Target(each.program_id, Surveyed(each.source, function)) for each in split.dissenting),
        *(mutant.target for mutant in mutants if not mutant.is_held_out),
    ]
    for number, target in enumerate(targets):
        target.bit = 1 << number
    search = Search(ground, targets, dice, is_thorough=True)
    search.run(budget)
    search.settle_the_slow()
    on_trust = choose(search.candidates, settings.max_cases, Doubts())
    doubts = ground.doubts(search.candidates)
    fit = [each for each in search.candidates if each.is_agreed and len(each.input.text) <= LARGE_CHARACTERS * 4]
    chosen = search.shrink(choose(fit, settings.max_cases - len(large), doubts), doubts.all)
    chosen = list({each.input.text: each for each in (*chosen, *large)}.values())
    return _Built(chosen, on_trust, targets, mutants, ground, search.tried)


def _large_pairs(pool: Pool, max_cases: int) -> list[Candidate]:
    if not isinstance(pool.style, PairsStyle):
        return []
    large = [Candidate(given, value) for given, value in pool.vetted.items() if len(given.text) > LARGE_CHARACTERS]
    large.sort(key=lambda each: -len(each.input.text))
    return list(filter(pool.style.can_write, large))[: int(LARGE_SHARE * max_cases)]


def _frozen(
    jury: Jury, pool: Pool, others: list[Program], wrong: list[Program], chosen: list[Candidate], max_cases: int
) -> tuple[Frozen, list[Program]]:
    """Also gives the wrong programs of the build side that pass it."""
    frozen = freeze(jury, pool, others, chosen, None)
    missed = _passing(jury.bench, wrong, frozen.plan)
    if carried := worth_carrying(jury, pool, frozen, others, missed):
        is_varied = len({case.expected for case in frozen.cases}) > 1
        room = max(0, max_cases - len(carried.cases)) if is_varied else 0
        frozen = freeze(jury, pool, others, list(frozen.cases)[:room], carried)
        missed = _passing(jury.bench, wrong, frozen.plan)
    return frozen, missed


def _passing(bench: Bench, programs: list[Program], plan: Plan) -> list[Program]:
    verdicts = try_programs(bench, programs, [plan], False)[0][plan] or [Verdict.NONE] * len(programs)
    return [program for program, verdict in zip(programs, verdicts, strict=True) if verdict is not Verdict.FAIL]
