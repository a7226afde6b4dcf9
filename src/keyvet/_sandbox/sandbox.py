"""The sandbox in which programs and suites run, and the choice of its layers."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from msgspec.structs import replace

from keyvet._core.errors import InputError, SandboxError
from keyvet._core.limits import Limits, check_room_for, in_bytes
from keyvet._sandbox.child import KILLING_SIGNALS, Child, ChildKilled, ChildStopped, TimeBudget, has_loaded, job_message
from keyvet._sandbox.commands import CommandSandbox
from keyvet._sandbox.fork_server import ANSWER_SECONDS, ForkServer
from keyvet._sandbox.interpreter import Interpreter, using
from keyvet._sandbox.isolation import Isolation, Layers, find_bubblewrap

ISOLATION_REMEDY = "`keyvet doctor` has the details; `--isolation none` runs the code unconfined, if you trust it"
NO_BUBBLEWRAP = "bwrap is not on PATH"
# What `auto` chooses from, strongest first.
CONFINING = (Isolation.BUBBLEWRAP, Isolation.NAMESPACES, Isolation.LANDLOCK)
_SETS_A_MODE = "import os; open('file', 'w').close(); os.chmod('file', 0o400)"
# A program that is killed this many times more is taken to do that to itself.
MAX_RETRIES = 2
# Enough for the programs of a panel to take turns, and for a suite and a program under each hash seed.
MAX_KEPT = 16
# What a fork server may import for its children, each with what it loads. A server is not locked down, so no program
# can add to these.
WARM_LIBRARIES = {
    "pandas": ("numpy", "pandas"),
    "numpy": ("numpy",),
    "doctest": ("doctest",),
    "unittest": ("unittest",),
}
# A server for a library costs as much as this many children that import it themselves.
IMPORTS_BEFORE_SERVER = 2
# Java ends with 128 more than the number of such a signal, and so does a shell whose command got one.
_KILLED_EXIT_CODES = {code for number in KILLING_SIGNALS for code in (-number, 128 + number)}

T = TypeVar("T")


class Sandbox:
    """Starts locked-down children for one process of the host, and owns the fork servers that they come from.

    A fork keeps its parent's hash seed, so each seed has its own server. A server that has pytest or a library loaded
    is slower to fork, so it is kept apart too. Each is started when it is first needed, and again if it has been lost.
    So are the sandboxes for commands, in which other languages are built and run.

    Inside its `with` block, its Python is the one in use.
    """

    def __init__(self, layers: Layers, limits: Limits) -> None:
        self.layers = layers
        self.limits = limits
        self.children_started = 0
        self._servers: dict[tuple[int, bool, tuple[str, ...]], ForkServer] = {}
        self._command_sandboxes: dict[object, CommandSandbox] = {}
        self._times_asked: Counter[object] = Counter()
        self._failed_to_load: set[object] = set()
        self._kept: dict[Child, object] = {}
        self._will_run_again = False
        self._entered = ExitStack()

    def __enter__(self) -> Self:
        self._entered.enter_context(using(self.layers.python))
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.close()
        self.close_kept()
        while self._servers:
            self._servers.popitem()[1].close()
        while self._command_sandboxes:
            self._command_sandboxes.popitem()[1].close()

    def commands(self, purpose: str, tools: Sequence[Path], hidden: Sequence[Path]) -> CommandSandbox:
        """The sandbox for commands that have this purpose and these tools. See `CommandSandbox`."""
        key = (purpose, *tools, None, *hidden)
        if key not in self._command_sandboxes or self._command_sandboxes[key].is_lost:
            self._command_sandboxes[key] = CommandSandbox(self.layers, tools, hidden)
        return self._command_sandboxes[key]

    def raise_if_killed(self, exit_code: int) -> None:
        """Have `retry_if_killed` make its attempt again, if a command ended as one that is killed from outside does."""
        if exit_code in _KILLED_EXIT_CODES and self._will_run_again:
            raise ChildKilled

    def start_child(
        self,
        hash_seed: int = 0,
        frameworks: bool = False,
        *,
        share_folder_with: Child | None = None,
        with_extras: bool = False,
        is_script: bool = False,
        packages: Iterable[str] = (),
    ) -> Child:
        """Start a child, which the caller must close. See `Child`.

        With `frameworks`, it has pytest loaded. It may have some of the `packages` loaded, which it is going to import.
        """
        server = share_folder_with.server if share_folder_with else self._server_for(hash_seed, frameworks, packages)
        self.children_started += 1
        return Child(server, self.limits, lambda: self._will_run_again, share_folder_with, with_extras, is_script)

    def keep(self, key: object, child: Child) -> None:
        """Hold a child that is waiting for more work. The one that has waited longest is closed if there are many."""
        self._kept[child] = key
        if len(self._kept) > MAX_KEPT:
            oldest = next(iter(self._kept))
            del self._kept[oldest]
            oldest.close()

    def take_kept(self, key: object) -> Child | None:
        """The child that was kept last under this key, if it is still alive."""
        for child in reversed(self._kept):
            if self._kept[child] == key:
                del self._kept[child]
                if not child.is_lost:
                    return child
                child.close()
                break
        return None

    def close_kept(self) -> None:
        while self._kept:
            self._kept.popitem()[0].close()

    def retry_if_killed(self, attempt: Callable[[], T]) -> T:
        """Make the attempt, and again if a child or a server is killed during it, perhaps from outside."""
        outer_will_run_again = self._will_run_again
        try:
            self._will_run_again = True
            for _ in range(MAX_RETRIES):
                try:
                    return attempt()
                except ChildKilled:
                    pass
                except SandboxError:
                    if not any(each.is_lost for each in (*self._servers.values(), *self._command_sandboxes.values())):
                        raise
            self._will_run_again = False
            return attempt()
        finally:
            self._will_run_again = outer_will_run_again

    def _server_for(self, hash_seed: int, frameworks: bool, packages: Iterable[str]) -> ForkServer:
        wanted = {name.partition(".")[0] for name in packages}
        frameworks = frameworks or "pytest" in wanted
        if frameworks:  # a second server with pytest would cost more than these imports
            wanted -= {"doctest", "unittest"}
        key = hash_seed, frameworks, next((each for name, each in WARM_LIBRARIES.items() if name in wanted), ())
        self._times_asked[key] += 1
        if key[-1] and self._times_asked[key] > IMPORTS_BEFORE_SERVER and key not in self._failed_to_load:
            try:
                return self._live_server(key)
            except SandboxError:  # the children will each meet that failure, as their own
                self._failed_to_load.add(key)
        return self._live_server((hash_seed, frameworks, ()))

    def _live_server(self, key: tuple[int, bool, tuple[str, ...]]) -> ForkServer:
        if key not in self._servers or self._servers[key].is_lost:
            self._servers[key] = ForkServer(self.layers, self.limits, *key)
        return self._servers[key]


class Trial(NamedTuple):
    """Some layers, what went wrong when they were tried or nothing, and whether a program could set a file's mode."""

    layers: Layers
    problem: str
    changes_modes: bool = False


