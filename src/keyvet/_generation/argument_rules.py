"""The rules that a task's text gives for the arguments of its functions.

Each mention of an argument, such as `nums.length` or `grid[i][j]`, is replaced by a short name. The text can then be
read by `statement`, as a contest's is. Words such as "sorted" and "non-empty" give rules too. The text may be misread,
so a rule is taken only if every sure input keeps to it, and most of the other vetted inputs do.
"""

import math
import re
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any, NamedTuple

from keyvet._generation.dictionary import values_by_place
from keyvet._generation.expressions import Expression, Number, Operation, evaluate
from keyvet._generation.invocations import Values
from keyvet._generation.statement.facts import Facts, Relation, facts_in
from keyvet._generation.statement.markup import plain_form
from keyvet._generation.trees import Tree
from keyvet._languages.python.examples import texts_in

# The share of the vetted inputs that must keep to a comparison, and to a rule that only a word suggests.
MIN_SHARE_FOR_A_COMPARISON = 0.5
MIN_SHARE_FOR_A_WORD = 0.75
MAX_UNREAD_CHARACTERS = 200

# What stands in `unread` for a task in LeetCode's form that has lost its list of constraints, as in some data sets.
NO_CONSTRAINTS = "the list of constraints is missing"

_CONSTRAINTS = re.compile(r"(?im)^[ \t#*]*constraints?[ \t*]*:?[ \t*]*$")
_AFTER_CONSTRAINTS = re.compile(r"(?im)^[ \t#*]*(follow[ -]?up|examples?\b|note\b|please\b|class |def |```|\"\"\"|''')")
_EXAMPLE_LINE = re.compile(r"(?im)^[ \t#*]*(>>>|assert\b|(input|output|explanation)\b\W*:|def |class |import |from ).*")
_COMPARES = re.compile(r"[<>≤≥]|[=!]=")
_CONDITIONAL = re.compile(r"\b(if|when|whether|otherwise|else|returns?|check\w*|such that|number of|count|find)\b")
_ASKS = re.compile(r"\b(if|when|whether|check\w*|determin\w+|returns?|sorts?|count|remove|find the (number|sum))\b")
_DEMAND = re.compile(r"\b(guarantee\w*|assum\w+|(at most|exactly) one (such|valid|solution|answer)|always exists?)\b")
_OF_THE_RESULT = re.compile(r"\bfits? in")
_OF_ORDER = re.compile(r"(?i)\b(distinct|unique|sorted|permutation|(in|de)creasing|(a|de)scending|search tree|BST)\b")
_ANY_NUMBER = re.compile(r"(?i)\b(integers|numbers)\b|\[(int|float)\]")
_OF_SIGN = re.compile(r"(?i)positive|non[ -]?negative|natural|whole")
_OF_TIES = re.compile(
    r"(?i)\b(ind(ex|ices)|(a|any|one|such) (pair|path|way|order|solution|answer)|any (one|of|valid)|arbitrary"
    r"|longest|shortest|closest|nearest|(most|least) (common|frequent\w*)|mode)\b"
)
# With all its constraints read, a task allows any input that keeps to them, and so these shapes.
_FREE_SHAPES = re.compile(r"\d (below|above) \d|.*: an item is greater|(item|cell) above the count|oblong|positive")
SHAPES_OF_ORDER = ("repeats", "unsorted", "repeated cells", "not a search tree")
_MENTIONS = {
    "negative": r"(?<!non-)(?<!non )\bnegative",
    "empty": r"(?<!non-)(?<!non )(?<!not )(?<!never be )\bempty",
    "NoneType": r"\b(none|null)\b",
}

Places = dict[str, list[Any]]


class Quantity(NamedTuple):
    """The numbers at a place, or the lengths of what is there. With a `column`, they are that item of each row."""

    path: str
    is_length: bool = False
    column: int | None = None

    def numbers_in(self, places: Places) -> list[Any]:
        values = places.get(self.path, [])
        if self.column is not None:
            return [row[self.column] for row in values]
        return list(map(len, values)) if self.is_length else values


class Parameter(NamedTuple):
    """A parameter's name, and the place of its values."""

    name: str
    path: str


def _is_ordered(items: Any) -> bool:
    return list(items) in (sorted(items), sorted(items, reverse=True))


