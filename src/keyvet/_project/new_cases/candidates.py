"""Make candidate cases for a module by varying the calls of its tests.

A candidate is one call of a function, or a call that makes an object followed by some calls on it. Each call is a
template with holes for its values (see `guest/new_cases/recording.py`). Candidates are of one *kind* if their class and
their last template are the same, and the generator takes the kinds in turn, so that none uses up the budget.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product, zip_longest
from typing import Any, NamedTuple, TypeVar

from keyvet._generation.dictionary import ValueDictionary, children
from keyvet._generation.input_mutator import InputMutator, corners
from keyvet._generation.invocations import Values
from keyvet._generation.shrinking import simpler
from keyvet._generation.stable_random import StableRandom
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.programs.inspection import constants_in
from keyvet._languages.python.syntax import binds, is_inert, walk
from keyvet._languages.python.values import as_literal
from keyvet._project.guest.new_cases.recording import HOLE, NAME, THIS
from keyvet._project.plan import name_or_attribute, parse_module

MAX_CALLS = 7
MAX_CHARACTERS = 200
MAX_CORNERS = 100
# A number this many times the greatest that the tests or the module have is no case that a person would write.
NUMBER_MARGIN = 10
MIN_NUMBER_BOUND = 100
# What makes a case hard to read, as so many more characters.
COST_OF_A_CALL = 10
COST_OF_A_MADE_UP_TEXT = 25
COST_OF_A_SIGN = 5
# Numbers worth trying: they index small tables, and have every length and every last digit.
_ROUND_NUMBERS = (*range(13), *(10**power for power in range(2, 10)))
_OTHER_TYPES = (None, "text", 3, 2.5, [1, 2], b"text", {"a": 1})
_T = TypeVar("_T")
_OPTION = re.compile(rf"(, )?(\w+)={HOLE}")
_CALLEE = re.compile(rf"(\w+){NAME}?\(")
_SIGNS = re.compile(r"\W{1,2}")
_WORDS = re.compile(r"[\w .%-]{0,30}")


class CallTemplate(NamedTuple):
    """One call: its source with holes, and the values that fill them."""

    template: str
    values: Values


class CandidateCase(NamedTuple):
    """A would-be case. If there are several calls, the first makes an object of the class `owner`."""

    owner: str
    calls: tuple[CallTemplate, ...]

    def lines(self, qualify: Callable[[str], str], this: str = "this", quote: str = '"') -> list[str]:
        """Its source. `qualify` says how to write one of the module's names, and `this` is the name of its object."""
        lines = [_render(call, qualify, this, quote) for call in self.calls]
        if len(lines) > 1:
            lines[0] = f"{this} = {lines[0]}"
        return lines

    @property
    def last(self) -> CallTemplate:
        """The call whose result is checked."""
        return self.calls[-1]

    @property
    def kind(self) -> tuple[str, str]:
        return self.owner, self.last.template

    @property
    def text(self) -> str:
        return "\n".join(self.lines(str))

    @property
    def gives_a_result(self) -> bool:
        last = self.last.template
        return not last.startswith("del ") and not (last.startswith(f"{THIS}[") and "] = " in last)


