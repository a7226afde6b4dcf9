"""Runs the suites that call a Python program's functions, by the quickest way that gives the same observations.

A program that is run separately has a session, which is a process of its own. A suite that is a table needs no more
than that: the host sends the calls, in batches if there are many, and compares the results. Any other suite runs in a
second process, and the host relays between the two. A shared process, which holds both, is for trusted programs and for
`--shared-process`. A stateless program's calls are cached one by one, and otherwise the whole run is.
"""

from collections.abc import Callable
from functools import partial

import msgspec

from keyvet._core.cache import Cache, CacheBucket
from keyvet._core.limits import REFERENCE_SCALE
from keyvet._core.observations import Call, Ending, Outcome, OutcomeKind, Run, StepRun
from keyvet._core.plans import Plan
from keyvet._core.run_options import RunOptions, Variant
from keyvet._core.tasks import Task
from keyvet._execution.replays import Replays
from keyvet._execution.tables import (
    Guards,
    load_and_run_table,
    not_loaded,
    returned_values,
    run_program,
    run_program_once,
    with_guards,
)
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.python.libraries import install_stamps
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.batched_calls import MIN_BATCHED_ENTRIES, BatchedCalls, ReferenceResults
from keyvet._languages.python.runner.messages import needs_extras
from keyvet._languages.python.runner.responders import ConstantResponder, LazyResponder, Responder
from keyvet._languages.python.runner.session import PythonSession, SessionConfig, trimmed
from keyvet._languages.python.runner.suite_relay import SuiteRelay, suite_job
from keyvet._languages.python.suites.plan import PythonPlan, suite_digest
from keyvet._languages.python.suites.sharing import Sharing
from keyvet._sandbox.sandbox import Sandbox

# Enough for a panel and a contract to take turns without being started again.
MAX_WARM_SESSIONS = 4
MAX_COMPILED_AHEAD = 128

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Run).decode


