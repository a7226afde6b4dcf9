"""Set a process up for a program and load it, in the same way whether or not its suite shares the process.

Setting up also gives back what ordinary judges let a program do and the sandbox would otherwise stop: deep recursion,
threads that ask for huge stacks, and pools of processes.
"""

import _thread
import gc
import marshal
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import CodeType, ModuleType
from typing import Any

from keyvet._guest import PROGRAM_FILE

MODULE_NAME = "solution"
# As the APPS judge sets it. The limit on memory still ends a recursion that has no end.
SCRIPT_RECURSION_LIMIT = 600_000
# A stack counts in full against the limit on address space, though little of it is ever used.
THREAD_STACK_SHARE = 4
NANOSECONDS = 10**9


def seed_random(seed: int) -> None:
    """Make `random` repeat from run to run."""
    import_module("random").seed(seed)


def prepare(job: dict[str, Any]) -> None:
    """Set this process up as the job asks, before any untrusted code runs."""
    if job["seconds_ahead"]:
        _set_clock_ahead(job["seconds_ahead"])
    if job["uses_pools"]:
        _run_pools_on_threads()
    if job["random_seed"] is not None:
        seed_random(job["random_seed"])
    if "numpy.random" in sys.modules:  # or each fork of a server that has loaded it would draw the same numbers
        sys.modules["numpy.random"].seed()


def import_early(names: list[str]) -> None:
    """Import installed packages before the clock starts. A failure shows again when the program imports them."""
    for name in names:
        with suppress(Exception):
            import_module(name)


def code_of(sent: bytes | str) -> CodeType:
    """A program's code. The host sends it marshalled, or as source if this Python's bytecode is not the host's."""
    if isinstance(sent, str):
        return compile(sent, PROGRAM_FILE, "exec", dont_inherit=True)
    code: CodeType = marshal.loads(sent)
    return code


def load_program(code: bytes | str, builtins: dict[str, Any] | None = None) -> ModuleType:
    """Run a program's code as a new module, with other builtins if they are given."""
    module = sys.modules[MODULE_NAME] = ModuleType(MODULE_NAME)
    module.__file__ = f"{MODULE_NAME}.py"
    if builtins:
        vars(module)["__builtins__"] = builtins
    exec(code_of(code), vars(module))
    return module


def look_up(module: ModuleType, name: str) -> Any:
    """Find a top-level name, or else a method of the program's `Solution` class, as contest sites have it.

    The method goes before a name that was only imported, as `merge` is by `from heapq import *`, and before a helper
    of its own name.
    """
    names = vars(module)
    if isinstance(names.get("Solution"), type) and hasattr(names["Solution"], name):
        is_own = getattr(names.get(name), "__module__", None) == module.__name__
        is_helper = name in _names_in(getattr(names["Solution"], name)) and "Solution" not in _names_in(names.get(name))
        if is_helper or not is_own:
            return getattr(names["Solution"](), name)
    if name in names:
        return names[name]
    raise NameError(f"name {name!r} is not defined")


def _names_in(function: object) -> tuple[str, ...]:
    code = getattr(function, "__code__", None)
    return code.co_names if isinstance(code, CodeType) else ()


def cap_thread_stacks(memory_bytes: int) -> None:
    """Give a smaller stack to a thread that asks for more than the memory limit has room for."""
    set_size = _thread.stack_size
    largest = memory_bytes // THREAD_STACK_SHARE

    def stack_size(size: int = 0, /) -> int:
        return set_size(min(size, largest))

    for name in {"_thread", "threading"} & sys.modules.keys():
        vars(sys.modules[name])["stack_size"] = stack_size


def prepare_for_a_script() -> None:
    """Lift Python's limits on recursion and on the digits of an integer, as contest judges do."""
    sys.setrecursionlimit(SCRIPT_RECURSION_LIMIT)
    with suppress(AttributeError):  # before 3.10.7 there is no limit
        sys.set_int_max_str_digits(0)
    with suppress(OSError, ValueError):  # macOS may refuse it
        resource.setrlimit(resource.RLIMIT_STACK, (resource.getrlimit(resource.RLIMIT_STACK)[1],) * 2)


def _run_pools_on_threads() -> None:
    """Make pools of processes use threads, since a program cannot start processes or make named semaphores."""
    context: Any = import_module("multiprocessing.context")
    pools = import_module("multiprocessing.pool")
    futures = import_module("concurrent.futures")

    def pool(
        processes: int | None = None, initializer: Any = None, initargs: Any = (), *_: object, **__: object
    ) -> Any:
        return pools.ThreadPool(processes, initializer, initargs)

    class ProcessPoolExecutor(futures.ThreadPoolExecutor):  # type: ignore[name-defined, misc]
        def __init__(
            self, max_workers: int | None = None, mp_context: object = None, initializer: Any = None, initargs: Any = ()
        ) -> None:
            super().__init__(max_workers, "", initializer, initargs)

    makers: dict[str, Any] = {"Pool": pool, "Lock": _thread.allocate_lock, "RLock": _thread.RLock}
    for name, maker in makers.items():
        setattr(context.BaseContext, name, staticmethod(maker))
        setattr(import_module("multiprocessing"), name, maker)
    vars(futures)["ProcessPoolExecutor"] = ProcessPoolExecutor


def _set_clock_ahead(seconds: int) -> None:
    """Set this process's wall clock ahead, so that a rerun shows whether a value depends on the date.

    Clocks that only measure durations, such as `time.monotonic`, are left alone.
    """
    real = dict(vars(time))

    def now() -> float:
        return float(real["time"]() + seconds)

    def local() -> Any:
        return real["localtime"](now())

    def by_default(name: str, default: Callable[[], object]) -> Callable[..., object]:
        return lambda moment=None: real[name](default() if moment is None else moment)

    def by_clock(name: str, shift: int) -> Callable[[int], object]:
        return lambda clock: real[name](clock) + (shift if clock == time.CLOCK_REALTIME else 0)

    vars(time).update(
        {name: by_default(name, now) for name in ("localtime", "gmtime", "ctime")},
        time=now,
        time_ns=lambda: real["time_ns"]() + seconds * NANOSECONDS,
        asctime=by_default("asctime", local),
        strftime=lambda pattern, moment=None: real["strftime"](pattern, moment or local()),
        clock_gettime=by_clock("clock_gettime", seconds),
        clock_gettime_ns=by_clock("clock_gettime_ns", seconds * NANOSECONDS),
    )
    dates = import_module("datetime")
    _replace_class_method(dates.date, "today", lambda kind: kind.fromtimestamp(time.time()))
    _replace_class_method(dates.datetime, "now", lambda kind, tz=None: kind.fromtimestamp(now(), tz))
    _replace_class_method(
        dates.datetime, "utcnow", lambda kind: kind.fromtimestamp(now(), dates.timezone.utc).replace(tzinfo=None)
    )


def _replace_class_method(kind: type, name: str, method: Callable[..., object]) -> None:
    """Replace a class method of a built-in type in place.

    A subclass in its stead would change `type(value)` and `repr`, and miss modules that hold the type already.
    """
    [members] = gc.get_referents(vars(kind))
    # The interpreter may still point at the old method, so it must stay alive.
    members[f"_real_{name}"] = members[name]
    members[name] = classmethod(method)
    sys._clear_type_cache()
