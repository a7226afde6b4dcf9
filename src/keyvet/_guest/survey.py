"""The child that runs metered programs on many inputs, and says what each gave. It never sees an expected value.

A reply is one of the words below, the fuel spent, the marks, and the value or the exception's name.
"""

import builtins
import gc
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from signal import ITIMER_PROF, setitimer
from types import ModuleType
from typing import Any

from keyvet._guest import codec, loading, script
from keyvet._guest.meter import Meter
from keyvet._guest.wire import Wire

RETURNED, RAISED, COSTLY, NOT_LOADED = b"r", b"x", b"c", b"n"
# Loading is done once for many inputs, so it can be given what a table of primes needs.
LOAD_FUEL = 5_000_000
OUTPUT_FILE = "output"


def serve(wire: Wire, message: bytes) -> None:
    depth = sys.getrecursionlimit()
    while True:
        _survey(wire, marshal.loads(message))
        sys.setrecursionlimit(depth)
        sys.modules.pop(loading.MODULE_NAME, None)
        gc.collect()
        message = wire.receive().partition(b"\n")[2]


def _survey(wire: Wire, job: dict[str, Any]) -> None:
    loading.import_early(job["packages"])
    meter, code, patience = Meter(job["marks"]), marshal.loads(job["code"]), job["patience"]
    setitimer(ITIMER_PROF, job["load_seconds"])
    run = _function(code, job["entry_point"], meter) if job["entry_point"] else partial(_run_script, code, meter)
    wire.send(RETURNED if run else NOT_LOADED)
    for given in job["inputs"] if run else ():
        if job["random_seed"] is not None:
            loading.seed_random(job["random_seed"])
        setitimer(ITIMER_PROF, job["cpu_seconds"])
        word, value = _outcome(run, marshal.loads(given), job)
        spent = meter.spent()
        if word == COSTLY or spent >= job["fuel"]:
            wire.send(COSTLY, b"%d" % job["fuel"], b"", b"")
            if not (patience := patience - 1):
                break
        else:
            wire.send(word, b"%d" % spent, meter.marks(), value)
    setitimer(ITIMER_PROF, 0)


def _outcome(run: Any, given: Any, job: dict[str, Any]) -> tuple[bytes, bytes]:
    try:
        result = run(given, job["fuel"])
        value = codec.dump(codec.Encoder(codec.opaque, job["result_bytes"], share=False).tree(result))
    except (MemoryError, RecursionError, codec.TooBig):
        return COSTLY, b""
    except BaseException as error:
        return RAISED, type(error).__name__.encode(errors="replace")
    return (RETURNED, value) if len(value) <= job["result_bytes"] else (COSTLY, b"")


def _function(code: Any, entry_point: str, meter: Meter) -> Callable[[Any, int], object] | None:
    module = sys.modules[loading.MODULE_NAME] = ModuleType(loading.MODULE_NAME)
    namespace = vars(module)
    namespace.update(meter.names(), __file__=f"{loading.MODULE_NAME}.py")
    meter.fill(namespace, LOAD_FUEL)
    try:
        exec(code, namespace)
        loading.look_up(module, entry_point)
    except BaseException:
        return None

    def call(arguments: tuple[Any, ...], fuel: int) -> object:
        meter.fill(namespace, fuel)
        return loading.look_up(module, entry_point)(*arguments)

    return call


def _run_script(code: Any, meter: Meter, given: str, fuel: int) -> str:
    """As near to a run of its own as one process can come: real descriptors, a new module, threads awaited."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(meter.names(), __file__=sys.argv[0], __builtins__=builtins)
    meter.fill(vars(module), fuel)
    for number in (0, 1):  # the last run may have closed them, and their numbers must not be given out
        os.dup2(2, number)
    with open(OUTPUT_FILE, "w+b") as output:
        script.connect(given.encode("utf-8", "replace"), output.fileno())
        try:
            exec(code, vars(module))
        except SystemExit as ending:
            if ending.code:
                raise
        finally:
            _finish(module)
        output.seek(0)
        return output.read().decode(errors="replace")


def _finish(module: ModuleType) -> None:
    if threading := sys.modules.get("threading"):
        for thread in threading.enumerate():
            if not (thread.daemon or thread is threading.main_thread()):
                thread.join()
    if atexit := sys.modules.get("atexit"):
        atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.__stdout__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    vars(module).clear()  # a stream that it opened for itself is flushed as it goes
