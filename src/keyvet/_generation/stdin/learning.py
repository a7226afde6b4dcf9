"""Learn the grammars that a task's input may have, from its tests, its statement and any checktestdata validator."""

from collections.abc import Iterator, Sequence

from keyvet._generation.statement.facts import Facts, Measure
from keyvet._generation.stdin.assumed import assume_the_rest
from keyvet._generation.stdin.checking import violation_in
from keyvet._generation.stdin.ctd import grammar_in_ctd
from keyvet._generation.stdin.grammar import Grammar, Kind
from keyvet._generation.stdin.inference import infer_layouts, kind_of, tokens_by_field
from keyvet._generation.stdin.reading import Lines, Reader, read, split_lines
from keyvet._generation.stdin.stated import StatedRules

# The tests that choose among the layouts, and the more that give the chosen one its ranges, in characters.
MAX_FOR_LAYOUT = 20_000
MAX_FOR_RANGES = 1_500_000
# Published tests are often malformed, so a layout may miss some, at this cost for missing them all.
MISFIT_COST = 30.0
MAX_MISFIT_SHARE = 0.4


def learn_grammars(
    samples: Sequence[str], tests: Sequence[str], facts: Facts, ctd_sources: Sequence[str], has_validator: bool
) -> Iterator[Grammar]:
    """The grammars that fit, with the likeliest first. `samples` are trusted more than the other `tests`."""
    sample_lines = _shortest(samples, MAX_FOR_RANGES)
    few = sample_lines + _shortest(tests, MAX_FOR_LAYOUT)
    many = sample_lines + _shortest(tests, MAX_FOR_RANGES)
    for grammar in filter(None, map(grammar_in_ctd, ctd_sources)):
        readings = _readings(grammar, few)
        if len(readings) == len(few):
            _note_tokens(grammar, readings)
            if not any(violation_in(grammar, reading) for reading in readings[: len(sample_lines)]):
                yield _completed(StatedRules(grammar, facts, sample_lines), many, has_validator)
    ranked = []
    has_blocks = any(measure is Measure.LINES for measure, _ in facts.counts)
    for cost, grammar in infer_layouts(few, has_blocks) or infer_layouts(sample_lines, has_blocks):
        readings = _readings(grammar, few)
        misfit = 1 - len(readings) / len(few)
        if misfit > MAX_MISFIT_SHARE or len(_readings(grammar, sample_lines)) < len(sample_lines):
            continue
        for field, tokens in tokens_by_field(grammar, readings).items():
            if field.kind is Kind.INTEGER:
                field.kind = kind_of(tokens)
        _note_tokens(grammar, _readings(grammar, sample_lines))
        stated = StatedRules(grammar, facts, sample_lines)
        ranked.append((cost + MISFIT_COST * misfit - stated.score, stated))
    for _, stated in sorted(ranked, key=lambda each: each[0]):
        yield _completed(stated, many, has_validator)


def _completed(stated: StatedRules, tests: list[Lines], has_validator: bool) -> Grammar:
    grammar = stated.grammar
    valid = [reading for reading in _readings(grammar, tests) if not violation_in(grammar, reading)]
    _note_tokens(grammar, valid)
    assume_the_rest(stated, valid, has_validator)
    return grammar


def _shortest(texts: Sequence[str], room: int) -> list[Lines]:
    kept = []
    for text in sorted(texts, key=len):
        room -= len(text)
        if room >= 0:
            kept.append(split_lines(text))
    return kept


def _readings(grammar: Grammar, tests: list[Lines]) -> list[Reader]:
    return list(filter(None, (read(grammar, lines) for lines in tests)))


def _note_tokens(grammar: Grammar, readings: list[Reader]) -> None:
    for field, tokens in tokens_by_field(grammar, readings).items():
        field.seen = tokens
