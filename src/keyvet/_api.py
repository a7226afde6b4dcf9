"""`keyvet.audit` and `keyvet.harden`, which take either a data set or the tests of a project.

Each of those needs much that the other does not, so what it needs is imported once it is known which was given.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keyvet._core.errors import InputError
from keyvet._core.limits import MAX_MESSAGE_MB, MAX_SECONDS
from keyvet._datasets.files.rows import Rows
from keyvet._project.discovery.settings import ProjectOptions, SearchSettings, StrPath
from keyvet._reporting.assessment import Thresholds
from keyvet._reporting.options import Options, Out
from keyvet._reporting.summary import Result

DEFAULT_BUDGET = 2000
DEFAULT_MAX_CASES = 100
DEFAULT_MAX_SECONDS = 60.0
DEFAULT_MAX_MB = 16.0


def audit(
    tasks: Rows | None = None,
    *,
    suites: Rows | None = None,
    programs: Rows | None = None,
    rollouts: Rows | None = None,
    decisions: Rows | None = None,
    out: Out | None = None,
    consensus: bool = False,
    leave_out: Sequence[str] = (),
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
    references: Sequence[StrPath] | StrPath = (),
    wrong: Sequence[StrPath] | StrPath = (),
    python: StrPath | None = None,
    write: bool = False,
    trust_reference: bool = False,
    max_mutants: int | None = None,
    since: str | None = None,
    refactoring: bool = False,
    env: Mapping[str, str] | Sequence[str] = (),
    pytest_args: Sequence[str] = (),
    check: bool = False,
    strict: bool = False,
    fail_under: float | None = None,
    baseline: StrPath | None = None,
    update_baseline: bool = False,
    cache: bool = True,
    budget: int | None = None,
) -> Result:
    """Diagnose, repair and measure the suites, and write them with the evidence in `out`.

    Each input is the path of a data file or of a folder of them, a list of such paths, or an iterable of dicts.
    Without `suites`, each task's own test is audited. The input that held the suites is written again, repaired, as
    `summary["data"]` in `out`, without the rows whose status is in `leave_out`.
    With `consensus`, a task with no trusted program takes its panel from unlabelled programs that agree.
    One reference overrules a test only if an unlabelled program agrees with it, or with `trust_reference`.
    `rollouts` take no part in the repair; `summary["rollouts"]` says how often the original suites would mislead them.
    `decisions` are a person's answers to the questions of an earlier run.
    The thresholds are shares from 0 to 1; `summary["thresholds"]` says whether each was met.

    If `tasks` is a project's .py file or folder, or a list of those, its tests are run in that project. With no
    `tasks`, it is the whole project that holds the current folder. That needs no `out`, and takes the arguments after
    `options`, which are as the flags of the same names. No file is changed unless `write` or `update_baseline` is
    true, and `summary["failed_checks"]` says why the command would exit with 1. `python` is short for the option of
    that name, and goes with a data set too.
    """
    options = _with_python(options or Options(), python)
    project = _project_options(locals())
    dataset_arguments: dict[str, object] = {
        "suites": suites,
        "programs": programs,
        "rollouts": rollouts,
        "decisions": decisions,
        "consensus": consensus,
        "leave_out": leave_out or None,
        "max_false_rejection": max_false_rejection,
        "min_catch": min_catch,
    }
    paths = _project_paths(tasks, project, dataset_arguments, out)
    if tasks is None or paths is not None:
        if budget is None:
            budget = 0 if since is None else DEFAULT_BUDGET
        _check_whole_number("budget", budget, 0)
        return _vet_project(paths or [], project, SearchSettings(0, budget, DEFAULT_MAX_CASES, False), out, options)
    if budget is not None:
        raise InputError("the --budget of audit goes with a project's tests")
    from keyvet._audit.command import audit_dataset
    from keyvet._audit.vetting import Status
    from keyvet._reporting.certified_summaries import AuditSettings

    thresholds = Thresholds(max_false_rejection, min_catch)
    settings = AuditSettings(bool(consensus), bool(trust_reference), _statuses_in(leave_out, list(Status)))
    return audit_dataset(
        (tasks, suites, programs), rollouts, decisions, _required_out(out), options, thresholds, settings
    )


def harden(
    tasks: Rows | None = None,
    *,
    suites: Rows | None = None,
    programs: Rows | None = None,
    inputs: Rows | None = None,
    decisions: Rows | None = None,
    out: Out | None = None,
    consensus: bool = False,
    leave_out: Sequence[str] = (),
    seed: int = 0,
    budget: int = DEFAULT_BUDGET,
    max_cases: int = DEFAULT_MAX_CASES,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    max_mb: float = DEFAULT_MAX_MB,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
    references: Sequence[StrPath] | StrPath = (),
    wrong: Sequence[StrPath] | StrPath = (),
    python: StrPath | None = None,
    write: bool = False,
    trust_reference: bool = False,
    max_mutants: int | None = None,
    since: str | None = None,
    refactoring: bool = False,
    env: Mapping[str, str] | Sequence[str] = (),
    pytest_args: Sequence[str] = (),
    check: bool = False,
    strict: bool = False,
    fail_under: float | None = None,
    baseline: StrPath | None = None,
    update_baseline: bool = False,
    cache: bool = True,
) -> Result:
    """Audit the suites, then write one suite of at most `max_cases` cases for each task, and the data with those.

    `budget` is how many new inputs are tried for a task. `inputs` are suites, such as `propose` writes, whose inputs
    are tried besides. A task that reads standard input is searched for at most `max_seconds`, and gains at most
    `max_mb` of tests. For a project, it offers the cases that are missing. The other arguments are those of
    `audit`.
    """
    options = _with_python(options or Options(), python)
    thresholds = Thresholds(max_false_rejection, min_catch)
    for name, number, least in (("seed", seed, 0), ("budget", budget, 0), ("max_cases", max_cases, 1)):
        _check_whole_number(name, number, least)
    for name, amount, most in (("max_seconds", max_seconds, MAX_SECONDS), ("max_mb", max_mb, MAX_MESSAGE_MB)):
        if type(amount) not in (int, float) or not 0 < amount <= most:
            raise InputError(f"{name} must be a number above 0 and at most {most}, not {amount!r}")
    project = _project_options(locals())
    dataset_arguments: dict[str, object] = {
        "suites": suites,
        "programs": programs,
        "inputs": inputs,
        "decisions": decisions,
        "consensus": consensus,
        "leave_out": leave_out or None,
        "max_false_rejection": max_false_rejection,
        "min_catch": min_catch,
    }
    paths = _project_paths(tasks, project, dataset_arguments, out)
    if tasks is None or paths is not None:
        return _vet_project(paths or [], project, SearchSettings(seed, budget, max_cases, True), out, options)
    from keyvet._audit.vetting import Status
    from keyvet._hardening.command import harden_dataset
    from keyvet._hardening.data_copy import SUSPECT
    from keyvet._reporting.certified_summaries import HardenSettings

    statuses = _statuses_in(leave_out, [*Status, SUSPECT])
    settings = HardenSettings(
        bool(consensus), seed, budget, max_cases, bool(trust_reference), max_seconds, max_mb, statuses
    )
    return harden_dataset(
        (tasks, suites, programs), inputs, decisions, _required_out(out), options, thresholds, settings
    )


def _project_options(arguments: Mapping[str, Any]) -> ProjectOptions:
    """The options for a project, from the arguments of the same names."""
    return ProjectOptions(**{field.name: arguments[field.name] for field in dataclasses.fields(ProjectOptions)})


def _vet_project(
    paths: list[StrPath], project: ProjectOptions, search: SearchSettings, out: Out | None, options: Options
) -> Result:
    from keyvet._project.command import vet_project

    return vet_project(paths, project, search, out, options)


def _with_python(options: Options, python: StrPath | None) -> Options:
    if python is None:
        return options
    if options.python not in (None, python):
        raise InputError(f"python is given twice, as {python} and in the options as {options.python}")
    return dataclasses.replace(options, python=python)


def _check_whole_number(name: str, number: object, least: int) -> None:
    if type(number) is not int or number < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {number!r}")


def _project_paths(
    tasks: Rows | None, project: ProjectOptions, dataset_arguments: dict[str, object], out: Out | None
) -> list[StrPath] | None:
    """The paths in `tasks` if they are a project's, and None if they are a data set.

    A .py file or a folder is a data set too if it comes with an argument that only a data set takes.
    """
    # A data set takes `trust_reference` as well.
    has_project_arguments = dataclasses.replace(project, trust_reference=False) != ProjectOptions()
    entries = tasks if isinstance(tasks, list | tuple) and tasks else [tasks]
    paths = [entry for entry in entries if isinstance(entry, str | os.PathLike)]
    own = [path for path in paths if _is_of_a_project(Path(path), out is not None and not has_project_arguments)]
    given = [name for name, value in dataset_arguments.items() if value is not None and value is not False]
    if 0 < len(own) < len(entries) and not given:
        other = next(entry for entry in entries if entry not in own)
        raise InputError(f"{other!s:.200}: give either the files of a data set, or a project's .py files and folders")
    if tasks is not None and not own:
        if has_project_arguments:
            raise InputError(
                "--check, --since, --wrong, --write and their kin go with a project's .py files or folders"
            )
        return None
    if not given:
        return own
    if has_project_arguments or tasks is None or out is None:
        instead = "; a project has --fail-under" if given[0] == "min_catch" else ""
        raise InputError(f"--{given[0].replace('_', '-')} goes with a data set, not with a project's tests{instead}")
    return None


def _is_of_a_project(path: Path, has_out: bool) -> bool:
    if not path.is_dir():
        return path.suffix == ".py"
    from keyvet._project.discovery.folders import is_project_folder

    return is_project_folder(path, has_out)


def _statuses_in(given: object, known: list[str]) -> list[str]:
    """The statuses in a list, or in a text that has commas between them."""
    texts = given if isinstance(given, list | tuple | set | frozenset) else [given]
    words = {word for text in texts for word in str(text).lower().replace(",", " ").split()}
    unknown = words.difference(known)
    if unknown:
        raise InputError(f"--leave-out takes {', '.join(known)}, not {min(unknown)!r:.60}")
    return [str(status) for status in known if status in words]


def _required_out(out: Out | None) -> Out:
    if out is None:
        raise InputError("a data set needs --out, the folder for its results; only a project does not")
    return out
