"""Give a grammar the rules that its statement states.

The statement is read by patterns, which may misread it. So a rule is taken only if the samples keep to it.
"""

import re
from collections.abc import Iterable

from keyvet._generation.expressions import Expression, Operation, apply, bind, evaluate, shifted, show, variables_in
from keyvet._generation.statement.facts import Declaration, Facts, LooseBound, Measure, Relation, names_in
from keyvet._generation.stdin.alignment import align, is_string, relations_about
from keyvet._generation.stdin.checking import always, is_at_most, is_well_formed, meets_totals
from keyvet._generation.stdin.divisibility import hinted_checks
from keyvet._generation.stdin.grammar import Block, Bound, Field, Grammar, Kind, Source, Total
from keyvet._generation.stdin.patterns import is_patterned
from keyvet._generation.stdin.reading import Lines, Reader, read
from keyvet._generation.stdin.rules import add_comparison, step_of

# What a layout gains for each count that the statement gives in the same way, and loses for a rule that fails.
COUNT_SCORE = 2.0
MISFIT_SCORE = -1.0
# A token of digits that is shorter than this may have the length of some count by chance.
MIN_TELLING_LENGTH = 3
_ABOUT_ALL = re.compile(r"\b(all|every|any|numbered|labell?ed|indexed)\b")
_SAME_FORMAT = re.compile(r"\b(same (format|way|manner)|similarly|likewise|analogous)")
_PARITY = re.compile(r"\b(even|odd)\b(?! (if|though|when))")


