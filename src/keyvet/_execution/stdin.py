"""Runs programs of any language on standard inputs, through their `Runner`, and caches what they do.

Under a contest's limits, a run that ended in time stands for any limit that it is within, so a program that has been
timed is not run again to be graded. A run that went over stands only for the limit that it had.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import msgpack

from keyvet._core.cache import Cache, CacheBucket
from keyvet._core.errors import Unavailable
from keyvet._core.limits import MAX_MESSAGE_MB, MAX_SECONDS, MIN_MEMORY_MB, Limits, scaled
from keyvet._core.observations import (
    CANNOT_BE_RUN,
    RETURNED,
    TIMEOUT,
    Ending,
    Outcome,
    OutcomeKind,
    Run,
    decode_outcome,
    encode_outcome,
)
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, RunOptions, Variant
from keyvet._core.tasks import Code, ProgramInput, Task
from keyvet._execution.runtimes import Runtimes
from keyvet._execution.tables import Guards, load_and_run_table, returned_values, with_guards
from keyvet._languages.caching import bucket_for
from keyvet._languages.pairs.plan import LongPair, PairsPlan
from keyvet._languages.protocols import Runner, Trace, Tracer
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.responders import Responder
from keyvet._sandbox.sandbox import Sandbox

# Under a contest's limit, a program that ends within this multiple of it is run again, since a busy machine only ever
# adds time. Its quickest run counts.
NEAR_LIMIT = 1.3
MAX_RUNS_NEAR_LIMIT = 3
# A program that sleeps costs its whole wall time. So beyond the user's own limit, that is only this multiple of a
# contest's, which still leaves room for a busy machine.
CONTEST_WALL_FACTOR = 5
_BUILD_KEY = b"build"


class CachedRunner(Responder):
    """Answers requests for a standard input, from the cache if it can. Other suites often hold the same inputs.

    `limits` are those of one run. If their CPU time `is_contest` limit, a run that is near it is repeated.
    """

    def __init__(
        self,
        runner: Runner,
        sandbox: Sandbox,
        cache: Cache,
        bucket: CacheBucket,
        variant: Variant,
        limits: Limits,
        is_contest: bool,
    ) -> None:
        self._runner = runner
        self._sandbox = sandbox
        self._texts = cache.texts
        self._keeps_all = cache.keeps_all
        self._bucket = bucket
        self._variant = variant
        self._limits = limits
        self._is_contest = is_contest
        # Those of the suite that is being run, by their requests.
        self.long_pairs: Mapping[bytes, LongPair] = {}

    def begin(self) -> Outcome:
        if not self._is_contest:  # it is Python, which has only to be parsed
            return self._runner.build()
        outcome = self._stored(_BUILD_KEY)
        if outcome is None:
            outcome = self._runner.build()
            self._bucket.put(_BUILD_KEY, encode_outcome(outcome))
        return outcome

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        pair = self.long_pairs.get(request)
        with self._texts.expecting(pair.answer if pair else None, must_store=self._keeps_all):
            outcome = self.observe_as_stored(request)
        if outcome.kind is not RETURNED or not encoding.is_stored(outcome.value) or requests.is_file_case(request):
            return outcome
        # A suite of pairs holds its own outputs whole, and compares them so.
        printed = encoding.text_in(outcome.value)
        if pair and pair.answer and printed == pair.answer.stored:
            return Outcome(RETURNED, pair.encoded_output, outcome.seconds)
        return Outcome(RETURNED, encoding.encode_printed(self._texts.read(printed)), outcome.seconds)

    def observe_as_stored(self, request: bytes) -> Outcome:
        limit = self._limits.cpu_seconds
        key, for_this_limit = requests.run_key(request), b"%r\n" % limit
        earlier = self._stored(key)
        if earlier and earlier.seconds <= limit:
            return earlier
        outcome = self._stored(key, for_this_limit)
        if outcome is None:
            pair = self.long_pairs.get(request)
            outcome = self._run(ProgramInput(pair.stdin) if pair else requests.case_in(request).given)
            is_in_time = outcome.kind is not TIMEOUT and outcome.seconds <= limit
            self._bucket.put(key, encode_outcome(outcome), b"" if is_in_time and not earlier else for_this_limit)
        return outcome

    def _stored(self, key: bytes, prefix: bytes = b"") -> Outcome | None:
        stored = self._bucket.get(key, prefix)
        if stored is None:
            return None
        outcome = decode_outcome(stored)
        # An output that equalled an answer was not stored, and that answer may have been changed since.
        if encoding.is_stored(outcome.value) and not self._texts.has(encoding.text_in(outcome.value)):
            return None
        return outcome

    def _run(self, given: ProgramInput) -> Outcome:
        if not self._is_contest:
            return self._run_once(given, self._limits)
        limit = self._limits.cpu_seconds
        with_margin = dataclasses.replace(self._limits, cpu_seconds=min(NEAR_LIMIT * limit, MAX_SECONDS))
        for _ in range(MAX_RUNS_NEAR_LIMIT):
            outcome = self._run_once(given, with_margin)
            if outcome.kind is TIMEOUT:
                if outcome.seconds < limit:
                    return Outcome(TIMEOUT, f"was still waiting after {with_margin.wall_seconds:g} s".encode())
                break
            if outcome.seconds <= limit:
                return outcome
        return Outcome(TIMEOUT, f"ran out of CPU time, at a limit of {limit:g} s".encode())

    def _run_once(self, given: ProgramInput, limits: Limits) -> Outcome:
        return self._sandbox.retry_if_killed(lambda: self._runner.run(given, limits, self._variant))


@dataclass
class _PreparedProgram:
    """A program's one runner, and its bucket in the cache for each variant and scale."""

    runner: Runner
    buckets: dict[tuple[Variant, int], CacheBucket] = field(default_factory=dict)


