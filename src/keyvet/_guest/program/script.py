"""The child that runs a program as `python program.py < input` would. Its standard output is a pipe to the host.

Starting and ending a process take far longer than most programs do on a small input. So the interpreter is taken apart
only if the program has left something that this could run or flush, and a program that can leave nothing behind gets
its next input in the same process.
"""

import _thread
import atexit
import builtins
import ctypes
import gc
import marshal
import os
import sys
import time
import typing
from signal import ITIMER_PROF, setitimer
from types import GeneratorType, ModuleType
from typing import Any

from keyvet._guest.program import loading
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import error_record
from keyvet._guest.wire import ENDED, Wire

INPUT_FILE = "input"
# Beside a longer run, ending a process and starting another cost little.
MAX_QUICK_SECONDS = 0.05
_flush_c_streams = ctypes.CDLL(None).fflush


def serve(wire: Wire, message: bytes) -> None:
    """Run the job's program, and end the process with its exit status. If it `repeats` and ends well, wait for more."""
    job = marshal.loads(message)
    loading.import_early(job["packages"])
    loading.prepare(job)
    gc.freeze()  # so that only the program's own objects are looked at as it ends
    wire.send(b"started")
    while True:
        loading.prepare_for_a_script()
        connect_streams(wire.receive(), 1)
        started = time.process_time()
        setitimer(ITIMER_PROF, job["cpu_seconds"])
        status = _run(job, wire)
        seconds = time.process_time() - started
        if job["has_finalizers"] or seconds > MAX_QUICK_SECONDS or not _end_quickly():
            # Python's own ending waits for threads, and flushes the buffers that programs make for themselves.
            ctypes.pythonapi.Py_Exit(status)
        if status or not job["repeats"]:
            os._exit(status)
        setitimer(ITIMER_PROF, 0)
        wire.send(ENDED, b"%.6f" % time.process_time())
        del sys.modules["__main__"]
        for clear_cache in getattr(typing, "_cleanups", ()):  # `List[Node]` would keep the class, and all its globals
            clear_cache()
        gc.collect()


def _end_quickly() -> bool:
    """Do what Python does first as it ends, and say whether the rest would only free memory."""
    try:
        streams: Any = sys.__stdin__, sys.__stdout__
        if _thread._count() or sys.stdout is not streams[1]:
            return False
        atexit._run_exitfuncs()
        sys.stdout.flush()
        own = {id(layer) for stream in streams for layer in (stream, stream.buffer, stream.buffer.raw)}
        alive = gc.get_objects()
        kinds = {kind for kind in set(map(type, alive)) if hasattr(kind, "__del__")}
        if any(type(each) in kinds and id(each) not in own and not _is_spent(each) for each in alive):
            return False
        _flush_c_streams(None)
    except BaseException:
        return False
    return not _thread._count()


def _is_spent(value: object) -> bool:
    """Whether it is a generator that would run no code as it is closed."""
    return type(value) is GeneratorType and (value.gi_frame is None or value.gi_code.co_name == "<genexpr>")


def connect_streams(given: bytes, output: int) -> None:
    """Make `given` the standard input, and the descriptor `output` the standard output.

    The input is a real file, since fast readers ask for its size.
    """
    with open(INPUT_FILE, "w+b") as file:
        os.unlink(INPUT_FILE)
        file.write(given)
        file.seek(0)
        os.dup2(file.fileno(), 0)
    os.dup2(output, 1)
    for name, number, mode in (("stdin", 0, "r"), ("stdout", 1, "w")):
        stream = open(number, mode, encoding="utf-8", errors="surrogateescape", newline="\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _run(job: dict[str, Any], wire: Wire) -> int:
    """Run the program as `__main__`, and give its exit status."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=sys.argv[0], __builtins__=builtins)
    try:
        exec(loading.code_of(job["code"]), vars(module))
    except SystemExit as ending:
        if isinstance(ending.code, int):
            return ending.code & 0xFF
        return 0 if ending.code is None else 1
    except BaseException as error:
        # Believed only beside a failing exit status, so forging it gains nothing.
        wire.send(codec.dump(error_record(error, job["result_bytes"])[:3]))
        os._exit(1)
    return 0
