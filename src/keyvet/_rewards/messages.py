"""The text in a prompt or a reply, which may be a list of chat messages."""

from collections.abc import Mapping, Sequence

_REASONING = ("thinking", "reasoning", "reasoning_text")


def text_of(said: object, role: str) -> str | None:
    """Of messages, the last one with this role. None if it is neither text nor messages."""
    if isinstance(said, str):
        return said
    messages = [said] if isinstance(said, Mapping) else _listed(said)
    if not isinstance(messages, Sequence) or not all(isinstance(message, Mapping) for message in messages):
        return None
    content = next((each.get("content") for each in reversed(messages) if each.get("role", role) == role), None)
    if isinstance(parts := _listed(content), list | tuple):
        return "".join(text for text in map(_spoken, parts) if isinstance(text, str))
    return content if isinstance(content, str) else ""


def _listed(value: object) -> object:
    """What has been through Parquet has arrays for lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def _spoken(part: object) -> object:
    if not isinstance(part, Mapping):
        return part
    return None if part.get("type") in _REASONING else part.get("text")
