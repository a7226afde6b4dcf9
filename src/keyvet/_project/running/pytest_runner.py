"""Run a project's tests in sandboxes, with its own interpreter and any texts in place of its files.

The project is read-only. Each request starts one process, which runs `guest/main.py`: it takes a job as JSON on its
standard input, and prints events as JSON lines. What a request gave is cached until anything that it could see changes.
"""

import json
import os
import queue
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from keyvet._core.errors import InputError, SandboxError
from keyvet._core.limits import MAX_MESSAGE_MB, MAX_SECONDS, Limits
from keyvet._project import guest
from keyvet._project.discovery.contents import ProjectContents, digest_of
from keyvet._project.discovery.interpreter import Interpreter, installed_module
from keyvet._project.discovery.layout import ProjectLayout
from keyvet._project.discovery.settings import ProjectSettings
from keyvet._project.guest.forks import TIMEOUT
from keyvet._project.guest.job import CATCH_MUTANTS, RUN_TESTS, Job
from keyvet._project.guest.mutation.edits import CLAIMED, CLAIMED_ELSEWHERE
from keyvet._project.running.cache import ResultCache
from keyvet._project.running.claims import ClaimRelay
from keyvet._project.running.copies import copy_project
from keyvet._project.running.reports import AccessAttempt, Hits, ImportReport, ParseFailure, RunReport, TestRun
from keyvet._project.running.requests import RunOutput, RunRequest
from keyvet._sandbox.commands import MAX_ENTRIES, CommandSandbox
from keyvet._sandbox.interpreter import PYTEST_LIBRARIES, PYTEST_MODULES, own_modules
from keyvet._sandbox.isolation import Layers

# The user's limits are for one call, and a test makes many. So one test gets these multiples of the time,
TEST_CPU_FACTOR = 10
TEST_WALL_FACTOR = 3
# and a whole run gets these multiples of the space.
RUN_MEMORY_FACTOR = 4
RUN_SCRATCH_FACTOR = 8
# The name of the guest's package in the sandbox.
PACKAGE = "_keyvet_"
_GUEST = Path(guest.__file__).parent
_POLL_SECONDS = 0.05
_START_POLL_SECONDS = 0.002
MAX_PRINTED = 1500
# A writable copy must leave room, within the sandbox's limit on files, for those that the tests make.
MAX_WRITABLE_FILES = MAX_ENTRIES // 2


class ProjectEnvironment(NamedTuple):
    """A project, and all that decides how its tests are run."""

    layout: ProjectLayout
    contents: ProjectContents
    settings: ProjectSettings
    interpreter: Interpreter
    layers: Layers
    limits: Limits