def _is_distinct(items: Any) -> bool:
    items = items.values() if isinstance(items, Tree) else items
    return len(set(map(repr, items))) == len(items)


_NUMBERS, _SEQUENCES = (int, float), (list, tuple)
# The words that suggest a rule, the types that it is about, and its test of one value.
_WORDS: tuple[tuple[str, tuple[type, ...], Callable[[Any], bool]], ...] = (
    (r"non-?empty|non empty|not (be )?empty|never be empty", (*_SEQUENCES, str, dict, Tree), lambda v: len(v) > 0),
    (r"(?<!non-)positive", _NUMBERS, lambda number: number > 0),
    (r"non-?negative|non negative|natural numbers?|whole numbers?", _NUMBERS, lambda number: number >= 0),
    (r"distinct|unique|no duplicates?|permutation", (*_SEQUENCES, Tree), _is_distinct),
    (r"sorted|(in|de)creasing order|(a|de)scending order", _SEQUENCES, _is_ordered),
    (r"search tree|bst", (Tree,), lambda tree: tree.is_search_tree),
    (r"balanced", (Tree,), lambda tree: tree.is_balanced),
    (r"complete", (Tree,), lambda tree: tree.is_complete),
    (r"perfect", (Tree,), lambda tree: tree.is_perfect),
    (r"full", (Tree,), lambda tree: tree.is_full),
)


@dataclass
class ArgumentRules:
    """What was read. `unread` are the sentences that seem to demand something which is in no rule."""

    tests: list[Callable[[Places], bool]] = field(default_factory=list)
    # The constant bounds of each quantity, where a side that is not stated is infinite.
    ranges: dict[Quantity, tuple[Number, Number]] = field(default_factory=dict)
    alphabets: dict[str, str] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    # The traits that the text speaks of, as it may of an empty list.
    mentioned: set[str] = field(default_factory=set)
    # Whether the text has a list of constraints, all of which were read.
    is_complete: bool = False
    speaks_of_order: bool = False
    speaks_of_spaces: bool = False
    # Whether it says that lists hold integers or numbers, and nothing of their sign. A lone number is often a count.
    allows_any_number: bool = False
    # Whether the text asks for one thing out of several, of which two may be as good as each other.
    may_have_ties: bool = False

    def allows(self, values: Values) -> bool:
        if not self.tests:
            return True
        places = values_by_place([values])
        return all(_holds(test, places) for test in self.tests)

    @property
    def lacks_constraints(self) -> bool:
        """Whether the task is in LeetCode's form and has lost its list of constraints."""
        return NO_CONSTRAINTS in self.unread

    @property
    def bounds(self) -> list[Number]:
        return [bound for pair in self.ranges.values() for bound in pair if abs(bound) != math.inf]

    def is_stated(self, path: str, trait: str) -> bool:
        """Whether the text allows a trait at a place, for any input that keeps to the rules."""
        low, high = self.ranges.get(Quantity(path), (-math.inf, math.inf))
        shortest, longest = self.ranges.get(Quantity(path, is_length=True), (-math.inf, math.inf))
        if trait in ("negative", "zero"):
            return low != -math.inf or (self.allows_any_number and path.endswith("[]"))
        if trait.endswith(" space"):
            return self.speaks_of_spaces
        if trait in ("another number", "below all", "^far above all"):
            return low != -math.inf and high != math.inf
        if trait == "empty":
            return shortest == 0
        if trait == "another length":
            return longest != math.inf and self.is_complete
        if trait in SHAPES_OF_ORDER:
            return self.is_complete and not self.speaks_of_order
        is_of_text = re.fullmatch(r"\w to \w|'.'|another (character|word|pattern)|no letter or digit", trait)
        return self.is_complete and bool(_FREE_SHAPES.fullmatch(trait) or (is_of_text and path in self.alphabets))


