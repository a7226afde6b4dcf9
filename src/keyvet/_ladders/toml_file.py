"""A ladder out of a TOML file. Its paths start from the file's own folder."""

import dataclasses
import importlib.util
import os
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core import jsontext
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.rungs import CommandRung, FunctionRung, Rung, SuiteRung
from keyvet._sandbox.commands import COMMAND_LIMITS

FORMAT_VERSION = 1


class _Rung(Struct, forbid_unknown_fields=True, kw_only=True):
    name: str
    rejects: list[str] = []
    reveal: bool = True
    needs: list[str] = []


class _Command(_Rung, kw_only=True):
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


class _Function(_Rung, kw_only=True):
    function: str


class _Suite(_Rung, kw_only=True):
    suite: str
    program: str | None = None
    entry_point: str | None = None
    limits: dict[str, float] = {}


class _Ladder(Struct, forbid_unknown_fields=True, kw_only=True):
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


_KINDS: dict[str, type[_Rung]] = {"command": _Command, "function": _Function, "suite": _Suite}


def load_ladder(path: str | os.PathLike[str]) -> Ladder:
    """This imports the files of its function rungs, which are not sandboxed."""
    try:
        return _Loader(Path(path)).ladder()
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None
    except (InputError, msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


class _Loader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = path.absolute().parent
        self._private = [path.absolute()]
        self._modules: dict[Path, ModuleType] = {}

    def ladder(self) -> Ladder:
        table = tomllib.loads(self._path.read_text(encoding="utf-8-sig"))
        if table.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"its format is {table['format_version']!r:.20}, but this keyvet reads {FORMAT_VERSION}")
        given = msgspec.convert(table, _Ladder)
        rungs = [self._rung(number, each) for number, each in enumerate(given.rung, 1)]
        source, tests = (None if name is None else self._folder / name for name in (given.source, given.tests))
        return Ladder(
            name=given.name or self._path.stem,
            owner=given.owner,
            rungs=rungs,
            editable=given.editable,
            known_good=self._paths(given.known_good),
            known_bad=self._paths(given.known_bad),
            source=source,
            tests=tests,
            setup=given.setup,
            keep=given.keep,
            tools=self._paths(given.tools),
            private=[*self._private, *self._paths(given.private)],
        )

    def _rung(self, number: int, table: dict[str, Any]) -> Rung:
        if len(kinds := [kind for key, kind in _KINDS.items() if key in table]) != 1:
            raise InputError(f"rung {number} must have just one of {', '.join(_KINDS)}")
        try:
            given = msgspec.convert(table, kinds[0])
        except msgspec.ValidationError as error:
            raise InputError(f"rung {number}: {error}") from None
        fields: dict[str, Any] = msgspec.structs.asdict(given) | {"rejects": self._paths(given.rejects)}
        if isinstance(given, _Function):
            fields["function"] = self._function(given.function)
            return FunctionRung(**fields)
        if isinstance(given, _Suite):
            fields.update(suite=self._suite(given.suite), limits=_limits(given.limits, Limits()))
            return SuiteRung(**fields)
        for name in ("stdin", "expect_stdout"):
            if file := fields.pop(f"{name}_file"):
                fields[name] = self._read(file)
        fields["limits"] = _limits(fields["limits"], COMMAND_LIMITS)
        return CommandRung(**fields)

    def _paths(self, names: list[str]) -> list[Path]:
        return [self._folder / name for name in names]

    def _read(self, name: str) -> bytes:
        self._private.append(self._folder / name)
        return (self._folder / name).read_bytes()

    def _suite(self, name: str) -> str | dict[str, Any]:
        text = self._read(name).decode("utf-8-sig")
        if not name.endswith((".json", ".jsonl")):
            return text
        if not isinstance(row := jsontext.loads(text), dict):
            raise InputError(f"{name} must hold one object: a task's row, or its inputs and outputs")
        return {"input_output": row} if "inputs" in row else row

    def _function(self, given: str) -> Callable[..., Any]:
        file, _, name = given.rpartition(":")
        if not file.endswith(".py"):
            raise InputError(f"a function must be given as in 'checks.py:no_crash', not {given!r}")
        path = self._folder / file
        if path not in self._modules:
            self._modules[path] = _imported(path)
        if not callable(function := getattr(self._modules[path], name, None)):
            raise InputError(f"{file} has no function {name!r}")
        found: Callable[..., Any] = function
        return found


def _imported(path: Path) -> ModuleType:
    """From its text: bytecode is trusted for as long as a file's size and second stay the same."""
    text, spec = path.read_bytes(), importlib.util.spec_from_file_location(f"keyvet_ladder_{path.stem}", path)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    earlier = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path.name} cannot be imported: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(path.parent))
        for name in sys.modules.keys() - earlier:  # another ladder may have a neighbour of the same name
            if getattr(sys.modules[name], "__file__", None) == str(path.with_name(f"{name}.py")):
                del sys.modules[name]
    return module


def _limits(given: dict[str, float], usual: Limits) -> Limits | None:
    if unknown := given.keys() - vars(usual).keys():
        raise InputError(f"there is no limit {min(unknown)!r}; there are {', '.join(vars(usual))}")
    wall = {"wall_seconds": 0.0} if "cpu_seconds" in given else {}  # which then follows the CPU limit
    return dataclasses.replace(usual, **wall | given) if given else None
