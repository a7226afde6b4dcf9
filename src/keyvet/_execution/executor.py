"""The executor, through which every command runs suites on programs."""

from functools import partial
from typing import Self

from msgspec.structs import replace

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.limits import MAX_SCALE, REFERENCE_ALLOWANCE, scale_for
from keyvet._core.observations import Ending, Outcome, OutcomeKind, Run
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, RunOptions, Variant
from keyvet._core.stated_time import stated_scale
from keyvet._core.tasks import Pairs, Suite, Task
from keyvet._execution.checkers import InputValidator, ProgramChecker
from keyvet._execution.own_fault import own_fault
from keyvet._execution.python import PythonExecutor
from keyvet._execution.reference import ReferenceCheck, Standing, Way
from keyvet._execution.stdin import StdinExecutor
from keyvet._execution.tables import MIN_AHEAD, run_table
from keyvet._languages.coverage import Coverage
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.pairs.samples import examples_in
from keyvet._languages.protocols import Language
from keyvet._languages.python.language import PYTHON
from keyvet._languages.python.prompt import CONTRACT_FUNCTION
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.players import Constant
from keyvet._languages.python.suites.plan import PythonPlan, plan_suite
from keyvet._languages.registry import DEFAULT_LANGUAGE
from keyvet._sandbox.sandbox import Sandbox

MAX_TRIAL_INPUTS = 5
# For an untrusted program that is run past its failures. An endless loop would cost a time limit for every case.
MAX_STOPS = 10


