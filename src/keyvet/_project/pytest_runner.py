"""Sandboxes in which a project is read-only, and its own interpreter runs its tests on any text of the module."""

import json
import os
import queue
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from keyvet._core.errors import InputError, SandboxError
from keyvet._core.limits import MAX_MESSAGE_MB, MAX_SECONDS, Limits
from keyvet._core.tasks import Row
from keyvet._project import guest
from keyvet._project.denials import SYSTEM_PATH, SandboxDenials
from keyvet._project.guest.hunting import PROGRESS
from keyvet._project.guest.job import Job
from keyvet._project.installed import installed_module
from keyvet._project.interpreter import Interpreter
from keyvet._project.layout import Layout
from keyvet._project.reports import Attempt, Imports, Report, TestRun, Unparsed
from keyvet._sandbox.commands import Commands
from keyvet._sandbox.isolation import Layers

# A test makes many calls. These are multiples of the limits for one.
TEST_CPU, TEST_WALL, ALL_MEMORY, ALL_SCRATCH = 10, 3, 4, 8
PACKAGE = "_keyvet_"
_PYTEST_AND_ITS_NEEDS = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
_POLL_SECONDS = 0.2
MAX_PRINTED = 1500


class Ask(NamedTuple):
    """One process's work. `tests` and `module` are the texts that stand in for those files."""

    task: str
    tests: str
    module: str
    seed: int = 0
    endless: Collection[str] = ()
    details: Mapping[str, Any] = {}


class Answer(NamedTuple):
    events: list[Row]
    printed: str

    def of_kind(self, kind: str) -> list[Row]:
        return [event for event in self.events if event["event"] == kind]


