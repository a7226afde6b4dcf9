"""Decode a value in the host. Only small ones, and only copies: anything else is left to a sandboxed suite."""

from functools import lru_cache

from keyvet._guest.values import codec

# Forged sets and dictionaries can take quadratic time to build, which this size keeps under a second.
MAX_DECODED_BYTES = 1 << 17
MAX_DECODED_FLAT_BYTES = 1 << 22
NOT_PLAIN = object()


def _refuse_object(tag: str, _body: object) -> object:
    raise codec.Undecodable(tag)


def decode(data: bytes) -> object:
    """Build a value in the host, or give `NOT_PLAIN` if it is large or holds an object.

    Only a sandboxed suite can judge such a value. The result may be shared between callers, so it must not be changed.
    """
    if len(data) < 256:
        return _decode_small(data)
    return _decode(data)


def _decode(data: bytes) -> object:
    if b'{"Pattern"' in data:  # a forged one could take any time to compile
        return NOT_PLAIN
    if len(data) > MAX_DECODED_BYTES and (
        b"{" in data or data.count(b"[") > MAX_DECODED_BYTES or len(data) > MAX_DECODED_FLAT_BYTES
    ):
        return NOT_PLAIN
    try:
        return codec.Decoder(_refuse_object, share=False).value(codec.load(data))
    except codec.Undecodable:
        return NOT_PLAIN


_decode_small = lru_cache(maxsize=4096)(_decode)