class PytestRunner:
    """A pool of up to `jobs` sandboxes for one project.

    `borrowed` maps each module that the project needs, and that only an installed copy has, to that copy's file.
    Once a test has failed to write in the project, it `is_writable`, and each request gets a copy of its own.
    """

    def __init__(self, project: ProjectEnvironment, cache: ResultCache, jobs: int) -> None:
        self.layout, self.contents, self.settings, self.interpreter, self._layers, self._limits = project
        self.cache = cache
        self.jobs = jobs
        self.borrowed: dict[str, str] = {}
        self._writable_key = digest_of(["writable", self.layout.root])
        self.is_writable = self._can_be_writable and bool(cache.get(self._writable_key))
        self._copies = Path(tempfile.mkdtemp(prefix="keyvet-")).resolve()
        self._sandboxes: list[CommandSandbox] = []
        self._busy: set[CommandSandbox] = set()
        self._idle: queue.SimpleQueue[CommandSandbox] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(jobs)
        # The runs that `start` has begun and that `run` has not yet asked for, by key.
        self._started: dict[str, Future[RunOutput]] = {}
        self._is_closing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for sandbox in self._sandboxes:
            sandbox.interrupt()
        self._threads.shutdown()
        for sandbox in self._sandboxes:
            sandbox.close()
        shutil.rmtree(self._copies, ignore_errors=True)

    @property
    def processes(self) -> int:
        return sum(sandbox.started for sandbox in self._sandboxes)

    @property
    def _can_be_writable(self) -> bool:
        return len(self.contents.files) <= MAX_WRITABLE_FILES

    def _has_own_copy(self, request: RunRequest) -> bool:
        """With no isolation the tests may write in the project, as under pytest, but a mutant must not."""
        is_unconfined_mutant = not self._layers.locked and request.task != RUN_TESTS
        return self.is_writable or (is_unconfined_mutant and self._can_be_writable)

    @cached_property
    def environment_digest(self) -> str:
        """The digest of all that a run depends on, but for the project's own files. It looks at each installed file."""
        guest_source = (path.read_bytes() for path in sorted(_GUEST.rglob("*.py")))
        return digest_of([*self._how_tests_run, *guest_source, self.interpreter.digest(self.layout.visible)])

    @property
    def _how_tests_run(self) -> tuple[object, ...]:
        variables = sorted(self.settings.variables.items())
        return self.layout.root, variables, self.settings.pytest_args, self._layers.isolation, self._limits

    def is_source(self, path: Path) -> bool:
        """Whether a file is the project's own, and is not for testing."""
        return self._plain_job.is_source(str(path))

    @cached_property
    def _plain_job(self) -> Job:
        return self._job(RunRequest(self.layout.root))

    def start(self, requests: Sequence[RunRequest]) -> None:
        """Begin runs of the tests that are about to be asked for, so that the caller can do other work meanwhile."""
        for request in requests:
            key = self._key(request)
            if not self._stored(key):
                self._started[key] = self._submit(request)
        # A thread makes hundreds of system calls to prepare a run, and would wait for a busy caller after each.
        while len(self._busy) < min(self.jobs, len(self._started)):
            if wait(self._started.values(), _START_POLL_SECONDS, FIRST_COMPLETED).done:
                break

    def run_tests(self, requests: Sequence[RunRequest]) -> list[RunReport]:
        """Run the tests once for each request, and again if a failure shows that they need more than they had."""
        while True:
            reports = list(map(self._report, requests, self.run(requests)))
            own = [report for request, report in zip(requests, reports, strict=True) if not request.replacements]
            to_borrow = dict(self._modules_to_borrow(own))
            must_write = not self.is_writable and any(
                test.writes_in_project for each in own for test in each.tests.values()
            )
            if must_write and self._can_be_writable:
                self.is_writable = True
                self.cache.put({self._writable_key: True})
            elif not to_borrow:
                return reports
            self.borrowed |= to_borrow

    def run(self, requests: Sequence[RunRequest], on_claims: Callable[[int], object] | None = None) -> list[RunOutput]:
        """Run requests of any kind in parallel, and give their outputs in the same order.

        With `on_claims`, the requests share one list of mutants, and it is told how many have been started on.
        """
        keys = [self._key(request) for request in requests]
        outputs = {index: stored for index, key in enumerate(keys) if (stored := self._stored(key))}
        futures = {
            index: self._started.pop(key) if key in self._started else self._submit(requests[index])
            for index, key in enumerate(keys)
            if index not in outputs
        }
        environment = self.environment_digest if self.cache.is_on else ""  # slow, so it is made while they run
        relay = ClaimRelay()
        while wait(futures.values(), _POLL_SECONDS if on_claims else None).not_done:
            if on_claims:
                on_claims(relay.pass_on({_own_folder(each): each.root / "claims" for each in list(self._busy)}))
        for index, future in futures.items():
            outputs[index] = output = future.result()
            # A busy machine can be why a test ran out of time.
            if keys[index] and not any(event["outcome"] == TIMEOUT for event in output.events_of("test")):
                self.cache.put({keys[index]: [environment, *output]})
        return [outputs[index] for index in range(len(requests))]

    def _submit(self, request: RunRequest) -> Future[RunOutput]:
        return self._threads.submit(self._run_one, request, self._copy_for(request))

    def _stored(self, key: str) -> RunOutput | None:
        stored = key and self.cache.get(key)
        if not stored or stored[0] != self.environment_digest:
            return None
        return RunOutput(*stored[1:])

    def _key(self, request: RunRequest) -> str:
        """The key of a request in the cache. Mutants have none, since each is stored by itself.

        The digest of the environment is stored with the output instead, so a new request need not wait for it.
        """
        if request.task == CATCH_MUTANTS:
            return ""
        job = self._job(request)
        how = *self._how_tests_run, self.interpreter.name, self.is_writable
        seen = self.contents.digest, self.borrowed, self.layout.import_roots, date.today()
        return digest_of([*how, *seen, *job, sorted(request.variables.items()), _digest_of_replacements(request)])

    def _copy_for(self, request: RunRequest) -> Path:
        """The folder in which a request runs, in place of the project's visible one."""
        if not request.replacements or self._has_own_copy(request):
            return self.layout.visible
        copy = self._copies / _digest_of_replacements(request) / self.layout.visible.name
        if not copy.exists():
            copy_project(self.contents, request.replacements, copy)
        return copy

    def _modules_to_borrow(self, reports: Iterable[RunReport]) -> Iterator[tuple[str, str]]:
        """The missing modules that the project's own code imports, each with the installed copy's file.

        One that a test imports itself is not borrowed, since the test would then only test the installed copy.
        """
        tests = (test for report in reports for test in report.tests.values())
        for failure in (failure for test in tests for failure in test.failures):
            name = failure.missing_module or failure.missing_name
            if name and name not in self.borrowed and (failure.importing or failure.through_source):
                file = installed_module(name, self.layout, self.interpreter)
                if file:
                    yield name, str(file)

    def _report(self, request: RunRequest, output: RunOutput) -> RunReport:
        from keyvet._project.running.denials import SandboxDenials  # late, since `start` need not wait for it

        attempts = msgspec.convert(output.events_of("attempt"), list[AccessAttempt])
        denials = SandboxDenials(
            self.layout, request.folder, self.interpreter, self._layers.locked, request.texts, attempts
        )
        tests = [denials.annotate(test) for test in msgspec.convert(output.events_of("test"), list[TestRun])]
        imports = msgspec.convert(output.events_of("imports"), list[ImportReport]) or [ImportReport()]
        unparsed = msgspec.convert(output.events_of("unparsed"), list[ParseFailure])
        return RunReport(
            tests={test.id: test for test in tests},
            imports=imports[-1],
            unparsed=next(iter(unparsed), None),
            printed=output.printed,
            hits=msgspec.convert(output.events_of("hits"), list[Hits]),
        )

    def _idle_sandbox(self) -> CommandSandbox:
        """A sandbox that no thread is using, or else a new one."""
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        readable = [self.layout.visible, self._copies, *self.interpreter.readable]
        sandbox = CommandSandbox(self._layers, _outermost(readable))
        self._sandboxes.append(sandbox)
        if self._is_closing:  # the others were interrupted while this one started
            sandbox.interrupt()
        return sandbox

    def _run_one(self, request: RunRequest, top: Path) -> RunOutput:
        sandbox = self._idle_sandbox()
        try:
            sandbox.clear(sandbox.work)
            if self._has_own_copy(request):
                top = sandbox.work / "copy" / top.name
                copy_project(self.contents, request.replacements, top)
            self._prepare_own_folder(_own_folder(sandbox), request, top)
            self._busy.add(sandbox)
            command = [self.interpreter.executable, "-B", "-c", f"from {PACKAGE}.main import main; main()"]
            fields = self._job(request)._asdict()
            if top != self.layout.visible:
                fields = self._moved(fields, top) | {"original": str(self.layout.visible)}
            job = json.dumps(fields).encode()
            ran = sandbox.run(command, job, self._environment(request, _own_folder(sandbox)), self._sandbox_limits())
        finally:
            self._busy.discard(sandbox)
            self._idle.put(sandbox)
        printed = ran.stderr.decode(errors="replace").strip()[-MAX_PRINTED:].replace(str(top), str(self.layout.visible))
        # What a copy reports is told as if it were of the project itself.
        stdout = ran.stdout.replace(_in_json(top), _in_json(self.layout.visible))
        output = RunOutput.parse(stdout, printed)
        # The search for calls reports little but values.
        is_all_shown = request.task not in (RUN_TESTS, CATCH_MUTANTS)
        for name, value in self.settings.secrets.items():
            output = output.masked(value, f"${name}", is_all_shown and value not in str(self.layout.visible))
        if ran.stopped in ("memory", "quota", "oversized") and request.task == RUN_TESTS:
            last = "".join(f", in {event['id']}" for event in output.events_of("started")[-1:])
            raise InputError(f"the run {ran.ending}{last}; --memory-mb and --scratch-mb raise the limits")
        if ran.exit_code > 0 or ran.stopped == "not_started":
            raise SandboxError(f"{self.interpreter.name} {ran.ending} in the sandbox:\n{printed}")
        return output

    def _moved(self, value: Any, top: Path) -> Any:
        """A value of JSON, in which each of the project's paths leads to the same file in a copy."""
        visible = str(self.layout.visible)
        if isinstance(value, str) and (value == visible or value.startswith(visible + os.sep)):
            return f"{top}{value.removeprefix(visible)}"
        if isinstance(value, dict):
            return {self._moved(key, top): self._moved(item, top) for key, item in value.items()}
        if isinstance(value, list | tuple) and value and not all(type(item) is int for item in value):
            return [self._moved(item, top) for item in value]
        return value

    def _job(self, request: RunRequest) -> Job:
        return Job(
            task=request.task,
            root=str(self.layout.root),
            visible=str(self.layout.visible),
            folder=str(request.folder),
            paths=list(map(str, request.paths)),
            arguments=self.settings.pytest_args,
            files=None if request.files is None else sorted(map(str, request.files)),
            tests=None if request.tests is None else sorted(request.tests),
            texts={str(path): text for path, text in sorted(request.texts.items())},
            module=str(request.module or self.layout.module or ""),
            packages=sorted(self.layout.packages),
            original="",
            seed=request.seed,
            cpu_seconds=TEST_CPU_FACTOR * self._limits.cpu_seconds,
            wall_seconds=TEST_WALL_FACTOR * self._limits.wall_seconds,
            endless=sorted(request.endless),
            details=dict(request.details),
        )

    def _sandbox_limits(self) -> Limits:
        """The limits on a whole run. They leave time alone, since the guest limits it test by test."""
        limits = self._limits
        sizes = {
            "memory_mb": RUN_MEMORY_FACTOR * limits.memory_mb,
            "scratch_mb": RUN_SCRATCH_FACTOR * limits.scratch_mb,
        }
        return replace(limits, cpu_seconds=MAX_SECONDS, wall_seconds=MAX_SECONDS, output_mb=MAX_MESSAGE_MB, **sizes)

    def _prepare_own_folder(self, own: Path, request: RunRequest, top: Path) -> None:
        """Put the guest and its `sitecustomize` in the sandbox, with keyvet's pytest if the project has none."""
        shutil.copytree(_GUEST, own / PACKAGE)
        lent = own / "lent"
        given = self.settings.variables.get("PYTHONPATH", "").split(os.pathsep)
        extra = [*(self.layout.root / folder for folder in given if folder), *map(Path, self.interpreter.extra_path)]
        first = [self._moved(str(folder), top) for folder in (*self.layout.import_roots, *extra)]
        # `python -m pytest` has the current folder on its path and `pytest` has not, so it goes last and hides nothing.
        last = [*(self._moved(str(folder), top) for folder in (request.folder, self.layout.root)), str(lent)]
        arguments = sorted(self.layout.packages), first, last, self.borrowed
        (own / "sitecustomize.py").write_text(f"from {PACKAGE}.overrides import prepare\nprepare{arguments!a}\n")
        for name in (CLAIMED, CLAIMED_ELSEWHERE):
            (own / name).touch()
        lent.mkdir()
        if not self.interpreter.has_pytest:
            _link_own_pytest(lent)

    def _environment(self, request: RunRequest, own: Path) -> dict[str, str]:
        return {
            "TZ": ":/etc/localtime",
            "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local"),
            "PATH": self.interpreter.search_path,
            "USER": "keyvet",
            "HYPOTHESIS_STORAGE_DIRECTORY": str(own / "hypothesis"),
            "PYTHONHASHSEED": str(request.seed),
            **self.settings.variables,
            **request.variables,
            "PYTHONPATH": str(own),
            "PYTHONDONTWRITEBYTECODE": "1",
        }


def _digest_of_replacements(request: RunRequest) -> str:
    return digest_of(part for path in sorted(request.replacements) for part in (path, request.replacements[path]))


def _in_json(path: Path) -> bytes:
    return json.dumps(str(path))[1:-1].encode()


def _own_folder(sandbox: CommandSandbox) -> Path:
    return sandbox.work / "keyvet"


def _link_own_pytest(folder: Path) -> None:
    for _, path in own_modules((*PYTEST_MODULES, *PYTEST_LIBRARIES)):
        (folder / os.path.basename(path)).symlink_to(path)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """The paths to mount: each one and its link's target, but none inside another, since mounts cannot nest."""
    existing = [path for path in paths if os.path.exists(path)]
    kept: list[Path] = []
    for path in sorted({*existing, *(path.resolve() for path in existing)}):
        if path.parent != path and not any(map(path.is_relative_to, kept)):
            kept.append(path)
    return kept
