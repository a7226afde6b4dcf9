"""What the host and a warm parent say to each other. It travels apart from anything that a child can write."""

import struct

# What to do, and to which child. For a start also: whose folder it shares, and whether it gets the extras.
REQUEST = struct.Struct("=cQq?")
OWN_FOLDER = -1
START, INSPECT, STOP, RELEASE = b"s", b"i", b"k", b"r"
REPORT = struct.Struct("=d?i")  # CPU seconds, whether it broke a quota, exit code

WATCH_SECONDS = 0.05
MAX_OPEN_FILES = 128

# These begin a message of many calls to a program: one that gets a reply for each, and one that gets a single reply.
CALLS, SWEEP = b"calls", b"sweep"
# Begins the mark of a large value in a sweep's reply: a digest, which may come without the value.
MARK, MIN_MARKED_BYTES = b"#", 1 << 12
