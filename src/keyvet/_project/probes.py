"""Would-be cases for a module: a call, or an object and some calls on it, made by varying those of its tests."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from keyvet._generation.dictionary import ValueDictionary, children
from keyvet._generation.inputs import Values
from keyvet._generation.mutator import InputMutator, corners
from keyvet._generation.shrinking import simpler
from keyvet._generation.stable_random import StableRandom
from keyvet._languages.python.repair.values import as_literal
from keyvet._project.guest.calls import HOLE, NAME, THIS
from keyvet._project.in_project import constants_by_function

MAX_CALLS, MAX_CHARACTERS, MAX_CORNERS = 7, 200, 100
# A number this many times the greatest that the tests or the module have is no case that a person would write.
NUMBER_MARGIN, MIN_NUMBER_BOUND = 10, 100
# What makes a case hard to read, as so many more characters.
COST_OF_A_CALL, COST_OF_A_MADE_UP_TEXT, COST_OF_A_SIGN = 10, 20, 5
# They index tables, and have every length and every last digit.
_ROUND_NUMBERS = (*range(13), *(10**power for power in range(2, 10)))
_OTHER_TYPES = (None, "text", 3, 2.5, [1, 2], b"text", {"a": 1})
_OPTION = re.compile(rf"(, )?(\w+)={HOLE}")
_CALLEE = re.compile(rf"(\w+){NAME}?\(")
_SIGNS = re.compile(r"\W{1,2}")
_WORDS = re.compile(r"[\w .%-]{0,30}")


class Call(NamedTuple):
    template: str
    values: Values


class Probe(NamedTuple):
    """Where there are several calls, the first makes an object of the class `owner`. The last gives the result."""

    owner: str
    calls: tuple[Call, ...]

    def lines(self, spell: Callable[[str], str], this: str = "this", quote: str = '"') -> list[str]:
        """`spell` says how to write one of the module's names."""
        lines = [_filled(call, spell, this, quote) for call in self.calls]
        return [f"{this} = {lines[0]}", *lines[1:]] if len(lines) > 1 else lines

    @property
    def text(self) -> str:
        return "\n".join(self.lines(str))

    @property
    def gives_a_result(self) -> bool:
        last = self.calls[-1].template
        return not last.startswith("del ") and not (last.startswith(f"{THIS}[") and "] = " in last)


