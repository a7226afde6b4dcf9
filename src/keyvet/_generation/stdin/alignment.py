"""Match the names in a statement to the fields of a layout.

A statement brings its names in in the order of the input, but also has names that are no field, and fields that it does
not name. So the two sequences are aligned, as in a diff, to get the best sum of scores. A match scores well if the name
is declared in a list, if the field's values keep to its bounds, and if it counts what the statement says that it
counts.
"""

from collections.abc import Iterator

from keyvet._generation.expressions import Expression, Operation, variables_in
from keyvet._generation.statement.facts import Declaration, Facts, Measure, Relation
from keyvet._generation.statement.sentences import base_of
from keyvet._generation.stdin.grammar import Block, Field, Grammar, Kind, Run

MAX_DECLARATIONS = 40
MAX_FIELDS = 40

MENTIONED = 0.2
DECLARED = 1.5
WITHIN_BOUNDS = 1.5
OUT_OF_BOUNDS = -2.0
WRONG_KIND = -3.0
RIGHT_ROLE = 2.0
WRONG_ROLE = -1.5
IN_A_LIST = 0.7
SIDE_BY_SIDE = 1.5


def align(grammar: Grammar, facts: Facts, lengths: set[Field]) -> tuple[float, dict[Field, Declaration]]:
    """The score of the best alignment, and its matches. `lengths` are the fields that may give a word's length."""
    fields = [each for each in grammar.places if not each.is_hidden and len(each.choices) != 1][:MAX_FIELDS]
    names = facts.declarations[:MAX_DECLARATIONS]
    # For each match: the best score of an alignment that ends with it, and the match before it there.
    best: dict[tuple[int, int], tuple[float, tuple[int, int] | None]] = {}
    for at, field in enumerate(fields):
        for named, name in enumerate(names):
            score = _score(field, name, grammar, facts, lengths)
            if score <= MENTIONED and not name.group:
                continue
            options: list[tuple[float, tuple[int, int] | None]] = [(0.0, None)]
            for (earlier, named_earlier), (so_far, _) in best.items():
                if earlier < at and named_earlier < named:
                    if name.group and name.group == names[named_earlier].group:
                        is_next = grammar.places[fields[earlier]].line is grammar.places[field].line
                        so_far += SIDE_BY_SIDE if is_next and earlier == at - 1 else 0.0
                    options.append((so_far, (earlier, named_earlier)))
            so_far, previous = max(options, key=lambda option: option[0])
            best[at, named] = so_far + score, previous
    last = max(best, key=lambda match: best[match][0], default=None)
    if last is None or best[last][0] <= 0:
        return 0.0, {}
    total = best[last][0]
    matches = {}
    while last:
        matches[fields[last[0]]] = names[last[1]]
        last = best[last][1]
    return total, matches


def relations_about(declaration: Declaration, facts: Facts) -> Iterator[tuple[Relation, str]]:
    """The relations that are meant for a declaration, each with the name by which it refers to that."""
    name = declaration.name
    declared = {each.name for each in facts.declarations if each.group}
    namesakes = [each for each in facts.declarations if each.name == name]
    about = [relation for relation in facts.relations if name in relation.names]

    def is_own(relation: Relation) -> bool:
        earlier = [each for each in namesakes if each.sentence <= relation.sentence]
        return declaration is (earlier[-1] if earlier else namesakes[0])

    yield from ((relation, name) for relation in list(filter(is_own, about)) or about)
    # A bound on `k_i` is meant for `k_1` and `k_2`, and one on `a` for `a_i`.
    for alias in (f"{base_of(name)}_i", base_of(name)):
        if alias != name and alias not in declared and (not about or ("_" in name and "_" in alias)):
            yield from ((relation, alias) for relation in facts.relations if alias in relation.names)


def is_string(field: Field, declaration: Declaration) -> bool:
    """Whether a field holds words. One of digits alone does if the statement says so."""
    return field.is_string or bool(declaration.is_string and all(map(str.isdigit, field.seen)))


def _score(field: Field, declaration: Declaration, grammar: Grammar, facts: Facts, lengths: set[Field]) -> float:
    score = DECLARED if declaration.group else MENTIONED
    if declaration.is_string is not None and declaration.is_string != is_string(field, declaration):
        score += WRONG_KIND
    if declaration.name.endswith("_i"):
        score += IN_A_LIST if grammar.places[field].repeats else -IN_A_LIST
    fits = list(_fits_constant_bounds(field, declaration, facts))
    if fits:
        score += WITHIN_BOUNDS if all(fits) else OUT_OF_BOUNDS
    measures = {measure for measure, count in facts.counts if declaration.name in variables_in(count)}
    counted = [repeat for repeat in grammar.repeats if field in variables_in(repeat.count)]
    is_right = {
        Measure.LINES: any(isinstance(repeat, Block) for repeat in counted),
        Measure.ITEMS: any(not isinstance(repeat, Block) or repeat.is_table for repeat in counted),
        Measure.LENGTH: field in lengths or field.is_string or any(isinstance(repeat, Run) for repeat in counted),
    }
    if measures:
        score += RIGHT_ROLE if any(map(is_right.get, measures)) else WRONG_ROLE
    return score


def _fits_constant_bounds(field: Field, declaration: Declaration, facts: Facts) -> Iterator[bool]:
    as_length = is_string(field, declaration)
    numbers = [len(token) if as_length else field.number(token) for token in field.seen]
    for relation, name in relations_about(declaration, facts):
        if relation.symbol != "<=" or (field.kind is Kind.INTEGER and not numbers):
            continue
        if isinstance(relation.left, int | float) and _is_only(relation.right, name):
            yield all(
                relation.left <= abs(each) if relation.right != name else relation.left <= each for each in numbers
            )
        elif isinstance(relation.right, int | float) and _is_only(relation.left, name):
            yield all(each <= relation.right for each in numbers)


def _is_only(expression: Expression, name: str) -> bool:
    return expression in (name, Operation("abs", (name,)))
