"""Find a package's tests under `data/`, each with the arguments that it or its groups set."""

from pathlib import PurePosixPath
from typing import Any

from msgspec.structs import replace

from keyvet._core.tasks import FileCase, FileCases, ProgramInput
from keyvet._core.texts import digest_of
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.packages.folder import PackageFolder
from keyvet._datasets.packages.settings import Settings, words
from keyvet._datasets.rows import fields
from keyvet._datasets.rows.view import RowView

# The other folders of `data/` hold tests of the validators, on which no submission is judged.
JUDGED_GROUPS = ("sample", "secret")
INPUT, ANSWER = ".in", ".ans"
_GROUP_FILES = ("testdata.yaml", "test_group.yaml")
# The legacy format and the early drafts say `flags` where the current one says `args`.
_CHECKER_KEYS = ("output_validator_flags", "output_validator_args")
_VALIDATOR_KEYS = ("input_validator_flags", "input_validator_args")


def read_test_data(folder: PackageFolder, settings: Settings) -> FileCases:
    """The tests in the format's order: samples first, and then by name within each group."""
    reader = _TestReader(folder, settings)
    names = [f"{group}/{name}" for group in JUDGED_GROUPS for name in folder.files_in(f"data/{group}")]
    inputs = [name.removesuffix(INPUT) for name in names if name.endswith(INPUT) and ".files/" not in name]
    return FileCases(tuple(map(reader.case, sorted(inputs, key=lambda name: name.split("/")))))


def new_test_in(folder: PackageFolder, settings: Settings, tests: FileCases) -> FileCase:
    """What a new test takes from its group, which is that of the last secret test."""
    names = [case.name for case in tests.cases if case.name.startswith("secret/")]
    group = names[-1].rpartition("/")[0] if names else "secret"
    own = _TestReader(folder, settings).group(PurePosixPath("data", group))
    checker_arguments = (*settings.checker_arguments, *own.get("checker", ()))
    return FileCase(group, ProgramInput("", own.get("args", ())), "", checker_arguments, own.get("validators", ()))


def tests_listed_in(row: RowView, own: FileCases) -> FileCases:
    """The suite that an audit wrote for a package: those of its tests that the row lists, with any new answers."""
    by_name = {case.name: case for case in own.cases}
    cases = []
    for listed in fields.items(row, "test_files"):
        case = by_name.get(str(listed.get("name"))) if isinstance(listed, dict) else None
        if case is None:
            raise row.wrong("test_files", f"lists a test that the package does not have: {listed!r:.100}")
        if isinstance(listed.get("answer"), str):
            case = replace(case, answer=listed["answer"])
        for key, text in (("input_sha256", case.given.stdin), ("answer_sha256", case.answer)):
            if listed.get(key, digest_of(text)) != digest_of(text):
                raise row.wrong("test_files", f"lists the test {case.name}, which has changed since then")
        cases.append(case)
    return FileCases(tuple(cases))


class _TestReader:
    """Reads tests, and remembers the settings of each group, which the groups inside it inherit."""

    def __init__(self, folder: PackageFolder, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        self._groups: dict[PurePosixPath, dict[str, Any]] = {}
        self._with_files = {name.partition(".files/")[0] for name in folder.files_in("data") if ".files/" in name}

    def case(self, name: str) -> FileCase:
        folder = self._folder
        base = f"data/{name}"
        if not folder.has(base + ANSWER):
            raise BadRow(f"{base}{INPUT} has no {base}{ANSWER} beside it")
        own = self.group(PurePosixPath(base).parent) | self._read(f"{base}.yaml")
        file_names = folder.files_in(f"{base}.files") if name in self._with_files else []
        files = tuple((each, folder.text(f"{base}.files/{each}")) for each in file_names)
        return FileCase(
            name=name,
            given=ProgramInput(folder.text(base + INPUT), own.get("args", ()), files),
            answer=folder.text(base + ANSWER),
            checker_arguments=(*self._settings.checker_arguments, *own.get("checker", ())),
            validator_arguments=own.get("validators", ()),
        )

    def group(self, group: PurePosixPath) -> dict[str, Any]:
        if group not in self._groups:
            inherited = dict(self.group(group.parent)) if group.parent.name else {}
            for name in _GROUP_FILES:
                inherited |= self._read(f"{group}/{name}")
            self._groups[group] = inherited
        return self._groups[group]

    def _read(self, file: str) -> dict[str, Any]:
        """The arguments that one file sets, under the keys `args`, `checker` and `validators`."""
        given = self._folder.yaml(file, self._settings.constants)
        found: dict[str, Any] = {}
        if "args" in given:
            found["args"] = words(given, "args", file)
        for key in given.keys() & _CHECKER_KEYS:
            is_named = isinstance(given[key], dict)
            found["checker"] = words(given[key], "flags", file) if is_named else words(given, key, file)
        for key in given.keys() & _VALIDATOR_KEYS:
            found["validators"] = _validator_arguments(given, key, file)
        return found


def _validator_arguments(given: dict[str, Any], key: str, file: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    by_name = given[key]
    if not isinstance(by_name, dict):
        return (("", words(given, key, file)),)
    if by_name.keys() == {"name", "flags"}:
        return ((" ".join(words(by_name, "name", file)), words(by_name, "flags", file)),)
    return tuple((name, words(by_name, name, file)) for name in by_name)
