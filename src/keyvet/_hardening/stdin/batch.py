"""A worker's part of hardening one task that reads standard input, from its audit to its measured suite."""

from functools import cache

from msgspec import msgpack

from keyvet._audit.batch import AuditBatchResult, try_programs
from keyvet._audit.measurement import Verdicts
from keyvet._audit.panel import Panel
from keyvet._audit.split import Split
from keyvet._audit.vetting import VettedSuite
from keyvet._core.cache import Cache, CacheBucket
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST
from keyvet._core.tasks import MODEL_WRITTEN, FileCases, Label, Pairs, Program, Task
from keyvet._core.texts import digest_of
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict
from keyvet._hardening import rows
from keyvet._hardening.messages import HardenBatch, HardenBatchResult, NewTest
from keyvet._hardening.stdin import limits, report
from keyvet._hardening.stdin.budget import Budget, Timings
from keyvet._hardening.stdin.building import NewCases, SuiteBuilder
from keyvet._hardening.stdin.cases import Case
from keyvet._hardening.stdin.gates import Gates, has_nan
from keyvet._hardening.stdin.suites import OwnSuite, own_suite
from keyvet._hardening.stdin.supplied import advisers_among
from keyvet._languages.caching import bucket_for
from keyvet._languages.toolchains.language import ToolchainLanguage
from keyvet._reporting.rows import HardenedSuite
from keyvet._sandbox.sandbox import Sandbox

# A row may have hundreds of correct programs, of which this many confirm each input. A package's all do.
MAX_CONFIRMING = 5
# Times that differ by less than this are taken to be the same, in choosing the lead.
TIME_STEP = 0.05
_TIMINGS_KEY = b"timings"


def reads_stdin(task: Task) -> bool:
    """Whether a task's programs read standard input, going by most of its suites."""
    if task.package or not task.suites:
        return bool(task.package) or not task.entry_point
    return 2 * sum(suite.is_for_scripts for suite in task.suites) >= len(task.suites)


def harden_stdin_task(
    batch: HardenBatch,
    split: Split,
    panel: Panel,
    repairs: dict[Plan, list[VettedSuite]],
    audit: AuditBatchResult,
    sandbox: Sandbox,
    store: Cache,
) -> HardenBatchResult:
    task = batch.task
    suite = own_suite(panel, repairs)
    if not (suite.vetted.status.is_usable and suite.plan.cases):
        return HardenBatchResult(audit, rows.row_without_tests(task, suite.vetted, panel))
    bucket = _bucket_of_timings(batch, sandbox, store)
    stored = bucket.get(_TIMINGS_KEY)
    recorded = msgpack.decode(stored, type=Timings) if stored and batch.timings is None else batch.timings
    budget = Budget(batch.settings.max_seconds, recorded)

    own = suite.cases()
    gates = _gates(batch, split, suite, own, budget, sandbox, audit.task.notes)
    wrong = [program for program in split.build if program.label is Label.WRONG]
    passing = _passing(panel.executor, wrong, suite.plan)
    new = SuiteBuilder(gates, own, passing, batch.settings).build(batch.supplied)
    whole = suite.with_new(new.cases)
    plan = panel.executor.plan(whole)
    row = report.suite_row(plan, panel, gates, own, new)
    result = HardenBatchResult(audit, row, [report.mutant_row(task, mutant) for mutant in new.mutants])
    if isinstance(whole, FileCases):
        task = _state_time_limits(row, gates, whole, sandbox, store)
        _add_test_files(result, gates, whole)
    with Executor(sandbox, store, task, panel.executor.reference) as executor:
        _measure(result, executor, whole, split, passing, gates, new)
    bucket.put(_TIMINGS_KEY, msgpack.encode(budget.timings))
    return result


def _bucket_of_timings(batch: HardenBatch, sandbox: Sandbox, store: Cache) -> CacheBucket:
    """Where a finished search leaves its timings, so that a run which is resumed makes the same suite again."""
    everything = msgpack.encode((batch.task, batch.settings, batch.trust, batch.supplied)).hex()
    return bucket_for(store, sandbox, everything, "search", FIRST, 0, None)


def _passing(executor: Executor, programs: list[Program], plan: Plan) -> list[Program]:
    verdicts = try_programs(executor, programs, [plan], may_share=False)[0][plan] or []
    return [program for program, verdict in zip(programs, verdicts, strict=False) if verdict is Verdict.PASS]


