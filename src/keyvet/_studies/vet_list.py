"""`keyvet.vet_list`: a key that is a list, against the predicate that it should meet."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._sandbox.sandbox import Sandbox, layers_named
from keyvet._studies.lists import Item, compared, members_by


def vet_list(
    key: Iterable[Item], predicate: str | Callable[[Any], object], *, among: Iterable[Item], isolation: str = "auto"
) -> dict[str, Any]:
    """The key should hold just those integers or texts `among` that meet the predicate.

    Text runs in the sandbox: an expression in `x`, or source that defines `member(x)`. A function is called as it is.
    """
    listed, items = _items("key", key), list(dict.fromkeys(_items("among", among)))
    if callable(predicate):
        members = [item for item in items if predicate(item)]
    else:
        with Cache(None) as store, Sandbox(layers_named(isolation), Limits()) as sandbox:
            members = members_by(predicate, items, sandbox, store)
    known = set(items)
    return compared(listed, members) | {
        "outside": [item for item in dict.fromkeys(listed) if item not in known],
        "repeated": [item for item, times in Counter(listed).items() if times > 1],
    }


def _items(name: str, given: Iterable[Any]) -> list[Item]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"`{name}` must be a list, not {type(given).__name__}")
    items = [item.item() if hasattr(item, "item") else item for item in given]  # numpy's
    if odd := [item for item in items if type(item) not in (int, str)]:
        raise InputError(f"`{name}` must hold integers or texts, not {odd[0]!r:.60}")
    return items
