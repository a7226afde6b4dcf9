"""The input mutator, which makes new inputs from old ones by their types and structure.

A change starts at the whole input and picks its way down: a field of a record, an item of a list, and at last a number
or a text. At each level it may instead change the container itself, as by sorting, cutting or repeating it. A new
input is only a guess. Whether it is valid is decided afterwards, by its features or by the task's contract.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from typing import Any

from keyvet._generation.dictionary import ValueDictionary, children, field_paths
from keyvet._generation.inputs import members
from keyvet._generation.invocations import Invocation, Values, is_scenario, over_arguments
from keyvet._generation.scalar_mutator import ScalarMutator, is_modest
from keyvet._generation.stable_random import StableRandom
from keyvet._generation.trees import Tree, mutate_tree

# How many changes are made at once. Most bugs lie one step from a known input.
CHANGE_COUNTS = (1, 1, 1, 1, 2, 2, 3, 5)
# The longest list that a random change makes, and the longest list or text that is made to match a constant.
MAX_ITEMS = 40
MAX_LENGTH = 260
MAX_COMBINATIONS = 1000
MAX_INVOCATIONS = 16
MAX_NUMBERS_IN_A_TEXT = 4


class InputMutator:
    """Makes variations of an input, from the values in a dictionary. It never changes the input that it is given."""

    def __init__(self, dictionary: ValueDictionary, rng: StableRandom) -> None:
        self._dictionary = dictionary
        self._rng = rng
        self._scalars = ScalarMutator(dictionary, rng)

    def mutate(self, values: Values) -> Values:
        """The input after one random change, or a few."""
        if not values:
            return values
        self._scalars.whole = values
        has_invocations = is_scenario(values)
        for _ in range(self._rng.choice(CHANGE_COUNTS)):
            values = self._mutate_scenario(values) if has_invocations else self._mutate_record(values, "")
        return values

    def at_boundaries(self, values: Values) -> list[Values]:
        """Versions of the input with one number, or one length, at each constant of the programs and on either side."""
        boundaries = []
        for constant in filter(is_modest, self._dictionary.numbers):
            boundaries += [constant + step for step in (0, 1, -1)]
        return list(over_arguments(values, partial(self._moved_to, list(dict.fromkeys(boundaries)))))

    def _moved_to(self, boundaries: list[Any], value: Any, path: str) -> Iterator[Any]:
        kind = type(value)
        if kind in (int, float):
            yield from map(kind, boundaries)
        if kind not in (list, tuple, str) or not value:
            return
        naturals = [number for number in boundaries if type(number) is int and number >= 0]
        if kind is not tuple:
            yield from ((value * length)[:length] for length in naturals if length <= MAX_LENGTH)
        if kind is str:
            yield from _with_numbers_replaced(value, naturals)
            return
        paths = [inner for inner, _ in children(path, value)]
        # Each field of a record is moved, but only one item of a sequence.
        is_record = len(set(paths)) > 1
        indexes = range(len(value)) if is_record else [self._rng.below(len(value))]
        for index in indexes:
            for new in self._moved_to(boundaries, value[index], paths[index]):
                yield kind([*value[:index], new, *value[index + 1 :]])

    def _mutate_value(self, value: Any, path: str) -> Any:
        rng = self._rng
        place = self._dictionary.places[path]
        kind = type(value)
        # Now and then a value that was seen here is used again, and nearly always if the place allows only a few.
        if place.values and (rng.random() < 0.1 or (kind is int and place.only_numbers and rng.random() < 0.9)):
            return rng.choice(place.values)
        if kind is int:
            return self._scalars.integer(value, place)
        if kind is float:
            return self._scalars.decimal(value, place)
        if kind is str:
            return self._scalars.text(value, place)
        if kind is list:
            return self._mutate_sequence(value.copy(), path)
        if kind is bool:
            return not value
        if kind is Tree:
            return mutate_tree(value, partial(self._new_item, value.values(), path), rng)
        if kind is dict:
            return self._mutate_mapping(value, path)
        if kind is tuple and value and (place.only_lengths or rng.random() < 0.7):
            return self._mutate_record(value, path)
        if kind in (tuple, set, frozenset):
            return _build_or_keep(kind, self._mutate_sequence(members(value), path), value)
        return rng.choice(place.values or [value])

    def _mutate_scenario(self, scenario: Values) -> Values:
        """Change one invocation's arguments, or the calls that follow the making of an object."""
        rng = self._rng
        first, *calls = scenario
        alike = [each for each in self._dictionary.places[""].values if each[0].path == first.path]
        known = [call for each in alike for call in each[1:]]
        at = rng.below(len(calls) + 1)
        match rng.below(10) if known else 9:
            case 0 | 1 | 2:
                calls.insert(at, self._new_call(known, calls))
            case 3 if calls:
                del calls[at - 1]
            case 4 if calls:
                calls.insert(at, rng.choice(calls))
            case 5:
                calls = calls[:at] + list(rng.choice(alike)[1:])
            case 6 | 7:
                calls = calls[: rng.choice((0, at))]
                for _ in range(rng.between(2, 10)):
                    calls.append(self._new_call(known, calls))
            case _:
                changed = [first, *calls]
                if changed[at].arguments:
                    arguments = self._mutate_record(changed[at].arguments, changed[at].path)
                    changed[at] = changed[at].with_arguments(arguments)
                return tuple(changed)
        # Reading one thing twice in a row shows nothing more.
        calls = [
            call
            for at, call in enumerate(calls)
            if call.template.endswith("({})") or call not in calls[at + 1 : at + 2]
        ]
        return first, *calls[:MAX_INVOCATIONS]

    def _new_call(self, known: list[Invocation], earlier: list[Invocation]) -> Invocation:
        """A call like a known one. It often takes its first argument from an earlier call, as a key is used again."""
        rng = self._rng
        call = rng.choice(known)
        if not call.arguments:
            return call
        firsts = [each.arguments[0] for each in earlier if each.arguments]
        fitting = [each for each in firsts if type(each) is type(call.arguments[0])]
        way = rng.below(5)
        if way < 2 and fitting:
            return call.with_arguments((rng.choice(fitting), *call.arguments[1:]))
        return call.with_arguments(self._mutate_record(call.arguments, call.path)) if way == 2 else call

    def _mutate_record(self, fields: Values, path: str) -> Values:
        rng = self._rng
        paths = field_paths(path, len(fields))
        changed = list(fields)
        index = rng.below(len(fields))
        other = rng.below(len(fields))
        is_alike = index != other and type(fields[index]) is type(fields[other])
        match rng.below(12):
            case 0 if is_alike:
                changed[index], changed[other] = fields[other], fields[index]
            case 1 if is_alike:
                changed[index] = fields[other]
            case 2 if is_alike:
                changed[index] = self._mutate_value(fields[other], paths[index])
            case 3 if all(type(field) is int for field in fields):
                factor, shift = rng.choice(((2, 0), (3, 0), (-1, 0), (1, rng.between(-5, 5))))
                changed = [field * factor + shift for field in fields]
            case _:
                changed[index] = self._mutate_value(fields[index], paths[index])
        if rng.random() < 0.8 and len(fields) > 1:
            _keep_lengths_in_step(changed, index, old=fields[index])
        return tuple(changed)

    def _new_item(self, items: list[Any], path: str) -> Any:
        """An item for the sequence at `path`: one of its own or one that was seen there, and usually changed."""
        rng = self._rng
        known = self._dictionary.places[f"{path}[]"].values
        source = rng.choice((items, known))
        item = rng.choice(source or items or known or [0])
        if rng.random() < 0.6:
            return self._mutate_value(item, f"{path}[]")
        return item

    def _mutate_sequence(self, items: list[Any], path: str) -> list[Any]:
        rng = self._rng
        pick = rng.choice
        if _is_grid(items) and rng.random() < 0.4:
            return self._mutate_grid([row[:] for row in items], path)
        index, other = rng.below(len(items) or 1), rng.below(len(items) or 1)
        if other < index:
            index, other = other, index
        # An empty sequence can only gain items.
        change = rng.below(20) if items else pick((0, 12))
        match change:
            case 0 | 1:
                items.insert(pick((0, index, len(items))), self._new_item(items, path))
            case 2:
                del items[pick((0, index, -1))]
            case 3:
                items.insert(pick((index, other + 1)), items[pick((index, other))])
            case 4:
                items[index], items[other] = items[other], items[index]
            case 5:
                items = _sorted_if_possible(items)[:: pick((1, 1, -1))]
            case 6:
                items = pick((items[::-1], items[index:] + items[:index], rng.shuffled(items)))
            case 7:
                items = pick((items[index : other + 1], items[:index], items[index:], items[:1], items[:2]))
            case 8:  # mirrored or doubled
                items = pick((items[: index + 1] + items[index::-1], items[:index] + items[index::-1], items * 2))
            case 9:  # spliced with another that was seen here
                seen = pick(self._dictionary.places[path].values or [items])
                items = items[: index + 1]
                if isinstance(seen, list | tuple | set):
                    items += members(seen)[index:]
            case 10:
                items = [self._mutate_value(item, f"{path}[]") if rng.random() < 0.7 else item for item in items]
            case 11 | 12:  # a few items, repeated
                few = [self._new_item(items, path) for _ in range(pick((1, 2, 3, 4, 8)))]
                items = rng.choices(few, k=pick((1, 2, 3, 4, 5, 6, 8, rng.between(1, 16))))
            case 13 if all(map(is_modest, items)):  # scaled or shifted
                factor, shift = pick(((-1, 0), (-1, 0), (2, 0), (1, -items[index]), (1, rng.between(-10, 10))))
                items = [item * factor + shift + 0 for item in items]  # adding zero turns -0.0 into 0.0
            case 14 if type(items[0]) is int:  # from a small range
                start = pick((0, 1, 1, -3))
                span = range(start, start + rng.between(1, 9))
                items = pick((rng.shuffled(span), rng.choices(span, k=rng.between(2, 9))))
            case _:
                index = pick((0, index, other, -1))
                items[index] = self._mutate_value(items[index], f"{path}[]")
        return items[:MAX_ITEMS]

    def _mutate_grid(self, rows: list[list[Any]], path: str) -> list[list[Any]]:
        """Change a list of rows so that they all still have one length."""
        rng = self._rng
        height, width = len(rows), len(rows[0])
        cells = [cell for row in rows for cell in row]
        column = rng.below(width)
        match rng.below(5):
            case 0:
                return [[*row[:column], self._new_item(cells, f"{path}[]"), *row[column:]] for row in rows]
            case 1:
                return [row[:column] + row[column + 1 :] for row in rows]
            case 2:
                return [list(line) for line in zip(*rows, strict=True)]
            case 3:
                cells = rng.shuffled(cells)
            case _:
                height = width = rng.between(1, 4)
                cells = rng.choices(cells, k=height * width)
        return [cells[index * width : (index + 1) * width] for index in range(height)]

    def _mutate_mapping(self, mapping: dict[Any, Any], path: str) -> dict[Any, Any]:
        rng = self._rng
        pairs = list(mapping.items())
        keys = self._dictionary.places[f"{path}{{}}"].values
        values = self._dictionary.places[f"{path}:"].values
        index = rng.below(len(pairs) or 1)
        change = rng.below(6) if pairs else 0
        match change:
            case 0 | 1 if keys:
                pairs.insert(rng.between(0, len(pairs)), (rng.choice(keys), rng.choice(values)))
            case 2:
                del pairs[index]
            case 3:
                pairs = rng.shuffled(pairs)
            case 4:
                pairs[index] = self._mutate_value(pairs[index][0], f"{path}{{}}"), pairs[index][1]
            case 5:
                pairs[index] = pairs[index][0], self._mutate_value(pairs[index][1], f"{path}:")
        return dict(_build_or_keep(dict, pairs, mapping))


