"""What the sentences of a statement say about the input. Every fact has the number of the sentence that states it."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import combinations
from typing import NamedTuple

from keyvet._generation.expressions import Expression, apply, variables_in
from keyvet._generation.statement.markup import part_about_input, plain_form
from keyvet._generation.statement.sentences import Chain, Sentence, is_plain, sentences_in

# A longer section on the input is about something else too.
MAX_SENTENCES = 80

_ITEM = r"§(\d+)"
_NAMES = r"§\d+(?: (?:\( §\d+(?: [,;] §\d+)* \) )?(?:, and|,|and) §\d+| §\d+)*"
_NUMBERS = "integers?|numbers?|reals?|values?|floats?|coordinates?"
_STRINGS = "strings?|words?|characters?|letters?|names?|symbols?"
_DECLARATION = re.compile(rf"\b(?:({_NUMBERS})|({_STRINGS})|contains?|containing|holds?|with)(?: [,:—])? ({_NAMES})")
_QUERY = re.compile(rf"(?:{_ITEM}|”)((?: §\d+)+)")
_ADJECTIVES = r"(?:(?!(?:is|are|and|of|the|in|for|to|by|has|denot\w+|giv\w+)\b)[a-z-]+ ){0,3}?"
_UNBOUNDED_ITEM = rf"{_ITEM} (?:\( §\d+ \) )?"
_PLACES = re.compile(
    r"(exactly )?(§\d+|one|two|three|four|five|six) (?:decimal )?(?:digits? after|decimals|places|digits? past)"
)
_NUMBER_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_NOT = r"(?:no|not|never|\w+n't|cannot)(?: be)?"
_RANGES = re.compile(
    rf"(?:between|from|range(?: of| from)?|numbered|labell?ed|indexed) (?:\[ )?{_ITEM} (?:and|to|through|…|,|—) {_ITEM}"
)
_AT_MOST = re.compile(
    rf"(?:at most|{_NOT}(?: [a-z]+)? (?:more|longer|larger|greater|bigger|higher) than|{_NOT} exceed(?:s|ing)?|up to"
    rf"|bounded by|(?:less|smaller) than or equal to|maxim\w+ (?:[a-z]+ ){{0,5}}?(?:is|of|be)"
    rf"|(less|smaller|fewer|shorter) than) {_ITEM}"
)
_AT_LEAST = re.compile(rf"(?:at least|{_NOT} (?:less|fewer|smaller) than|(?:greater|larger) than or equal to) {_ITEM}")
_SIGN = re.compile(r"\b(?:(non-?negative)|positive|natural|(non-?empty))\b")
_SUBJECT = re.compile(
    rf"({_NAMES})(?: ,| \()?(?: (?:is|are|will|be|do|does|which|both|each|all|always|an?|integers?))* $"
)
_SUM = re.compile(rf"\b(?:sum|total)\b(?: [a-z-]+){{0,6}}? {_ITEM}")
_LETTER_RANGE = re.compile(r"(?<![\w-])“?([a-zA-Z0-9])”? ?(?:-|—|to|through|…) ?“?([a-zA-Z0-9])”?(?![\w-])")
_ALPHABETS = {
    r"lower[ -]?(?:and upper[ -]?)?case|small (?:\w+ )?letters": string.ascii_lowercase,
    r"upper[ -]?(?:and lower[ -]?)?case|capital|big (?:\w+ )?letters": string.ascii_uppercase,
    r"\bdigits\b(?! after)": string.digits,
    r"\bbinary\b|\bzeroe?s (?:and|or) ones\b": "01",
    r"\bspaces\b": " ",
}


class Measure(Enum):
    """What a number in the statement measures."""

    VALUE = auto()
    DECIMAL = auto()
    LENGTH = auto()
    LINES = auto()
    ITEMS = auto()


_COUNTS = {
    Measure.LINES: re.compile(rf"{_UNBOUNDED_ITEM}{_ADJECTIVES}(?:lines|rows)\b"),
    Measure.ITEMS: re.compile(rf"{_UNBOUNDED_ITEM}{_ADJECTIVES}(?:integers|numbers|values|words|strings|pairs)\b"),
    Measure.LENGTH: re.compile(
        rf"{_UNBOUNDED_ITEM}{_ADJECTIVES}(?:characters|letters|symbols|digits)\b|\blength (?:exactly )?{_ITEM}"
    ),
}


@dataclass(eq=False)
class Declaration:
    """The place at which the statement brings in a name. One name may be brought in again for another value."""

    name: str
    sentence: int
    # Names that are listed together, as in "two integers n and m", share this. It is None for a passing mention.
    group: tuple[int, int] | None = None
    is_string: bool | None = None


class Relation(NamedTuple):
    """`left + gap <= right`, where the gap is in the smallest steps that the values take, or else `!=` or `==`."""

    left: Expression
    symbol: str
    right: Expression
    gap: int
    sentence: int

    @property
    def names(self) -> set[object]:
        return {*variables_in(self.left), *variables_in(self.right)}


class LooseBound(NamedTuple):
    """A bound in prose that does not name its subject, such as "each at most 100". Either side may be None."""

    low: Expression | None
    high: Expression | None
    measure: Measure
    sentence: int
    # For "positive", where `low` is 0 and is itself ruled out.
    gap: int = 0


class Total(NamedTuple):
    """A limit on the sum of something over the whole input. With no subject, `measure` hints at what that is."""

    subject: Expression | None
    limit: Expression
    measure: Measure
    sentence: int


@dataclass
class Facts:
    """All that was read from one statement. `prose` is the whole of it in lower case, and not just the input's part."""

    prose: str = ""
    sentences: list[Sentence] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    loose_bounds: list[LooseBound] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    counts: list[tuple[Measure, Expression]] = field(default_factory=list)
    # The characters that each sentence allows, by its number.
    alphabets: dict[int, str] = field(default_factory=dict)
    # The least and the most digits after the decimal point, by the number of the sentence.
    places: dict[int, tuple[int, int]] = field(default_factory=dict)
    # Every quoted text, in any part of the statement.
    quoted: list[str] = field(default_factory=list)


