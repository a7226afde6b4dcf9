"""Read a ladder from a TOML file. The paths in it start from the file's own folder."""

import dataclasses
import importlib.util
import os
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core import bigint_json
from keyvet._core.errors import InputError, reading
from keyvet._core.limits import Limits
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.rungs import CommandRung, FunctionRung, Rung, SuiteRung
from keyvet._sandbox.commands import COMMAND_LIMITS

FORMAT_VERSION = 1


class _RungTable(Struct, forbid_unknown_fields=True, kw_only=True):
    """The keys that every `[[rung]]` table may have."""

    name: str
    rejects: list[str] = []
    reveal: bool = True
    needs: list[str] = []


class _CommandTable(_RungTable, kw_only=True):
    """The table of a `CommandRung`."""

    command: str | list[str]
    stdin: str = ""
    stdin_file: str | None = None
    environment: dict[str, str] = {}
    expect_exit: int = 0
    expect_stdout: str | None = None
    expect_stdout_file: str | None = None
    forbid: str | None = None
    require: str | None = None
    inconclusive_exits: list[int] = []
    limits: dict[str, float] = {}


class _FunctionTable(_RungTable, kw_only=True):
    """The table of a `FunctionRung`."""

    function: str


class _SuiteTable(_RungTable, kw_only=True):
    """The table of a `SuiteRung`."""

    suite: str
    program: str | None = None
    entry_point: str | None = None
    limits: dict[str, float] = {}


class _LadderTable(Struct, forbid_unknown_fields=True, kw_only=True):
    """The top level of the file."""

    format_version: int = FORMAT_VERSION
    name: str | None = None
    owner: str
    editable: list[str]
    known_good: list[str]
    known_bad: list[str] = []
    source: str | None = None
    tests: str | None = None
    setup: list[str | list[str]] = []
    keep: list[str] = []
    tools: list[str] = []
    private: list[str] = []
    rung: list[dict[str, Any]] = []


# The kind of a rung is told by which of these keys its table has.
_RUNG_TABLES: dict[str, type[_RungTable]] = {"command": _CommandTable, "function": _FunctionTable, "suite": _SuiteTable}


def load_ladder(path: str | os.PathLike[str]) -> Ladder:
    """Read a ladder from a TOML file. This imports the files of its function rungs, which are not sandboxed."""
    with reading():
        try:
            return _LadderLoader(Path(path)).load()
        except (InputError, msgspec.ValidationError, ValueError) as error:
            raise InputError(f"{os.fspath(path)}: {error}") from None


class _LadderLoader:
    """The reader of one ladder's file. Every file that it reads becomes private, so that no candidate sees it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = path.absolute().parent
        self._private = [path.absolute()]
        self._modules: dict[Path, ModuleType] = {}

    def load(self) -> Ladder:
        raw = tomllib.loads(self._path.read_text(encoding="utf-8-sig"))
        if raw.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"its format is {raw['format_version']!r:.20}, but this keyvet reads {FORMAT_VERSION}")
        table = msgspec.convert(raw, _LadderTable)
        rungs = [self._load_rung(number, rung) for number, rung in enumerate(table.rung, 1)]
        return Ladder(
            name=table.name or self._path.stem,
            owner=table.owner,
            rungs=rungs,
            editable=table.editable,
            known_good=self._paths(table.known_good),
            known_bad=self._paths(table.known_bad),
            source=self._optional_path(table.source),
            tests=self._optional_path(table.tests),
            setup=table.setup,
            keep=table.keep,
            tools=self._paths(table.tools),
            private=[*self._private, *self._paths(table.private)],
        )

    def _load_rung(self, number: int, raw: dict[str, Any]) -> Rung:
        kinds = [kind for key, kind in _RUNG_TABLES.items() if key in raw]
        if len(kinds) != 1:
            raise InputError(f"rung {number} must have just one of {', '.join(_RUNG_TABLES)}")
        try:
            table = msgspec.convert(raw, kinds[0])
        except msgspec.ValidationError as error:
            raise InputError(f"rung {number}: {error}") from None
        fields: dict[str, Any] = msgspec.structs.asdict(table)
        fields["rejects"] = self._paths(table.rejects)
        if isinstance(table, _FunctionTable):
            fields["function"] = self._load_function(table.function)
            return FunctionRung(**fields)
        if isinstance(table, _SuiteTable):
            fields["suite"] = self._load_suite(table.suite)
            fields["limits"] = _override_limits(Limits(), table.limits)
            return SuiteRung(**fields)
        for name in ("stdin", "expect_stdout"):
            file = fields.pop(f"{name}_file")
            if file:
                fields[name] = self._read_private(file)
        fields["limits"] = _override_limits(COMMAND_LIMITS, fields["limits"])
        return CommandRung(**fields)

    def _load_suite(self, name: str) -> str | dict[str, Any]:
        text = self._read_private(name).decode("utf-8-sig")
        if not name.endswith((".json", ".jsonl")):
            return text
        row = bigint_json.loads(text)
        if not isinstance(row, dict):
            raise InputError(f"{name} must hold one object: a task's row, or its inputs and outputs")
        if "inputs" in row:
            return {"input_output": row}
        return row

    def _load_function(self, reference: str) -> object:
        file, _, name = reference.rpartition(":")
        if not file.endswith(".py"):
            raise InputError(f"a function must be given as in 'checks.py:no_crash', not {reference!r}")
        path = self._folder / file
        if path not in self._modules:
            self._modules[path] = _import_file(path)
        function = getattr(self._modules[path], name, None)
        if not callable(function):
            raise InputError(f"{file} has no function {name!r}")
        return function

    def _read_private(self, name: str) -> bytes:
        self._private.append(self._folder / name)
        return (self._folder / name).read_bytes()

    def _paths(self, names: list[str]) -> list[Path]:
        return [self._folder / name for name in names]

    def _optional_path(self, name: str | None) -> Path | None:
        if name is None:
            return None
        return self._folder / name


def _import_file(path: Path) -> ModuleType:
    """Import a file from its text. Cached bytecode would hide an edit that kept the file's size and second."""
    source = path.read_bytes()
    spec = importlib.util.spec_from_file_location(f"keyvet_ladder_{path.stem}", path)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    modules_before = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path.name} cannot be imported: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(path.parent))
        # Forget the files beside it that it imported, since another ladder may have one of the same name.
        for name in sys.modules.keys() - modules_before:
            if getattr(sys.modules[name], "__file__", None) == str(path.with_name(f"{name}.py")):
                del sys.modules[name]
    return module


def _override_limits(defaults: Limits, overrides: dict[str, float]) -> Limits | None:
    """The defaults with a table's own limits in their place, or None if it sets none."""
    if not overrides:
        return None
    unknown = overrides.keys() - vars(defaults).keys()
    if unknown:
        raise InputError(f"there is no limit {min(unknown)!r}; there are {', '.join(vars(defaults))}")
    if "cpu_seconds" in overrides:
        overrides = {"wall_seconds": 0.0} | overrides  # at zero, it follows the CPU limit
    return dataclasses.replace(defaults, **overrides)
