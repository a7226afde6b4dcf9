"""The one executor: runs suites on the programs of a task, by the quickest way that gives the same observations."""

from collections.abc import Callable
from functools import partial
from typing import Self

import msgspec
from msgspec.structs import replace

from keyvet._core.cache import Cache, CacheBucket
from keyvet._core.limits import MAX_SCALE, REFERENCE_ALLOWANCE, scale_for
from keyvet._core.observations import Call, Ending, Kind, Outcome, Run, StepRun
from keyvet._core.run_options import RunOptions
from keyvet._core.stated_time import stated_scale
from keyvet._core.tasks import Pairs, Task
from keyvet._execution.checkers import Referee
from keyvet._execution.comparator import OutputComparator
from keyvet._execution.own_fault import own_fault
from keyvet._execution.reference import ReferenceCheck, Standing, Way
from keyvet._guest.control import MARK
from keyvet._languages.pairs.plan import examples_in, expect, plan_pairs, questions
from keyvet._languages.python.libraries import installed
from keyvet._languages.python.programs.purity import traits_of
from keyvet._languages.python.prompt import CONTRACT_FUNCTION
from keyvet._languages.python.runner.batched_calls import LONG_TABLE, BatchedCalls
from keyvet._languages.python.runner.coverage import CoverageRunner
from keyvet._languages.python.runner.players import Constant, Deferred, Rationed, Runner, Screened
from keyvet._languages.python.runner.relay import Relay, suite_job
from keyvet._languages.python.runner.script import Script
from keyvet._languages.python.runner.session import PythonSession, Setup, Variant, for_the_record
from keyvet._languages.python.runner.tabled import MIN_AHEAD, Places, run_table, tests_in
from keyvet._languages.python.suites.plan import Plan, plan_suite
from keyvet._sandbox.child import Child
from keyvet._sandbox.sandbox import Sandbox, needs_extras

# Enough for a panel and a contract to take turns without being started again.
MAX_WARM_SUBJECTS = 4
MAX_COMPILED_AHEAD = 128
MAX_TRIAL_INPUTS = 5
# For an untrusted program that is run past its failures. An endless loop would cost a time limit for every case.
MAX_STOPS = 10

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Run).decode
_FIRST = Variant()


