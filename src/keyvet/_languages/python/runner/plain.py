"""Decode a value in the host. Only small ones, and only copies: anything else is left to a sandboxed suite."""

from functools import lru_cache

from keyvet._guest.values import codec

# Forged sets and dictionaries can take quadratic time to build, which this size keeps under a second.
MAX_BYTES = 1 << 17
MAX_FLAT_BYTES = 1 << 22
NOT_PLAIN = object()


def _refuse(tag: str, _body: object) -> object:
    raise codec.Undecodable(tag)


def decode(data: bytes) -> object:
    """The result may be shared between callers, so it must not be changed."""
    return _decode_small(data) if len(data) < 256 else _decode(data)


def _decode(data: bytes) -> object:
    if b'{"Pattern"' in data:  # a forged one could take any time to compile
        return NOT_PLAIN
    if len(data) > MAX_BYTES and (b"{" in data or data.count(b"[") > MAX_BYTES or len(data) > MAX_FLAT_BYTES):
        return NOT_PLAIN
    try:
        return codec.Decoder(_refuse, share=False).value(codec.load(data))
    except codec.Undecodable:
        return NOT_PLAIN


_decode_small = lru_cache(maxsize=4096)(_decode)
