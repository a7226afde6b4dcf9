"""Python's runs with coverage: a program is compiled with a meter, and answers many inputs in one process."""

import zlib
from collections.abc import Sequence
from functools import cached_property, partial
from marshal import dumps
from weakref import WeakKeyDictionary

import msgspec

from keyvet._core.cache import Cache, CacheBucket, Conditions, digest, source_digest
from keyvet._core.limits import IMPORT_SECONDS, REFERENCE_ALLOWANCE
from keyvet._core.observations import OutcomeKind
from keyvet._guest.program.coverage_run import COSTLY, NOT_LOADED, RAISED, RETURNED
from keyvet._languages.coverage import UNLOADED, Reply, Surveyed
from keyvet._languages.python.libraries import installed
from keyvet._languages.python.programs.metering import Metered, metered
from keyvet._languages.python.programs.purity import traits_of
from keyvet._languages.python.runner.jobs import needs_extras
from keyvet._sandbox.child import Allowance, Child, Ended
from keyvet._sandbox.sandbox import Sandbox

# A longer result could not be written in a suite that anyone would read.
MAX_RESULT_BYTES = 4000
# The clock only stops built-in code, which spends no fuel. It allows each turn several times what one takes.
MIN_SECONDS, SECONDS_FOR_A_TICK = 0.15, 5e-6
MAX_WARM_CHILDREN = 16


_DIED = Reply(RAISED, value=b"a crash")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Reply]).decode


class _Prepared:
    """What is worked out once for a program, and only if it is needed."""

    def __init__(self, program: Surveyed) -> None:
        self._source, self._with_marks = program.source, program.with_marks
        self.bucket: CacheBucket | None = None

    @cached_property
    def compiled(self) -> Metered | None:
        return metered(self._source, self._with_marks)


class CoverageRunner:
    def __init__(self, sandbox: Sandbox, cache: Cache) -> None:
        self._sandbox = sandbox
        self._cache = cache
        self._children: dict[str, Child] = {}
        self._programs: WeakKeyDictionary[Surveyed, _Prepared] = WeakKeyDictionary()

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].close()

    def can_run(self, program: Surveyed) -> bool:
        return self._prepared(program).compiled is not None

    def run(self, program: Surveyed, inputs: Sequence[bytes], fuel: int, patience: int = 0) -> list[Reply]:
        if not inputs:
            return []
        prepared = self._prepared(program)
        bucket = prepared.bucket = prepared.bucket or self._bucket(program)
        key = b"%d %d " % (fuel, patience) + b"".join(inputs)
        if (stored := bucket.get(key)) is not None:
            return _decode(zlib.decompress(stored))
        replies: list[Reply] = []
        left = patience or len(inputs)
        while len(replies) < len(inputs) and left > 0:
            more = self._sandbox.despite_kills(partial(self._ask, program, inputs[len(replies) :], fuel, left))
            left -= sum(reply.is_costly for reply in more)
            replies += more
        # Not kept in memory, since it is never asked for twice.
        self._cache.add(bucket, digest(key), zlib.compress(_encode(replies), level=1))
        return replies

    def _prepared(self, program: Surveyed) -> _Prepared:
        if program not in self._programs:
            self._programs[program] = _Prepared(program)
        return self._programs[program]

    def _bucket(self, program: Surveyed) -> CacheBucket:
        packages = traits_of(program.kin or program.source).packages
        setting = ascii(("survey", self._sandbox.layers.locked, program.with_marks, installed(packages)))
        source = source_digest(program.source)
        limits = ascii(tuple(vars(self._sandbox.limits).values()))
        return self._cache.bucket(Conditions(source, program.entry_point or "", limits, 0, 0, setting))

    def _ask(self, program: Surveyed, inputs: Sequence[bytes], fuel: int, patience: int) -> list[Reply]:
        """Replies up to the end, or to the input that the child died of."""
        compiled = self._prepared(program).compiled
        if compiled is None:
            return [UNLOADED] * len(inputs)
        limits, traits = self._sandbox.limits, traits_of(program.kin or program.source)
        # Only programs that can leave no trace share a process with strangers.
        home = "" if traits.traceless and program.entry_point else program.kin or program.source
        seconds = MIN_SECONDS + fuel * SECONDS_FOR_A_TICK
        job = {
            "code": compiled.code,
            "marks": compiled.marks,
            "entry_point": program.entry_point,
            "inputs": list(inputs),
            "fuel": fuel,
            "patience": patience,
            "packages": traits.packages,
            "cpu_seconds": seconds,
            "load_seconds": limits.cpu_seconds * REFERENCE_ALLOWANCE,
            "result_bytes": MAX_RESULT_BYTES,
            "random_seed": 0 if "random" in program.source else None,
        }
        child = self._child(home, needs_extras(program.kin or program.source))
        child.send(b"survey\n" + dumps(job))
        replies: list[Reply] = []
        is_loaded = False
        try:
            if child.receive(Allowance(IMPORT_SECONDS, IMPORT_SECONDS * 4)) == NOT_LOADED:
                return [UNLOADED] * len(inputs)
            is_loaded = True
            while len(replies) < len(inputs) and patience:
                replies.append(_parsed(child.receive(Allowance(2 * seconds, 2 * seconds + limits.wall_seconds))))
                patience -= replies[-1].is_costly
        except Ended as ended:
            self._children.pop(home).close()
            fate = _DIED if ended.outcome.kind is OutcomeKind.CRASHED else Reply(COSTLY, fuel)
            return [*replies, fate] if is_loaded else [UNLOADED] * len(inputs)
        return replies

    def _child(self, home: str, with_extras: bool) -> Child:
        if home in self._children and self._children[home].is_lost:
            self._children.pop(home).close()
        child = self._children.pop(home) if home in self._children else self._sandbox.child(with_extras=with_extras)
        self._children[home] = child
        if len(self._children) > MAX_WARM_CHILDREN:
            self._children.pop(next(iter(self._children))).close()
        return child


def _parsed(message: bytes) -> Reply:
    fields = message.split(b"\n", 3)
    is_whole = len(fields) == 4 and fields[0] in (RETURNED, RAISED, COSTLY) and fields[1].isdigit()
    if not is_whole or len(message) > 2 * MAX_RESULT_BYTES or len(fields[1]) > 12:
        raise Ended(OutcomeKind.CRASHED)
    return Reply(fields[0], int(fields[1]), fields[2], fields[3])