class PytestRunner:
    """`borrowed` are the files of modules that the project cannot do without, and only an installed copy has."""

    def __init__(self, layout: Layout, interpreter: Interpreter, layers: Layers, limits: Limits, jobs: int) -> None:
        self.jobs = jobs
        self.borrowed: dict[str, str] = {}
        self._layout = layout
        self._interpreter = interpreter
        self._layers = layers
        self._limits = limits
        self._sandboxes: list[Commands] = []
        self._idle: queue.SimpleQueue[Commands] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for sandbox in self._sandboxes:
            sandbox.interrupt()
        self._threads.shutdown()
        for sandbox in self._sandboxes:
            sandbox.close()

    @property
    def processes(self) -> int:
        return sum(sandbox.started for sandbox in self._sandboxes)

    def reports(self, asks: Sequence[Ask]) -> list[Report]:
        while True:
            reports = [*map(self._report, asks, self.ask(asks))]
            if not (more := dict(self._to_borrow(reports))):
                return reports
            self.borrowed |= more

    def ask(self, asks: Sequence[Ask], on_mutants_done: Callable[[int], object] = lambda done: None) -> list[Answer]:
        while len(self._sandboxes) < min(self.jobs, len(asks)):
            self._sandboxes.append(
                Commands(self._layers, _outermost([self._layout.visible, *self._interpreter.readable]))
            )
            self._idle.put(self._sandboxes[-1])
        futures = [self._threads.submit(self._answer, ask) for ask in asks]
        while wait(futures, _POLL_SECONDS).not_done:
            on_mutants_done(sum(map(_mutants_done, self._sandboxes)))
        return [future.result() for future in futures]

    def _to_borrow(self, reports: Sequence[Report]) -> Iterator[tuple[str, str]]:
        """Not what a test asks for itself, which would then be all that it tests."""
        layout = self._layout
        for failure in (each for report in reports for test in report.tests.values() for each in test.failures):
            name = failure.missing_module or failure.missing_name
            is_needed = name and name not in self.borrowed and (failure.importing or failure.through_module)
            if name and is_needed and (file := installed_module(name, layout, self._interpreter)):
                yield name, str(file)

    def _report(self, ask: Ask, answer: Answer) -> Report:
        attempts = msgspec.convert(answer.of_kind("attempt"), list[Attempt])
        texts = {self._layout.tests: ask.tests, self._layout.module: ask.module}
        wants = SandboxDenials(self._layout, self._interpreter, self._layers.locked, texts, attempts)
        tests = [wants.added_to(msgspec.convert(event, TestRun)) for event in answer.of_kind("test")]
        imports = msgspec.convert(answer.of_kind("imports"), list[Imports]) or [Imports()]
        unparsed = msgspec.convert(answer.of_kind("unparsed"), list[Unparsed])
        return Report({test.id: test for test in tests}, imports[-1], next(iter(unparsed), None), answer.printed)

    def _answer(self, ask: Ask) -> Answer:
        sandbox = self._idle.get()
        try:
            self._furnish(sandbox)
            command = [self._interpreter.executable, "-B", "-c", f"from {PACKAGE}.main import main; main()"]
            job = json.dumps(self._job(ask, sandbox.work)._asdict()).encode()
            ran = sandbox.run(command, job, self._environment(ask.seed, sandbox), self._limits_on_all())
        finally:
            self._idle.put(sandbox)
        printed = ran.stderr.decode(errors="replace").strip()[-MAX_PRINTED:]
        answer = Answer(list(_events(ran.stdout)), printed)
        if ran.stopped in ("memory", "quota", "oversized") and ask.task == "run":
            last = "".join(f", in {event['id']}" for event in answer.of_kind("started")[-1:])
            raise InputError(f"the run {ran.ending}{last}; --memory-mb and --scratch-mb raise the limits")
        if ran.exit_code > 0 or ran.stopped == "not_started":
            raise SandboxError(f"{self._interpreter.name} {ran.ending} in the sandbox:\n{printed}")
        return answer

    def _job(self, ask: Ask, work: Path) -> Job:
        layout, limits = self._layout, self._limits
        details = {**ask.details, "work": str(work)} if ask.details else {}
        files = str(layout.tests), ask.tests, str(layout.module), ask.module, layout.module_names
        seconds = TEST_CPU * limits.cpu_seconds, TEST_WALL * limits.wall_seconds
        root, folder = str(layout.visible), str(layout.folder)
        return Job(ask.task, root, folder, *files, ask.seed, *seconds, [*ask.endless], details)

    def _limits_on_all(self) -> Limits:
        """Time is limited test by test, inside."""
        limits = self._limits
        sizes = {"memory_mb": ALL_MEMORY * limits.memory_mb, "scratch_mb": ALL_SCRATCH * limits.scratch_mb}
        return replace(limits, cpu_seconds=MAX_SECONDS, wall_seconds=MAX_SECONDS, output_mb=MAX_MESSAGE_MB, **sizes)

    def _furnish(self, sandbox: Commands) -> None:
        sandbox.clear(sandbox.work)
        shutil.copytree(Path(guest.__file__).parent, sandbox.work / PACKAGE)
        layout, lent = self._layout, sandbox.work / "lent"
        # `python -m pytest` has the folder on its path and `pytest` has not, so there it must hide nothing.
        first, last = [layout.import_root, *self._interpreter.extra_path], [layout.folder, layout.root, lent]
        arguments = sorted(layout.packages), [*map(str, first)], [*map(str, last)], self.borrowed
        (sandbox.work / "sitecustomize.py").write_text(
            f"from {PACKAGE}.standins import prepare\nprepare{arguments!a}\n"
        )
        lent.mkdir()
        for spec in () if self._interpreter.has_pytest else map(find_spec, _PYTEST_AND_ITS_NEEDS):
            if spec and spec.origin:
                place = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
                (lent / place.name).symlink_to(place)

    def _environment(self, seed: int, sandbox: Commands) -> dict[str, str]:
        interpreter = self._interpreter
        return {
            "PYTHONPATH": str(sandbox.work),
            "TZ": ":/etc/localtime",
            "PYTHONHASHSEED": str(seed),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local"),
            "PATH": os.pathsep.join((os.path.dirname(interpreter.executable), *SYSTEM_PATH)),
            "USER": "keyvet",
            "HYPOTHESIS_STORAGE_DIRECTORY": str(sandbox.work / "hypothesis"),
        }


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """A path may be a link, so both it and its target are given. One mount cannot be made inside another."""
    kept: list[Path] = []
    for path in sorted({each for given in paths if os.path.exists(given) for each in (given, given.resolve())}):
        if path.parent != path and not any(map(path.is_relative_to, kept)):
            kept.append(path)
    return kept


def _mutants_done(sandbox: Commands) -> int:
    with suppress(OSError):
        return (sandbox.work / PROGRESS).lstat().st_size
    return 0


def _events(printed: bytes) -> Iterator[Row]:
    """A .pth file of the environment may print too, and a run that was stopped may end within a line."""
    for line in printed.splitlines():
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict) and "event" in event:
                yield event
