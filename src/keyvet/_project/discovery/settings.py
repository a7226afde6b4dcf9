"""The settings of project mode: the user's arguments, over those under `[tool.keyvet]` in pyproject.toml."""

import os
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError

DEFAULT_MAX_MUTANTS = 1000
DEFAULT_BASELINE = "keyvet-baseline.json"
# These only tell pytest, its plugins and the tests where they run, so the tests get them without being named.
_SET_UP_VARIABLES = (
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
    "DJANGO_SETTINGS_MODULE",
    "DJANGO_CONFIGURATION",
    "TZ",
    "CI",
)
# A shorter value could be part of any text.
MIN_SECRET_CHARACTERS = 6
_VARIABLE_NAME = re.compile(r"[^\s=\0]+")
StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class ProjectOptions:
    """The arguments of `audit` and `harden` that only a project takes. None leaves one to pyproject.toml."""

    references: Sequence[StrPath] | StrPath = ()
    wrong: Sequence[StrPath] | StrPath = ()
    since: str | None = None
    refactoring: bool = False
    write: bool = False
    trust_reference: bool = False
    max_mutants: int | None = None
    env: Mapping[str, str] | Sequence[str] = ()
    pytest_args: Sequence[str] = ()
    check: bool = False
    strict: bool = False
    fail_under: float | None = None
    baseline: StrPath | None = None
    update_baseline: bool = False
    cache: bool = True


class _Table(Struct, rename="kebab", forbid_unknown_fields=True):
    """`[tool.keyvet]`."""

    env: dict[str, str | int | float | bool] | list[str] = []
    pytest_args: list[str] | str = []
    exclude: list[str] | str = []
    max_mutants: int = DEFAULT_MAX_MUTANTS
    strict: bool = False
    fail_under: float | None = None
    baseline: str = DEFAULT_BASELINE


@dataclass(frozen=True)
class ProjectSettings:
    """The settings in force. `exclude` has patterns for the source files that get no mutants.

    `secrets` are the `variables` that took their values from the user's own, which no result may show.
    """

    variables: dict[str, str]
    secrets: dict[str, str]
    pytest_args: list[str]
    exclude: list[str]
    max_mutants: int
    strict: bool
    fail_under: float | None
    baseline: Path
    is_refactoring: bool


class SearchSettings(NamedTuple):
    """How to search. `budget` is how many candidates to try, and only `harden` `adds_cases`."""

    seed: int
    budget: int
    max_cases: int
    adds_cases: bool


def read_settings(root: Path, given: ProjectOptions) -> ProjectSettings:
    table = _read_table(root / "pyproject.toml")
    max_mutants = table.max_mutants if given.max_mutants is None else given.max_mutants
    if type(max_mutants) is not int or max_mutants < 0:
        raise InputError(f"max_mutants must be a whole number, at least 0, not {max_mutants!r}")
    fail_under = table.fail_under if given.fail_under is None else given.fail_under
    if fail_under is not None and not (fail_under == 0 or 1 <= fail_under <= 100):
        raise InputError(f"--fail-under must be a percentage from 1 to 100, such as 80, not {fail_under!r}")
    if given.fail_under and not max_mutants:
        raise InputError("--fail-under needs mutants, so it does not go with --max-mutants 0")
    if given.baseline and not given.update_baseline and not os.path.isfile(given.baseline):
        raise InputError(f"{given.baseline}: there is no such baseline; --update-baseline writes one")
    if given.refactoring and given.since is None:
        raise InputError("--refactoring says what a change is, so it goes with --since")
    named = _variables(table.env) | _variables(given.env)
    own = {
        name: value for name, value in named.items() if value == os.environ.get(name) and name not in _SET_UP_VARIABLES
    }
    return ProjectSettings(
        variables=_variables(_SET_UP_VARIABLES) | named,
        secrets={name: value for name, value in own.items() if len(value) >= MIN_SECRET_CHARACTERS},
        pytest_args=[*_arguments(table.pytest_args), *_arguments(given.pytest_args)],
        exclude=[table.exclude] if isinstance(table.exclude, str) else table.exclude,
        max_mutants=max_mutants,
        strict=given.strict or table.strict,
        fail_under=fail_under,
        baseline=Path(given.baseline).resolve() if given.baseline else (root / table.baseline).resolve(),
        is_refactoring=bool(given.refactoring),
    )


def _read_table(path: Path) -> _Table:
    if not path.is_file():
        return _Table()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {}).get("keyvet", {})
        return msgspec.convert({key.replace("_", "-"): value for key, value in table.items()}, _Table)
    except msgspec.ValidationError as error:
        known = ", ".join(_Table.__struct_encode_fields__)
        raise InputError(f"{os.path.relpath(path)}: [tool.keyvet]: {error}; its keys are {known}") from None
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{os.path.relpath(path)}: cannot be read: {error}") from None


def _variables(given: Mapping[str, object] | Sequence[str]) -> dict[str, str]:
    """Variables from a table, or from texts: `NAME=VALUE`, or a `NAME` that keeps the user's value if it has one."""
    if isinstance(given, Mapping):
        given = [f"{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in given.items()]
    variables = {}
    for text in [given] if isinstance(given, str) else given:
        name, has_value, value = text.partition("=")
        if not _VARIABLE_NAME.fullmatch(name) or "\0" in value:
            raise InputError(f"--env takes NAME or NAME=VALUE, and {name!r} is no name")
        if has_value:
            variables[name] = value
        elif name in os.environ:
            variables[name] = os.environ[name]
    return variables


def _arguments(given: Sequence[str] | str) -> list[str]:
    """pytest's arguments, from a list or from one text that is split as a shell would."""
    try:
        return shlex.split(given) if isinstance(given, str) else list(given)
    except ValueError as error:
        raise InputError(f"pytest's arguments {given!r} cannot be split: {error}") from None
