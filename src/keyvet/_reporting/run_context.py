"""What every command does before and after its own work."""

import dataclasses
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError, KeyvetError
from keyvet._core.limits import Limits
from keyvet._core.tasks import Row
from keyvet._datasets.dataset import Dataset, read_dataset
from keyvet._datasets.files.rows import Rows, path_of
from keyvet._datasets.renaming import KINDS
from keyvet._datasets.writing.data import data_name
from keyvet._execution.workers.backend import Backend, open_backend
from keyvet._execution.workers.worker import MORE_MEMORY, Batch, Done, Work, WorkerConfig
from keyvet._reporting.certificate import WRITTEN_TREATMENT, Input, RecordedOptions, certify, describe_input
from keyvet._reporting.folder import OBSERVATIONS, Folder
from keyvet._reporting.html import REPORT, render_report
from keyvet._reporting.summary import FORMAT_VERSION as FORMAT_VERSION
from keyvet._reporting.summary import Result as Result
from keyvet._reporting.unlisted import DEMO_INPUTS
from keyvet._sandbox.isolation import Isolation
from keyvet._version import __version__

Out = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a command runs.

    `fields` maps keyvet's names for fields to the inputs' own. `progress` is called with the work done and the total.
    `ray` is the address of a Ray cluster to work on.
    """

    limits: Limits = dataclasses.field(default_factory=Limits)
    isolation: str = "auto"
    jobs: int | None = None
    shared_process: bool = False
    skip_bad_rows: bool = False
    fields: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)
    progress: Callable[[int, int], object] | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.isolation not in list(Isolation):
            raise InputError(f"isolation must be one of {', '.join(Isolation)}, not {self.isolation!r}")
        if self.jobs is not None and (not isinstance(self.jobs, int) or self.jobs < 1):
            raise InputError(f"jobs must be a whole number, at least 1, not {self.jobs!r}")
        names = (*self.fields, *self.fields.values()) if isinstance(self.fields, Mapping) else (None,)
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"fields must map keyvet's names to yours, as in {{'test': 'tests'}}, not {self.fields!r}")


class RunContext:
    def __init__(
        self,
        dataset: Dataset,
        folder: Folder,
        crew: Backend,
        site: WorkerConfig,
        options: Options,
        inputs: dict[str, Input],
    ) -> None:
        self.dataset = dataset
        self.folder = folder
        self.isolation = site.layers.isolation.value
        self.processes = 0
        self._crew = crew
        self._site = site
        self._options = options
        self._inputs = inputs

    def add_input(self, kind: str, path: Path | None, rows_sha256: str) -> None:
        """For the certificate: one that the command has read by itself."""
        self._inputs[kind] = describe_input(path, rows_sha256, self.folder.path)

    def each(
        self,
        work: Work[Batch, Done],
        batches: Iterable[Batch],
        total: int,
        take: Callable[[int, Batch, Done], None],
    ) -> None:
        """A batch is held only while it is under way. `total` is how many there will be."""
        under_way: dict[int, Batch] = {}

        def drawn() -> Iterator[Batch]:
            for position, batch in enumerate(batches):
                under_way[position] = batch
                yield batch

        report = self._options.progress or (lambda done, total: None)
        report(0, total)
        with closing(self._crew.run(work, drawn(), self._site, self._options.jobs)) as results:
            for count, (position, done, started) in enumerate(results, 1):
                take(position, under_way.pop(position), done)
                self.processes += started
                report(count, total)

    def origin(self) -> Row:
        """For a run with no certificate: what it takes to read its inputs again."""
        inputs = {
            kind: {"sha256": i.sha256, "path": i.path, "given_as": i.given_as} for kind, i in self._inputs.items()
        }
        return {"inputs": inputs, "options": msgspec.to_builtins(self._recorded())}

    def _recorded(self) -> RecordedOptions:
        options = self._options
        return RecordedOptions(bool(options.shared_process), bool(options.skip_bad_rows), dict(options.fields))

    def finish(self, command: str, files: dict[str, Any], figures: Row) -> Result:
        entries = self.dataset.tasks.entries.values()
        summary = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "keyvet": __version__,
            "python": platform.python_version(),
            "isolation": self.isolation,
            "limits": dataclasses.asdict(self._site.limits),
            "layouts": self.dataset.layouts,
            "tasks": len(entries),
            "suites": sum(entry.suites for entry in entries),
            "programs": sum(entry.programs for entry in entries),
            "skipped_rows": self.dataset.skipped,
            "skipped_programs": dict(sorted(self.dataset.skipped_programs.items())),
            "notes": self.dataset.notes,
            **figures,
        }
        drafts = self.folder.draft(files)
        if command in WRITTEN_TREATMENT:
            summary["certificate"] = certify(summary, self._recorded(), self._inputs, drafts)
            self.folder.draft({REPORT: render_report(summary, drafts)})
            self.folder.remove_stale([each.path for each in self._inputs.values()])
        self.folder.publish({}, summary)
        return Result(self.folder.path, summary, self.processes)


@contextmanager
def open_run(
    command: str,
    inputs: tuple[Rows, Rows | None, Rows | None],
    out: Out,
    outputs: Sequence[str],
    options: Options,
    *,
    rollouts: Rows | None = None,
    repairs: bool = False,
    needs_suites: bool = True,
) -> Iterator[RunContext]:
    """A command that `repairs` uses every program that there is, even none, and writes the data back."""
    dataset = read_dataset(
        *inputs,
        options.skip_bad_rows,
        options.fields,
        rollouts=rollouts,
        for_grading=not repairs,
        needs_suites=needs_suites,
    )
    outputs = [*outputs, REPORT, data_name(dataset.document)] if repairs else outputs
    paths = {kind: path_of(rows) for kind, rows in zip(KINDS, (*inputs, rollouts), strict=True) if rows is not None}
    if command == "audit" and paths["tasks"] == Path(out, DEMO_INPUTS["tasks"]):
        command = "demo"  # which is the audit of the inputs that it puts in its own folder
    with open_run_on(command, dataset, paths, out, outputs, options) as frame:
        yield frame


@contextmanager
def open_run_on(
    command: str, dataset: Dataset, paths: Mapping[str, Path | None], out: Out, outputs: Sequence[str], options: Options
) -> Iterator[RunContext]:
    """`paths` are those that the data set was read from, by kind; None for rows that came from no file."""
    with (
        closing(dataset),
        open_backend(options.ray, Isolation(options.isolation), options.limits) as crew,
        Folder(Path(out), command, outputs, filter(None, paths.values())) as folder,
    ):
        # Now, since an input may be changed while the run is under way.
        inputs = {kind: describe_input(paths[kind], dataset.digests.get(kind, ""), folder.path) for kind in paths}
        cache = folder.path.resolve() / OBSERVATIONS
        with Cache(cache):  # made once here, so that lanes do not race to make it
            try:
                yield RunContext(
                    dataset, folder, crew, WorkerConfig(crew.layers, options.limits, str(cache)), options, inputs
                )
            except MemoryError:
                raise KeyvetError(f"out of memory; {MORE_MEMORY}") from None