def read_statement(statement: str) -> Facts:
    text = plain_form(statement)
    facts = facts_in(part_about_input(text), text)
    facts.quoted = list(dict.fromkeys(re.findall(r"“([^“”\n]{1,60})”", text)))
    return facts


def facts_in(part: str, whole: str = "") -> Facts:
    """The facts of some sentences in plain form. They may be a `part` of a `whole` statement."""
    facts = Facts(" ".join((whole or part).lower().split()), sentences_in(part)[:MAX_SENTENCES])
    for number, sentence in enumerate(facts.sentences):
        _SentenceReader(facts, sentence, number).read()
    return facts


def relations_of(chain: Chain, sentence: int) -> Iterator[Relation]:
    """The relation between each two terms of a chain, even those that are not side by side."""
    for start, end in combinations(range(len(chain.terms)), 2):
        symbols = chain.symbols[start:end]
        lefts, rights = chain.terms[start], chain.terms[end]
        symbol = "<="
        if set(symbols) <= {">", ">="}:
            lefts, rights = rights, lefts
        elif symbols in (["!="], ["=="]):
            symbol = symbols[0]
        # In `1 <= a != b <= n`, both bounds are meant for both.
        elif not set(symbols) <= ({"<", "<=", "!="} if len(symbols) == 2 else {"<", "<="}):
            continue
        gap = symbols.count("<") + symbols.count(">")
        for left in lefts:
            for right in rights:
                relation = Relation(left, symbol, right, gap, sentence)
                # What follows from the others is worth having only if it bounds a name.
                if relation.names and (len(symbols) == 1 or is_plain(left) or is_plain(right)):
                    yield relation


