"""Prepare a batch for a node, which has none of this machine's files and may have other toolchains.

Each command has its own type of batch, so a batch is searched for the texts and the programs that it holds.
"""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from keyvet._core.tasks import PYTHON_NAME, Code, Package, Program, Task
from keyvet._core.texts import StoredText, without_path
from keyvet._core.toolchains import Toolchain
from keyvet._execution.workers.child import encode
from keyvet._languages.registry import PYPY, Languages
from keyvet._languages.toolchains.definitions import SCRIPTS


class PortableBatch(NamedTuple):
    """A batch that is encoded without any path, so that a node cannot open one and a moved package still resumes.

    `texts` are the stored texts that it names, once each and with their paths. `toolchains` are all that its task
    knows, and `needed` are those that it may use.
    """

    encoded: bytes
    texts: list[StoredText]
    toolchains: list[Toolchain]
    needed: list[Toolchain]


def make_portable(batch: object) -> PortableBatch:
    parts = list(_structs_in(batch))
    has_package = any(isinstance(part, Package) for part in parts)
    texts = {
        part.digest: replace(part, path=os.path.abspath(part.path)) for part in parts if isinstance(part, StoredText)
    }
    own = tuple(toolchain for part in parts if isinstance(part, Task) for toolchain in part.toolchains)
    toolchains = list(Languages.including(own).toolchains.values())
    languages = {part.language for part in parts if isinstance(part, Code | Program) and (part.source or part.files)}
    if has_package and PYTHON_NAME in languages:
        languages.add(PYPY)
    # A checker that brings its own build script may call any compiler.
    needed = [toolchain for toolchain in toolchains if toolchain.name in languages or SCRIPTS.name in languages]
    if has_package or texts:
        batch = _without_paths(batch)
    return PortableBatch(encode(batch), list(texts.values()), toolchains, needed)


def _structs_in(value: object) -> Iterator[Struct]:
    if isinstance(value, Struct):
        yield value
        value = astuple(value)
    elif isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            if item and not isinstance(item, str):  # most are text or empty, and a call for each would be slow
                yield from _structs_in(item)


def _without_paths(value: Any) -> Any:
    """A copy that is good only for encoding, since its tuples have become lists."""
    if isinstance(value, StoredText):
        return without_path(value)
    if isinstance(value, Package):
        return replace(value, folder="")
    if isinstance(value, Struct):
        return replace(value, **_without_paths(asdict(value)))
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_paths(item) for item in value]
    return value
