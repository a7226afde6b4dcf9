"""Pair the things of an old version, such as tests or functions, with those that they became."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)
# Beyond this many pairs, things that were both renamed and edited are not looked for.
MAX_PAIRS = 250_000


def pair(
    old: Sequence[Item],
    new: Sequence[Item],
    keys: Iterable[Callable[[Item], Hashable]],
    likeness: Callable[[Item, Item], float],
    min_likeness: float,
) -> dict[Item, Item]:
    """The old item that each new one comes from, if there is one.

    Items are paired by each of the `keys` in turn, and those that are left by their `likeness`, the most alike first.
    """
    origins: dict[Item, Item] = {}
    for key in keys:
        waiting: dict[Hashable, list[Item]] = {}
        for item in old:
            waiting.setdefault(key(item), []).append(item)
        for item in new:
            if same := waiting.get(key(item)):
                origins[item] = same.pop(0)
        old = [item for items in waiting.values() for item in items]
        new = [item for item in new if item not in origins]
    if len(old) * len(new) > MAX_PAIRS:
        return origins
    scored = ((likeness(before, after), before, after) for before in old for after in new)
    taken = set()
    for _, before, after in sorted((each for each in scored if each[0] >= min_likeness), key=lambda each: -each[0]):
        if before not in taken and after not in origins:
            origins[after] = before
            taken.add(before)
    return origins
