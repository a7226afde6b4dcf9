"""Would-be cases for a module: a call, or an object and some calls on it, made by varying those of its tests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from keyvet._guest.project.calls import HOLE, NAME, THIS
from keyvet._judge.values import as_literal
from keyvet._search.dice import Dice
from keyvet._search.inputs import Values
from keyvet._search.proposals import Proposer, corners
from keyvet._search.shrinking import simpler
from keyvet._search.stock import Stock, children

MOST_CALLS, MOST_CHARACTERS, MOST_NEAR_A_SEED = 7, 200, 60
# A number this many times the greatest that the tests or the module have is no case that a person would write.
NUMBER_MARGIN, LEAST_NUMBER_BOUND = 10, 100


class Call(NamedTuple):
    template: str
    values: Values


class Probe(NamedTuple):
    """Where there are several calls, the first makes an object of the class `owner`. The last gives the result."""

    owner: str
    calls: tuple[Call, ...]

    def lines(self, spell: Callable[[str], str], this: str = "this") -> list[str]:
        """`spell` says how to write one of the module's names."""
        lines = [_filled(call, spell, this) for call in self.calls]
        return [f"{this} = {lines[0]}", *lines[1:]] if len(lines) > 1 else lines

    @property
    def text(self) -> str:
        return "\n".join(self.lines(str))

    @property
    def names(self) -> list[str]:
        return [name for call in self.calls for name in call.template.split(NAME)[1::2]]

    @property
    def gives_a_result(self) -> bool:
        last = self.calls[-1].template
        return not last.startswith("del ") and not (last.startswith(f"{THIS}[") and "] = " in last)


class Prospector:
    def __init__(self, seeds: Sequence[Probe], module_text: str, dice: Dice) -> None:
        self.parents: defaultdict[tuple[str, str], list[Probe]] = defaultdict(list)
        self._dice = dice
        self._seen: set[str] = set()
        self._methods: defaultdict[str, list[Call]] = defaultdict(list)
        given: defaultdict[str, list[Values]] = defaultdict(list)
        for seed in seeds:
            self.build_on(seed)
            self._methods[seed.owner] += seed.calls[1:][-1:]
            for call in seed.calls:
                given[call.template].append(call.values)
        constants = Stock((), [module_text])
        numbers = [*constants.numbers, *(n for each in given.values() for values in each for n in _numbers_in(values))]
        self._bound = NUMBER_MARGIN * max([LEAST_NUMBER_BOUND, *map(abs, numbers)])
        self._proposers = {}
        for template, values in given.items():
            stock = Stock(values, ())
            stock.numbers, stock.texts = constants.numbers, constants.texts
            self._proposers[template] = Proposer(stock, dice)
        self._seeds = seeds

    def build_on(self, probe: Probe) -> None:
        self.parents[probe.owner, probe.calls[-1].template].append(probe)

    def openings(self, most: int) -> list[Probe]:
        """The seeds, and the shortest of each kind at its corners and at the module's constants."""
        shortest = [min(probes, key=size_of) for probes in self.parents.values()]
        near = [each for probe in shortest for each in self._dice.shuffled([*self._near(probe)])[:MOST_NEAR_A_SEED]]
        return self.fresh([*shortest, *self._dice.shuffled([*self._seeds, *near])], most)

    def varied(self, count: int) -> list[Probe]:
        kinds = [*self.parents.values()]
        tries = (self._changed(self._dice.choice(self._dice.choice(kinds))) for _ in range(3 * count if kinds else 0))
        return self.fresh(tries, count)

    def fresh(self, probes: Iterable[Probe], most: int) -> list[Probe]:
        return list(islice(filter(self._is_new_and_fit, probes), most))

    def _is_new_and_fit(self, probe: Probe) -> bool:
        values = tuple(call.values for call in probe.calls)
        if as_literal(values) is None or any(abs(number) > self._bound for number in _numbers_in(values)):
            return False
        is_new = (text := probe.text) not in self._seen
        self._seen.add(text)
        return is_new and probe.gives_a_result and len(text) <= MOST_CHARACTERS

    def _near(self, probe: Probe) -> Iterator[Probe]:
        for at, call in list(enumerate(probe.calls))[:: max(1, len(probe.calls) - 1)]:
            others = (*islice(corners(call.values), 100), *self._proposers[call.template].at_boundaries(call.values))
            yield from (_with_values(probe, at, values) for values in others)

    def _changed(self, probe: Probe) -> Probe:
        dice, calls, methods = self._dice, [*probe.calls], self._methods[probe.owner]
        if methods and dice.random() < 0.4:
            if len(calls) > 2 and (len(calls) >= MOST_CALLS or dice.random() < 0.3):
                del calls[dice.between(1, len(calls) - 2)]
            calls.insert(dice.choice((len(calls), dice.between(1, len(calls)))), dice.choice(methods))
            probe = Probe(probe.owner, tuple(calls))
            if dice.random() < 0.5:
                return probe
        at = dice.choice([at for at, call in enumerate(calls) if call.values] or [0])
        return _with_values(probe, at, self._proposers[calls[at].template].varied(calls[at].values))


def simpler_probes(probe: Probe) -> Iterator[Probe]:
    calls = probe.calls
    yield from (Probe(probe.owner, calls[:at] + calls[at + 1 :]) for at in range(1, len(calls) - 1))
    for at, call in enumerate(calls):
        yield from (
            _with_values(probe, at, values) for values in simpler(call.values) if len(values) == len(call.values)
        )


def size_of(probe: Probe) -> tuple[int, str]:
    """Escapes and letters outside ASCII make a case harder to read."""
    text = probe.text
    return len(ascii(text)) + 10 * len(probe.calls), text


def _with_values(probe: Probe, at: int, values: Values) -> Probe:
    call = Call(probe.calls[at].template, values)
    return Probe(probe.owner, (*probe.calls[:at], call, *probe.calls[at + 1 :]))


def _filled(call: Call, spell: Callable[[str], str], this: str) -> str:
    pieces = call.template.replace(THIS, this).split(NAME)
    first, *rest = "".join(spell(piece) if at % 2 else piece for at, piece in enumerate(pieces)).split(HOLE)
    return first + "".join(
        f"{as_literal(value, chr(34))}{after}" for value, after in zip(call.values, rest, strict=True)
    )


def _numbers_in(value: Any) -> Iterator[float]:
    if type(value) in (int, float):
        yield value
    for _, inner in children("", value):
        yield from _numbers_in(inner)
