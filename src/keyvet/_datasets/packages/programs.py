"""Find a package's programs: its submissions with their labels, its checkers and validators, and its included files."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from keyvet._core.tasks import PYTHON_NAME, Code, CodeFile, Judge, Label, Program
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.headers import Headers
from keyvet._datasets.packages.folder import PackageFolder
from keyvet._datasets.packages.settings import Settings, words
from keyvet._languages.python.programs.python2 import needs_python_2
from keyvet._languages.registry import PYTHON_2, Languages
from keyvet._languages.toolchains.definitions import CHECKTESTDATA, SCRIPTS

SUBMISSIONS_YAML = "submissions/submissions.yaml"
MAX_PROGRAM_BYTES = 32 << 20
MAX_PATTERNS = 1000
UNKNOWN_LANGUAGE = "unknown"
_LABELS = {"accepted": Label.CORRECT} | dict.fromkeys(
    ("wrong_answer", "time_limit_exceeded", "run_time_error", "rejected", "brute_force"), Label.WRONG
)
_VALIDATOR_FOLDERS = ("input_validators", "input_format_validators")
_BRACES = re.compile(r"\{([^{}]*)\}")


class Submission(NamedTuple):
    """A submission, and whether its time counts towards the time limit."""

    program: Program
    is_timed: bool


class PackagePrograms:
    """Reads the programs of one package."""

    def __init__(self, folder: PackageFolder, settings: Settings, languages: Languages, headers: Headers) -> None:
        self._folder = folder
        self._settings = settings
        self._languages = languages
        self._headers = headers

    def submissions(self) -> list[Submission]:
        """The submissions, with the accepted ones first."""
        folder = self._folder
        by_pattern = folder.yaml(SUBMISSIONS_YAML)
        found = []
        for group in sorted(folder.entries_in("submissions"), key=lambda group: group != "accepted"):
            for name in folder.entries_in(f"submissions/{group}"):
                code = self._code(f"submissions/{group}/{name}")
                rules = _rules_for(f"{group}/{name}", by_pattern)
                language = self._stated_language(rules) or code.language
                # A note or a header may lie beside the submissions.
                if language == UNKNOWN_LANGUAGE and not any(self._languages.of_file(file.name) for file in code.files):
                    continue
                label = _label(group, rules)
                entry = " ".join(words(rules, "entrypoint", SUBMISSIONS_YAML))
                program = Program(f"{group}/{name}", code.source, None, label, None, language, code.files, entry)
                opts_out = rules.get("use_for_time_limit") in ("false", "False")
                found.append(Submission(program, label is Label.CORRECT and not opts_out))
        return found

    def checkers(self) -> list[Judge]:
        if not self._settings.may_have_checker:
            return []
        if self._folder.files_in("output_validator"):
            inside = self._folder.entries_in("output_validator")
            is_nested = len(inside) == 1 and not self._folder.has(f"output_validator/{inside[0]}")  # in early drafts
            return [self._judge(f"output_validator/{inside[0]}" if is_nested else "output_validator")]
        checkers = self._judges_in("output_validators")
        if self._settings.is_legacy and not checkers and not self._settings.unsupported:
            raise BadRow("problem.yaml asks for custom validation, but output_validators/ holds no program")
        return checkers

    def validators(self) -> list[Judge]:
        return [judge for folder in _VALIDATOR_FOLDERS for judge in self._judges_in(folder)]

    def included(self) -> dict[str, tuple[CodeFile, ...]]:
        by_language = {}
        for name in self._folder.entries_in("include"):
            language = "" if name == "default" else self._languages.named(name)
            if language is not None and not self._folder.has(f"include/{name}"):
                by_language[language] = self._files(f"include/{name}")
        return by_language

    def _judges_in(self, folder: str) -> list[Judge]:
        judges = [self._judge(f"{folder}/{name}") for name in self._folder.entries_in(folder)]
        return [judge for judge in judges if judge.code.language != UNKNOWN_LANGUAGE or len(judge.code.files) > 1]

    def _judge(self, path: str) -> Judge:
        code = self._code(path)
        names = {file.name for file in code.files}
        language = code.language
        if not self._folder.has(path) and names & {"build", "run"}:
            language = SCRIPTS.name
        elif any(name.endswith(CHECKTESTDATA.suffixes) for name in names):
            language = CHECKTESTDATA.name
        # A program that is one file may still include a header that lies beside it.
        files = self._headers.with_those_included(code.files, self._folder.path / path.rpartition("/")[0])
        is_kattis = not any(b"testlib" in file.data for file in code.files)
        return Judge(path.rpartition("/")[2], Code(code.source, language, files), is_kattis)

    def _code(self, path: str) -> Code:
        """A program that is a file or a folder. Its language is the one that its files' endings give."""
        files = self._files(path)
        by_language: dict[str, list[str]] = {}
        for file in files:
            language = self._languages.of_file(file.name)
            if language:
                by_language.setdefault(language, []).append(file.data.decode("utf-8-sig", "replace"))
        if len(by_language) > 1:  # a script beside a program is seldom part of it
            by_language.pop("bash", None)
        if len(by_language) != 1:
            return Code("".join(file.data.decode(errors="replace") for file in files), UNKNOWN_LANGUAGE, files)
        [(language, sources)] = by_language.items()
        if language == PYTHON_NAME and any(map(needs_python_2, sources)):
            language = PYTHON_2
        return Code("\n".join(sources), language, files)

    def _files(self, path: str) -> tuple[CodeFile, ...]:
        folder = self._folder
        paths = {path.rpartition("/")[2]: path}
        if not folder.has(path):
            paths = {name: f"{path}/{name}" for name in folder.files_in(path)}
        files = []
        room = MAX_PROGRAM_BYTES
        for name, full_name in paths.items():
            data = self._settings.constants.fill(folder.data(full_name))
            room -= len(data)
            if room < 0:
                raise BadRow(f"{path} is larger than {MAX_PROGRAM_BYTES >> 20} MB, the limit for a program")
            files.append(CodeFile(name, data, folder.is_executable(full_name)))
        return tuple(files)

    def _stated_language(self, rules: dict[str, Any]) -> str | None:
        stated = " ".join(words(rules, "language", SUBMISSIONS_YAML))
        if not stated:
            return None
        return self._languages.named(stated) or stated