def read_rules(
    prompt: str, parameters: Sequence[Parameter], sure: Sequence[Values], vetted: Sequence[Values]
) -> ArgumentRules:
    """Read a task's text. `sure` are the inputs that are surely valid, and `vetted` are all that are known."""
    reader = _Reader(parameters, sure, vetted)
    text = '\n"""\n'.join(texts_in(prompt))
    heading = _CONSTRAINTS.search(text)
    story, constraints = (text[: heading.start()], text[heading.end() :]) if heading else (text, "")
    end = _AFTER_CONSTRAINTS.search(constraints)
    if end:
        story, constraints = story + constraints[end.start() :], constraints[: end.start()]
    story = _EXAMPLE_LINE.sub("", story)
    reader.name_columns(f"{story}\n{constraints}")
    # Text that was copied from a web page has lost its superscripts.
    constraints = re.sub(r"(?<=-)231\b|\b231(?= ?- ?1\b)", "2^31", constraints)
    constraints = re.sub(r"(?m)^[ \t]*\d+[.)] ", "", constraints)
    reader.read(constraints.replace("\n", "\n\n"), is_list_of_constraints=True)
    reader.read(story, is_list_of_constraints=False)
    rules = reader.rules
    if not (heading or rules.ranges) and re.search(r"(?m)^class Solution\b", prompt):
        rules.unread.append(NO_CONSTRAINTS)
    rules.is_complete = bool(constraints.strip()) and not rules.unread
    rules.speaks_of_order = bool(_OF_ORDER.search(story + constraints))
    rules.speaks_of_spaces = bool(re.search(r"(?i)\bspaces?\b", story))
    # The sign would have been in the lost list, so silence about it then says nothing.
    may_limit_sign = rules.lacks_constraints or _OF_SIGN.search(story + constraints)
    rules.allows_any_number = bool(_ANY_NUMBER.search(prompt) and not may_limit_sign)
    rules.may_have_ties = bool(_OF_TIES.search(story))
    rules.mentioned = {trait for trait, pattern in _MENTIONS.items() if re.search(pattern, story, re.IGNORECASE)}
    return rules


def _holds(test: Callable[[Places], bool], places: Places) -> bool:
    try:
        return test(places)
    except (TypeError, LookupError, ArithmeticError, ValueError):  # it is of another form than the rule is about
        return False


