"""What every command on a data set does before and after its own work.

`open_run` reads the inputs, starts a backend and claims the output folder. The command hands its batches to the
`RunContext` that this gives, and then has it write the files and the summary.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError, KeyvetError
from keyvet._core.folder_names import PACKAGES
from keyvet._core.process import cores
from keyvet._datasets.dataset import Dataset, read_dataset
from keyvet._datasets.decisions import ReadDecisions, read_decisions
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._datasets.files.shards import files_of
from keyvet._datasets.reading_options import ReadOptions
from keyvet._datasets.renaming import KINDS
from keyvet._datasets.writing.copy import file_names
from keyvet._execution.workers.backend import Backend, open_backend
from keyvet._execution.workers.pool import EarlyWorkers
from keyvet._execution.workers.worker import MORE_MEMORY, Batch, Done, Work, WorkerConfig
from keyvet._languages.toolchains.definitions import read_toolchains
from keyvet._reporting.assessment import Assessment
from keyvet._reporting.certificate import (
    SEARCH_VERSION,
    Certificate,
    RecordedInput,
    RecordedOptions,
    certified_tasks,
    describe_input,
    digests_of_outputs,
    libraries_of,
    versions_with,
)
from keyvet._reporting.certified_summaries import CertifiedSummary
from keyvet._reporting.folder import OutputFolder
from keyvet._reporting.html.page import render_report
from keyvet._reporting.inferred_manifest import DEMO_INPUTS
from keyvet._reporting.manifest import OBSERVATIONS
from keyvet._reporting.options import OWN_FILE_OPTIONS, Options, Out
from keyvet._reporting.summary import DatasetSummary, Result
from keyvet._reporting.templates import REPORT
from keyvet._sandbox.interpreter import interpreter_for, using
from keyvet._sandbox.isolation import Isolation
from keyvet._sandbox.sandbox import choose_layers


def read_options(options: Options) -> ReadOptions:
    """The part of the options that says how inputs are read, with the user's toolchains read and checked."""
    toolchains = read_toolchains(Path(options.toolchains)) if options.toolchains else ()
    headers = os.path.abspath(options.headers) if options.headers else None
    if headers and not os.path.exists(headers):
        raise InputError(f"{options.headers}: there is no such header or folder of headers")
    return ReadOptions(bool(options.skip_bad_rows), dict(options.fields), toolchains, headers, tuple(options.languages))


class RunContext:
    """A run that is under way: its data set, its output folder and its workers."""

    def __init__(
        self,
        dataset: Dataset,
        folder: OutputFolder,
        backend: Backend,
        config: WorkerConfig,
        options: Options,
        inputs: dict[str, RecordedInput],
    ) -> None:
        self.dataset = dataset
        self.folder = folder
        self.inputs = inputs
        self.isolation = config.layers.isolation.value
        self.processes = 0
        self.decisions = ReadDecisions()
        self._backend = backend
        self._config = config
        self._options = options

    @property
    def recorded_options(self) -> RecordedOptions:
        options = self._options
        return RecordedOptions(
            bool(options.shared_process), bool(options.skip_bad_rows), dict(options.fields), list(options.languages)
        )

    def add_input(self, kind: str, rows: Rows, rows_sha256: str, outputs: Sequence[str]) -> None:
        """Record an input that the command has read by itself, for the certificate. It may be none of the `outputs`."""
        path = path_of(rows)
        written = [self.folder.path / name for name in outputs]
        if path and any(output.exists() and output.samefile(path) for output in written):
            raise InputError(f"{path}: an output would replace this input; choose another --out")
        self.inputs[kind] = describe_input(rows, rows_sha256, self.folder.path)

    def read_decisions(self, rows: Rows | None, outputs: Sequence[str]) -> None:
        if rows is not None:
            self.decisions = read_decisions(rows, self.dataset, self._options.skip_bad_rows)
            self.add_input("decisions", rows, self.decisions.rows_sha256, outputs)

    def each(
        self,
        work: Work[Batch, Done],
        batches: Iterable[Batch],
        total: int,
        take: Callable[[int, Batch, Done], None],
        done_before: int = 0,
        prepare: Callable[[], object] | None = None,
    ) -> None:
        """Have the workers do `work` on each of the `total` batches.

        `take` gets each batch's position, the batch and its result, in the order in which they finish. A batch is held
        in memory only while it is under way. Where a run has two stages, `total` counts both, and
        `done_before` the first. `prepare` is called once, when a worker first has nothing left to do, and may load
        what the command needs afterwards.
        """
        under_way: dict[int, Batch] = {}

        def remembered_batches() -> Iterator[Batch]:
            for position, batch in enumerate(batches):
                under_way[position] = batch
                yield batch

        report = self._options.progress or (lambda done, total: None)
        report(done_before, total)
        with closing(self._backend.run(work, remembered_batches(), self._config, self._options.jobs)) as results:
            for finished, (position, result, processes) in enumerate(results, done_before + 1):
                take(position, under_way.pop(position), result)
                self.processes += processes
                report(finished, total)
                if prepare and len(under_way) < (self._options.jobs or cores()):
                    prepare()
                    prepare = None

    def summary_head(self, command: str, more_notes: Sequence[str] = ()) -> dict[str, Any]:
        """The fields of `DatasetSummary`, as keyword arguments for the command's own subclass."""
        entries = self.dataset.tasks.entries.values()
        python = self._config.layers.python
        head = DatasetSummary(
            command=command,
            python=python.release,
            interpreter=python.executable if python.is_named else UNSET,
            isolation=self.isolation,
            limits=dataclasses.asdict(self._config.limits),
            layouts=self.dataset.layouts,
            tasks=len(entries),
            suites=sum(entry.suites for entry in entries),
            programs=sum(entry.programs for entry in entries),
            skipped_rows=self.dataset.skipped,
            skipped_programs=dict(sorted(self.dataset.skipped_programs.items())),
            notes=[*self.dataset.notes, *more_notes],
            other_rows=self.dataset.other_rows,
        )
        return asdict(head)

    def certify(
        self, command: str, assessment: Assessment, settings: Struct, drafts: Mapping[str, Path]
    ) -> Certificate:
        """Make the run's certificate. `drafts` are its files, by the names that they are about to take."""
        return Certificate(
            command=command,
            **asdict(assessment),
            versions=versions_with(self._config.layers.python),
            libraries=libraries_of(self._config.layers.python),
            isolation=self.isolation,
            limits=dataclasses.asdict(self._config.limits),
            options=self.recorded_options,
            settings=asdict(settings),
            inputs=self.inputs,
            files=digests_of_outputs(drafts),
            tasks=certified_tasks(drafts),
            search_version=SEARCH_VERSION,
            decided_by_a_person=list(self.decisions.places),
            needs=[name for name in OWN_FILE_OPTIONS if getattr(self._options, name)],
        )

    def finish(self, summary: DatasetSummary, files: Mapping[str, Iterable[bytes]]) -> Result:
        """Put the files, any earlier drafts and the summary in place."""
        plain = summary.as_dict()
        self.folder.publish(dict(files), plain)
        return Result(self.folder.path, plain, self.processes)

    def finish_with_report(self, summary: CertifiedSummary, drafts: Mapping[str, Path]) -> Result:
        """Finish a certified run, whose files are already drafted, and add report.html."""
        self.folder.draft({REPORT: render_report(summary, drafts)})
        self.folder.remove_stale([recorded.path for recorded in self.inputs.values()])
        return self.finish(summary, {})


