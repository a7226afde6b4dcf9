"""Runs Python programs with coverage. Each is compiled with a meter, and answers many inputs in one process.

A stateless program's replies are gathered, many to a message and under one short timer. If its process dies, the inputs
that have no reply are run again in a new one, each with its own message and timer, as any other program's are.
"""

import zlib
from collections.abc import Sequence
from functools import cached_property, partial
from marshal import dumps
from weakref import WeakKeyDictionary

import msgspec

from keyvet._core.cache import Cache, CacheBucket, Conditions, digest, source_digest
from keyvet._core.limits import REFERENCE_SCALE
from keyvet._core.observations import OutcomeKind
from keyvet._guest.program.coverage_run import COSTLY, NOT_LOADED, RAISED, REPLY_FIELDS, RETURNED
from keyvet._languages.coverage import FAILED_TO_LOAD, CoverageProgram, CoverageResult
from keyvet._languages.python.libraries import install_stamps
from keyvet._languages.python.programs.metering import MeteredCode, compile_metered
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.runner.messages import import_budget, needs_extras
from keyvet._sandbox.child import Child, ChildStopped, TimeBudget
from keyvet._sandbox.sandbox import Sandbox

# A longer result could not be written in a suite that anyone would read.
MAX_RESULT_BYTES = 4000
# The clock only stops built-in code, which takes no steps. It allows each step several times what one takes.
MIN_SECONDS, SECONDS_PER_STEP = 0.15, 5e-6
# How long a child gathers replies. It is far below `MIN_SECONDS`, which is all that those runs get between them.
GATHER_SECONDS = 0.01
MAX_WARM_CHILDREN = 16
MAX_STEP_DIGITS = 12

_ENDINGS = frozenset({RETURNED, RAISED, COSTLY})
_CRASHED = CoverageResult(RAISED, value=b"a crash")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[CoverageResult]).decode


class _ProgramState:
    """What is worked out once for a program, and only if it is needed."""

    def __init__(self, program: CoverageProgram) -> None:
        self._source = program.source
        self._with_marks = program.with_marks
        self.bucket: CacheBucket | None = None
        self.gathers = bool(program.entry_point) and analysis_of(program.mutant_of or program.source).stateless

    @cached_property
    def compiled(self) -> MeteredCode | None:
        return compile_metered(self._source, self._with_marks)


