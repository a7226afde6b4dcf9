"""Change a file's mode on a command's behalf, if the file is one that the command may write."""

import errno
import fcntl
import os
import stat
import struct
from contextlib import suppress

from keyvet._guest.syscalls import ARCHITECTURES, MODE_CHANGES

# struct seccomp_notif and seccomp_notif_resp, and the ioctls that carry them.
QUESTION, ANSWER = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
RECEIVE, SEND = 0xC0502100, 0xC0182101
AT_FDCWD, PATH_MAX = -100, 4096


def answer(listener: int, writable: list[str]) -> None:
    question = bytearray(QUESTION.size)
    with suppress(OSError):  # whoever asked may have been killed since
        fcntl.ioctl(listener, RECEIVE, question)
        token, pid, _, number, _, _, *arguments = QUESTION.unpack(question)
        error = 0
        try:
            _change(*_file_and_mode(pid, number, arguments), writable)
        except (OSError, OverflowError) as problem:
            error = getattr(problem, "errno", None) or errno.EFAULT
        fcntl.ioctl(listener, SEND, ANSWER.pack(token, 0, -error, 0))


def _file_and_mode(pid: int, number: int, arguments: list[int]) -> tuple[str, int]:
    column = ARCHITECTURES[os.uname().machine][0]
    descriptor = struct.unpack("=i", struct.pack("=I", arguments[0] & 0xFFFFFFFF))[0]
    if number == MODE_CHANGES["fchmod"][column]:
        return f"/proc/{pid}/fd/{descriptor}", arguments[1]
    if number == MODE_CHANGES["chmod"][column]:
        descriptor, arguments = AT_FDCWD, [0, *arguments]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        name = os.fsdecode(os.pread(memory.fileno(), PATH_MAX, arguments[1]).partition(b"\0")[0])
    start = f"/proc/{pid}/cwd" if descriptor == AT_FDCWD else f"/proc/{pid}/fd/{descriptor}"
    # libc names an open file in this way.
    return os.path.join(start, name.replace("/proc/self/", f"/proc/{pid}/", 1)), arguments[2]


def _change(path: str, mode: int, writable: list[str]) -> None:
    """The file is held from before the check, so it cannot be swapped. Its owner can always clear it away."""
    held = os.open(path, os.O_PATH)
    try:
        name = f"/proc/self/fd/{held}"
        if not os.readlink(name).startswith(tuple(f"{folder}/" for folder in writable)):
            raise PermissionError(errno.EPERM, "outside the command's folders")
        os.chmod(name, mode & 0o777 | (stat.S_IRWXU if stat.S_ISDIR(os.fstat(held).st_mode) else stat.S_IRUSR))
    finally:
        os.close(held)