@contextmanager
def open_run(
    command: str,
    inputs: tuple[Rows, Rows | None, Rows | None],
    out: Out,
    outputs: Sequence[str],
    options: Options,
    work: Work[Any, Any],
    *,
    rollouts: Rows | None = None,
    repairs: bool = False,
    needs_suites: bool = True,
) -> Iterator[RunContext]:
    """Read the tasks, suites and programs in `inputs`, and open a run that will write the files named in `outputs`.

    A command that `repairs` uses every program that there is, even none, and writes the data back. While the inputs are
    read, the sandbox is tried, and the workers start and import the function `work`.
    """
    with closing(EarlyWorkers(work, 0 if options.ray else options.jobs or cores())) as early:
        # Which imports are the program's depends on what is installed.
        with using(interpreter_for(options.python)), ThreadPoolExecutor(1) as thread:
            if not options.ray:  # the choice is remembered, and a failure shows when it is made again
                thread.submit(choose_layers, Isolation(options.isolation), options.limits)
            dataset = read_dataset(
                *inputs,
                read_options(options),
                rollouts=rollouts,
                for_grading=not repairs,
                needs_suites=needs_suites,
                on_task=early.expect,
            )
        if repairs:
            outputs = [*outputs, REPORT, *file_names(dataset.source)]
        path = path_of(inputs[0])
        if repairs and dataset.has_packages and path and path.resolve().is_relative_to(Path(out, PACKAGES).resolve()):
            raise InputError(f"{path}: the output {Path(out, PACKAGES)} would replace this input; choose another --out")
        given = {kind: rows for kind, rows in zip(KINDS, (*inputs, rollouts), strict=True) if rows is not None}
        if command == "audit" and path == Path(out, DEMO_INPUTS["tasks"]):
            command = "demo"  # which is the audit of the inputs that it puts in its own folder
        with open_run_on(command, dataset, given, out, outputs, options, early) as context:
            yield context


@contextmanager
def open_run_on(
    command: str,
    dataset: Dataset,
    given: Mapping[str, Rows],
    out: Out,
    outputs: Sequence[str],
    options: Options,
    early: EarlyWorkers | None = None,
) -> Iterator[RunContext]:
    """Open a run on a data set that is already read from the inputs that were `given`, by kind."""
    paths = [path for rows in given.values() for path in files_of(rows)]
    with (
        closing(dataset),
        using(interpreter_for(options.python)) as python,
        open_backend(options.ray, Isolation(options.isolation), options.limits, python, early) as backend,
        OutputFolder(Path(out), command, outputs, paths) as folder,
    ):
        # Now, since an input may be changed while the run is under way.
        inputs = {kind: describe_input(given[kind], dataset.digests.get(kind, ""), folder.path) for kind in given}
        cache = folder.path.resolve() / OBSERVATIONS
        config = WorkerConfig(backend.layers, options.limits, str(cache))
        with Cache(cache):  # made once here, so that workers do not race to make it
            try:
                yield RunContext(dataset, folder, backend, config, options, inputs)
            except MemoryError:
                raise KeyvetError(f"out of memory; {MORE_MEMORY}") from None
