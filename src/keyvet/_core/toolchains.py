"""A toolchain: the data that says how programs in one language are recognised, built and run.

docs/reference/toml-files.md describes each field, and `_languages/toolchains/shipped.toml` has those that keyvet ships.
"""

from typing import Annotated

from msgspec import Meta, Struct

Command = Annotated[tuple[str, ...], Meta(min_length=1)]


class Precompilation(Struct, frozen=True, forbid_unknown_fields=True):
    """Work that is done once for all the programs that match `when`, such as compiling the usual headers.

    `flags` make a build use it.
    """

    command: Command
    when: str = ""
    files: dict[str, str] = {}
    flags: tuple[str, ...] = ()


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