def corners(values: Values) -> Iterator[Values]:
    """Versions of the input with several arguments at their least, which changes of one at a time seldom reach."""

    def least(arguments: Values, _: str) -> Iterator[Values]:
        return product(*([*_least_values(value), value] for value in arguments))

    return islice(over_arguments(values, least), MAX_COMBINATIONS)


def reordered(values: Values) -> list[Values]:
    """Versions of the input with its lists rising, and falling. A list that has no order is only reversed."""

    def in_order(arguments: Values, _: str) -> Iterator[Values]:
        for step in (1, -1):
            yield tuple(_sorted_if_possible(value)[::step] if type(value) is list else value for value in arguments)

    return [version for version in over_arguments(values, in_order) if version != values]


def _least_values(value: Any) -> list[Any]:
    if type(value) in (int, float):
        return [type(value)(number) for number in (0, 1, 2, -1)]
    if type(value) in (list, str):
        return [value[:0], value[:1]]
    return []


def _with_numbers_replaced(text: str, numbers: list[int]) -> Iterator[str]:
    """The text with one of its first few numbers replaced by each of `numbers`, padded with zeros if that one was."""
    for digits in islice(re.finditer(r"[0-9]+", text), MAX_NUMBERS_IN_A_TEXT):
        width = len(digits[0]) if digits[0].startswith("0") else 0
        for number in numbers:
            yield text[: digits.start()] + str(number).zfill(width) + text[digits.end() :]


def _keep_lengths_in_step(fields: list[Any], changed: int, old: Any) -> None:
    """Mend the fields after one has changed its length, so that whatever had that length, or gave it, still does."""
    new = fields[changed]
    if type(old) not in (list, str) or type(new) is not type(old) or len(old) == len(new):
        return
    for index, field in enumerate(fields):
        if type(field) is int and field == len(old):
            fields[index] = len(new)
        elif index != changed and type(field) is type(old) and field and len(field) == len(old):
            fields[index] = (field * len(new))[: len(new)]


def _is_grid(items: list[Any]) -> bool:
    if not items or type(items[0]) is not list:
        return False
    return all(type(row) is list and len(row) == len(items[0]) > 0 for row in items)


def _build_or_keep(kind: type, items: list[Any], otherwise: Any) -> Any:
    try:
        return kind(items)
    except TypeError:  # an item that cannot be hashed
        return otherwise


def _sorted_if_possible(items: list[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return items
