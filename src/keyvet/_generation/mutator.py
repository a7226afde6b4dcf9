"""New inputs from old ones, by type and structure. They are only guesses: running them decides."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from keyvet._generation.dictionary import ValueDictionary, children
from keyvet._generation.inputs import Values, members
from keyvet._generation.scalars import Scalars, is_modest
from keyvet._generation.stable_random import StableRandom

# How many changes are made at once. Most bugs lie one step from a known input.
CHANGES = (1, 1, 1, 1, 2, 2, 3, 5)
MAX_ITEMS, MAX_LENGTH = 40, 260
MAX_COMBINATIONS = 1000
MAX_NEARBY, MAX_NUMBERS_IN_A_TEXT = 30, 4


class InputMutator:
    def __init__(self, stock: ValueDictionary, dice: StableRandom) -> None:
        self._stock = stock
        self._dice = dice
        self._scalars = Scalars(stock, dice)

    def varied(self, values: Values) -> Values:
        self._scalars.nearby = _scalars_in(values)
        for _ in range(self._dice.choice(CHANGES) if values else 0):
            values = self._record(values, "")
        return values

    def at_boundaries(self, values: Values) -> list[Values]:
        """With one number, or one length, at each constant of the programs and on either side of it."""
        marks = filter(is_modest, self._stock.numbers)
        return list(self._moved(values, "", list(dict.fromkeys(mark + step for mark in marks for step in (0, 1, -1)))))

    def _moved(self, value: Any, path: str, marks: list[Any]) -> Iterator[Any]:
        kind = type(value)
        if kind in (int, float):
            yield from (kind(mark) for mark in marks)
        if kind in (list, str) and value:
            lengths = (mark for mark in marks if type(mark) is int and 0 <= mark <= MAX_LENGTH)
            yield from ((value * length)[:length] for length in lengths)
        for digits in islice(re.finditer(r"[0-9]+", value), MAX_NUMBERS_IN_A_TEXT) if kind is str else ():
            width = len(digits[0]) * digits[0].startswith("0")
            numbers = (f"{mark:0{width}}" for mark in marks if type(mark) is int and mark >= 0)
            yield from (value[: digits.start()] + number + value[digits.end() :] for number in numbers)
        if kind in (list, tuple) and value:
            paths = [inner for inner, _ in children(path, value)]
            for at in range(len(value)) if len(set(paths)) > 1 else [self._dice.below(len(value))]:
                news = self._moved(value[at], paths[at], marks)
                yield from (kind([*value[:at], new, *value[at + 1 :]]) for new in news)

    def _changed(self, value: Any, path: str) -> Any:
        dice, place, kind = self._dice, self._stock.places[path], type(value)
        if place.values and (dice.random() < 0.1 or (kind is int and place.only_numbers and dice.random() < 0.9)):
            return dice.choice(place.values)
        if kind is int:
            return self._scalars.integer(value, place)
        if kind is float:
            return self._scalars.decimal(value, place)
        if kind is str:
            return self._scalars.text(value, place)
        if kind is bool:
            return not value
        if kind is dict:
            return self._mapping(value, path)
        if kind is tuple and value and (place.only_lengths or dice.random() < 0.7):
            return self._record(value, path)
        if kind in (list, tuple, set, frozenset):
            return _rebuilt(kind, self._sequence(members(value), path), value)
        return dice.choice(place.values or [value])

    def _record(self, fields: Values, path: str) -> Values:
        dice = self._dice
        paths, changed = [inner for inner, _ in children(path, fields)], list(fields)
        at, other = dice.below(len(fields)), dice.below(len(fields))
        is_alike = at != other and type(fields[at]) is type(fields[other])
        match dice.below(12):
            case 0 if is_alike:
                changed[at], changed[other] = fields[other], fields[at]
            case 1 if is_alike:
                changed[at] = fields[other]
            case 2 if is_alike:
                changed[at] = self._changed(fields[other], paths[at])
            case 3 if all(type(field) is int for field in fields):
                factor, shift = dice.choice(((2, 0), (3, 0), (-1, 0), (1, dice.between(-5, 5))))
                changed = [field * factor + shift for field in fields]
            case _:
                changed[at] = self._changed(fields[at], paths[at])
        return tuple(self._in_step(fields, changed, at) if dice.random() < 0.8 else changed)

    def _in_step(self, before: Values, after: list[Any], at: int) -> list[Any]:
        """Whatever had the length of the changed field, or gave it, still does."""
        old, new = before[at], after[at]
        if type(old) not in (list, str) or type(new) is not type(old) or len(old) == len(new):
            return after
        for other, field in enumerate(after):
            if type(field) is int and field == len(old):
                after[other] = len(new)
            elif other != at and type(field) is type(old) and field and len(field) == len(old):
                after[other] = (field * len(new))[: len(new)]
        return after

    def _item(self, items: list[Any], path: str) -> Any:
        dice, known = self._dice, self._stock.places[f"{path}[]"].values
        item = dice.choice(dice.choice((items, known)) or items or known or [0])
        return self._changed(item, f"{path}[]") if dice.random() < 0.6 else item

    def _sequence(self, items: list[Any], path: str) -> list[Any]:
        dice, pick = self._dice, self._dice.choice
        if items and all(type(row) is list and len(row) == len(items[0]) > 0 for row in items) and dice.random() < 0.4:
            return self._grid([row[:] for row in items], path)
        at, other = sorted(dice.below(len(items) or 1) for _ in range(2))
        match dice.below(20) if items else pick((0, 12)):
            case 0 | 1:
                items.insert(pick((0, at, len(items))), self._item(items, path))
            case 2:
                del items[pick((0, at, -1))]
            case 3:
                items.insert(pick((at, other + 1)), items[pick((at, other))])
            case 4:
                items[at], items[other] = items[other], items[at]
            case 5:
                items = _ordered(items)[:: pick((1, 1, -1))]
            case 6:
                items = pick((items[::-1], items[at:] + items[:at], dice.shuffled(items)))
            case 7:
                items = pick((items[at : other + 1], items[:at], items[at:], items[:1], items[:2]))
            case 8:
                items = pick((items[: at + 1] + items[at::-1], items[:at] + items[at::-1], items * 2))
            case 9:
                seen = pick(self._stock.places[path].values or [items])
                items = items[: at + 1] + (members(seen)[at:] if isinstance(seen, list | tuple | set) else [])
            case 10:
                items = [self._changed(item, f"{path}[]") if dice.random() < 0.7 else item for item in items]
            case 11 | 12:
                few = [self._item(items, path) for _ in range(pick((1, 2, 3, 4, 8)))]
                items = dice.choices(few, k=pick((1, 2, 3, 4, 5, 6, 8, dice.between(1, 16))))
            case 13 if all(map(is_modest, items)):
                factor, shift = pick(((-1, 0), (-1, 0), (2, 0), (1, -items[at]), (1, dice.between(-10, 10))))
                items = [item * factor + shift + 0 for item in items]
            case 14 if type(items[0]) is int:
                start, length = pick((0, 1, 1, -3)), dice.between(1, 9)
                span = range(start, start + length)
                items = pick((dice.shuffled(span), dice.choices(span, k=dice.between(2, 9))))
            case _:
                at = pick((0, at, other, -1))
                items[at] = self._changed(items[at], f"{path}[]")
        return items[:MAX_ITEMS]

    def _grid(self, rows: list[list[Any]], path: str) -> list[list[Any]]:
        dice = self._dice
        height, width = len(rows), len(rows[0])
        cells, column = [cell for row in rows for cell in row], dice.below(width)
        match dice.below(5):
            case 0:
                return [[*row[:column], self._item(cells, f"{path}[]"), *row[column:]] for row in rows]
            case 1:
                return [row[:column] + row[column + 1 :] for row in rows]
            case 2:
                return [list(line) for line in zip(*rows, strict=True)]
            case 3:
                cells = dice.shuffled(cells)
            case _:
                height = width = dice.between(1, 4)
                cells = dice.choices(cells, k=height * width)
        return [cells[at * width : (at + 1) * width] for at in range(height)]

    def _mapping(self, mapping: dict[Any, Any], path: str) -> dict[Any, Any]:
        dice, pairs = self._dice, list(mapping.items())
        keys, values = (self._stock.places[inner].values for inner in (f"{path}{{}}", f"{path}:"))
        at = dice.below(len(pairs) or 1)
        match dice.below(6) if pairs else 0:
            case 0 | 1 if keys:
                pairs.insert(dice.between(0, len(pairs)), (dice.choice(keys), dice.choice(values)))
            case 2:
                del pairs[at]
            case 3:
                pairs = dice.shuffled(pairs)
            case 4:
                pairs[at] = self._changed(pairs[at][0], f"{path}{{}}"), pairs[at][1]
            case 5:
                pairs[at] = pairs[at][0], self._changed(pairs[at][1], f"{path}:")
        return dict(_rebuilt(dict, pairs, mapping))


def corners(values: Values) -> Iterator[Values]:
    """Several arguments at their least at once, which changes of one at a time seldom reach."""

    def least(value: Any) -> list[Any]:
        if type(value) in (int, float):
            return [type(value)(number) for number in (0, 1, 2, -1)]
        return [value[:0], value[:1]] if type(value) in (list, str) else []

    return islice(product(*([*least(value), value] for value in values)), MAX_COMBINATIONS)


def reordered(values: Values) -> list[Values]:
    """With its lists rising, and falling; or reversed, if they have no order."""
    both = (tuple(_ordered(value)[::step] if type(value) is list else value for value in values) for step in (1, -1))
    return [each for each in both if each != values]


def _rebuilt(kind: type, items: list[Any], otherwise: Any) -> Any:
    try:
        return kind(items)
    except TypeError:  # an item that cannot be hashed
        return otherwise


def _ordered(items: list[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return items


def _scalars_in(values: Values) -> list[Any]:
    found, pending = [], list(values)
    for value in pending:
        if type(value) in (int, float, str):
            found.append(value)
        if type(value) in (list, tuple, str):
            found.append(len(value))
            pending += value[:MAX_NEARBY] if type(value) is not str and len(pending) < MAX_NEARBY else ()
    return found
