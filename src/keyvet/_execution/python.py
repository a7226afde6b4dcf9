"""Runs the suites that call a Python program's functions, by the quickest way that gives the same observations.

A program that is run apart has a session, which is a process of its own. A suite that is a table needs no more than
that: the host sends the calls, in batches if there are many, and compares the results. Any other suite runs in a second
process, and the host relays between the two. The plain way, with both in one process, is for trusted programs and for
`--shared-process`. A stateless program's calls are cached one by one, and otherwise the whole run is.
"""

from collections.abc import Callable
from functools import partial

import msgspec

from keyvet._core.cache import Cache, CacheBucket
from keyvet._core.limits import REFERENCE_ALLOWANCE
from keyvet._core.observations import Call, Ending, Outcome, OutcomeKind, Run, StepRun
from keyvet._core.plans import Plan
from keyvet._core.run_options import RunOptions, Variant
from keyvet._core.tasks import Task
from keyvet._execution.tables import guarded, not_loaded, play_once, play_table, played, returned_values
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.python.libraries import installed
from keyvet._languages.python.programs.purity import traits_of
from keyvet._languages.python.runner.batched_calls import LONG_TABLE, BatchedCalls, has_mark
from keyvet._languages.python.runner.jobs import needs_extras
from keyvet._languages.python.runner.players import Constant, Deferred, Responder
from keyvet._languages.python.runner.relay import Relay, suite_job
from keyvet._languages.python.runner.session import PythonSession, Setup, for_the_record
from keyvet._languages.python.suites.plan import PythonPlan, suite_digest
from keyvet._languages.python.suites.sharing import Sharing
from keyvet._sandbox.child import Child
from keyvet._sandbox.sandbox import Sandbox

# Enough for a panel and a contract to take turns without being started again.
MAX_WARM_SESSIONS = 4
MAX_COMPILED_AHEAD = 128

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Run).decode