def try_layers(layers: Layers, limits: Limits) -> Trial:
    """Load an empty program under these layers. Where that is in doubt, first try one that sets a file's mode."""
    if layers.locked and sys.platform != "linux":
        return Trial(layers, "Landlock, seccomp and bubblewrap exist only on Linux")
    try:
        with Sandbox(layers, limits) as sandbox:
            is_in_doubt = layers.locked and (layers.file_trees or _has_seccomp_filter())
            if is_in_doubt and _loads(sandbox, _SETS_A_MODE):
                return Trial(layers, "", changes_modes=True)
            if _loads(sandbox, ""):
                return Trial(layers, "", changes_modes=not is_in_doubt)
            return Trial(layers, "an empty program did not load")
    except SandboxError as error:
        return Trial(layers, str(error))
    except ChildStopped as stopped:
        return Trial(layers, f"an empty program {stopped.outcome.value.decode() or 'was stopped'}")


def _has_seccomp_filter() -> bool:
    """Whether this process may have one. A kernel with Landlock refuses a listener only because of such a filter."""
    try:
        return b"\nSeccomp:\t0\n" not in Path("/proc/self/status").read_bytes()
    except OSError:
        return True


def _loads(sandbox: Sandbox, source: str) -> bool:
    # keyvet's own Python is known to have a pytest that loads.
    child = sandbox.start_child(frameworks=sandbox.layers.python.is_named, with_extras=bool(source))
    try:
        child.send(job_message("program", ANSWER_SECONDS, in_bytes(sandbox.limits.result_mb), code=source))
        return has_loaded(child.receive(TimeBudget(ANSWER_SECONDS, ANSWER_SECONDS)))
    finally:
        child.close()


