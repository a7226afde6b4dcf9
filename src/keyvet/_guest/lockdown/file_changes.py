"""Change a file's mode or times on behalf of a sandboxed process, if it may write that file.

Landlock confines neither change. So the seccomp filter suspends such a call and notifies the server, which reads the
arguments from the process's memory, checks the path, makes the change itself and sends back the result.
"""

import errno
import fcntl
import os
import stat
import struct
from contextlib import suppress

from keyvet._guest.lockdown.seccomp import ARCHITECTURES, FILE_CHANGES

# struct seccomp_notif and seccomp_notif_resp, and the ioctls that carry them.
NOTIFICATION, RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
RECEIVE, SEND = 0xC0502100, 0xC0182101
TIMES = struct.Struct("=4q")  # two of struct timespec
AT_FDCWD = -100
PATH_MAX = 4096


def handle_notification(listener: int, writable: list[str]) -> None:
    """Carry out, or refuse, the call that is waiting on `listener`."""
    notification = bytearray(NOTIFICATION.size)
    with suppress(OSError):  # whoever asked may have been killed since
        fcntl.ioctl(listener, RECEIVE, notification)
        token, pid, _, number, _, _, *arguments = NOTIFICATION.unpack(notification)
        error = 0
        try:
            _change(pid, number, arguments, writable)
        except (OSError, OverflowError, struct.error) as problem:
            error = getattr(problem, "errno", None) or errno.EFAULT
        fcntl.ioctl(listener, SEND, RESPONSE.pack(token, 0, -error, 0))


def _change(pid: int, number: int, arguments: list[int], writable: list[str]) -> None:
    column = ARCHITECTURES[os.uname().machine][0]
    call = next(name for name, numbers in FILE_CHANGES.items() if numbers[column] == number)
    # Put the arguments as fchmodat and utimensat have them: a descriptor, the address of a name, and the change.
    if call == "chmod":
        arguments = [AT_FDCWD, *arguments]
    elif call == "fchmod":
        arguments = [arguments[0], 0, arguments[1]]
    # The file is held from before the check, so it cannot be swapped.
    held = os.open(_named_path(pid, *arguments[:2]), os.O_PATH)
    try:
        name = f"/proc/self/fd/{held}"
        if not os.readlink(name).startswith(tuple(f"{folder}/" for folder in writable)):
            raise PermissionError(errno.EPERM, "outside the sandbox's own folders")
        if call == "utimensat":
            times = _read_memory(pid, arguments[2], TIMES.size) if arguments[2] else b""
            _set_times(name, times)
        else:
            # Its owner keeps enough rights to clear it away.
            owner_rights = stat.S_IRWXU if stat.S_ISDIR(os.fstat(held).st_mode) else stat.S_IRUSR
            os.chmod(name, (arguments[2] & 0o1777) | owner_rights)
    finally:
        os.close(held)


def _named_path(pid: int, descriptor: int, name_at: int) -> str:
    """The path by which the server reaches the file that a call names by a descriptor and an address."""
    descriptor = struct.unpack("=i", struct.pack("=I", descriptor & 0xFFFFFFFF))[0]
    start = f"/proc/{pid}/cwd" if descriptor == AT_FDCWD else f"/proc/{pid}/fd/{descriptor}"
    if not name_at:
        return start
    name = os.fsdecode(_read_memory(pid, name_at, PATH_MAX).partition(b"\0")[0])
    # libc names an open file in this way.
    return os.path.join(start, name.replace("/proc/self/", f"/proc/{pid}/", 1))


def _read_memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _set_times(name: str, given: bytes) -> None:
    if not given:
        os.utime(name)
        return
    read_seconds, read_part, written_seconds, written_part = TIMES.unpack(given)
    os.utime(name, ns=(read_seconds * 10**9 + read_part, written_seconds * 10**9 + written_part))
