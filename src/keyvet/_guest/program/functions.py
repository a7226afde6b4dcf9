"""The child that loads a program as a module, and answers requests to call its functions and use its objects.

`ProgramPeer` can answer any request. But most are calls of a stateless function on plain values, which the host knows
ahead and sends many at a time. `PlainCalls` answers those without the work of keeping objects shared.
"""

import gc
import marshal
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from signal import ITIMER_PROF, setitimer
from typing import Any

from keyvet._guest.program import loading
from keyvet._guest.program.peer import OWN_FRAMES, ProgramPeer
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import encode_request, error_record
from keyvet._guest.wire import BATCHED_CALLS, CALLS, DIGEST_MARK, MIN_DIGESTED_BYTES, Wire

# Enough for the interpreter to specialise the code that it runs.
WARM_UP_ROUNDS = 20
# A batch starts no call after this long, since the host may already have a failure to find.
MAX_BATCH_SECONDS = 0.02


class PlainCalls:
    """The quick ways to answer calls that give a plain value or error, and leave their arguments alone.

    A call that turns out otherwise is made again in full, which does no harm to a stateless program.
    """

    def __init__(self, peer: ProgramPeer, job: dict[str, Any]) -> None:
        self._peer = peer
        self._is_enabled = not job["output_bytes"]  # these replies have no place for what was printed

    def answer_each(self, calls: list[tuple[bytes, str, bytes]]) -> Iterator[bytes]:
        """Send a reply for each plain call, and yield the requests of the others, for the caller to answer in full.

        A call is its request, then its function and its marshalled arguments, which may be left out.
        """
        for request, function, arguments in calls:
            if not (arguments and self._is_enabled):
                yield request
                continue
            reply = self._reply(function, arguments)
            if reply:
                self._peer.wire.send(reply)
            else:
                self._is_enabled = False  # or each later call might be made twice as well
                yield request

    def _reply(self, function: str, arguments: bytes) -> bytes | None:
        """Make one call. Gives its reply, or None if it is not plain."""
        peer = self._peer
        try:
            values = marshal.loads(arguments)
            started = time.process_time()
            try:
                result = peer.perform("call", function, values, {})
            except Exception as error:
                seconds = time.process_time() - started
                if peer.error_details(error):
                    return None
                word, value = b"raised", codec.dump(error_record(error, peer.max_bytes))
            else:
                seconds = time.process_time() - started
                word, value = b"returned", codec.dump_plain(result, peer.max_bytes) or b""
            if not 0 < len(value) <= peer.max_bytes or values != marshal.loads(arguments):
                return None
        except MemoryError:
            return b"memory"
        except BaseException:
            return None
        return b"%b\n%.4f\n%b\n\n" % (word, seconds, value)

    def answer_batch(self, function: str, calls: list[bytes], digests_only: list[bool]) -> None:
        """Reply once, with the time and the values of as many of the first calls as are quick and plain."""
        seconds = 0.0
        values: list[bytes] = []
        if self._is_enabled:
            with suppress(BaseException):
                seconds, values = self._batch_values(function, calls, digests_only)
        self._peer.wire.send(b"%.6f" % seconds, *values)

    def _batch_values(self, function: str, calls: list[bytes], digests_only: list[bool]) -> tuple[float, list[bytes]]:
        arguments = list(map(marshal.loads, calls))
        started = time.process_time()
        results = self._run_batch(function, arguments)
        seconds = time.process_time() - started
        values = []
        room = self._peer.max_bytes
        for result, after, call, is_digest_enough in zip(results, arguments, calls, digests_only, strict=False):
            if after != marshal.loads(call):
                break
            if is_digest_enough:
                values.append(_digest_of(result))
                continue
            value = codec.dump_plain(result, room)
            if value is None:
                break
            room -= len(value)
            if len(value) >= MIN_DIGESTED_BYTES:
                value = b"%b %b" % (_digest_of(result), value)
            values.append(value)
        return seconds, values

    def _run_batch(self, function: str, arguments: list[list[Any]]) -> list[object]:
        """Make calls in turn, until one raises or the batch's time is up.

        They share the time limit of one call. If that ends the process, the host asks for them again singly.
        """
        results = []
        clock = time.perf_counter
        setitimer(ITIMER_PROF, self._peer.cpu_seconds)
        try:
            found: Any = self._peer.find(function)
            deadline = clock() + MAX_BATCH_SECONDS
            for values in arguments:
                results.append(found(*values))
                if clock() > deadline:
                    break
        except Exception:
            self._is_enabled = False
        finally:
            setitimer(ITIMER_PROF, 0)
        return results