def try_isolation(isolation: Isolation, bubblewrap: str | None, limits: Limits) -> Trial:
    """Try the layers that an isolation other than `AUTO` stands for."""
    if isolation in (Isolation.LANDLOCK, Isolation.NONE):
        return try_layers(Layers(locked=isolation is Isolation.LANDLOCK), limits)
    layers = Layers(True, bubblewrap, file_trees=isolation is Isolation.NAMESPACES)
    if not bubblewrap:
        return Trial(layers, NO_BUBBLEWRAP)
    trial = try_layers(layers, limits)
    if trial.problem and layers.file_trees and os.geteuid() == 0:
        second = try_layers(replace(layers, user_namespace=False), limits)
        if second.problem not in ("", trial.problem):
            return Trial(second.layers, f"{trial.problem}; and with no user namespace, {second.problem}")
        return second
    return trial


def choose_layers(wanted: Isolation, limits: Limits, python: Interpreter | None = None) -> Layers:
    """The strongest layers that are wanted and work here. Never falls back to no isolation."""
    check_room_for(limits)
    layers = _strongest_layers(wanted, find_bubblewrap(), limits)
    if python and python.is_named:
        return _with_python(layers, python, limits)
    return layers


def layers_named(isolation: str) -> Layers:
    """As `choose_layers`, from a name that the user gave and for the default limits."""
    if isolation not in list(Isolation):
        raise InputError(f"isolation must be one of {', '.join(Isolation)}, not {isolation!r}")
    return choose_layers(Isolation(isolation), Limits())


@lru_cache(maxsize=16)
def _with_python(layers: Layers, python: Interpreter, limits: Limits) -> Layers:
    """The same layers round a named Python. They work with keyvet's own, so a failure is that Python's."""
    layers = replace(layers, python=python)
    problem = try_layers(layers, limits).problem
    if problem:
        raise InputError(f"--python: {python.name} does not work in the sandbox: {problem}")
    return layers


@lru_cache(maxsize=16)  # each trial starts a server, which is a fifth of a small run
def _strongest_layers(wanted: Isolation, bubblewrap: str | None, limits: Limits) -> Layers:
    """The first layers that work in full, or else the first that work with no changes of mode, and so no commands."""
    problems = {}
    in_part = None
    for isolation in CONFINING if wanted is Isolation.AUTO else (wanted,):
        trial = try_isolation(isolation, bubblewrap, limits)
        if trial.changes_modes:
            return trial.layers
        if not trial.problem:
            in_part = in_part or trial.layers
        problems[isolation] = trial.problem
    if in_part:
        return in_part
    if wanted is Isolation.NONE:
        raise SandboxError(problems[wanted])
    if wanted is not Isolation.AUTO:
        raise SandboxError(f"cannot isolate with {wanted}: {problems[wanted]}. {ISOLATION_REMEDY}")
    why = problems[Isolation.LANDLOCK]
    if problems[Isolation.NAMESPACES] != why:
        why += f"; nor can bubblewrap take Landlock's place: {problems[Isolation.NAMESPACES]}"
    raise SandboxError(f"cannot isolate: {why}. {ISOLATION_REMEDY}")
