"""The one executor: runs suites on the programs of a task, by the quickest way that gives the same observations."""

from collections.abc import Callable
from typing import Self

import msgspec

from keyvet._cases.plan import Plan
from keyvet._cases.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._cases.purity import traits_of
from keyvet._read.records import Task
from keyvet._run.child import Child
from keyvet._run.limits import REFERENCE_ALLOWANCE, scale_for
from keyvet._run.observations import Ending, Kind, Outcome, Run, is_live
from keyvet._run.players import Constant, Player, Screened
from keyvet._run.relay import Relay, suite_job
from keyvet._run.sandbox import Sandbox
from keyvet._run.store import Shelf, Store
from keyvet._run.subject import Setup, Subject, Variant, for_the_record, installed
from keyvet._run.tabled import LEAST_AHEAD, run_table
from keyvet._run.terms import Terms

# Enough for a panel and a contract to take turns without being started again.
MOST_WARM_SUBJECTS = 4
MOST_COMPILED_AHEAD = 128
# Errors that say the contract itself is at fault, and not the input.
_CONTRACT_FAULTS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError")

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Run).decode


class Bench:
    """`reference` is the program that time limits are scaled from."""

    def __init__(self, sandbox: Sandbox, store: Store, task: Task, reference: str | None = None) -> None:
        self.task = task
        self.contract_fault = ""
        self._sandbox = sandbox
        self._store = store
        self._reference = reference
        self._subjects: dict[Setup, Subject] = {}
        self._warm: dict[Subject, None] = {}
        self._suite_children: dict[int, Child] = {}
        self._spares: dict[int, Child] = {}
        self._scales: dict[Plan, int] = {}
        self._contract: str | None = None
        self._refusals: dict[bytes, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for subject in self._subjects.values():
            subject.close()
        for child in (*self._suite_children.values(), *self._spares.values()):
            child.close()

    def scale_from(self, reference: str) -> None:
        self._reference = reference

    def load(self, source: str) -> Outcome:
        """Whether a trusted program loads, given a reference's time to do so."""
        subject = self._subject(Setup(source, self.task.entry_point, scale=REFERENCE_ALLOWANCE))
        run = self._stored(subject.shelf, b"load alone", lambda: _played(subject, lambda: Run(Ending.PASSED)))
        return run.fault or Outcome(Kind.RETURNED)

    def grade(self, source: str, plan: Plan, may_share: bool = False) -> Run:
        """As written: stops at the first failure."""
        return self._in_time(plan, lambda scale: self._run(source, Variant(), plan, self._terms(scale), may_share))

    def grade_all(self, sources: list[str], plans: list[Plan], may_share: bool) -> list[dict[Plan, Run]]:
        """Every suite on each program, in the order that starts fewest processes."""
        openings = list(dict.fromkeys(entry.question for plan in plans for entry in (plan.table or ())[:LEAST_AHEAD]))
        for source in sources[:MOST_COMPILED_AHEAD] if plans else ():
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
        """Every step, on a trusted program."""
        return self._in_time(plan, lambda scale: self._run(source, variant, plan, self._terms(scale, removed), True))

    def grade_constant(self, value: bytes, plan: Plan) -> Run:
        """As `grade`, on a program that always returns the encoded value."""
        player, terms = Constant(value), self._terms(1)
        if plan.table is not None and (run := run_table(plan.table, player, terms)):
            return run
        shelf = self._subject(Setup("", self.task.entry_point)).shelf
        return self._stored(shelf, value + _key(plan, terms), lambda: self._relay(player, plan, terms, 0, True))

    def refuses(self, question: bytes) -> bool:
        """Whether the task's contract rules out this call."""
        if question not in self._refusals:
            self._refusals[question] = self._ask_contract(question)
        return self._refusals[question]

    def _terms(self, scale: int, removed: frozenset[int] | None = None) -> Terms:
        return Terms(self._sandbox.limits, scale, removed is not None, removed or frozenset())

    def _in_time(self, plan: Plan, attempt: Callable[[int], Run]) -> Run:
        """The reference is timed only once something has run out of time, which few programs do."""
        run = attempt(self._scales.get(plan, 1))
        if run.timed_out and plan not in self._scales:
            self._scales[plan] = self._time_reference(plan)
            if self._scales[plan] > 1:
                return attempt(self._scales[plan])
        return run

    def _time_reference(self, plan: Plan) -> int:
        if self._reference is None:
            return 1
        for scale in (1, REFERENCE_ALLOWANCE):
            run = self._run(self._reference, Variant(), plan, self._terms(scale, frozenset()), True, screened=True)
            if not run.timed_out:
                break
        return scale_for(self._sandbox.limits, run.slowest_call, run.all_calls)

    def _run(
        self, source: str, variant: Variant, plan: Plan, terms: Terms, may_share: bool, screened: bool = False
    ) -> Run:
        subject = self._subject(Setup(source, self.task.entry_point, variant, terms.scale, plan.listens))
        player: Player = Screened(subject, self.refuses) if screened else subject
        if subject.traits.stateless and (table_run := _tabled(player, plan, terms)):
            return table_run  # its calls are stored one by one, for other suites to use
        key = _key(plan, terms) + (ascii(self.task.contract).encode() if screened else b"")
        if plan.needs_shared:
            run = Run(Ending.UNSUPPORTED, error=plan.needs_shared)
        else:
            run = self._stored(subject.shelf, key, lambda: self._apart(subject, player, plan, terms))
        if run.ending is Ending.UNSUPPORTED and may_share:
            return self._stored(subject.shelf, b"shared" + key, lambda: self._together(subject, plan, terms))
        return run

    def _apart(self, subject: Subject, player: Player, plan: Plan, terms: Terms) -> Run:
        if not subject.traits.stateless and (run := _tabled(player, plan, terms)):
            return run
        seed, contained = subject.setup.variant.hash_seed, subject.traits.contained
        return _played(player, lambda: self._relay(player, plan, terms, seed, contained))

    def _together(self, subject: Subject, plan: Plan, terms: Terms) -> Run:
        if subject.traits.syntax_error:
            return Run(Ending.NOT_LOADED, fault=subject.begin())
        child = self._sandbox.child(subject.setup.variant.hash_seed)
        try:
            return Relay(child, None, plan, terms).run(suite_job(plan, terms, subject.setup.source))
        finally:
            child.close()

    def _relay(self, player: Player, plan: Plan, terms: Terms, hash_seed: int, program_is_contained: bool) -> Run:
        is_reusable = program_is_contained and plan.traits.contained and plan.prompt.contained
        child = (self._suite_children.pop(hash_seed, None) if is_reusable else None) or self._sandbox.child(hash_seed)
        relay = Relay(child, player, plan, terms)
        try:
            return relay.run(suite_job(plan, terms, None))
        finally:
            if is_reusable and relay.suite_survived and hash_seed == 0:
                self._suite_children[hash_seed] = child
            else:
                child.close()

    def _stored(self, shelf: Shelf, key: bytes, make: Callable[[], Run]) -> Run:
        if (stored := shelf.get(key)) is None:
            shelf.put(key, stored := _encode(make()))
        return _decode(stored)

    def _subject(self, setup: Setup) -> Subject:
        subject = self._subjects.get(setup)
        if subject is None:
            subject = self._subjects[setup] = Subject(self._sandbox, self._store, setup, self._spares)
        if setup.entry_point != CONTRACT_FUNCTION:  # it is asked in the middle of other subjects' runs
            self._warm.pop(subject, None)
            self._warm[subject] = None
            if len(self._warm) > MOST_WARM_SUBJECTS:
                coldest = next(iter(self._warm))
                del self._warm[coldest]
                coldest.retire()
        return subject

    def _ask_contract(self, question: bytes) -> bool:
        start = f"ask\ncall\n{self.task.entry_point}\n".encode()
        if not (self.task.contract and question.startswith(start)) or is_live(question) or b'{"opaque"' in question:
            return False
        self._contract = self._contract or contract_program(self.task, self._reference or "")
        if self._contract is None:
            self.contract_fault = "neither the prompt nor the reference names the entry point's parameters"
            return False
        subject = self._subject(Setup(self._contract, CONTRACT_FUNCTION))
        asked = f"ask\ncall\n{CONTRACT_FUNCTION}\n".encode() + question[len(start) :]

        def check() -> Run:
            return _played(subject, lambda: Run(Ending.PASSED, fault=for_the_record(subject.observe(asked))))

        run = check() if subject.traits.stateless else self._stored(subject.shelf, asked, check)
        if run.fault is None or run.ending is Ending.NOT_LOADED:
            self.contract_fault = "it does not load"
            return False
        if run.fault.kind is Kind.RAISED and run.fault.raised.name in _CONTRACT_FAULTS:
            self.contract_fault = f"{run.fault.raised.name}: {run.fault.raised.text}"
            return False
        return run.fault.kind is Kind.RAISED


def _key(plan: Plan, terms: Terms) -> bytes:
    return f"{plan.digest} {terms.keep_going} {sorted(terms.removed)} {installed(plan.traits.packages)}".encode()


def _tabled(player: Player, plan: Plan, terms: Terms) -> Run | None:
    table = plan.table
    if table is None:
        return None
    run = _played(player, lambda: run_table(table, player, terms) or Run(Ending.UNSUPPORTED))
    return None if run.ending is Ending.UNSUPPORTED else run


def _played(player: Player, play: Callable[[], Run]) -> Run:
    loaded = player.begin()
    if loaded.kind is not Kind.RETURNED:
        return Run(Ending.NOT_LOADED, fault=for_the_record(loaded), timed_out=loaded.kind is Kind.TIMEOUT)
    try:
        run = play()
    finally:
        fault = player.end()
    run.slowest_call = max(run.slowest_call, loaded.seconds)
    if fault:
        run.ending, run.fault = Ending.STOPPED, fault
    return run