def _digest_of(value: Any) -> bytes:
    """A value's digest, which is far quicker to make than the text of its numbers.

    A value that is not of the built-in types gets the mark with nothing after it.
    """
    if type(value) is str:  # which need not be copied first
        return b"%bs%x:%x" % (DIGEST_MARK, len(value), hash(value))
    try:
        data = marshal.dumps(value, 2)  # later versions depend on which objects are shared
    except ValueError:
        return DIGEST_MARK
    return b"%b%x:%x" % (DIGEST_MARK, len(data), hash(data))


def serve(wire: Wire, message: bytes) -> None:
    """Serve one program after another, until the process is stopped."""
    sys.setrecursionlimit(sys.getrecursionlimit() + OWN_FRAMES)
    while True:
        message = _serve_one(wire, marshal.loads(message))
        # The host sends another program only after one that can leave nothing behind but garbage.
        sys.modules.pop(loading.MODULE_NAME, None)
        gc.collect()


def _serve_one(wire: Wire, job: dict[str, Any]) -> bytes:
    """Load a program and answer requests about it. Gives the next job, when one comes."""
    peer = ProgramPeer(wire, job)
    plain_calls = PlainCalls(peer, job)
    if job["packages"]:
        loading.import_early(job["packages"])
        wire.send(b"imported")
    loading.prepare(job)
    setitimer(ITIMER_PROF, job["cpu_seconds"])
    wire.send(*_load(peer, job))
    setitimer(ITIMER_PROF, 0)
    while True:
        message = wire.receive()
        word, _, body = message.partition(b"\n")
        if word == b"ask":
            peer.answer(message)
        elif word == CALLS:
            for request in plain_calls.answer_each(marshal.loads(body)):
                peer.answer(request)
        elif word == BATCHED_CALLS:
            plain_calls.answer_batch(*marshal.loads(body))
        else:
            return body


def _load(peer: ProgramPeer, job: dict[str, Any]) -> list[bytes]:
    """Load the job's program. Gives the fields of the reply that says how that went."""
    started = time.process_time()
    try:
        peer.module = loading.load_program(job["code"])
        if job["entry_point"]:
            loading.look_up(peer.module, job["entry_point"])
    except MemoryError:
        return [b"memory"]
    except BaseException as error:
        return [b"raised", b"0", codec.dump(error_record(error, peer.max_bytes)), b"", b""]
    peer.take_printed()
    return [b"returned", b"%.4f" % (time.process_time() - started), b"null", b"", b""]


def warm_up() -> None:
    """Load and call a small program in the fork server, so that its children find the code for that warm.

    Python writes to code and caches on first use, and in a fork every such write copies a page.
    """
    reader, writer = os.pipe()
    source = "from typing import List\ndef f(xs: List[int], s: str = ''): return [x + 1 for x in xs if x], {s: 0.5}"
    job = {
        "code": marshal.dumps(compile(source, "", "exec")),
        "entry_point": "f",
        "cpu_seconds": 0,
        "result_bytes": 1000,
        "output_bytes": 0,
        "stateless": True,
    }
    for _ in range(WARM_UP_ROUNDS):
        peer = ProgramPeer(Wire(writer), job)
        _load(peer, job)
        list(PlainCalls(peer, job).answer_each([(b"", "f", marshal.dumps([[1]]))]))
        Wire(reader).receive()
        for arguments in ([[1, 2], "a"], [{"tuple": [None]}], [1]):
            peer.answer(encode_request("call", "f", [], arguments))
            Wire(reader).receive()
    os.close(reader)
    os.close(writer)
    del sys.modules[loading.MODULE_NAME]
    gc.collect()
    gc.freeze()