class Prospector:
    """It never looks at the mutants, so a second search makes the same calls and has nothing to add."""

    def __init__(self, seeds: Sequence[Probe], module_text: str, dice: StableRandom) -> None:
        self._seeds = seeds
        self._dice = dice
        self._seen: set[str] = set()
        self._parents: defaultdict[tuple[str, str], list[Probe]] = defaultdict(list)
        self._methods: defaultdict[str, dict[str, list[Call]]] = defaultdict(dict)
        self._given: defaultdict[str, list[Values]] = defaultdict(list)
        self._options: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._proposers: dict[str, InputMutator] = {}
        for seed in seeds:
            for call in seed.calls[1:][-1:]:
                self._methods[seed.owner].setdefault(call.template, []).append(call)
            for call in seed.calls:
                self._given[call.template].append(call.values)
        self._constants, self._by_function = ValueDictionary((), [module_text]), constants_by_function(module_text)
        known = [*self._constants.numbers, *self._constants.texts, *_scalars_in([*self._given.values()])]
        self._bound = NUMBER_MARGIN * max([MIN_NUMBER_BOUND, *(abs(n) for n in known if not isinstance(n, str))])
        self._known_texts = {"", *(each for each in known if type(each) is str)}

    def build_on(self, probe: Probe) -> None:
        self._parents[probe.owner, probe.calls[-1].template].append(probe)
        last = probe.calls[-1]
        for at, option in _options_of(last):
            self._options[_callee_of(last)].setdefault(option[2], last.values[at])

    def seeds(self, most: int) -> list[Probe]:
        """Some of each kind."""
        kinds: defaultdict[tuple[str, str], list[Probe]] = defaultdict(list)
        for seed in self._dice.shuffled(self._seeds):
            kinds[seed.owner, seed.calls[-1].template].append(seed)
        return self.fresh(_in_turn(kinds.values()), most)

    def openings(self, most: int) -> list[Probe]:
        """The simplest of each kind at its corners, and at the module's constants."""
        return self.fresh(_in_turn(map(self._near, self._simplest())), most)

    def misfits(self, most: int) -> list[Probe]:
        """With an argument of another type, which is how guards are reached."""
        return self.fresh(_in_turn(map(_with_other_types, self._simplest())), most)

    def varied(self, count: int) -> list[Probe]:
        """A kind of call that has gone more ways through the module has more left to show."""
        kinds = [each for each in self._parents.values() for _ in range(len(each).bit_length())]
        tries = (self._changed(self._dice.choice(self._dice.choice(kinds))) for _ in range(4 * count if kinds else 0))
        return self.fresh(tries, count)

    def cost_of(self, probe: Probe) -> tuple[int, str]:
        """A text that the tests or the module have reads better than one that was made up, however short."""
        text, values = probe.text, [call.values for call in probe.calls]
        texts = [each for each in _scalars_in(values) if type(each) is str]
        made_up = [each for each in texts if each not in self._known_texts]
        signs = sum(not (each.isascii() and each.isalnum()) and each != " " for each in "".join(made_up))
        cost = len(text) + COST_OF_A_CALL * len(probe.calls) + COST_OF_A_MADE_UP_TEXT * len(made_up)
        return cost + COST_OF_A_SIGN * signs, text

    def fresh(self, probes: Iterable[Probe], most: int) -> list[Probe]:
        return list(islice(filter(self._is_new_and_fit, probes), most))

    def _is_new_and_fit(self, probe: Probe) -> bool:
        values = tuple(call.values for call in probe.calls)
        numbers = (each for each in _scalars_in(values) if type(each) in (int, float))
        if as_literal(values) is None or any(abs(number) > self._bound for number in numbers):
            return False
        is_new = (text := probe.text) not in self._seen
        self._seen.add(text)
        return is_new and probe.gives_a_result and len(text) <= MAX_CHARACTERS

    def _simplest(self) -> list[Probe]:
        """Of each kind and types of arguments; and of those with something in every argument, where there are any."""
        found: dict[object, Probe] = {}
        for kind, probes in self._parents.items():
            for probe in sorted(probes, key=lambda each: (not all(each.calls[-1].values), self.cost_of(each))):
                found.setdefault((kind, *map(type, probe.calls[-1].values[:1])), probe)
        return [*found.values()]

    def _proposer(self, call: Call) -> InputMutator:
        if call.template not in self._proposers:
            stock = ValueDictionary(self._given.get(call.template, [call.values]), ())
            stock.numbers, stock.texts = self._constants.numbers, self._constants.texts
            self._proposers[call.template] = InputMutator(stock, self._dice)
        return self._proposers[call.template]

    def _near(self, probe: Probe) -> Iterator[Probe]:
        ways: list[list[Probe]] = []
        for at, call in _ends_of(probe):
            bounds = self._dice.shuffled(self._proposer(call).at_boundaries(call.values))
            least = self._dice.shuffled([*islice(corners(call.values), MAX_CORNERS)])
            kinds = (self._at_constants(call), _at_round_numbers(call.values), least, bounds)
            ways += ([_with_values(probe, at, values) for values in each] for each in kinds)
        return _in_turn(ways)

    def _at_constants(self, call: Call) -> list[Values]:
        """With one argument at a constant of its kind that the function reads, or for a number just beside it."""
        found: list[Values] = []
        for constant in self._by_function.get(_callee_of(call), ()):
            for at, old in enumerate(call.values):
                news: list[Any] = [not old] if type(old) is bool else []
                if type(old) is str and type(constant) is str:
                    news = [constant] * bool(_WORDS.fullmatch(constant))
                    news += [constant + old, old + constant] * bool(_SIGNS.fullmatch(constant))
                elif type(old) in (int, float) and isinstance(constant, int | float):
                    news = [constant + step for step in (0, -1, 1)]
                found += ((*call.values[:at], new, *call.values[at + 1 :]) for new in news)
        return found

    def _changed(self, probe: Probe) -> Probe:
        dice, calls, methods = self._dice, [*probe.calls], [*self._methods[probe.owner].values()]
        if methods and dice.random() < 0.4:
            for _ in range(dice.choice((1, 1, 2, 3))):
                if len(calls) > 2 and (len(calls) >= MAX_CALLS or dice.random() < 0.2):
                    del calls[dice.between(1, len(calls) - 2)]
                calls.insert(dice.choice((len(calls), dice.between(1, len(calls)))), dice.choice(dice.choice(methods)))
            if dice.random() < 0.5:
                return Probe(probe.owner, tuple(calls))
        if dice.random() < 0.15:
            calls[-1] = self._with_an_option(calls[-1])
        at = dice.choice([at for at, call in enumerate(calls) if call.values] or [0])
        constants = self._at_constants(calls[at]) if dice.random() < 0.25 else []
        values = dice.choice(constants) if constants else self._proposer(calls[at]).varied(calls[at].values)
        return _with_values(Probe(probe.owner, tuple(calls)), at, values)

    def _with_an_option(self, call: Call) -> Call:
        """Options that the tests only give apart may matter together."""
        others = [pair for pair in self._options[_callee_of(call)].items() if f"{pair[0]}=" not in call.template]
        if not others or not call.template.endswith(")"):
            return call
        (name, value), start = self._dice.choice(others), call.template[:-1]
        return Call(f"{start}{'' if start.endswith('(') else ', '}{name}={HOLE})", (*call.values, value))