class _Reader:
    """Reads the parts of one text into `rules`."""

    def __init__(self, parameters: Sequence[Parameter], sure: Sequence[Values], vetted: Sequence[Values]) -> None:
        self.rules = ArgumentRules()
        self._sure = [values_by_place([each]) for each in sure]
        self._vetted = [values_by_place([each]) for each in vetted]
        self._seen = values_by_place([*sure, *vetted])
        self._parameters = [each for each in parameters if each.path in self._seen]
        self._short_names = (f"q{a}{b}" for _ in count() for a, b in product(string.ascii_lowercase, range(10)))
        # What each name in the rewritten text stands for. Functions may share a parameter's name, so it is a list.
        self._quantities: dict[str, list[Quantity]] = {}
        self._own_names: dict[str, str] = {}

    def name_columns(self, text: str) -> None:
        """Learn the names that `edges[i] = [a, b]` gives to the items of a row."""
        for name, path in self._parameters:
            found = re.search(rf"\b{re.escape(name)}\[\w\] ?==? ?[\[(](\w+(?:, ?\w+)+)[\])]", text)
            for column, item in enumerate(re.findall(r"\w+", found[1]) if found else ()):
                self._quantities[item] = [Quantity(f"{path}[]", column=column)]

    def read(self, text: str, is_list_of_constraints: bool) -> None:
        facts = facts_in(plain_form("\n".join(map(self._with_short_names, text.split("\n")))))
        used, failed = set[int](), set[int]()
        for relation in facts.relations:
            if is_list_of_constraints or not _CONDITIONAL.search(facts.sentences[relation.sentence].prose):
                is_taken = self._add_relation(relation) or self._add_relation(_with_powers(relation))
                (used if is_taken else failed).add(relation.sentence)
        for number, sentence in enumerate(facts.sentences):
            if self._add_words(facts, number, is_list_of_constraints):
                used.add(number)
            is_read = number in used and number not in failed
            is_demand = _DEMAND.search(sentence.prose) or (is_list_of_constraints and sentence.prose.strip(" #*-"))
            if is_demand and not is_read and not _OF_THE_RESULT.search(sentence.prose):
                self.rules.unread.append(self._with_own_names(sentence.text)[:MAX_UNREAD_CHARACTERS])

    # Names.

    def _with_short_names(self, line: str) -> str:
        line = line.replace("`", "") if _COMPARES.search(line) else line
        line = re.sub(
            r"(?i)^\W*(?:the )?number of (?:the )?nodes .*?in the range \[(.+), (.+)\]\W*$",
            r"\1 <= <nodes> <= \2",
            line,
        )
        has_nodes = [each.path for each in self._parameters if self._has(each.path, (list, Tree))]
        line = self._replaced(line, r"<nodes>", [Quantity(path, is_length=True) for path in has_nodes])
        line = self._replaced(line, r"\b\w*[Nn]ode\.val(ue)?\b", [Quantity(f"{path}[]") for path in has_nodes])
        for name in sorted({each.name for each in self._parameters}, key=lambda each: (-len(each), each)):
            paths = [each.path for each in self._parameters if each.name == name]
            for depth in (2, 1, 0):
                item = rf"\b{re.escape(name)}" + r"\[[a-z]\]" * depth
                inner = [path + "[]" * depth for path in paths]
                row = item.replace("[a-z]", "[a-z0]")
                length = rf"{row}\.(?:length|size)\b(?:\(\))?|\blen\({row}\)|\|{item}\||(?:length|size) of {item}\b"
                line = self._replaced(line, length, [Quantity(path, is_length=True) for path in inner])
                for column in range(3) if depth == 1 else ():
                    line = self._replaced(line, rf"{item}\[{column}\]", [Quantity(p, column=column) for p in inner])
                if depth or name not in ("a", "A", "I") or _COMPARES.search(line):
                    line = self._replaced(line, rf"(?<![.'\"]){item}(?![\w\[('])", list(map(Quantity, inner)))
        return line

    def _replaced(self, line: str, pattern: str, quantities: list[Quantity]) -> str:
        found = re.search(pattern, line)
        if not (found and quantities):
            return line
        name = next((name for name, each in self._quantities.items() if each == quantities and name[0] == "q"), None)
        name = name or next(self._short_names)
        self._quantities[name] = quantities
        self._own_names[name] = found[0]
        # A name that stands beside a comparison is known for one. In prose it must be marked.
        return re.sub(pattern, name if _COMPARES.search(line) else f"${name}$", line)

    def _with_own_names(self, text: str) -> str:
        return re.sub(r"\bq[a-z]\d\b", lambda found: self._own_names.get(found[0], found[0]), text)

    def _has(self, path: str, kinds: tuple[type, ...]) -> bool:
        return any(type(value) in kinds for value in self._seen.get(path, ()))

    # Rules.

    def _take(self, test: Callable[[Places], bool], min_share: float) -> bool:
        kept = sum(_holds(test, places) for places in self._vetted)
        if kept < min_share * len(self._vetted) or not all(_holds(test, places) for places in self._sure):
            return False
        self.rules.tests.append(test)
        return True

    def _add_relation(self, relation: Relation) -> bool:
        left, right = relation.left, relation.right
        for new, known in ((left, right), (right, left)) if relation.symbol == "==" else ():
            if isinstance(new, str) and new not in self._quantities and known in self._quantities:
                self._quantities[new] = self._quantities[str(known)]  # as in `n == nums.length`
                return True
        names = sorted(map(str, relation.names))
        if not all(name in self._quantities for name in names):
            return False
        comparison = Operation("<" if relation.gap else relation.symbol, (left, right))
        meanings = [dict(zip(names, each, strict=True)) for each in product(*map(self._quantities.__getitem__, names))]
        taken = [each for each in meanings if self._take(_test_of(comparison, each), MIN_SHARE_FOR_A_COMPARISON)]
        for meaning in taken:
            self._note_bound(relation, meaning)
        return bool(taken)

    def _note_bound(self, relation: Relation, meaning: dict[str, Quantity]) -> None:
        for name, limit, is_low in ((relation.right, relation.left, True), (relation.left, relation.right, False)):
            if isinstance(name, str) and isinstance(limit, int | float) and relation.symbol != "!=":
                low, high = self.rules.ranges.get(meaning[name], (-math.inf, math.inf))
                if is_low or relation.symbol == "==":
                    low = max(low, limit + relation.gap)
                if not is_low or relation.symbol == "==":
                    high = min(high, limit - relation.gap)
                self.rules.ranges[meaning[name]] = low, high

    def _add_words(self, facts: Facts, number: int, is_list_of_constraints: bool) -> bool:
        """Take the rules that a sentence's words suggest, for the arguments that it names or else for all."""
        sentence = facts.sentences[number]
        named = [each for item in sentence.items if isinstance(item, str) for each in self._quantities.get(item, ())]
        # The items of a text are its characters, which have no place of their own.
        roots = [each.path if each.path in self._seen else each.path.removesuffix("[]") for each in named] or [
            each.path for each in self._parameters
        ]
        paths = [path for path in self._seen if path.startswith(tuple(roots))]
        asking = None if is_list_of_constraints else _ASKS.search(sentence.prose)
        # What follows "check whether" or "return" tells of the answer, up to a word that goes back to the input.
        prose = sentence.prose
        if asking:
            given = re.search(r"\b(given|of an?|in an?|from an?)\b.*", prose[asking.end() :])
            prose = prose[: asking.start()] + (given[0] if given and asking[0] not in ("if", "when") else "")
        is_used = False
        for pattern, kinds, test in _WORDS:
            for path in paths if re.search(rf"\b({pattern})\b", prose) else ():
                if self._has(path, kinds):
                    is_used |= self._take(_test_of_each(path, kinds, test), MIN_SHARE_FOR_A_WORD)
        choices = self._choices_in(facts, number)
        alphabet = facts.alphabets.get(number, "") if is_list_of_constraints or _limits_characters(prose) else ""
        if re.search(r"\b(english|latin) letters", prose) and not re.search(r"(lower|upper)[ -]?case", prose):
            alphabet += string.ascii_letters
        for path in paths:
            if choices and self._has(path, _NUMBERS):
                is_used |= self._take(_test_of_each(path, _NUMBERS, choices.__contains__), MIN_SHARE_FOR_A_WORD)
            test = _test_of_each(path, (str,), frozenset(alphabet).issuperset)
            if alphabet and self._has(path, (str,)) and self._take(test, MIN_SHARE_FOR_A_WORD):
                self.rules.alphabets[path] = alphabet
                is_used = True
        return is_used

    def _choices_in(self, facts: Facts, number: int) -> frozenset[Number]:
        """The numbers of "is either 0 or 1" and "holds only 0, 1 and 2"."""
        sentence = facts.sentences[number]
        found = re.search(r"\b(?:either|only|is|are) (§\d+(?: , §\d+)* ,? ?(?:or|and) §\d+)", sentence.prose)
        items = [sentence.items[int(index)] for index in re.findall(r"§(\d+)", found[1])] if found else []
        numbers = [item for item in items if isinstance(item, int | float)]
        return frozenset(numbers if len(numbers) == len(items) else ())