class CandidateGenerator:
    """Makes candidates from seeds, and never the same one twice."""

    def __init__(self, seeds: Sequence[CandidateCase], module_text: str, rng: StableRandom) -> None:
        self._seeds = seeds
        self._rng = rng
        self._seen: set[str] = set()
        self._parents: defaultdict[tuple[str, str], list[CandidateCase]] = defaultdict(list)
        self._methods: defaultdict[str, dict[str, list[CallTemplate]]] = defaultdict(dict)
        self._given: defaultdict[str, list[Values]] = defaultdict(list)
        self._options: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._mutators: dict[str, InputMutator] = {}
        for seed in seeds:
            if len(seed.calls) > 1:
                self._methods[seed.owner].setdefault(seed.last.template, []).append(seed.last)
            for call in seed.calls:
                self._given[call.template].append(call.values)
        self._constants = ValueDictionary((), constants=constants_in(module_text))
        self._by_function = constants_by_function(module_text)
        known = [*self._constants.numbers, *self._constants.texts, *_scalars_in([*self._given.values()])]
        self._bound = NUMBER_MARGIN * max([MIN_NUMBER_BOUND, *(abs(n) for n in known if not isinstance(n, str))])
        self._known_texts = {each for each in known if type(each) is str and each}

    def add_parent(self, candidate: CandidateCase) -> None:
        """Let later candidates be made from this one."""
        self._parents[candidate.kind].append(candidate)
        last = candidate.last
        for index, option in _options_of(last):
            self._options[_callee_of(last)].setdefault(option[2], last.values[index])

    def seeds(self, limit: int) -> list[CandidateCase]:
        """Up to `limit` of the recorded calls, with some of each kind."""
        kinds: defaultdict[tuple[str, str], list[CandidateCase]] = defaultdict(list)
        for seed in self._rng.shuffled(self._seeds):
            kinds[seed.kind].append(seed)
        return self.take_new(interleave(kinds.values()), limit)

    def at_boundaries(self, limit: int) -> list[CandidateCase]:
        """The simplest parent of each kind, with its arguments at their boundaries and at the module's constants."""
        return self.take_new(interleave(map(self._boundary_variants, self._simplest())), limit)

    def with_wrong_types(self, limit: int) -> list[tuple[CandidateCase, type]]:
        """The simplest parents with an argument of another type, which is how guards are reached, and that type."""
        pairs = interleave(map(_with_other_types, self._simplest()))
        return list(islice((pair for pair in pairs if self._is_new_and_fit(pair[0])), limit))

    def varied(self, count: int) -> list[CandidateCase]:
        """Random variations of the parents."""
        # A kind that has taken more paths through the module has more left to show, so it is drawn more often.
        kinds = []
        for parents in self._parents.values():
            kinds += [parents] * len(parents).bit_length()
        if not kinds:
            return []
        tries = (self._mutate(self._rng.choice(self._rng.choice(kinds))) for _ in range(4 * count))
        return self.take_new(tries, count)

    def cost_of(self, candidate: CandidateCase) -> tuple[int, str]:
        """How hard a candidate is to read, with its text to break ties.

        A string that the tests or the module have reads better than one that was made up, however short.
        An empty one counts as made up.
        """
        text = candidate.text
        values = [call.values for call in candidate.calls]
        texts = [each for each in _scalars_in(values) if type(each) is str]
        made_up = [each for each in texts if each not in self._known_texts]
        signs = sum(not (each.isascii() and each.isalnum()) and each != " " for each in "".join(made_up))
        cost = len(text) + COST_OF_A_CALL * len(candidate.calls) + COST_OF_A_MADE_UP_TEXT * len(made_up)
        return cost + COST_OF_A_SIGN * signs, text

    def take_new(self, candidates: Iterable[CandidateCase], limit: int) -> list[CandidateCase]:
        """The first `limit` candidates that are new, and small and plain enough to be a test."""
        return list(islice(filter(self._is_new_and_fit, candidates), limit))

    def _is_new_and_fit(self, candidate: CandidateCase) -> bool:
        values = tuple(call.values for call in candidate.calls)
        numbers = (each for each in _scalars_in(values) if type(each) in (int, float))
        if as_literal(values) is None or any(abs(number) > self._bound for number in numbers):
            return False
        text = candidate.text
        is_new = text not in self._seen
        self._seen.add(text)
        return is_new and candidate.gives_a_result and len(text) <= MAX_CHARACTERS

    def _simplest(self) -> list[CandidateCase]:
        """The simplest parent for each kind and type of first argument. One with no empty argument comes first."""
        found: dict[object, CandidateCase] = {}
        for kind, candidates in self._parents.items():
            for candidate in sorted(candidates, key=lambda each: (not all(each.last.values), self.cost_of(each))):
                found.setdefault((kind, *map(type, candidate.last.values[:1])), candidate)
        return [*found.values()]

    def _mutator(self, call: CallTemplate) -> InputMutator:
        if call.template not in self._mutators:
            dictionary = ValueDictionary(self._given.get(call.template, [call.values]))
            dictionary.numbers, dictionary.texts = self._constants.numbers, self._constants.texts
            self._mutators[call.template] = InputMutator(dictionary, self._rng)
        return self._mutators[call.template]

    def _boundary_variants(self, candidate: CandidateCase) -> Iterator[CandidateCase]:
        groups: list[list[CandidateCase]] = []
        for index, call in _last_and_first_calls(candidate):
            bounds = self._rng.shuffled(self._mutator(call).at_boundaries(call.values))
            smallest = self._rng.shuffled([*islice(corners(call.values), MAX_CORNERS)])
            kinds = (self._at_constants(call), _at_round_numbers(call.values), smallest, bounds)
            groups += ([_with_values(candidate, index, values) for values in each] for each in kinds)
        return interleave(groups)

    def _at_constants(self, call: CallTemplate) -> list[Values]:
        """A call's values, with one at a time replaced by a value near a constant that the function reads."""
        found = []
        for constant in self._by_function.get(_callee_of(call), ()):
            for index, old in enumerate(call.values):
                found += [_replaced(call.values, index, new) for new in _near_constant(old, constant)]
        return found

    def _mutate(self, candidate: CandidateCase) -> CandidateCase:
        """Change a candidate at random: its method calls, its options, or the values of one call."""
        rng = self._rng
        calls = list(candidate.calls)
        methods = list(self._methods[candidate.owner].values())
        if methods and rng.random() < 0.4:
            self._insert_method_calls(calls, methods)
            if rng.random() < 0.5:
                return CandidateCase(candidate.owner, tuple(calls))
        if rng.random() < 0.15:
            calls[-1] = self._with_an_option(calls[-1])
        index = rng.choice([index for index, call in enumerate(calls) if call.values] or [0])
        call = calls[index]
        constants = []
        if rng.random() < 0.25:
            constants = self._at_constants(call)
        values = rng.choice(constants) if constants else self._mutator(call).mutate(call.values)
        return _with_values(CandidateCase(candidate.owner, tuple(calls)), index, values)

    def _insert_method_calls(self, calls: list[CallTemplate], methods: list[list[CallTemplate]]) -> None:
        rng = self._rng
        for _ in range(rng.choice((1, 1, 2, 3))):
            if len(calls) > 2 and (len(calls) >= MAX_CALLS or rng.random() < 0.2):
                del calls[rng.between(1, len(calls) - 2)]
            position = rng.choice((len(calls), rng.between(1, len(calls))))
            calls.insert(position, rng.choice(rng.choice(methods)))

    def _with_an_option(self, call: CallTemplate) -> CallTemplate:
        """The call with one more keyword argument, since options that the tests only give apart may matter together."""
        others = [pair for pair in self._options[_callee_of(call)].items() if f"{pair[0]}=" not in call.template]
        if not others or not call.template.endswith(")"):
            return call
        name, value = self._rng.choice(others)
        start = call.template.removesuffix(")")
        if not start.endswith("("):
            start += ", "
        return CallTemplate(f"{start}{name}={HOLE})", (*call.values, value))


