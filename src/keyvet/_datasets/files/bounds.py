"""How large and how deep an input may be."""

from keyvet._core.errors import InputError

MIB = 2**20
# A row of a contest data set holds all its tests and solutions, which can come to tens of megabytes.
MAX_ROW_BYTES = 512 * MIB
# The large public sets are published in smaller shards than this.
MAX_FILE_BYTES = 8192 * MIB
# Code and tests pack about ten to one. A small file may pack as well as it likes.
MAX_PACKING = 100
ALWAYS_UNPACKED_BYTES = 64 * MIB
# Test inputs nest a few levels, and Python's own parser stops at 200.
MAX_DEPTH = 100

SCALARS = frozenset({str, int, float, bool, type(None)})
TOO_DEEP = f"nested too deeply (the limit is {MAX_DEPTH} levels)"


def too_large_a_row() -> str:
    return f"the row is larger than the limit of {MAX_ROW_BYTES / MIB:,g} MiB"


def check_file_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name}: it holds more than the limit of {MAX_FILE_BYTES / MIB:,g} MiB; split it")


def check_unpacked_size(name: str, size: int, packed: int) -> None:
    check_file_size(name, size)
    if size > max(ALWAYS_UNPACKED_BYTES, MAX_PACKING * packed):
        raise InputError(
            f"{name}: it unpacks to more than the limit of {MAX_PACKING} times its size; "
            "if you trust it, save it uncompressed"
        )


def is_too_deep(value: object) -> bool:
    if isinstance(value, dict) and SCALARS.issuperset(map(type, value.values())):  # most rows are flat
        return False
    level = [value] if isinstance(value, dict | list | tuple) else []
    for _ in range(MAX_DEPTH):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [item for items in members for item in items if isinstance(item, (dict, list, tuple))]):
            return False
    return True
