"""The executor, through which every command runs suites on programs."""

from functools import partial
from typing import Self

from msgspec.structs import replace

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.limits import MAX_SCALE, REFERENCE_SCALE, scale_for_reference, scale_for_stated_limit
from keyvet._core.observations import Ending, Outcome, OutcomeKind, Run
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, RunOptions, Variant
from keyvet._core.tasks import Pairs, Suite, Task
from keyvet._execution.checkers import InputValidator, ProgramChecker
from keyvet._execution.python import PythonExecutor
from keyvet._execution.reference import Assessment, ReferenceCheck, RunMethod, find_suite_fault
from keyvet._execution.stdin import StdinExecutor
from keyvet._execution.tables import MIN_AHEAD, run_table
from keyvet._languages.coverage import Coverage
from keyvet._languages.pairs.examples import examples_in
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.protocols import Language
from keyvet._languages.python.language import PYTHON
from keyvet._languages.python.prompt import CONTRACT_FUNCTION
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.responders import ConstantResponder
from keyvet._languages.python.suites.plan import PythonPlan, plan_suite
from keyvet._languages.registry import DEFAULT_LANGUAGE
from keyvet._sandbox.sandbox import Sandbox

MAX_TRIAL_INPUTS = 5
# For an untrusted program that is run past its failures. An endless loop would cost a time limit for every case.
MAX_STOPS = 10