class PythonExecutor:
    """Runs suites on the Python programs of one task, and owns their sessions and the suites' processes."""

    def __init__(self, sandbox: Sandbox, cache: Cache, task: Task) -> None:
        self._sandbox = sandbox
        self._cache = cache
        self._task = task
        self._sessions: dict[SessionConfig, PythonSession] = {}
        # The sessions that may keep their process, the least recently used first.
        self._warm: dict[PythonSession, None] = {}
        self._replays: dict[tuple[Plan, RunOptions, int], Replays] = {}
        self._batches: dict[Plan, BatchedCalls] = {}
        self._reference_results: dict[Plan, ReferenceResults] = {}
        self._pairs_digests: dict[Plan, str] = {}

    def close(self) -> None:
        for session in self._sessions.values():
            session.release()
        self._sessions.clear()
        self._warm.clear()

    def compile_ahead(self, sources: list[str]) -> None:
        """Compile programs before any is run, which is quicker than taking turns with the sandbox."""
        for source in sources[:MAX_COMPILED_AHEAD]:
            analysis_of(source)

    def expect(self, source: str, likely: list[bytes]) -> None:
        """Name requests that are likely to come first, so that they may be sent with the program itself."""
        self._session(SessionConfig(source, self._task.entry_point)).expect(likely)

    def forget(self, source: str) -> None:
        """Release the sessions of a program that will not be run again."""
        for config in [config for config in self._sessions if config.source == source]:
            self._warm.pop(self._sessions[config], None)
            self._sessions.pop(config).release()

    def load(self, source: str, scale: int, max_scale: int) -> Outcome:
        """The outcome of loading a program, with no suite and up to `max_scale` times the limits."""
        config = partial(SessionConfig, source, self._task.entry_point)

        def attempt() -> Run:
            # The session at `scale` comes first, since the suites will use its process.
            for allowed in dict.fromkeys((scale, max_scale)):
                run = run_program(self._sandbox, self._session(config(scale=allowed)), lambda: Run(Ending.PASSED))
                if not run.timed_out:
                    break
            return run

        bucket = self._session(config(scale=max_scale), counts_as_warm=False).bucket
        return _cached_run(bucket, b"load alone", attempt).fault or Outcome(OutcomeKind.RETURNED)

    def ask_all(self, source: str, asked: list[bytes]) -> list[Outcome]:
        """A trusted program's answers, from one process. One that does not load gives that for each."""
        session = self._session(SessionConfig(source, self._task.entry_point, scale=REFERENCE_SCALE))

        def collect() -> Run:
            calls = [Call(b"", trimmed(session.observe(request))) for request in asked]
            return Run(Ending.PASSED, [StepRun(0, Ending.PASSED, calls=calls)])

        run = _cached_run(
            session.bucket, b"all" + b"\n".join(asked), lambda: run_program(self._sandbox, session, collect)
        )
        if run.fault:
            return [run.fault] * len(asked)
        return [call.outcome for call in run.steps[0].calls]

    def consult(self, source: str, function: str, request: bytes, scale: int) -> Outcome | None:
        """Put one request to one of the task's own programs. None if it does not load."""
        # It is asked in the middle of other sessions' runs, so it takes no warm one's place.
        session = self._session(SessionConfig(source, function, scale=scale), counts_as_warm=False)

        def answer() -> Run:
            # Only a run can be cached whole, so the outcome travels as the fault of one.
            return Run(Ending.PASSED, fault=trimmed(session.observe(request)))

        ask = partial(run_program, self._sandbox, session, answer)
        run = ask() if session.analysis.stateless else _cached_run(session.bucket, request, ask)
        if run.ending is Ending.NOT_LOADED:
            return None
        return run.fault

    def outputs(self, source: str, plan: PairsPlan, scale: int) -> list[bytes | None]:
        """What a reference returns for each pair; None where it returns nothing."""
        table = plan.table
        session = self._session(SessionConfig(source, self._task.entry_point, scale=scale))
        session.needs_whole_values = True

        def collect() -> Run:
            is_batched = session.analysis.stateless and len(table) >= MIN_BATCHED_ENTRIES
            outcomes = BatchedCalls(table).outcomes(session) if is_batched else []
            outcomes += (session.observe(entry.request) for entry in table[len(outcomes) :])
            return Run(Ending.PASSED, [StepRun(0, Ending.PASSED, calls=[Call(b"", each) for each in outcomes])])

        options = RunOptions(self._sandbox.limits, scale, keep_going=True)
        key = b"outputs" + self._run_key(plan, options) + ascii(self._task.rules.arguments).encode()
        run = _cached_run(session.bucket, key, lambda: run_program(self._sandbox, session, collect))
        outcomes = [call.outcome for step in run.steps for call in step.calls]
        by_request = {entry.request: outcome for entry, outcome in zip(table, outcomes, strict=False)}
        self._reference_results[plan] = ReferenceResults(source, by_request)
        return returned_values(outcomes, len(table))

    def run_constant(self, value: bytes, plan: PythonPlan, options: RunOptions) -> Run:
        """Run the suite in its own process, on a program that always returns the encoded value."""
        responder = ConstantResponder(value)
        bucket = self._session(SessionConfig("", self._task.entry_point)).bucket
        relayed = partial(self._relay, responder, plan, options, hash_seed=0, program_is_contained=True)
        return _cached_run(
            bucket, value + self._run_key(plan, options), lambda: run_program(self._sandbox, responder, relayed)
        )

    def run_separately(
        self,
        source: str,
        variant: Variant,
        plan: Plan,
        options: RunOptions,
        guards: Guards,
        reference: str,
    ) -> Run:
        """Run a suite with the program in a process of its own."""
        session = self._session_for(source, variant, plan, options)
        responder = with_guards(session, options, guards)
        if session.analysis.stateless and not self._batches_for(session, plan, options):
            run = load_and_run_table(self._sandbox, plan, responder, options)
            if run:
                return run  # its calls are cached one by one, for other suites to use
        task = self._task
        filters = False if guards.refuses is None else (task.contract, task.validator)
        key = self._run_key(plan, options) + ascii((task.rules, task.checker, filters)).encode()
        if guards.decisions:
            key += guards.decisions.key
        if isinstance(plan, PythonPlan):
            return _cached_run(session.bucket, key, lambda: self._run_suite(session, responder, plan, options))
        if not plan.has_stored_outputs:
            key += reference.encode(errors="replace")
        return _cached_run(session.bucket, key, lambda: self._run_pairs(session, responder, plan, options))

    def record(self, source: str, plan: PythonPlan, options: RunOptions) -> bytes:
        """The encoded list of all that a suite does to a trusted program, as `_guest.program.recording` notes it."""
        session = self._session(
            SessionConfig(source, self._task.entry_point, scale=options.scale, needs_real_calls=True)
        )

        def collect() -> Run:
            session.observe(requests.for_recording())
            self._relay(session, plan, options, 0, session.analysis.contained)
            return Run(Ending.PASSED, fault=session.observe(requests.for_recording()))

        key = b"record" + self._run_key(plan, options)
        outcome = _cached_run(session.bucket, key, lambda: run_program(self._sandbox, session, collect)).fault
        return outcome.value if outcome and outcome.kind is OutcomeKind.RETURNED else b"[]"

    def run_shared(self, source: str, variant: Variant, plan: PythonPlan, options: RunOptions) -> Run:
        """Run a suite and a program in one sandboxed process."""
        session = self._session_for(source, variant, plan, options)
        if session.analysis.syntax_error:
            return not_loaded(session.begin())

        def attempt() -> Run:
            with_extras = _needs_extras(plan) or needs_extras(source)
            packages = (*_imported_by(plan), *session.analysis.packages)
            child = self._sandbox.start_child(
                variant.hash_seed, bool(plan.framework), with_extras=with_extras, packages=packages
            )
            try:
                return SuiteRelay(child, None, plan, options, packages).run(suite_job(plan, options, source))
            finally:
                child.close()

        return _cached_run(
            session.bucket, b"shared" + self._run_key(plan, options), lambda: self._sandbox.retry_if_killed(attempt)
        )

    def _run_pairs(self, session: PythonSession, responder: Responder, plan: Plan, options: RunOptions) -> Run:
        session.needs_whole_values = True  # pairs have no suite process to compare them
        # Then only a forged result can be beyond the host's judging.
        return self._run_table(session, responder, plan, options) or Run(Ending.FAILED, reached_program=True)

    def _run_suite(self, session: PythonSession, responder: Responder, plan: PythonPlan, options: RunOptions) -> Run:
        """Run a suite of source code: as a table if that is still to be tried, and otherwise in its own process."""
        session.needs_whole_values = False
        is_untried = self._batches_for(session, plan, options) or not session.analysis.stateless
        if is_untried:
            run = self._run_table(session, responder, plan, options)
            if run:
                return run
        if plan.sharing.uses_files and not session.analysis.syntax_error:
            return self._sandbox.retry_if_killed(lambda: self._run_in_one_folder(session, responder, plan, options))
        seed = session.config.variant.hash_seed
        contained = session.analysis.contained
        relay = partial(self._relay, plan=plan, options=options, hash_seed=seed, program_is_contained=contained)
        # A run that keeps going is a trusted program's, and is evidence.
        if responder is session and session.analysis.stateless and plan.can_reuse_process and not options.keep_going:
            if (plan, options, seed) not in self._replays:
                self._replays[plan, options, seed] = Replays(options)
            return run_program(self._sandbox, session, partial(self._replays[plan, options, seed].run, session, relay))
        return run_program(self._sandbox, responder, partial(relay, responder))

    def _run_table(self, session: PythonSession, responder: Responder, plan: Plan, options: RunOptions) -> Run | None:
        batches = self._batches_for(session, plan, options)
        select = partial(batches.indexes_to_ask, session, options) if batches else None
        return load_and_run_table(self._sandbox, plan, responder, options, select)

    def _batches_for(self, session: PythonSession, plan: Plan, options: RunOptions) -> BatchedCalls | None:
        """The plan's table as batches of calls, if it is long and this run can take it that method."""
        if self._task.decisions:  # a batch would go round them
            return None
        if len(plan.graded_entries) < MIN_BATCHED_ENTRIES or options.keep_going or not session.analysis.stateless:
            return None
        if plan not in self._batches:
            self._batches[plan] = BatchedCalls(plan.graded_entries, self._reference_results.get(plan))
        return self._batches[plan]

    def _run_in_one_folder(
        self, session: PythonSession, responder: Responder, plan: PythonPlan, options: RunOptions
    ) -> Run:
        """Run a suite and a program in two processes that share the suite's scratch folder."""
        lazy = LazyResponder(responder)
        packages = (*_imported_by(plan), *session.analysis.packages)
        child = self._sandbox.start_child(
            session.config.variant.hash_seed, bool(plan.framework), with_extras=True, packages=packages
        )
        try:
            session.share_folder_with = child
            relay = SuiteRelay(child, lazy, plan, options, _imported_by(plan))
            run = run_program_once(lazy, lambda: relay.run(suite_job(plan, options, None)))
        finally:
            session.share_folder_with = None
            child.close()
        loaded = lazy.loaded
        if loaded is None:  # the suite never asked it anything
            return run_program(self._sandbox, responder, lambda: run)
        run.slowest_call = max(run.slowest_call, loaded.seconds)
        if loaded.kind is not OutcomeKind.RETURNED:
            return not_loaded(loaded)
        return run

    def _relay(
        self, responder: Responder, plan: PythonPlan, options: RunOptions, hash_seed: int, program_is_contained: bool
    ) -> Run:
        """Run a suite in its own process, which is used again if neither side can have changed it."""
        is_reusable = program_is_contained and plan.can_reuse_process
        kind = "suite", hash_seed, bool(plan.framework or plan.analysis.packages)
        child = self._sandbox.take_kept(kind) if is_reusable else None
        if child is None:
            child = self._sandbox.start_child(
                hash_seed, bool(plan.framework), with_extras=_needs_extras(plan), packages=_imported_by(plan)
            )
        relay = SuiteRelay(child, responder, plan, options, _imported_by(plan))
        try:
            return relay.run(suite_job(plan, options, None))
        finally:
            if is_reusable and relay.can_take_another:
                self._sandbox.keep(kind, child)
            else:
                child.close()

    def _session_for(self, source: str, variant: Variant, plan: Plan, options: RunOptions) -> PythonSession:
        entry_point = self._task.entry_point
        if not isinstance(plan, PythonPlan):
            return self._session(SessionConfig(source, entry_point, variant, options.scale))
        needs_real_calls = plan.watches_time or plan.sharing.uses_files
        return self._session(
            SessionConfig(
                source, entry_point, variant, options.scale, plan.listens, needs_real_calls, plan.value_packages
            )
        )

    def _session(self, config: SessionConfig, counts_as_warm: bool = True) -> PythonSession:
        """The session with this configuration. The least recently used is released if too many are warm."""
        session = self._sessions.get(config)
        if session is None:
            session = self._sessions[config] = PythonSession(self._sandbox, self._cache, config)
        if counts_as_warm:
            self._warm.pop(session, None)
            self._warm[session] = None
            if len(self._warm) > MAX_WARM_SESSIONS:
                coldest = next(iter(self._warm))
                del self._warm[coldest]
                coldest.release()
        return session

    def _run_key(self, plan: Plan, options: RunOptions) -> bytes:
        """The key of a whole run among the observations of its program."""
        if isinstance(plan, PythonPlan):
            digest = plan.digest
            packages = plan.analysis.packages
        else:
            assert isinstance(plan, PairsPlan)
            if plan not in self._pairs_digests:
                self._pairs_digests[plan] = suite_digest(plan.text, (), plan.pairs, Sharing())
            digest = self._pairs_digests[plan]
            packages = ()
        how = (options.max_stops, options.keep_going)
        return f"{digest} {how} {sorted(options.removed)} {install_stamps(packages)}".encode()


def _cached_run(bucket: CacheBucket, key: bytes, make: Callable[[], Run]) -> Run:
    """The run under this key, made if need be. A new one is decoded too, so that the caller may change it."""
    stored = bucket.get(key)
    if stored is None:
        stored = _encode(make())
        bucket.put(key, stored)
    return _decode(stored)


def _imported_by(plan: PythonPlan) -> tuple[str, ...]:
    """The packages that the suite's process may have to import."""
    return (*plan.analysis.packages, *plan.value_packages, *plan.prompt.packages)


def _needs_extras(plan: PythonPlan) -> bool:
    return plan.sharing.uses_files or any(name != "pytest" for name in _imported_by(plan))
