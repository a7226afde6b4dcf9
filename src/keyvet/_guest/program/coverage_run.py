"""The child that runs metered programs on many inputs, and says what each run gave and which branches it took.

A run is "costly" if it uses up its step budget, its memory or its stack, or if its result is too large. In a job,
`step_budget` bounds one run, and `patience` is the number of costly runs after which the rest are left out.

A message and a timer cost more than most runs do. So with `gather_seconds`, the runs that begin within that time share
one of each. If the process then dies, the host does not know on which input.
"""

import builtins
import gc
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from signal import ITIMER_PROF, setitimer
from time import monotonic
from types import ModuleType
from typing import Any

from keyvet._guest.program import loading, script
from keyvet._guest.program.meter import StepMeter
from keyvet._guest.values import codec
from keyvet._guest.wire import Wire

RETURNED, RAISED, COSTLY, NOT_LOADED = b"r", b"x", b"c", b"n"
# Loading is done once for many inputs, so it can be given what a table of primes needs.
LOAD_STEP_BUDGET = 5_000_000
REPLY_FIELDS = 4
# This many replies in a message keep it well under a megabyte.
MAX_GATHERED = 200
OUTPUT_FILE = "output"
KEEP = "keyvet_keep"


def serve(wire: Wire, message: bytes) -> None:
    """Run one job after another, until the process is stopped."""
    depth = sys.getrecursionlimit()
    while True:
        _run_job(wire, marshal.loads(message))
        sys.setrecursionlimit(depth)
        sys.modules.pop(loading.MODULE_NAME, None)
        gc.collect()
        message = wire.receive().partition(b"\n")[2]


def _run_job(wire: Wire, job: dict[str, Any]) -> None:
    loading.import_early(job["packages"])
    meter = StepMeter(job["marks"])
    try:
        code = loading.code_of(job["code"])
    except SyntaxError:  # it is too new for this Python
        wire.send(NOT_LOADED)
        return
    setitimer(ITIMER_PROF, job["load_seconds"])
    entry_point = job["entry_point"]
    run = _load_function(code, entry_point, meter) if entry_point else partial(_run_script, code, meter)
    if run is None:
        wire.send(NOT_LOADED)
        setitimer(ITIMER_PROF, 0)
        return
    wire.send(RETURNED)
    costly_runs = 0
    unsent: list[bytes] = []
    for given in job["inputs"]:
        if job["random_seed"] is not None:
            loading.seed_random(job["random_seed"])
        if not unsent:
            setitimer(ITIMER_PROF, job["cpu_seconds"])
            send_at = monotonic() + job["gather_seconds"]
        word, value = _outcome(run, marshal.loads(given), job)
        spent = meter.spent()
        if word == COSTLY or spent >= job["step_budget"]:
            unsent += COSTLY, b"%d" % job["step_budget"], b"", b""
            costly_runs += 1
            if costly_runs == job["patience"]:
                break
        else:
            unsent += word, b"%d" % spent, meter.marks(), value
        if monotonic() >= send_at or len(unsent) == REPLY_FIELDS * MAX_GATHERED:
            wire.send(*unsent)
            unsent.clear()
    if unsent:
        wire.send(*unsent)
    setitimer(ITIMER_PROF, 0)


def _outcome(run: Any, given: Any, job: dict[str, Any]) -> tuple[bytes, bytes]:
    """Run the program on one input. Gives the word for the reply, and the value or the exception's name."""
    try:
        result = run(given, job["step_budget"])
        value = codec.dump(codec.Encoder(codec.opaque, job["result_bytes"], share=False).tree(result))
    except (MemoryError, RecursionError, codec.TooBig):
        return COSTLY, b""
    except BaseException as error:
        return RAISED, type(error).__name__.encode(errors="replace").replace(b"\n", b" ")
    if len(value) > job["result_bytes"]:
        return COSTLY, b""
    return RETURNED, value


def _load_function(code: Any, entry_point: str, meter: StepMeter) -> Callable[[Any, int], object] | None:
    """Load a program. Gives a function that calls its entry point with a budget, or None if it does not load."""
    module = sys.modules[loading.MODULE_NAME] = ModuleType(loading.MODULE_NAME)
    namespace = vars(module)
    namespace.update(meter.names(), __file__=f"{loading.MODULE_NAME}.py")
    meter.fill(namespace, LOAD_STEP_BUDGET)
    try:
        exec(code, namespace)
        loading.look_up(module, entry_point)
    except BaseException:
        return None

    def call(given: tuple[Any, ...] | list[str], step_budget: int) -> object:
        meter.fill(namespace, step_budget)
        function = loading.look_up(module, entry_point)
        if isinstance(given, tuple):
            return function(*given)
        return _run_scenario(given, {**namespace, entry_point: function})

    return call


def _run_scenario(sources: list[str], names: dict[str, Any]) -> list[object]:
    """Run some helpers and then a scenario's statements. Gives each value that those passed to `KEEP`, as it was."""
    kept: list[object] = []
    copy = import_module("copy").deepcopy
    names[KEEP] = lambda value: kept.append(copy(value))
    for source in sources:
        exec(_compiled(source), names)
    return kept


@lru_cache(maxsize=1024)
def _compiled(source: str) -> Any:
    return compile(source, "scenario", "exec")


def _run_script(code: Any, meter: StepMeter, given: str, step_budget: int) -> str:
    """Run a script on one input, and give what it printed.

    It is as near to a run of its own as one process can come: real descriptors, a new module, and threads awaited.
    """
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(meter.names(), __file__=sys.argv[0], __builtins__=builtins)
    meter.fill(vars(module), step_budget)
    for number in (0, 1):  # the last run may have closed them, and their numbers must not be given out
        os.dup2(2, number)
    with open(OUTPUT_FILE, "w+b") as output:
        script.connect_streams(given.encode("utf-8", "replace"), output.fileno())
        try:
            exec(code, vars(module))
        except SystemExit as ending:
            if ending.code:
                raise
        finally:
            _finish_script(module)
        output.seek(0)
        return output.read().decode(errors="replace")


def _finish_script(module: ModuleType) -> None:
    """Do what Python does when a script ends."""
    threading = sys.modules.get("threading")
    if threading:
        for thread in threading.enumerate():
            if not (thread.daemon or thread is threading.main_thread()):
                thread.join()
    atexit = sys.modules.get("atexit")
    if atexit:
        atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.__stdout__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    vars(module).clear()  # a stream that it opened for itself is flushed as it goes