class CoverageRunner:
    """Python's implementation of `Coverage`. It keeps a few children alive, and caches each batch of inputs whole."""

    def __init__(self, sandbox: Sandbox, cache: Cache) -> None:
        self._sandbox = sandbox
        self._cache = cache
        self._children: dict[str, Child] = {}
        self._programs: WeakKeyDictionary[CoverageProgram, _ProgramState] = WeakKeyDictionary()

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].close()

    def can_run(self, program: CoverageProgram) -> bool:
        return self._state_of(program).compiled is not None

    def run(
        self, program: CoverageProgram, inputs: Sequence[bytes], step_budget: int, patience: int = 0
    ) -> list[CoverageResult]:
        if not inputs:
            return []
        state = self._state_of(program)
        if state.bucket is None:
            state.bucket = self._bucket_for(program)
        key = b"%d %d " % (step_budget, patience) + b"".join(inputs)
        stored = state.bucket.get(key)
        if stored is not None:
            return _decode(zlib.decompress(stored))
        replies: list[CoverageResult] = []
        patience_left = patience or len(inputs)
        while len(replies) < len(inputs) and patience_left > 0:
            attempt = partial(self._run_in_child, program, inputs[len(replies) :], step_budget, patience_left)
            more = self._sandbox.retry_if_killed(attempt)
            patience_left -= _count_costly(more)
            replies += more
        # Not kept in memory, since it is never asked for twice.
        self._cache.add(state.bucket, digest(key), zlib.compress(_encode(replies), level=1))
        return replies

    def _state_of(self, program: CoverageProgram) -> _ProgramState:
        if program not in self._programs:
            self._programs[program] = _ProgramState(program)
        return self._programs[program]

    def _bucket_for(self, program: CoverageProgram) -> CacheBucket:
        packages = analysis_of(program.mutant_of or program.source).packages
        setting = ascii(("survey", self._sandbox.layers.locked, program.with_marks, install_stamps(packages)))
        source = source_digest(program.source)
        limits = ascii(tuple(vars(self._sandbox.limits).values()))
        python = self._sandbox.layers.python.identity
        return self._cache.bucket(Conditions(source, program.entry_point or "", limits, 0, 0, setting, python))

    def _run_in_child(
        self, program: CoverageProgram, inputs: Sequence[bytes], step_budget: int, patience: int
    ) -> list[CoverageResult]:
        """The replies up to the last input, or up to where the child died."""
        state = self._state_of(program)
        compiled = state.compiled
        if compiled is None:
            return [FAILED_TO_LOAD] * len(inputs)
        limits = self._sandbox.limits
        original = program.mutant_of or program.source
        analysis = analysis_of(original)
        # Only programs that can leave no trace share a process with unrelated ones.
        child_key = "" if analysis.traceless and program.entry_point else original
        seconds = MIN_SECONDS + step_budget * SECONDS_PER_STEP
        job = {
            "code": compiled.code,
            "marks": compiled.marks,
            "entry_point": program.entry_point,
            "inputs": list(inputs),
            "step_budget": step_budget,
            "patience": patience,
            "packages": analysis.packages,
            "cpu_seconds": MIN_SECONDS if state.gathers else seconds,
            "gather_seconds": GATHER_SECONDS if state.gathers else 0,
            "load_seconds": limits.cpu_seconds * REFERENCE_SCALE,
            "result_bytes": MAX_RESULT_BYTES,
            "random_seed": 0 if "random" in program.source else None,
        }
        child = self._child_for(child_key, needs_extras(original))
        child.send(b"coverage\n" + dumps(job))
        replies: list[CoverageResult] = []
        is_loaded = False
        try:
            if child.receive(import_budget()) == NOT_LOADED:
                return [FAILED_TO_LOAD] * len(inputs)
            is_loaded = True
            while len(replies) < len(inputs) and patience > 0:
                message = child.receive(TimeBudget(2 * seconds, 2 * seconds + limits.wall_seconds))
                more = _parse_replies(message, len(inputs) - len(replies))
                patience -= _count_costly(more)
                replies += more
        except ChildStopped as stopped:
            self._children.pop(child_key).close()
            if not is_loaded:
                return [FAILED_TO_LOAD] * len(inputs)
            if state.gathers:
                state.gathers = False
            elif stopped.outcome.kind is OutcomeKind.CRASHED:
                replies.append(_CRASHED)
            else:
                replies.append(CoverageResult(COSTLY, step_budget))
        return replies

    def _child_for(self, child_key: str, with_extras: bool) -> Child:
        """The live child with this key, or a new one. The least recently used makes room for it."""
        if child_key in self._children and self._children[child_key].is_lost:
            self._children.pop(child_key).close()
        child = (
            self._children.pop(child_key)
            if child_key in self._children
            else self._sandbox.start_child(with_extras=with_extras)
        )
        self._children[child_key] = child
        if len(self._children) > MAX_WARM_CHILDREN:
            self._children.pop(next(iter(self._children))).close()
        return child


def _parse_replies(message: bytes, max_replies: int) -> list[CoverageResult]:
    """The replies in one message. A message that the child's own code would not send counts as a crash."""
    fields = message.split(b"\n", REPLY_FIELDS * max_replies)
    endings, steps, marks, values = (fields[start::REPLY_FIELDS] for start in range(REPLY_FIELDS))
    if (
        len(fields) % REPLY_FIELDS
        or not _ENDINGS.issuperset(endings)
        or not all(map(bytes.isdigit, steps))
        or max(map(len, steps)) > MAX_STEP_DIGITS
        or max(map(len, marks + values)) > MAX_RESULT_BYTES
    ):
        raise ChildStopped(OutcomeKind.CRASHED)
    return list(map(CoverageResult, endings, map(int, steps), marks, values))


def _count_costly(replies: list[CoverageResult]) -> int:
    return [reply.ending for reply in replies].count(COSTLY)