class Executor:
    """Runs suites on the programs of one task, and gives a `Run` for each.

    Every command runs tasks through this class. Make one for a task, enter it, call `plan` on each suite, and then
    `grade` or `trace` programs on the plans. Whatever it observes is cached, so asking again costs little.

    There are several ways to run a suite. They differ in speed and safety, and are meant to give the same result. The
    executor takes the first of these that fits:

    1. Pairs of standard input and output go to `StdinExecutor`, which starts the program afresh for each input. This is
       the only way that works for every `language`. The rest are `PythonExecutor`'s.
    2. A suite that is a table of calls and expected values needs no process of its own. The host sends the calls to the
       program's process, and compares the results.
    3. Any other suite runs in a second process, and the host relays its calls. The program still cannot read it.
    4. A suite that works only beside the program, as one that patches it does, runs with it in one shared process. A
       program could cheat there, so this is for trusted programs, and for others only if the caller says `may_share`.

    `reference` is a trusted program's source. `ReferenceCheck` tries it on a suite to learn whether the last way is
    needed, so a graded program never has a say in that. The reference also sets the time limits: when a program runs
    out of time, the reference is timed, and if it is slow too the program runs again with more. An audit sets
    `reference` only after it has tried some programs.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        cache: Cache,
        task: Task,
        reference: str | None = None,
        language: Language = DEFAULT_LANGUAGE,
    ) -> None:
        self.task = task
        self.language = language
        self.reference = reference or ""
        self.validator = InputValidator(task, self._consult, lambda: self.reference)
        self._sandbox = sandbox
        self._grading_options = RunOptions(sandbox.limits)
        self._coverage = language.coverage(sandbox, cache)
        self._stdin = StdinExecutor(language, sandbox, cache, task.entry_point)
        self._python = PythonExecutor(sandbox, cache, task)
        # The task's own validator is Python, whatever its programs are.
        self._validator_scripts = StdinExecutor(PYTHON, sandbox, cache, None)
        self._plans: dict[object, Plan] = {}
        self._scales: dict[Plan, int] = {}
        self._suite_faults: dict[Plan, Run | None] = {}
        self._latest_check: ReferenceCheck | None = None
        self._min_scale = scale_for_stated_limit(task.rules, sandbox.limits)
        self._reference_scale = max(self._min_scale, REFERENCE_SCALE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends every process and forgets every program. The plans stay, so an executor may be entered again."""
        if self._coverage:
            self._coverage.close()
        self._python.close()
        self._stdin.close()
        self._validator_scripts.close()

    @property
    def coverage(self) -> Coverage:
        """Runs programs with coverage, for a search or a consensus."""
        if self._coverage is None:
            raise InputError(f"programs in {self.language.name} cannot be run with coverage, which this command needs")
        return self._coverage

    def plan(self, suite: Suite | Pairs | str) -> Plan:
        """The plan of a suite, of bare pairs or of Python source. Equal suites get the same plan."""
        if isinstance(suite, Suite):
            suite = suite.pairs or suite.test
        if isinstance(suite, str):
            if suite not in self._plans:
                self._plans[suite] = plan_suite(suite, self.task)
            return self._plans[suite]
        key = (suite.fn_name, tuple(suite.inputs), tuple(suite.outputs or ()))
        if key not in self._plans:
            self._plans[key] = self._plan_pairs(suite)
        return self._plans[key]

    def checker_for(self, function: str | None) -> ProgramChecker | None:
        """The task's own checker, if it has one, for pairs that call `function` or else give standard input."""
        if not self.task.checker:
            return None
        return ProgramChecker(self.task, function, self._consult)

    def load(self, source: str) -> Outcome:
        """The outcome of loading a trusted program, which is given a reference's time to do so."""
        missing = self.language.facts(source).missing_library
        if missing:
            return Outcome(OutcomeKind.CRASHED, f"needs the missing module {missing}".encode())
        scripts = [suite.pairs for suite in self.task.suites if suite.pairs and not suite.pairs.fn_name]
        if not (self.task.suites or self.task.entry_point):
            scripts = [examples_in(self.task.prompt)]
        if scripts:
            return self._stdin.load(source, scripts[0].inputs[:MAX_TRIAL_INPUTS], self._reference_scale)
        return self._python.load(source, self._reference_scale)

    def loads(self, source: str) -> bool:
        return self.load(source).kind is OutcomeKind.RETURNED

    def grade(self, source: str, plan: Plan, may_share: bool = False) -> Run:
        """Run the suite as it is written, up to its first failure."""
        if plan.table is None:
            run = self._run_for_every_program(plan)
            if run:
                return run
        return self._reference_check.run_graded(source, FIRST, plan, self._grading_options, may_share)

    def grade_trusted(self, source: str, plan: Plan) -> Run:
        """As `grade`, on a trusted program, which may share the suite's process."""
        run = self._reference_check.run_trusted(source, FIRST, plan, self._grading_options).run
        fault = self._suite_fault(plan, run)
        if fault:
            return replace(fault, steps=run.steps)
        return run

    def grade_fully(self, source: str, plan: Plan, may_share: bool, removed: frozenset[int] = frozenset()) -> Run:
        """Run the suite without the `removed` steps, and carry on after each failure."""
        options = RunOptions(self._sandbox.limits, keep_going=True, removed=removed, max_stops=MAX_STOPS)
        return self._reference_check.run_graded(source, FIRST, plan, options, may_share)

    def assess(self, plan: Plan) -> Assessment:
        """Whether and how programs can be judged on the suite. No graded program has a say in it."""
        return self._reference_check.assess(plan)

    def grade_all(self, sources: list[str], plans: list[Plan], may_share: bool) -> list[dict[Plan, Run]]:
        """Grade each program on every suite, in the order that starts fewest processes."""
        calling_plans = [plan for plan in plans if not plan.is_for_scripts]
        first_requests = _first_requests(calling_plans)
        if calling_plans:
            self._python.compile_ahead(sources)
        runs = []
        for source in sources:
            if calling_plans:
                self._python.expect(source, first_requests)
            runs.append({plan: self.grade(source, plan, may_share) for plan in plans})
            self._python.forget(source)
            self._stdin.forget(source)
        return runs

    def trace(self, source: str, plan: Plan, removed: frozenset[int], variant: Variant) -> Run:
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
            return self._reference_check.run_graded(source, variant, plan, options, may_share=True)
        runs = self._reference_check.run_trusted(source, variant, plan, options)
        if source == self.reference and variant == FIRST and not (removed or plan.unsupported):
            plan.unsupported = self._reference_check.obstacle_in(plan, runs)
        return runs.run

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
        plan.unsupported = checker.fault() if checker else ""
        if plan.is_for_scripts and self.task.rules.not_by_output:
            plan.unsupported = self.task.rules.not_by_output
        elif suite.inputs and not plan.graded_entries:
            plan.unsupported = "its expected values come from a reference, and none could be run"
        return plan

    def _reference_outputs(self, plan: PairsPlan) -> list[bytes | None]:
        if not self.reference:
            return [None] * len(plan.table)
        executor = self._stdin if plan.is_for_scripts else self._python
        return executor.outputs(self.reference, plan, self._reference_scale)

    @property
    def _reference_check(self) -> ReferenceCheck:
        """The check for the present reference. What was learnt with an earlier one is dropped."""
        if self._latest_check is None or self._latest_check.reference != self.reference:
            self._latest_check = ReferenceCheck(
                self.task.prompt,
                self.language,
                self.reference,
                self._grading_options,
                partial(self._run_with_scaled_limits, self._run_separately),
                partial(self._run_with_scaled_limits, self._run_shared),
            )
        return self._latest_check

    def _run_for_every_program(self, plan: Plan) -> Run | None:
        """The run that stands for every program's, if the suite is broken or the reference reaches no case of it."""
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
        self, method: RunMethod, source: str, variant: Variant, plan: Plan, options: RunOptions
    ) -> Run:
        """Make a run, and make it again with more time if it runs out and the reference turns out to be slow.

        The reference is timed only once something has run out of time, which few programs do.
        """
        run = method(source, variant, plan, replace(options, scale=self._scales.get(plan, self._min_scale)))
        if run.timed_out and plan not in self._scales:
            self._scales[plan] = max(self._min_scale, self._time_reference(plan))
            if self._scales[plan] > self._min_scale:
                return method(source, variant, plan, replace(options, scale=self._scales[plan]))
        return run

    def _time_reference(self, plan: Plan) -> int:
        """The scale of time limits that the reference needs for this suite. It is tried with ever more time."""
        if not self.reference:
            return 1
        scale = 1
        for allowed in sorted({self._min_scale, self._reference_scale, max(self._reference_scale, MAX_SCALE)}):
            # An input on which it never ends costs all that is allowed, so the longest wait is had only once.
            max_stops = 1 if allowed > self._reference_scale else 0
            options = RunOptions(self._sandbox.limits, allowed, keep_going=True, max_stops=max_stops)
            run = self._run_separately(self.reference, FIRST, plan, options, filter_inputs=True)
            if run.ending is Ending.UNSUPPORTED:
                run = self._run_shared(self.reference, FIRST, plan, options)
            scale = max(scale, scale_for_reference(self._sandbox.limits, run.slowest_call, run.all_calls))
            if not run.timed_out:
                break
        return scale

    def _run_separately(
        self, source: str, variant: Variant, plan: Plan, options: RunOptions, filter_inputs: bool = False
    ) -> Run:
        """Run with the program in its own process. With `filter_inputs`, it is spared those that the task rules out."""
        if plan.needs_shared:
            return Run(Ending.UNSUPPORTED, error=plan.needs_shared)
        refuses = self.validator.refuses if filter_inputs else None
        if plan.is_for_scripts:
            return self._stdin.run(source, variant, plan, options, refuses)
        return self._python.run_separately(source, variant, plan, options, refuses, self.reference)

    def _run_shared(self, source: str, variant: Variant, plan: Plan, options: RunOptions) -> Run:
        assert isinstance(plan, PythonPlan)  # no other kind can share a process
        return self._python.run_shared(source, variant, plan, options)

    def _consult(self, source: str, function: str | None, request: bytes) -> Outcome | None:
        """Put a request to the task's checker, contract or validator. With no `function`, that is a script."""
        if function is None:
            return self._validator_scripts.consult(source, request, MAX_SCALE)
        scale = 1 if function == CONTRACT_FUNCTION else MAX_SCALE
        return self._python.consult(source, function, request, scale)


def _first_requests(plans: list[Plan]) -> list[bytes]:
    """The first few requests of each table, without repeats. Nearly every program is asked these."""
    requests: list[bytes] = []
    for plan in plans:
        if plan.table:
            requests += [entry.request for entry in plan.table[:MIN_AHEAD]]
    return list(dict.fromkeys(requests))
