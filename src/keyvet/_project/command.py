"""The entry point of project mode: audit or harden the tests of a project."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from keyvet._core.errors import InputError, reading
from keyvet._core.process import cores
from keyvet._project.discovery.contents import ProjectContents
from keyvet._project.discovery.files import read_file, read_program, write_in_place
from keyvet._project.discovery.interpreter import find_interpreter
from keyvet._project.discovery.layout import find_layout, find_root, find_visible, holds_tests
from keyvet._project.discovery.settings import ProjectOptions, SearchSettings, StrPath, read_settings
from keyvet._project.running.cache import ResultCache
from keyvet._project.running.pytest_runner import ProjectEnvironment, PytestRunner
from keyvet._project.subjects import FirstRuns, Subjects
from keyvet._reporting.options import Options, Out
from keyvet._reporting.summary import Result
from keyvet._sandbox.sandbox import layers_named

AUDIT_COMMAND = "audit tests"
HARDEN_COMMAND = "harden tests"


def vet_project(
    given: Sequence[StrPath], project: ProjectOptions, search: SearchSettings, out: Out | None, options: Options
) -> Result:
    """Audit the tests and the source at some paths, or with none the whole project that holds the current folder."""
    if options.ray:
        raise InputError("--ray goes with a data set; a project's tests run where the project is")
    command = HARDEN_COMMAND if search.adds_cases else AUDIT_COMMAND
    paths = [_existing(path) for path in given]
    root = _common_root(paths)
    settings = read_settings(root, project)
    references = [read_program(name, root) for name in _as_list(project.references)]
    ignored = [settings.baseline, *([Path(out).resolve()] if out else [])]
    contents = ProjectContents(find_visible(root, references), ignored)
    tests = [path for path in paths if path != root and holds_tests(path, root, contents)]
    layout = find_layout(root, contents, [path for path in tests if path.is_file()], references)
    with ThreadPoolExecutor(1) as thread:  # each waits for a process
        trial = thread.submit(layers_named, options.isolation)
        interpreter = find_interpreter(options.python, root)
    layers = trial.result()
    environment = ProjectEnvironment(layout, contents, settings, interpreter, layers, options.limits)
    subjects = Subjects(
        tests=[] if root in paths else tests,
        sources=[
            path for path in paths if path != root and (path not in tests or not _is_only_tests(path, environment))
        ],
        named={path: read_file(name) for name, path in zip(given, paths, strict=True) if path.is_file()},
        references=references,
        wrong=[os.fspath(name) for name in _as_list(project.wrong)],
        since=project.since,
    )

    with ExitStack() as stack:
        folder = None
        if out is not None:
            from keyvet._project.output.folder import ProjectFolder  # late, since most runs write no folder

            folder = stack.enter_context(ProjectFolder(Path(out), command, subjects.named))
        cache = stack.enter_context(closing(ResultCache(project.cache)))
        runner = stack.enter_context(PytestRunner(environment, cache, options.jobs or cores()))
        first = FirstRuns(subjects, layout, contents)
        if project.since is None:
            runner.start(first.in_both_orders())
        # Late, since these take nearly as long to import as pytest takes to start.
        from keyvet._project.review import ProjectReview
        from keyvet._project.summarising import summarise

        review = ProjectReview(runner, subjects, first, project, options.progress)
        review.run(search)

        edited = review.edited_texts()
        for path, text in edited.items() if project.write else ():
            write_in_place(review.files[path].file, text)
        summary = summarise(review, command, layers.isolation.value, is_written=bool(project.write and edited))
        if folder is not None:
            folder.publish_review(review, summary)
        return Result(root if folder is None else folder.path, summary.as_dict(), runner.processes)


def _existing(given: StrPath) -> Path:
    with reading(Path(given)):
        return Path(given).resolve(strict=True)


def _common_root(paths: Sequence[Path]) -> Path:
    roots = list(dict.fromkeys(map(find_root, paths or [Path.cwd()])))
    if len(roots) > 1:
        raise InputError(f"{roots[0]} and {roots[1]} are two projects; give the tests of one at a time")
    return roots[0]


def _is_only_tests(path: Path, project: ProjectEnvironment) -> bool:
    """Whether a path that has tests has no package of the source too."""
    files = project.contents.python_files(path)
    return all(project.layout.is_for_testing(file) or file.name != "__init__.py" for file in files)


def _as_list(paths: Sequence[StrPath] | StrPath) -> list[StrPath]:
    if isinstance(paths, str | os.PathLike):
        return [paths]
    return list(paths)
