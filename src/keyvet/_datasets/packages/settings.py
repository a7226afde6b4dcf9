"""Read problem.yaml, and the other places in which a package may state its time limit."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from keyvet._core.limits import MAX_MB
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.layouts.rules import MAX_TIME_LIMIT
from keyvet._datasets.packages.folder import PROBLEM_YAML, Constants, PackageFolder

# Where problemtools, BAPCtools and DOMjudge keep the time limit of a legacy package, whose YAML has no key for it.
TIME_LIMIT_FILE = ".timelimit"
_DOMJUDGE_FILE = "domjudge-problem.ini"
_DOMJUDGE_LIMIT = re.compile(r"""^[ \t]*timelimit[ \t]*=[ \t]*['"]?([^'"\s]+)""", re.MULTILINE)
# The format has one limit for all languages, so an audit gives the limit of each in a comment.
LIMITS_COMMENT = "# keyvet time limits: "
LIMITS_FORMAT_VERSION = 1
_LEGACY_VERSIONS = ("legacy", "legacy-icpc")
_KNOWN_VERSION = re.compile(r"legacy(-icpc)?|draft|\d{4}-\d\d(-draft)?")
_NOT_PASS_OR_FAIL = {
    "interactive": "the problem is interactive",
    "scoring": "the problem is scored",
    "score": "the problem is scored",
    "multi-pass": "the problem runs a program in several passes",
    "submit-answer": "the problem takes answers, and no program",
}


class LanguageLimits(msgspec.Struct):
    """The time limit of each language. They hold only while the package still states the limit that is `stated`."""

    format_version: int
    stated: float
    by_language: dict[str, float]


@dataclass(frozen=True)
class Settings:
    """What problem.yaml says. A limit is 0 if it is not stated."""

    is_legacy: bool
    # Why a pass or a fail cannot be given, if it cannot.
    unsupported: str
    # False if a legacy package asks for the default validator, whatever validators it has.
    may_have_checker: bool
    checker_arguments: tuple[str, ...]
    time_limit: float
    time_limits: dict[str, float]
    time_multiplier: float
    time_resolution: float
    memory_mb: float
    output_mb: float
    constants: Constants


def read_settings(folder: PackageFolder) -> Settings:
    problem = folder.yaml(PROBLEM_YAML)
    version = " ".join(words(problem, "problem_format_version", PROBLEM_YAML)) or "legacy"
    if not _KNOWN_VERSION.fullmatch(version):
        raise BadRow(f"{PROBLEM_YAML} has the unknown problem_format_version {version!r:.60}")
    is_legacy = version in _LEGACY_VERSIONS
    validation = problem.get("validation")
    if isinstance(validation, dict):  # an early draft has `interactive: true` here
        problem["validation"] = [kind for kind, value in validation.items() if value in ("true", "True")]
    kinds = [word.lower() for key in ("type", "validation") for word in words(problem, key, PROBLEM_YAML)]
    limits = _mapping(problem, "limits")
    multiplier = _number(limits, "time_multiplier", 5.0, 1000)
    if not is_legacy:
        multiplier = _number(_mapping(limits, "time_multipliers"), "ac_to_time_limit", 2.0, 1000)
    time_limit = _number(limits, "time_limit", 0.0, MAX_TIME_LIMIT) or _time_limit_in_files(folder)
    return Settings(
        is_legacy=is_legacy,
        unsupported=next((why for kind, why in _NOT_PASS_OR_FAIL.items() if kind in kinds), ""),
        may_have_checker=not is_legacy or "custom" in kinds,
        checker_arguments=words(problem, "validator_flags", PROBLEM_YAML),
        time_limit=time_limit,
        time_limits=_limits_by_language(folder, time_limit),
        time_multiplier=multiplier,
        time_resolution=_number(limits, "time_resolution", 1.0, MAX_TIME_LIMIT),
        memory_mb=_number(limits, "memory", 0.0, MAX_MB),
        output_mb=_number(limits, "output", 0.0, MAX_MB),
        constants=Constants(problem.get("constants")),
    )


def words(settings: dict[str, Any], key: str, file: str) -> tuple[str, ...]:
    """A value that is words with spaces between them, or a list of words."""
    value = settings.get(key, ())
    if isinstance(value, str):
        return tuple(value.split())
    if not isinstance(value, list | tuple) or not all(isinstance(word, str) and "\0" not in word for word in value):
        raise BadRow(f"{file}: `{key:.60}` must be text, or a list of words")
    return tuple(value)


def _mapping(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key) or {}
    if value in ("null", "~"):
        return {}
    if not isinstance(value, dict):
        raise BadRow(f"{PROBLEM_YAML}: `{key}` must hold keys with their values")
    return value


def _number(settings: dict[str, Any], key: str, default: float, maximum: float, file: str = PROBLEM_YAML) -> float:
    value = settings.get(key)
    if value in (None, "", "null", "~"):
        return default
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number <= maximum:
        shown = repr(value[:60]) if isinstance(value, str) else "a list or a mapping"
        raise BadRow(f"{file}: `{key}` must be a number above 0 and at most {maximum:,}, such as 2.5, not {shown}")
    return number


def _time_limit_in_files(folder: PackageFolder) -> float:
    if TIME_LIMIT_FILE in folder.all_files:
        stated = folder.data(TIME_LIMIT_FILE).decode("utf-8-sig", "replace").strip()
        return _number({"time limit": stated}, "time limit", 0.0, MAX_TIME_LIMIT, TIME_LIMIT_FILE)
    if folder.has(_DOMJUDGE_FILE):
        found = _DOMJUDGE_LIMIT.search(folder.data(_DOMJUDGE_FILE).decode("utf-8-sig", "replace"))
        return _number({"timelimit": found and found[1]}, "timelimit", 0.0, MAX_TIME_LIMIT, _DOMJUDGE_FILE)
    return 0.0


def _limits_by_language(folder: PackageFolder, time_limit: float) -> dict[str, float]:
    lines = folder.data(PROBLEM_YAML).decode("utf-8-sig", "replace").splitlines()
    comment = next((line for line in lines if line.startswith(LIMITS_COMMENT)), None)
    if comment is None:
        return {}
    try:
        limits = msgspec.json.decode(comment.removeprefix(LIMITS_COMMENT), type=LanguageLimits)
    except msgspec.DecodeError as error:
        raise BadRow(f"{PROBLEM_YAML}: the comment with keyvet's time limits is damaged ({error}); delete it") from None
    if limits.format_version > LIMITS_FORMAT_VERSION:
        raise BadRow(f"{PROBLEM_YAML}: a newer keyvet wrote its time limits; upgrade, or delete that comment")
    if limits.stated != time_limit:
        return {}
    return {name: _number({name: seconds}, name, 0.0, MAX_TIME_LIMIT) for name, seconds in limits.by_language.items()}


def limits_comment(stated: float, by_language: dict[str, float]) -> str:
    limits = LanguageLimits(LIMITS_FORMAT_VERSION, stated, by_language)
    return LIMITS_COMMENT + json.dumps(msgspec.to_builtins(limits))