class StdinExecutor:
    """Runs suites of standard inputs on the programs of one task."""

    def __init__(self, task: Task, runtimes: Runtimes, sandbox: Sandbox, cache: Cache) -> None:
        self._runtimes = runtimes
        self._sandbox = sandbox
        self._cache = cache
        self._limits = _limits_of(task, sandbox.limits)
        self._programs: dict[Code, _PreparedProgram] = {}
        self._tracers: dict[Code, Tracer | None] = {}
        self._traces: dict[Code, CacheBucket] = {}

    def forget(self, code: Code) -> None:
        self._programs.pop(code, None)

    def close(self) -> None:
        self._programs.clear()
        self._tracers.clear()
        self._traces.clear()

    def load(self, code: Code, inputs: Sequence[bytes], options: RunOptions) -> Outcome:
        """Whether a script works at all. It has no loading apart from running, so it must end well on one input."""
        try:
            responder = self._cached_runner(code, FIRST, options)
            outcome = responder.begin()
            if outcome.kind is not RETURNED:
                return outcome
            for request in inputs:
                outcome = responder.observe(request)
                if outcome.kind is RETURNED:
                    break
        except Unavailable as error:
            return Outcome(OutcomeKind.CRASHED, f"{CANNOT_BE_RUN}{error}".encode())
        return outcome

    def run(self, code: Code, variant: Variant, plan: Plan, options: RunOptions, guards: Guards) -> Run:
        try:
            runner = self._cached_runner(code, variant, options)
            if isinstance(plan, PairsPlan):
                runner.long_pairs = plan.long_pairs
            run = load_and_run_table(self._sandbox, plan, with_guards(runner, options, guards), options)
        except Unavailable as error:
            return Run(Ending.UNSUPPORTED, error=str(error))
        assert run is not None  # what a script prints is text, which the host can always judge
        return run

    def outputs(self, code: Code, plan: PairsPlan, options: RunOptions) -> list[bytes | None]:
        """What a reference prints for each pair; None where it does not end well."""
        outcomes = []
        if self.load(code, (), options).kind is RETURNED:
            responder = self._cached_runner(code, FIRST, options)
            outcomes = [responder.observe(entry.request) for entry in plan.table]
        return returned_values(outcomes, len(plan.table))

    def slowest_case(self, code: Code, plan: Plan, limit: float) -> float | None:
        """The longest time that a program takes to answer a case. None if it answers none, or goes over the limit."""
        times = []
        try:
            responder = self._cached_runner(code, FIRST, RunOptions(self._sandbox.limits, time_limit=limit))
            if responder.begin().kind is not RETURNED:
                return None
            for entry in plan.table or ():
                outcome = responder.observe_as_stored(entry.request)
                if outcome.kind is TIMEOUT:
                    return None
                if outcome.kind is RETURNED:
                    times.append(outcome.seconds)
        except Unavailable:
            return None
        return max(times, default=None)

    def observe(self, code: Code, request: bytes | None, seconds: float, variant: Variant) -> Outcome:
        """Run a program on one input under a contest's limit. With no request, it is only built."""
        try:
            responder = self._cached_runner(code, variant, RunOptions(self._sandbox.limits, time_limit=seconds))
            built = responder.begin()
            return responder.observe(request) if request and built.kind is RETURNED else built
        except Unavailable as error:
            return Outcome(OutcomeKind.CRASHED, f"{CANNOT_BE_RUN}{error}".encode())

    def tracer(self, code: Code) -> Tracer | None:
        if code not in self._tracers:
            language = self._runtimes.language_of(code)
            self._tracers[code] = language.tracer(self._runtimes.with_included(code), self._sandbox, self._cache.texts)
        return self._tracers[code]

    def trace(self, code: Code, request: bytes, seconds: float) -> Trace | None:
        """The coverage of one run. None if the program cannot be traced, or does not end well within the time."""
        tracer = self.tracer(code)
        if tracer is None:
            return None
        if code not in self._traces:
            environment = self._prepared(code).runner.environment
            self._traces[code] = bucket_for(self._cache, self._sandbox, code.source, "trace", FIRST, 0, environment)
        stored = self._traces[code].get(requests.run_key(request))
        if stored:
            return msgpack.decode(stored, type=Trace)
        given, limits = requests.case_in(request).given, _with_time_limit(self._limits, seconds)
        trace = self._sandbox.retry_if_killed(lambda: tracer.run(given, limits))
        if trace:
            self._traces[code].put(requests.run_key(request), msgpack.encode(trace))
        return trace

    def consult(self, source: str, request: bytes, scale: int) -> Outcome | None:
        """Run one of the task's own Python scripts on one input. None if it does not parse."""
        responder = self._cached_runner(Code(source), FIRST, RunOptions(self._sandbox.limits, scale))
        if responder.begin().kind is not RETURNED:
            return None
        return responder.observe(request)

    def _prepared(self, code: Code) -> _PreparedProgram:
        if code not in self._programs:
            language = self._runtimes.language_of(code)
            runner = language.prepare(self._runtimes.with_included(code), self._sandbox, self._cache.texts)
            self._programs[code] = _PreparedProgram(runner)
        return self._programs[code]

    def _cached_runner(self, code: Code, variant: Variant, options: RunOptions) -> CachedRunner:
        program = self._prepared(code)
        limits = self._limits
        scale = 0 if options.time_limit else options.scale  # one bucket serves for all of a contest's limits
        if (variant, scale) not in program.buckets:
            setting = program.runner.environment
            if limits != self._sandbox.limits:
                setting = (setting, limits.memory_mb, limits.output_mb)
            program.buckets[variant, scale] = bucket_for(
                self._cache, self._sandbox, code.source, None, variant, scale, setting
            )
        limits = _with_time_limit(limits, options.time_limit) if options.time_limit else scaled(limits, options.scale)
        bucket = program.buckets[variant, scale]
        is_contest = bool(options.time_limit)
        return CachedRunner(program.runner, self._sandbox, self._cache, bucket, variant, limits, is_contest)


def _limits_of(task: Task, limits: Limits) -> Limits:
    """The user's limits, with the task's own on memory and output in their place."""
    if task.memory_limit_mb:
        limits = dataclasses.replace(limits, memory_mb=max(task.memory_limit_mb, MIN_MEMORY_MB))
    if task.package and task.package.output_mb:
        limits = dataclasses.replace(limits, output_mb=min(task.package.output_mb, MAX_MESSAGE_MB))
    return limits


def _with_time_limit(limits: Limits, seconds: float) -> Limits:
    wall_seconds = max(limits.wall_seconds, CONTEST_WALL_FACTOR * seconds)
    return dataclasses.replace(limits, cpu_seconds=seconds, wall_seconds=min(wall_seconds, MAX_SECONDS))
