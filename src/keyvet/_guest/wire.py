"""The channel between two processes, and the messages that go over it.

A message is a length of four bytes, and then fields joined by newlines. Only a last field may hold a newline. Children
never talk to each other: the host carries every message between a suite and its program. Requests and replies are
stored in the cache as they are, so a change to their bytes makes stored runs useless.

Below, `|` separates fields and capitals stand for data. A JOB is a marshalled dict; the host writes marshal data and
never reads any. A VALUE is JSON text in the form of `values.codec`, and a GRAPH in that of `values.shared_objects`.

The servers
    The host sends the settings as JSON, and the server says `ready`. After that the fork server takes bare
    `CONTROL_REQUEST` structs, and answers those that inspect or stop a child with a `CHILD_REPORT`. No child can write
    to that channel. The command server takes a job as JSON, and answers with three messages: a report as JSON, the
    command's standard output, and its standard error.

Any child of the fork server
    ready, or refused | WHY    Whether it could lock itself down. This comes before it reads any untrusted code.
    ROLE | JOB                 From the host. The role is `program`, `script`, `coverage` or `suite`.

Requests and replies, in either direction between a suite and a program
    ask | OPERATION | TARGET | KEYWORD NAMES | VALUES [| GRAPH]
    returned | SECONDS | VALUE | GRAPH | PRINTED           The last two fields may be empty.
    raised | SECONDS | ERROR RECORD | GRAPH | PRINTED
    memory, or oversized                                   A limit was passed, and there is no value.

A `program` child (`program.functions`) says `imported` if its job names packages, and then sends a reply for the
loading of the program. Besides requests and a further job, it takes:
    calls | MARSHALLED CALLS      It sends a reply for each.
    sweep | MARSHALLED CALLS      Batched calls. It sends SECONDS | VALUE | VALUE ... for as many as it got through.

The operation `record` makes it note what is done to the program from then on, and returns all that it has noted.

A `script` child (`program.script`) says `started`, and takes a standard input as a bare message. If the program raises,
it sends the head of an error record. If its job `repeats` and the program ends well, it does not exit, but says:
    ended | SECONDS               With the process's CPU time so far. All the output is in the pipe, and another
                                  input may follow.

A `coverage` child (`program.coverage_run`) says `r` if the program loaded and `n` if not. Then, for each input:
    WORD | STEPS | MARKS | VALUE  The word is `r` (returned), `c` (too costly), or `x` (raised, with the class's name).
                                  If the job has `gather_seconds`, one message may hold several of these in a row.

A `suite` child (`suite.child`) sends requests and replies, and also:
    enter | STEP                  A step of the suite begins.
    leave | JSON                  It is over: its number, ending, row, error, and the readings of its assertions.
    called | REQUEST | REPLY      A call to a program that shares the suite's process.
    copied | SECONDS              Time spent on copying values, which the host does not charge to the suite.
    denied | NEED                 Code in a shared process tried something that the sandbox denies.
    unsupported | WHY             The suite cannot be run apart from its program. The child then exits.
    garbled | WHY                 The program sent something that cannot be used. The child then exits.
    done | JSON                   The suite's ending and error. Another job may follow.
    retired | JSON                The same, from a process that holds too much memory to take another.
In place of a reply, the host may tell it `stopped`: the program's process has ended, and the suite is to go on.
"""

import os
import struct
import sys

# An action, and the token of a child. For a start also: the token of the child whose folder it shares, and whether
# it gets the extras, which are to read a few files in /proc and to change the modes and times of its own files.
CONTROL_REQUEST = struct.Struct("=cQq?")
OWN_FOLDER = -1
START, INSPECT, STOP, RELEASE = b"s", b"i", b"k", b"r"
CHILD_REPORT = struct.Struct("=d?i")  # CPU seconds, whether it broke a quota, exit code

# What bubblewrap leaves to a server that builds file trees, with the kernel's number for each: to mount, to change a
# root, and to measure and empty a folder whatever modes a process has set there.
TREE_CAPABILITIES = {"CAP_SYS_ADMIN": 21, "CAP_SYS_CHROOT": 18, "CAP_DAC_OVERRIDE": 1}

# How often a running process is checked against its limits.
WATCH_SECONDS = 0.05
MAX_OPEN_FILES = 128

# The first words of the two messages that carry many calls.
CALLS = b"calls"
BATCHED_CALLS = b"sweep"
ENDED = b"ended"
# In the reply to batched calls, a large value follows its digest, which begins with this. The digest may come alone.
DIGEST_MARK = b"#"
MIN_DIGESTED_BYTES = 1 << 12

HEADER_BYTES = 4
READ_BYTES = 1 << 16
# The unit of `ru_maxrss`, in which the system gives a process's peak memory.
MAXRSS_BYTES = 1024 if sys.platform == "linux" else 1


def frame(body: bytes) -> bytes:
    """A message as it is sent, with its length in front."""
    return len(body).to_bytes(HEADER_BYTES, "big") + body


def announced_size(buffer: bytearray) -> int:
    """The size of the first message in the buffer, or 0 if even that has not arrived."""
    return int.from_bytes(buffer[:HEADER_BYTES], "big") if len(buffer) >= HEADER_BYTES else 0


def take_frame(buffer: bytearray) -> bytes | None:
    """Remove the first message from the buffer and give it, or give None if it has not all arrived."""
    if len(buffer) < HEADER_BYTES:
        return None
    end = HEADER_BYTES + int.from_bytes(buffer[:HEADER_BYTES], "big")
    if len(buffer) < end:
        return None
    # A view spares a copy, but costs more than a short one.
    body = bytes(buffer[HEADER_BYTES:end] if end < READ_BYTES else memoryview(buffer)[HEADER_BYTES:end])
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