class Executor:
    """Runs suites on the programs of one task.

    `reference` is a trusted program. Time limits are scaled from it, and it shows which suites can be judged apart.
    """

    def __init__(self, sandbox: Sandbox, store: Cache, task: Task, reference: str | None = None) -> None:
        self.task = task
        self.referee = Referee(task, self._consult)
        self.referee.reference = reference or ""
        self.pairings: dict[Plan, OutputComparator] = {}
        self.survey = CoverageRunner(sandbox, store)
        self._sandbox = sandbox
        self._store = store
        self._subjects: dict[Setup, PythonSession] = {}
        self._warm: dict[PythonSession, None] = {}
        self._suite_children: dict[int, Child] = {}
        self._spares: dict[int, Child] = {}
        self._sweeps: dict[Plan, BatchedCalls | None] = {}
        self._scales: dict[Plan, int] = {}
        self._own_faults: dict[Plan, Run | None] = {}
        self._latest_check: ReferenceCheck | None = None
        self._least_scale = stated_scale(task.rules, sandbox.limits)
        self._reference_scale = max(self._least_scale, REFERENCE_ALLOWANCE)
        self._marked: dict[bytes, Outcome] = {}
        self._plans: dict[object, Plan] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends every process and forgets every program. The plans stay, so a bench may be entered again."""
        self.survey.close()
        for subject in self._subjects.values():
            subject.close()
        for child in (*self._suite_children.values(), *self._spares.values()):
            child.close()
        for held in (self._subjects, self._warm, self._suite_children, self._spares):
            held.clear()

    def plan(self, suite: str | Pairs) -> Plan:
        key = suite if isinstance(suite, str) else (suite.fn_name, tuple(suite.inputs), tuple(suite.outputs or ()))
        if key not in self._plans:
            self._plans[key] = plan_suite(suite, self.task) if isinstance(suite, str) else self._plan_pairs(suite)
        return self._plans[key]

    def load(self, source: str) -> Outcome:
        """Whether a trusted program loads, given a reference's time to do so."""
        subject = self._subject(Setup(source, self.task.entry_point, scale=self._reference_scale))
        missing = [
            name
            for name, found in zip(subject.traits.packages, installed(subject.traits.packages), strict=True)
            if found is None
        ]
        if missing and "except" not in source:  # even if it imports only when it is called
            return Outcome(Kind.CRASHED, f"needs the missing module {missing[0]}".encode())
        scripts = [suite.pairs for suite in self.task.suites if suite.pairs and not suite.pairs.fn_name]
        if not (self.task.suites or self.task.entry_point):
            scripts = [examples_in(self.task.prompt)]
        if scripts:  # a script has no loading apart from running, so it must run on some input
            script, outcome = Script(self._sandbox, subject), None
            for asked in questions(scripts[0])[:MAX_TRIAL_INPUTS] if not subject.traits.syntax_error else ():
                if (outcome := script.observe(asked)).kind is Kind.RETURNED:
                    break
            return outcome or script.begin()
        run = self._stored(subject.shelf, b"load alone", lambda: self._played(subject, lambda: Run(Ending.PASSED)))
        return run.fault or Outcome(Kind.RETURNED)

    def loads(self, source: str) -> bool:
        return self.load(source).kind is Kind.RETURNED

    def grade(self, source: str, plan: Plan, may_share: bool = False) -> Run:
        """As written: stops at the first failure."""
        if plan.table is None and not (standing := self.standing(plan)).obstacle:
            if standing.run is None or standing.run.ending is not Ending.PASSED:
                if fault := self._own_fault(plan):
                    return fault
            elif not standing.run.cases_run:
                return Run(Ending.SKIPPED, error="the task's reference reaches none of the suite's cases")
        return self._check.graded(source, _FIRST, plan, self._terms(1), may_share)

    def grade_trusted(self, source: str, plan: Plan) -> Run:
        """As `grade`, on a trusted program, which may share the suite's process."""
        run = self._check.trusted(source, _FIRST, plan, self._terms(1)).run
        if run.ending is not Ending.PASSED and (fault := self._own_fault(plan)):
            return replace(fault, steps=run.steps)
        return run

    def grade_fully(self, source: str, plan: Plan, may_share: bool, removed: frozenset[int] = frozenset()) -> Run:
        """As written, less the `removed` steps, but carries on after a failure."""
        terms = RunOptions(self._sandbox.limits, keep_going=True, removed=removed, most_stops=MAX_STOPS)
        return self._check.graded(source, _FIRST, plan, terms, may_share)

    def standing(self, plan: Plan) -> Standing:
        """Whether and how programs can be judged on the suite. No graded program has a say in it."""
        return self._check.standing(plan)

    def grade_all(self, sources: list[str], plans: list[Plan], may_share: bool) -> list[dict[Plan, Run]]:
        """Every suite on each program, in the order that starts fewest processes."""
        tables = [plan.table for plan in plans if plan.table and not plan.is_for_scripts]
        openings = list(dict.fromkeys(entry.question for table in tables for entry in table[:MIN_AHEAD]))
        for source in sources[:MAX_COMPILED_AHEAD] if plans else ():
            traits_of(source)
        runs = []
        for source in sources:
            if plans:
                self._subject(Setup(source, self.task.entry_point)).expect(openings)
            runs.append({plan: self.grade(source, plan, may_share) for plan in plans})
            for setup in [setup for setup in self._subjects if setup.source == source]:
                self._warm.pop(self._subjects[setup], None)
                self._subjects.pop(setup).retire()
        return runs

    def trace(self, source: str, plan: Plan, removed: frozenset[int], variant: Variant) -> Run:
        """Every step, on a trusted program. If the suite proves not to be runnable here, the plan is marked so."""
        terms = replace(self._terms(1, removed), rerun=variant.rerun, seconds_ahead=variant.seconds_ahead)
        if not self.referee.reference:  # then no program is trusted yet
            return self._check.graded(source, variant, plan, terms, True)
        runs = self._check.trusted(source, variant, plan, terms)
        if source == self.referee.reference and variant == _FIRST and not (removed or plan.unsupported):
            plan.unsupported = self._check.obstacle_in(plan, runs)
        return runs.run

    def ask_all(self, source: str, questions: list[bytes]) -> list[Outcome]:
        """A trusted program's answers, from one process. One that does not load gives that for each."""
        subject = self._subject(Setup(source, self.task.entry_point, scale=REFERENCE_ALLOWANCE))

        def collect() -> Run:
            calls = [Call(b"", for_the_record(subject.observe(question))) for question in questions]
            return Run(Ending.PASSED, [StepRun(0, Ending.PASSED, calls=calls)])

        run = self._stored(subject.shelf, b"all" + b"\n".join(questions), lambda: self._played(subject, collect))
        return [run.fault] * len(questions) if run.fault else [call.outcome for call in run.steps[0].calls]

    def grade_constant(self, value: bytes, plan: Plan) -> Run:
        """As `grade`, on a program that always returns the encoded value."""
        player, terms = Constant(value), self._terms(1)
        if plan.table is not None and (run := run_table(plan.table, player, terms)):
            return run
        shelf = self._subject(Setup("", self.task.entry_point)).shelf
        relayed = partial(self._relay, player, plan, terms, 0, True)
        return self._stored(shelf, value + _key(plan, terms), lambda: self._played(player, relayed))

    def _plan_pairs(self, suite: Pairs) -> Plan:
        pairing = OutputComparator(suite, self.task.rules, self.referee if self.task.checker else None)
        plan = plan_pairs(suite, self.task)
        if suite.outputs is None:
            pairing.take_expected(self._reference_outputs(plan))
        expect(plan, pairing.expected, pairing.judge)
        plan.unsupported = self.referee.checker_fault()
        if plan.is_for_scripts and self.task.rules.not_by_output:
            plan.unsupported = self.task.rules.not_by_output
        elif suite.inputs and not any(pairing.expected):
            plan.unsupported = "its expected values come from a reference, and none could be run"
        self.pairings[plan] = pairing
        return plan

    @property
    def _check(self) -> ReferenceCheck:
        """An audit settles on its reference only after it has tried some programs."""
        reference = self.referee.reference
        if self._latest_check is None or self._latest_check.reference != reference:
            ways = partial(self._in_time, self._apart), partial(self._in_time, self._together)
            self._latest_check = ReferenceCheck(self.task.prompt, reference, self._terms(1), *ways)
        return self._latest_check

    def _own_fault(self, plan: Plan) -> Run | None:
        if plan not in self._own_faults:
            self._own_faults[plan] = own_fault(plan, self.task, partial(self.grade_constant, b"null"))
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
        if not self.referee.reference:
            return 1
        scale = 1
        for allowed in sorted({self._least_scale, self._reference_scale, max(self._reference_scale, MAX_SCALE)}):
            # An input on which it never ends costs all that is allowed, so the longest wait is had only once.
            terms = replace(self._terms(allowed, frozenset()), most_stops=int(allowed > self._reference_scale))
            run = self._apart(self.referee.reference, _FIRST, plan, terms, screened=True)
            if run.ending is Ending.UNSUPPORTED:
                run = self._together(self.referee.reference, _FIRST, plan, terms)
            scale = max(scale, scale_for(self._sandbox.limits, run.slowest_call, run.all_calls))
            if not run.timed_out:
                break
        return scale

    def _subject_for(self, source: str, variant: Variant, plan: Plan, terms: RunOptions) -> PythonSession:
        is_watched = plan.watches_time or plan.sharing.uses_files
        return self._subject(
            Setup(source, self.task.entry_point, variant, terms.scale, plan.listens, is_watched, plan.value_packages)
        )

    def _apart(self, source: str, variant: Variant, plan: Plan, terms: RunOptions, screened: bool = False) -> Run:
        if plan.needs_shared:
            return Run(Ending.UNSUPPORTED, error=plan.needs_shared)
        subject = self._subject_for(source, variant, plan, terms)
        player: Runner = Script(self._sandbox, subject) if plan.is_for_scripts else subject
        player = Screened(player, self.referee.refuses) if screened else player
        player = Rationed(player, terms.most_stops) if terms.most_stops else player
        stores_calls = plan.is_for_scripts or (subject.traits.stateless and not self._sweep(subject, plan, terms))
        if stores_calls and (table_run := self._tabled(player, plan, terms)):
            return table_run  # its calls are stored one by one, for other suites to use
        task = self.task
        key = (
            _key(plan, terms) + ascii((task.rules, task.checker, screened and (task.contract, task.validator))).encode()
        )
        if plan.pairs and plan.pairs.outputs is None:
            key += self.referee.reference.encode(errors="replace")
        return self._stored(subject.shelf, key, lambda: self._run_apart(subject, player, plan, terms))

    def _sweep(self, subject: PythonSession, plan: Plan, terms: RunOptions) -> BatchedCalls | None:
        if plan.table is None or len(plan.table) < LONG_TABLE or plan.is_for_scripts:
            return None
        if terms.keep_going or not subject.traits.stateless:
            return None
        if plan not in self._sweeps:
            tests = tests_in(plan.table)
            self._sweeps[plan] = BatchedCalls(tests, self._marked) if len(tests) >= LONG_TABLE else None
        return self._sweeps[plan]

    def _run_apart(self, subject: PythonSession, player: Runner, plan: Plan, terms: RunOptions) -> Run:
        subject.needs_whole_values = plan.pairs is not None  # pairs have no suite process to compare them
        sweep = self._sweep(subject, plan, terms)
        places = partial(sweep.unsettled, subject, terms) if sweep else None
        if (plan.pairs or sweep or not subject.traits.stateless) and (run := self._tabled(player, plan, terms, places)):
            return run
        if plan.sharing.uses_files and not subject.traits.syntax_error:
            return self._sandbox.despite_kills(lambda: self._in_one_folder(subject, player, plan, terms))
        seed, contained = subject.setup.variant.hash_seed, subject.traits.contained
        return self._played(player, lambda: self._relay(player, plan, terms, seed, contained))

    def _in_one_folder(self, subject: PythonSession, player: Runner, plan: Plan, terms: RunOptions) -> Run:
        """Two processes, which share the suite's scratch folder."""
        deferred = Deferred(player)
        child = self._sandbox.child(subject.setup.variant.hash_seed, bool(plan.framework), with_extras=True)
        try:
            subject.beside = child
            relay = Relay(child, deferred, plan, terms, _imported_by(plan))
            run = _play(deferred, lambda: relay.run(suite_job(plan, terms, None)))
        finally:
            subject.beside = None
            child.close()
        loaded = deferred.loaded
        if loaded is None:  # the suite never asked it anything
            return self._played(player, lambda: run)
        run.slowest_call = max(run.slowest_call, loaded.seconds)
        return run if loaded.kind is Kind.RETURNED else _not_loaded(loaded)

    def _together(self, source: str, variant: Variant, plan: Plan, terms: RunOptions) -> Run:
        """The plain way: suite and program in one sandboxed process."""
        subject = self._subject_for(source, variant, plan, terms)
        if subject.traits.syntax_error:
            return _not_loaded(subject.begin())

        def attempt() -> Run:
            with_extras = _needs_extras(plan) or needs_extras(source)
            child = self._sandbox.child(variant.hash_seed, bool(plan.framework), with_extras=with_extras)
            try:
                packages = (*_imported_by(plan), *subject.traits.packages)
                return Relay(child, None, plan, terms, packages).run(suite_job(plan, terms, source))
            finally:
                child.close()

        return self._stored(subject.shelf, b"shared" + _key(plan, terms), lambda: self._sandbox.despite_kills(attempt))

    def _relay(self, player: Runner, plan: Plan, terms: RunOptions, hash_seed: int, program_is_contained: bool) -> Run:
        is_reusable = program_is_contained and plan.traits.contained and plan.prompt.contained
        used = self._suite_children.pop(hash_seed, None) if is_reusable else None
        child = used or self._sandbox.child(hash_seed, bool(plan.framework), with_extras=_needs_extras(plan))
        relay = Relay(child, player, plan, terms, _imported_by(plan))
        try:
            return relay.run(suite_job(plan, terms, None))
        finally:
            if is_reusable and relay.suite_survived and hash_seed == 0:
                self._suite_children[hash_seed] = child
            else:
                child.close()

    def _tabled(self, player: Runner, plan: Plan, terms: RunOptions, places: Places | None = None) -> Run | None:
        table = plan.table
        if table is None:
            return None
        run = self._played(player, lambda: run_table(table, player, terms, places) or Run(Ending.UNSUPPORTED))
        return None if run.ending is Ending.UNSUPPORTED else run

    def _played(self, player: Runner, play: Callable[[], Run]) -> Run:
        return self._sandbox.despite_kills(lambda: _play(player, play))

    def _stored(self, shelf: CacheBucket, key: bytes, make: Callable[[], Run]) -> Run:
        if (stored := shelf.get(key)) is None:
            shelf.put(key, stored := _encode(make()))
        return _decode(stored)

    def _subject(self, setup: Setup, takes_turn: bool = True) -> PythonSession:
        subject = self._subjects.get(setup)
        if subject is None:
            subject = self._subjects[setup] = PythonSession(self._sandbox, self._store, setup, self._spares)
        if takes_turn:
            self._warm.pop(subject, None)
            self._warm[subject] = None
            if len(self._warm) > MAX_WARM_SUBJECTS:
                coldest = next(iter(self._warm))
                del self._warm[coldest]
                coldest.retire()
        return subject

    def _consult(self, source: str, entry_point: str | None, question: bytes) -> Outcome | None:
        """The task's own code is asked in the middle of other subjects' runs, so it takes no warm one's place."""
        subject = self._subject(
            Setup(source, entry_point, scale=1 if entry_point == CONTRACT_FUNCTION else MAX_SCALE), False
        )
        player: Runner = subject if entry_point else Script(self._sandbox, subject)

        def ask() -> Run:
            return self._played(player, lambda: Run(Ending.PASSED, fault=for_the_record(player.observe(question))))

        is_remembered = subject.traits.stateless or not entry_point
        run = ask() if is_remembered else self._stored(subject.shelf, question, ask)
        return None if run.ending is Ending.NOT_LOADED else run.fault

    def _reference_outputs(self, plan: Plan) -> list[bytes | None]:
        table, terms = plan.table or [], self._terms(self._reference_scale, frozenset())
        if not self.referee.reference:
            return [None] * len(table)
        subject = self._subject(Setup(self.referee.reference, self.task.entry_point, scale=terms.scale))
        subject.needs_whole_values = True
        player: Runner = Script(self._sandbox, subject) if plan.is_for_scripts else subject

        def collect() -> Run:
            is_swept = player is subject and subject.traits.stateless and len(table) >= LONG_TABLE
            outcomes = BatchedCalls(table).outcomes(subject) if is_swept else []
            outcomes += (player.observe(entry.question) for entry in table[len(outcomes) :])
            return Run(Ending.PASSED, [StepRun(0, Ending.PASSED, calls=[Call(b"", each) for each in outcomes])])

        key = b"outputs" + _key(plan, terms) + ascii(self.task.rules.arguments).encode()
        run = self._stored(subject.shelf, key, lambda: self._played(player, collect))
        outcomes = [call.outcome for step in run.steps for call in step.calls]
        pairs = zip(table, outcomes, strict=False)
        self._marked |= {entry.question: each for entry, each in pairs if (each.rest or b"").startswith(MARK)}
        return [each.value if each.kind is Kind.RETURNED else None for each in outcomes] or [None] * len(table)


def _key(plan: Plan, terms: RunOptions) -> bytes:
    how = (terms.most_stops, terms.keep_going)
    return f"{plan.digest} {how} {sorted(terms.removed)} {installed(plan.traits.packages)}".encode()


def _imported_by(plan: Plan) -> tuple[str, ...]:
    """The packages that the suite's process may have to import."""
    return (*plan.traits.packages, *plan.value_packages, *plan.prompt.packages)


def _needs_extras(plan: Plan) -> bool:
    return plan.sharing.uses_files or any(name != "pytest" for name in _imported_by(plan))


def _not_loaded(loaded: Outcome) -> Run:
    return Run(Ending.NOT_LOADED, fault=for_the_record(loaded), timed_out=loaded.kind is Kind.TIMEOUT)


def _play(player: Runner, play: Callable[[], Run]) -> Run:
    loaded = player.begin()
    if loaded.kind is not Kind.RETURNED:
        return _not_loaded(loaded)
    try:
        run = play()
    finally:
        fault = player.end()
    run.slowest_call = max(run.slowest_call, loaded.seconds)
    if fault:
        run.ending, run.fault = Ending.STOPPED, fault
    return run