def _gates(
    batch: HardenBatch,
    split: Split,
    suite: OwnSuite,
    own: list[Case],
    budget: Budget,
    sandbox: Sandbox,
    notes: list[str],
) -> Gates:
    task, executor = batch.task, suite.executor
    others = [*split.agreeing, *(program for program in split.build if program.label is Label.CORRECT)]
    held_out = []
    if task.package:
        held_out = _passing(executor, [each for each in split.held_out if each.label is Label.CORRECT], suite.plan)
    else:
        others = others[: MAX_CONFIRMING - len(split.panel)]
    programs = [*split.panel, *_passing(executor, others, suite.plan)]

    def seconds_of(program: Program) -> float:
        language = executor.language_of(program.code)
        startup = language.toolchain.startup_seconds if isinstance(language, ToolchainLanguage) else 0.0
        return startup + executor.slowest_case(program.code, suite.plan)

    def cost(program: Program) -> tuple[float, float]:
        steps = budget.decide(f"time of {program.program_id}", lambda: seconds_of(program) // TIME_STEP)
        return steps, executor.language_of(program.code).slowness

    programs.sort(key=cost)
    allowed = {program: limits.allowed_seconds(program, suite, sandbox.limits) for program in (*programs, *held_out)}
    is_trusted = bool(task.validators or (task.validator and not task.validator.startswith(MODEL_WRITTEN)))
    has_validator = is_trusted and executor.validator.approves(min(own, key=lambda case: case.size).request)
    usual = {program: limits.OWN_TIME_MARGIN * seconds_of(program) for program in allowed}
    advisers = advisers_among(batch.supplied, own, executor, notes)
    prints_nan = any(has_nan(case.answer) for case in own)
    return Gates(suite, budget, programs, held_out, allowed, usual, has_validator, advisers, prints_nan)


def _state_time_limits(row: HardenedSuite, gates: Gates, whole: FileCases, sandbox: Sandbox, store: Cache) -> Task:
    """Give a package's row its time limits. The result is the task with those stated."""
    own_executor = gates.suite.executor
    task = own_executor.task

    @cache
    def derived() -> tuple[float, dict[str, float]]:
        if limits.has_fixed_limit(task):
            return own_executor.time_limits(gates.suite.plan)
        with Executor(sandbox, store, limits.with_safe_margin(task, [*gates.programs, *gates.held_out])) as executor:
            return executor.time_limits(executor.plan(whole))

    limit = gates.budget.decide("limit", lambda: derived()[0])
    if not limit:
        return task
    row.time_limit = limit
    row.time_limits = {
        name: gates.budget.decide(f"limit for {name}", lambda name=name: derived()[1][name])  # type: ignore[misc]
        for name in own_executor.time_limits(gates.suite.plan)[1]
    }
    return limits.with_stated_limits(task, limit, row.time_limits)


def _add_test_files(result: HardenBatchResult, gates: Gates, whole: FileCases) -> None:
    texts = gates.suite.executor.texts
    listed = list(result.audit.suites[0].row.test_files or ())
    for file in whole.cases[len(listed) :]:
        digests = {"input_sha256": digest_of(file.given.stdin), "answer_sha256": digest_of(file.answer)}
        listed.append({"name": file.name, **digests})
        result.new_tests.append(NewTest(file.name, texts.read(file.given.stdin), texts.read(file.answer)))
    result.suite.test_files = listed


def _measure(
    result: HardenBatchResult,
    executor: Executor,
    whole: Pairs | FileCases,
    split: Split,
    passing: list[Program],
    gates: Gates,
    new: NewCases,
) -> None:
    """Run the held-out programs on the frozen suite, and list the wrong programs that pass it."""
    plan = executor.plan(whole)
    verdicts: Verdicts = try_programs(executor, split.held_out, [plan], may_share=False)[0][plan]
    graded = list(zip(split.held_out, verdicts or (), strict=False))
    if verdicts is not None:
        result.hardened = [Verdict.FAIL if program in gates.rejected else verdict for program, verdict in graded]
    result.one_reference = result.hardened
    result.is_slow = [limits.is_slow(program) for program in split.held_out]
    missed = [each for each, verdict in graded if each.label is Label.WRONG and verdict is Verdict.PASS]
    result.suite.survivors += [
        *(report.surviving_program(program, "build", new) for program in _passing(executor, passing, plan)),
        *(report.surviving_program(program, "held_out", new) for program in missed),
    ]