def simpler_candidates(candidate: CandidateCase) -> Iterator[CandidateCase]:
    """The ways to shrink a candidate: without one call, without one option, or with simpler values."""
    calls = candidate.calls
    yield from (
        CandidateCase(candidate.owner, calls[:index] + calls[index + 1 :]) for index in range(1, len(calls) - 1)
    )
    for index, call in enumerate(calls):
        for place, option in _options_of(call):
            template = (call.template[: option.start()] + call.template[option.end() :]).replace("(, ", "(")
            yield _with_call(candidate, index, CallTemplate(template, call.values[:place] + call.values[place + 1 :]))
    yield from interleave(
        [_with_values(candidate, index, values) for values in simpler(call.values) if len(values) == len(call.values)]
        for index, call in enumerate(calls)
    )


def _near_constant(old: Any, constant: object) -> list[Any]:
    """Values of the same type as `old` that are at a constant, or just beside it."""
    if type(old) is bool:
        return [not old]
    if type(old) is str and type(constant) is str:
        texts = []
        if _WORDS.fullmatch(constant):
            texts.append(constant)
        if _SIGNS.fullmatch(constant):
            texts += [constant + old, old + constant]
        return texts
    if type(old) in (int, float) and isinstance(constant, int | float):
        return [constant + step for step in (0, -1, 1)]
    return []


def _replaced(values: Values, index: int, new: Any) -> Values:
    return (*values[:index], new, *values[index + 1 :])


