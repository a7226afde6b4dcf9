"""A toolchain: the data that says how programs in one language are recognised, built and run.

docs/reference/languages.md describes each field, and `_languages/toolchains/shipped.toml` has those that keyvet ships.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Grammar = Literal["c", "cpp", "java"]


class Precompilation(Struct, frozen=True, forbid_unknown_fields=True):
    """Work that is done once for all the programs that match `when`, such as compiling the usual headers.

    `flags` make a build use it.
    """

    command: Command
    when: str = ""
    files: dict[str, str] = {}
    flags: tuple[str, ...] = ()


class Tracing(Struct, frozen=True, forbid_unknown_fields=True):
    """How to build a program so that it records the branches that it takes.

    `command` makes a runtime from `files`, which by default are keyvet's own for gcc. All that it leaves is put beside
    the program's sources, and `flags` are added to the end of each command in `build`.
    """

    command: Command
    flags: tuple[str, ...]
    files: dict[str, str] = {}


class Toolchain(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How the programs of one language are recognised, built and run."""

    name: str
    title: str = ""
    aliases: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    # A pattern that only a whole program in this language matches.
    looks_like: str = ""

    # The programs that must be on PATH, a command that prints the folder they are really in, and how to get them.
    tools: tuple[str, ...] = ()
    locate: tuple[str, ...] = ()
    version: tuple[str, ...] = ()
    install: str = ""

    # The commands in `build` are tried in turn, until one succeeds.
    build: tuple[Command, ...] = ()
    run: Command
    # A program gets the first of these that fits it.
    precompile: tuple[Precompilation, ...] = ()
    environment: dict[str, str] = {}
    readable: tuple[str, ...] = ()
    starts_processes: bool = False
    # For a Python: the modules that a warm interpreter imports, from which each run is then forked.
    preload: tuple[str, ...] = ()

    startup_seconds: Annotated[float, Meta(ge=0, le=60)] = 0.0
    startup_mb: Annotated[float, Meta(ge=0, le=4096)] = 0.0
    # How many times as long as C++ a fair program may need.
    slowness: Annotated[float, Meta(ge=1, le=1000)] = 1.0
    # A pattern for what a program prints on standard error when it is refused memory.
    out_of_memory: str = ""
    # A program that ends well. It shows whether a failure is the toolchain's own.
    sample: str = ""

    # For `harden`: the grammar by which programs are mutated, and the way to run them with coverage.
    grammar: Grammar | None = None
    trace: Tracing | None = None