class Executor:
    """Runs suites on the programs of one task, which are in `language`.

    It makes a plan of each suite, gives each run its time limit, and lets `ReferenceCheck` choose how it is made.
    Suites of standard inputs then go to `StdinExecutor`, and those that call functions go to `PythonExecutor`.

    `reference` is a trusted program. Time limits are scaled from it, and it shows which suites can be judged apart.
    An audit sets it only after it has tried some programs.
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
        self._coverage = language.coverage(sandbox, cache)
        self._stdin = StdinExecutor(language, sandbox, cache, task.entry_point)
        self._python = PythonExecutor(sandbox, cache, task)
        # The task's own validator is Python, whatever its programs are.
        self._own_scripts = StdinExecutor(PYTHON, sandbox, cache, None)
        self._plans: dict[object, Plan] = {}
        self._scales: dict[Plan, int] = {}
        self._own_faults: dict[Plan, Run | None] = {}
        self._latest_check: ReferenceCheck | None = None
        self._least_scale = stated_scale(task.rules, sandbox.limits)
        self._reference_scale = max(self._least_scale, REFERENCE_ALLOWANCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends every process and forgets every program. The plans stay, so an executor may be entered again."""
        if self._coverage:
            self._coverage.close()
        self._python.close()
        self._stdin.close()
        self._own_scripts.close()

    @property
    def survey(self) -> Coverage:
        """Runs programs with coverage, for a search or a consensus."""
        if self._coverage is None:
            raise InputError(f"programs in {self.language.name} cannot be run with coverage, which this command needs")
        return self._coverage

    def plan(self, suite: Suite | Pairs | str) -> Plan:
        """The plan of a suite, of bare pairs or of Python source. Equal suites get the same plan."""
        if isinstance(suite, Suite):
            suite = suite.pairs or suite.test
        key = suite if isinstance(suite, str) else (suite.fn_name, tuple(suite.inputs), tuple(suite.outputs or ()))
        if key not in self._plans:
            self._plans[key] = plan_suite(suite, self.task) if isinstance(suite, str) else self._plan_pairs(suite)
        return self._plans[key]

    def checker_for(self, function: str | None) -> ProgramChecker | None:
        """The task's own checker, if it has one, for pairs that call `function` or else give standard input."""
        return ProgramChecker(self.task, function, self._consult) if self.task.checker else None

    def load(self, source: str) -> Outcome:
        """Whether a trusted program loads, given a reference's time to do so."""
        if missing := self.language.facts(source).missing_library:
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
        """As written: stops at the first failure."""
        if plan.table is None and not (standing := self.standing(plan)).obstacle:
            if fault := self._own_fault(plan, standing.run):
                return fault
            if standing.run and standing.run.ending is Ending.PASSED and not standing.run.cases_run:
                return Run(Ending.SKIPPED, error="the task's reference reaches none of the suite's cases")
        return self._check.graded(source, FIRST, plan, self._terms(1), may_share)

    def grade_trusted(self, source: str, plan: Plan) -> Run:
        """As `grade`, on a trusted program, which may share the suite's process."""
        run = self._check.trusted(source, FIRST, plan, self._terms(1)).run
        fault = self._own_fault(plan, run)
        return replace(fault, steps=run.steps) if fault else run

    def grade_fully(self, source: str, plan: Plan, may_share: bool, removed: frozenset[int] = frozenset()) -> Run:
        """As written, less the `removed` steps, but carries on after a failure."""
        terms = RunOptions(self._sandbox.limits, keep_going=True, removed=removed, most_stops=MAX_STOPS)
        return self._check.graded(source, FIRST, plan, terms, may_share)

    def standing(self, plan: Plan) -> Standing:
        """Whether and how programs can be judged on the suite. No graded program has a say in it."""
        return self._check.standing(plan)

    def grade_all(self, sources: list[str], plans: list[Plan], may_share: bool) -> list[dict[Plan, Run]]:
        """Every suite on each program, in the order that starts fewest processes."""
        calling = [plan for plan in plans if not plan.is_for_scripts]
        openings = list(dict.fromkeys(entry.request for plan in calling for entry in (plan.table or ())[:MIN_AHEAD]))
        if calling:
            self._python.compile_ahead(sources)
        runs = []
        for source in sources:
            if calling:
                self._python.expect(source, openings)
            runs.append({plan: self.grade(source, plan, may_share) for plan in plans})
            self._python.forget(source)
            self._stdin.forget(source)
        return runs

    def trace(self, source: str, plan: Plan, removed: frozenset[int], variant: Variant) -> Run:
        """Every step, on a trusted program. If the suite proves not to be runnable here, the plan is marked so."""
        terms = replace(self._terms(1, removed), rerun=variant.rerun, seconds_ahead=variant.seconds_ahead)
        if not self.reference:  # then no program is trusted yet
            return self._check.graded(source, variant, plan, terms, True)
        runs = self._check.trusted(source, variant, plan, terms)
        if source == self.reference and variant == FIRST and not (removed or plan.unsupported):
            plan.unsupported = self._check.obstacle_in(plan, runs)
        return runs.run

    def ask_all(self, source: str, questions: list[bytes]) -> list[Outcome]:
        """A trusted Python program's answers, from one process. One that does not load gives that for each."""
        return self._python.ask_all(source, questions)

    def grade_constant(self, value: bytes, plan: Plan) -> Run:
        """As `grade`, on a program that always returns the encoded value."""
        terms = self._terms(1)
        if plan.table is not None and (run := run_table(plan, Constant(value), terms)):
            return run
        assert isinstance(plan, PythonPlan)  # the host can judge any value that is a copy against pairs
        return self._python.run_constant(value, plan, terms)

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
    def _check(self) -> ReferenceCheck:
        if self._latest_check is None or self._latest_check.reference != self.reference:
            ways = partial(self._in_time, self._apart), partial(self._in_time, self._together)
            self._latest_check = ReferenceCheck(self.task.prompt, self.language, self.reference, self._terms(1), *ways)
        return self._latest_check

    def _own_fault(self, plan: Plan, trusted: Run | None) -> Run | None:
        """The run that stands for every program's, if the suite is broken in itself. A trusted pass shows it is not."""
        if not isinstance(plan, PythonPlan) or (trusted and trusted.ending is Ending.PASSED):
            return None
        if plan not in self._own_faults:
            self._own_faults[plan] = own_fault(plan, self.task, partial(self.grade_constant, encoding.NONE))
        return self._own_faults[plan]

    def _terms(self, scale: int, removed: frozenset[int] | None = None) -> RunOptions:
        return RunOptions(self._sandbox.limits, scale, removed is not None, removed or frozenset())

    def _in_time(self, way: Way, source: str, variant: Variant, plan: Plan, terms: RunOptions) -> Run:
        """The reference is timed only once something has run out of time, which few programs do."""
        run = way(source, variant, plan, replace(terms, scale=self._scales.get(plan, self._least_scale)))
        if run.timed_out and plan not in self._scales:
            self._scales[plan] = max(self._least_scale, self._time_reference(plan))
            if self._scales[plan] > self._least_scale:
                return way(source, variant, plan, replace(terms, scale=self._scales[plan]))
        return run

    def _time_reference(self, plan: Plan) -> int:
        if not self.reference:
            return 1
        scale = 1
        for allowed in sorted({self._least_scale, self._reference_scale, max(self._reference_scale, MAX_SCALE)}):
            # An input on which it never ends costs all that is allowed, so the longest wait is had only once.
            terms = replace(self._terms(allowed, frozenset()), most_stops=int(allowed > self._reference_scale))
            run = self._apart(self.reference, FIRST, plan, terms, screened=True)
            if run.ending is Ending.UNSUPPORTED:
                run = self._together(self.reference, FIRST, plan, terms)
            scale = max(scale, scale_for(self._sandbox.limits, run.slowest_call, run.all_calls))
            if not run.timed_out:
                break
        return scale

    def _apart(self, source: str, variant: Variant, plan: Plan, terms: RunOptions, screened: bool = False) -> Run:
        """With the program in a process of its own. If `screened`, it is spared the inputs that the task rules out."""
        if plan.needs_shared:
            return Run(Ending.UNSUPPORTED, error=plan.needs_shared)
        refuses = self.validator.refuses if screened else None
        if plan.is_for_scripts:
            return self._stdin.run(source, variant, plan, terms, refuses)
        return self._python.run_apart(source, variant, plan, terms, refuses, self.reference)

    def _together(self, source: str, variant: Variant, plan: Plan, terms: RunOptions) -> Run:
        assert isinstance(plan, PythonPlan)  # no other kind can share a process
        return self._python.run_together(source, variant, plan, terms)

    def _consult(self, source: str, function: str | None, question: bytes) -> Outcome | None:
        if function is None:
            return self._own_scripts.consult(source, question, MAX_SCALE)
        return self._python.consult(source, function, question, 1 if function == CONTRACT_FUNCTION else MAX_SCALE)
