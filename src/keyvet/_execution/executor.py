"""The executor, through which every command runs suites on programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Self

from msgspec.structs import replace

from keyvet._core.cache import Cache
from keyvet._core.limits import MAX_SCALE, REFERENCE_SCALE, scale_for_reference, scale_for_stated_limit
from keyvet._core.observations import CANNOT_BE_RUN, Ending, Outcome, OutcomeKind, Run, has_failed
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, RunOptions, Variant
from keyvet._core.tasks import PYTHON_NAME, Code, FileCases, Pairs, Suite, Task
from keyvet._execution.checkers import InputValidator, ProgramChecker
from keyvet._execution.decisions import Decisions
from keyvet._execution.judges import HURRIED_SCALE, CommandChecker, JudgeProgram, PairsChecker
from keyvet._execution.python import PythonExecutor
from keyvet._execution.reference import Assessment, ReferenceCheck, RunMethod, can_run, find_suite_fault
from keyvet._execution.runtimes import Runtimes
from keyvet._execution.stdin import StdinExecutor
from keyvet._execution.tables import MIN_AHEAD, Guards, run_table
from keyvet._execution.time_limits import TimeLimits
from keyvet._languages.package_tests.default_validator import DefaultValidator
from keyvet._languages.package_tests.plan import MAX_SAMPLES, PackagePlan
from keyvet._languages.pairs.examples import examples_in
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.protocols import Language, TextChecker, Trace
from keyvet._languages.python.examples import example_suite
from keyvet._languages.python.language import PYTHON
from keyvet._languages.python.prompt import CONTRACT_FUNCTION
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.responders import ConstantResponder
from keyvet._languages.python.suites.plan import PythonPlan, plan_suite
from keyvet._sandbox.sandbox import Sandbox

MAX_TRIAL_INPUTS = 5
# For an untrusted program that is run past its failures. An endless loop would cost a time limit for every case.
MAX_STOPS = 10
_ONLY_PYTHON = "the suite calls functions, which only a Python program has"


class Executor:
    """Runs suites on the programs of one task, and gives a `Run` for each.

    Every command runs tasks through this class. Make one for a task, enter it, call `plan` on each suite, and then
    `grade` or `trace` programs on the plans. Whatever it observes is cached, so asking again costs little.

    There are several ways to run a suite. They differ in speed and safety, and are meant to give the same result. The
    executor takes the first of these that fits:

    1. Standard inputs, from pairs or from a package, go to `StdinExecutor`, which starts the program afresh for each.
       This is the only way that works for every language. The rest are `PythonExecutor`'s.
    2. A suite that is a table of calls and expected values needs no process of its own. The host sends the calls to the
       program's process, and compares the results.
    3. Any other suite runs in a second process, and the host relays its calls. The program still cannot read it.
    4. A suite that works only beside the program, as one that patches it does, runs with it in one shared process. A
       program could cheat there, so this is for trusted programs, and for others only if the caller says `may_share`.

    `reference` is a trusted program. `ReferenceCheck` tries it on a suite to learn whether the last way is
    needed, so a graded program never has a say in that. The reference also sets the time limits: when a program runs
    out of time, the reference is timed, and if it is slow too the program runs again with more. An audit sets
    `reference` only after it has tried some programs. Packages and other languages have a contest's `TimeLimits`.

    With `leaves_spares`, processes in which nothing can have left a trace stay with the sandbox, for the next task.
    """

    def __init__(
        self, sandbox: Sandbox, cache: Cache, task: Task, reference: Code | None = None, *, leaves_spares: bool = False
    ) -> None:
        self.task = task
        self._leaves_spares = leaves_spares
        self.reference = reference
        self.runtimes = Runtimes(task)
        self._sandbox = sandbox
        self._cache = cache
        self.texts = cache.texts
        self._grading_options = RunOptions(sandbox.limits)
        self._verdict_options = RunOptions(sandbox.limits, takes_any_failure=True)
        # Runs Python programs with coverage, for a search or a consensus.
        self.coverage = PYTHON.coverage(sandbox, cache)
        self._stdin = StdinExecutor(task, self.runtimes, sandbox, cache)
        self._python = PythonExecutor(sandbox, cache, task)
        self._time_limits = TimeLimits(task, sandbox.limits, self.runtimes, self._stdin.slowest_case)
        checkers, validators = (
            [JudgeProgram(judge, self.runtimes, sandbox, cache) for judge in judges]
            for judges in (task.checkers, task.validators)
        )
        self._judges = [*checkers, *validators]
        self._judge_scale = MAX_SCALE
        self.text_checker: TextChecker = CommandChecker(checkers) if checkers else DefaultValidator(cache.texts)
        self.decisions = Decisions(task)
        self.validator = InputValidator(task, self._consult, lambda: self._python_reference, validators, self.decisions)
        self._plans: dict[object, Plan] = {}
        self._scales: dict[Plan, int] = {}
        self._suite_faults: dict[Plan, Run | None] = {}
        self._latest_check: ReferenceCheck | None = None
        self._min_scale = scale_for_stated_limit(task.rules, sandbox.limits)
        self._reference_scale = max(self._min_scale, REFERENCE_SCALE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends its processes and forgets every program. The plans stay, so an executor may be entered again."""
        self.coverage.close()
        self._python.close()
        self._stdin.close()
        for judge in self._judges:
            judge.close()
        if not self._leaves_spares:
            self._sandbox.close_kept()
        self._cache.forget_texts()

    def language_of(self, code: Code) -> Language:
        return self.runtimes.language_of(code)

    def plan(self, suite: Suite | Pairs | FileCases | str) -> Plan:
        """The plan of a suite, or of its bare pairs, tests or source. Equal suites get the same plan."""
        if isinstance(suite, Suite):
            suite = suite.files or suite.pairs or suite.test
        if isinstance(suite, FileCases):
            if suite not in self._plans:
                self._plans[suite] = self._plan_files(suite)
            return self._plans[suite]
        if isinstance(suite, str):
            if suite not in self._plans:
                self._plans[suite] = plan_suite(suite, self.task)
            return self._plans[suite]
        key = (suite.fn_name, tuple(suite.inputs), tuple(suite.outputs or ()))
        if key not in self._plans:
            self._plans[key] = self._plan_pairs(suite)
        return self._plans[key]

    @cached_property
    def examples(self) -> Plan:
        """The examples in the task's text, as a suite."""
        if self.task.entry_point:
            return self.plan(example_suite(self.task))
        return self.plan(examples_in(self.task.prompt))

    def checker_for(self, function: str | None) -> ProgramChecker | PairsChecker | None:
        """The task's own checker, if it has one, for pairs that call `function` or else give standard input."""
        package = self.task.package
        if function is None and (self.task.checkers or package):
            return PairsChecker(self.text_checker, package.checker_arguments if package else ())
        if not self.task.checker:
            return None
        return ProgramChecker(self.task, function, self._consult)

    def load(self, code: Code) -> Outcome:
        """The outcome of loading a trusted program, which is given a reference's time to do so."""
        missing = self.language_of(code).facts(code.source).missing_library
        if missing:
            return Outcome(OutcomeKind.CRASHED, f"needs the missing module {missing}".encode())
        inputs = self._trial_inputs()
        if inputs is not None:
            return self._stdin.load(code, inputs, self._options_for_trusted(code))
        if code.language != PYTHON_NAME:
            return Outcome(OutcomeKind.CRASHED, f"{CANNOT_BE_RUN}{_ONLY_PYTHON}".encode())
        return self._python.load(code.source, self._min_scale, self._reference_scale)

    def loads(self, code: Code) -> bool:
        return self.load(code).kind is OutcomeKind.RETURNED

    def settle_time_limits(self, plan: Plan) -> None:
        """Time the accepted programs now, where they would have to run anyway. That spares slow programs a try."""
        if plan.is_for_scripts and not plan.unsupported:
            self._time_limits.settle(plan, self._timed)

    def time_limits(self, plan: Plan) -> tuple[float, dict[str, float]]:
        """A package's time limit as one number, or 0 if nothing sets one, and the limit for each language."""
        self._time_limits.settle(plan, self._timed)
        languages = self.runtimes.languages
        by_language = {
            name: self._time_limits.for_language(languages.get(name), plan)
            for name in sorted((PYTHON_NAME, *languages.toolchains))
        }
        return self._time_limits.for_all_languages(plan), by_language

    def grade(self, code: Code, plan: Plan, may_share: bool = False, *, only_verdict: bool = False) -> Run:
        """Run the suite as it is written, up to its first failure. For `only_verdict`, a later failure may do."""
        if not can_run(code, plan):
            return Run(Ending.UNSUPPORTED, error=_ONLY_PYTHON)
        if plan.table is None:
            run = self._run_for_every_program(plan)
            if run:
                return run
        options = self._verdict_options if only_verdict else self._grading_options
        return self._reference_check.run_graded(code, FIRST, plan, options, may_share)

    def grade_trusted(self, code: Code, plan: Plan) -> Run:
        """As `grade`, on a trusted program, which may share the suite's process."""
        run = self._reference_check.run_trusted(code, FIRST, plan, self._grading_options).run
        fault = self._suite_fault(plan, run)
        if fault:
            return replace(fault, steps=run.steps)
        return run

    def grade_fully(
        self, code: Code, plan: Plan, may_share: bool, removed: frozenset[int] = frozenset(), max_stops: int = MAX_STOPS
    ) -> Run:
        """Run the suite without the `removed` steps, and carry on after each failure."""
        if not can_run(code, plan):
            return Run(Ending.UNSUPPORTED, error=_ONLY_PYTHON)
        options = RunOptions(self._sandbox.limits, keep_going=True, removed=removed, max_stops=max_stops)
        return self._reference_check.run_graded(code, FIRST, plan, options, may_share)

    def assess(self, plan: Plan) -> Assessment:
        """Whether and how programs can be judged on the suite. No graded program has a say in it."""
        return self._reference_check.assess(plan)

    def needs_reference(self, plan: Plan) -> bool:
        """Whether it takes the reference's run to know that programs can be judged separately on the suite."""
        return self._reference_check.is_needed_for(plan)

    def grade_all(
        self, programs: list[Code], plans: list[Plan], may_share: bool, *, only_verdicts: bool = False
    ) -> list[dict[Plan, Run]]:
        """Grade each program on every suite, in the order that starts fewest processes."""
        calling_plans = [plan for plan in plans if not plan.is_for_scripts]
        first_requests = _first_requests(calling_plans)
        if calling_plans:
            self._python.compile_ahead([code.source for code in programs if code.language == PYTHON_NAME])
        runs = []
        for code in programs:
            if calling_plans and code.language == PYTHON_NAME:
                self._python.expect(code.source, first_requests)
            runs.append({plan: self.grade(code, plan, may_share, only_verdict=only_verdicts) for plan in plans})
            self._python.forget(code.source)
            self._stdin.forget(code)
        return runs

    def trace(self, code: Code, plan: Plan, removed: frozenset[int], variant: Variant) -> Run:
        """Run a trusted program on every step but the `removed` ones, and record them all.

        If the suite proves not to be runnable here, its plan is marked as unsupported.
        """
        options = RunOptions(
            self._sandbox.limits,
            keep_going=True,
            removed=removed,
            rerun=variant.rerun,
            seconds_ahead=variant.seconds_ahead,
        )
        if not self.reference:  # then no program is trusted yet
            return self._reference_check.run_graded(code, variant, plan, options, may_share=True)
        runs = self._reference_check.run_trusted(code, variant, plan, options)
        if code == self.reference and variant == FIRST and not (removed or plan.unsupported):
            plan.unsupported = self._reference_check.obstacle_in(plan, runs)
        return runs.run

    def record(self, code: Code, plan: PythonPlan) -> bytes:
        """What a suite does to a trusted Python program, with the values in any linked lists and trees."""
        options = RunOptions(self._sandbox.limits, self._reference_scale, keep_going=True)
        return self._python.record(code.source, plan, options)

    def observe(self, code: Code, request: bytes, seconds: float, variant: Variant = FIRST) -> Outcome:
        """What a program does on one standard input, within this time."""
        return self._stdin.observe(code, request, seconds, variant)

    def build(self, code: Code) -> Outcome:
        return self._stdin.observe(code, None, self._sandbox.limits.cpu_seconds, FIRST)

    def forget(self, code: Code) -> None:
        self._stdin.forget(code)

    def can_trace(self, code: Code) -> bool:
        return self._stdin.tracer(code) is not None

    def trace_input(self, code: Code, request: bytes, seconds: float) -> Trace | None:
        """The coverage of a program on one standard input, if it ends well within this time."""
        return self._stdin.trace(code, request, seconds)

    def slowest_case(self, code: Code, plan: Plan) -> float:
        """The longest that a trusted program takes on one of a suite's standard inputs."""
        return self._stdin.slowest_case(code, plan, self._time_limits.for_trusted(code)) or 0.0

    @contextmanager
    def hurrying_judges(self) -> Iterator[None]:
        """Give the task's checkers and validators only a few seconds for each question, as a search must."""
        self._hurry_judges(True)
        try:
            yield
        finally:
            self._hurry_judges(False)

    def _hurry_judges(self, is_hurried: bool) -> None:
        self._judge_scale = HURRIED_SCALE if is_hurried else MAX_SCALE
        for judge in self._judges:
            judge.is_hurried = is_hurried

    def validator_from(self, source: str) -> InputValidator:
        """A validator from elsewhere, to be asked beside the task's own."""
        return InputValidator(replace(self.task, validator=source, contract=""), self._consult, str, [], self.decisions)

    def ask_all(self, source: str, requests: list[bytes]) -> list[Outcome]:
        """A trusted Python program's answers, from one process. One that does not load gives that for each."""
        return self._python.ask_all(source, requests)

    def grade_constant(self, value: bytes, plan: Plan) -> Run:
        """As `grade`, on a program that always returns the encoded value."""
        if plan.table is not None:
            run = run_table(plan, ConstantResponder(value), self._grading_options)
            if run:
                return run
        assert isinstance(plan, PythonPlan)  # the host can judge any value that is a copy against pairs
        return self._python.run_constant(value, plan, self._grading_options)

    def _plan_pairs(self, suite: Pairs) -> PairsPlan:
        checker = self.checker_for(suite.fn_name)
        plan = PairsPlan(suite, self.task, checker)
        if suite.outputs is None:
            plan.expect(self._reference_outputs(plan))
        if checker:
            samples = [(suite.inputs[entry.step], entry.encoded or b"") for entry in plan.graded_entries[:MAX_SAMPLES]]
            plan.unsupported = checker.fault(samples)
        if plan.is_for_scripts and self.task.rules.not_by_output:
            plan.unsupported = self.task.rules.not_by_output
        elif suite.inputs and not plan.graded_entries:
            plan.unsupported = "its expected values come from a reference, and none could be run"
        return plan

    def _plan_files(self, suite: FileCases) -> PackagePlan:
        plan = PackagePlan(suite, self.text_checker, bool(self.task.checkers), self._cache.texts)
        if self.task.rules.not_by_output:
            plan.unsupported = self.task.rules.not_by_output
        return plan

    def _reference_outputs(self, plan: PairsPlan) -> list[bytes | None]:
        if not (self.reference and can_run(self.reference, plan)):
            return [None] * len(plan.table)
        if plan.is_for_scripts:
            return self._stdin.outputs(self.reference, plan, self._options_for_trusted(self.reference))
        return self._python.outputs(self.reference.source, plan, self._reference_scale)

    def _trial_inputs(self) -> list[bytes] | None:
        """The requests on which a script is tried. None if the task's programs are not scripts."""
        suite = next((suite for suite in self.task.suites if suite.is_for_scripts), None)
        if suite and suite.files:
            return [entry.request for entry in (self.plan(suite).table or [])[:MAX_TRIAL_INPUTS]]
        pairs = suite.pairs if suite else None
        if not (self.task.suites or self.task.entry_point):
            pairs = examples_in(self.task.prompt)
        if pairs is None:
            return None
        return list(map(requests.for_stdin, pairs.inputs[:MAX_TRIAL_INPUTS]))

    def _options_for_trusted(self, code: Code) -> RunOptions:
        time_limit = self._time_limits.for_trusted(code) if self._time_limits.governs(code) else 0.0
        return RunOptions(self._sandbox.limits, self._reference_scale, time_limit=time_limit)

    @property
    def _python_reference(self) -> str:
        if self.reference and self.reference.language == PYTHON_NAME:
            return self.reference.source
        return ""

    @property
    def _timed(self) -> list[Code]:
        """The programs whose times set a contest's time limit. If the task has none, the reference may stand in."""
        return self.task.timed or list(filter(None, [self.reference]))

    @property
    def _reference_check(self) -> ReferenceCheck:
        """The check for the present reference. What was learnt with an earlier one is dropped."""
        if self._latest_check is None or self._latest_check.reference != self.reference:
            self._latest_check = ReferenceCheck(
                self.task.prompt,
                self.reference,
                self._grading_options,
                partial(self._run_with_scaled_limits, self._run_separately),
                partial(self._run_with_scaled_limits, self._run_shared),
            )
        return self._latest_check

    def _run_for_every_program(self, plan: Plan) -> Run | None:
        """The run that stands for every program's, if the suite is broken or the reference reaches no case of it."""
        if not (self.needs_reference(plan) or self._suite_fault(plan, None)):
            return None
        assessment = self.assess(plan)
        if assessment.obstacle:
            return None
        run = assessment.run
        if run and run.ending is Ending.PASSED and not run.cases_run:
            return Run(Ending.SKIPPED, error="the task's reference reaches none of the suite's cases")
        return self._suite_fault(plan, run)

    def _suite_fault(self, plan: Plan, trusted: Run | None) -> Run | None:
        """The run that stands for every program's, if the suite is broken in itself. A trusted pass shows it is not."""
        if not isinstance(plan, PythonPlan) or (trusted and trusted.ending is Ending.PASSED):
            return None
        if plan not in self._suite_faults:
            self._suite_faults[plan] = find_suite_fault(plan, self.task, partial(self.grade_constant, encoding.NONE))
        return self._suite_faults[plan]

    def _run_with_scaled_limits(
        self, method: RunMethod, code: Code, variant: Variant, plan: Plan, options: RunOptions
    ) -> Run:
        """Make a run, and make it again with more time if it runs out and the reference turns out to be slow.

        The reference is timed only once something has run out of time, which few programs do.
        """
        if plan.is_for_scripts and self._time_limits.governs(code):
            return self._run_with_time_limit(code, variant, plan, options)
        scale = self._scales.get(plan, self._min_scale)
        run = method(code, variant, plan, options if scale == options.scale else replace(options, scale=scale))
        if run.timed_out and plan not in self._scales:
            self._scales[plan] = max(self._min_scale, self._time_reference(plan))
            if self._scales[plan] > self._min_scale:
                return method(code, variant, plan, replace(options, scale=self._scales[plan]))
        return run

    def _run_with_time_limit(self, code: Code, variant: Variant, plan: Plan, options: RunOptions) -> Run:
        """Make a run under a contest's limit, and make it again if it runs out and the limit turns out to be longer."""
        guards = self._guards_for(code)
        limit = self._time_limits.for_program(code, plan, self._timed)
        run = self._stdin.run(code, variant, plan, replace(options, time_limit=limit), guards)
        if run.timed_out:
            self._time_limits.settle(plan, self._timed)
            settled = self._time_limits.for_program(code, plan, self._timed)
            if settled > limit:
                return self._stdin.run(code, variant, plan, replace(options, time_limit=settled), guards)
        return run

    def _time_reference(self, plan: Plan) -> int:
        """The scale of time limits that a Python program needs, going by the reference."""
        trusted = filter(None, (self.reference, *self.task.timed))
        reference = next((code for code in trusted if code.language == PYTHON_NAME), None)
        if reference is None:
            return self._scale_from_other_languages(plan)
        scale = 1
        for allowed in dict.fromkeys((self._min_scale, max(self._min_scale, MAX_SCALE), self._reference_scale)):
            # An input on which it never ends costs all that is allowed, so the longest wait is had only once.
            max_stops = 1 if allowed > self._reference_scale else 0
            options = RunOptions(self._sandbox.limits, allowed, keep_going=True, max_stops=max_stops)
            run = self._run_separately(reference, FIRST, plan, options, filter_inputs=True)
            if run.ending is Ending.UNSUPPORTED:
                run = self._run_shared(reference, FIRST, plan, options)
            scale = max(scale, scale_for_reference(self._sandbox.limits, *_times_that_count(run)))
            if not run.timed_out:
                break
        return scale

    def _scale_from_other_languages(self, plan: Plan) -> int:
        """The scale that is fair to Python, going by correct programs that are all in other languages."""
        slowest = 0.0
        for code in self._timed if plan.is_for_scripts else ():
            seconds = self.slowest_case(code, plan)
            slowest = max(slowest, seconds * PYTHON.slowness / self.language_of(code).slowness)
        return scale_for_reference(self._sandbox.limits, slowest, 0.0)

    def _run_separately(
        self, code: Code, variant: Variant, plan: Plan, options: RunOptions, filter_inputs: bool = False
    ) -> Run:
        """Run with the program in its own process. With `filter_inputs`, it is spared those that the task rules out."""
        if plan.needs_shared:
            return Run(Ending.UNSUPPORTED, error=plan.needs_shared)
        guards = self._guards_for(code, filter_inputs)
        if plan.is_for_scripts:
            return self._stdin.run(code, variant, plan, options, guards)
        return self._python.run_separately(code.source, variant, plan, options, guards, self._python_reference)

    def _guards_for(self, code: Code, filter_inputs: bool = False) -> Guards:
        refuses = self.validator.refuses if filter_inputs else None
        return Guards(refuses, self.decisions if code.follows_decisions else None)

    def _run_shared(self, code: Code, variant: Variant, plan: Plan, options: RunOptions) -> Run:
        assert isinstance(plan, PythonPlan)  # no other kind can share a process
        return self._python.run_shared(code.source, variant, plan, options)

    def _consult(self, source: str, function: str | None, request: bytes) -> Outcome | None:
        """Put a request to the task's checker, contract or validator. With no `function`, that is a script."""
        if function is None:
            return self._stdin.consult(source, request, self._judge_scale)
        scale = 1 if function == CONTRACT_FUNCTION else self._judge_scale
        return self._python.consult(source, function, request, scale)


def _times_that_count(run: Run) -> tuple[float, float]:
    """The times of a reference's slowest call and of all its calls, for a limit to be set by.

    A result that fails its case and is too large to record cannot become an expected value, so no program needs the
    time to give it.
    """
    calls = [(call.outcome, has_failed(step)) for step in run.steps for call in step.calls]
    wasted = [outcome.seconds for outcome, failed in calls if failed and outcome.is_huge]
    if run.slowest_call not in wasted:
        return run.slowest_call, run.all_calls
    others = [outcome.seconds for outcome, failed in calls if not (failed and outcome.is_huge)]
    return max(others, default=0.0), run.all_calls - sum(wasted)


def _first_requests(plans: list[Plan]) -> list[bytes]:
    """The first few requests of each table, without repeats. Nearly every program is asked these."""
    first: list[bytes] = []
    for plan in plans:
        if plan.table:
            first += [entry.request for entry in plan.table[:MIN_AHEAD]]
    return list(dict.fromkeys(first))
