"""Messages between processes: a length, then fields joined by newlines. Only a last field may hold a newline."""

import os

HEADER_BYTES = 4
READ_BYTES = 1 << 16


def frame(body: bytes) -> bytes:
    return len(body).to_bytes(HEADER_BYTES, "big") + body


def announced_size(buffer: bytearray) -> int:
    """The size of the first message in the buffer, or 0 if even that has not arrived."""
    return int.from_bytes(buffer[:HEADER_BYTES], "big") if len(buffer) >= HEADER_BYTES else 0


def take_frame(buffer: bytearray) -> bytes | None:
    if len(buffer) < HEADER_BYTES or len(buffer) < (end := HEADER_BYTES + int.from_bytes(buffer[:HEADER_BYTES])):
        return None
    body = bytes(memoryview(buffer)[HEADER_BYTES:end])
    del buffer[:end]
    return body


class Wire:
    """One blocking end of a channel."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._buffer = bytearray()

    def send(self, *fields: bytes) -> None:
        body = b"\n".join(fields)
        header = len(body).to_bytes(HEADER_BYTES, "big")
        sent = os.writev(self.descriptor, (header, body))  # a large body is not copied again
        while sent < HEADER_BYTES + len(body):
            sent += os.writev(self.descriptor, (header[sent:], memoryview(body)[max(0, sent - HEADER_BYTES) :]))

    def receive(self) -> bytes:
        while (body := take_frame(self._buffer)) is None:
            chunk = os.read(self.descriptor, READ_BYTES)
            if not chunk:
                raise EOFError
            self._buffer += chunk
        return body