class _SentenceReader:
    """Adds the facts of one sentence."""

    def __init__(self, facts: Facts, sentence: Sentence, number: int) -> None:
        self._facts = facts
        self._sentence = sentence
        self._prose = sentence.prose
        self._number = number
        # The items that are counts or sums, and so neither bring in a name again nor are the subject of a bound.
        self._used: set[int] = set()

    def read(self) -> None:
        self._read_counts()
        self._read_places()
        self._read_total()
        self._read_declarations()
        for at, item in enumerate(self._sentence.items):
            if isinstance(item, Chain) and at not in self._used:
                self._facts.relations += relations_of(item, self._number)
        self._read_prose_bounds()
        self._read_alphabet()

    def _expression(self, index: str) -> Expression | None:
        item = self._sentence.items[int(index)]
        return None if isinstance(item, Chain) else item

    def _read_counts(self) -> None:
        for measure, pattern in _COUNTS.items():
            for found in pattern.finditer(self._prose):
                index = next(filter(None, found.groups()))
                count = self._expression(index)
                if count is not None:
                    self._facts.counts.append((measure, count))
                    self._used.add(int(index))

    def _read_places(self) -> None:
        found = _PLACES.search(self._prose)
        if not found:
            return
        most = _NUMBER_WORDS.get(found[2]) or self._expression(found[2][1:])
        if isinstance(most, int):
            self._facts.places[self._number] = (most if found[1] else 0, most)
            self._prose = self._prose.replace(found[0], "places")

    def _read_total(self) -> None:
        """Read "the sum of n is at most 10^5", in words or in symbols."""
        word = re.search(r"\b(?:sum|total)\b", self._prose)
        if not word:
            return
        found = _SUM.search(self._prose)
        item = self._sentence.items[int(found[1])] if found else None
        limit = _AT_MOST.search(self._prose, word.end())
        measure = self._measure_near(word.start(), len(self._prose))
        if found and isinstance(item, Chain) and item.symbols in (["<="], ["<"], ["=="]):
            self._used.add(int(found[1]))
            self._facts.totals.append(Total(item.terms[0][0], item.terms[1][0], measure, self._number))
        elif limit and self._expression(limit[2]) is not None:
            subject = item if found and found.end() < limit.start() and not isinstance(item, Chain) else None
            self._facts.totals.append(Total(subject, self._expression(limit[2]) or 0, measure, self._number))
            self._prose = self._prose.replace(limit[0], "limited")

    def _read_declarations(self) -> None:
        listed: dict[int, tuple[tuple[int, int], bool | None]] = {}
        for found in _DECLARATION.finditer(self._prose):
            is_string = bool(found[2]) if found[1] or found[2] else None
            if self._prose[: found.start()].endswith("binary "):
                is_string = True
            outside_brackets = re.sub(r"\(.*?\)", "", found[3])
            for index in map(int, re.findall(_ITEM, outside_brackets)):
                if index not in self._used:
                    listed[index] = (self._number, found.start()), is_string
        of_queries = set()
        for found in _QUERY.finditer(self._prose):
            indices = re.findall(_ITEM, found[2])
            is_tag = found[1] is None or isinstance(self._expression(found[1]), int)
            if is_tag and all(isinstance(self._expression(index), str) for index in indices):
                of_queries |= set(map(int, indices))
                listed |= dict.fromkeys(map(int, indices), ((self._number, found.start()), None))
        for at, item in enumerate(self._sentence.items):
            group, is_string = listed.get(at, (None, None))
            for name in names_in(item):
                earlier = [each for each in self._facts.declarations if each.name == name]
                is_bound = isinstance(item, Chain) and bool(earlier)
                if not earlier or (
                    group and not is_bound and (earlier[-1].sentence < self._number or at in of_queries)
                ):
                    self._facts.declarations.append(Declaration(name, self._number, group, is_string))
                elif group and not earlier[-1].group:
                    earlier[-1].group, earlier[-1].is_string = group, is_string

    def _read_prose_bounds(self) -> None:
        for found in _RANGES.finditer(self._prose):
            self._add_bound(found, self._expression(found[1]), self._expression(found[2]))
        for found in _AT_LEAST.finditer(self._prose):
            self._add_bound(found, self._expression(found[1]), None)
        for found in _AT_MOST.finditer(self._prose):
            high = self._expression(found[2])
            if high is None or re.search(rf"{_NOT} $", self._prose[: found.start()]):
                continue
            if found[1]:
                high = apply("-", high, 1)
            is_absolute = re.search(r"absolute|magnitude", self._prose)
            self._add_bound(found, apply("negative", high) if is_absolute else None, high)
        for found in _SIGN.finditer(self._prose):
            measure = Measure.LENGTH if found[2] else Measure.VALUE
            self._facts.loose_bounds.append(LooseBound(0, None, measure, self._number, gap=int(not found[1])))

    def _add_bound(self, found: re.Match[str], low: Expression | None, high: Expression | None) -> None:
        if low is None and high is None:
            return
        subject = _SUBJECT.search(self._prose[: found.start()])
        indices = [index for index in re.findall(_ITEM, subject[1]) if int(index) not in self._used] if subject else []
        names = [name for name in map(self._expression, indices) if isinstance(name, str)]
        for name in names:
            if low is not None:
                self._facts.relations.append(Relation(low, "<=", name, 0, self._number))
            if high is not None:
                self._facts.relations.append(Relation(name, "<=", high, 0, self._number))
        if not names:
            measure = self._measure_near(found.start(), found.end())
            self._facts.loose_bounds.append(LooseBound(low, high, measure, self._number))

    def _measure_near(self, start: int, end: int) -> Measure:
        before, after = self._prose[:start], self._prose[end:]
        if re.match(r" (?:and at \w+ §\d+ )?(?:[a-z-]+ ){0,3}?(?:characters?|letters?|symbols|digits|long)\b", after):
            return Measure.LENGTH
        if re.match(r" (?:[a-z-]+ )?(?:lines|cases|tests)\b", after):
            return Measure.LINES
        clause = f"{before.rpartition(',')[2]} {self._prose[start:end]}"
        if re.search(r"\b(?:lengths?|longer|shorter)\b", clause) and re.search(_STRINGS, self._facts.prose):
            return Measure.LENGTH
        return Measure.DECIMAL if re.search(r"\b(?:float\w*|real)\b", before) else Measure.VALUE

    def _read_alphabet(self) -> None:
        text = self._sentence.text
        characters = "".join(each for each in self._sentence.quoted if len(each) == 1)
        ranges = [found.groups() for found in _LETTER_RANGE.finditer(text) if "“" in found[0] or found[0][0].isalpha()]
        for first, last in ranges:
            if first < last and (first.islower(), first.isdigit()) == (last.islower(), last.isdigit()):
                characters += "".join(map(chr, range(ord(first), ord(last) + 1)))
        for pattern, alphabet in _ALPHABETS.items():
            # "The lowercase letters a and b" allows only those.
            if re.search(pattern, self._prose) and len(set(characters) & set(alphabet)) < 2:
                characters += alphabet
        if characters.strip():
            self._facts.alphabets[self._number] = "".join(sorted(set(characters)))


def names_in(item: Expression | Chain) -> list[str]:
    expressions = [each for term in item.terms for each in term] if isinstance(item, Chain) else [item]
    return list(dict.fromkeys(str(name) for each in expressions for name in variables_in(each)))