def _with_powers(relation: Relation) -> Relation:
    """The relation with a bound such as 109 read as 10^9, for when the task's own inputs go beyond it."""

    def as_power(side: Expression) -> Expression:
        found = re.fullmatch(r"(-?)10([2-9]|1[0-8])", str(side)) if isinstance(side, int) else None
        return int(f"{found[1]}1{'0' * int(found[2])}") if found else side

    return relation._replace(left=as_power(relation.left), right=as_power(relation.right))


def _limits_characters(prose: str) -> bool:
    return bool(re.search(r"\b(only|consist\w*|composed|made)\b", prose))


def _test_of_each(path: str, kinds: tuple[type, ...], test: Callable[[Any], bool]) -> Callable[[Places], bool]:
    return lambda places: all(test(value) for value in places.get(path, ()) if type(value) in kinds)


def _test_of(comparison: Expression, meaning: dict[str, Quantity]) -> Callable[[Places], bool]:
    def test(places: Places) -> bool:
        return all(evaluate(comparison, values) for values in _combinations(meaning, places))

    return test


def _combinations(meaning: dict[str, Quantity], places: Places) -> Iterator[dict[str, Any]]:
    """The values to try in a comparison: the columns of each row together, and the least and most of anything else."""
    columns = {name: each.numbers_in(places) for name, each in meaning.items() if each.column is not None}
    others = {name: each.numbers_in(places) for name, each in meaning.items() if each.column is None}
    ends = [
        {min(numbers), max(numbers)} if len(others) > 1 and numbers else set(numbers) for numbers in others.values()
    ]
    for row in zip(*columns.values(), strict=False) if columns else [()]:
        for rest in product(*ends):
            yield dict(zip([*columns, *others], (*row, *rest), strict=True))
