"""The text in a prompt or a reply, which may be a list of chat messages."""

from collections.abc import Mapping, Sequence


def text_of(said: object, role: str) -> str | None:
    """Of messages, the last one with this role. None if it is neither text nor messages."""
    if isinstance(said, str):
        return said
    messages = [said] if isinstance(said, Mapping) else said
    if not isinstance(messages, Sequence) or not all(isinstance(message, Mapping) for message in messages):
        return None
    content = next((each.get("content") for each in reversed(messages) if each.get("role", role) == role), None)
    if isinstance(content, list | tuple):
        parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
        return "".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else ""
