"""Runs programs of any language on standard inputs, through their `Runner`, and caches what they do."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from keyvet._core.cache import Cache, CacheBucket
from keyvet._core.limits import scaled
from keyvet._core.observations import Outcome, OutcomeKind, Run, decode_outcome, encode_outcome
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, RunOptions, Variant
from keyvet._execution.tables import load_and_run_table, returned_values, with_guards
from keyvet._languages.caching import bucket_for
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.protocols import Language, Runner
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.encoding import encode
from keyvet._languages.python.runner.responders import Responder
from keyvet._sandbox.sandbox import Sandbox


class CachedRunner(Responder):
    """Answers requests for a standard input, from the cache if it can. Other suites often hold the same inputs."""

    def __init__(self, runner: Runner, sandbox: Sandbox, bucket: CacheBucket, variant: Variant, scale: int) -> None:
        self._runner = runner
        self._sandbox = sandbox
        self._bucket = bucket
        self._variant = variant
        self._limits = scaled(sandbox.limits, scale)

    def begin(self) -> Outcome:
        return self._runner.build()

    def observe(self, request: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        stored = self._bucket.get(request)
        if stored is None:
            stored = encode_outcome(self._run(requests.stdin_of(request).encode("utf-8", "replace")))
            self._bucket.put(request, stored)
        return decode_outcome(stored)

    def _run(self, stdin: bytes) -> Outcome:
        outcome = self._sandbox.retry_if_killed(lambda: self._runner.run(stdin, self._limits, self._variant))
        if outcome.kind is not OutcomeKind.RETURNED:
            return outcome
        return Outcome(OutcomeKind.RETURNED, encode(outcome.value.decode(errors="replace")), outcome.seconds)


@dataclass
class _PreparedProgram:
    """A program's one runner, and its view of the cache for each variant and scale."""

    runner: Runner
    cached: dict[tuple[Variant, int], CachedRunner] = field(default_factory=dict)


class StdinExecutor:
    """Runs suites of standard inputs on the programs that one task has in one language."""

    def __init__(self, language: Language, sandbox: Sandbox, cache: Cache, entry_point: str | None) -> None:
        self._language = language
        self._sandbox = sandbox
        self._cache = cache
        # No script is given it, but it is part of the keys in the cache.
        self._entry_point = entry_point
        self._programs: dict[str, _PreparedProgram] = {}

    def forget(self, source: str) -> None:
        self._programs.pop(source, None)

    def close(self) -> None:
        self._programs.clear()

    def load(self, source: str, inputs: list[str], scale: int) -> Outcome:
        """Whether a script works at all. It has no loading apart from running, so it must end well on one input."""
        responder = self._cached_runner(source, FIRST, scale)
        outcome = responder.begin()
        if outcome.kind is not OutcomeKind.RETURNED:
            return outcome
        for given in inputs:
            outcome = responder.observe(requests.for_stdin(given))
            if outcome.kind is OutcomeKind.RETURNED:
                break
        return outcome

    def run(
        self, source: str, variant: Variant, plan: Plan, options: RunOptions, refuses: Callable[[bytes], bool] | None
    ) -> Run:
        responder = with_guards(self._cached_runner(source, variant, options.scale), options, refuses)
        run = load_and_run_table(self._sandbox, plan, responder, options)
        assert run is not None  # what a script prints is text, which the host can always judge
        return run

    def outputs(self, source: str, plan: PairsPlan, scale: int) -> list[bytes | None]:
        """What a reference prints for each pair; None where it does not end well."""
        responder = self._cached_runner(source, FIRST, scale)
        outcomes = []
        if responder.begin().kind is OutcomeKind.RETURNED:
            outcomes = [responder.observe(entry.request) for entry in plan.table]
        return returned_values(outcomes, len(plan.table))

    def consult(self, source: str, request: bytes, scale: int) -> Outcome | None:
        """Run one of the task's own programs on one input. None if it does not build."""
        responder = self._cached_runner(source, FIRST, scale)
        if responder.begin().kind is not OutcomeKind.RETURNED:
            return None
        return responder.observe(request)

    def _cached_runner(self, source: str, variant: Variant, scale: int) -> CachedRunner:
        if source not in self._programs:
            self._programs[source] = _PreparedProgram(self._language.prepare(source, self._sandbox))
        runner = self._programs[source].runner
        cached = self._programs[source].cached
        if (variant, scale) not in cached:
            bucket = bucket_for(
                self._cache, self._sandbox, source, self._entry_point, variant, scale, runner.environment
            )
            cached[variant, scale] = CachedRunner(runner, self._sandbox, bucket, variant, scale)
        return cached[variant, scale]
