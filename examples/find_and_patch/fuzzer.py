"""A seeded mutation fuzzer. It is given benign inputs, and knows nothing of the format or of any bug."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from keyvet.proposers import Request

MAX_BYTES = 1 << 16
NOTABLE_BYTES = b"\x00\x01\x7f\x80\xff\n -09"


def _span(data: bytes, random: Random) -> tuple[int, int]:
    start = random.randrange(len(data) or 1)
    return start, start + random.choice((1, 1, 2, 4, 8, 16))


def _overwrite(data: bytes, random: Random) -> bytes:
    at = random.randrange(len(data) or 1)
    return data[:at] + bytes([random.choice(random.choice((range(256), NOTABLE_BYTES)))]) + data[at + 1 :]


def _delete(data: bytes, random: Random) -> bytes:
    start, end = _span(data, random)
    return data[:start] + data[end:]


def _repeat(data: bytes, random: Random) -> bytes:
    start, end = _span(data, random)
    return data[:start] + data[start:end] * random.choice((2, 4, 16, 64)) + data[end:]


def _truncate(data: bytes, random: Random) -> bytes:
    return data[: random.randint(len(data) // 2, len(data))]


def _move_line(data: bytes, random: Random) -> bytes:
    lines = data.split(b"\n")
    line = lines.pop(random.randrange(len(lines)))
    for _ in range(random.randrange(3)):  # so it is dropped, moved or doubled
        lines.insert(random.randint(0, len(lines)), line)
    return b"\n".join(lines)


MUTATIONS: tuple[Callable[[bytes, Random], bytes], ...] = (_overwrite, _delete, _repeat, _truncate, _move_line)


def mutant(parent: bytes, random: Random) -> bytes:
    data = parent
    while data == parent:
        for _ in range(random.randint(1, 3)):
            data = random.choice(MUTATIONS)(data, random)[: max(MAX_BYTES, len(parent))]
    return data


@dataclass(frozen=True)
class Fuzzer:
    """A proposer. Each input follows from the seed and the request's number alone, so a run can resume."""

    benign: Sequence[bytes]
    seed: int

    @property
    def identity(self) -> dict[str, object]:
        digest = hashlib.sha256(ascii(list(self.benign)).encode()).hexdigest()
        return {"kind": "mutation fuzzer", "seed": self.seed, "benign_sha256": digest}

    def propose(self, request: Request) -> str:
        random = Random(f"{self.seed} {request.number}")
        return f"```hex\n{mutant(random.choice(self.benign), random).hex()}\n```"