class StatedRules:
    """Applies one statement to one grammar. `score` then says how well the two fit.

    `sentences` gives the first and the last sentence that may be about each field. `used` are the sentences that gave a
    rule, and `failed` are those with a rule that could not be taken.
    """

    def __init__(self, grammar: Grammar, facts: Facts, samples: list[Lines]) -> None:
        self.grammar = grammar
        self.facts = facts
        self.used: set[int] = set()
        self.failed: set[int] = set()
        self.gave_divisibility: set[int] = set()
        self._samples = samples
        self._readings = self._read_samples()
        lengths = {each: self._lengths_of(each) for each in grammar.places}
        self.score, self._declared = align(grammar, facts, {each for found in lengths.values() for each in found})
        self.sentences = self._place_in_sentences()
        self._name_fields()
        self._link_lengths(lengths)
        self._readings = self._read_samples()  # since some numbers may have become words
        self._score_counts()
        for field in grammar.places:
            self._add_form(field)
        self._add_relations()
        self._copy_same_format()
        self._add_loose_bounds()
        self._add_totals()
        self._add_parities()
        self._add_divisibility()

    def _read_samples(self) -> list[Reader]:
        return list(filter(None, (read(self.grammar, lines) for lines in self._samples)))

    def _place_in_sentences(self) -> dict[Field, tuple[int, int]]:
        fields = list(self.grammar.places)
        numbers = [self._declared[each].sentence if each in self._declared else None for each in fields]
        places = {}
        for at, field in enumerate(fields):
            first = max((number for number in numbers[: at + 1] if number is not None), default=0)
            last = min((number for number in numbers[at:] if number is not None), default=len(self.facts.sentences))
            places[field] = first, last
        return places

    def _name_fields(self) -> None:
        for number, field in enumerate(self.grammar.places, 1):
            declaration = self._declared.get(field)
            if declaration:
                field.name = declaration.name
                if is_string(field, declaration) and not field.is_string:
                    field.kind = Kind.WORD
            elif not field.name:
                field.name = f"{'count' if field.is_hidden else field.kind} {number}".replace(" ", "_")

    # Words.

    def _lengths_of(self, word: Field) -> list[Field]:
        """The fields that equal the length of this one's tokens in every sample."""
        is_digits = word.kind is Kind.INTEGER and all(map(str.isdigit, word.seen))
        if word.lows or word.choices or not word.seen or not (word.kind is Kind.WORD or is_digits):
            return []
        if is_digits and max(map(len, word.seen)) < MIN_TELLING_LENGTH:
            return []
        batches = [batch for reading in self._readings for batch in reading.batches if word in batch.columns]
        return [
            count
            for count in self.grammar.visible_from(word)
            if count.kind is Kind.INTEGER
            and all(len(token) == batch.values.get(count) for batch in batches for token in batch.columns[word])
        ]

    def _link_lengths(self, lengths: dict[Field, list[Field]]) -> None:
        stated = {count for measure, count in self.facts.counts if measure is Measure.LENGTH}
        counts = self.grammar.counts()
        for word, candidates in lengths.items():
            if not candidates:
                continue
            count = max(reversed(candidates), key=lambda each: (each.name in stated, each not in counts))
            is_stated = count.name in stated
            if word.kind is Kind.INTEGER and not (is_stated or set("".join(word.seen)) <= set("01")):
                continue
            sizes = set(map(len, word.seen))
            counts_rows = any(repeat.count is count for repeat in self.grammar.places[word].repeats)
            if not is_stated and ((counts_rows and len(sizes) == 1) or max(sizes) == 1):
                continue
            word.kind = Kind.WORD
            bound = Bound(count, Source.STATEMENT if is_stated else Source.TESTS)
            word.lows.append(bound)
            word.highs.append(bound)
            self.score += COUNT_SCORE * is_stated

    def _add_form(self, field: Field) -> None:
        """Give a word its alphabet, and a decimal its places."""
        if field.kind is Kind.DECIMAL and not field.places:
            for sentence in self._nearest(field, self.facts.places):
                field.places = self.facts.places[sentence]
                if is_well_formed(field, field.seen):
                    field.alphabet_source = Source.STATEMENT
                    self.used.add(sentence)
                    return
            field.places = None
        if not field.is_string or field.alphabet or field.choices or not field.seen:
            return
        for sentence in self._nearest(field, range(len(self.facts.sentences))):
            words = [
                each for each in self.facts.sentences[sentence].quoted if field.kind is Kind.TEXT or " " not in each
            ]
            alphabet = self.facts.alphabets.get(sentence, "")
            if field.kind is Kind.WORD:
                alphabet = alphabet.replace(" ", "")
            if max(map(len, field.seen)) > 1 and set(field.seen) <= set(words) and len(set(words)) > 1:
                field.choices = tuple(dict.fromkeys(words))
            elif alphabet and set("".join(field.seen)) <= set(alphabet):
                field.alphabet = alphabet
            else:
                continue
            field.alphabet_source = Source.STATEMENT
            self.used.add(sentence)
            return

    def _nearest(self, field: Field, sentences: Iterable[int]) -> list[int]:
        return sorted(sentences, key=lambda sentence: self._distance(field, sentence))

    def _distance(self, field: Field, sentence: int) -> float:
        """How far a sentence is from those about a field. One that comes before them is the less likely to be meant."""
        first, last = self.sentences[field]
        return max(2.5 * (first - sentence), sentence - last, 0)

    # Bounds.

    def _score_counts(self) -> None:
        stated = [(measure, show(count)) for measure, count in self.facts.counts if measure is not Measure.LENGTH]
        for repeat in self.grammar.repeats:
            measure = Measure.LINES if isinstance(repeat, Block) else Measure.ITEMS
            wanted = (measure, show(repeat.count))
            if wanted in stated:
                self.score += COUNT_SCORE
                # Those that the statement gives earlier can no longer match.
                earlier = stated[: stated.index(wanted) + 1]
                stated = [each for each in earlier if each[0] is not measure] + stated[len(earlier) :]
        names = {field.name for field in self._declared}
        own = {show(repeat.count) for repeat in self.grammar.repeats if isinstance(repeat, Block)}
        lines = [count for measure, count in self.facts.counts if measure is Measure.LINES]
        self.score += MISFIT_SCORE * sum(show(count) not in own for count in lines if names & set(variables_in(count)))

    def _bind(self, expression: Expression, field: Field, alias: str = "", first_row: int = 1) -> Expression | None:
        """An expression in terms of `field`, which is called `alias`, and of the fields before it."""
        visible = {each.name: each for each in self.grammar.visible_from(field) if each in self._declared}
        meanings: dict[str, Expression] = {**visible, alias: field}
        repeats = self.grammar.places[field].repeats
        if repeats and all(each.name != "i" for each in self._declared):
            meanings.setdefault("i", shifted(repeats[-1].index, first_row - 1))

        def meaning(name: str) -> Expression | None:
            if name not in meanings and len(name) == 2 and set(name) <= meanings.keys():
                return apply("*", meanings[name[0]], meanings[name[1]])
            return meanings.get(name)

        return bind(expression, meaning)

    def _add_relations(self) -> None:
        applied = set()
        for field, declaration in self._declared.items():
            for relation, alias in self._relations_of(declaration):
                if self._add_relation(field, relation, alias):
                    applied.add(relation)
        names = {field.name for field in self._declared}
        for relation in self.facts.relations:
            if relation in applied:
                self.used.add(relation.sentence)
            elif relation.names <= names and relation.left != relation.right and not self._is_a_case(relation):
                self.failed.add(relation.sentence)
                self.score += MISFIT_SCORE

    def _is_a_case(self, relation: Relation) -> bool:
        """Whether a relation tells of one case among others, and so is no rule."""
        return relation.symbol == "==" or bool(
            re.search(r"\b(if|when)\b", self.facts.sentences[relation.sentence].prose)
        )

    def _relations_of(self, declaration: Declaration) -> list[tuple[Relation, str]]:
        """Those that are about it, and those that may be about a product such as `nm`."""
        name = declaration.name
        products = [each for each in self.facts.relations if any(str(n)[1:] == name for n in each.names)]
        return [*relations_about(declaration, self.facts), *((each, name) for each in products)]

    def _add_relation(self, field: Field, relation: Relation, alias: str) -> bool:
        if relation.left == relation.right:  # it is between two items of a list
            return False
        # A list such as that of the parents of a tree's vertices starts at 2.
        for first_row in (1, 2):
            left = self._bind(relation.left, field, alias, first_row)
            right = self._bind(relation.right, field, alias, first_row)
            if left is None or right is None or field not in {*variables_in(left), *variables_in(right)}:
                return False
            if relation.symbol != "<=" and field.is_string and field in (left, right):
                return False  # it compares the words themselves, and not their lengths
            is_of_length = "length" in self.facts.sentences[relation.sentence].prose
            if field in (left, right) and field.is_string and is_patterned(field.seen) and not is_of_length:
                return False  # it is about a number within the word, such as the x of `+dx`
            symbol = "<" if relation.gap else relation.symbol
            if self._always(field, Operation(symbol, (left, right))):
                add_comparison(field, left, relation.symbol, right, relation.gap, Source.STATEMENT)
                return True
        return False

    def _always(self, field: Field, check: Expression) -> bool:
        return always(field, self._readings, lambda values: evaluate(check, values))

    def _copy_same_format(self) -> None:
        """Give the fields that are only said to be "in the same format" the rules of those that they are like."""
        if not any(_SAME_FORMAT.search(sentence.prose) for sentence in self.facts.sentences):
            return
        counts = self.grammar.counts()
        twins: dict[object, Field] = {}

        def role(field: Field) -> object:
            line, repeats = self.grammar.places[field]
            return field.kind, field in counts, list(map(type, repeats)), line and len(line.items)

        fields = list(self.grammar.places)
        for at, field in enumerate(fields):
            twin = next((each for each in fields[:at] if role(each) == role(field) and each not in twins), None)
            if twin is None or field.highs:
                continue
            twins[twin] = field
            for own, theirs, is_low in ((field.lows, twin.lows, True), (field.highs, twin.highs, False)):
                for bound in theirs:
                    limit = _renamed(bound.limit, twins)
                    if self._fits(field, limit, is_low):
                        own.append(Bound(limit, bound.source))

    def _fits(self, field: Field, limit: Expression, is_low: bool) -> bool:
        sign = 1 if is_low else -1
        return always(field, self._readings, lambda at: is_at_most(sign * evaluate(limit, at), sign * at[field]))

    def _add_loose_bounds(self) -> None:
        """Give each field that lacks a bound the nearest one in the prose that its values keep to.

        A bound goes first to the fields that its own sentence is about. Any other field gets it only if it is still
        unclaimed, or is said to hold for all.
        """
        claimed: set[LooseBound] = set()
        counts = self.grammar.counts()
        for is_own_sentence in (True, False):
            taken = set()
            for field in self.grammar.places:
                by_distance = sorted(self.facts.loose_bounds, key=lambda each: self._distance(field, each.sentence))
                for loose in by_distance:
                    is_unclaimed = loose not in claimed and loose.high is not None and field not in counts
                    is_free = is_unclaimed or _ABOUT_ALL.search(self.facts.sentences[loose.sentence].prose)
                    is_near = self._distance(field, loose.sentence) == 0
                    if (is_near if is_own_sentence else is_free) and self._add_loose_bound(field, loose):
                        taken.add(loose)
            claimed |= taken
        self.used |= {loose.sentence for loose in claimed}

    def _add_loose_bound(self, field: Field, loose: LooseBound) -> bool:
        measures = {Kind.INTEGER: [Measure.VALUE], Kind.DECIMAL: [Measure.VALUE, Measure.DECIMAL]}
        suited = [Measure.LINES] if field.is_hidden else measures.get(field.kind, [Measure.LENGTH])
        has_one_length = field.is_string and len(set(field.seen)) > 2 and len(set(map(len, field.seen))) == 1
        if loose.measure not in suited or field.choices or has_one_length:
            return False
        new = []
        for bounds, stated, is_low in ((field.lows, loose.low, True), (field.highs, loose.high, False)):
            if stated is None:
                continue
            limit = self._bind(shifted(stated, loose.gap * step_of(field)), field)
            if limit is None or not self._fits(field, limit, is_low):
                return False
            if not bounds:
                new.append((bounds, Bound(limit, Source.STATEMENT)))
        if loose.high is not None and field.highs:  # the range is some other field's
            return False
        for bounds, bound in new:
            bounds.append(bound)
        return bool(new)

    def _add_totals(self) -> None:
        repeated = [field for field, place in self.grammar.places.items() if place.repeats and not field.is_hidden]
        for subject, limit, measure, sentence in self.facts.totals:
            if not isinstance(limit, int | float):
                continue
            bound = []
            if subject is not None:
                bound = [(field, self._bind(subject, field, field.name)) for field in self._declared]
                bound = [(field, each) for field, each in bound if each is not None and field in variables_in(each)]
            if not bound:
                suited = [each for each in repeated if each.is_string == (measure is Measure.LENGTH)]
                nearest = min((self._distance(each, sentence) for each in suited), default=0)
                is_lengths = measure is Measure.LENGTH
                bound = [(each, each) for each in suited if is_lengths or self._distance(each, sentence) == nearest]
            for field, summed in bound:
                assert summed is not None
                field.totals.append(Total(summed, limit // len(bound) if len(bound) > 1 else limit))
                if not all(meets_totals(field, reading) for reading in self._readings):
                    field.totals.pop()
                    continue
                self.used.add(sentence)
                if not field.highs:
                    field.highs.append(Bound(limit, Source.STATEMENT))

    def _add_parities(self) -> None:
        """Where a sentence says "even" or "odd", keep that for its fields that have it in every sample."""
        for number, sentence in enumerate(self.facts.sentences):
            found = _PARITY.search(sentence.prose)
            if not found:
                continue
            for field in self._declared:
                check = Operation("==", (Operation("%", (field, 2)), int(found[1] == "odd")))
                is_meant = self._distance(field, number) == 0 or field.name in sentence.items
                if field.kind is Kind.INTEGER and is_meant and self._always(field, check):
                    field.checks.append(check)
                    self.used.add(number)
                    if " or " in sentence.prose:  # one of them is enough
                        break

    def _add_divisibility(self) -> None:
        """Where a sentence says "prime", "divides" or the like, keep that for its fields if the samples all do."""
        integers = [each for each in self.grammar.places if each.kind is Kind.INTEGER and not each.is_hidden]
        for number, sentence in enumerate(self.facts.sentences):
            names = {name for item in sentence.items for name in names_in(item)}
            meant = [each for each in integers if each.name in names or self._distance(each, number) == 0]
            for field in meant:
                others = [each for each in self.grammar.visible_from(field) if each in meant]
                checks = [each for each in hinted_checks(sentence.prose, field, others) if self._always(field, each)]
                field.checks += checks
                if checks:
                    self.gave_divisibility.add(number)


def _renamed(expression: Expression, twins: dict[object, Field]) -> Expression:
    if isinstance(expression, Operation):
        return Operation(expression.symbol, tuple(_renamed(each, twins) for each in expression.operands))
    return twins.get(expression, expression)
