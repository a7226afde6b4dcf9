"""Make a task of a problem package."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import Unavailable
from keyvet._core.limits import MEGABYTE, Limits
from keyvet._core.pair_rules import Rules
from keyvet._core.tasks import PYTHON_NAME, FileCases, Package, Program, Task
from keyvet._core.texts import StoredText
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.headers import Headers
from keyvet._datasets.packages.folder import PackageFolder
from keyvet._datasets.packages.programs import PackagePrograms
from keyvet._datasets.packages.settings import read_settings
from keyvet._datasets.packages.test_data import new_test_in, read_test_data
from keyvet._languages.package_tests.default_validator import read_flags
from keyvet._languages.registry import PYPY, Languages
from keyvet._languages.toolchains.installation import installation_of
from keyvet._sandbox.commands import readable_by_commands

# A right output may be longer than the answer, as with more digits or with spaces at the ends of lines.
OUTPUT_MARGIN = 3
_STATEMENT = re.compile(r"problem(\.(?P<language>[\w-]+))?\.(tex|md)")


class ReadPackage(NamedTuple):
    """A package as a task with no suite or program yet, its tests, its submissions, and a digest of all that.

    `notes` say what to install for its submissions' sake.
    """

    task: Task
    tests: FileCases
    programs: list[Program]
    digest: str
    notes: list[str]


def read_package(path: Path, languages: Languages, headers: Headers) -> ReadPackage:
    """Raises `BadRow` for a package that cannot be used."""
    try:
        return _read(PackageFolder(path), languages, headers)
    except OSError as error:
        raise BadRow(f"{error.filename} cannot be read: {error.strerror}") from None


def _read(folder: PackageFolder, languages: Languages, headers: Headers) -> ReadPackage:
    for readable in (*map(Path, readable_by_commands()), *_toolchain_paths(languages)):
        if folder.path.is_relative_to(readable.resolve()):
            raise BadRow(f"it lies in {readable}, where a sandboxed program could read its answers; copy it elsewhere")
    settings = read_settings(folder)
    programs = PackagePrograms(folder, settings, languages, headers)
    checkers = programs.checkers()
    # Their tests are not inputs with answers, and may lack either file.
    tests = FileCases(()) if settings.unsupported else read_test_data(folder, settings)
    if not checkers:
        _check_flags({settings.checker_arguments, *(case.checker_arguments for case in tests.cases)})
    submissions = programs.submissions()
    package = Package(
        folder=str(folder.path),
        is_legacy=settings.is_legacy,
        time_multiplier=settings.time_multiplier,
        time_resolution=settings.time_resolution,
        output_mb=settings.output_mb or _room_for_answers(tests),
        included=programs.included(),
        checker_arguments=tests.cases[-1].checker_arguments if tests.cases else settings.checker_arguments,
        time_limits=settings.time_limits,
        new_test=new_test_in(folder, settings, tests),
    )
    task = Task(
        task_id=folder.name,
        prompt=_statement(folder),
        rules=Rules(time_limit=settings.time_limit, not_by_output=settings.unsupported),
        memory_limit_mb=settings.memory_mb,
        checkers=checkers,
        validators=programs.validators(),
        timed=[each.program.code for each in submissions if each.is_timed],
        package=package,
        toolchains=languages.own,
    )
    used = {each.program.language for each in submissions}
    notes = [languages.get(name).why_unavailable() for name in sorted(used & languages.toolchains.keys())]
    if PYTHON_NAME in used and languages.get(PYPY).why_unavailable():
        notes.append("Python ran on CPython, which may be too slow for limits that were set on PyPy; install pypy3")
    return ReadPackage(task, tests, [each.program for each in submissions], folder.digest, list(filter(None, notes)))


def _toolchain_paths(languages: Languages) -> Iterator[Path]:
    for toolchain in languages.toolchains.values():
        with suppress(Unavailable):
            yield from installation_of(toolchain).paths


def _check_flags(all_arguments: set[tuple[str, ...]]) -> None:
    try:
        for arguments in sorted(all_arguments):
            read_flags(arguments)
    except ValueError as error:
        raise BadRow(str(error)) from None


def _room_for_answers(tests: FileCases) -> float:
    """The limit on output that the largest answer needs, or 0 if the usual one will do."""
    largest = max((case.answer.size for case in tests.cases if isinstance(case.answer, StoredText)), default=0)
    needed = OUTPUT_MARGIN * largest / MEGABYTE
    return needed if needed > Limits.output_mb else 0.0


def _statement(folder: PackageFolder) -> str:
    """The statement's text, in English if there is one."""
    found = {}
    for place in ("statement", "problem_statement"):
        for name in folder.entries_in(place):
            statement = _STATEMENT.fullmatch(name)
            if statement:
                found[f"{place}/{name}"] = statement["language"] or "en"
    if not found:
        return ""
    return folder.data(min(found, key=lambda name: found[name] != "en")).decode("utf-8-sig", "replace")