def simpler_probes(probe: Probe) -> Iterator[Probe]:
    calls = probe.calls
    yield from (Probe(probe.owner, calls[:at] + calls[at + 1 :]) for at in range(1, len(calls) - 1))
    for at, call in enumerate(calls):
        for place, option in _options_of(call):
            template = (call.template[: option.start()] + call.template[option.end() :]).replace("(, ", "(")
            yield _with_call(probe, at, Call(template, call.values[:place] + call.values[place + 1 :]))
    yield from _in_turn(
        [_with_values(probe, at, values) for values in simpler(call.values) if len(values) == len(call.values)]
        for at, call in enumerate(calls)
    )


def _at_round_numbers(values: Values) -> list[Values]:
    places = [at for at, old in enumerate(values) if type(old) is int]
    return [(*values[:at], number, *values[at + 1 :]) for at in places for number in _ROUND_NUMBERS]


def _with_other_types(probe: Probe) -> Iterator[Probe]:
    for other in _OTHER_TYPES:
        for at, call in _ends_of(probe):
            places = (place for place, old in enumerate(call.values) if type(old) is not type(other))
            yield from (_with_values(probe, at, (*call.values[:p], other, *call.values[p + 1 :])) for p in places)


def _ends_of(probe: Probe) -> list[tuple[int, Call]]:
    """Its last call, and the one that makes its object."""
    return [(at, probe.calls[at]) for at in dict.fromkeys((len(probe.calls) - 1, 0))]


def _in_turn(groups: Iterable[Iterable[Probe]]) -> Iterator[Probe]:
    return (probe for turn in zip_longest(*groups) for probe in turn if probe)


def _callee_of(call: Call) -> str:
    return found[1] if (found := _CALLEE.search(call.template)) else ""


def _options_of(call: Call) -> list[tuple[int, re.Match[str]]]:
    """The arguments that it gives by name, each with the place of its value."""
    return [(call.template.count(HOLE, 0, found.start()), found) for found in _OPTION.finditer(call.template)]


def _with_call(probe: Probe, at: int, call: Call) -> Probe:
    return Probe(probe.owner, (*probe.calls[:at], call, *probe.calls[at + 1 :]))


def _with_values(probe: Probe, at: int, values: Values) -> Probe:
    return _with_call(probe, at, Call(probe.calls[at].template, values))


def _filled(call: Call, spell: Callable[[str], str], this: str, quote: str) -> str:
    pieces = call.template.replace(THIS, this).split(NAME)
    first, *rest = "".join(spell(piece) if at % 2 else piece for at, piece in enumerate(pieces)).split(HOLE)
    return first + "".join(f"{as_literal(value, quote)}{after}" for value, after in zip(call.values, rest, strict=True))


def _scalars_in(value: Any) -> Iterator[Any]:
    if type(value) in (int, float, str):
        yield value
    for _, inner in children("", value):
        yield from _scalars_in(inner)
