"""An edit to the text of a suite."""

from msgspec import Struct


class Edit(Struct, frozen=True):
    """Replace `text[start:end]` with `new`."""

    start: int
    end: int
    new: str
    reason: str