def _rules_for(submission: str, by_pattern: dict[str, Any]) -> dict[str, Any]:
    """What submissions.yaml says of a submission, under the patterns that match it or its folder."""
    parts = submission.split("/")
    rules: dict[str, Any] = {}
    for pattern, given in by_pattern.items():
        for plain in _without_braces(pattern):
            wanted = plain.strip("/").split("/")
            if len(wanted) <= len(parts) and all(map(fnmatchcase, parts, wanted)) and isinstance(given, dict):
                rules |= given
    return rules


def _without_braces(pattern: str) -> Iterator[str]:
    """The patterns that `a.{py,cpp}` stands for."""
    pending = [pattern]
    for _ in range(MAX_PATTERNS):
        if not pending:
            return
        pattern = pending.pop()
        braces = _BRACES.search(pattern)
        if braces is None:
            yield pattern
        else:
            pending += [pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(",")]
    raise BadRow(f"{SUBMISSIONS_YAML}: a pattern stands for more than {MAX_PATTERNS:,} names")


def _label(group: str, rules: dict[str, Any]) -> Label | None:
    """The label that submissions.yaml implies, or else the one that the format gives the submission's folder."""
    permitted = set(words(rules, "permitted", SUBMISSIONS_YAML))
    required = set(words(rules, "required", SUBMISSIONS_YAML))
    if permitted == {"AC"}:
        return Label.CORRECT
    if required and "AC" not in required:
        return Label.WRONG
    loosened_rule = permitted if group == "accepted" else required
    if loosened_rule:
        return None
    return _LABELS.get(group)
