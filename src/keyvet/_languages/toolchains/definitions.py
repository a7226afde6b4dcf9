"""Read toolchains from TOML: those that keyvet ships, and a user's own. A few more are defined here, as code."""

import glob
import re
import sys
import tomllib
from functools import cache
from pathlib import Path

import msgspec

from keyvet._core.errors import InputError, reading
from keyvet._core.tasks import PYTHON_NAME
from keyvet._core.toolchains import Toolchain
from keyvet._sandbox.interpreter import Interpreter, own_python

FORMAT_VERSION = 1
PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_PLACEHOLDERS = {
    "build": ("sources", "main", "class", "precompiled", "flags"),
    "run": ("build", "main", "class", "memory_mb"),
}
_NAME = re.compile(r"[a-z][a-z0-9_+#.-]{0,39}")


@cache
def as_command(python: Interpreter) -> Toolchain:
    """A Python as a command, for a program that has files, arguments or a memory limit of its own."""
    paths = python.command_paths
    if python.is_named:  # every command can read the libraries of keyvet's own
        paths += python.library_paths
    return Toolchain(
        name=PYTHON_NAME,
        title="Python",
        suffixes=(".py", ".py3"),
        build=((python.executable, "-S", "-m", "py_compile", "{main}"),),
        run=(python.executable, "-X", "int_max_str_digits=0", "{build}/{main}"),
        readable=tuple(map(glob.escape, paths)),
        startup_seconds=0.02,
        slowness=40,
        out_of_memory="^MemoryError",
        sample="print()\n",
    )


CPYTHON = as_command(own_python())
# An input validator in the Checktestdata language, which the `checktestdata` package turns into Python.
CHECKTESTDATA = Toolchain(
    name="checktestdata",
    suffixes=(".ctd",),
    build=((sys.executable, "-m", "checktestdata", "--convert", "validator.py", "{main}"),),
    run=(sys.executable, "-S", "{build}/validator.py"),
    readable=CPYTHON.readable,
)
# A package's checker or validator that brings its own `build` or `run` script.
SCRIPTS = Toolchain(
    name="scripts",
    build=(("sh", "-c", "if [ -e build ]; then chmod +x build && ./build; fi && chmod +x run"),),
    run=("{build}/run",),
)


@cache
def shipped() -> tuple[Toolchain, ...]:
    return read_toolchains(Path(__file__).with_name("shipped.toml"))


def read_toolchains(path: Path) -> tuple[Toolchain, ...]:
    """The toolchains in a file, in which each table is one and is named for its language."""
    try:
        with reading(path):
            tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not TOML: {error}") from None
    if tables.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path}: this keyvet reads only format_version {FORMAT_VERSION}; upgrade it")
    if not tables:
        raise InputError(f"{path}: it has no toolchain; give each a table, such as [ruby]")
    toolchains = []
    for name, table in tables.items():
        try:
            toolchains.append(_toolchain(name.lower(), table))
        except (ValueError, re.error, msgspec.ValidationError) as error:
            raise InputError(f"{path}: [{name:.60}]: {error}") from None
    return tuple(toolchains)


def _toolchain(name: str, table: object) -> Toolchain:
    if not isinstance(table, dict):
        raise ValueError("each toolchain must be a table that is named for its language, such as [ruby]")
    if not _NAME.fullmatch(name) or name in (PYTHON_NAME, CHECKTESTDATA.name, SCRIPTS.name):
        raise ValueError("this cannot be the name of a toolchain")
    build = table.get("build")
    if isinstance(build, list) and build and isinstance(build[0], str):  # one command needs no list round it
        table = table | {"build": [build]}
    toolchain = msgspec.convert(table | {"name": name}, Toolchain)
    if not toolchain.suffixes or not all(re.fullmatch(r"\.[\w+]+", suffix) for suffix in toolchain.suffixes):
        raise ValueError('`suffixes` must list the endings of its files, such as [".rb"]')
    for pattern in (toolchain.looks_like, toolchain.out_of_memory, *(step.when for step in toolchain.precompile)):
        re.compile(pattern)
    for field, commands in (("build", toolchain.build), ("run", [toolchain.run])):
        used = {found for command in commands for word in command for found in PLACEHOLDER.findall(word)}
        unknown = used.difference(_PLACEHOLDERS[field])
        if unknown:
            known = ", ".join(f"{{{each}}}" for each in _PLACEHOLDERS[field])
            raise ValueError(f"`{field}` has {{{min(unknown)}}}, but takes only {known}")
    if not toolchain.tools:
        first_words = (command[0] for command in (*toolchain.build, toolchain.run))
        tools = tuple(dict.fromkeys(word for word in first_words if "{" not in word and not word.startswith(".")))
        toolchain = msgspec.structs.replace(toolchain, tools=tools)
    return toolchain
