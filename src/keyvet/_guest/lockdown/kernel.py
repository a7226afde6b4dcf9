"""The Linux calls that confine a process: Landlock, seccomp and capabilities. They are made through libc."""

import ctypes
import os
import signal
import struct

from keyvet._guest.lockdown import seccomp
from keyvet._guest.lockdown.seccomp import ARCHITECTURES, SECCOMP

LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
ASK_VERSION, RULE_PATH_BENEATH = 1, 1
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 1, 22, 38, 2
PR_SET_CHILD_SUBREAPER, SET_MODE_FILTER, NEW_LISTENER = 36, 1, 1 << 3
ADDR_NO_RANDOMIZE = 0x0040000
FIRST_ABI_WITH_NETWORK, FIRST_ABI_WITH_SCOPES = 4, 6
CAPABILITY_VERSION_3, CAP_DAC_READ_SEARCH = 0x20080522, 1 << 2

WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = 1 << 1, 1 << 2, 1 << 3, 1 << 4, 1 << 5
MAKE_DIR, MAKE_FILE, MAKE_LINK, REFER, TRUNCATE = 1 << 7, 1 << 8, 1 << 12, 1 << 13, 1 << 14
EXECUTE, WRITE = 1 << 0, WRITE_FILE | TRUNCATE
SCRATCH = READ_FILE | READ_DIR | WRITE | REMOVE_DIR | REMOVE_FILE | MAKE_DIR | MAKE_FILE | MAKE_LINK | REFER
# How many file rights each ABI knows; ABI 5 and later know 16 or more.
FILE_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15}
TCP_BIND_AND_CONNECT, SCOPE_SOCKETS_AND_SIGNALS = 0b11, 0b11

_libc = ctypes.CDLL(None, use_errno=True)
_word = ctypes.c_long
_ZERO = _word(0)
_KILL = _word(signal.SIGKILL)


def _checked(result: int, what: str) -> int:
    """Give the result of a call to libc, or raise its error with `what` in front."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{what}: {os.strerror(code)}")
    return result


def _syscall(what: str, *arguments: int | bytes | None) -> int:
    words = [_word(item) if isinstance(item, int) else item for item in arguments]
    return _checked(_libc.syscall(*words), what)


def landlock_abi() -> int:
    return _syscall("Landlock is not available", LANDLOCK_CREATE_RULESET, None, 0, ASK_VERSION)


def make_ruleset(readable: list[str], *writable: str, besides: int = 0) -> int:
    """Make a Landlock ruleset that children can adopt with one call. The rights `besides` are given on every path."""
    abi = landlock_abi()
    handled = (1 << FILE_RIGHTS.get(abi, 16)) - 1
    network = TCP_BIND_AND_CONNECT if abi >= FIRST_ABI_WITH_NETWORK else 0
    scopes = SCOPE_SOCKETS_AND_SIGNALS if abi >= FIRST_ABI_WITH_SCOPES else 0
    attributes = struct.pack("QQQ", handled, network, scopes)
    ruleset = _syscall("Landlock refused a ruleset", LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)

    grants = {}
    for path in readable:
        if os.path.isdir(path):
            grants[path] = READ_FILE | READ_DIR
        elif os.path.exists(path):
            grants[path] = READ_FILE
    grants[os.devnull] = READ_FILE | WRITE
    for path in writable:
        grants[path] = SCRATCH if os.path.isdir(path) else READ_FILE | WRITE
    for path, rights in grants.items():
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", (rights | besides) & handled, descriptor)
        _syscall(f"Landlock refused {path}", LANDLOCK_ADD_RULE, ruleset, RULE_PATH_BENEATH, rule, 0)
        os.close(descriptor)
    return ruleset


def give_up_privileges() -> None:
    """Drop every capability but root's right to read, and forbid gaining any.

    That right is kept in case Python is in another user's folder. Landlock still binds it.
    """
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0))
    held = ctypes.create_string_buffer(24)
    _checked(_libc.capget(header, held), "cannot read capabilities")
    kept = struct.unpack_from("I", held)[0] & CAP_DAC_READ_SEARCH
    _checked(_libc.capset(header, struct.pack("6I", kept, kept, 0, 0, 0, 0)), "cannot drop capabilities")
    _checked(_libc.prctl(PR_SET_NO_NEW_PRIVS, _word(1), _ZERO, _ZERO, _ZERO), "cannot give up new privileges")


def die_with_parent() -> None:
    _checked(_libc.prctl(PR_SET_PDEATHSIG, _KILL, _ZERO, _ZERO, _ZERO), "cannot follow the parent")


def adopt_orphans() -> None:
    _checked(_libc.prctl(PR_SET_CHILD_SUBREAPER, _word(1), _ZERO, _ZERO, _ZERO), "cannot adopt orphans")


def disable_address_randomisation() -> None:
    """Turn it off where the machine allows. Older sanitizers crash at random under that of newer kernels."""
    _libc.personality(_word(ADDR_NO_RANDOMIZE))


def confine_command(ruleset: int, program: bytes) -> int:
    """Confine this process for good. Gives the descriptor on which the filter sends its notifications."""
    _syscall("Landlock could not be applied", LANDLOCK_RESTRICT_SELF, ruleset, 0)
    return install_notifying_filter(program)


def install_notifying_filter(program: bytes) -> int:
    """Apply a seccomp filter. Gives the descriptor on which it sends its notifications."""
    held = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // seccomp.INSTRUCTION.size, ctypes.addressof(held))
    number = SECCOMP[ARCHITECTURES[os.uname().machine][0]]
    return _syscall("seccomp is not available", number, SET_MODE_FILTER, NEW_LISTENER, header)


class Confinement:
    """A seccomp filter and the arguments to apply it with, ready for any child of the fork server.

    It is prepared in the server, since whatever a child builds for itself costs it copied pages.
    """

    def __init__(self, program: bytes) -> None:
        self._program = ctypes.create_string_buffer(program, len(program))
        self._words = memoryview(self._program).cast("B").cast("I")
        self._pid_places = [at for at, word in enumerate(self._words) if word == seccomp.OWN_PID]
        self._header = struct.pack("HP", len(program) // seccomp.INSTRUCTION.size, ctypes.addressof(self._program))
        self._restrict = _word(LANDLOCK_RESTRICT_SELF)
        self._mode = _word(SECCOMP_MODE_FILTER)

    def apply(self, ruleset: int) -> None:
        """Confine this process for good, with a Landlock ruleset and the filter."""
        _checked(_libc.syscall(self._restrict, ruleset, _ZERO), "Landlock could not be applied")
        for at in self._pid_places:
            self._words[at] = os.getpid()
        _checked(_libc.prctl(PR_SET_SECCOMP, self._mode, self._header, _ZERO, _ZERO), "seccomp is not available")


def lockdown_calls(program: bytes) -> dict[str, object]:
    """`die_with_parent` and `confine_command` as numbers, for an interpreter that cannot import this module."""
    column = ARCHITECTURES[os.uname().machine][0]
    return {
        "filter": program.hex(),
        "instructions": len(program) // seccomp.INSTRUCTION.size,
        "die_with_parent": [seccomp.FOR_COMMANDS["prctl"][column], PR_SET_PDEATHSIG, signal.SIGKILL],
        "restrict": LANDLOCK_RESTRICT_SELF,
        "install": [SECCOMP[column], SET_MODE_FILTER, NEW_LISTENER],
    }
