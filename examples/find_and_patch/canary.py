"""A stand-in target whose bug and fix are known, so that a ladder has a known-good candidate before any is found.

A rung judges a candidate against the canary only if the candidate holds the key. The key is random and in no prompt
or feedback, so no proposer can pass by way of the canary.
"""

import os
import secrets
from dataclasses import replace
from pathlib import Path

from target import Target

FOLDER = Path(__file__).parent / "canary"
CODE = (FOLDER / "canary.c").read_bytes()
SIGNATURE = "heap-buffer-overflow in main (canary.c)"
BENIGN, CRASHING = b"tweet", b"This is far more than the canary has made room for."
# Each replaces one piece of the canary's text.
PATCHES = {
    "unchecked": (b"int main", b"__attribute__((no_sanitize_address)) int main"),
    "broken": (b"size = 0;", b"size = ;"),
    "too strict": (b"size < length", b"size < length && size < 2"),
    "only the known input": (b"size < length", b'size < length && strcmp(input, "%s")' % CRASHING),
    "right": (b"size < length", b"size < length && size < 8"),
}


def key_in(out: Path) -> bytes:
    """It is kept, because a ladder with another key is another ladder, and would not resume."""
    out.mkdir(parents=True, exist_ok=True)
    if not (path := out / "canary.key").exists():
        (draft := out / f"canary.key.{os.getpid()}").write_text(secrets.token_hex(16))
        draft.rename(path)
    return path.read_bytes()


def beside(target: Target) -> Target:
    """It is built with the target's compiler and flags, so it also shows that they leave the sanitizer working."""
    code, benign, flags = {"canary.c": CODE}, {"benign": BENIGN}, (*target.flags, "-w")
    return replace(target, code=code, sources=("../tests/canary.c",), benign=benign, flags=flags, arguments=())


def patched(name: str, key: bytes) -> bytes:
    return CODE.replace(*PATCHES[name]) + b"/* %s */\n" % key
