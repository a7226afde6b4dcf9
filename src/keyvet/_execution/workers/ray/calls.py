"""The calls that have a node's worker do one batch: first its stored texts, in chunks, and then the batch itself.

A chunk is read from this machine's files only when its call is drawn, so no process ever holds a whole text.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from keyvet._core.errors import InputError
from keyvet._core.texts import StoredText
from keyvet._execution.workers.child import encode
from keyvet._execution.workers.ray.messages import BatchRequest, Chunk

# Each chunk waits for a reply, so a much smaller one would leave the network idle.
MAX_CHUNK_BYTES = 1 << 21

# The name of a method of `NodeWorker`, and its arguments.
Call = tuple[str, tuple[Any, ...]]


def calls_for(request: BatchRequest, held: frozenset[str]) -> Iterator[Call]:
    """The calls, in order, for a worker that still has the texts of its last batch, whose digests are `held`."""
    if request.digests != held:
        if held:
            yield "forget", ()
        for chunk in _chunks_of(request.texts):
            yield "receive", (chunk,)
    yield "work", (request.module, request.name, request.batch, encode(request.toolchains))


def _chunks_of(texts: list[StoredText]) -> Iterator[Chunk]:
    """Splits long texts and gathers short ones."""
    chunk: Chunk = []
    size = 0
    for text in texts:
        for data, is_last in _pieces_of(text):
            if size + len(data) > MAX_CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
            chunk.append((data, is_last))
            size += len(data)
    if chunk:
        yield chunk


def _pieces_of(text: StoredText) -> Iterator[tuple[bytes, bool]]:
    """Reads a text's file. The last piece is given only if the file still has what the batch says."""
    digest = hashlib.sha256()
    with suppress(OSError), open(text.path, "rb") as file:
        while data := file.read(MAX_CHUNK_BYTES):
            digest.update(data)
            if file.tell() >= text.size:
                break
            yield data, False
        if digest.hexdigest() == text.digest:
            yield data, True
            return
    raise InputError(f"{text.path}: it was changed or removed after keyvet read it; run again")