class PythonExecutor:
    """The sessions and the suite processes of one task."""

    def __init__(self, sandbox: Sandbox, cache: Cache, task: Task) -> None:
        self._sandbox = sandbox
        self._cache = cache
        self._task = task
        self._sessions: dict[Setup, PythonSession] = {}
        # The sessions that may keep their process, the least recently used first.
        self._warm: dict[PythonSession, None] = {}
        # Processes that can be used again, by hash seed.
        self._suite_children: dict[int, Child] = {}
        self._spares: dict[int, Child] = {}
        self._sweeps: dict[Plan, BatchedCalls] = {}
        # The reference's large results, by request, which other programs need only match by their marks.
        self._marked: dict[bytes, Outcome] = {}
        self._digests: dict[Plan, str] = {}

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()
        for child in (*self._suite_children.values(), *self._spares.values()):
            child.close()
        for held in (self._sessions, self._warm, self._suite_children, self._spares):
            held.clear()

    def compile_ahead(self, sources: list[str]) -> None:
        """Compiling many programs at once is quicker than taking turns with the sandbox."""
        for source in sources[:MAX_COMPILED_AHEAD]:
            traits_of(source)

    def expect(self, source: str, questions: list[bytes]) -> None:
        """These are likely to be asked first, so they may be sent with the program itself."""
        self._session(Setup(source, self._task.entry_point)).expect(questions)

    def forget(self, source: str) -> None:
        for setup in [setup for setup in self._sessions if setup.source == source]:
            self._warm.pop(self._sessions[setup], None)
            self._sessions.pop(setup).retire()

    def load(self, source: str, scale: int) -> Outcome:
        session = self._session(Setup(source, self._task.entry_point, scale=scale))
        run = _stored(session.bucket, b"load alone", lambda: played(self._sandbox, session, lambda: Run(Ending.PASSED)))
        return run.fault or Outcome(OutcomeKind.RETURNED)

    def ask_all(self, source: str, questions: list[bytes]) -> list[Outcome]:
        """A trusted program's answers, from one process. One that does not load gives that for each."""
        session = self._session(Setup(source, self._task.entry_point, scale=REFERENCE_ALLOWANCE))

        def collect() -> Run:
            calls = [Call(b"", for_the_record(session.observe(question))) for question in questions]
            return Run(Ending.PASSED, [StepRun(0, Ending.PASSED, calls=calls)])

        run = _stored(session.bucket, b"all" + b"\n".join(questions), lambda: played(self._sandbox, session, collect))
        return [run.fault] * len(questions) if run.fault else [call.outcome for call in run.steps[0].calls]

    def consult(self, source: str, function: str, question: bytes, scale: int) -> Outcome | None:
        """Put one request to one of the task's own programs. None if it does not load."""
        # It is asked in the middle of other sessions' runs, so it takes no warm one's place.
        session = self._session(Setup(source, function, scale=scale), takes_turn=False)

        def answer() -> Run:
            return Run(Ending.PASSED, fault=for_the_record(session.observe(question)))

        ask = partial(played, self._sandbox, session, answer)
        run = ask() if session.traits.stateless else _stored(session.bucket, question, ask)
        return None if run.ending is Ending.NOT_LOADED else run.fault

    def outputs(self, source: str, plan: PairsPlan, scale: int) -> list[bytes | None]:
        """What a reference returns for each pair; None where it returns nothing."""
        table = plan.table
        session = self._session(Setup(source, self._task.entry_point, scale=scale))
        session.needs_whole_values = True

        def collect() -> Run:
            is_swept = session.traits.stateless and len(table) >= LONG_TABLE
            outcomes = BatchedCalls(table).outcomes(session) if is_swept else []
            outcomes += (session.observe(entry.request) for entry in table[len(outcomes) :])
            return Run(Ending.PASSED, [StepRun(0, Ending.PASSED, calls=[Call(b"", each) for each in outcomes])])

        terms = RunOptions(self._sandbox.limits, scale, keep_going=True)
        key = b"outputs" + self._key(plan, terms) + ascii(self._task.rules.arguments).encode()
        run = _stored(session.bucket, key, lambda: played(self._sandbox, session, collect))
        outcomes = [call.outcome for step in run.steps for call in step.calls]
        self._marked |= {entry.request: each for entry, each in zip(table, outcomes, strict=False) if has_mark(each)}
        return returned_values(outcomes, len(table))

    def run_constant(self, value: bytes, plan: PythonPlan, terms: RunOptions) -> Run:
        """Run the suite in its own process, on a program that always returns the encoded value."""
        player = Constant(value)
        bucket = self._session(Setup("", self._task.entry_point)).bucket
        relayed = partial(self._relay, player, plan, terms, 0, True)
        return _stored(bucket, value + self._key(plan, terms), lambda: played(self._sandbox, player, relayed))

    def run_apart(
        self,
        source: str,
        variant: Variant,
        plan: Plan,
        terms: RunOptions,
        refuses: Callable[[bytes], bool] | None,
        reference: str,
    ) -> Run:
        """With the program in a process of its own. It is spared the inputs that the task `refuses`."""
        session = self._session_for(source, variant, plan, terms)
        player = guarded(session, terms, refuses)
        stores_calls = session.traits.stateless and not self._sweep(session, plan, terms)
        if stores_calls and (run := play_table(self._sandbox, plan, player, terms)):
            return run  # its calls are stored one by one, for other suites to use
        task = self._task
        screens = refuses is not None and (task.contract, task.validator)
        key = self._key(plan, terms) + ascii((task.rules, task.checker, screens)).encode()
        if isinstance(plan, PythonPlan):
            return _stored(session.bucket, key, lambda: self._run_suite(session, player, plan, terms))
        if not plan.has_stored_outputs:
            key += reference.encode(errors="replace")
        return _stored(session.bucket, key, lambda: self._run_pairs(session, player, plan, terms))

    def run_together(self, source: str, variant: Variant, plan: PythonPlan, terms: RunOptions) -> Run:
        """The plain way: suite and program in one sandboxed process."""
        session = self._session_for(source, variant, plan, terms)
        if session.traits.syntax_error:
            return not_loaded(session.begin())

        def attempt() -> Run:
            with_extras = _needs_extras(plan) or needs_extras(source)
            child = self._sandbox.child(variant.hash_seed, bool(plan.framework), with_extras=with_extras)
            try:
                packages = (*_imported_by(plan), *session.traits.packages)
                return Relay(child, None, plan, terms, packages).run(suite_job(plan, terms, source))
            finally:
                child.close()

        return _stored(session.bucket, b"shared" + self._key(plan, terms), lambda: self._sandbox.despite_kills(attempt))

    def _run_pairs(self, session: PythonSession, player: Responder, plan: Plan, terms: RunOptions) -> Run:
        session.needs_whole_values = True  # pairs have no suite process to compare them
        # Then only a forged result can be beyond the host's judging.
        return self._run_table(session, player, plan, terms) or Run(Ending.FAILED, reached_program=True)

    def _run_suite(self, session: PythonSession, player: Responder, plan: PythonPlan, terms: RunOptions) -> Run:
        session.needs_whole_values = False
        is_untried = self._sweep(session, plan, terms) or not session.traits.stateless
        if is_untried and (run := self._run_table(session, player, plan, terms)):
            return run
        if plan.sharing.uses_files and not session.traits.syntax_error:
            return self._sandbox.despite_kills(lambda: self._in_one_folder(session, player, plan, terms))
        seed, contained = session.setup.variant.hash_seed, session.traits.contained
        return played(self._sandbox, player, lambda: self._relay(player, plan, terms, seed, contained))

    def _run_table(self, session: PythonSession, player: Responder, plan: Plan, terms: RunOptions) -> Run | None:
        sweep = self._sweep(session, plan, terms)
        places = partial(sweep.unsettled, session, terms) if sweep else None
        return play_table(self._sandbox, plan, player, terms, places)

    def _sweep(self, session: PythonSession, plan: Plan, terms: RunOptions) -> BatchedCalls | None:
        """The plan's table as batches of calls, if it is long and this run can take it that way."""
        if len(plan.graded_entries) < LONG_TABLE or terms.keep_going or not session.traits.stateless:
            return None
        if plan not in self._sweeps:
            self._sweeps[plan] = BatchedCalls(plan.graded_entries, self._marked)
        return self._sweeps[plan]

    def _in_one_folder(self, session: PythonSession, player: Responder, plan: PythonPlan, terms: RunOptions) -> Run:
        """Two processes, which share the suite's scratch folder."""
        deferred = Deferred(player)
        child = self._sandbox.child(session.setup.variant.hash_seed, bool(plan.framework), with_extras=True)
        try:
            session.beside = child
            relay = Relay(child, deferred, plan, terms, _imported_by(plan))
            run = play_once(deferred, lambda: relay.run(suite_job(plan, terms, None)))
        finally:
            session.beside = None
            child.close()
        loaded = deferred.loaded
        if loaded is None:  # the suite never asked it anything
            return played(self._sandbox, player, lambda: run)
        run.slowest_call = max(run.slowest_call, loaded.seconds)
        return run if loaded.kind is OutcomeKind.RETURNED else not_loaded(loaded)

    def _relay(
        self, player: Responder, plan: PythonPlan, terms: RunOptions, hash_seed: int, program_is_contained: bool
    ) -> Run:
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

    def _session_for(self, source: str, variant: Variant, plan: Plan, terms: RunOptions) -> PythonSession:
        entry_point = self._task.entry_point
        if not isinstance(plan, PythonPlan):
            return self._session(Setup(source, entry_point, variant, terms.scale))
        is_watched = plan.watches_time or plan.sharing.uses_files
        return self._session(
            Setup(source, entry_point, variant, terms.scale, plan.listens, is_watched, plan.value_packages)
        )

    def _session(self, setup: Setup, takes_turn: bool = True) -> PythonSession:
        session = self._sessions.get(setup)
        if session is None:
            session = self._sessions[setup] = PythonSession(self._sandbox, self._cache, setup, self._spares)
        if takes_turn:
            self._warm.pop(session, None)
            self._warm[session] = None
            if len(self._warm) > MAX_WARM_SESSIONS:
                coldest = next(iter(self._warm))
                del self._warm[coldest]
                coldest.retire()
        return session

    def _key(self, plan: Plan, terms: RunOptions) -> bytes:
        """The key of a whole run among the observations of its program."""
        if isinstance(plan, PythonPlan):
            digest, packages = plan.digest, plan.traits.packages
        else:
            assert isinstance(plan, PairsPlan)
            if plan not in self._digests:
                self._digests[plan] = suite_digest(plan.text, (), plan.pairs, Sharing())
            digest, packages = self._digests[plan], ()
        how = (terms.most_stops, terms.keep_going)
        return f"{digest} {how} {sorted(terms.removed)} {installed(packages)}".encode()


def _stored(bucket: CacheBucket, key: bytes, make: Callable[[], Run]) -> Run:
    stored = bucket.get(key)
    if stored is None:
        stored = _encode(make())
        bucket.put(key, stored)
    return _decode(stored)


def _imported_by(plan: PythonPlan) -> tuple[str, ...]:
    """The packages that the suite's process may have to import."""
    return (*plan.traits.packages, *plan.value_packages, *plan.prompt.packages)


def _needs_extras(plan: PythonPlan) -> bool:
    return plan.sharing.uses_files or any(name != "pytest" for name in _imported_by(plan))
