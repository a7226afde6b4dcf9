"""Write a package back whole, with its repaired tests and its time limit stated."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from keyvet._core.tasks import Package, Row
from keyvet._core.texts import CHUNK_BYTES
from keyvet._datasets.packages.folder import PROBLEM_YAML, PackageFolder
from keyvet._datasets.packages.settings import LIMITS_COMMENT, TIME_LIMIT_FILE, limits_comment
from keyvet._datasets.packages.test_data import ANSWER, INPUT

_LIMITS_BLOCK = re.compile(r"^limits:[ \t]*(#.*)?\r?\n(?:[ \t]*(?:#.*)?\r?\n)*(?P<indent>[ \t]*)", re.MULTILINE)
# The files that belong to one test, which go when it does.
_OWN_ENDINGS = re.compile(
    r"\.(in|ans|out|yaml|hint|desc|interaction|png|jpe?g|svg)(\.statement|\.download)?$|\.files/.*"
)


class WrittenFile(NamedTuple):
    """A file of a written package. Its bytes are read only when they are asked for."""

    name: str
    pieces: Iterable[bytes]
    is_executable: bool = False


def package_files(
    package: Package, edits: list[Row], tests: list[Row], time_limit: float, by_language: dict[str, float]
) -> Iterator[WrittenFile]:
    """Every file of the package after some edits. `tests` are those that are left, each with any new answer.

    A `time_limit` of 0 leaves the package to state what it did.
    """
    folder = PackageFolder(Path(package.folder))
    removed = {f"data/{edit['name']}" for edit in edits if edit["new"] is None}
    changed = {f"data/{test['name']}{ANSWER}": test["answer"].encode() for test in tests if "answer" in test}
    if time_limit:
        settings = folder.data(PROBLEM_YAML).decode("utf-8-sig", "surrogateescape")
        line_ending = "\r\n" if "\r\n" in settings else "\n"
        if package.is_legacy:
            changed[TIME_LIMIT_FILE] = f"{time_limit:g}\n".encode()
        else:
            settings = _with_time_limit(settings, time_limit)
        lines = [line for line in settings.splitlines() if not line.startswith(LIMITS_COMMENT)]
        text = line_ending.join((*lines, limits_comment(float(f"{time_limit:g}"), by_language), ""))
        changed[PROBLEM_YAML] = text.encode(errors="surrogateescape")
    for name in folder.all_files:
        if name not in changed and _OWN_ENDINGS.sub("", name) not in removed:
            yield WrittenFile(name, _chunks(folder.path / name), folder.is_executable(name))
    for name, data in changed.items():
        yield WrittenFile(name, [data])


def new_test_files(name: str, given: bytes, answer: bytes) -> list[WrittenFile]:
    """The two files of a test that is added, by its path under `data/`."""
    return [WrittenFile(f"data/{name}{INPUT}", [given]), WrittenFile(f"data/{name}{ANSWER}", [answer])]


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _with_time_limit(settings: str, seconds: float) -> str:
    """problem.yaml with `limits.time_limit` set. Its layout and comments are kept, if adding a line will do."""
    import yaml  # late, since only packages need it

    try:
        wanted = yaml.safe_load(settings)
    except (yaml.YAMLError, ValueError):  # a value such as a date is malformed, which reading it as text did not mind
        return settings
    limits = wanted.get("limits") or {}
    if limits.get("time_limit"):
        return settings
    wanted["limits"] = limits | {"time_limit": seconds}
    block = _LIMITS_BLOCK.search(settings)
    edited = f"{settings.rstrip()}\nlimits:\n  time_limit: {seconds:g}\n"
    if block:
        line = f"{block['indent'] or '  '}time_limit: {seconds:g}\n"
        edited = settings[: block.start("indent")] + line + settings[block.start("indent") :]
    has_each_key_once = "time_limit" not in limits and (block or "limits" not in yaml.safe_load(settings))
    with suppress(yaml.YAMLError):
        if has_each_key_once and yaml.safe_load(edited) == wanted:
            return edited
    return yaml.safe_dump(wanted, sort_keys=False, allow_unicode=True)