def _at_round_numbers(values: Values) -> list[Values]:
    integers = [index for index, old in enumerate(values) if type(old) is int]
    return [_replaced(values, index, number) for index in integers for number in _ROUND_NUMBERS]


def _with_other_types(candidate: CandidateCase) -> Iterator[tuple[CandidateCase, type]]:
    for other, (index, call) in product(_OTHER_TYPES, _last_and_first_calls(candidate)):
        for position, old in enumerate(call.values):
            if type(old) is not type(other):
                yield (
                    _with_call(candidate, index, call._replace(values=_replaced(call.values, position, other))),
                    type(other),
                )


def _last_and_first_calls(candidate: CandidateCase) -> list[tuple[int, CallTemplate]]:
    """A candidate's last call, and the one that makes its object, each with its index."""
    return [(index, candidate.calls[index]) for index in dict.fromkeys((len(candidate.calls) - 1, 0))]


def interleave(groups: Iterable[Iterable[_T]]) -> Iterator[_T]:
    """The first of each group, then the second of each, and so on."""
    return (each for row in zip_longest(*groups) for each in row if each is not None)


def _callee_of(call: CallTemplate) -> str:
    found = _CALLEE.search(call.template)
    return found[1] if found else ""


def _options_of(call: CallTemplate) -> list[tuple[int, re.Match[str]]]:
    """A call's keyword arguments, each with the index of its value."""
    return [(call.template.count(HOLE, 0, found.start()), found) for found in _OPTION.finditer(call.template)]


def _with_call(candidate: CandidateCase, index: int, call: CallTemplate) -> CandidateCase:
    return CandidateCase(candidate.owner, (*candidate.calls[:index], call, *candidate.calls[index + 1 :]))


def _with_values(candidate: CandidateCase, index: int, values: Values) -> CandidateCase:
    """The candidate with other values in one call. One that is of another type than the old value is not taken."""
    call = candidate.calls[index]
    kept = tuple(new if _is_of_type(new, old) else old for new, old in zip(values, call.values, strict=True))
    return _with_call(candidate, index, CallTemplate(call.template, kept))


def _is_of_type(new: object, old: object) -> bool:
    return type(new) is type(old) or (type(new) is int and type(old) is float)


def _render(call: CallTemplate, qualify: Callable[[str], str], this: str, quote: str) -> str:
    pieces = call.template.replace(THIS, this).split(NAME)
    pieces[1::2] = map(qualify, pieces[1::2])
    first, *rest = "".join(pieces).split(HOLE)
    return first + "".join(f"{as_literal(value, quote)}{after}" for value, after in zip(call.values, rest, strict=True))


def _scalars_in(value: Any) -> Iterator[Any]:
    if type(value) in (int, float, str):
        yield value
    for _, inner in children("", value):
        yield from _scalars_in(inner)


def constants_by_function(text: str) -> dict[str, list[object]]:
    """The constants of each function of a module: its own, and then those of the helpers and tables that it names."""
    nodes = walk(parse_module(text))
    nodes_by_name = _nodes_by_name(nodes)
    constants = {}
    for name in {node.name for node in nodes if isinstance(node, Function)} & nodes_by_name.keys():
        names = dict.fromkeys([name, *map(name_or_attribute, nodes_by_name[name])])
        near = (node for other in names for node in nodes_by_name.get(other, ()))
        constants[name] = list[object](dict.fromkeys(node.value for node in near if isinstance(node, ast.Constant)))
    return constants


def _nodes_by_name(nodes: list[ast.AST]) -> dict[str, list[ast.AST]]:
    """The nodes that define each name of a module or its classes, without docstrings and `raise` statements."""
    ignored: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.stmt) and (is_inert(node) or isinstance(node, ast.Raise)):
            ignored.update(walk(node))
    by_name: defaultdict[str, list[ast.AST]] = defaultdict(list)
    scopes = (node for node in nodes if isinstance(node, ast.Module | ast.ClassDef))
    for statement in (statement for scope in scopes for statement in scope.body):
        if isinstance(statement, Function | ast.Assign | ast.AnnAssign):
            for name in binds(statement):
                by_name[name] += (node for node in walk(statement) if node not in ignored)
    return by_name
